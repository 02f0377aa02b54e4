"""Pure functions from a snapshot and some logs to faults. Each looks for a cause, not a symptom."""
