"""The estimators and their path functions."""
