"""Averaging the coefficients of many models, with errors that include their disagreement."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._models import make_model
from .._models._fits import Coefficients, Fits, Outcome
from .._models._model import Model
from .._problem._design import Design
from .._typing import Floats, Mask
from ._aliasing import Aliasing, Dependence
from ._diagnosis import separating_terms
from ._errors import Errors
from ._sandwich import SANDWICH, default_method, sandwich

_BATCH_VALUES = 2**18


class Average(NamedTuple):
    """The averages, for every coded column. With several classes, an axis for them comes first."""

    intercept: Floats
    coefs: Floats
    coef_errors: Floats
    errors: Errors  # of what is tested


class _Within(NamedTuple):
    """The weighted mean of the models' own variances."""

    # (n_predictors, n_predictors, 1 + n_columns): by the intercept, then the columns in use.
    covariance: Floats
    residual_df: Floats  # by model
    separated_by: list[str]
    aliasing: Aliasing | None
    overdispersion: float | None = None  # the weighted mean, if any model shows some


def weigh(differences: Floats) -> Floats:
    weights = np.exp(-differences / 2)
    return weights / weights.sum()


def summed_weights(weights: Floats, uses: Mask) -> Floats:
    """Sum the weights of the models that use each thing. One that all use gets exactly 1."""
    return np.where(uses.all(axis=0), 1.0, np.einsum("m,mj->j", weights, uses).clip(max=1))


def made_comparable(design: Design, fits: Fits) -> Fits:
    """Return the fits with the same aliases however they were reached, and no unused column."""
    is_ambiguous = _have_a_choice_of_aliases(design, fits)
    plain = fits.take(np.flatnonzero(~is_ambiguous))
    columns, values, intercepts = plain.coefs
    is_used = plain.models[:, design.terms.term_of_column[columns]].any(axis=0)
    plain = replace(plain, coefs=Coefficients(columns[is_used], values[..., is_used], intercepts))
    refits = [make_model(design).fit_all(terms[None]) for terms in fits.models[is_ambiguous]]
    return Fits.stacked([plain, *refits]).take(is_ambiguous.argsort(kind="stable").argsort())


def _have_a_choice_of_aliases(design: Design, fits: Fits) -> Mask:
    """Which dependent column a model leaves out depends on its moves, so these need a new one."""
    if not design.squares.has_dependence:
        return np.zeros(len(fits), dtype=bool)
    widths = np.bincount(design.terms.term_of_column, design.squares.reduced.scaling.varies[:-1])
    return fits.n_coefs < fits.models @ widths


def average(design: Design, model: Model, fits: Fits, weights: Floats) -> Average:
    """Average fits that were `made_comparable`. A missing column has a coefficient of 0."""
    family, (columns, values, intercepts) = design.family, fits.coefs
    method = default_method(design, (fits.n_coefs.max() + 1) * intercepts[0].size)
    if family.is_least_squares and design.squares.reduced.gram is not None and method != SANDWICH:
        within = _by_batches(design, fits, weights)
    else:
        within = _by_moves(design, model, fits, weights, method)
    coefs = np.append(intercepts[..., None], values, axis=-1)
    mean = np.tensordot(weights, coefs, axes=1)
    # Models go last, which leaves any classes first, as the family takes them.
    deviations = np.moveaxis(coefs - mean, 0, -1)
    tested = np.einsum("aaj->aj", within.covariance) + family.contrasts(deviations) ** 2 @ weights
    to_reported = np.atleast_2d(family.reported(np.eye(len(within.covariance))))
    reported = np.einsum("ca,abj,cb->cj", to_reported, within.covariance, to_reported)
    reported = reported.reshape(mean.shape) + deviations**2 @ weights

    coded = design.terms.columns[columns]
    whole = np.zeros((2, *mean.shape[:-1], design.layout.widths.sum()))
    whole[..., coded] = mean[..., 1:], np.sqrt(reported[..., 1:])
    with np.errstate(divide="ignore"):
        residual_df = float(1 / (weights @ (1 / within.residual_df)))
    standard_errors = np.sqrt(tested[:, 1 - design.has_intercept :]).ravel()
    errors = Errors(
        coded,
        standard_errors,
        residual_df,
        within.overdispersion,
        within.separated_by,
        aliasing=within.aliasing,
        method=method,
    )
    return Average(mean[..., 0][()], whole[0], whole[1], errors)


