"""Counts and rates, with a log link."""

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from .._data._weights import are_counts_over, are_whole
from .._typing import Floats
from ._loss import Canonical
from ._rowwise import LogLink


class Poisson(LogLink):
    name = "poisson"
    requirement = "no negative values and at least one positive value"
    can_separate = True
    ratio_name = "rate_ratio"

    def admits(self, y: Floats) -> bool:
        return bool(y.min() >= 0 and y.max() > 0)

    def is_rate(self, y: Floats, weight: Floats) -> bool:
        return not are_whole(y) and are_counts_over(y, weight)

    def may_be_overdispersed(self, y: Floats) -> bool:
        return True

    def exact_fit_scale(self, y: Floats, weight: Floats) -> float:
        return float(min(weight.sum(), weight @ y))

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        counted = y > 0
        excess = eta - np.log(np.where(counted, y, 1))
        gap = np.expm1(excess)
        return 2 * np.where(counted, y * (gap - excess), np.exp(eta))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return y - mean, mean

    def canonical(self, y: Floats, weight: Floats, offset: Floats) -> Canonical | None:
        unit, target = np.where(y > 0, y, 1), weight * y  # measured from log y, little cancels
        offset = offset - np.log(unit)
        return Canonical(False, weight * unit, target, -target, offset, 1.0, float(target.sum()))

    def skew(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def null_intercept(self, y: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.log(weight @ y) - logsumexp(offset, b=weight))

    def row_constant(self, y: Floats, weight: Floats) -> Floats:
        count = y * weight
        return 2 * (count - xlogy(count, count) + gammaln(count + 1))
