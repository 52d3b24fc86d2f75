"""Finding the coefficients that the rows cannot tell apart."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from .._lazy import cached_property
from .._models._least_squares import LeastSquares
from .._problem._design import Design
from .._problem._squares import Squares
from .._storage import storable
from .._tolerances import COARSEST
from .._typing import Floats, Ints, Mask


@storable
class Aliasing(NamedTuple):
    """Coefficients are numbered 0 for the intercept, and by coded column from 1."""

    aliased: Ints  # their columns are combinations of the others, so they are held at 0
    absorbing: Ints  # the others in those combinations
    # (n_absorbing, n_aliased): how much of each aliased coefficient an estimate includes.
    shares: Floats | None = None  # None for several models

    @classmethod
    def of_any(cls, parts: "list[Aliasing | None]") -> "Aliasing | None":
        found = [part for part in parts if part is not None]
        if not found:
            return None
        aliased = reduce(np.union1d, [part.aliased for part in found])
        return cls(aliased, reduce(np.union1d, [part.absorbing for part in found]))


class Dependence:
    """Says what depends on what among a design's columns. It never reads the rows again."""

    def __init__(self, design: Design, squares: Squares) -> None:
        self.design, self.squares = design, squares

    def aliasing(self, terms: Mask, columns: Ints) -> Aliasing | None:
        """Describe a model, given its independent columns. Return None if that is all of them."""
        design, scaling = self.design, self.squares.reduced.scaling
        every_column = terms[design.terms.term_of_column].nonzero()[0]
        if len(every_column) == len(columns):
            return None
        aliased = np.setdiff1d(every_column, columns)
        slopes = self._regress(aliased, columns)
        slopes *= scaling.length[aliased] / scaling.length[columns, None]
        centres, own = scaling.centre[columns], scaling.centre[aliased]
        constant = own - centres @ slopes
        size = np.abs(own) + np.abs(centres) @ np.abs(slopes)
        size += (scaling.varies * scaling.length)[aliased] / scaling.total_weight**0.5
        constant *= design.has_intercept & (np.abs(constant) > COARSEST * size)
        shares, coded = np.vstack([constant, slopes]), design.terms.columns + 1
        absorbs = shares.any(axis=1)
        return Aliasing(coded[aliased], np.append(0, coded[columns])[absorbs], shares[absorbs])

    def copies(self, candidates: Mask) -> list[list[int]]:
        """Group the terms that give the same fits as each other, whatever else is in the model."""
        if not self.squares.has_dependence:
            return []
        terms, ranks = self.design.terms, self._ranks
        varies = self.squares.reduced.scaling.varies[:-1]
        by_span: dict[bytes, list[int]] = {}
        for term in np.flatnonzero(candidates & terms.owning(varies)).tolist():
            ranks.enter_only(terms.term_of_column == term)
            is_spanned = ranks.state.active | (ranks.state.norm <= ranks.source.tolerance)
            by_span.setdefault(np.packbits(is_spanned).tobytes(), []).append(term)
        return [group for group in by_span.values() if len(group) > 1]

    @cached_property
    def _ranks(self) -> LeastSquares:
        return LeastSquares(self.squares)

    def _regress(self, aliased: Ints, columns: Ints) -> Floats:
        """Return each aliased column as a combination of `columns`, all of length 1."""
        varies = self.squares.reduced.scaling.varies[aliased]
        if not varies.any():
            return np.zeros((len(columns), len(aliased)))
        ranks = self._ranks
        ranks.enter_only(np.isin(np.arange(len(ranks.state.active)), columns))
        slopes = ranks.loadings(columns).T @ ranks.loadings(aliased)
        return np.where(varies & (np.abs(slopes) > COARSEST), slopes, 0)
