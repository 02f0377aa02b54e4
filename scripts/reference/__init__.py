"""Writes docs/reference/ and the snapshot of the public surface from the code: `make reference`."""
