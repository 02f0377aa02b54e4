"""Harmless commits that any repository might have."""

from .scenario import add

CHORES = (
    add("Document the rollback procedure", "docs/rollback.md", "# Rolling back\n\nRedeploy the previous tag.\n"),
    add("Postmortem: February outage", "docs/postmortems/2026-02.md", "# Timeouts\n\nThe connection pool ran out.\n"),
    add("Add a runbook for 5xx errors", "docs/runbook.md", "# Errors\n\nLook for an exception first.\n"),
    add("Record the decision to keep one region", "docs/adr/0007.md", "# One region\n\nAccepted. Two cost too much.\n"),
    add("Explain local setup", "CONTRIBUTING.md", "Run `docker compose up`, then the tests.\n"),
    add("Say where to report vulnerabilities", "SECURITY.md", "Write to security@example.test.\n"),
    add("Update the changelog", "CHANGELOG.md", "## 2.8.0\n\nFixes and upgrades.\n"),
    add("Hand ownership to the platform team", ".github/CODEOWNERS", "* @acme/platform\n"),
    add("Ask for a rollback plan in pull requests", ".github/pull_request_template.md", "## Risk\n\n## Rollback\n"),
    add("Label documentation changes", ".github/labeler.yml", "docs:\n  - docs/**\n"),
    add("Group weekly dependency updates", "renovate.json", '{"extends": ["config:recommended", "schedule:weekly"]}\n'),
    add("HOTFIX: unbreak the lint job", ".yamllint", "extends: relaxed\n"),
    add("Stop failing the build on coverage drops", "codecov.yml", "coverage:\n  status:\n    patch: off\n"),
    add("Add an editorconfig", ".editorconfig", "root = true\n\n[*]\ninsert_final_newline = true\n"),
    add("Ignore editor files", ".gitignore", ".idea/\n.vscode/\n*.swp\n"),
    add("Normalise line endings", ".gitattributes", "* text=auto eol=lf\n"),
    add("Shrink the Docker build context", ".dockerignore", ".git\ndocs\n"),
    add("Use Postgres 16 locally", "dev/compose.yaml", "services:\n  db:\n    image: postgres:16\n"),
    add("Add a script that wipes the dev database", "dev/reset.sh", "#!/bin/sh\ndocker compose down --volumes\n"),
    add("Cut staging to one replica", "deploy/staging.yaml", "replicas: 1\nresources:\n  limits:\n    memory: 512Mi\n"),
    add("Chart the error rate", "ops/dashboard.json", '{"title": "Service", "panels": [{"title": "Errors"}]}\n'),
    add("WIP load test, do not run against prod", "dev/load.yml", "config:\n  phases:\n    - arrivalRate: 500\n"),
)
