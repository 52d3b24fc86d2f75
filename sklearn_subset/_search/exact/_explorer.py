"""Running the tree against the clock, on one worker or several."""

import time
from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from ..._criteria._criterion import Criterion
from ..._models._model import Model
from ..._parallel import count_workers, run_tasks
from ..._typing import Floats, Mask
from .._bounds import Bounds
from ._effort import Effort, Watch
from ._glm_tree import is_compiled, make_tree
from ._goal import Goal
from ._heuristics import Heuristics
from ._node import Node
from ._tree import Tree

# Up to this many terms, least squares proves every size in about the time of one.
FEW_TERMS = 30
_SLICE = 5_000_000  # units of work between looks at the clock: a few milliseconds
# A search shorter than this gains nothing from local search. A GLM's is slow beside its kernel.
_WORK_UNAIDED, _COMPILED_GLM_WORK_UNAIDED = 80_000_000, 3_000_000_000
_WORK_ALONE = 40_000_000  # a search shorter than this is not worth sharing
_MAX_ROUND_SECONDS = 0.5
# However short the limit, stepwise search gets so long: a stopped search should do no worse.
_WALK_SECONDS = 1.0


class Explorer:
    """Works through nodes for a goal, helped by local search."""

    def __init__(self, make_model: Callable[[], Model], goal: Goal, effort: Effort) -> None:
        self.goal, self.effort = goal, effort
        self._make_model = make_model
        self._is_warm, self.work = False, 0
        self.guide: tuple[Criterion, Bounds] | None = None  # what the goal stands for
        self._shaken = self._last_success = 0  # the local search's work, and when it last helped

    @cached_property
    def model(self) -> Model:
        return self._make_model()

    def warm_start(self, needed_size: int, deadline: float) -> None:
        """Fill the pool by greedy walks, unless that has been done."""
        if not self._is_warm:
            self._is_warm = True
            self._heuristics.walk_from_ends(needed_size, deadline)

    def _walk_stepwise(self, deadline: float) -> None:
        """Offer the models of a two-way search by the guide, if there is one and it is unused."""
        if self.guide is not None:
            self._heuristics.walk_both_ways(*self.guide, max(deadline, time.time() + _WALK_SECONDS))
        self.guide = None

    def walk_outwards(self, start: Mask, reach: int, deadline: float) -> None:
        self._heuristics.walk_outwards(start, reach, deadline)

    def visit_neighbours(self, deadline: float) -> None:
        self._heuristics.visit_neighbours(deadline)

    def explore(
        self, roots: list[Node], needed_size: int, deadline: float, max_work: float = np.inf
    ) -> Floats:
        """Search until done, or out of time or work. Return a price by size that none beats."""
        terms = self.model.squares.terms
        # Below these sizes the first slice is often the last, and a warm start would cost more.
        is_large = len(terms) > (FEW_TERMS if terms.are_plain else 2 * FEW_TERMS)
        is_seeded = False
        if is_compiled(self.model) and not self.model.squares.is_saturated:
            is_seeded = len(terms) <= FEW_TERMS or self._heuristics.seed(needed_size, deadline)
        if not is_seeded and (is_large or not self.model.has_updates):
            self._aid(needed_size, deadline)
        tree = make_tree(self.model, self._second_model, self.goal, roots)
        searched = self._shaken = self._last_success = 0

        def gap() -> float:
            return gap_between(self._reached(tree), self.goal.pool.limits)

        with Watch(self.goal, deadline, self.effort) as watch:
            while tree.stack:
                if searched > _WORK_ALONE and max_work == np.inf and self._n_workers > 1:
                    seconds = min(0.15 + (time.time() - watch.started) / 6, _MAX_ROUND_SECONDS)
                    searched += self._share(tree, min(seconds, deadline - time.time()))
                else:
                    searched += tree.advance(int(min(_SLICE, max_work)))
                if not tree.stack:
                    break
                if searched > self._work_unaided // 2:
                    self._aid(needed_size, deadline)
                self._shake(searched, deadline)
                work = searched + self._shaken - watch.work
                if watch.is_over(work, gap, tree.is_hopeless) or searched >= max_work:
                    if searched < max_work:
                        self._aid(needed_size, min(deadline, time.time()))
                    break
        self.work += searched
        return self._reached(tree)

    @cached_property
    def _work_unaided(self) -> int:
        return _COMPILED_GLM_WORK_UNAIDED if is_compiled(self.model) else _WORK_UNAIDED

    @cached_property
    def _second_model(self) -> Model:
        return self._make_model()

    @cached_property
    def _n_workers(self) -> int:
        return count_workers(self.effort.n_jobs)

    @cached_property
    def _heuristics(self) -> Heuristics:
        return Heuristics(self.model, self.goal)

    def _aid(self, needed_size: int, deadline: float) -> None:
        """Find good models greedily. A GLM's walks are slow, so it takes only the guided one."""
        self._is_warm |= self.guide is not None and not self.model.has_updates
        self.warm_start(needed_size, deadline)
        if not self.model.has_updates or time.time() >= deadline:
            self._walk_stepwise(deadline)

    def _reached(self, tree: Tree) -> Floats:
        bounds = [node.bounds for node in tree.open_nodes()]
        return reduce(np.minimum, bounds, np.minimum(self.goal.pool.limits, self.goal.unsettled))

    def _shake(self, searched: int, deadline: float) -> None:
        """Give the local search up to half of the work while it helps, and a little otherwise."""
        least = searched // (2 if self.model.squares.is_saturated else 40)
        while time.time() < deadline:
            allowance = max(3 * self._last_success + 10_000_000, least)
            if self._shaken >= min(searched - self._work_unaided, allowance):
                break
            work, has_helped = self._heuristics.shake()
            self._shaken += work
            self._last_success = self._shaken if has_helped else self._last_success

    def _share(self, tree: Tree, seconds: float) -> int:
        """Deal the open nodes to the workers for one round, then pool what they found."""
        nodes, n_workers = tree.open_nodes(), self._n_workers
        hands = [nodes[worker::n_workers] for worker in range(min(n_workers, len(nodes)))]
        # Threads share this flag, and end the round once one is idle. A process has its own copy.
        is_any_idle = [len(hands) < n_workers]
        tasks = [(self._make_model, self.goal, hand, seconds, is_any_idle) for hand in hands]
        results = run_tasks(_explore_for, tasks, n_workers, releases_gil=self.model.has_updates)
        nodes = []
        for goal, left, _ in results:
            self.goal.absorb(goal)
            nodes += left
        tree.stack[:] = sorted(nodes, key=_depth)
        return max((work for _, _, work in results), default=0)


def gap_between(reached: Floats, limits: Floats) -> float:
    is_open = (reached < limits).nonzero()[0]
    return float(np.max(1 - reached[is_open] / limits[is_open])) if len(is_open) else 0.0


def _explore_for(
    make_model: Callable[[], Model],
    goal: Goal,
    nodes: list[Node],
    seconds: float,
    is_any_idle: list[bool],
) -> tuple[Goal, list[Node], int]:
    stop, work = time.perf_counter() + seconds, 0
    # Copies, since a worker may be given read-only arrays.
    tree = make_tree(
        make_model(), make_model(), goal.copy(), [Node._make(map(np.array, node)) for node in nodes]
    )
    while tree.stack and (not work or (time.perf_counter() < stop and not is_any_idle[0])):
        work += tree.advance(_SLICE)
    is_any_idle[0] = True
    return tree.goal, tree.open_nodes(), work


def _depth(node: Node) -> tuple[int, int]:
    """Order nodes as one depth-first search would have them: the last is the next."""
    return -int((node.bounds < np.inf).nonzero()[0][-1]), -int(node.free.sum())
