"""The candidate columns as Newton's method and the lasso take them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data._rows import Rows
from .._data._scaling import Scaling
from .._data._tables import densify
from .._families._split import SplitColumns
from .._lazy import cached_property
from .._typing import Floats, Ints, Mask, Matrix

_SMALL_TABLE = 2**16  # values: a sparse table this small is far quicker dense
_BLOCK_ROWS = 128  # transposing so few at a time stays in the cache
_THIN_SHARE, _RARE_SHARE = 0.3, 0.1  # of a column's values, which are not 0
FEWEST_THIN = 8
_MANY_ROWS = 5000
# Nanoseconds that a Newton step takes: for sparse products, and for not being compiled.
_SPLIT_COST, _PYTHON_COST, _PYTHON_ROW_COST = 50_000, 100_000, 30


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

    def matrix(self, columns: Ints) -> Floats:
        """Return a model's columns, after a row of ones if there is an intercept."""
        skip = int(self.has_intercept)
        matrix = np.empty((skip + len(columns), self.values.shape[1]))
        matrix[:skip] = 1
        if sparse.issparse(self.values):
            self.values[columns].toarray(out=matrix[skip:])
        else:
            self.values.take(columns, axis=0, out=matrix[skip:], mode="clip")  # with no buffer
        return matrix

    def compact(self, columns: Ints, is_compiled: bool) -> Floats | SplitColumns:
        """Return `matrix` in the form in which Newton's method is quickest."""
        if not self.should_split(columns, is_compiled):
            return self.matrix(columns)
        is_thin = self._shares[columns] < _THIN_SHARE
        dense, thin = self.matrix(columns[~is_thin]), self._sparse_block(columns[is_thin])
        return SplitColumns(dense, thin, np.pad(is_thin, (int(self.has_intercept), 0)))

    def has_thin(self, columns: Ints) -> bool:
        """Whether any of some columns is mostly 0, as a rare level's is."""
        return self.any_are_thin and bool((self._shares[columns] < _THIN_SHARE).any())

    @cached_property
    def any_are_thin(self) -> bool:
        return bool((self._shares < _THIN_SHARE).any())

    def are_rare(self, columns: Ints) -> Mask:
        """Mark the columns whose own rows are far quicker to pass over than all are."""
        return (self._shares[columns] < _RARE_SHARE) & (self.values.shape[1] >= _MANY_ROWS)

    def entries(self, column: int) -> tuple[Ints, Floats]:
        """Return the rows where a thin column is not 0, and its values there."""
        if sparse.issparse(self.values):
            span = slice(*self.values.indptr[column : column + 2])
            return self.values.indices[span], self.values.data[span]
        rows = np.flatnonzero(self.values[column] != 0)
        return rows, self.values[column, rows]

    def should_split(self, columns: Ints, is_compiled: bool) -> bool:
        """Compare the rough nanoseconds for each row of a step. Dense ones may be compiled."""
        if len(columns) < FEWEST_THIN or not self.any_are_thin:
            return False
        shares = self._shares[columns]
        thin = shares[shares < _THIN_SHARE]
        n_dense, n_entries = len(columns) - len(thin), thin.sum()
        saved = (len(columns) * (len(columns) + 25) - n_dense * (n_dense + 25)) / 20
        cost = n_entries * (n_entries / 2 + n_dense + 5)
        cost += _SPLIT_COST / self.values.shape[1]
        cost += _PYTHON_COST / self.values.shape[1] + _PYTHON_ROW_COST if is_compiled else 0
        return len(thin) >= FEWEST_THIN and bool(saved > cost)

    @cached_property
    def _shares(self) -> Floats:
        """The share of each column's values that are not 0."""
        if sparse.issparse(self.values):
            return np.diff(self.values.indptr) / self.values.shape[1]
        n_rows = self.values.shape[1]
        return np.array([np.count_nonzero(column != 0) / n_rows for column in self.values])

    def _sparse_block(self, columns: Ints) -> Matrix:
        if sparse.issparse(self.values):
            return self.values[columns]
        rows, values = zip(*map(self.entries, columns), strict=True)
        starts = np.cumsum([0, *map(len, rows)])
        parts = np.concatenate(values), np.concatenate(rows), starts
        return sparse.csr_array(parts, shape=(len(columns), self.values.shape[1]))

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
