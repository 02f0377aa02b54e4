# From this folder:
#   mkdir -p /tmp/spool && touch /tmp/spool/{a.job,b.job,paused}
#   rootcall doctor
#   rootcall investigate "mail is not going out"
plugins: [spool.py, backlog.py, deploys.py, journal.py, toolset.yaml]
packs:
  spool:
    path: ${SPOOL:-/tmp/spool}
  backlog:
    path: ${SPOOL:-/tmp/spool}
  journal:
    path: ${SPOOL:-/tmp/spool}/journal.jsonl
