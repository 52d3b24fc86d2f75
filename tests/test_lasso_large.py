"""The lasso's routes for large tables, each checked on a small scale against the ordinary one."""

import re
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LinearRegression, lasso_path
from sklearn.model_selection import KFold

from sklearn_subset import LassoRefit, _heartbeat, cross_validate_path, lasso_refit_path
from sklearn_subset._problem import _columns
from sklearn_subset._search.lasso import (
    _coordinates,
    _hessians,
    _refits,
    _search,
    _slots,
    _solver,
    _stages,
)

from . import data, test_families, test_workers
from .test_lasso_families import FAMILIES, simulate, worst_violation

client = test_workers.client


def problem(family, n, p, n_true, strength=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    eta = strength * X[:, :n_true].sum(axis=1)
    return X, eta + rng.standard_normal(n) if family == "gaussian" else rng.logistic(size=n) < eta


@pytest.fixture
def staged(monkeypatch):
    """Return a function that fits a model as if its table were large."""

    def fit(model, X, y):
        with monkeypatch.context() as patch:
            patch.setattr(_stages, "_ORDINARY_WORK", 1)
            patch.setattr(_stages, "_FEWEST_TERMS", 16)
            return model.fit(X, y)

    return fit


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("gamma", [0, 1, [0, 0.5, 1]])
@pytest.mark.parametrize("n_true", [0, 3])
def test_stages_give_the_start_of_the_whole_paths_scores(staged, family, gamma, n_true):
    X, y = problem(family, 300, 400, n_true)
    make = partial(LassoRefit, family=family, gamma=gamma, alphas=40)
    early, whole = staged(make(), X, y), make().fit(X, y)
    assert len(early.path_) < len(whole.path_) == 40
    assert (early.alpha_, early.gamma_) == (whole.alpha_, whole.gamma_)
    assert_allclose(early.coef_, whole.coef_, atol=1e-8)
    scores = early.cv_results_["mean_test_score"]
    assert_allclose(scores, whole.cv_results_["mean_test_score"][: len(scores)], rtol=1e-6)


def test_stages_go_on_while_the_score_rises(staged):
    X, y = problem("gaussian", 400, 130, n_true=120)
    model = staged(LassoRefit(), X, y)
    assert len(model.path_) == 100
    assert model.support_[:120].all()


def test_stages_wait_for_a_lasso_that_beats_every_refit(staged):
    X, y = problem("binomial", 300, 600, n_true=50, strength=0.6)
    whole = LassoRefit(family="binomial", rule="min").fit(X, y)
    assert whole.gamma_ == 1
    assert staged(LassoRefit(family="binomial", rule="min"), X, y).alpha_ == whole.alpha_


def test_a_level_score_does_not_end_the_stages(staged):
    model = LassoRefit(alphas=20, cv=2, scoring=lambda *_: 0.0)
    assert len(staged(model, *problem("gaussian", 100, 80, 3)).path_) == 20


@pytest.mark.parametrize(
    "options",
    [
        {"min_features": 40},
        {"max_features": 70},
        {"cv": [(np.arange(200), np.arange(200, 300))], "rule": "min"},
    ],
)
def test_stages_with_other_options(staged, options):
    X, y = problem("gaussian", 300, 400, 3)
    early, whole = staged(LassoRefit(**options), X, y), LassoRefit(**options).fit(X, y)
    assert len(early.path_) < len(whole.path_)
    assert early.alpha_ == whole.alpha_


def test_listed_alphas_and_cross_validate_path_have_no_stages(staged, monkeypatch):
    X, y = problem("gaussian", 300, 400, 3)
    assert len(staged(LassoRefit(alphas=np.geomspace(1, 0.01, 30)), X, y).path_) == 30
    monkeypatch.setattr(_stages, "_ORDINARY_WORK", 1)
    assert len(cross_validate_path(LassoRefit(alphas=30), X, y)["params"]) == 30


def test_refits_that_need_firths_method_count_as_more_work(monkeypatch):
    X, y = problem("binomial", 600, 70, 2)
    monkeypatch.setattr(_stages, "_ORDINARY_WORK", 2 * len(X) * 70**2)
    model = LassoRefit(family="binomial", alphas=50, cv=3)
    assert len(model.fit(X, y).path_) == 50
    X[:, -1] = np.arange(600) == y.argmax()
    assert len(model.fit(X, y).path_) < 50


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_many_wide_rows_take_the_general_solver(monkeypatch, form):
    monkeypatch.setattr(_search, "_MAX_HOMOTOPY_ROWS", 0)
    monkeypatch.delattr(_search, "HomotopyLasso")
    X, y = problem("gaussian", 60, 150, 3)
    solve = partial(lasso_refit_path, form(X), y, alphas=12, standardize=False)
    lasso, refits = solve(gamma=1), solve(gamma=0)
    centred = X - X.mean(axis=0)
    expected = lasso_path(centred, y - y.mean(), alphas=lasso.alphas, tol=1e-12, max_iter=10**5)[1]
    assert_allclose(lasso.coefs, expected.T, atol=1e-5)
    assert_array_equal(lasso.criterion("bic"), refits.criterion("bic"))
    for support, coef in zip(refits.supports[1:], refits.coefs[1:], strict=True):
        assert_allclose(coef[support], LinearRegression().fit(X[:, support], y).coef_, atol=1e-6)


def test_among_many_terms_a_support_that_separates_a_row_has_no_refit(monkeypatch):
    X, y = problem("binomial", 200, 10, 2)
    X[:, -1] = np.isin(np.arange(200), y.nonzero()[0][:4])
    model = LassoRefit(0.002, family="binomial")
    with pytest.warns(match="separation"):
        assert model.fit(X, y).gamma_ == 0
    monkeypatch.setattr(_refits, "_MANY_TERMS", 9)
    assert model.fit(X, y).gamma_ == 1


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", ["tall", "duplicated", "binary"])
def test_wide_terms_are_whitened_in_blocks(monkeypatch, family, shape):
    monkeypatch.setattr(_coordinates, "_MAX_COMPILED_WIDTH", 2)
    X, y = simulate(family, shape, 3)
    X[:, 3] = 0
    groups = np.array([0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4])
    path = lasso_refit_path(X, y, family=family, gamma=1, alphas=10, feature_groups=groups)
    assert worst_violation(path, X, y, family, groups, np.ones(12), np.ones(len(y), int)) < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_kernel_that_pauses_at_every_chance_takes_the_same_steps(monkeypatch, family):
    X, y = simulate(family, "wide", 1)
    solve = partial(lasso_refit_path, X, y, family=family, gamma=1, l1_ratio=0.9, alphas=20)
    beats = []
    with _heartbeat.heard_by(lambda: beats.append(_solver._WORK_PER_CALL)):
        expected = solve().coefs
        monkeypatch.setattr(_solver, "_WORK_PER_CALL", 0)
        assert_array_equal(solve().coefs, expected)
    assert beats.count(0) > 1.5 * np.count_nonzero(beats)


def test_a_very_wide_factor_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(_search, "MAX_TERM_COEFS", 70)
    X, y = data.simple(200)
    X = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(np.arange(200) % 80))
    with pytest.raises(ValueError, match="'shop' has 79 columns"):
        LassoRefit().fit(X, y)


