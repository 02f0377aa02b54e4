"""The one change detector. Pure functions of arrays, which know nothing of what a series measures."""
