"""What the least-squares kernel holds at each of its nodes, against every subset's own fit."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

from sklearn_subset import best_subset_path
from sklearn_subset._search.exact import _branching as kernel
from sklearn_subset._search.exact._kernel_run import KernelRun

from . import naive

P = 14
SUBSETS = np.arange(2**P)
SIZES = np.bitwise_count(SUBSETS)
KINDS = ["chained", "common factor", "near pairs", "orthogonal", "noise"]


@cache
def problem(kind, seed):
    """Return X and y, and the RSS of every subset."""
    rng = np.random.default_rng(seed)
    X, noise = rng.standard_normal((32, P)), rng.standard_normal(32)
    if kind == "chained":
        X = X.cumsum(axis=1)
    elif kind == "common factor":
        X += 3 * rng.standard_normal((32, 1))
    elif kind == "near pairs":
        X[:, 1::2] = X[:, ::2] + 0.02 * X[:, 1::2]
    elif kind == "orthogonal":
        X = hadamard(32)[:, 1 : P + 1].astype(float)
    y = noise if kind == "noise" else X @ rng.normal(0, 0.3, P) + noise
    return X, y, naive.every_fit(X, y)[0]


@pytest.fixture(autouse=True, scope="module")
def _loaded_kernels():
    """The first search also runs a toy problem, which the tests must not see."""
    best_subset_path(*problem("noise", 0)[:2], time_limit=None)


def check_each_node(monkeypatch, check):
    """Call `check` on the run before each node that the kernel examines."""
    advance = KernelRun.advance

    def one_node(run, pool, budget):
        check(run)
        return advance(run, pool, 0)

    monkeypatch.setattr(KernelRun, "advance", one_node)


def bits(terms):
    return terms @ (1 << np.arange(P))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_best", [1, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_no_bound_is_above_a_model_of_its_node(kind, n_best, seed, monkeypatch):
    X, y, rss = problem(kind, seed)
    checked = []

    def check(run):
        for fixed, free, bounds in run.open_nodes():
            is_inside = (SUBSETS & ~bits(free)) == bits(fixed)
            least = np.full(P + 1, np.inf)
            np.minimum.at(least, SIZES[is_inside], rss[is_inside])
            is_bound = bounds < np.inf  # a size that has been scanned has none
            assert (bounds <= least * (1 + 1e-9))[is_bound].all()
            checked.append(is_bound.any())

    check_each_node(monkeypatch, check)
    path = best_subset_path(X, y, n_best=n_best, time_limit=None)
    expected = [np.sort(rss[size == SIZES])[:n_best] for size in range(P + 1)]
    assert_allclose(path.deviance, np.concatenate(expected), rtol=1e-8)
    assert_allclose(path.deviance, rss[bits(path.supports)], rtol=1e-8)
    assert any(checked)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_each_node_has_a_valid_diagonal_and_gradient(kind, seed, monkeypatch):
    X, y, _ = problem(kind, seed)
    widths_at_fits = set()

    def check(run):
        stack, level = run.stack, run.stack.cursor[kernel.LEVEL]
        m = stack.counts[level, kernel.N_FREE]
        gram, vectors = stack.grams[level, :m, :m], stack.vectors[level, :, :m]
        assert (np.linalg.eigvalsh(gram - np.diag(vectors[kernel.ROOT] ** 2)) > 0).all()
        gradient = vectors[kernel.XY] - gram @ vectors[kernel.RELAXED]
        assert_allclose(vectors[kernel.GRADIENT], gradient, atol=1e-10 * np.linalg.norm(y))
        widths_at_fits.add(stack.counts[level, kernel.FITTED_AT])

    check_each_node(monkeypatch, check)
    best_subset_path(X, y, n_best=20, time_limit=None)
    assert min(widths_at_fits) < P  # so a node below the root has found its own


def test_a_call_that_fills_a_large_pool_is_short(monkeypatch):
    X, y, _ = problem("noise", 0)
    advance, offers = KernelRun.advance, []

    def briefly(run, pool, budget):
        before = pool.rows[:, kernel.COUNT].sum()
        outcome = advance(run, pool, 30_000)
        offers.append(pool.rows[:, kernel.COUNT].sum() - before)
        return outcome

    monkeypatch.setattr(KernelRun, "advance", briefly)
    assert len(best_subset_path(X, y, n_best=10**7, time_limit=None)) == 2**P
    assert max(offers) < 400
