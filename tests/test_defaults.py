"""Default folds and rules, wide factors, routing, and parameters that must not be ignored."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    OneSERule,
    StepwiseSelector,
    cross_validate_path,
    polynomial_hierarchy,
    selection_stability,
    split_inference,
)

from . import data
from .test_cross_validation import MSE, fold_scores


def test_rows_in_sorted_order():
    X, y = data.raw("AER", "NaturalGas", "consumption")
    assert LassoRefit().fit(X, y).score(X, y) > 0.9


def test_default_folds_are_shuffled_and_keep_groups_together():
    X, y = data.plain_frame()
    groups = np.arange(80) % 8
    for kind, params in ((KFold, {}), (GroupKFold, {"groups": groups})):
        default, explicit = (
            fold_scores(StepwiseSelector(criterion="cv", cv=cv).fit(X, y, **params).cv_results_)
            for cv in (None, kind(5, shuffle=True, random_state=0))
        )
        assert_allclose(default, explicit)
    with pytest.warns(UserWarning, match="groups is ignored"):
        StepwiseSelector().fit(X, y, groups=groups)


@pytest.mark.parametrize(
    "cv", [KFold(6), RepeatedKFold(n_splits=6, n_repeats=2, random_state=0)], ids=repr
)
@pytest.mark.parametrize("seed", range(5))
def test_the_paired_rule(cv, seed):
    X, y = data.simple(p=9, noise=5, seed=seed)
    model = StepwiseSelector(criterion="cv", cv=cv).fit(X, y)
    scores = fold_scores(model.cv_results_)
    shortfall = scores[:, [scores.mean(axis=0).argmax()]] - scores
    is_within = shortfall.mean(axis=0) <= shortfall.std(axis=0, ddof=1) / 6**0.5
    assert model.n_features_to_select_ == is_within.argmax()


def test_a_hard_fold_does_not_widen_the_paired_band():
    scores = np.array([[-9.0, -8], [-2, -1], [-2.1, -1]])
    results = {f"split{i}_test_score": row for i, row in enumerate(scores)}
    results |= {"params": [{"k": 1}, {"k": 2}], "mean_test_score": scores.mean(axis=0)}
    assert (OneSERule()(results), OneSERule(paired=True)(results)) == (0, 1)


def test_the_lasso_scores_the_true_null_model():
    X, y = data.noise(50, 500)
    model = LassoRefit(cv=5).fit(X, y)
    null = cross_val_score(DummyRegressor(), X, y, cv=5, scoring=MSE)
    assert_allclose(fold_scores(model.cv_results_)[:, 0], null)
    assert model.cv_results_["params"][0]["alpha"] == model.path_.alphas[0]


@pytest.mark.parametrize(
    "model",
    [
        StepwiseSelector(),
        StepwiseSelector(2),
        StepwiseSelector(direction="backward"),
        BestSubsetRegressor(2),
        BestSubsetRegressor(criterion="cv"),
        BestSubsetClassifier(2),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:The response shows separation")
def test_a_noise_factor_of_many_levels(model):
    X, y = data.plain_frame(2000)
    rng = np.random.default_rng(1)
    X, y = (
        X.assign(zip=[f"z{i}" for i in rng.integers(200, size=2000)]),
        y + 8 * rng.standard_normal(2000),
    )
    assert model.fit(
        X, y > 0 if isinstance(model, BestSubsetClassifier) else y
    ).terms_.tolist() == ["a", "c"]


def test_a_factor_without_an_intercept_has_all_its_levels():
    X, y = data.frame("crabs")
    model = BestSubsetRegressor(fit_intercept=False).fit(X[["sp"]], y)
    assert_allclose(model.coef_, [y[X.sp == level].mean() for level in "BO"])


@pytest.mark.parametrize(
    "expansion",
    [PolynomialFeatures(2), PolynomialFeatures(3, include_bias=False)],
    ids=repr,
)
def test_a_hierarchy_for_other_columns(expansion):
    model = make_pipeline(expansion, BestSubsetRegressor(hierarchy=polynomial_hierarchy(4, 2)))
    with pytest.raises(ValueError, match="include_bias"):
        model.fit(*data.plain_frame())


def test_coefficients_are_never_mistaken_for_features():
    X, y = data.plain_frame()
    X.insert(0, "g", np.tile(list("uvwu"), 20))
    selector = SelectFromModel(BestSubsetRegressor(2, exclude=["id"]), threshold=1e-9)
    with pytest.raises(IndexError):
        selector.fit(X.assign(id=[f"r{i}" for i in X.index]), y).get_feature_names_out()


def test_one_se_rule_on_other_searches():
    X, y = data.simple()
    grid = {"alpha": [0.01, 1], "gamma": [0.01, 0.1, 1]}
    with pytest.raises(ValueError, match="complexity"):
        GridSearchCV(KernelRidge(kernel="rbf"), grid, refit=OneSERule()).fit(X, y)
    results = RFECV(LinearRegression()).fit(X, y).cv_results_
    assert results["n_features"][OneSERule()(results)] == 2


def test_no_parameter_is_ignored():
    X, y = data.plain_frame()
    model = StepwiseSelector(3, criterion="aic").fit(X, y)
    assert_allclose(model.steps_.criterion, model.path_.criterion("aic")[1:4])
    assert BestSubsetRegressor(criterion="cv", max_features=0).fit(X, y).path_.sizes.tolist() == [0]
    for lasso in (LassoRefit(0.001, max_features=1), LassoRefit(100.0, min_features=1)):
        with pytest.raises(ValueError, match="max_features"):
            lasso.fit(X, y)


def test_mixed_column_names():
    X, y = data.plain_frame()
    X.columns = ["a", 1, "c", 3]
    model = BestSubsetRegressor().fit(X, y)
    assert model.score(X, y) > 0.8
    assert list(model.transform(X)) == ["a", "c"]


def test_fixed_splits_follow_their_rows_into_a_resample():
    X, y = data.plain_frame()
    for cv in (list(KFold(4).split(X)), PredefinedSplit(np.arange(80) // 20), KFold(4).split(X)):
        model = StepwiseSelector(estimator=Ridge(), criterion="cv", cv=cv)
        assert model.fit(X, y).terms_.tolist() == ["a", "c"]
    found = selection_stability(LassoRefit(cv=KFold(4).split(X)), X, y, n_resamples=3)
    assert found.frequencies[[0, 2]].tolist() == [1, 1]


def test_messages_name_the_cause():
    X, y = data.plain_frame(24)
    rare = np.arange(24) < 4
    cases = [
        (BestSubsetRegressor(criterion="cv", cv=LeaveOneOut(), scoring="r2"), y, "one row"),
        (BestSubsetClassifier(criterion="cv", cv=KFold(4)), rare, "training rows.*only one class"),
        (BestSubsetRegressor(), np.where(rare, "yes", "no"), "BestSubsetClassifier"),
        (
            BestSubsetClassifier(criterion="cv", cv=KFold(4), scoring="neg_log_loss"),
            np.arange(24) % 11 == 0,
            "test fold that has only one class",
        ),
    ]
    for model, response, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(X, response)


def test_a_scorer_that_takes_no_weights():
    X, y = data.plain_frame()
    model = StepwiseSelector(criterion="cv", scoring="neg_max_error")
    assert model.fit(X, y, np.random.default_rng(0).random(80)).support_[[0, 2]].all()


def test_weights_that_are_declined_are_not_passed():
    X, y = data.plain_frame()
    weight = 1 + np.arange(80) % 5
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=False)
        wrapped = StepwiseSelector(4, estimator=ridge).fit(X, y, weight)
        assert_allclose(wrapped.estimator_.coef_, Ridge().fit(X, y).coef_)

        selector = StepwiseSelector().set_fit_request(sample_weight=False)
        results = cross_validate_path(selector, X, y, cv=2, params={"sample_weight": weight})
        errors = (y[:40] - y[40:].mean()) ** 2
        assert results["split0_test_score"][0] == pytest.approx(
            -np.average(errors, weights=weight[:40])
        )
        declined, plain = (
            split_inference(selector, X, y, sample_weight=w, random_state=0) for w in (weight, None)
        )
        assert_allclose(declined.coef, plain.coef)


@pytest.mark.parametrize("routing", [False, True])
def test_parameters_of_nested_steps(routing):
    X, y = data.plain_frame()
    weight = 1.0 + (X.a > 0) * 9
    inner = Pipeline(
        [("scale", StandardScaler()), ("model", StepwiseSelector(fit_intercept=False))]
    )
    pipeline = Pipeline([("same", FunctionTransformer()), ("inner", inner)])
    params = {"inner__scale__sample_weight": weight}
    with sklearn.config_context(enable_metadata_routing=routing):
        results = cross_validate_path(pipeline, X, y, cv=3, params=params)
    grid = {"inner__model__n_features_to_select": range(5)}
    search = GridSearchCV(pipeline, grid, cv=3, scoring=MSE).fit(X, y, **params)
    assert_allclose(fold_scores(results), fold_scores(search.cv_results_))


def test_steps_that_cannot_name_their_columns():
    X, y = data.plain_frame()
    columns = make_column_transformer((FunctionTransformer(np.negative), list("abcd")))
    pipeline = make_pipeline(columns, BestSubsetRegressor())
    assert selection_stability(pipeline, X, y, n_resamples=3).frequencies[[0, 2]].min() == 1
    assert {"x0", "x2"} <= set(split_inference(clone(pipeline), X, y, random_state=0).name)
