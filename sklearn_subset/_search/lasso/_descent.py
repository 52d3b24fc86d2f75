"""The kernel of the lasso's solver: quasi-Newton steps on the groups that are not 0.

It minimises half of a deviance plus, for each group of coefficients b, l1 |b| + l2 |b|² / 2.
It knows the deviance only by its score, which `advance` returns to ask for unless it has a formula,
and by a Hessian from some earlier point, which only steers.
doc/theory.rst describes the method.

There are n rows, p columns and then the intercept's, G groups, and K linear predictors. The
coefficient of column j in predictor k is number j K + k, of U. A working set has w of them.
"""

from typing import NamedTuple

import numpy as np

from ..._jit import helper, inlined, kernel
from ..._models._vectors import add_multiple, dot
from ..._tolerances import EPS
from ..._typing import Floats, Ints, Mask
from ._scores import UNKNOWN, Formula, find_score

# What `advance` returns. It wants the score at State.trial, or a new Curvature, or only to let
# Ctrl-C through; or it has ended.
NEEDS_SCORE, NEEDS_CURVATURE, PAUSED, STALLED, SOLVED = range(5)
# Why it is called: with the score at State.eta, for new penalties, with the score that it asked
# for at a guess or at a step, with a new Curvature, or after a pause in one of the three parts
# of planning a step.
PLACED, RETARGETED, GUESSED, STEPPED, REFRESHED, DISMISSING, ADMITTING, AIMING = range(8)
# The entries of State.counts: that phase; the lengths of State.surveyed, State.moving and
# Curvature.order; the pairs in memory; the steps to this solution; and the scores that a fresh
# Curvature could have saved.
PHASE, N_SURVEYED, N_MOVING, N_FACTORED, N_PAIRS, N_STEPS, N_WASTED = range(7)
# Then the guesses so far, and the values that this call may yet touch.
N_GUESSES, BUDGET, N_COUNTS = range(7, 10)
# The entries of State.sums: the share of the step being tried, and the factor on the inverse of
# the Hessian.
LENGTH, SCALE, N_SUMS = range(3)
# The entries of Target.scalars: the factor on both penalties; that on the tolerances, and their
# floor; and how far to continue the move from the last solution.
LEVEL, PRECISION, FLOOR, STRETCH, N_SCALARS = range(5)
# The rows of Curvature.vectors, which go in the order of the factor.
RIGHT, SOLUTION, LAST_RIGHT, COLUMN, N_VECTORS = range(5)
OUTSIDE = -1

MEMORY = 12
_FREE_STEPS = 3  # for one solution: no fresher Hessian would save any of these
_SUFFICIENT = 1e-3  # the share of the promised fall that a step must deliver
_NEAR = 0.85  # of its penalty: a group with a weaker pull is not looked at after a guess
_SHORTEST = 1e-14
_FRESH_GUESS = 8  # one in so many is made from the columns, or the predictors' rounding would grow
_WORK_PER_SCORE = 100_000  # besides its passes, so that even a tiny problem pauses
_STIFFEST = 2.0  # the most curvature across a group that is factored, as a multiple of its own


class Table(NamedTuple):
    """Column j stands for its stored values less `shift[j] * constant`. Either form is empty."""

    dense: Floats  # (p, n)
    heights: Ints  # (p,): from this row on, a dense column is 0
    data: Floats  # with the next two, a CSR matrix of that shape
    indices: Ints
    indptr: Ints
    constant: Floats  # (n,)
    shift: Floats  # (p + 1,): the intercept stores nothing, and has a shift of -1
    inverse_weight: Floats  # (n,)
    starts: Ints  # (G + 1,): group g has the columns from starts[g] to starts[g + 1]
    group: Ints  # (p + 1,)
    whitening: Floats  # a square matrix for each group: its rows combine the group's columns
    whitening_starts: Ints  # (G + 1,)
    reach: Floats  # (G,): the most that a group's pull changes when the score moves by 1
    smooth_range: float  # a shift of a predictor over which the deviance is about a parabola


class Target(NamedTuple):
    l1: Floats  # (G,): 0 for a group that is free, and infinite for one that is barred
    l2: Floats
    tolerance: Floats  # (G,)
    scalars: Floats  # (N_SCALARS,)


class State(NamedTuple):
    vectors: Floats  # (N_ROWS, U)
    predictors: Floats  # (N_PREDICTORS, K, n)
    strength: Floats  # (G,): the length of the pull at CHECKED, within `slack`
    slack: Floats
    is_in: Mask  # (G,): whether the group is not 0, or is free
    surveyed: Ints  # (G + 1,): the groups whose pull is known, in order
    moving: Ints  # (G,): the groups in the step or, before it, those waiting to enter
    columns: Ints  # (p + 1,), scratch
    counts: Ints  # (N_COUNTS,)
    sums: Floats  # (N_SUMS,)


