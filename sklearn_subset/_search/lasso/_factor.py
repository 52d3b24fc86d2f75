"""The Cholesky factor of the Hessian, updated as groups enter and leave."""

import numpy as np

from ..._jit import helper, kernel, merged
from ..._models._vectors import FourRows, add_four, dot, four_dots
from ..._typing import Floats, Ints
from ._arrays import (
    COEF,
    COLUMN,
    N_FACTORED,
    N_PAIRS,
    RIGHT,
    UNIT,
    Curvature,
    State,
    Target,
    length_of,
    penalties_of,
    span_of,
)

_STIFFEST = 2.0  # the most curvature across a group that is factored, as a multiple of its own


@merged
def _four_rows(factor: Floats, start: int) -> FourRows:
    """Return four rows, to the right of their block on the diagonal."""
    end = start + 4
    a, b = factor[start, end:], factor[start + 1, end:]
    c, d = factor[start + 2, end:], factor[start + 3, end:]
    return a, b, c, d


@helper
def solve_lower(factor: Floats, vector: Floats) -> None:
    """Solve with the factor's transpose, four rows at a time."""
    size = len(vector)
    if len(factor) < factor.shape[1]:  # only the diagonal
        for i in range(size):
            vector[i] /= factor[0, i]
        return
    for start in range(0, size, 4):
        end = min(start + 4, size)
        for i in range(start, end):
            vector[i] /= factor[i, i]
            for j in range(i + 1, end):
                vector[j] -= vector[i] * factor[i, j]
        if end < size:
            factors = -vector[start], -vector[start + 1], -vector[start + 2], -vector[start + 3]
            add_four(vector[end:], factors, _four_rows(factor, start))


@helper
def solve_upper(factor: Floats, vector: Floats) -> None:
    size = len(vector)
    if len(factor) < factor.shape[1]:  # only the diagonal
        for i in range(size):
            vector[i] /= factor[0, i]
        return
    for start in range((size - 1) // 4 * 4, -1, -4):
        end = min(start + 4, size)
        if end < size:
            products = four_dots(_four_rows(factor, start), vector[end:])
            for i in range(4):
                vector[start + i] -= products[i]
        for i in range(end - 1, start - 1, -1):
            for j in range(i + 1, end):
                vector[i] -= factor[i, j] * vector[j]
            vector[i] /= factor[i, i]


@helper
def _enlist(target: Target, state: State, curvature: Curvature, g: int) -> None:
    """Give a group the next rows of the factor, and settle the curvature across its direction."""
    first, last = span_of(state.starts, g)
    own, count = 0.0, state.counts[N_FACTORED]
    for u in range(first, last):
        place = curvature.place[u]
        own += curvature.hessian[0 if curvature.is_diagonal else place, place] / (last - first)
        curvature.order[count + u - first] = u
    l1, size = penalties_of(target, g)[0], length_of(state.vectors[COEF], first, last)
    curvature.across[g, 0] = max(own, 1e-150)
    curvature.across[g, 1] = min(l1 / max(size, 1e-150), _STIFFEST * own)
    curvature.is_factored[g], state.counts[N_FACTORED] = True, count + last - first


@helper
def _write_row(target: Target, state: State, curvature: Curvature, row: int, out: Floats) -> None:
    """Write a row of the matrix that is factored, up to its diagonal, or only that."""
    order, place, unit = curvature.order, curvature.place, state.vectors[UNIT]
    u = order[row]
    g = state.group[u]
    own, across = curvature.across[g, 0], curvature.across[g, 1]
    source = curvature.hessian[0 if curvature.is_diagonal else place[u]]
    start = row if curvature.is_diagonal else 0
    for i in range(start, row + 1):
        out[i] = source[place[order[i]]]
    first = span_of(state.starts, g)[0]
    for i in range(max(row - (u - first), start), row + 1):
        out[i] += across * ((i == row) - unit[u] * unit[order[i]])
    out[row] += penalties_of(target, g)[1] + curvature.damping * max(own, curvature.usual)


@kernel
def write_matrix(
    target: Target, state: State, curvature: Curvature, groups: Ints, out: Floats
) -> None:
    """Start a factor with some groups, and write the lower triangle of what it must factorise."""
    state.counts[N_FACTORED] = state.counts[N_PAIRS] = 0
    for g in groups:
        _enlist(target, state, curvature, g)
    for row in range(state.counts[N_FACTORED]):
        _write_row(target, state, curvature, row, out[min(row, len(out) - 1)])


@helper
def append_group(target: Target, state: State, curvature: Curvature, g: int) -> None:
    start, factor, column = state.counts[N_FACTORED], curvature.factor, curvature.vectors[COLUMN]
    _enlist(target, state, curvature, g)
    for row in range(start, state.counts[N_FACTORED]):
        _write_row(target, state, curvature, row, column)
        if curvature.is_diagonal:
            factor[0, row] = np.sqrt(column[row])
            continue
        solve_lower(curvature.factor, column[:row])
        for i in range(row):
            factor[i, row] = column[i]
        least = curvature.damping * max(curvature.across[g, 0], curvature.usual)
        factor[row, row] = np.sqrt(max(column[row] - dot(column[:row], column[:row]), least))


@helper
def delete_group(state: State, curvature: Curvature, row: int) -> None:
    """Take out the group that starts at a row, with its part of RIGHT."""
    factor, order, right = curvature.factor, curvature.order, curvature.vectors[RIGHT]
    g = state.group[order[row]]
    first, last = span_of(state.starts, g)
    width = last - first
    size = state.counts[N_FACTORED] = state.counts[N_FACTORED] - width
    curvature.is_factored[g], state.counts[N_PAIRS] = False, 0
    for i in range(row, size):
        order[i], right[i] = order[i + width], right[i + width]
    for i in range(min(size + width, len(factor))):
        rest = factor[i, max(row, i - width) : size + width]
        for j in range(len(rest) - width):
            rest[j] = rest[j + width]
    for i in range(row, 0 if curvature.is_diagonal else size):
        for below in range(i + 1, i + width + 1):  # rotations clear what is under the diagonal
            upper, lower = factor[i, i:size], factor[below, i:size]
            length = np.hypot(upper[0], lower[0])
            cosine, sine = upper[0] / length, lower[0] / length
            for j in range(len(upper) if length else 0):
                a, b = upper[j], lower[j]
                upper[j], lower[j] = cosine * a + sine * b, cosine * b - sine * a
