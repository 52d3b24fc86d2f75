"""Standard errors and Wald tests for one model, as if it had been chosen in advance."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, stdtr

from .._families import Family
from .._models._model import Model
from .._problem._design import Design
from .._storage import storable
from .._typing import Floats, Ints, Mask
from ._diagnosis import refuse_failed_fit, separating_terms, warn_of_separation


@storable
@dataclass(frozen=True)
class Errors:
    columns: Ints  # the coded columns that have a coefficient
    standard_errors: Floats  # predictor by predictor, with any intercept's first
    residual_df: float  # infinite if the dispersion is known, which gives normal tests
    overdispersion: float | None = None  # if it was found in a family that assumes none
    separated_by: list[str] = field(default_factory=list)  # if so, the coefficients are Firth's


def estimate_errors(design: Design, model: Model, terms: Mask) -> Errors:
    """Return what a table of coefficients needs. Warn of separation, and refuse a failed fit."""
    model.move_to(terms)
    if not model.is_certified:
        refuse_failed_fit(design, terms)
    uncertainty = model.uncertainty()
    columns, covariance, dispersion, diverging = uncertainty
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
    family: Family,
    classes: np.ndarray | None,
    names: np.ndarray,
    intercept: Floats,
    coefs: Floats,
    errors: Errors,
) -> dict[str, np.ndarray]:
    """Tabulate a model's Wald tests, given its coefficient for every coded column."""
    coefs = np.atleast_2d(
        family.contrasts(np.append(np.asarray(intercept)[..., None], coefs, axis=-1))
    )
    std_error: Floats = errors.standard_errors.reshape(len(coefs), -1)
    n_intercepts = std_error.shape[1] - len(errors.columns)
    places = np.append(np.zeros(n_intercepts, dtype=np.int64), errors.columns + 1)
    std_error, places = std_error[:, places.argsort()].ravel(), np.sort(places)
    coef, df = coefs[:, places].ravel(), errors.residual_df
    with np.errstate(
        divide="ignore", invalid="ignore", over="ignore"
    ):  # an exact fit has no errors
        statistic, ratio = coef / std_error, np.exp(coef)
    tail = ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic))

    table: dict[str, np.ndarray] = {}
    if classes is not None and len(coefs) > 1:  # each is against the first class
        table["class"] = classes[1:].astype(object).repeat(len(places))
    table["name"] = np.tile(
        np.append(np.array(["Intercept"], dtype=object), names)[places], len(coefs)
    )
    table["coef"] = coef
    if family.ratio_name:
        table[family.ratio_name] = ratio
    return table | {"std_error": std_error, "statistic": statistic, "p_value": 2 * tail}
