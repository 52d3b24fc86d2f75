"""Handing a node of the general tree to the kernel for canonical losses."""

from collections.abc import Callable

import numpy as np

from ..._limits import MAX_WORKSPACE
from ..._models._compiled_newton import WORK, make_workspace
from ..._problem._design import Design
from ..._typing import Floats, Ints, Mask
from . import _glm_branching as kernel
from ._branching import FIXED, FREE
from ._goal import Goal
from ._node import Node

MAX_GLM_COLUMNS = 500
_STACK_VALUES = 2**24


def can_run(design: Design, node: Node) -> bool:
    n_columns = int(design.terms.widths[node.fixed | node.free].sum())
    return n_columns <= MAX_GLM_COLUMNS and 4 * n_columns * len(design.rows) <= MAX_WORKSPACE


class GlmRun:
    """A subtree that the kernel is working through."""

    def __init__(self, design: Design, goal: Goal, node: Node, n_coefs: int, widths: Ints) -> None:
        """`n_coefs` is that of the fixed terms, and `widths` the fewest that each free one adds."""
        self.goal, self.node, self.free, self.work = goal, node, node.free.nonzero()[0], 0
        terms, usable = design.terms, design.scaling.varies[:-1]
        fixed, free = ((part[terms.term_of_column] & usable).nonzero()[0] for part in node[:2])
        matrix = design.columns.matrix(np.append(fixed, free))
        starts = terms.term_of_column[free].searchsorted(np.append(self.free, len(terms)))
        needs_rank = design.squares.has_dependence and not terms.are_plain
        loss, size = design.loss.canonical, len(matrix)
        assert loss is not None
        self.problem = kernel.Subproblem(
            matrix=np.require(matrix, requirements=["C", "W"]),
            loss=loss.writable(),
            starts=starts + size - len(free),
            least_widths=widths.astype(np.int64),
            needs=terms.needs_among(self.free) if terms.have_hierarchy else np.empty((0, 0), bool),
            gram=matrix @ matrix.T if needs_rank else np.empty((0, 0)),
            n_intercepts=int(design.has_intercept),
            ceilings=np.empty(
                (len(node.bounds), min(size + len(self.free), design.squares.rank) + 1)
            ),
        )
        depth = max(min(len(self.free) + 1, _STACK_VALUES // size**2), 4)
        self.stack = stack = kernel.Stack(
            fates=np.full((depth, len(self.free)), FREE),
            counts=np.empty((depth, kernel.N_COUNTS), dtype=np.int64),
            sums=np.zeros((depth, kernel.N_SUMS)),
            coefs=np.zeros((depth, kernel.N_MODELS, size)),
            inverses=np.zeros((depth, size, size)),
            level=np.zeros(1, dtype=np.int64),
            columns=np.empty(size, dtype=np.int64),
            packed=np.empty(size),
        )
        stack.counts[0] = np.count_nonzero(node.fixed), n_coefs, True, kernel.OLDEST
        stack.coefs[0, :, : int(design.has_intercept)] = loss.sign * design.null_intercept
        self._workspace = make_workspace(*matrix.shape)
        self._limits: Floats = np.empty(0)

    def advance(self, budget: int, offer: Callable[[Mask, Node], int]) -> tuple[int, int]:
        """Return the kernel's status and the work done. `offer` returns its own work."""
        work = 0
        while True:
            if not np.array_equal(self._limits, self.goal.pool.limits):
                self._limits, ceilings = self.goal.pool.limits.copy(), self.problem.ceilings
                ceilings[:] = self.goal.ceilings(self.node.bounds, ceilings.shape[1])
            status = kernel.search(self.problem, self.stack, self._workspace, float(budget - work))
            work += int(self._workspace.sums[WORK])
            if status != kernel.FOUND:
                self.work += work
                return status, work
            work += offer(self._terms(self.stack.level[0], FIXED) | self.node.fixed, self.node)

    def open_nodes(self) -> list[Node]:
        goal, stack, nodes = self.goal, self.stack, []
        for level in range(stack.level[0] + 1):
            size, n_coefs, is_checked, _ = stack.counts[level]
            n_more = np.arange(len(self.node.bounds)) - size
            fewest = n_coefs + n_more.clip(0) * self.problem.least_widths.min()
            fewest = fewest.clip(max=self.problem.ceilings.shape[1] - 1)
            prices: Floats = goal.prices(goal.loss(stack.sums[level, kernel.BOUND]), fewest)
            bounds = np.where(n_more < is_checked, np.inf, np.fmax(self.node.bounds, prices))
            fixed = self._terms(level, FIXED) | self.node.fixed
            nodes.append(Node(fixed, self._terms(level, FREE), bounds))
        return nodes

    def _terms(self, level: int, fate: int) -> Mask:
        terms = np.zeros_like(self.node.fixed)
        terms[self.free] = self.stack.fates[level] == fate
        return terms
