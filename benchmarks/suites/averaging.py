"""ModelAverage beside MuMIn and beside the single best model, and the cost of long lists."""

import warnings
from functools import partial

import numpy as np

from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor, ModelAverage

from ..peers import mumin
from ..problems import cases, simulate, simulate_glm
from ..timing import Timing, compare, measure

DELTA = 6
LIST_LENGTHS = [1_000, 10_000, 100_000]


def average(estimator, X, y, delta=DELTA, **options):
    return ModelAverage(estimator, delta=delta, **options).fit(X, y)


def describe(model):
    return f"{len(model.path_):,} models, {'complete' if model.is_complete_ else 'cut short'}"


def against_dredge(model, weights):
    is_same = len(weights) == len(model.weights_) and np.allclose(weights, model.weights_, 1e-6, 0)
    return f"{describe(model)}; {'same' if is_same else 'other'} weights"


def against_best(model, best):
    is_same = (model.path_.supports[0] == best.support_).all()
    return f"{describe(model)}; {'same' if is_same else 'other'} best"


def rows(seeds):
    for seed in seeds:
        for family, estimator, (X, y) in [
            ("gaussian", BestSubsetRegressor, simulate(200, 14, 0.5, 5, 1, seed)),
            ("binomial", BestSubsetClassifier, simulate_glm("binomial", 14, seed)),
        ]:
            ours = measure(partial(average, estimator(criterion="aicc"), X, y))
            theirs = mumin.dredge(X, y, family, DELTA)
            label = f"{family}, {len(y)} x 14, seed {seed}"
            yield compare(label, "AICc", ours, "dredge", theirs, against_dredge)

    estimator = BestSubsetRegressor(criterion="bic", time_limit=None)
    for label, X, y in cases(["ar70", "diabetes64"], seeds):
        ours, best = (
            measure(partial(average, estimator, X, y)),
            measure(partial(estimator.fit, X, y)),
        )
        yield compare(label, "BIC", ours, "our best model alone", best, against_best)

    X, y = simulate(200, 24, 0.5, 5, 1, seeds[0])
    for length in LIST_LENGTHS:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it is cut short
            ours = measure(partial(average, estimator, X, y, np.inf, max_models=length))
        row = compare(
            f"200 x 24, seed {seeds[0]}", f"the best {length:,}", ours, "", Timing(note=" ")
        )
        yield row | {"Result (ours / peer)": f"{1e6 * ours.seconds / length:.3g} µs for each model"}
