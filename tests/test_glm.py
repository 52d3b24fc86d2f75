"""Selection by deviance, against R and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    StepwiseSelector,
    best_subset_path,
    stepwise_path,
)

from . import data, naive

FAMILIES = ["binomial", "poisson", "gamma"]
CASES = {
    "birthwt": {"family": "binomial"},
    "quine": {"family": "poisson"},
    "insurance": {"family": "poisson", "offset": "Holders"},
}


def exact(family, **options):
    if family == "binomial":
        return BestSubsetClassifier(**options)
    return BestSubsetRegressor(family=family, **options)


def simulate(family, p, seed, n=150):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.random() * rng.standard_normal((n, 1))
    return X, data.glm_response(
        family, 0.3 * X @ (rng.standard_normal(p) * (rng.random(p) < 0.6)), rng
    )


@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    options, theirs = CASES[name], data.expected("glm")[name]
    for form, load in (("by_column", data.dummies), ("by_term", data.frame)):
        path = best_subset_path(*load(name), criterion=0, **options)
        assert_allclose(path.deviance, theirs[form]["deviance"], rtol=1e-6)
        assert_allclose(path.criterion("aic"), theirs[form]["AIC"], rtol=1e-6)
        assert_allclose(path.criterion("bic"), theirs[form]["BIC"], rtol=1e-6)
    for criterion in ("aic", "bic"):
        model, best = (
            exact(criterion=criterion, **options).fit(*data.frame(name)),
            theirs[criterion],
        )
        value = model.path_.criterion(criterion)[model.best_index_]
        assert value == pytest.approx(best[criterion.upper()], rel=1e-6)
        assert model.is_optimal_
        table = pd.DataFrame(model.summary().coefficients).set_index("name")
        assert len(table) == len(best["names"])
        table = table.loc[["Intercept", *best["names"][1:]]]
        assert_allclose(table["coef"], best["coef"], rtol=1e-6)
        prefix = "quasi_" if name == "quine" else ""  # its counts are overdispersed
        assert_allclose(table["std_error"], best[f"{prefix}se"], rtol=1e-6)
        assert_allclose(table["p_value"], best[f"{prefix}p"], rtol=1e-3)


@settings(max_examples=30)
@given(st.sampled_from(FAMILIES), st.booleans(), st.integers(0, 10**6))
def test_matches_brute_force(family, constrained, seed):
    X, y = simulate(family, 7, seed)
    rng = np.random.default_rng(seed)
    groups = [0, 1, 1, 2, 3, 4, 4] if constrained else list(range(7))
    constraints = {"hierarchy": {4: [0]}, "include": [3][: seed % 2]} if constrained else {}
    weight, offset = rng.integers(1, 3, len(y)), 0.2 * rng.standard_normal(len(y))
    fits = {
        tuple(columns): (size, naive.glm(X, y, columns, family, freq_weights=weight, offset=offset))
        for size, columns in naive.subsets(groups, **constraints)
    }
    X, options = (
        np.column_stack([X, offset]),
        {"feature_groups": [*groups, 9], "offset": 7, **constraints},
    )

    path = best_subset_path(X, y, sample_weight=weight, family=family, criterion=0, **options)
    best = [min(fit.deviance for k, fit in fits.values() if k == size) for size in path.sizes]
    assert_allclose(path.deviance, best, rtol=1e-8)
    assert_allclose(path.predict(X, -1), fits[tuple(range(7))][1].mu, rtol=1e-5)

    def aic(fit):
        if family != "gamma":
            return fit.aic
        shape = weight.sum() / fit.deviance
        return (
            2 * len(fit.params)
            + 2
            - 2 * weight @ stats.gamma.logpdf(y, shape, scale=fit.mu / shape)
        )

    model = exact(family, criterion="aic", **options).fit(X, y, sample_weight=weight)
    least = min(aic(fit) for _, fit in fits.values())
    assert model.path_.criterion("aic")[model.best_index_] == pytest.approx(least, rel=1e-8)
    chosen = fits[tuple(np.flatnonzero(model.support_))][1]
    summary = model.summary()
    is_rescaled = family == "poisson" and "in this model" in summary.facts.get("Dispersion", "")
    scale = chosen.pearson_chi2 / chosen.df_resid if is_rescaled else 1
    assert_allclose(summary.coefficients["std_error"], chosen.bse * scale**0.5, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_criterion_search_agrees_with_the_whole_path(family):
    X, y = simulate(family, 32, seed=3, n=600)
    model = exact(family, criterion="bic", max_features=4).fit(X, y)
    path = best_subset_path(X, y, family=family, max_features=4)
    assert_array_equal(model.support_, path.supports[path.criterion("bic").argmin()])
    assert (model.path_.lower_bounds <= path.deviance * (1 + 1e-9)).all()


@settings(max_examples=30)
@given(st.sampled_from(FAMILIES), st.booleans(), st.booleans(), st.integers(0, 10**6))
def test_stepwise_takes_the_move_of_a_full_refit(family, forward, grouped, seed):
    X, y = simulate(family, 9, seed)
    groups = [0, 0, 1, 2, 2, 2, 3, 4, 5] if grouped else range(9)
    direction = "forward" if forward else "backward"
    path = stepwise_path(
        X, y, family=family, direction=direction, feature_groups=list(groups), criterion=0
    )
    refitted = naive.greedy(
        lambda columns: naive.glm(X, y, columns, family).deviance, groups, forward
    )
    assert_allclose(path.deviance, refitted, rtol=1e-8)


def test_dependent_and_ill_conditioned_columns():
    X, y = simulate("poisson", 6, seed=0)
    plain = best_subset_path(X, y, family="poisson")
    padded = best_subset_path(np.column_stack([X, X[:, 1], np.ones(len(y))]), y, family="poisson")
    assert_allclose(padded.deviance, plain.deviance, rtol=1e-9)
    assert not padded.supports[:, 6:].any()

    powers, price = data.car_powers()
    chebyshev = np.polynomial.chebyshev.chebvander((powers[:, 0] - 30) / 16, 8)
    path = best_subset_path(powers[:, :8], price, family="gamma")
    assert path.deviance[-1] == pytest.approx(
        naive.glm(chebyshev, price, range(1, 9), "gamma").deviance, rel=1e-6
    )


def test_likelihood_ratio_test():
    X, y = data.frame("birthwt")
    model = StepwiseSelector(family="binomial", criterion="pvalue", direction="both").fit(X, y)
    path = model.path_
    assert len(path) > 3
    assert_allclose(
        model.steps_.criterion,
        stats.chi2.sf(abs(np.diff(path.deviance)), abs(np.diff(path.n_coefs))),
    )


@pytest.mark.parametrize(
    "model", [BestSubsetClassifier(), StepwiseSelector(family="binomial")], ids=repr
)
@pytest.mark.parametrize("complete", [True, False])
def test_separation(model, complete):
    X, noise = data.noise(120, 4, seed=1)
    y = X[:, 1] > 0
    if not complete:
        X[:, 1] = np.arange(120) < 40
        y = (X[:, 1] > 0) | (2 * X[:, 3] + noise > 0)
    with pytest.warns(ConvergenceWarning, match="separation by \\['x1'\\]"):
        model.fit(X, y)
    limit = 0 if complete else naive.glm(X[40:], y[40:] * 1.0, [3], "binomial").deviance
    assert np.flatnonzero(model.support_).tolist() == ([1] if complete else [1, 3])
    assert model.path_.deviance[model.best_index_] == pytest.approx(limit, abs=1e-7)
    p_values = model.summary().coefficients["p_value"]
    assert np.isnan(p_values[1])
    assert complete or np.isfinite(p_values[2])


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 7)])
def test_any_two_labels(labels):
    X, y = simulate("binomial", 4, seed=1)
    named, plain = (
        BestSubsetClassifier(2).fit(X, np.take(labels, y.astype(int))),
        BestSubsetClassifier(2).fit(X, y),
    )
    assert named.classes_.tolist() == list(labels)
    assert named.coef_.shape == (1, 4)
    assert_array_equal(named.predict(X), np.take(labels, plain.decision_function(X) > 0))
    assert_allclose(
        named.predict_proba(X)[:, 1], naive.glm(X, y, np.flatnonzero(named.support_), "binomial").mu
    )


def test_folds_are_stratified():
    X, y = simulate("binomial", 4, seed=1)
    X, y = X[np.argsort(y)], np.sort(y)
    default, stratified = (
        BestSubsetClassifier(criterion="cv", cv=cv).fit(X, y)
        for cv in (None, StratifiedKFold(shuffle=True, random_state=0))
    )
    assert_array_equal(
        default.cv_results_["mean_test_score"], stratified.cv_results_["mean_test_score"]
    )


def test_fractional_weights_have_no_scale():
    X, y = simulate("poisson", 5, seed=2)
    weight = np.random.default_rng(0).random(len(y))
    small, large = (
        best_subset_path(X, y, family="poisson", sample_weight=weight * s) for s in (1, 1e3)
    )
    assert_allclose(small.criterion("bic"), large.criterion("bic"))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (BestSubsetClassifier(), [1] * 60, "one class"),
        (StepwiseSelector(family="binomial"), [0, 1, 2] * 20, "multinomial"),
        (BestSubsetClassifier(criterion="cp"), [0, 1] * 30, "use 'aic', 'bic' or 'cv'"),
        (
            BestSubsetRegressor(family="poisson", criterion="adjr2"),
            [0, 1] * 30,
            "least squares only",
        ),
        (BestSubsetRegressor(family="poisson"), [-1, 1] * 30, "no negative values"),
        (BestSubsetRegressor(family="gamma"), [0, 1] * 30, "positive values only"),
        (BestSubsetRegressor(family="binomial"), [0, 1] * 30, "BestSubsetClassifier"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data.simple()[0], y)
