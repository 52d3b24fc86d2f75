"""ModelAverage against a fit of every subset, and against MuMIn."""

import io
import math
import pickle
import warnings
from dataclasses import replace
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    ModelAverage,
    StepwiseSelector,
    best_subset_path,
)
from sklearn_subset._estimators import _average
from sklearn_subset._models._fits import Outcome
from sklearn_subset._models._glm import GeneralisedLinear
from sklearn_subset._search.exact import _explorer, _rivals

from . import data, naive
from .test_proofs import SIZES, bits, problem, restarts  # noqa: F401
from .test_storage import PublicOnly

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "multinomial", "negative_binomial", "cox"]
GROUPS, HIERARCHY = [0, 1, 2, 2, 3, 4], {5: [0, 1]}
TIMES = np.array([0.2, 1.0])


def averager(family="gaussian", delta=6.0, max_models=100_000, **options):
    if family in ("binomial", "multinomial"):
        return ModelAverage(BestSubsetClassifier(**options), delta=delta, max_models=max_models)
    estimator = BestSubsetRegressor(family=family, **options)
    return ModelAverage(estimator, delta=delta, max_models=max_models)


def simulate(family, seed=0, n=150):
    """Columns 2 and 3 are a factor's dummies, and column 5 is the product of the first two."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_normal((3, n)) + 0.6 * rng.standard_normal(n)
    level = rng.integers(0, 3, n)
    X = np.column_stack([a, b, level == 1, level == 2, c, a * b]).astype(float)
    eta = X @ [0.4, 0.15, 0.3, -0.2, 0, 0.1]
    if family == "gaussian":
        return X, eta + rng.standard_normal(n)
    if family == "multinomial":
        return X, (np.outer(eta, [0, 2, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    if family == "negative_binomial":
        return X, rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, n))
    if family == "cox":
        death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        return X, np.column_stack([death <= censoring, np.minimum(death, censoring)])
    if family == "poisson":  # a little underdispersed, so that no model's errors are widened
        return X, rng.binomial(30, np.exp(eta).clip(max=29) / 30)
    return X, data.glm_response(family, 2 * eta if family == "binomial" else eta, rng)


class Fit(NamedTuple):
    aic: float
    coef: np.ndarray
    variance: np.ndarray
    response: np.ndarray
    survival: np.ndarray | None = None


def fit_alone(family, X, y, columns):
    """Fit one subset by statsmodels. Its coefficients leave out the intercept."""
    A = np.column_stack([np.ones(len(y)), X[:, columns]])
    if family == "gaussian":
        fit = sm.OLS(y, A).fit()
        return Fit(fit.aic + 2, fit.params[1:], fit.bse[1:] ** 2, fit.fittedvalues)
    if family == "multinomial":
        fit = sm.MNLogit(y, A).fit(disp=0, tol=1e-12)
        centre = (np.eye(3) - 1 / 3)[:, 1:]
        to_centred = np.kron(centre, np.eye(A.shape[1]))
        variance = np.diag(to_centred @ fit.cov_params() @ to_centred.T).reshape(3, -1)
        coef = centre @ fit.params.T
        return Fit(fit.aic, coef[:, 1:], variance[:, 1:], softmax(A @ coef.T, axis=1))
    if family == "negative_binomial":
        start = np.append(sm.Poisson(y, A).fit(disp=0).params, 0.5)
        fit = sm.NegativeBinomial(y, A).fit(start, "newton", disp=0, tol=1e-12)
        known = sm.GLM(y, A, sm.families.NegativeBinomial(alpha=fit.params[-1])).fit(tol=1e-12)
        return Fit(fit.aic, fit.params[1:-1], known.bse[1:] ** 2, fit.predict())
    if family == "cox":
        coef, variance = np.empty((2, 0))
        if columns:
            fit = sm.PHReg(y[:, 1], X[:, columns], y[:, 0], ties="efron").fit(tol=1e-12)
            coef, variance = fit.params, fit.bse**2
        eta = X[:, columns] @ coef
        at_risk = naive.cox_terms(y) @ np.exp(eta)
        hazard = (np.sort(y[y[:, 0] > 0, 1]) <= TIMES[:, None]) @ (1 / at_risk)
        aic = 2 * (np.log(at_risk).sum() - y[:, 0] @ eta + len(columns))
        return Fit(aic, coef, variance, eta, np.exp(-np.outer(np.exp(eta), hazard)))
    fit = naive.glm(X, y, columns, family)
    misfit = -2 * fit.llf
    if family == "gamma":  # R's AIC takes the mean deviance for the dispersion, and counts it
        misfit = 2 - 2 * fit.family.loglike(y, fit.mu, scale=fit.deviance / len(y))
    return Fit(misfit + 2 * A.shape[1], fit.params[1:], fit.bse[1:] ** 2, fit.mu)


@pytest.mark.parametrize("family", FAMILIES)
def test_equals_a_fit_of_every_subset(family, monkeypatch):
    monkeypatch.setattr(_average, "_BATCH_VALUES", 500)  # so that predictions take several batches
    X, y = simulate(family)
    subsets = [columns for _, columns in naive.subsets(GROUPS, hierarchy=HIERARCHY)]
    fits = [fit_alone(family, X, y, columns) for columns in subsets]
    aic = np.array([fit.aic for fit in fits])
    order = aic.argsort()[: np.count_nonzero(aic <= aic.min() + 7)]
    weights = softmax(-aic[order] / 2)
    coefs, variances = np.zeros((2, len(order), *fits[-1].coef.shape))
    for row, index in enumerate(order):
        coefs[row][..., subsets[index]] = fits[index].coef
        variances[row][..., subsets[index]] = fits[index].variance
    mean = np.tensordot(weights, coefs, 1)

    model = averager(family, 7, criterion="aic", feature_groups=GROUPS, hierarchy=HIERARCHY)
    model.fit(X, y)
    assert model.is_complete_
    assert 3 < len(order) < len(subsets)
    assert [np.flatnonzero(row).tolist() for row in model.path_.supports] == [
        subsets[index] for index in order
    ]
    assert_allclose(model.path_.criterion("aic"), aic[order], rtol=1e-9)
    assert_allclose(model.differences_, aic[order] - aic.min(), atol=1e-7)
    assert_allclose(model.weights_, weights, rtol=1e-6)
    assert_allclose(model.inclusion_, weights @ model.path_.supports, rtol=1e-6)
    assert_allclose(model.coef_.reshape(mean.shape), mean, rtol=1e-5)
    spread = np.tensordot(weights, variances + (coefs - mean) ** 2, 1)
    assert_allclose(model.coef_se_.reshape(mean.shape), np.sqrt(spread), rtol=1e-5)
    response = np.tensordot(weights, [fits[index].response for index in order], 1)
    if family == "binomial":
        assert_allclose(expit(model.decision_function(X)), response, rtol=1e-6)
        response = np.column_stack([1 - response, response])
    if is_classifier(model):
        assert_allclose(model.predict_proba(X), response, rtol=1e-6)
        assert_array_equal(model.predict(X), response.argmax(axis=1))
    else:
        assert_allclose(model.predict(X), response, rtol=1e-5, atol=1e-7)
    if family == "cox":
        survival = np.tensordot(weights, [fits[index].survival for index in order], 1)
        assert_allclose(model.predict_survival_function(X, TIMES), survival, rtol=1e-6)


def mumin_case(name):
    X, y = data.frame(name)
    weight, options = None, {"criterion": "aicc"}
    if name == "insurance":
        options |= {"family": "poisson", "offset": "Holders"}
    elif name == "quine":
        options |= {"family": "negative_binomial", "formula": "Age * Eth + Sex + Lrn"}
    elif name == "trees":
        options |= {"family": "gamma", "formula": "Girth * Height"}
    elif name == "veteran":
        options |= {"family": "cox"}
        y = np.column_stack([y, X.pop("time")])
    elif name == "swiss":
        weight = 1.0 + np.arange(len(y)) % 3
        options |= {"weight_type": "precision"}
    elif name in ("birthwt", "womenlf"):
        options |= {"family": "binomial"}
    return averager(delta=10, **options).fit(X, y, weight)


@pytest.mark.parametrize(
    "name", ["credit", "swiss", "birthwt", "insurance", "quine", "trees", "womenlf", "veteran"]
)
def test_equals_mumin(name):
    theirs, model = data.expected("mumin")[name], mumin_case(name)
    summary = model.summary()
    rtol = 1e-4 if name == "womenlf" else 1e-6  # nnet's optimiser stops sooner
    for column in ("df", "log_lik", "aicc", "weight"):
        assert_allclose(summary.models[column], theirs[column], rtol=rtol)
    assert {term: model.term_inclusion_[term] for term in theirs["inclusion"]} == pytest.approx(
        theirs["inclusion"], rel=rtol
    )
    table = summary.to_frame()
    names = table["class"] + "/" + table["name"] if "class" in table else table["name"]
    table = table.set_index(names.str.replace("_", "")).loc[theirs["names"]]
    assert len(table) == len(names)
    assert_allclose(table["coef"], theirs["coef"], rtol=rtol)
    assert_allclose(table["std_error"], theirs["se"], rtol=rtol)


def least_squares_list(X, y, criterion, delta, groups, sizes=range(99), **constraints):
    """Return the criterion's excess for each close model that has no idle term."""
    fits = {
        tuple(columns): (size, *naive.least_squares(X, y, columns))
        for size, columns in naive.subsets(groups, **constraints)
    }
    values = {}
    for columns, (size, rss, rank) in fits.items():
        smaller = (tuple(j for j in columns if groups[j] != groups[i]) for i in columns)
        if size in sizes and not any(less in fits and fits[less][2] == rank for less in smaller):
            values[columns] = naive.criterion(criterion, rss, rank, size, len(y), len(set(groups)))
    best = min(values.values())
    return {columns: value - best for columns, value in values.items() if value <= best + delta}


