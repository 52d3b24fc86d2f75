"""Standard errors for one model, as if it had been chosen in advance."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._models._model import Model
from .._problem._design import Design
from .._storage import storable
from .._typing import Floats, Ints, Mask
from ._aliasing import Aliasing, Dependence
from ._diagnosis import refuse_failed_fit, separating_terms, warn_of_separation
from ._sandwich import MODEL, SANDWICH, default_method, sandwich


@storable
@dataclass(frozen=True)
class Errors:
    columns: Ints  # the coded columns that have a coefficient
    standard_errors: Floats  # predictor by predictor, with any intercept's first
    residual_df: float  # infinite if the dispersion is known, which gives normal tests
    overdispersion: float | None = None  # if it was found in a family that assumes none
    separated_by: list[str] = field(default_factory=list)  # if so, the coefficients are Firth's
    covariance: Floats | None = None  # up to a factor, in the order of `standard_errors`
    aliasing: Aliasing | None = None
    method: str = MODEL
    model_covariance: Floats | None = None  # if `covariance` is a sandwich

    @property
    def plain_covariance(self) -> Floats | None:
        """The covariance by the model's own assumptions."""
        return self.covariance if self.model_covariance is None else self.model_covariance

    def made_robust(self, method: str, covariance: Floats, residual_df: float) -> "Errors":
        return replace(
            self,
            standard_errors=np.sqrt(covariance.diagonal()),
            residual_df=residual_df,
            covariance=covariance,
            method=method,
            model_covariance=self.plain_covariance,
        )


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
    found = Errors(
        design.terms.columns[columns],
        errors,
        np.inf if dispersion is None else design.n_obs - len(errors),
        None if design.family.has_dispersion else dispersion,
        separated_by,
        covariance,
        Dependence(design, model.squares).aliasing(terms, columns),
        default_method(design, len(errors)),
    )
    if found.method != SANDWICH:
        return found
    coefs = model.fit_all(terms[None]).coefs
    return found.made_robust(SANDWICH, *sandwich(design, coefs, uncertainty))
