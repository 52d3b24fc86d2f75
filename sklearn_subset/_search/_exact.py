"""The exact search: it runs the tree against the clock, on one worker or several."""

import time
from contextlib import nullcontext
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from .._criteria import Criterion
from .._data._design import Design, ModelOptions, build_design
from .._fits import Fits
from .._parallel import count_workers, run_tasks
from .._typing import Floats, Mask
from ._branching import KEY, LOSS
from ._glm import make_model
from ._goal import Goal
from ._heuristics import Heuristics
from ._kernel_run import Node
from ._model import Model
from ._stepwise import Bounds
from ._tree import Tree

# Up to this many terms, least squares proves every size in about the time of one.
FEW_TERMS = 30
_SLICE = 5_000_000  # units of work between looks at the clock: a few milliseconds
_WORK_UNAIDED = 80_000_000  # a search shorter than this gains nothing from local search
_WORK_ALONE = 40_000_000  # a search shorter than this is not worth sharing
_MAX_ROUND_SECONDS = 0.5


class ExactFits(NamedTuple):
    fits: Fits
    proven: Mask
    lower_bounds: Floats


class ExactSearch:
    """Proves goals one after another, and keeps the best models and bounds that they yield."""

    def __init__(
        self,
        design: Design,
        max_size: int,
        *,
        n_best: int = 1,
        n_jobs: int | None = 1,
        verbose: int = 0,
    ) -> None:
        self.design, self.n_jobs, self.verbose = design, n_jobs, verbose
        self.max_size = min(max_size, largest_size(design))
        self._goal = Goal(design, self.max_size, n_best)
        self._lower = np.full(self.max_size + 1, self._goal.pool.floor)  # by size, as losses
        self._winners: list[tuple[Mask, bool]] = []
        self._is_warm = False
        self._shaken = self._last_success = 0  # the local search's work, and when it last helped

    def prove_sizes(self, low: int, high: int, deadline: float, needed_size: int = 0) -> float:
        """Find the best models of each size from `low` to `high`, and return the largest gap left.

        However early the deadline, there are then models up to `low` and `needed_size`.
        """
        wanted = self._lower < self._goal.pool.entries[:-1, -1, LOSS]
        wanted[: max(low, self.design.terms.n_forced)] = wanted[high + 1 :] = False
        if not wanted.any():
            return 0.0
        self._goal.aim_at_sizes(wanted)
        return self._run(min(max(low, needed_size), self.max_size), deadline)

    def prove_criterion(self, criterion: Criterion, bounds: Bounds, deadline: float) -> float:
        """Find the best model by a criterion, and return the gap that is left."""
        goal, bounds = self._goal, bounds._replace(max_size=min(bounds.max_size, self.max_size))
        goal.aim_at_criterion(self.design, criterion, bounds)
        gap = self._run(bounds.min_size, deadline)
        if np.isinf(goal.pool.entries[bounds.min_size, 0, KEY]):
            self.warm_start(bounds.min_size, deadline)
        if goal.pool.entries[-1, 0, KEY] < np.inf:
            self._winners.append((goal.pool.models[-1, 0].copy(), gap == 0))
        return gap

    def warm_start(self, needed_size: int, deadline: float) -> None:
        """Fill the pool by greedy walks, unless that has been done."""
        if not self._is_warm:
            self._is_warm = True
            self._heuristics.walk_from_ends(needed_size, deadline)

    def result(self) -> ExactFits:
        """Refit the models, by size, and add any that won by criterion without leading its size."""
        design, goal = self.design, self._goal
        losses = goal.pool.entries[:-1, :, LOSS]
        sizes, ranks = (losses < np.inf).nonzero()
        models, proven = goal.pool.models[sizes, ranks], self._lower[sizes] >= losses[sizes, ranks]
        proven |= (sizes == design.terms.n_forced) | (sizes == len(design.terms))  # no rivals
        for winner, is_proven in self._winners:
            if not (models == winner).all(axis=1).any():
                place = sizes.searchsorted(winner.sum(), side="right")
                sizes = np.insert(sizes, place, winner.sum())
                proven = np.insert(proven, place, is_proven)
                models = np.insert(models, place, winner, axis=0)
        fits = self._model.fit_all(models)
        lower = fits.deviance.copy()
        if not proven.all():
            lower[~proven] = goal.deviance(self._lower[sizes[~proven]], lower[~proven])
            lower = lower.clip(min=fits.deviance[fits.n_coefs == design.rank].max(initial=0))
        result = ExactFits(fits, proven, lower)
        if design.terms.are_plain and self.max_size <= design.rank:
            return result
        # Once the best model spans every column, larger ones only add redundant terms.
        is_end = (fits.n_coefs == design.rank) & (np.diff(sizes, prepend=-1) > 0)
        is_kept = sizes <= sizes[is_end].min(initial=sizes[-1])
        for winner, _ in self._winners:  # narrow terms may beat a wide one that spans them
            is_kept |= (models == winner).all(axis=1)
        rows = is_kept.nonzero()[0]
        return ExactFits(fits.take(rows), proven[rows], lower[rows])

    @cached_property
    def _n_workers(self) -> int:
        return count_workers(self.n_jobs)

    @cached_property
    def _model(self) -> Model:
        return make_model(self.design)

    @cached_property
    def _heuristics(self) -> Heuristics:
        return Heuristics(self._model, self._goal)

    def _run(self, needed_size: int, deadline: float) -> float:
        """Run the tree on the current goal, raise the lower bounds, and return the gap."""
        goal, roots = self._goal, self._roots()
        if not any((root.bounds < goal.pool.limits).any() for root in roots):
            return 0.0
        nodes = self._explore(roots, needed_size, deadline)
        reached = self._bounds_reached(nodes)
        if not goal.by_coefs:
            lower = self._lower[: len(reached)]
            np.maximum(lower, reached, out=lower)
        return _gap(reached, goal.pool.limits)

    def _roots(self) -> list[Node]:
        design, goal, forced = self.design, self._goal, self.design.terms.forced
        bounds = np.full(len(goal.pool.limits), goal.pool.floor)
        if not goal.by_coefs:
            bounds[:] = self._lower[: len(bounds)]
            # Nothing is left to find where the best model is proven.
            bounds[bounds >= goal.pool.entries[: len(bounds), -1, LOSS]] = np.inf
        # A search that may not finish takes the small sizes first, so that it proves those.
        stages = np.arange(len(bounds)) - design.terms.n_forced
        is_hard = len(design.terms) > 2 * FEW_TERMS and len(bounds) > 16
        if design.is_saturated:  # each size costs far more than the last
            stages = stages.clip(min=2)
        elif is_hard and not len(goal.pool.slot_penalty):
            stages = np.digitize(stages, [4, 7, 11])
        else:
            return [Node(forced, ~forced, bounds)]
        live = np.unique(stages[bounds < goal.pool.limits])[::-1]
        return [Node(forced, ~forced, np.where(stages == stage, bounds, np.inf)) for stage in live]

    def _explore(self, roots: list[Node], needed_size: int, deadline: float) -> list[Node]:
        design, goal = self.design, self._goal
        # Below these sizes the first slice is often the last, and a warm start would cost more.
        is_large = len(design.terms) > (FEW_TERMS if design.terms.are_plain else 2 * FEW_TERMS)
        if is_large or not design.is_least_squares:
            self.warm_start(needed_size, deadline)
        tree, started = Tree(design, goal, roots), time.time()
        searched = self._shaken = self._last_success = 0
        with _progress_bar(deadline) if self.verbose else nullcontext() as bar:
            while tree.stack:
                if searched > _WORK_ALONE and self._n_workers > 1:
                    seconds = min(0.15 + (time.time() - started) / 6, _MAX_ROUND_SECONDS)
                    searched += self._share(tree, min(seconds, deadline - time.time()))
                else:
                    searched += tree.advance(_SLICE)
                if not tree.stack:
                    break
                if searched > _WORK_UNAIDED // 2 or time.time() >= deadline:
                    self.warm_start(needed_size, deadline)
                self._shake(searched, deadline)
                if bar is not None:
                    reached = self._bounds_reached(tree.open_nodes())
                    bar.set_postfix_str(f"gap {_gap(reached, goal.pool.limits):.2%}", refresh=False)
                    bar.update(min(time.time() - started, deadline - started) - bar.n)
                if time.time() >= deadline:
                    break
        return tree.open_nodes()

    def _shake(self, searched: int, deadline: float) -> None:
        """Give the local search up to half of the work while it helps, and a little otherwise."""
        least = searched // (8 if self.design.is_saturated else 40)
        while time.time() < deadline:
            allowance = max(3 * self._last_success + 10_000_000, least)
            if self._shaken >= min(searched - _WORK_UNAIDED, allowance):
                break
            work, has_helped = self._heuristics.shake(self._open_sizes())
            self._shaken += work
            self._last_success = self._shaken if has_helped else self._last_success

    def _open_sizes(self) -> np.ndarray:
        """Return the sizes at which a better model would help, the most promising first."""
        pool = self._goal.pool
        sizes = np.arange(self.design.terms.n_forced + 1, self.max_size + 1)
        if not len(pool.slot_penalty):
            sizes = sizes[pool.limits[sizes] > pool.floor]
        else:
            sizes = sizes[pool.size_penalty[sizes] < np.inf]
            sizes = sizes[np.abs(sizes - pool.models[-1, 0].sum()).argsort(kind="stable")]
        return sizes if len(sizes) else np.array([self.max_size])

    def _share(self, tree: Tree, seconds: float) -> int:
        """Deal the open nodes to the workers for one round, then pool what they found."""
        nodes, n_workers = tree.open_nodes(), self._n_workers
        design = self.design.without_rows() if self.design.is_least_squares else self.design
        hands = [nodes[worker::n_workers] for worker in range(min(n_workers, len(nodes)))]
        # Threads share this flag, and end the round once one is idle. A process has its own copy.
        is_any_idle = [len(hands) < n_workers]
        tasks = [(design, self._goal.copy(), hand, seconds, is_any_idle) for hand in hands]
        results = run_tasks(_explore_for, tasks, n_workers, releases_gil=design.is_least_squares)
        nodes = []
        for goal, left, _ in results:
            self._goal.absorb(goal.pool)
            nodes += left
        tree.stack[:] = sorted(nodes, key=_depth)
        return max((work for _, _, work in results), default=0)

    def _bounds_reached(self, nodes: list[Node]) -> Floats:
        """Return, by slot, a loss that no model outside the pool can beat."""
        return np.minimum.reduce([self._goal.pool.limits, *(node.bounds for node in nodes)])


