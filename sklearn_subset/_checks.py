"""Checks of scalar parameters. Each raises a ValueError that names the parameter."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_number(value: Any) -> bool:
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    return is_real and not math.isnan(value)


def check_integer(name: str, value: Any, low: int = 0, *, optional: bool = False) -> None:
    if not ((optional and value is None) or (is_integer(value) and value >= low)):
        or_none = ", or None" if optional else ""
        raise ValueError(f"{name} must be an integer of at least {low}{or_none}; got {value!r}.")


def check_number(name: str, value: Any, high: float = math.inf, *, strict: bool = False) -> None:
    """Require a finite number from 0 to `high`, with both ends left out if `strict`."""
    is_finite = is_number(value) and math.isfinite(value)
    if is_finite and (0 < value < high if strict else 0 <= value <= high):
        return
    opening = "(" if strict else "["
    closing = ")" if strict or math.isinf(high) else "]"
    raise ValueError(f"{name} must be a number in {opening}0, {high:g}{closing}; got {value!r}.")


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_n_jobs(value: Any) -> None:
    if value is not None and not (is_integer(value) and value != 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {value!r}.")


def check_verbose(value: Any) -> None:
    check_integer("verbose", int(value) if isinstance(value, bool) else value)


def falling(name: str, values: Any, high: float = np.inf) -> np.ndarray:
    """Check a number or a list of them, and return the distinct ones from the largest."""
    if is_number(values):
        check_number(name, values, high)
        return np.array([values], dtype=np.float64)
    if (
        isinstance(values, np.ndarray)
        and values.dtype.kind == "f"
        and values.ndim == 1
        and len(values)
    ):
        check_number(name, float(values.min()), high)
        check_number(name, float(values.max()), high)
        return np.unique(values.astype(np.float64))[::-1]
    values = list(values) if np.ndim(values) else [values]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    for value in values:
        check_number(name, value, high)
    return np.array(sorted(set(values), reverse=True), dtype=np.float64)
