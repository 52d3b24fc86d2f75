"""The cross-products of sparse columns, from the pairs of entries that share a row."""

from typing import NamedTuple

from ..._jit import kernel
from ..._typing import Floats, Ints
from ._arrays import Table
from ._passes import stored_entries


class ByRow(NamedTuple):
    """The entries of the columns so far. Each row has room for those of every column."""

    ends: Ints  # (n,): row i has the entries from starts[i] to ends[i]
    starts: Ints  # (n,)
    places: Ints  # unsigned: which of the columns so far each entry is from
    values: Floats


@kernel
def append_columns(
    table: Table, columns: Ints, first: int, weight: Floats, by_row: ByRow, out: Floats
) -> None:
    """Give columns the places from `first` on, and add up their products with those so far."""
    ends, starts, places, values = by_row
    for at in range(len(columns)):
        if columns[at] == len(table.shift) - 1:  # the intercept stores nothing
            continue
        own_values, own_rows = stored_entries(table, columns[at])
        for entry in range(len(own_values)):
            i = own_rows[entry]
            places[ends[i]], values[ends[i]] = first + at, own_values[entry]
            ends[i] += 1
    for i in range(len(ends)):  # in a second pass, which reads memory in order
        row_places, row_values = places[starts[i] : ends[i]], values[starts[i] : ends[i]]
        last = len(row_places) - 1
        while last >= 0 and row_places[last] >= first:
            products, weighted = out[row_places[last] - first], weight[i] * row_values[last]
            for other in range(last + 1):
                products[row_places[other]] += weighted * row_values[other]
            last -= 1
