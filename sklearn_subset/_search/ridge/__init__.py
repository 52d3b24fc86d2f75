"""The exact search with a ridge term."""
