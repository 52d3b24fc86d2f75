"""Best subset with a ridge, against fitting every subset; and giving up on a hopeless proof."""

import tracemalloc
from itertools import combinations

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
from sklearn_subset._problem._options import ModelOptions
from sklearn_subset._problem._reading import read_design
from sklearn_subset._search.exact import _effort
from sklearn_subset._search.ridge import _curvature, _prover, _search, _size_tree, _working_set
from sklearn_subset._search.ridge._whitened import Whitened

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
    monkeypatch.setattr(_search, "_FEW_SUBSETS", 0)
    return seen


def check_against_brute_force(family, seed, has_terms, is_weighted, intercept, is_tall=False):
    rng = np.random.default_rng(seed)
    n, p, ridge = int(rng.choice([7, 30])), 9, 10 ** rng.uniform(-2.5, 0)
    if is_tall:
        n, ridge = n + 10, ridge / 100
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


@pytest.mark.parametrize("roundoff", [_curvature._ROUNDOFF, 1e-4])
@pytest.mark.parametrize("has_outsiders", [False, True])
def test_with_the_columns_own_curvature(has_outsiders, roundoff, reopenings, monkeypatch):
    loans, rebuild = [], _size_tree.SizeTree._rebuild

    def noting(tree, *nodes):
        rebuild(tree, *nodes)
        loans.append(tree._problem.borrowed > tree.ridge)

    monkeypatch.setattr(_size_tree.SizeTree, "_rebuild", noting)
    monkeypatch.setattr(_size_tree, "certifying_work", lambda _: -1)
    monkeypatch.setattr(_curvature, "_ROUNDOFF", roundoff)
    monkeypatch.setattr(_curvature, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(_working_set, "_ALL_AT_ONCE", 0 if has_outsiders else 9)
    for seed in range(16):
        flags = seed % 4 == 1, seed % 4 > 1, seed % 5 > 0
        check_against_brute_force("gaussian", seed, *flags, is_tall=True)
    assert sum(loans) >= 20
    assert bool(reopenings) == has_outsiders


@pytest.mark.parametrize("has_outsiders", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_borrowing_rules_out_no_model_under_the_ceiling(seed, has_outsiders, monkeypatch):
    monkeypatch.setattr(_size_tree, "certifying_work", lambda _: -1)
    monkeypatch.setattr(_size_tree, "_LEAST_ADDED", 1)
    monkeypatch.setattr(_curvature, "_SHARES", [0.98])
    monkeypatch.setattr(_working_set, "_ALL_AT_ONCE", 0 if has_outsiders else 12)
    rng, ridge = np.random.default_rng(seed), 1e-3
    X = rng.standard_normal(([30, 300][seed % 2], 12))
    y = X @ rng.standard_normal(12) + rng.standard_normal(len(X))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    objectives = {}
    for model in combinations(range(12), 3):
        Z = X[:, model]
        coef = np.linalg.solve(Z.T @ Z + len(y) * ridge * np.eye(3), y @ Z)
        objectives[model] = y @ (y - Z @ coef)
    ceiling = sorted(objectives.values())[9] * (1 + 1e-9)

    working = _working_set.WorkingSet(Whitened(read_design(X, y, None, ModelOptions())[0]))
    working.add(np.arange(12) < 2)
    tree, met = _size_tree.SizeTree(working, ridge, 3, 0.0), set()
    while not tree.is_done:
        model, _ = tree.advance(np.full(4, ceiling), 10**6)
        if model is not None:
            met.add(tuple(model.nonzero()[0]))
    assert working.curvature.least > 50 * ridge
    assert met >= {model for model, objective in objectives.items() if objective < ceiling}
    assert len(met) < 20


@pytest.mark.parametrize("seed", range(12))
def test_certified_curvature_is_there(seed, monkeypatch):
    """Even if the guess is far too high, only what the columns have is certified."""
    monkeypatch.setattr(_curvature, "_SHARES", 10 * 0.7 ** np.arange(12))
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((150, 60)) + rng.standard_normal((150, 1))
    has_twins = seed % 4 == 0
    X[:, 1] = X[:, 0] + (1e-3 if has_twins else 1) * X[:, 1]
    X[:, 2] = 5
    options = ModelOptions(feature_groups=np.arange(60) // 3 if seed % 4 == 1 else None)
    table = sparse.csr_array(X) if seed % 3 == 0 else X * 1e50 + 1e53
    design, _ = read_design(table, rng.random(150), rng.integers(0, 4, 150), options)
    whitened = Whitened(design)
    *_, (least, error) = _curvature.certify(whitened)
    block = whitened.block(np.arange(len(design.terms)))
    truth = np.linalg.svd(block[block.any(axis=1)], compute_uv=False)[-1] ** 2
    assert least - error <= truth
    assert least == 0 if has_twins else least > truth / 2


def test_curvature_is_sought_only_for_a_weak_ridge(monkeypatch):
    _search._load_perspective()  # whose toy problem would be counted, if this test ran first
    slices, seek = [], _working_set.WorkingSet.seek_curvature
    monkeypatch.setattr(_working_set.WorkingSet, "seek_curvature", lambda w: slices.append(seek(w)))
    X = np.random.default_rng(0).standard_normal((1500, 801))
    X, y = X[:, :-1], X[:, :8].sum(axis=1) + X[:, -1]
    for ridge in 0.5, 1e-9:
        model = BestSubsetRegressor(8, ridge=ridge).fit(X, y)
        assert model.is_optimal_
        assert model.support_[:8].all()
        assert bool(slices) == (ridge < 0.5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_descent_can_pause_after_every_round(family, reopenings, monkeypatch):
    monkeypatch.setattr(_prover, "_SLICE", 1)
    for seed in range(5):
        check_against_brute_force(family, seed, seed % 2 == 1, seed % 4 > 1, seed > 0)


def test_a_full_working_set_gives_no_proof(monkeypatch):
    X, y = data.simple(40, 400)
    best = BestSubsetRegressor(3, ridge=0.1).fit(X, y).path_
    monkeypatch.setattr(_search, "_FEW_SUBSETS", 0)
    monkeypatch.setattr(_working_set, "_MAX_VALUES", 40 * 2)
    monkeypatch.setattr(_prover, "_LEAST_WORKING_SET", 1)
    with pytest.warns(ConvergenceWarning):
        model = BestSubsetRegressor(3, ridge=0.1).fit(X, y)
    assert not model.is_optimal_
    assert model.path_.lower_bounds[3] <= best.objective[3]


def test_a_late_walk_takes_long_strides(monkeypatch):
    monkeypatch.setattr(_prover, "_GRACE", 0)
    X, y = data.simple(100, 400)
    hierarchy = {child: [child + 1] for child in range(0, 400, 2)}
    with pytest.warns(ConvergenceWarning):
        model = BestSubsetRegressor(41, ridge=0.1, time_limit=1e-9, hierarchy=hierarchy).fit(X, y)
    assert model.path_.sizes.tolist() == [0, 1, 2, 4, 8, 16, 41]
    assert (model.support_[::2] <= model.support_[1::2]).all()
    Z = ((X - X.mean(axis=0)) / X.std(axis=0))[:, model.support_]
    assert_allclose(model.predict(X), Ridge(0.1 * 100).fit(Z, y).predict(Z))
    assert "ridge = 0.1" in str(model.summary())


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.float32, np.int8, sparse.csr_array, lambda X: X.repeat(2, 1)[:, ::2]],
)
def test_the_form_of_x_does_not_matter(convert):
    X, y = data.simple(60, 300)
    X, weight = (3 * X + 20).round(), np.arange(60) % 3
    model = BestSubsetRegressor(2, ridge=0.3, exclude=[1])
    expected = model.fit(X, y, weight).coef_
    assert_allclose(model.fit(convert(X), y, weight).coef_, expected)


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
    X = sparse.random_array((300, 1200), density=0.05, random_state=0, format="csr")
    y = np.random.default_rng(0).poisson(np.exp(2 * X[:, :3].sum(axis=1) + X.toarray()[:, -1]))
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


@pytest.mark.parametrize("p", [8, 300])
def test_one_ridge_is_in_the_folds_too(p):
    X, y = data.simple(40, p)
    model = BestSubsetRegressor(ridge=1.0, criterion="cv", max_features=3, cv=3).fit(X, y)
    grid = {"n_features_to_select": range(4)}
    search = GridSearchCV(
        BestSubsetRegressor(ridge=1.0), grid, scoring="neg_mean_squared_error", cv=3
    )
    expected = search.fit(X, y).cv_results_
    assert model.cv_results_["params"] == expected["params"]
    assert_allclose(model.cv_results_["mean_test_score"], expected["mean_test_score"])


@pytest.mark.parametrize("kind", [BestSubsetRegressor, BestSubsetClassifier])
def test_workers_give_the_same_answer(kind):
    X, y = data.simple(60, 250)
    y = y > 0 if kind is BestSubsetClassifier else y
    one, two = (kind(ridge=[0.3, 1], max_features=2, cv=3, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_allclose(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert_allclose(one.coef_, two.coef_)


@pytest.mark.parametrize(("ridge", "share"), [(0.1, 0.25), ([1, 3], 0.5)])
def test_memory_is_far_below_that_of_x(ridge, share):
    X, y = data.simple(300, 20_000)
    BestSubsetRegressor(2, ridge=ridge).fit(X[:, :400], y)
    tracemalloc.start()
    model = BestSubsetRegressor(2, ridge=ridge).fit(X, y)
    assert tracemalloc.get_traced_memory()[1] < share * X.nbytes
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


def test_a_weak_ridge_keeps_a_proof_that_listing_gives():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((350, 240)), rng.standard_normal(350)
    weak, plain = (BestSubsetRegressor(3, ridge=ridge).fit(X, y) for ridge in (1e-5, 0))
    assert weak.is_optimal_
    assert (weak.support_ == plain.support_).all()
