"""Stepwise search: one walk, and the judges that pick its moves."""
