"""Sample weights, and what they mean."""

from typing import Any, NamedTuple

import numpy as np

from .._tolerances import ROUNDING
from .._typing import Floats
from ._response import as_numbers, check_length

WEIGHT_TYPES = ("auto", "frequency", "precision", "sampling")
_DOUBTFUL_MEAN_WEIGHT = 10
_ROUNDED_SHARES = (1e-9, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
_ROUNDED_PLACES = range(1, 9)
_CHANCE = 1e-6


class Weights(NamedTuple):
    values: Floats | None = None
    # A weight type other than "auto", or "doubtful" for whole numbers that could be any of them.
    kind: str = "frequency"

    @property
    def count_rows(self) -> bool:
        """Whether a weight stands for that many observations."""
        return self.kind in ("frequency", "doubtful")


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    values = open_weights(sample_weight, n_rows)
    check_weights(values)
    return values


def open_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return the weights as numbers. Those of rows that will be dropped may be anything."""
    if sample_weight is None:
        return None
    values = as_numbers("sample_weight", sample_weight, may_have_gaps=True)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    check_length("sample_weight", values.shape, n_rows)
    return values


def check_weights(values: Floats | None) -> None:
    if values is None:
        return
    if not np.isfinite(values).all():
        raise ValueError("sample_weight contains NaN or infinity. Give such a row a weight of 0.")
    if values.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {values.min():g}.")
    if not values.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")


def interpret(values: Floats | None, weight_type: str, *, are_denominators: bool) -> Weights:
    """Resolve `weight_type`. Exposures and numbers of trials are denominators of y."""
    if values is None:
        return Weights()
    if weight_type != "auto":
        return Weights(values, weight_type)
    if are_denominators:
        return Weights(values, "precision")
    if (values != np.round(values)).any():
        return Weights(values, "sampling")
    is_doubtful = values[values > 0].mean() > _DOUBTFUL_MEAN_WEIGHT
    return Weights(values, "doubtful" if is_doubtful else "frequency")


def are_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def are_counts_over(y: Floats, weight: Floats) -> bool:
    """Whether y is a whole number over its weight, to the digits that a file may have kept."""
    counts = y * weight
    errors = np.abs(counts - np.round(counts))
    if (errors <= ROUNDING * counts).all():
        return True
    tolerances = [share * counts for share in _ROUNDED_SHARES]
    places = next((d for d in _ROUNDED_PLACES if (y == np.round(y, d)).all()), None)
    if places is not None:
        tolerances.append(weight * 0.51 * 10.0**-places + _ROUNDED_SHARES[-2] * counts)
    # A tolerance shows nothing unless other numbers would hardly ever come so near to whole ones.
    is_telling = y != np.round(y)
    return any(
        (errors <= tolerance).all() and np.prod(np.minimum(2 * tolerance[is_telling], 1)) < _CHANCE
        for tolerance in tolerances
    )
