"""Pickles made by release 0.1.0, and what that release gave for each."""
