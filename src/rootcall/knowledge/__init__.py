"""What the team wrote down and what happened before: indexed, ranked and recalled."""
