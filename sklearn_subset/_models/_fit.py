"""The maximum-likelihood fit of one model, and the coefficients to report for it."""

from typing import NamedTuple

import numpy as np

from .._families._loss import Loss
from .._lazy import cached_property
from .._problem._design import Design
from .._tolerances import FLAT
from .._typing import Floats, Ints, Matrix
from ._compiled_newton import LOWER, NEGLIGIBLE_SHARE, Stop, descend, make_workspace
from ._firth import fit_firth
from ._fits import Outcome
from ._newton import Solution, fit_model, polish
from ._rush import rush

# Shares of the null deviance. After a gain below the first, one more step is exact.
_ROUGH_GAIN, _BOUND_GAIN = 1e-8, 1e-5


class Start(NamedTuple):
    """What another fit needs of this one, to start from it."""

    columns: Ints
    coef: Floats
    is_finite: bool


class Fit:
    def __init__(
        self, design: Design, columns: Ints, guess: Floats, near: Start | None = None
    ) -> None:
        """Start from the linear predictor `guess`, or from the coefficients of a fit `near`."""
        self.design = design
        self.columns = columns  # the independent ones
        matrix, intercept, loss = self._make_matrix(), design.null_intercept, design.loss
        self._null = np.zeros((*intercept.shape, matrix.shape[0]))
        self._null[..., : int(design.has_intercept)] = intercept[..., None]
        is_compiled = loss.canonical is not None and isinstance(matrix, np.ndarray) and matrix.size
        has_thin = design.columns.has_thin(columns)
        if is_compiled or has_thin:
            start = self._first_coef(near, bool(is_compiled))
            if is_compiled:
                start = _descend(design, matrix, start, _ROUGH_GAIN, 0.0)[0]
            finish = rush if has_thin else polish
            self.solution: Solution = finish(matrix, loss, design.floor, start)
            if self.solution.outcome != Outcome.FAILED:
                return
        self.solution = fit_model(matrix, loss, design.floor, guess, self._null)

    def _first_coef(self, near: Start | None, is_compiled: bool) -> Floats:
        """Only the compiled steps recover quickly from losing a column, and only a finite one."""
        if near is None:
            return self._null
        can_lose = is_compiled and near.is_finite
        if not (can_lose or set(near.columns.tolist()) <= set(self.columns.tolist())):
            return self._null
        return _by_column(self.design, near)[..., _places(self.design, self.columns)]

    def coef_by_column(self) -> Floats:
        return _by_column(self.design, self.start)

    @property
    def start(self) -> Start:
        solution = self.solution
        return Start(self.columns, solution.coef, solution.outcome == Outcome.CONVERGED)

    @property
    def matrix(self) -> Matrix:
        hessian = self.solution.hessian
        return hessian.columns if hessian.to_original is None else self._make_matrix()

    def _make_matrix(self) -> Matrix:
        return self.design.columns.compact(self.columns, self.design.loss.canonical is not None)

    def refit(self, loss: Loss) -> Solution:
        """Fit the same columns to another loss."""
        solution = self.solution
        return fit_model(self.matrix, loss, self.design.floor, solution.eta, solution.coef)

    @property
    def n_values(self) -> int:
        """Roughly how much memory it holds."""
        solution = self.solution
        return 4 * solution.eta.size + solution.hessian.columns.size + solution.coef.size**2 + 1000

    @property
    def work(self) -> int:
        """Roughly how many nanoseconds it took."""
        solution = self.solution
        slowness = 1 if solution.outcome == Outcome.CONVERGED else 5
        return slowness * solution.eta.size * (200 + 3 * len(self.columns))

    @cached_property
    def outcome(self) -> Outcome:
        """How the fit ended. On wide data, fitted means at their limit count as separation.

        Some of the many candidates always come close to separating such data, and the search
        finds them, so their coefficients are far too large.
        """
        is_finite = self.solution.outcome == Outcome.CONVERGED
        if is_finite and self.is_at_limit and self.design.squares.is_saturated:
            return Outcome.SEPARATED
        return self.solution.outcome

    @property
    def is_at_limit(self) -> bool:
        """Whether any fitted mean is as extreme as separation would make it."""
        design, curvature = self.design, self.solution.expansion.row_curvature
        return design.family.can_separate and bool((curvature < FLAT * design.loss.weight).any())

    @cached_property
    def estimate(self) -> tuple[Floats, Floats]:
        """The coefficients to report, and their linear predictor."""
        solution = self.solution
        if self.outcome == Outcome.SEPARATED:
            return fit_firth(self.matrix, self.design.loss, self._null)
        if solution.outcome == Outcome.FAILED:
            return solution.coef, solution.eta
        return solution.coef + solution.step.coef, solution.eta + solution.step.shift


def bound_deviance(design: Design, columns: Ints, start: Start) -> float:
    """Return a close lower bound for a canonical loss."""
    matrix = design.columns.matrix(columns)
    coef = _by_column(design, start)[_places(design, columns)]
    return _descend(design, matrix, coef, _BOUND_GAIN, NEGLIGIBLE_SHARE)[1] if matrix.size else 0.0


def _by_column(design: Design, start: Start) -> Floats:
    """Return a coefficient for each of the design's columns, and then the intercept."""
    coef = np.zeros((*start.coef.shape[:-1], len(design.terms.columns) + 1))
    coef[..., _places(design, start.columns)] = start.coef
    return coef


def _places(design: Design, columns: Ints) -> Ints:
    return np.append(-1, columns) if design.has_intercept else columns


def _descend(
    design: Design, matrix: Floats, start: Floats, gain: float, negligible: float
) -> tuple[Floats, float]:
    """Take Newton's steps in compiled code. Return the coefficients, and a lower bound."""
    loss, null_deviance = design.loss.canonical, float(design.null_deviance)
    assert loss is not None
    coef, workspace = loss.sign * start, make_workspace(*matrix.shape)
    negligible *= null_deviance / matrix.shape[1]
    stop = Stop(1.01 * null_deviance, gain * null_deviance, 0.0, negligible)
    descend(matrix, loss.writable(), np.arange(len(coef)), coef, workspace, stop)
    return loss.sign * coef, workspace.sums[LOWER]
