"""Lower bounds on the deviance one move away, from the move's Newton step alone.

The step gives a feasible point of the dual problem, whose value is a true bound: see
doc/theory.rst. A move's columns are `starts[i]:starts[i + 1]` of those given.
"""

import numpy as np

from .._tolerances import MAX_INFLATION
from .._typing import Floats, Ints, Matrix
from ._newton import Hessian, Solution, plain_root


def bound_entries(solution: Solution, block: Floats, starts: Ints) -> Floats:
    """Return the most that each entry could gain. `block` has shape (n_columns, n_rows)."""
    expansion, hessian, shape = solution.expansion, solution.hessian, solution.eta.shape
    directions = _for_each_predictor(block, shape)
    products = _flat(
        (hessian.columns @ expansion.times(directions).reshape(-1, shape[-1]).T).T, directions
    )
    shares = hessian.solve(products.T).T.reshape(
        directions.size // shape[-1], hessian.columns.shape[0]
    )
    directions -= (shares @ hessian.columns).reshape(directions.shape)
    flat, duals = _flat(directions, directions), _flat(expansion.times(directions), directions)
    starts = starts * (len(directions) // len(block))
    shifts = _newton_steps(flat, duals, flat @ expansion.score.ravel(), starts).reshape(-1, *shape)
    is_feasible = expansion.drift(shifts) + solution.drift <= 1
    return np.where(is_feasible, expansion.dual_cost(shifts, solution.drift), np.inf)


def bound_joint_entry(solution: Solution, columns: Matrix) -> float:
    """Return the most that one entry could gain, given all the columns that it leads to."""
    expansion = solution.expansion
    if (root := plain_root(expansion.hessian(columns))) is None:
        return np.inf
    shifts = Hessian(columns, None, root, True).step_for(expansion.score).shift[None]
    is_feasible = expansion.drift(shifts)[0] + solution.drift <= 1
    return float(expansion.dual_cost(shifts, solution.drift)[0]) if is_feasible else np.inf


def bound_exits(solution: Solution, places: Ints, starts: Ints) -> Floats:
    """Return the least that each exit could cost, given its columns' places in the model."""
    expansion, hessian, shape = solution.expansion, solution.hessian, solution.eta.shape
    coef, n_columns = solution.coef.ravel(), solution.coef.shape[-1]
    firsts = np.arange(0, len(coef), n_columns)
    places = (places[:, None] + firsts).ravel()
    selectors = np.eye(len(coef))[places]
    steps = _newton_steps(
        hessian.solve(selectors.T).T, selectors, coef[places], starts * len(firsts)
    )
    wald = np.sum((steps @ np.triu(hessian.root).T) ** 2, axis=1)
    shifts = (steps.reshape(-1, n_columns) @ hessian.columns).reshape(-1, *shape)
    damping = expansion.damping(expansion.drift(shifts))
    shifts *= damping.reshape(-1, *[1] * len(shape))
    # Away from the exact optimum, the last step tilts the dual objective by at most this.
    tilt = 2 * np.sqrt(wald * max(solution.step.gain, 0))
    return 2 * damping * wald - tilt - expansion.dual_cost(shifts, solution.drift)


def _for_each_predictor(block: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the shifts of the linear predictor that each column's coefficients make."""
    if len(shape) == 1:
        return block
    return (block[:, None, None] * np.eye(shape[0])[:, :, None]).reshape(-1, *shape)


def _flat(values: Floats, batch: Floats) -> Floats:
    return values.reshape(len(batch), values.size // len(batch))


def _newton_steps(directions: Floats, duals: Floats, targets: Floats, starts: Ints) -> Floats:
    """For each move, combine its directions so that the products with its duals hit the targets."""
    if len(directions) == len(starts) - 1:
        return directions * (targets / np.einsum("ij,ij->i", directions, duals))[:, None]
    steps, widths = np.empty((len(starts) - 1, directions.shape[1])), np.diff(starts)
    for width in np.unique(widths):
        moves = (widths == width).nonzero()[0]
        members = starts[moves, None] + np.arange(width)
        own = directions[members]
        steps[moves] = (_solve_each(duals[members] @ own.mT, targets[members])[:, None] @ own)[:, 0]
    return steps


def _solve_each(matrices: Floats, targets: Floats) -> Floats:
    """Solve symmetric systems. One that is too near singular to trust gets NaN."""
    scale = np.sqrt(np.abs(matrices.diagonal(axis1=1, axis2=2)))
    matrices = np.nan_to_num(matrices / scale[:, None] / scale[:, :, None], posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(matrices)
    values[values[:, 0] * MAX_INFLATION < 1] = np.nan
    along = ((targets / scale)[:, None] @ vectors)[:, 0] / values
    return (vectors @ along[:, :, None])[:, :, 0] / scale
