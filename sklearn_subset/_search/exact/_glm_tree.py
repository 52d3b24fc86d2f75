"""The tree for a canonical loss: parabolas prune where they can, and a compiled tree elsewhere."""

import numpy as np

from ..._families._split import as_array
from ..._models._compiled_newton import LOWER, WORK, Stop, descend, make_workspace
from ..._models._fits import Outcome
from ..._models._glm import GeneralisedLinear
from ..._models._model import Model
from ..._typing import Floats, Ints, Mask
from ._glm_branching import PAUSED, TOO_DEEP
from ._glm_run import GlmRun, can_run
from ._goal import Goal
from ._minorant import Minorant, find_reach
from ._node import Node
from ._tree import Run, Tree

_FEWEST_FREE = 28  # terms: with fewer, the compiled tree is done before parabolas could pay
_WORK_PER_MINORANT, _WORK_PER_OFFER, _WORK_PER_SURVIVOR = 1_500_000, 150_000, 12_000
_FITS_PER_MINORANT = 16  # Hessians of the node's largest model
_FEWEST_CLOSED = 3  # sizes: fewer do not shrink the box enough to pay for another
_SMALL_FIT, _HEAD_START = 30_000, 50_000_000  # units of work
# Parabolas that keep less of the curvature lose to the tree: if fits are dear, and if cheap.
_LEAST_SHARES, _CHEAP_FIT = (0.2, 0.45), 150_000
_MAX_KERNEL_INFLATION = 1e9  # nearer dependence, unless exact, leaves the kernel with no bound
_FIRST_WAIT = 10  # minorants' worth of work, after one that failed. It doubles each time.


def make_tree(small: Model, large: Model, goal: Goal, nodes: list[Node]) -> Tree:
    if is_compiled(small):
        assert isinstance(small, GeneralisedLinear)
        assert isinstance(large, GeneralisedLinear)
        return GlmTree(small, large, goal, nodes)
    return Tree(small, large, goal, nodes)


def is_compiled(model: Model) -> bool:
    """Whether it is a GLM that the kernel takes. That can tell only exact dependence."""
    is_canonical = isinstance(model, GeneralisedLinear) and model.design.loss.canonical is not None
    return is_canonical and not model.squares.reduced.is_blurred


