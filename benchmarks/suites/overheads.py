"""What folds, frames, gaps, constraints, a second core and start-up cost."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.model_selection import GridSearchCV

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    StepwiseSelector,
    best_subset_path,
    cross_validate_path,
)

from ..problems import cases, load, simulate, simulate_glm
from ..timing import format_number, measure

SCRIPT = """
import numpy as np
from {} import *
table = np.random.default_rng(0).standard_normal((400, 12))
X, y = table[:, 1:], table[:, 0]
{}
"""
FIRST_CALLS = [
    "BestSubsetRegressor().fit(X, y)",
    "BestSubsetClassifier().fit(X, y > 0)",
    "BestSubsetClassifier().fit(np.c_[X, X**2, X**3], y > 0)",
    "StepwiseSelector().fit(X, y)",
    "LassoRefit().fit(X, y)",
    "LassoRefit(family='binomial').fit(X, y > 0)",
]


def cost(problem, task, timing, baseline, base):
    return {
        "Problem": problem,
        "Call": task,
        "Time (s)": str(timing),
        "Against": baseline,
        "Its time (s)": str(base),
        "Time ratio": format_number(timing.seconds / base.seconds),
    }


def run_script(module, call, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", SCRIPT.format(module, call)], env=environment, check=True)


def start_up():
    plain = partial(run_script, "sklearn.linear_model", "LinearRegression().fit(X, y)", "")
    plain()
    base = measure(plain)
    for call in FIRST_CALLS:
        with tempfile.TemporaryDirectory() as cache:
            for task in ("first run", "later runs"):
                timing = measure(partial(run_script, "sklearn_subset", call, cache))
                yield cost(f"script: {call}", task, timing, "LinearRegression", base)


def folds_and_frames(seeds):
    X, y = load("hitters")
    grid = GridSearchCV(BestSubsetRegressor(), {"n_features_to_select": range(20)}, cv=10).fit(X, y)
    ours = measure(partial(BestSubsetRegressor(criterion="cv", cv=10).fit, X, y))
    yield cost("hitters", "exact, 10 folds", ours, "GridSearchCV", measure(partial(grid.fit, X, y)))
    for label, X, y in cases(["tall"], seeds):
        fit = StepwiseSelector().fit
        base = measure(partial(fit, X, y))
        timing = measure(partial(StepwiseSelector(criterion="cv", cv=10).fit, X, y))
        yield cost(label, "forward, 10 folds", timing, "one fit", base)
        columns = {f"c{j}": column for j, column in enumerate(X.T.copy())}
        for library in (pd, pl):
            timing = measure(partial(fit, library.DataFrame(columns), y))
            yield cost(label, f"{library.__name__} frame", timing, "array", base)


def gaps(seeds):
    for n, p, n_with_gaps in ((400, 10, 3), (20000, 200, 20), (20000, 50, 50)):
        X, y = simulate(n, p, 0.5, 5, 1, seeds[-1])
        is_gap = np.random.default_rng(seeds[-1]).random(X.shape) < 0.02
        is_gap[:, n_with_gaps:] = False
        numbers = pd.DataFrame(X).add_prefix("x")
        for kind, extra in (
            ("numbers", {}),
            ("and a factor", {"g": np.tile(list("uvwx"), n // 4)}),
        ):
            whole, holed = numbers.assign(**extra), numbers.mask(is_gap).assign(**extra)
            base = measure(partial(StepwiseSelector().fit, whole, y))
            for missing in ("indicator", "drop"):
                timing = measure(partial(StepwiseSelector(missing=missing).fit, holed, y))
                label = f"{n} x {p} {kind}, gaps in {n_with_gaps}"
                yield cost(label, f"forward, {missing}", timing, "no gaps", base)


def constraints(seeds):
    options = {
        "25 terms": {"feature_groups": np.append(np.arange(30) // 2, np.arange(15, 25))},
        "hierarchy": {"hierarchy": {j: [j % 10, (j + j // 10) % 10] for j in range(10, 40)}},
    }
    for label, X, y in cases(["iid40", "ar40", "null40"], seeds):
        base = measure(partial(best_subset_path, X, y))
        for task, option in options.items():
            timing = measure(partial(best_subset_path, X, y, **option))
            yield cost(label, f"all sizes, {task}", timing, "unconstrained", base)


def two_cores(seeds):
    X, y = load("diabetes64")
    hard, logistic = (
        simulate(200, 70, 0.8, 8, 1, seeds[-1]),
        simulate_glm("binomial", 28, seeds[-1]),
    )
    calls = {
        ("diabetes64", "sizes to 18"): partial(best_subset_path, X, y, max_features=18),
        ("200 x 70, AR(0.8)", "all sizes"): partial(best_subset_path, *hard),
        ("diabetes64", "10 folds, sizes to 16"): partial(
            cross_validate_path, BestSubsetRegressor(max_features=16), X, y, cv=10
        ),
        ("logistic, p = 28", "6 folds"): partial(
            cross_validate_path, BestSubsetClassifier(), *logistic, cv=6
        ),
    }
    cross_validate_path(BestSubsetClassifier(max_features=1), *logistic, n_jobs=2)  # starts workers
    for (label, task), call in calls.items():
        one, two = (measure(partial(call, n_jobs=n_jobs)) for n_jobs in (1, 2))
        yield cost(label, f"{task}, n_jobs=1", one, "n_jobs=2", two)


def rows(seeds):
    yield from start_up()
    yield from folds_and_frames(seeds)
    yield from gaps(seeds)
    yield from constraints(seeds)
    yield from two_cores(seeds)
