"""Kernels that pass over n rows of p columns. Some are dense, and the rest thin: mostly 0."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jit import kernel
from .._typing import Floats

_CHUNK = 512  # rows at a time, so that the dense columns stay in the cache

Places = NDArray[np.uint32]  # among the p columns. Unsigned indices spare a test for negative ones.


class Entries(NamedTuple):
    """Some columns' values that are not 0, row by row."""

    starts: NDArray[np.uint64]  # (n + 1,)
    places: Places
    values: Floats


@kernel
def add_dense_products(dense: Floats, places: Places, weight: Floats, half: Floats) -> None:
    """Add to a matrix (p, p) that, with its transpose, has the weighted cross-products."""
    for first in range(0, len(weight), _CHUNK):
        rows = slice(first, first + _CHUNK)
        part = weight[rows]
        for a in range(len(dense)):
            for b in range(a + 1):
                left, right, total = dense[a][rows], dense[b][rows], 0.0
                for i in range(len(part)):
                    total += left[i] * right[i] * part[i]
                half[places[a], places[b]] += total / 2 if a == b else total


@kernel
def add_thin_products(
    dense: Floats, places: Places, thin: Entries, weight: Floats, half: Floats
) -> None:
    """Add the products in which a thin column has a part, likewise."""
    for row in range(len(weight)):
        start = thin.starts[row]
        for entry in range(start, thin.starts[row + 1]):
            place, weighted = thin.places[entry], thin.values[entry] * weight[row]
            for other in range(len(dense)):
                half[place, places[other]] += weighted * dense[other, row]
            for earlier in range(start, entry):
                half[place, thin.places[earlier]] += weighted * thin.values[earlier]
            half[place, place] += weighted * thin.values[entry] / 2


@kernel
def add_thin_forms(
    dense: Floats, places: Places, thin: Entries, matrix: Floats, out: Floats
) -> None:
    """Add the thin columns' part of each row's quadratic form in a symmetric matrix (p, p)."""
    for row in range(len(out)):
        start = thin.starts[row]
        for entry in range(start, thin.starts[row + 1]):
            place, value = thin.places[entry], thin.values[entry]
            total = matrix[place, place] * value / 2
            for other in range(len(dense)):
                total += matrix[place, places[other]] * dense[other, row]
            for earlier in range(start, entry):
                total += matrix[place, thin.places[earlier]] * thin.values[earlier]
            out[row] += 2 * value * total
