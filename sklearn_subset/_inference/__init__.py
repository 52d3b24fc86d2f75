"""Standard errors and tests, and resampling to see how far a selection can be trusted."""
