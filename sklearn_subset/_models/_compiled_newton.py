"""Newton's method in compiled code, for the losses that have a canonical form.

Each step gives a lower bound on the deviance by duality, so a caller that only compares it with a
ceiling can stop early. doc/theory.rst derives the bound. There are n rows and M columns, of which
a model lists m.
"""

from typing import NamedTuple

import numpy as np

from .._families._loss import Canonical
from .._jit import helper, inlined, kernel
from .._tolerances import EPS, NEGLIGIBLE, TRUSTED_SHARE
from .._typing import Floats, Ints
from ._vectors import add_multiple, copy, dot

# The rows of Workspace.rows: the predictor, a step's effect on it, and the point being tried; and
# there, the score, the curvature, half the deviance, and the share of the curvature that is lost
# as the predictor falls.
ETA, SHIFT, TRIAL, SCORE, CURVATURE, LOSS, DOWNWARD, N_ROWS = range(8)
GRADIENT, STEP, N_VECTORS = range(3)  # the rows of Workspace.vectors
# The entries of Workspace.sums: a bound on the least deviance, a guess at it, and the work done.
LOWER, ESTIMATE, WORK, N_SUMS = range(4)

NEGLIGIBLE_SHARE = 1e-4  # of the mean row's deviance: a usual value for Stop.negligible
_CHUNK = 1024  # rows at a time, so that the Hessian's columns stay in the cache
_MAX_STEPS, _MAX_HALVINGS = 40, 30
_LEAST_PIVOT = 1e-10  # of a column's curvature; with less it is left out, if the rest span it
_HIGHEST = 700.0  # exponent: more would overflow
_LOG_2 = float(np.log(2))
_EXP_SERIES = tuple(1 / np.cumprod([1.0, *range(1, 13)])[::-1])
_LOG_SERIES = tuple(2 / np.arange(33.0, 0, -2))

Four = tuple[float, float, float, float]


class Workspace(NamedTuple):
    rows: Floats  # (N_ROWS, n)
    weighted: Floats  # (4, _CHUNK)
    factor: Floats  # (M, M), padded: the lower Cholesky factor. A column that is left out is all 0.
    vectors: Floats  # (N_VECTORS, M)
    sums: Floats  # (N_SUMS,)


class Stop(NamedTuple):
    """When to stop: at a bound that reaches the ceiling, or a step that would gain too little."""

    ceiling: float
    least_gain: float
    share: float  # of the room under the ceiling, which is added to the least gain
    negligible: float  # a row with less score and curvature is bounded by 0


def make_workspace(n_columns: int, n_rows: int) -> Workspace:
    return Workspace(
        np.empty((N_ROWS, n_rows)),
        np.empty((4, _CHUNK)),
        np.empty((n_columns + 3, n_columns + 6)),
        np.empty((N_VECTORS, n_columns + 3)),
        np.zeros(N_SUMS),
    )


# The library's exp and log1p take one value at a time. These vectorise, and are five times faster.


@inlined
def _horner(x: float, series: tuple[float, ...], at: int, total: float) -> float:
    """Add four more terms to a polynomial. A loop here would keep the caller's from vectorising."""
    total = (total * x + series[at]) * x + series[at + 1]
    return (total * x + series[at + 2]) * x + series[at + 3]


@inlined
def quick_exp(x: float) -> float:
    x = min(max(x, -_HIGHEST), _HIGHEST)
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    rest = x - twos * _LOG_2
    total = _horner(rest, _EXP_SERIES, 1, _EXP_SERIES[0])
    total = _horner(rest, _EXP_SERIES, 9, _horner(rest, _EXP_SERIES, 5, total))
    return total * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@inlined
def _log1p(x: float) -> float:
    """For x from 0 to 1."""
    ratio = x / (2 + x)
    square = ratio * ratio
    total = _horner(square, _LOG_SERIES, 5, _horner(square, _LOG_SERIES, 1, _LOG_SERIES[0]))
    return ratio * _horner(square, _LOG_SERIES, 13, _horner(square, _LOG_SERIES, 9, total))


@helper
def evaluate(loss: Canonical, work: Workspace) -> float:
    """Fill in the rows at TRIAL, and return the deviance."""
    rows, scale, target, constant = work.rows, loss.scale, loss.target, loss.constant
    eta, curvature, downward, own = rows[TRIAL], rows[CURVATURE], rows[DOWNWARD], rows[LOSS]
    if loss.is_logistic:
        for i in range(len(eta)):
            own[i] = quick_exp(-abs(eta[i]))
        for i in range(len(eta)):
            likelier = 1 / (1 + own[i])
            curvature[i] = scale[i] * own[i] * likelier * likelier
            downward[i] = own[i] * likelier if eta[i] > 0 else likelier
        for i in range(len(eta)):
            own[i] = scale[i] * (max(eta[i], 0.0) + _log1p(own[i]))
    else:
        for i in range(len(eta)):
            own[i] = scale[i] * quick_exp(eta[i])
        for i in range(len(eta)):
            curvature[i], downward[i] = own[i], 1.0
    total, score = 0.0, rows[SCORE]
    for i in range(len(eta)):
        score[i] = target[i] - (scale[i] * (1 - downward[i]) if loss.is_logistic else curvature[i])
    for i in range(len(eta)):
        own[i] += constant[i] - target[i] * eta[i]
        total += own[i]
    work.sums[WORK] += 2 * len(eta) + 300
    return 2 * total


