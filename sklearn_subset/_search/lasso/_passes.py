"""Passes over the table. Four dense columns at a time share the loads of the other vector."""

from ..._jit import helper, kernel, merged
from ..._models._vectors import add_four, add_multiple, dot, four_dots
from ..._typing import Floats, Ints
from ._arrays import (
    BUDGET,
    N_MOVING,
    RAW,
    RESIDUAL,
    SCORE,
    SHIFT,
    STEP,
    State,
    Table,
)


@merged
def stored_entries(table: Table, j: int) -> tuple[Floats, Ints]:
    """Return a sparse column's values, and their rows."""
    first, end = table.indptr[j], table.indptr[j + 1]
    return table.data[first:end], table.indices[first:end]


@helper
def _list_columns(table: Table, groups: Ints, out: Ints) -> int:
    """List the stored columns of some groups, and return how many they are."""
    count = 0
    for g in groups:
        for j in range(table.starts[g], min(table.starts[g + 1], len(table.shift) - 1)):
            out[count] = j
            count += 1
    return count


@helper
def _height(table: Table, columns: Ints, at: int) -> int:
    """Return the rows that matter to four columns."""
    heights = table.heights
    first = max(heights[columns[at]], heights[columns[at + 1]])
    return max(first, max(heights[columns[at + 2]], heights[columns[at + 3]]))


@helper
def _multiply(table: Table, columns: Ints, vectors: Floats, out: Floats) -> None:
    """Put the products of stored columns with K vectors at their coefficients' places."""
    dense, n_vectors = table.dense, len(vectors)
    n_blocked = len(columns) // 4 * 4 if dense.size else 0
    for at in range(0, n_blocked, 4):
        a, b = dense[columns[at]], dense[columns[at + 1]]
        c, d = dense[columns[at + 2]], dense[columns[at + 3]]
        for k in range(n_vectors):
            products = four_dots((a, b, c, d), vectors[k, : _height(table, columns, at)])
            for i in range(4):
                out[columns[at + i] * n_vectors + k] = products[i]
    for j in columns[n_blocked:]:
        for k in range(n_vectors):
            if dense.size:
                out[j * n_vectors + k] = dot(dense[j], vectors[k])
                continue
            values, rows = stored_entries(table, j)
            vector, total = vectors[k], 0.0
            for i in range(len(values)):
                total += values[i] * vector[rows[i]]
            out[j * n_vectors + k] = total


@helper
def _combine(table: Table, columns: Ints, amounts: Floats, out: Floats) -> None:
    """Add amounts of stored columns to K vectors: `_multiply` transposed."""
    dense, n_vectors = table.dense, len(out)
    n_blocked = len(columns) // 4 * 4 if dense.size else 0
    for at in range(n_blocked - 4, -1, -4):  # backwards, to start with what is still in the cache
        a, b = dense[columns[at]], dense[columns[at + 1]]
        c, d = dense[columns[at + 2]], dense[columns[at + 3]]
        for k in range(n_vectors):
            vector = out[k, : _height(table, columns, at)]
            of_a = amounts[columns[at] * n_vectors + k]
            of_b = amounts[columns[at + 1] * n_vectors + k]
            of_c = amounts[columns[at + 2] * n_vectors + k]
            of_d = amounts[columns[at + 3] * n_vectors + k]
            add_four(vector, (of_a, of_b, of_c, of_d), (a, b, c, d))
    for j in columns[n_blocked:]:
        for k in range(n_vectors):
            amount = amounts[j * n_vectors + k]
            if dense.size:
                add_multiple(out[k], amount, dense[j])
                continue
            values, rows = stored_entries(table, j)
            vector = out[k]
            for i in range(len(values)):
                vector[rows[i]] += amount * values[i]


@helper
def find_pulls(table: Table, state: State, groups: Ints) -> None:
    """Put minus the deviance's gradient for some groups into RESIDUAL."""
    score, raw, pull = state.predictors[SCORE], state.vectors[RAW], state.vectors[RESIDUAL]
    n_classes, starts, whitening = len(score), table.starts, table.whitening
    n_columns = _list_columns(table, groups, state.columns)
    _multiply(table, state.columns[:n_columns], score, raw)
    state.counts[BUDGET] -= n_columns * score.size
    for k in range(n_classes):
        total = dot(table.constant, score[k])
        raw[len(raw) - n_classes + k] = 0.0
        for g in groups:
            entry = table.whitening_starts[g]
            for a in range(starts[g], starts[g + 1]):
                value = 0.0
                for b in range(starts[g], starts[g + 1]):
                    value += whitening[entry] * (raw[b * n_classes + k] - table.shift[b] * total)
                    entry += 1
                pull[a * n_classes + k] = value


@helper
def find_shift(table: Table, state: State) -> None:
    """Put the step's effect on the linear predictors into SHIFT."""
    shift, raw, step = state.predictors[SHIFT], state.vectors[RAW], state.vectors[STEP]
    n_classes, starts, groups = len(shift), table.starts, state.moving[: state.counts[N_MOVING]]
    for k in range(n_classes):
        total = 0.0
        for g in groups:
            first, width = starts[g], starts[g + 1] - starts[g]
            entry = table.whitening_starts[g]
            for b in range(first, first + width):
                raw[b * n_classes + k] = 0.0
            for a in range(first, first + width):
                amount = step[a * n_classes + k]
                for b in range(first, first + width):
                    raw[b * n_classes + k] += table.whitening[entry] * amount
                    entry += 1
            for b in range(first, first + width):
                total -= table.shift[b] * raw[b * n_classes + k]
        row = shift[k]
        for i in range(len(row)):
            row[i] = total * table.constant[i]
    n_columns = _list_columns(table, groups, state.columns)
    _combine(table, state.columns[:n_columns], raw, shift)


@kernel
def gather(table: Table, groups: Ints, out: Floats) -> None:
    """Write out the whitened columns of some groups of a dense table, one in each row."""
    row = 0
    for g in groups:
        entry = table.whitening_starts[g]
        for _ in range(table.starts[g], table.starts[g + 1]):
            target = out[row]
            for i in range(len(target)):
                target[i] = 0.0
            for j in range(table.starts[g], table.starts[g + 1]):
                share, shift = table.whitening[entry], table.shift[j]
                if j == len(table.dense):
                    add_multiple(target, share, table.constant)
                else:
                    column = table.dense[j]
                    for i in range(len(target)):
                        target[i] += share * (column[i] - shift * table.constant[i])
                entry += 1
            row += 1
