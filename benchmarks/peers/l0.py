"""Exact solvers with a ridge. L0_PYTHON has L0BnB and OKRidge, and EL0PS_PYTHON has el0ps.

X has centred columns of length 1. L0BnB and el0ps put a price on each column in the place of a
size, and start from the best model. Each returns its coefficients.
"""

from ..timing import Timing
from ._elsewhere import run

TIMEOUT = 40  # seconds


def l0bnb(X, y, ridge, price, start):
    """It stops at a gap of 1%, inside a box of 1.5 times the largest coefficient."""
    call = (
        f"l0bnb.BNBTree(X, y).solve({price / 2}, {ridge / 2}, 1.5 * abs(start).max(), "
        "warm_start=start.copy())"
    )
    setup = f"""
    import l0bnb
    whole, few = (X, start), np.union1d(start.nonzero(), range(300))
    X, start = np.ascontiguousarray(X[:, few]), start[few]
    {call}  # so that it has compiled
    X, start = whole
    """
    return run("L0_PYTHON", {"X": X, "y": y, "start": start}, setup, call, "fit.beta", TIMEOUT)


def okridge(X, y, ridge, size):
    """It stops at a gap of 1%."""
    call = f"okridge.tree.BNBTree(X, y, lambda2={ridge}, max_memory_GB=8).solve({size})"
    if X.shape[1] > 10_000:
        return Timing(note="not tried, since it needs the Gram matrix")
    return run("L0_PYTHON", {"X": X, "y": y}, "import okridge.tree", call, "fit[1]", TIMEOUT)


def el0ps_logistic(X, y, ridge, price, start):
    """It has no intercept."""
    setup = f"""
    import pybnb
    from el0ps.compilation import compiled_clone
    from el0ps.datafit import Logistic
    from el0ps.penalty import L2norm
    from el0ps.solver import BnbSolver
    solver_class = pybnb.Solver
    pybnb.Solver = lambda **options: solver_class(comm=None)
    X, loss, penalty = np.asfortranarray(X), Logistic(2 * y - 1), L2norm({ridge / 2})
    loss, penalty = compiled_clone(loss), compiled_clone(penalty)
    BnbSolver().solve(loss, penalty, np.asfortranarray(X[:, :9]), {price / 2})
    """
    call = f"BnbSolver().solve(loss, penalty, X, {price / 2}, start.copy())"
    return run("EL0PS_PYTHON", {"X": X, "y": y, "start": start}, setup, call, "fit.x", 2 * TIMEOUT)