def _by_moves(design: Design, model: Model, fits: Fits, weights: Floats, method: str) -> _Within:
    in_use, skip = fits.coefs.columns, int(design.has_intercept)
    n_predictors = np.size(design.family.contrasts(fits.coefs.intercepts[0]))
    total = np.zeros((n_predictors, n_predictors, 1 + len(in_use)))
    residual_df, dispersions = np.full(len(fits), np.inf), np.ones(len(fits))
    dependence, aliasing = Dependence(design, model.squares), None
    separated_by: dict[str, None] = {}  # a set that keeps its order
    is_ambiguous = _have_a_choice_of_aliases(design, fits)
    for row, terms in enumerate(fits.models):
        own = make_model(design) if is_ambiguous[row] else model
        own.move_to(terms)
        uncertainty = columns, covariance, dispersion, diverging = own.uncertainty()
        if dispersion is not None:
            covariance, residual_df[row] = covariance * dispersion, design.n_obs - len(covariance)
            dispersions[row] = dispersion
        if method == SANDWICH:
            coefs = fits.coefs.take(slice(row, row + 1))
            covariance, residual_df[row] = sandwich(design, coefs, uncertainty)
        aliasing = Aliasing.of_any([aliasing, dependence.aliasing(terms, columns)])
        if fits.outcomes[row] == Outcome.SEPARATED:
            separated_by |= dict.fromkeys(separating_terms(design, uncertainty))
            covariance = np.where(diverging | diverging[:, None], np.nan, covariance)
        places = np.append(np.zeros(skip, dtype=np.int64), 1 + in_use.searchsorted(columns))
        blocks = covariance.reshape(2 * (n_predictors, len(places)))
        total[..., places] += weights[row] * np.einsum("ajbj->abj", blocks)
    is_off = not design.family.has_dispersion and (dispersions != 1).any()
    overdispersion = float(weights @ dispersions) if is_off else None
    return _Within(total, residual_df, list(separated_by), aliasing, overdispersion)


def _by_batches(design: Design, fits: Fits, weights: Floats) -> _Within:
    """Invert the cross-products of many least-squares models of one width at once."""
    reduced, in_use = design.squares.reduced, fits.coefs.columns
    assert reduced.gram is not None
    scaling, gram = reduced.scaling, reduced.gram[np.ix_(in_use, in_use)]
    length = scaling.length[in_use]
    centre = scaling.centre[in_use] / length
    residual_df = design.n_obs - fits.n_coefs - design.has_intercept
    shares = weights * fits.deviance / residual_df
    intercept, slopes = shares.sum() / scaling.total_weight, np.zeros(len(in_use))
    has_column = fits.models[:, design.terms.term_of_column[in_use]]
    for width in np.unique(fits.n_coefs[fits.n_coefs > 0]):
        rows = np.flatnonzero(fits.n_coefs == width)
        for batch in np.array_split(
            rows, min(1 + len(rows) * width**2 // _BATCH_VALUES, len(rows))
        ):
            places = has_column[batch].nonzero()[1].reshape(len(batch), width)
            inverses = np.linalg.inv(gram[places[:, :, None], places[:, None]])
            inverses *= shares[batch, None, None]
            slopes += np.bincount(
                places.ravel(), np.einsum("mjj->mj", inverses).ravel(), len(in_use)
            )
            intercept += np.einsum("mi,mij,mj->", centre[places], inverses, centre[places])
    # Only constant columns can be aliased here, so one look at all the terms finds them.
    aliasing = Dependence(design, design.squares).aliasing(fits.models.max(axis=0), in_use)
    variances = np.append(intercept, slopes / length**2)[None, None]
    return _Within(variances, residual_df, [], Aliasing.of_any([aliasing]))
