"""The lasso for every family, group and ridge: its optimality conditions, and other programs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_subset import LassoRefit, cross_validate_path, lasso_refit_path
from sklearn_subset._search.lasso import _hessians

from . import data, naive

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "multinomial", "cox"]
SHAPES = ["tall", "wide", "duplicated", "binary", "separated", "correlated"]


def simulate(family, shape, seed):
    rng = np.random.default_rng(seed)
    n, p = (15, 40) if shape == "wide" else (int(rng.integers(25, 70)), 12)
    X = rng.standard_normal((n, p))
    if shape == "duplicated":
        X[:, 5], X[:, 7], X[:, 9] = X[:, 0], -2 * X[:, 0], X[:, 1] + X[:, 2]
    elif shape == "binary":
        X = (rng.uniform(0, 1.5, p) < X).astype(float)
    elif shape == "correlated":
        X = 0.02 * X + rng.standard_normal((n, 2)).repeat(p // 2, axis=1)
    eta = (X[:, 0] - X[:, 2]) * (0.7 if shape != "separated" or family in FAMILIES[2:4] else 50)
    if family == "gaussian":
        y = eta + rng.standard_normal(n)
    elif family == "multinomial":
        y = (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
        y[:3] = range(3)
    elif family == "cox":
        time = np.argsort(np.argsort(rng.gumbel(size=n) - eta)) // rng.integers(1, 4)
        y = np.column_stack([rng.random(n) < 0.7, time + 2]).astype(float)
    else:
        y = data.glm_response(family, eta, rng)
    return X * 10 ** rng.uniform(-2, 2, p) + rng.integers(0, 2, p) * (shape != "binary"), y


def residuals(family, y, eta, copies):
    """Return minus the gradient of half the deviance in eta, with a column for each predictor."""
    if family == "multinomial":
        return copies[:, None] * (np.eye(3)[y] - softmax(eta, axis=1))
    if family == "cox":
        rows = np.arange(len(y)).repeat(copies)
        terms = naive.cox_terms(y[rows])
        shares = softmax(
            np.where(terms > 0, eta[rows, 0] + np.log(terms + 1e-300), -np.inf), axis=1
        )
        return np.bincount(rows, y[rows, 0] - shares.sum(axis=0))[:, None]
    y = y[:, None]
    if family == "gamma":
        return copies[:, None] * (y * np.exp(-eta) - 1)
    return copies[:, None] * (y - {"binomial": expit, "poisson": np.exp}.get(family, np.array)(eta))


def worst_violation(path, X, y, family, groups, factors, copies, l1_ratio=1.0, intercept=True):
    """Return it as a share of alpha, in a basis of each term in which its penalty is a length."""
    root, worst = np.sqrt(copies / copies.sum())[:, None], 0.0
    centred = X - np.average(X, axis=0, weights=copies)
    for alpha, coef, constant in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        coef = np.atleast_2d(coef).T
        score = residuals(family, y, X @ coef + constant, copies) / copies.sum()
        if intercept:
            worst = max(worst, np.linalg.norm(score.sum(axis=0)) / alpha)
        for group in np.unique(groups):
            own, factor = groups == group, factors[groups == group][0]
            lengths = np.linalg.norm(centred[:, own], axis=0) + 1e-300
            basis, spreads, turn = np.linalg.svd(root * centred[:, own] / lengths, False)
            rank = np.count_nonzero(spreads > 1e-9)
            columns = (
                (centred if intercept else X)[:, own] / lengths @ turn[:rank].T / spreads[:rank]
            )
            point = basis[:, :rank].T @ (root * centred[:, own] @ coef[own])
            pull = columns.T @ score - alpha * factor * (1 - l1_ratio) * point
            price, size = alpha * factor * l1_ratio * np.sqrt(rank), np.linalg.norm(point)
            left = (
                np.linalg.norm(pull - price * point / size)
                if size
                else np.linalg.norm(pull) - price
            )
            worst = max(worst, left / alpha)
    return worst


@settings(max_examples=250)
@given(
    st.sampled_from(FAMILIES),
    st.sampled_from(SHAPES),
    st.tuples(*[st.booleans()] * 5),
    st.integers(0, 10**6),
)
def test_optimality_conditions(family, shape, flags, seed):
    (X, y), rng = simulate(family, shape, seed), np.random.default_rng(seed)
    assume(np.ptp(y[:, 0] if family == "cox" else y) > 0)
    is_grouped, is_weighted, has_ridge, has_factors, intercept = flags
    groups = (
        np.sort(rng.integers(0, X.shape[1] // 2, X.shape[1]))
        if is_grouped
        else np.arange(X.shape[1])
    )
    factors = rng.uniform(0.3, 3, X.shape[1])[groups] if has_factors else np.ones(X.shape[1])
    copies = rng.integers(1, 4, len(y)) if is_weighted else np.ones(len(y), dtype=int)
    intercept |= family == "cox" or shape == "binary"
    l1_ratio = 0.3 if has_ridge else 1.0
    path = lasso_refit_path(
        X,
        y,
        family=family,
        gamma=1,
        alphas=15,
        l1_ratio=l1_ratio,
        penalty_factors=factors,
        feature_groups=groups,
        sample_weight=copies,
        fit_intercept=intercept,
    )
    assert len(path) == 15
    assert not path.coefs[0].any()
    assert worst_violation(path, X, y, family, groups, factors, copies, l1_ratio, intercept) < 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_more_coefficients_than_are_factored(family, monkeypatch):
    monkeypatch.setattr(_hessians, "MAX_FACTORED", 5)
    X, y = simulate(family, "wide", 1)
    path, ones = (
        lasso_refit_path(X, y, family=family, gamma=1, l1_ratio=0.2, alphas=10),
        np.ones(40),
    )
    assert path.sizes[-1] > 15
    assert worst_violation(path, X, y, family, np.arange(40), ones, np.ones(15, int), 0.2) < 1e-6


def glmnet_case(family):
    if family == "poisson":
        X, y = data.dummies("insurance")
        return X[[*X.columns.drop("Holders"), "Holders"]], y, {"offset": "Holders"}
    names = {"gaussian": "hitters", "binomial": "birthwt", "gamma": "trees", "multinomial": "beps"}
    X, y = data.dummies(names.get(family, "veteran"))
    if family == "cox":
        y = np.column_stack([y, X.pop("time") + np.arange(1, len(y) + 1) / 1000])
    elif family == "gaussian":
        y = y / np.sqrt(np.cov(y, aweights=1 + np.arange(len(y)) % 3, ddof=0))
    return X, y, {}


@pytest.mark.parametrize("kind", ["lasso", "elastic_net"])
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_glmnet(family, kind):
    X, y, options = glmnet_case(family)
    theirs, p = data.expected("penalised")[family][kind], X.shape[1] - len(options)
    if kind == "elastic_net":
        factors = np.arange(1, X.shape[1] + 1) * 2 / (p + 1)
        options |= {"l1_ratio": 0.4, "penalty_factors": factors, "weight_type": "precision"}
        options["sample_weight"] = 1 + np.arange(len(y)) % 3
    alphas = theirs["top"] * np.array(data.expected("penalised")["shares"])
    path = lasso_refit_path(X, y, family=family, gamma=1, alphas=alphas, **options)
    expected, spreads = np.array(theirs["coef"]), X.std().to_numpy()[:p]
    slopes = path.coefs[..., :p].reshape(-1, p)
    assert_allclose(slopes * spreads, expected[:, 1:] * spreads, atol=5e-6)
    assert_array_equal(slopes != 0, expected[:, 1:] != 0)
    assert_allclose(path.intercepts.ravel(), expected[:, 0], atol=2e-5)
    top = lasso_refit_path(X, y, family=family, alphas=1, **options).alphas[0]
    assert top == pytest.approx(theirs["top"], rel=1e-6)


@pytest.mark.parametrize(
    ("family", "name"), [("gaussian", "credit"), ("binomial", "birthwt"), ("poisson", "quine")]
)
def test_factors_match_adelie(family, name):
    X, y = data.frame(name)
    theirs = data.expected("grouped")[family]
    alphas = theirs["top"] * np.array(data.expected("grouped")["shares"])
    for alpha, expected in zip(alphas, theirs["eta"], strict=True):
        model = LassoRefit(alpha, gamma=1, family=family).fit(X, y)
        eta = model.decision_function(X) if family == "binomial" else model.predict(X)
        eta = np.log(eta) if family == "poisson" else eta
        assert_allclose(eta[:20], expected, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_a_factors_coding_does_not_matter(family):
    X, y = data.frame("quine")
    turned = X.assign(Age=pd.Categorical(X.Age, ["F3", "F1", "F0", "F2"]))
    full = pd.get_dummies(X, dtype=float)
    paths = [
        lasso_refit_path(Z, y, family=family, gamma=0.5, alphas=20).predict(Z) for Z in (X, turned)
    ]
    groups = [name[:3] for name in full]
    path = lasso_refit_path(full, y, family=family, gamma=0.5, alphas=20, feature_groups=groups)
    assert_allclose(paths[1], paths[0], rtol=1e-5)
    assert_allclose(path.predict(full), paths[0], rtol=1e-5)


def test_the_negative_binomial_is_optimal_at_the_null_models_theta():
    X, y = data.dummies("quine")
    model = LassoRefit(0.1, gamma=1, family="negative_binomial").fit(X, y)
    mean, is_in, signs = model.predict(X), model.coef_ != 0, np.sign(model.coef_)
    score = (y - mean) / (1 + mean / model.set_params(alpha=9).fit(X, y).theta_)
    pull = score @ ((X - X.mean()) / X.std(ddof=0)).to_numpy() / len(y)
    assert 0 < is_in.sum() < len(is_in)
    assert_allclose(pull[is_in], 0.1 * signs[is_in], rtol=1e-6)
    assert (np.abs(pull[~is_in]) < 0.1).all()


def test_unstandardised_is_scikit_learns_elastic_net():
    X, y = data.simple(p=8)
    X *= np.arange(1, 9)
    ours = LassoRefit(0.4, gamma=1, l1_ratio=0.5, standardize=False).fit(X, y)
    assert_allclose(ours.coef_, ElasticNet(0.4, tol=1e-14).fit(X, y).coef_, atol=1e-6)
    groups = np.arange(8) // 2
    ours.set_params(l1_ratio=1, feature_groups=groups).fit(X, y)
    pulls, coefs = ((y - ours.predict(X)) @ X / len(y)).reshape(4, 2), ours.coef_.reshape(4, 2)
    assert_allclose(
        pulls[:2], 0.4 * 2**0.5 * coefs[:2] / np.hypot(*coefs[:2].T)[:, None], atol=2e-6
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_the_refit_is_maximum_likelihood_and_gamma_blends(family):
    X, y = simulate(family, "tall", 3)
    X, y = np.tile(X, (3, 1)), np.concatenate([y, y, y[::-1]])
    refit, half, lasso = (
        lasso_refit_path(X, y, family=family, gamma=g, alphas=30) for g in (0, 0.5, 1)
    )
    assert len(set(refit.sizes)) > 5
    for support, coef, deviance in zip(refit.supports, refit.coefs, refit.deviance, strict=True):
        theirs = naive.glm(X, y, support.nonzero()[0], family)
        assert_allclose(
            coef[support], theirs.params[1:], atol=1e-5 * theirs.bse[1:].min(initial=1), rtol=1e-5
        )
        assert deviance == pytest.approx(theirs.deviance, rel=1e-10)
    assert_allclose(half.coefs, (refit.coefs + lasso.coefs) / 2)
    for path in (half, lasso):
        direct = [theirs.family.deviance(y, mean) for mean in path.predict(X).T]
        assert_allclose(path.deviance, direct, rtol=1e-9)


@pytest.mark.parametrize("family", ["multinomial", "cox"])
def test_the_refit_of_classes_and_of_times(family):
    X, y = simulate(family, "tall", 5)
    X = X[:, :4] / X[:, :4].std(axis=0)
    path = lasso_refit_path(X, y, family=family, alphas=6)
    misfit = naive.cox_misfit if family == "cox" else naive.multinomial_misfit
    expected = [sum(misfit(X[:, support], y) * np.array([1, 2])) for support in path.supports]
    assert_allclose(path.criterion("aic"), expected, rtol=1e-8)


def test_a_support_that_separates_every_row_has_no_refit():
    X, y = load_iris(return_X_y=True)
    refit, lasso = (lasso_refit_path(X, y == 0, family="binomial", gamma=g) for g in (0, 1))
    assert_allclose(refit.coefs, lasso.coefs)
    model = LassoRefit(family="binomial").fit(X, y == 0)
    assert model.gamma_ == 1
    assert log_loss(y == 0, model.predict_proba(X)) < 0.02
    assert LassoRefit(0.1, family="binomial").fit(X, y == 0).gamma_ == 1
    assert LassoRefit(family="binomial", criterion="bic").fit(X, y == 0).score(X, y == 0) == 1


def test_an_alpha_is_the_lasso_in_every_fold_if_one_has_no_refit():
    X, y = load_iris(return_X_y=True)
    X, y, cv = X[50:], y[50:], KFold(5, shuffle=True, random_state=0)
    mixed, plain = (
        cross_validate_path(LassoRefit(family="binomial", gamma=g), X, y, cv=cv) for g in (0, 1)
    )
    is_lasso = mixed["param_gamma"] == 1
    assert 10 < is_lasso.argmax() == np.count_nonzero(~is_lasso)
    assert_allclose(mixed["mean_test_score"][is_lasso], plain["mean_test_score"][is_lasso])
    assert LassoRefit(mixed["param_alpha"][-1], family="binomial").fit(X, y).gamma_ == 0


def test_a_level_that_separates_a_few_rows_gets_firths_refit():
    X, y = data.plain_frame(120)
    X["g"] = np.where(np.arange(120) < 12, "rare", "usual")
    y = (y + 4 * np.random.default_rng(1).standard_normal(120) > 0) | (X.g == "rare")
    with pytest.warns(ConvergenceWarning, match="separation by .'g'"):
        model = LassoRefit(0.07, family="binomial").fit(X, y)
    A = np.column_stack([np.ones(120), X.a, X.c, X.d, X.g == "usual"])
    assert (model.terms_.tolist(), model.gamma_) == (["a", "c", "d", "g"], 0)
    assert_allclose(
        model.coef_[model.coef_ != 0], naive.firth_logistic(A, y.to_numpy())[1:], atol=1e-5
    )


def test_wide_noise_is_seldom_chosen():
    tables = (data.noise(60, 400, seed) for seed in range(10))
    sizes = [LassoRefit(family="binomial").fit(X, y > 0).support_.sum() for X, y in tables]
    assert sizes.count(0) >= 7


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_cross_validation_equals_a_grid_search(family):
    X, y = simulate(family, "tall", 5)
    X, alphas, gammas = X[:, :4], [0.2, 0.05], [1, 0.5, 0]
    scoring = "neg_log_loss" if family == "multinomial" else "neg_mean_poisson_deviance"
    grid = GridSearchCV(
        LassoRefit(family=family), {"alpha": alphas, "gamma": gammas}, cv=3, scoring=scoring
    )
    ours = cross_validate_path(LassoRefit(family=family, alphas=alphas, gamma=gammas), X, y, cv=3)
    scale = 2 if family == "multinomial" else 1
    assert_allclose(
        ours["mean_test_score"], scale * grid.fit(X, y).cv_results_["mean_test_score"], rtol=1e-5
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_equals_dense(family):
    X, y = simulate(family, "binary", 2)
    noise = sparse.random_array((len(y), 3000), density=0.03, random_state=0)
    X = sparse.hstack([X, noise], format="csr")
    options = {
        "family": family,
        "gamma": 1,
        "l1_ratio": 0.8,
        "alphas": 8,
        "feature_groups": np.arange(3012) // 3,
    }
    stored, dense = (lasso_refit_path(Z, y, **options) for Z in (X, X.toarray()))
    assert stored.sizes[-1] > 10
    assert_allclose(stored.predict(X), dense.predict(X), rtol=1e-4, atol=1e-5)


def test_memory_on_wide_and_on_sparse_data():
    X, y = data.simple(200, 20_000)
    text = sparse.random_array((4000, 20_000), density=0.001, random_state=0, format="csr")
    LassoRefit(0.1, family="binomial").fit(X[:, :9], y > 0)
    tracemalloc.start()
    LassoRefit(family="binomial", cv=3).fit(X, y > 0)
    assert tracemalloc.get_traced_memory()[1] < 3 * X.nbytes
    tracemalloc.reset_peak()
    lasso_refit_path(
        text, text[:, :300].sum(axis=1) > 0, family="binomial", max_features=100, gamma=1
    )
    assert tracemalloc.get_traced_memory()[1] < 8 * np.prod(text.shape) / 10
    tracemalloc.stop()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_penalty_factors(family):
    X, y = data.plain_frame()
    y, model = y > 0, LassoRefit(0.1, family=family, gamma=1)
    by_position = model.set_params(penalty_factors=[np.inf, 0, 0.5, 1]).fit(X, y).coef_
    assert model.terms_.tolist() == ["b", "c"]
    named = {"c": 0.5, "b": 0, "a": np.inf}
    for factors in (named, pd.Series(named)):
        assert_allclose(model.set_params(penalty_factors=factors).fit(X, y).coef_, by_position)
    by_formula = model.set_params(formula="d + c + b + a", penalty_factors=named).fit(X, y)
    assert sorted(by_formula.terms_) == ["b", "c"]
    for options, message in [
        ({"penalty_factors": [1] * 4, "formula": "a + b"}, "must be a dict"),
        ({"penalty_factors": {"e": 1}}, "penalty_factors has the entry 'e'"),
        ({"penalty_factors": {"a": 2}, "feature_groups": list("xxyz")}, "within the group 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            LassoRefit(family=family, **options).fit(X, y)


def test_a_size_that_the_grid_steps_over():
    X, y = simulate("poisson", "tall", 0)
    for size in (0, 1, 4, 5, 11):
        model = LassoRefit(n_features_to_select=size, alphas=3, family="poisson").fit(X, y)
        assert model.support_.sum() == size
        assert_array_equal(
            model.support_, LassoRefit(model.alpha_, family="poisson").fit(X, y).support_
        )


def test_it_is_a_classifier_if_its_family_is():
    assert is_classifier(LassoRefit(family="multinomial"))
    assert is_regressor(LassoRefit(family="poisson"))
    assert not hasattr(LassoRefit(), "predict_proba")
    X, y = simulate("cox", "tall", 1)
    model = LassoRefit(family="cox", gamma=[0.5, 1], rule="min").fit(X, y)
    assert model.score(X, y) > 0.6
    assert (np.diff(model.predict_survival_function(X)) <= 0).all()


def test_strong_counts_enter_one_at_a_time():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((100, 300))
        y = rng.poisson(np.exp(1 + 0.7 * X[:, :3].sum(axis=1)) * rng.gamma(5, 0.2, 100))
        assert LassoRefit(family="negative_binomial").fit(X, y).support_[:3].all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_max_features_is_reached_between_alphas(family):
    X, y = simulate("poisson", "tall", 0)
    assert lasso_refit_path(X, y, family=family, alphas=3, max_features=2).sizes[
        [0, -1]
    ].tolist() == [0, 2]


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_an_included_column_that_separates(family):
    X, y = simulate(family, "tall", 4)
    X[:, 1], y[:3] = np.arange(len(y)) < 3, (0, 40) if family == "cox" else 0
    with pytest.warns(ConvergenceWarning, match=r"not penalised, \['x1'\]") as caught:
        path = lasso_refit_path(X, y, family=family, gamma=1, include=[1])
    assert (len(path), len(caught)) == (100, 1)


def test_an_included_column_that_separates_every_row_is_refitted():
    X, _ = data.simple()
    with pytest.warns(ConvergenceWarning, match="Firth"):
        model = LassoRefit(family="binomial", include=[1]).fit(X, X[:, 1] > 0)
    assert (model.gamma_, model.support_.sum()) == (0, 1)


def test_a_refit_does_not_depend_on_the_scales_within_a_group():
    X, y = simulate("poisson", "tall", 1)
    model = LassoRefit(1e-3, family="poisson", standardize=False, feature_groups=[0, 0])
    expected = naive.glm(X, y, [0, 2], "poisson").params[1:]
    assert_allclose(model.fit(X[:, [0, 2]] * [1, 1e-9], y).coef_ * [1, 1e-9], expected, rtol=1e-6)
