"""A first guess at a solution, which continues the move between the last two."""

from ..._jit import helper
from ._arrays import (
    COEF,
    ETA,
    LAST_COEF,
    LAST_ETA,
    N_GUESSES,
    N_MOVING,
    SHIFT,
    STEP,
    STRETCH,
    State,
    Table,
    Target,
    span_of,
)
from ._passes import find_shift

_FRESH_GUESS = 8  # one in so many is made from the columns, or the predictors' rounding would grow


@helper
def _is_stopped(target: Target, state: State, g: int) -> bool:
    """Whether continuing a group's last move would take it out of 0, or through it."""
    coef, last_coef = state.vectors[COEF], state.vectors[LAST_COEF]
    first, last = span_of(state.starts, g)
    agreement, has_moved = 0.0, False
    for u in range(first, last):
        agreement += coef[u] * (coef[u] + target.scalars[STRETCH] * (coef[u] - last_coef[u]))
        has_moved |= coef[u] != last_coef[u]
    return has_moved and agreement <= 0 and target.l1[g] > 0


@helper
def plan_guess(table: Table, target: Target, state: State) -> None:
    """Continue the move from the last solution to this one, but not through 0.

    The predictors continue their own move, so only the groups that are stopped need a pass.
    """
    coef, last_coef, step = state.vectors[COEF], state.vectors[LAST_COEF], state.vectors[STEP]
    n_classes, stretch = state.predictors.shape[1], target.scalars[STRETCH]
    groups, n_groups = state.surveyed, 0
    for u in range(len(coef)):
        if coef[u] or last_coef[u]:
            groups[n_groups] = g = state.group[u]
            n_groups += n_groups == 0 or groups[n_groups - 1] != g

    state.counts[N_GUESSES] += 1
    carried = stretch if state.counts[N_GUESSES] % _FRESH_GUESS else 0.0
    n_passed = 0
    for g in groups[:n_groups]:
        is_stopped = _is_stopped(target, state, g)
        if is_stopped or carried != stretch:
            first, last = span_of(state.starts, g)
            for u in range(first, last):
                moved = coef[u] - last_coef[u]
                step[u] = (-coef[u] if is_stopped else stretch * moved) - carried * moved
            state.moving[n_passed] = g
            n_passed += 1
    state.counts[N_MOVING] = n_passed
    find_shift(table, state)
    for k in range(n_classes):
        shift, eta = state.predictors[SHIFT, k], state.predictors[ETA, k]
        last_eta = state.predictors[LAST_ETA, k]
        for i in range(len(eta)):
            shift[i] += carried * (eta[i] - last_eta[i])
            last_eta[i] = eta[i]

    for at in range(n_groups):
        g = state.moving[at] = groups[at]
        is_stopped = _is_stopped(target, state, g)
        first, last = span_of(state.starts, g)
        for u in range(first, last):
            step[u] = -coef[u] if is_stopped else stretch * (coef[u] - last_coef[u])
            last_coef[u] = coef[u]
    state.counts[N_MOVING] = n_groups if stretch else 0