# The rows of State.vectors: the coefficients, and those of the last solution; minus the gradient
# of the objective; each group's direction; the step; and amounts of the stored columns.
COEF, LAST_COEF, RESIDUAL, UNIT, STEP, RAW, N_ROWS = range(7)
# The rows of State.predictors: the point and its score, the step's effect, the point being tried,
# the last score at which every group was checked, and the last solution.
ETA, SCORE, SHIFT, TRIAL, CHECKED, LAST_ETA, N_PREDICTORS = range(7)


class Curvature(NamedTuple):
    """A Hessian for the working set, and the Cholesky factor of its part that is in use."""

    hessian: Floats  # (w, w), or (1, w) if only its diagonal is known
    factor: Floats  # the same shape: the upper triangle, with the penalty's curvature
    place: Ints  # (U,): the row in `hessian`, or OUTSIDE
    order: Ints  # (w,): the coefficient in each row of `factor`, group by group
    is_factored: Mask  # (G,)
    across: Floats  # (G, 2): a group's own mean curvature, and the penalty's in `factor`
    vectors: Floats  # (N_VECTORS, w)
    memory: Floats  # (2, MEMORY, w): the last steps, and the falls in the residual over them
    shares: Floats  # (2, MEMORY)
    damping: float  # the share that is added to the diagonal
    usual: float  # a column's curvature. That of a flatter one may be rounding, so this damps it.
    patience: int  # the scores that a new Hessian costs as much as


@helper
def _fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@helper
def _copy(target: Floats, source: Floats) -> None:
    for k in range(target.shape[0]):
        for i in range(target.shape[1]):
            target[k, i] = source[k, i]


@helper
def _length(vector: Floats, first: int, last: int) -> float:
    if last == first + 1:
        return abs(vector[first])
    total = 0.0
    for i in range(first, last):
        total += vector[i] * vector[i]
    return np.sqrt(total)


# Passes over the table. Four columns at a time share the loads of the other vector.


@helper
def _list_columns(table: Table, groups: Ints, out: Ints) -> int:
    """List the stored columns of some groups, and return how many they are."""
    count = 0
    for g in groups:
        for j in range(table.starts[g], min(table.starts[g + 1], len(table.shift) - 1)):
            out[count] = j
            count += 1
    return count


@helper
def _height(table: Table, columns: Ints, at: int) -> int:
    """Return the rows that matter to four columns."""
    heights = table.heights
    first = max(heights[columns[at]], heights[columns[at + 1]])
    return max(first, max(heights[columns[at + 2]], heights[columns[at + 3]]))


@helper
def _multiply(table: Table, columns: Ints, vectors: Floats, out: Floats) -> None:
    """Put the products of stored columns with K vectors at their coefficients' places."""
    dense, n_vectors = table.dense, len(vectors)
    n_blocked = len(columns) // 4 * 4 if dense.size else 0
    for at in range(0, n_blocked, 4):
        a, b = dense[columns[at]], dense[columns[at + 1]]
        c, d = dense[columns[at + 2]], dense[columns[at + 3]]
        for k in range(n_vectors):
            vector = vectors[k, : _height(table, columns, at)]
            with_a = with_b = with_c = with_d = 0.0
            for i in range(len(vector)):
                with_a += a[i] * vector[i]
                with_b += b[i] * vector[i]
                with_c += c[i] * vector[i]
                with_d += d[i] * vector[i]
            out[columns[at] * n_vectors + k] = with_a
            out[columns[at + 1] * n_vectors + k] = with_b
            out[columns[at + 2] * n_vectors + k] = with_c
            out[columns[at + 3] * n_vectors + k] = with_d
    for j in columns[n_blocked:]:
        for k in range(n_vectors):
            total = dot(dense[j], vectors[k]) if dense.size else 0.0
            if not dense.size:
                for entry in range(table.indptr[j], table.indptr[j + 1]):
                    total += table.data[entry] * vectors[k, table.indices[entry]]
            out[j * n_vectors + k] = total


@helper
def _combine(table: Table, columns: Ints, amounts: Floats, out: Floats) -> None:
    """Add amounts of stored columns to K vectors: `_multiply` transposed."""
    dense, n_vectors = table.dense, len(out)
    n_blocked = len(columns) // 4 * 4 if dense.size else 0
    for at in range(n_blocked - 4, -1, -4):  # backwards, to start with what is still in the cache
        a, b = dense[columns[at]], dense[columns[at + 1]]
        c, d = dense[columns[at + 2]], dense[columns[at + 3]]
        for k in range(n_vectors):
            vector = out[k, : _height(table, columns, at)]
            of_a = amounts[columns[at] * n_vectors + k]
            of_b = amounts[columns[at + 1] * n_vectors + k]
            of_c = amounts[columns[at + 2] * n_vectors + k]
            of_d = amounts[columns[at + 3] * n_vectors + k]
            for i in range(len(vector)):
                vector[i] += of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
    for j in columns[n_blocked:]:
        for k in range(n_vectors):
            amount = amounts[j * n_vectors + k]
            if dense.size:
                add_multiple(out[k], amount, dense[j])
            else:
                for entry in range(table.indptr[j], table.indptr[j + 1]):
                    out[k, table.indices[entry]] += amount * table.data[entry]


