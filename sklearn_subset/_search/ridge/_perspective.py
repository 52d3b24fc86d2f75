"""The kernel of the search with a ridge: branch and bound on a working set, for one size.

Any score r bounds a node's penalised deviance by a base, less (z'r)² / ridge for each fixed term
and for as many of the strongest free ones as may enter. Coordinate descent on the perspective
relaxation finds a good r. A closed leaf keeps its r, to be checked against the terms outside.
Any curvature that is borrowed from the deviance is added to the ridge.

There are T terms, with M whitened columns of n rows. A point has the intercept last.
"""

from typing import NamedTuple

import numpy as np

from ..._families._loss import Canonical
from ..._jit import helper, kernel
from ..._models._compiled_newton import (
    CURVATURE,
    SCORE,
    SHIFT,
    TRIAL,
    WORK,
    Workspace,
)
from ..._models._vectors import add_multiple, copy, dot
from ..._tolerances import EPS
from ..._typing import Floats, Ints, Mask
from ..exact._branching import DROPPED, FIXED, FREE
from ._fitting import score_rows

# How `search` ends. At FOUND, the node that was just taken off the stack is a model that may win.
FINISHED, PAUSED, FOUND = range(3)
# The rows of Scratch.by_term: the length of its coefficients; its squared pull over the ridge; its
# curvature, or 0 if it is not being moved; whether it takes a whole slot; and room to sort.
LENGTH, STRENGTH, BEND, IS_WHOLE, SORTED, N_ROWS = range(6)

# The entries of Scratch.progress, for a descent that was paused: its next round, and its value.
ROUND, VALUE, N_ENTRIES = range(3)

_MAX_ROUNDS, _SWEEPS = 40, 4
_SETTLED = 1e-10  # a gap between the relaxation and its bound, as a share of the ceiling


class Problem(NamedTuple):
    matrix: Floats  # (M, n)
    starts: Ints  # (T + 1,)
    ranks: Ints  # (T,)
    needs: Mask  # (T, T), or empty: a model with term i has term j
    is_quadratic: bool  # if so, only the loss's target counts, which is y
    loss: Canonical
    inverse_weight: Floats  # (n,)
    has_intercept: bool
    ridge: float  # with what is borrowed
    borrowed: float
    rounding: float  # what borrowing costs, for the squared sum of the free coefficients' sizes
    size: int
    ceilings: Floats  # by coefficients: the penalised deviance that a model must be under
    has_outsiders: bool


class Nodes(NamedTuple):
    fates: np.ndarray  # (capacity, T), of int8
    points: Floats  # (capacity, M + 1)
    bounds: Floats  # (capacity,)
    height: Ints  # (1,): how many there are


class Leaves(NamedTuple):
    """Nodes that are closed as far as the working set goes."""

    nodes: Nodes
    scores: Floats  # (capacity, n)
    strengths: Floats  # (capacity, T)
    bases: Floats
    ceilings: Floats


class Scratch(NamedTuple):
    by_term: Floats  # (N_ROWS, T)
    by_column: Floats  # (2, M + 1): the last point, and the pulls
    progress: Floats  # (N_ENTRIES,)
    work: Workspace


@helper
def _keep_largest(values: Floats, count: int, value: float) -> int:
    """Put a value among `count` falling ones, of which as many are kept as fit."""
    place = min(count, len(values))
    while place > 0 and values[place - 1] < value:
        if place < len(values):
            values[place] = values[place - 1]
        place -= 1
    if place < len(values):
        values[place] = value
    return min(count + 1, len(values))


@helper
def _score_at(problem: Problem, fates: np.ndarray, point: Floats, work: Workspace) -> float:
    """Fill in the score and the curvature. Return the deviance, less what is borrowed from it."""
    eta, squares, free_sum = work.rows[TRIAL], 0.0, 0.0
    for i in range(len(eta)):
        eta[i] = problem.loss.offset[i] + point[-1]
    for t in range(len(fates)):
        for j in range(problem.starts[t], problem.starts[t + 1]):
            if point[j]:
                add_multiple(eta, point[j], problem.matrix[j])
                squares += point[j] ** 2
                free_sum += abs(point[j]) * (fates[t] == FREE)
    deviance = score_rows(problem.is_quadratic, problem.loss, work)
    return deviance - problem.borrowed * squares - problem.rounding * free_sum**2


