"""Splitting rows into folds, and scoring many models on a fold at once."""
