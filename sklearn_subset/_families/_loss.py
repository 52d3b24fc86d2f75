"""What Newton's method and the bounds need of a family, once it is given some rows.

The linear predictor `eta` has shape (n_rows,), or (n_predictors, n_rows) if each row has several.
Derivatives are of half the deviance. A batch of shifts of `eta` has one more axis, in front.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._tolerances import FLAT, RUNAWAY_DRIFT
from .._typing import Floats, Mask, Matrix


class Observations(NamedTuple):
    """The rows that count."""

    y: Floats
    weight: Floats
    offset: Floats
    weight_kind: str


class Expansion(ABC):
    """The deviance to second order about one linear predictor. W is the matrix of curvatures."""

    score: Floats  # minus the gradient, shaped like eta

    @property
    @abstractmethod
    def row_curvature(self) -> Floats:
        """Roughly how much each row weighs in the Hessian, of shape (n_rows,)."""

    @abstractmethod
    def times(self, shifts: Floats) -> Floats:
        """Multiply a shift, or each of a batch, by W."""

    @abstractmethod
    def hessian(self, columns: Matrix) -> Floats:
        """Return the Hessian for columns of shape (n_coefs, n_rows), predictor by predictor."""

    @abstractmethod
    def drift(self, shifts: Floats) -> Floats:
        """Return, for each shift of a batch, the largest share by which it changes a fitted mean.

        Up to 1, `score - times(shift)` is a feasible point of the dual problem.
        """

    @abstractmethod
    def dual_cost(self, shifts: Floats, slack: float) -> Floats:
        """Bound what the dual objective loses at that point, on the scale of the deviance.

        The bound must hold if each shift is off by a drift of `slack`. See doc/theory.rst.
        """

    @abstractmethod
    def without_runaways(self, shift: Floats) -> tuple["Expansion", float]:
        """Leave out the parts of the deviance that vanish along `shift`. Also return their sum."""

    @abstractmethod
    def jeffreys_score(self, columns: Floats, covariance: Floats) -> Floats:
        """Return the gradient in eta of half the logarithm of the Hessian's determinant."""


class Loss(ABC):
    """A family's deviance on some rows, as a function of the linear predictor."""

    # Whether the deviance is convex in eta, so that duality bounds the moves that are not fitted.
    is_convex = True
    # Whether `dispersion` may find that the spread is not what the family assumes.
    may_be_overdispersed = False

    def __init__(self, observations: Observations) -> None:
        self.y, self.weight, self.offset, self.weight_kind = observations

    @abstractmethod
    def null_intercept(self) -> Floats:
        """Guess the intercept of the null model, of shape () or (n_predictors,)."""

    @abstractmethod
    def deviance(self, eta: Floats) -> float: ...

    @abstractmethod
    def expand(self, eta: Floats) -> Expansion: ...

    def information(self, eta: Floats) -> Expansion:
        """Return the expansion whose Hessian gives the standard errors."""
        return self.expand(eta)

    def dispersion(self, eta: Floats, residual_df: float) -> float | None:
        """Estimate the dispersion at a fit, or return None if it is taken to be 1."""
        return None

    def parameters(self, eta: Floats) -> dict[str, Floats]:
        """Return anything besides the coefficients that the family estimates at a fit."""
        return {}


def dual_cost_factor(drift: Floats) -> Floats:
    """Bound 2 ((1 - x) log(1 - x) + x) / x² from above, for x from 0 to 1."""
    factor = drift * (2 / 3)
    factor += 1 / 3
    factor *= drift
    factor += 1
    return np.asarray(factor)


def has_run_away(pull: Floats, shift: Floats) -> Mask:
    """Mark parts of the deviance that have all but vanished, given their unweighted derivatives."""
    return (pull < FLAT) | ((pull < np.sqrt(FLAT)) & (np.abs(shift) > RUNAWAY_DRIFT))
