"""Reading the columns of a pandas, polars or pyarrow frame, or of a matrix, as variables."""

import math
import re
from collections.abc import Iterable
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._typing import Matrix
from ._cells import Cells, Series, is_null
from ._labels import check_text, is_marker, label_of
from ._tables import Frame
from ._variables import GAP, Labels, Numbers, SparseNumbers, Variable

_MIN_TOTALLED_ROWS = 5
_PANDAS_TEXT = ("object", "str", "string")
_UNNAMED = re.compile(r"Unnamed: \d+|_duplicated_\d+|")


def as_one_matrix(table: Frame | Matrix) -> Matrix | None:
    """Return a table whose columns all hold plain numbers as a matrix, which is often no copy."""
    if not isinstance(table, nw.DataFrame):
        return table
    if table.implementation.is_pandas():  # narwhals would look inside each column of objects
        native = table.to_native()
        are_numbers = (isinstance(t, np.dtype) and t.kind in "fiu" for t in native.dtypes.tolist())
        return native.to_numpy() if all(are_numbers) else None
    if not all(dtype.is_float() or dtype.is_integer() for dtype in table.schema.values()):
        return None
    numbers = table.to_numpy()
    return numbers if numbers.dtype.kind in "fiu" else None


def read_variables(
    table: Frame | Matrix, positions: Iterable[int], *, markers_are_gaps: bool = False
) -> list[Variable]:
    """Read columns for a fit, and refuse those that are neither numbers nor a factor."""
    if not isinstance(table, nw.DataFrame):
        return _matrix_columns(table, positions)
    names, natives = table.columns, [None] * table.shape[1]
    if table.implementation.is_pandas():  # this is faster than looking up each name
        natives = [column for _, column in table.to_native().items()]
    return [_read_column(table, names[j], natives[j], markers_are_gaps) for j in positions]


def reread_variables(
    table: Frame | Matrix, positions: list[int], are_factors: list[bool]
) -> list[Variable]:
    """Read columns of new rows as the kinds that they were in the fit."""
    if not isinstance(table, nw.DataFrame):
        if any(are_factors):
            raise ValueError("The model was fitted on a frame with factors, so X must be a frame.")
        return _matrix_columns(table, positions)
    names, kinds = table.columns, zip(positions, are_factors, strict=True)
    return [_reread_column(table, names[position], is_factor) for position, is_factor in kinds]


def read_labels(cells: Cells, order: list[Any] | None = None) -> Labels:
    """Code cells by their place in `order`, or else in sorted order. A blank is a gap."""
    spelt = list(map(label_of, cells.distinct))
    present = set(spelt) - {""}
    if order is None:
        labels = sorted(present)
    else:
        labels = [label for label in dict.fromkeys(map(label_of, order)) if label in present]
    place = {label: code for code, label in enumerate(labels)}
    return Labels(cells.recoded(place.get(label, GAP) for label in spelt), labels)


def empty_rows(table: Frame | Matrix, rows: np.ndarray) -> np.ndarray:
    """Mark which of some rows have no value in any column."""
    if sparse.issparse(table):
        return np.zeros(len(rows), dtype=bool)
    if not isinstance(table, nw.DataFrame):
        return np.isnan(table[rows]).all(axis=1)
    return np.array([not filled_cells(table, row) for row in rows.tolist()], dtype=bool)


def filled_cells(frame: Frame, row: int) -> list[Any]:
    return [value for value in frame.row(row) if not is_null(value) and label_of(value)]


def refuse_stray_header(frame: Frame, positions: list[int]) -> None:
    """Refuse column names that show a saved row index, or a title read as the header."""
    names = frame.columns
    unnamed = [j for j in positions if isinstance(names[j], str) and _UNNAMED.fullmatch(names[j])]
    if len(unnamed) > 1 and len(unnamed) >= len(names) - 1:
        raise ValueError(
            f"The columns have no names, only {names[unnamed[-1]]!r} and the like: a title row or "
            "an empty row was read as the header row. Skip it (skiprows in read_csv)."
        )
    if unnamed[:1] == [0]:
        first = frame.get_column(names[0])
        if first.dtype.is_integer() and first.n_unique() == len(first):
            raise ValueError(
                f"Column {names[0]!r} has no name and a different whole number in each row, such "
                f"as {first[0]}: it looks like a saved row index. Drop it, exclude it or name it."
            )


def refuse_total_row(table: Frame | Matrix, y: np.ndarray) -> None:
    """Refuse a frame whose last row is the sum of the others, in y and in most of its numbers."""
    if not isinstance(table, nw.DataFrame) or len(y) < _MIN_TOTALLED_ROWS:
        return
    if y.ndim == 1 and y.dtype.kind in "fiu" and _ends_in_total(y):
        columns = [
            column.to_numpy() for column in table.iter_columns() if column.dtype.is_numeric()
        ]
        if 2 * sum(map(_ends_in_total, columns)) > len(columns):
            raise ValueError(
                f"Row {len(y) - 1}, the last, is the sum of the others: it looks like a total "
                "row. Skip it when reading the file (skipfooter in read_csv)."
            )


