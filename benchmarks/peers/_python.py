"""What the adapters of Python rivals share."""

from importlib.util import find_spec

import numpy as np

from ..timing import Timing, measure


def run(package, X, y, find_subsets):
    """Time a search that returns subsets, then refit those to get comparable RSS values."""
    if find_spec(package) is None:
        return Timing(note=f"skipped: no {package}")
    timing = measure(find_subsets)
    return timing._replace(result=[_rss(X[:, list(columns)], y) for columns in timing.result])


def _rss(X, y):
    X = np.column_stack([np.ones(len(y)), X])
    return np.sum((y - X @ np.linalg.lstsq(X, y, rcond=None)[0]) ** 2)
