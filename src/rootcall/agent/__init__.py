"""The one loop, the roles that it plays, the models behind it, and the checks on what they say."""
