"""Exposures, trials and overdispersion."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import gammaln

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    StepwiseSelector,
    best_subset_path,
    split_inference,
)

from . import data, naive


def weighted_case(name):
    if name == "esoph":
        X, cases = data.frame("esoph")
        trials = cases + X.pop("ncontrols").to_numpy()
        return X, cases / trials, trials, {"family": "binomial"}
    family = name.removeprefix("weighted_")
    X, y = data.frame("quine" if family == "poisson" else "trees")
    return X, y, 1 + np.arange(len(y)) % 3, {"family": family, "weight_type": "precision"}


@pytest.mark.parametrize("name", ["esoph", "weighted_poisson", "weighted_gamma"])
def test_prior_weights_match_r(name):
    X, y, weight, options = weighted_case(name)
    null, full = (data.expected("glm")[name][model] for model in ("null", "full"))
    path = best_subset_path(X, y, sample_weight=weight, **options)
    assert_allclose(path.deviance[[0, -1]], [null["deviance"], full["deviance"]], rtol=1e-9)
    for criterion in ("AIC", "BIC"):
        assert_allclose(
            path.criterion(criterion.lower())[[0, -1]], [null[criterion], full[criterion]]
        )
    summary = StepwiseSelector(X.shape[1], **options).fit(X, y, weight).summary()
    table = (
        pd.DataFrame(summary.coefficients).set_index("name").loc[["Intercept", *full["names"][1:]]]
    )
    assert_allclose(table["coef"], full["coef"], rtol=1e-7)
    if name != "weighted_poisson":  # which is overdispersed
        assert_allclose(table["std_error"], full["se"], rtol=1e-7)


@pytest.mark.parametrize("estimator", [BestSubsetRegressor, StepwiseSelector])
def test_a_rate_with_its_exposure_is_a_count_with_an_offset(estimator):
    X, count = data.raw("AER", "ShipAccidents", "incidents")
    X, count = X[X.service > 0], count[X.service > 0]
    years, X = X.service / 12, X[["type", "construction", "operation"]]
    by_offset = estimator(family="poisson", offset="e").fit(X.assign(e=np.log(years)), count)
    by_weight = estimator(family="poisson").fit(X, count / years, sample_weight=years)
    assert by_weight.terms_.tolist() == by_offset.terms_.tolist() != []
    assert_allclose(by_weight.path_.criterion("auto"), by_offset.path_.criterion("auto"))
    assert_allclose(*(m.summary().coefficients["std_error"] for m in (by_weight, by_offset)))


@pytest.mark.parametrize("spec", [".4f", ".6g", ".3g"])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rates_that_a_file_has_rounded(family, spec):
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((200, 3)), rng.integers(5, 14, 200)
    rates = np.array([float(format(rate, spec)) for rate in rng.binomial(weight, 0.4) / weight])
    assert StepwiseSelector(family=family).fit(X, rates, weight).n_obs_ == 200
    assert StepwiseSelector(family=family).fit(X, rng.random(200), weight).n_obs_ == weight.sum()


@pytest.mark.filterwarnings("ignore:The response shows separation")
def test_proportions_are_their_trials_row_by_row():
    X, share, trials, _ = weighted_case("esoph")
    rows, cases = np.arange(len(X)).repeat(trials.astype(int)), np.round(share * trials)
    outcomes = np.concatenate([np.arange(n) < k for n, k in zip(trials, cases, strict=True)])
    grouped, single = BestSubsetClassifier(2).fit(X, share, trials), BestSubsetClassifier(2)
    single.fit(X.iloc[rows], outcomes)
    assert_allclose(grouped.predict_proba(X), single.predict_proba(X))
    assert grouped.score(X, share, trials) == pytest.approx(single.score(X.iloc[rows], outcomes))
    model = BestSubsetClassifier(criterion="cv")
    assert model.fit(X, share, trials).support_[:2].all()
    with pytest.raises(ValueError, match="trials as sample_weight"):
        model.fit(X, share)


def overdispersed(family, p, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((120, p))
    if family == "poisson":
        return X, rng.poisson(np.exp(2 + 0.6 * X[:, 0]) * rng.gamma(2, 0.5, 120)), None
    chance = 1 / (1 + np.exp(-X[:, 0] - rng.standard_normal(120)))
    return X, rng.binomial(40, chance) / 40, np.full(120, 40)


@pytest.mark.parametrize("p", [10, 150])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_the_default_keeps_no_noise_when_counts_are_overdispersed(family, p):
    model = StepwiseSelector(family=family, early_stopping=True)
    supports = np.array([model.fit(*overdispersed(family, p, s)).support_ for s in range(10)])
    assert supports[:, 0].all()
    assert supports[:, 1:].sum() < 10
    assert "quasi-BIC" in model.summary().facts["Why"]
    assert "comparing the models" in model.summary().facts["Dispersion"]
    assert model.set_params(criterion="bic").fit(*overdispersed(family, p, 0)).support_.sum() > 2


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_tests_on_noise_hold_their_level(family):
    p_values = []
    for seed in range(40):
        X, y, trials = overdispersed(family, 8, seed)
        model = StepwiseSelector(5, family=family)
        found = split_inference(model, X, y, sample_weight=trials, random_state=seed)
        p_values += list(found.p_value[~np.isin(found.name, ["Intercept", "x0"])])
    assert np.mean(np.array(p_values) < 0.05) < 0.15


def test_p_values_divide_by_the_full_models_dispersion():
    X, y, _ = overdispersed("poisson", 5, 0)
    model = StepwiseSelector(family="poisson", criterion="pvalue", p_enter=0.9).fit(X, y)
    full = naive.glm(X, y, range(5), "poisson")
    ratios = -np.diff(model.path_.deviance) / (full.pearson_chi2 / full.df_resid)
    assert_allclose(model.steps_.criterion, stats.chi2.sf(ratios, 1), rtol=1e-6)


@pytest.mark.parametrize("intercept", [-3, 0, 4])
def test_true_counts_are_seldom_called_overdispersed(intercept):
    n_called = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((400, 3))
        model = StepwiseSelector(family="poisson").fit(X, rng.poisson(np.exp(intercept + X[:, 0])))
        n_called += "Dispersion" in model.summary().facts
    assert n_called <= 3


def test_the_negative_binomial_with_a_fitted_mean_far_above_its_count():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=2000), 60)
    y = np.append(rng.negative_binomial(1, 1 / (1 + np.exp(1.5 * x[:-1]))), 3)
    model = BestSubsetRegressor(1, family="negative_binomial").fit(x[:, None], y)

    def cost(point):
        eta, theta = point[0] + point[1] * x, np.exp(point[2])
        total = np.logaddexp(eta, point[2])
        own = gammaln(y + theta) - gammaln(theta)
        return -np.sum(own + theta * (point[2] - total) + y * (eta - total))

    best = minimize(cost, [0, 1, 0], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-11})
    assert best.x[0] + 60 * best.x[1] > 50
    assert_allclose([model.intercept_, model.coef_[0], np.log(model.theta_)], best.x, atol=1e-5)
