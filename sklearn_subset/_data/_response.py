"""Opening y, before its family gives it a meaning."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from .._typing import Floats, Ints
from ._cells import Cells
from ._variables import GAP


def open_response(y: Any, n_rows: int) -> np.ndarray:
    """Return y as an array with one entry, or one row, for each row of X."""
    if y is None:
        raise ValueError("This fit requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        y = (
            np.where(y.mask, np.nan, y.data)
            if y.dtype.kind in "fiub"
            else np.where(y.mask, None, y.data)
        )
    if nw.dependencies.is_pyarrow_chunked_array(y):  # whose dictionary would lose its nulls
        y = y.combine_chunks()
    y = np.asarray(y)
    if not y.ndim:
        raise ValueError(f"y should be a 1d array with a value for each row of X; got {y!r}.")
    check_length("y", y.shape[:1], n_rows)
    return y


def find_gaps(y: np.ndarray) -> Ints:
    """Return the rows in which any part of y is missing."""
    if y.dtype.names:
        return np.unique(np.concatenate([find_gaps(y[field]) for field in y.dtype.names]))
    if y.dtype.kind in "fmM":
        is_gap = np.isnan(y)
    elif y.dtype.kind in "OU":
        cells = cells_of(y)
        are_blank = (isinstance(value, str) and not value.strip() for value in cells.distinct)
        is_gap = cells.recoded(GAP if is_blank else 0 for is_blank in are_blank) == GAP
    else:
        return np.empty(0, dtype=np.int64)
    return (is_gap if y.ndim == 1 else is_gap.reshape(len(y), -1).any(axis=1)).nonzero()[0]


def cells_of(y: np.ndarray) -> Cells:
    try:
        return Cells.of_values(y.ravel().tolist())
    except TypeError as error:
        raise ValueError(f"y must hold one number or label in each cell: {error}.") from error


def restore_type(y: np.ndarray) -> np.ndarray:
    """Give a y whose gaps are gone the type that it would have had without them."""
    return np.array(y.tolist()) if y.dtype == object and not isinstance(y.flat[0], str) else y


def as_column(y: np.ndarray) -> np.ndarray:
    return y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)


def check_length(name: str, shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} has shape "
            f"{shape}."
        )


def as_numbers(name: str, values: Any, advice: str = "", *, may_have_gaps: bool = False) -> Floats:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Fill them in or drop their rows.")
    if getattr(getattr(values, "dtype", None), "kind", "f") in "mM":
        raise ValueError(
            f"{name} has type {values.dtype}. Convert it to numbers in a unit of your choice."
        )
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.{advice}") from error
    if not (may_have_gaps or np.isfinite(numbers).all()):
        raise ValueError(f"{name} contains NaN or infinity.")
    return numbers
