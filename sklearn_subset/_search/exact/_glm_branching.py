"""The branch-and-bound kernel for a canonical loss. It only rules models out.

A node's bound is that of the model with every free term. A quadratic model, updated as terms are
dropped, picks the branches and says when a true fit could close the node. The kernel returns at
each model that it cannot rule out, for a certified fit.

There are T free terms and M columns: the intercept's and the fixed terms' first.
"""

from typing import NamedTuple

import numpy as np

from ..._families._loss import Canonical
from ..._jit import helper, kernel
from ..._models._compiled_newton import (
    ESTIMATE,
    LOWER,
    NEGLIGIBLE_SHARE,
    WORK,
    Stop,
    Workspace,
    descend,
    factorise,
    solve_lower,
)
from ..._models._vectors import add_multiple, copy, dot
from ..._typing import Floats, Ints, Mask
from ._branching import DROPPED, FIXED, FREE

# How `search` ends. At FOUND the top level's fixed terms may win; at TOO_DEEP the stack is full.
FINISHED, PAUSED, FOUND, TOO_DEEP = range(4)
# The entries of Stack.counts: the fixed terms, the fewest coefficients that they can have, whether
# their own model has been looked at, and the terms dropped since the last fit.
SIZE, N_COEFS, IS_CHECKED, AGE, N_COUNTS = range(5)
# The entries of Stack.sums: the bound, and the estimate of the deviance now and at the last fit.
BOUND, EXPECTED, FITTED, N_SUMS = range(4)
ALL, ONLY_FIXED, N_MODELS = range(3)  # the rows of Stack.coefs

OLDEST = 4  # terms that may be dropped before a fit is due anyway
_LEAST_RANK_PIVOT = 1e-7  # an undercount only weakens a bound
_PRECISION = 1e-9  # of a deviance that is too near its ceiling to tell


class Subproblem(NamedTuple):
    matrix: Floats  # (M, n)
    loss: Canonical
    starts: Ints  # (T + 1,): term t has the columns from starts[t] to starts[t + 1]
    least_widths: Ints  # (T,): the fewest coefficients that it adds
    needs: Mask  # (T, T), or empty: a model with term i has term j
    gram: Floats  # (M, M) without weights, if a term may add fewer coefficients than columns
    n_intercepts: int
    ceilings: Floats  # by size and coefficients: the deviance that a model must be under


class Stack(NamedTuple):
    """The open nodes, by level."""

    fates: Ints  # (depth, T)
    counts: Ints  # (depth, N_COUNTS)
    sums: Floats  # (depth, N_SUMS)
    coefs: Floats  # (depth, N_MODELS, M)
    inverses: Floats  # (depth, M, M): the inverse Hessian of the quadratic model
    level: Ints  # (1,)
    columns: Ints  # (M,), scratch
    packed: Floats  # (M,), scratch


@helper
def _list_columns(problem: Subproblem, stack: Stack, with_free: bool) -> int:
    fates, count = stack.fates[stack.level[0]], problem.starts[0]
    for column in range(count):
        stack.columns[column] = column
    for term in range(len(fates)):
        if fates[term] == FIXED or (with_free and fates[term] == FREE):
            for column in range(problem.starts[term], problem.starts[term + 1]):
                stack.columns[count] = column
                count += 1
    return count


@helper
def _fit(problem: Subproblem, stack: Stack, work: Workspace, which: int, ceiling: float) -> int:
    """Fit the node's largest or smallest model, and return its number of columns."""
    m, coef = _list_columns(problem, stack, which == ALL), stack.coefs[stack.level[0], which]
    columns, packed = stack.columns[:m], stack.packed[:m]
    for a in range(m):
        packed[a] = coef[columns[a]]
    scale = ceiling if ceiling < np.inf else 0.0
    negligible = NEGLIGIBLE_SHARE * scale / problem.matrix.shape[1]
    stop = Stop(ceiling, _PRECISION * scale, 0.3 if which == ALL else 1e9, negligible)
    descend(problem.matrix, problem.loss, columns, packed, work, stop)
    for a in range(m):
        coef[columns[a]] = packed[a] if abs(packed[a]) < np.inf else 0.0
    return m


