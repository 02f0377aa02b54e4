"""Pure functions from series, logs, spans, topology and findings to suspects. docs/triage.md has the method."""
