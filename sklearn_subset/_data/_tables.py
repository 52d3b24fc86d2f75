"""Turning any accepted X into a finite numeric matrix, and selecting its columns."""

from collections.abc import Collection
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._typing import Floats, Ints, Mask, Matrix, Table
from . import _dask
from ._frames import Levels, code_frame, count_coded_columns


class Layout(NamedTuple):
    """How the features of X map to coded columns. It holds only built-in types."""

    n_features: int
    names: list[str] | None
    levels: Levels
    offset: int | None = None

    def name_of(self, feature: int | np.integer) -> str:
        return f"x{feature}" if self.names is None else self.names[feature]

    def feature_names(self) -> np.ndarray:
        return np.array([self.name_of(j) for j in range(self.n_features)], dtype=object)

    def coef_names(self) -> np.ndarray:
        names = []
        for feature, name in enumerate(self.feature_names()):
            labels = self.levels.get(feature)
            names += [name] if labels is None else [f"{name}_{label}" for label in labels[1:]]
        return np.array(names, dtype=object)

    def feature_of_column(self) -> Ints:
        features = np.arange(self.n_features)
        if not self.levels:
            return features
        return features.repeat(count_coded_columns(self.n_features, self.levels))

    def offset_of(self, matrix: Matrix) -> Matrix:
        if self.offset is None:
            return None
        column = matrix[:, np.flatnonzero(self.feature_of_column() == self.offset)]
        return densify(column)[:, 0].astype(np.float64)


def densify(matrix: Matrix) -> Matrix:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def open_table(X: Table) -> tuple[Table, list[str] | None]:
    """Return X as a narwhals frame or a numeric matrix, with its column names if it has any."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X, None
    if _dask.is_lazy(X):
        return _dask.open_collection(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        if 0 in frame.shape:
            raise ValueError(
                f"X has shape {frame.shape}, but needs at least one row and one column. If it "
                "came from a file, check the separator that it was read with."
            )
        names = frame.columns
        return frame, names if all(isinstance(name, str) for name in names) else None
    if np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them in or drop their rows.")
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
    return matrix, None


def learn_layout(
    table: Table, names: list[str] | None, offset: int | None, unread: Collection[int]
) -> tuple[Matrix, Layout]:
    """Code an opened table for a fit. Text in the `unread` columns is not looked at."""
    levels: Levels = {}
    matrix = table
    if isinstance(table, nw.DataFrame):
        matrix, levels = code_frame(table, None, unread)
    layout = Layout(table.shape[1], names, levels, offset)
    if offset in levels:
        raise ValueError(f"offset must name a numeric column; got {layout.name_of(offset)!r}.")
    _check_finite(matrix, layout)
    return matrix, layout


def apply_layout(X: Table, layout: Layout) -> Matrix:
    """Code new rows as those of the fit were."""
    table = _open_like(X, layout)
    if isinstance(table, nw.DataFrame):
        table, _ = code_frame(table, layout.levels, ())
    elif layout.levels:
        raise ValueError("The model was fitted on a frame with factors, so X must be a frame.")
    _check_finite(table, layout)
    return table


def linear_predictor(
    matrix: Matrix, layout: Layout, columns: Ints, values: Floats, intercepts: Floats
) -> Matrix:
    """Return one column per model, given its coefficients for some of the coded columns."""
    if 8 * len(columns) > matrix.shape[1] and matrix.dtype == np.float64:  # cheaper than a copy
        spread = np.zeros((len(values), matrix.shape[1]))
        spread[:, columns] = values
        eta = (matrix @ spread[0])[:, None] if len(values) == 1 else matrix @ spread.T
    else:
        eta = matrix[:, columns] @ values.T
    eta += intercepts
    return eta if layout.offset is None else eta + layout.offset_of(matrix)[:, None]


def select_features(X: Table, layout: Layout, support: Mask) -> Table:
    """Return the chosen columns of X, with their types."""
    table = _open_like(X, layout)
    positions = np.flatnonzero(support)
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_dask_dataframe(X):
        return X.iloc[:, positions]  # narwhals loses the rows when no column is left
    if isinstance(table, nw.DataFrame):
        return table[:, positions.tolist()].to_native()
    _check_finite(table, layout)
    return X.tocsr()[:, positions] if sparse.issparse(X) else table[:, positions]


def stack_rows(top: Table, bottom: Table) -> Table:
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    if nw.dependencies.is_into_dataframe(top):
        return nw.concat([nw.from_native(top), nw.from_native(bottom)]).to_native()
    return np.concatenate([top, bottom])


def _open_like(X: Table, layout: Layout) -> Table:
    table, names = open_table(X)
    if names and layout.names and names != layout.names:
        raise ValueError("The feature names should match those that were passed during fit.")
    if table.shape[1] != layout.n_features:
        raise ValueError(f"X has {table.shape[1]} features, but the fit had {layout.n_features}.")
    return table


def _check_finite(matrix: Matrix, layout: Layout) -> None:
    if matrix.dtype.kind != "f":
        return
    if sparse.issparse(matrix):
        is_finite = np.isfinite(matrix.data)
        columns = matrix.indices[:0] if is_finite.all() else matrix.indices[~is_finite]
    elif isinstance(matrix, np.ndarray):
        with np.errstate(all="ignore"):  # a sum needs no copy of X, but it may overflow
            if np.isfinite(np.einsum("ij->", matrix)):
                return
        columns = np.flatnonzero(~np.isfinite(matrix).all(axis=0))
    else:
        columns = np.flatnonzero(~np.isfinite(matrix).all(axis=0).compute())
    if len(columns):
        name = layout.name_of(layout.feature_of_column()[columns.min()])
        raise ValueError(
            f"Column {name!r} of X contains NaN or infinity. Fill in or drop the incomplete and "
            "empty rows, or drop the column if it is empty."
        )
