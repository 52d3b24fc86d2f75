"""The information criteria. doc/guide/criteria.rst gives their formulas and conventions."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from ._checks import is_number
from ._data._design import Design
from ._families import FAMILIES
from ._limits import MAX_REDUCED_COLUMNS
from ._typing import Floats, Ints

CRITERIA = ("auto", "aic", "aicc", "bic", "ebic", "cp", "adjr2")
# Models whose deviances differ by less than this share are tied.
TIE = 1e-10


class Sample(NamedTuple):
    """All that a criterion needs to know about the data. It holds only built-in types."""

    family: str
    n_obs: float
    n_terms: int
    n_columns: int
    fit_intercept: bool
    floor: float
    likelihood_constant: float
    total_squares: float
    full_variance: float  # of least squares on every column; NaN if that leaves no residual
    has_doubtful_weights: bool

    @classmethod
    def of(cls, design: Design) -> "Sample":
        variance = math.nan
        if design.is_least_squares and not design.is_saturated:
            rank, share = design.reduced.full_fit
            residual_df = design.n_obs - rank - design.fit_intercept
            if residual_df > 0 and len(design.terms.columns) <= MAX_REDUCED_COLUMNS:
                variance = max(share * design.rss_unit, design.floor) / residual_df
        return cls(
            design.family.name,
            float(design.n_obs),
            len(design.terms),
            len(design.terms.columns),
            design.fit_intercept,
            float(design.floor),
            design.likelihood_constant(),
            design.rss_unit,
            float(variance),
            design.weights.kind == "doubtful",
        )

    def require_n_obs(self) -> None:
        if self.has_doubtful_weights:
            raise ValueError(
                "The sample weights are whole numbers that average above 10, so they may count "
                "repeated rows or be survey weights, and the result depends on which. Set "
                "weight_type='frequency' for counts, and weight_type='precision' otherwise."
            )


def check_criterion(value: Any, extras: tuple[str, ...] = ()) -> None:
    is_penalty = is_number(value) and 0 <= value < math.inf
    if not (is_penalty or (isinstance(value, str) and value in CRITERIA + extras)):
        raise ValueError(
            f"criterion must be one of {', '.join(map(repr, CRITERIA + extras))}, or a penalty of "
            f"at least 0; got {value!r}."
        )


class Criterion:
    """A criterion as a `score` to minimise: the lack of fit plus two penalties."""

    def __init__(self, name: str | float, sample: Sample) -> None:
        check_criterion(name)
        self.name, self.sample, self.family = name, sample, FAMILIES[sample.family]
        if name in ("cp", "adjr2") and sample.family != "gaussian":
            raise ValueError(
                f"criterion={name!r} is for least squares only. For family={sample.family!r}, "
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

    def coef_penalty(self, n_coefs: Ints) -> Floats:
        n, name = self.sample.n_obs, self.name
        if name == "cp":
            return 2 * n_coefs * self.sample.full_variance
        residual_df = n - n_coefs - self.sample.fit_intercept
        k = n_coefs + (self.sample.fit_intercept + self.family.has_dispersion)
        penalty: Floats
        if name == "adjr2":
            penalty = -n * np.log(np.maximum(residual_df, 1e-300))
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
            misfit = self.family.misfit(misfit, self.sample.n_obs)
        return misfit + self.coef_penalty(n_coefs) + self.size_penalty(sizes)

    def tolerance(self, score: Any) -> Any:
        """Return the difference below which scores near this one are tied."""
        return TIE * (self.sample.n_obs if self.is_logarithmic else abs(score))

    def value(self, deviance: Floats, n_coefs: Ints, sizes: Ints) -> Floats:
        """Return the criterion on its usual scale."""
        sample = self.sample
        if self.name == "adjr2":
            total_df = sample.n_obs - sample.fit_intercept
            residual_df = np.where(total_df > n_coefs, total_df - n_coefs, np.nan)
            return 1 - deviance / sample.total_squares * total_df / residual_df
        score = self.score(deviance, n_coefs, sizes)
        return score / sample.n_obs if self.name == "cp" else score + sample.likelihood_constant

    def best(self, deviance: Floats, n_coefs: Ints, sizes: Ints, allowed: np.ndarray) -> int:
        """Return the allowed row with the least score. Ties go to the smallest, then the first."""
        scores = np.where(allowed, self.score(deviance, n_coefs, sizes), np.inf)
        least = scores.min()
        tied = (allowed & (scores <= least + self.tolerance(least))).nonzero()[0]
        return int(tied[sizes[tied].argmin()])


def log_binomial(n: int | Ints, k: np.ndarray) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
