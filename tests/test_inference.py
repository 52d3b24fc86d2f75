"""Errors for sampling weights, and coefficients that the rows cannot tell apart."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

from sklearn_subset import (
    BestSubsetRegressor,
    CoefficientDisplay,
    LassoRefit,
    ModelAverage,
    StepwiseSelector,
    split_inference,
)
from sklearn_subset._inference import _sandwich

from .test_averaging import FAMILIES, averager, simulate


def weighted(family="gaussian", seed=0, n=150):
    return *simulate(family, seed, n), np.random.default_rng([seed, 1]).lognormal(size=n)


def hc3(X, y, weight):
    return sm.WLS(y, np.c_[np.ones(len(y)), X], weight).fit(cov_type="HC3", use_t=True)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_sampling_weights_get_sandwich_errors(container):
    X, y, weight = weighted()
    model = BestSubsetRegressor(5, feature_groups=[0, 1, 2, 2, 3, 4])
    summary, theirs = model.fit(container(X), y, weight).summary(), hc3(X, y, weight)
    assert_allclose(summary.to_frame()[["lower", "upper"]], theirs.conf_int(), rtol=1e-8)
    assert summary.terms["p_value"][2] == pytest.approx(theirs.f_test(np.eye(7)[3:5]).pvalue)
    assert summary.facts["Errors"].startswith("sandwich")
    assert str(pickle.loads(pickle.dumps(model)).summary()) == str(summary)
    precise = model.set_params(weight_type="precision").fit(X, y, weight).summary()
    assert_allclose(summary.terms["vif"], precise.terms["vif"])
    assert "Errors" not in precise.facts


def test_a_glms_sandwich_is_that_of_its_last_weighted_least_squares():
    X, y, weight = weighted("poisson")
    model = BestSubsetRegressor(6, family="poisson").fit(X, y, weight)
    mean = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), var_weights=weight).fit().mu
    theirs = hc3(X, np.log(mean) + y / mean - 1, weight * mean)
    assert_allclose(model.summary().coefficients["std_error"], theirs.bse, rtol=1e-6)


def test_an_average_takes_each_models_sandwich():
    X, y, weight = weighted()
    model = ModelAverage().fit(X, y, weight)
    coefs, variances = np.zeros((2, len(model.path_), 6))
    for row, support in enumerate(model.path_.supports):
        fit = hc3(X[:, support], y, weight)
        coefs[row, support], variances[row, support] = fit.params[1:], fit.bse[1:] ** 2
    spread = (coefs - model.weights_ @ coefs) ** 2
    assert_allclose(model.coef_se_**2, model.weights_ @ (variances + spread))
    assert model.summary().facts["Errors"].startswith("sandwich")


def test_without_a_sandwich_the_summary_says_so_and_a_split_still_has_one(monkeypatch):
    X, y, weight = weighted()
    lazy = BestSubsetRegressor(2).fit(da.from_array(X, chunks=(50, 6)), y, weight)
    assert lazy.summary().facts["Errors"].startswith("likely too small")
    monkeypatch.setattr(_sandwich, "_MAX_VALUES", 0)
    found = split_inference(BestSubsetRegressor(2), X, y, sample_weight=weight, random_state=0)
    assert found.estimator.summary().facts["Errors"].startswith("likely too small")
    rows = found.inference_rows
    theirs = hc3(X[rows][:, found.estimator.support_], y[rows], weight[rows])
    assert_allclose(np.c_[found.lower, found.upper], theirs.conf_int(), rtol=1e-8)


def test_a_level_with_one_row_gets_no_sandwich_error():
    X, y, weight = weighted()
    model = BestSubsetRegressor(2).fit(np.c_[X[:, 0], np.arange(len(y)) == 0], y, weight)
    expected = [*hc3(X[1:, 0], y[1:], weight[1:]).bse, np.nan]
    assert_allclose(model.summary().coefficients["std_error"], expected)
    assert "has no residual" in str(model.summary())


@pytest.mark.parametrize("family", FAMILIES)
def test_split_intervals_cover_under_sampling_weights(family):
    """Column 4 has no effect, and the model has all the columns that do."""
    covered = []
    model = averager(family, include=list(range(6))).estimator
    for seed in range(300):
        X, y, weight = weighted(family, seed, 600)
        found = split_inference(model, X, y, sample_weight=weight, random_state=seed)
        covered += list(found.p_value[found.name == "x4"] > 0.05)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)


def test_a_split_without_the_reference_level_tests_only_the_term():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": ["a"] * 3 + ["b", "c"] * 40, "x": rng.normal(size=83)})
    y = 3 * (X["g"] == "c") + rng.normal(size=83)
    found = split_inference(BestSubsetRegressor(2), X, y, random_state=3)
    held, summary = X.iloc[found.inference_rows], found.summary()
    assert set(held["g"]) == {"b", "c"}
    theirs = sm.OLS(y[held.index], np.c_[np.ones(len(held)), held["g"] == "c", held["x"]]).fit()
    table = summary.to_frame().set_index("name")
    assert table.loc[["Intercept", "g_b", "g_c"]].isna().all(axis=None)
    assert_allclose(table.loc["x", ["lower", "upper"]], theirs.conf_int().iloc[2])
    assert summary.terms["df"].tolist() == [1, 1]
    assert_allclose(summary.terms["p_value"], theirs.pvalues[1:])
    assert "cannot estimate Intercept, g_b, g_c" in str(summary)
    ax = CoefficientDisplay(summary).plot().ax_
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x"]
    plt.close(ax.figure)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("fault", ["zero", "constant", "dummies", "sum"])
def test_a_split_estimates_just_what_its_rows_determine(family, fault):
    X, y = simulate(family, n=400)
    model = averager(family, include=list(range(6))).estimator
    rows = split_inference(model, X, y, random_state=0).inference_rows
    column = {"zero": 0, "constant": 2, "dummies": 1 - X[:, 2], "sum": X[:, 0] - 1e3 * X[:, 1]}
    X[rows, 3] = np.broadcast_to(column[fault], len(y))[rows]
    found = split_inference(model, X, y, random_state=0)
    null = linalg.null_space(np.c_[np.ones(len(rows)), X[rows]])
    is_free = (np.abs(null) > 1e-9).any(axis=1)[int(family == "cox") :]
    for values in (found.coef, found.p_value):
        assert_array_equal(np.isnan(values), np.resize(is_free, len(values)))


def cells(missing):
    wool, tension = np.array([(a, b) for a in "AB" for b in "HLM" if a + b != missing] * 9).T
    X = pd.DataFrame({"wool": wool, "tension": tension})
    return X, 20.0 * ((wool == "B") & (tension != "H")) + 9 * (tension == "L") + X.index % 7


def test_an_empty_cell_is_named_with_what_it_does_to_the_others():
    X, y = cells("BH")
    y += 10 * ((X["wool"] == "B") & (X["tension"] == "M"))
    model = BestSubsetRegressor(formula="wool * tension", criterion="aic")
    summary, means = model.fit(X, y).summary(), pd.Series(y).groupby([X.wool, X.tension]).mean()
    coefs = summary.to_frame().set_index("name")["coef"]
    assert coefs.index[coefs.isna()].tolist() == ["wool_B:tension_M"]
    assert coefs["wool_B"] == pytest.approx(means["B", "M"] - means["A", "M"])
    assert "wool_B estimates wool_B + wool_B:tension_M;" in str(summary)
    assert np.isnan(summary.terms["p_value"]).tolist() == [True, False, False]
    text = str(ModelAverage(model).fit(X, y).summary())
    assert "Aliased in some of the models, and held at 0: wool_B:tension_M." in text
    assert "changes the meaning of wool_B, wool_B:tension_L:" in text


@pytest.mark.parametrize("is_averaged", [False, True])
def test_an_empty_cell_away_from_the_reference_changes_no_meaning(is_averaged):
    model = BestSubsetRegressor(formula="wool * tension")
    summary = (ModelAverage(model) if is_averaged else model).fit(*cells("BM")).summary()
    table = summary.to_frame()
    assert table["name"][table["coef"].isna()].tolist() == ["wool_B:tension_M"]
    assert "held at 0: wool_B:tension_M." in str(summary)
    assert "changes the meaning" not in str(summary)


def test_a_forced_redundant_term_stays_in_the_tables():
    X, y = simulate("gaussian")
    X = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": 32 + 1.8 * X[:, 0]})
    model = pickle.loads(pickle.dumps(BestSubsetRegressor(include=list("abc")).fit(X, y)))
    summary, theirs = model.summary(), sm.OLS(y, sm.add_constant(X[["a", "b"]])).fit()
    assert_allclose(summary.coefficients["coef"], [*theirs.params, np.nan])
    assert summary.terms["df"].tolist() == [1, 1, 0]
    p_value = stats.f.sf(theirs.tvalues["b"] ** 2, 1, theirs.df_resid)
    assert_allclose(summary.terms["p_value"], [np.nan, p_value, np.nan])
    assert "Intercept estimates Intercept + 32 c; a estimates a + 1.8 c." in str(summary)


def tangled(seed):
    """Two terms are nested, two differ by a dummy, and a cell is empty."""
    rng = np.random.default_rng(seed)
    site, h, x = rng.integers(0, 4, 80), rng.integers(0, 3, 80), rng.normal(size=80)
    h[(site == 0) & (h == 0)] = 1
    X = pd.DataFrame({"region": site // 2, "site": site, "h": h}).astype("category")
    eta = 1 + 0.5 * (site > 1) + (site == 1) * (h == 1) + 0.3 * x
    return X.assign(x=x, z=2 * x + (site == 1)), rng.poisson(np.exp(eta))


def coded(X, names):
    def column(name):
        stem, _, level = name.partition("_")
        return X[stem] == int(level) if level else X[stem]

    products = [np.prod(list(map(column, name.split(":"))), axis=0) for name in names]
    return np.column_stack([np.ones(len(X)), *products])


TANGLE = {"formula": "region + site * h + x + z", "include": ["z", "x"], "criterion": "aic"}


@pytest.mark.parametrize("kind", [BestSubsetRegressor, StepwiseSelector, LassoRefit])
def test_the_table_is_one_fit_whichever_aliases_the_search_met(kind):
    for seed in range(12):
        X, y = tangled(seed)
        table = kind(**TANGLE).fit(X, y).summary().to_frame().dropna()
        theirs = sm.OLS(y, coded(X, table["name"][1:])).fit()
        assert_allclose(table[["coef", "std_error"]].T, [theirs.params, theirs.bse], atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_an_average_takes_coefficients_and_errors_with_the_same_aliases(family):
    glm = sm.families.Gamma(sm.families.links.Log()) if family == "gamma" else None
    for seed in range(12):
        X, y = tangled(seed)
        model = averager(family, delta=20, **TANGLE).fit(X, y + 1)
        coefs, variances = model.path_.coefs, np.zeros_like(model.path_.coefs)
        for row, is_used in enumerate(coefs != 0):
            fit = sm.GLM(y + 1, coded(X, model.coef_names_[is_used]), glm).fit(tol=1e-13)
            variances[row, is_used] = fit.bse[1:] ** 2
        expected = model.weights_ @ (variances + (coefs - model.coef_) ** 2)
        assert_allclose(model.coef_se_**2, expected, rtol=1e-5)
        assert (model.summary().coefficients["std_error"] != 0).all()
