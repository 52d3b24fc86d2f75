"""Passes over the rows. Each works block by block, so it needs little memory beyond X."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._heartbeat import beat
from .._lazy import cached_property
from .._limits import MAX_REDUCED_COLUMNS
from .._typing import Floats, Ints, Matrix
from . import _dask
from ._split_sums import Entries, add_dense_products, add_thin_products
from ._tables import densify

_BLOCK_VALUES = 2**17
_MIN_BLOCK_ROWS, _QR_VALUES = 2048, 2**19
_SHIFT_SAMPLE = 9
_SHORTEST_LOOP = 16  # values: NumPy is slow along shorter rows
_DENSE_SHARE = 0.15  # above this share of stored values, dense blocks multiply faster

_NEGLIGIBLE_COST = 2e8  # nanoseconds. The square form tells the rank, so it is worth this much.
_TALLEST_COPY = 10  # rows per column: a copy of taller dense rows would dwarf the square form


@dataclass
class Rows:
    """The weighted rows of the table [1, X[:, columns], y]. A row of weight 0 is left out."""

    X: Matrix
    y: Matrix
    weight: Floats | None
    columns: Ints
    n_passes: float = math.inf  # about how many a search would make, if the rows were kept

    @cached_property
    def kept(self) -> Ints | None:
        """The rows of positive weight, or None if that is all of them."""
        return None if self.weight is None or self.weight.all() else np.flatnonzero(self.weight)

    def __len__(self) -> int:
        return self.X.shape[0] if self.kept is None else len(self.kept)

    @property
    def is_wide(self) -> bool:
        """Whether the rows are better kept as they are than reduced to a square matrix."""
        n_columns = len(self.columns)
        if len(self) <= n_columns + 1 or n_columns > MAX_REDUCED_COLUMNS:
            return True
        return self.are_cheaper_than(self._cost_of_products)

    def are_cheaper_than(self, cost: float) -> bool:
        """Whether a search of the rows as they are would take fewer nanoseconds."""
        n_rows, n_columns, n_passes = len(self), len(self.columns), self.n_passes
        is_sparse = sparse.issparse(self.X)
        if cost < _NEGLIGIBLE_COST or not (is_sparse or n_rows <= _TALLEST_COPY * n_columns):
            return False
        n_values = self.X.nnz if is_sparse else n_rows * n_columns
        return n_values * (10 + 0.8 * n_passes) + 0.5 * n_rows * n_passes**2 < cost

    @property
    def cost_of_triangle(self) -> float:
        return 0.1 * (len(self) + 5 * len(self.columns)) * len(self.columns) ** 2

    @property
    def _cost_of_products(self) -> float:
        n_rows, n_columns = len(self), len(self.columns)
        products = 2 * self.X.nnz**2 / n_rows if self._is_thin else 0.02 * n_rows * n_columns**2
        return products + (30 + 0.01 * n_columns) * n_columns**2

    @property
    def _is_thin(self) -> bool:
        return sparse.issparse(self.X) and self.X.nnz < _DENSE_SHARE * math.prod(self.X.shape)

    @cached_property
    def _has_all_columns(self) -> bool:
        columns, count = self.columns, self.X.shape[1]
        return len(columns) == count and not np.count_nonzero(columns != np.arange(count))

    def take(self, which: Any = slice(None)) -> tuple[Matrix, Floats, Floats | None]:
        """Return X, y and the weights of some of the kept rows."""
        rows = which if self.kept is None else self.kept[which]
        if not isinstance(rows, slice) and len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            rows = slice(rows[0], rows[-1] + 1)  # a view, where indexing would copy
        X = self.X if isinstance(rows, slice) and rows == slice(None) else self.X[rows]
        return (
            X if self._has_all_columns else X[:, self.columns],
            self.y[rows],
            None if self.weight is None else self.weight[rows],
        )

    def typical_row(self) -> Floats:
        """Return values near the centre of each column of [X, y], and exact for a constant one.

        Subtracting them first keeps a large mean from cancelling the digits of the variance.
        """
        step = max(len(self) // _SHIFT_SAMPLE, 1)
        X, y, _ = self.take(slice(0, step * _SHIFT_SAMPLE, step))
        sample = np.empty((X.shape[0], X.shape[1] + 1))
        sample[:, :-1], sample[:, -1] = densify(X), y
        sample.sort(axis=0)
        return sample[len(sample) // 2]

    def cross_products(self, shift: Floats) -> Floats:
        """Return T'T for the weighted table T = [1, X - shift, y - shift].

        A sparse X must have a shift of 0.
        """
        total = np.zeros((len(shift) + 1,) * 2)
        if self._is_thin:
            ends = np.array([0, len(shift)], dtype=np.uint32)
            for X, y, weight in self._chunks(len(total)):
                X, dense = sparse.csr_array(X), np.array([np.ones(len(y)), y - shift[-1]])
                places = (X.indices + 1).astype(np.uint32)
                thin = Entries(X.indptr.astype(np.uint64), places, X.data.astype(np.float64))
                weight = np.ones(len(y)) if weight is None else np.array(weight, dtype=np.float64)
                add_dense_products(dense, ends, weight, total)
                add_thin_products(dense, ends, thin, weight, total)
            return total + total.T
        for block in self._blocks(shift):
            total += block.T @ block
        return total

    def triangle(self, shift: Floats) -> Floats:
        """Return the R of that table's QR factorisation: slower than T'T, but losing no digits."""
        width = len(shift) + 1
        factor = np.zeros((width, width), order="F")
        for block in self._blocks(shift):
            factor = lapack.dtpqrt(0, min(width, 16), factor, block, True, True)[0]
        return factor

    def squared_lengths(self, combinations: Floats, centre: Floats) -> Floats:
        """Return the weighted sum of squares of each column of (X - centre) @ combinations."""
        total = np.zeros(combinations.shape[1])
        for X, _, weight in self._chunks(len(centre)):
            squares = (X @ combinations - centre[:-1] @ combinations) ** 2
            total += squares.sum(axis=0) if weight is None else weight @ squares
        return total

    def peaks(self, columns: Ints) -> Floats:
        """Return the largest magnitude in some columns of [X, y], which must be in order."""
        rows = slice(None) if self.kept is None else self.kept
        in_X = columns[columns < len(self.columns)]
        peaks = [densify(abs(self.X[:, self.columns[in_X]][rows]).max(axis=0))] if len(in_X) else []
        if len(in_X) < len(columns):
            peaks.append(abs(self.y[rows]).max())
        return np.concatenate([[], *(np.asarray(peak, dtype=np.float64).ravel() for peak in peaks)])

    def count_distinct(self, enough: int, y: np.ndarray) -> int:
        """Count the rows that differ in X or in `y`, but only up to `enough`."""
        y = y if self.kept is None else y[self.kept]
        if y.ndim == 1 and len(np.unique(y[: 4 * enough])) >= min(len(self), enough):
            return min(len(self), enough)
        seen: set[tuple[int, bytes]] = set()
        step = 2 * enough if sparse.issparse(self.X) else _BLOCK_VALUES // len(self.columns)
        step = max(min(2 * enough, step), 1)
        for start in range(0, len(self), step):
            hashes = _hash_rows(self.take(slice(start, start + step))[0])
            values = (value.tobytes() for value in y[start : start + step])
            seen.update(zip(hashes, values, strict=True))
            if len(seen) >= enough:
                return enough
        return len(seen)

    def _chunks(self, width: int) -> Iterator[tuple[Matrix, Floats, Floats | None]]:
        step = max(_BLOCK_VALUES // width, _MIN_BLOCK_ROWS)
        for start in range(0, len(self), step):
            beat()
            yield self.take(slice(start, start + step))

    def _blocks(self, shift: Floats) -> Iterator[Floats]:
        width = len(shift) + 1
        block = np.empty((0, width))
        for X, y, weight in self._chunks(width):
            X = densify(X)
            by_column = X.strides[0] < X.strides[1] or width < _SHORTEST_LOOP
            order: Literal["C", "F"] = "F" if by_column else "C"
            if len(block) != len(y):
                block = np.empty((len(y), width), order=order)
            block[:, 0] = 1
            np.subtract(X, shift[:-1], out=block[:, 1:-1], order=order)
            np.subtract(y, shift[-1], out=block[:, -1])
            if weight is not None and (weight != 1).any():
                block *= np.sqrt(weight)[:, None]
            yield block


class DaskRows(Rows):
    """Rows of a Dask array. Each block is summarised where it lives."""

    @property
    def is_wide(self) -> bool:
        if len(self.columns) > MAX_REDUCED_COLUMNS:
            raise ValueError(
                f"A Dask X may have at most {MAX_REDUCED_COLUMNS:,} columns; got "
                f"{len(self.columns):,}. Screen the columns first, or pass X in memory."
            )
        return False

    def are_cheaper_than(self, cost: float) -> bool:
        return False

    def cross_products(self, shift: Floats) -> Floats:
        return self._by_block(lambda rows: rows.cross_products(shift), np.add.reduce)

    def triangle(self, shift: Floats) -> Floats:
        return self._by_block(
            lambda rows: rows.triangle(shift), lambda R: upper_factor(np.vstack(R))
        )

    def squared_lengths(self, combinations: Floats, centre: Floats) -> Floats:
        return self._by_block(
            lambda rows: rows.squared_lengths(combinations, centre), np.add.reduce
        )

    def count_distinct(self, enough: int, y: np.ndarray) -> int:
        return min(len(self), enough)

    def _by_block(
        self, method: Callable[[Rows], Floats], merge: Callable[[list[Floats]], Floats]
    ) -> Floats:
        columns = self.columns  # so that the tasks do not hold self

        def summarise(X: Matrix, y: Floats, weight: Floats | None) -> Floats:
            return method(Rows(X, y, weight, columns))

        return _dask.map_reduce(summarise, merge, self.X, self.y, self.weight)


def _hash_rows(X: Matrix) -> list[int]:
    if not sparse.issparse(X):
        return [hash(row.tobytes()) for row in X + 0.0]  # which turns -0.0 into 0.0
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    spans = map(slice, X.indptr[:-1], X.indptr[1:])
    places = X.indices.astype(np.int64)
    return [hash(places[span].tobytes() + X.data[span].tobytes()) for span in spans]


def upper_factor(table: Floats) -> Floats:
    """Return the R of a QR factorisation. A tall table goes by blocks, which Ctrl-C can part."""
    step = max(_QR_VALUES // max(table.shape[1], 1), 4 * table.shape[1])
    factor = np.linalg.qr(table[:step], mode="r")
    for start in range(step, len(table), step):
        beat()
        factor = np.linalg.qr(np.vstack([factor, table[start : start + step]]), mode="r")
    return np.asarray(factor)
