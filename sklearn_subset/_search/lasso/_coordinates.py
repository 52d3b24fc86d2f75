"""Coordinates in which each term's penalty is the length of its coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._data._rows import Rows
from ..._data._tables import densify
from ..._families._loss import Loss, Observations
from ..._heartbeat import beat
from ..._jit import writable
from ..._lazy import cached_property
from ..._models._fits import Coefficients
from ..._problem._columns import moments, transposed
from ..._problem._design import Design, LeastSquaresDesign
from ..._problem._spreads import about_the_mean, inverse_roots
from ..._typing import Floats, Ints, Mask, Matrix
from ._arrays import Table
from ._passes import gather

_BLOCK_VALUES = 2**18
_CLEARLY_INDEPENDENT = 1e-6  # a bound on the least eigenvalue of a term's correlations
_DENSE_SHARE = 0.05
_MAX_COMPILED_WIDTH = 32  # for wider terms, BLAS beats the kernel's loops


class Part(NamedTuple):
    values: Matrix  # (n_columns, n_rows)
    weight: Floats


@dataclass(frozen=True)
class Stored:
    """A design's columns as they are stored, each of which stands for `values - shift * constant`.

    For least squares the rows are the reduced ones.
    """

    loss: Loss
    parts: list[Part]  # the loss's rows, and then any others that count towards a spread
    constant: Floats
    shift: Floats
    squares: Floats  # each column's weighted sum of them
    mean_length: Floats  # what is left of its mean, as a length: 0 with an intercept
    varies: Mask
    # The user's column is centre + column / scale, and y is less the last centre.
    centre: Floats
    scale: Floats
    total_weight: float
    is_triangular: bool = False  # whether column j is 0 after row j

    @classmethod
    def of(cls, design: Design) -> "Stored":
        if isinstance(design, LeastSquaresDesign):
            return cls._of_least_squares(design)
        columns, loss, total = design.columns, design.loss, design.likelihood_size
        parts = [Part(columns.values, loss.weight), *_uninformative(design)]
        by_part = np.array([moments(*part) for part in parts])
        sums, squares = by_part.sum(axis=0)
        shift = sums / total * design.fit_intercept
        return cls(
            loss,
            parts,
            np.ones(len(loss.weight)),
            shift,
            squares - total * shift**2,
            (sums / total - shift) * np.sqrt(total),
            columns.scaling.varies[:-1] | by_part[1:, 1].any(axis=0),
            np.append(columns.centre + shift / columns.scale, 0),
            columns.scale,
            total,
        )

    @classmethod
    def _of_least_squares(cls, design: LeastSquaresDesign) -> "Stored":
        reduced = design.squares.reduced
        scaling, constant = reduced.scaling, reduced.unit_constant
        if reduced.gram is not None:
            root = np.linalg.cholesky(reduced.gram) * scaling.varies[:, None]
            values, y = root[:-1], root[-1]
        else:
            values, y = reduced.rows.T, reduced.response
            values = (
                sparse.csr_array(values) if constant is not None else np.array(values, order="C")
            )
        ones, zeros = np.ones(len(y)), np.zeros(len(y))
        constant = zeros if constant is None else constant
        mean = scaling.mean_lengths
        return cls(
            design.family.loss(Observations(y * scaling.length[-1], ones, zeros, "precision")),
            [Part(values, ones)],
            constant,
            values @ constant,
            np.ones(len(mean) - 1),
            mean[:-1],
            scaling.varies[:-1],
            scaling.centre,
            1 / scaling.length[:-1],
            scaling.total_weight,
            reduced.gram is not None,
        )

    def products(self, members: Ints) -> Floats:
        """Return the cross-products of the columns in each row of `members`."""
        shift = self.shift[members]
        total = sum(_products(part, members) for part in self.parts)
        weight = self._constant_squares
        varies = self.varies[members]
        total -= weight * shift[:, :, None] * shift[:, None]
        return total * varies[:, :, None] * varies[:, None]

    @property
    def _constant_squares(self) -> float:
        own, *others = self.parts
        return float(own.weight @ self.constant**2 + sum(part.weight.sum() for part in others))


class Coordinates:
    """Each term's columns are centred, and combined so that they are orthonormal.

    Without `standardize` they are only brought to a common length. The intercept is a last group.
    """

    def __init__(self, design: Design, standardize: bool) -> None:
        self.stored = stored = Stored.of(design)
        terms, self._has_intercept = design.terms, design.has_intercept
        self._widths = widths = np.append(terms.widths, 1)
        self._widest = int(widths.max())
        self._firsts = np.append(0, (widths**2).cumsum())
        self._whitening = np.zeros(self._firsts[-1])
        self._whitening[-1] = stored.total_weight**-0.5
        self._reach = np.ones(len(widths))
        # By term: its independent columns, and its spread for coefficients of length 1.
        self.ranks = np.zeros(len(terms), dtype=np.int64)
        self.spreads = np.full(len(terms), stored.total_weight**-0.5)
        for width in [1] if terms.are_columns else np.unique(terms.widths):
            which = (terms.widths == width).nonzero()[0]
            if width == 1:
                self._scale_columns(which, terms.starts[which], standardize)
            else:
                self._whiten(which, terms.starts[which, None] + np.arange(width), standardize)

        values = stored.parts[0].values
        is_sparse, no_ints = sparse.issparse(values), np.empty(0, np.int64)
        n_columns, n_rows = values.shape
        heights = (
            np.arange(1, n_columns + 1) if stored.is_triangular else np.full(n_columns, n_rows)
        )
        self.table = Table(
            dense=np.empty((0, 0)) if is_sparse else np.require(values, requirements=["C", "W"]),
            heights=heights,
            data=writable(values.data) if is_sparse else np.empty(0),
            indices=(values.indices if is_sparse else no_ints).astype(np.uint32),
            indptr=values.indptr.astype(np.int64) if is_sparse else no_ints,
            constant=stored.constant.copy(),
            shift=np.append(stored.shift, -1),
            inverse_weight=1 / stored.parts[0].weight,
            starts=np.append(terms.starts, terms.starts[-1] + 1),
            group=np.append(terms.term_of_column, len(terms)),
            whitening=self._whitening,
            whitening_starts=self._firsts,
            reach=self._reach,
            smooth_range=np.inf if design.family.is_least_squares else 1.0,
        )

    def count_coefs(self, models: Mask) -> Ints:
        """Return each model's coefficients, if its terms are independent."""
        return np.einsum("ij,j->i", models, self.ranks)

    def columns_of(self, groups: Ints) -> Ints:
        starts = self.table.starts
        if len(starts) == len(self.table.shift) + 1:
            return groups
        widths = self._widths[groups]
        shifts = (starts[groups + 1] - widths.cumsum()).repeat(widths)
        return np.arange(len(shifts)) + shifts

    def gather(self, groups: Ints, out: Floats) -> None:
        """Write out some groups' columns of a dense table, one in each row."""
        if self._widest <= _MAX_COMPILED_WIDTH:
            gather(self.table, groups, out)
            return
        table, row = self.table, 0
        for group in groups.tolist():
            first, end = table.starts[group : group + 2]
            block = out[row : row + end - first]
            if len(block) <= _MAX_COMPILED_WIDTH:
                gather(table, np.array([group]), block)
            else:
                whitening = self._whitening[self._firsts[group] : self._firsts[group + 1]]
                centred = table.dense[first:end] - np.outer(table.shift[first:end], table.constant)
                block[:] = whitening.reshape(len(block), -1) @ centred
            row += len(block)

    def basis(self, groups: Ints) -> tuple[Matrix, Matrix | None]:
        """Return some groups' columns or, if sparse, other rows and the map from those to them."""
        table, columns = self.table, self.columns_of(groups)
        if table.dense.size:
            block = np.empty((len(columns), len(table.constant)))
            self.gather(groups, block)
            return block, None
        is_stored = columns < len(table.shift) - 1
        rows = sparse.vstack(
            [self.stored.parts[0].values[columns[is_stored]], table.constant[None]]
        )
        picks = sparse.eye_array(len(columns), format="csr")[:, is_stored]
        centring = sparse.hstack([picks, -table.shift[columns, None]])
        return sparse.csr_array(rows), sparse.csr_array(self._mixing(groups) @ centring)

    def combine(self, groups: Ints, coefs: Floats) -> Floats:
        """Return a sum of some groups' columns for each row of coefficients."""
        table, columns = self.table, self.columns_of(groups)
        if table.dense.size:
            return coefs @ self.basis(groups)[0]
        amounts, is_stored = coefs @ self._mixing(groups), columns < len(table.shift) - 1
        stored = amounts[:, is_stored] @ self.stored.parts[0].values[columns[is_stored]]
        return stored - np.outer(amounts @ table.shift[columns], table.constant)

    def whitened(self, groups: Ints, matrix: Floats) -> Floats:
        """Combine the rows of a matrix as the whitening combines some groups' columns."""
        if len(matrix) == len(groups):
            return matrix * self._whitening[self._firsts[groups], None]
        mixing = self._mixing(groups)
        has_wide_term = mixing.nnz > _DENSE_SHARE * len(matrix) ** 2
        return (mixing.toarray() if has_wide_term else mixing) @ matrix

    @cached_property
    def row_starts(self) -> Ints:
        """Where each row of a sparse table would start, if it were stored row by row."""
        counts = np.bincount(self.table.indices, minlength=len(self.table.constant))
        return counts.cumsum() - counts

    def in_user_units(self, groups: Ints, coefs: Floats) -> Coefficients:
        """Convert coefficients of shape (n_models, ..., n_columns), the intercept's last."""
        stored, columns = self.stored, self.columns_of(groups)
        if len(columns) == len(groups):
            values = coefs * self._whitening[self._firsts[groups]]
        else:
            values = (coefs.reshape(-1, len(columns)) @ self._mixing(groups)).reshape(coefs.shape)
        columns, intercepts = columns[:-1], values[..., -1] + stored.centre[-1]
        values = values[..., :-1] * stored.scale[columns]
        intercepts -= values @ stored.centre[columns]
        return Coefficients(columns, values, np.where(self._has_intercept, intercepts, 0))

    def _mixing(self, groups: Ints) -> Matrix:
        """Return the whitening of some groups as one block-diagonal matrix."""
        widths = self._widths[groups]
        ends, areas = widths.cumsum(), widths**2
        within = np.arange(areas.sum()) - (areas.cumsum() - areas).repeat(areas)
        columns = (ends - widths).repeat(areas) + within % widths.repeat(areas)
        data = self._whitening[self._firsts[groups].repeat(areas) + within]
        return sparse.csr_array((data, columns, np.append(0, widths.repeat(widths).cumsum())))

    def _scale_columns(self, terms: Ints, columns: Ints, standardize: bool) -> None:
        stored = self.stored
        varies = stored.varies[columns] & (stored.squares[columns] > 0)
        squares = np.where(varies, stored.squares[columns], 1)
        self._whitening[self._firsts[terms]] = varies / np.sqrt(squares)
        self.ranks[terms] = varies
        if standardize:  # by the standard deviation, which is centred even without an intercept
            centred = 1 - stored.mean_length[columns] ** 2 / squares
            self.spreads[terms] *= np.sqrt(np.where(centred > 1e-14, centred, 0))
        else:
            self.spreads[terms] = stored.scale[columns] / np.sqrt(squares)

    def _whiten(self, terms: Ints, members: Ints, standardize: bool) -> None:
        stored, width = self.stored, members.shape[1]
        products = stored.products(members)
        mean = stored.mean_length[members]
        whitening, ranks = _inverse_roots(about_the_mean(products, mean))
        self.ranks[terms] = ranks
        if not standardize:
            whitening = np.eye(width) / stored.scale[members][:, None]
            longest = np.linalg.eigvalsh(whitening @ products @ whitening)[:, -1]
            self.spreads[terms] = np.where(ranks > 0, longest, 1) ** -0.5
            whitening *= self.spreads[terms, None, None] * stored.varies[members][:, None]
        elif mean.any():
            self._reach[terms] = np.hypot(
                1, np.linalg.norm(whitening @ mean[..., None], axis=(1, 2))
            )
        self._whitening[self._firsts[terms, None] + np.arange(width**2)] = whitening.reshape(
            len(terms), -1
        )


