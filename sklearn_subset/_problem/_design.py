"""Coded rows with their terms and, for a linear model, their family."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data._dask import is_lazy
from .._data._layout import Coded, Layout
from .._data._reduction import reduce_rows
from .._data._rows import DaskRows, Rows
from .._data._scaling import Products, Scaling
from .._data._terms import Terms
from .._data._weights import Weights
from .._families import Family
from .._families._loss import Loss, Observations
from .._lazy import cached_property
from .._tolerances import EPS, EXACT_MEAN_DEVIANCE, EXTREME
from .._typing import Floats, Ints, Matrix
from ._columns import Columns
from ._squares import Squares


@dataclass
class Problem:
    """Rows and the terms to choose among. The arrays are never written to."""

    X: Any
    y: Any
    weights: Weights
    layout: Layout
    terms: Terms

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @cached_property
    def counted(self) -> Ints | slice:
        return self._weighted_rows()

    @cached_property
    def n_obs(self) -> float:
        return self._count(self.weights.values)

    def _weighted_rows(self) -> Ints | slice:
        weight = self.weights.values
        return slice(None) if weight is None or weight.all() else weight.nonzero()[0]

    def _count(self, weight: Floats | None) -> float:
        if weight is None:
            return self.n_rows
        return weight.sum() if self.weights.count_rows else int(np.count_nonzero(weight))

    def on_rows(self, rows: Ints) -> Self:
        """Return the same problem on some of the rows. X is not copied: the rest get weight 0."""
        weight = np.bincount(rows, minlength=self.n_rows).astype(np.float64)
        if self.weights.values is not None:
            weight *= self.weights.values
        if not weight.any():
            raise ValueError("A split has no rows of positive sample_weight to fit on.")
        return replace(self, weights=self.weights._replace(values=weight))


@dataclass
class Design(Problem):
    """A problem for a linear model, with X and y coded as numbers."""

    family: Family
    fit_intercept: bool  # whether a constant is free in every model
    classes: np.ndarray | None = None
    y_eps: float = EPS
    n_moves: float = math.inf  # about how many the search will make, which decides the rows' form

    @property
    def has_intercept(self) -> bool:
        """Whether that constant is a coefficient, and does not just cancel."""
        return self.fit_intercept and self.family.has_intercept

    @cached_property
    def counted(self) -> Ints | slice:
        """The rows of positive weight that the likelihood depends on."""
        rows = self._weighted_rows()
        is_informative = None if is_lazy(self.y) else self.family.informative(self.y[rows])
        if is_informative is None or is_informative.all():
            return rows
        return np.arange(self.n_rows)[rows][is_informative]

    @cached_property
    def n_obs(self) -> float:
        weight, is_observed = self.weights.values, self.family.observed(self.y)
        if is_observed is not None:
            weight = is_observed * (1.0 if weight is None else weight)
        return self._count(weight)

    @cached_property
    def coded(self) -> Coded:
        return self.layout.with_offset_column(self.X)

    @cached_property
    def fit_weights(self) -> Weights:
        """The weights as the likelihood takes them."""
        weight = self.weights.values
        if weight is None or self.weights.kind != "sampling":
            return self.weights
        return self.weights._replace(values=weight / weight[self._weighted_rows()].mean())

    @cached_property
    def likelihood_size(self) -> float:
        """The number of observations in the likelihood, which is not always that of a penalty."""
        weight = self.fit_weights.values
        return self.n_rows if weight is None else float(weight.sum())

    @cached_property
    def rows(self) -> Rows:
        """The rows to reduce. Only the relations among the columns matter, so y is left out."""
        return Rows(
            self.X, np.zeros(self.n_rows), self._even_weights(), self.terms.columns, self._n_passes
        )

    @cached_property
    def squares(self) -> Squares:
        return self._reduce(None)

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self.observations(self.counted, self.fit_weights.values))

    def observations(self, rows: Ints | slice, weight: Floats | None) -> Observations:
        y, offset = self.y[rows], self.coded.offset
        weight = np.ones(len(y)) if weight is None else weight[rows]
        offset = np.zeros(len(y)) if offset is None else offset[rows]
        return Observations(y, weight, offset, self.weights.kind)

    def fitted_predictor(self, columns: Ints, values: Floats, intercept: Floats) -> Floats:
        """Return one model's linear predictor as `loss` takes it, given its coded columns."""
        eta = self.coded.linear_predictor(columns, values, np.asarray(intercept))
        return self.family.contrasts(eta[self.counted].T)

    @cached_property
    def columns(self) -> Columns:
        columns = Columns.of(self.rows, self.fit_intercept, self.has_intercept)
        self.refuse_extreme_scales(columns.scaling)
        return columns

    @cached_property
    def scaling(self) -> Scaling:
        return self.columns.scaling

    @cached_property
    def null_deviance(self) -> float:
        with np.errstate(over="ignore"):  # of a wild offset
            return self.loss.deviance(self.loss.offset + self.null_intercept[..., None])

    @cached_property
    def null_intercept(self) -> Floats:
        return self.loss.null_intercept() * self.has_intercept

    @cached_property
    def floor(self) -> float:
        """The deviance at or below which a fit is exact, and all fits tie."""
        return EXACT_MEAN_DEVIANCE * self.family.exact_fit_scale(self.loss.y, self.loss.weight)

    def likelihood_constant(self) -> float:
        """Return the part of -2 log L that is the same for every model."""
        weights = self.fit_weights
        if weights.values is not None:
            weights = weights._replace(values=weights.values[self.counted])
        return self.family.likelihood_constant(self.y[self.counted], weights)

    def check_response(self) -> None:
        self.family.check(self.y[self.counted], self.classes)

    @property
    def _n_passes(self) -> float:
        """Kept rows are passed over once a move, and again for each column of a wide term."""
        terms = self.terms
        return self.n_moves * (1 + len(terms.columns) - len(terms))

    def _even_weights(self) -> Floats | None:
        """What depends on what is the same for any positive weights, and clearest for even ones."""
        if isinstance(self.counted, slice):
            return None
        return np.bincount(self.counted, minlength=self.n_rows).astype(np.float64)

    def _reduce(self, known: Products | None) -> Squares:
        rows = self.rows
        counts: dict[int, int] = {}  # cheaper to set up than functools.cache

        def n_distinct(enough: int) -> int:
            if enough not in counts:
                counts[enough] = rows.count_distinct(enough, self.y)
            return counts[enough]

        reduced = reduce_rows(rows, self.fit_intercept, n_distinct, known)
        self.refuse_extreme_scales(reduced.scaling)
        enough = int(np.count_nonzero(reduced.scaling.varies[:-1])) + 2
        # Cross-products that leave a residual have already shown that some rows are spare.
        has_residual = reduced.gram is not None and reduced.scaling.varies[-1]
        count = enough if has_residual else n_distinct(enough)
        return Squares(self.terms, reduced, self.fit_intercept, self.n_obs, count, self.y_eps)

    def refuse_extreme_scales(self, scaling: Scaling) -> None:
        unit, extremes = math.sqrt(scaling.total_weight), scaling.extremes
        lowest, highest = unit / EXTREME, unit * EXTREME
        has_constants = np.count_nonzero(scaling.varies) < len(scaling.varies)
        if lowest <= extremes.shortest and extremes.longest <= highest and not has_constants:
            return
        is_extreme = (scaling.length < lowest) | (scaling.length > highest)
        if has_constants:
            # A column that seems constant and near 0 may only have squares that underflow.
            is_extreme &= scaling.varies
            suspects = (~scaling.varies & (np.abs(scaling.mean) < 1 / EXTREME)).nonzero()[0]
            peaks = self.rows.peaks(suspects)
            is_extreme[suspects] = (peaks > 0) & (peaks < 1 / EXTREME)
        if np.count_nonzero(is_extreme):
            column, columns = is_extreme.argmax(), self.terms.columns
            name = (
                "y" if column == len(columns) else repr(self.layout.coef_names()[columns[column]])
            )
            raise ValueError(
                f"The scale of {name} is outside {1 / EXTREME:g} to {EXTREME:g}, so its squares "
                "cannot be worked with. Rescale it."
            )


@dataclass
class LeastSquaresDesign(Design):
    """A design whose reduced rows hold y too, and so are all that a search needs."""

    products: Products | None = None  # of these rows, if they are already known

    @property
    def fit_weights(self) -> Weights:
        return self.weights

    @property
    def likelihood_size(self) -> float:
        return self.n_obs

    @cached_property
    def rows(self) -> Rows:
        offset: Matrix = self.coded.offset
        kind = DaskRows if is_lazy(self.X) else Rows
        y = self.y if offset is None else self.y - offset
        return kind(self.X, y, self.weights.values, self.terms.columns, self._n_passes)

    @cached_property
    def squares(self) -> Squares:
        return self._reduce(self.products)

    @cached_property
    def scaling(self) -> Scaling:
        return self.squares.reduced.scaling

    @cached_property
    def floor(self) -> float:
        return self.squares.floor

    def check_response(self) -> None:
        """Any numbers will do."""

    def on_rows(self, rows: Ints) -> Self:
        return replace(super().on_rows(rows), products=None)
