"""Handing a node of the general tree to the fast kernel, and taking its open nodes back."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._data._terms import Terms
from ..._models._least_squares import LeastSquares
from ..._problem._squares import Squares
from ..._tolerances import MAX_KERNEL_MAGNIFICATION, MIN_VOLUME
from ..._typing import Floats, Ints
from . import _branching as kernel
from ._branching import Pool, Stack, Subproblem
from ._node import Node
from ._simd import padded_stacks

MAX_KERNEL_COLUMNS = 1500
# Without H there are no bounds, so the kernel only enumerates, and only this many more terms.
_MAX_ENUMERATED = 4
_CHEAP_ENUMERATION = 1e7
_STACK_VALUES = 2**25


class Declined(NamedTuple):
    """The kernel cannot take a node."""

    obstacle: int | None = None  # the term to branch on first, if any stands in the way


class _FixedFit(NamedTuple):
    """The fit of a node's fixed terms. What it leaves of each free column is scaled to length 1."""

    gram: Floats
    xy: Floats
    rss: float
    n_coefs: int


class _FullFit(NamedTuple):
    """The fit with those free columns too."""

    root: Floats  # root' root is the inverse of their `gram`
    coefs: Floats
    rss: float


class KernelRun:
    """A subtree that the kernel is working through."""

    def __init__(self, problem: Subproblem, stack: Stack) -> None:
        self.problem, self.stack = problem, stack

    def advance(self, pool: Pool, budget: int) -> tuple[int, int]:
        """Return the kernel's status, and the work that it did."""
        status = kernel.search(self.problem, self.stack, pool, budget)
        return status, int(self.stack.cursor[kernel.WORK])

    @property
    def is_finished(self) -> bool:
        return bool(self.stack.cursor[kernel.LEVEL] < 0)

    @property
    def culprit(self) -> int | None:
        """The term at which the kernel is stuck."""
        column = self.stack.cursor[kernel.CULPRIT]
        return None if column == kernel.NO_COLUMN else int(self.problem.term[column])

    def open_nodes(self) -> list[Node]:
        nodes = []
        for level in range(self.stack.cursor[kernel.LEVEL] + 1):
            fixed, free = self.problem.fixed.copy(), np.zeros_like(self.problem.fixed)
            fixed[self.problem.term[self.stack.fates[level] == kernel.FIXED]] = True
            free[self.problem.term[self.stack.fates[level] == kernel.FREE]] = True
            bounds = self.stack.bounds[level].copy()
            bounds[: np.count_nonzero(fixed)] = np.inf
            nodes.append(Node(fixed, free, bounds))
        return nodes


class Launcher:
    """Decides whether the kernel can take a node and, if not, which term stands in the way."""

    def __init__(self, small: LeastSquares, large: LeastSquares) -> None:
        self.small, self.large, self.terms = small, large, small.squares.terms
        terms = self.terms
        # A column that depends on the rest of its term, or on its parents, never adds anything.
        self._usable = np.ones(len(terms.columns), dtype=bool)
        if small.squares.reduced.gram is None:
            for term in np.flatnonzero(terms.widths > 1):
                small.move_to(terms.needed_by(terms.only(term)))
                small.move_to(terms.with_parents(terms.only(term)))
                self._usable[terms.span(term)] = small.state.active[terms.span(term)]

    def launch(self, node: Node, n_more: int, is_wide: bool) -> KernelRun | Declined:
        """Start on a node that may add `n_more` terms. `small` must be at its fixed ones."""
        terms, small, large = self.terms, self.small, self.large
        is_free = node.free[terms.term_of_column] & self._usable
        columns = (is_free & (small.state.norm > small.source.tolerance)).nonzero()[0]
        owners = terms.term_of_column[columns]
        if len(columns) > MAX_KERNEL_COLUMNS:
            return Declined()
        if not terms.are_plain:
            hollow = node.free & ~terms.only(owners)
            if hollow.any():
                return Declined(int(hollow.argmax()))

        obstacle = None
        if not is_wide:
            target = small.state.active.copy()
            target[columns] = True
            large.enter_only(target)
            dependent = target & ~large.state.active
            if dependent.any():
                is_culprit = dependent if dependent[columns].any() else large.replaceable(dependent)
                obstacle = int(owners[is_culprit[columns].argmax()])
            else:
                inflation = large.state.norm[columns] * small.state.norm[columns]
                explained = small.deviance / max(large.deviance, large.floor)
                if _is_accurate(inflation, explained):
                    return self._start(node, n_more, columns, has_inverse=True)
                if inflation.max() > explained:
                    obstacle = int(owners[inflation.argmax()])
        is_cheap = obstacle is not None and math.comb(len(columns), n_more) < _CHEAP_ENUMERATION
        if n_more > _MAX_ENUMERATED or not (is_wide or is_cheap):
            return Declined(obstacle)
        run = self._start(node, n_more, columns, has_inverse=False)
        are_twins = np.abs(np.tril(run.stack.grams[0], -1)).max(axis=1) > 1 - 100 * MIN_VOLUME
        return Declined(int(owners[are_twins.argmax()])) if are_twins.any() else run

    def _start(self, node: Node, n_more: int, columns: Ints, has_inverse: bool) -> KernelRun:
        small, large = self.small, self.large
        length, y_length = np.sqrt(small.state.norm[columns]), math.sqrt(small.squares.rss_unit)
        gram = small.residual_gram(columns) / (length * length[:, None])
        xy = small.state.value[columns] * (y_length / length)
        fixed, full = _FixedFit(gram, xy, small.deviance, small.n_coefs), None
        if has_inverse:
            coefs = large.state.value[columns] * (y_length * length)
            full = _FullFit(large.loadings(columns) * length, coefs, large.deviance)
        return _make_run(self.terms, self.terms.term_of_column[columns], node, n_more, fixed, full)


