"""The information criteria."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from .._checks import is_number
from .._limits import MAX_REDUCED_COLUMNS
from .._tolerances import MODEL_TIE
from .._typing import Floats, Ints, Mask
from ._sample import Sample

CRITERIA = ("auto", "aic", "aicc", "bic", "ebic", "cp", "adjr2")
# A penalty is capped at this many times the loss when it ranks, so that some model always leads.
_STEEPEST = 1e80


def is_criterion(value: Any) -> bool:
    if isinstance(value, str):
        return value in CRITERIA
    return is_number(value) and 0 <= value < math.inf


def check_criterion(value: Any, extras: tuple[str, ...] = ()) -> None:
    if not (is_criterion(value) or (isinstance(value, str) and value in extras)):
        raise ValueError(
            f"criterion must be one of {', '.join(map(repr, CRITERIA + extras))}, or a penalty of "
            f"at least 0; got {value!r}."
        )


class Prices(NamedTuple):
    """A penalty in the form `loss * scale[i] + shift[i]`, which orders models as it does.

    The loss is the family's linearised deviance. Either `scale` is all 1, or `shift` is all 0.
    """

    scale: Floats
    shift: Floats

    @classmethod
    def free(cls, length: int) -> "Prices":
        return cls(np.ones(length), np.zeros(length))

    def __call__(self, loss: Any, index: Any) -> Any:
        return loss * self.scale[index] + self.shift[index]

    def undo(self, price: Any, index: Any) -> Any:
        return (price - self.shift[index]) / self.scale[index]


class Criterion:
    """A criterion as a `score` to minimise: the lack of fit plus two penalties."""

    def __init__(self, name: str | float, sample: Sample) -> None:
        check_criterion(name)
        self.name, self.sample, self.family = name, sample, sample.family
        if name in ("cp", "adjr2") and not self.family.is_least_squares:
            raise ValueError(
                f"criterion={name!r} is for least squares only. For family={self.family.name!r}, "
                "use 'aic', 'bic' or 'cv'."
            )
        sample.require_n_obs()
        if name == "cp" and math.isnan(sample.full_variance):
            raise ValueError(
                "criterion='cp' takes the noise variance from the full model, which needs residual "
                f"degrees of freedom and at most {MAX_REDUCED_COLUMNS:,} columns; got "
                f"n = {sample.n_obs:g} and p = {sample.n_columns}. Use 'auto', 'ebic' or 'cv'."
            )
        # Whether the lack of fit is n times a logarithm, as against the deviance itself.
        self.is_logarithmic = self.family.has_dispersion and name != "cp"
        self.dispersion = sample.dispersion if name == "auto" else 1.0

    def coef_penalty(self, n_coefs: Ints) -> Floats:
        n, name = self.sample.n_obs, self.name
        if name == "cp":
            return 2 * n_coefs * self.sample.full_variance
        n_fitted = n_coefs + float(self.sample.fit_intercept)
        residual_df = n - n_fitted
        k = n_fitted * self.sample.n_predictors + self.family.n_extra_parameters
        penalty: Floats
        if name == "adjr2":
            penalty = -n * np.log(np.maximum(residual_df, 1e-300) / n)
        elif name == "aicc":
            penalty = np.where(n - k > 1, 2 * k * n / np.maximum(n - k - 1, 1e-9), np.inf)
        elif isinstance(name, str):
            penalty = k * (2.0 if name == "aic" else math.log(n))
        else:
            penalty = k * float(name)
        return np.where(residual_df > 0, penalty, np.inf) if self.is_logarithmic else penalty

    def size_penalty(self, sizes: Ints) -> Floats:
        n, p = self.sample.n_obs, self.sample.n_terms
        if self.name == "ebic":
            return 2 * log_binomial(p, sizes)
        if self.name == "auto" and n < 4 * p:
            return 2 * min(2 - n / (2 * p), 1) * log_binomial(p, np.minimum(sizes, p / 2))
        return np.zeros(np.shape(sizes))

    def score(self, deviance: Floats, n_coefs: Ints, sizes: Ints) -> Floats:
        misfit = np.maximum(deviance, self.sample.floor)
        if self.is_logarithmic:
            misfit = self.family.misfit(misfit, self.sample.likelihood_size)
        return misfit / self.dispersion + self.coef_penalty(n_coefs) + self.size_penalty(sizes)

    def prices(self, penalty: Floats) -> Prices:
        """Put penalties on the scale of the loss. An infinite one stays infinite."""
        penalty = penalty * self.dispersion
        if not self.is_logarithmic:
            return Prices(np.ones(len(penalty)), penalty.astype(np.float64))
        exponent = np.minimum(penalty / self.sample.likelihood_size, math.log(_STEEPEST) / 2)
        return Prices(np.where(penalty < np.inf, np.exp(exponent), np.inf), np.zeros(len(penalty)))

    def ranking_prices(self, most_coefs: int) -> Prices:
        """Return finite prices for up to `most_coefs` coefficients, to rank models of one size."""
        if self.name == 0:
            return Prices.free(most_coefs + 1)
        scale, shift = self.prices(self.coef_penalty(np.arange(most_coefs + 1)))
        # Past the highest finite shift, but not so far past that adding it would hide the loss.
        highest = 1e3 * (1 + shift[shift < np.inf].max(initial=self.sample.n_obs))
        return Prices(np.minimum(scale, _STEEPEST), np.minimum(shift, highest))

    def tolerance(self, score: Any) -> Any:
        """Return the difference below which scores near this one are tied."""
        return MODEL_TIE * (self.sample.n_obs if self.is_logarithmic else abs(score))

    def value(self, deviance: Floats, n_coefs: Ints, sizes: Ints) -> Floats:
        """Return the criterion on its usual scale."""
        sample = self.sample
        if self.name == "adjr2":
            total_df = sample.n_obs - sample.fit_intercept
            residual_df = np.where(total_df > n_coefs, total_df - n_coefs, np.nan)
            return 1 - deviance / sample.total_squares * total_df / residual_df
        score = self.score(deviance, n_coefs, sizes)
        if self.name == "cp":
            return score / sample.n_obs
        return score + sample.likelihood_constant / self.dispersion

    def best(self, deviance: Floats, n_coefs: Ints, sizes: Ints, allowed: Mask) -> int:
        """Return the allowed row with the least score. Ties go to the smallest, then the first."""
        scores = np.where(allowed, self.score(deviance, n_coefs, sizes), np.inf)
        least = scores.min()
        tied = (allowed & (scores <= least + self.tolerance(least))).nonzero()[0]
        return int(tied[sizes[tied].argmin()])


def log_binomial(n: int | Ints, k: np.ndarray) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
