"""Several linear predictors, turned so that a penalty treats every class alike."""

from typing import NamedTuple

import numpy as np

from ..._families import Family
from ..._families._loss import Loss
from ..._typing import Floats


class TurnedExpansion(NamedTuple):
    score: Floats
    row_curvature: Floats
    curvature: Floats  # (n_predictors, n_predictors, n_rows)


class TurnedLoss:
    """A sum over rows, in coordinates in which coefficients are as long as those reported."""

    def __init__(self, loss: Loss, family: Family) -> None:
        self._loss, self.offset = loss, loss.offset
        reported = family.reported(np.eye(len(loss.null_intercept())))
        self.turn = np.linalg.inv(np.linalg.cholesky(reported.T @ reported)).T
        self.to_reported = reported @ self.turn

    def score(self, eta: Floats, out: Floats) -> None:
        own = np.dot(self.turn, eta)
        self._loss.score(own, own)
        np.dot(self.turn.T, own, out)

    def deviance(self, eta: Floats) -> float:
        return self._loss.deviance(self.turn @ eta)

    def deviances(self, etas: Floats) -> Floats:
        return self._loss.deviances(self.turn @ etas)

    def expand(self, eta: Floats) -> TurnedExpansion:
        own = self._loss.expand(self.turn @ eta)
        shifts = self.turn.T[:, :, None] * np.ones(eta.shape[-1])
        curvature = self.turn.T @ own.times(shifts)
        return TurnedExpansion(self.turn.T @ own.score, own.row_curvature, curvature)
