"""Best subset with a ridge, against fitting every subset; and giving up on a hopeless proof."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    ModelAverage,
    best_subset_path,
    cross_validate_path,
)
from sklearn_subset._search.exact import _effort
from sklearn_subset._search.ridge import _prover, _search, _size_tree, _working_set

from . import data, naive


def least_objective(X, y, weight, groups, family, ridge, intercept):
    """Return the least of deviance + n ridge sum(s²), by a general minimiser."""
    centred = X - np.average(X, axis=0, weights=weight)
    penalty = ridge * (centred.T * weight @ centred) * np.equal.outer(groups, groups)
    A = np.column_stack([centred if intercept else X, np.full(len(y), float(intercept))])
    penalty = np.pad(penalty, (0, 1))

    def objective(coef):
        eta = A @ coef
        mean = {"gaussian": np.array, "binomial": expit}.get(family, np.exp)(eta)
        rows, slope, bend = (y - eta) ** 2 / 2, mean - y, np.ones(len(y))
        if family == "binomial":
            rows, bend = np.logaddexp(0, eta) - y * eta, mean * (1 - mean)
        elif family == "poisson":
            rows, bend = xlogy(y, y) - y * eta - y + mean, mean
        elif family == "gamma":
            rows, slope, bend = y / mean - 1 - np.log(y / mean), 1 - y / mean, y / mean
        hessian = A.T * (weight * bend) @ A + penalty + 1e-9 * np.eye(len(coef))
        value = weight @ rows + coef @ penalty @ coef / 2
        return value, A.T @ (weight * slope) + penalty @ coef, hessian

    found = minimize(
        lambda coef: objective(coef)[:2],
        np.zeros(A.shape[1]),
        jac=True,
        hess=lambda coef: objective(coef)[2],
        method="trust-exact",
        options={"gtol": 1e-7},
    )
    return 2 * found.fun


@pytest.fixture
def reopenings(monkeypatch):
    """Start with a working set of next to nothing, and note each time that a check adds to it."""
    seen, check = [], _size_tree.SizeTree._check_leaves

    def noting(tree):
        before, work = len(tree.working.terms), check(tree)
        seen.extend([tree.size] * (len(tree.working.terms) > before))
        return work

    monkeypatch.setattr(_size_tree.SizeTree, "_check_leaves", noting)
    monkeypatch.setattr(_working_set, "_ALL_AT_ONCE", 0)
    monkeypatch.setattr(_size_tree, "_LEAST_ADDED", 1)
    monkeypatch.setattr(_prover, "_LEAST_WORKING_SET", 1)
    monkeypatch.setattr(_prover, "_TERMS_PER_SLOT", 0)
    monkeypatch.setattr(_prover, "_MAX_SWAPPED", 0)
    monkeypatch.setattr(_search, "_KERNEL_COLUMNS", (0, 0))
    return seen


def check_against_brute_force(family, seed, has_terms, is_weighted, intercept):
    rng = np.random.default_rng(seed)
    n, p, ridge = int(rng.choice([7, 30])), 9, 10 ** rng.uniform(-2.5, 0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    X[:, 8] = X[:, 0] if seed % 3 == 0 else X[:, 8] > 0.3 if intercept else X[:, 8]
    eta = 0.6 * (X[:, 0] - X[:, 1])
    y = (
        eta + rng.standard_normal(n)
        if family == "gaussian"
        else data.glm_response(family, eta, rng)
    )
    y[:2] = y[:2] if family in ("gaussian", "gamma") else (0, 1)
    weight = rng.integers(1, 4, n).astype(float) if is_weighted else np.ones(n)
    groups = np.array([0, 1, 2, 2, 3, 4, 4, 4, 5]) if has_terms else np.arange(p)
    constraints = {"hierarchy": {1: [4]}, "include": [8]} if has_terms else {}
    fits = [
        (
            size,
            len(columns),
            least_objective(X[:, columns], y, weight, groups[columns], family, ridge, intercept),
        )
        for size, columns in naive.subsets(groups.tolist(), **constraints)
        if size <= 3 and (np.ptp(X[:, columns], axis=0) > 0).all()
    ]
    if not fits:
        return
    sizes, n_coefs, objectives = np.array(fits).T
    options = {
        "ridge": ridge,
        "feature_groups": groups,
        "fit_intercept": intercept,
        "max_features": 3,
    }
    options |= constraints
    path = best_subset_path(X * 10, y, sample_weight=weight, family=family, criterion=0, **options)
    assert path.proven.all()
    assert_allclose(
        path.objective, [objectives[sizes == size].min() for size in np.unique(sizes)], rtol=1e-7
    )
    if family in ("binomial", "poisson"):
        model = (
            BestSubsetClassifier() if family == "binomial" else BestSubsetRegressor(family=family)
        )
        model.set_params(criterion=1.0, **options).fit(X, y, weight)
        found = (model.path_.objective + model.path_.n_coefs)[model.best_index_]
        assert found == pytest.approx((objectives + n_coefs).min(), rel=1e-7)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.tuples(*[st.booleans()] * 3))
def test_on_the_kernels_diagonal(seed, flags):
    check_against_brute_force("gaussian", seed, *flags)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_on_a_working_set_whose_leaves_are_reopened(family, reopenings):
    for seed in range(10):
        check_against_brute_force(family, seed, seed % 2 == 1, seed % 4 > 1, seed % 5 > 0)
    assert len(reopenings) >= 5


@pytest.mark.parametrize("p", [20, 400])
def test_the_coefficients_are_scikit_learns(p):
    X, y = data.simple(50, p)
    X = X * np.arange(1, p + 1) + 7
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    model = BestSubsetRegressor(2, ridge=0.3).fit(X, y)
    assert (model.support_.nonzero()[0].tolist(), model.ridge_, model.is_optimal_) == (
        [0, 2],
        0.3,
        True,
    )
    assert_allclose(model.predict(X), Ridge(0.3 * 50).fit(Z[:, [0, 2]], y).predict(Z[:, [0, 2]]))
    assert model.path_.deviance[model.best_index_] == pytest.approx(
        np.sum((y - model.predict(X)) ** 2)
    )
    model = BestSubsetClassifier(2, ridge=0.1).fit(X, y > 0)
    theirs = LogisticRegression(C=1 / (0.1 * 50), tol=1e-12).fit(Z[:, model.support_], y > 0)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(Z[:, model.support_]), atol=1e-7)
    assert "ridge = 0.1" in str(model.summary())


def test_separation_needs_no_warning():
    X, _ = data.simple()
    model = BestSubsetClassifier(ridge=0.01).fit(X, X[:, 1] > 0)
    assert (model.support_.nonzero()[0].tolist(), model.is_optimal_) == ([1], True)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_sparse_and_offset(family):
    X = sparse.random_array((300, 1200), density=0.05, rng=0, format="csr")
    y = np.random.default_rng(0).poisson(np.exp(2 * X[:, :3].sum(axis=1) + X[:, -1].toarray()))
    model = BestSubsetRegressor(3, family=family, ridge=0.5, offset=-1)
    stored = model.fit(X, y).predict(X)
    assert model.is_optimal_
    assert_allclose(stored, model.fit(X.toarray(), y).predict(X), rtol=1e-7)


@pytest.mark.parametrize("p", [8, 300])
def test_a_list_is_tuned_as_a_grid_search_would(p):
    X, y = data.simple(40, p)
    model = BestSubsetRegressor(ridge=[0.1, 1, 0.3], max_features=3, cv=3, rule="min")
    grid = {"n_features_to_select": range(4), "ridge": [1, 0.3, 0.1]}
    search = GridSearchCV(BestSubsetRegressor(), grid, cv=3, scoring="neg_mean_squared_error").fit(
        X, y
    )
    results = cross_validate_path(model, X, y, cv=3)
    assert results["params"] == search.cv_results_["params"]
    assert_allclose(results["mean_test_score"], search.cv_results_["mean_test_score"])
    assert_allclose(model.fit(X, y).coef_, search.best_estimator_.coef_)
    assert model.set_params(n_features_to_select=1).fit(X, y).cv_results_[
        "param_ridge"
    ].tolist() == [1, 0.3, 0.1]
    assert "ridge = " in str(model.summary())


def test_memory_is_far_below_that_of_x():
    X, y = data.simple(300, 20_000)
    BestSubsetRegressor(2, ridge=0.1).fit(X[:, :400], y)
    tracemalloc.start()
    model = BestSubsetRegressor(2, ridge=0.1).fit(X, y)
    assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    tracemalloc.stop()
    assert model.is_optimal_


def test_what_is_refused():
    X, y = data.simple()
    with pytest.raises(ValueError, match="ridge is for"):
        BestSubsetClassifier(ridge=0.1).fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="list for ridge"):
        BestSubsetRegressor(ridge=[0.1, 1], criterion="bic").fit(X, y)
    with pytest.raises(ValueError, match="ridge"):
        ModelAverage(BestSubsetRegressor(ridge=0.1)).fit(X, y)


@pytest.mark.parametrize("ridge", [0, 1e-5])
def test_auto_gives_up_on_a_hopeless_proof_and_repeats(ridge, monkeypatch):
    monkeypatch.setattr(_effort, "_LEAST_IDLE_WORK", 100_000_000)
    monkeypatch.setattr(_prover, "_HOPELESS_WORK", 100_000_000)
    monkeypatch.setattr("sklearn_subset._search.exact._search._AUTO_SECONDS", np.inf)
    X, y = data.simple(50, 600)
    fits = []
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="out of reach.*ridge"):
            fits.append(BestSubsetRegressor(8, ridge=ridge).fit(X, y))
    assert_array_equal(fits[0].path_.supports, fits[1].path_.supports)
    assert fits[0].optimality_gap_ == fits[1].optimality_gap_ > 0
    assert (fits[0].path_.lower_bounds <= fits[0].path_.objective).all()
