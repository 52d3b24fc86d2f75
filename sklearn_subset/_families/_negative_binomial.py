"""Overdispersed counts, with a log link and a variance of mean + mean² / theta.

Each model has its own theta, so the deviance is measured from the saturated Poisson model, which
is the same for all. It is U + A: the usual deviance at that theta, and a part that depends on
theta alone. U rises and is concave in theta, and A falls and is convex: see doc/theory.rst.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, xlogy, zeta

from .._tolerances import NEWTON_PRECISION
from .._typing import Floats
from ._base import Family
from ._loss import Expansion, Loss, Observations, Sections
from ._poisson import Poisson
from ._rowwise import RowLoss

_POISSON_FROM = 1e9  # times the largest mean: a larger theta changes the deviance only by rounding
_STIRLING_FROM = 30  # from here four terms of Stirling's series are exact to rounding
_MAX_STEPS = 100
_FAR_BELOW = -0.999  # a relative residual: beyond this, adding 1 to it loses digits
_MAX_KNOTS = 10  # on each side of the fitted theta
_PIECES = 8  # of each stretch between knots, over which A is replaced by a tangent


class KnownTheta(Poisson):
    """The family at one theta. Its `row_deviance` is U."""

    name = "negative_binomial"

    def __init__(self, theta: float) -> None:
        self.theta = theta

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        if math.isinf(self.theta):
            return super().row_deviance(y, eta)
        _, log_ratio = _relative_residuals(y, np.exp(eta), self.theta)
        return 2 * (xlogy(y, y) - y * eta - (y + self.theta) * log_ratio)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        damping = 1 / (1 + mean / self.theta)
        return (y - mean) * damping, mean * damping**2 * (1 + y / self.theta)

    def canonical(self, y: Floats, weight: Floats, offset: Floats) -> None:
        return None

    def skew(self, eta: Floats) -> Floats:
        return -np.tanh((eta - math.log(self.theta)) / 2)

    def may_be_overdispersed(self, y: Floats) -> bool:
        return False


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    n_extra_parameters = 1
    parameter_names = ("theta",)
    scores_by_row = False

    def is_rate(self, y: Floats, weight: Floats) -> bool:
        return False  # a count's spread depends on its own size, so an exposure is an offset

    def loss(self, observations: Observations) -> Loss:
        return ProfileLoss(observations)

    def at(self, **parameters: Any) -> Family:
        return KnownTheta(**parameters)


class ProfileLoss(Loss):
    """The deviance at the theta that is best for each linear predictor."""

    is_convex = False
    relative_cost = 6

    def __init__(self, observations: Observations) -> None:
        super().__init__(observations)
        self._observations = observations
        self._counts, place = np.unique(self.y, return_inverse=True)
        self._totals = np.bincount(place, self.weight)
        self._last: tuple[Floats | None, float] = None, math.inf

    def null_intercept(self) -> Floats:
        return self._at(math.inf).null_intercept()

    def deviance(self, eta: Floats) -> float:
        return self.deviance_at(eta, self._theta(eta))

    def expand(self, eta: Floats) -> Expansion:
        return self._at(self._theta(eta)).expand(eta)

    def information(self, eta: Floats) -> Expansion:
        return self._at(self._theta(eta)).information(eta)

    def parameters(self, eta: Floats) -> dict[str, Any]:
        return {"theta": self._theta(eta)}

    def held_at(self, eta: Floats) -> Loss:
        return self._at(self._theta(eta))

    def held_out(self, test: Observations) -> Callable[[Floats, Floats], float]:
        other = ProfileLoss(test)
        return lambda eta, test_eta: other.deviance_at(test_eta, self._theta(eta))

    def sections(self, eta: Floats) -> "ThetaSections":
        """Place knots so that chords between them cost little where the deviance is low."""
        best, mean = self.deviance(eta), np.exp(eta)
        # Past this, all that is left of A is worth under a half.
        start = min(self._theta(eta), 2 * float(self.weight @ self.y))
        knots = [start]
        for direction in (-1, 1):
            theta = start
            for _ in range(_MAX_KNOTS):
                known, own = self._at(theta).deviance(eta), float(self.own_part(theta))
                if (own < 0.5 or known > best + 20) if direction > 0 else own > 0.9 * best:
                    break
                allowed = 0.5 + 0.6 * max(known + own - best, 0)
                bend = -(theta**2) * self._slopes_of_known(mean, theta)[1]
                theta *= math.exp(direction * min(math.sqrt(8 * allowed / max(bend, 1e-9)), 3))
                knots.append(theta)
        return ThetaSections([self._at(theta) for theta in sorted(knots)], self, np.sort(knots))

    def own_part(self, theta: Floats | float) -> Floats:
        """Return A."""
        theta = np.asarray(theta)[..., None]
        by_count = np.log1p(self._counts / theta) + 2 * (
            _remainder(theta) - _remainder(self._counts + theta)
        )
        return by_count @ self._totals

    def own_slope(self, theta: Floats | float) -> Floats:
        theta = np.asarray(theta)[..., None]
        counts = self._counts
        leading = -counts / (theta * (counts + theta))
        return (
            leading + 2 * (_remainder_slope(theta) - _remainder_slope(counts + theta))
        ) @ self._totals

    def _at(self, theta: float) -> RowLoss:
        return RowLoss(KnownTheta(theta), self._observations)

    def deviance_at(self, eta: Floats, theta: float) -> float:
        return self._at(theta).deviance(eta) + (
            0.0 if math.isinf(theta) else float(self.own_part(theta))
        )

    def _theta(self, eta: Floats) -> float:
        last_eta, last_theta = self._last
        if eta is not last_eta:
            last_theta = self._best_theta(eta, last_theta)
            self._last = eta, last_theta
        return last_theta

    def _best_theta(self, eta: Floats, guess: float) -> float:
        mean = np.exp(eta)
        if not np.isfinite(mean).all():
            return math.inf
        excess = (self.y - mean) ** 2 - self.y
        if self.weight @ excess > 0:  # the deviance falls as theta comes down from infinity
            moments = float(self.weight @ mean**2 / (self.weight @ excess))
            return self._descend(mean, moments if math.isinf(guess) else guess)
        # Large counts can hide the spread of small ones from that test, but not from this one.
        shares = self.weight / (1 + mean) ** 2
        if not shares @ excess > 0:
            return math.inf
        theta = self._descend(mean, float(shares @ mean**2 / (shares @ excess)))
        return min(theta, math.inf, key=lambda theta: self.deviance_at(eta, theta))

    def _descend(self, mean: Floats, theta: float) -> float:
        """Run Newton's method in log theta, within a bracket that shrinks."""
        top = math.log(_POISSON_FROM * max(mean.max(), 1))
        low, high, at = -top, top, min(math.log(theta + 1e-9), top - 1)
        for _ in range(_MAX_STEPS):
            theta = math.exp(at)
            first, second = self._slopes_of_known(mean, theta)
            slope = theta * (first + float(self.own_slope(theta)))
            bend = slope + theta**2 * (second + self._own_bend(theta))
            low, high = (low, at) if slope > 0 else (at, high)
            step = -slope / bend if bend > 0 else -math.copysign(2, slope)
            if abs(step) < math.sqrt(NEWTON_PRECISION) or high - low < NEWTON_PRECISION**0.5:
                break
            at += min(max(step, -3), 3)
            at = at if low < at < high else (low + high) / 2
        return math.inf if at > top - 0.1 else math.exp(at + (step if abs(step) < 1e-3 else 0))

    def _slopes_of_known(self, mean: Floats, theta: float) -> tuple[float, float]:
        """Return the first two derivatives of U in theta."""
        ratio, log_ratio = _relative_residuals(self.y, mean, theta)
        first = self.weight @ (ratio - log_ratio)
        return 2 * float(first), -2 * float(self.weight @ (ratio * ratio / (self.y + theta)))

    def _own_bend(self, theta: float) -> float:
        """Return the second derivative of A, to the few digits that a Newton step needs."""
        x = np.append(theta, self._counts + theta)
        excess = np.where(x < _STIRLING_FROM, zeta(2, x) - 1 / x, (0.5 + 1 / (6 * x)) / x**2)
        return 2 * float((excess[0] - excess[1:]) @ self._totals)


