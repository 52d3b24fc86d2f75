"""Moves of many columns at once, for data in cross-product form. Here LAPACK beats the kernels."""

import numpy as np
from scipy import linalg

from .._typing import Floats, Ints
from ._updates import PEAK_INFLATION, RANK, RSS, Source, State


def enter_block(source: Source, state: State, columns: Ints) -> None:
    """Add independent columns, as the kernel would one by one. There must be rows for them."""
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


def factorise_block(source: Source, columns: Ints) -> Floats:
    """Return the lower Cholesky factor of some columns' cross-products."""
    block = source.gram[np.ix_(columns, columns)].T
    return linalg.cholesky(block, lower=True, overwrite_a=True, check_finite=False)


def gain_of_block(state: State, columns: Ints, root: Floats) -> float:
    """Return the fall in RSS if columns entered a far smaller model, by Woodbury's identity."""
    known = np.vstack([state.value[columns], state.rows[: state.counts[RANK], columns]])
    whitened = linalg.solve_triangular(root, known.T, lower=True, check_finite=False)
    values, loadings = whitened[:, 0], whitened[:, 1:]
    shared = values @ loadings
    left = np.eye(len(shared)) - loadings.T @ loadings
    return float(values @ values + shared @ np.linalg.solve(left, shared))


def explained_by(source: Source, columns: Ints) -> float:
    """Return the share of the total sum of squares that some columns explain on their own."""
    products = source.xy[columns]
    return float(products @ np.linalg.solve(source.gram[np.ix_(columns, columns)], products))
