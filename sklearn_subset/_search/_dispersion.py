"""Measuring a sample for the criteria, with the dispersion of counts that spread too much."""

from dataclasses import replace

import numpy as np

from .._criteria._criterion import Criterion, is_criterion
from .._criteria._sample import Sample
from .._families._gaussian import Gaussian
from .._limits import MAX_FULL_GLM_RANK
from .._models import make_model
from .._models._fits import Fits
from .._models._model import Model
from .._problem._design import Design
from ._bounds import Bounds
from .stepwise._judges import ByCriterion
from .stepwise._walk import walk


def measure(design: Design) -> Sample:
    sample = Sample.of(design)
    if design.family.is_least_squares or not design.loss.may_be_overdispersed:
        return sample
    model = make_model(design)
    _move_to_reference(model, design, sample)
    dispersion = model.uncertainty().dispersion if model.is_certified else None
    if dispersion is None or model.deviance <= design.floor:
        return sample
    return replace(sample, dispersion=dispersion)


def cautious_criterion(name: str | float, design: Design, sample: Sample) -> Criterion:
    """Return a criterion to guide a search, whatever is to choose and whatever the weights mean."""
    if sample.has_doubtful_weights:
        sample = sample.counting(len(design.rows))
    return Criterion(name if is_criterion(name) else "auto", sample)


def measure_at(design: Design, fit: Fits) -> Sample:
    """Take any dispersion from one fit that is at hand, if that has rows to spare."""
    sample, (columns, values, intercepts) = Sample.of(design), fit.coefs
    residual_df = design.n_obs - fit.n_coefs[0] - design.has_intercept
    if not design.loss.may_be_overdispersed or residual_df < design.n_obs / 2:
        return sample
    eta = design.fitted_predictor(design.terms.columns[columns], values[0], intercepts[0])
    return replace(sample, dispersion=design.loss.dispersion(eta, residual_df) or 1.0)


def _move_to_reference(model: Model, design: Design, sample: Sample) -> None:
    """Move to a model that has all the signal, and rows to spare: the full one if it can."""
    terms, squares = design.terms, design.squares
    if not squares.is_saturated and squares.rank <= min(design.n_obs / 2 - 1, MAX_FULL_GLM_RANK):
        model.move_to(np.ones(len(terms), dtype=bool))
        return
    # Least squares' criterion takes the deviance at any scale, so it needs no dispersion.
    scale_free = replace(
        sample, family=Gaussian(), likelihood_size=sample.n_obs, has_doubtful_weights=False
    )
    judge = ByCriterion(model, Criterion("auto", scale_free))
    bounds = Bounds(terms.n_forced, len(terms), design.n_obs // 2 - 1)
    *_, last = walk(terms, judge, terms.forced, "forward", bounds, stop_early=True)
    model.move_to(last)
