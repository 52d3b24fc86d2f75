"""Driving the kernel: it gets the scores and Hessians that it asks for from the family's loss."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import lapack

from ..._families._loss import Loss
from ..._heartbeat import beat
from ..._jit import without_dispatch
from ..._problem._design import Design
from ..._typing import Floats, Ints
from . import _arrays as arrays
from ._arrays import Curvature, State, Target
from ._coordinates import Coordinates
from ._descent import advance
from ._factor import write_matrix
from ._hessians import Hessian
from ._scores import UNKNOWN, Deviances, formula_of
from ._turned import TurnedLoss

# Shares of the Hessian's diagonal, added to it so that its rounding cannot make it singular.
_PRECISE_DAMPING, _ROUGH_DAMPING = 1e-11, 1e-5
_LEAST_ROUGH_PIVOT, _MAX_ROUGH_STEPS = 1e-3, 40  # past these, single precision may steer badly
_ROUNDING = 1e-13  # of a pull, as a share of the scores and curvatures that it is made from
_MAX_SCORES, _MAX_STALLS = 5000, 9  # for one solution
_WORK_PER_CALL = 200_000_000  # values that the kernel touches before it lets Ctrl-C through
_LOOK_AHEAD = 24  # the fewest groups in the working set that have yet to enter


@cache
def _direct_advance(n_overloads: int) -> Callable[..., int]:
    """Looking the kernel up takes as long as several alphas, so do it once for each compilation."""
    return without_dispatch(advance)


class Solver:
    """A point that moves from the solution for one penalty to that for the next."""

    def __init__(self, coordinates: Coordinates, design: Design) -> None:
        self.coordinates, self.table = coordinates, coordinates.table
        self.loss: Loss | TurnedLoss = coordinates.stored.loss
        family = design.family
        intercept = np.zeros(()) if family.is_least_squares else design.null_intercept
        self._shape = (*intercept.shape, len(self.table.constant))
        self.n_classes = intercept.size
        if intercept.ndim:
            self.loss = TurnedLoss(coordinates.stored.loss, family)
            intercept = np.linalg.solve(self.loss.turn, intercept)

        n_groups, n_columns = len(self.table.reach), len(self.table.shift)
        l1, l2, tolerance = np.zeros((3, n_groups))
        self.target = Target(l1, l2, tolerance, np.zeros(arrays.N_SCALARS))
        self.state = State(
            starts=self.table.starts * self.n_classes,
            group=self.table.group.repeat(self.n_classes),
            vectors=np.zeros((arrays.N_ROWS, n_columns * self.n_classes)),
            predictors=np.zeros((arrays.N_PREDICTORS, self.n_classes, self._shape[-1])),
            strength=np.zeros(n_groups),
            slack=np.full(n_groups, np.inf),
            is_in=np.zeros(n_groups, dtype=bool),
            surveyed=np.empty(n_groups + 1, dtype=np.int64),
            moving=np.empty(n_groups, dtype=np.int64),
            columns=np.empty(n_columns, dtype=np.int64),
            counts=np.zeros(arrays.N_COUNTS, dtype=np.int64),
            sums=np.ones(arrays.N_SUMS),
        )
        self.coef = self.state.vectors[arrays.COEF].reshape(n_columns, self.n_classes)
        self.eta = self.state.predictors[arrays.ETA].reshape(self._shape)
        self._trial = self.state.predictors[arrays.TRIAL].reshape(self._shape)
        self._score = np.empty(self.state.predictors.shape[1:])
        self._score_view = self._score.reshape(self._shape)
        self.coef[-1] = intercept / self.table.whitening[-1]
        self.eta[:] = self.loss.offset + intercept[..., None]

        if family.is_least_squares or not design.has_intercept:  # reduced rows are centred
            self.target.l1[-1] = np.inf

        # By group: a claim to the working set, for one that is barred now but will be wanted.
        self.upcoming: Floats | float = 0.0
        self.hessian = Hessian(coordinates, self.n_classes)
        self._is_quadratic = family.is_least_squares
        self._n_stalls = 0
        self._advance = advance
        self._formula = formula_of(coordinates.stored.loss, family.is_least_squares)
        self._curvature = self._make_curvature(0)
        own_loss = coordinates.stored.loss
        form = own_loss.canonical
        self.deviances = self.loss.deviances if form is None else Deviances(own_loss, form)
        # Without an intercept the start may be absurdly far off, and no guide to the scale.
        centre = 0 if family.is_least_squares or intercept.ndim else design.loss.null_intercept()
        expansion = self.loss.expand(self.eta + centre * (not design.has_intercept))
        self.typical_pull = self._length(expansion.score)
        sizes = self.typical_pull + self._length(expansion.row_curvature) * (
            not family.is_least_squares
        )
        self.target.scalars[arrays.FLOOR] = _ROUNDING * sizes

    def solve(self, level: float, precision: float, stretch: float | None = None) -> bool:
        """Move to the solution, and return whether it was reached.

        `stretch` is how far to continue the last move. It is None if the point has been changed.
        """
        scalars = self.target.scalars
        scalars[arrays.LEVEL], scalars[arrays.PRECISION] = level, precision
        scalars[arrays.STRETCH] = stretch or 0.0
        self.state.counts[arrays.PHASE] = arrays.PLACED if stretch is None else arrays.RETARGETED
        table, formula, target, state = self.table, self._formula, self.target, self.state
        if stretch is None and formula.kind == UNKNOWN:
            self.loss.score(self.eta, self._score_view)
        state.counts[arrays.N_STEPS] = 0
        while state.counts[arrays.N_STEPS] < _MAX_SCORES:
            beat()
            state.counts[arrays.BUDGET] = _WORK_PER_CALL
            status = self._advance(table, formula, target, state, self._curvature, self._score)
            if status == arrays.NEEDS_SCORE:
                self.loss.score(self._trial, self._score_view)
            elif status == arrays.SOLVED:
                self._n_stalls = 0
                if self._advance is advance:
                    self._advance = _direct_advance(len(advance.overloads))
                return True
            elif status != arrays.PAUSED and not self._refresh(status == arrays.STALLED):
                break
        return False

    def hold_parameters(self) -> None:
        """Keep what the loss estimates besides the coefficients at its present value."""
        if isinstance(self.loss, Loss):
            self.loss = self.loss.held_at(self.eta.copy())

    def own_eta(self) -> Floats:
        """Return a copy of the linear predictor as the family's own loss takes it."""
        return self.loss.turn @ self.eta if isinstance(self.loss, TurnedLoss) else self.eta.copy()

    def reported(self, coefs: Floats) -> Floats:
        """Turn coefficients of shape (n_models, n_classes, n_columns) into the family's."""
        return self.loss.to_reported @ coefs if isinstance(self.loss, TurnedLoss) else coefs[:, 0]

    def is_hopeless(self) -> bool:
        """Say, before each new Hessian, whether to give up."""
        return False

    def clear(self, groups: Ints) -> None:
        """Set some groups' coefficients to 0."""
        self.eta -= self._share_of(groups, self.coef)
        self.coef[self.coordinates.columns_of(groups)] = 0

    @property
    def least_pivot(self) -> float:
        """The least share of a column's curvature that those before it in the factor leave."""
        curvature, size = self._curvature, self.state.counts[arrays.N_FACTORED]
        if len(curvature.factor) < size:
            return 0.0
        own = curvature.hessian.diagonal()[curvature.place[curvature.order[:size]]]
        shares = curvature.factor.diagonal()[:size] ** 2 / np.maximum(
            own, max(curvature.usual, 1e-300)
        )
        return float(shares.min(initial=1))

    def renew(self) -> bool:
        """Find the Hessian at the present solution, and return whether that could be done."""
        self.state.counts[arrays.N_WASTED] = self._curvature.patience + 1
        return self._refresh(False)

    def next_shift(self) -> Floats | None:
        """Return what the factor would next add to the predictor, if it has the free groups."""
        state, curvature = self.state, self._curvature
        size, groups = state.counts[arrays.N_FACTORED], curvature.is_factored.nonzero()[0]
        if not size or not np.array_equal(curvature.is_factored, self.target.l1 == 0):
            return None
        order, root = curvature.order[:size], curvature.factor[:size, :size].T
        residual = state.vectors[arrays.RESIDUAL, order]
        step = np.zeros_like(self.coef)
        step.flat[order] = lapack.dpotrs(root, residual, lower=True)[0]
        return self._share_of(groups, step)

    def _share_of(self, groups: Ints, coef: Floats) -> Floats:
        """Return what some groups add to the predictor, given coefficients shaped like `coef`."""
        own = coef[self.coordinates.columns_of(groups)]
        return self.coordinates.combine(groups, own.T).reshape(self._shape)

    def _length(self, vectors: Floats) -> float:
        return float(np.sqrt(np.vdot(vectors, vectors * self.table.inverse_weight)))

    def _refresh(self, has_stalled: bool) -> bool:
        """Widen the working set, or find a new Hessian. Return False if that cannot help."""
        state, hessian, counts = self.state, self.hessian, self.state.counts
        surveyed = state.surveyed[: counts[arrays.N_SURVEYED]]
        inside = surveyed[state.is_in[surveyed]]
        self._n_stalls += has_stalled
        is_slow = has_stalled or counts[arrays.N_STEPS] > _MAX_ROUGH_STEPS
        is_too_rough = not hessian.is_precise and (is_slow or self.least_pivot < _LEAST_ROUGH_PIVOT)
        is_stale = has_stalled or counts[arrays.N_WASTED] > self._curvature.patience / 2
        if self._n_stalls > _MAX_STALLS or (is_stale and self.is_hopeless()):
            return False
        wanted = self._choose_groups(inside)
        if is_too_rough:
            hessian.make_precise()
        if is_too_rough or not len(hessian.groups) or (is_stale and not self._is_quadratic):
            hessian.restart(self.loss.expand(self.eta.copy()), wanted)
        else:
            hessian.add(wanted[hessian.place[self.table.starts[wanted], 0] == arrays.OUTSIDE])
        counts[arrays.PHASE] = arrays.REFRESHED
        if is_stale or hessian.matrix is not self._curvature.hessian:
            counts[arrays.N_WASTED], state.sums[arrays.SCALE] = 0, 1
            while not self._factorise(inside):
                self._n_stalls += 1
                if self._n_stalls > _MAX_STALLS:
                    return False
        return True

    def _choose_groups(self, inside: Ints) -> Ints:
        """Return the groups that are in, together with the likeliest to enter."""
        closeness = self.state.strength / np.maximum(self.target.l1, 1e-150)
        closeness += self.upcoming
        closeness[inside] = np.inf
        count = len(inside) + _LOOK_AHEAD + len(inside) // 6
        least = np.partition(closeness, -count)[-count] if count < len(closeness) else 0
        return (closeness >= max(least, 1e-300)).nonzero()[0]

    def _make_curvature(self, n_inside: int) -> Curvature:
        hessian, table = self.hessian, self.table
        room, size = hessian.matrix.shape[1], len(hessian.columns) * self.n_classes
        # Rough costs in nanoseconds. A matrix product does far more in one than a pass does.
        n_rows, depth = len(table.constant), 1 if hessian.is_diagonal else size
        if table.dense.size:
            products, one_pass = size * (depth * n_rows / 60 + n_rows), n_inside * n_rows / 4
        else:
            one_pass = np.diff(table.indptr, append=len(table.data))[hessian.columns].sum()
            products = (
                one_pass * (10 + min(one_pass / n_rows, depth) * self.n_classes / 2) + 30 * n_rows
            )
        renewal = 150_000 + products + size * depth * n_inside / 60
        overhead = 10_000 if self._formula.kind == UNKNOWN else 3_000
        score = overhead + one_pass + n_inside * depth / 8
        return Curvature(
            hessian=hessian.matrix,
            factor=np.empty_like(hessian.matrix),
            place=hessian.place.ravel(),
            order=np.empty(room, dtype=np.int64),
            is_factored=np.zeros(len(table.reach), dtype=bool),
            across=np.empty((len(table.reach), 2)),
            vectors=np.empty((arrays.N_VECTORS, room)),
            memory=np.empty((2, arrays.MEMORY, room)),
            shares=np.empty((2, arrays.MEMORY)),
            is_diagonal=hessian.is_diagonal,
            damping=(_PRECISE_DAMPING if hessian.is_precise else _ROUGH_DAMPING)
            * 100.0**self._n_stalls,
            usual=hessian.usual,
            patience=int(min(renewal / score, 100)),
        )

    def _factorise(self, inside: Ints) -> bool:
        size = len(self.coordinates.columns_of(inside)) * self.n_classes
        curvature = self._curvature = self._make_curvature(size)
        matrix = np.zeros((min(size, len(curvature.factor)), size))
        write_matrix(self.target, self.state, curvature, inside, matrix)
        if self.hessian.is_diagonal:
            curvature.factor[: len(matrix), :size] = np.sqrt(matrix)
            return True
        root, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)
        curvature.factor[:size, :size] = root
        return not failed