@helper
def _share_slots(
    problem: Problem, fates: np.ndarray, point: Floats, room: int, scratch: Scratch
) -> tuple[float, float, int]:
    """Return the relaxed penalty, and the total length and the slots of the terms that share.

    A long term takes a whole slot and pays the ridge. The others share the slots that are left,
    and pay it on their total length, squared, over the number of those slots.
    """
    lengths, is_whole = scratch.by_term[LENGTH], scratch.by_term[IS_WHOLE]
    longest, count, whole, shared = scratch.by_term[SORTED, :room], np.int64(0), 0.0, 0.0
    for t in range(len(fates)):
        part = point[problem.starts[t] : problem.starts[t + 1]]
        lengths[t] = np.sqrt(dot(part, part))
        if fates[t] == FIXED:
            whole += lengths[t] ** 2
        elif lengths[t] > 0:
            shared, count = shared + lengths[t], _keep_largest(longest, count, lengths[t])
    slots, least_whole = room, np.inf
    for length in longest[:count]:
        if slots > 1 and length * (slots - 1) > shared - length:
            whole, shared, slots, least_whole = (
                whole + length**2,
                shared - length,
                slots - 1,
                length,
            )
    n_whole = room - slots
    for t in range(len(fates)):
        is_whole[t] = fates[t] == FREE and lengths[t] >= least_whole and n_whole > 0
        n_whole -= is_whole[t] > 0
    shared = max(shared, 0.0)
    return problem.ridge * (whole + shared**2 / max(slots, 1)), shared, slots


@helper
def _bound(
    problem: Problem, fates: np.ndarray, point: Floats, room: int, scratch: Scratch, deviance: float
) -> tuple[float, float]:
    """Put a score that is orthogonal to any intercept in SHIFT. Return its base, and its bound."""
    rows, pulls = scratch.work.rows, scratch.by_column[1]
    dual, base = rows[SHIFT], deviance - 100 * EPS * (abs(deviance) + problem.loss.magnitude)
    copy(dual, rows[SCORE])
    if problem.has_intercept:
        total = bend = 0.0
        for i in range(len(dual)):
            total, bend = total + dual[i], bend + rows[CURVATURE, i]
        step = total / bend
        add_multiple(dual, -step, rows[CURVATURE])
        base -= 2 * bend * step * step if abs(step) <= 1 else np.inf
    strongest, count, lost = scratch.by_term[SORTED, :room], np.int64(0), 0.0
    for t in range(len(fates)):
        strength = 0.0
        if fates[t] == FIXED or (fates[t] == FREE and room):
            for j in range(problem.starts[t], problem.starts[t + 1]):
                pulls[j] = dot(problem.matrix[j], dual) + problem.borrowed * point[j]
                base, strength = base + 2 * point[j] * pulls[j], strength + pulls[j] ** 2
                scratch.work.sums[WORK] += len(dual) / 12 + 10
        scratch.by_term[STRENGTH, t] = strength = strength / problem.ridge
        if fates[t] == FIXED:
            lost += strength
        elif fates[t] == FREE:
            count = _keep_largest(strongest, count, strength)
    for strength in strongest[:count]:
        lost += strength
    return base, base - lost


