"""The limit of a separated fit, from cross-products: far cheaper than factorising the rows."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._families._loss import Expansion
from .._tolerances import CERTIFIED_GAP, FLAT, NEGLIGIBLE, RUNAWAY_DRIFT
from .._typing import Floats, Ints, Matrix
from ._fits import Outcome
from ._newton import Hessian, Limit, Solution, Step, plain_root

_LEAST_PIVOT = 1e-10  # of a coefficient's curvature; with less it is flat, if the rows agree
_N_PROBES = 4
_PINNED = 1e100  # a curvature that holds its coefficient at 0


def glance_at_limit(columns: Matrix, expansion: Expansion, shift: Floats) -> Limit | None:
    """Take a Newton step without the runaway rows, if some directions are then plainly flat."""
    rest, left_out = expansion.without_runaways(shift)
    matrix = rest.hessian(columns)
    if not np.isfinite(matrix).all():
        return None
    hessian = _SingularHessian(matrix)
    flat = hessian.flat_directions
    if not len(flat):
        return None

    def shifts_of(coefs: Floats) -> Floats:
        return (coefs.reshape(-1, columns.shape[0]) @ columns).reshape(-1, *shift.shape)

    def pulls_of(scores: Floats) -> Floats:
        return (columns @ scores.reshape(-1, shift.shape[-1]).T).T.reshape(len(scores), -1)

    # Squaring blurs what is flat, so the rows are asked. Random mixtures stand for all directions.
    probes = shifts_of(np.random.default_rng(0).normal(size=(_N_PROBES, len(flat))) @ flat)
    probes -= shifts_of(hessian.solve(pulls_of(rest.times(probes))))  # the factor's rounding
    is_flat = rest.dual_cost(probes, 0.0).max() < (NEGLIGIBLE / 100) ** 2

    gradient = pulls_of(rest.score[None])
    coef = hessian.solve(gradient)
    gain = float(np.vdot(gradient, coef))
    step = Step(coef.reshape(*shift.shape[:-1], -1), shifts_of(coef)[0], gain)
    if not (is_flat and rest.drift(step.shift) <= RUNAWAY_DRIFT):
        return None
    # A slope with no curvature is no limit, but a fit that has lost its way.
    slope = np.sum((gradient @ flat.T) ** 2) / FLAT
    return Limit(left_out + 2 * gain + slope, step, flat)


def finite_part(solution: Solution) -> Solution | None:
    """Return a separated fit as a converged one without its runaways, if it can bound entries.

    The runaways can only add deviance, so a bound without them holds with them.
    """
    columns, expansion = solution.hessian.columns, solution.expansion
    if solution.outcome != Outcome.SEPARATED or solution.hessian.to_original is not None:
        return None
    shift = solution.hessian.step_for(expansion.score).shift
    limit = glance_at_limit(columns, expansion, shift)
    if limit is None or not limit.gap <= CERTIFIED_GAP * solution.deviance:
        return None
    rest, _ = expansion.without_runaways(shift)
    matrix = rest.hessian(columns)
    free = _SingularHessian(matrix).free
    matrix[free, free] = _PINNED
    if (root := plain_root(matrix)) is None:
        return None
    return replace(
        solution,
        outcome=Outcome.CONVERGED,
        deviance=solution.deviance - limit.gap,
        expansion=rest,
        hessian=Hessian(columns, None, root, True),
        step=limit.step,
        drift=float(rest.drift(limit.step.shift)),
    )


class _SingularHessian:
    """A Cholesky factor with pivoting. The coefficients that are left without a pivot are free."""

    def __init__(self, matrix: Floats) -> None:
        scale = np.sqrt(matrix.diagonal())
        scale[scale == 0] = 1
        root, order, rank, _ = lapack.dpstrf(matrix / scale / scale[:, None], tol=_LEAST_PIVOT)
        root = np.triu(root[:rank]) * scale[order - 1]
        self._root, self._kept, free = root[:, :rank], order[:rank] - 1, order[rank:] - 1
        self.free: Ints = free
        flat = np.eye(len(matrix))[free]
        if rank:
            flat[:, self._kept] = -linalg.solve_triangular(self._root, root[:, rank:]).T
        self.flat_directions: Floats = flat / scale[free, None]

    def solve(self, right: Floats) -> Floats:
        """Solve for a right-hand side in each row, with the free coefficients at 0."""
        coefs = np.zeros_like(right)
        if len(self._kept):
            coefs[:, self._kept] = lapack.dpotrs(self._root, right[:, self._kept].T)[0].T
        return coefs
