"""Loops over vectors, which the kernels share. BLAS costs more to call than these take."""

from .._jit import helper, merged
from .._typing import Floats

FourRows = tuple[Floats, Floats, Floats, Floats]
FourNumbers = tuple[float, float, float, float]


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


# Four rows at a time share the loads and stores of the other vector.


@merged
def four_dots(rows: FourRows, vector: Floats) -> FourNumbers:
    a, b, c, d = rows
    with_a = with_b = with_c = with_d = 0.0
    for i in range(len(vector)):
        with_a += a[i] * vector[i]
        with_b += b[i] * vector[i]
        with_c += c[i] * vector[i]
        with_d += d[i] * vector[i]
    return with_a, with_b, with_c, with_d


@merged
def add_four(target: Floats, factors: FourNumbers, rows: FourRows) -> None:
    a, b, c, d = rows
    of_a, of_b, of_c, of_d = factors
    for i in range(len(target)):
        target[i] += of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
