"""The response distributions. The searches see a family only through this interface."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy

from ._typing import Floats


class Family(ABC):
    """A distribution and its link, as functions of the linear predictor `eta`.

    The GLM bounds assume that the third derivative of `deviance` in `eta` is never larger in
    magnitude than the second. That holds for every family here.
    """

    name: str
    has_dispersion = False
    requirement = ""

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return each row's deviance."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return minus the first derivative of half the deviance, and the second."""

    def admits(self, y: Floats) -> bool:
        return True

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        """Return the part of -2 log L that depends on the model. It rises with the deviance."""
        return deviance

    def row_constant(self, y: Floats) -> Floats | None:
        """Return each row's share of the rest of -2 log L, if there is any."""
        return None


class Gaussian(Family):
    name = "gaussian"
    has_dispersion = True

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return y - eta, np.ones_like(eta)

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        return n_obs * (np.log(deviance * (2 * np.pi / n_obs)) + 1)


class Binomial(Family):
    name = "binomial"

    def link(self, mean: Floats) -> Floats:
        return logit(mean)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        against = (1 - 2 * y) * eta
        return 2 * (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(eta))))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        tail = expit(-np.abs(eta))  # 1 - mean would round to 0 under separation
        return (y - (eta > 0)) + np.where(eta > 0, tail, -tail), tail * (1 - tail)


class _LogLink(Family):
    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)


class Poisson(_LogLink):
    name = "poisson"
    requirement = "no negative values and at least one positive value"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        counted = y > 0
        excess = eta - np.log(np.where(counted, y, 1))
        gap = np.expm1(excess)
        return 2 * np.where(counted, y * (gap - excess), np.exp(eta))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return y - mean, mean

    def admits(self, y: Floats) -> bool:
        return bool(y.min() >= 0 and y.max() > 0)

    def row_constant(self, y: Floats) -> Floats:
        return 2 * (y - xlogy(y, y) + gammaln(y + 1))


class Gamma(_LogLink):
    name = "gamma"
    has_dispersion = True
    requirement = "positive values only"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        excess = np.log(y) - eta
        return 2 * (np.expm1(excess) - excess)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        ratio = y * np.exp(-eta)
        return ratio - 1, ratio

    def admits(self, y: Floats) -> bool:
        return bool(y.min() > 0)

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        shape = n_obs / deviance  # the estimate that R's AIC uses
        direct = gammaln(shape) + shape - shape * np.log(shape)
        stirling = np.log(2 * np.pi / shape) / 2 + 1 / (12 * shape)  # `direct` cancels when large
        return n_obs * (1 + 2 * np.where(shape < 1e3, direct, stirling))

    def row_constant(self, y: Floats) -> Floats:
        return 2 * np.log(y)


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Poisson(), Gamma())
}
GAUSSIAN = FAMILIES["gaussian"]
