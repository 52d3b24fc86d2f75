"""The general branch-and-bound tree, for any family, terms and conditioning.

It fits each node with a `Model`, which is accurate but slow. A least-squares node that is well
conditioned goes to the fast kernel with all that lies below it.
"""

from functools import cached_property

import numpy as np

from .._data._design import Design
from .._typing import Floats, Mask
from ._branching import PAUSED, STUCK
from ._glm import GeneralisedLinear
from ._goal import Goal
from ._kernel_run import MAX_KERNEL_COLUMNS, KernelRun, Launcher, Node
from ._least_squares import LeastSquares
from ._model import Model, toggled
from ._updates import TIE

# Work is counted in units of about a nanosecond, so that a search repeats exactly.
_WORK_PER_NODE = 200_000


class Tree:
    """A stack of open nodes, worked through depth first."""

    def __init__(self, design: Design, goal: Goal, nodes: list[Node]) -> None:
        self.design, self.goal = design, goal
        self.stack: list[Node | KernelRun] = [*nodes]
        self._ranks = LeastSquares(design)  # follows the fixed terms, whatever the family
        self._launcher = None
        self._large: Model
        if design.is_least_squares:
            self._large = LeastSquares(design)
            self._launcher = Launcher(design, self._ranks, self._large, goal.by_coefs)
        else:
            self._large = GeneralisedLinear(design)
        self._exits_of, self._exits = b"", np.empty((2, 0))

    @cached_property
    def _small(self) -> Model:
        return self._ranks if self.design.is_least_squares else GeneralisedLinear(self.design)

    def advance(self, budget: int) -> int:
        """Do about `budget` units of work, and return how many were done."""
        work = 0
        while self.stack and work < budget:
            item = self.stack.pop()
            if isinstance(item, Node):
                if (item.bounds < self.goal.pool.limits).any():
                    self.stack += self._expand(item)
                    work += _WORK_PER_NODE + self._large.work_per_move
                continue
            status, spent = item.advance(self.goal.pool, budget)
            work += spent
            if status == PAUSED:
                self.stack += item.open_nodes() if item.is_stale else [item]
            elif status == STUCK:
                *nodes, top = item.open_nodes()
                culprit = item.culprit
                self.stack += nodes
                if culprit is not None and top.free[culprit]:
                    self.stack += self._split(top, culprit)
                else:
                    self.stack.append(top)
        return work

    def open_nodes(self) -> list[Node]:
        """Return the nodes that may still hold a better model, the next one last."""
        nodes = []
        for item in self.stack:
            nodes += [item] if isinstance(item, Node) else item.open_nodes()
        return [node for node in nodes if (node.bounds < self.goal.pool.limits).any()]

    def _expand(self, node: Node) -> list[Node] | list[KernelRun]:
        design, terms, ranks = self.design, self.design.terms, self._ranks
        limits = self.goal.pool.limits
        fixed, bounds = node.fixed, node.bounds.copy()
        ranks.move_to(fixed)
        adds_rank = node.free[terms.term_of_column] & (ranks.state.norm > ranks.source.tolerance)
        free = node.free & terms.with_parents(terms.only(terms.term_of_column[adds_rank]))
        node, n_columns = Node(fixed, free, bounds), int(np.count_nonzero(adds_rank))

        slot = ranks.n_coefs if self.goal.by_coefs else int(np.count_nonzero(fixed))
        if slot < len(limits) and bounds[slot] < limits[slot]:
            self._offer(self._small, fixed)
        bounds[: slot + 1] = np.inf
        bounds[slot + 1 + (n_columns if self.goal.by_coefs else np.count_nonzero(free)) :] = np.inf
        live = (bounds < limits).nonzero()[0]
        if not len(live):
            return []

        is_wide = n_columns > MAX_KERNEL_COLUMNS or (
            ranks.n_coefs + n_columns >= ranks.source.max_rank and design.is_saturated
        )
        obstacle = None
        if (
            self._launcher
            and ranks.deviance > design.floor
            and (live[-1] > slot + 1 or self.goal.by_coefs)
        ):
            outcome = self._launcher.launch(node, slot, int(live[-1]) - slot, is_wide)
            if isinstance(outcome, KernelRun):
                return [outcome]
            obstacle = outcome
        return (self._expand_wide if is_wide else self._expand_tall)(node, slot, obstacle)

    def _expand_wide(self, node: Node, slot: int, obstacle: int | None) -> list[Node]:
        """Branch on the best entry: the model with every free term bounds nothing."""
        if not self._settle_entries(node, slot):
            return []
        if obstacle is not None:
            return self._split(node, obstacle)[::-1]
        moves = node.free.nonzero()[0]
        self._small.move_to(node.fixed)
        after = np.maximum(self._small.outlook(moves).deviance, self.design.floor)
        return self._split(node, int(moves[after.argmin()]))

    def _expand_tall(self, node: Node, slot: int, obstacle: int | None) -> list[Node]:
        terms, large = self.design.terms, self._large
        limits, bounds = self.goal.pool.limits, node.bounds
        everything, moves = node.fixed | node.free, node.free.nonzero()[0]
        large.move_to(everything)
        np.maximum(bounds, self.goal.loss(large.deviance), out=bounds)
        last = large.n_coefs if self.goal.by_coefs else int(np.count_nonzero(everything))
        bounds[last + 1 :] = np.inf
        if large.n_coefs >= self._ranks.n_coefs + len(moves) or not terms.are_plain:
            self._offer(large, everything)
        if not self.goal.by_coefs or large.n_coefs == terms.widths[everything].sum():
            bounds[last:] = np.inf
        if not (bounds < limits).any():
            return []

        exits, costs = self._look_at_exits(everything, moves)
        # A model that lacks t terms is no better than the t-th cheapest exit.
        ranked = np.sort(exits.repeat(terms.widths[moves]) if self.goal.by_coefs else exits)
        below = bounds[slot + 1 : last]
        np.maximum(below, ranked[last - 1 - np.arange(slot + 1, slot + 1 + len(below))], out=below)
        live = bounds < limits
        if not live.any():
            return []
        needed = moves[exits >= limits[live].max()]
        if len(needed):
            fixed = terms.with_parents(node.fixed | terms.only(needed))
            return [Node(fixed, node.free & ~fixed, bounds)]
        if not self._settle_entries(node, slot):
            return []
        if obstacle is not None:  # leaving it out clears the way, and keeps the earlier of twins
            return self._split(node, obstacle)[::-1]
        best = np.maximum(costs, self.design.floor).argmax()
        return self._split(node, int(moves[best]), exits[best])

    def _look_at_exits(self, everything: Mask, moves: np.ndarray) -> tuple[Floats, Floats]:
        """Return a bound and an estimate for each exit. A child that fixes a term reuses them."""
        large = self._large
        if everything.tobytes() != self._exits_of or np.isnan(self._exits[0, moves]).any():
            rise = np.maximum(large.outlook(moves).deviance - large.deviance, 0)
            self._exits_of = everything.tobytes()
            self._exits = np.full((2, len(everything)), np.nan)
            # Ill-conditioned columns leave the rise with few correct digits.
            self._exits[:, moves] = (
                self.goal.loss(large.deviance + 0.9999 * rise),
                large.drop_costs(moves),
            )
        return self._exits[0, moves], self._exits[1, moves]

    def _settle_entries(self, node: Node, slot: int) -> bool:
        """Close the slot of one more term. Return whether any slot is still live."""
        goal, small, limits, slot = self.goal, self._small, self.goal.pool.limits, slot + 1
        if not goal.by_coefs and node.bounds[slot] < limits[slot]:
            small.move_to(node.fixed)
            moves = (node.free & self.design.terms.addable(node.fixed)).nonzero()[0]
            deviance, n_coefs = small.outlook(moves)
            hopes = goal.loss(deviance - TIE * small.deviance)
            for i in hopes.argsort(kind="stable"):
                if hopes[i] >= limits[slot]:
                    break
                goal.offer_one(
                    toggled(node.fixed, moves[i]), n_coefs[i], small.deviance_after(moves[i])
                )
            node.bounds[slot] = np.inf
        return bool((node.bounds < limits).any())

    def _offer(self, model: Model, terms: Mask) -> None:
        model.move_to(terms)
        self.goal.offer_one(terms, model.n_coefs, model.deviance)

    def _split(self, node: Node, term: int, bound_without: float = 0.0) -> list[Node]:
        """Return the node without the term, and the node with it."""
        terms = self.design.terms
        without = node.free & ~terms.with_children(terms.only(term))
        fixed = terms.with_parents(node.fixed | terms.only(term))
        return [
            Node(node.fixed, without, np.maximum(node.bounds, bound_without)),
            Node(fixed, node.free & ~fixed, node.bounds),
        ]
