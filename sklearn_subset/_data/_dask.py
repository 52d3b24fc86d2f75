"""Dask collections as input. Dask is imported only when one is passed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Floats, Matrix, Table


def is_lazy(table: Table) -> bool:
    return hasattr(table, "__dask_graph__")


def open_collection(X: Table) -> tuple[Matrix, list[str] | None]:
    """Return X as a Dask array whose blocks are whole rows, with its column names."""
    names = None
    if hasattr(X, "columns"):
        for name, dtype in X.dtypes.items():
            if dtype.kind not in "fiub":
                raise ValueError(
                    f"Column {name!r} has type {dtype}, but a Dask frame must be numeric. "
                    "Code it first, and keep its dummies together with feature_groups."
                )
        names = list(X.columns) if all(isinstance(name, str) for name in X.columns) else None
    matrix = as_array(X)
    if matrix.ndim != 2:
        raise ValueError(f"X must have two dimensions; got shape {matrix.shape}.")
    return matrix.rechunk({1: -1}), names


def as_array(values: Any) -> Matrix:
    """Return a column or a table as a Dask array with known block sizes."""
    import dask.array

    if hasattr(values, "to_dask_array"):
        return values.astype(np.float64).to_dask_array(lengths=True)
    array = dask.array.asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def map_reduce(
    summarise: Callable[[Matrix, Floats, Floats | None], Floats],
    merge: Callable[[list[Floats]], Floats],
    X: Matrix,
    y: Matrix,
    weight: Floats | None,
) -> Floats:
    """Summarise each block of rows where it lives, and merge the summaries in a tree."""
    import dask

    def blocks(column: Any) -> list[Any]:
        return list(as_array(column).rechunk((X.chunks[0],)).to_delayed())

    weights = [None] * X.numblocks[0] if weight is None else blocks(weight)
    parts = list(map(dask.delayed(summarise), X.to_delayed().ravel(), blocks(y), weights))
    while len(parts) > 1:
        parts = [dask.delayed(merge)(parts[i : i + 8]) for i in range(0, len(parts), 8)]
    return parts[0].compute()
