"""The compiled tree and the parabolas under the deviance, against fitting every subset."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy
from sklearn.exceptions import ConvergenceWarning

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    ModelAverage,
    StepwiseSelector,
    best_subset_path,
)
from sklearn_subset._search.exact import _glm_tree
from sklearn_subset._search.exact._minorant import Minorant

from . import data, naive

KINDS = ["plain", "rare events", "quasi-separation", "large counts", "weights", "twins"]
pytestmark = pytest.mark.filterwarnings("ignore:The response shows separation")


def simulate(family, kind, seed, n=500, p=7):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    offset, weight = 0.2 * rng.standard_normal(n), np.ones(n)
    eta = X[:, :3] @ rng.uniform(-0.4, 0.4, 3) + offset - 2.5 * (kind == "rare events")
    if kind == "large counts" and family != "binomial":
        eta = 12 + eta / 1000
        offset /= 1000
    y = data.glm_response(family, eta, rng)
    if kind == "quasi-separation":
        X[:, 4] = (np.arange(n) < 25) & (y <= np.quantile(y, 0.2))
    elif kind == "weights":
        weight = 10 ** rng.uniform(-4, 1, n)
    elif kind == "twins":
        X[:, 5] = X[:, 0] - X[:, 1]
    return X, y, offset, weight


def least_deviance(A, y, offset, weight, family):
    """Take damped Newton steps until the deviance stops falling, even if that is at infinity."""

    def deviance(eta):
        if family == "binomial":
            return 2 * weight @ np.logaddexp(0, eta * (1 - 2 * y))
        mean = np.exp(eta)
        rows = (
            y / mean - 1 - np.log(y / mean) if family == "gamma" else xlogy(y, y / mean) - y + mean
        )
        return 2 * weight @ rows

    eta = offset + (0 if family == "binomial" else np.log(y.mean()))
    for _ in range(100):
        mean = expit(eta) if family == "binomial" else np.exp(eta)
        score = y / mean - 1 if family == "gamma" else y - mean
        bend = {"binomial": mean * expit(-eta), "poisson": mean, "gamma": y / mean}[family]
        step = (
            A @ np.linalg.lstsq(A.T * (weight * bend) @ A, A.T @ (weight * score), rcond=1e-14)[0]
        )
        if step @ (weight * score) < 1e-10:
            break
        while deviance(eta + step) > deviance(eta) * (1 + 1e-9):
            step /= 2
        eta = eta + step
    return deviance(eta)


def check_against_brute_force(family, kind, seed, has_terms):
    X, y, offset, weight = simulate(family, kind, seed)
    groups = [0, 1, 2, 3, 4, 5, 3] if has_terms else list(range(7))
    hierarchy = {4: [1]} if has_terms else None
    fits = []
    for size, columns in naive.subsets(groups, hierarchy=hierarchy):
        A = np.column_stack([np.ones(len(y)), X[:, columns]])
        fits.append((size, np.linalg.matrix_rank(A), least_deviance(A, y, offset, weight, family)))
    sizes, ranks, deviances = np.array(fits).T

    table = np.column_stack([X, offset])
    options = {"offset": 7, "feature_groups": [*groups, 9], "hierarchy": hierarchy}
    options["weight_type"] = "precision"
    path = best_subset_path(table, y, sample_weight=weight, family=family, criterion=0, **options)
    assert path.proven.all()
    assert_allclose(
        path.deviance, [deviances[sizes == size].min() for size in path.sizes], rtol=1e-7
    )
    if family != "gamma":
        model = (
            BestSubsetClassifier() if family == "binomial" else BestSubsetRegressor(family=family)
        )
        model.set_params(criterion=3.0, **options).fit(table, y, weight)
        found = model.path_.deviance + 3 * (model.path_.n_coefs + 1)
        assert model.is_optimal_
        assert found[model.best_index_] == pytest.approx((deviances + 3 * ranks).min(), rel=1e-7)
    return len(fits)


@settings(max_examples=40)
@given(
    st.sampled_from(["binomial", "poisson", "gamma"]),
    st.sampled_from(KINDS),
    st.integers(0, 10**6),
    st.booleans(),
)
def test_the_compiled_tree(family, kind, seed, has_terms):
    check_against_brute_force(family, kind, seed, has_terms)


@pytest.fixture
def counts(monkeypatch):
    """Try parabolas at every node. Count the subsets of those that they settle, and survivors."""
    counts, survivors = Counter(), Minorant.survivors

    def counting(self, node, *arguments):
        models, work = survivors(self, node, *arguments)
        if models is not None:
            counts.update(covered=2 ** int(node.free.sum()), survivors=len(models))
        return models, work

    for name in ("_FEWEST_FREE", "_HEAD_START", "_FIRST_WAIT", "_CHEAP_FIT"):
        monkeypatch.setattr(_glm_tree, name, 0)
    monkeypatch.setattr(_glm_tree, "_FEWEST_CLOSED", 1)
    monkeypatch.setattr(_glm_tree, "_WORK_PER_SURVIVOR", 400_000)  # so that long lists are split
    monkeypatch.setattr("sklearn_subset._search.exact._tree._WORK_PER_NODE", 0)
    monkeypatch.setattr("sklearn_subset._search.exact._explorer._SLICE", 100_000)
    monkeypatch.setattr(Minorant, "survivors", counting)
    return counts


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_parabolas_prune_and_lose_nothing(family, counts):
    pruning = set()
    for kind in KINDS:
        counts.clear()
        for seed in range(4):
            check_against_brute_force(family, kind, seed, has_terms=seed % 2 == 1)
        if counts["covered"] > 3 * counts["survivors"] + 10:
            pruning.add(kind)
    assert len(pruning) >= len(KINDS) - 1  # separated rows have no box


def test_a_hundred_columns_are_proven():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 100))
    model = BestSubsetClassifier().fit(X, rng.logistic(size=4000) < 0.3 * X[:, :8].sum(axis=1))
    assert model.is_optimal_
    assert model.support_[:8].all()
    assert model.path_.sizes.tolist()[: model.best_index_ + 3] == list(range(model.best_index_ + 3))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_a_stopped_search_is_no_worse_than_stepwise(family, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 90)) + 2 * rng.standard_normal((300, 1))
    y = rng.poisson(np.exp(X[:, :30] @ np.tile([0.1, -0.1], 15)))
    walk = StepwiseSelector(direction="both", criterion="aic", family=family).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="stopped"):
        exact = BestSubsetRegressor(criterion="aic", family=family, time_limit=1e-3).fit(X, y)
    ours, theirs = (model.path_.criterion("aic")[model.best_index_] for model in (exact, walk))
    assert ours <= theirs + 1e-6


def test_a_constant_parent_costs_no_coefficient(counts):
    for seed in range(8):
        X, y, *_ = simulate("poisson", "plain", seed, p=9)
        X[:, 7:] = 1
        model = BestSubsetRegressor(family="poisson", criterion=8.0, hierarchy={0: [7], 1: [8]})
        rivals = ModelAverage(model, delta=10).fit(X, y)
        plain = ModelAverage(model.set_params(hierarchy=None), delta=10).fit(X[:, :7], y)
        assert_allclose(rivals.differences_, plain.differences_, atol=1e-6)
    assert counts["covered"]


def test_a_relation_that_was_rounded_to_single_precision_leaves_the_bounds():
    X, y, *_ = simulate("poisson", "plain", 0, p=24)
    X[:, 23] = (X[:, 0] + X[:, 5]).astype(np.float32)
    assert (
        BestSubsetRegressor(family="poisson", criterion="aic", time_limit=20).fit(X, y).is_optimal_
    )
