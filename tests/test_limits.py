"""Large inputs take other routes, end early or are refused. Each is checked on a small scale."""

import itertools
import re
import threading
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    StepwiseSelector,
    _heartbeat,
    best_subset_path,
    selection_stability,
    stepwise_path,
)
from sklearn_subset._choice import _cross_validation
from sklearn_subset._data import _rows
from sklearn_subset._data._dummies import fit_past_dummies
from sklearn_subset._data._scaling import Products, standardise
from sklearn_subset._models import _glm, _least_squares
from sklearn_subset._parallel import run_tasks

from . import data, naive
from .test_awkward_inputs import peak_bytes


def with_factors(n, levels, effect, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 3)), columns=list("abc"))
    y = X.a - X.c + rng.standard_normal(n)
    for name, n_levels in levels.items():
        codes = rng.permutation(n) % n_levels
        X[name] = pd.Categorical(codes)
        X["b"] += 0.5 * rng.standard_normal(n_levels)[codes]
        y += effect * rng.standard_normal(n_levels)[codes]
    return X, y.to_numpy()


def text(n, p, seed=0):
    rng = np.random.default_rng(seed)
    shares = 1 / (np.arange(p) + 10)
    words = rng.choice(p, 20 * n, p=shares / shares.sum())
    X = sparse.csr_array((np.ones(20 * n), (np.arange(n).repeat(20), words)), shape=(n, p))
    return X, X[:, [3, 10, 25, 60]] @ np.array([1.0, -1, 1.5, -2])


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_factors_move_in_blocks(monkeypatch, direction, fit_intercept):
    monkeypatch.setattr(_least_squares, "_WORK_PER_CALL", 1)
    monkeypatch.setattr(_least_squares, "_BLOCK_WIDTH", 50)
    blocks, enter_block = [], _least_squares.enter_block
    monkeypatch.setattr(_least_squares, "enter_block", lambda *a: blocks.append(enter_block(*a)))
    X, y = with_factors(900, {"f": 190, "g": 70} if fit_intercept else {"f": 190}, effect=0.4)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    path = stepwise_path(
        X, y, sample_weight=weight, direction=direction, criterion=0, fit_intercept=fit_intercept
    )
    parts = [pd.get_dummies(X[[name]], drop_first=fit_intercept, dtype=float) for name in X]
    owners = np.concatenate([np.full(part.shape[1], i) for i, part in enumerate(parts)])
    coded, root = np.hstack(parts), np.sqrt(weight)

    def rss(model):
        A = np.column_stack([np.full(len(y), float(fit_intercept)), coded[:, model[owners]]])
        coef = np.linalg.lstsq(A * root[:, None], y * root)[0]
        return weight @ (y - A @ coef) ** 2

    assert blocks
    assert_allclose(path.deviance, list(map(rss, path.supports)), rtol=1e-10)
    assert_allclose(weight @ (y[:, None] - path.predict(X)) ** 2, path.deviance, rtol=1e-10)
    order = slice(None, None, 1 if direction == "forward" else -1)
    for before, after in itertools.pairwise(path.supports[order]):
        movable = np.flatnonzero(before != (direction == "forward"))
        least = min(rss(before ^ (np.arange(len(before)) == move)) for move in movable)
        assert rss(after) == pytest.approx(least, rel=1e-10)


