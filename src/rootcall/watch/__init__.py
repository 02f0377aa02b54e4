"""Finding trouble before the page: watchers, their coordinator, and schedules. docs/watching.md is the manual."""
