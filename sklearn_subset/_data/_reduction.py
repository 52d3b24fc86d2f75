"""Reducing the rows, once, to what least squares needs.

There are three forms. Well-conditioned data become their cross-products, which is fastest. Other
data become a square factor, which loses no digits. Wide data stay as rows, as do any that
a short search gets through sooner than they could be reduced.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from .._lazy import cached_property
from .._tolerances import COARSEST, EPS, MAX_GRAM_MAGNIFICATION, NEGLIGIBLE, ROUNDING
from .._typing import Floats, Ints, Matrix
from ._dummies import fit_past_dummies
from ._rows import Rows, upper_factor
from ._scaling import Products, Scaling, standardise
from ._tables import densify

_MAX_RANKED_ROWS = 2000
_FURTHEST_SHIFT = 10  # in standard deviations from the mean


@dataclass
class Reduced:
    """Least squares on centred columns of length 1. A constant column is all zeros."""

    scaling: Scaling
    xy: Floats
    gram: Floats | None = None
    # Without `gram`: any rows that have those cross-products.
    rows: Matrix = None
    response: Matrix = None
    # Sparse rows are not centred: this direction is taken out of each column as it is used.
    unit_constant: Floats | None = None
    max_rank: int = 0
    known_full_fit: tuple[int, float] | None = None
    # Whether some column is within `tolerance` of the others, but not as near as `rounding`.
    is_blurred: bool = False
    is_sharp: bool = False  # whether such a column is taken to be independent

    @property
    def has_full_fit(self) -> bool:
        """Whether `full_fit` is a fit, and not a guess."""
        known = self.known_full_fit
        return self._can_fit_wide if known is None else not math.isnan(known[1])

    @property
    def _can_fit_wide(self) -> bool:
        n_rows, n_columns = self.rows.shape
        is_affordable = n_rows <= _MAX_RANKED_ROWS or not sparse.issparse(self.rows)
        return n_rows <= n_columns + 2 and is_affordable

    @cached_property
    def tolerance(self) -> float:
        """The squared residual length below which a column depends on others."""
        return self.rounding if self.is_sharp else max(NEGLIGIBLE**2, self.rounding)

    @cached_property
    def rounding(self) -> float:
        """The squared residual length that an exact relation between columns may leave."""
        of_centring = 4 * EPS * self.scaling.extremes.x_uncentred
        return min(max(ROUNDING, of_centring), COARSEST) ** 2

    def sharpened(self) -> "Reduced":
        """Return the same data with only exact relations counting as dependence."""
        rank, share, _ = _fit_all_columns(self.rows, self.response, self.rounding)
        return replace(self, is_sharp=True, max_rank=rank, known_full_fit=(rank, share))

    def dense_columns(self, columns: Ints | slice) -> Floats:
        """Return some columns of `rows`, dense and centred. They may be a view."""
        block, constant = self.rows[:, columns], self.unit_constant
        return block if constant is None else densify(block) - np.outer(constant, constant @ block)

    def floor(self, y_eps: float) -> float:
        """The share of the total sum of squares below which a fit is exact."""
        return max(NEGLIGIBLE, 2 * y_eps * self.scaling.extremes.y_uncentred) ** 2

    @cached_property
    def full_fit(self) -> tuple[int, float]:
        """The rank, and the share of the total sum of squares that the full model leaves.

        Data too large to factorise are taken to have full rank, and the share is then 0.
        """
        if self.known_full_fit:
            return self.known_full_fit
        return self._fit_wide() if self._can_fit_wide else (self.max_rank, 0.0)

    def _fit_wide(self) -> tuple[int, float]:
        n_rows, n_columns = self.rows.shape
        if self.unit_constant is None:  # a few columns usually show that the rank is full
            sample = self.rows[:, :: max(n_columns // (2 * n_rows), 1)]
            outer = sample @ sample.T
        else:
            centring = np.eye(n_rows) - np.outer(self.unit_constant, self.unit_constant)
            outer = centring @ densify(self.rows @ self.rows.T) @ centring
        factor, order, rank, _ = lapack.dpstrf(outer, tol=1e-11 * outer.diagonal().max())
        if rank >= self.max_rank:
            return self.max_rank, 0.0
        if self.unit_constant is None:
            span = upper_factor(self.rows.T).T
        else:
            span = np.triu(factor)[:rank, np.argsort(order)].T
        return _fit_all_columns(span, self.response, self.tolerance)[:2]


def reduce_rows(
    rows: Rows, centred: bool, n_distinct: Callable[[int], int], known: Products | None = None
) -> Reduced:
    """Reduce the rows. `n_distinct` counts the distinct ones, up to the number that it is given."""
    if known and (reduced := _from_cross_products(known, centred)):
        return reduced
    if rows.is_wide:
        reduced = _keep_rows(rows, centred)
    else:
        products = known
        if products is None or products.has_lost_digits:
            shift = choose_shift(rows, centred)
            products = Products(rows.cross_products(shift), shift)
            if reduced := _from_cross_products(products, centred):
                return reduced
        reduced = _from_dependent_columns(rows, products, centred)
        reduced = reduced or _from_ill_conditioned(rows, centred, known)
    reduced.max_rank = min(reduced.max_rank, n_distinct(reduced.max_rank + 2) - centred)
    if reduced.known_full_fit:
        reduced.known_full_fit = reduced.max_rank, reduced.known_full_fit[1]
    return reduced


def choose_shift(rows: Rows, centred: bool) -> Floats:
    if not centred:
        return np.zeros(len(rows.columns) + 1)
    shift = rows.typical_row()
    if sparse.issparse(rows.X):
        shift[:-1] = 0
    return shift


def _from_cross_products(products: Products, centred: bool) -> Reduced | None:
    """Return the fast form, or None if it would not be accurate."""
    gram, scaling, cancellation = standardise(products, centred)
    quick = fit_past_dummies(products.matrix, scaling, centred)
    if quick is not None and quick.inverse_norm * cancellation <= MAX_GRAM_MAGNIFICATION:
        share = quick.share
    elif (root := _safe_cholesky(gram, cancellation)) is not None:
        share = root[-1, -1] ** 2 if scaling.varies[-1] else 0.0
    else:
        return None
    rank = int(np.count_nonzero(scaling.varies[:-1]))
    return Reduced(scaling, gram[-1, :-1], gram, max_rank=rank, known_full_fit=(rank, share))


def _safe_cholesky(gram: Floats, cancellation: float) -> Floats | None:
    """Return the factor in the lower triangle, unless rounding errors would grow too much."""
    root, failed = lapack.dpotrf(gram.T, lower=True, clean=False)
    if failed or lapack.dpocon(root, 1.0, uplo="L")[0] * MAX_GRAM_MAGNIFICATION < cancellation:
        return None
    return root


def _from_dependent_columns(rows: Rows, products: Products, centred: bool) -> Reduced | None:
    """Spare the QR pass if the only fault is exact dependence, as of dummies."""
    gram, scaling, cancellation = standardise(products, centred)
    _, order, rank, _ = lapack.dpstrf(gram[:-1, :-1], tol=1 / MAX_GRAM_MAGNIFICATION)
    kept, dependent = np.append(order[:rank] - 1, len(order)), order[rank:] - 1
    if not len(dependent):
        return None
    root = _safe_cholesky(gram[np.ix_(kept, kept)], cancellation)
    if root is None:
        return None
    table = np.zeros((rank + 1, len(gram)))
    table[:, kept] = np.tril(root).T
    shares = linalg.cho_solve((root[:rank, :rank], True), gram[np.ix_(kept[:-1], dependent)])
    table[:, dependent] = table[:, kept[:-1]] @ shares

    # Cross-products cannot tell exact dependence from near dependence, but the rows can.
    relations = np.zeros((len(gram) - 1, len(dependent)))
    relations[kept[:-1]], relations[dependent, np.arange(len(dependent))] = -shares, 1
    relations *= scaling.factor[:-1, None]
    if rows.squared_lengths(relations, scaling.centre).max() > (10 * ROUNDING) ** 2:
        return None
    table *= scaling.varies
    reduced = _from_table(np.ascontiguousarray(table[:, :-1]), table[:, -1], scaling)
    reduced.max_rank = int(np.count_nonzero(scaling.varies[kept[:-1]]))
    reduced.known_full_fit = reduced.max_rank, table[-1, -1] ** 2
    return reduced


def _from_ill_conditioned(rows: Rows, centred: bool, known: Products | None) -> Reduced:
    if rows.are_cheaper_than(rows.cost_of_triangle):
        return _keep_rows(rows, centred)
    if known and known.triangle:
        triangle, shift = known.triangle()
        # That shift was chosen for other rows too, and may be far from all of these.
        spreads = np.linalg.norm(triangle[1:, 1:], axis=0)
        if not centred or (np.abs(triangle[0, 1:]) <= _FURTHEST_SHIFT * spreads).all():
            return _from_triangle(triangle, shift, centred)
    shift = rows.typical_row() * centred
    return _from_triangle(rows.triangle(shift), shift, centred)


def _from_triangle(triangle: Floats, shift: Floats, centred: bool) -> Reduced:
    mean = shift + triangle[0, 1:] / triangle[0, 0]
    table = np.array(triangle[int(centred) :, 1:], order="C")
    squares = np.einsum("ij,ij->j", table, table)
    scaling = Scaling.of(triangle[0, 0] ** 2, mean, squares, centred)
    table *= scaling.factor
    reduced = _from_table(np.ascontiguousarray(table[:, :-1]), table[:, -1], scaling)
    rank, share, pivots = _fit_all_columns(reduced.rows, reduced.response, reduced.tolerance)
    reduced.max_rank, reduced.known_full_fit = rank, (rank, share)
    # In another order of the columns a residual can be a little shorter than its pivot.
    reduced.is_blurred = bool(
        ((pivots > reduced.rounding) & (pivots < 100 * reduced.tolerance)).any()
    )
    return reduced


def _keep_rows(rows: Rows, centred: bool) -> Reduced:
    X, y, weight = rows.take()
    weight = np.ones(len(y)) if weight is None else weight
    total, root = weight.sum(), np.sqrt(weight)
    X, x_mean, x_squares = _centre(X, weight, centred)
    y, y_mean, y_squares = _centre(y[:, None], weight, centred)
    scaling = Scaling.of(total, np.append(x_mean, y_mean), np.append(x_squares, y_squares), centred)
    factor = scaling.factor
    if sparse.issparse(X):
        X.data *= factor[:-1].repeat(np.diff(X.indptr))
    else:
        X *= factor[:-1]
    reduced = _from_table(X, y[:, 0] * factor[-1], scaling)
    if sparse.issparse(X):
        reduced.unit_constant = root * (centred / np.sqrt(total))
    return reduced


def _centre(X: Matrix, weight: Floats, centred: bool) -> tuple[Matrix, Floats, Floats]:
    """Return a weighted copy of X, centred if it is dense, with its means and sums of squares."""
    total = weight.sum()
    if not sparse.issparse(X):
        shift = X[0] * float(centred)
        X = np.subtract(X, shift, dtype=np.float64, order="C")
        mean = weight @ X / total
        if centred:
            X -= mean
        if (weight != 1).any():
            X *= np.sqrt(weight)[:, None]
        return X, shift + mean, np.einsum("ij,ij->j", X, X)
    X = sparse.csc_array(X, copy=True)
    counts = np.diff(X.indptr)
    owner = np.arange(X.shape[1]).repeat(counts)

    def weighted_sums(values: Floats | float) -> np.ndarray:
        return np.bincount(owner, weight[X.indices] * values, X.shape[1])

    shift = np.zeros(X.shape[1])
    if centred:  # a column with no zeros can be shifted for free
        is_full = counts == X.shape[0]
        shift[is_full] = X.data[X.indptr[:-1][is_full]]
        X.data -= shift[owner]
    mean = weighted_sums(X.data) / total
    centre = mean * centred
    unstored = (total - weighted_sums(1.0)) * (counts < X.shape[0])
    squares = weighted_sums((X.data - centre[owner]) ** 2) + unstored * centre**2
    X.data *= np.sqrt(weight)[X.indices]
    return X, shift + mean, squares


def _from_table(X: Matrix, y: Floats, scaling: Scaling) -> Reduced:
    n_varying = int(np.count_nonzero(scaling.varies[:-1]))
    return Reduced(scaling, xy=y @ X, rows=X, response=np.ascontiguousarray(y), max_rank=n_varying)


def _fit_all_columns(X: Floats, y: Floats, tolerance: float) -> tuple[int, float, Floats]:
    """Return the rank, the residual sum of squares, and the squared pivots."""
    if not X.size:
        return 0, float(np.sum(np.square(y))), np.empty(0)
    basis, triangle, _ = linalg.qr(X, mode="economic", pivoting=True, check_finite=False)
    pivots = triangle.diagonal() ** 2
    basis = basis[:, : np.count_nonzero(pivots > tolerance)]
    residual = y - basis @ (y @ basis)
    return basis.shape[1], float(residual @ residual), pivots
