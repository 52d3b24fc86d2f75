"""The branch-and-bound kernel for least squares. doc/theory.rst derives its updates and bounds.

A node has fixed columns and m free ones. It keeps A and c, the cross-products of the free columns
and of y after regressing out the fixed ones, and H = inverse(A) and b = H c. Fixing a column is a
rank-1 update of A, and dropping it is the same update of H.

A node's models are sorted into slots, by their number of terms or of coefficients. A slot is live
while the node's lower bound for it is below the pool's limit.

These kernels share a file because numba's cache does not notice a change to a callee elsewhere.
"""

from typing import NamedTuple

import numpy as np

from .._criteria import TIE
from .._typing import Floats, Ints, Mask
from ._jit import helper, kernel
from ._simd import subtract_multiple

FINISHED, PAUSED, STUCK = range(3)
FREE, FIXED, DROPPED = range(3)  # the values of Stack.fates
XY, COEF, ROOT, RELAXED = range(4)  # the rows of Stack.vectors: c, b, sqrt(D) and the relaxed fit
N_FREE, SLOT, INVERSE = range(3)  # the entries of Stack.counts
RSS_FIXED, RSS_ALL, VOLUME = range(3)  # the entries of Stack.sums
LEVEL, CULPRIT, CREDIT, WORK = range(4)  # the entries of Stack.cursor
KEY, LOSS, N_COEFS = range(3)  # the entries of Pool.entries

# A slot is closed only by a bound that exceeds its best loss by this share, to allow for rounding.
SLACK = 1e-8
# Without H, a subset whose Gram determinant (with y) is below this must be fitted more carefully.
MIN_VOLUME = 1e-6

# The relaxation is tried while it has credit. Each node adds 1, so it is never given up for good.
START_CREDIT, _MAX_CREDIT, _REWARD, _FINE = 500, 5000, 40, 30
_SWEEPS = 3


class Pool(NamedTuple):
    """The best models met: a row for each size, and a last row for the best by criterion."""

    entries: Floats  # by row and rank
    models: Mask
    limits: Floats  # by slot: the loss that a model must beat
    floor: float
    # A criterion is log(loss), or the loss, plus these. They are empty when there is none.
    coef_penalty: Floats
    size_penalty: Floats
    slot_penalty: Floats  # the least total penalty in each slot
    is_logarithmic: bool


class Subproblem(NamedTuple):
    """What the kernel's root stands for. Its arrays are by the root's free columns."""

    term: Ints
    leader: Ints  # the column that counts towards the slot on this one's behalf
    needs: Mask  # needs[i, j]: a model with column i has column j. Empty if none does.
    fixed: Mask  # by term
    n_fixed_coefs: int
    rss: float
    has_inverse: bool


class Stack(NamedTuple):
    """The open nodes, by level. Free columns take the first places of each matrix and vector."""

    grams: Floats
    inverses: Floats  # indexed by counts[level, INVERSE], so that a child can take its parent's
    vectors: Floats
    columns: Ints
    fates: Ints  # by the root's column
    counts: Ints
    sums: Floats
    bounds: Floats  # by slot
    cursor: Ints
    scratch: Floats
    model: Mask  # scratch, by term


@helper
def _insert(
    pool: Pool, row: int, model: Mask, entry: tuple[float, float, float], tie: float
) -> bool:
    """Rank a model in a row of the pool. Of tied models, the one with earlier terms goes first."""
    entries, models = pool.entries[row], pool.models[row]
    place = len(entries)
    for rank in range(len(entries) - 1, -1, -1):
        term = 0
        while term < len(model) and model[term] == models[rank, term]:
            term += 1
        if term == len(model) and entries[rank, KEY] < np.inf:
            return False
        gap = entry[KEY] - entries[rank, KEY]
        if gap < -tie or (gap <= tie and model[term]):
            place = rank
    for rank in range(len(entries) - 1, place - 1, -1):
        for term in range(len(model)):
            models[rank, term] = models[rank - 1, term] if rank > place else model[term]
        for field in range(3):
            entries[rank, field] = entries[rank - 1, field] if rank > place else entry[field]
    return place < len(entries)


