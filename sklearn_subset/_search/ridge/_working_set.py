"""The terms that the search with a ridge branches on, and a tree over them for one size."""

import numpy as np

from ..._families._loss import Canonical
from ..._models._compiled_newton import WORK, make_workspace
from ..._typing import Floats, Ints, Mask
from ..exact._branching import DROPPED, FIXED, FREE
from . import _perspective as kernel
from ._perspective import Leaves, Nodes
from ._whitened import RidgeFit, Whitened

_ALL_AT_ONCE = 150  # terms: no more are worth leaving out
# The terms to add for each slot of a leaf that fails its check, and the leaves that get them.
_LEAST_ADDED, _MAX_OFFENDED = 4, 16
_MAX_VALUES = 2**26  # in the working set's columns
_MAX_LEAVES, _BATCH_VALUES = 256, 2**22


class WorkingSet:
    """It only grows, so a later size or ridge starts with what the earlier ones needed."""

    def __init__(self, whitened: Whitened) -> None:
        self.whitened, self.all_terms = whitened, whitened.terms
        self.terms: Ints = np.empty(0, dtype=np.int64)
        self.block: Floats = np.empty((0, len(whitened.weight)))
        self.starts: Ints = np.zeros(1, dtype=np.int64)
        # A constant term is a candidate only if another needs it.
        self.is_outside = self.all_terms.with_parents((whitened.ranks > 0) | self.all_terms.forced)
        self.n_candidates = int(self.is_outside.sum())
        self.known: list[Mask] = []  # good models, to start the next ridge with
        self.add(self.is_outside if self.n_candidates <= _ALL_AT_ONCE else self.all_terms.forced)

    def add(self, wanted: Mask) -> None:
        new = (self.all_terms.with_parents(wanted) & self.is_outside).nonzero()[0]
        if len(new):
            self.is_outside[new] = False
            self.terms = np.append(self.terms, new)
            self.block = np.vstack([self.block, self.whitened.block(new)])
            self.starts = np.append(0, self.all_terms.widths[self.terms].cumsum())

    def add_strongest(self, strengths: Floats, count: int) -> bool:
        """Add the outside terms that lead in each row. Return False if there is no room."""
        count = min(count, int(self.is_outside.sum()))
        if count and self.block.size < _MAX_VALUES:
            outside = np.where(self.is_outside, strengths, -1)
            self.add(self.all_terms.only(np.argpartition(outside, -count)[:, -count:].ravel()))
            return True
        return False

    def fit(self, model: Mask, ridge: float) -> RidgeFit:
        """Fit some of its terms. The coefficients go in the order of all the terms."""
        places = model[self.terms].nonzero()[0]
        places = places[self.terms[places].argsort()]
        widths = np.diff(self.starts)[places]
        rows = np.arange(widths.sum()) + (self.starts[places + 1] - widths.cumsum()).repeat(widths)
        return self.whitened.fit(self.block[rows], ridge)

    def strengths(self, score: Floats) -> Floats:
        """Return each term's squared product with a score, or 0 for one that is outside."""
        strengths = np.zeros(len(self.all_terms))
        strengths[self.terms] = np.add.reduceat((self.block @ score) ** 2, self.starts[:-1])
        return strengths

    def for_kernel(self) -> tuple[Floats, Canonical, Floats]:
        """Return the columns, their loss, and the factor from the kernel's scores to the rows'."""
        loss = self.whitened.loss
        if loss.canonical is not None:
            return self.block, loss.canonical.writable(), np.ones(len(loss.y))
        root = np.sqrt(loss.weight)
        matrix, y = self.block if (root == 1).all() else self.block * root, loss.y * root
        return matrix, Canonical(False, y, y, y, np.zeros(len(y)), 1.0, float(y @ y)), root


