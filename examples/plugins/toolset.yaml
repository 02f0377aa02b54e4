# Tools with no code. Try: rootcall tools call job_text --args '{"job": "a.job"}' --toolset toolset.yaml
toolsets:
  spool/files:
    description: The spool's files, and its workers' own API
    prerequisites:
      - command: command -v head
    tools:
      - name: job_text
        description: The first lines of one job.
        command: head -n {{ lines }} "${SPOOL:-/tmp/spool}/{{ job }}"
        parameters:
          job: {description: "a file's name, like a.job", pattern: '[\w.-]+\.job'}
          lines: {type: integer, default: 20, minimum: 1, maximum: 200}

      - name: worker_status
        description: What one of the spool's workers is doing.
        http:
          url: "{{ env.WORKERS_URL | default('http://localhost:8025') }}/workers/{{ worker }}"
        digest: "{{ output.name }} is {{ output.state }}"