@helper
def _lower_limit(pool: Pool, slot: int, loss: float) -> None:
    is_exact = loss <= pool.floor * (1 + SLACK)  # exact fits all tie, and the first one stands
    pool.limits[slot] = min(pool.limits[slot], pool.floor if is_exact else loss * (1 + SLACK))


@helper
def _offer(pool: Pool, model: Mask, n_coefs: int, loss: float) -> None:
    size, last, loss = np.int64(0), len(pool.entries) - 1, max(loss, pool.floor)
    for term in range(len(model)):
        size += model[term]
    if size >= last:
        return
    _insert(pool, size, model, (loss, loss, float(n_coefs)), TIE * loss)
    if not len(pool.slot_penalty):
        _lower_limit(pool, size, pool.entries[size, -1, LOSS])
    elif n_coefs < len(pool.coef_penalty):
        score = np.log(loss) if pool.is_logarithmic else loss
        score += pool.coef_penalty[n_coefs] + pool.size_penalty[size]
        tie = TIE if pool.is_logarithmic else TIE * score
        if score < np.inf and _insert(pool, last, model, (score, loss, float(n_coefs)), tie):
            for slot in range(len(pool.limits)):
                rest = score - pool.slot_penalty[slot]
                _lower_limit(pool, slot, np.exp(rest) if pool.is_logarithmic else rest)


@kernel
def offer_all(pool: Pool, models: Mask, n_coefs: Ints, losses: Floats) -> None:
    for i in range(len(models)):
        _offer(pool, models[i], n_coefs[i], losses[i])


@helper
def _report(
    problem: Subproblem, stack: Stack, pool: Pool, grow: bool, first: int, second: int, loss: float
) -> None:
    """Offer the fixed columns plus up to two (`grow`), or all but those two, if that is allowed."""
    level = stack.cursor[LEVEL]
    fates, columns, model = stack.fates[level], stack.columns[level], stack.model
    first, second = columns[first] if first >= 0 else -1, columns[second] if second >= 0 else -1
    for column in (first, second):
        for other in range(len(problem.needs) if column >= 0 else 0):
            is_tied = problem.needs[column, other] if grow else problem.needs[other, column]
            if is_tied and fates[other] == FREE and other != first and other != second:
                return
    for term in range(len(model)):
        model[term] = problem.fixed[term]
    n_coefs = problem.n_fixed_coefs
    for column in range(len(fates)):
        is_chosen = column in (first, second)
        if fates[column] == FIXED or (fates[column] == FREE and is_chosen == grow):
            model[problem.term[column]] = True
            n_coefs += 1
    _offer(pool, model, n_coefs, loss)


@helper
def _scan(problem: Subproblem, stack: Stack, pool: Pool, slot: int, grow: bool, count: int) -> bool:
    """Try every way to add `count` columns to the fixed ones (`grow`), or to drop them from all.

    Return False, and name a culprit, if a promising subset is too ill-conditioned to be ranked.
    """
    level = stack.cursor[LEVEL]
    m, sums = stack.counts[level, N_FREE], stack.sums[level]
    matrix = stack.grams[level] if grow else stack.inverses[stack.counts[level, INVERSE]]
    vector, diagonal = stack.vectors[level, XY if grow else COEF], stack.scratch[0 if grow else 1]
    rss, sign = (sums[RSS_FIXED], -1.0) if grow else (sums[RSS_ALL], 1.0)
    doubt = 0.0 if problem.has_inverse else problem.rss * MIN_VOLUME / sums[VOLUME]
    noise = 1e-7 * doubt

    # A subset's loss is rss + sign * top / det. It is compared without dividing, to vectorise.
    for i in range(count - 1, m if count else 0):
        a, x, row = (diagonal[i], vector[i], matrix[i]) if count else (1.0, 0.0, diagonal)
        room = pool.limits[slot] - rss
        if count == 2:
            hits, lead = 0, sign * x * x - room * a
            for j in range(np.uint64(i)):
                cross = row[j] * (room * row[j] - 2 * sign * x * vector[j])
                hits += lead * diagonal[j] + sign * a * vector[j] * vector[j] + cross < noise
            if not hits and room < np.inf:
                continue
        for j in range(0 if count == 2 else -1, i if count == 2 else 0):
            top, det = x * x, a
            if count == 2:
                top = x * x * diagonal[j] + vector[j] * (vector[j] * a - 2 * x * row[j])
                det = a * diagonal[j] - row[j] * row[j]
            if not sign * top - (pool.limits[slot] - rss) * det >= noise:
                if rss * det + sign * top < doubt and doubt:
                    stack.cursor[CULPRIT] = stack.columns[level, i] if count else -1
                    return False
                _report(problem, stack, pool, grow, i, j, rss + sign * top / det)
    stack.bounds[level, slot] = np.inf
    return True


