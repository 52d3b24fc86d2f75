"""Kernels that update a least-squares fit as columns enter and leave.

With Q an orthonormal basis of the model's columns Z_A, the state is one matrix with a row per
basis vector. For a column j outside the model it holds Q'z_j. For one inside it holds row j of the
T with Z_A T = Q. A column enters by adding a row, and leaves by a reflection that frees the last
one. doc/theory.rst derives the updates and the lasso's homotopy.

Each one that loops returns after `budget` moves, or when it needs more rows, and can be resumed.
"""

from typing import NamedTuple

import numpy as np

from .._jit import helper, kernel
from .._tolerances import EPS, LASSO_PRECISION, MAX_INFLATION, MOVE_TIE, ROUNDING, STALE
from .._typing import Floats, Ints, Mask
from ._vectors import add_multiple, dot

# The entries of State.counts: the rows in use, the exits since the fit was rebuilt, the fits kept.
RANK, AGE, N_RECORDED, N_COUNTS = range(4)
# The entries of State.sums: the RSS, its peak since `value` was refreshed, the highest variance
# inflation since the fit was rebuilt, and the lasso's level.
RSS, PEAK_RSS, PEAK_INFLATION, LEVEL, N_SUMS = range(5)
NO_COLUMN = -1
MANY_COLUMNS = 64  # more than this move faster as a block, given `gram`

_MAX_AGE = 200  # exits, after which a fit is rebuilt and not updated
_NOISE = (50 * EPS) ** 2  # a squared product with the residual that is below this is rounding


class Source(NamedTuple):
    """The reduced data: p columns and, without `gram`, n rows. What is not in use is empty."""

    gram: Floats  # (p + 1, p + 1), with y last
    dense: Floats  # (n, p)
    data: Floats  # with the next two, a CSC matrix of shape (n, p)
    indices: Ints
    indptr: Ints
    unit_constant: Floats  # (n,): what centring takes out of each sparse column
    response: Floats  # (n,)
    xy: Floats  # (p,)
    varies: Mask  # (p + 1,)
    tolerance: float
    max_rank: int


class State(NamedTuple):
    """A fit, with room for r basis vectors."""

    rows: Floats  # (r, p)
    basis: Floats  # (r, n): Q', kept only when there is no `gram`
    projection: Floats  # (max_rank, 1): Q'y
    residual: Floats  # (n,)
    active: Mask  # (p,)
    value: Floats  # (p,). In the model: the coefficient. Outside: the product with the residual.
    norm: Floats  # (p,). In the model: its variance factor. Outside: its squared residual length.
    peak_norm: Floats  # (p,): the most that `norm` has been since it was computed afresh
    weights: Floats  # (max_rank,), scratch
    column: Floats  # (n,), scratch
    product: Floats  # (p + n + 1,), scratch
    counts: Ints  # (N_COUNTS,)
    sums: Floats  # (N_SUMS,)


class Record(NamedTuple):
    """Fits packed one after another: fit i has the entries `starts[i]:starts[i + 1]`."""

    starts: Ints  # (n_fits + 1,)
    columns: Ints  # (n_entries,), or empty if the coefficients are not wanted
    coefs: Floats  # (n_entries,)
    rss: Floats  # (n_fits,)


class Walk(NamedTuple):
    movable: Mask  # (p,)
    forward: bool
    floor: float  # the RSS of an exact fit
    n_needed: int  # the moves to make even after an exact fit
    moves: Ints  # (n_moves,): filled in with the columns that moved


class TermWalk(NamedTuple):
    """A walk by terms of up to w columns, which needs `gram`."""

    starts: Ints  # (n_terms + 1,): term t has the columns from starts[t] to starts[t + 1]
    movable: Mask  # (n_terms,): cleared as they move
    forward: bool
    scale: Floats  # (max_rank + 1,): with `shift`, the price of a fit is RSS * scale + shift
    shift: Floats
    moves: Ints  # (n_moves,): filled in with the terms that moved
    block: Floats  # (w + 1, w + 1), scratch