def listed(model):
    supports = [tuple(np.flatnonzero(row)) for row in model.path_.supports]
    assert len(set(supports)) == len(supports)
    return dict(zip(supports, model.differences_, strict=True))


@settings(max_examples=60)
@given(
    st.sampled_from(["independent", "correlated", "dependent", "scaled", "collinear"]),
    st.sampled_from(["aic", "aicc", "bic", "ebic", 0.5]),
    st.sampled_from([0, 2, 9, math.inf]),
    st.sampled_from([list(range(7)), [0, 0, 1, 2, 3, 3, 4]]),
    st.sampled_from([{}, {"hierarchy": {6: [2], 2: [3]}}, {"include": [3]}]),
    st.integers(0, 999),
)
def test_lists_on_awkward_tables(kind, criterion, delta, groups, constraints, seed):
    X, y = data.awkward(kind, 7, seed)
    model = averager(delta=delta, criterion=criterion, feature_groups=groups, **constraints)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert model.is_complete_ == (not caught)
    assert model.is_complete_ or kind in ("dependent", "collinear")
    if model.is_complete_:
        expected = least_squares_list(X, y, criterion, delta + 1e-7, groups, **constraints)
        finite = {columns: excess for columns, excess in expected.items() if excess < math.inf}
        assert listed(model) == pytest.approx(finite, abs=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_glm_list_where_most_models_are_pruned(family):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((400, 11)) + 0.7 * rng.standard_normal((400, 1))
    y = data.glm_response(family, X[:, :4] @ [0.4, -0.3, 0.2, 0.1], rng)
    aic = {}
    for _, columns in naive.subsets(range(11)):
        A, coef = np.column_stack([np.ones(400), X[:, columns]]), np.zeros(len(columns) + 1)
        for _ in range(10):  # Newton's method
            mean = np.exp(A @ coef) if family == "poisson" else expit(A @ coef)
            variance = mean if family == "poisson" else mean * (1 - mean)
            coef += np.linalg.solve(A.T * variance @ A, A.T @ (y - mean))
        cumulant = mean if family == "poisson" else -np.log1p(-mean)
        aic[tuple(columns)] = 2 * (cumulant.sum() - y @ A @ coef + len(columns))
    best = min(aic.values())
    expected = {columns: value - best for columns, value in aic.items() if value <= best + 5}
    model = averager(family, 5, criterion="aic").fit(X, y)
    assert model.is_complete_
    assert 20 < len(expected) < 300
    assert listed(model) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("options", [{"n_features_to_select": 3}, {"min_features": 3}])
def test_sizes_are_the_estimators(options):
    X, y = data.simple(p=7)
    sizes = [3] if "n_features_to_select" in options else range(3, 6)
    model = averager(criterion="aic", max_features=5, **options).fit(X, y)
    assert listed(model) == pytest.approx(least_squares_list(X, y, "aic", 6, range(7), sizes))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", ["correlated", "dependent"])
def test_a_long_list_through_restarts_and_workers(kind, n_jobs, restarts, rounds):  # noqa: F811
    X, y, rss, ranks = problem(kind, 0)
    aic = np.where(ranks == SIZES, 60 * np.log(rss) + 2 * ranks, np.inf)
    model = averager(criterion="aic", delta=8, n_jobs=n_jobs).fit(X, y)
    assert model.is_complete_
    assert len(model.path_) > 500
    assert sorted(bits(model.path_.supports)) == np.flatnonzero(aic <= aic.min() + 8).tolist()
    assert (np.diff(model.differences_) > -1e-7).all()
    assert bool(rounds) == (n_jobs == 2)


def test_max_models_keeps_the_best_and_says_so():
    X, y, rss, _ = problem("correlated", 0)
    aic = 60 * np.log(rss) + 2 * SIZES
    n_close = int(np.count_nonzero(aic <= aic.min() + 6))
    assert averager(criterion="aic", max_models=n_close).fit(X, y).is_complete_
    for max_models in (1, 37, n_close - 1):
        with pytest.warns(UserWarning, match="Raise max_models"):
            model = averager(criterion="aic", max_models=max_models).fit(X, y)
        assert not model.is_complete_
        assert_array_equal(bits(model.path_.supports), aic.argsort()[:max_models])
        assert model.weights_.sum() == pytest.approx(1)
    assert "not proven complete" in model.summary().facts["Proof"]


@pytest.mark.parametrize("n_best", [700, 10**12])
def test_many_models_of_each_size(n_best):
    X, y, rss, _ = problem("correlated", 0)
    path = best_subset_path(X, y, n_best=n_best, max_features=5)
    expected = [np.sort(rss[size == SIZES])[:n_best] for size in range(6)]
    assert_allclose(path.deviance, np.concatenate(expected), rtol=1e-9)
    assert path.proven.all()


def test_twins_split_their_weight_and_never_meet():
    X, y = data.simple()
    model = ModelAverage().fit(np.column_stack([X, X[:, 0], np.ones(len(y))]), y)
    assert model.is_complete_
    assert_allclose(model.inclusion_[[0, 5, 6]], [0.5, 0.5, 0])
    assert_allclose(
        model.predict(np.column_stack([X, X[:, 0], X[:, 1]])), ModelAverage().fit(X, y).predict(X)
    )


@pytest.mark.parametrize("is_factor", [False, True])
def test_a_copy_doubles_the_odds_of_its_term_and_is_noted(is_factor):
    X, y = data.frame("swiss")
    column = X.pop("Examination")
    X["a"] = pd.qcut(column, 3, labels=list("pqr")) if is_factor else column
    copy = X["a"].map({"p": "z", "q": "x", "r": "y"}).astype(str) if is_factor else 1 - 3 * column
    alone = ModelAverage(delta=np.inf).fit(X, y)
    both = ModelAverage(delta=np.inf).fit(X.assign(b=copy), y)
    weight = alone.term_inclusion_["a"]
    assert_allclose([both.term_inclusion_[name] for name in "ab"], weight / (1 + weight))
    assert "copies of each other, up to their coding: a = b." in str(both.summary())
    summed = ModelAverage().fit(X.assign(b=X["Education"] + X["Catholic"]), y)
    assert "copies" not in str(alone.summary()) + str(summed.summary())


@pytest.mark.parametrize("max_models", [1, 2, 3, 4])
def test_models_that_are_not_listed_do_not_count_towards_max_models(max_models):
    X, y = data.simple()
    subsets = [[j for j in range(5) if code >> j & 1] for code in range(32)]
    aic = np.array([sm.OLS(y, np.c_[np.ones(len(y)), X[:, own]]).fit().aic for own in subsets])
    delta = np.sort(aic)[2:4].mean() - aic.min()
    padded = np.column_stack([X, np.ones((len(y), 2))])
    model = averager(criterion="aic", delta=delta, max_models=max_models, hierarchy={1: [5]})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(padded, y)
    assert model.is_complete_ == (max_models >= 3) == (not caught)
    assert_allclose(model.differences_, (np.sort(aic) - aic.min())[:3][:max_models], atol=1e-9)


@pytest.mark.parametrize(("criterion", "heading"), [("aicc", "aicc"), ("auto", "qbic")])
def test_the_summary_reports_overdispersion(criterion, heading):
    X, y = simulate("negative_binomial")
    model = averager("poisson", criterion=criterion).fit(X, y)
    summary = model.summary()

    def dispersion(columns):
        fit = sm.GLM(y, np.c_[np.ones(len(y)), X[:, columns]], sm.families.Poisson()).fit()
        return fit.pearson_chi2 / fit.df_resid

    mean = model.weights_ @ list(map(dispersion, model.path_.supports))
    fact, compared = summary.facts["Dispersion"], f"{dispersion(slice(None)):.4g} in comparing"
    assert fact.startswith(f"{mean:.4g} on average")
    assert (compared in fact) == (criterion == "auto")
    assert ("takes the dispersion to be 1" in str(summary)) == (criterion == "aicc")
    assert list(summary.models)[-3] == heading
    assert "Dispersion" not in ModelAverage().fit(X, y).summary().facts


def test_a_grid_can_set_the_default_estimators_parameters():
    grid, bare = {"estimator__criterion": ["aic", 500.0]}, ModelAverage()
    ours, given = (GridSearchCV(each, grid).fit(*data.simple()) for each in (bare, averager()))
    assert_array_equal(ours.cv_results_["mean_test_score"], given.cv_results_["mean_test_score"])
    assert ours.cv_results_["rank_test_score"].tolist() == [1, 2]
    assert bare.estimator is None


def test_a_stopped_search_is_not_complete():
    X, y = data.simple(80, 400)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = averager(time_limit=0.3, criterion="ebic", max_features=10).fit(X, y)
    assert not model.is_complete_
    assert not model.path_.proven.any()
    assert_allclose(model.inclusion_[[0, 2]], 1)


def test_a_stopped_search_lists_the_neighbours_of_its_best_models(monkeypatch):
    X, y = data.simple(200, 40)
    whole = ModelAverage().fit(X, y)
    monkeypatch.setattr(_explorer, "_SLICE", 1)
    monkeypatch.setattr(_rivals, "_SHARE_FOR_NEIGHBOURS", 1)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        stopped = ModelAverage().fit(X, y)
    assert len(whole.path_) > 20
    assert listed(stopped) == pytest.approx(listed(whole))


def test_a_fit_that_failed_is_not_listed_and_spoils_the_proof(monkeypatch):
    X, y = simulate("poisson")
    solve, whole = GeneralisedLinear._solve, averager("poisson", criterion="aic").fit(X, y)
    victim = whole.path_.supports[2]

    def failing(model, terms):
        fit = solve(model, terms)
        if (terms == victim).all():
            fit.solution = replace(fit.solution, outcome=Outcome.FAILED)
        return fit

    monkeypatch.setattr(GeneralisedLinear, "_solve", failing)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = clone(whole).fit(X, y)
    assert not model.is_complete_
    assert_array_equal(model.path_.supports, np.delete(whole.path_.supports, 2, axis=0))


def test_near_dependence_spoils_the_proof():
    X, y, *_ = problem("blurred", 0)
    with pytest.warns(ConvergenceWarning, match="nearly dependent"):
        assert not ModelAverage().fit(X[:, :8], y).is_complete_


def test_the_cap_on_wide_data_spoils_the_proof():
    X, y = data.simple(10, 12)
    with pytest.warns(UserWarning, match="largest models were not compared"):
        assert not averager(criterion="aic").fit(X, y).is_complete_
    model = averager(criterion="aic", max_features=3).fit(X, y)
    assert model.is_complete_
    assert listed(model) == pytest.approx(least_squares_list(X, y, "aic", 6, range(12), range(4)))


@pytest.mark.parametrize("shape", [(200, 12), (30, 14), (24, 20)])
def test_the_first_model_is_the_estimators_choice(shape):
    X, y = data.simple(*shape)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = ModelAverage().fit(X, y)
    assert_array_equal(model.path_.supports[0], BestSubsetRegressor().fit(X, y).support_)


def test_separation_leaves_no_standard_error():
    X, _ = data.simple(p=3)
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = averager("binomial").fit(X, X[:, 0] > 0)
    assert np.isnan(model.coef_se_[0, 0])
    assert np.isfinite(model.coef_).all()
    assert "Firth" in model.summary().notes[-1]


def test_other_containers():
    X, y = simulate("poisson")
    model = averager("poisson").fit(X, y)
    assert_allclose(clone(model).fit(sparse.csr_array(X), y).coef_se_, model.coef_se_)
    assert_allclose(model.predict(da.from_array(X, chunks=(50, 6))).compute(), model.predict(X))
    lazy = ModelAverage().fit(da.from_array(X, chunks=(50, 6)), da.from_array(y, chunks=50))
    assert_allclose(lazy.coef_se_, ModelAverage().fit(X, y).coef_se_)


def test_frames_with_gaps():
    X, y = data.raw("datasets", "airquality", "Ozone")
    before = X.copy()
    model = averager(missing="indicator").fit(X, y)
    pd.testing.assert_frame_equal(X, before)
    assert model.n_rows_dropped_ == y.isna().sum()
    assert model.score(X, y) > 0.55
    assert_allclose(model.predict(X), model.path_.predict(X) @ model.weights_)
    assert not hasattr(model.estimator, "path_")


def test_terms_that_share_a_heading_keep_their_columns():
    X, y = data.simple()
    model = ModelAverage(delta=math.inf).fit(
        pd.DataFrame(X, columns=["weight", "df", "<b>", "model", "e"]), y
    )
    summary = model.summary()
    table = summary.to_frame("models")
    assert_allclose(table["weight"], model.weights_)
    assert_allclose(table["weight (term)"].fillna(0), model.path_.coefs[:, 0])
    assert len(table) == 32
    assert "and 2 more" in str(summary)
    assert '<th style="text-align: right">&lt;b&gt;</th>' in summary._repr_html_()


@pytest.mark.parametrize("family", FAMILIES)
def test_pickles(family):
    X, y = simulate(family)
    model = averager(family, max_features=2).fit(X, y)
    loaded = PublicOnly(io.BytesIO(pickle.dumps(model))).load()
    assert loaded.score(X, y) == model.score(X, y)
    assert str(loaded.summary()) == str(model.summary())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ModelAverage(StepwiseSelector()), "estimator must be"),
        (ModelAverage("best"), "estimator must be"),
        *((averager(criterion=name), "-2 log L") for name in ("cv", "cp", "adjr2")),
        (averager(criterion="BIC"), "criterion must be"),
        (averager(time_limit=-1), "time_limit"),
        *((ModelAverage(delta=value), "delta") for value in (-1, np.nan, "six", None)),
        *((ModelAverage(max_models=value), "max_models") for value in (0, 2.5, None)),
    ],
    ids=str,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data.simple())


def test_a_list_past_the_memory_limit_is_refused():
    with pytest.raises(ValueError, match="Lower max_models"):
        ModelAverage(max_models=10**10).fit(*data.noise(200, 60))


def test_it_is_of_its_estimators_kind():
    assert is_regressor(ModelAverage())
    assert is_classifier(averager("binomial"))
    assert not hasattr(ModelAverage(), "predict_proba")
    grid = {"delta": [0, 6], "estimator__criterion": ["aic", "bic"]}
    assert GridSearchCV(averager(), grid, cv=2).fit(*data.simple()).best_score_ > 0.8


# The checks' toy data are separable, or pure noise.
@pytest.mark.filterwarnings("ignore:The response shows separation", "ignore::UserWarning")
@estimator_checks.parametrize_with_checks([ModelAverage(), ModelAverage(BestSubsetClassifier())])
def test_standard_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    estimator_checks.check_dataframe_column_names_consistency("ModelAverage", ModelAverage())
