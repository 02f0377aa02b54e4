"""The steps from a signal to a closed case. Each reads and writes the store, and can be run again."""