def test_errors_of_a_large_model_of_a_wide_table():
    X, y = problem("gaussian", 120, 200, 30)
    model = LassoRefit(n_features_to_select=50).fit(X, y)
    columns = np.column_stack([np.ones(120), X[:, model.support_]])
    variance = np.linalg.lstsq(columns, y)[1] / (120 - columns.shape[1])
    expected = np.sqrt(variance * np.linalg.inv(columns.T @ columns).diagonal())
    assert_allclose(model._errors.standard_errors, expected)
    assert_array_equal(model._errors.columns, model.support_.nonzero()[0])


def test_cp_is_refused_before_the_path_is_solved(monkeypatch):
    monkeypatch.delattr(_search, "make_lasso")
    with pytest.raises(ValueError, match="criterion='cp'"):
        LassoRefit(criterion="cp").fit(*data.simple(20, 50))


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_verbose_counts_fits_and_finished_folds(capsys, l1_ratio):
    X, y = data.simple()
    LassoRefit(alphas=10, l1_ratio=l1_ratio).fit(X, y)
    assert not capsys.readouterr().err
    LassoRefit(alphas=10, l1_ratio=l1_ratio, verbose=1).fit(X, y)
    assert re.search(r"Lasso search: 1\d fits.*Folds.* 5/5", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize("family", [*FAMILIES, "negative_binomial"])
def test_one_answer_here_in_processes_and_on_dask(staged, client, family):
    X, y = (
        test_families.simulate(family, p=6)
        if family == "negative_binomial"
        else simulate(family, "tall", 0)
    )
    X = np.column_stack([X, np.random.default_rng(0).standard_normal((len(X), 40))])

    def results(n_jobs):
        model = LassoRefit(family=family, gamma=[0, 1], alphas=15, cv=3, n_jobs=n_jobs)
        scores = staged(model, X, y).cv_results_["mean_test_score"]
        return np.concatenate([scores, model.coef_.ravel()])

    alone = results(1)
    assert_allclose(results(2), alone, rtol=1e-7)
    with client.as_current(), joblib.parallel_config(backend="dask", client=client):
        assert_allclose(results(2), alone, rtol=1e-7)


def test_rounding_does_not_grow_along_thousands_of_alphas():
    X, y = simulate("gamma", "correlated", 23)
    groups, ones = np.arange(12) // 2, np.ones(len(y), int)
    options = {"family": "gamma", "gamma": 1, "l1_ratio": 0.9, "feature_groups": groups}
    path = lasso_refit_path(X, y, alphas=3000, **options)
    end = SimpleNamespace(
        alphas=path.alphas[-20:], coefs=path.coefs[-20:], intercepts=path.intercepts[-20:]
    )
    assert worst_violation(end, X, y, "gamma", groups, np.ones(12), ones, 0.9) < 1e-6


def sparse_counts(family, n, p, seed):
    """Return counts with a twin, a near twin and an empty column, and a response."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.uniform(0.05, 0.5, p), (n, p)).astype(float)
    X[:, 4], X[:, 5], X[:, 6] = X[:, 0], X[:, 1] * (1 + 1e-3 * rng.standard_normal(n)), 0
    eta = X[:, 0] - X[:, 1] + X[:, 2] / 2
    if family == "multinomial":
        return X, (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    if family == "gaussian":
        return X, eta + rng.standard_normal(n)
    return X, data.glm_response(family, eta, rng)


@pytest.fixture
def kept_sparse(monkeypatch):
    """Treat small sparse tables as large ones are."""
    monkeypatch.setattr(_columns, "_SMALL_TABLE", 0)
    monkeypatch.setattr(_refits, "_MANY_SPARSE_COLUMNS", 0)


@pytest.mark.usefixtures("kept_sparse")
@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("width", [1, 3])
def test_sparse_hessians_are_those_of_the_dense_table(monkeypatch, family, width):
    monkeypatch.setattr(_hessians, "_BLOCK_COLUMNS", 7)
    add, errors = _hessians.Hessian.add, []

    def checked(self, groups):
        add(self, groups)
        rows, mixing = self.coordinates.basis(self.groups)
        basis, count = (mixing @ rows).toarray(), self.n_classes
        curvature = self._expansion.curvature.reshape(count, count, -1)
        expected = np.einsum("abi,ji,ki->ajbk", curvature, basis, basis, optimize=True)
        errors.append(np.abs(self._blocks[:, : len(basis), :, : len(basis)] - expected).max())

    monkeypatch.setattr(_hessians.Hessian, "add", checked)
    X, y = sparse_counts(family, 150, 60, 0)
    groups, copies = np.arange(60) // width, np.arange(150) % 3 + 1
    options = {"family": family, "gamma": 1, "feature_groups": groups, "sample_weight": copies}
    path = lasso_refit_path(sparse.csr_array(X), y, alphas=np.geomspace(0.3, 0.02, 5), **options)
    assert max(errors) < 1e-10
    assert worst_violation(path, X, y, family, groups, np.ones(60), copies) < 1e-6


@pytest.mark.usefixtures("kept_sparse")
def test_folds_that_keep_their_sparse_rows_score_as_least_squares_does():
    X, y = sparse_counts("gaussian", 200, 20, 1)
    X[:, 4] = X[:, 7:].sum(axis=1)  # dependent, but with one solution while some are out
    alphas, folds = np.geomspace(0.4, 0.08, 5), list(KFold(3).split(X))
    model = LassoRefit(alphas=alphas, standardize=False, cv=folds).fit(sparse.csr_array(X), y)
    for i, (train, test) in enumerate(folds):
        centred = X[train] - X[train].mean(axis=0)
        coefs = lasso_path(centred, y[train], alphas=alphas, tol=1e-13, max_iter=10**6)[1]
        for coef, score in zip(coefs.T, model.cv_results_[f"split{i}_test_score"], strict=True):
            columns = np.column_stack([np.ones(200), X[:, coef != 0]])
            residuals = y - columns @ np.linalg.lstsq(columns[train], y[train])[0]
            assert_allclose(score, -np.mean(residuals[test] ** 2))


@pytest.mark.usefixtures("kept_sparse")
def test_extreme_rows_of_a_sparse_refit_are_told_from_separated_ones(monkeypatch):
    monkeypatch.setattr(_refits, "_MANY_TERMS", 0)
    monkeypatch.delattr(_refits, "Fit")
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (600, 8)).astype(float)
    X[:5, 0] = 15
    y = rng.logistic(size=600) < 2 * (X[:, 0] - X[:, 1])
    model = LassoRefit(0.002, family="binomial").fit(sparse.csr_array(X), y)
    chances = expit(X @ model.coef_.ravel() + model.intercept_)
    assert model.gamma_ == 0
    assert chances.max() > 1 - 1e-10
    assert_allclose((y - chances) @ X[:, model.support_], 0, atol=1e-6)

    X[:, -1] = np.isin(np.arange(600), y.nonzero()[0][-12:])
    assert model.fit(sparse.csr_array(X), y).gamma_ == 1


def test_folds_are_not_scored_while_a_criterion_still_falls(staged, monkeypatch):
    X, y = problem("gaussian", 500, 200, n_true=50)
    whole, depths = LassoRefit().fit(X, y), set()
    search = _search._FoldSearch.__call__

    def noting_depth(self, *arguments):
        depths.add(len(self.alphas))
        return search(self, *arguments)

    monkeypatch.setattr(_search._FoldSearch, "__call__", noting_depth)
    early = staged(LassoRefit(), X, y)
    assert depths == {len(early.path_)} != {100}
    assert early.alpha_ == whole.alpha_


@pytest.mark.parametrize("shape", ["twins", "binary", "factors"])
@pytest.mark.parametrize("slots_per_column", [0, 3])
def test_a_screened_homotopy_is_exact_even_if_its_slots_run_out(
    monkeypatch, shape, slots_per_column
):
    monkeypatch.setattr(_slots, "_SLOTS_PER_COLUMN", slots_per_column)
    monkeypatch.setattr(_slots, "_WORK_PER_CALL", 0)
    X, y = problem("gaussian", 35, 500, 4)
    if shape == "twins":
        X[:, 100:120], X[:, 120:140] = -2 * X[:, :20], X[:, :20] + 1e-7 * X[:, 20:40]
    X = {"twins": X, "binary": (X > 0.5) * 1.0, "factors": X + 3 * X[:, :1]}[shape]
    copies = np.arange(35) % 3 + 1
    solve = partial(lasso_refit_path, X, y, sample_weight=copies, alphas=12)
    lasso, refits = solve(gamma=1), solve(gamma=0)

    spread = np.sqrt(np.cov(X.T, fweights=copies, ddof=0).diagonal())
    pulls = ((y - lasso.coefs @ X.T - lasso.intercepts[:, None]) * copies) @ X
    pulls /= copies.sum() * spread * lasso.alphas[:, None]
    assert np.abs(pulls).max() < 1 + 1e-9
    assert_allclose(pulls[lasso.coefs != 0], np.sign(lasso.coefs[lasso.coefs != 0]), rtol=1e-9)
    products = ((y - refits.coefs @ X.T - refits.intercepts[:, None]) * copies) @ X
    assert_allclose(products[refits.supports], 0, atol=1e-9)
    assert shape != "twins" or not lasso.supports[:, 100:120].any()


@pytest.mark.usefixtures("kept_sparse")
def test_only_a_lopsided_sparse_column_makes_the_stages_wait_for_the_lasso(staged, monkeypatch):
    monkeypatch.setattr(_refits, "_MANY_TERMS", 0)
    rng = np.random.default_rng(0)
    X = (rng.random((1200, 130)) < 0.1).astype(float)
    y = rng.logistic(size=1200) < 3 * X[:, :8] @ np.tile([1, -1], 4)
    make = partial(LassoRefit, family="binomial", alphas=40, cv=3)
    mixed = staged(make(), sparse.csr_array(X), y)
    assert_allclose(mixed.alpha_, make().fit(X, y).alpha_)
    X[:, -1] = np.isin(np.arange(1200), y.nonzero()[0][:2])
    assert len(staged(make(), sparse.csr_array(X), y).path_) > len(mixed.path_)
