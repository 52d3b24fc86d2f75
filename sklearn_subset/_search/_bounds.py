"""Which models may be chosen."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._checks import check_integer
from .._problem._design import Design, Problem
from .._typing import Ints

_USUAL_MOVES = 200


class Bounds(NamedTuple):
    min_size: int
    max_size: int
    max_coefs: float = math.inf


class Sizes(NamedTuple):
    """The parameters that limit the size, as the user gave them."""

    n_features_to_select: int | None = None
    min_features: int = 0
    max_features: int | None = None

    def bounds(self, problem: Problem) -> Bounds:
        """Return the range of sizes that they allow. A given size decides."""
        size, low, high = self
        terms = problem.terms
        check_integer("n_features_to_select", size, optional=True)
        check_integer("min_features", low)
        check_integer("max_features", high, optional=True)
        if high is not None and low > high:
            raise ValueError(f"min_features={low} is above max_features={high}.")
        low_name, high_name = "min_features", "max_features"
        if size is not None:
            low = high = size
            low_name = high_name = "n_features_to_select"
        if low > len(terms):
            raise ValueError(
                f"{low_name}={low} is above the number of candidate terms, {len(terms)}"
                f"{_rank_note(problem)}."
            )
        if high is not None and high < terms.n_forced:
            raise ValueError(
                f"{high_name}={high} is below the {terms.n_forced} terms that include forces in; "
                "they count towards the size."
            )
        return Bounds(
            max(low, terms.n_forced), len(terms) if high is None else min(high, len(terms))
        )

    def likely_moves(self, criterion: str | float | None) -> float:
        """Guess how far a search from the null model goes. Cp needs the full one."""
        if criterion == "cp":
            return math.inf
        size = self.max_features if self.n_features_to_select is None else self.n_features_to_select
        return max(size, 1) if isinstance(size, Integral) else _USUAL_MOVES

    def capped_bounds(self, problem: Problem) -> Bounds:
        """Also keep well below an exact fit when the full model is one, so none wins by chance."""
        bounds = self.bounds(problem)
        if not (isinstance(problem, Design) and problem.squares.is_saturated):
            return bounds
        n_distinct = problem.squares.n_distinct
        cap = math.floor(n_distinct / math.log(max(n_distinct, 2)))
        if self.max_features is not None:
            cap = max(cap, problem.squares.rank - 1)
        return with_max_coefs(problem, bounds, cap)


def with_max_coefs(problem: Problem, bounds: Bounds, max_coefs: int) -> Bounds:
    """Limit the coefficients, but never so far as to rule out a model of the smallest size."""
    terms = problem.terms
    widest = np.sort(terms.widths[~terms.forced])[::-1][: bounds.min_size - terms.n_forced]
    needed = int(terms.widths[terms.forced].sum() + widest.sum())
    return bounds._replace(max_coefs=max(max_coefs, needed))


def require_size(problem: Problem, sizes: Ints, size: int) -> None:
    known = sizes.tolist()
    if not known or size > max(known):
        raise ValueError(
            f"n_features_to_select or min_features asks for {size} terms, but the search ends at "
            f"{sizes.max(initial=0)}{_rank_note(problem)}."
        )
    if size < min(known):
        raise ValueError(
            f"n_features_to_select or max_features allows {size} terms, but the search starts at "
            f"{sizes.min()}."
        )


def _rank_note(problem: Problem) -> str:
    return (
        f" (the candidates have rank {problem.squares.rank})" if isinstance(problem, Design) else ""
    )
