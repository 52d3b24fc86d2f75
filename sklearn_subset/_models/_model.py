"""What the stepwise and exact searches need of a fitted model, whatever its family."""

from typing import NamedTuple, Protocol

from .._problem._squares import Squares
from .._typing import Floats, Ints, Mask
from ._fits import Fits


class Outlook(NamedTuple):
    """What each of some moves would lead to."""

    deviance: Floats  # a lower bound, unless the model has exact outlooks
    n_coefs: Ints


class Trial(NamedTuple):
    """The fit after one move."""

    deviance: float
    is_certified: bool


class Uncertainty(NamedTuple):
    """How well a fit's coefficients are known. Each predictor's intercept comes first."""

    columns: Ints
    covariance: Floats  # for a dispersion of 1
    dispersion: float | None  # None if it is taken to be 1
    diverging: Mask  # by row of `covariance`: whether separation leaves it no finite estimate


class Model(Protocol):
    """A model that moves from one set of terms to another by updating its fit."""

    squares: Squares  # its terms, and what depends on what
    floor: float  # the deviance of an exact fit
    terms: Mask
    deviance: float
    n_coefs: int  # the independent columns
    # Whether outlooks are exact, and moves run in compiled code that releases the GIL.
    has_updates: bool
    has_failed: bool  # whether any fit so far has not converged

    @property
    def work_per_move(self) -> int:
        """A rough cost of one move with its outlook, in nanoseconds."""

    @property
    def is_certified(self) -> bool:
        """Whether `deviance` is known to be the least that these terms allow."""

    @property
    def bounds_subsets(self) -> bool:
        """Whether no model with only some of these terms has a lower deviance."""

    def move_to(self, terms: Mask) -> None: ...

    def estimate_gains(self, moves: Ints) -> Floats | None:
        """On a very large table, roughly estimate the fall in deviance from each entry.

        It is NaN where there is no estimate. This may steer a walk, but not prune an exact search.
        """

    def outlook(self, moves: Ints) -> Outlook:
        """Look at each of some sorted moves: a term in the model would leave, any other enter."""

    def try_move(self, move: int) -> Trial:
        """Fit the model after one move, without making it."""

    def fit_all(self, models: Mask) -> Fits:
        """Fit some models. This one may be left at any terms."""

    def uncertainty(self) -> Uncertainty: ...

    def drop_costs(self, moves: Ints) -> Floats:
        """Estimate the rise in deviance if each term left. This may order work, but not prune."""


def toggled(terms: Mask, move: int) -> Mask:
    changed = terms.copy()
    changed[move] = not changed[move]
    return changed
