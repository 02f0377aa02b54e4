"""Change detection. Pure functions of arrays, which know nothing of what a series measures."""