@helper
def _choose_movers(problem: Problem, fates: np.ndarray, price: float, scratch: Scratch) -> None:
    """Find the curvature of each term that is in, or whose pull is over the price of entering."""
    by_term, curvature, steepest = scratch.by_term, scratch.work.rows[CURVATURE], 0.0
    for i in range(len(curvature)):
        steepest = max(steepest, curvature[i] * problem.inverse_weight[i])
    for t in range(len(fates)):
        is_pulled = by_term[STRENGTH, t] * problem.ridge > price * price
        bend = 0.0
        if fates[t] == FIXED or (fates[t] == FREE and (by_term[LENGTH, t] > 0 or is_pulled)):
            for j in range(problem.starts[t], problem.starts[t + 1]):
                column = problem.matrix[j]
                for i in range(len(column)):
                    bend += curvature[i] * column[i] * column[i]
            is_wide = problem.starts[t + 1] > problem.starts[t] + 1
            if is_wide and problem.has_intercept:
                bend = min(bend, steepest)
            bend = max(bend - problem.borrowed, 1e-300)
        by_term[BEND, t] = bend


@helper
def _sweep(
    problem: Problem, fates: np.ndarray, point: Floats, shared: float, slots: int, scratch: Scratch
) -> tuple[float, int]:
    """Move each term once on the quadratic model, and return the new shared length and slots."""
    score, curvature = scratch.work.rows[SCORE], scratch.work.rows[CURVATURE]
    by_term, pulls, ridge = scratch.by_term, scratch.by_column[1], problem.ridge
    for t in range(len(fates)):
        bend, first, last = by_term[BEND, t], problem.starts[t], problem.starts[t + 1]
        if not bend:
            continue
        for j in range(first, last):
            pulls[j] = dot(problem.matrix[j], score) + (bend + problem.borrowed) * point[j]
        pull = np.sqrt(dot(pulls[first:last], pulls[first:last]))
        length = pull / (bend + ridge)
        if fates[t] == FREE:
            slots += by_term[IS_WHOLE, t] > 0
            shared = max(shared - by_term[LENGTH, t] * (not by_term[IS_WHOLE, t]), 0.0)
            by_term[IS_WHOLE, t] = slots > 1 and length * (slots - 1) > shared
            if by_term[IS_WHOLE, t]:
                slots -= 1
            else:
                length = max(pull - ridge * shared / slots, 0.0) / (bend + ridge / slots)
                shared += length
        by_term[LENGTH, t] = length
        for j in range(first, last):
            new, column = pulls[j] * (length / pull) if length else 0.0, problem.matrix[j]
            step, point[j] = new - point[j], new
            for i in range(len(score) if step else 0):
                score[i] -= step * curvature[i] * column[i]
            scratch.work.sums[WORK] += len(score) / 5 + 30
    if problem.has_intercept:
        total = bend = 0.0
        for i in range(len(score)):
            total, bend = total + score[i], bend + curvature[i]
        point[-1] += total / bend
        add_multiple(score, -total / bend, curvature)
    return shared, slots


@helper
def _relax(
    problem: Problem,
    fates: np.ndarray,
    point: Floats,
    room: int,
    ceiling: float,
    scratch: Scratch,
    budget: float,
) -> tuple[float, float]:
    """Descend until the bound passes the ceiling, or plainly will not. Return as `_bound`.

    If the budget runs out first, it leaves its progress in the scratch.
    """
    for t in range(len(fates)):
        if fates[t] == DROPPED or (fates[t] == FREE and not room):
            for j in range(problem.starts[t], problem.starts[t + 1]):
                point[j] = 0.0
    last, progress, base, bound = scratch.by_column[0], scratch.progress, -np.inf, -np.inf
    first_round, before = int(progress[ROUND]), progress[VALUE]
    progress[ROUND] = 0
    for round_ in range(first_round, _MAX_ROUNDS):
        for _ in range(30):  # the quadratic model may have overshot
            deviance = _score_at(problem, fates, point, scratch.work)
            penalty, shared, slots = _share_slots(problem, fates, point, room, scratch)
            if problem.is_quadratic or not round_ or deviance + penalty <= before * (1 + 1e-3):
                break
            for j in range(len(point)):
                point[j] = (point[j] + last[j]) / 2
        before = deviance + penalty
        base, bound = _bound(problem, fates, point, room, scratch, deviance)
        gap = before - bound
        # A margin helps a leaf to survive the check against the terms outside.
        is_closed = bound - ceiling >= (gap if problem.has_outsiders and room else 0.0)
        is_open = before < ceiling and round_ >= (1 if ceiling < np.inf else 3)
        if is_closed or is_open or gap < _SETTLED * before or round_ == _MAX_ROUNDS - 1:
            break
        copy(last, point)
        _choose_movers(problem, fates, problem.ridge * shared / slots if slots else np.inf, scratch)
        for _ in range(_SWEEPS):
            shared, slots = _sweep(problem, fates, point, shared, slots, scratch)
        if scratch.work.sums[WORK] > budget:
            progress[ROUND], progress[VALUE] = round_ + 1, before
            break
    return base, bound