@helper
def _find_pulls(table: Table, state: State, groups: Ints) -> None:
    """Put minus the deviance's gradient for some groups into RESIDUAL."""
    score, raw, pull = state.predictors[SCORE], state.vectors[RAW], state.vectors[RESIDUAL]
    n_classes, starts, whitening = len(score), table.starts, table.whitening
    n_columns = _list_columns(table, groups, state.columns)
    _multiply(table, state.columns[:n_columns], score, raw)
    state.counts[BUDGET] -= n_columns * score.size
    for k in range(n_classes):
        total = dot(table.constant, score[k])
        raw[len(raw) - n_classes + k] = 0.0
        for g in groups:
            entry = table.whitening_starts[g]
            for a in range(starts[g], starts[g + 1]):
                value = 0.0
                for b in range(starts[g], starts[g + 1]):
                    value += whitening[entry] * (raw[b * n_classes + k] - table.shift[b] * total)
                    entry += 1
                pull[a * n_classes + k] = value


@helper
def _find_shift(table: Table, state: State) -> None:
    """Put the step's effect on the linear predictors into SHIFT."""
    shift, raw, step = state.predictors[SHIFT], state.vectors[RAW], state.vectors[STEP]
    n_classes, starts, groups = len(shift), table.starts, state.moving[: state.counts[N_MOVING]]
    for k in range(n_classes):
        total = 0.0
        for g in groups:
            first, width = starts[g], starts[g + 1] - starts[g]
            entry = table.whitening_starts[g]
            for b in range(first, first + width):
                raw[b * n_classes + k] = 0.0
            for a in range(first, first + width):
                amount = step[a * n_classes + k]
                for b in range(first, first + width):
                    raw[b * n_classes + k] += table.whitening[entry] * amount
                    entry += 1
            for b in range(first, first + width):
                total -= table.shift[b] * raw[b * n_classes + k]
        row = shift[k]
        for i in range(len(row)):
            row[i] = total * table.constant[i]
    n_columns = _list_columns(table, groups, state.columns)
    _combine(table, state.columns[:n_columns], raw, shift)


@kernel
def gather(table: Table, groups: Ints, out: Floats) -> None:
    """Write out the whitened columns of some groups of a dense table, one in each row."""
    row = 0
    for g in groups:
        entry = table.whitening_starts[g]
        for _ in range(table.starts[g], table.starts[g + 1]):
            target = out[row]
            _fill(target, 0.0)
            for j in range(table.starts[g], table.starts[g + 1]):
                share, shift = table.whitening[entry], table.shift[j]
                if j == len(table.dense):
                    add_multiple(target, share, table.constant)
                else:
                    column = table.dense[j]
                    for i in range(len(target)):
                        target[i] += share * (column[i] - shift * table.constant[i])
                entry += 1
            row += 1


# The optimality conditions


@helper
def _span(table: Table, state: State, g: int) -> tuple[int, int]:
    n_classes = state.predictors.shape[1]
    return table.starts[g] * n_classes, table.starts[g + 1] * n_classes


@helper
def _penalties(target: Target, g: int) -> tuple[float, float]:
    return target.scalars[LEVEL] * target.l1[g], target.scalars[LEVEL] * target.l2[g]


@helper
def _tolerance(target: Target, g: int) -> float:
    return max(target.scalars[PRECISION] * target.tolerance[g], target.scalars[FLOOR])


@helper
def _list_suspects(table: Table, target: Target, state: State) -> int:
    """List the groups that may not be optimal at 0, and return how many they are.

    The score is a multiple of the last one checked plus a rest, which bounds every pull's change.
    """
    score, old = state.predictors[SCORE], state.predictors[CHECKED]
    inverse_weight = table.inverse_weight
    shared = own = rest = 0.0
    for k in range(len(old)):
        for i in range(len(inverse_weight)):
            shared += score[k, i] * old[k, i] * inverse_weight[i]
            own += old[k, i] * old[k, i] * inverse_weight[i]
    multiple = max(shared / own, 1e-3) if own > 0 else 1.0
    for k in range(len(old)):
        for i in range(len(inverse_weight)):
            rest += (score[k, i] - multiple * old[k, i]) ** 2 * inverse_weight[i]
            old[k, i] = score[k, i]
    rest, strength, slack = np.sqrt(rest), state.strength, state.slack
    for g in range(len(slack)):
        strength[g] *= multiple
        slack[g] = multiple * slack[g] + rest * table.reach[g]
    count, level = 0, target.scalars[LEVEL]
    for g in range(len(slack)):
        state.surveyed[count] = g
        count += strength[g] + slack[g] > level * target.l1[g]
    return count


@helper
def _list_nearest(target: Target, state: State) -> int:
    """List the groups that are in or may be about to enter."""
    count, level = 0, target.scalars[LEVEL]
    for g in range(len(state.slack)):
        if state.strength[g] > _NEAR * level * target.l1[g] or state.is_in[g]:
            state.surveyed[count] = g
            count += 1
    return count


