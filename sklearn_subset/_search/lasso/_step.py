"""Planning a step: which groups move, and how far the quadratic model sends them."""

import numpy as np

from ..._jit import helper, inlined
from ..._models._vectors import add_multiple, dot
from ..._typing import Floats
from ._arrays import (
    ADMITTING,
    AIMING,
    BUDGET,
    COEF,
    DISMISSING,
    LAST_RIGHT,
    LENGTH,
    MEMORY,
    N_FACTORED,
    N_MOVING,
    N_PAIRS,
    N_SURVEYED,
    OUTSIDE,
    PHASE,
    RESIDUAL,
    RIGHT,
    SCALE,
    SOLUTION,
    STEP,
    STEPPED,
    UNIT,
    Curvature,
    State,
    Target,
    length_of,
    penalties_of,
    span_of,
    tolerance_of,
)
from ._conditions import excess_of
from ._factor import append_group, delete_group, solve_lower, solve_upper


@helper
def _rescale(target: Target, state: State, curvature: Curvature, vector: Floats) -> None:
    """Correct the factor for the curvature across each group, which changes fast near 0."""
    order, unit, row = curvature.order, state.vectors[UNIT], 0
    if len(state.slack) == len(unit):  # no group has more than one coefficient
        return
    while row < len(vector):
        g = state.group[order[row]]
        first, last = span_of(state.starts, g)
        l1, part = penalties_of(target, g)[0], vector[row : row + last - first]
        if l1 > 0:
            own, across = curvature.across[g, 0], curvature.across[g, 1]
            size = length_of(state.vectors[COEF], first, last)
            share = np.sqrt((own + across) * size / (own * size + l1))
            along = dot(part, unit[first:last]) * (1 - share)
            for i in range(len(part)):
                part[i] = share * part[i] + along * unit[first + i]
        row += last - first


@helper
def _solve(target: Target, state: State, curvature: Curvature) -> None:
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
    _rescale(target, state, curvature, vector)
    solve_lower(curvature.factor, vector)
    solve_upper(curvature.factor, vector)
    _rescale(target, state, curvature, vector)
    for i in range(size):
        vector[i] *= state.sums[SCALE]
    for pair in range(oldest, n_pairs):
        at = pair % MEMORY
        add_multiple(vector, shares[1, at] - shares[0, at] * dot(vector, falls[at]), steps[at])


@helper
def remember(state: State, curvature: Curvature) -> None:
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
    state.counts[BUDGET] -= size * (MEMORY if curvature.is_diagonal else size)
    return False


@helper
def _dismiss(target: Target, state: State, curvature: Curvature) -> bool:
    """Take the groups that will stay at 0 out of the factor. Return whether that is done."""
    order = curvature.order
    for row in range(state.counts[N_FACTORED] - 1, -1, -1):
        g = state.group[order[row]]
        is_out = target.l1[g] == np.inf or excess_of(target, state, g) <= 0
        if is_out and order[row] == state.starts[g]:
            if _must_pause(state, curvature):
                return False
            delete_group(state, curvature, row)
    return True


@helper
def _list_waiting(target: Target, state: State, curvature: Curvature) -> None:
    """List the groups that the factor lacks, and that are in or would gain by entering."""
    n_waiting = 0
    for g in state.surveyed[: state.counts[N_SURVEYED]]:
        is_known = curvature.place[span_of(state.starts, g)[0]] != OUTSIDE
        if is_known and not curvature.is_factored[g] and excess_of(target, state, g) > 0:
            state.moving[n_waiting] = g
            n_waiting += 1
    state.counts[N_MOVING] = n_waiting


