"""Running the homotopy of wide rows in a narrow table of slots."""

import numpy as np

from ..._heartbeat import beat
from ..._models._least_squares import LeastSquares
from ..._models._updates import LEVEL, N_RECORDED, Homotopy, Record
from ._screening import DONE, PAUSED, Screen, follow_screened

_SLOTS_PER_COLUMN, _SPARE_SLOTS = 1.5, 24  # for each column of the largest model, and besides
_LEAST_COLUMNS_PER_SLOT = 3
_VECTOR_WIDTH = 16  # what is left over of a short loop takes as long as the rest
_WORK_PER_CALL = 100_000_000  # values that the kernel touches before it lets Ctrl-C through


def follow_in_slots(
    model: LeastSquares, path: Homotopy, record: Record, top: float, max_columns: int
) -> int | None:
    """Fill in the path and the record from the level `top`, and return the number of fits.

    Return None if slots do not suit the problem, or run out. The model is left as it is.
    """
    source, state = model.source, model.state
    n_rows, n_columns = _padded(len(source.dense)), source.dense.shape[1]
    n_slots = _padded(int(_SLOTS_PER_COLUMN * max_columns) + _SPARE_SLOTS)
    is_wide = n_columns >= _LEAST_COLUMNS_PER_SLOT * n_slots
    if not (is_wide and model.n_coefs == 0 and len(path.levels) and path.levels[-1] > 0):
        return None

    screen = Screen(
        dense=source.dense,
        rough=source.dense.astype(np.float32),
        penalty=np.where(source.varies[:-1], path.penalty, np.inf),
        columns=np.empty(n_slots, dtype=np.int64),
        n_admitted=np.zeros(1, dtype=np.int64),
        rate=np.empty(n_rows),
        direction=np.empty(n_rows, dtype=np.float32),
        products=np.empty(n_columns, dtype=np.float32),
    )
    capacity = min(source.max_rank, n_slots + 1)  # so that the rows never run out
    value, norm, peak_norm, penalty, pull, slope = np.zeros((6, n_slots))
    source = source._replace(dense=np.zeros((n_rows, n_slots)))
    path = path._replace(penalty=penalty, pull=pull, slope=slope)
    state = state._replace(
        rows=np.empty((capacity, n_slots)),
        basis=np.empty((capacity, n_rows)),
        residual=np.append(state.residual, np.zeros(n_rows - len(state.residual))),
        column=np.zeros(n_rows),
        active=np.zeros(n_slots, dtype=bool),
        value=value,
        norm=norm,
        peak_norm=peak_norm,
        counts=np.zeros_like(state.counts),
        sums=state.sums.copy(),
    )
    state.sums[LEVEL] = np.inf

    status, budget = PAUSED, _WORK_PER_CALL // screen.dense.size + 1
    while status == PAUSED:
        beat()
        status = follow_screened(source, state, path, record, screen, top, max_columns, budget)
    if status != DONE:
        return None
    n_fits = int(state.counts[N_RECORDED])
    slots = record.columns[: record.starts[n_fits]]
    slots[:] = screen.columns[slots]
    return n_fits


def _padded(length: int) -> int:
    return length + -length % _VECTOR_WIDTH
