"""Which effects of a table are candidates, and coding the features that they need."""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from .._data._coding import Coding
from .._data._formula import Formula, canonical, parse_formula
from .._data._formula_layout import FormulaLayout
from .._data._frames import as_one_matrix, read_variables, refuse_stray_header
from .._data._gaps import PASS, rows_to_fit
from .._data._layout import Layout, Names
from .._data._polynomials import check_expansion
from .._data._tables import Frame, densify, is_finite, take
from .._data._terms import Lookup, Terms, build_terms, find_candidates, listed, read_hierarchy
from .._data._variables import Labels, Variable
from .._data._weights import check_weights
from .._typing import Floats, Ints, Matrix
from ._options import ModelOptions


class Candidates:
    """What the parameters say of a table, worked out from its column names alone."""

    def __init__(self, features: Names, options: ModelOptions) -> None:
        self.features, self.options = features, options
        self._lookup = Lookup.with_groups(features, options.feature_groups)
        self.offset = self._find_offset()
        self._formula: Formula | None = None
        offsets = [] if self.offset is None else [self.offset]
        if options.formula is None:
            barred = self._lookup.find("exclude", options.exclude) + offsets
            self._pairs = read_hierarchy(self._lookup, options.hierarchy)
            self._is_candidate = find_candidates(features.count, barred, self._pairs)
            used = self._is_candidate.nonzero()[0].tolist()
        else:
            self._formula = self._read_formula(offsets)
            used = [feature for part in self._formula.parts for feature in part.features]
        self._used = sorted({*used, *offsets}) if offsets or self._formula else used

    def code(
        self, table: Frame | Matrix, y_gaps: Ints, weight: Floats | None
    ) -> tuple[Matrix, Layout, Ints | None]:
        """Learn the layout, and return it with the coded rows and which they are: None if all."""
        options, layout = self.options, self.uncoded_layout()
        if isinstance(table, nw.DataFrame):
            refuse_stray_header(table, self._used)
        matrix = as_one_matrix(table) if self._formula is None else None
        if matrix is not None and not len(y_gaps) and is_finite(matrix):
            check_weights(weight)
            if options.missing != "error":
                shares = np.ones(matrix.shape[0]) if weight is None else weight
                means = (shares / shares.sum()) @ matrix
                layout = replace(layout, coding=Coding.of_numbers(len(means), means))
            return matrix, layout, None

        variables, rows = self._read_rows(table if matrix is None else matrix, y_gaps)
        weight = weight if rows is None else take(weight, rows)
        check_weights(weight)
        if self._formula is not None:
            fit_intercept = bool(options.fit_intercept)
            layout, matrix = FormulaLayout.learn(
                layout, self._formula, variables, weight, fit_intercept
            )
            return matrix, layout, rows
        # Without an intercept to stand for it, the first level needs its own column.
        n_references, fills = int(options.fit_intercept), options.missing != PASS
        coding = Coding.learn(
            self.features.count, variables, weight, n_references, fills_numbers=fills
        )
        every = {feature: variables.get(feature) for feature in range(self.features.count)}
        n_rows = table.shape[0] if rows is None else len(rows)
        matrix = coding.apply(n_rows, every, self.features.__getitem__)
        return matrix, replace(layout, coding=coding), rows

    def uncoded_layout(self) -> Layout:
        coding = Coding.of_numbers(self.features.count)
        return Layout(self.features, self.offset, self.options.missing, coding)

    def terms(self, layout: Layout) -> Terms:
        lookup, is_candidate = self._lookup, self._is_candidate
        if len(is_candidate) < layout.effects.count:  # a formula's layout ends with the offset
            lookup, is_candidate = (
                replace(lookup, names=layout.effects),
                np.append(is_candidate, False),
            )
        columns, include = layout.effect_of_column, self.options.include
        return build_terms(lookup, is_candidate, self._pairs, columns, include)

    def check_hierarchy(self, matrix: Matrix) -> None:
        def starts_constant() -> bool:
            return bool(np.ptp(densify(matrix[:, [0]])) == 0)

        check_expansion(self.options.hierarchy, self.features.count, starts_constant)

    def _find_offset(self) -> int | None:
        offset = self.options.offset
        if offset is None:
            return None
        found = self._lookup.find("offset", offset) if np.ndim(offset) == 0 else None
        if found is None or len(found) > 1:
            raise ValueError("offset must be the name or position of one column of X.")
        return found[0] if found else None

    def _read_formula(self, offsets: list[int]) -> Formula:
        """Parse the formula, without the effects that `exclude` names or whose features it does."""
        options = self.options
        if options.feature_groups is not None:
            raise ValueError("Give formula or feature_groups, not both: each defines the terms.")
        excluded_features, excluded_effects = [], []
        for entry in listed(options.exclude):
            if self._lookup.has(entry) or not isinstance(entry, str):
                excluded_features.append(entry)
            else:
                excluded_effects.append(entry)
        unused = self._lookup.find("exclude", excluded_features)
        formula = parse_formula(
            options.formula, self.features, unused + offsets, options.fit_intercept
        )

        lookup = _lookup_of(formula)
        barred = lookup.find("exclude", excluded_effects)
        barred += [
            e for e in range(lookup.names.count) if set(formula.features_of(e)) & set(unused)
        ]
        pairs = read_hierarchy(lookup, formula.margins(), options.hierarchy)
        is_kept = find_candidates(lookup.names.count, barred, pairs)

        formula = formula.only(is_kept.nonzero()[0].tolist())
        self._lookup = _lookup_of(formula)
        self._pairs = (is_kept.cumsum() - 1)[pairs[is_kept[pairs[:, 0]]]]
        self._is_candidate = np.ones(len(formula.effects), dtype=bool)
        return formula

    def _read_rows(
        self, table: Frame | Matrix, y_gaps: Ints
    ) -> tuple[dict[int, Variable], Ints | None]:
        missing = self.options.missing
        read = read_variables(table, self._used, markers_are_gaps=missing == "indicator")
        variables = dict(zip(self._used, read, strict=True))
        named = {self.features[feature]: variable for feature, variable in variables.items()}
        is_kept = rows_to_fit(table, named, y_gaps, missing)
        if is_kept is not None:
            variables = {feature: variable.keep(is_kept) for feature, variable in variables.items()}
        if self.offset is not None:
            name, offset = self.features[self.offset], variables[self.offset]
            if isinstance(offset, Labels):
                raise ValueError(f"offset must name a numeric column; got {name!r}.")
            if len(offset.gaps):
                raise ValueError(
                    f"The offset {name!r} is missing in {len(offset.gaps)} rows, and has no "
                    "coefficient to estimate that with. Drop those rows, or use missing='drop'."
                )
        return variables, None if is_kept is None else is_kept.nonzero()[0]


def _lookup_of(formula: Formula) -> Lookup:
    return Lookup(Names(len(formula.effects), formula.names()), respell=canonical)
