"""How a user's table becomes the numeric matrix that models are fitted to.

The table's columns are *features*. A layout turns them into *effects*, each of which owns some
adjacent *coded columns*. Here each feature is one effect; a formula makes others.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._lazy import cached_property
from .._storage import storable
from .._typing import Floats, Ints, Mask, Matrix, Table
from . import _dask
from ._coding import Coding
from ._frames import as_one_matrix, reread_variables
from ._gaps import refuse_gaps_in_new_rows, refuse_infinity
from ._tables import Frame, columns_not_finite, densify, is_finite, open_table, take_columns
from ._variables import Variable


@storable
@dataclass(frozen=True)
class Names:
    """The names of some things, which are ``x0``, ``x1`` and so on if they have none."""

    count: int
    given: list[str] | None

    def __getitem__(self, position: int | np.integer) -> str:
        return f"x{position}" if self.given is None else self.given[position]

    def array(self) -> np.ndarray:
        return np.array([self[position] for position in range(self.count)], dtype=object)


class Coded(NamedTuple):
    """Coded rows, which may have only some of the coded columns."""

    matrix: Matrix
    offset: Floats | None
    places: Ints | None = None  # by coded column: where `matrix` has it, if not at its own number

    def linear_predictor(self, columns: Ints, values: Floats, intercepts: Floats) -> Matrix:
        """Return shape (n_rows, *intercepts.shape), given coefficients on the last axis."""
        matrix, flat = self.matrix, values.reshape(intercepts.size, len(columns))
        columns = columns if self.places is None else self.places[columns]
        if 8 * len(columns) > matrix.shape[1] and matrix.dtype == np.float64:  # cheaper than a copy
            spread = np.zeros((len(flat), matrix.shape[1]))
            spread[:, columns] = flat
            eta = (matrix @ spread[0])[:, None] if len(flat) == 1 else matrix @ spread.T
        else:
            eta = matrix[:, columns] @ flat.T
        eta += intercepts.ravel()
        if self.offset is not None:
            eta = eta + self.offset[:, None]
        return eta.reshape(matrix.shape[0], *intercepts.shape)


@storable
@dataclass(frozen=True)
class Layout:
    """A layout in which each feature is one effect."""

    features: Names
    offset: int | None  # a feature
    missing: str  # the parameter, or PASS
    coding: Coding

    @property
    def effects(self) -> Names:
        return self.features

    @property
    def widths(self) -> Ints:
        """The number of coded columns of each effect."""
        return self.coding.widths

    @property
    def offset_effect(self) -> int | None:
        return self.offset

    @cached_property
    def effect_of_column(self) -> Ints:
        return np.arange(len(self.widths)).repeat(self.widths)

    def coef_names(self) -> np.ndarray:
        names = self.features.array()
        if not (self.coding.levels or self.coding.flagged):
            return names
        pairs = [(name, end) for j, name in enumerate(names) for end in self.coding.suffixes(j)]
        counts = Counter(name + end for name, end in pairs)
        # A dummy or a flag gives way to a column that is already called a_missing, say.
        coded = [
            f"{name}_({end[1:]})" if end and counts[name + end] > 1 else name + end
            for name, end in pairs
        ]
        return np.array(coded, dtype=object)

    def features_of(self, effects: Mask) -> Mask:
        """Mark the features that some effects are made from, along the last axis."""
        return effects

    def needed_features(self, effects: Mask) -> Mask:
        """Mark the features that it takes to predict with some effects."""
        return self.features_of(self._with_offset(effects))

    def code(self, X: Table, effects: Mask) -> Coded:
        """Code new rows as those of the fit were. Of a frame, only what `effects` need is read."""
        effects = self._with_offset(effects)
        needed = self.features_of(effects)
        table, positions = self._open(X, needed)
        if not isinstance(table, nw.DataFrame) and self._passes_through(table):
            return self.with_offset_column(table)
        wanted = needed.nonzero()[0].tolist()
        is_kept = effects[self.effect_of_column]
        matrix = self._code_effects(table, dict(zip(wanted, positions, strict=True)), effects)
        return self.with_offset_column(matrix, is_kept.cumsum() - 1)

    def with_offset_column(self, matrix: Matrix, places: Ints | None = None) -> Coded:
        if self.offset_effect is None:
            return Coded(matrix, None, places)
        column = np.flatnonzero(self.effect_of_column == self.offset_effect)[:1]
        column = column if places is None else places[column]
        return Coded(matrix, densify(matrix[:, column])[:, 0].astype(np.float64), places)

    def select(self, X: Table, features: Mask) -> Table:
        """Return some features of X as they are, with their types."""
        table, positions = self._open(X, features)
        if not (isinstance(table, nw.DataFrame) or hasattr(X, "columns")):
            self.check_array(table)
            X = X if hasattr(X, "tocsr") else table
        return take_columns(X, np.array(positions, dtype=np.int64))

    def has_enough(self, names: list[str] | None, needed: Mask) -> bool:
        """Whether these are not the columns of the fit, but have all that are `needed`."""
        known = self.features.given
        if names is None or known is None or set(names) == set(known):
            return False
        # A model that needs nothing would take any columns, which scikit-learn's checks forbid.
        return bool(needed.any()) and {known[j] for j in needed.nonzero()[0]} <= set(names)

    def _with_offset(self, effects: Mask) -> Mask:
        if self.offset_effect is None:
            return effects
        effects = effects.copy()
        effects[self.offset_effect] = True
        return effects

    def _open(self, X: Table, needed: Mask) -> tuple[Frame | Matrix, list[int]]:
        """Open new rows, and find the needed features among their columns."""
        table, names = open_table(X)
        wanted, features = needed.nonzero()[0].tolist(), self.features
        if isinstance(table, nw.DataFrame):
            if not (wanted or table.shape[1]):
                return table, []
            if names is not None and self.has_enough(names, needed):
                place = {name: position for position, name in enumerate(names)}
                return table, [place[features[j]] for j in wanted]
        if names and features.given and names != features.given:
            raise ValueError("The feature names should match those that were passed during fit.")
        if table.shape[1] != features.count:
            raise ValueError(f"X has {table.shape[1]} features, but the fit had {features.count}.")
        return table, wanted

    def _passes_through(self, matrix: Matrix) -> bool:
        """Whether an array is its own coded matrix."""
        is_complete = self.check_array(matrix)
        return is_complete and not (self.coding.levels or self.coding.flagged)

    def check_array(self, matrix: Matrix) -> bool:
        """Refuse an array with a gap anywhere, as scikit-learn asks, unless gaps have a cure."""
        columns = columns_not_finite(matrix)
        if len(columns) and (self.missing == "error" or _dask.is_lazy(matrix)):
            raise ValueError(
                f"Column {self.features[columns[0]]!r} of X contains NaN or infinity. Fill it in, "
                "or fit on data in memory with missing='drop' or missing='indicator'."
            )
        return not len(columns)

    def _code_effects(
        self, table: Frame | Matrix, positions: Mapping[int, int], effects: Mask
    ) -> Matrix:
        coding = self.coding
        if isinstance(table, nw.DataFrame) and positions and not (coding.levels or coding.flagged):
            matrix = as_one_matrix(table[:, list(positions.values())])
            if matrix is not None and is_finite(matrix):
                return matrix
        variables = self._reread(table, positions, list(coding.levels))
        return coding.apply(table.shape[0], variables, self.features.__getitem__)

    def _reread(
        self, table: Frame | Matrix, positions: Mapping[int, int], factors: list[int]
    ) -> dict[int, Variable]:
        are_factors = [feature in factors for feature in positions]
        read = reread_variables(table, list(positions.values()), are_factors)
        variables = dict(zip(positions, read, strict=True))
        named = {self.features[feature]: variable for feature, variable in variables.items()}
        refuse_infinity(named)
        if self.missing == "error":
            refuse_gaps_in_new_rows(named)
        return variables
