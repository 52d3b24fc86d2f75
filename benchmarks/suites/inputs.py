"""Every estimator of every family, on each kind of input, and at ten times the rows or columns."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import sklearn_subset as ss

from ..problems import simulate_family
from ..timing import format_number, measure, peak_bytes

FAMILIES = "gaussian", "binomial", "poisson", "gamma", "multinomial", "negative_binomial", "cox"
N_ROWS, N_COLUMNS = 2000, 12
REPEAT_FOR = 0.1  # seconds, since there are nearly 200 cells


def exact(family, **options):
    if family in ("binomial", "multinomial"):
        return ss.BestSubsetClassifier(**options)
    return ss.BestSubsetRegressor(family=family, **options)


ESTIMATORS = {
    "exact": exact,
    "stepwise": lambda family, **options: ss.StepwiseSelector(family=family, **options),
    "lasso": lambda family, **options: ss.LassoRefit(family=family, **options),
    "average": lambda family, **options: ss.ModelAverage(exact(family, **options)),
}


def forms(X):
    """Map each kind of input to a table and its options."""
    frame = pd.DataFrame(X).add_prefix("c")
    untidy = frame.assign(c1=pd.qcut(frame.c1, 4, labels=list("abcd")).astype(str))
    untidy.loc[::20, ["c2", "c3"]] = np.nan
    return {
        "array": (X, {}),
        "float32": (X.astype(np.float32), {}),
        "factor and gaps": (untidy, {"missing": "indicator"}),
        "formula": (frame, {"formula": ". + c0:c1 + I(c2**2)"}),
        "sparse": (sparse.csr_array(X * (np.abs(X) > 1.3)), {}),
    }


def cell(model, X, y, *, with_memory=False):
    fit = partial(model.fit, X, y)
    with warnings.catch_warnings(action="ignore"):
        text = format_number(1e3 * measure(fit, REPEAT_FOR).seconds)
        return f"{text} [{peak_bytes(fit) / 1e6:.1f}]" if with_memory else text


def rows(seeds):
    for family in FAMILIES:
        draw = partial(simulate_family, family, rho=0.5, n_true=4, strength=0.4, seed=seeds[-1])
        X, y = draw(N_ROWS, N_COLUMNS)
        for name, make in ESTIMATORS.items():
            cell(make(family), X[:200], y[:200])  # so that its kernels are loaded
            row = {"Family": family, "Estimator": name}
            for form, (table, options) in forms(X).items():
                row[form] = cell(make(family, **options), table, y, with_memory=form == "array")
            row["10 x rows"] = cell(make(family), *draw(10 * N_ROWS, N_COLUMNS), with_memory=True)
            row["10 x columns"] = ""  # an exact search is exponential in these
            if name in ("stepwise", "lasso"):
                wider = draw(N_ROWS, 10 * N_COLUMNS)
                row["10 x columns"] = cell(make(family), *wider, with_memory=True)
            yield row
