"""Least squares on ill-conditioned tables at 80 digits, for precise.json.

The normal equations lose about 40 digits on the raw powers, which leaves more than float64 holds.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

DIGITS = 80
DEGREE = 10


class Regression:
    """Fits of y on an intercept, which is column 0, and some columns of X, counted from 1."""

    def __init__(self, mp, X, y):
        self.mp = mp
        # The inputs are float64 values, as in the tests, and convert without rounding.
        self.columns = [[1.0] * len(y), *X.T.tolist()]
        self.y = y.tolist()
        self.gram = [[mp.fdot(a, b) for b in self.columns] for a in self.columns]
        self.moments = [mp.fdot(column, self.y) for column in self.columns]

    def fit(self, subset):
        """Return the coefficients, by column."""
        used = [0, *subset]
        gram = [[self.gram[i][j] for j in used] for i in used]
        moments = [self.moments[i] for i in used]
        return dict(zip(used, self.mp.lu_solve(gram, moments), strict=True))

    def squared_error(self, coefs):
        total = 0
        for row, observed in enumerate(self.y):
            predicted = self.mp.fdot((coef, self.columns[j][row]) for j, coef in coefs.items())
            total += (observed - predicted) ** 2
        return total

    def rss(self, subset):
        return self.squared_error(self.fit(subset))


def cv_means(mp, X, y, subsets):
    """Return each subset's plain mean of the fold MSEs, over an unshuffled KFold(10)."""
    folds = []
    for train, test in KFold(10).split(X):
        training = Regression(mp, X[train], y[train])
        held_out = Regression(mp, X[test], y[test])
        folds.append([held_out.squared_error(training.fit(s)) / len(test) for s in subsets])
    return [float(sum(errors) / len(errors)) for errors in zip(*folds, strict=True)]


def powers(mp, cars):
    """Regress Price on the raw powers of MPG.city."""
    degrees = range(1, DEGREE + 1)
    X = cars["MPG.city"].to_numpy(float)[:, None] ** np.array(degrees)
    y = cars["Price"].to_numpy(float)
    regression = Regression(mp, X, y)
    sizes = range(DEGREE + 1)
    best = [min(combinations(degrees, size), key=regression.rss) for size in sizes]
    nested = [degrees[:size] for size in sizes]
    return {
        "best_powers": [list(subset) for subset in best],
        "best_rss": [float(regression.rss(subset)) for subset in best],
        "nested_rss": [float(regression.rss(subset)) for subset in nested],
        "nested_cv_mean": cv_means(mp, X, y, nested),
    }


def longley(mp, table):
    """Regress Employed on the six other columns, in R's units, which are not NIST's."""
    X = table.drop(columns="Employed").to_numpy(float)
    y = table["Employed"].to_numpy(float)
    regression = Regression(mp, X, y)
    coefs = regression.fit(range(1, X.shape[1] + 1))
    return {
        "rss": float(regression.squared_error(coefs)),
        "intercept_then_coef": [float(coef) for coef in coefs.values()],
    }


def results(folder):
    # pytest imports this module, and mpmath is not a test dependency.
    import mpmath

    def read(name):
        return pd.read_csv(folder / f"{name}.csv", float_precision="round_trip")

    with mpmath.workdps(DIGITS):
        return {
            "source": f"mpmath {mpmath.__version__} at {DIGITS} digits.",
            "powers": powers(mpmath.mp, read("Cars93")),
            "longley": longley(mpmath.mp, read("longley")),
        }
