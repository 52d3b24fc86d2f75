"""The layout of a formula: its parts are evaluated, coded, and multiplied together."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from .._lazy import cached_property
from .._limits import check_workspace
from .._storage import storable
from .._typing import Floats, Ints, Mask, Matrix
from . import _dask
from ._cells import Cells
from ._coding import Coding
from ._formula import Formula, Part
from ._frames import read_labels
from ._layout import Layout, Names
from ._tables import Frame, densify
from ._variables import GAP, Labels, Numbers, Variable


@storable
@dataclass(frozen=True)
class FormulaLayout(Layout):
    """A layout whose effects are a formula's, and then the offset if there is one.

    Its `coding` is of the parts' values, with a column for every level. A part such as
    ``poly(a, 3)`` has several values.
    """

    formula: Formula
    factors: list[int]  # the features that held labels
    value_counts: list[int]  # by part
    states: dict[str, Any]  # what poly, bs and the like learnt from the training rows
    fit_intercept: bool

    @classmethod
    def learn(
        cls,
        plain: Layout,
        formula: Formula,
        variables: Mapping[int, Variable],
        weight: Floats | None,
        fit_intercept: bool,
    ) -> tuple["FormulaLayout", Matrix]:
        """Learn a formula's coding, given the features that it uses, and code those rows."""
        if plain.offset is not None:
            parts = [*formula.parts, Part(plain.features[plain.offset], None, [plain.offset])]
            formula = Formula(parts, [*formula.effects, [len(parts) - 1]])
        states: dict[str, Any] = {}
        by_part = [_evaluate(part, variables, states) for part in formula.parts]
        for part, values_of_part in zip(formula.parts, by_part, strict=True):
            _refuse_batch_statistics(part, values_of_part, variables, states)
        if not all(by_part):
            name = formula.parts[by_part.index([])].name
            raise ValueError(f"formula has {name!r}, but no row has the values that it needs.")
        values = dict(enumerate(value for values in by_part for value in values))
        layout = cls(
            plain.features,
            plain.offset,
            plain.missing,
            Coding.learn(len(values), values, weight, n_references=0),
            formula,
            [feature for feature, variable in variables.items() if isinstance(variable, Labels)],
            list(map(len, by_part)),
            states,
            fit_intercept,
        )
        effects = list(range(len(formula.effects)))
        return layout, layout._multiply(len(values[0]), dict(enumerate(by_part)), effects)

    @cached_property
    def effects(self) -> Names:
        return Names(len(self.formula.effects), self.formula.names())

    @cached_property
    def widths(self) -> Ints:
        effects = range(self.effects.count)
        return np.array([np.prod([len(names) for names in self._operands(e)]) for e in effects])

    @property
    def offset_effect(self) -> int | None:
        return None if self.offset is None else self.effects.count - 1

    def coef_names(self) -> np.ndarray:
        combinations = (product(*self._operands(effect)) for effect in range(self.effects.count))
        return np.array([":".join(names) for each in combinations for names in each], dtype=object)

    def features_of(self, effects: Mask) -> Mask:
        features = np.zeros((*effects.shape[:-1], self.features.count), dtype=bool)
        for effect in range(self.effects.count):
            features[..., self.formula.features_of(effect)] |= effects[..., effect, None]
        return features

    def _passes_through(self, matrix: Matrix) -> bool:
        if _dask.is_lazy(matrix):
            raise ValueError("A model with a formula cannot take a Dask X. Compute it first.")
        self.check_array(matrix)
        return False

    def _code_effects(
        self, table: Frame | Matrix, positions: Mapping[int, int], effects: Mask
    ) -> Matrix:
        wanted = effects.nonzero()[0].tolist()
        variables = self._reread(table, positions, self.factors)
        parts = sorted({part for effect in wanted for part in self.formula.effects[effect]})
        states = copy.deepcopy(self.states)
        by_part = {i: _evaluate(self.formula.parts[i], variables, states) for i in parts}
        return self._multiply(table.shape[0], by_part, wanted)

    def _multiply(
        self, n_rows: int, by_part: Mapping[int, list[Variable]], effects: list[int]
    ) -> Floats:
        width = int(self.widths[effects].sum())
        check_workspace(n_rows * width, f"A formula of {width:,} columns", "Use fewer terms.")
        blocks = {part: self._block(part, values, n_rows) for part, values in by_part.items()}
        coded, start = np.empty((n_rows, width), order="F"), 0
        for effect in effects:
            parts = self.formula.effects[effect]
            operands = [blocks[part][:, self._n_skipped(effect, part) :] for part in parts]
            coded[:, start : start + self.widths[effect]] = reduce(_row_products, operands)
            start += self.widths[effect]
        return coded

    def _block(self, part: int, values: list[Variable], n_rows: int) -> Floats:
        positions, name = self._values_of(part), self.formula.parts[part].name
        if not values and positions[0] in self.coding.levels:
            values = [Labels(np.full(n_rows, GAP), [])]
        elif not values:
            values = [Numbers(np.full(n_rows, np.nan))] * len(positions)
        block = dict(zip(positions, values, strict=True))
        return densify(self.coding.apply(n_rows, block, lambda _: name))

    def _values_of(self, part: int) -> range:
        start = sum(self.value_counts[:part])
        return range(start, start + self.value_counts[part])

    def _operands(self, effect: int) -> list[list[str]]:
        """Name the columns that each part brings to an effect."""
        operands = []
        for part in self.formula.effects[effect]:
            name, values = self.formula.parts[part].name, self._values_of(part)
            stems = [f"{name}[{i + 1}]" for i in range(len(values))] if len(values) > 1 else [name]
            names = [
                stem + suffix
                for stem, value in zip(stems, values, strict=True)
                for suffix in self.coding.suffixes(value)
            ]
            operands.append(names[self._n_skipped(effect, part) :])
        return operands

    def _n_skipped(self, effect: int, part: int) -> int:
        """A factor loses its first level where the rest of the effect stands for it, as in R."""
        value = self._values_of(part)[0]
        if value not in self.coding.levels or self.coding.widths[value] == 1:
            return 0
        rest = frozenset(self.formula.effects[effect]) - {part}
        return int(rest in self._effect_sets if rest else self.fit_intercept)

    @cached_property
    def _effect_sets(self) -> set[frozenset[int]]:
        return set(map(frozenset, self.formula.effects))


