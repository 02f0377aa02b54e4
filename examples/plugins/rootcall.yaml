# From this folder:
#   mkdir -p /tmp/spool && touch /tmp/spool/paused && echo "To: ana" | tee /tmp/spool/a.job /tmp/spool/b.job
#   rootcall doctor
#   rootcall investigate "mail is not going out"
# and then run the `rootcall approve` command that it prints.
plugins: [spool.py, backlog.py, deploys.py, journal.py, toolset.yaml]
packs:
  spool:
    path: ${SPOOL:-/tmp/spool}
  backlog:
    path: ${SPOOL:-/tmp/spool}
  journal:
    path: ${SPOOL:-/tmp/spool}/journal.jsonl