@dataclass(frozen=True)
class ThetaSections(Sections):
    """U at some thetas. Its least value over the coefficients is concave too: chords bound it."""

    profile: ProfileLoss
    knots: Floats

    def combine(self, bounds: Floats) -> Floats:
        knots, profile = np.append(self.knots[0] / 1e3, self.knots), self.profile
        # U is 0 at theta = 0, and never falls as theta rises.
        bounds = np.maximum.accumulate(np.vstack([bounds[0] / 1e3, bounds]), axis=0)
        edges = np.geomspace(knots[:-1], knots[1:], _PIECES + 1, axis=1)
        middles = np.sqrt(edges[:, 1:] * edges[:, :-1])
        value, slope = profile.own_part(middles), profile.own_slope(middles)
        least = np.minimum(bounds[-1], profile.own_part(knots[0]))  # beyond the two ends
        for ends in (edges[:, :-1], edges[:, 1:]):  # a chord plus a tangent is least at an end
            share = ((ends - knots[:-1, None]) / np.diff(knots)[:, None])[..., None]
            chords = bounds[:-1, None] + share * np.diff(bounds, axis=0)[:, None]
            tangents = value + slope * (ends - middles)
            least = np.minimum(least, (chords + tangents[..., None]).min(axis=(0, 1)))
        return least


def _remainder(x: Floats) -> Floats:
    """Return log Gamma(x) less Stirling's approximation."""
    inverse = 1 / x**2
    series = (1 / 12 - inverse * (1 / 360 - inverse * (1 / 1260 - inverse / 1680))) / x
    direct = gammaln(x) - (x - 0.5) * np.log(x) + x - math.log(2 * math.pi) / 2
    return np.where(x < _STIRLING_FROM, direct, series)


def _remainder_slope(x: Floats) -> Floats:
    inverse = 1 / x**2
    series = -inverse * (1 / 12 - inverse * (1 / 120 - inverse * (1 / 252 - inverse / 240)))
    return np.where(x < _STIRLING_FROM, digamma(x) - np.log(x) + 0.5 / x, series)


def _relative_residuals(y: Floats, mean: Floats, theta: float) -> tuple[Floats, Floats]:
    """Return r = (y - mean) / (mean + theta), and log(1 + r) even where r rounds to -1."""
    ratio = (y - mean) / (mean + theta)
    with np.errstate(divide="ignore"):  # which the far rows then mend
        logs = np.log1p(ratio)
    is_far = ~(ratio > _FAR_BELOW)
    if is_far.any():
        logs = np.where(is_far, np.log(y + theta) - np.log(mean + theta), logs)
    return ratio, logs