class Homotopy(NamedTuple):
    levels: Floats  # (n_fits,): the falling penalties at which to record the fit
    penalty: Floats  # (p,): each column's weight in the penalty
    pull: Floats  # (p,). In the model: its penalty times its sign. Outside: 0.
    slope: Floats  # (p,): how fast `State.value` changes with the level
    shrunk: Floats  # (n_entries,): the lasso's coefficients, packed like Record.coefs
    excess: Floats  # (n_fits,): its RSS above the refit's, or NaN if it has a wrong sign
    first_knots: Floats  # (max_rank + 1, 2): the ends of the first stretch with so many columns


@helper
def combine(weights: Floats, rows: Floats, n_rows: int, out: Floats) -> None:
    """Set `out` to the weighted sum of the first rows, four at a time to spare loads of `out`."""
    for i in range(len(out)):
        out[i] = 0.0
    for r in range(0, n_rows - 3, 4):
        a, b, c, d = rows[r], rows[r + 1], rows[r + 2], rows[r + 3]
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for r in range(n_rows - n_rows % 4, n_rows):
        add_multiple(out, weights[r], rows[r])


@helper
def _load_column(source: Source, j: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = source.dense[i, j] if source.dense.size else 0.0
    if not source.dense.size:
        for entry in range(source.indptr[j], source.indptr[j + 1]):
            out[source.indices[entry]] = source.data[entry]
        add_multiple(out, -dot(out, source.unit_constant), source.unit_constant)


@helper
def _residualise(source: Source, state: State, j: int) -> float:
    """Leave column j's residual in `state.column`, and return its squared length."""
    column, length = state.column, 1.0
    _load_column(source, j, column)
    for _ in range(2):  # twice is enough, and once if little has cancelled
        for r in range(state.counts[RANK]):
            add_multiple(column, -dot(column, state.basis[r]), state.basis[r])
        length = dot(column, column)
        if length > 0.25:
            break
    return length


@helper
def _multiply(source: Source, vector: Floats, out: Floats) -> None:
    """Set `out` to the product of each column with a vector that is already centred."""
    if source.dense.size:
        combine(vector, source.dense, len(vector), out)
        return
    for j in range(len(out)):
        out[j] = 0.0
        for entry in range(source.indptr[j], source.indptr[j + 1]):
            out[j] += source.data[entry] * vector[source.indices[entry]]


@helper
def _refresh_values(source: Source, state: State) -> None:
    """Recompute the products with a residual that has shrunk, and so cost them their digits."""
    residual, products = state.residual, state.product[: len(state.value)]
    if len(source.unit_constant):
        add_multiple(residual, -dot(residual, source.unit_constant), source.unit_constant)
    for r in range(state.counts[RANK]):
        add_multiple(residual, -dot(residual, state.basis[r]), state.basis[r])
    _multiply(source, residual, products)
    for j in range(len(products)):
        if not state.active[j]:
            state.value[j] = products[j]
    state.sums[RSS] = state.sums[PEAK_RSS] = dot(residual, residual)


@helper
def refresh(source: Source, state: State) -> None:
    """Recompute the sums that updates have left with few correct digits."""
    norm, peak_norm, rank = state.norm, state.peak_norm, state.counts[RANK]
    n_stale = 0
    for j in range(len(norm)):
        peak_norm[j] = max(peak_norm[j], norm[j])
        n_stale += (norm[j] < STALE * peak_norm[j]) & (peak_norm[j] > source.tolerance)
    if not n_stale:
        return
    for j in range(len(norm)):
        if norm[j] >= STALE * peak_norm[j] or peak_norm[j] <= source.tolerance:
            continue
        if state.active[j]:
            norm[j] = state.value[j] = 0.0
            for r in range(rank):
                norm[j] += state.rows[r, j] * state.rows[r, j]
                state.value[j] += state.rows[r, j] * state.projection[r, 0]
        elif rank == source.max_rank:
            norm[j] = 0.0
        elif not source.gram.size:
            norm[j] = _residualise(source, state, j)
            state.value[j] = dot(state.column, state.residual)
        peak_norm[j] = norm[j]


@helper
def _account(source: Source, state: State, row: int, sign: float) -> None:
    """Add a row's share to the fit (sign 1), or take it out (sign -1)."""
    entries, along = state.rows[row], state.projection[row, 0]
    active, value, norm = state.active, state.value, state.norm
    for j in range(len(entries)):
        signed = sign * entries[j] if active[j] else -sign * entries[j]
        value[j] += signed * along
        norm[j] += signed * entries[j]
    if source.gram.size:
        state.sums[RSS] -= sign * along * along
    else:
        add_multiple(state.residual, -sign * along, state.basis[row])
        state.sums[RSS] = dot(state.residual, state.residual)
        state.sums[PEAK_RSS] = max(state.sums[PEAK_RSS], state.sums[RSS])
        if state.sums[RSS] < STALE * state.sums[PEAK_RSS]:
            _refresh_values(source, state)
    refresh(source, state)


@helper
def _enter(source: Source, state: State, j: int) -> None:
    """Add column j to the model, unless it depends on those that are in it."""
    rank, rows, active = state.counts[RANK], state.rows, state.active
    if not source.gram.size:
        state.norm[j] = _residualise(source, state, j)
    if state.norm[j] <= source.tolerance or rank == source.max_rank:
        state.norm[j] = state.peak_norm[j] = 0.0
        return
    scale, row = 1.0 / np.sqrt(state.norm[j]), rows[rank]
    for r in range(rank):
        state.weights[r] = -scale * rows[r, j]
        rows[r, j] = 0.0
    if source.gram.size or 8 * rank > len(row):
        combine(state.weights, rows, rank, row)
    else:  # only the model's few columns need it
        for i in range(len(row)):
            if active[i]:
                total = 0.0
                for r in range(rank):
                    total += state.weights[r] * rows[r, i]
                row[i] = total
    if source.gram.size:
        products = source.gram[j]
        for i in range(len(row)):
            row[i] += products[i] * (0.0 if active[i] else scale)
        state.projection[rank, 0] = scale * state.value[j]
    else:
        direction, products = state.basis[rank], state.product[: len(row)]
        for i in range(len(direction)):
            direction[i] = scale * state.column[i]
        _multiply(source, direction, products)
        for i in range(len(row)):
            row[i] = row[i] if active[i] else products[i]
        state.projection[rank, 0] = dot(direction, state.residual)
    row[j], active[j] = scale, True
    state.value[j] = state.norm[j] = state.peak_norm[j] = 0.0
    state.counts[RANK] = rank + 1
    state.sums[PEAK_INFLATION] = max(state.sums[PEAK_INFLATION], scale * scale)
    _account(source, state, rank, 1.0)


@helper
def _reflect(matrix: Floats, state: State, rank: int, scale: float) -> None:
    product = state.product[: matrix.shape[1]]
    combine(state.weights, matrix, rank, product)
    for r in range(rank):
        add_multiple(matrix[r], -scale * state.weights[r], product)


@helper
def _leave(source: Source, state: State, j: int) -> None:
    """Remove column j. The row that this frees stays just past the model's rows."""
    rank, rows, mirror = state.counts[RANK], state.rows, state.weights
    last = rank - 1
    for r in range(rank):
        mirror[r] = rows[r, j]
    length = np.sqrt(dot(mirror[:rank], mirror))
    length = length if mirror[last] >= 0 else -length
    mirror[last] += length
    for matrix in (rows, state.basis, state.projection):
        _reflect(matrix, state, rank, 1.0 / (length * mirror[last]))

    if source.gram.size:
        column, matrix = state.product[: rows.shape[1]], rows
        for i in range(len(column)):
            column[i] = source.gram[j, i] if state.active[i] and i != j else 0.0
    else:
        column, matrix = state.column, state.basis
        _load_column(source, j, column)
    for r in range(last):
        rows[r, j] = dot(column, matrix[r])
    rows[last, j], state.active[j] = -1.0 / length, False
    state.value[j] = state.norm[j] = state.peak_norm[j] = 0.0
    state.counts[RANK] = last
    state.counts[AGE] += 1
    _account(source, state, last, -1.0)


@helper
def _reset(source: Source, state: State) -> None:
    for j in range(len(state.active)):
        state.active[j] = False
        state.value[j] = source.xy[j]
        state.norm[j] = state.peak_norm[j] = 1.0 if source.varies[j] else 0.0
    for i in range(len(state.residual)):
        state.residual[i] = source.response[i]
    state.counts[RANK] = state.counts[AGE] = 0
    state.sums[RSS] = state.sums[PEAK_RSS] = 1.0 if source.varies[-1] else 0.0
    state.sums[PEAK_INFLATION] = 0.0


@helper
def _record(state: State, record: Record) -> None:
    index = state.counts[N_RECORDED]
    entry = record.starts[index]
    if len(record.columns):
        for j in range(len(state.active)):
            if state.active[j]:
                record.columns[entry], record.coefs[entry] = j, state.value[j]
                entry += 1
    record.starts[index + 1], record.rss[index] = entry, state.sums[RSS]
    state.counts[N_RECORDED] = index + 1


@helper
def _is_full(source: Source, state: State) -> bool:
    return len(state.rows) == state.counts[RANK] < source.max_rank


@kernel
def visit(source: Source, state: State, targets: Mask, record: Record, budget: int) -> bool:
    """Move to each set of columns in turn, and record its fit. Return whether all are done."""
    while state.counts[N_RECORDED] < len(targets):
        target, n_leaving = targets[state.counts[N_RECORDED]], 0
        for j in range(len(target)):
            n_leaving += state.active[j] and not target[j]
        is_worn = state.counts[AGE] > _MAX_AGE or state.sums[PEAK_INFLATION] > MAX_INFLATION
        is_block = source.gram.size > 0 and n_leaving > MANY_COLUMNS
        is_dear = is_block or 3 * n_leaving > state.counts[RANK]
        if not state.counts[RANK] or (n_leaving and (is_worn or is_dear)):
            _reset(source, state)
        for j in range(len(target)):
            if state.active[j] and not target[j]:
                _leave(source, state, j)
        for j in range(len(target)):
            if target[j] and not state.active[j] and state.norm[j] > source.tolerance:
                if budget <= 0 or _is_full(source, state):
                    return False
                _enter(source, state, j)
                budget -= 1
        _record(state, record)
    return True


@helper
def _rss_after_entry(source: Source, state: State, j: int) -> float:
    """Find it from the residuals, where subtracting the gain would leave no digits."""
    length = _residualise(source, state, j)
    share, total = dot(state.column, state.residual) / length, 0.0
    for i in range(len(state.column)):
        left = state.residual[i] - share * state.column[i]
        total += left * left
    return total if length > source.tolerance else state.sums[RSS]


@helper
def _best_move(source: Source, state: State, plan: Walk) -> int:
    """Return the column whose move leaves the least RSS. Of tied ones, keep the earlier."""
    movable, forward, floor = plan.movable, plan.forward, plan.floor
    rss, after, least = state.sums[RSS], state.product, np.inf
    for j in range(len(movable)):
        change = state.value[j] * state.value[j] / state.norm[j]
        can_move = movable[j] & (state.active[j] != forward) & (state.norm[j] > source.tolerance)
        after[j] = max(rss - change if forward else rss + change, floor) if can_move else np.inf
        least = min(least, after[j])
    if least == np.inf:
        return NO_COLUMN
    if least < STALE * rss and not source.gram.size:
        least = np.inf
        for j in range(len(movable)):
            if after[j] < STALE * rss:
                after[j] = max(_rss_after_entry(source, state, j), floor)
                if after[j] == floor:
                    return j
            least = min(least, after[j])
    for i in range(len(movable)):
        j = i if forward else len(movable) - 1 - i
        if after[j] <= least + MOVE_TIE * np.sqrt(max(rss, least) * least):
            return j
    return NO_COLUMN


@kernel
def walk(source: Source, state: State, plan: Walk, record: Record, budget: int) -> bool:
    """Record the fit, then add or drop the best column until the moves are made or none is left."""
    if not state.counts[N_RECORDED]:
        _record(state, record)
    while state.counts[N_RECORDED] <= len(plan.moves):
        n_made = state.counts[N_RECORDED] - 1
        if plan.forward and state.sums[RSS] <= plan.floor and n_made >= plan.n_needed:
            break
        if budget <= 0 or (plan.forward and _is_full(source, state)):
            return False
        budget -= 1
        j = _best_move(source, state, plan)
        if j == NO_COLUMN:
            break
        if plan.forward:
            _enter(source, state, j)
        else:
            _leave(source, state, j)
        if state.active[j] == plan.forward:
            plan.moves[n_made] = j
            _record(state, record)
    return True


@helper
def _term_effect(
    source: Source, state: State, block: Floats, first: int, end: int
) -> tuple[float, int]:
    """Return how much a term's move changes the RSS, and by how many columns.

    That is v' inverse(M) v for its values v, where M is the matrix whose diagonal is its norms.
    """
    width, values = end - first, block[-1]
    for i in range(width):
        j, row = first + i, block[i]
        values[i] = state.value[j]
        for k in range(i):
            row[k] = 0.0 if state.active[j] else source.gram[j, first + k]
        row[i] = state.norm[j]
    for r in range(state.counts[RANK]):
        entries = state.rows[r, first:end]
        for i in range(1, width):
            factor = entries[i] if state.active[first + i] else -entries[i]
            add_multiple(block[i, :i], factor, entries)
    change, count = 0.0, 0
    for i in range(width):
        if source.varies[first + i]:
            change += values[i] * values[i] / block[i, i]
            count += 1
            for k in range(i + 1, width):
                share = block[k, i] / block[i, i]
                values[k] -= share * values[i]
                for m in range(i + 1, k + 1):
                    block[k, m] -= share * block[m, i]
    return change, count


@kernel
def walk_terms(source: Source, state: State, plan: TermWalk, record: Record, budget: int) -> bool:
    """As `walk`, but move the term that leaves the least price. Of tied ones, keep the earlier."""
    if not state.counts[N_RECORDED]:
        _record(state, record)
    starts, sign = plan.starts, 1 if plan.forward else -1
    while state.counts[N_RECORDED] <= len(plan.moves):
        if budget <= 0:
            return False
        best, least = NO_COLUMN, np.inf
        for i in range(len(plan.movable)):
            term = i if plan.forward else len(plan.movable) - 1 - i
            if plan.movable[term]:
                change, count = _term_effect(
                    source, state, plan.block, starts[term], starts[term + 1]
                )
                n_coefs = state.counts[RANK] + sign * count
                price = (state.sums[RSS] - sign * change) * plan.scale[n_coefs] + plan.shift[
                    n_coefs
                ]
                if (count or not plan.forward) and price < least * (1 - MOVE_TIE):
                    best, least = term, price
        if best == NO_COLUMN:
            break
        for j in range(starts[best], starts[best + 1]):
            budget -= 1
            if plan.forward:
                _enter(source, state, j)
            elif state.active[j]:
                _leave(source, state, j)
        plan.movable[best] = False
        plan.moves[state.counts[N_RECORDED] - 1] = best
        _record(state, record)
    return True


@helper
def next_knot(source: Source, state: State, path: Homotopy) -> tuple[int, float]:
    """Return the column that enters or leaves next as the level falls, and that level."""
    value, slope, knots = state.value, path.slope, state.product
    norm, active, penalty, pull = state.norm, state.active, path.penalty, path.pull
    for j in range(len(value)):  # with no branches, so that it vectorises
        along = slope[j] if value[j] > 0 else -slope[j]
        room = penalty[j] - along
        can_move = (value[j] * pull[j] < 0) if active[j] else (norm[j] > source.tolerance)
        rate = along if active[j] else room
        is_signal = value[j] * value[j] > _NOISE * max(norm[j], 1.0)
        knot = abs(value[j]) / rate
        knots[j] = knot if can_move & is_signal & (rate > 0) else 0.0
    highest = 0.0
    for j in range(len(value)):
        highest = max(highest, knots[j])
    level = min(highest, state.sums[LEVEL])
    for j in range(len(value)):  # taking the earliest of tied columns also rules out cycles
        if knots[j] >= level * (1 - MOVE_TIE):
            return j, level
    return 0, 0.0


@helper
def _record_lasso(state: State, path: Homotopy, record: Record, level: float) -> None:
    """Record the lasso and its refit, without any column that a tie let in but that stays at 0."""
    index = state.counts[N_RECORDED]
    _record(state, record)
    end, with_pull, against_pull, largest = record.starts[index], 0.0, 0.0, 0.0
    for entry in range(record.starts[index], record.starts[index + 1]):
        j, refit = record.columns[entry], record.coefs[entry]
        shrunk = refit - level * path.slope[j]
        if path.pull[j] == 0 or abs(refit) + abs(shrunk) > ROUNDING:
            record.columns[end], record.coefs[end], path.shrunk[end] = j, refit, shrunk
            with_pull += max(shrunk * path.pull[j], 0.0)
            against_pull += max(-shrunk * path.pull[j], 0.0)
            largest = max(largest, abs(refit * path.pull[j]))
            end += 1
    record.starts[index + 1] = end
    is_optimal = against_pull <= LASSO_PRECISION * with_pull + ROUNDING * largest
    path.excess[index] = level * level * dot(path.pull, path.slope) if is_optimal else np.nan


@kernel
def follow(
    source: Source, state: State, path: Homotopy, record: Record, max_columns: int, budget: int
) -> bool:
    """Follow the lasso's solution down the levels, until one has more than `max_columns`.

    Between knots the lasso is `value - level * slope` on the model's columns, where `value` is the
    refit. The product of any other column with the residual is `value + level * slope`.
    """
    while budget > 0 and not _is_full(source, state):
        budget -= 1
        j, level = next_knot(source, state, path)
        ends = path.first_knots[state.counts[RANK]]
        if ends[0] == 0 and level < state.sums[LEVEL] * (1 - MOVE_TIE):
            ends[0], ends[1] = state.sums[LEVEL], level
        while True:
            index = state.counts[N_RECORDED]
            if index == len(path.levels):
                return True
            at = path.levels[index]
            if at < level * (1 - MOVE_TIE):
                break
            if state.counts[RANK] > max_columns:
                return True
            _record_lasso(state, path, record, at)

        state.sums[LEVEL] = level
        if state.active[j]:
            pull, path.pull[j] = path.pull[j], 0.0
            _leave(source, state, j)
            rank = state.counts[RANK]
            if state.sums[PEAK_INFLATION] < 1 / STALE:
                row, path.slope[j] = state.rows[rank], pull
                add_multiple(path.slope, -dot(row, path.pull) - pull / row[j], row)
            else:  # near twins would make that update cancel
                for r in range(rank):
                    state.weights[r] = dot(state.rows[r], path.pull)
                combine(state.weights, state.rows, rank, path.slope)
        else:
            pull = path.penalty[j] if state.value[j] > 0 else -path.penalty[j]
            _enter(source, state, j)
            if state.active[j]:
                row = state.rows[state.counts[RANK] - 1]
                path.pull[j], path.slope[j] = pull, 0.0
                add_multiple(path.slope, dot(row, path.pull), row)
    return False