@helper
def _invert(stack: Stack, work: Workspace, m: int) -> None:
    """Turn the workspace's factor into the level's inverse Hessian."""
    factor, inverse, columns, row = (
        work.factor,
        stack.inverses[stack.level[0]],
        stack.columns,
        stack.packed,
    )
    for a in range(m):  # row a of the factor's inverse
        scale = 1 / factor[a, a] if factor[a, a] > 0 else 0.0
        for b in range(a):
            row[b] = 0.0
        for b in range(a):
            add_multiple(row[: b + 1], -scale * factor[a, b], factor[b])
        row[a] = scale
        copy(factor[a, : a + 1], row)
    for a in range(m):
        for b in range(a + 1):
            row[b] = 0.0
        for k in range(a, m):
            add_multiple(row[: a + 1], factor[k, a], factor[k])
        for b in range(a + 1):
            inverse[columns[a], columns[b]] = inverse[columns[b], columns[a]] = row[b]


@helper
def _ceiling(problem: Subproblem, size: int, n_coefs: int) -> float:
    ceilings = problem.ceilings
    return ceilings[size, min(n_coefs, ceilings.shape[1] - 1)] if size < len(ceilings) else -np.inf


@helper
def _highest_ceiling(problem: Subproblem, stack: Stack, first_width: int) -> float:
    """Return that of the models with any free terms, of which one has at least some width."""
    level, n_free, narrowest = stack.level[0], 0, len(stack.columns)
    for term in range(stack.fates.shape[1]):
        if stack.fates[level, term] == FREE:
            n_free, narrowest = n_free + 1, min(narrowest, problem.least_widths[term])
    size, highest = stack.counts[level, SIZE], -np.inf
    n_coefs = stack.counts[level, N_COEFS] + max(first_width, narrowest)
    for n_others in range(min(n_free, len(problem.ceilings) - size - 1)):
        highest = max(
            highest, _ceiling(problem, size + 1 + n_others, n_coefs + n_others * narrowest)
        )
    return highest


@helper
def _dearest_exit(problem: Subproblem, stack: Stack, work: Workspace) -> int:
    """Return the free term with the largest Wald statistic."""
    level, best, highest = stack.level[0], 0, -np.inf
    inverse, coef, block = stack.inverses[level], stack.coefs[level, ALL], work.factor
    for term in range(stack.fates.shape[1]):
        if stack.fates[level, term] == FREE:
            first, width = problem.starts[term], problem.starts[term + 1] - problem.starts[term]
            vector = stack.packed[:width]
            for a in range(width):
                vector[a] = coef[first + a]
                copy(block[a, : a + 1], inverse[first + a, first:])
            factorise(block, width, _LEAST_RANK_PIVOT)
            solve_lower(block, vector)
            if not dot(vector, vector) <= highest:
                best, highest = term, dot(vector, vector)
    return best


@helper
def _drop(problem: Subproblem, stack: Stack, term: int) -> None:
    """Drop a term and its children, from the node and from its quadratic model."""
    level = stack.level[0]
    inverse, coef, fates = stack.inverses[level], stack.coefs[level, ALL], stack.fates[level]
    for other in range(len(fates)):
        is_tied = other == term or (problem.needs.size > 0 and problem.needs[other, term])
        if not (is_tied and fates[other] == FREE):
            continue
        fates[other] = DROPPED
        stack.counts[level, AGE] += 1
        m = _list_columns(problem, stack, other >= 0)
        for j in range(problem.starts[other], problem.starts[other + 1]):
            row = inverse[j]
            if not row[j] > 0:  # it was left out of the factor, so its cost is unknown
                stack.counts[level, AGE] += OLDEST * (coef[j] != 0)
                continue
            stack.sums[level, EXPECTED] += coef[j] * coef[j] / row[j]
            add_multiple(coef, -coef[j] / row[j], row)
            for i in stack.columns[:m]:
                add_multiple(inverse[i], -row[i] / row[j], row)
            for i in range(j + 1, problem.starts[other + 1]):
                add_multiple(inverse[i], -row[i] / row[j], row)


