"""Dask collections as input. Dask is imported only when one is passed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Floats, Matrix, Table


def is_lazy(table: Table) -> bool:
    return hasattr(type(table), "__dask_graph__")  # asking a pandas frame itself is slow


def in_step(X: Table, *columns: Any) -> list[Any]:
    """Return X and some columns such that their rows match each time that they are computed.

    A shuffle orders its rows anew on each run, so shuffled data are computed once, together.
    """
    given = [X, *columns]
    if not any(map(is_lazy, given)):
        return given
    places = [i for i, values in enumerate(given) if np.ndim(values)]
    parts = [given[i] for i in places]
    if not any(map(_shuffles, parts)):
        return given
    if all(hasattr(part, "to_dask_array") for part in parts):
        parts = _persist_frames(*parts)
    elif len({_shuffles(part) for part in parts}) == 1 and not any(map(_is_frame, parts)):
        import dask

        parts = dask.persist(*parts)
    else:
        raise _out_of_step()
    for i, part in zip(places, parts, strict=True):
        given[i] = part
    return given


def computed(values: Any) -> Any:
    return np.asarray(values) if is_lazy(values) else values


def open_collection(X: Table) -> Matrix:
    """Return X as a Dask array whose blocks are whole rows."""
    if hasattr(X, "columns"):
        for name, dtype in X.dtypes.items():
            if dtype.kind not in "fiub":
                raise ValueError(
                    f"Column {name!r} has type {dtype}, but a Dask frame must be numeric. "
                    "Code it first, and keep its dummies together with feature_groups."
                )
    matrix = as_array(X)
    if matrix.ndim != 2:
        raise ValueError(f"X must have two dimensions; got shape {matrix.shape}.")
    return matrix.rechunk({1: -1})


def as_array(values: Any) -> Matrix:
    """Return a column or a table as a Dask array with known block sizes."""
    import dask.array

    if _is_frame(values):
        # The optimiser may fuse the files of a read_parquet, so let it before they are counted.
        return values.astype(np.float64).optimize().to_dask_array(lengths=True)
    array = dask.array.asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def map_rows(function: Callable[[Floats], np.ndarray], values: Matrix) -> Matrix:
    """Apply a function that works row by row, lazily if the values are lazy."""
    if not is_lazy(values):
        return function(values)
    import dask
    import dask.array

    sample = function(np.zeros((1, *values.shape[1:])))
    blocks = zip(values.to_delayed().ravel(), values.chunks[0], strict=True)
    results = [
        dask.array.from_delayed(dask.delayed(function)(block), (n, *sample.shape[1:]), sample.dtype)
        for block, n in blocks
    ]
    return dask.array.concatenate(results)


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


def _is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _shuffles(values: Any) -> frozenset[str]:
    """Name the shuffles that computing a collection would run."""
    if not is_lazy(values):
        return frozenset()
    graph = (values.optimize() if _is_frame(values) else values).__dask_graph__()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    return frozenset(name for name in names if "shuffle" in name or "p2p" in name)


def _persist_frames(X: Table, *columns: Any) -> list[Any]:
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if not are_co_aligned(X.expr, *(column.expr for column in columns)):
        raise _out_of_step()
    labels = [f"sklearn_subset column {i}" for i in range(len(columns))]
    joined = X.assign(**dict(zip(labels, columns, strict=True))).persist()
    return [joined[list(X.columns)], *(joined[label] for label in labels)]


def _out_of_step() -> ValueError:
    return ValueError(
        "The Dask input comes from a shuffle (merge, set_index or sort_values), which orders its "
        "rows differently each time, so X cannot be matched with y. Call persist() on the frame "
        "that holds both, and take X, y and any weights from the result."
    )