class SizeTree:
    """The open nodes among the models of one size."""

    _stack: Nodes
    _leaves: Leaves
    _scratch: kernel.Scratch

    def __init__(self, working: WorkingSet, ridge: float, size: int, bound: float) -> None:
        self.working, self.ridge, self.size = working, ridge, size
        self.unresolved = np.inf  # the least bound of the leaves that there was no room to reopen
        self.branching = 0  # the work in the kernel, as against that of the checks
        fates = np.where(working.all_terms.forced[working.terms], FIXED, FREE)[None]
        point = np.zeros((1, len(working.block) + 1))
        whitened = working.whitened
        if whitened.has_intercept:
            assert whitened.loss.canonical is not None
            point[0, -1] = whitened.loss.canonical.sign * whitened.loss.null_intercept()
        self._rebuild(fates, point, np.array([bound]))

    @property
    def is_done(self) -> bool:
        return not (self._stack.height[0] or self._leaves.nodes.height[0])

    @property
    def bound(self) -> float:
        """A penalised deviance that no model which is still in the running beats."""
        bounds = [nodes.bounds[: nodes.height[0]] for nodes in (self._stack, self._leaves.nodes)]
        return float(np.concatenate(bounds).min(initial=self.unresolved))

    def advance(self, ceilings: Floats, budget: int) -> tuple[Mask | None, int]:
        """Return a model that may win, if one was met, and the work done."""
        stack, leaves, scratch = self._stack, self._leaves, self._scratch
        problem = self._problem._replace(ceilings=ceilings)
        status = kernel.search(problem, stack, leaves, scratch, float(budget))
        work = int(scratch.work.sums[WORK])
        self.branching += work
        if status == kernel.FOUND:
            fixed = self.working.terms[stack.fates[stack.height[0]] == FIXED]
            return self.working.all_terms.only(fixed), work
        n_leaves = leaves.nodes.height[0]
        if n_leaves == len(leaves.bases) or (n_leaves and status == kernel.FINISHED):
            work += self._check_leaves()
        elif stack.height[0] == len(stack.bounds):
            self._stack = self._stack_of(stack.fates, stack.points, stack.bounds)
        return None, work

    def _check_leaves(self) -> int:
        """Try the leaves' scores on every term. Reopen those that fail, with their offenders."""
        working, leaves, stack = self.working, self._leaves, self._stack
        count, n_inside = leaves.nodes.height[0], len(working.terms)
        fates, scores = leaves.nodes.fates[:count], leaves.scores[:count] * self._to_rows
        strengths = working.whitened.strengths(scores)
        inside = strengths[:, working.terms]
        strengths[:, working.terms] = np.where(fates == FREE, inside, 0)
        n_kept = min(self.size, strengths.shape[1])
        top = np.sort(np.partition(strengths, -n_kept)[:, -n_kept:])[:, ::-1].cumsum(axis=1)
        room = self.size - np.count_nonzero(fates == FIXED, axis=1)
        lost = np.sum(inside, axis=1, where=fates == FIXED) + top[np.arange(count), room - 1]
        bounds = np.fmax(leaves.bases[:count] - lost / self.ridge, leaves.nodes.bounds[:count])
        failed = (~(bounds >= leaves.ceilings[:count])).nonzero()[0]
        leaves.nodes.height[0] = 0
        if len(failed):
            worst = failed[np.argsort(bounds[failed])[:_MAX_OFFENDED]]
            if working.add_strongest(
                strengths[worst], max(_LEAST_ADDED * self.size, n_inside // 20)
            ):
                reopened = fates[failed], leaves.nodes.points[failed], bounds[failed]
                parts = zip(stack[:3], reopened, strict=True)
                fates, points, bounds = (
                    np.concatenate([old[: stack.height[0]], new]) for old, new in parts
                )
                self._rebuild(fates, points, bounds)
            else:
                self.unresolved = min(self.unresolved, bounds[failed].min())
        n_columns = len(working.all_terms.columns)
        return int(n_columns * (scores.shape[1] * (count + 8) / 25 + 10 * count))

    def _rebuild(self, fates: np.ndarray, points: Floats, bounds: Floats) -> None:
        """Start again from some nodes, with the working set as it now is."""
        working, terms, whitened = self.working, self.working.all_terms, self.working.whitened
        matrix, loss, self._to_rows = working.for_kernel()
        needs = terms.needs_among(working.terms) if terms.have_hierarchy else np.empty((0, 0), bool)
        self._problem = kernel.Problem(
            matrix=matrix,
            starts=working.starts,
            ranks=whitened.ranks[working.terms],
            needs=needs,
            is_quadratic=whitened.loss.canonical is None,
            loss=loss,
            inverse_weight=self._to_rows**2 / whitened.weight,
            has_intercept=whitened.has_intercept,
            ridge=float(self.ridge),
            size=int(self.size),
            ceilings=np.empty(0),
            has_outsiders=bool(working.is_outside.any()),
        )
        self._stack = self._stack_of(fates, points, bounds)
        n_rows, n_terms = matrix.shape[1], len(working.terms)
        n_leaves = int(np.clip(_BATCH_VALUES // max(len(terms.columns), n_rows), 8, _MAX_LEAVES))
        self._leaves = Leaves(
            self._empty_nodes(n_leaves),
            np.empty((n_leaves, n_rows)),
            np.empty(n_leaves),
            np.empty(n_leaves),
        )
        by_column = np.empty((2, len(matrix) + 1))
        self._scratch = kernel.Scratch(
            np.empty((kernel.N_ROWS, n_terms)), by_column, make_workspace(0, n_rows)
        )

    def _stack_of(self, fates: np.ndarray, points: Floats, bounds: Floats) -> Nodes:
        needs = self._problem.needs
        count, n_old = fates.shape
        stack = self._empty_nodes(2 * count + self.size + 8)
        stack.fates[:count, :n_old], stack.bounds[:count], stack.height[0] = fates, bounds, count
        stack.points[:count, : points.shape[1] - 1], stack.points[:count, -1] = (
            points[:, :-1],
            points[:, -1],
        )
        if needs.size:  # a new term goes with a parent that was dropped
            stack.fates[:count][(stack.fates[:count] == DROPPED) @ needs.T] = DROPPED
        return stack

    def _empty_nodes(self, capacity: int) -> Nodes:
        return Nodes(
            np.full((capacity, len(self.working.terms)), FREE, dtype=np.int8),
            np.zeros((capacity, len(self.working.block) + 1)),
            np.empty(capacity),
            np.zeros(1, dtype=np.int64),
        )
