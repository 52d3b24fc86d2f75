"""Running the tree against the clock, on one worker or several."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

import numpy as np

from ..._criteria._criterion import Criterion
from ..._heartbeat import OutOfTime, beat, cut_off_at
from ..._lazy import cached_property
from ..._models._model import Model
from ..._parallel import count_workers, run_tasks
from ..._typing import Floats, Mask
from .._bounds import Bounds
from ..stepwise._lookout import Lookout
from ._branching import BY_SIZE
from ._effort import Effort, Watch
from ._glm_tree import is_compiled, make_tree
from ._goal import Goal
from ._heuristics import Heuristics
from ._kernel_run import KernelRun, start_on_every_column
from ._node import Node
from ._tree import Tree

# Up to this many terms, least squares proves every size in about the time of one.
FEW_TERMS, FEW_COLUMNS = 30, 400
_SLICE = 5_000_000  # units of work between looks at the clock: a few milliseconds
# A search shorter than this gains nothing from local search. A GLM's is slow beside its kernel.
_WORK_UNAIDED, _COMPILED_GLM_WORK_UNAIDED = 80_000_000, 3_000_000_000
_WORK_ALONE = 40_000_000  # a search shorter than this is not worth sharing
_MAX_ROUND_SECONDS, _NOTE_EVERY = 0.5, 0.25
# Seconds past the deadline. A stopped search by a criterion should do no worse than stepwise.
_GRACE, _GRACE_FOR_STEPWISE = 0.1, 0.6


class Explorer:
    """Works through nodes for a goal, helped by local search."""

    def __init__(self, make_model: Callable[[], Model], goal: Goal, effort: Effort) -> None:
        self.goal, self.effort = goal, effort
        self._make_model, self._born = make_model, time.time()
        self._is_warm, self.work = False, 0
        self.guide: tuple[Criterion, Bounds] | None = None  # what the goal stands for
        self._shaken = self._last_success = 0  # the local search's work, and when it last helped

    @cached_property
    def model(self) -> Model:
        return self._make_model()

    def warm_start(self, needed_size: int, deadline: float) -> None:
        """Fill the pool by greedy walks, unless that has been done."""
        with self._cut_off(deadline, needed_size):
            self._warm(needed_size, deadline)

    def walk_forward(self, deadline: float, lookout: Lookout) -> None:
        with self._cut_off(deadline):
            self._heuristics.walk_narrow_terms(deadline)
            self._heuristics.walk_forward(0, deadline, lookout)

    def walk_outwards(self, start: Mask, reach: int, deadline: float) -> None:
        with self._cut_off(deadline):
            self._heuristics.walk_outwards(start, reach, deadline)

    def visit_neighbours(self, deadline: float) -> None:
        with self._cut_off(deadline):
            self._heuristics.visit_neighbours(deadline)

    def explore(
        self, roots: list[Node], needed_size: int, deadline: float, max_work: float = np.inf
    ) -> Floats:
        """Search until done, or out of time or work. Return a price by size that none beats."""
        run = self._head_start(roots)
        if run is not None and run.is_finished:
            return self._reached([])
        # Work that is cut off leaves its nodes unaccounted for, so the last known bounds stand.
        self._known = self._reached(roots)
        with Watch(self.goal, deadline, self.effort) as watch, self._cut_off(deadline, needed_size):
            self._start(needed_size, deadline)
            tree = make_tree(self.model, self._second_model, self.goal, roots)
            if run is not None:
                tree.stack[:] = [run]
            self._work_through(tree, watch, needed_size, max_work)
            self._known = self._reached(tree.open_nodes())
        return np.minimum(self._known, self._reached([]))

    @contextmanager
    def _cut_off(self, deadline: float, needed_size: int = 0) -> Iterator[None]:
        """End any one piece of work that runs on well past the deadline."""
        grace = _GRACE if self.guide is None else _GRACE_FOR_STEPWISE
        try:
            with cut_off_at(max(deadline, self._born) + grace):
                yield
        except OutOfTime:
            self._heuristics.reach(max(needed_size, self.model.squares.terms.n_forced))

    def _head_start(self, roots: list[Node]) -> KernelRun | None:
        """Run the kernel briefly on a small problem. That often ends before a tree could begin."""
        squares, pool = self.model.squares, self.goal.pool
        is_small = len(roots) == 1 and len(squares.terms.columns) <= 2 * FEW_TERMS
        if self.effort.verbose or not (is_small and self.model.has_updates):
            return None
        if len(squares.terms) > FEW_TERMS and not (pool.aim == BY_SIZE and pool.limits.all()):
            return None  # the sizes that are not wanted get their models from the greedy walks
        run = start_on_every_column(squares, roots[0])
        if run is not None:
            self.work += run.advance(self.goal.pool, _SLICE // 8)[1]
        return run

    def _start(self, needed_size: int, deadline: float) -> None:
        terms = self.model.squares.terms
        # Below these sizes the first slice is often the last, and a warm start would cost more.
        is_large = len(terms) > (FEW_TERMS if terms.are_plain else 2 * FEW_TERMS)
        is_large |= len(terms.columns) > FEW_COLUMNS
        self._heuristics.walk_narrow_terms(deadline)
        # One slice, or the full model's fit, may then outlast the limit.
        is_dear, is_seeded = self.model.work_per_move > _WORK_UNAIDED, False
        if is_compiled(self.model) and not (is_dear or self.model.squares.is_saturated):
            is_seeded = len(terms) <= FEW_TERMS or self._heuristics.seed(needed_size, deadline)
        if is_dear or (not is_seeded and (is_large or not self.model.has_updates)):
            self._aid(needed_size, deadline)

    def _work_through(self, tree: Tree, watch: Watch, needed_size: int, max_work: float) -> None:
        deadline, noted = watch.deadline, time.time()
        searched = self._shaken = self._last_success = 0

        def gap() -> float:
            return gap_between(self._reached(tree.open_nodes()), self.goal.pool.limits)

        while tree.stack:
            if searched > _WORK_ALONE and max_work == np.inf and self._n_workers > 1:
                seconds = min(0.15 + (time.time() - watch.started) / 6, _MAX_ROUND_SECONDS)
                work = self._share(tree, min(seconds, deadline - time.time()))
            else:
                work = tree.advance(int(min(_SLICE, max_work)))
            searched += work
            self.work += work
            if not tree.stack:
                return
            if time.time() > min(noted + _NOTE_EVERY, deadline):
                self._known, noted = self._reached(tree.open_nodes()), time.time()
            if searched > self._work_unaided // 2:
                self._aid(needed_size, deadline)
            self._shake(searched, deadline)
            work = searched + self._shaken - watch.work
            if watch.is_over(work, gap, tree.is_hopeless) or searched >= max_work:
                if searched < max_work:
                    self._aid(needed_size, min(deadline, time.time()))
                return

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
        self._warm(needed_size, deadline)
        if self.guide is not None and (not self.model.has_updates or time.time() >= deadline):
            self._heuristics.walk_both_ways(*self.guide)
            self.guide = None

    def _warm(self, needed_size: int, deadline: float) -> None:
        if not self._is_warm:
            self._is_warm = True
            self._heuristics.walk_forward(needed_size, deadline, self.effort.lookout)
            self._heuristics.walk_backward(deadline)

    def _reached(self, nodes: list[Node]) -> Floats:
        bounds = [node.bounds for node in nodes]
        return reduce(np.minimum, bounds, np.minimum(self.goal.pool.limits, self.goal.unsettled))

    def _shake(self, searched: int, deadline: float) -> None:
        """Give the local search up to half of the work while it helps, and a little otherwise."""
        least = searched // (2 if self.model.squares.is_saturated else 40)
        while time.time() < deadline:
            beat()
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
        beat()
        work += tree.advance(_SLICE)
    is_any_idle[0] = True
    return tree.goal, tree.open_nodes(), work


def _depth(node: Node) -> tuple[int, int]:
    """Order nodes as one depth-first search would have them: the last is the next."""
    return -int((node.bounds < np.inf).nonzero()[0][-1]), -int(node.free.sum())