def largest_size(design: Design) -> int:
    """Return the most terms that a model can have without a redundant one."""
    terms = design.terms
    n_exempt = terms.n_forced + len(set(terms.parents))  # these may be in without adding rank
    return min(len(terms), design.rank + (n_exempt if design.rank < len(terms) else 0))


def start_clock(time_limit: float) -> float:
    """Return the time at which to stop. Compiling the search does not count."""
    _load_kernels(with_walk=time_limit < 10)  # a long limit can spare the second that this takes
    return time.time() + time_limit


@cache
def _load_kernels(*, with_walk: bool) -> None:
    table = np.random.default_rng(0).standard_normal((8, 3))
    search = ExactSearch(build_design(table[:, 1:], table[:, 0], None, ModelOptions()), 2)
    search.prove_sizes(0, 2, np.inf)
    if with_walk:
        search.warm_start(2, np.inf)


def _explore_for(
    design: Design, goal: Goal, nodes: list[Node], seconds: float, is_any_idle: list[bool]
) -> tuple[Goal, list[Node], int]:
    stop, work = time.perf_counter() + seconds, 0
    tree = Tree(design, goal.copy(), nodes)
    while tree.stack and (not work or (time.perf_counter() < stop and not is_any_idle[0])):
        work += tree.advance(_SLICE)
    is_any_idle[0] = True
    return tree.goal, tree.open_nodes(), work


def _depth(node: Node) -> tuple[int, int]:
    """Order nodes as one depth-first search would have them: the last is the next."""
    return -int((node.bounds < np.inf).nonzero()[0][-1]), -int(node.free.sum())


def _gap(reached: Floats, limits: Floats) -> float:
    is_open = reached < limits
    return float(np.max(1 - reached[is_open] / limits[is_open], initial=0))


def _progress_bar(deadline: float) -> tqdm:
    seconds = max(deadline - time.time(), 0)
    if np.isinf(seconds):
        return tqdm(bar_format="Exact search: {elapsed}{postfix}")
    layout = "Exact search: {bar} {n:.1f} of at most {total:.1f} s{postfix}"
    return tqdm(total=seconds + 1e-9, bar_format=layout)
