"""Averaging the coefficients of many models, with errors that include their disagreement."""

from typing import NamedTuple

import numpy as np

from .._models._fits import Fits, Outcome
from .._models._model import Model
from .._problem._design import Design
from .._typing import Floats, Mask
from ._diagnosis import separating_terms
from ._errors import Errors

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


def weigh(differences: Floats) -> Floats:
    weights = np.exp(-differences / 2)
    return weights / weights.sum()


def summed_weights(weights: Floats, uses: Mask) -> Floats:
    """Sum the weights of the models that use each thing. One that all use gets exactly 1."""
    return np.where(uses.all(axis=0), 1.0, np.einsum("m,mj->j", weights, uses).clip(max=1))


def average(design: Design, model: Model, fits: Fits, weights: Floats) -> Average:
    """A model that lacks a column counts as one with a coefficient of exactly 0."""
    family, (columns, values, intercepts) = design.family, fits.coefs
    is_direct = family.is_least_squares and design.squares.reduced.gram is not None
    within = (
        _by_batches(design, fits, weights) if is_direct else _by_moves(design, model, fits, weights)
    )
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
    errors = Errors(coded, standard_errors, residual_df, separated_by=within.separated_by)
    return Average(mean[..., 0][()], whole[0], whole[1], errors)


def _by_moves(design: Design, model: Model, fits: Fits, weights: Floats) -> _Within:
    in_use, skip = fits.coefs.columns, int(design.has_intercept)
    n_predictors = np.size(design.family.contrasts(fits.coefs.intercepts[0]))
    total = np.zeros((n_predictors, n_predictors, 1 + len(in_use)))
    residual_df = np.full(len(fits), np.inf)
    separated_by: dict[str, None] = {}  # a set that keeps its order
    for row, terms in enumerate(fits.models):
        model.move_to(terms)
        uncertainty = columns, covariance, dispersion, diverging = model.uncertainty()
        if dispersion is not None:
            covariance, residual_df[row] = covariance * dispersion, design.n_obs - len(covariance)
        if fits.outcomes[row] == Outcome.SEPARATED:
            separated_by |= dict.fromkeys(separating_terms(design, uncertainty))
            covariance = np.where(diverging | diverging[:, None], np.nan, covariance)
        places = np.append(np.zeros(skip, dtype=np.int64), 1 + in_use.searchsorted(columns))
        blocks = covariance.reshape(2 * (n_predictors, len(places)))
        total[..., places] += weights[row] * np.einsum("ajbj->abj", blocks)
    return _Within(total, residual_df, list(separated_by))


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
    return _Within(np.append(intercept, slopes / length**2)[None, None], residual_df, [])
