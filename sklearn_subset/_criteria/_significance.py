"""Tests between nested models, as logarithms so that tiny p-values do not tie at 0."""

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln

from .._typing import Floats
from ._sample import Sample

_UNDERFLOW = 1e-290


def log_p_value(
    sample: Sample, smaller: np.ndarray, larger: np.ndarray, extra: np.ndarray, n_coefs: np.ndarray
) -> Floats:
    """Test the `extra` coefficients of a model that has `n_coefs`, given both deviances.

    This is the partial F test for least squares, and the likelihood-ratio test otherwise, with
    the ratio divided by any dispersion.
    """
    larger = np.maximum(larger, sample.floor)
    smaller = np.maximum(smaller, larger)
    residual_df = sample.n_obs - n_coefs - sample.fit_intercept
    half_df = np.maximum(extra, 1) * sample.n_predictors / 2
    if sample.family.is_least_squares:
        log_p = _log_beta_cdf(np.maximum(residual_df, 1e-9) / 2, half_df, larger / smaller)
    else:
        misfit, n = sample.family.misfit, sample.likelihood_size
        ratio = (misfit(smaller, n) - misfit(larger, n)) / sample.dispersion
        log_p = _log_gamma_tail(half_df, np.maximum(ratio, 0) / 2)
    return np.where((extra > 0) & (residual_df > 0), log_p, 0.0)


# Where the tail underflows, its series is close to a geometric one, which these two sum.


def _log_beta_cdf(a: Floats, b: Floats, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        p = betainc(a, b, x)
        first = a * np.log(x) + b * np.log1p(-x) - np.log(a) - betaln(a, b)
        return np.where(p > _UNDERFLOW, np.log(p), first - np.log1p(-x * (a + b) / (a + 1)))


def _log_gamma_tail(a: Floats, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        p = gammaincc(a, x)
        first = (a - 1) * np.log(x) - x - gammaln(a)
        return np.where(p > _UNDERFLOW, np.log(p), first - np.log1p((1 - a) / x))
