"""The lasso for any family, groups and ridge, solved at each alpha from the one before."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._heartbeat import Count
from ..._lazy import cached_property
from ..._models._fits import Fits, LassoFits, Outcome
from ..._problem._design import Design
from ..._tolerances import LASSO_PRECISION
from ..._typing import Floats
from ._arrays import FLOOR
from ._coordinates import Coordinates
from ._lasso import Lasso, uncounted
from ._penalty import Penalty
from ._refits import Refitter, separates
from ._solver import Solver
from ._trail import Trail

_LONGEST_STRIDE = 0.8  # a smaller ratio of one alpha to the last is crossed in steps
_DEEPEST = 1e-6  # of the null alpha: there are no such steps below
_STEPPING_PRECISION, _POLISHED_PRECISION = 1e-2, 1e-11
_NULL_PRECISION = 1e-11  # as a share of a typical pull
_SPLITS, _SPLIT_ROUNDS = 8, 7  # of the stretch in which a size was stepped over


class GeneralLasso(Lasso):
    def __init__(self, design: Design, penalty: Penalty, count: Count = uncounted) -> None:
        super().__init__(design, count)
        self.coordinates = coordinates = Coordinates(design, penalty.standardize)
        factors, total = penalty.factors_by_term(design), coordinates.stored.total_weight
        is_barred = np.isinf(factors) | (coordinates.ranks == 0)
        self._always_in = factors == 0
        factors = np.where(is_barred, 0, factors)
        weights = total * factors * coordinates.spreads
        l1 = np.where(is_barred, np.inf, weights * penalty.l1_ratio * np.sqrt(coordinates.ranks))
        self._l1 = np.append(l1, 0)
        self._l2 = np.append(weights * (1 - penalty.l1_ratio) * coordinates.spreads, 0)
        # A violation is measured in alphas or, if that is stricter, in the term's own penalty.
        is_penalised = (self._l1 > 0) & (self._l1 < np.inf)
        unit = np.append(
            np.minimum(total * coordinates.spreads, math.sqrt(total)), math.sqrt(total)
        )
        least = self._l1[is_penalised].min(initial=math.sqrt(total))
        self._tolerance = np.minimum(
            np.where(unit > 0, unit, least), np.where(is_penalised, self._l1, least)
        )
        self._tolerance[-1] /= 4  # the pull on a column that is not centred includes this one
        self._is_orthonormal = penalty.standardize or design.terms.are_columns
        self._first: Solver | None = None

    def null_alpha(self) -> float:
        return self._null_alpha

    def fit(self, alphas: Floats, max_size: int, n_refits: int) -> LassoFits:
        lasso, refits = self._read(self._trace(alphas, max_size)), None
        if n_refits and len(lasso):
            refitter = Refitter(self.design, self._orthonormal(), self._always_in)
            refits = refitter.refit(lasso.models[:n_refits], self.count)
        return LassoFits.of(alphas[: len(lasso)], lasso, refits)

    def polish(self, fits: LassoFits, row: int) -> None:
        """Give one row all its digits, so that they do not depend on the route to it."""
        solver, alpha = self._take_solver(), fits.alphas[row]
        trail = Trail(solver)
        with np.errstate(all="ignore"):  # a step that overflows is shortened
            for _ in self._follow(solver, np.array([alpha])):
                if alpha < self.null_alpha() and solver.solve(
                    alpha, _POLISHED_PRECISION * alpha, 0.0
                ):
                    trail.add()
        columns, values, intercepts = trail.coefficients()
        is_in = np.atleast_2d(fits.coefs.values[row]).any(axis=0)
        if len(trail) and np.array_equal(columns, fits.coefs.columns[is_in]):
            for coefs in [fits.coefs] if row < fits.n_refitted else [fits.coefs, fits.refits.coefs]:
                coefs.values[row][..., is_in], coefs.intercepts[row] = values[0], intercepts[0]

    def alphas_towards(self, size: int, grid: Floats) -> Floats:
        alphas = np.append(grid, grid[-1] * np.geomspace(0.8, 1e-3, 30))
        for _ in range(_SPLIT_ROUNDS):
            fits = self.fit(alphas, size, 0)
            reached = len(fits.alphas)
            if not 0 < reached < len(alphas) or size in fits.refits.sizes:
                break
            between = np.geomspace(alphas[reached - 1], alphas[reached], _SPLITS + 1)
            alphas = np.append(alphas[:reached], between[1:])
        return fits.alphas[fits.refits.sizes == size][:1]

    @cached_property
    def _null_alpha(self) -> float:
        solver = self._first = self._start()
        if self._always_in.any() and separates(solver, self.design):
            return 0.0
        can_enter = (self._l1 > 0) & (solver.state.strength > 10 * solver.target.scalars[FLOOR])
        return float(np.max(solver.state.strength[can_enter] / self._l1[can_enter], initial=0))

    def _orthonormal(self) -> Coordinates:
        return self.coordinates if self._is_orthonormal else Coordinates(self.design, True)

    def _take_solver(self) -> Solver:
        self.null_alpha()
        solver, self._first = self._first or self._start(), None
        return solver

    def _start(self) -> Solver:
        """Return a solver that has fitted what is not penalised, and knows every pull there."""
        solver = Solver(self.coordinates, self.design)
        target = solver.target
        target.l1[:-1] = np.where(self._l1[:-1] > 0, np.inf, 0)
        target.tolerance[:] = solver.typical_pull
        with np.errstate(all="ignore"):  # a step that overflows is shortened
            solver.solve(1.0, _NULL_PRECISION)
        target.l1[:-1], target.l2[:], target.tolerance[:] = self._l1[:-1], self._l2, self._tolerance
        solver.hold_parameters()  # a theta that rose with the fit would let terms in all at once
        solver.solve(0.0, np.inf, 0.0)
        return solver

    def _trace(self, alphas: Floats, max_size: int) -> Trail:
        solver = self._take_solver()
        trail = Trail(solver)
        is_limited = max_size < len(self.design.terms)
        with np.errstate(all="ignore"):  # a step that overflows is shortened
            for _ in self._follow(solver, alphas):
                if is_limited and self._count_terms(solver) > max_size:
                    break
                trail.add()
                self.count(1)
        return trail

    def _count_terms(self, solver: Solver) -> int:
        terms = self.design.terms
        entered = solver.table.group[solver.coef[:-1].any(axis=1).nonzero()[0]]
        return int(terms.with_parents(terms.only(entered) | self._always_in).sum())

    def _follow(self, solver: Solver, alphas: Floats) -> Iterator[None]:
        """Move to the solution at each alpha. Warn and stop at one that cannot be solved."""
        before = last = top = self.null_alpha()
        for index, alpha in enumerate(alphas.tolist()):
            is_solved = True
            while is_solved and alpha < last:
                level = max(alpha, last * _LONGEST_STRIDE) if last > top * _DEEPEST else alpha
                precision = LASSO_PRECISION if level == alpha else _STEPPING_PRECISION
                stretch = min((last - level) / (before - last), 2.0) if before > last else 0.0
                is_solved = solver.solve(level, precision * level, stretch) or level > alpha
                before, last = last, level
            if not is_solved:
                message = (
                    f"The lasso did not converge at alpha={alpha:g}. Look for extreme values in X, "
                    "y, the weights or the offset."
                )
                if not index:
                    raise ValueError(message)
                warnings.warn(
                    f"{message} Its path ends before that.", ConvergenceWarning, stacklevel=2
                )
                return
            yield

    def _read(self, trail: Trail) -> Fits:
        terms, coefs = self.design.terms, trail.coefficients()
        is_nonzero = coefs.values != 0
        rows, places = (is_nonzero.any(axis=1) if is_nonzero.ndim > 2 else is_nonzero).nonzero()
        entered = np.zeros((len(trail), len(terms)), dtype=bool)
        entered[rows, terms.term_of_column[coefs.columns[places]]] = True
        models = entered | self._always_in
        for model in models if terms.have_hierarchy else ():
            model |= terms.needed_by(model)
        n_coefs = self.coordinates.count_coefs(entered)
        outcomes = np.full(len(trail), int(Outcome.CONVERGED))
        return Fits(models, coefs, trail.deviance(), n_coefs, outcomes)
