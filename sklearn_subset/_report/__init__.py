"""Summaries and plots of fitted estimators."""
