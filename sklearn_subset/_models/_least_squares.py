"""A least-squares fit that moves between models by updates, and never refits a candidate."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from .._data._reduction import Reduced
from .._data._tables import densify
from .._heartbeat import beat
from .._jit import writable
from .._limits import check_workspace
from .._problem._squares import Squares
from .._tolerances import MAX_INFLATION_WITH_ALIASES, STALE
from .._typing import Floats, Ints, Mask, Matrix
from . import _updates
from ._blocks import are_disjoint, enter_block, explained_by, gain_of_dummies, split_off_clear_span
from ._fits import Coefficients, Fits, Outcome
from ._mending import mend_coefficients
from ._model import Outlook, Trial, Uncertainty, toggled
from ._updates import (
    MANY_COLUMNS,
    N_COUNTS,
    N_RECORDED,
    N_SUMS,
    RANK,
    RSS,
    Record,
    Source,
    State,
    TermWalk,
    Walk,
)

# The values that a kernel may touch before it returns to let Ctrl-C through.
_WORK_PER_CALL = 100_000_000
# A workspace up to this size is allocated whole; a larger one grows with the model.
_SMALL_WORKSPACE = 2**21
_NO_FLOATS, _NO_INTS, _NO_MATRIX = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))
_BLOCK_WIDTH = 256
_MANY_FITS = 8
_CONVERGED = int(Outcome.CONVERGED)
SMALLER_PATH = "Lower max_features or n_features_to_select."


class LeastSquares:
    """The `Model` for least squares. It starts with the forced terms."""

    has_updates = True
    is_certified = True
    has_failed = False

    def __init__(self, squares: Squares) -> None:
        self.squares, self.floor = squares, squares.floor
        self._unrecorded = make_record(1, 0)
        self._are_dummies: dict[bytes, bool] = {}  # by the columns of each wide term
        self._start_on(_make_source(squares.reduced))
        self.move_to(squares.terms.forced)

    def _start_on(self, source: Source) -> None:
        self.source = source
        n_columns, n_rows = len(self.source.xy), len(self.source.response)
        self._width = n_columns + n_rows + 1
        capacity = min(self.source.max_rank, max(_SMALL_WORKSPACE // self._width, 16))
        self.state = State(
            rows=np.empty((capacity, n_columns)),
            basis=np.empty((capacity, n_rows)),
            projection=np.empty((self.source.max_rank, 1)),
            residual=np.empty(n_rows),
            active=np.zeros(n_columns, dtype=bool),
            value=np.empty(n_columns),
            norm=np.empty(n_columns),
            peak_norm=np.empty(n_columns),
            weights=np.empty(self.source.max_rank),
            column=np.empty(n_rows),
            product=np.empty(self._width),
            counts=np.zeros(N_COUNTS, dtype=np.int64),
            sums=np.zeros(N_SUMS),
        )

    @property
    def work_per_move(self) -> int:
        data_size = self.source.dense.size + len(self.source.data)
        return (len(self.state.rows) + 1) * self._width + data_size

    @property
    def bounds_subsets(self) -> bool:
        """A column that was skipped may differ from the others by enough to matter to a subset."""
        if self.source.gram.size or not self.aliased().any():
            return True
        return self.state.norm[self.state.active].max(initial=0) <= MAX_INFLATION_WITH_ALIASES

    def move_to(self, terms: Mask) -> None:
        self.enter_only(self._columns_of(terms))
        self.terms = terms

    def enter_only(self, columns: Mask) -> None:
        self._visit(columns[None], self._unrecorded)

    def estimate_gains(self, moves: Ints) -> None:
        """Exact outlooks cost no more."""

    def outlook(self, moves: Ints) -> Outlook:
        terms, state = self.squares.terms, self.state
        columns = moves if terms.are_columns else terms.starts[moves]
        leaving = self.terms[moves]
        norm = state.norm[columns]
        counts = (norm > self.source.tolerance) & (leaving | (self.n_coefs < self.source.max_rank))
        change = np.where(counts, state.value[columns] ** 2 / (norm + ~counts), 0)
        rank_change = counts.astype(np.int64)
        if not self.source.gram.size and leaving.any() and (aliased := self.aliased()).any():
            replaceable = leaving & (~state.active | self.replaceable(aliased))[columns]
            change[replaceable], rank_change[replaceable] = 0, 0
        if not terms.are_columns:
            for i in np.flatnonzero(terms.widths[moves] != 1):
                beat()
                look = self._look_at_exit if leaving[i] else self._look_at_entry
                change[i], rank_change[i] = look(np.r_[terms.span(moves[i])])
        sign = np.where(leaving, 1, -1)
        rss = np.maximum(state.sums[RSS] + sign * change, 0)
        n_coefs = self.n_coefs - sign * rank_change
        if not self.source.gram.size:
            is_spent = self.squares.is_saturated & (n_coefs == self.source.max_rank)
            for i in np.flatnonzero((rss < STALE * state.sums[RSS]) & ~is_spent):
                rss[i] = self._rss_after_entry(np.r_[terms.span(moves[i])])
            rss[is_spent] = 0
        return Outlook(rss * self.squares.rss_unit, n_coefs)

    def try_move(self, move: int) -> Trial:
        terms = self.terms
        self.move_to(toggled(terms, move))
        deviance = self.deviance
        self.move_to(terms)
        return Trial(deviance, True)

    def drop_costs(self, moves: Ints) -> Floats:
        return self.outlook(moves).deviance - self.deviance

    def fit_all(self, models: Mask) -> Fits:
        targets = self._columns_of(models)
        counts = np.minimum(targets.sum(axis=1), self.source.max_rank)
        record = make_record(len(models), int(counts.sum()))
        if self._uses_few_columns(targets):
            copy.copy(self).visit_narrowly(targets, record)
        else:
            self._visit(targets, record)
            self.terms = models[-1]
        return self.read(record, models)

    def visit_narrowly(self, targets: Mask, record: Record) -> None:
        """Record some fits on a copy of just their columns. The model is then good for no more."""
        used = np.flatnonzero(targets.any(axis=0))
        self._start_on(_make_source(self.squares.reduced, used))
        self._visit(targets[:, used], record)
        entered = record.columns[: record.starts[-1]]
        entered[:] = used[entered]

    def walk(
        self, forward: bool, end: int, held: Mask, *, keep_coefs: bool, needed: int = 0
    ) -> tuple[Mask, Record]:
        """Take the best single-column move up to size `end`. Return the models, this one first.

        From size `needed` on, a forward walk ends at an exact fit.
        """
        rank, size = self.n_coefs, int(np.count_nonzero(self.terms))
        n_moves = max(min(end - size, self.source.max_rank - rank) if forward else size - end, 0)
        if forward:
            self.reserve(rank + n_moves)
        n_entries = (n_moves + 1) * (2 * rank + n_moves) // 2 if keep_coefs else 0
        record, moves = make_record(n_moves + 1, n_entries), np.empty(n_moves, dtype=np.int64)
        floor = float(self.floor / self.squares.rss_unit)
        self.run(_updates.walk, Walk(~held, forward, floor, int(needed - size), moves), record)
        return self._visited(moves), record

    @property
    def can_walk_terms(self) -> bool:
        terms = self.squares.terms
        is_simple = not terms.have_hierarchy and terms.widths.max() <= MANY_COLUMNS
        return is_simple and bool(self.source.gram.size)

    def walk_terms(
        self, forward: bool, end: int, held: Mask, prices: tuple[Floats, Floats]
    ) -> Fits:
        """Take the move of the least price, scale * RSS + shift, up to size `end`."""
        terms, size = self.squares.terms, int(np.count_nonzero(self.terms))
        n_moves = max(end - size if forward else size - end, 0)
        most = self.n_coefs + int(np.sort(terms.widths)[::-1][:n_moves].sum()) * forward
        self.reserve(min(most, self.source.max_rank))
        plan = TermWalk(
            starts=terms.starts,
            movable=~held & (self.terms != forward),
            forward=forward,
            scale=prices[0],
            shift=prices[1] / self.squares.rss_unit,
            moves=np.empty(n_moves, dtype=np.int64),
            block=np.empty((terms.widths.max() + 1,) * 2),
        )
        record = make_record(n_moves + 1, (n_moves + 1) * most)
        self.run(_updates.walk_terms, plan, record)
        return self.read(record, self._visited(plan.moves))

    def run(
        self,
        kernel: Callable[..., bool],
        *arguments: object,
        assist: Callable[[], None] | None = None,
    ) -> None:
        """Call a resumable kernel until it is done. At each pause it gets rows, and any help."""
        self.state.counts[N_RECORDED] = 0
        while not kernel(
            self.source, self.state, *arguments, _WORK_PER_CALL // self.work_per_move + 1
        ):
            beat()
            if assist is not None:
                assist()
            if self.state.counts[RANK] == len(self.state.rows):
                self.reserve(min(2 * len(self.state.rows), self.source.max_rank))
        self.n_coefs = int(self.state.counts[RANK])
        self.deviance = float(self.state.sums[RSS]) * self.squares.rss_unit

    def reserve(self, n_coefs: int) -> None:
        state = self.state
        if n_coefs > len(state.rows):
            check_workspace(n_coefs * self._width, f"A path to {n_coefs:,} columns", SMALLER_PATH)
            rank = state.counts[RANK]
            rows, basis = (np.empty((n_coefs, old.shape[1])) for old in (state.rows, state.basis))
            rows[:rank], basis[:rank] = state.rows[:rank], state.basis[:rank]
            self.state = state._replace(rows=rows, basis=basis)

    def read(self, record: Record, models: Mask) -> Fits:
        counts = record.starts[1 : len(models) + 1] - record.starts[: len(models)]
        if not self.source.gram.size:
            mend_coefficients(self.squares.reduced, record, len(models))
        coefs = self.in_user_units(counts, record.columns, record.coefs)
        deviance = record.rss[: len(models)] * self.squares.rss_unit
        return Fits(models, coefs, deviance, counts, np.full(len(models), _CONVERGED))

    def in_user_units(self, counts: Ints, columns: Ints, values: Floats) -> Coefficients:
        n_entries, scaling = counts.sum(), self.squares.reduced.scaling
        used, dense, _ = Coefficients.from_packed(counts, columns[:n_entries], values[:n_entries])
        dense *= scaling.length[-1] / scaling.length[used]
        return Coefficients(used, dense, scaling.centre[-1] - dense @ scaling.centre[used])

    def uncertainty(self) -> Uncertainty:
        squares, scaling = self.squares, self.squares.reduced.scaling
        columns = self.state.active.nonzero()[0]
        root = self.loadings(columns) / scaling.length[columns]
        if squares.fit_intercept:
            root = np.concatenate([root @ -scaling.centre[columns, None], root], axis=1)
        covariance = root.T @ root
        if squares.fit_intercept:
            covariance[0, 0] += 1 / scaling.total_weight
        residual_df = squares.n_obs - len(covariance)
        dispersion = self.deviance / residual_df if residual_df > 0 else np.nan
        diverging = np.zeros(len(covariance), dtype=bool)
        return Uncertainty(columns, covariance, dispersion, diverging)

    def changes_in_prediction(self, columns: Ints, X: Matrix) -> Floats:
        """Return how each column's move, on its own, would change the predictions for rows X."""
        state, scaling = self.state, self.squares.reduced.scaling

        def standardised(which: Ints) -> Floats:
            return (densify(X[:, which]) - scaling.centre[which]) * scaling.factor[which]

        inside = state.active.nonzero()[0]
        basis = standardised(inside) @ self.loadings(inside).T
        changes = standardised(columns) * ~state.active[columns] - basis @ self.loadings(columns)
        norm = np.where(state.norm[columns] > self.source.tolerance, state.norm[columns], np.inf)
        return changes * (state.value[columns] / norm * scaling.length[-1])

    def loadings(self, columns: Ints | Mask | slice) -> Floats:
        """Return T' for columns in the model, and Q'Z for those outside it."""
        return self.state.rows[: self.n_coefs, columns]

    def residual_gram(self, columns: Ints) -> Floats:
        """Return the cross-products of some outside columns after regressing out the model."""
        if self.source.gram.size:
            loadings = self.loadings(columns)
            return self.source.gram[columns[:, None], columns] - loadings.T @ loadings
        residuals = self._residuals(columns)
        return residuals.T @ residuals

    def replaceable(self, dependent: Mask) -> Mask:
        """Mark the model's columns that one of these dependent columns could stand in for."""
        shares = self.loadings(slice(None)).T @ self.loadings(dependent)
        return self.state.active & (
            (shares**2).max(axis=1) > self.source.tolerance * self.state.norm
        )

    def _uses_few_columns(self, targets: Mask) -> bool:
        """Whether narrowing pays. Without `gram`, each entry passes over all of X."""
        if self.source.gram.size or len(targets) < _MANY_FITS:
            return False
        return 0 < 4 * int(np.count_nonzero(targets.any(axis=0))) < targets.shape[1]

    def _residuals(self, columns: Ints) -> Floats:
        basis = self.state.basis[: self.n_coefs]
        block = self.squares.reduced.dense_columns(columns) - basis.T @ self.loadings(columns)
        return block - basis.T @ (basis @ block)

    def _look_at_entry(self, columns: Ints) -> tuple[float, int]:
        columns = columns[self.state.norm[columns] > self.source.tolerance]
        if self.source.gram.size and len(columns) > MANY_COLUMNS + 2 * self.n_coefs:
            scaling, key = self.squares.reduced.scaling, columns.tobytes()
            means = (scaling.centre * scaling.factor)[columns] * np.sqrt(scaling.total_weight)
            if key not in self._are_dummies:
                self._are_dummies[key] = are_disjoint(self.source, columns, means)
            if self._are_dummies[key]:
                return gain_of_dummies(self.state, columns, means), len(columns)
        if self.source.gram.size:
            products = self.state.value[columns]
            gain = products @ np.linalg.solve(self.residual_gram(columns), products)
            return float(gain), len(columns)
        span = self._new_directions(columns)
        return np.sum((self.state.residual @ span) ** 2), span.shape[1]

    def _rss_after_entry(self, columns: Ints) -> float:
        """Find it from the residuals, where subtracting the gain would leave no digits."""
        span = self._new_directions(columns)
        return float(np.sum((self.state.residual - span @ (self.state.residual @ span)) ** 2))

    def _new_directions(self, columns: Ints) -> Floats:
        return self._span(self._residuals(columns))[:, : self.source.max_rank - self.n_coefs]

    def _look_at_exit(self, columns: Ints) -> tuple[float, int]:
        leaving = columns[self.state.active[columns]]
        if self.source.gram.size and len(leaving) > MANY_COLUMNS + self.n_coefs // 3:
            staying = np.setdiff1d(self.state.active.nonzero()[0], leaving)
            rss = self.source.varies[-1] - explained_by(self.source, staying)
            return max(rss - self.state.sums[RSS], 0), len(leaving)
        freed = np.linalg.qr(self.loadings(leaving))[0]
        lost = self.state.projection[: self.n_coefs, 0] @ freed
        # Other terms' dependent columns step in for as much of it as they can.
        others = self.aliased()
        others[columns] = False
        regained = self._span(freed.T @ self.loadings(others))
        lost -= regained @ (lost @ regained)
        return lost @ lost, freed.shape[1] - regained.shape[1]

    def _span(self, block: Floats) -> Floats:
        if not block.size:
            return block[:, :0]
        if block.shape[1] > MANY_COLUMNS:
            clear, rest = split_off_clear_span(block)
            beat()
            return np.hstack([clear, self._singular_span(rest)])
        return self._singular_span(block)

    def _singular_span(self, block: Floats) -> Floats:
        basis, lengths, _ = np.linalg.svd(block, full_matrices=False)
        return basis[:, lengths**2 > self.source.tolerance]

    def aliased(self) -> Mask:
        """Mark the model's columns that depend on its others, and so have no coefficient."""
        return self._columns_of(self.terms) & ~self.state.active & self.source.varies[:-1]

    def _visited(self, moves: Ints) -> Mask:
        """Return the models of the walk that has just run, and take its last as the current one."""
        n_models = self.state.counts[N_RECORDED]
        steps, moved_after = np.arange(n_models), np.full(len(self.terms), n_models)
        moved_after[moves[: n_models - 1]] = steps[:-1]
        models = steps[:, None] > moved_after
        models ^= self.terms
        self.terms = models[-1]
        return models

    def _visit(self, targets: Mask, record: Record) -> None:
        assist = partial(self._enter_in_blocks, targets) if self.source.gram.size else None
        self.run(_updates.visit, np.ascontiguousarray(targets), record, assist=assist)

    def _enter_in_blocks(self, targets: Mask) -> None:
        """Finish the entries at which a visit has paused, if they are many."""
        state = self.state
        target = targets[state.counts[N_RECORDED]]
        entering = (target & ~state.active & self.source.varies[:-1]).nonzero()[0]
        if len(entering) > MANY_COLUMNS:
            self.reserve(int(state.counts[RANK]) + len(entering))
            for start in range(0, len(entering), _BLOCK_WIDTH):
                enter_block(self.source, self.state, entering[start : start + _BLOCK_WIDTH])
                beat()

    def _columns_of(self, models: Mask) -> Mask:
        terms = self.squares.terms
        return models if terms.are_columns else models[..., terms.term_of_column]


