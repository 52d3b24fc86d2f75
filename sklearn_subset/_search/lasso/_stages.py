"""How far each stage of cross-validation goes down the path of a large table."""

import math

import numpy as np

from ..._models._fits import Outcome
from ..._models._glm import GeneralisedLinear
from .._search import Search
from ._refits import is_crowded

# A path's work is its rows times the square of its coefficients. Up to this much is done whole.
_ORDINARY_WORK = 1_000_000_000
_FIRTH_FACTOR = 50  # on the work of refits that separate a few rows
_FEWEST_TERMS = 32


def stage_sizes(search: Search) -> list[int]:
    """Return the most terms in each stage before the whole path. Ordinary tables have none."""
    design = search.design
    n_rows, n_columns = len(design.rows), len(design.terms.columns)
    most_terms = min(n_rows, search.bounds.max_size)
    if most_terms < 2 * _FEWEST_TERMS:
        return []
    width = n_columns / len(design.terms)
    longest = min(n_rows, most_terms * width)
    if design.family.is_least_squares:  # whose rows are reduced
        work_per_pair = min(n_rows, n_columns)
    else:
        work_per_pair = n_rows * design.null_intercept.size**2
    work = work_per_pair * longest**2
    if work <= _ORDINARY_WORK < _FIRTH_FACTOR * work and _needs_firth(search):
        work_per_pair *= _FIRTH_FACTOR
    affordable = math.sqrt(_ORDINARY_WORK / work_per_pair)
    if longest <= affordable:
        return []
    first = max(math.ceil(affordable / width / 4), _FEWEST_TERMS)
    # Each stage starts again, so one past half way would save less than it may waste.
    n_stages = int(math.log2(longest / width / first))
    return [first * 2**stage for stage in range(n_stages)]


def _needs_firth(search: Search) -> bool:
    """Whether the full model separates some rows. If it separates all, the refits just end."""
    design = search.design
    if not design.family.can_separate or is_crowded(design):
        return False
    model = search.model
    assert isinstance(model, GeneralisedLinear)
    model.move_to(np.ones(len(design.terms), dtype=bool))
    return model.fit.solution.outcome != Outcome.CONVERGED and model.deviance > design.floor
