"""Turning variables into numeric columns: dummies for levels, and flags or means for gaps."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._lazy import cached_property
from .._storage import storable
from .._typing import Floats, Ints, Matrix
from ._labels import is_marker, loose_spelling
from ._variables import GAP, Entries, Labels, Numbers, Variable

# With fewer gaps, a flag's coefficient would be mostly noise, and often infinite in a GLM.
MIN_FLAGGED_GAPS = 5
_NEW_LEVEL = -2
_SPARSE_FROM = 10_000_000  # values in the coded matrix
_SPARSE_SHARE = 0.1


@storable
@dataclass(frozen=True)
class Coding:
    """Which columns each variable becomes. Variables go by position, and own adjacent columns."""

    widths: Ints
    levels: dict[int, list[str]]  # of the factors
    flagged: list[int]  # the variables whose last column marks their gaps
    means: Floats | None  # of each column over the training rows, if anything may need filling in
    n_references: int = 1  # the leading levels of each factor that get no column

    @classmethod
    def of_numbers(cls, n_variables: int, means: Floats | None = None) -> "Coding":
        return cls(np.ones(n_variables, dtype=np.int64), {}, [], means)

    @classmethod
    def learn(
        cls,
        n_variables: int,
        variables: Mapping[int, Variable],
        weight: Floats | None,
        n_references: int,
        *,
        fills_numbers: bool = True,
    ) -> "Coding":
        """Learn levels, flags and means. A variable that is not given gets one column of zeros."""
        means = [np.zeros(1)] * n_variables
        levels, flagged = {}, []
        for position, variable in variables.items():
            gaps = variable.gaps
            total = len(variable) if weight is None else weight.sum()
            gap_weight = len(gaps) if weight is None else weight[gaps].sum()
            n_gaps = len(gaps) if weight is None else np.count_nonzero(weight[gaps])
            is_flagged = MIN_FLAGGED_GAPS <= n_gaps < len(variable)
            if isinstance(variable, Labels):
                counts = np.bincount(variable.codes - GAP, weight, len(variable.labels) + 1)[1:]
                is_seen = counts > 0
                levels[position] = [variable.labels[code] for code in is_seen.nonzero()[0]]
                shares = counts[is_seen] / (total if is_flagged else counts.sum())
                own = shares[n_references:]
            elif fills_numbers:
                own = np.array([variable.mean(weight)])
            else:
                own, is_flagged = np.array([np.nan]), False
            if is_flagged:
                flagged.append(position)
                own = np.append(own, gap_weight / total)
            if len(own):  # every variable has a column, so that none is mistaken for another
                means[position] = own
        widths = np.fromiter(map(len, means), np.int64, n_variables)
        return cls(widths, levels, flagged, np.concatenate(means), n_references)

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, self.widths.cumsum())

    def suffixes(self, position: int) -> list[str]:
        """Return what each of a variable's columns adds to its name."""
        labels = self.levels.get(position)
        suffixes = (
            [""] if labels is None else [f"_{label}" for label in labels[self.n_references :]]
        )
        if position in self.flagged:
            suffixes.append("_(missing)" if "_missing" in suffixes else "_missing")
        return (suffixes or [""])[: self.widths[position]]

    def apply(
        self,
        n_rows: int,
        variables: Mapping[int, Variable | None],
        name_of: Callable[[int], str],
    ) -> Matrix:
        """Return the columns of some variables side by side. Those of a None are zeros."""
        entries, width = [], 0
        for position, variable in variables.items():
            if isinstance(variable, Labels):
                entries += self._dummies(position, variable, width, name_of(position))
            elif variable is not None:
                entries += self._numbers(position, variable, width)
            width += int(self.widths[position])
        return _assemble(entries, (n_rows, width))

    def _numbers(self, position: int, variable: Numbers, start: int) -> list[Entries]:
        fill = np.nan if self.means is None else self.means[self.starts[position]]
        entries = variable.entries(start, fill)
        if position in self.flagged:
            entries.append(Entries(variable.gaps, start + 1, 1.0))
        return entries

    def _dummies(self, position: int, variable: Labels, start: int, name: str) -> list[Entries]:
        width = int(self.widths[position])
        codes = self._recode(position, variable, name)
        rows = (codes >= self.n_references).nonzero()[0]
        entries = [Entries(rows, codes[rows] + (start - self.n_references), 1.0)]
        is_unknown = codes < 0
        if position in self.flagged:
            entries.append(Entries((codes == GAP).nonzero()[0], start + width - 1, 1.0))
            is_unknown = codes == _NEW_LEVEL
        if self.means is not None and is_unknown.any():
            shares = self.means[self.starts[position] : self.starts[position + 1]]
            entries.append(
                Entries(is_unknown.nonzero()[0][:, None], start + np.arange(width), shares)
            )
        return entries

    def _recode(self, position: int, variable: Labels, name: str) -> Ints:
        """Return the place of each row's label among the training levels."""
        levels = self.levels[position]
        if variable.labels == levels:
            return variable.codes
        known = {loose_spelling(level): code for code, level in enumerate(levels)}
        known = known if len(known) == len(levels) else {}  # levels that differ only in spelling
        exact = {level: code for code, level in enumerate(levels)}
        places = [
            exact.get(label, known.get(loose_spelling(label), _NEW_LEVEL))
            for label in variable.labels
        ]
        for i, label in enumerate(variable.labels):
            if places[i] == _NEW_LEVEL and is_marker(label) and position in self.flagged:
                places[i] = GAP
        is_used = np.bincount(variable.codes - GAP, minlength=len(places) + 1)[1:] > 0
        new = [variable.labels[i] for i in is_used.nonzero()[0] if places[i] == _NEW_LEVEL]
        if new:
            self._report_new_levels(name, new)
        return np.array([*places, GAP])[variable.codes]

    def _report_new_levels(self, name: str, labels: list[str]) -> None:
        listed = ", ".join(map(repr, labels[:5]))
        rest = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
        found = f"Column {name!r} has the level {listed}{rest}, not seen in fit"
        if self.means is None:
            raise ValueError(f"{found}. This model was saved without the factor's mean: refit it.")
        warnings.warn(f"{found}. Those rows get the factor's mean effect.", stacklevel=2)


def _assemble(entries: list[Entries], shape: tuple[int, int]) -> Matrix:
    size = shape[0] * shape[1]
    if size > _SPARSE_FROM and _count(entries, shape[0]) < _SPARSE_SHARE * size:
        every_row, parts = np.arange(shape[0]), []
        for rows, columns, values in entries:
            values = (
                np.nan_to_num(values) if np.ndim(values) else values
            )  # a later entry adds the fill
            rows = every_row if isinstance(rows, slice) else rows
            parts.append([part.ravel() for part in np.broadcast_arrays(rows, columns, values)])
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape)
    coded = np.zeros(shape, order="F")
    for entry in entries:
        coded[entry.rows, entry.columns] = entry.values
    return coded


def _count(entries: list[Entries], n_rows: int) -> int:
    return sum(
        n_rows if isinstance(rows, slice) else np.broadcast(rows, columns).size
        for rows, columns, _ in entries
    )
