"""Least squares."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._data._weights import Weights
from .._typing import Floats
from ._rowwise import RowFamily


class Gaussian(RowFamily):
    name = "gaussian"
    is_least_squares = True
    has_dispersion = True
    n_extra_parameters = 1

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return y - eta, np.ones_like(eta)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        return y - eta

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        return n_obs * (np.log(deviance * (2 * np.pi / n_obs)) + 1)

    def linearised(self, deviance: Floats, n_obs: float) -> Floats:
        return deviance

    def likelihood_constant(self, y: Floats, weights: Weights) -> float:
        if weights.values is None or weights.count_rows:
            return 0.0
        return -float(np.log(weights.values).sum())

    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        return r2_score(y, predicted, sample_weight=weight)
