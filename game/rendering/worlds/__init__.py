"""One view for each family of worlds."""