class GlmTree(Tree):
    _small: GeneralisedLinear
    _large: GeneralisedLinear

    def __init__(
        self, small: GeneralisedLinear, large: GeneralisedLinear, goal: Goal, nodes: list[Node]
    ) -> None:
        super().__init__(small, large, goal, nodes)
        self._design = small.design
        self._minorants: list[Minorant] = []  # each for a node below the one before
        # The work to do before the next minorant. A small table's tree is often done by then.
        is_small = self._fit_cost(np.ones(len(self._terms), dtype=bool)) < _SMALL_FIT
        self._wait, self._next_wait = _HEAD_START * is_small, _FIRST_WAIT

    def _expand_tall(
        self, node: Node, obstacle: int | None, widths: Ints, fewest: Ints
    ) -> list[Node] | Run:
        size = np.count_nonzero(node.fixed)
        is_shallow = not (node.bounds < self.goal.pool.limits)[size + 2 :].any()
        if is_shallow or not can_run(self._design, node):
            return super()._expand_tall(node, obstacle, widths, fewest)
        inflation = self._inflation(node)
        if inflation.max() > _MAX_KERNEL_INFLATION:
            worst = np.where(node.free, inflation, 0)
            obstacle = int(worst.argmax()) if worst.max() > _MAX_KERNEL_INFLATION else None
            return super()._expand_tall(node, obstacle, widths, fewest)
        children = self._prune_by_parabolas(node, fewest)
        if children is not None:
            return children
        self._ranks.move_to(node.fixed)
        return GlmRun(
            self._design, self.goal, node, self._ranks.n_coefs, self._least_widths(widths)
        )

    def _resume(self, run: Run, budget: int) -> None:
        assert isinstance(run, GlmRun)
        status, work = run.advance(budget, self._offer_survivor)
        self._work += work
        self._wait -= work
        wants_minorant = self._is_worth_a_minorant(run.node) and run.work > self._cost(run.node)
        if status == TOO_DEEP or (status == PAUSED and wants_minorant):
            self.stack += run.open_nodes()
        elif status == PAUSED:
            self.stack.append(run)

    def _offer_survivor(self, terms: Mask, node: Node) -> int:
        """Fit and offer a model that no bound has ruled out, and return the work."""
        model = self._small
        model.move_to(terms)
        self._ranks.move_to(node.fixed)
        n_added = np.count_nonzero(terms & ~node.fixed)
        if not self._terms.are_plain or model.n_coefs >= self._ranks.n_coefs + n_added:
            self._offer(model, terms, node)
        return _WORK_PER_OFFER + 8 * self._fit_cost(terms)

    def _inflation(self, node: Node) -> Floats:
        """Return each term's highest variance inflation in the node's largest model."""
        inflation, state = np.zeros(len(self._terms)), self._ranks.state
        if self._squares.reduced.gram is None:
            self._ranks.move_to(node.fixed | node.free)
            np.maximum.at(inflation, self._terms.term_of_column, state.norm * state.active)
            self._ranks.move_to(node.fixed)
        return inflation

    def _fit_cost(self, terms: Mask) -> int:
        n_columns = int(self._terms.widths[terms].sum())
        return len(self._design.rows) * (n_columns * (n_columns + 25) // 80 + 3)

    def _cost(self, node: Node) -> int:
        return _WORK_PER_MINORANT + _FITS_PER_MINORANT * self._fit_cost(node.fixed | node.free)

    def _is_worth_a_minorant(self, node: Node) -> bool:
        return self._wait <= 0 and int(node.free.sum()) >= _FEWEST_FREE

    def _prune_by_parabolas(self, node: Node, fewest: Ints) -> list[Node] | None:
        """Return what is left of a node, or None if parabolas do not help."""
        minorants = self._minorants
        while minorants and not minorants[-1].covers(node):
            minorants.pop()
        if minorants and self._settle(minorants[-1], node):
            return []
        if not self._is_worth_a_minorant(node):
            return None
        self._work += self._cost(node)
        minorant = self._make_minorant(node, fewest)
        if not self._is_live(node) or (minorant and self._settle(minorant, node)):
            return []
        if minorant is None:
            self._wait, self._next_wait = self._next_wait * self._cost(node), 2 * self._next_wait
            return None
        minorants.append(minorant)
        if self._close_small_sizes(minorant, node):
            return [node]
        return self._fix_the_strongest(minorant, node)

    def _make_minorant(self, node: Node, fewest: Ints) -> Minorant | None:
        design, goal = self._design, self.goal
        ceilings = goal.ceilings(node.bounds, self._squares.rank + 1)
        n_added = np.arange(len(ceilings)) - np.count_nonzero(node.fixed)
        by_size = np.where(n_added > 0, ceilings[np.arange(len(ceilings)), fewest], -np.inf)
        best = goal.winner or goal.leader(int(by_size.argmax()))
        if best is None or by_size.max() == np.inf:
            return None
        self._large.move_to(node.fixed | node.free)
        full = self._large.fit
        if full.solution.outcome != Outcome.CONVERGED:
            return None
        if self._large.bounds_subsets:
            self._raise_bounds(node, goal.loss(self._large.deviance), fewest)
        eta, room = full.solution.eta, by_size.max() - full.solution.deviance
        share = _LEAST_SHARES[self._fit_cost(node.fixed | node.free) < _CHEAP_FIT]
        with np.errstate(all="ignore"):  # a box that overflows has no curvature
            reach = find_reach(as_array(full.matrix), design.loss, eta, max(room, 0), share)
            if reach is None or not self._is_live(node):
                return None
            # Parabolas are best near where they touch, so they touch at the best model.
            self._small.move_to(node.fixed | (node.free & best.model))
            scope = node._replace(bounds=node.bounds.copy())
            return Minorant.touching(design, scope, self._small.fit, eta - reach, eta + reach)

    def _close_small_sizes(self, minorant: Minorant, node: Node) -> bool:
        """Settle sizes well below the best model's. That leaves less room, and so a smaller box."""
        best, live = self.goal.winner, (node.bounds < self.goal.pool.limits).nonzero()[0]
        if best is None or not len(live):
            return False
        is_small, n_below = np.zeros(len(node.bounds), dtype=bool), 0
        while best.size - n_below >= live[0] + _FEWEST_CLOSED:
            is_small[:] = np.arange(len(is_small)) < best.size - n_below
            if self._settle(
                minorant, node._replace(bounds=np.where(is_small, node.bounds, np.inf))
            ):
                node.bounds[is_small] = np.inf
                return True
            n_below = 2 * n_below + 2
        return False

    def _fix_the_strongest(self, minorant: Minorant, node: Node) -> list[Node]:
        """Split off the strongest terms one by one. Fixing them tightens the next parabolas."""
        moves, costs = node.free.nonzero()[0], minorant.drop_costs(node)
        best = self.goal.winner
        n_strong = max(np.count_nonzero(node.free & best.model), 1) if best else 1
        left = []
        for term in moves[np.argsort(-costs)[:n_strong]]:
            if node.free[term]:
                without, node = self._split(node, int(term))
                if not self._settle(minorant, without):
                    left.append(without)
        return [*left, node]

    def _settle(self, minorant: Minorant, node: Node) -> bool:
        """Check the survivors of a node, and return True, unless they are too many."""
        if not self._is_live(node):
            return True
        budget = self._cost(node)
        each = _WORK_PER_SURVIVOR + 2 * self._fit_cost(minorant.touched)
        survivors, work = minorant.survivors(node, self.goal, 2 * budget // each, budget // 3)
        self._work += work
        if survivors is not None and len(survivors):
            self._check(survivors, minorant.coef, node)
        return survivors is not None

    def _check(self, models: Mask, start: Floats, node: Node) -> None:
        """Rule models out by their own Newton steps, or else offer them."""
        design, terms, loss = self._design, self._terms, self._design.loss.canonical
        assert loss is not None
        skip = int(design.has_intercept)
        are_in = models[:, terms.term_of_column] & design.scaling.varies[:-1]
        used = np.flatnonzero(are_in.any(axis=0))
        matrix, loss = design.columns.matrix(used), loss.writable()
        are_in = np.hstack([np.ones((len(models), skip), dtype=bool), are_in[:, used]])
        start = loss.sign * start[np.append(np.full(skip, -1), used)]
        workspace = make_workspace(are_in.sum(axis=1).max(), matrix.shape[1])
        limits: Floats = np.empty(0)
        for model, is_in in zip(models, are_in, strict=True):
            if not np.array_equal(limits, self.goal.pool.limits):
                limits = self.goal.pool.limits.copy()
                ceilings = self.goal.ceilings(node.bounds, self._squares.rank + 1)
            columns = is_in.nonzero()[0]
            n_coefs = len(columns) - skip
            if self._squares.has_dependence:
                self._ranks.move_to(model)
                n_coefs = self._ranks.n_coefs
            ceiling = float(ceilings[np.count_nonzero(model), n_coefs])
            if ceiling > 0:
                descend(
                    matrix,
                    loss,
                    columns,
                    start[columns],
                    workspace,
                    Stop(ceiling, 1e-9 * ceiling, 1e9, 0.0),
                )
                if workspace.sums[LOWER] < ceiling:
                    self._work += self._offer_survivor(model, node)
        self._work += int(workspace.sums[WORK]) + _WORK_PER_SURVIVOR * len(models)
