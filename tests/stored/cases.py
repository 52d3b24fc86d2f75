"""The objects that are stored, and their data. This module does not import sklearn_subset.

Changing the data or an existing case makes the stored files stale.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

FOLDER = Path(__file__).parent
N_ROWS = 90
N_PREDICTED = 10
NUMBERS = ["a", "b", "c", "d"]

# What a stored OneSERule is asked to choose from. It picks row 3, 2 or 1 for n_se = 0, 1 or 2.
CV_RESULTS = {
    "params": [{"depth": depth} for depth in range(5)],
    "mean_test_score": [0.5, 0.75, 0.85, 0.9, 0.88],
    "sem_test_score": [0.1] * 5,
}


class Case(NamedTuple):
    kind: str  # "estimator", "unfitted", "path", "summary" or "rule"
    build: Callable  # takes the package, X, y and the weights, and returns the object to store
    X: str = "frame"  # a key of tables()
    y: str = "gaussian"  # a key of responses()
    is_weighted: bool = False


def _columns():
    # NumPy keeps RandomState's stream the same in every release, and not default_rng's.
    rng = np.random.RandomState(0)
    columns = pd.DataFrame(rng.standard_normal((N_ROWS, len(NUMBERS))), columns=NUMBERS)
    columns["colour"] = rng.choice(["red", "green", "blue"], N_ROWS).tolist()
    columns["log_exposure"] = rng.uniform(0, 1, N_ROWS)
    return columns


def tables():
    columns = _columns()
    # The factor sits among the numbers, so that features and coded columns differ in position.
    frame = columns[["a", "b", "colour", "c", "d"]]
    return {
        "array": columns[NUMBERS].to_numpy(),
        "frame": frame,
        "offset": frame.assign(log_exposure=columns["log_exposure"]),
        "text": frame.assign(note=[f"row {row}" for row in range(N_ROWS)]),
    }


def responses():
    columns = _columns()
    rng = np.random.RandomState(1)
    shift = columns["colour"].map({"red": 1.5, "green": -1.5, "blue": 0.0})
    signal = (2 * columns["a"] - 1.5 * columns["c"] + shift).to_numpy(float)
    exposure = np.exp(columns["log_exposure"].to_numpy())
    return {
        "gaussian": 1 + signal + rng.standard_normal(N_ROWS),
        "binary": np.where(signal + rng.logistic(size=N_ROWS) > 0, "yes", "no"),
        "counts": rng.poisson(exposure * np.exp(0.3 * signal)),
        "positive": rng.gamma(5, np.exp(0.3 * signal) / 5),
        "three_classes": np.digitize(signal + rng.standard_normal(N_ROWS), [-1, 1]),
        "separated": (columns["a"].to_numpy() > 0).astype(int),
    }


def _fitted(name, X="frame", y="gaussian", *, is_weighted=False, **parameters):
    def build(package, X, y, weights):
        return getattr(package, name)(**parameters).fit(X, y, sample_weight=weights)

    return Case("estimator", build, X, y, is_weighted)


def _path(name, **parameters):
    def build(package, X, y, weights):
        return getattr(package, name)(X, y, **parameters)

    return Case("path", build)


def _cv_with_rule(package, X, y, weights):
    rule = package.OneSERule(n_se=2)
    return package.BestSubsetRegressor(criterion="cv", rule=rule).fit(X, y)


def _unfitted(package, X, y, weights):
    return package.BestSubsetRegressor(criterion="aic", max_features=4, include=["b"])


def _summary(package, X, y, weights):
    return package.BestSubsetRegressor().fit(X, y).summary()


def _rule(package, X, y, weights):
    return package.OneSERule("depth", n_se=2)


CASES = {
    "regressor_array": _fitted("BestSubsetRegressor", "array"),
    "regressor_frame": _fitted("BestSubsetRegressor"),
    "classifier_array": _fitted("BestSubsetClassifier", "array", "binary"),
    "classifier_frame": _fitted("BestSubsetClassifier", y="binary", include=["colour"]),
    "stepwise_array": _fitted("StepwiseSelector", "array"),
    "stepwise_frame": _fitted("StepwiseSelector"),
    "lasso_array": _fitted("LassoRefit", "array", alphas=8),
    "lasso_frame": _fitted("LassoRefit", alphas=8),
    "cv": _fitted("BestSubsetRegressor", criterion="cv"),
    "cv_with_rule": Case("estimator", _cv_with_rule),
    "given_size": _fitted("BestSubsetRegressor", n_features_to_select=2),
    "poisson_offset": _fitted(
        "BestSubsetRegressor", "offset", "counts", family="poisson", offset="log_exposure"
    ),
    "gamma": _fitted("BestSubsetRegressor", y="positive", family="gamma"),
    "excluded_text": _fitted("BestSubsetRegressor", "text", exclude=["note"]),
    "no_intercept": _fitted("BestSubsetRegressor", fit_intercept=False),
    "groups_and_hierarchy": _fitted(
        "BestSubsetRegressor",
        feature_groups=["first", "parent", "pair", "pair", "last"],
        hierarchy={"first": ["parent"]},
    ),
    "precision_weights": _fitted("BestSubsetRegressor", is_weighted=True, weight_type="precision"),
    "separated": _fitted("BestSubsetClassifier", "array", "separated"),
    "stepwise_pvalue": _fitted("StepwiseSelector", criterion="pvalue"),
    "stepwise_both": _fitted("StepwiseSelector", direction="both", start=["b"]),
    "stepwise_step_cv": _fitted("StepwiseSelector", criterion="step_cv"),
    "stepwise_ridge": _fitted("StepwiseSelector", estimator=Ridge()),
    "stepwise_three_classes": _fitted(
        "StepwiseSelector", "array", "three_classes", estimator=LogisticRegression()
    ),
    "lasso_gamma_list": _fitted("LassoRefit", alphas=8, gamma=[0.25, 0.5, 1]),
    "lasso_given_alpha": _fitted("LassoRefit", alphas=8, alpha=0.2),
    "unfitted": Case("unfitted", _unfitted),
    "best_subset_path": _path("best_subset_path", n_best=2),
    "stepwise_path": _path("stepwise_path", direction="backward"),
    "lasso_refit_path": _path("lasso_refit_path", alphas=8, gamma=0.5),
    "summary": Case("summary", _summary),
    "rule": Case("rule", _rule),
}


def pickle_file(name):
    return FOLDER / f"{name}.pkl"


def training_data(name):
    """Return a case's X, y and weights."""
    case = CASES[name]
    weights = 1.0 + np.arange(N_ROWS) % 3 if case.is_weighted else None
    return tables()[case.X], responses()[case.y], weights


