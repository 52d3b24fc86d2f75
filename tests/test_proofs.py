"""A proof is true or withheld, on awkward numbers and at sizes where the whole search runs."""

import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_subset import BestSubsetRegressor, LassoRefit, StepwiseSelector, best_subset_path
from sklearn_subset._criteria._criterion import Criterion, Prices
from sklearn_subset._criteria._sample import Sample
from sklearn_subset._models._least_squares import LeastSquares
from sklearn_subset._models._model import Outlook
from sklearn_subset._problem._options import ModelOptions
from sklearn_subset._problem._reading import read_design
from sklearn_subset._search.exact import _explorer
from sklearn_subset._search.exact._goal import Goal
from sklearn_subset._search.exact._kernel_run import KernelRun
from sklearn_subset._search.exact._node import Node
from sklearn_subset._search.exact._tree import Tree

from . import data, naive

P = 16
SIZES = np.bitwise_count(np.arange(2**P))
KINDS = ["correlated", "years", "twins", "blurred", "dependent", "scaled"]


@cache
def problem(kind, seed):
    """Return X and y, and the RSS and rank of every subset."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, P)) + 0.7 * rng.standard_normal((60, 1))
    y = 0.4 * X[:, 8:12].sum(axis=1) + rng.standard_normal(60)
    if kind == "years":
        year = rng.uniform(1990, 2020, 60)
        X[:, :5] = year[:, None] ** np.arange(1, 6)
        y += 4 * np.sin(0.4 * year)
    elif kind == "twins":
        X[:, 1:6] = X[:, [0]] + 1e-8 * X[:, 1:6]
        y = X[:, 0] + X[:, 7] + 1e-8 * rng.standard_normal(60)
    elif kind == "blurred":
        X[:, 2] = X[:, 0] + 1e-5 * X[:, 1] + 3e-11 * X[:, 2]
        y += X[:, 1]
    elif kind == "dependent":
        X[:, 0], X[:, 15] = X[:, 8] - 2 * X[:, 9], X[:, 10]
    elif kind == "scaled":
        X, y = X * 10.0 ** rng.uniform(-60, 60, P), y * 1e70
    return X, y, *naive.every_fit(X, y)


def bits(support):
    return support @ (1 << np.arange(support.shape[-1]))


@pytest.fixture
def restarts(monkeypatch):
    """Cut the search into short slices, and restart the kernel's open nodes after each."""
    seen, advance = [], Tree.advance

    def advance_and_restart(tree, budget):
        work = advance(tree, budget)
        seen.extend(item for item in tree.stack if isinstance(item, KernelRun))
        tree.stack[:] = tree.open_nodes()
        return work

    monkeypatch.setattr(_explorer, "_SLICE", 1000)
    monkeypatch.setattr(Tree, "advance", advance_and_restart)
    return seen


