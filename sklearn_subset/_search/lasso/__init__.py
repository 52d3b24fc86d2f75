"""The lasso, with a refit of its support at every alpha."""