def _ends_in_total(values: np.ndarray) -> bool:
    last, total = float(values[-1]), float(values[:-1].sum(dtype=np.float64))
    if math.isnan(total):
        total = float(np.nansum(values[:-1], dtype=np.float64))
    has_parts = bool(np.count_nonzero(values) > _MIN_TOTALLED_ROWS)
    return has_parts and abs(last - total) < 1e-4 * abs(total)


def _read_column(frame: Frame, name: Any, native: Any, markers_are_gaps: bool) -> Variable:
    cells = None if native is None else _simple_cells(native)
    if isinstance(cells, Numbers):
        return cells
    if cells is not None:
        return _read_text(name, cells, markers_are_gaps)
    column = _plain(frame.get_column(name))
    dtype = column.dtype
    numbers = _read_numbers(column, dtype)
    return _read_factor(column, dtype, markers_are_gaps) if numbers is None else numbers


def _reread_column(frame: Frame, name: Any, is_factor: bool) -> Variable:
    cells = _simple_cells(frame.to_native()[name]) if frame.implementation.is_pandas() else None
    if isinstance(cells, Numbers) and not is_factor:
        return cells
    if isinstance(cells, Cells) and is_factor:
        return read_labels(cells)
    column = _plain(frame.get_column(name))
    variable = read_labels(Cells.of(column)) if is_factor else _read_numbers(column, column.dtype)
    if variable is None:
        raise ValueError(
            f"Column {column.name!r} held numbers in fit, but now has type {column.dtype}; "
            f"one value is {column.drop_nulls()[0]!r}. Convert it to numbers."
        )
    return variable


def _simple_cells(column: Any) -> Numbers | Cells | None:
    """Return a pandas column of plain numbers or of text, which narwhals is slow to recognise."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return Numbers(column.values.astype(np.float64, copy=False))
    if dtype.name not in _PANDAS_TEXT:
        return None
    return Cells.of_pandas(column) if len(column) and isinstance(column.values[0], str) else None


def _plain(column: Series) -> Series:
    """Turn an Arrow dictionary inside pandas, or sparse text, into an ordinary column."""
    native = column.to_native()
    if not nw.dependencies.is_pandas_series(native):
        return column
    if hasattr(native.dtype, "pyarrow_dtype") and column.dtype == nw.Categorical:
        pyarrow = nw.dependencies.get_pyarrow()
        return nw.from_native(
            pyarrow.array(native).to_pandas().rename(native.name), series_only=True
        )
    if hasattr(native.dtype, "fill_value") and native.dtype.kind not in "fiub":
        return nw.from_native(native.sparse.to_dense(), series_only=True)
    return column


def _matrix_columns(matrix: Matrix, positions: Iterable[int]) -> list[Variable]:
    if not sparse.issparse(matrix):
        return [Numbers(matrix[:, j].astype(np.float64, copy=False)) for j in positions]
    matrix = matrix.tocsc()
    spans = [slice(matrix.indptr[j], matrix.indptr[j + 1]) for j in positions]
    return [SparseNumbers(matrix.data[s], matrix.indices[s], matrix.shape[0]) for s in spans]


def _read_numbers(column: Series, dtype: Any) -> Numbers | None:
    """Return the column's numbers, or None if it holds anything else."""
    native = column.to_native()
    if hasattr(getattr(native, "dtype", None), "fill_value"):  # sparse, in pandas
        values = native.to_numpy(np.float64)
        rows = values.nonzero()[0]
        return SparseNumbers(values[rows], rows, len(values))
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = column.to_numpy()
        if values.dtype != object:
            return Numbers(values.astype(np.float64, copy=False))
    elif dtype != nw.Object and column.null_count() < len(column):
        return None
    cells = [np.nan if is_null(value) else value for value in column.to_list()]
    if not all(isinstance(value, Number | np.bool_) for value in cells):
        return None
    return Numbers(np.array(cells, dtype=np.float64))


def _read_factor(column: Series, dtype: Any, markers_are_gaps: bool) -> Labels:
    if dtype in (nw.Categorical, nw.Enum):
        # A plain polars or Arrow dictionary is in whatever order its values came.
        is_ordered = dtype == nw.Enum or column.implementation.is_pandas_like()
        order = column.cat.get_categories().to_list() if is_ordered else None
        return read_labels(Cells.of(column), order)
    has_text = dtype == nw.Object and any(isinstance(value, str) for value in column.to_list())
    if not (dtype == nw.String or has_text):
        raise ValueError(
            f"Column {column.name!r} has type {dtype}; one value is {column[:1].to_list()[0]!r}. "
            "Convert it to numbers (a date to days since a start, say) or to a categorical type, "
            "or exclude it."
        )
    return _read_text(column.name, Cells.of(column), markers_are_gaps)


def _read_text(name: Any, cells: Cells, markers_are_gaps: bool) -> Labels:
    counts, has_markers = cells.counts(), False
    for value in cells.distinct:
        label = label_of(value)
        is_read_as_gap = markers_are_gaps and is_marker(label)
        has_markers |= is_read_as_gap
        if is_read_as_gap or not label:
            del counts[value]
    check_text(str(name), counts, cells)
    return read_labels(cells, sorted(map(label_of, counts)) if has_markers else None)
