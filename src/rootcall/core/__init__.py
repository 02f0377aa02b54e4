"""The vocabulary: values and pure functions, with no I/O."""
