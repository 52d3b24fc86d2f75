"""Measuring terms of several columns by their spread, so that their coding does not matter.

Each function takes a batch of terms of one width.
"""

import numpy as np

from .._tolerances import FLAT
from .._typing import Floats, Ints


def inverse_roots(products: Floats) -> tuple[Floats, Ints]:
    """Return for each S a T that makes T S T' diagonal, of ones and zeros; and its rank."""
    squares = products.diagonal(axis1=1, axis2=2)
    scale = (squares > 0) / np.sqrt(np.where(squares > 0, squares, 1))
    values, vectors = np.linalg.eigh(products * scale[:, None] * scale[:, :, None])
    is_kept = values > FLAT * products.shape[1]
    lengths = np.sqrt(np.where(is_kept, values, np.inf))
    return vectors.mT * scale[:, None] / lengths[:, :, None], is_kept.sum(axis=1)


def about_the_mean(products: Floats, mean_lengths: Floats) -> Floats:
    """Centre cross-products, but not those of columns that span the constant."""
    if not mean_lengths.any():
        return products
    centred = products - mean_lengths[:, :, None] * mean_lengths[:, None]
    whitening, _ = inverse_roots(products)
    share_of_mean = np.sum((whitening @ mean_lengths[..., None]) ** 2, axis=(1, 2))
    return np.where((share_of_mean < 1 - FLAT)[:, None, None], centred, products)
