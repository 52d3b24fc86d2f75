"""Opening any accepted X, and taking its rows and columns as they are."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from .._typing import Ints, Matrix, Table
from . import _dask

Frame = nw.DataFrame[Any]


def densify(matrix: Matrix) -> Matrix:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def open_table(X: Table) -> tuple[Frame | Matrix, list[str] | None]:
    """Return X as a narwhals frame or a numeric matrix, with its column names if it has any."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X, None
    if _dask.is_lazy(X):
        return _dask.open_collection(X), _as_names(getattr(X, "columns", []))
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        return frame, _as_names(frame.columns)
    return _open_matrix(X), None


def column_names(X: Table) -> list[str] | None:
    frame = X if type(X) is np.ndarray else nw.from_native(X, pass_through=True)
    return _as_names(frame.columns) if isinstance(frame, nw.DataFrame) else None


def take(values: Any, rows: Ints) -> Any:
    """Select rows of data, and pass anything else through."""
    if values is None or np.isscalar(values):
        return values
    if type(values) is np.ndarray:
        return values[rows]
    if hasattr(values, "tocsr"):
        return values.tocsr()[rows]
    if nw.dependencies.is_pyarrow_table(values):
        return _without_views(values).take(rows)
    return _safe_indexing(values if hasattr(values, "shape") else np.asarray(values), rows)


def take_columns(X: Table, positions: Ints) -> Table:
    """Return some columns of a frame or a matrix, with their types."""
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_dask_dataframe(X):
        return X.iloc[:, positions]  # narwhals loses the rows when no column is left
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, positions.tolist()].to_native()
    return X.tocsr()[:, positions] if sparse.issparse(X) else X[:, positions]


def stack_rows(top: Table, bottom: Table) -> Table:
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    if nw.dependencies.is_into_dataframe(top):
        return nw.concat([nw.from_native(top), nw.from_native(bottom)]).to_native()
    return np.concatenate([top, bottom])


def count_rows(X: Table) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))


def is_finite(matrix: Matrix) -> bool:
    """Whether a matrix in memory surely has no NaN or infinity. A sum needs no copy of it."""
    if matrix.dtype.kind != "f":
        return True
    # Unlike sum, einsum does not warn of overflow.
    total = np.einsum("i->", matrix.data) if sparse.issparse(matrix) else np.einsum("ij->", matrix)
    return math.isfinite(total)


def columns_not_finite(matrix: Matrix) -> Ints:
    """Return the columns of a numeric matrix that hold NaN or infinity."""
    if _dask.is_lazy(matrix):
        return np.flatnonzero(~np.isfinite(matrix).all(axis=0).compute())
    if is_finite(matrix):
        return np.empty(0, dtype=np.int64)
    if sparse.issparse(matrix):
        return np.unique(matrix.indices[~np.isfinite(matrix.data)])
    return np.flatnonzero(~np.isfinite(matrix).all(axis=0))


def _without_views(table: Any) -> Any:
    """Arrow cannot take rows of a column of string views."""
    pyarrow = nw.dependencies.get_pyarrow()
    fields = [
        field.with_type(pyarrow.large_string()) if field.type == pyarrow.string_view() else field
        for field in table.schema
    ]
    return table.cast(pyarrow.schema(fields))


def _as_names(labels: Any) -> list[str] | None:
    """Labels that are all numbers are positions. Beside any text, they are names too."""
    return list(map(str, labels)) if any(isinstance(label, str) for label in labels) else None


def _open_matrix(X: Table) -> Matrix:
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    _refuse_text(X)
    matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if matrix.dtype.kind not in "fiub" and matrix.dtype != object:
        raise ValueError(f"X must hold numbers; got an array of {matrix.dtype}.")
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()  # SciPy would otherwise sort the caller's arrays in place
            matrix.sum_duplicates()
    elif matrix.dtype == object:
        matrix = matrix.astype(np.float64)
    return matrix


def _refuse_text(X: Table) -> None:
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUS":
        text = next((value for value in X.flat if isinstance(value, str | bytes)), None)
        if text is not None:
            raise ValueError(
                f"X is an array that holds text, such as {str(text)!r}. Pass a data frame, whose "
                "text columns are read as factors. In a pipeline, "
                'set_output(transform="pandas") makes the earlier steps pass one.'
            )
