"""One column of a table, read but not yet coded: numbers or labels, with gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from .._typing import Floats, Ints, Mask

GAP = -1  # the code of a missing label


class Entries(NamedTuple):
    """Values to write into a coded matrix. The three parts broadcast together."""

    rows: Ints | slice
    columns: Ints | int
    values: Floats | float


@dataclass(frozen=True)
class Numbers:
    values: Floats  # (n_rows,); NaN at the gaps

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def gaps(self) -> Ints:
        """The rows with no value."""
        return np.isnan(self.values).nonzero()[0]

    def keep(self, rows: Mask) -> "Numbers":
        return Numbers(self.values[rows])

    def dense(self) -> Floats:
        return self.values

    def mean(self, weight: Floats | None) -> float:
        """Return the mean of the values that are there, or 0 if none is."""
        return _mean_of(self.values, weight, len(self) if weight is None else weight.sum())

    def entries(self, column: int, fill: float) -> Entries:
        values = self.values
        if len(self.gaps):
            values = values.copy()
            values[self.gaps] = fill
        return Entries(slice(None), column, values)


@dataclass(frozen=True)
class SparseNumbers(Numbers):
    """Numbers of which `values` lists only those that are not 0."""

    rows: Ints
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    @cached_property
    def gaps(self) -> Ints:
        return self.rows[np.isnan(self.values)]

    def keep(self, rows: Mask) -> "SparseNumbers":
        is_kept, new_row = rows[self.rows], rows.cumsum() - 1
        return SparseNumbers(self.values[is_kept], new_row[self.rows[is_kept]], new_row[-1] + 1)

    def dense(self) -> Floats:
        values = np.zeros(self.n_rows)
        values[self.rows] = self.values
        return values

    def mean(self, weight: Floats | None) -> float:
        if weight is None:
            return _mean_of(self.values, None, self.n_rows)
        return _mean_of(self.values, weight[self.rows], weight.sum())

    def entries(self, column: int, fill: float) -> Entries:
        return Entries(self.rows, column, np.where(np.isnan(self.values), fill, self.values))


@dataclass(frozen=True)
class Labels:
    codes: Ints  # (n_rows,): places in `labels`, or GAP
    labels: list[str]  # in the order that the levels take

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def gaps(self) -> Ints:
        return (self.codes == GAP).nonzero()[0]

    def keep(self, rows: Mask) -> "Labels":
        return Labels(self.codes[rows], self.labels)


Variable: TypeAlias = Numbers | Labels


def _mean_of(values: Floats, weight: Floats | None, total_weight: float) -> float:
    gaps = np.isnan(values).nonzero()[0]
    total_weight -= len(gaps) if weight is None else weight[gaps].sum()
    if len(gaps) == len(values) or total_weight <= 0:
        return 0.0
    # About one of the values, so that the mean of a constant is that constant.
    anchor = values[np.isnan(values).argmin()] if len(gaps) else values[0]
    deviations = values - anchor
    deviations[gaps] = 0
    if weight is None:
        listed, total = len(values) - len(gaps), deviations.sum()
    else:
        listed, total = weight.sum() - weight[gaps].sum(), weight @ deviations
    return float(anchor * (listed / total_weight) + total / total_weight)
