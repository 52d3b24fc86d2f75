"""Standard errors and Wald tests for one model, as if it had been chosen in advance."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, stdtr

from .._models._model import Model
from .._problem._design import Design
from .._storage import storable
from .._typing import Floats, Ints, Mask
from ._diagnosis import refuse_failed_fit, separating_terms, warn_of_separation


@storable
@dataclass(frozen=True)
class Errors:
    columns: Ints  # the coded columns that have a coefficient
    standard_errors: Floats  # the intercept's first, if there is one
    residual_df: float  # infinite if the dispersion is known, which gives normal tests
    overdispersion: float | None = None  # if it was found in a family that assumes none
    separated_by: list[str] = field(default_factory=list)  # if so, the coefficients are Firth's


def estimate_errors(design: Design, model: Model, terms: Mask) -> Errors:
    """Return what a table of coefficients needs. Warn of separation, and refuse a failed fit."""
    model.move_to(terms)
    if not model.is_certified:
        refuse_failed_fit(design, terms)
    uncertainty = model.uncertainty()
    columns, covariance, dispersion, diverging, _ = uncertainty
    errors = np.sqrt(covariance.diagonal()) * np.sqrt(1 if dispersion is None else dispersion)
    errors[diverging | (design.weights.kind == "doubtful")] = np.nan
    separated_by = separating_terms(design, uncertainty)
    if separated_by:
        warn_of_separation(separated_by)
    return Errors(
        design.terms.columns[columns],
        errors,
        np.inf if dispersion is None else design.n_obs - len(errors),
        None if design.family.has_dispersion else dispersion,
        separated_by,
    )


def coefficient_table(
    names: np.ndarray, intercept: float, coefs: Floats, errors: Errors
) -> dict[str, np.ndarray]:
    """Tabulate a model's Wald tests, given its coefficient for every coded column."""
    order = errors.columns.argsort()
    std_error, df = errors.standard_errors, errors.residual_df
    columns, n_intercepts = errors.columns[order], len(std_error) - len(order)
    std_error = np.append(std_error[:n_intercepts], std_error[n_intercepts:][order])
    coef = np.append([intercept][:n_intercepts], coefs[columns])
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
        statistic = coef / std_error
    tail = ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic))
    return {
        "name": np.array(["Intercept"][:n_intercepts] + names[columns].tolist(), dtype=object),
        "coef": coef,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * tail,
    }
