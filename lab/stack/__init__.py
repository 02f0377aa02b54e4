"""Small stacks of real software with their real exporters, and ways to break them. See docs/lab.md."""
