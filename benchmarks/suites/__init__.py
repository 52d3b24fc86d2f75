"""Each suite has `rows(seeds)`, which yields the rows of one table."""
