"""The arrays that the kernels of the lasso's solver share, and how to read a group from them.

There are n rows, p columns and then the intercept's, G groups, and K linear predictors. The
coefficient of column j in predictor k is number j K + k, of U. A working set has w of them.

A call copies every field of each tuple, in code that must be compiled, so pass as few as will do.
"""

from typing import NamedTuple

import numpy as np

from ..._jit import helper
from ..._typing import Floats, Ints, Mask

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


class Table(NamedTuple):
    """Column j stands for its stored values less `shift[j] * constant`. Either form is empty."""

    dense: Floats  # (p, n)
    heights: Ints  # (p,): from this row on, a dense column is 0
    data: Floats  # with the next two, a CSR matrix of that shape
    indices: Ints  # unsigned, which spares a test for a negative index at every entry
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
    starts: Ints  # (G + 1,): as in Table, but by coefficient
    group: Ints  # (U,), likewise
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
    is_diagonal: bool
    damping: float  # the share that is added to the diagonal
    usual: float  # a column's curvature. That of a flatter one may be rounding, so this damps it.
    patience: int  # the scores that a new Hessian costs as much as


@helper
def length_of(vector: Floats, first: int, last: int) -> float:
    if last == first + 1:
        return abs(vector[first])
    total = 0.0
    for i in range(first, last):
        total += vector[i] * vector[i]
    return np.sqrt(total)


@helper
def span_of(starts: Ints, g: int) -> tuple[int, int]:
    return starts[g], starts[g + 1]


@helper
def penalties_of(target: Target, g: int) -> tuple[float, float]:
    return target.scalars[LEVEL] * target.l1[g], target.scalars[LEVEL] * target.l2[g]


@helper
def tolerance_of(target: Target, g: int) -> float:
    return max(target.scalars[PRECISION] * target.tolerance[g], target.scalars[FLOOR])
