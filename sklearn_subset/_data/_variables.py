"""One column of a table, read but not yet coded: numbers or labels, with gaps."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from .._lazy import cached_property
from .._typing import Floats, Ints, Mask

GAP = -1  # the code of a missing label
_NO_ROWS = np.empty(0, dtype=np.int64)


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
    def total(self) -> float:
        """The sum, which is finite only if every value is: one quick pass rules out gaps."""
        return float(np.einsum("i->", self.values))

    @cached_property
    def gaps(self) -> Ints:
        """The rows with no value."""
        return _NO_ROWS if math.isfinite(self.total) else np.isnan(self.values).nonzero()[0]

    @property
    def has_infinity(self) -> bool:
        return not math.isfinite(self.total) and bool(np.isinf(self.values).any())

    def keep(self, rows: Mask) -> "Numbers":
        return Numbers(self.values[rows])

    def dense(self) -> Floats:
        return self.values

    def mean(self, weight: Floats | None) -> float:
        """Return the mean of the values that are there, or 0 if none is."""
        values, gaps = self.values, self.gaps
        if not len(gaps):
            return (
                self.total / len(self) if weight is None else float(weight @ values / weight.sum())
            )
        if len(gaps) == len(self):
            return 0.0
        # About one of the values, so that the mean of a constant is that constant.
        first = np.argmax(np.append(gaps, -1) != np.arange(len(gaps) + 1))
        deviations = values - values[first]
        deviations[gaps] = 0
        if weight is None:
            return float(values[first] + deviations.sum() / (len(self) - len(gaps)))
        present = weight.sum() - weight[gaps].sum()
        return float(values[first] + (weight @ deviations / present if present > 0 else 0))

    def entries(self, column: int, fill: float) -> list[Entries]:
        """Return the values, and then what fills in those that are NaN."""
        return [Entries(slice(None), column, self.values), Entries(self.gaps, column, fill)]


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
        if len(self.gaps) or weight is not None:
            return Numbers(self.dense()).mean(weight)
        return self.total / self.n_rows

    def entries(self, column: int, fill: float) -> list[Entries]:
        return [Entries(self.rows, column, self.values), Entries(self.gaps, column, fill)]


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
