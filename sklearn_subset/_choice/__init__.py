"""Picking one model from a search: by its setting, a criterion, or cross-validation."""
