"""How time and peak memory grow with ten times the rows or the columns."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from sklearn_subset import (
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    lasso_refit_path,
    stepwise_path,
)

from ..problems import simulate
from ..timing import format_number, measure, peak_bytes

CALLS = {
    "exact, 5 terms": BestSubsetRegressor(5).fit,
    "forward": StepwiseSelector().fit,
    "backward": StepwiseSelector(direction="backward").fit,
    "lasso, 5 folds": LassoRefit().fit,
}


def row(task, call, X, y, base):
    timing = measure(partial(call, X, y))
    return {
        "Shape": f"{X.shape[0]:,} x {X.shape[1]:,}",
        "Call": task,
        "Time (s)": str(timing),
        "Over X'X or XX'": format_number(timing.seconds / base.seconds),
        "Peak memory over X": format_number(peak_bytes(partial(call, X, y)) / X.nbytes),
    }


def product_time(X):
    X = X if len(X) > X.shape[1] else X.T
    return measure(lambda: X.T @ X)


def rows(seeds):
    for shape in ((20_000, 50), (200_000, 50), (20_000, 500)):
        X, y = simulate(*shape, 0.5, 5, 1, seeds[-1])
        base = product_time(X)
        yield from (row(task, call, X, y, base) for task, call in CALLS.items())
    for shape in ((200, 10_000), (200, 100_000)):
        X, y = simulate(*shape, 0.5, 5, 1, seeds[-1])
        base = product_time(X)
        yield from (
            row(call.__name__, call, X, y, base) for call in (stepwise_path, lasso_refit_path)
        )
    X, y = simulate(5_000_000, 50, 0.5, 5, 1, seeds[-1])
    base = product_time(X)
    yield row("exact by BIC", BestSubsetRegressor().fit, X, y, base)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "X.npy", X)
        X = np.load(Path(folder) / "X.npy", mmap_mode="r")
        yield row("exact by BIC, memmap", BestSubsetRegressor().fit, X, y, base)