@pytest.mark.filterwarnings("ignore:The exact search has no proof")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_no_proven_row_is_beaten(kind, n_jobs, seed, restarts, rounds):
    X, y, rss, _ = problem(kind, seed)
    path = best_subset_path(X, y, n_jobs=n_jobs, time_limit=None)
    best = np.array([rss[size == SIZES].min() for size in path.sizes])
    # Columns this nearly dependent leave a fit only a few digits in double precision.
    digits = 1e-4 if kind in ("years", "twins", "blurred") else 1e-8
    assert (rss[bits(path.supports)] <= best * (1 + digits))[path.proven].all()
    assert (path.lower_bounds <= best * (1 + digits)).all()
    assert path.proven[:4].all()
    assert path.proven.all() or kind in ("years", "blurred")
    assert restarts or kind == "twins"
    assert bool(rounds) == (n_jobs == 2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("criterion", ["aic", "bic", "cp"])
@pytest.mark.parametrize("kind", ["correlated", "dependent"])
def test_wide_terms_are_ranked_by_the_criterion(kind, criterion, seed, restarts):
    X, y, rss, ranks = problem(kind, seed)
    groups = np.array([0, 0, 0, 0, 1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10])
    chosen = (np.arange(2**11)[:, None] >> np.arange(11)) & 1
    models, sizes = bits(chosen[:, groups]), chosen.sum(axis=1)
    variance = rss[-1] / (59 - ranks[-1])
    values = np.array(
        [naive.criterion(criterion, rss[m], ranks[m], 0, 60, 0, variance) for m in models]
    )
    value_of = dict(zip(models, values, strict=True))

    path = best_subset_path(X, y, feature_groups=groups, criterion=criterion)
    found = [value_of[model] for model in bits(path.supports)]
    assert_allclose(found, [values[sizes == size].min() for size in path.sizes], rtol=1e-9)
    assert len(set(path.sizes)) == len(path)
    model = BestSubsetRegressor(criterion=criterion, feature_groups=groups).fit(X, y)
    assert value_of[bits(model.support_)] == pytest.approx(values.min(), rel=1e-9)


@pytest.mark.filterwarnings("ignore:The exact search has no proof")
@pytest.mark.parametrize("seed", range(3))
def test_powers_that_reach_the_rounding_of_the_data(seed):
    rng = np.random.default_rng(seed)
    year = rng.uniform(1990, 2020, 60)
    X, y = year[:, None] ** np.arange(1, 8), np.sin(0.4 * year) + 0.1 * rng.standard_normal(60)
    path, (rss, _) = best_subset_path(X, y), naive.every_fit(X, y)
    best = np.array([rss[SIZES[: 2**7] == size].min() for size in path.sizes])
    assert path.proven[:4].all()
    assert_allclose(path.deviance[path.proven], best[path.proven], rtol=1e-5)


def test_a_withheld_proof_says_why():
    year = np.random.default_rng(0).uniform(2005, 2020, 60)
    y = np.polynomial.Chebyshev.basis(5, (2005, 2020))(year) + 0.01 * data.noise(60, 1)[1]
    with pytest.warns(ConvergenceWarning, match="centre a column"):
        model = BestSubsetRegressor().fit(year[:, None] ** np.arange(1, 6), y)
    assert not model.is_optimal_
    assert "nearly dependent" in model.summary().facts["Proof"]


def test_padding_is_no_candidate_and_no_proof():
    X, y = data.simple()
    X = np.column_stack([X, X[:, 0]])
    model = BestSubsetRegressor(min_features=3).fit(X, y)
    assert model.path_.n_coefs[model.best_index_] == 3
    assert not model.is_optimal_
    assert "padded" in model.summary().facts["Proof"]
    assert BestSubsetRegressor(min_features=2).fit(X, y).is_optimal_


def test_a_padded_winner_is_not_called_the_best_of_its_size():
    X, y = data.simple(p=4)
    X = np.column_stack([X, X[:, 0], X[:, 2]])
    hierarchy = {0: [4], 4: [5], 2: [0]}
    model = BestSubsetRegressor(hierarchy={2: [4], 4: [0]}, exclude=[5]).fit(X, y)
    assert np.flatnonzero(model.support_).tolist() == [0, 2, 4]
    assert model.is_optimal_
    for options in ({"hierarchy": hierarchy}, {"hierarchy": {2: [4], 4: [0], 5: [2]}}):
        path = BestSubsetRegressor(**options).fit(X, y).path_
        best = naive.best_by_size(lambda c: naive.least_squares(X, y, c)[0], range(6), **options)
        for size, rss in zip(path.sizes[path.proven], path.deviance[path.proven], strict=True):
            assert rss == pytest.approx(best[size][0])


def test_a_nan_bounds_nothing(monkeypatch):
    X, y = data.simple(p=7, noise=1e-6)  # too exact for the kernel, so the general tree runs
    expected, outlook = naive.best_up_to(X, y, 7), LeastSquares.outlook

    def broken(model, moves):
        deviance, n_coefs = outlook(model, moves)
        return Outlook(np.where(moves % 2, np.nan, deviance), n_coefs)

    monkeypatch.setattr(LeastSquares, "outlook", broken)
    assert_allclose(best_subset_path(X, y).deviance, expected, rtol=1e-7)


def test_the_pool_keeps_the_n_best_by_a_criterion():
    X, y, rss, _ = problem("correlated", 0)
    design, _ = read_design(X, y, None, ModelOptions())
    criterion, counts = Criterion("bic", Sample.of(design)), np.arange(2 * P + 2)
    goal = Goal(design, P, 1, Prices.free(len(counts)), n_winners=25)
    goal.aim_at_criterion(criterion.prices(criterion.coef_penalty(counts)), Prices.free(P + 1))
    root = Node(np.zeros(P, dtype=bool), np.ones(P, dtype=bool), np.zeros(P + 1))
    Tree(LeastSquares(design.squares), LeastSquares(design.squares), goal, [root]).advance(10**12)
    best = np.argsort(60 * np.log(rss) + np.log(60) * SIZES)[:25]
    assert bits(goal.winners().models).tolist() == best.tolist()


@pytest.mark.parametrize("groups", [None, [0, 1, 2, 2]])
def test_forward_search_prefers_a_column_to_its_rounded_copy(groups):
    x, (others, _) = 100 * np.random.default_rng(0).random(50), data.noise(50, 2, seed=1)
    model = StepwiseSelector(1, feature_groups=groups).fit(
        np.column_stack([x.round(4), x, others]), x
    )
    assert model.get_feature_names_out().tolist() == ["x1"]


@pytest.mark.parametrize(
    "model", [BestSubsetRegressor(), StepwiseSelector(criterion="cv"), LassoRefit()], ids=repr
)
def test_extreme_units(model):
    X, y = data.plain_frame()
    with warnings.catch_warnings(action="error"):
        for scale in (1e80, 1e-90):
            assert model.fit(X * [scale, 1, 1, 1], y * scale).terms_.tolist() == ["a", "c"]
    for scale in (1e-165, 1e-120, 1e120):
        with pytest.raises(ValueError, match="scale of 'a'"):
            model.fit(X * [scale, 1, 1, 1], y)
        with pytest.raises(ValueError, match="scale of y"):
            model.fit(X, y * scale)
