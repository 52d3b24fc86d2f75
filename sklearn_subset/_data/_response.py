"""Checking y and the sample weights."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._checks import check_option
from .._families import Family
from .._typing import Floats

_DOUBTFUL_MEAN_WEIGHT = 10


class Weights(NamedTuple):
    values: Floats | None = None
    # "frequency", "precision", or "doubtful" for whole numbers that could be either.
    kind: str = "frequency"


def read_column(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This fit requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = np.asarray(y)
        if y.ndim != 1 or y.dtype.kind == "c":
            y = column_or_1d(y, warn=True)
    check_length("y", y, n_rows)
    return y


def check_length(name: str, values: Any, n_rows: int) -> None:
    if values.shape != (n_rows,):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} has shape "
            f"{values.shape}."
        )


def as_numbers(name: str, values: Any) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}.") from error
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop the incomplete and empty rows.")
    return numbers


def check_range(y: Floats, weights: Weights, family: Family) -> None:
    counted = y if weights.values is None else y[weights.values > 0]
    if not family.admits(counted):
        raise ValueError(
            f"For family={family.name!r}, y must have {family.requirement}; it runs from "
            f"{counted.min():g} to {counted.max():g}."
        )


def read_classes(y: np.ndarray, weights: Weights) -> tuple[Floats, np.ndarray]:
    """Return y as 0 and 1, and the two labels."""
    if y.dtype.kind == "f":
        as_numbers("y", y)
    elif y.dtype == object and len(set(map(type, y))) > 1:
        raise ValueError("y has missing labels, or labels of several types.")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes, such as "
            f"{classes[:5].tolist()}. For more than two, use "
            "StepwiseSelector(estimator=LogisticRegression())."
        )
    if np.ptp(codes if weights.values is None else codes[weights.values > 0]) == 0:
        raise ValueError("y has only one class among the rows that count; two are needed.")
    return codes.astype(np.float64), classes


def read_weights(sample_weight: Any, weight_type: str, n_rows: int) -> Weights:
    check_option("weight_type", weight_type, ("auto", "frequency", "precision"))
    if sample_weight is None:
        return Weights()
    values = as_numbers("sample_weight", sample_weight)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    check_length("sample_weight", values, n_rows)
    if values.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {values.min():g}.")
    if not values.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
    if weight_type != "auto":
        return Weights(values, weight_type)
    if (values != np.round(values)).any():
        return Weights(values, "precision")
    is_doubtful = values[values > 0].mean() > _DOUBTFUL_MEAN_WEIGHT
    return Weights(values, "doubtful" if is_doubtful else "frequency")