def start_on_every_column(squares: Squares, root: Node) -> KernelRun | None:
    """Start straight from the cross-products, if nothing is fixed and they are well conditioned."""
    gram, terms, total = squares.reduced.gram, squares.terms, squares.rss_unit
    is_regular = squares.rank == len(terms.columns) and squares.reduced.scaling.varies[-1]
    if gram is None or terms.n_forced or not is_regular or total <= squares.floor:
        return None
    factor = lapack.dpotrf(gram.T, lower=True)[0]
    inverse_factor = lapack.dtrtri(factor[:-1, :-1], lower=True)[0]
    y_length, rss = math.sqrt(total), total * squares.reduced.full_fit[1]
    fixed = _FixedFit(gram[:-1, :-1], gram[-1, :-1] * y_length, total, 0)
    full = _FullFit(inverse_factor, (factor[-1, :-1] * y_length) @ inverse_factor, rss)
    run = _make_run(terms, terms.term_of_column, root, len(root.bounds) - 1, fixed, full)
    inflation = run.stack.inverses[0].diagonal()
    return run if _is_accurate(inflation, total / max(rss, squares.floor)) else None


def _is_accurate(inflation: Floats, explained: float) -> bool:
    return bool(inflation.max() * explained <= MAX_KERNEL_MAGNIFICATION)


def _make_run(
    terms: Terms, owners: Ints, node: Node, n_more: int, fixed: _FixedFit, full: _FullFit | None
) -> KernelRun:
    """Set the kernel's root. `owners` has the term of each of its free columns."""
    m, has_inverse = len(owners), full is not None
    stack = _make_stack(node, m, n_more, has_inverse)
    vectors, counts, sums = stack.vectors[0, :, :m], stack.counts[0], stack.sums[0]
    stack.grams[0, :, :m], stack.bounds[0] = fixed.gram, node.bounds
    vectors[kernel.XY] = vectors[kernel.GRADIENT] = fixed.xy
    counts[kernel.N_FREE], counts[kernel.N_FIXED] = m, fixed.n_coefs
    counts[kernel.SLOT] = np.count_nonzero(node.fixed)
    counts[kernel.FITTED_AT] = 2 * m  # so long ago that the root finds a D
    sums[kernel.RSS_FIXED], sums[kernel.VOLUME] = fixed.rss, 1.0
    if full is not None:
        stack.inverses[0, :, :m] = full.root.T @ full.root
        vectors[kernel.COEF], sums[kernel.RSS_ALL] = full.coefs, full.rss
    problem = Subproblem(
        term=owners,
        leader=np.arange(m) if terms.are_columns else owners.searchsorted(owners),
        has_ties=not terms.are_plain,
        needs=terms.needs_among(owners),
        fixed=node.fixed,
        rss=fixed.rss,
        has_inverse=has_inverse,
    )
    return KernelRun(problem, stack)


def _make_stack(node: Node, m: int, n_more: int, has_inverse: bool) -> Stack:
    depth = min(n_more + 1, max(_STACK_VALUES // (2 * m * m), 4))
    shapes = (depth + 1, m), (depth, m * has_inverse), (depth, kernel.N_VECTORS)
    grams, inverses, vectors, scratch = padded_stacks(m, *shapes, (1, kernel.N_SCRATCH))
    stack = Stack(
        grams=grams,
        inverses=inverses,
        vectors=vectors,
        columns=np.empty((depth, m), dtype=np.int64),
        fates=np.empty((depth, m), dtype=np.int64),
        counts=np.empty((depth, kernel.N_COUNTS), dtype=np.int64),
        sums=np.zeros((depth, kernel.N_SUMS)),
        bounds=np.empty((depth, len(node.bounds))),
        cursor=np.zeros(kernel.N_CURSORS, dtype=np.int64),
        scratch=scratch[0],
        model=np.empty(len(node.fixed), dtype=bool),
    )
    stack.columns[0], stack.fates[0] = np.arange(m), kernel.FREE
    stack.counts[:, kernel.INVERSE] = np.arange(depth)
    stack.cursor[kernel.CREDIT] = kernel.START_CREDIT
    return stack