@helper
def _admit(target: Target, state: State, curvature: Curvature) -> bool:
    """Add the waiting groups to the factor, the strongest first. Return whether that is done."""
    waiting, n_waiting = state.moving, state.counts[N_MOVING]
    while True:
        best, most = 0, 0.0
        for i in range(n_waiting):  # of twins, the first
            excess = 0.0 if waiting[i] == OUTSIDE else excess_of(target, state, waiting[i])
            if excess > most * (1 + 1e-9):
                best, most = i, excess
        if not most:
            return True
        if _must_pause(state, curvature):
            return False
        g, waiting[best], row = waiting[best], OUTSIDE, state.counts[N_FACTORED]
        append_group(target, state, curvature, g)
        state.counts[N_PAIRS] = 0
        if most < np.inf and _is_redundant(target, state, curvature, row):
            delete_group(state, curvature, row)


@helper
def _is_redundant(target: Target, state: State, curvature: Curvature, row: int) -> bool:
    """Whether the last group, which starts at a row, is a twin that the others would satisfy."""
    g = state.group[curvature.order[row]]
    size = state.counts[N_FACTORED]
    if curvature.is_diagonal or size > row + 1:
        return False
    pivot, vector = curvature.factor[row, row], curvature.vectors[SOLUTION, :size]
    if pivot * pivot > 1e3 * curvature.damping * max(curvature.across[g, 0], curvature.usual):
        return False
    for i in range(size):
        vector[i] = state.vectors[RESIDUAL, curvature.order[i]]
    solve_lower(curvature.factor, vector)
    left = vector[row] * pivot * state.vectors[UNIT, curvature.order[row]]
    return left <= tolerance_of(target, g) / 2


@helper
def _start_step(state: State, curvature: Curvature) -> None:
    order, right = curvature.order, curvature.vectors[RIGHT]
    n_moving = 0
    for row in range(state.counts[N_FACTORED]):
        u = order[row]
        right[row], state.vectors[STEP, u] = state.vectors[RESIDUAL, u], 0.0
        g = state.group[u]
        if u == state.starts[g]:
            state.moving[n_moving] = g
            n_moving += 1
    state.counts[N_MOVING] = n_moving


@helper
def _aim(target: Target, state: State, curvature: Curvature) -> bool:
    """Minimise the quadratic model, and return whether that is done.

    A group that would pass through 0 stops there and leaves.
    """
    coef, unit, step = state.vectors[COEF], state.vectors[UNIT], state.vectors[STEP]
    order, right, solution = curvature.order, curvature.vectors[RIGHT], curvature.vectors[SOLUTION]
    n_moving = state.counts[N_MOVING]
    while True:
        if _must_pause(state, curvature):
            return False
        _solve(target, state, curvature)
        length, leaving, row = 1.0, OUTSIDE, 0
        for g in state.moving[:n_moving]:
            if curvature.is_factored[g]:
                first, last = span_of(state.starts, g)
                room = speed = 0.0
                for u in range(first, last):
                    room += unit[u] * (coef[u] + step[u])
                    speed -= unit[u] * solution[row + u - first]
                if penalties_of(target, g)[0] > 0 and speed * length > max(room, 0.0):
                    length, leaving = max(room, 0.0) / speed, row
                row += last - first
        for i in range(row):
            step[order[i]] += length * solution[i]
            right[i] *= 1 - length
        if leaving == OUTSIDE:
            break
        first, last = span_of(state.starts, state.group[order[leaving]])
        for u in range(first, last):
            step[u] = -coef[u]
        delete_group(state, curvature, np.int64(leaving))
    for row in range(state.counts[N_FACTORED]):
        curvature.vectors[LAST_RIGHT, row] = state.vectors[RESIDUAL, order[row]]
    return True


@inlined
def plan_step(target: Target, state: State, curvature: Curvature) -> bool:
    """Go on from the present phase, and return whether the step is ready."""
    counts = state.counts
    if counts[PHASE] == DISMISSING and _dismiss(target, state, curvature):
        _list_waiting(target, state, curvature)
        counts[PHASE] = ADMITTING
    if counts[PHASE] == ADMITTING and _admit(target, state, curvature):
        _start_step(state, curvature)
        counts[PHASE] = AIMING
    if counts[PHASE] == AIMING and _aim(target, state, curvature):
        counts[PHASE] = STEPPED
    return counts[PHASE] == STEPPED
