"""Families whose deviance is a sum over rows, each with one linear predictor."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtr

from .._data._response import as_numbers
from .._data._weights import Weights
from .._lazy import cached_property
from .._typing import Floats, Ints, Matrix
from ._base import Family
from ._loss import (
    Canonical,
    Expansion,
    Loss,
    Observations,
    dual_cost_factor,
    has_run_away,
)
from ._split import quadratic_forms, weighted_products

# The level of the test that a dispersion is 1. It is strict, so that true counts seldom fail it.
_DISPERSION_LEVEL = 0.01


class RowFamily(Family):
    """A subclass gives each row's deviance and derivatives.

    The bounds need the third derivative in eta to be no larger in magnitude than the second.
    """

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def row_deviance(self, y: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return minus the first derivative of half of each row's deviance, and the second."""

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        """Return the first of the `derivatives`, in a cheaper way if it need not be so precise."""
        return self.derivatives(y, eta)[0]

    def skew(self, eta: Floats) -> Floats:
        """Return the third derivative over the second. Only a family that can separate needs it."""
        raise NotImplementedError

    def canonical(self, y: Floats, weight: Floats, offset: Floats) -> Canonical | None:
        """Return the loss in the form that compiled code takes, if it has one."""
        return None

    def row_constant(self, y: Floats, weight: Floats) -> Floats:
        """Return each row's share of the part of -2 log L that is the same for every model."""
        return np.zeros_like(y)

    def may_be_overdispersed(self, y: Floats) -> bool:
        return False

    def null_intercept(self, y: Floats, weight: Floats, offset: Floats) -> float:
        return float(
            self.link(np.array(np.average(y, weights=weight))) - np.average(offset, weights=weight)
        )

    def loss(self, observations: Observations) -> Loss:
        return RowLoss(self, observations)

    def likelihood_constant(self, y: Floats, weights: Weights) -> float:
        weight = np.ones_like(y) if weights.values is None else weights.values
        if weights.kind == "precision" and self.is_rate(y, weight):
            return float(self.row_constant(y, weight).sum())
        return float(weight @ self.row_constant(y, np.ones_like(y)))

    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        """Return D², the share of the null model's deviance that the predictions explain."""
        y = as_numbers("y", y).reshape(predicted.shape)
        if not self.admits(np.append(y, predicted)):
            self.check(y, None)
        null = np.average(y, weights=weight)
        with np.errstate(divide="ignore", invalid="ignore"):  # a constant y has no D²
            left, total = (
                np.average(self.row_deviance(y, self.link(mean)), weights=weight)
                for mean in (predicted, null)
            )
            return float(1 - left / total)


class RowLoss(Loss):
    def __init__(self, family: RowFamily, observations: Observations) -> None:
        super().__init__(observations)
        self.family = family
        self.may_be_overdispersed = family.may_be_overdispersed(self.y)

    def null_intercept(self) -> Floats:
        return np.array(self.family.null_intercept(self.y, self.weight, self.offset))

    def deviance(self, eta: Floats) -> float:
        return float(self.weight @ self.family.row_deviance(self.y, eta))

    def expand(self, eta: Floats) -> "RowExpansion":
        score, curvature = self.family.derivatives(self.y, eta)
        return RowExpansion(self, eta, self.weight * score, self.weight * curvature)

    @cached_property
    def canonical(self) -> Canonical | None:
        return self.family.canonical(self.y, self.weight, self.offset)

    def score(self, eta: Floats, out: Floats) -> None:
        np.multiply(self.weight, self.family.residuals(self.y, eta), out)

    def deviances(self, etas: Floats) -> Floats:
        return self.family.row_deviance(self.y, etas) @ self.weight

    def on_rows(self, rows: Ints) -> "RowLoss":
        parts = self.y[rows], self.weight[rows], self.offset[rows]
        return RowLoss(self.family, Observations(*parts, self.weight_kind))

    def information(self, eta: Floats) -> "RowExpansion":
        """Return the expected curvature, as R's glm does."""
        expected = self.family.derivatives(self.family.mean(eta), eta)[1]
        return RowExpansion(self, eta, self.expand(eta).score, self.weight * expected)

    def dispersion(self, eta: Floats, residual_df: float) -> float | None:
        """Return Pearson's estimate: always for a scale, and for counts if it is not about 1."""
        family = self.family
        if not (family.has_dispersion or (self.may_be_overdispersed and residual_df > 0)):
            return None
        expansion = self.information(eta)
        residual = np.divide(
            expansion.score,
            expansion.curvature,
            out=np.zeros_like(eta),
            where=expansion.curvature > 0,
        )
        pearson = float(expansion.score @ residual)
        if not (
            family.has_dispersion or self._is_off(pearson, residual * family.skew(eta), residual_df)
        ):
            return None
        return pearson / residual_df if residual_df > 0 else np.nan

    def _is_off(self, pearson: float, skewed: Floats, residual_df: float) -> bool:
        """Farrington's (1996) test, which unlike Pearson's holds where the counts are small."""
        copies = np.ones_like(self.weight) if self.weight_kind == "precision" else self.weight
        ratio = float(pearson - copies @ skewed) / residual_df
        if self.weight_kind == "sampling":  # uneven weights leave fewer effective rows
            residual_df /= np.mean(copies**2)
        below = chdtr(residual_df, max(ratio, 0) * residual_df)
        agrees = (ratio > 1) == (pearson > residual_df)
        return bool(agrees and min(below, 1 - below) < _DISPERSION_LEVEL / 2)


@dataclass
class RowExpansion(Expansion):
    """W is diagonal."""

    loss: RowLoss
    eta: Floats
    score: Floats
    curvature: Floats

    @property
    def row_curvature(self) -> Floats:
        return self.curvature

    def times(self, shifts: Floats) -> Floats:
        return shifts * self.curvature

    def hessian(self, columns: Matrix) -> Floats:
        return weighted_products(columns, self.curvature)

    def drift(self, shifts: Floats) -> Floats:
        return np.abs(self._where_curved(shifts)).max(axis=-1)

    def dual_cost(self, shifts: Floats, slack: float) -> Floats:
        size = np.abs(self._where_curved(shifts))
        size += slack
        cost = dual_cost_factor(size)
        cost *= size
        cost *= size
        return cost @ self.curvature

    def without_runaways(self, shift: Floats) -> tuple["RowExpansion", float]:
        loss = self.loss
        pull = np.maximum(np.abs(self.score), self.curvature) / loss.weight
        is_gone = has_run_away(pull, shift)
        left_out = loss.weight[is_gone] @ loss.family.row_deviance(
            loss.y[is_gone], self.eta[is_gone]
        )
        rest = RowExpansion(loss, self.eta, self.score * ~is_gone, self.curvature * ~is_gone)
        return rest, float(left_out)

    def jeffreys_score(self, columns: Matrix, covariance: Floats) -> Floats:
        leverage = quadratic_forms(columns, covariance) * self.curvature
        return leverage * self.loss.family.skew(self.eta) / 2

    @cached_property
    def _is_flat(self) -> bool:
        return not self.curvature.all()

    def _where_curved(self, shifts: Floats) -> Floats:
        """A row with no curvature keeps its dual value, however far it moves."""
        return np.where(self.curvature > 0, shifts, 0) if self._is_flat else shifts


class LogLink(RowFamily):
    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)
