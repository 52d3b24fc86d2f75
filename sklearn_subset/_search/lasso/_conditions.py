"""The optimality conditions, checked for as few groups as will prove them."""

import numpy as np

from ..._jit import helper
from ._arrays import (
    CHECKED,
    COEF,
    LEVEL,
    N_SURVEYED,
    RESIDUAL,
    SCORE,
    UNIT,
    State,
    Table,
    Target,
    length_of,
    penalties_of,
    span_of,
    tolerance_of,
)
from ._passes import find_pulls

_NEAR = 0.85  # of its penalty: a group with a weaker pull is not looked at after a guess


@helper
def list_suspects(table: Table, target: Target, state: State) -> int:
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
def list_nearest(target: Target, state: State) -> int:
    """List the groups that are in or may be about to enter."""
    count, level = 0, target.scalars[LEVEL]
    for g in range(len(state.slack)):
        if state.strength[g] > _NEAR * level * target.l1[g] or state.is_in[g]:
            state.surveyed[count] = g
            count += 1
    return count


@helper
def survey(table: Table, target: Target, state: State, count: int, is_whole: bool) -> bool:
    """Find the residuals of the listed groups, and return whether all of them are optimal."""
    groups, state.counts[N_SURVEYED] = state.surveyed[:count], count
    find_pulls(table, state, groups)
    coef, residual, unit = state.vectors[COEF], state.vectors[RESIDUAL], state.vectors[UNIT]
    is_optimal = True
    for g in groups:
        first, last = span_of(state.starts, g)
        l1, l2 = penalties_of(target, g)
        size, pull = length_of(coef, first, last), length_of(residual, first, last)
        state.strength[g], state.is_in[g] = pull, size > 0 or l1 == 0
        state.slack[g] = np.inf if state.is_in[g] or not is_whole else 0.0
        for u in range(first, last):
            unit[u] = coef[u] / size if size > 0 else residual[u] / max(pull, 1e-300)
            residual[u] -= l1 * unit[u] + l2 * coef[u]
        violation = length_of(residual, first, last) if size > 0 else pull - l1
        is_optimal &= violation <= tolerance_of(target, g)
    return is_optimal


@helper
def excess_of(target: Target, state: State, g: int) -> float:
    """Return how far a surveyed group is past the pull at which it enters: infinitely if in."""
    if state.is_in[g]:
        return np.inf
    return state.strength[g] - penalties_of(target, g)[0] - tolerance_of(target, g)
