"""The candidate columns as Newton's method and the lasso take them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data._rows import Rows
from .._data._scaling import Scaling
from .._data._tables import densify
from .._typing import Floats, Ints, Matrix

_SMALL_TABLE = 2**16  # values: a sparse table this small is far quicker dense
_BLOCK_ROWS = 128  # transposing so few at a time stays in the cache


@dataclass(frozen=True)
class Columns:
    """The counted rows, transposed and scaled. One copy serves every model of a design."""

    values: Matrix  # (n_columns, n_rows): (X - centre) * scale
    centre: Floats
    scale: Floats
    has_intercept: bool
    scaling: Scaling  # of [X, y] with even weights, for a y of 0

    @classmethod
    def of(cls, rows: Rows, is_centred: bool, has_intercept: bool) -> "Columns":
        # Not the mean: one huge value would drag that away, and cost the rest their digits.
        centre = rows.typical_row()[:-1] * is_centred
        values, n_rows = transposed(rows, centre), len(rows)
        with np.errstate(over="ignore", invalid="ignore"):  # which Scaling reports
            sums, squares = moments(values, np.ones(n_rows))
            squares -= is_centred * sums**2 / n_rows
        mean = np.append(centre + sums / n_rows, 0)
        scaling = Scaling.of(float(n_rows), mean, np.append(squares, 0), is_centred)
        scale = np.sqrt(n_rows) / scaling.length[:-1]
        if sparse.issparse(values):
            values.data *= scale.repeat(np.diff(values.indptr))
        else:
            values *= scale[:, None]
        return cls(values, centre, scale, has_intercept, scaling)

    def block(self, columns: Ints) -> Floats:
        return densify(self.values[columns])

    def matrix(self, columns: Ints) -> Matrix:
        """Return a model's columns, after a row of ones if there is an intercept."""
        matrix = self.values[columns]
        if not self.has_intercept:
            return matrix
        ones = np.ones((1, matrix.shape[1]))
        if sparse.issparse(matrix):
            return sparse.vstack([ones, matrix], format="csr")
        return np.concatenate([ones, matrix])

    def to_user_units(self, columns: Ints) -> Floats:
        """Return the linear map from the coefficients of `matrix` to the user's."""
        scale = self.scale[columns]
        if not self.has_intercept:
            return np.diag(scale)
        to_user = np.diag(np.append(1, scale))
        to_user[0, 1:] = -self.centre[columns] * scale
        return to_user


def transposed(rows: Rows, centre: Floats) -> Matrix:
    """Return a copy of X less `centre`, of shape (n_columns, n_rows)."""
    if sparse.issparse(rows.X) and len(rows) * len(centre) >= _SMALL_TABLE:
        # A typical value other than 0 means a column that is mostly stored already.
        centres = sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(centre[None])
        return sparse.csr_array((rows.take()[0] - centres).T)
    values = np.empty((len(centre), len(rows)))
    step = _BLOCK_ROWS if len(rows) > 4 * _BLOCK_ROWS else _BLOCK_ROWS // 4
    step = len(rows) if values.size < _SMALL_TABLE else step
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        np.subtract(densify(rows.take(block)[0]).T, centre[:, None], out=values[:, block])
    return values


def moments(values: Matrix, weight: Floats) -> tuple[Floats, Floats]:
    """Return the weighted sums of each row of `values`, and of its squares."""
    if sparse.issparse(values):
        return values @ weight, values.power(2) @ weight
    if (weight == 1).all():
        return values @ weight, np.vecdot(values, values)
    return values @ weight, np.einsum("ij,ij,j->i", values, values, weight)
