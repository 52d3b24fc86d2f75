"""The Hessian that steers the solver, for a working set of groups that grows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from ..._families._loss import Expansion
from ..._families._rowwise import RowExpansion
from ..._heartbeat import beat
from ..._lazy import cached_property
from ..._typing import Floats, Ints, Matrix
from ._arrays import OUTSIDE
from ._coordinates import Coordinates
from ._pairs import ByRow, append_columns
from ._turned import TurnedExpansion

MAX_FACTORED = 4000  # coefficients: more are steered by the Hessian's diagonal alone
_BLOCK_COLUMNS, _BLOCK_VALUES = 96, 2**20


class Hessian:
    """It holds for the point of the last `restart`. Groups can be added to it later."""

    def __init__(self, coordinates: Coordinates, n_classes: int) -> None:
        self.coordinates, self.table, self.n_classes = coordinates, coordinates.table, n_classes
        self.groups: Ints = np.empty(0, dtype=np.int64)
        self.columns = self.groups
        self.place = np.full((len(self.table.shift), n_classes), OUTSIDE)
        # By predictor and then by column, with room to spare. Or one row, for the diagonal.
        self.matrix: Floats = np.empty((0, 0))
        self.usual = 0.0  # the curvature of a column that is spread evenly over the rows
        # The whitened columns of a dense table. Single precision halves the work, and steers well.
        self._basis: Floats = np.empty((0, len(self.table.constant)), dtype=np.float32)

    @property
    def is_precise(self) -> bool:
        return self._basis.dtype == np.float64 or not self.table.dense.size

    @property
    def is_diagonal(self) -> bool:
        return len(self.matrix) < self.matrix.shape[1]

    @property
    def exact_weights(self) -> Floats | None:
        """The weight of each row, if the matrix is just the weighted products of the columns."""
        if self.is_precise and not self.is_diagonal and isinstance(self._expansion, RowExpansion):
            return self._expansion.curvature
        return None

    def make_precise(self) -> None:
        """Use double precision from the next restart."""
        self._basis = np.empty((0, self._basis.shape[1]))

    def restart(self, expansion: Expansion | TurnedExpansion, groups: Ints) -> None:
        self._expansion = expansion
        self.usual = float(np.mean(expansion.row_curvature * self.table.inverse_weight))
        self.place[self.columns] = OUTSIDE
        self.groups = self.columns = groups[:0]
        self.add(groups)

    def add(self, groups: Ints) -> None:
        first = len(self.columns)
        self.groups = np.append(self.groups, groups)
        self.columns = self.coordinates.columns_of(self.groups)
        size, n_classes = len(self.columns), self.n_classes
        if size * n_classes > MAX_FACTORED:
            self.matrix = np.tile(self._diagonal(), (1, n_classes))
        else:
            self._make_room(first, size)
            if self.table.dense.size:
                self.coordinates.gather(groups, self._basis[first:])
            if self.table.dense.size or not self._is_by_row:
                self._fill(first, size)
            else:
                self._fill_from_pairs(groups, first)
        room = self.matrix.shape[1] // n_classes
        self.place[self.columns] = np.arange(size)[:, None] + room * np.arange(n_classes)

    def _make_room(self, n_kept: int, size: int) -> None:
        n_classes = self.n_classes
        room = min(size + size // 3 + 64, len(self.place), MAX_FACTORED // n_classes)
        if size * n_classes > len(self.matrix) or self.is_diagonal:
            matrix = np.empty((n_classes, room) * 2)
            if n_kept:
                matrix[:, :n_kept, :, :n_kept] = self._blocks[:, :n_kept, :, :n_kept]
            self.matrix = matrix.reshape(n_classes * room, -1)
        if size > len(self._basis) and self.table.dense.size:
            basis = np.empty((room, self._basis.shape[1]), dtype=self._basis.dtype)
            basis[:n_kept] = self._basis[:n_kept]
            self._basis = basis

    @property
    def _blocks(self) -> Floats:
        return self.matrix.reshape((self.n_classes, len(self.matrix) // self.n_classes) * 2)

    def _fill(self, first: int, size: int) -> None:
        """Work out the rows from `first` on, a few at a time and only up to the diagonal."""
        rows, mixing = (
            (self._basis, None) if self.table.dense.size else self.coordinates.basis(self.groups)
        )
        step = min(max(_BLOCK_VALUES // len(self.table.constant), 32), _BLOCK_COLUMNS)
        for start in range(first, size, step):
            beat()
            end = min(start + step, size)
            block = rows[start:end] if mixing is None else mixing[start:end].toarray() @ rows
            for a, b, weighted in self._weighted(block):
                products = (
                    rows[:end] @ weighted.T
                    if mixing is None
                    else mixing[:end] @ (rows @ weighted.T)
                )
                self._write(a, b, products)

    def _fill_from_pairs(self, groups: Ints, first: int) -> None:
        """Work out the rows of the last groups of a sparse table."""
        coordinates, columns, constant = self.coordinates, self.columns, self.table.constant
        by_row, shift = self._by_row, self.table.shift[columns]
        ends = by_row.ends.copy() if first else by_row.starts
        for a, b, weight in self._curvatures(np.float64):
            by_row.ends[:] = ends
            products = self._append(first, weight)
            sums = np.append(coordinates.stored.parts[0].values @ (weight * constant), 0)[columns]
            centred_sums = sums - shift * (weight @ constant**2)
            products -= np.column_stack([shift, sums])[first:] @ np.array([centred_sums, shift])
            products = coordinates.whitened(groups, products)
            self._write(a, b, coordinates.whitened(self.groups, products.T))

    def _append(self, first: int, weight: Floats) -> Floats:
        """Return the weighted products of the stored columns from `first` on with them all."""
        new = self.columns[first:]
        products = np.zeros((len(new), len(self.columns)))
        for start in range(0, len(new), _BLOCK_COLUMNS):
            beat()
            block = slice(start, start + _BLOCK_COLUMNS)
            append_columns(
                self.table, new[block], first + start, weight, self._by_row, products[block]
            )
        products[:, first:] += np.tril(products[:, first:], -1).T
        return products

    @cached_property
    def _by_row(self) -> ByRow:
        starts, count = self.coordinates.row_starts, len(self.table.data)
        return ByRow(starts.copy(), starts, np.empty(count, dtype=np.uint32), np.empty(count))

    def _write(self, a: int, b: int, products: Floats) -> None:
        """Store the products between two predictors of the first columns with the last of them."""
        end, blocks = len(products), self._blocks
        start = end - products.shape[1]
        for one, other in {(a, b), (b, a)}:
            blocks[one, :end, other, start:end] = products
            blocks[one, start:end, other, :end] = products.T

    def _weighted(self, block: Matrix) -> Iterator[tuple[int, int, Matrix]]:
        """Yield the block times the curvature between each two predictors."""
        if not self._is_by_row:
            assert isinstance(self._expansion, Expansion)
            yield 0, 0, self._expansion.times(block).astype(block.dtype, copy=False)
            return
        for a, b, curvature in self._curvatures(block.dtype):
            yield a, b, block * curvature

    @property
    def _is_by_row(self) -> bool:
        """Whether the curvature joins no two rows."""
        return isinstance(self._expansion, RowExpansion | TurnedExpansion)

    def _curvatures(self, dtype: DTypeLike) -> Iterator[tuple[int, int, Floats]]:
        """Yield each row's curvature between each two predictors."""
        assert isinstance(self._expansion, RowExpansion | TurnedExpansion)
        n_classes = self.n_classes
        curvature = self._expansion.curvature.astype(dtype).reshape(n_classes, n_classes, -1)
        for a in range(n_classes):
            for b in range(a + 1):
                yield a, b, curvature[a, b]

    def _diagonal(self) -> Floats:
        """Return about the Hessian's diagonal, for one predictor."""
        weight, parts = self._expansion.row_curvature / self.n_classes, []
        for groups in np.array_split(self.groups, len(self.groups) // 1024 + 1):
            rows, mixing = self.coordinates.basis(groups)
            squares = (rows * rows) @ weight
            parts.append(squares if mixing is None else (mixing * mixing) @ squares)
        return np.concatenate(parts)
