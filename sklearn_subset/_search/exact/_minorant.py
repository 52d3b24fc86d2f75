"""A weighted least-squares loss that is below the deviance of every model that could win.

The least-squares search then lists the few models that it cannot rule out. doc/theory.rst derives
it. It needs a curvature that is log-concave in the predictor, as that of every canonical loss is.
"""

import numpy as np
from scipy.linalg import blas, lapack

from ..._criteria._criterion import Prices
from ..._data._weights import Weights
from ..._families._gaussian import Gaussian
from ..._families._loss import Loss
from ..._families._rowwise import RowLoss
from ..._models._fit import Fit
from ..._models._least_squares import LeastSquares
from ..._problem._design import Design, LeastSquaresDesign
from ..._tolerances import MAX_INFLATION, PROOF_SLACK, TRUSTED_SHARE
from ..._typing import Floats, Mask
from ._branching import COUNT
from ._goal import Goal
from ._node import Node
from ._tree import Tree

_LEAST_GAP = 1e-2  # in the predictor: a shorter secant would be rounding
_MARGIN = 1.1  # of the box over the ellipsoid that is expected
_MAX_ROUNDS = 3
_LEAST_ROW_SHARE = 1e-6  # of its score: with less curvature a row's working response is absurd
_SLICE = 200_000


def least_secant(loss: RowLoss, eta: Floats, low: Floats, high: Floats) -> Floats:
    """Return the most curvature with which the tangent at eta stays under the loss in a range."""
    family, y = loss.family, loss.y
    here, score = family.row_deviance(y, eta), family.derivatives(y, eta)[0]
    gaps = np.array([np.minimum(low - eta, -_LEAST_GAP), np.maximum(high - eta, _LEAST_GAP)])
    secants = (family.row_deviance(y, eta + gaps) - here + 2 * score * gaps) / gaps**2
    return loss.weight * secants.min(axis=0).clip(0) * TRUSTED_SHARE


def find_reach(
    basis: Floats, loss: Loss, eta: Floats, room: float, least_share: float
) -> Floats | None:
    """Return how far each row's predictor can move within a span, if the deviance may rise so much.

    If the parabolas for a box keep the level set strictly inside it, so by convexity does the loss.
    Return None if they would keep under `least_share` of the curvature.
    """
    assert isinstance(loss, RowLoss)
    expansion = loss.expand(eta)
    curvature, allowed = expansion.curvature, np.zeros(len(eta))
    for is_first in [True] + [False] * _MAX_ROUNDS:
        # The first round only suggests a box, so single precision will do.
        whitened = _whitened(basis, curvature, np.float32 if is_first else np.float64)
        if whitened is None:
            return None
        tilt = np.linalg.norm(
            whitened @ expansion.score.astype(whitened.dtype)
        )  # 0 at the exact optimum
        radius = (tilt + np.sqrt(room + tilt**2)) / TRUSTED_SHARE
        needed = radius * np.sqrt(np.einsum("ij,ij->j", whitened, whitened))
        if (needed < allowed).all():
            return needed
        # Guess the next box as if all rows lost curvature alike, which needs no factorisation.
        stretch, before = _MARGIN, curvature.sum()
        for _ in range(3):
            allowed = stretch * needed + _LEAST_GAP
            curvature = least_secant(loss, eta, eta - allowed, eta + allowed)
            if not curvature.sum() > least_share * expansion.curvature.sum():
                return None
            stretch = _MARGIN * np.sqrt(max(before / curvature.sum(), 1))
    return None


def _whitened(basis: Floats, curvature: Floats, dtype: type) -> Floats | None:
    """Return the basis that is orthonormal under a curvature, unless that is ill-conditioned."""
    weighted = np.multiply(basis, np.sqrt(curvature), dtype=dtype)
    hessian = (weighted @ weighted.T).astype(np.float64)
    root, failed = lapack.dpotrf(hessian, lower=True)
    if failed or (root.diagonal() ** 2 * MAX_INFLATION < hessian.diagonal()).any():
        return None
    weighted[:] = basis
    multiply = blas.get_blas_funcs("trmm", (weighted,))
    inverse = lapack.dtrtri(root, lower=True)[0]
    return multiply(1, inverse, weighted.T, side=1, lower=1, trans_a=1, overwrite_b=1).T


