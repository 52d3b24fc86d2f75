"""The one-standard-error rule as a refit callable."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_subset import BestSubsetRegressor, OneSERule

from . import data


def results(params, losses, se=0.1, metric="score"):
    """Build two folds whose means have the given standard error."""
    scores = -np.array(losses, dtype=float)
    return {
        "params": params,
        f"mean_test_{metric}": scores,
        f"split0_test_{metric}": scores - se,
        f"split1_test_{metric}": scores + se,
    }


def grid(name, values):
    return [{name: value} for value in values]


SIZES = grid("n_features_to_select", [1, 2, 3])


@pytest.mark.parametrize(
    ("losses", "rule", "expected"),
    [
        ([1.02, 1.08, 1.00], OneSERule(), 0),
        ([1.11, 1.09, 1.00], OneSERule(), 1),
        ([1.11, 1.09, 1.00], OneSERule(n_se=2), 0),
        ([1.11, 1.09, 1.00], OneSERule(n_se=0), 2),
        ([1.11, 1.09, 1.00], OneSERule(n_folds=8), 2),
        ([1.00, 1.00, 1.00], OneSERule(), 0),
        ([np.nan, 1.05, 1.00], OneSERule(), 1),
        ([1.00, 1.05, 1.09], OneSERule("-n_features_to_select"), 2),
        ([1.00, 1.05, 1.09], OneSERule(lambda params: abs(params["n_features_to_select"] - 2)), 1),
    ],
)
def test_choice_in_any_order(losses, rule, expected):
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        shuffled = results([SIZES[i] for i in order], [losses[i] for i in order])
        assert order[rule(shuffled)] == expected


def test_equally_simple_candidates_go_by_score():
    params = [{"s__n_features_to_select": k, "s__direction": d} for k in (1, 2) for d in "ab"]
    assert OneSERule()(results(params, [1.08, 1.04, 1.0, 1.0])) == 1


@pytest.mark.parametrize(
    ("name", "simplest"),
    [
        ("n_nonzero_coefs", 0),
        ("pca__n_components", 0),
        ("k", 0),
        ("degree", 0),
        ("svc__C", 0),
        ("alpha", 1),
        ("model__alpha", 1),
    ],
)
def test_inferred_direction(name, simplest):
    assert OneSERule()(results(grid(name, [0.1, 0.5]), [1, 1])) == simplest


def test_alpha_then_gamma():
    params = [{"alpha": a, "gamma": g} for a in (1, 2) for g in (0, 0.5, 1)]
    assert OneSERule()(results(params, [1, 1, 1, 1.01, 1.05, 1.2])) == 4


@pytest.mark.parametrize(
    "params",
    [
        grid("max_depth", [1, 2]),
        grid("k", [1, "all"]),
        grid("n_features_to_select", [1, None]),
        grid("selectfpr__alpha", [0.01, 0.1]),
        grid("select__alpha", [0.01, 0.1]),
        [{"k": 1, "C": 2}, {"k": 2, "C": 1}],
    ],
)
def test_doubt_asks_for_complexity(params):
    with pytest.raises(ValueError, match="complexity"):
        OneSERule()(results(params, [1, 1]))


def test_several_metrics():
    both = results(SIZES, [2, 2, 1], metric="a") | results(SIZES, [1, 2, 2], metric="b")
    assert (OneSERule(metric="a")(both), OneSERule(metric="b")(both)) == (2, 0)
    with pytest.raises(ValueError, match="metric"):
        OneSERule()(both)


@pytest.mark.parametrize("bad", [{"n_se": -1}, {"n_folds": 1}, {"complexity": 3}, {"metric": 3}])
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        OneSERule(**bad)


def test_in_searches():
    X, y = data.simple(p=8)
    pipeline = Pipeline([("scale", StandardScaler()), ("subset", BestSubsetRegressor())])
    search = GridSearchCV(pipeline, {"subset__n_features_to_select": range(9)}, refit=OneSERule())
    assert pickle.loads(pickle.dumps(search)).fit(X, y).best_params_ == {
        "subset__n_features_to_select": 2
    }

    alphas = {"alpha": np.geomspace(1e-3, 3, 30)}
    search = RandomizedSearchCV(Lasso(), alphas, n_iter=30, refit=OneSERule(), random_state=0).fit(
        X, y
    )
    means, best = (
        search.cv_results_["mean_test_score"],
        search.cv_results_["rank_test_score"].argmin(),
    )
    within = means >= means[best] - search.cv_results_["std_test_score"][best] / 2
    assert search.best_params_["alpha"] == search.cv_results_["param_alpha"][within].max()
