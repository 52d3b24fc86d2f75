"""The scale of every column, from one pass over X as it stands."""

import numpy as np
from scipy import sparse

from ..._data._scaling import Scaling
from ..._heartbeat import beat
from ..._jit import kernel
from ..._problem._design import Design
from ..._typing import Floats, Matrix

_BLOCK_VALUES = 2**20


def measure_columns(design: Design, y: Floats, weight: Floats) -> Scaling:
    """Measure [X, y], given y and the weights of the counted rows."""
    X, columns, is_centred = design.X, design.terms.columns, design.fit_intercept
    # Subtracting a typical value keeps a large mean from cancelling the digits of the variance.
    shift = np.zeros(X.shape[1] + 1)
    if is_centred:
        shift[columns], shift[-1] = design.rows.typical_row()[:-1], y[0]
    every_weight = np.zeros(X.shape[0])
    every_weight[design.counted] = weight
    moments = _sparse_moments if sparse.issparse(X) else _dense_moments
    with np.errstate(over="ignore", invalid="ignore"):  # which Scaling reports
        sums, squares = moments(X, every_weight, shift[:-1])
        sums = np.append(sums[columns], weight @ (y - shift[-1]))
        squares = np.append(squares[columns], weight @ (y - shift[-1]) ** 2)
        total = float(weight.sum())
        squares -= is_centred * sums**2 / total
    mean = shift[np.append(columns, -1)] + sums / total
    return Scaling.of(total, mean, squares, is_centred)


def _sparse_moments(X: Matrix, weight: Floats, shift: Floats) -> tuple[Floats, Floats]:
    sums, squares = np.zeros((2, X.shape[1]))
    counted = weight.nonzero()[0]
    for rows in np.array_split(counted, 1 + X.nnz // _BLOCK_VALUES):
        beat()
        # A typical value other than 0 means a column that is mostly stored already.
        shifts = sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(shift[None])
        block = X[rows] - shifts
        sums += weight[rows] @ block
        squares += weight[rows] @ block.power(2)
    return sums, squares


def _dense_moments(X: Matrix, weight: Floats, shift: Floats) -> tuple[Floats, Floats]:
    sums, squares = np.zeros((2, X.shape[1]))
    is_by_column = abs(X.strides[0]) < abs(X.strides[1])
    table = X.T if is_by_column else X
    step = max(_BLOCK_VALUES // table.shape[1], 1)
    for start in range(0, len(table), step):
        beat()
        block = np.ascontiguousarray(table[start : start + step], dtype=np.float64).view()
        block.flags.writeable = False  # as X may be, so that one compiled version serves
        _add_moments(block, start, is_by_column, weight, shift, sums, squares)
    return sums, squares


@kernel
def _add_moments(
    block: Floats,
    start: int,
    is_by_column: bool,
    weight: Floats,
    shift: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """Add a block of the rows of X, or of its columns, that begins at `start`."""
    for place in range(len(block)):
        line, at = block[place], start + place
        if is_by_column:
            total = square = 0.0
            for i in range(len(line)):
                value = line[i] - shift[at]
                weighted = weight[i] * value
                total += weighted
                square += weighted * value
            sums[at], squares[at] = total, square
        else:
            share = weight[at]
            for j in range(len(line)):
                value = line[j] - shift[j]
                weighted = share * value
                sums[j] += weighted
                squares[j] += weighted * value
