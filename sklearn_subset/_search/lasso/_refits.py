"""Maximum likelihood on each support of a path, for as far along it as that exists."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._heartbeat import Count, beat
from ..._lazy import cached_property
from ..._models import make_model
from ..._models._fit import Fit
from ..._models._fits import Fits, Outcome
from ..._models._model import Model
from ..._problem._design import Design
from ..._tolerances import REFIT_PRECISION, RUNAWAY_DRIFT
from ..._typing import Mask
from ._coordinates import Coordinates
from ._solver import Solver
from ._trail import Trail

_MAX_HESSIANS = 12  # for one refit; one that needs more is probably running off to infinity
_LEAST_PIVOT = 1e-4  # below this the columns may be dependent, which the model can tell
_MODERATE = 7  # a linear predictor: separated rows settle three times as far out
_FAR = 1e4  # times a linear predictor: if that fits exactly, it separates every row
_MANY_TERMS = 1000
_MANY_SPARSE_COLUMNS = 500


def is_large_and_sparse(design: Design) -> bool:
    return sparse.issparse(design.X) and len(design.terms.columns) > _MANY_SPARSE_COLUMNS


def is_crowded(design: Design) -> bool:
    """Whether the candidates are too many to keep in one model, or to trust when they separate.

    Among so many, some always separate a few rows by chance.
    """
    if not design.family.can_separate:
        is_large = design.family.is_least_squares and is_large_and_sparse(design)
        is_dependent = is_large and design.squares.reduced.gram is None  # as one-hot columns are
        return design.rows.is_wide or is_dependent
    return len(design.rows) <= len(design.terms.columns) + 1 or len(design.terms) > _MANY_TERMS


def separates(solver: Solver, design: Design) -> bool:
    """Whether a solver's present fit shows that the deviance can fall to 0."""
    if not design.family.can_separate:
        return False
    offset = solver.loss.offset
    with np.errstate(all="ignore"):
        return solver.loss.deviance(offset + _FAR * (solver.eta - offset)) <= design.floor


class _Unpenalised(Solver):
    """The lasso's solver with no penalty, which is quick but proves nothing about separation."""

    def __init__(self, coordinates: Coordinates, design: Design) -> None:
        super().__init__(coordinates, design)
        self.design, self._n_hessians = design, 0
        self.target.l1[:-1] = np.inf
        self.target.tolerance[:] = self.typical_pull

    def refit(self, model: Mask) -> bool:
        l1, is_in = self.target.l1[:-1], model & (self.coordinates.ranks > 0)
        leaving = ((l1 == 0) & ~is_in).nonzero()[0]
        if len(leaving):
            self.clear(leaving)
        l1[:], self._n_hessians = np.where(is_in, 0, np.inf), 0
        return self.solve(1.0, REFIT_PRECISION)

    def is_hopeless(self) -> bool:
        self._n_hessians += 1
        return self._n_hessians > _MAX_HESSIANS or (
            self._n_hessians > 1 and separates(self, self.design)
        )

    def has_extreme_rows(self) -> bool:
        if not self.design.family.can_separate:
            return False
        eta = self.own_eta()
        return self.design.loss.expand(eta).without_runaways(eta - self.loss.offset)[1] > 0

    def rules_out_separation(self) -> bool:
        """Try for a cheap proof. Failing that, `least_pivot` is left up to date."""
        if self.hessian.exact_weights is None or self.least_pivot < _LEAST_PIVOT:
            return False
        return self._has_dual_point() or (self.renew() and self._has_dual_point())

    def _has_dual_point(self) -> bool:
        """Whether a score that is orthogonal to the columns keeps every row's sign.

        Any weighted regression of the score leaves one, so an old Hessian serves as well as a new.
        """
        weights = self.hessian.exact_weights
        if self.least_pivot < _LEAST_PIVOT:  # the damping would hide a separating direction
            return False
        if weights is None or (shift := self.next_shift()) is None:
            return False
        curvature = self.design.loss.expand(self.own_eta()).row_curvature
        return bool((np.abs(weights * shift) < RUNAWAY_DRIFT * curvature).all())


