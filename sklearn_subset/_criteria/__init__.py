"""Information criteria, and tests between models. doc/guide/criteria.rst gives the formulas."""
