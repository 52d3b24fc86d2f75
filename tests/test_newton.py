"""GLM fits on awkward numbers: their certificates, their bounds, and separation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    StepwiseSelector,
    best_subset_path,
    stepwise_path,
)
from sklearn_subset._models import _newton, make_model
from sklearn_subset._problem._options import ModelOptions
from sklearn_subset._problem._reading import read_design

from . import data, naive

FAMILIES = ["binomial", "poisson", "gamma"]


def simulate(family, n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4))
    return X, data.glm_response(family, X @ [1, 0.5, 0.3, 0], rng)


@settings(max_examples=40)
@given(st.sampled_from(FAMILIES), st.booleans(), st.integers(0, 10**6))
def test_bounds_on_moves_are_true_and_useful(family, grouped, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 8)) + rng.random() * rng.standard_normal((300, 1))
    y = data.glm_response(family, 0.1 * X @ rng.standard_normal(8), rng)
    weight, groups = (
        rng.integers(1, 4, 300),
        np.array([0, 0, 1, 2, 2, 2, 3, 4] if grouped else range(8)),
    )
    design, _ = read_design(X, y, weight, ModelOptions(family, feature_groups=groups))
    inside = np.arange(len(design.terms)) % 2 == seed % 2
    model = make_model(design)
    model.move_to(inside)
    bounds = model.outlook(np.arange(len(inside))).deviance
    moved = inside ^ np.eye(len(inside), dtype=bool)
    refits = [
        naive.glm(X, y, np.flatnonzero(m[groups]), family, freq_weights=weight) for m in moved
    ]
    true = np.array([fit.deviance for fit in refits])
    assert (bounds <= true).all()
    assert np.median((true - bounds) / np.abs(true - model.deviance)) < 0.5


@pytest.mark.parametrize("huge", [1e6, 999_999_999_999, 1e15])
@pytest.mark.parametrize("agrees", [True, False])
def test_one_huge_value(huge, agrees):
    X, y = simulate("binomial")
    X[0, 0], y[0] = huge, agrees
    path = best_subset_path(X, y, family="binomial", include=[0])
    # That row costs nothing while the slope has its sign, so a slope of the other sign becomes 0.
    limit = naive.glm(X[1:], y[1:], [0] if agrees else [], "binomial").deviance
    assert path.deviance[0] == pytest.approx(limit, rel=1e-9 if agrees else 20 / huge + 1e-9)
    assert path.proven.all()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sparse_column_with_a_large_mean(family):
    X, y = simulate(family, 17_000)
    shifted = sparse.csr_array(X + np.array([1e8, 0, 0, 0]))
    plain, path = (best_subset_path(table, y, family=family) for table in (X, shifted))
    assert_allclose(path.deviance, plain.deviance, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", FAMILIES[1:])
def test_weights_over_many_decades_meet_the_optimality_conditions(family, seed):
    X, y = simulate(family, seed=seed)
    weight = 10 ** np.random.default_rng(seed).uniform(-8, 8, 200)
    path = best_subset_path(X, y, sample_weight=weight, family=family)
    mean = path.predict(X, -1)
    residual = (y - mean) / (mean if family == "gamma" else 1)
    table = np.column_stack([np.ones(200), X]) * weight[:, None]
    assert (np.abs(residual @ table) <= 1e-7 * np.abs(residual) @ np.abs(table)).all()


def test_tiny_and_huge_counts():
    X, y = simulate("poisson")
    plain = best_subset_path(X, y, family="poisson")
    for scale in (1e-20, 1e20):
        assert_allclose(
            best_subset_path(X, y * scale, family="poisson").deviance, plain.deviance * scale
        )


@pytest.mark.parametrize("estimator", [BestSubsetRegressor, StepwiseSelector])
def test_an_exposure_that_was_not_logged(estimator):
    X, y = data.raw("MASS", "Insurance", "Claims")
    with pytest.raises(ValueError, match=r"offset.*logarithm"):
        estimator(family="poisson", offset="Holders").fit(X, y)


def test_a_fit_that_did_not_converge_is_no_answer_and_no_bound(monkeypatch):
    X, y = simulate("binomial")
    iterate = _newton._iterate

    def failing(columns, *arguments):
        with monkeypatch.context() as patch:
            if columns.shape[0] == n_failing + 1:
                patch.setattr(_newton, "_MAX_STEPS", 1)
                patch.setattr(_newton, "NEWTON_PRECISION", -1)
                patch.setattr(_newton, "ROUNDING", -1)
            return iterate(columns, *arguments)

    expected = BestSubsetClassifier(2).fit(X, y).support_
    monkeypatch.setattr(_newton, "_iterate", failing)
    n_failing = 4
    model = BestSubsetClassifier(2).fit(X, y)
    assert model.is_optimal_
    assert (model.support_ == expected).all()
    with pytest.raises(ValueError, match="did not converge"):
        best_subset_path(X, y, family="binomial")
    with pytest.raises(ValueError, match="did not converge"):
        StepwiseSelector(4, family="binomial").fit(X, y)
    # The kernel's own bound rules that model out. Without the kernel, nothing does.
    assert BestSubsetClassifier(criterion="aic").fit(X, y).is_optimal_
    monkeypatch.setattr("sklearn_subset._families._binomial.Binomial.canonical", lambda *_: None)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not BestSubsetClassifier(criterion="aic").fit(X, y).is_optimal_


@pytest.mark.parametrize("complete", [True, False])
def test_a_separated_model_gets_firths_coefficients(complete):
    X, y = simulate("binomial", 80)
    X[:, 1] = np.arange(80) < 9
    y = X[:, 0] > 0 if complete else np.maximum(y, X[:, 1])
    with pytest.warns(ConvergenceWarning, match="separation by.*Firth"):
        model = BestSubsetClassifier(2, include=[0, 1]).fit(X, y)
    theirs = naive.firth_logistic(np.column_stack([np.ones(80), X[:, :2]]), y)
    assert_allclose([*model.intercept_, *model.coef_[0, :2]], theirs, atol=1e-5)
    assert "Firth" in model.summary().notes[-1]


def test_a_level_with_no_counts():
    X = np.repeat(np.eye(3)[:, 1:], 10, axis=0)
    y = np.repeat([3, 0, 5], 10)
    with pytest.warns(ConvergenceWarning, match=r"separation by \['x0'\]"):
        model = BestSubsetRegressor(2, family="poisson").fit(X, y)
    assert_allclose(model.predict(X[::10]), np.array([30.5, 0.5, 50.5]) / 10)  # half a count more


@pytest.mark.filterwarnings("ignore:The response shows separation")
def test_wide_data_that_separate():
    X, kind = data.raw("ISLR", "NCI60", "labs")
    y = kind.isin(["COLON", "LEUKEMIA"])
    path = stepwise_path(X.iloc[:, :100], y, family="binomial")
    assert (path.deviance < 1e-6).tolist() == [False] * (len(path) - 1) + [True]
    model = StepwiseSelector(family="binomial", early_stopping=True, max_features=1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    predicted = cross_val_predict(model, X.to_numpy(), y, cv=folds, method="predict_proba")
    assert log_loss(y, predicted) < log_loss(y, np.full(len(y), y.mean()))