@helper
def _copy_node(target: Nodes, source: Nodes, at: int) -> None:
    place, target.height[0] = target.height[0], target.height[0] + 1
    for t in range(source.fates.shape[1]):
        target.fates[place, t] = source.fates[at, t]
    copy(target.points[place], source.points[at])
    target.bounds[place] = source.bounds[at]


@helper
def _branch(problem: Problem, stack: Nodes, scratch: Scratch) -> None:
    """Split the node that was just taken off the stack, on its longest free term."""
    at, by_term, term, highest = stack.height[0], scratch.by_term, 0, -1.0
    for t in range(stack.fates.shape[1]):
        merit = by_term[LENGTH, t] + np.sqrt(by_term[STRENGTH, t] * problem.ridge)
        if stack.fates[at, t] == FREE and not merit <= highest:
            term, highest = t, merit
    stack.height[0] += 1
    _copy_node(stack, stack, at)
    for t in range(stack.fates.shape[1]):
        if t == term or (problem.needs.size and problem.needs[t, term]):
            stack.fates[at, t] = DROPPED
        if t == term or (problem.needs.size and problem.needs[term, t]):
            stack.fates[at + 1, t] = FIXED


@kernel
def search(problem: Problem, stack: Nodes, leaves: Leaves, scratch: Scratch, budget: float) -> int:
    """Work through the stack, depth first, until it is empty or something else is needed."""
    sums = scratch.work.sums
    sums[WORK] = 0
    while stack.height[0]:
        is_full = leaves.nodes.height[0] == len(leaves.bases) or stack.height[0] == len(
            stack.bounds
        )
        if is_full or sums[WORK] > budget:
            return PAUSED
        at = stack.height[0] = stack.height[0] - 1
        fates, room, n_coefs, n_free = stack.fates[at], problem.size, 0, 0
        for t in range(len(fates)):
            room, n_coefs = (
                room - (fates[t] == FIXED),
                n_coefs + problem.ranks[t] * (fates[t] == FIXED),
            )
            n_free += fates[t] == FREE
        sums[WORK] += 500 + 20 * len(fates)
        ceiling = problem.ceilings[min(n_coefs + max(room, 0), len(problem.ceilings) - 1)]
        is_short = n_free < room
        if room < 0 or stack.bounds[at] >= ceiling or (is_short and not problem.has_outsiders):
            scratch.progress[ROUND] = 0
            continue
        point = stack.points[at]
        base, bound = _relax(problem, fates, point, min(room, n_free), ceiling, scratch, budget)
        if scratch.progress[ROUND]:
            stack.height[0] += 1
            return PAUSED
        if not room:
            if not bound >= ceiling:
                return FOUND
        elif bound >= ceiling or is_short:
            if problem.has_outsiders:
                leaf = leaves.nodes.height[0]
                copy(leaves.scores[leaf], scratch.work.rows[SHIFT])
                copy(leaves.strengths[leaf], scratch.by_term[STRENGTH])
                leaves.bases[leaf], leaves.ceilings[leaf] = base, ceiling
                _copy_node(leaves.nodes, stack, at)
        else:
            if not problem.has_outsiders and bound > stack.bounds[at]:
                stack.bounds[at] = bound
            _branch(problem, stack, scratch)
    return FINISHED
