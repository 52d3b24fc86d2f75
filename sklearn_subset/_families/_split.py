"""A model's columns in two parts, so that a factor costs a Hessian as much as one column does."""

import numpy as np
from scipy import sparse

from .._data._split_sums import (
    Entries,
    Places,
    add_dense_products,
    add_thin_forms,
    add_thin_products,
)
from .._lazy import cached_property
from .._typing import Floats, Ints, Mask, Matrix

_FEW_DENSE = 16  # columns: BLAS is slow on so few long ones
_MANY_VALUES = 2**16  # fewer would not repay compiling


class SplitColumns:
    """Acts as an array of shape (n_coefs, n_rows). The thin columns, mostly 0, are kept sparse."""

    __array_ufunc__ = None  # so that an array on the left of @ defers to this class

    def __init__(self, dense: Floats, thin: Matrix, is_thin: Mask) -> None:
        self.dense, self.thin, self.is_thin = dense, thin, is_thin
        self.shape = len(is_thin), dense.shape[1]
        self.size = dense.size + 3 * thin.nnz  # in memory, with the copy by row
        self._dense_places: Places = (~is_thin).nonzero()[0].astype(np.uint32)
        self._thin_places: Places = is_thin.nonzero()[0].astype(np.uint32)
        self._places = np.append(self._dense_places, self._thin_places)

    @cached_property
    def entries(self) -> Entries:
        """The values of every column, thin or not."""
        stacked = sparse.vstack([sparse.csr_array(self.dense), self.thin], format="csr")
        return _by_row(stacked, self._places)

    @cached_property
    def _parts(self) -> tuple[Floats, Places, Entries]:
        return self.dense, self._dense_places, _by_row(self._thin_by_row, self._thin_places)

    @cached_property
    def squares(self) -> "SplitColumns":
        return SplitColumns(self.dense**2, self.thin.power(2), self.is_thin)

    @cached_property
    def _thin_by_row(self) -> Matrix:
        return self.thin.tocsc()

    @cached_property
    def _transposed(self) -> Matrix:
        return self.thin.T

    def __abs__(self) -> "SplitColumns":
        return SplitColumns(np.abs(self.dense), abs(self.thin), self.is_thin)

    def __matmul__(self, by_row: Floats) -> Floats:
        return self._joined(self.dense @ by_row, self.thin @ by_row)

    def __rmatmul__(self, coef: Floats) -> Floats:
        total = np.dot(coef[..., self._dense_places], self.dense)
        total += (self._transposed @ coef[..., self._thin_places].T).T
        return total

    def toarray(self) -> Floats:
        return self._joined(self.dense, self.thin.toarray())

    def at_rows(self, rows: Ints) -> Floats:
        return self._joined(self.dense[:, rows], self._thin_by_row[:, rows].toarray())

    def products(self, weight: Floats) -> Floats:
        half, places = np.zeros((self.shape[0],) * 2), self._dense_places
        if len(places) <= _FEW_DENSE:
            add_dense_products(self.dense, places, weight, half)
        else:
            half[np.ix_(places, places)] = weighted_products(self.dense, weight) / 2
        add_thin_products(*self._parts, weight, half)
        return half + half.T

    def forms(self, matrix: Floats) -> Floats:
        places = self._dense_places
        total = quadratic_forms(self.dense, matrix[np.ix_(places, places)])
        add_thin_forms(*self._parts, np.ascontiguousarray(matrix), total)
        return total

    def _joined(self, dense: Floats, thin: Floats) -> Floats:
        values = np.empty((self.shape[0], *dense.shape[1:]))
        values[self._dense_places], values[self._thin_places] = dense, thin
        return values


def _by_row(columns: Matrix, places: Places) -> Entries:
    by_row = columns.tocsc()
    return Entries(by_row.indptr.astype(np.uint64), places[by_row.indices], by_row.data)


def as_array(columns: Matrix) -> Floats:
    return columns.toarray() if isinstance(columns, SplitColumns) else columns


def at_rows(columns: Matrix, rows: Ints) -> Floats:
    return columns.at_rows(rows) if isinstance(columns, SplitColumns) else columns[:, rows]


def weighted_products(columns: Matrix, weight: Floats) -> Floats:
    """Return the columns' cross-products, for weights that are not negative."""
    if isinstance(columns, SplitColumns):
        return columns.products(weight)
    if len(columns) <= _FEW_DENSE and columns.size >= _MANY_VALUES and columns.flags.c_contiguous:
        half = np.zeros((len(columns),) * 2)
        add_dense_products(columns, np.arange(len(columns), dtype=np.uint32), weight, half)
        return half + half.T
    scaled = columns * np.sqrt(weight)
    return scaled @ scaled.T


def quadratic_forms(columns: Matrix, matrix: Floats) -> Floats:
    """Return x' matrix x for the values x of each row. The matrix is symmetric."""
    if isinstance(columns, SplitColumns):
        return columns.forms(matrix)
    return np.einsum("ij,ij->j", columns, matrix @ columns)