def test_a_wide_factor_that_is_nested_in_another_counts_only_its_new_columns():
    X, y = with_factors(900, {"f": 180}, effect=0.4)
    X["g"] = (X.f.astype(int) // 20).astype("category")
    y = y + 3 * np.sin(X.g.astype(int).to_numpy())
    model = StepwiseSelector(direction="both", criterion="aic", include=["g"]).fit(X, y)
    A = pd.get_dummies(X[model.terms_], dtype=float).to_numpy()
    coef, _, rank, _ = np.linalg.lstsq(A, y)
    assert "f" in model.terms_
    assert model.path_.n_coefs[-1] == rank - 1
    assert model.path_.deviance[-1] == pytest.approx(np.sum((y - A @ coef) ** 2), rel=1e-10)


def test_a_default_walk_of_a_huge_table_ends_early():
    X, eta = text(9000, 30_000)
    y = eta + np.random.default_rng(1).standard_normal(len(eta))
    model = StepwiseSelector().fit(X, y)
    assert model.get_support(indices=True).tolist() == [3, 10, 25, 60]
    assert 24 < len(model.path_) < 1000


def test_max_features_or_an_ordinary_size_keeps_the_whole_path():
    X, y = data.simple(3000, 150)
    assert len(StepwiseSelector().fit(X, y).path_) == 151
    X, y = data.simple(12_000, 110)
    ended, whole = (
        StepwiseSelector(family="binomial", max_features=most).fit(X, y > 8) for most in (None, 45)
    )
    assert len(ended.path_) < len(whole.path_) == 46
    assert_array_equal(ended.support_, whole.support_)


@pytest.mark.parametrize(("effect", "is_chosen"), [(0, False), (4, True)])
def test_a_walk_fits_a_vast_factor_only_if_it_may_win(effect, is_chosen):
    X, y = with_factors(12_000, {"f": 2800}, effect)
    model = StepwiseSelector().fit(X, y)
    assert ("f" in model.terms_) == is_chosen
    assert model.path_.supports[:, -1].any() == is_chosen


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_screened_moves_are_those_of_the_full_walk(monkeypatch, family, is_sparse):
    X, eta = text(1500, 150, seed=2)
    X = X if is_sparse else X.toarray() + np.random.default_rng(0).standard_normal((1500, 1)) / 4
    y = data.glm_response(family, eta / 3, np.random.default_rng(3))
    full = stepwise_path(X, y, family=family, max_features=7)
    monkeypatch.setattr(_glm, "_SHORTLISTED_VALUES", 0)
    monkeypatch.setattr(_glm, "_SHORTEST_LIST", 10)
    assert_array_equal(stepwise_path(X, y, family=family, max_features=7).supports, full.supports)


@pytest.fixture
def late_beats(monkeypatch):
    """Make the cut-off fall at a given beat, and no sooner."""

    def cut_off_at(n_beats):
        beats = itertools.count()
        clock = SimpleNamespace(time=lambda: np.inf if next(beats) >= n_beats else 0.0)
        monkeypatch.setattr(_heartbeat, "time", clock)

    return cut_off_at


@pytest.mark.parametrize("n_beats", [0, 3, 7, 11, 16])
def test_a_search_that_is_cut_off_anywhere_claims_no_more_than_it_knows(late_beats, n_beats):
    X, eta = data.simple(80, 7)
    y = data.glm_response("poisson", eta / 4, np.random.default_rng(0))
    least = np.full(8, np.inf)
    for size in range(8):
        for columns in itertools.combinations(range(7), size):
            least[size] = min(least[size], naive.glm(X, y, list(columns), "poisson").deviance)
    late_beats(n_beats)
    with pytest.warns(ConvergenceWarning, match="no proof"):
        path = best_subset_path(X, y, family="poisson")
    assert (path.lower_bounds <= least[path.sizes] * (1 + 1e-8)).all()
    assert_allclose(path.deviance[path.proven], least[path.sizes][path.proven], rtol=1e-8)


def test_a_search_that_is_cut_off_still_reaches_the_size_asked_for(late_beats):
    X, y = data.simple(200, 12, noise=3)
    late_beats(0)
    with pytest.warns(ConvergenceWarning, match="no proof"):
        model = BestSubsetClassifier(5).fit(X, y > 0)
    assert model.support_.sum() == 5
    assert model.support_[[0, 2]].all()


def test_a_thread_ends_when_its_loop_does():
    has_started, ending = threading.Event(), []

    def task(fails):
        if fails:
            has_started.wait(60)
            raise ZeroDivisionError
        has_started.set()
        try:
            best_subset_path(*data.noise(150, 120), time_limit=60)
        except CancelledError as error:
            ending.append(error)
        finally:
            has_ended.set()

    has_ended = threading.Event()
    with pytest.raises(ZeroDivisionError):
        run_tasks(task, [(True,), (False,)], 2, releases_gil=True)
    has_ended.wait(70)
    assert ending


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (StepwiseSelector(), "Stepwise search: 6 models"),
        (StepwiseSelector(direction="backward"), "Stepwise search: 5 models"),
        (StepwiseSelector(early_stopping=True), "Stepwise search"),
        (StepwiseSelector(family="binomial"), "Stepwise search: 6 models"),
        (StepwiseSelector(criterion="cv"), "Folds.*5/5"),
        (BestSubsetRegressor(), "Exact search"),
    ],
    ids=repr,
)
def test_every_search_shows_a_bar(capsys, model, label):
    X, y = data.simple(200, noise=4)
    model.set_params(verbose=1).fit(X, y > 0)
    assert re.search(label, capsys.readouterr().err)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_resamples_show_a_bar(capsys, n_jobs):
    selection_stability(StepwiseSelector(), *data.simple(), n_resamples=7, n_jobs=n_jobs, verbose=1)
    assert re.search("Resamples.*7/7", capsys.readouterr().err)


