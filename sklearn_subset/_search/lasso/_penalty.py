"""The parameters of the lasso's penalty."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._checks import check_flag, is_number
from ..._problem._design import Design
from ..._typing import Floats


class Penalty(NamedTuple):
    standardize: bool = True
    l1_ratio: float = 1.0
    factors: Any = None

    def check(self) -> None:
        check_flag("standardize", self.standardize)
        if not (is_number(self.l1_ratio) and 0 < self.l1_ratio <= 1):
            raise ValueError(
                f"l1_ratio must be a number in (0, 1]; got {self.l1_ratio!r}. A ridge alone would "
                "select nothing."
            )

    def factors_by_term(self, design: Design) -> Floats:
        """Return 0 for a term that is in every model, and infinity for one that is in none."""
        terms = design.terms
        factors = np.ones(len(terms))
        if self.factors is not None:
            owners = terms.names.term_of_effect
            given = self._by_effect(design)[owners >= 0]
            owners = owners[owners >= 0]
            factors[owners] = given
            if (factors[owners] != given).any():
                name = terms.names([owners[(factors[owners] != given).argmax()]])[0]
                raise ValueError(
                    f"penalty_factors differ within the group {name!r}, which is penalised as one."
                )
        factors[terms.forced] = 0
        return factors

    def _by_effect(self, design: Design) -> Floats:
        lookup, given = design.terms.lookup, self.factors
        has_names = hasattr(given, "keys") and not any(map(is_number, given.keys()))
        if isinstance(given, Mapping) or has_names:  # such as a pandas Series
            factors = np.ones(lookup.names.count)
            for name, factor in given.items():
                factors[lookup.find("penalty_factors", name)] = _checked(factor)
            return factors
        if design.layout.effects is not design.layout.features:
            raise ValueError("With a formula, penalty_factors must be a dict from its terms.")
        if np.ndim(given) != 1 or len(given) != lookup.names.count:
            raise ValueError(
                f"penalty_factors must list a number for each of the {lookup.names.count} columns "
                f"of X, or be a dict from their names; got the shape {np.shape(given)}."
            )
        return np.array([_checked(factor) for factor in given], dtype=np.float64)


def _checked(factor: Any) -> float:
    if not (is_number(factor) and factor >= 0):
        raise ValueError(f"penalty_factors must be numbers of at least 0; got {factor!r}.")
    return factor
