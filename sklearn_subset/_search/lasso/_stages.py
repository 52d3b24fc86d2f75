"""How far each stage of cross-validation goes down the path of a large table."""

import math

import numpy as np
from scipy import sparse

from ..._criteria._sample import Sample
from ..._models._fits import LassoFits, Outcome
from ..._models._glm import GeneralisedLinear
from ..._problem._design import Design
from .._dispersion import cautious_criterion
from .._search import Search
from ._refits import is_crowded, is_large_and_sparse

# A path's work is its rows times the square of its coefficients. Up to this much is done whole.
_ORDINARY_WORK = 1_000_000_000
_FIRTH_FACTOR = 50  # on the work of refits that separate a few rows
_SPARSE_FACTOR = 8  # on the work of least squares, since a sparse table is so quick to read
_FEWEST_TERMS = 32
_SAFE_ROWS_PER_COLUMN = 4  # with fewer, a long path may well separate every row
_SAFE_ROWS_PER_SIDE = 5  # of a sparse column: with fewer, it may separate some in a fold
_PAST_THE_BEST = 1.5  # times the terms of the best model by a criterion
_MARGIN = 1.2  # on an aim, since a stage ends at the last alpha short of it
_DEEPEST_AIM = 0.7  # of the most terms


def stage_sizes(search: Search, aim: int | None = None) -> list[int]:
    """Return the most terms in each stage before the whole path. Ordinary tables have none.

    `aim` is a size at which the stages are expected to end, and so the first.
    """
    design = search.design
    n_rows, n_columns = len(design.rows), len(design.terms.columns)
    most_terms = min(n_rows, search.bounds.max_size)
    if most_terms < 2 * _FEWEST_TERMS:
        return []
    width = n_columns / len(design.terms)
    longest = min(n_rows, most_terms * width)
    if design.family.is_least_squares:  # whose rows are reduced
        work_per_pair = min(n_rows, n_columns)
        work_per_pair *= _SPARSE_FACTOR if is_large_and_sparse(design) else 1
    else:
        work_per_pair = n_rows * design.null_intercept.size**2
    work = work_per_pair * longest**2
    if work <= _ORDINARY_WORK < _FIRTH_FACTOR * work and _needs_firth(search):
        work_per_pair *= _FIRTH_FACTOR
    affordable = math.sqrt(_ORDINARY_WORK / work_per_pair)
    if longest <= affordable:
        return []
    first = aim or max(math.ceil(affordable / width / 4), _FEWEST_TERMS)
    # Each stage starts again, so a blind one past half way would save less than it may waste.
    n_stages = int(math.log2(longest / width / first))
    if aim and aim < _DEEPEST_AIM * longest / width:
        n_stages = max(n_stages, 1)
    return [first * 2**stage for stage in range(n_stages)]


def deeper_aim(design: Design, fits: LassoFits, size: int, watches_lasso: bool) -> int | None:
    """Return a size to aim at if a stage is not worth its folds.

    They seldom prefer a smaller refit than the default criterion, or a smaller lasso than AICc.
    """
    if not design.family.is_least_squares and design.loss.may_be_overdispersed:
        return None  # a criterion would need the dispersion, and without it goes far too deep
    name, deviance = ("aicc", fits.deviance) if watches_lasso else ("auto", fits.refits.deviance)
    criterion, sizes = cautious_criterion(name, design, Sample.of(design)), fits.refits.sizes
    best = sizes[criterion.score(deviance, fits.refits.n_coefs, sizes).argmin()]
    if sizes[-1] >= _PAST_THE_BEST * best:
        return None
    return 2 * size if best == sizes[-1] else math.ceil(_MARGIN * max(_PAST_THE_BEST * best, size))


def may_need_reserves(design: Design) -> bool:
    """Whether the refits may end further down the path, where the lasso itself could then win."""
    if len(design.rows) < _SAFE_ROWS_PER_COLUMN * len(design.terms.columns):
        return True
    return is_crowded(design) and not _is_well_mixed(design)


def _is_well_mixed(design: Design) -> bool:
    """Whether each column of a sparse table has several rows on either side of the null model."""
    if not (design.family.can_separate and sparse.issparse(design.columns.values)):
        return False
    is_stored = design.columns.values[design.scaling.varies[:-1]] != 0
    score = design.loss.expand(design.loss.offset + design.null_intercept[..., None]).score
    sides = np.vstack([score > 0, score < 0]).astype(np.int64)
    return bool((is_stored @ sides.T >= _SAFE_ROWS_PER_SIDE).all())


def _needs_firth(search: Search) -> bool:
    """Whether the full model separates some rows. If it separates all, the refits just end."""
    design = search.design
    if not design.family.can_separate or is_crowded(design):
        return False
    model = search.model
    assert isinstance(model, GeneralisedLinear)
    model.move_to(np.ones(len(design.terms), dtype=bool))
    return model.fit.solution.outcome != Outcome.CONVERGED and model.deviance > design.floor
