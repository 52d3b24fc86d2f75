"""Inputs that could overrun time or memory, each in a process of its own under a cap of 6 GB."""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneOut

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    best_subset_path,
    selection_stability,
)

from ..problems import simulate_family, simulate_text
from ..timing import format_number

CAP = 6 * 2**30


def dense(family, n, p):
    return f"{n:,} x {p:,}", partial(simulate_family, family, n, p, 0.35, 5, 0.4)


def text(family, n, p):
    return f"text, {n:,} x {p:,}", partial(simulate_text, family, n, p)


def factor(family, n, n_levels):
    return f"{n:,} x 10, and {n_levels:,} levels", partial(with_factor, family, n, n_levels)


def with_factor(family, n, n_levels, seed):
    X, y = simulate_family(family, n, 10, 0.35, 3, 0.4, seed)
    shops = pd.Categorical(np.random.default_rng(seed).permutation(n) % n_levels)
    return pd.DataFrame(X).add_prefix("x").assign(shop=shops), y


class Function:
    """A function with its options, in the guise of an estimator."""

    def __init__(self, function, *arguments, **options):
        self.fit = partial(function, *arguments, **options)
        listed = [*map(repr, arguments), *(f"{name}={value}" for name, value in options.items())]
        self.text = f"{function.__name__}({', '.join(listed)})"

    def __repr__(self):
        return self.text


Regressor, Classifier = (
    partial(kind, time_limit=1) for kind in (BestSubsetRegressor, BestSubsetClassifier)
)
CASES = [
    (Function(best_subset_path, n_best=3000, time_limit=1), dense("gaussian", 500, 60)),
    (Classifier(criterion="cv", cv=LeaveOneOut()), dense("binomial", 500, 20)),
    (Regressor(family="gamma", criterion="cv", cv=10), dense("gamma", 200_000, 40)),
    (Regressor(), text("gaussian", 50_000, 20_000)),
    (Classifier(), text("binomial", 50_000, 20_000)),
    (Regressor(), factor("gaussian", 50_000, 5000)),
    (BestSubsetClassifier(), factor("binomial", 50_000, 5000)),
    (BestSubsetRegressor(), factor("gaussian", 100_000, 20_000)),
    (BestSubsetRegressor(), dense("gaussian", 100, 1000)),
    (StepwiseSelector(5), text("gaussian", 30_000, 10_000)),
    (StepwiseSelector(5), text("gaussian", 30_000, 10_001)),
    (StepwiseSelector(), text("gaussian", 50_000, 20_000)),
    (StepwiseSelector(family="binomial"), dense("binomial", 5000, 2000)),
    (Function(best_subset_path, n_best=10**7), dense("gaussian", 100, 10)),
    (LassoRefit(criterion="cp"), dense("gaussian", 2000, 20_000)),
    (
        Function(selection_stability, StepwiseSelector(), n_resamples=40),
        dense("gaussian", 500_000, 20),
    ),
]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def attempt(model, draw, seed):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    warnings.simplefilter("ignore")
    for family, small in (("gaussian", Regressor()), ("binomial", Classifier())):
        small.fit(*simulate_family(family, 200, 35, 0.35, 5, 0.4, seed))  # which loads the kernels
    X, y = draw(seed)
    before, started = peak_megabytes(), time.perf_counter()
    try:
        model.fit(X, y)
        size = getattr(model, "n_features_to_select_", None)
        outcome = "done" if size is None else f"{size} terms, of {len(model.path_):,} models"
    except ValueError as error:
        outcome = f"refused: {str(error)[:40]}..."
    seconds = format_number(time.perf_counter() - started)
    return {
        "Time (s)": seconds,
        "Peak grew (MB)": round(peak_megabytes() - before),
        "Outcome": outcome,
    }


def rows(seeds):
    for model, (label, draw) in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as worker:
            measured = worker.submit(attempt, model, draw, seeds[-1]).result()
        yield {"Call": " ".join(repr(model).split()), "Data": label, **measured}
