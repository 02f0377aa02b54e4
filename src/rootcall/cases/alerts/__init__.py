"""Follows each alert from its first notification to its last, and says which case it belongs to."""
