"""A tree over the working set for one size, with its leaves checked against every term."""

import numpy as np

from ..._models._compiled_newton import WORK, make_workspace
from ..._typing import Floats, Mask
from ..exact._branching import DROPPED, FIXED, FREE
from . import _perspective as kernel
from ._curvature import Curvature, certifying_work
from ._perspective import Leaves, Nodes
from ._working_set import WorkingSet

# The terms to add for each slot of a leaf that fails its check, and the leaves that get them.
_LEAST_ADDED, _MAX_OFFENDED = 10, 16
_GROWTH = 0.05  # or this share of the working set for each leaf, if that is more
_MIN_LEAVES, _MAX_LEAVES = 8, 256  # to check at once
_BATCH_VALUES, _BATCH_WORK = 2**22, 300_000_000
# Leaves that use this share of the working set would use most of the other terms too.
_CROWDED = 0.85


class SizeTree:
    """The open nodes among the models of one size."""

    _stack: Nodes
    _leaves: Leaves
    _scratch: kernel.Scratch

    def __init__(self, working: WorkingSet, ridge: float, size: int, bound: float) -> None:
        self.working, self.ridge, self.size = working, ridge, size
        self.unresolved = np.inf  # the least bound of the leaves that there was no room to reopen
        self.branching = 0  # the work in the kernel, as against that of the checks
        self._is_crowded = False
        self._plant(bound)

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
        if self._needs_curvature:
            self.working.seek_curvature()
            if self._loan()[0]:
                bound, self.unresolved = self.bound, np.inf
                self._plant(bound)
            return None, 0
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

    @property
    def _needs_curvature(self) -> bool:
        """Whether the ridge alone is proving too weak, and the columns' own curvature may help."""
        work = certifying_work(self.working.whitened)
        is_untried = self.working.curvature is None and work < np.inf
        return is_untried and (self._is_crowded or self.branching > work)

    def _loan(self) -> tuple[float, float]:
        widest = np.sort(self.working.all_terms.widths)[::-1][: self.size]
        return (self.working.curvature or Curvature()).lent_to(int(widest.sum()))

    def _plant(self, bound: float) -> None:
        working = self.working
        fates = np.where(working.all_terms.forced[working.terms], FIXED, FREE)[None]
        point = np.append(np.zeros(len(working.block)), working.whitened.fitter.null_intercept)
        self._rebuild(fates, point[None], np.array([bound]))

    def _check_leaves(self) -> int:
        """Try the leaves' scores on every term. Reopen those that fail, with their offenders."""
        working, leaves, stack = self.working, self._leaves, self._stack
        count, n_inside = leaves.nodes.height[0], len(working.terms)
        fates, points, bounds = (part[:count] for part in leaves.nodes[:3])
        strengths = working.whitened.strengths(leaves.scores[:count])
        bounds = np.fmax(self._bounds_with_outsiders(strengths), bounds)
        failed = (~(bounds >= leaves.ceilings[:count])).nonzero()[0]
        leaves.nodes.height[0] = 0
        if len(failed):
            worst = failed[np.argsort(bounds[failed])[:_MAX_OFFENDED]]
            self._is_crowded = bool(np.mean(points[worst] != 0) > _CROWDED)
            n_added = max(_LEAST_ADDED * self.size, int(_GROWTH * n_inside))
            if working.add_strongest(strengths[worst], n_added):
                parts = zip(stack[:3], (fates, points, bounds), strict=True)
                self._rebuild(
                    *(np.concatenate([old[: stack.height[0]], new[failed]]) for old, new in parts)
                )
            else:
                self.unresolved = min(self.unresolved, bounds[failed].min())
        return working.whitened.strengths_work(count)

    def _bounds_with_outsiders(self, strengths: Floats) -> Floats:
        """Bound the leaves, given their squared products with every term, which are overwritten."""
        leaves, count = self._leaves, len(strengths)
        fates, inside = leaves.nodes.fates[:count], leaves.strengths[:count]
        strengths /= self._problem.ridge
        strengths[:, self.working.terms] = np.where(fates == FREE, inside, 0)
        n_kept = min(self.size, strengths.shape[1])
        strongest = np.sort(np.partition(strengths, -n_kept)[:, -n_kept:])[:, ::-1]
        room = self.size - np.count_nonzero(fates == FIXED, axis=1)
        of_free = strongest.cumsum(axis=1)[np.arange(count), room - 1]
        return leaves.bases[:count] - np.sum(inside, axis=1, where=fates == FIXED) - of_free

    def _rebuild(self, fates: np.ndarray, points: Floats, bounds: Floats) -> None:
        """Start again from some nodes, with the working set as it now is."""
        working, terms, whitened = self.working, self.working.all_terms, self.working.whitened
        needs = terms.needs_among(working.terms) if terms.have_hierarchy else np.empty((0, 0), bool)
        borrowed, rounding = self._loan()
        self._problem = kernel.Problem(
            matrix=working.block,
            starts=working.starts,
            ranks=whitened.ranks[working.terms],
            needs=needs,
            is_quadratic=whitened.fitter.is_quadratic,
            loss=whitened.fitter.form,
            inverse_weight=whitened.root_weight**2 / whitened.weight,
            has_intercept=whitened.fitter.has_intercept,
            ridge=float(self.ridge + borrowed),
            borrowed=borrowed,
            rounding=rounding,
            size=int(self.size),
            ceilings=np.empty(0),
            has_outsiders=bool(working.is_outside.any()),
        )
        self._stack = self._stack_of(fates, points, bounds)
        (n_columns, n_rows), n_terms = working.block.shape, len(working.terms)
        n_leaves = self._batch_size()
        self._leaves = Leaves(
            nodes=self._empty_nodes(n_leaves),
            scores=np.empty((n_leaves, n_rows)),
            strengths=np.empty((n_leaves, n_terms)),
            bases=np.empty(n_leaves),
            ceilings=np.empty(n_leaves),
        )
        self._scratch = kernel.Scratch(
            by_term=np.empty((kernel.N_ROWS, n_terms)),
            by_column=np.empty((2, n_columns + 1)),
            progress=np.zeros(kernel.N_ENTRIES),
            work=make_workspace(0, n_rows),
        )

    def _batch_size(self) -> int:
        """Return how many leaves one check has the memory and the time for."""
        whitened = self.working.whitened
        by_memory = _BATCH_VALUES // max(whitened.design.X.shape)
        by_time = _BATCH_WORK * _MAX_LEAVES // whitened.strengths_work(_MAX_LEAVES)
        return max(min(by_memory, by_time, _MAX_LEAVES), _MIN_LEAVES)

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
