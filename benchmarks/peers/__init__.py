"""One adapter per rival. Each returns a `Timing`, which says so if it was skipped or failed."""
