"""Rough score tests of every column at once, in a few passes over X however large the model."""

import numpy as np
from scipy import sparse

from .._families._loss import Expansion
from .._problem._columns import Columns
from .._typing import Floats, Mask
from ._least_squares import LeastSquares

# A column that only a few badly fitted rows touch has a vast score test, but little to gain. So
# its information counts as at least this share of the sum of its squared scores.
_LEAST_SHARE = 0.25


class Screen:
    def __init__(self, columns: Columns, ranks: LeastSquares) -> None:
        self._values, self._ranks = columns.values, ranks
        self._squares = columns.values.power(2) if sparse.issparse(columns.values) else None
        self._is_centred = ranks.squares.fit_intercept

    def scores(self, terms: Mask, expansion: Expansion) -> Floats:
        """Test each column's entry to a fit, taking its overlap with the model as if unweighted."""
        score, curvature = np.atleast_2d(expansion.score), expansion.row_curvature
        products = np.vstack([score, curvature]) @ self._values.T
        weights = np.vstack([curvature, _LEAST_SHARE * np.mean(score**2, axis=0)])
        information, least = map(self._weighted_squares, weights)
        ranks = self._ranks
        ranks.move_to(terms)
        is_new = ranks.state.norm > ranks.source.tolerance
        with np.errstate(all="ignore"):  # where there is no curvature left
            information -= self._is_centred * products[-1] ** 2 / curvature.sum()
            information = np.fmax(information, least) * ranks.state.norm
            tests = np.sum(products[:-1] ** 2, axis=0) / information
        return np.where(is_new & np.isfinite(tests), tests, 0)

    def _weighted_squares(self, weight: Floats) -> Floats:
        if self._squares is None:
            return np.einsum("ij,ij,j->i", self._values, self._values, weight)
        return self._squares @ weight
