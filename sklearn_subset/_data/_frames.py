"""Coding a pandas or polars frame as numbers, with one dummy per level after the first."""

import re
from collections import Counter
from collections.abc import Collection
from numbers import Number
from typing import Any

import narwhals
import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._typing import Ints, Matrix
from ._labels import label_of, text_levels, unique_labels

Frame = nw.DataFrame[Any]
Series = narwhals.Series[Any]
# By position: the levels of each column that is not numeric. An unread column has none.
Levels = dict[int, list[str]]

_UNNAMED = re.compile(r"Unnamed: 0|")
_SPARSE_FROM = 10_000_000


def code_frame(
    frame: Frame, levels: Levels | None, unread: Collection[int]
) -> tuple[Matrix, Levels]:
    """Code `frame` with the given levels or, if there are none yet, with those that it holds."""
    learning = levels is None
    levels = {} if levels is None else levels
    schema = frame.schema
    if learning and 0 not in unread:
        _refuse_saved_index(frame)
    if not levels and all(dtype.is_float() or dtype.is_integer() for dtype in schema.values()):
        numbers = frame.to_numpy()
        if numbers.dtype.kind in "fiu":
            return numbers, levels

    parts = []
    for position, (column, dtype) in enumerate(
        zip(frame.iter_columns(), schema.values(), strict=True)
    ):
        if position in levels:
            parts.append(_codes(column, column.to_list(), levels[position]))
        elif dtype.is_numeric() or dtype == nw.Boolean or _holds_numbers(column, dtype):
            parts.append(_numbers(column))
        elif not learning:
            raise ValueError(
                f"Column {column.name!r} held numbers in fit, but now has type {dtype}; "
                f"one value is {column[0]!r}. Convert it to numbers."
            )
        else:
            values = column.to_list()
            levels[position] = [] if position in unread else _find_levels(column, dtype, values)
            parts.append(_codes(column, values, levels[position]))
    return _assemble(parts, levels), levels


def count_coded_columns(n_features: int, levels: Levels) -> Ints:
    widths = np.ones(n_features, dtype=np.int64)
    for position, labels in levels.items():
        widths[position] = max(len(labels) - 1, 0)
    return widths


def _refuse_saved_index(frame: Frame) -> None:
    name = frame.columns[0]
    if isinstance(name, str) and _UNNAMED.fullmatch(name):
        first = frame.get_column(name)
        if first.dtype.is_integer() and first.n_unique() == len(first):
            raise ValueError(
                f"Column {name!r} has no name and a different whole number in each row, such as "
                f"{first[0]}: it looks like a saved row index. Drop it, exclude it or name it."
            )


def _holds_numbers(column: Series, dtype: Any) -> bool:
    return dtype == nw.Object and all(
        isinstance(value, Number | np.bool_) for value in column.drop_nulls().to_list()
    )


def _numbers(column: Series) -> np.ndarray:
    values = column.to_numpy()
    if values.dtype == object:
        _refuse_missing(column)
    return values.astype(np.float64, copy=False)


def _refuse_missing(column: Series) -> None:
    if column.null_count():
        raise ValueError(
            f"Column {column.name!r} has a missing value (NaN or null) in row "
            f"{column.is_null().arg_true()[0]}. Fill in or drop the incomplete and empty rows."
        )


def _find_levels(column: Series, dtype: Any, values: list[Any]) -> list[str]:
    is_category = dtype in (nw.Categorical, nw.Enum)
    is_text = dtype == nw.String or (dtype == nw.Object and any(isinstance(v, str) for v in values))
    if not (is_category or is_text):
        raise ValueError(
            f"Column {column.name!r} has type {dtype}; one value is {values[0]!r}. Convert it to "
            "numbers (a date to days since a start, say) or to a categorical type, or exclude it."
        )
    counts = Counter(values)
    if not all(isinstance(value, str) for value in counts):
        _refuse_missing(column)
    if is_text:
        return text_levels(str(column.name), counts)
    if dtype == nw.Categorical and column.implementation.is_polars():  # its order is incidental
        return sorted(unique_labels(counts))
    return unique_labels(v for v in column.cat.get_categories().to_list() if v in counts)


def _codes(column: Series, values: list[Any], labels: list[str]) -> Ints:
    if not labels:
        return np.zeros(len(values), dtype=np.int64)
    known = {label: code for code, label in enumerate(labels)}
    codes = {value: known.get(label_of(value), -1) for value in dict.fromkeys(values)}
    for value, code in codes.items():
        if code < 0:
            _refuse_missing(column)
            raise ValueError(f"Column {column.name!r} has the level {value!r}, not seen in fit.")
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


def _assemble(parts: list[np.ndarray], levels: Levels) -> Matrix:
    widths = count_coded_columns(len(parts), levels)
    starts = np.cumsum(widths) - widths
    shape = len(parts[0]), int(widths.sum())
    rows = np.arange(shape[0])
    entries = []
    for position, (part, start) in enumerate(zip(parts, starts, strict=True)):
        if position in levels:
            marked = np.flatnonzero(part)
            entries.append((marked, start + part[marked] - 1, np.ones(len(marked))))
        else:
            entries.append((rows, start, part))
    if shape[0] * shape[1] > _SPARSE_FROM and shape[1] > 10 * len(parts):
        row, column, value = np.hstack([np.broadcast_arrays(*entry) for entry in entries])
        return sparse.csr_array((value, (row.astype(int), column.astype(int))), shape)
    coded = np.zeros(shape, order="F")
    for row, column, value in entries:
        coded[slice(None) if row is rows else row, column] = value
    return coded
