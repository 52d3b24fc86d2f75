"""Which models may be chosen, and choosing among them by a criterion."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import check_integer
from .._criteria import Criterion, log_binomial
from .._data._design import Design
from .._fits import Fits
from .._search._glm import make_model
from .._search._stepwise import Bounds
from .._significance import log_p_value

_LEVEL = 0.05


class Choice(NamedTuple):
    fits: Fits
    row: int


def size_bounds(
    design: Design, size: int | None, min_features: int, max_features: int | None
) -> Bounds:
    """Return the range of sizes that the parameters allow. A given `size` decides."""
    terms = design.terms
    check_integer("n_features_to_select", size, optional=True)
    check_integer("min_features", min_features)
    check_integer("max_features", max_features, optional=True)
    if max_features is not None and min_features > max_features:
        raise ValueError(f"min_features={min_features} is above max_features={max_features}.")
    (low_name, low), (high_name, high) = (
        ("min_features", min_features),
        ("max_features", max_features),
    )
    if size is not None:
        (low_name, low) = (high_name, high) = "n_features_to_select", size
    if low > len(terms):
        raise ValueError(
            f"{low_name}={low} is above the number of candidate terms, {len(terms)}"
            + ("." if design.is_external else f" (their rank is {design.rank}).")
        )
    if high is not None and high < terms.n_forced:
        raise ValueError(
            f"{high_name}={high} is below the {terms.n_forced} terms that include forces in; "
            "they count towards the size."
        )
    return Bounds(max(low, terms.n_forced), len(terms) if high is None else min(high, len(terms)))


def require_size(design: Design, sizes: np.ndarray, size: int) -> None:
    if not len(sizes) or size > sizes.max():
        raise ValueError(
            f"n_features_to_select or min_features asks for {size} terms, but the search ends at "
            f"{sizes.max(initial=0)}"
            + ("." if design.is_external else f"; the candidates have rank {design.rank}.")
        )
    if size < sizes.min():
        raise ValueError(
            f"n_features_to_select or max_features allows {size} terms, but the search starts at "
            f"{sizes.min()}."
        )


def cap_if_saturated(design: Design, bounds: Bounds, max_features: int | None) -> Bounds:
    """Keep well below an exact fit when the full model is one, so that none wins by chance."""
    if design.is_external or not design.is_saturated:
        return bounds
    m = design.reduced.n_distinct
    cap = math.floor(m / math.log(max(m, 2)))
    return _capped(design, bounds, cap if max_features is None else max(cap, design.rank - 1))


def warn_if_on_cap(design: Design, bounds: Bounds, choice: Choice) -> bool:
    is_held_back = (
        choice.fits.n_coefs[choice.row] >= bounds.max_coefs
        and choice.fits.sizes[choice.row] < bounds.max_size
        and bounds.max_coefs < design.rank
        and choice.fits.deviance[choice.row] > design.floor
    )
    if is_held_back:
        warnings.warn(
            f"The chosen model has {bounds.max_coefs} coefficients, the most that are compared "
            f"with only {design.reduced.n_distinct} distinct rows, so a larger one may score "
            "better. With max_features set, every model short of an exact fit is compared.",
            stacklevel=4,
        )
    return bool(is_held_back)


def choose_by_criterion(
    design: Design,
    criterion: Criterion,
    bounds: Bounds,
    search: Callable[[Bounds], Choice],
    peek: Callable[[Bounds], Choice] | None = None,
) -> Choice:
    """Run `search` within the bounds, and make "auto" justify a model that is large for its n.

    Among many candidates, some large model fits noise almost exactly, and any BIC rewards that.
    Where a search is dear, `peek` gives a good model to test against, without a proof.
    """
    if criterion.name != "auto" or design.n_obs > 2 * max(len(design.terms), design.rank):
        return search(bounds)
    peek = peek or search
    half = _capped(design, bounds, int(design.n_obs // 2))
    is_limited = not design.is_saturated and design.rank > half.max_coefs
    if is_limited and not _lacks_fit(design, criterion, peek(half)):
        choice = search(half)
    else:
        choice = search(bounds)

    modest = _capped(design, bounds, max(int(design.n_obs // 10), 2))
    is_modest = choice.fits.n_coefs[choice.row] <= modest.max_coefs
    if is_modest or design.n_obs > 2 * len(design.terms):
        return choice
    return choice if _beats_chance(criterion, choice, peek(modest)) else search(modest)


def best_row(design: Design, fits: Fits, criterion: Criterion, bounds: Bounds) -> Choice:
    sizes = fits.sizes
    require_size(design, sizes, min(max(bounds.min_size, sizes.min()), bounds.max_size))
    allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size)
    allowed &= fits.n_coefs <= max(bounds.max_coefs, fits.n_coefs[allowed].min())
    return Choice(fits, criterion.best(fits.deviance, fits.n_coefs, sizes, allowed))


def _capped(design: Design, bounds: Bounds, max_coefs: int) -> Bounds:
    """Limit the coefficients, but never so far as to rule out a model of the smallest size."""
    terms = design.terms
    widest = np.sort(terms.widths[~terms.forced])[::-1][: bounds.min_size - terms.n_forced]
    return bounds._replace(
        max_coefs=max(max_coefs, int(terms.widths[terms.forced].sum() + widest.sum()))
    )


def _lacks_fit(design: Design, criterion: Criterion, choice: Choice) -> bool:
    if design.is_least_squares:
        full = design.reduced.full_fit[1] * design.rss_unit
    else:
        full = make_model(design).fit_all(np.ones((1, len(design.terms)), dtype=bool)).deviance[0]
    row, rank = choice.fits.take(np.array([choice.row])), np.array([design.rank])
    log_p = log_p_value(criterion.sample, row.deviance, np.array([full]), rank - row.n_coefs, rank)
    return bool(log_p[0] < math.log(_LEVEL))


def _beats_chance(criterion: Criterion, large: Choice, small: Choice) -> bool:
    """Test the larger model against the smaller, allowing for every way to pick its extra terms."""
    high, low = (choice.fits.take(np.array([choice.row])) for choice in (large, small))
    extra = high.n_coefs - low.n_coefs
    log_p = log_p_value(criterion.sample, low.deviance, high.deviance, extra, high.n_coefs)
    n_ways = log_binomial(criterion.sample.n_terms - low.sizes, (high.sizes - low.sizes).clip(0))
    return bool(log_p[0] + n_ways[0] < math.log(_LEVEL))
