"""Every public call on every kind of input, beside scikit-learn's nearest call."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV

import sklearn_subset as ss

from ..problems import load, simulate
from ..timing import format_number, measure


def forms(X):
    return {
        "array": X,
        "float32": X.astype(np.float32),
        "frame": pd.DataFrame(X).add_prefix("c"),
        "sparse": sparse.csr_array(X * (np.abs(X - X.mean(axis=0)) > 1.3 * X.std(axis=0))),
    }


def calls(X, y):
    """Map each call's name to it, to its peer's name and to its peer."""
    model, plain = ss.BestSubsetRegressor().fit(X, y), LinearRegression().fit(X, y)
    selector = SelectKBest(f_regression, k=model.support_.sum()).fit(X, y)
    if isinstance(X, pd.DataFrame):
        selector.set_output(transform="pandas")
    one_fit = "LinearRegression.fit", partial(LinearRegression().fit, X, y)
    search = GridSearchCV(
        ss.BestSubsetRegressor(), {"n_features_to_select": [2, 4]}, cv=3, refit=ss.OneSERule()
    )
    plain_search = GridSearchCV(LinearRegression(), {"copy_X": [True, False]}, cv=3)
    return {
        "BestSubsetRegressor.fit": (partial(ss.BestSubsetRegressor().fit, X, y), *one_fit),
        "StepwiseSelector.fit": (partial(ss.StepwiseSelector().fit, X, y), *one_fit),
        "LassoRefit.fit (5 folds)": (partial(ss.LassoRefit().fit, X, y), *one_fit),
        "best_subset_path": (partial(ss.best_subset_path, X, y), *one_fit),
        "stepwise_path": (partial(ss.stepwise_path, X, y), *one_fit),
        "lasso_refit_path": (partial(ss.lasso_refit_path, X, y), *one_fit),
        "cross_validate_path (5 folds)": (partial(ss.cross_validate_path, model, X, y), *one_fit),
        "summary": (lambda: str(model.summary()), *one_fit),
        "predict": (
            partial(model.predict, X),
            "LinearRegression.predict",
            partial(plain.predict, X),
        ),
        "score": (partial(model.score, X, y), "LinearRegression.score", partial(plain.score, X, y)),
        "transform": (
            partial(model.transform, X),
            "SelectKBest.transform",
            partial(selector.transform, X),
        ),
        "GridSearchCV": (
            partial(search.fit, X, y),
            "the same of LinearRegression",
            partial(plain_search.fit, X, y),
        ),
    }


def rows(seeds):
    problems = {
        "credit": load("credit"),
        "100,000 x 35": simulate(100_000, 35, 0.6, 7, 0.5, seeds[-1]),
    }
    for label, (X, y) in problems.items():
        table = {}
        for form, data in forms(X).items():
            peer_times = {}
            for name, (ours, peer, theirs) in calls(data, y).items():
                if peer not in peer_times:
                    peer_times[peer] = measure(theirs).seconds
                seconds = measure(ours).seconds
                row = table.setdefault(name, {"Problem": label, "Call": name, "Against": peer})
                row[form] = f"{format_number(1e3 * seconds)} ({seconds / peer_times[peer]:.2f}x)"
        yield from table.values()
