"""The homotopy's kernel for wide rows, which updates only the columns that come near entering.

Those are copied into the slots of a narrow table. Before each knot, one pass in single precision
proves that no other column would enter sooner. doc/theory.rst has the argument.
"""

from typing import NamedTuple

import numpy as np

from ..._jit import helper, kernel
from ..._models._updates import (
    LEVEL,
    RANK,
    Homotopy,
    Record,
    Source,
    State,
    combine,
    follow,
    next_knot,
    refresh,
)
from ..._models._vectors import dot
from ..._tolerances import MOVE_TIE
from ..._typing import Floats, Ints

PAUSED, DONE, OUT_OF_SLOTS = range(3)
_ROUGH_EPS = float(np.finfo(np.float32).eps)
_LONGEST_STRIDE = 0.9  # a check at a much lower level would admit columns that never enter


class Screen(NamedTuple):
    """All p columns, of which w can have slots. The slots' vectors may have zeros after n rows."""

    dense: Floats  # (n, p)
    rough: Floats  # the same in single precision
    penalty: Floats  # (p,): infinite for a column that has a slot or cannot enter
    columns: Ints  # (w,): the column in each slot
    n_admitted: Ints  # (1,)
    rate: Floats  # (n,), scratch: how fast the lasso's residual changes with the level
    direction: Floats  # (n,), scratch in single precision
    products: Floats  # (p,), likewise


@helper
def _admit(source: Source, state: State, path: Homotopy, screen: Screen, j: int) -> None:
    """Give a column the next slot, as if it had been updated from the start."""
    slot, column = screen.n_admitted[0], state.column
    screen.columns[slot], screen.n_admitted[0] = j, slot + 1
    path.penalty[slot], screen.penalty[j] = screen.penalty[j], np.inf
    for i in range(len(screen.dense)):
        column[i] = source.dense[i, slot] = screen.dense[i, j]
    state.norm[slot] = state.peak_norm[slot] = 1.0
    for r in range(state.counts[RANK]):
        state.rows[r, slot] = dot(column, state.basis[r])
        state.norm[slot] -= state.rows[r, slot] ** 2
    state.value[slot], path.slope[slot] = dot(column, state.residual), dot(column, screen.rate)


@helper
def _check(source: Source, state: State, path: Homotopy, screen: Screen, level: float) -> bool:
    """Admit the columns that may pull past their penalty at a level. Return whether all fit."""
    residual, products, penalty = state.column, screen.products, screen.penalty
    for i in range(len(residual)):
        residual[i] = state.residual[i] + level * screen.rate[i]
    length = max(np.sqrt(dot(residual, residual)), 1e-300)
    for i in range(len(residual)):
        screen.direction[i] = residual[i] / length
    combine(screen.direction, screen.rough, len(screen.rough), products)
    error = (len(screen.rough) + 2) * _ROUGH_EPS  # twice the most, for vectors of length 1
    share = level / length
    for j in range(len(products)):
        if abs(products[j]) + error >= share * penalty[j]:
            if screen.n_admitted[0] == len(screen.columns):
                return False
            _admit(source, state, path, screen, j)
    refresh(source, state)
    return True


@kernel
def follow_screened(
    source: Source,
    state: State,
    path: Homotopy,
    record: Record,
    screen: Screen,
    top: float,
    max_columns: int,
    budget: int,
) -> int:
    """As `follow`, with `source`, `state` and `path` for the slots. `top` is the first knot."""
    for _ in range(budget):
        rank = state.counts[RANK]
        for r in range(rank):
            state.weights[r] = dot(state.rows[r], path.pull)
        combine(state.weights, state.basis, rank, screen.rate)
        # Pulls are linear in the level up to the next knot, so only the far end needs a check.
        checked = min(state.sums[LEVEL], top) * (1 + MOVE_TIE)  # so that ties are checked too
        while True:
            wanted = max(next_knot(source, state, path)[1], path.levels[-1])
            if wanted >= checked:
                break
            checked = max(wanted, _LONGEST_STRIDE * checked)
            if not _check(source, state, path, screen, checked):
                return OUT_OF_SLOTS
        if follow(source, state, path, record, max_columns, 1):
            return DONE
    return PAUSED
