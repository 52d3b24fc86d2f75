"""Kernels that standardise columns. On a small table NumPy's calls cost more than the search."""

import math

from .._jit import helper, kernel
from .._tolerances import EPS
from .._typing import Floats, Mask

# The rows of `measures`, which has an entry in each for every column of [X, y].
CENTRE, LENGTH, FACTOR, MEAN, SQUARES, N_MEASURES = range(6)


@helper
def _measure_column(total_weight: float, centred: bool, measures: Floats, j: int) -> bool:
    """Fill in a column's measures from its mean and squares. Return whether it varies."""
    centre, squares = measures[MEAN, j] if centred else 0.0, measures[SQUARES, j]
    rounding = 4 * EPS * centre
    varies = squares > total_weight * rounding * rounding
    length = math.sqrt(squares) if varies else 1.0
    measures[CENTRE, j], measures[LENGTH, j] = centre, length
    measures[FACTOR, j] = 1 / length if varies else 0.0
    return varies


@kernel
def measure(total_weight: float, centred: bool, measures: Floats, varies: Mask) -> bool:
    """Return False if any squares have overflowed."""
    for j in range(len(varies)):
        if not math.isfinite(measures[SQUARES, j]):
            return False
        varies[j] = _measure_column(total_weight, centred, measures, j)
    return True


@kernel
def correlate(
    products: Floats, centred: bool, gram: Floats, measures: Floats, varies: Mask
) -> float:
    """Start with the shift and magnitude in `measures`. Return NaN if squares have overflowed."""
    total, cancellation = products[0, 0], 0.0
    share = 1 / total if centred else 0.0
    for j in range(len(varies)):
        magnitude, mean = measures[SQUARES, j], products[0, j + 1] / total
        squares = products[j + 1, j + 1] - (products[0, j + 1] * mean if centred else 0.0)
        if not math.isfinite(squares):
            return math.nan
        measures[MEAN, j] += mean
        measures[SQUARES, j] = squares
        varies[j] = _measure_column(total, centred, measures, j)
        # Only the rows can tell if a column that cancels altogether is constant.
        ratio = magnitude / squares if varies[j] else (math.inf if magnitude else 0.0)
        cancellation = ratio if ratio > cancellation else cancellation
    for i in range(len(varies)):
        mean, factor = products[0, i + 1] * share, measures[FACTOR, i]
        for j in range(len(varies)):
            product = products[i + 1, j + 1] - mean * products[0, j + 1]
            gram[i, j] = product * factor * measures[FACTOR, j]
        gram[i, i] = 1.0
    return cancellation


@kernel
def find_extremes(total_weight: float, measures: Floats) -> tuple[float, float, float, float]:
    """Return the fields of `Extremes`, given the first three rows of `measures`."""
    shortest, longest, highest, last = math.inf, 0.0, 0.0, 0.0
    for j in range(measures.shape[1]):
        length, centre = measures[LENGTH, j], measures[CENTRE, j] * measures[FACTOR, j]
        shortest = length if length < shortest else shortest
        longest = length if length > longest else longest
        highest = last if last > highest else highest
        last = total_weight * centre * centre
    return shortest, longest, math.sqrt(1 + highest), math.sqrt(1 + last)
