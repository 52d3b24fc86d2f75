"""What a path's models give on the rows that they were fitted to."""

import math
from typing import Any

import numpy as np

from .._path import SubsetPath, details_of
from .._problem._design import Design
from .._typing import Floats


def family_parameters(design: Design, path: SubsetPath, index: int) -> dict[str, Any]:
    """Return what one model estimates besides its coefficients."""
    if not design.family.parameter_names:
        return {}
    return design.loss.parameters(_predictor(design, path, index))


def root_mean_squared_error(design: Design, path: SubsetPath, index: int) -> float | None:
    """Return one model's weighted error on the scale of y, or None if y is not an amount."""
    if design.family.is_least_squares:
        return math.sqrt(max(path.deviance[index], 0) / design.scaling.total_weight)
    if design.family.is_classifier or design.y.ndim > 1:
        return None
    loss = design.loss
    with np.errstate(over="ignore"):
        errors = loss.y - design.family.mean(_predictor(design, path, index))
        return math.sqrt(np.average(errors**2, weights=loss.weight))


def _predictor(design: Design, path: SubsetPath, index: int) -> Floats:
    columns, values, intercepts = details_of(path).fits.coefs
    is_used = np.atleast_2d(values[index]).any(axis=0)
    return design.fitted_predictor(columns[is_used], values[index][..., is_used], intercepts[index])