@helper
def _survey(table: Table, target: Target, state: State, count: int, is_whole: bool) -> bool:
    """Find the residuals of the listed groups, and return whether all of them are optimal."""
    groups, state.counts[N_SURVEYED] = state.surveyed[:count], count
    _find_pulls(table, state, groups)
    coef, residual, unit = state.vectors[COEF], state.vectors[RESIDUAL], state.vectors[UNIT]
    is_optimal = True
    for g in groups:
        first, last = _span(table, state, g)
        l1, l2 = _penalties(target, g)
        size, pull = _length(coef, first, last), _length(residual, first, last)
        state.strength[g], state.is_in[g] = pull, size > 0 or l1 == 0
        state.slack[g] = np.inf if state.is_in[g] or not is_whole else 0.0
        for u in range(first, last):
            unit[u] = coef[u] / size if size > 0 else residual[u] / max(pull, 1e-300)
            residual[u] -= l1 * unit[u] + l2 * coef[u]
        violation = _length(residual, first, last) if size > 0 else pull - l1
        is_optimal &= violation <= _tolerance(target, g)
    return is_optimal


@helper
def _excess(target: Target, state: State, g: int) -> float:
    """Return how far a surveyed group is past the pull at which it enters: infinitely if in."""
    if state.is_in[g]:
        return np.inf
    return state.strength[g] - _penalties(target, g)[0] - _tolerance(target, g)


# The Cholesky factor


@helper
def _is_diagonal(curvature: Curvature) -> bool:
    return curvature.hessian.shape[0] < curvature.hessian.shape[1]


@helper
def _solve_lower(curvature: Curvature, vector: Floats) -> None:
    """Solve with the factor's transpose, four rows at a time."""
    factor, size = curvature.factor, len(vector)
    if _is_diagonal(curvature):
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
            a, b = factor[start, end:], factor[start + 1, end:]
            c, d = factor[start + 2, end:], factor[start + 3, end:]
            of_a, of_b = vector[start], vector[start + 1]
            of_c, of_d = vector[start + 2], vector[start + 3]
            rest = vector[end:]
            for j in range(len(rest)):
                rest[j] -= of_a * a[j] + of_b * b[j] + of_c * c[j] + of_d * d[j]


