"""Logistic regression for several classes.

A fit has one linear predictor for each class after the first. What is reported has one for every
class, and they sum to 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sklearn.utils import ClassifierTags, Tags

from .._lazy import cached_property
from .._typing import Floats, Mask, Matrix
from ._base import Family, Response
from ._binomial import Binomial, are_proportions
from ._classes import read_classes
from ._loss import Expansion, Loss, Observations, dual_cost_factor, has_run_away
from ._split import quadratic_forms, weighted_products


class Multinomial(Family):
    name = "multinomial"
    is_classifier = True
    can_separate = True
    ratio_name = "odds_ratio"
    takes_offset = False

    def suited_to(self, y: np.ndarray) -> Family:
        is_binary = are_proportions(y) or read_classes(y).values.max() < 2
        return Binomial() if is_binary else self

    def read(self, y: np.ndarray, weight: Floats | None) -> Response:
        return read_classes(y)

    def check(self, y: Floats, classes: np.ndarray | None) -> None:
        assert classes is not None
        counts = np.bincount(y.astype(np.int64), minlength=len(classes))
        if not counts.all():
            absent = classes.tolist()[counts.argmin()]
            raise ValueError(f"y has no row of the class {absent!r} among the rows that count.")

    def strata(self, y: Floats) -> np.ndarray:
        return y

    def loss(self, observations: Observations) -> Loss:
        return MultinomialLoss(observations)

    def reported(self, coef: Floats) -> Floats:
        every = _with_reference(coef)
        return every - every.mean(axis=0)

    def contrasts(self, coef: Floats) -> Floats:
        return coef[1:] - coef[0]

    def mean(self, eta: Floats) -> Floats:
        return softmax(eta, axis=-1)

    def predict(self, eta: Floats, classes: np.ndarray | None) -> np.ndarray:
        assert classes is not None
        return classes[eta.argmax(axis=-1)]

    def probabilities(self, eta: Floats) -> Floats:
        return self.mean(eta)

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        own = np.take_along_axis(eta, y[..., None].astype(np.int64), axis=-1)
        odds = np.subtract(np.moveaxis(eta, -1, 0), own[..., 0], order="C")  # sums then vectorise
        top = odds.max(axis=0)
        return 2 * (top + np.log(np.exp(odds - top).sum(axis=0)))

    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        return accuracy_score(y, predicted, sample_weight=weight)

    def set_tags(self, tags: Tags) -> None:
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()


class MultinomialLoss(Loss):
    def __init__(self, observations: Observations) -> None:
        super().__init__(observations)
        self.is_own: Mask = self.y == np.arange(self.y.max() + 1)[:, None]  # (n_classes, n_rows)
        self._own = self.y.astype(np.int64), np.arange(len(self.y))

    def null_intercept(self) -> Floats:
        totals = self.is_own @ self.weight
        return np.log(totals[1:] / totals[0])

    def deviance(self, eta: Floats) -> float:
        top, odds = self._odds(eta)
        odds[self._own] = np.expm1(-top)  # so that a row that is all but certain keeps its digits
        return 2 * float(self.weight @ (top + np.log1p(odds.sum(axis=0))))

    def expand(self, eta: Floats) -> "MultinomialExpansion":
        return MultinomialExpansion(self, self._odds(eta)[1])

    def score(self, eta: Floats, out: Floats) -> None:
        odds = np.exp(eta)
        total = odds.sum(axis=0) + 1
        if not total.max() < np.inf:
            super().score(eta, out)
            return
        odds /= total
        np.multiply(self.weight, np.subtract(self.is_own[1:], odds, odds), out)

    def against_own(self, values: Floats) -> Floats:
        """Return each class's value less that of the row's own class."""
        every = _with_reference(values)
        return every - every[self._own]

    def _odds(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return the highest log odds against each row's own class, and the odds over that."""
        log_odds = self.against_own(eta)
        top = log_odds.max(axis=0)
        return top, np.exp(log_odds - top)


@dataclass
class MultinomialExpansion(Expansion):
    """Each row has its own block of W: diag(p) - p p'."""

    loss: MultinomialLoss
    odds: Floats  # (n_classes, n_rows), at any scale

    def __post_init__(self) -> None:
        is_own = self.loss.is_own
        self.chances = self.odds / self.odds.sum(axis=0)
        rivals = np.sum(self.chances, axis=0, where=~is_own)
        self._complements = np.where(is_own, rivals, 1 - self.chances)
        self.score = (self.loss.weight * np.where(is_own, rivals, -self.chances))[1:]

    @cached_property
    def row_curvature(self) -> Floats:
        return self.loss.weight * np.sum(self.chances * self._complements, axis=0)

    def times(self, shifts: Floats) -> Floats:
        product = shifts - self._mean(shifts)
        product *= self.loss.weight * self.chances[1:]
        return product

    def hessian(self, columns: Matrix) -> Floats:
        chances, n_columns = self.chances[1:], columns.shape[0]
        blocks = np.empty((len(chances), n_columns) * 2)
        for a, weighted in enumerate(self.loss.weight * chances):
            blocks[a, :, a] = weighted_products(columns, weighted * self._complements[a + 1])
            for b in range(a):
                products = weighted_products(columns, weighted * chances[b])
                blocks[a, :, b] = blocks[b, :, a] = -products
        return blocks.reshape(len(chances) * n_columns, len(chances) * n_columns)

    def drift(self, shifts: Floats) -> Floats:
        return self._sizes(shifts).max(axis=(-2, -1))

    def dual_cost(self, shifts: Floats, slack: float) -> Floats:
        size = self._sizes(shifts) + slack
        cost = dual_cost_factor(size) * size * size
        return cost.reshape(len(cost), -1) @ (self.loss.weight * self.chances).ravel()

    def without_runaways(self, shift: Floats) -> tuple["MultinomialExpansion", float]:
        is_gone = has_run_away(self.chances, self.loss.against_own(shift)) & ~self.loss.is_own
        lost = np.sum(self.chances, axis=0, where=is_gone)
        rest = MultinomialExpansion(self.loss, self.odds * ~is_gone)
        return rest, -2 * float(self.loss.weight @ np.log1p(-lost))

    def jeffreys_score(self, columns: Matrix, covariance: Floats) -> Floats:
        chances = self.chances[1:]
        blocks = covariance.reshape((len(chances), columns.shape[0]) * 2)
        slopes = np.zeros_like(chances)
        for a in range(len(chances)):
            slopes[a] += quadratic_forms(columns, blocks[a, :, a]) * (1 - 2 * chances[a])
            for b in range(a):
                # Twice each row's covariance between the two predictors.
                shared = quadratic_forms(columns, blocks[a, :, b] + blocks[b, :, a])
                slopes[a] -= shared * chances[b]
                slopes[b] -= shared * chances[a]
        return self.times(slopes) / 2

    def _mean(self, shifts: Floats) -> Floats:
        return np.einsum("...ki,ki->...i", shifts, self.chances[1:])[..., None, :]

    def _sizes(self, shifts: Floats) -> Floats:
        """Return the share by which a shift changes each class's chance, to first order."""
        mean = self._mean(shifts)
        sizes = np.abs(np.concatenate([mean, shifts - mean], axis=-2))
        return sizes if self.chances.all() else np.where(self.chances > 0, sizes, 0)


def _with_reference(values: Floats) -> Floats:
    return np.concatenate([np.zeros((1, *values.shape[1:])), values])
