"""scikit-learn's conventions, parameter checks, pickles and docstrings."""

import inspect

import numpy as np
import pytest
from numpydoc.validate import validate
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge
from sklearn.utils import estimator_checks

import sklearn_subset
from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor, LassoRefit, StepwiseSelector

from . import data

DEFAULTS = [BestSubsetRegressor(), BestSubsetClassifier(), StepwiseSelector(), LassoRefit()]
FAMILIES = [
    *(BestSubsetRegressor(family=family) for family in ("poisson", "negative_binomial")),
    BestSubsetRegressor(family="gamma", max_features=3),  # or the wide toy data take a minute
    *(
        StepwiseSelector(family=family)
        for family in ("binomial", "multinomial", "poisson", "gamma")
    ),
    *(LassoRefit(family=family, alphas=20) for family in ("binomial", "multinomial", "poisson")),
]
# The checks' toy data are separable, or pure noise.
toy_data = pytest.mark.filterwarnings("ignore:The response shows separation", "ignore::UserWarning")
# These pass a y of 0 whatever the tags say. The Gamma family must refuse that, so they get y + 1.
IGNORE_POSITIVE_ONLY = {
    "check_transformer_general",
    "check_transformer_data_not_an_array",
    "check_transformer_preserve_dtypes",
}


def blobs_from_one(**options):
    X, y = make_blobs(**options)
    return X, y + 1


@toy_data
@estimator_checks.parametrize_with_checks(
    [
        *DEFAULTS,
        *FAMILIES,
        StepwiseSelector(estimator=Ridge(), cv=2, max_features=2),
        StepwiseSelector(missing="indicator"),
        LassoRefit(missing="drop"),
        BestSubsetRegressor(ridge=0.1),
        BestSubsetRegressor(ridge=0.1, family="poisson"),
    ]
)
def test_standard_checks(estimator, check, monkeypatch):
    if getattr(estimator, "family", "") == "gamma" and check.func.__name__ in IGNORE_POSITIVE_ONLY:
        with pytest.raises(ValueError, match="positive values only"):
            check(estimator)
        monkeypatch.setattr(estimator_checks, "make_blobs", blobs_from_one)
    check(estimator)


@toy_data
@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
@pytest.mark.parametrize(
    "name",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_dataframe_column_names_consistency",
    ],
)
def test_output_and_name_checks(model, name):
    getattr(estimator_checks, name)(type(model).__name__, clone(model))


BAD_VALUES = {
    "n_features_to_select": [-1, 2.5, True, "two", 99],
    "criterion": ["BIC", -1, None, np.nan, [1]],
    "min_features": [-1, None, 99],
    "max_features": [-1, 1.5],
    "fit_intercept": ["yes"],
    "include": [[1.5]],
    "exclude": [["nothing"], list(range(5))],
    "feature_groups": [3, "abcde"],
    "hierarchy": [[1, 2]],
    "formula": [3, "x0 +", "y ~ x0", "nothing", "x0 - 1", "1"],
    "missing": ["fill", None],
    "weight_type": ["survey"],
    "cv": [1, "five", 2.5],
    "scoring": ["best", 3],
    "rule": ["1se"],
    "n_jobs": [0, 1.5],
    "verbose": [-1, "yes"],
    "family": ["normal"],
    "offset": ["exposure", [0, 1], np.zeros(60)],
    "ridge": [-1, np.inf, "some", [], [0.1, -1]],
    "time_limit": [0, -1, "long"],
    "direction": ["sideways"],
    "start": ["middle", [9]],
    "early_stopping": ["yes"],
    "p_enter": [-0.1, 2],
    "p_remove": ["low"],
    "estimator": ["ridge"],
    "alpha": [-1, np.inf, "one"],
    "alphas": [0, [], [-1], 2.5],
    "gamma": [2, [0, -1], None],
    "standardize": [None],
    "l1_ratio": [0, 1.5, None, [0.5, 1]],
    "penalty_factors": [2, [1, 1], [1, 1, 1, 1, -1], {"x0": np.nan}, {"x9": 1}],
}


@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_bad_parameters_are_named(model):
    X, y = data.simple()
    for name in model.get_params():
        for value in BAD_VALUES[name]:
            with pytest.raises(ValueError, match=name):
                clone(model).set_params(**{name: value}).fit(X, y > 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StepwiseSelector(criterion="cv", early_stopping=True), "step_cv"),
        (StepwiseSelector(2, direction="both"), "step_cv"),
        (StepwiseSelector(direction="both", criterion="pvalue", p_enter=0.2), "p_remove"),
        (StepwiseSelector(estimator=Ridge(), criterion="bic"), "criterion"),
        (LassoRefit(1.0, n_features_to_select=2), "not both"),
        (LassoRefit(gamma=[0, 1], criterion="bic"), "gamma"),
        (BestSubsetRegressor(min_features=3, max_features=2), "min_features"),
    ],
)
def test_parameters_that_conflict(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data.simple())


def test_a_refit_forgets_the_last_fit():
    model = BestSubsetRegressor(criterion="cv").fit(*data.frame("swiss"))
    model.set_params(criterion="bic").fit(*data.simple())
    assert not hasattr(model, "cv_results_")
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("name", sklearn_subset.__all__)
def test_docstrings(name):
    # Left to taste: layout, extended summaries and See Also sections.
    optional = {"GL01", "ES01", "SA01"}
    if name in ("SubsetPath", "Summary"):  # returned by the package, and never built by users
        optional.add("PR01")
    errors = validate(f"sklearn_subset.{name}")["errors"]
    assert [error for error in errors if error[0] not in optional] == []
    for method, member in inspect.getmembers(getattr(sklearn_subset, name), inspect.isroutine):
        if not method.startswith(("_", "set_")) and member.__module__.startswith("sklearn_subset"):
            errors = validate(f"sklearn_subset.{name}.{method}")["errors"]
            assert [error for error in errors if error[0] not in {*optional, "EX01"}] == []


@pytest.mark.parametrize("name", sklearn_subset.__all__)
def test_source_can_be_shown(name):
    assert f" {name}(" in inspect.getsource(getattr(sklearn_subset, name))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_predictions_follow_the_fitted_family(family):
    X, y = data.simple()
    model = StepwiseSelector(family=family).fit(X, data.noise(60, 1, seed=3)[1] * 4 > y)
    before = model.predict(X)
    assert (model.set_params(family="gaussian").predict(X) == before).all()
    assert hasattr(model, "predict_proba") == (family == "binomial")
