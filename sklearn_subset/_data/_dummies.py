"""Solving cross-products in which a factor has most of the columns.

No row has two of its dummies, so their block is diagonal, and eliminating it costs next to nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._typing import Floats
from ._scaling import Scaling

_MANY_DUMMIES = 500


class FullFit(NamedTuple):
    share: float  # of the total sum of squares, that the full model leaves
    inverse_norm: float  # at least the 1-norm of the inverse of the correlation matrix


def fit_past_dummies(products: Floats, scaling: Scaling, centred: bool) -> FullFit | None:
    """Take the products of [1, X, y]. Return None if they have no such block, or are singular."""
    if len(products) < _MANY_DUMMIES or not scaling.varies.all():
        return None
    span = _longest_disjoint_run(products[:-1, :-1])
    if span.stop - span.start < len(products) / 2:
        return None
    others = np.r_[int(not centred) : span.start, span.stop : len(products)]
    scale = np.append(scaling.total_weight**-0.5, scaling.factor)
    diagonal = products.diagonal()[span] * scale[span] ** 2
    shared = products[span, others] * scale[span, None] * scale[others]
    slopes = shared / diagonal[:, None]
    left = products[np.ix_(others, others)] * scale[others, None] * scale[others]
    root, failed = lapack.dpotrf(left - shared.T @ slopes)
    if failed:
        return None
    # The inverse is a diagonal plus V V', where V has a row for each column but the constant.
    inverse_root = lapack.dtrtri(root)[0]
    sizes = np.abs(np.vstack([slopes @ inverse_root, inverse_root[int(centred) :]]))
    norm = (1 / diagonal).max() + (sizes @ sizes.sum(axis=0)).max()
    return FullFit(float(root[-1, -1] ** 2), float(norm))


def _longest_disjoint_run(products: Floats) -> slice:
    """Find adjacent columns, after the first, of which no two share a row."""
    starts = np.r_[1, products.diagonal(1)[1:].nonzero()[0] + 2, len(products)]
    longest = np.diff(starts).argmax()
    span = slice(int(starts[longest]), int(starts[longest + 1]))
    is_diagonal = np.count_nonzero(products[span, span]) == span.stop - span.start
    return span if is_diagonal else slice(0, 0)