@helper
def _copy(target: Floats, source: Floats, length: int) -> None:
    for i in range(length):
        target[i] = source[i]


@helper
def _live_range(bounds: Floats, limits: Floats, low: int, high: int) -> tuple[int, int]:
    while low <= high and bounds[high] >= limits[high]:
        high -= 1
    while low <= high and bounds[low] >= limits[low]:
        low += 1
    return low, high


@helper
def _raise_bounds(problem: Subproblem, stack: Stack, base: float, low: int, high: int) -> None:
    """Raise the bound for k more terms to `base` minus the k largest scores in scratch row 2."""
    level = stack.cursor[LEVEL]
    m, slot = stack.counts[level, N_FREE], stack.counts[level, SLOT]
    scores, ranked, bounds = stack.scratch[2], stack.scratch[3], stack.bounds[level]
    if len(problem.needs):  # a term scores the sum of its columns
        columns = stack.columns[level]
        for i in range(m):
            ranked[columns[i]] = 0.0
        for i in range(m):
            ranked[problem.leader[columns[i]]] += scores[i]
        for i in range(m):
            scores[i] = ranked[columns[i]]
    for i in range(m):
        ranked[i] = np.inf
    for i in range(m):  # counting ranks vectorises, and beats a sort at these lengths
        score, rank = scores[i], 0
        for j in range(m):
            rank += scores[j] > score
        ranked[rank] = score
    score = np.inf
    for k in range(high - slot):
        score = ranked[k] = min(ranked[k], score)  # tied scores share a rank, and leave a gap
        base -= score
        if slot + k + 1 >= low:
            bounds[slot + k + 1] = max(bounds[slot + k + 1], base)


@helper
def _relax(stack: Stack, count: int, price: float) -> float:
    """Improve the perspective relaxation for `count` more columns by coordinate descent.

    Leave each column's score in scratch row 2, and return the base of the bound. That bound is
    valid at any point, so the descent need not converge.
    """
    level = stack.cursor[LEVEL]
    m, gram, vectors = stack.counts[level, N_FREE], stack.grams[level], stack.vectors[level]
    xy, root, point = vectors[XY], vectors[ROOT], vectors[RELAXED]
    diagonal, scores, gradient = stack.scratch[0], stack.scratch[2], stack.scratch[4]
    steep, shallow = stack.scratch[5], stack.scratch[6]
    _copy(gradient, xy, len(xy))
    for i in range(m):
        steep[i], shallow[i] = 1.0 / (diagonal[i] - root[i] * root[i]), 1.0 / diagonal[i]
    for i in range(m):
        if point[i]:
            subtract_multiple(gradient, gradient, point[i], gram[i], m)
    for _ in range(_SWEEPS):
        threshold, used = np.sqrt(price), 0.0
        for i in range(m):
            pull = gradient[i] + diagonal[i] * point[i]
            excess = max(abs(pull) - threshold * root[i], 0.0)
            length = min(excess * steep[i], abs(pull) * shallow[i])
            used += min(length * root[i], threshold)
            step = np.copysign(length, pull) - point[i]
            if step:
                point[i] += step
                subtract_multiple(gradient, gradient, step, gram[i], m)
        price *= np.sqrt((used / threshold + 1) / (count + 1))
    base = stack.sums[level, RSS_FIXED]
    for i in range(m):
        scaled = root[i] * point[i]
        scores[i] = (gradient[i] / root[i] + scaled) ** 2
        base += scaled * scaled - point[i] * (xy[i] - gradient[i])
    return base