def test_resamples_take_no_more_memory_for_being_many():
    X, y = data.simple(20_000, 3)
    selection_stability(StepwiseSelector(), X, y, n_resamples=1)
    peak = peak_bytes(lambda: selection_stability(StepwiseSelector(), X, y, n_resamples=100))
    assert peak < 6 * X.nbytes


def test_n_best_is_sized_by_the_models_that_exist():
    path = best_subset_path(*data.simple(60, 10), n_best=10**7)
    assert len(path) == 2**10


def test_a_short_walk_of_many_columns_forms_no_square_matrix():
    X, eta = text(6000, 4000)
    y = eta + np.random.default_rng(1).standard_normal(len(eta))
    model = StepwiseSelector(4).fit(X, y)
    assert peak_bytes(lambda: model.fit(X, y)) < 8 * 4000**2 / 4
    assert model.get_support(indices=True).tolist() == [3, 10, 25, 60]
    A = np.column_stack([np.ones(len(y)), X[:, [3, 10, 25, 60]].toarray()])
    assert_allclose(model.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-10)


def test_cp_gets_the_full_model_whichever_route_is_cheaper(monkeypatch):
    monkeypatch.setattr(_rows.Rows, "_cost_of_products", 1e12)
    X, y = data.simple(60, 8)
    assert "cp" not in StepwiseSelector().fit(X, y).path_.to_frame()
    path = StepwiseSelector(criterion="cp").fit(X, y).path_
    assert_allclose(path.criterion("cp"), stepwise_path(X, y).criterion("cp"))


@pytest.mark.parametrize(
    ("model", "n", "n_levels"),
    [(BestSubsetClassifier(), 20_000, 5000), (StepwiseSelector(), 50_000, 20_000)],
    ids=repr,
)
def test_a_vast_factor_is_refused_by_name_before_allocating(model, n, n_levels):
    X, y = with_factors(n, {"shop": n_levels}, effect=0)

    def refuse():
        with pytest.raises(ValueError, match=f"'shop' has {n_levels - 1:,} columns"):
            model.fit(X, y > 0)

    assert peak_bytes(refuse) < 50e6


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_folds_that_there_is_no_time_for_are_skipped(monkeypatch, n_jobs):
    monkeypatch.setattr(_cross_validation, "_LEAST_SECONDS", 0)
    X, y = data.simple(60, 12)
    model = BestSubsetRegressor(criterion="cv", cv=10, time_limit=1e-9, n_jobs=n_jobs)
    with pytest.warns(ConvergenceWarning, match="skipped"):
        model.fit(X, y)
    splits = [key for key in model.cv_results_ if key.startswith("split")]
    assert len(splits) == model.choice_.n_splits == (n_jobs or 1)
    assert model.n_features_to_select_ == model.cv_results_["mean_test_score"].argmax()
    assert model.support_[[0, 2]].all()
    assert not model.is_optimal_
    assert "cross-validation" in str(model.summary())


def test_screening_keeps_a_rare_column_whose_counts_are_all_zero():
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    X, y = rng.standard_normal((20_000, 101)), rng.poisson(1, 20_000)
    X[:, 0], y[:30] = rows < 30, 0
    X[:, 1], y[100:140] = (rows >= 100) & (rows < 140), [2, 2, 3, 2, 3] * 8
    assert naive.glm(X, y, [0], "poisson").deviance < naive.glm(X, y, [1], "poisson").deviance
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = StepwiseSelector(1, family="poisson").fit(X, y)
    assert model.terms_.tolist() == ["x0"]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_full_fit_past_a_wide_factor_is_that_of_a_dense_solver(fit_intercept):
    rng = np.random.default_rng(0)
    n, n_levels = 2000, 520
    dummies = np.eye(n_levels)[np.arange(n) % n_levels, 1:]
    X = np.column_stack([rng.normal(size=n), dummies, rng.normal(size=n) + dummies[:, 3]])
    weight = rng.uniform(0.5, 2, n)
    table = np.column_stack([np.ones(n), X, X[:, 0] + rng.normal(size=n)])
    products = table.T @ (table * weight[:, None])
    shift = np.zeros(len(products) - 1)
    _, scaling, _ = standardise(Products(products, shift), fit_intercept)
    found = fit_past_dummies(products, scaling, fit_intercept)

    columns = table[:, 1:] - fit_intercept * np.average(table[:, 1:], axis=0, weights=weight)
    columns *= np.sqrt(weight)[:, None]
    columns /= np.linalg.norm(columns, axis=0)
    inverse = np.linalg.inv(columns.T @ columns)
    assert_allclose(found.share, 1 / inverse[-1, -1], rtol=1e-10)
    assert 1 <= found.inverse_norm / np.linalg.norm(inverse, 1) < 3