def make_record(n_fits: int, n_entries: int) -> Record:
    check_workspace(2 * n_entries, f"A path of {n_fits:,} models", SMALLER_PATH)
    return Record(
        np.zeros(n_fits + 1, dtype=np.int64),
        np.empty(n_entries, dtype=np.int64),
        np.empty(n_entries),
        np.empty(n_fits),
    )


def _make_source(reduced: Reduced, columns: Ints | None = None) -> Source:
    """Only rows, and not `gram`, can be narrowed to some `columns`."""
    rows, xy, varies = reduced.rows, reduced.xy, reduced.scaling.varies
    if columns is not None:
        rows = rows[:, columns] if sparse.issparse(rows) else rows.take(columns, axis=1)
        xy, varies = xy[columns], varies[np.append(columns, -1)]
    is_sparse = sparse.issparse(rows)
    return Source(
        gram=_NO_MATRIX if reduced.gram is None else writable(reduced.gram),
        dense=_NO_MATRIX if rows is None or is_sparse else writable(rows),
        data=writable(rows.data) if is_sparse else _NO_FLOATS,
        indices=writable(rows.indices.astype(np.int64, copy=False)) if is_sparse else _NO_INTS,
        indptr=writable(rows.indptr.astype(np.int64, copy=False)) if is_sparse else _NO_INTS,
        unit_constant=_NO_FLOATS
        if reduced.unit_constant is None
        else writable(reduced.unit_constant),
        response=_NO_FLOATS if reduced.response is None else writable(reduced.response),
        xy=writable(xy),
        varies=writable(varies),
        tolerance=float(reduced.tolerance),
        max_rank=int(reduced.max_rank),
    )
