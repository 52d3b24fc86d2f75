"""With more rows than columns, least squares has curvature of its own to add to the ridge.

A Cholesky factor of the cross-products less a diagonal certifies it. They are in float32, which
halves the time, and the bound allows for the rounding: doc/theory.rst has the derivation.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigvalsh_tridiagonal, lapack

from ..._typing import Floats
from ._whitened import Whitened

_MAX_COLUMNS = 5000  # more would take too long to factorise in one call
_LEAST_ROWS_PER_COLUMN = 1.1  # with fewer, the least eigenvalue is lost in the rounding
_BLOCK_ROWS, _BLOCK_WORK = 2048, 250_000_000
_PRODUCTS_PER_WORK = 90  # a unit of work is about a nanosecond
_LANCZOS_STEPS = 30
_SHARES = 0.6, 0.15  # of the estimate of the least eigenvalue, which is too high
_ROUNDOFF = 1.01 * 2.0**-24  # of float32, with room for the errors of second order


class Curvature(NamedTuple):
    """For any coefficients d, |Z d|² is at least `least` |d|² - `error` (sum of |d_j|)²."""

    least: float = 0.0
    error: float = 0.0

    def lent_to(self, n_columns: int) -> tuple[float, float]:
        """For models of so many columns, return what the ridge gains and what rounding costs."""
        gain = self.least - 2 * self.error * n_columns
        return (gain, 2 * self.error) if gain > 0 else (0.0, 0.0)


def certifying_work(whitened: Whitened) -> float:
    """Return about how much it takes, or infinity if there is no curvature to certify."""
    n_rows, n_columns = len(whitened.weight), len(whitened.terms.columns)
    is_tall = n_rows >= _LEAST_ROWS_PER_COLUMN * n_columns
    if not (whitened.fitter.is_quadratic and is_tall and n_columns <= _MAX_COLUMNS):
        return np.inf
    return n_columns**2 * (n_rows + n_columns / 3) / _PRODUCTS_PER_WORK + n_rows * n_columns


def certify(whitened: Whitened) -> Generator[Curvature | None]:
    """Yield None after each slice of the work, and then the result."""
    n_rows, n_columns = len(whitened.weight), len(whitened.terms.columns)
    step = min(_BLOCK_ROWS, n_rows, _BLOCK_WORK * _PRODUCTS_PER_WORK // n_columns**2)
    gram, part = (np.zeros((n_columns, n_columns), np.float32, order="F") for _ in range(2))
    starts = range(0, n_rows, step)
    for start in starts:
        rows = whitened.single_rows(start, min(start + step, n_rows))
        gram += blas.ssyrk(1.0, rows.T, c=part, overwrite_c=True)
        yield None
    # A column of zeros has a coefficient of 0 in every fit, so any curvature will do for it.
    diagonal = np.where(gram.diagonal() > 0, gram.diagonal(), 1)
    np.fill_diagonal(gram, diagonal)
    n_roundings = step + len(starts) + n_columns + 8
    error = n_roundings * _ROUNDOFF * float(diagonal.max())
    estimate = _estimate_least_eigenvalue(gram)
    for share in _SHARES:
        least = float(np.float32(share * estimate))
        if not least > 2 * error:
            break
        yield None
        part[:] = gram
        np.fill_diagonal(part, diagonal - least)
        if _is_positive_definite(part):
            yield Curvature(least, error)
            return
    yield Curvature()


def _is_positive_definite(upper: Floats) -> bool:
    factor, failed = lapack.spotrf(upper, clean=False, overwrite_a=True)
    return not failed and bool(np.isfinite(factor.diagonal()).all())


def _estimate_least_eigenvalue(upper: Floats) -> float:
    """Take a few steps of Lanczos's method."""
    vector = np.random.default_rng(0).standard_normal(len(upper), np.float32)
    vector /= np.linalg.norm(vector)
    previous, diagonal, beside = np.zeros_like(vector), [], [0.0]
    for _ in range(min(_LANCZOS_STEPS, len(upper))):
        image = blas.ssymv(1.0, upper, vector) - beside[-1] * previous
        diagonal.append(float(image @ vector))
        image -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(image)))
        if beside[-1] < 1e-4:
            break
        previous, vector = vector, image / beside[-1]
    return float(eigvalsh_tridiagonal(diagonal, beside[1:-1])[0])
