"""Logistic regression, for two classes or for proportions."""

from typing import Any

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy
from sklearn.metrics import accuracy_score
from sklearn.utils import ClassifierTags, Tags

from .._data._weights import are_counts_over, are_whole
from .._typing import Floats
from ._base import Response
from ._classes import check_classes, read_classes
from ._loss import Canonical
from ._rowwise import RowFamily


class Binomial(RowFamily):
    name = "binomial"
    is_classifier = True
    can_separate = True
    ratio_name = "odds_ratio"

    def read(self, y: np.ndarray, weight: Floats | None) -> Response:
        if are_proportions(y):
            if weight is None:
                raise ValueError(
                    "Unknown label type: y is continuous. If it holds proportions, pass the "
                    "numbers of trials as sample_weight."
                )
            return Response(y.astype(np.float64).ravel(), np.array([0, 1]))
        response = read_classes(y)
        assert response.classes is not None
        if len(response.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(response.classes)} classes, "
                f"such as {response.classes[:5].tolist()}. For more than two, use "
                "family='multinomial'."
            )
        return response

    def check(self, y: Floats, classes: np.ndarray | None) -> None:
        if not are_proportions(y):
            check_classes(y, classes)

    def is_rate(self, y: Floats, weight: Floats) -> bool:
        return are_proportions(y) and are_whole(weight) and are_counts_over(y, weight)

    def strata(self, y: Floats) -> np.ndarray | None:
        return None if are_proportions(y) else y

    def may_be_overdispersed(self, y: Floats) -> bool:
        return are_proportions(y)

    def link(self, mean: Floats) -> Floats:
        return logit(mean)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        # The share of the row that is on the wrong side, times how far.
        deviance = ((eta > 0) - y) * eta
        deviance += np.log1p(np.exp(-np.abs(eta)))
        if ((y > 0) & (y < 1)).any():
            deviance += _negative_entropy(y)
        return 2 * deviance

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        tail = np.exp(-np.abs(eta))  # 1 - mean would round to 0 under separation
        tail /= 1 + tail
        return (y - ~np.signbit(eta)) + np.copysign(tail, eta), tail * (1 - tail)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        return y - 1 / (1 + np.exp(-eta))

    def canonical(self, y: Floats, weight: Floats, offset: Floats) -> Canonical:
        constant = weight * _negative_entropy(y)
        return Canonical(True, weight, weight * y, constant, offset, 1.0, 10 * float(weight.sum()))

    def skew(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)

    def null_intercept(self, y: Floats, weight: Floats, offset: Floats) -> float:
        odds = (weight @ y) / (weight @ (1 - y))
        return float(np.log(odds) - np.average(offset, weights=weight))

    def row_constant(self, y: Floats, weight: Floats) -> Floats:
        ways = gammaln(weight + 1) - gammaln(weight * y + 1) - gammaln(weight * (1 - y) + 1)
        return -2 * (ways + weight * _negative_entropy(y))

    def predict(self, eta: Floats, classes: np.ndarray | None) -> np.ndarray:
        assert classes is not None
        return classes[(eta > 0).astype(int)]

    def probabilities(self, eta: Floats) -> Floats:
        return expit(np.outer(eta, [-1, 1]))

    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        """Return the accuracy: for proportions, the share of trials that it gets right."""
        if not are_proportions(np.asarray(y)):
            return accuracy_score(y, predicted, sample_weight=weight)
        return float(np.average(1 - np.abs(np.ravel(y) - predicted), weights=weight))

    def set_tags(self, tags: Tags) -> None:
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_class=False)


def are_proportions(y: np.ndarray) -> bool:
    return y.dtype.kind == "f" and y.min() >= 0 and y.max() <= 1 and bool((y * (1 - y)).any())


def _negative_entropy(y: Floats) -> Floats:
    return xlogy(y, y) + xlogy(1 - y, 1 - y)
