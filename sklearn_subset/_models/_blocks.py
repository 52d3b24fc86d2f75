"""Moves of many columns at once, where LAPACK beats the kernels."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._tolerances import ROUNDING
from .._typing import Floats, Ints
from ._updates import PEAK_INFLATION, RANK, RSS, Source, State

_CLEAR_PIVOT = 1e-3  # a squared residual length, for columns no longer than 1


def enter_block(source: Source, state: State, columns: Ints) -> None:
    """Add columns by `gram`, as the kernel would one by one. There must be rows for them."""
    rank, width = state.counts[RANK], len(columns)
    old, new = state.rows[:rank], state.rows[rank : rank + width]
    products = source.gram[columns, :-1] * ~state.active - old[:, columns].T @ old
    root = linalg.cholesky(products[:, columns], lower=True, check_finite=False)
    inverse = linalg.solve_triangular(root, np.eye(width), lower=True, check_finite=False)
    np.matmul(inverse, products, out=new)
    old[:, columns], new[:, columns] = 0, inverse
    along = state.projection[rank : rank + width, 0] = inverse @ state.value[columns]

    state.active[columns] = True
    state.value[columns] = state.norm[columns] = state.peak_norm[columns] = 0
    sign = np.where(state.active, 1, -1)
    state.value[:] += sign * (along @ new)
    state.norm[:] += sign * np.einsum("ij,ij->j", new, new)
    np.maximum(state.peak_norm, state.norm, out=state.peak_norm)
    state.counts[RANK] += width
    state.sums[RSS] -= along @ along
    state.sums[PEAK_INFLATION] = max(state.sums[PEAK_INFLATION], inverse.diagonal().max() ** 2)


def are_disjoint(source: Source, columns: Ints, means: Floats) -> bool:
    """Whether no row has two of some columns, as with dummies. `means` is what centring took."""
    probe = np.zeros(len(source.gram))
    own = probe[columns] = np.random.default_rng(0).random(len(columns))
    beside_diagonal = (source.gram @ probe)[columns] + means * (means @ own) - (1 + means**2) * own
    return bool(np.abs(beside_diagonal).max() < ROUNDING * (1 + means @ means))


def gain_of_dummies(state: State, columns: Ints, means: Floats) -> float:
    """Return the fall in RSS if disjoint columns entered, by Woodbury's identity."""
    lengths = np.sqrt(1 + means**2)
    values = state.value[columns] / lengths
    loadings = np.vstack([means, state.rows[: state.counts[RANK], columns]]) / lengths
    shared, left = loadings @ values, np.eye(len(loadings)) - loadings @ loadings.T
    return float(values @ values + shared @ np.linalg.solve(left, shared))


def explained_by(source: Source, columns: Ints) -> float:
    """Return the share of the total sum of squares that some columns explain on their own."""
    products = source.xy[columns]
    return float(products @ np.linalg.solve(source.gram[np.ix_(columns, columns)], products))


def split_off_clear_span(block: Floats) -> tuple[Floats, Floats]:
    """Return a basis of the clearly independent columns, and what it leaves of the others.

    Cross-products find it ten times as fast as a singular value decomposition.
    """
    products = block.T @ block
    if products.diagonal().max() <= _CLEAR_PIVOT:  # LAPACK takes the first pivot whatever its size
        return block[:, :0], block
    root, order, rank, _ = lapack.dpstrf(products, tol=_CLEAR_PIVOT)
    clear, rest = block[:, order[:rank] - 1], block[:, order[rank:] - 1]
    basis = linalg.solve_triangular(root[:rank, :rank], clear.T, trans="T", check_finite=False).T
    for _ in range(2):
        rest -= basis @ (basis.T @ rest)
    return basis, rest
