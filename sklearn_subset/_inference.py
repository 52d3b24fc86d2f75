"""Standard errors and Wald tests for one model, as if it had been chosen in advance."""

import warnings
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr
from sklearn.exceptions import ConvergenceWarning

from ._data._design import Design
from ._fits import Fits
from ._search._glm import make_model
from ._typing import Floats, Mask


def estimate_errors(design: Design, terms: Mask) -> dict[str, Any]:
    """Return what a table of coefficients needs, in plain types. Warn of any separation."""
    model = make_model(design)
    model.move_to(terms)
    columns, covariance, dispersion, diverging = model.uncertainty()
    errors = np.sqrt(covariance.diagonal() * dispersion)
    errors[diverging | (design.weights.kind == "doubtful")] = np.nan
    if diverging.any():
        separating = design.terms.term_of_column[columns[diverging[int(design.fit_intercept) :]]]
        warnings.warn(
            f"The response shows separation by {design.terms.names(np.unique(separating))}: some "
            "coefficients have no finite estimate. Models are ranked by their limiting deviance.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return {
        "columns": design.terms.columns[columns],
        "standard_errors": errors,  # the intercept's first, if there is one
        # A known dispersion gives normal tests, which are t tests with infinite degrees.
        "residual_df": design.n_obs - len(errors) if design.family.has_dispersion else np.inf,
    }


def warn_if_separated(design: Design, fits: Fits) -> None:
    """Warn about the smallest model of a path that shows separation."""
    if not design.is_least_squares:
        model = make_model(design)

        def is_separated(terms: Mask) -> bool:
            model.move_to(terms)
            return bool(model.uncertainty().diverging.any())

        if is_separated(fits.models[fits.sizes.argmax()]):
            estimate_errors(design, next(filter(is_separated, fits.models)))


def coefficient_table(
    names: np.ndarray, intercept: float, coefs: Floats, errors: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Tabulate a model's Wald tests, given its coefficient for every coded column."""
    order = errors["columns"].argsort()
    std_error, df = errors["standard_errors"], errors["residual_df"]
    columns, n_intercepts = errors["columns"][order], len(std_error) - len(order)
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
