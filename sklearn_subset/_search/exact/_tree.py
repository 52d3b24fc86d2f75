"""The general branch-and-bound tree, for any family, terms and conditioning.

It fits each node with a `Model`, which is accurate but slow. A least-squares node that is well
conditioned goes to the fast kernel with all that lies below it.
"""

import math
from typing import Protocol

import numpy as np

from ..._models._least_squares import LeastSquares
from ..._models._model import Model, Trial, toggled
from ..._models._updates import MANY_COLUMNS
from ..._tolerances import MOVE_TIE, TRUSTED_SHARE
from ..._typing import Floats, Ints, Mask
from ._branching import PAUSED, STUCK
from ._goal import Goal
from ._kernel_run import MAX_KERNEL_COLUMNS, Declined, KernelRun, Launcher
from ._node import Node

# Work is counted in units of about a nanosecond, so that a search repeats exactly.
_WORK_PER_NODE = 200_000
_HOPELESS = 1e12  # models: the kernel would take a quarter of an hour to list them
_MAX_JOINT_EXITS = 300  # past this many free terms, bounding by their widths costs too much


class Run(Protocol):
    """A subtree that a kernel is working through."""

    def open_nodes(self) -> list[Node]: ...


class Tree:
    """A stack of open nodes, worked through depth first."""

    def __init__(self, small: Model, large: Model, goal: Goal, nodes: list[Node]) -> None:
        self.goal = goal
        self.stack: list[Node | Run] = [*nodes]
        self._work = 0
        self._small = small  # follows the fixed terms
        self._large = large  # follows the model with every free term too
        self._squares, self._terms = small.squares, small.squares.terms
        self._launcher = None
        if isinstance(small, LeastSquares) and isinstance(large, LeastSquares):
            self._ranks, self._launcher = small, Launcher(small, large)
        else:
            self._ranks = LeastSquares(self._squares)  # says what the free terms would add
        self._exits_of, self._exits = b"", np.empty((2, 0))

    def advance(self, budget: int) -> int:
        """Do about `budget` units of work, and return how many were done."""
        self._work = 0
        while self.stack and self._work < budget:
            item = self.stack.pop()
            if isinstance(item, Node):
                if not self._is_live(item):
                    continue
                self._work += _WORK_PER_NODE + self._large.work_per_move
                outcome = self._expand(item)
                if isinstance(outcome, list):
                    self.stack += outcome
                    continue
                item = outcome  # it runs at once, or a short round could hand it back untouched
            self._resume(item, budget)
        return self._work

    def open_nodes(self) -> list[Node]:
        """Return the nodes that may still hold a better model, the next one last."""
        nodes = []
        for item in self.stack:
            nodes += [item] if isinstance(item, Node) else item.open_nodes()
        return list(filter(self._is_live, nodes))

    def is_hopeless(self) -> bool:
        """Whether some node has far too many models, and far too many columns for any bound."""
        most_free = 1.5 * self._squares.rank if self._squares.is_saturated else np.inf
        most_free = min(most_free, MAX_KERNEL_COLUMNS)
        if len(self._terms) <= most_free:
            return False
        for node in self.open_nodes():
            n_free, live = int(node.free.sum()), (node.bounds < self.goal.pool.limits).nonzero()[0]
            n_more = min(int(live[-1] - node.fixed.sum()), n_free // 2)
            if n_free > most_free and math.comb(n_free, max(n_more, 0)) > _HOPELESS:
                return True
        return False

    def _resume(self, run: Run, budget: int) -> None:
        """Let a kernel go on, and put what it leaves back on the stack."""
        assert isinstance(run, KernelRun)
        status, spent = run.advance(self.goal.pool, budget)
        self._work += spent
        if status == PAUSED:
            self.stack.append(run)
        elif status == STUCK:
            *nodes, top = run.open_nodes()
            self.stack += nodes
            if run.culprit is not None and top.free[run.culprit]:
                self.stack += self._split(top, run.culprit)
            else:
                self.stack.append(top)

    def _is_live(self, node: Node) -> bool:
        return bool(np.count_nonzero(node.bounds < self.goal.pool.limits))

    def _expand(self, node: Node) -> list[Node] | Run:
        terms, ranks, limits = self._terms, self._ranks, self.goal.pool.limits
        ranks.move_to(node.fixed)
        adds_rank = node.free[terms.term_of_column] & (ranks.state.norm > ranks.source.tolerance)
        is_wanted = ranks.source.varies[:-1] if self.goal.wants_redundant_terms else adds_rank
        is_wanted = is_wanted & node.free[terms.term_of_column]
        free = node.free & terms.with_parents(terms.owning(is_wanted))
        node = Node(node.fixed, free, node.bounds.copy())

        size = int(np.count_nonzero(node.fixed))
        if size < len(limits) and node.bounds[size] < limits[size]:
            self._offer(self._small, node.fixed, node)
        node.bounds[: size + 1] = np.inf
        node.bounds[size + 1 + np.count_nonzero(free) :] = np.inf
        if not self._is_live(node):
            return []

        n_columns = int(np.count_nonzero(adds_rank))
        is_spanned = ranks.n_coefs + n_columns >= ranks.source.max_rank
        is_wide = n_columns > MAX_KERNEL_COLUMNS or (is_spanned and self._squares.is_saturated)
        n_more = int((node.bounds < limits).nonzero()[0][-1]) - size
        outcome: KernelRun | Declined = Declined()
        if self._launcher and ranks.deviance > ranks.floor and n_more > 1:
            outcome = self._launcher.launch(node, n_more, is_wide)
        if isinstance(outcome, KernelRun):
            return outcome
        widths = np.bincount(terms.term_of_column[adds_rank], minlength=len(terms))[free]
        fewest = self._fewest_coefs(size, widths)
        self._raise_bounds(node, self.goal.pool.floor, fewest)
        if is_wide:
            return self._expand_wide(node, outcome.obstacle)
        return self._expand_tall(node, outcome.obstacle, widths, fewest)

    def _fewest_coefs(self, size: int, widths: Ints) -> Ints:
        """Return, by size, the fewest coefficients that a wanted model of this node can have."""
        totals = np.append(0, np.sort(self._least_widths(widths)).cumsum())
        n_more = np.arange(len(self.goal.pool.limits)) - size
        return np.minimum(
            self._ranks.n_coefs + totals[n_more.clip(0, len(widths))], self._squares.rank
        )

    def _least_widths(self, widths: Ints) -> Ints:
        """Return the fewest coefficients that each free term adds to a wanted model."""
        if not (self._terms.are_plain or self._squares.has_dependence):
            return widths
        may_add_nothing = self.goal.wants_redundant_terms or self._terms.have_hierarchy
        return np.full_like(widths, not may_add_nothing)

    def _raise_bounds(self, node: Node, loss: Floats | float, n_coefs: Ints) -> None:
        np.fmax(node.bounds, self.goal.prices(loss, n_coefs), out=node.bounds)  # fmax skips a NaN

    def _expand_wide(self, node: Node, obstacle: int | None) -> list[Node]:
        """Branch on the best entry: the model with every free term bounds nothing."""
        if not self._settle_entries(node):
            return []
        if obstacle is not None:
            return self._split(node, obstacle)[::-1]
        moves = node.free.nonzero()[0]
        widths = self._terms.widths[moves]
        if widths.max() > max(widths.sum() // 2, MANY_COLUMNS):  # without it, bounds may hold
            return self._split(node, int(moves[widths.argmax()]))[::-1]
        self._small.move_to(node.fixed)
        deviance, n_coefs = self._small.outlook(moves)
        best = self.goal.prices(self.goal.loss(deviance), n_coefs).argmin()
        return self._split(node, int(moves[best]))

    def _expand_tall(
        self, node: Node, obstacle: int | None, widths: Ints, fewest: Ints
    ) -> list[Node] | Run:
        terms, large, goal = self._terms, self._large, self.goal
        everything, moves = node.fixed | node.free, node.free.nonzero()[0]
        large.move_to(everything)
        if not terms.are_plain or large.n_coefs >= self._ranks.n_coefs + len(moves):
            self._offer(large, everything, node)
        last = int(np.count_nonzero(everything))
        node.bounds[last:] = np.inf
        if large.bounds_subsets:
            self._raise_bounds(node, goal.loss(large.deviance), fewest)
        if not self._is_live(node):
            return []

        exits, costs = self._look_at_exits(everything, moves)
        sizes = np.arange(last - len(moves) + 1, min(last, len(node.bounds)))
        bounds = self._bound_by_exits(exits, widths, last - sizes, fewest[sizes])
        node.bounds[sizes] = np.fmax(node.bounds[sizes], bounds)
        live = (node.bounds < goal.pool.limits).nonzero()[0]
        if not len(live):
            return []
        is_needed = (goal.prices(exits[:, None], fewest[live]) >= goal.pool.limits[live]).all(
            axis=1
        )
        if is_needed.any():
            fixed = terms.with_parents(node.fixed | terms.only(moves[is_needed]))
            return [Node(fixed, node.free & ~fixed, node.bounds)]
        if not self._settle_entries(node):
            return []
        if obstacle is not None:  # leaving it out clears the way, and keeps the earlier of twins
            return self._split(node, obstacle)[::-1]
        best = np.maximum(costs, large.floor).argmax()
        without, within = self._split(node, int(moves[best]))
        self._raise_bounds(without, exits[best], fewest)
        return [without, within]

    def _look_at_exits(self, everything: Mask, moves: Ints) -> tuple[Floats, Floats]:
        """Return a bound on each exit's loss, and its likely cost. A child may reuse them."""
        large = self._large
        if everything.tobytes() != self._exits_of or np.isnan(self._exits[0, moves]).any():
            least = np.zeros(len(moves))
            if large.bounds_subsets:
                rise = np.fmax(large.outlook(moves).deviance - large.deviance, 0)
                least = large.deviance + TRUSTED_SHARE * rise
            self._exits_of = everything.tobytes()
            self._exits = np.full((2, len(everything)), np.nan)
            self._exits[:, moves] = self.goal.loss(least), large.drop_costs(moves)
        return self._exits[0, moves], self._exits[1, moves]

    def _bound_by_exits(self, exits: Floats, widths: Ints, n_dropped: Ints, fewest: Ints) -> Floats:
        """A model is no better than its dearest exit, and saves at most its exits' columns."""
        order, prices = exits.argsort(), self.goal.prices
        if self._terms.are_plain or len(exits) > _MAX_JOINT_EXITS:
            return prices(exits[order[n_dropped - 1]], fewest)
        # Row i: the most columns that t of the i + 1 cheapest exits have, in column t - 1.
        saved = np.sort(np.tril(widths[order]))[:, ::-1].cumsum(axis=1)[:, n_dropped - 1]
        joint = prices(exits[order, None], np.maximum(self._large.n_coefs - saved, fewest))
        is_possible = np.arange(1, len(exits) + 1)[:, None] >= n_dropped
        return joint.min(axis=0, where=is_possible, initial=np.inf)

    def _settle_entries(self, node: Node) -> bool:
        """Close the slot of one more term. Return whether any slot is still live."""
        goal, limits, size = self.goal, self.goal.pool.limits, np.count_nonzero(node.fixed) + 1
        if node.bounds[size] < limits[size]:
            small = self._small
            small.move_to(node.fixed)
            moves = (node.free & self._terms.addable(node.fixed)).nonzero()[0]
            deviance, n_coefs = small.outlook(moves)
            if small.has_updates:
                gain = small.deviance - deviance
                deviance = small.deviance * (1 - MOVE_TIE) - gain / TRUSTED_SHARE
            hopes = goal.prices(goal.loss(np.fmax(deviance, 0)), n_coefs)
            for i in hopes.argsort(kind="stable"):
                if hopes[i] >= limits[size]:
                    break
                trial = small.try_move(moves[i])
                self._offer_trial(toggled(node.fixed, moves[i]), n_coefs[i], trial, node)
            node.bounds[size] = np.inf
        return self._is_live(node)

    def _offer(self, model: Model, terms: Mask, node: Node) -> None:
        model.move_to(terms)
        self._offer_trial(terms, model.n_coefs, Trial(model.deviance, model.is_certified), node)

    def _offer_trial(self, terms: Mask, n_coefs: int, trial: Trial, node: Node) -> None:
        self.goal.offer_one(terms, n_coefs, trial.deviance)
        size, unsettled = np.count_nonzero(terms), self.goal.unsettled
        if not trial.is_certified and size < len(unsettled):
            unsettled[size] = min(unsettled[size], node.bounds[size])

    def _split(self, node: Node, term: int) -> list[Node]:
        """Return the node without the term, and the node with it."""
        terms = self._terms
        without = node.free & ~terms.with_children(terms.only(term))
        fixed = terms.with_parents(node.fixed | terms.only(term))
        return [
            Node(node.fixed, without, node.bounds.copy()),
            Node(fixed, node.free & ~fixed, node.bounds),
        ]