@helper
def _fix(problem: Subproblem, stack: Stack, work: Workspace, term: int) -> None:
    level = stack.level[0]
    fates, counts = stack.fates[level], stack.counts[level]
    for other in range(len(fates)):
        is_tied = other == term or (problem.needs.size > 0 and problem.needs[term, other])
        if is_tied and fates[other] == FREE:
            fates[other], counts[IS_CHECKED] = FIXED, False
            counts[SIZE] += 1
            counts[N_COEFS] += problem.least_widths[other]
    if problem.gram.size:
        m = _list_columns(problem, stack, term < 0)
        for a in range(m):
            for b in range(a + 1):
                work.factor[a, b] = problem.gram[stack.columns[a], stack.columns[b]]
        rank = factorise(work.factor, m, _LEAST_RANK_PIVOT) - problem.n_intercepts
        counts[N_COEFS] = max(counts[N_COEFS], rank)


@helper
def _push(stack: Stack) -> None:
    level = stack.level[0]
    for term in range(stack.fates.shape[1]):
        stack.fates[level + 1, term] = stack.fates[level, term]
    for entry in range(N_COUNTS):
        stack.counts[level + 1, entry] = stack.counts[level, entry]
    copy(stack.sums[level + 1], stack.sums[level])
    for row in range(N_MODELS):
        copy(stack.coefs[level + 1, row], stack.coefs[level, row])
    for row in range(stack.inverses.shape[1]):
        copy(stack.inverses[level + 1, row], stack.inverses[level, row])


@helper
def _may_win_alone(problem: Subproblem, stack: Stack, work: Workspace) -> bool:
    """Whether the model of the fixed terms alone cannot be ruled out."""
    level = stack.level[0]
    ceiling = _ceiling(problem, stack.counts[level, SIZE], stack.counts[level, N_COEFS])
    if stack.sums[level, BOUND] >= ceiling:
        return False
    if ceiling < np.inf:
        _fit(problem, stack, work, np.int64(ONLY_FIXED), ceiling)
    return ceiling == np.inf or work.sums[LOWER] < ceiling


@kernel
def search(problem: Subproblem, stack: Stack, work: Workspace, budget: float) -> int:
    """Work through the stack, depth first, until it is empty or something else is needed."""
    work.sums[WORK] = 0
    while stack.level[0] >= 0:
        level = stack.level[0]
        counts, sums, fates = stack.counts[level], stack.sums[level], stack.fates[level]
        if work.sums[WORK] > budget:
            return PAUSED
        work.sums[WORK] += 500 + len(stack.columns) ** 2 / 4
        if not counts[IS_CHECKED]:
            counts[IS_CHECKED] = True
            if _may_win_alone(problem, stack, work):
                return FOUND

        ceiling = _highest_ceiling(problem, stack, np.int64(0))
        # Wald statistics can understate a rise, so a fit is tried somewhat before it is due.
        may_close = 2 * sums[EXPECTED] - sums[FITTED] >= ceiling
        is_due = counts[AGE] >= OLDEST or (may_close and (counts[AGE] or sums[FITTED] > ceiling))
        if is_due and sums[BOUND] < ceiling:
            m = _fit(problem, stack, work, np.int64(ALL), ceiling)
            sums[BOUND] = max(sums[BOUND], work.sums[LOWER])
            sums[EXPECTED] = sums[FITTED] = work.sums[ESTIMATE]
            counts[AGE] = 0
            if sums[BOUND] < ceiling:
                _invert(stack, work, m)
        if sums[BOUND] >= ceiling:
            stack.level[0] -= 1
            continue

        term = 0
        for other in range(len(fates)):
            is_wider = problem.least_widths[other] > problem.least_widths[term]
            if fates[other] == FREE and (fates[term] != FREE or is_wider):
                term = other
        if sums[BOUND] >= _highest_ceiling(problem, stack, problem.least_widths[term]):
            _drop(problem, stack, term)  # no model could pay for the widest term
            continue
        if level + 1 == len(stack.counts):
            return TOO_DEEP
        term = _dearest_exit(problem, stack, work)
        _push(stack)
        _drop(problem, stack, term)
        stack.level[0] += 1
        _fix(problem, stack, work, term)
    return FINISHED
