"""Centring columns and bringing them to length 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._jit import writable
from .._lazy import cached_property
from .._typing import Floats, Mask
from ._measures import CENTRE, LENGTH, MEAN, N_MEASURES, SQUARES, correlate, find_extremes, measure


class Products(NamedTuple):
    """The cross-products of [1, X - shift, y - shift], if they are known from a larger table's."""

    matrix: Floats
    shift: Floats
    magnitude: Floats | None = None  # the diagonal from which `matrix` came by subtraction
    # Returns the R of the same rows, and its own shift, for less than a pass over them.
    triangle: Callable[..., tuple[Floats, Floats]] | None = None

    @property
    def has_lost_digits(self) -> bool:
        """Whether a pass over the rows would give clearly more accurate products."""
        diagonal = self.matrix.diagonal()
        return self.magnitude is not None and bool((self.magnitude > 10 * diagonal).any())


class Extremes(NamedTuple):
    shortest: float  # the least length
    longest: float
    x_uncentred: float  # the most that centring shortened a column of X, as a ratio
    y_uncentred: float


@dataclass
class Scaling:
    """How the columns of [X, y] were centred and brought to length 1."""

    total_weight: float
    mean: Floats
    centre: Floats  # the mean, or 0 without an intercept
    length: Floats  # 1 for a constant column
    varies: Mask

    @classmethod
    def of(cls, total_weight: float, mean: Floats, squares: Floats, centred: bool) -> "Scaling":
        measures, varies = np.empty((N_MEASURES, len(mean))), np.empty(len(mean), dtype=bool)
        measures[MEAN], measures[SQUARES] = mean, squares
        if not measure(float(total_weight), bool(centred), measures, varies):
            raise _overflow()
        return cls(total_weight, mean, measures[CENTRE], measures[LENGTH], varies)

    @property
    def factor(self) -> Floats:
        return self.varies / self.length

    @property
    def mean_lengths(self) -> Floats:
        """How much of each scaled column lies along the constant: none, if it was centred."""
        return (self.mean - self.centre) * math.sqrt(self.total_weight) * self.factor

    @cached_property
    def extremes(self) -> Extremes:
        measures = np.array([self.centre, self.length, self.factor])
        return Extremes(*find_extremes(float(self.total_weight), measures))


def standardise(products: Products, centred: bool) -> tuple[Floats, Scaling, float]:
    """Return the correlation matrix of [X, y], and the factor by which subtraction cancelled."""
    matrix, shift, magnitude, _ = products
    size = len(shift)
    gram, measures = np.empty((size, size)), np.empty((N_MEASURES, size))
    varies = np.empty(size, dtype=bool)
    measures[MEAN] = shift
    measures[SQUARES] = (matrix.diagonal() if magnitude is None else magnitude)[1:]
    matrix = writable(matrix if matrix.flags.c_contiguous else matrix.T)
    cancellation = correlate(matrix, bool(centred), gram, measures, varies)
    if math.isnan(cancellation):
        raise _overflow()
    mean, centre, length = measures[MEAN], measures[CENTRE], measures[LENGTH]
    return gram, Scaling(float(matrix[0, 0]), mean, centre, length, varies), cancellation


def _overflow() -> ValueError:
    return ValueError("X or y has values whose squares overflow. Rescale them.")
