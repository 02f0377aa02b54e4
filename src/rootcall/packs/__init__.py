"""One folder for each outside system. A pack is imported only when it is configured."""
