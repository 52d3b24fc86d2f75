"""The lasso and its refit, against their optimality conditions and glmnet."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold

from sklearn_subset import LassoRefit, cross_validate_path, lasso_refit_path

from . import data, naive


def assert_optimal(X, y, weight=None, include=(), standardize=True, fit_intercept=True, **options):
    path = lasso_refit_path(
        X,
        y,
        gamma=1,
        sample_weight=weight,
        include=include,
        standardize=standardize,
        fit_intercept=fit_intercept,
        **options,
    )
    shares = np.ones(len(y)) / len(y) if weight is None else weight / weight.sum()
    sd = np.sqrt(shares @ (X - shares @ X) ** 2)
    penalty = sd.copy() if standardize else np.ones_like(sd)
    penalty[list(include)] = 0
    centred = X - fit_intercept * (shares @ X)
    tolerance = 1e-8 * np.sqrt((shares @ centred**2) * (shares @ y**2))
    for alpha, coef, predicted, rss in zip(
        path.alphas, path.coefs, path.predict(X).T, path.deviance, strict=True
    ):
        gradient = (shares * (y - predicted)) @ centred
        assert (np.abs(gradient) <= alpha * penalty + tolerance).all()
        is_in = np.abs(coef) * sd > 1e-12 * y.std()
        assert (np.abs(gradient - alpha * penalty * np.sign(coef)) <= tolerance)[is_in].all()
        total = len(y) if weight is None else weight.sum()
        assert rss == pytest.approx(
            total * shares @ (y - predicted) ** 2, rel=1e-6, abs=1e-14 * y @ y
        )
    return path


@settings(max_examples=200)
@given(
    st.sampled_from(data.KINDS),
    st.integers(4, 25),
    st.tuples(*[st.booleans()] * 4),
    st.integers(0, 10**6),
)
def test_optimality_conditions(kind, p, flags, seed):
    X, y = data.awkward(kind, p, seed)
    weighted, forced, standardize, fit_intercept = flags
    weight = np.random.default_rng(seed).random(len(y)) if weighted else None
    include = [3] if forced else []
    assert_optimal(X, y, weight, include, standardize, fit_intercept, alphas=30)
    refits = lasso_refit_path(
        X, y, sample_weight=weight, include=include, fit_intercept=fit_intercept, alphas=10
    )
    rss = [
        naive.least_squares(X, y, np.flatnonzero(row), weight, fit_intercept)[0]
        for row in refits.supports
    ]
    assert_allclose(refits.deviance, rss, rtol=1e-7, atol=1e-18 * y @ y)


def test_polynomials():
    X, y = data.car_powers()
    assert assert_optimal(X, y, alphas=np.geomspace(10, 1e-7, 60)).sizes.max() >= 6


@pytest.mark.parametrize("seed", range(20))
def test_tied_knots(seed):
    rng = np.random.default_rng(seed)
    orthogonal = hadamard(16)[:, 1:].astype(float)
    assert_optimal(orthogonal, orthogonal[:, :6].sum(axis=1) + orthogonal[:, seed % 15])
    binary = rng.integers(0, 2, (10, 40)).astype(float)
    assert_optimal(
        binary, binary[:, :3].sum(axis=1) + np.arange(10) % 2, alphas=np.geomspace(1, 1e-6, 30)
    )


@pytest.mark.parametrize("name", ["diabetes", "hitters"])
def test_matches_glmnet(name):
    X, y = data.dummies(name) if name == "hitters" else load_diabetes(return_X_y=True, scaled=False)
    theirs = data.expected("relaxed")[name]
    lasso, refit = np.array(theirs["coef_lasso"]), np.array(theirs["coef_refit"])
    for gamma in (0, 0.5, 1):
        path = lasso_refit_path(X, y, alphas=theirs["lambda"], gamma=gamma)
        found = np.column_stack([path.intercepts, path.coefs])
        assert_allclose(found, gamma * lasso + (1 - gamma) * refit, rtol=1e-7)
    assert lasso_refit_path(X, y).alphas[0] == pytest.approx(theirs["lambda_max"], rel=1e-9)

    model, cv = LassoRefit(alphas=theirs["lambda"], gamma=[0, 0.5, 1]), KFold(10)
    results = cross_validate_path(model, X, y, cv=cv)
    errors = [-results[f"split{i}_test_score"] for i in range(10)]
    pooled = np.average(errors, axis=0, weights=[len(test) for _, test in cv.split(X)])
    assert_allclose(pooled.reshape(-1, 3).T[::-1], theirs["cvm"], rtol=1e-7)
    assert_allclose(pooled.reshape(-1, 3).T[::-1], theirs["glmnet_cvm"], rtol=1e-5)
    model.set_params(cv=cv, rule="one_se").fit(X, y)
    assert (model.alpha_, model.gamma_) == {"diabetes": (20, 0), "hitters": (100, 0.5)}[name]


def test_unstandardised_is_scikit_learns_lasso():
    X, y = data.simple(p=8)
    X *= np.arange(1, 9)
    ours = LassoRefit(0.2, gamma=1, standardize=False).fit(X, y)
    assert_allclose(ours.coef_, Lasso(0.2, tol=1e-14).fit(X, y).coef_, atol=1e-9)


def test_extreme_alphas():
    X, y = data.simple()
    null = LassoRefit(1e6).fit(X, y)
    assert not null.support_.any()
    assert_allclose(null.predict(X), y.mean())
    assert LassoRefit(0).fit(X, y).support_.all()
    assert LassoRefit(alphas=[0.5]).fit(X, y).alpha_ == 0.5
    assert lasso_refit_path(X, y, alphas=1).sizes.tolist() == [0]


def test_a_size_that_the_grid_steps_over():
    X, y = data.simple(p=12)
    for size in range(13):
        coarse = LassoRefit(n_features_to_select=size, alphas=3).fit(X, y)
        assert coarse.support_.sum() == size
        assert_array_equal(coarse.support_, LassoRefit(coarse.alpha_).fit(X, y).support_)
    assert LassoRefit(n_features_to_select=5, alphas=[1.0, 1e-9]).fit(X, y).support_.sum() == 2


def test_the_refit_completes_terms_and_parents():
    X, y = data.simple(p=6)
    model = LassoRefit(1.0, feature_groups=[0, 0, 1, 2, 3, 4], hierarchy={2: [5]}).fit(X, y)
    assert np.flatnonzero(model.support_).tolist() == [0, 1, 2, 5]
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(
        naive.least_squares(X, y, [0, 1, 2, 5])[0]
    )
    assert np.flatnonzero(model.set_params(gamma=1).fit(X, y).coef_).tolist() == [0, 1, 2]


def test_a_criterion_judges_the_refit():
    X, y = data.simple(p=10)
    refit, shrunk = (LassoRefit(gamma=gamma, criterion="bic").fit(X, y) for gamma in (0, 1))
    assert refit.alpha_ == shrunk.alpha_
    assert np.flatnonzero(refit.support_).tolist() == [0, 2]


@pytest.mark.parametrize("shape", [(32, 600), (100, 30)])
@pytest.mark.parametrize("seed", range(3))
def test_one_vast_row_gives_no_coefficient_against_its_pull(shape, seed):
    X = np.random.default_rng(seed).normal(size=shape)
    X[0] = 9999999  # so that the columns agree to 12 digits once they are standardised
    y = X[:, :6].sum(axis=1)
    path = lasso_refit_path(X, y, gamma=1)
    assert len(path) == 100
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    pulls = (y[:, None] - path.predict(X)).T @ standardised / len(y) / path.alphas[:, None]
    assert np.abs(pulls).max() < 1 + 1e-6
    assert_allclose(pulls[path.coefs != 0], np.sign(path.coefs[path.coefs != 0]), atol=1e-6)


def test_a_tied_column_that_stays_at_zero_is_not_selected():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.random((60, 600)) < 0.03
        path = lasso_refit_path(X, X[:, :9].sum(axis=1) + rng.integers(2, size=60), gamma=1)
        assert (np.abs(path.coefs[path.supports]) > 1e-12).all()