def first_rows(name):
    """Return the X on which a case's predictions are recorded."""
    return tables()[CASES[name].X][:N_PREDICTED]


def observe(name, stored):
    """Return what a case's object gives, as JSON values, in the layout of results.json."""
    kind = CASES[name].kind
    if kind == "estimator":
        return _observe_estimator(stored, first_rows(name))
    if kind == "path":
        return _observe_path(stored, first_rows(name))
    if kind == "summary":
        return {"summary": str(stored)}
    if kind == "rule":
        return {"repr": repr(stored), "choice": stored(CV_RESULTS)}
    return {"params": stored.get_params()}


def _observe_estimator(model, X):
    # With estimator=, there are no coefficients, and the path has only supports.
    is_linear = getattr(model, "estimator", None) is None
    seen = {"predict": model.predict(X).tolist()}
    if hasattr(model, "predict_proba"):
        seen["predict_proba"] = model.predict_proba(X).tolist()
    seen["support_"] = model.support_.tolist()
    seen["coef_names_"] = model.coef_names_.tolist()
    if is_linear:
        seen["coef_"] = model.coef_.tolist()
        seen["intercept_"] = np.asarray(model.intercept_).tolist()
        seen["path_"] = _observe_path(model.path_, X)
    else:
        seen["path_"] = {"supports": model.path_.supports.tolist()}
    seen["summary"] = str(model.summary())
    return seen


def _observe_path(path, X):
    return {
        "supports": path.supports.tolist(),
        "deviance": path.deviance.tolist(),
        "bic": path.criterion("bic").tolist(),
        "predict": path.predict(X).tolist(),
    }
