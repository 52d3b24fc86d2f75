"""Least squares with a ridge, as plain least squares with a few more rows."""

from dataclasses import replace

import numpy as np

from ..._data._reduction import Reduced, reduce_rows
from ..._data._rows import Rows
from ..._models._fits import Coefficients
from ..._problem._design import Design
from ..._problem._spreads import about_the_mean
from ..._typing import Floats


def with_ridge(design: Design, ridge: float) -> Design:
    """Return a twin whose residual sum of squares is the penalised one."""
    squares, terms, scaling = design.squares, design.terms, design.scaling
    table = _as_rows(squares.reduced)
    mean = scaling.mean_lengths[:-1]
    penalty = np.zeros((len(mean), table.shape[1]))
    for width in np.unique(terms.widths):
        members = terms.starts[:-1][terms.widths == width, None] + np.arange(width)
        blocks = table.T[members]
        values, vectors = np.linalg.eigh(about_the_mean(blocks @ blocks.mT, mean[members]))
        roots = vectors * np.sqrt(ridge * np.where(values > 1e-14, values, 0))[:, None]
        penalty[members[:, None], members[:, :, None]] = roots
    table = np.vstack([table, penalty])
    rows = Rows(table[:, :-1], table[:, -1], None, np.arange(len(mean)))
    reduced = reduce_rows(rows, False, lambda enough: enough)
    reduced.scaling = replace(scaling, length=scaling.length * reduced.scaling.length)
    twin = replace(design)
    twin.squares = replace(squares, reduced=reduced, n_distinct=len(table) + 2)
    return twin


def residual_squares(design: Design, coefs: Coefficients) -> Floats:
    """Return each model's residual sum of squares, with no penalty."""
    table, length = _as_rows(design.squares.reduced), design.scaling.length
    fitted = (coefs.values * length[coefs.columns]) @ table.T[coefs.columns]
    return np.sum((table[:, -1] * length[-1] - fitted) ** 2, axis=1)


def _as_rows(reduced: Reduced) -> Floats:
    """Return dense rows of [X, y] that have the reduced cross-products."""
    if reduced.gram is not None:
        return np.linalg.cholesky(reduced.gram).T * reduced.scaling.varies
    return np.column_stack([reduced.dense_columns(slice(None)), reduced.response])
