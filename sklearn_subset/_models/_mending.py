"""Solving afresh for coefficients that the updates left with too few digits.

The updates keep an inverse. With two or more near twins its rounding is magnified twice, which
spares the deviance but not the predictions.
"""

import numpy as np
from scipy import linalg

from .._data._reduction import Reduced
from .._heartbeat import beat
from .._tolerances import EPS, MODEL_TIE
from ._updates import Record

_LARGE_COEF = 100  # for columns and a response of length 1


def mend_coefficients(reduced: Reduced, record: Record, n_fits: int) -> None:
    """Replace the recorded coefficients of any fit that they do not bear out. This needs rows."""
    starts = record.starts[: n_fits + 1]
    large = np.flatnonzero(np.abs(record.coefs[: starts[-1]]) > _LARGE_COEF)
    for fit in np.unique(starts.searchsorted(large, side="right") - 1):
        beat()
        entries = slice(starts[fit], starts[fit + 1])
        block, coefs = reduced.dense_columns(record.columns[entries]), record.coefs[entries]
        allowed = np.sqrt(record.rss[fit]) * (1 + MODEL_TIE) + 10 * EPS * np.abs(coefs).sum()
        if np.linalg.norm(reduced.response - block @ coefs) > allowed:
            along, triangle = linalg.qr_multiply(block, reduced.response)
            coefs[:] = linalg.solve_triangular(triangle, along)
