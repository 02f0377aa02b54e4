"""Short answers for a model or a coding agent: a report, the map, the changes and a piece of evidence."""