@helper
def _combine(matrix: Floats, columns: Ints, amounts: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for at in range(0, len(columns) - 1, 2):  # two at a time share the loads and stores
        a, b, of_a, of_b = (
            matrix[columns[at]],
            matrix[columns[at + 1]],
            amounts[at],
            amounts[at + 1],
        )
        for i in range(len(out)):
            out[i] += of_a * a[i] + of_b * b[i]
    if len(columns) % 2:
        add_multiple(out, amounts[len(columns) - 1], matrix[columns[-1]])


@helper
def _set_aside(work: Workspace, negligible: float) -> float:
    """Leave out the rows that have all but vanished, and return their deviance."""
    score, curvature, own, total = work.rows[SCORE], work.rows[CURVATURE], work.rows[LOSS], 0.0
    for i in range(len(score)):
        is_kept = max(abs(score[i]), curvature[i]) >= negligible
        total += 0.0 if is_kept else own[i]
        score[i], curvature[i] = score[i] * is_kept, curvature[i] * is_kept
    return 2 * total


@inlined
def _add_products(sums: Four, x: float, others: Four) -> Four:
    a, b, c, d = others
    return sums[0] + x * a, sums[1] + x * b, sums[2] + x * c, sums[3] + x * d


@helper
def _add_block(left: Floats, right: tuple[Floats, ...], out: Floats, at: int) -> None:
    """Add the products of four rows with four others. BLAS is far slower on so few long rows."""
    a, b, c, d = right
    first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
    for i in range(len(a)):
        values = a[i], b[i], c[i], d[i]
        first, second = (
            _add_products(first, left[0, i], values),
            _add_products(second, left[1, i], values),
        )
        third, fourth = (
            _add_products(third, left[2, i], values),
            _add_products(fourth, left[3, i], values),
        )
    for row, sums in enumerate((first, second, third, fourth)):
        for column, total in enumerate(sums):
            out[row, at + column] += total


@helper
def _find_hessian(matrix: Floats, columns: Ints, work: Workspace) -> None:
    """Put the gradient, and the Hessian's lower triangle, in their places."""
    m, n, hessian, gradient = len(columns), matrix.shape[1], work.factor, work.vectors[GRADIENT]
    for a in range(m + 3):
        gradient[a] = 0.0
        for b in range(a + 4):
            hessian[a, b] = 0.0
    for first in range(0, n, _CHUNK):
        rows = slice(first, first + _CHUNK)
        curvature, score = work.rows[CURVATURE][rows], work.rows[SCORE][rows]
        for top in range(0, m, 4):
            for a in range(4):  # past the last column, that one is repeated
                column, weighted = matrix[columns[min(top + a, m - 1)]][rows], work.weighted[a]
                total = 0.0
                for i in range(len(column)):
                    weighted[i] = column[i] * curvature[i]
                    total += column[i] * score[i]
                gradient[top + a] += total
            for at in range(0, top + 1, 4):
                right = (
                    matrix[columns[at]][rows],
                    matrix[columns[min(at + 1, m - 1)]][rows],
                    matrix[columns[min(at + 2, m - 1)]][rows],
                    matrix[columns[min(at + 3, m - 1)]][rows],
                )
                _add_block(work.weighted, right, hessian[top:], at)
    work.sums[WORK] += m * (n * (m + 25) / 80 + m * m / 20) + 500


@helper
def factorise(matrix: Floats, m: int, least_pivot: float) -> int:
    """Turn a lower triangle into its Cholesky factor, with 0 for a small pivot. Return the rank."""
    rank = 0
    for a in range(m):
        row = matrix[a]
        for b in range(a):
            rest = row[b] - dot(row[:b], matrix[b])
            row[b] = rest / matrix[b, b] if matrix[b, b] > 0 else 0.0
        pivot = row[a] - dot(row[:a], row)
        row[a] = np.sqrt(pivot) if pivot > least_pivot * row[a] else 0.0
        rank += row[a] > 0
    return rank


@helper
def solve_lower(factor: Floats, vector: Floats) -> None:
    for a in range(len(vector)):
        rest = vector[a] - dot(vector[:a], factor[a])
        vector[a] = rest / factor[a, a] if factor[a, a] > 0 else 0.0


@helper
def _solve_upper(factor: Floats, vector: Floats) -> None:
    for a in range(len(vector) - 1, -1, -1):
        vector[a] = vector[a] / factor[a, a] if factor[a, a] > 0 else 0.0
        add_multiple(vector[:a], -vector[a], factor[a])


@helper
def _spans_the_rest(matrix: Floats, columns: Ints, work: Workspace) -> bool:
    """Whether each column that was left out depends on the others, in the rows that count."""
    factor, shares, fitted = work.factor, work.vectors[GRADIENT], work.rows[TRIAL]
    curvature = work.rows[CURVATURE]
    for a in range(len(columns)):
        if factor[a, a] == 0:
            copy(shares[:a], factor[a])
            _solve_upper(factor, shares[:a])
            _combine(matrix, columns[:a], shares, fitted)
            column, n_astray = matrix[columns[a]], 0
            for i in range(len(column)):
                n_astray += (curvature[i] > 0) & (not abs(column[i] - fitted[i]) <= NEGLIGIBLE)
            if n_astray:
                return False
    return True


@helper
def _dual_cost(work: Workspace) -> float:
    """Bound what the dual point of the step in SHIFT loses: infinitely much if infeasible."""
    shift, curvature, downward = work.rows[SHIFT], work.rows[CURVATURE], work.rows[DOWNWARD]
    total, n_infeasible = 0.0, 0
    for i in range(len(shift)):
        used = max(-shift[i] * downward[i], shift[i] * (1 - downward[i]))
        total += curvature[i] * shift[i] * shift[i] * (1 + used * (1 + 2 * used) / 3)
        n_infeasible += (used > 1) & (curvature[i] > 0)
    return np.inf if n_infeasible else total


@helper
def _try(loss: Canonical, work: Workspace, length: float) -> float:
    eta, shift, trial = work.rows[ETA], work.rows[SHIFT], work.rows[TRIAL]
    for i in range(len(eta)):
        trial[i] = eta[i] + length * shift[i]
    return evaluate(loss, work)


@helper
def _start(
    matrix: Floats, loss: Canonical, columns: Ints, coef: Floats, work: Workspace, usual: float
) -> float:
    """Go to `coef` or, while its deviance is unusually high and that helps, part of the way."""
    copy(work.rows[ETA], loss.offset)
    _combine(matrix, columns, coef, work.rows[SHIFT])
    length, deviance = 1.0, _try(loss, work, 1.0)
    while not deviance <= usual and length > 1e-9:
        shorter = _try(loss, work, length / 3)
        if shorter >= deviance:
            deviance = _try(loss, work, length)
            break
        length, deviance = length / 3, shorter
    for a in range(len(coef)):
        coef[a] *= length
    return deviance


@kernel
def descend(
    matrix: Floats, loss: Canonical, columns: Ints, coef: Floats, work: Workspace, stop: Stop
) -> None:
    """Improve a model's coefficients. The workspace gets its last factor, LOWER and ESTIMATE."""
    m, sums = len(columns), work.sums
    step, sums[LOWER] = work.vectors[STEP, :m], 0.0
    deviance = _start(matrix, loss, columns, coef, work, 1.5 * stop.ceiling)
    for _ in range(_MAX_STEPS):
        copy(work.rows[ETA], work.rows[TRIAL])
        kept = deviance - _set_aside(work, stop.negligible)
        _find_hessian(matrix, columns, work)
        rank = factorise(work.factor, m, _LEAST_PIVOT)
        copy(step, work.vectors[GRADIENT])
        solve_lower(work.factor, step)
        gain = dot(step, step)
        _solve_upper(work.factor, step)
        _combine(matrix, columns, step, work.rows[SHIFT])
        cost = _dual_cost(work)
        lower = kept - cost / TRUSTED_SHARE - 100 * EPS * (loss.magnitude + deviance)
        room = max(stop.ceiling - deviance, 0.0)
        is_spent = not gain > stop.least_gain + (stop.share * room if stop.share else 0.0)
        if lower > sums[LOWER] and (is_spent or lower >= stop.ceiling):
            is_sound = rank == m or _spans_the_rest(matrix, columns, work)
            sums[LOWER] = lower if is_sound else 0.0
        sums[ESTIMATE] = deviance - gain
        if is_spent or lower >= stop.ceiling:
            add_multiple(coef, 1.0 if cost < 2 * gain else 0.0, step)
            return
        length, before = 1.0, deviance
        for _ in range(_MAX_HALVINGS):
            deviance = _try(loss, work, length)
            if deviance < before - 0.1 * length * gain:
                break
            length /= 3
        if not deviance < before:
            return
        add_multiple(coef, length, step)
