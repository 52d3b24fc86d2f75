"""Choosing among the models of a path: criteria, cross-validation and resampling."""
