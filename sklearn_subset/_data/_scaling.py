"""Centring columns and bringing them to length 1.

The loops are compiled, since on a small table NumPy's calls would cost more than the search.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._jit import helper, kernel, writable
from .._lazy import cached_property
from .._tolerances import EPS
from .._typing import Floats, Mask

_MEAN, _SQUARES, _CENTRE, _LENGTH, _FACTOR, _N_MEASURES = range(6)


class Products(NamedTuple):
    """The cross-products of [1, X - shift, y - shift], if they are known from a larger table's."""

    matrix: Floats
    shift: Floats
    magnitude: Floats | None = None  # the diagonal from which `matrix` came by subtraction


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
        measures, varies = np.empty((_N_MEASURES, len(mean))), np.empty(len(mean), dtype=bool)
        measures[_MEAN], measures[_SQUARES] = mean, squares
        if not _measure(float(total_weight), bool(centred), measures, varies):
            raise _overflow()
        return cls(total_weight, mean, measures[_CENTRE], measures[_LENGTH], varies)

    @property
    def factor(self) -> Floats:
        return self.varies / self.length

    @property
    def mean_lengths(self) -> Floats:
        """How much of each scaled column lies along the constant: none, if it was centred."""
        return (self.mean - self.centre) * math.sqrt(self.total_weight) * self.factor

    @cached_property
    def extremes(self) -> Extremes:
        measures = np.array([self.centre, self.length, self.varies])
        return Extremes(*_find_extremes(float(self.total_weight), measures))


def standardise(products: Products, centred: bool) -> tuple[Floats, Scaling, float]:
    """Return the correlation matrix of [X, y], and the factor by which subtraction cancelled."""
    matrix, shift, magnitude = products
    size = len(shift)
    gram, measures = np.empty((size, size)), np.empty((_N_MEASURES, size))
    varies = np.empty(size, dtype=bool)
    measures[_MEAN] = shift
    measures[_SQUARES] = (matrix.diagonal() if magnitude is None else magnitude)[1:]
    matrix = writable(matrix if matrix.flags.c_contiguous else matrix.T)
    cancellation = _correlate(matrix, bool(centred), gram, measures, varies)
    if math.isnan(cancellation):
        raise _overflow()
    mean, centre, length = measures[_MEAN], measures[_CENTRE], measures[_LENGTH]
    return gram, Scaling(float(matrix[0, 0]), mean, centre, length, varies), cancellation


def _overflow() -> ValueError:
    return ValueError("X or y has values whose squares overflow. Rescale them.")


@helper
def _measure_column(total_weight: float, centred: bool, measures: Floats, j: int) -> bool:
    """Fill in a column's measures from its mean and squares. Return whether it varies."""
    centre, squares = measures[_MEAN, j] if centred else 0.0, measures[_SQUARES, j]
    rounding = 4 * EPS * centre
    varies = squares > total_weight * rounding * rounding
    length = math.sqrt(squares) if varies else 1.0
    measures[_CENTRE, j], measures[_LENGTH, j] = centre, length
    measures[_FACTOR, j] = 1 / length if varies else 0.0
    return varies


@kernel
def _measure(total_weight: float, centred: bool, measures: Floats, varies: Mask) -> bool:
    """Return False if any squares have overflowed."""
    for j in range(len(varies)):
        if not math.isfinite(measures[_SQUARES, j]):
            return False
        varies[j] = _measure_column(total_weight, centred, measures, j)
    return True


@kernel
def _correlate(
    products: Floats, centred: bool, gram: Floats, measures: Floats, varies: Mask
) -> float:
    """Start with the shift and magnitude in `measures`. Return NaN if squares have overflowed."""
    total, cancellation = products[0, 0], 0.0
    share = 1 / total if centred else 0.0
    for j in range(len(varies)):
        magnitude, mean = measures[_SQUARES, j], products[0, j + 1] / total
        squares = products[j + 1, j + 1] - (products[0, j + 1] * mean if centred else 0.0)
        if not math.isfinite(squares):
            return math.nan
        measures[_MEAN, j] += mean
        measures[_SQUARES, j] = squares
        varies[j] = _measure_column(total, centred, measures, j)
        # Only the rows can tell if a column that cancels altogether is constant.
        ratio = magnitude / squares if varies[j] else (math.inf if magnitude else 0.0)
        cancellation = ratio if ratio > cancellation else cancellation
    for i in range(len(varies)):
        mean, factor = products[0, i + 1] * share, measures[_FACTOR, i]
        for j in range(len(varies)):
            product = products[i + 1, j + 1] - mean * products[0, j + 1]
            gram[i, j] = product * factor * measures[_FACTOR, j]
        gram[i, i] = 1.0
    return cancellation


@kernel
def _find_extremes(total_weight: float, measures: Floats) -> tuple[float, float, float, float]:
    shortest, longest, highest, last = math.inf, 0.0, 0.0, 0.0
    for j in range(measures.shape[1]):
        centre, length, varies = measures[0, j], measures[1, j], measures[2, j]
        shortest = length if length < shortest else shortest
        longest = length if length > longest else longest
        highest = last if last > highest else highest
        last = total_weight * (centre / length) * (centre / length) if varies else 0.0
    return shortest, longest, math.sqrt(1 + highest), math.sqrt(1 + last)
