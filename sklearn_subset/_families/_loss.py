"""What Newton's method and the bounds need of a family, once it is given some rows.

The linear predictor `eta` has shape (n_rows,), or (n_predictors, n_rows) if each row has several.
Derivatives are of half the deviance. A batch of shifts of `eta` has one more axis, in front.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data._tables import densify
from .._tolerances import FLAT, RUNAWAY_DRIFT
from .._typing import Floats, Mask, Matrix


class Observations(NamedTuple):
    """The rows that count."""

    y: Floats
    weight: Floats
    offset: Floats
    weight_kind: str


class Canonical(NamedTuple):
    """Half of each row's deviance as `scale * c(u) - target * u + constant`, for compiled code.

    c is log(1 + exp(u)) or exp(u), and u is `offset` plus `sign` times the model's predictor.
    """

    is_logistic: bool
    scale: Floats
    target: Floats
    constant: Floats
    offset: Floats
    sign: float
    magnitude: float  # of the terms that cancel in a deviance

    def writable(self) -> "Canonical":
        """A worker's arrays may be read-only, and numba would compile again for that."""
        arrays = (np.require(part, np.float64, ["C", "W"]) for part in self[1:5])
        return Canonical(self.is_logistic, *arrays, self.sign, self.magnitude)  # type: ignore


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
    def jeffreys_score(self, columns: Matrix, covariance: Floats) -> Floats:
        """Return the gradient in eta of half the logarithm of the Hessian's determinant."""

    def damping(self, drift: Floats) -> Floats:
        """Return the share of an exit's step that gives a feasible dual point with a high value."""
        return 0.9 / np.maximum(drift, 1)

    def weighted(self, columns: Floats, least: float = 0.0) -> Floats:
        """Return a matrix whose product with its transpose is about one predictor's Hessian.

        No row weighs under the share `least` of the heaviest.
        """
        curvature = self.row_curvature
        return columns * np.sqrt(np.maximum(curvature, least * max(curvature.max(), 1e-150)))

    def row_scores(self, columns: Matrix) -> Floats:
        """Return each row's share of the score of each coefficient, of shape (n_coefs, n_rows)."""
        return np.vstack([densify(columns * score) for score in np.atleast_2d(self.score)])


class Loss(ABC):
    """A family's deviance on some rows, as a function of the linear predictor."""

    # Whether `dispersion` may find that the spread is not what the family assumes.
    may_be_overdispersed = False
    is_convex = True  # if not, it has `sections`
    relative_cost = 1  # of a move and its bounds, for each linear predictor

    def __init__(self, observations: Observations) -> None:
        self.y, self.weight, self.offset, self.weight_kind = observations

    @abstractmethod
    def null_intercept(self) -> Floats:
        """Guess the intercept of the null model, of shape () or (n_predictors,)."""

    @abstractmethod
    def deviance(self, eta: Floats) -> float: ...

    @abstractmethod
    def expand(self, eta: Floats) -> Expansion: ...

    def score(self, eta: Floats, out: Floats) -> None:
        """Write the expansion's score, to the absolute precision that a solver needs."""
        out[:] = self.expand(eta.copy()).score

    def deviances(self, etas: Floats) -> Floats:
        """Return the deviance for each of a batch of linear predictors."""
        return np.array([self.deviance(eta) for eta in etas])

    def information(self, eta: Floats) -> Expansion:
        """Return the expansion whose Hessian gives the standard errors."""
        return self.expand(eta)

    def dispersion(self, eta: Floats, residual_df: float) -> float | None:
        """Estimate the dispersion at a fit, or return None if it is taken to be 1."""
        return None

    def parameters(self, eta: Floats) -> dict[str, Any]:
        """Return anything besides the coefficients that the family estimates at a fit."""
        return {}

    def held_at(self, eta: Floats) -> "Loss":
        """Return the loss with those parameters held at their values for a fit."""
        return self

    def held_out(self, test: Observations) -> Callable[[Floats, Floats], float]:
        """For a family that cannot score by row, return the deviance of other rows.

        It is a function of a fit's linear predictor on these rows, and on those.
        """
        raise NotImplementedError

    @property
    def canonical(self) -> Canonical | None:
        """The loss in the form that compiled code takes, if it has one."""
        return None

    def sections(self, eta: Floats) -> "Sections | None":
        """Return convex losses near a fit that bound this one, or None if it is convex itself."""
        return None


@dataclass(frozen=True)
class Sections(ABC):
    """Convex losses, from whose lower bounds follows one on a loss that is not convex."""

    losses: Sequence[Loss]

    @abstractmethod
    def combine(self, bounds: Floats) -> Floats:
        """Bound each of some models, given bounds of shape (n_losses, n_models)."""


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