class Refitter:
    """Refits quickly where that is safe, and otherwise by the model that certifies its fits."""

    def __init__(self, design: Design, coordinates: Coordinates, free: Mask) -> None:
        self.design, self.coordinates = design, coordinates
        self._free = free  # the terms with no penalty: if they separate, the lasso is no way out
        self._is_wide = len(design.rows) <= len(design.terms.columns) + 1
        self._is_crowded = is_crowded(design)
        # Least squares' own updates are quicker, unless each must pass over very many columns.
        self._is_careful = design.family.is_least_squares and not self._is_crowded

    def refit(self, models: Mask, count: Count) -> Fits | None:
        """Refit models in turn, until one has no refit. Return None if that is the first."""
        if self._is_careful:
            return self._model.fit_all(models)
        quick: list[int] = []
        careful: dict[int, Fits] = {}
        is_new = np.append(True, (models[1:] != models[:-1]).any(axis=1))
        end = len(models)
        first_rows = np.where(models.any(axis=0), models.argmax(axis=0), np.inf)
        self._solver.upcoming = np.append(1 / (1 + first_rows), 0)
        for row in is_new.nonzero()[0].tolist():
            beat()
            with np.errstate(all="ignore"):  # a step that overflows is shortened
                is_quick = self._try_quickly(models[row])
            if is_quick:
                quick.append(row)
                self._trail.add()
            elif (is_quick is not None or self._is_free(models[row])) and (
                fits := self._try_carefully(models[row])
            ):
                careful[row] = fits
            else:
                end = row
                break
            count(1)
        if not end:
            return None
        parts = [self._quick_fits(models[quick])] * bool(quick) + list(careful.values())
        order = np.argsort(quick + list(careful))
        return Fits.stacked(parts).take(order[is_new[:end].cumsum() - 1])

    @cached_property
    def _model(self) -> Model:
        return make_model(self.design)

    @cached_property
    def _solver(self) -> _Unpenalised:
        return _Unpenalised(self.coordinates, self.design)

    @cached_property
    def _trail(self) -> Trail:
        return Trail(self._solver)

    def _is_free(self, model: Mask) -> bool:
        return bool((model <= self._free).all())

    def _try_quickly(self, model: Mask) -> bool | None:
        """Return whether the solver has found the refit, or None if there is none."""
        design, solver = self.design, self._solver
        n_spare = len(design.rows) - design.fit_intercept - self.coordinates.ranks[model].sum()
        if self._is_wide and n_spare < (not design.family.is_least_squares):
            return None
        if self._is_careful:
            return False
        is_solved = solver.refit(model)
        is_moderate = is_solved and np.abs(solver.own_eta()).max() < _MODERATE
        if not is_moderate and separates(solver, design):
            return None
        is_extreme = not is_moderate and solver.has_extreme_rows()
        if is_solved and is_extreme and not self._is_wide:
            is_extreme = not solver.rules_out_separation()
        if solver.least_pivot < _LEAST_PIVOT:
            return None if is_extreme and self._is_crowded else False
        if is_solved and (not is_extreme or self._is_certified(model)):
            return True
        return None if self._is_crowded else False

    def _is_certified(self, model: Mask) -> bool:
        design = self.design
        columns = (model[design.terms.term_of_column] & self.coordinates.stored.varies).nonzero()[0]
        fit = Fit(design, columns, self._solver.own_eta())
        is_finite = fit.solution.outcome == Outcome.CONVERGED
        return is_finite and not (self._is_wide and fit.is_at_limit)

    def _try_carefully(self, model: Mask) -> Fits | None:
        design = self.design
        if self._is_crowded:  # a model of all the columns would take as much memory again as X
            narrow = make_model(replace(design, terms=design.terms.narrowed(model)))
            fits = narrow.fit_all(model[None, model])
            columns = model[design.terms.term_of_column].nonzero()[0][fits.coefs.columns]
            fits = replace(fits, models=model[None], coefs=fits.coefs._replace(columns=columns))
        else:
            fits, self._is_careful = self._model.fit_all(model[None]), True
        if fits.outcomes[0] == Outcome.SEPARATED:
            is_spurious = self._is_crowded or fits.deviance[0] <= design.floor
            return None if is_spurious and not self._is_free(model) else fits
        return fits if fits.outcomes[0] == Outcome.CONVERGED else None

    def _quick_fits(self, models: Mask) -> Fits:
        outcomes = np.full(len(models), int(Outcome.CONVERGED))
        coefs, deviance = self._trail.coefficients(), self._trail.deviance()
        return Fits(models, coefs, deviance, self.coordinates.count_coefs(models), outcomes)
