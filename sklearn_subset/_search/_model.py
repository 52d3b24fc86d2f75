"""What the stepwise and exact searches need of a fitted model, whatever its family."""

from typing import NamedTuple, Protocol

from .._data._design import Design
from .._fits import Fits
from .._typing import Floats, Ints, Mask


class Outlook(NamedTuple):
    """What each of some moves would lead to."""

    deviance: Floats  # exact up to rounding for least squares, and a lower bound for a GLM
    n_coefs: Ints


class Uncertainty(NamedTuple):
    """The covariance of a fit, for a dispersion of 1."""

    columns: Ints
    covariance: Floats  # the intercept, if there is one, and then `columns`
    dispersion: float
    diverging: Mask  # by row of `covariance`: whether separation sends it to infinity


class Model(Protocol):
    """A model that moves from one set of terms to another by updating its fit."""

    design: Design
    terms: Mask
    deviance: float
    n_coefs: int

    @property
    def work_per_move(self) -> int:
        """A rough cost of one move with its outlook, in nanoseconds."""

    def move_to(self, terms: Mask) -> None: ...

    def outlook(self, moves: Ints) -> Outlook:
        """Look at each move on its own: a term in the model would leave, and any other enter."""

    def deviance_after(self, move: int) -> float:
        """Return the true deviance after one move, without making it."""

    def fit_all(self, models: Mask) -> Fits: ...

    def uncertainty(self) -> Uncertainty: ...

    def drop_costs(self, moves: Ints) -> Floats:
        """Estimate the rise in deviance if each term left. This may order work, but not prune."""


def toggled(terms: Mask, move: int) -> Mask:
    changed = terms.copy()
    changed[move] = not changed[move]
    return changed
