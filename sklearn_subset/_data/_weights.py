"""Sample weights, and what they mean."""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Floats
from ._response import as_numbers, check_length

WEIGHT_TYPES = ("auto", "frequency", "precision", "sampling")
_DOUBTFUL_MEAN_WEIGHT = 10


class Weights(NamedTuple):
    values: Floats | None = None
    # A weight type other than "auto", or "doubtful" for whole numbers that could be any of them.
    kind: str = "frequency"

    @property
    def count_rows(self) -> bool:
        """Whether a weight stands for that many observations."""
        return self.kind in ("frequency", "doubtful")


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    values = as_numbers("sample_weight", sample_weight)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    check_length("sample_weight", values.shape, n_rows)
    if values.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {values.min():g}.")
    require_weight(values)
    return values


def require_weight(values: Floats | None) -> None:
    if values is not None and not values.any():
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
    """Whether these are whole numbers, allowing for a division and a float32 on the way."""
    return bool((np.abs(values - np.round(values)) <= 1e-6 * np.abs(values)).all())