@helper
def _solve_upper(curvature: Curvature, vector: Floats) -> None:
    factor, size = curvature.factor, len(vector)
    if _is_diagonal(curvature):
        for i in range(size):
            vector[i] /= factor[0, i]
        return
    for start in range((size - 1) // 4 * 4, -1, -4):
        end = min(start + 4, size)
        if end < size:
            a, b = factor[start, end:], factor[start + 1, end:]
            c, d = factor[start + 2, end:], factor[start + 3, end:]
            rest = vector[end:]
            with_a = with_b = with_c = with_d = 0.0
            for j in range(len(rest)):
                with_a += a[j] * rest[j]
                with_b += b[j] * rest[j]
                with_c += c[j] * rest[j]
                with_d += d[j] * rest[j]
            vector[start] -= with_a
            vector[start + 1] -= with_b
            vector[start + 2] -= with_c
            vector[start + 3] -= with_d
        for i in range(end - 1, start - 1, -1):
            for j in range(i + 1, end):
                vector[i] -= factor[i, j] * vector[j]
            vector[i] /= factor[i, i]


@helper
def _enlist(table: Table, target: Target, state: State, curvature: Curvature, g: int) -> None:
    """Give a group the next rows of the factor, and settle the curvature across its direction."""
    first, last = _span(table, state, g)
    own, count = 0.0, state.counts[N_FACTORED]
    for u in range(first, last):
        place = curvature.place[u]
        own += curvature.hessian[0 if _is_diagonal(curvature) else place, place] / (last - first)
        curvature.order[count + u - first] = u
    l1, size = _penalties(target, g)[0], _length(state.vectors[COEF], first, last)
    curvature.across[g, 0] = max(own, 1e-150)
    curvature.across[g, 1] = min(l1 / max(size, 1e-150), _STIFFEST * own)
    curvature.is_factored[g], state.counts[N_FACTORED] = True, count + last - first


@helper
def _write_row(
    table: Table, target: Target, state: State, curvature: Curvature, row: int, out: Floats
) -> None:
    """Write a row of the matrix that is factored, up to its diagonal, or only that."""
    order, place, unit = curvature.order, curvature.place, state.vectors[UNIT]
    u = order[row]
    g = table.group[u // state.predictors.shape[1]]
    own, across = curvature.across[g, 0], curvature.across[g, 1]
    source = curvature.hessian[0 if _is_diagonal(curvature) else place[u]]
    start = row if _is_diagonal(curvature) else 0
    for i in range(start, row + 1):
        out[i] = source[place[order[i]]]
    first = _span(table, state, g)[0]
    for i in range(max(row - (u - first), start), row + 1):
        out[i] += across * ((i == row) - unit[u] * unit[order[i]])
    out[row] += _penalties(target, g)[1] + curvature.damping * max(own, curvature.usual)


@kernel
def write_matrix(
    table: Table, target: Target, state: State, curvature: Curvature, groups: Ints, out: Floats
) -> None:
    """Start a factor with some groups, and write the lower triangle of what it must factorise."""
    state.counts[N_FACTORED] = state.counts[N_PAIRS] = 0
    for g in groups:
        _enlist(table, target, state, curvature, g)
    for row in range(state.counts[N_FACTORED]):
        _write_row(table, target, state, curvature, row, out[min(row, len(out) - 1)])


@helper
def _append(table: Table, target: Target, state: State, curvature: Curvature, g: int) -> None:
    start, factor, column = state.counts[N_FACTORED], curvature.factor, curvature.vectors[COLUMN]
    _enlist(table, target, state, curvature, g)
    for row in range(start, state.counts[N_FACTORED]):
        _write_row(table, target, state, curvature, row, column)
        if _is_diagonal(curvature):
            factor[0, row] = np.sqrt(column[row])
            continue
        _solve_lower(curvature, column[:row])
        for i in range(row):
            factor[i, row] = column[i]
        least = curvature.damping * max(curvature.across[g, 0], curvature.usual)
        factor[row, row] = np.sqrt(max(column[row] - dot(column[:row], column[:row]), least))


@helper
def _delete(table: Table, state: State, curvature: Curvature, row: int) -> None:
    """Take out the group that starts at a row, with its part of RIGHT."""
    factor, order, right = curvature.factor, curvature.order, curvature.vectors[RIGHT]
    g = table.group[order[row] // state.predictors.shape[1]]
    first, last = _span(table, state, g)
    width = last - first
    size = state.counts[N_FACTORED] = state.counts[N_FACTORED] - width
    curvature.is_factored[g], state.counts[N_PAIRS] = False, 0
    for i in range(row, size):
        order[i], right[i] = order[i + width], right[i + width]
    for i in range(min(size + width, len(factor))):
        rest = factor[i, max(row, i - width) : size + width]
        for j in range(len(rest) - width):
            rest[j] = rest[j + width]
    for i in range(row, 0 if _is_diagonal(curvature) else size):
        for below in range(i + 1, i + width + 1):  # rotations clear what is under the diagonal
            upper, lower = factor[i, i:size], factor[below, i:size]
            length = np.hypot(upper[0], lower[0])
            cosine, sine = upper[0] / length, lower[0] / length
            for j in range(len(upper) if length else 0):
                a, b = upper[j], lower[j]
                upper[j], lower[j] = cosine * a + sine * b, cosine * b - sine * a


# The step


@helper
def _rescale(
    table: Table, target: Target, state: State, curvature: Curvature, vector: Floats
) -> None:
    """Correct the factor for the curvature across each group, which changes fast near 0."""
    order, unit, row = curvature.order, state.vectors[UNIT], 0
    if len(state.slack) == len(unit):  # no group has more than one coefficient
        return
    while row < len(vector):
        g = table.group[order[row] // state.predictors.shape[1]]
        first, last = _span(table, state, g)
        l1, part = _penalties(target, g)[0], vector[row : row + last - first]
        if l1 > 0:
            own, across = curvature.across[g, 0], curvature.across[g, 1]
            size = _length(state.vectors[COEF], first, last)
            share = np.sqrt((own + across) * size / (own * size + l1))
            along = dot(part, unit[first:last]) * (1 - share)
            for i in range(len(part)):
                part[i] = share * part[i] + along * unit[first + i]
        row += last - first


@helper
def _solve(table: Table, target: Target, state: State, curvature: Curvature) -> None:
    """Turn RIGHT into SOLUTION by L-BFGS, with the factor as its first Hessian."""
    size, n_pairs, shares = state.counts[N_FACTORED], state.counts[N_PAIRS], curvature.shares
    vector, steps, falls = (
        curvature.vectors[SOLUTION, :size],
        curvature.memory[0],
        curvature.memory[1],
    )
    for i in range(size):
        vector[i] = curvature.vectors[RIGHT, i]
    oldest = max(n_pairs - MEMORY, 0)
    for pair in range(n_pairs - 1, oldest - 1, -1):
        at = pair % MEMORY
        shares[1, at] = shares[0, at] * dot(vector, steps[at])
        add_multiple(vector, -shares[1, at], falls[at])
    _rescale(table, target, state, curvature, vector)
    _solve_lower(curvature, vector)
    _solve_upper(curvature, vector)
    _rescale(table, target, state, curvature, vector)
    for i in range(size):
        vector[i] *= state.sums[SCALE]
    for pair in range(oldest, n_pairs):
        at = pair % MEMORY
        add_multiple(vector, shares[1, at] - shares[0, at] * dot(vector, falls[at]), steps[at])


@helper
def _remember(state: State, curvature: Curvature) -> None:
    """Keep the step that was just taken, and what it did to the residual."""
    size, at = state.counts[N_FACTORED], state.counts[N_PAIRS] % MEMORY
    step, fall = curvature.memory[0, at, :size], curvature.memory[1, at, :size]
    before = curvature.vectors[LAST_RIGHT]
    for i in range(size):
        u = curvature.order[i]
        step[i] = state.sums[LENGTH] * state.vectors[STEP, u]
        fall[i] = before[i] - state.vectors[RESIDUAL, u]
    bend = dot(step, fall)
    if not bend > 0:
        state.counts[N_PAIRS] = 0
        return
    if not state.counts[N_PAIRS]:
        misjudged = state.sums[LENGTH] * dot(step, before) / bend
        state.sums[SCALE] *= min(max(misjudged, 0.1), 4.0)
    curvature.shares[0, at] = 1 / bend
    state.counts[N_PAIRS] += 1


@helper
def _must_pause(state: State, curvature: Curvature) -> bool:
    """Count one more pass over the factor, unless this call has done enough."""
    if state.counts[BUDGET] < 0:
        return True
    size = state.counts[N_FACTORED]
    state.counts[BUDGET] -= size * (MEMORY if _is_diagonal(curvature) else size)
    return False


@helper
def _dismiss(table: Table, target: Target, state: State, curvature: Curvature) -> bool:
    """Take the groups that will stay at 0 out of the factor. Return whether that is done."""
    n_classes, order = state.predictors.shape[1], curvature.order
    for row in range(state.counts[N_FACTORED] - 1, -1, -1):
        g = table.group[order[row] // n_classes]
        is_out = target.l1[g] == np.inf or _excess(target, state, g) <= 0
        if is_out and order[row] == table.starts[g] * n_classes:
            if _must_pause(state, curvature):
                return False
            _delete(table, state, curvature, row)
    return True


@helper
def _list_waiting(table: Table, target: Target, state: State, curvature: Curvature) -> None:
    """List the groups that the factor lacks, and that are in or would gain by entering."""
    n_waiting = 0
    for g in state.surveyed[: state.counts[N_SURVEYED]]:
        is_known = curvature.place[_span(table, state, g)[0]] != OUTSIDE
        if is_known and not curvature.is_factored[g] and _excess(target, state, g) > 0:
            state.moving[n_waiting] = g
            n_waiting += 1
    state.counts[N_MOVING] = n_waiting


@helper
def _admit(table: Table, target: Target, state: State, curvature: Curvature) -> bool:
    """Add the waiting groups to the factor, the strongest first. Return whether that is done."""
    waiting, n_waiting = state.moving, state.counts[N_MOVING]
    while True:
        best, most = 0, 0.0
        for i in range(n_waiting):  # of twins, the first
            excess = 0.0 if waiting[i] == OUTSIDE else _excess(target, state, waiting[i])
            if excess > most * (1 + 1e-9):
                best, most = i, excess
        if not most:
            return True
        if _must_pause(state, curvature):
            return False
        g, waiting[best], row = waiting[best], OUTSIDE, state.counts[N_FACTORED]
        _append(table, target, state, curvature, g)
        state.counts[N_PAIRS] = 0
        if most < np.inf and _is_redundant(table, target, state, curvature, row):
            _delete(table, state, curvature, row)


@helper
def _is_redundant(
    table: Table, target: Target, state: State, curvature: Curvature, row: int
) -> bool:
    """Whether the last group, which starts at a row, is a twin that the others would satisfy."""
    g = table.group[curvature.order[row] // state.predictors.shape[1]]
    size = state.counts[N_FACTORED]
    if _is_diagonal(curvature) or size > row + 1:
        return False
    pivot, vector = curvature.factor[row, row], curvature.vectors[SOLUTION, :size]
    if pivot * pivot > 1e3 * curvature.damping * max(curvature.across[g, 0], curvature.usual):
        return False
    for i in range(size):
        vector[i] = state.vectors[RESIDUAL, curvature.order[i]]
    _solve_lower(curvature, vector)
    left = vector[row] * pivot * state.vectors[UNIT, curvature.order[row]]
    return left <= _tolerance(target, g) / 2


@helper
def _start_step(table: Table, state: State, curvature: Curvature) -> None:
    order, right = curvature.order, curvature.vectors[RIGHT]
    n_classes, n_moving = state.predictors.shape[1], 0
    for row in range(state.counts[N_FACTORED]):
        u = order[row]
        right[row], state.vectors[STEP, u] = state.vectors[RESIDUAL, u], 0.0
        g = table.group[u // n_classes]
        if u == table.starts[g] * n_classes:
            state.moving[n_moving] = g
            n_moving += 1
    state.counts[N_MOVING] = n_moving


@helper
def _aim(table: Table, target: Target, state: State, curvature: Curvature) -> bool:
    """Minimise the quadratic model, and return whether that is done.

    A group that would pass through 0 stops there and leaves.
    """
    coef, unit, step = state.vectors[COEF], state.vectors[UNIT], state.vectors[STEP]
    order, right, solution = curvature.order, curvature.vectors[RIGHT], curvature.vectors[SOLUTION]
    n_classes, n_moving = state.predictors.shape[1], state.counts[N_MOVING]
    while True:
        if _must_pause(state, curvature):
            return False
        _solve(table, target, state, curvature)
        length, leaving, row = 1.0, OUTSIDE, 0
        for g in state.moving[:n_moving]:
            if curvature.is_factored[g]:
                first, last = _span(table, state, g)
                room = speed = 0.0
                for u in range(first, last):
                    room += unit[u] * (coef[u] + step[u])
                    speed -= unit[u] * solution[row + u - first]
                if _penalties(target, g)[0] > 0 and speed * length > max(room, 0.0):
                    length, leaving = max(room, 0.0) / speed, row
                row += last - first
        for i in range(row):
            step[order[i]] += length * solution[i]
            right[i] *= 1 - length
        if leaving == OUTSIDE:
            break
        first, last = _span(table, state, table.group[order[leaving] // n_classes])
        for u in range(first, last):
            step[u] = -coef[u]
        _delete(table, state, curvature, np.int64(leaving))
    for row in range(state.counts[N_FACTORED]):
        curvature.vectors[LAST_RIGHT, row] = state.vectors[RESIDUAL, order[row]]
    return True


@inlined
def _plan_step(table: Table, target: Target, state: State, curvature: Curvature) -> bool:
    """Go on from the present phase, and return whether the step is ready."""
    counts = state.counts
    if counts[PHASE] == DISMISSING and _dismiss(table, target, state, curvature):
        _list_waiting(table, target, state, curvature)
        counts[PHASE] = ADMITTING
    if counts[PHASE] == ADMITTING and _admit(table, target, state, curvature):
        _start_step(table, state, curvature)
        counts[PHASE] = AIMING
    if counts[PHASE] == AIMING and _aim(table, target, state, curvature):
        counts[PHASE] = STEPPED
    return counts[PHASE] == STEPPED


@helper
def _is_stopped(table: Table, target: Target, state: State, g: int) -> bool:
    """Whether continuing a group's last move would take it out of 0, or through it."""
    coef, last_coef = state.vectors[COEF], state.vectors[LAST_COEF]
    first, last = _span(table, state, g)
    agreement, has_moved = 0.0, False
    for u in range(first, last):
        agreement += coef[u] * (coef[u] + target.scalars[STRETCH] * (coef[u] - last_coef[u]))
        has_moved |= coef[u] != last_coef[u]
    return has_moved and agreement <= 0 and target.l1[g] > 0


@helper
def _plan_guess(table: Table, target: Target, state: State) -> None:
    """Continue the move from the last solution to this one, but not through 0.

    The predictors continue their own move, so only the groups that are stopped need a pass.
    """
    coef, last_coef, step = state.vectors[COEF], state.vectors[LAST_COEF], state.vectors[STEP]
    n_classes, stretch = state.predictors.shape[1], target.scalars[STRETCH]
    groups, n_groups = state.surveyed, 0
    for u in range(len(coef)):
        if coef[u] or last_coef[u]:
            groups[n_groups] = g = table.group[u // n_classes]
            n_groups += n_groups == 0 or groups[n_groups - 1] != g

    state.counts[N_GUESSES] += 1
    carried = stretch if state.counts[N_GUESSES] % _FRESH_GUESS else 0.0
    n_passed = 0
    for g in groups[:n_groups]:
        is_stopped = _is_stopped(table, target, state, g)
        if is_stopped or carried != stretch:
            first, last = _span(table, state, g)
            for u in range(first, last):
                moved = coef[u] - last_coef[u]
                step[u] = (-coef[u] if is_stopped else stretch * moved) - carried * moved
            state.moving[n_passed] = g
            n_passed += 1
    state.counts[N_MOVING] = n_passed
    _find_shift(table, state)
    for k in range(n_classes):
        shift, eta = state.predictors[SHIFT, k], state.predictors[ETA, k]
        last_eta = state.predictors[LAST_ETA, k]
        for i in range(len(eta)):
            shift[i] += carried * (eta[i] - last_eta[i])
            last_eta[i] = eta[i]

    for at in range(n_groups):
        g = state.moving[at] = groups[at]
        is_stopped = _is_stopped(table, target, state, g)
        first, last = _span(table, state, g)
        for u in range(first, last):
            step[u] = -coef[u] if is_stopped else stretch * (coef[u] - last_coef[u])
            last_coef[u] = coef[u]
    state.counts[N_MOVING] = n_groups if stretch else 0


@helper
def _try(state: State, length: float) -> None:
    state.sums[LENGTH] = length
    for k in range(state.predictors.shape[1]):
        eta, shift = state.predictors[ETA, k], state.predictors[SHIFT, k]
        trial = state.predictors[TRIAL, k]
        for i in range(len(eta)):
            trial[i] = eta[i] + length * shift[i]


@helper
def _judge(table: Table, target: Target, state: State, score: Floats) -> float:
    """Return 1 if the trial is good enough, and else the share of it to try next, or 0 if none.

    The deviance's change comes from its slopes at both ends, which keep their digits near the
    optimum. A row that moves far is charged its last slope, which by convexity is the highest.
    """
    length = state.sums[LENGTH]
    promised = excess = magnitude = 0.0
    for k in range(len(score)):
        old, shift = state.predictors[SCORE, k], state.predictors[SHIFT, k]
        for i in range(len(shift)):
            moved = length * shift[i]
            promised += old[i] * moved
            magnitude += abs(old[i] * moved)
            share = 0.5 if abs(moved) <= table.smooth_range else 1.0
            excess += share * (old[i] - score[k, i]) * moved
    coef, step = state.vectors[COEF], state.vectors[STEP]
    for g in state.moving[: state.counts[N_MOVING]]:
        first, last = _span(table, state, g)
        rise = before = after = 0.0
        for u in range(first, last):
            moved = length * step[u]
            rise += moved * (2 * coef[u] + moved)
            before += coef[u] ** 2
            after += (coef[u] + moved) ** 2
        l1, l2 = _penalties(target, g)
        promised -= rise * (l1 / max(np.sqrt(before) + np.sqrt(after), 1e-300) + l2 / 2)
    if excess <= (1 - _SUFFICIENT) * promised + 4 * EPS * magnitude:
        return 1.0
    if not promised > 0 or length < _SHORTEST:
        return 0.0
    share = promised / (2 * excess)
    return min(share, 0.7) if share > 0.1 else 0.1  # which an overflow's NaN is not


@helper
def _move(table: Table, state: State, score: Floats) -> None:
    for g in state.moving[: state.counts[N_MOVING]]:
        first, last = _span(table, state, g)
        for u in range(first, last):
            state.vectors[COEF, u] += state.sums[LENGTH] * state.vectors[STEP, u]
        state.slack[g] = np.inf
    _copy(state.predictors[ETA], state.predictors[TRIAL])
    _copy(state.predictors[SCORE], score)


@helper
def _wants_curvature(table: Table, target: Target, state: State, curvature: Curvature) -> bool:
    for g in state.surveyed[: state.counts[N_SURVEYED]]:
        is_unknown = curvature.place[_span(table, state, g)[0]] == OUTSIDE
        if is_unknown and _excess(target, state, g) > 0:
            return True
    return state.counts[N_WASTED] > curvature.patience


@inlined
def _take_turn(
    table: Table, target: Target, state: State, curvature: Curvature, score: Floats
) -> int:
    """Use what the phase says is new, and go on until something else is needed."""
    counts, phase = state.counts, state.counts[PHASE]
    if phase in (PLACED, RETARGETED):
        counts[N_PAIRS] = counts[N_MOVING] = 0
    if phase == PLACED:
        _copy(state.predictors[SCORE], score)
    elif phase == RETARGETED:
        _plan_guess(table, target, state)
    elif phase in (GUESSED, STEPPED):
        counts[N_STEPS] += 1
        counts[N_WASTED] += counts[N_STEPS] > _FREE_STEPS
        share = _judge(table, target, state, score)
        if share == 1:
            _move(table, state, score)
        elif phase == STEPPED:
            _try(state, share * state.sums[LENGTH])
            return NEEDS_SCORE if share else STALLED

    if phase == RETARGETED and counts[N_MOVING]:
        counts[PHASE] = GUESSED
    elif phase <= REFRESHED:
        # A guess is too rough to be worth checking against every group.
        is_open = phase == REFRESHED
        if phase == GUESSED:
            count = _list_nearest(target, state)
            is_open = not _survey(table, target, state, count, phase != GUESSED)
        if not is_open:
            if _survey(table, target, state, _list_suspects(table, target, state), not is_open):
                return SOLVED
            if phase == STEPPED:
                _remember(state, curvature)
        if phase != REFRESHED and _wants_curvature(table, target, state, curvature):
            return NEEDS_CURVATURE
        counts[PHASE] = DISMISSING
    if counts[PHASE] != GUESSED:
        if not _plan_step(table, target, state, curvature):
            return PAUSED
        _find_shift(table, state)
    _try(state, 1.0)
    return NEEDS_SCORE


@kernel
def advance(
    table: Table,
    formula: Formula,
    target: Target,
    state: State,
    curvature: Curvature,
    score: Floats,
) -> int:
    """Go on until the point is optimal, something is needed, or the budget is spent."""
    counts, has_formula = state.counts, formula.kind != UNKNOWN
    if has_formula and counts[PHASE] == PLACED:
        find_score(formula, state.predictors[ETA, 0], score[0])
    while counts[BUDGET] >= 0:
        status = _take_turn(table, target, state, curvature, score)
        if status != NEEDS_SCORE or not has_formula:
            return status
        find_score(formula, state.predictors[TRIAL, 0], score[0])
        counts[BUDGET] -= _WORK_PER_SCORE
    return PAUSED
