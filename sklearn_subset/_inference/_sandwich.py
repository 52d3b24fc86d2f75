"""Covariances that come from the residuals, for sampling weights and for groups of rows."""

import numpy as np
from scipy import sparse

from .._data._dask import is_lazy
from .._data._tables import densify
from .._models._fits import Coefficients
from .._models._model import Uncertainty
from .._problem._design import Design
from .._tolerances import COARSEST, FLAT
from .._typing import Floats, Ints, Mask

MODEL, SANDWICH, CLUSTERS = "model", "sandwich", "clusters"
UNCORRECTED = "uncorrected"  # the model's own errors, though the weights call for a sandwich
_MAX_VALUES = 2**25  # of a model's dense columns, of which a sandwich holds several copies


def default_method(design: Design, n_coefs: int) -> str:
    """A model's own errors would take a sampling weight for a precision, and be too small."""
    if design.weights.kind != "sampling":
        return MODEL
    is_out_of_reach = is_lazy(design.X) or design.n_rows * n_coefs > _MAX_VALUES
    return UNCORRECTED if is_out_of_reach else SANDWICH


def sandwich(
    design: Design, coefs: Coefficients, uncertainty: Uncertainty, members: Ints | None = None
) -> tuple[Floats, float]:
    """Return one fit's covariance and its degrees of freedom. `members` numbers each row's group.

    A coefficient that the residuals say nothing about has a variance of NaN.
    """
    columns, covariance, _, is_unknown = uncertainty
    coded = design.terms.columns
    eta = design.fitted_predictor(coded[coefs.columns], coefs.values[0], coefs.intercepts[0])
    matrix = densify(design.X[:, coded[columns]][design.counted]).T.astype(np.float64)
    if design.fit_intercept:
        matrix = np.vstack([np.ones(matrix.shape[1]), matrix])
    own = slice(int(design.fit_intercept and not design.has_intercept), None)
    residual_df = matrix.shape[1] - len(covariance)
    if not len(covariance):
        return covariance, residual_df
    scores = design.loss.expand(eta).row_scores(matrix[own]).T
    if design.weights.kind == "sampling":
        curvature = design.loss.information(eta).row_curvature
        factors, rests_on_one_row = _leverage_factors(curvature, matrix)
        scores = scores * factors[:, None]
        is_unknown = is_unknown | np.resize(rests_on_one_row[own], len(covariance))
    if members is not None:
        n_groups, n_obs, rows = members.max() + 1, design.n_obs, np.arange(len(members))
        correction = n_groups / (n_groups - 1) * (n_obs - 1) / (n_obs - len(covariance))
        scores = sparse.csr_array((np.full(len(rows), correction**0.5), (members, rows))) @ scores
        residual_df = n_groups - 1
    influences = scores @ covariance
    robust = influences.T @ influences
    return np.where(is_unknown | is_unknown[:, None], np.nan, robust), max(residual_df, 1)


def _leverage_factors(curvature: Floats, matrix: Floats) -> tuple[Floats, Mask]:
    """A heavy row pulls the fit to itself, so its residual is scaled up, as in HC3.

    The leverages are those of weighted least squares: approximate for several classes and Cox.
    Also mark the coefficients that depend on a row which is fitted exactly, whatever its y.
    """
    weight = np.maximum(curvature / curvature.max(), FLAT)
    basis, triangle = np.linalg.qr((matrix * np.sqrt(weight)).T)
    slack = 1 - np.vecdot(basis, basis)
    is_exact = slack < COARSEST
    inverse = np.linalg.inv(triangle)
    from_exact = ((inverse @ basis[is_exact].T) ** 2).sum(axis=1)
    return 1 / np.where(is_exact, np.inf, slack), from_exact > FLAT * np.vecdot(inverse, inverse)
