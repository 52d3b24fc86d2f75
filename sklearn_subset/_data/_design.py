"""The checked problem that every search takes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_flag, check_option
from .._families import FAMILIES, GAUSSIAN, Family
from .._typing import Ints, Matrix, Table
from . import _dask
from ._reduction import EPS, Reduced, reduce_rows
from ._response import (
    Weights,
    as_numbers,
    check_length,
    check_range,
    read_classes,
    read_column,
    read_weights,
)
from ._rows import Rows
from ._tables import Layout, learn_layout, open_table
from ._terms import Features, Terms, build_terms

# A GLM whose mean deviance is below this fits exactly.
_EXACT_MEAN_DEVIANCE = 1e-12


class ModelOptions(NamedTuple):
    """The parameters that describe the model, as the user gave them."""

    family: str = "gaussian"
    offset: Any = None
    fit_intercept: bool = True
    include: Any = None
    exclude: Any = None
    feature_groups: Any = None
    hierarchy: Any = None
    weight_type: str = "auto"


@dataclass
class Design:
    """Coded data, terms and a family. The arrays are never written to."""

    X: Matrix
    y: Matrix
    weights: Weights
    layout: Layout
    terms: Terms
    family: Family
    fit_intercept: bool
    classes: np.ndarray | None = None
    y_eps: float = EPS
    # Whether another estimator fits the models, so that y and the family mean nothing here.
    is_external: bool = False

    @property
    def is_least_squares(self) -> bool:
        return self.family.name == "gaussian"

    @cached_property
    def offset(self) -> Matrix | None:
        return self.layout.offset_of(self.X)

    @cached_property
    def rows(self) -> Rows:
        y, weight = self.y, self.weights.values
        if self.is_least_squares and self.offset is not None:
            y = y - self.offset
        if weight is not None and self.weights.kind == "precision" and not self.is_least_squares:
            weight = weight / weight[weight > 0].mean()
        return Rows(self.X, y, weight, self.terms.columns)

    @cached_property
    def reduced(self) -> Reduced:
        return reduce_rows(self.rows, self.fit_intercept)

    @cached_property
    def n_obs(self) -> float:
        weight = self.weights.values
        return (
            len(self.rows) if weight is None or self.weights.kind == "precision" else weight.sum()
        )

    @property
    def rank(self) -> int:
        return self.reduced.full_fit[0]

    @property
    def is_saturated(self) -> bool:
        """Whether the full model leaves no residual degrees of freedom among distinct rows."""
        return self.rank > 0 and self.rank + self.fit_intercept >= self.reduced.n_distinct

    @cached_property
    def rss_unit(self) -> float:
        """The total sum of squares, which is 1 in the reduced problem."""
        return float(self.reduced.scaling.length[-1] ** 2)

    @cached_property
    def floor(self) -> float:
        """The deviance at or below which a fit is exact, and all fits tie."""
        if self.is_least_squares:
            return self.reduced.floor(self.y_eps) * self.rss_unit
        return _EXACT_MEAN_DEVIANCE * self.n_obs

    def likelihood_constant(self) -> float:
        """Return the part of -2 log L that is the same for every model."""
        if self.is_least_squares:
            weight = self.weights.values
            if weight is None or self.weights.kind != "precision":
                return 0.0
            return -float(np.log(weight[weight > 0]).sum())
        kept = slice(None) if self.rows.kept is None else self.rows.kept
        shares, weight = self.family.row_constant(self.y[kept]), self.rows.weight
        if shares is None:
            return 0.0
        return float(shares.sum() if weight is None else shares @ weight[kept])

    def on_rows(self, rows: Ints) -> "Design":
        """Return the same problem on some of the rows. X is not copied: the rest get weight 0."""
        weight = np.bincount(rows, minlength=self.X.shape[0]).astype(np.float64)
        if self.weights.values is not None:
            weight *= self.weights.values
        if not weight.any():
            raise ValueError("A split has no rows of positive sample_weight to fit on.")
        return replace(self, weights=self.weights._replace(values=weight))

    def without_rows(self) -> "Design":
        """Return a least-squares design that is cheap to send to another process."""
        light = replace(self, X=None, y=None, weights=Weights())
        light.reduced, light.n_obs = self.reduced, self.n_obs
        return light


def build_design(
    X: Table, y: Any, sample_weight: Any, options: ModelOptions, *, is_external: bool = False
) -> Design:
    """Check and code the input. If the fits are external, y is left as it is."""
    check_option("family", options.family, FAMILIES)
    check_flag("fit_intercept", options.fit_intercept)
    family = FAMILIES[options.family]
    table, names = open_table(X)
    n_rows, n_features = table.shape

    features = Features(n_features, names, options.feature_groups)
    excluded = features.find("exclude", options.exclude)
    offsets = features.find("offset", options.offset) if np.ndim(options.offset) == 0 else [0, 0]
    if len(offsets) > 1:
        raise ValueError("offset must be the name or position of one column of X.")
    matrix, layout = learn_layout(table, names, offsets[0] if offsets else None, excluded)
    terms = build_terms(features, layout, options.include, excluded + offsets, options.hierarchy)
    weights = read_weights(sample_weight, options.weight_type, n_rows)

    if _dask.is_lazy(matrix) and (is_external or family is not GAUSSIAN):
        raise ValueError("A Dask X works only for least squares. Compute it first.")
    design = Design(matrix, y, weights, layout, terms, family, bool(options.fit_intercept))
    design.is_external = is_external
    if _dask.is_lazy(matrix) and _dask.is_lazy(y):
        design.y = _dask.as_array(y).astype(np.float64)
        check_length("y", design.y, n_rows)
        if not np.isfinite(design.y).all().compute():
            raise ValueError("y contains NaN or infinity.")
        return design
    design.y = y = read_column(y, n_rows)
    if is_external:
        return design
    if family.name == "binomial":
        design.y, design.classes = read_classes(y, weights)
    else:
        design.y = as_numbers("y", y)
        design.y_eps = max(float(np.finfo(y.dtype).eps), EPS) if y.dtype.kind == "f" else EPS
        check_range(design.y, weights, family)
    return design