class Minorant:
    """It holds for a node, and so for all below it, as long as the limits only fall."""

    def __init__(self, design: LeastSquaresDesign, constant: float, scope: Node, fit: Fit) -> None:
        self.touched, self.coef = fit.design.terms.owning(fit.columns), fit.coef_by_column()
        self.design, self.constant, self.scope = design, constant, scope
        self.kept = scope.fixed | scope.free  # the design has only these terms
        self._small, self._large = LeastSquares(design.squares), LeastSquares(design.squares)

    @classmethod
    def touching(
        cls, design: Design, scope: Node, fit: Fit, low: Floats, high: Floats
    ) -> "Minorant | None":
        """Return the one that equals the deviance at a fit, and is below it from low to high."""
        loss, eta = design.loss, fit.solution.eta
        assert isinstance(loss, RowLoss)
        curvature, score = least_secant(loss, eta, low, high), loss.expand(eta).score
        deviance = loss.deviance(eta)
        if not (curvature > _LEAST_ROW_SHARE * np.abs(score)).all():
            return None
        y, weight = np.zeros((2, design.n_rows))
        y[design.counted], weight[design.counted] = eta + score / curvature, curvature
        terms = design.terms.narrowed(scope.fixed | scope.free)
        parts = Weights(weight, "precision"), design.layout, terms, Gaussian()
        squares = LeastSquaresDesign(design.X, y, *parts, design.fit_intercept)
        reduced = squares.squares.reduced
        if reduced.is_blurred or squares.squares.is_saturated:
            return None
        return cls(squares, deviance - float(score @ (score / curvature)), scope, fit)

    def covers(self, node: Node) -> bool:
        fixed, _, bounds = self.scope
        is_inside = (node.fixed >= fixed).all() and (self.kept >= node.fixed | node.free).all()
        return bool(is_inside and (node.bounds >= bounds).all())

    def drop_costs(self, node: Node) -> Floats:
        """Return what dropping each of a node's free terms would add to this loss."""
        self._large.move_to((node.fixed | node.free)[self.kept])
        return self._large.drop_costs(node.free[self.kept].nonzero()[0])

    def survivors(
        self, node: Node, goal: Goal, max_count: int, max_work: int
    ) -> tuple[Mask | None, int]:
        """List the models that this cannot rule out, unless too many. Also count the work."""
        listing = self._listing(node, goal, max_count + 1)
        bounds = np.where(listing.pool.limits > 0, 0, np.inf)
        root = Node(node.fixed[self.kept], node.free[self.kept], bounds)
        tree, work = Tree(self._small, self._large, listing, [root]), 0
        while tree.stack:
            work += tree.advance(_SLICE)
            if listing.pool.rows[:, COUNT].sum() > max_count or (tree.stack and work > max_work):
                return None, work
        found, prices = listing.best_of_each_size()
        shortfalls = prices - listing.pool.limits[found.sum(axis=1)]
        order = shortfalls.argsort()[: np.count_nonzero(shortfalls < 0)]
        models = np.zeros((len(order), len(self.kept)), dtype=bool)
        models[:, self.kept] = found[order]
        return models, work

    def _listing(self, node: Node, goal: Goal, capacity: int) -> Goal:
        """Return a goal whose limits on this loss are at least the ceilings on the deviance."""
        terms, squares = self.design.terms, self.design.squares
        n_sizes = min((node.bounds < goal.pool.limits).nonzero()[0][-1], len(terms)) + 1
        ceilings = goal.ceilings(node.bounds, squares.rank + 1)[:n_sizes] - self.constant
        reference = ceilings[ceilings[:, 0].argmax()]
        shift = np.append(reference[0] - reference, np.full(len(terms.columns) + n_sizes, 0.0))
        shift[len(reference) :] = shift[len(reference) - 1]
        n_coefs, sizes = np.arange(len(reference)), np.arange(n_sizes)[:, None]
        is_possible = np.isfinite(ceilings)
        if terms.are_plain and not squares.has_dependence:
            is_possible &= (n_coefs <= sizes) & (n_coefs >= sizes - len(terms) + squares.rank)
        with np.errstate(invalid="ignore"):  # where it is not possible
            limits = np.max(ceilings + shift[n_coefs], axis=1, where=is_possible, initial=0)
        listing = Goal(self.design, n_sizes - 1, capacity, Prices(np.ones(len(shift)), shift))
        listing.aim_at_sizes(limits > 0)
        listing.pool.limits[:] = limits * (1 + PROOF_SLACK)
        listing.wants_redundant_terms = goal.wants_redundant_terms
        return listing
