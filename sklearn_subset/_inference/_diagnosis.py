"""Saying what is wrong when a fit has separated or has not converged."""

import warnings
from typing import NoReturn

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._models._fits import Fits, Outcome
from .._models._model import Model, Uncertainty
from .._problem._design import Design
from .._typing import Mask

_WIDE_OFFSET = 30  # on the scale of the linear predictor
_FAR = 1e6  # times the usual distance from a column's centre, or the least weight


def check_path(design: Design, model: Model, fits: Fits) -> None:
    """Refuse a path with a failed fit, and warn about its smallest separated model."""
    if not fits.outcomes.any():
        return
    for terms in fits.models[fits.outcomes == Outcome.FAILED][:1]:
        refuse_failed_fit(design, terms)
    separated = fits.models[fits.outcomes == Outcome.SEPARATED]
    if len(separated):
        model.move_to(separated[separated.sum(axis=1).argmin()])
        warn_of_separation(separating_terms(design, model.uncertainty()))


def separating_terms(design: Design, uncertainty: Uncertainty) -> list[str]:
    columns, skip = uncertainty.columns, int(design.has_intercept)
    if not uncertainty.diverging.any():
        return []
    diverging = uncertainty.diverging.reshape(-1, skip + len(columns)).max(axis=0)
    terms = design.terms.owning(columns[diverging[skip:]]).nonzero()[0]
    return design.terms.names(terms.tolist()) or ["the intercept"]


def warn_of_separation(names: list[str]) -> None:
    warnings.warn(
        f"The response shows separation by {names}, so maximum likelihood has no usable "
        "coefficients. A separated model is ranked by the deviance that it tends to, and given "
        "Firth's coefficients.",
        ConvergenceWarning,
        stacklevel=5,
    )


def refuse_failed_fit(design: Design, terms: Mask) -> NoReturn:
    names = design.terms.names(terms.nonzero()[0].tolist())
    which = f"the model with {names}" if names else "the model with no terms"
    raise ValueError(f"The fit of {which} did not converge. {_likely_cause(design, terms)}")


def _likely_cause(design: Design, terms: Mask) -> str:
    loss = design.loss
    if np.ptp(loss.offset) > _WIDE_OFFSET:
        return (
            f"The offset runs from {loss.offset.min():g} to {loss.offset.max():g}: for an "
            "exposure, give its logarithm."
        )
    if loss.weight.max() > _FAR * loss.weight.min():
        return f"sample_weight runs from {loss.weight.min():g} to {loss.weight.max():g}: check it."
    for column in terms[design.terms.term_of_column].nonzero()[0]:
        distances = np.abs(design.columns.block(np.array([column])))
        if distances.any() and distances.max() > _FAR * np.median(distances[distances > 0]):
            name = design.layout.coef_names()[design.terms.columns[column]]
            return f"Column {name!r} has an extreme value: is it a code for a missing one?"
    return "Look for extreme values in X and y, and for columns that are nearly dependent."