def _row_products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _evaluate(
    part: Part, variables: Mapping[int, Variable], states: dict[str, Any]
) -> list[Variable]:
    """Return a part's values, with a gap wherever a feature has one; or none if all rows do."""
    if part.code is None:
        return [variables[part.features[0]]]
    is_complete = np.ones(len(variables[part.features[0]]), dtype=bool)
    for feature in part.features:
        is_complete[variables[feature].gaps] = False
    if not is_complete.any():
        return []
    inputs = {f"_{j}": _as_array(variables[j].keep(is_complete)) for j in part.features}
    result = _run(part, inputs, states)
    if isinstance(result, Labels):
        codes = np.full(len(is_complete), GAP)
        codes[is_complete] = result.codes
        return [Labels(codes, result.labels)]
    if not np.isfinite(result).all():
        row = is_complete.nonzero()[0][np.isfinite(result).all(axis=1).argmin()]
        raise ValueError(f"formula has {part.name!r}, which is NaN or infinite in row {row} of X.")
    values = np.full((len(is_complete), result.shape[1]), np.nan)
    values[is_complete] = result
    return list(map(Numbers, values.T))


def _refuse_batch_statistics(
    part: Part, values: list[Variable], variables: Mapping[int, Variable], states: dict[str, Any]
) -> None:
    """Refuse a part whose value for a row depends on the other rows that it comes with."""
    if part.code is None or not values:
        return
    complete = np.delete(np.arange(len(values[0])), values[0].gaps)
    ordered = complete[_as_array(values[0])[complete].argsort(kind="stable")]
    for row in ordered[[0, -1]] if len(ordered) else ():
        is_row = np.arange(len(values[0])) == row
        alone = {feature: variables[feature].keep(is_row) for feature in part.features}
        try:
            found = [_as_array(value)[0] for value in _evaluate(part, alone, copy.deepcopy(states))]
        except ValueError:  # such as a division by the spread of one row
            found = []
        expected = [_as_array(value)[row] for value in values]
        is_numeric = isinstance(values[0], Numbers) and len(found) == len(expected)
        if not (np.allclose(found, expected) if is_numeric else found == expected):
            raise ValueError(
                f"formula has {part.name!r}, whose value in one row depends on the others, so it "
                "would change from one call of predict to the next. Use center(), scale() or a "
                "fixed number."
            )


def _as_array(variable: Variable) -> np.ndarray:
    if isinstance(variable, Labels):
        return np.array(variable.labels, dtype=object)[variable.codes]
    return variable.dense()


def _run(part: Part, inputs: dict[str, np.ndarray], states: dict[str, Any]) -> Labels | Floats:
    from formulaic.errors import FormulaicError
    from formulaic.utils.stateful_transforms import stateful_eval

    assert part.code is not None
    try:
        with np.errstate(all="ignore"):  # the caller names what is not finite
            result = stateful_eval(part.code, _functions() | inputs, None, states, None)
    except (
        ArithmeticError,
        AttributeError,
        FormulaicError,
        NameError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"formula has {part.name!r}, which cannot be evaluated: {error}"
        ) from error
    if isinstance(result, Labels):
        return result
    if isinstance(result, dict):
        result = np.column_stack(list(result.values()))
    values = np.asarray(result)
    n_rows = len(next(iter(inputs.values())))
    if values.shape[:1] != (n_rows,):
        raise ValueError(f"formula has {part.name!r}, which does not give one value for each row.")
    if values.dtype.kind in "OUS":
        return _as_factor(values)
    return values.astype(np.float64).reshape(n_rows, -1)


def _as_factor(values: Any, contrasts: Any = None, *, levels: Iterable[Any] = ()) -> Labels:
    """Stand for formulaic's C. A term moves whole, so only its reference level can matter."""
    values, first = np.asarray(values), list(levels)
    if contrasts is not None:
        from formulaic.transforms.contrasts import TreatmentContrasts

        if type(contrasts) is not TreatmentContrasts:
            raise ValueError("a factor is coded against one level, which Treatment('level') sets")
        first.insert(0, contrasts.base)
    return read_labels(Cells.of_values(values.tolist()), [*first, *np.unique(values).tolist()])


def _functions() -> dict[str, Any]:
    """Return what a formula may call: formulaic's transforms, made fit for rows that are new."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_transform

    @stateful_transform
    def bs(x: Floats, *args: Any, _state: Any = None, **options: Any) -> Any:
        return TRANSFORMS["bs"](x, *args, _state=_state, **{"extrapolation": "extend"} | options)

    return {**TRANSFORMS, "bs": bs, "C": _as_factor, "factor": _as_factor, "sqrt": np.sqrt}
