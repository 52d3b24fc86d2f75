"""Loops over vectors, which the kernels share. BLAS costs more to call than these take."""

from .._jit import helper
from .._typing import Floats


@helper
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@helper
def copy(target: Floats, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]
