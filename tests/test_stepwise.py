"""Stepwise search, against R, naive refitting and SequentialFeatureSelector."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor

from sklearn_subset import StepwiseSelector, best_subset_path, stepwise_path

from . import data, naive

DIRECTIONS = ["forward", "backward"]
HITTERS_CASES = {
    "forced": {"include": ["Years", "League_N"]},
    "weighted": {"sample_weight": 1 + np.arange(263) % 3, "weight_type": "precision"},
    "no_intercept": {"fit_intercept": False},
}


def moves(model):
    return [step.move + step.term for step in model.steps_]


@pytest.mark.parametrize("method", ["exhaustive", *DIRECTIONS])
@pytest.mark.parametrize("case", ["credit", "hitters", *HITTERS_CASES])
def test_paths_match_leaps(case, method):
    X, y = data.dummies("credit" if case == "credit" else "hitters")
    options, leaps = HITTERS_CASES.get(case, {}), data.expected("leaps")[case]
    if method == "exhaustive":
        path = best_subset_path(X, y, **options)
        assert_allclose(path.criterion("adjr2")[1:], leaps[method]["adjr2"], rtol=1e-9)
        for name in {"AIC", "BIC"} & set(leaps):
            assert_allclose(path.criterion(name.lower()), leaps[name], rtol=1e-9)
    else:
        path = stepwise_path(X, y, direction=method, **options)
    assert [np.flatnonzero(row).tolist() for row in path.supports[1:]] == leaps[method]["support"]
    assert_allclose(path.deviance[1:], leaps[method]["rss"], rtol=1e-9)


def step_case(name):
    table = name.split("_")[0]
    X, y = data.frame(table)
    options = {
        "family": {"birthwt": "binomial", "quine": "poisson", "insurance": "poisson"}.get(
            table, "gaussian"
        )
    }
    if name == "credit_interactions":
        X = X[["Income", "Limit", "Age", "Student", "Ethnicity"]]
    if name.endswith("interactions"):
        X, terms = data.with_interactions(X)
        options |= terms
    return X, y, options | ({"offset": "Holders"} if table == "insurance" else {})


@pytest.mark.parametrize("name", sorted(set(data.expected("step")) - {"source"}))
def test_matches_r_step_move_for_move(name):
    X, y, options = step_case(name)
    for run in data.expected("step")[name]:
        criterion = "aic" if run["k"] == "2" else "bic"
        model = StepwiseSelector(
            direction=run["direction"],
            start=run["start"],
            criterion=criterion,
            early_stopping=True,
            **options,
        ).fit(X, y)
        assert moves(model) == run["moves"]
        # R's extractAIC leaves out a constant for least squares.
        values = model.path_.criterion(criterion)[:: -1 if run["direction"] == "backward" else 1]
        assert_allclose(values[1:], model.steps_.criterion)
        shift = values[0] - run["aic"][0] if options["family"] == "gaussian" else 0
        assert_allclose(values - shift, run["aic"], rtol=1e-9 if shift else 1e-6)


@settings(max_examples=120)
@given(st.sampled_from(data.KINDS), st.booleans(), st.booleans(), st.integers(0, 10**6))
def test_matches_naive_refitting(kind, forward, grouped, seed):
    X, y = data.awkward(kind, 10, seed)
    groups = np.random.default_rng(seed).integers(0, 8, 10) if grouped else np.arange(10)
    forward = forward or kind in ("wide", "repeated", "dependent")
    path = stepwise_path(
        X, y, direction=DIRECTIONS[not forward], feature_groups=groups, criterion=0
    )
    refitted = naive.greedy(lambda columns: naive.least_squares(X, y, columns)[0], groups, forward)
    assert_allclose(path.deviance, refitted[: len(path)], rtol=1e-7, atol=1e-18 * refitted[0])
    assert path.n_coefs[-1] == naive.least_squares(X, y, range(10))[1]


@settings(max_examples=60)
@given(st.sampled_from(data.KINDS[:5]), st.booleans(), st.integers(0, 10**6))
def test_the_criterion_ranks_the_moves_of_wide_terms(kind, forward, seed):
    X, y = data.awkward(kind, 10, seed)
    groups = np.random.default_rng(seed).integers(0, 7, 10)
    forward = forward or kind == "dependent"
    path = stepwise_path(
        X, y, direction=DIRECTIONS[not forward], feature_groups=groups, criterion="bic"
    )
    models = [set(groups[support]) for support in path.supports][:: 1 if forward else -1]

    def fit(model):
        return naive.least_squares(X, y, np.flatnonzero(np.isin(groups, list(model))))

    def bic(model):
        return naive.criterion("bic", *fit(model), len(model), len(y), 0)

    for before, after in pairwise(models):
        rivals = [before ^ {label} for label in (set(groups) - before if forward else before)]
        least = min(bic(rival) for rival in rivals if fit(rival)[1] != fit(before)[1])
        assert bic(after) == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_backward_with_terms_that_overlap(seed):
    X, y = data.noise(40, 9, seed)
    X[:, 2], X[:, 8] = X[:, 0] + X[:, 4], X[:, 5]
    groups = [0, 1, 2, 2, 3, 4, 5, 6, 6]
    path = stepwise_path(X, y, direction="backward", feature_groups=groups, criterion=0)
    for row in range(1, len(path)):
        inside = {groups[j] for j in np.flatnonzero(path.supports[row])}
        exits = [[j for j in range(9) if groups[j] in inside - {label}] for label in inside]
        rss, rank = min(naive.least_squares(X, y, columns) for columns in exits)
        assert path.deviance[row - 1] == pytest.approx(rss, rel=1e-9)
        assert path.n_coefs[row - 1] == rank


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_raw_powers(direction):
    X, y = data.car_powers()
    path = stepwise_path(X, y, direction=direction)
    refitted = naive.greedy(
        lambda c: naive.least_squares(X, y, c)[0], range(10), direction == "forward"
    )
    assert_allclose(path.deviance, refitted, rtol=1e-7)
    assert path.deviance[-1] == pytest.approx(
        data.expected("precise")["powers"]["best_rss"][-1], rel=1e-7
    )


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("criterion", ["aic", "cp", "adjr2", 0.2])
def test_a_long_walk_stops_at_the_first_move_that_does_not_pay(direction, criterion):
    X, noise = data.noise(200, 70)
    y = X[:, :30].sum(axis=1) + 3 * noise
    values = stepwise_path(X, y, direction=direction).criterion(criterion)
    values = values[:: 1 if direction == "forward" else -1] * (-1 if criterion == "adjr2" else 1)
    for options in ({}, {"hierarchy": {0: [1]}, "include": [1]}):
        model = StepwiseSelector(
            direction=direction, criterion=criterion, early_stopping=True, **options
        )
        n_forced = len(options) // 2 * (direction == "forward")
        assert len(model.fit(X, y).steps_) + n_forced == np.argmax(np.diff(values) > 0)


def test_p_values_on_cement():
    X, y = data.frame("cement")
    model = StepwiseSelector(direction="both", criterion="pvalue", p_enter=0.15, p_remove=0.15)
    assert moves(model.fit(X, y)) == ["+x4", "+x1", "+x2", "-x4"]
    rss = model.path_.deviance
    assert model.steps_.criterion[2] == pytest.approx(stats.f.sf((rss[2] / rss[3] - 1) * 9, 1, 9))
    assert list(pd.DataFrame(model.steps_)) == ["move", "term", "deviance", "criterion"]


def test_tiny_p_values_do_not_tie():
    X, _ = data.noise(50_000, 4)
    y = X @ [1, 1, 1.1, 2] + data.noise(50_000, 1, seed=1)[1]
    model = StepwiseSelector(criterion="pvalue", feature_groups=["a", "a", "b", "c"]).fit(X, y)
    assert moves(model) == ["+c", "+a", "+b"]
    assert not model.steps_.criterion.any()


def test_start_and_size_limits():
    X, y = data.simple(p=8)
    assert moves(StepwiseSelector(direction="both", start=[1, 2]).fit(X, y)) == ["+x0", "-x1"]
    assert stepwise_path(X, y, start=[1, 2]).sizes.tolist() == list(range(2, 9))
    assert stepwise_path(X, y, direction="backward", start=[1, 2]).sizes.tolist() == [0, 1, 2]
    for direction in [*DIRECTIONS, "both"]:
        for early_stopping in (False, True):
            options = {"direction": direction, "early_stopping": early_stopping}
            assert StepwiseSelector(min_features=4, **options).fit(X, y).support_.sum() == 4
            assert StepwiseSelector(max_features=1, **options).fit(X, y).support_.sum() == 1


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error", "neg_max_error"])
def test_step_cv_matches_sequential_selection(direction, scoring):
    X, y = data.simple(p=9, noise=4)
    options = {
        "n_features_to_select": 5,
        "direction": direction,
        "cv": KFold(4),
        "scoring": scoring,
    }
    theirs = SequentialFeatureSelector(LinearRegression(), **options).fit(X, y)
    ours = StepwiseSelector(criterion="step_cv", **options).fit(X, y)
    assert_array_equal(ours.support_, theirs.get_support())


def test_step_cv_updates_equal_refits_on_factors():
    X, y = data.frame("credit")
    options = {"direction": "both", "scoring": "neg_mean_squared_error"}
    updated = StepwiseSelector(criterion="step_cv", **options).fit(X, y)
    refitted = StepwiseSelector(estimator=LinearRegression(), **options).fit(X, y)
    assert moves(updated) == moves(refitted)
    assert_allclose(updated.steps_.criterion, refitted.steps_.criterion, rtol=1e-9)
    assert_allclose(updated.predict(X), refitted.predict(X), rtol=1e-7)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_any_estimator(n_jobs):
    X, y = data.simple()
    theirs = SequentialFeatureSelector(KNeighborsRegressor(), n_features_to_select=3).fit(X, y)
    ours = StepwiseSelector(3, estimator=KNeighborsRegressor(), cv=5, n_jobs=n_jobs).fit(X, y)
    assert_array_equal(ours.support_, theirs.get_support())
    assert not hasattr(ours, "coef_")


def test_three_classes_through_an_estimator():
    iris = load_iris()
    labels = iris.target_names[iris.target]
    model = StepwiseSelector(estimator=LogisticRegression(max_iter=500), early_stopping=True)
    assert model.fit(iris.data, labels).score(iris.data, labels) > 0.9
    assert model.predict_proba(iris.data).shape == (150, 3)
    assert model.classes_.tolist() == iris.target_names.tolist()
