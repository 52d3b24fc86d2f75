"""Positive amounts whose spread grows with their mean, with a log link."""

import numpy as np
from scipy.special import gammaln, logsumexp

from .._typing import Floats
from ._loss import Canonical
from ._rowwise import LogLink


class Gamma(LogLink):
    name = "gamma"
    requirement = "positive values only"
    has_dispersion = True
    n_extra_parameters = 1
    ratio_name = "mean_ratio"

    def admits(self, y: Floats) -> bool:
        return bool(y.min() > 0)

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        excess = np.log(y) - eta
        return 2 * (np.expm1(excess) - excess)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        ratio = y * np.exp(-eta)
        return ratio - 1, ratio

    def canonical(self, y: Floats, weight: Floats, offset: Floats) -> Canonical:
        return Canonical(
            False, weight, weight, -weight, np.log(y) - offset, -1.0, float(weight.sum())
        )

    def null_intercept(self, y: Floats, weight: Floats, offset: Floats) -> float:
        return float(logsumexp(np.log(y) - offset, b=weight / weight.sum()))

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        shape = n_obs / deviance  # the estimate that R's AIC uses
        direct = gammaln(shape) + shape - shape * np.log(shape)
        stirling = np.log(2 * np.pi / shape) / 2 + 1 / (12 * shape)  # `direct` cancels when large
        return n_obs * (1 + 2 * np.where(shape < 1e3, direct, stirling))

    def row_constant(self, y: Floats, weight: Floats) -> Floats:
        return 2 * np.log(y)
