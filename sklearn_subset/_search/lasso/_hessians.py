"""The Hessian that steers the solver, for a working set of groups that grows."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._families._loss import Expansion
from ..._families._rowwise import RowExpansion
from ..._heartbeat import beat
from ..._typing import Floats, Ints, Matrix
from ._arrays import OUTSIDE
from ._coordinates import Coordinates
from ._turned import TurnedExpansion

MAX_FACTORED = 4000  # coefficients: more are steered by the Hessian's diagonal alone
_BLOCK_COLUMNS, _BLOCK_VALUES = 96, 2**20
_SPARSE_PRODUCT_COST = 8  # of a product of two stored values, against one with a dense block
_DENSE_SHARE = 0.05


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
            self._fill(first, size)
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
        if mixing is not None and self._is_quicker_sparse(rows, size - first):
            self._fill_from_sparse(rows, mixing)
            return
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

    def _is_quicker_sparse(self, rows: Matrix, n_new: int) -> bool:
        """Whether all the products of the stored values cost less than the new rows' blocks."""
        if not isinstance(self._expansion, RowExpansion | TurnedExpansion):
            return False
        n_pairs = np.sum(np.bincount(rows.indices) ** 2)
        return bool(_SPARSE_PRODUCT_COST * n_pairs < n_new * (rows.nnz + 4 * rows.shape[1]))

    def _fill_from_sparse(self, rows: Matrix, mixing: Matrix) -> None:
        if mixing.nnz > _DENSE_SHARE * np.prod(mixing.shape):  # a wide term
            mixing = mixing.toarray()
        columns = sparse.csr_array(rows.T)
        for a, b, weighted in self._weighted(rows):
            beat()
            products = (sparse.csr_array(weighted) @ columns).toarray()
            self._write(a, b, mixing @ (mixing @ products).T)

    def _write(self, a: int, b: int, products: Floats) -> None:
        """Store the products between two predictors of the first columns with the last of them."""
        end, blocks = len(products), self._blocks
        start = end - products.shape[1]
        for one, other in {(a, b), (b, a)}:
            blocks[one, :end, other, start:end] = products
            blocks[one, start:end, other, :end] = products.T

    def _weighted(self, block: Matrix) -> Iterator[tuple[int, int, Matrix]]:
        """Yield the block times the curvature between each two predictors."""
        expansion = self._expansion
        if not isinstance(expansion, RowExpansion | TurnedExpansion):
            yield 0, 0, expansion.times(block).astype(block.dtype, copy=False)
            return
        curvature = expansion.curvature.astype(block.dtype).reshape(
            self.n_classes, self.n_classes, -1
        )
        for a in range(self.n_classes):
            for b in range(a + 1):
                yield a, b, block * curvature[a, b]

    def _diagonal(self) -> Floats:
        """Return about the Hessian's diagonal, for one predictor."""
        weight, parts = self._expansion.row_curvature / self.n_classes, []
        for groups in np.array_split(self.groups, len(self.groups) // 1024 + 1):
            rows, mixing = self.coordinates.basis(groups)
            squares = (rows * rows) @ weight
            parts.append(squares if mixing is None else (mixing * mixing) @ squares)
        return np.concatenate(parts)
