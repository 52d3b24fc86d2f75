"""The kernel of the lasso's solver: quasi-Newton steps on the groups that are not 0.

It minimises half of a deviance plus, for each group of coefficients b, l1 |b| + l2 |b|² / 2.
It knows the deviance only by its score, which `advance` returns to ask for unless it has a formula,
and by a Hessian from some earlier point, which only steers.
doc/theory.rst describes the method.
"""

import numpy as np

from ..._jit import helper, inlined, kernel
from ..._tolerances import EPS
from ..._typing import Floats
from ._arrays import (
    BUDGET,
    COEF,
    DISMISSING,
    ETA,
    GUESSED,
    LENGTH,
    N_MOVING,
    N_PAIRS,
    N_STEPS,
    N_SURVEYED,
    N_WASTED,
    NEEDS_CURVATURE,
    NEEDS_SCORE,
    OUTSIDE,
    PAUSED,
    PHASE,
    PLACED,
    REFRESHED,
    RETARGETED,
    SCORE,
    SHIFT,
    SOLVED,
    STALLED,
    STEP,
    STEPPED,
    TRIAL,
    Curvature,
    State,
    Table,
    Target,
    penalties_of,
    span_of,
)
from ._conditions import excess_of, list_nearest, list_suspects, survey
from ._guess import plan_guess
from ._passes import find_shift
from ._scores import UNKNOWN, Formula, find_score
from ._step import plan_step, remember

_FREE_STEPS = 3  # for one solution: no fresher Hessian would save any of these
_SUFFICIENT = 1e-3  # the share of the promised fall that a step must deliver
_SHORTEST = 1e-14
_WORK_PER_SCORE = 100_000  # besides its passes, so that even a tiny problem pauses


@helper
def _copy(target: Floats, source: Floats) -> None:
    for k in range(target.shape[0]):
        for i in range(target.shape[1]):
            target[k, i] = source[k, i]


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
        first, last = span_of(state.starts, g)
        rise = before = after = 0.0
        for u in range(first, last):
            moved = length * step[u]
            rise += moved * (2 * coef[u] + moved)
            before += coef[u] ** 2
            after += (coef[u] + moved) ** 2
        l1, l2 = penalties_of(target, g)
        promised -= rise * (l1 / max(np.sqrt(before) + np.sqrt(after), 1e-300) + l2 / 2)
    if excess <= (1 - _SUFFICIENT) * promised + 4 * EPS * magnitude:
        return 1.0
    if not promised > 0 or length < _SHORTEST:
        return 0.0
    share = promised / (2 * excess)
    return min(share, 0.7) if share > 0.1 else 0.1  # which an overflow's NaN is not


@helper
def _move(state: State, score: Floats) -> None:
    for g in state.moving[: state.counts[N_MOVING]]:
        first, last = span_of(state.starts, g)
        for u in range(first, last):
            state.vectors[COEF, u] += state.sums[LENGTH] * state.vectors[STEP, u]
        state.slack[g] = np.inf
    _copy(state.predictors[ETA], state.predictors[TRIAL])
    _copy(state.predictors[SCORE], score)


@helper
def _wants_curvature(target: Target, state: State, curvature: Curvature) -> bool:
    for g in state.surveyed[: state.counts[N_SURVEYED]]:
        is_unknown = curvature.place[span_of(state.starts, g)[0]] == OUTSIDE
        if is_unknown and excess_of(target, state, g) > 0:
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
        plan_guess(table, target, state)
    elif phase in (GUESSED, STEPPED):
        counts[N_STEPS] += 1
        counts[N_WASTED] += counts[N_STEPS] > _FREE_STEPS
        share = _judge(table, target, state, score)
        if share == 1:
            _move(state, score)
        elif phase == STEPPED:
            _try(state, share * state.sums[LENGTH])
            return NEEDS_SCORE if share else STALLED

    if phase == RETARGETED and counts[N_MOVING]:
        counts[PHASE] = GUESSED
    elif phase <= REFRESHED:
        # A guess is too rough to be worth checking against every group.
        is_open = phase == REFRESHED
        if phase == GUESSED:
            count = list_nearest(target, state)
            is_open = not survey(table, target, state, count, phase != GUESSED)
        if not is_open:
            if survey(table, target, state, list_suspects(table, target, state), not is_open):
                return SOLVED
            if phase == STEPPED:
                remember(state, curvature)
        if phase != REFRESHED and _wants_curvature(target, state, curvature):
            return NEEDS_CURVATURE
        counts[PHASE] = DISMISSING
    if counts[PHASE] != GUESSED:
        if not plan_step(target, state, curvature):
            return PAUSED
        find_shift(table, state)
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