@helper
def _examine(problem: Subproblem, stack: Stack, pool: Pool) -> int:
    """Close what slots can be closed. Return the place to branch on, -1 if done or -2 if stuck."""
    level, cursor = stack.cursor[LEVEL], stack.cursor
    m, first = stack.counts[level, N_FREE], stack.counts[level, SLOT]
    columns, bounds, limits = stack.columns[level], stack.bounds[level], pool.limits
    last = first + m
    for i in range(m if len(problem.needs) else 0):
        if stack.fates[level, columns[i]] != FREE:  # an earlier choice has decided it
            return i
        last -= problem.leader[columns[i]] != columns[i]
    low, high = _live_range(bounds, limits, first, min(last, len(limits) - 1))
    if low > high:
        return -1

    gram, inverse = stack.grams[level], stack.inverses[stack.counts[level, INVERSE]]
    vectors, scratch = stack.vectors[level], stack.scratch
    for i in range(m):
        scratch[0, i] = gram[i, i]
        scratch[1, i] = inverse[i, i] if problem.has_inverse else 1.0
    reach = 2 if last == first + m else 0
    if problem.has_inverse and high > first + reach:
        base = stack.sums[level, RSS_ALL]
        for i in range(m):
            scratch[2, i] = (vectors[COEF, i] * vectors[ROOT, i]) ** 2
            base += scratch[2, i]
        _raise_bounds(problem, stack, base, low, high)
        low, high = _live_range(bounds, limits, low, high)
    while low <= high:
        grow = low <= first + reach
        if not (grow or (problem.has_inverse and high >= last - reach)):
            break
        slot = low if grow else high
        if not _scan(problem, stack, pool, slot, grow, slot - first if grow else last - slot):
            return -2
        low, high = _live_range(bounds, limits, low, high)

    cursor[CREDIT] += 1
    for attempt in range(2 if problem.has_inverse and cursor[CREDIT] > 0 else 0):
        if low <= high:
            count = low + (high - low) * (1 + 2 * (attempt % 2)) // 4 - first
            price = scratch[3, count - 1] * (1 if attempt else 3) + 1e-300
            base = _relax(stack, count * m // (last - first), price)
            _raise_bounds(problem, stack, base, low, high)
            width = high - low
            low, high = _live_range(bounds, limits, low, high)
            gain = width - (high - low)
            cursor[CREDIT] = min(cursor[CREDIT] + (_REWARD if gain else -_FINE), _MAX_CREDIT)
            cursor[WORK] += m * m
    if low > high:
        return -1

    branch, highest = 0, -np.inf
    for i in range(m):
        merit = vectors[XY, i] ** 2 / max(scratch[0, i], MIN_VOLUME * MIN_VOLUME)
        if problem.has_inverse:
            cost = vectors[COEF, i] ** 2 / scratch[1, i]
            merit = cost + 0.2 * merit + 0.1 * vectors[COEF, i] * vectors[XY, i]
        if merit > highest:
            branch, highest = i, merit
    return branch


@helper
def _move_last(matrix: Floats, j: int, last: int) -> None:
    for i in range(last + 1):
        matrix[j, i], matrix[last, i] = matrix[last, i], matrix[j, i]
    for i in range(last + 1):
        matrix[i, j], matrix[i, last] = matrix[i, last], matrix[i, j]


@helper
def _eliminate_last(matrix: Floats, out: Floats, vector: Floats, last: int) -> float:
    """Write the Schur complement of row `last` to `out`, and return its sum of squares."""
    pivots, scale, value = matrix[last], 1.0 / matrix[last, last], vector[last]
    for i in range(last):
        factor = pivots[i] * scale
        subtract_multiple(out[i], matrix[i], factor, pivots, last)
        vector[i] -= factor * value
    return value * value * scale


@kernel
def search(problem: Subproblem, stack: Stack, pool: Pool, budget: int) -> int:
    """Work through the stack, depth first, until it is empty or the budget is spent."""
    cursor, counts, sums, vectors = stack.cursor, stack.counts, stack.sums, stack.vectors
    cursor[WORK] = 0
    while cursor[LEVEL] >= 0:
        if cursor[WORK] > budget:
            return PAUSED
        level = cursor[LEVEL]
        m, columns, bounds = counts[level, N_FREE], stack.columns[level], stack.bounds[level]
        cursor[WORK] += m * m // 2 + 200
        j = _examine(problem, stack, pool)
        if j == -2:
            return STUCK
        if j == -1:
            cursor[LEVEL] -= 1
            continue

        last, column, inverse = m - 1, columns[j], stack.inverses[counts[level, INVERSE]]
        may_fix = stack.fates[level, column] != DROPPED
        may_drop = stack.fates[level, column] != FIXED
        rss_dropped = sums[level, RSS_ALL]
        if problem.has_inverse:
            rss_dropped += vectors[level, COEF, j] ** 2 / inverse[j, j]
        if may_fix and may_drop:
            may_drop = False
            for slot in range(counts[level, SLOT], min(len(bounds), counts[level, SLOT] + m)):
                may_drop |= max(bounds[slot], rss_dropped) < pool.limits[slot]
        child = level + (may_fix and may_drop)
        volume = sums[level, VOLUME] * stack.grams[level, j, j]
        if child == len(counts) or (may_fix and not problem.has_inverse and volume < MIN_VOLUME):
            cursor[CULPRIT] = column
            return STUCK

        columns[j], columns[last] = columns[last], column
        for vector in vectors[level]:
            vector[j], vector[last] = vector[last], vector[j]
        _move_last(stack.grams[level], j, last)
        if problem.has_inverse:
            _move_last(inverse, j, last)
        counts[level, N_FREE] = counts[child, N_FREE] = last
        if child > level:  # the child fixes the column and takes H; this level drops it
            for i in range(len(columns)):
                stack.columns[child, i], stack.fates[child, i] = columns[i], stack.fates[level, i]
            for row in range(vectors.shape[1]):
                _copy(vectors[child, row], vectors[level, row], vectors.shape[2])
            _copy(stack.bounds[child], bounds, len(bounds))
            _copy(sums[child], sums[level], sums.shape[1])
            counts[child, SLOT] = counts[level, SLOT]
            spare = counts[child, INVERSE]
            counts[child, INVERSE], counts[level, INVERSE] = counts[level, INVERSE], spare
        if may_drop:
            stack.fates[level, column] = DROPPED
            for other in range(len(problem.needs)):
                if problem.needs[other, column]:
                    stack.fates[level, other] = DROPPED
            if problem.has_inverse:
                _eliminate_last(
                    inverse, stack.inverses[counts[level, INVERSE]], vectors[level, COEF], last
                )
                sums[level, RSS_ALL] = rss_dropped
                for slot in range(len(bounds)):
                    bounds[slot] = max(bounds[slot], rss_dropped)
        if may_fix:
            stack.fates[child, column] = FIXED
            for other in range(len(problem.needs)):
                if problem.needs[column, other]:
                    stack.fates[child, other] = FIXED
            gain = _eliminate_last(stack.grams[level], stack.grams[child], vectors[child, XY], last)
            sums[child, RSS_FIXED] -= gain
            sums[child, VOLUME] = volume
            counts[child, SLOT] += problem.leader[column] == column
        cursor[LEVEL] = child
    return FINISHED