def _inverse_roots(products: Floats) -> tuple[Floats, Ints]:
    """As `inverse_roots`, but ten times quicker for wide terms of clearly independent columns."""
    width = products.shape[1]
    if width <= _MAX_COMPILED_WIDTH:
        return inverse_roots(products)
    whitening, ranks = np.zeros_like(products), np.empty(len(products), dtype=np.int64)
    for term, own in enumerate(products):
        beat()
        varying = (own.diagonal() > 0).nonzero()[0]
        scale = own.diagonal()[varying] ** -0.5
        block = np.ix_(varying, varying)
        root, failed = lapack.dpotrf(own[block] * scale * scale[:, None], lower=True)
        if not failed and len(root) and lapack.dpocon(root, 1.0, "L")[0] > _CLEARLY_INDEPENDENT:
            whitening[term][block] = lapack.dtrtri(root, lower=True)[0] * scale
            ranks[term] = len(varying)
        else:
            whitening[term], ranks[term] = (part[0] for part in inverse_roots(own[None]))
    return whitening, ranks


def _products(part: Part, members: Ints) -> Floats:
    values, root = part.values, np.sqrt(part.weight)
    if sparse.issparse(values):
        blocks = (values[columns] * root for columns in members)
        return np.array([densify(block @ block.T) for block in blocks])
    step = max(_BLOCK_VALUES // (members.shape[1] * len(root)), 1)
    blocks = (values[members[i : i + step]] * root for i in range(0, len(members), step))
    return np.concatenate([block @ block.mT for block in blocks])


def _uninformative(design: Design) -> list[Part]:
    """Return the rows that have weight but no part in the likelihood, if there are any."""
    weight = design.fit_weights.values
    weight = np.ones(design.n_rows) if weight is None else weight.copy()
    weight[design.counted] = 0
    if not weight.any():
        return []
    columns = design.columns
    values = transposed(Rows(design.X, weight, weight, design.terms.columns), columns.centre)
    return [Part(values * columns.scale[:, None], weight[weight > 0])]
