"""The branch-and-bound kernel for least squares. doc/theory.rst derives its updates and bounds.

A node has fixed columns and m free ones. It keeps A and c, the cross-products of the free columns
and of y after regressing out the fixed ones, and H = inverse(A) and b = H c. Fixing a column is a
rank-1 update of A, and dropping it is the same update of H.

A node's models are sorted into slots by their number of terms. A slot is live while the node's
lower bound for it is below the pool's limit. Both are prices: the loss, with a penalty on its
coefficients.
"""

from typing import NamedTuple

import numpy as np

from ..._jit import helper, kernel, merged
from ..._tolerances import EXACT_FIT_SLACK, MIN_VOLUME, MODEL_TIE, PROOF_SLACK
from ..._typing import Floats, Ints, Mask
from ._simd import count_above, subtract_multiple

# How `search` ends. It is stuck at a subset that is too ill-conditioned for it.
FINISHED, PAUSED, STUCK = range(3)
# What `_examine` returns in the place of a column to branch on.
_CLOSED, _UNRANKABLE = -1, -2
NO_COLUMN = -1

BY_SIZE, BY_CRITERION = range(2)  # the values of Pool.aim
PRICE, LOSS, N_COEFS, N_FIELDS = range(4)  # the last axis of Pool.entries
START, CAPACITY, COUNT, LEADER, N_FACTS = range(5)  # the last axis of Pool.rows
WINNERS = -1  # the row of the pool that holds the best models by criterion
# The rows of Pool.links. Over its own seats, a row of the pool has a heap with its worst model on
# top, and a hash table whose buckets are chains of seats.
HEAP, BUCKET, NEXT, N_LINKS = range(4)
NEWCOMER = 0  # the seat of the model on offer. It is in no row, so it also ends a chain.
SCALE, SHIFT = range(2)  # the rows of a table of prices: price = loss * scale + shift

FREE, FIXED, DROPPED = range(3)  # the values of Stack.fates
# The rows of Stack.vectors: c, b, the square root of D, the relaxed fit v, and c - A v.
XY, COEF, ROOT, RELAXED, GRADIENT, N_VECTORS = range(6)
# The entries of Stack.counts: m, the fixed terms and their columns, the place of H, and m when D
# was last found.
N_FREE, SLOT, N_FIXED, INVERSE, FITTED_AT, N_COUNTS = range(6)
# The entries of Stack.sums. The volume is the Gram determinant of the columns fixed here. The
# toll is the relaxation's price for a column, or 0 before it has one.
RSS_FIXED, RSS_ALL, VOLUME, TOLL, N_SUMS = range(5)
# The entries of Stack.cursor. The culprit is the root's column at which the search is stuck.
LEVEL, CULPRIT, CREDIT, WORK, N_CURSORS = range(5)
# The rows of Stack.scratch: the diagonals of A and H; the scores of the perspective bound, and
# those in order; and the two step sizes of the relaxation's descent.
GRAM_DIAGONAL, INVERSE_DIAGONAL, SCORES, RANKED, STEEP, SHALLOW, N_SCRATCH = range(7)

# The relaxation is tried while it has credit. Each node adds 1, so it is never given up for good.
START_CREDIT, _MAX_CREDIT, _REWARD, _FINE = 500, 5000, 40, 20
_SWEEPS = 4
_DIAGONAL_MARGIN = 1e-3  # the share of D that is given up, to allow for rounding
_TINY = 1e-300  # keeps a divisor from being 0
_WORK_PER_OFFER = 300
_HASH_FACTOR, _HASH_PRIME = 1_000_003, 2**31 - 1  # their product cannot overflow
_SCAN_NOISE = 1e-7  # the error of a loss without H, as a share of the least that can be trusted

Pair = tuple[float, float]  # a scale and a shift


class Pool(NamedTuple):
    """The best models met. Sizes run from 0 to s, and a table of prices goes by coefficients.

    Each row owns some adjacent seats, and fills them from the first.
    """

    rows: Ints  # (s + 2, N_FACTS): one for each size, and then WINNERS
    entries: Floats  # (n_seats, N_FIELDS)
    models: np.ndarray  # (n_seats, n_bytes): a bit for each term, as np.packbits has them
    links: Ints  # (N_LINKS, n_seats)
    limits: Floats  # (s + 1,): the price that a model must beat
    floor: float  # the loss of an exact fit
    aim: int
    row_prices: Floats  # (2, d): they rank the models of one size
    prices: Floats  # (2, d): those of the limits, and of every bound
    least_steps: Pair  # the least that one more coefficient adds, by share and outright
    size_prices: Floats  # (2, s + 1): applied after `prices`, they give the criterion
    margin: Pair  # it turns the best price into the worst that is kept


class Subproblem(NamedTuple):
    """What the kernel's root stands for. It has m free columns, in the order of their terms."""

    term: Ints  # (m,)
    leader: Ints  # (m,): the first column of the same term, which counts towards the slot
    has_ties: bool  # whether any column needs another
    needs: Mask  # (m, m) if it has ties: a model with column i has column j
    fixed: Mask  # (n_terms,)
    rss: float
    has_inverse: bool


class Stack(NamedTuple):
    """The open nodes, by level. Free columns take the first places, and rows are padded to w."""

    grams: Floats  # (depth + 1, m, w): the one above the top node's is scratch
    inverses: Floats  # (depth, m, w), by counts[level, INVERSE]: a child takes its parent's
    vectors: Floats  # (depth, N_VECTORS, w)
    columns: Ints  # (depth, m): the root's column in each place
    fates: Ints  # (depth, m), by the root's column
    counts: Ints  # (depth, N_COUNTS)
    sums: Floats  # (depth, N_SUMS)
    bounds: Floats  # (depth, s + 1)
    cursor: Ints  # (N_CURSORS,)
    scratch: Floats  # (N_SCRATCH, w)
    model: Mask  # (n_terms,), scratch


@helper
def _price(prices: Floats, loss: float, index: int) -> float:
    return loss * prices[SCALE, index] + prices[SHIFT, index]


@helper
def _undo_price(prices: Floats, price: float, index: int) -> float:
    is_barred = prices[SCALE, index] + prices[SHIFT, index] == np.inf
    return 0.0 if is_barred else (price - prices[SHIFT, index]) / prices[SCALE, index]


@helper
def _first_difference(models: np.ndarray, seat: int, other: int) -> int:
    """Return a number that is 0 for equal models, and positive if `seat` has the earlier terms."""
    for i in range(models.shape[1]):
        if models[seat, i] != models[other, i]:
            return 1 if models[seat, i] > models[other, i] else -1
    return 0


@helper
def _precedes(entries: Floats, models: np.ndarray, seat: int, other: int) -> bool:
    """Of tied models, the one with earlier terms goes first."""
    gap = entries[seat, PRICE] - entries[other, PRICE]
    if abs(gap) > MODEL_TIE * entries[seat, PRICE]:
        return gap < 0
    return _first_difference(models, seat, other) > 0


@helper
def _bucket(models: np.ndarray, seat: int, n_buckets: int) -> int:
    key = 0
    for i in range(models.shape[1]):
        key = (key * _HASH_FACTOR + models[seat, i]) % _HASH_PRIME
    return key % n_buckets


@helper
def _sink(entries: Floats, models: np.ndarray, heap: Ints, length: int) -> None:
    """Move the top of a heap down, until no model below it is worse."""
    place, child = 0, 1
    while child < length:
        if child + 1 < length and _precedes(entries, models, heap[child], heap[child + 1]):
            child += 1
        if not _precedes(entries, models, heap[place], heap[child]):
            break
        heap[place], heap[child] = heap[child], heap[place]
        place, child = child, 2 * child + 1


@helper
def _insert(pool: Pool, row: int, price: float) -> None:
    """Seat the newcomer in a row, unless it is there already or a full row has none worse."""
    entries, models, facts = pool.entries, pool.models, pool.rows[row]
    start, capacity, count = facts[START], facts[CAPACITY], facts[COUNT]
    heap, buckets, chain = pool.links[HEAP][start:], pool.links[BUCKET][start:], pool.links[NEXT]
    newcomer = np.int64(NEWCOMER)
    entries[newcomer, PRICE] = price
    if count == capacity and not _precedes(entries, models, newcomer, heap[0]):
        return
    bucket = _bucket(models, newcomer, capacity)
    seat = buckets[bucket]
    while seat != NEWCOMER:
        if _first_difference(models, seat, newcomer) == 0:
            return
        seat = chain[seat]

    seat = heap[0] if count == capacity else start + count
    if count == capacity:  # the worst model gives up its seat, and leaves its chain
        holder, place = buckets, _bucket(models, seat, capacity)
        while holder[place] != seat:
            holder, place = chain, holder[place]
        holder[place] = chain[seat]
    chain[seat], buckets[bucket] = buckets[bucket], seat
    if count == 0 or _precedes(entries, models, newcomer, facts[LEADER]):
        facts[LEADER] = seat
    for i in range(models.shape[1]):
        models[seat, i] = models[newcomer, i]
    for field in range(N_FIELDS):
        entries[seat, field] = entries[newcomer, field]

    if count == capacity:
        _sink(entries, models, heap, count)
        return
    place = count
    while place and _precedes(entries, models, heap[(place - 1) // 2], seat):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place], facts[COUNT] = seat, count + 1


@kernel
def sort_heap(entries: Floats, models: np.ndarray, heap: Ints) -> None:
    """Put a copy of a row's heap in order, the best seat first."""
    for end in range(len(heap) - 1, 0, -1):
        heap[0], heap[end] = heap[end], heap[0]
        _sink(entries, models, heap, end)


@helper
def _price_to_beat(pool: Pool, row: int) -> float:
    """Return the limit that a row's last model sets. Exact fits tie, and the first one stands."""
    if pool.rows[row, COUNT] < pool.rows[row, CAPACITY]:
        return np.inf
    last = pool.entries[pool.links[HEAP, pool.rows[row, START]]]
    is_exact = last[LOSS] <= pool.floor * (1 + PROOF_SLACK)
    if is_exact and last[PRICE] == last[LOSS]:
        return pool.floor
    return last[PRICE] * (1 - EXACT_FIT_SLACK if is_exact else 1 + PROOF_SLACK)


@helper
def _edge_of_margin(pool: Pool) -> float:
    """Return the price from which a model is too far behind the best to be kept."""
    if pool.rows[WINNERS, COUNT] == 0:
        return np.inf
    best = pool.entries[pool.rows[WINNERS, LEADER], PRICE]
    return (best * pool.margin[SCALE] + pool.margin[SHIFT]) * (1 + PROOF_SLACK)


@helper
def _offer(pool: Pool, model: Mask, n_coefs: int, loss: float) -> None:
    size, loss, packed = np.int64(0), max(loss, pool.floor), pool.models[NEWCOMER]
    for i in range(len(packed)):
        packed[i] = 0
    for term in range(len(model)):
        if model[term]:
            size += 1
            packed[term >> 3] |= 128 >> (term & 7)
    if size >= len(pool.limits) or not loss < np.inf:
        return
    pool.entries[NEWCOMER, LOSS], pool.entries[NEWCOMER, N_COEFS] = loss, n_coefs
    _insert(pool, size, _price(pool.row_prices, loss, n_coefs))
    if pool.aim == BY_SIZE:
        pool.limits[size] = min(pool.limits[size], _price_to_beat(pool, size))
        return
    price = _price(pool.size_prices, _price(pool.prices, loss, n_coefs), size)
    if price < np.inf and price <= _edge_of_margin(pool):
        winners = np.int64(WINNERS)
        _insert(pool, winners, price)
        to_beat = min(_price_to_beat(pool, winners), _edge_of_margin(pool))
        for slot in range(len(pool.limits)):
            pool.limits[slot] = min(pool.limits[slot], _undo_price(pool.size_prices, to_beat, slot))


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
    first = NO_COLUMN if first == NO_COLUMN else columns[first]
    second = NO_COLUMN if second == NO_COLUMN else columns[second]
    for column in (first, second):
        if problem.has_ties and column != NO_COLUMN:
            for other in range(len(fates)):
                is_tied = problem.needs[column, other] if grow else problem.needs[other, column]
                if is_tied and fates[other] == FREE and other != first and other != second:
                    return
    for term in range(len(model)):
        model[term] = problem.fixed[term]
    n_coefs = stack.counts[level, N_FIXED]
    for column in range(len(fates)):
        is_chosen = column in (first, second)
        if fates[column] == FIXED or (fates[column] == FREE and is_chosen == grow):
            model[problem.term[column]] = True
            n_coefs += fates[column] == FREE
    _offer(pool, model, n_coefs, loss)
    stack.cursor[WORK] += _WORK_PER_OFFER


@merged
def _scan(problem: Subproblem, stack: Stack, pool: Pool, slot: int, grow: bool, count: int) -> bool:
    """Try every way to add `count` columns to the fixed ones (`grow`), or to drop them from all.

    Return False, and name a culprit, if a promising subset is too ill-conditioned to be ranked.
    """
    level = stack.cursor[LEVEL]
    m, sums = stack.counts[level, N_FREE], stack.sums[level]
    matrix = stack.grams[level] if grow else stack.inverses[stack.counts[level, INVERSE]]
    vector = stack.vectors[level, XY if grow else COEF]
    diagonal = stack.scratch[GRAM_DIAGONAL if grow else INVERSE_DIAGONAL]
    rss, sign = (sums[RSS_FIXED], -1.0) if grow else (sums[RSS_ALL], 1.0)
    n_coefs = stack.counts[level, N_FIXED] + (count if grow else m - count)
    doubt = 0.0 if problem.has_inverse else problem.rss * MIN_VOLUME / sums[VOLUME]
    noise = _SCAN_NOISE * doubt
    room = _undo_price(pool.prices, pool.limits[slot], n_coefs) - rss

    # A subset's loss is rss + sign * top / det. It is compared without dividing, to vectorise.
    # With fewer than two columns to pick, i or j takes the one value NO_COLUMN.
    for i in range(count - 1, m if count else 0):
        a, x, row = (diagonal[i], vector[i], matrix[i]) if count else (1.0, 0.0, diagonal)
        if count == 2:
            hits, lead = 0, sign * x * x - room * a
            for j in range(np.uint64(i)):
                cross = row[j] * (room * row[j] - 2 * sign * x * vector[j])
                hits += lead * diagonal[j] + sign * a * vector[j] * vector[j] + cross < noise
            if not hits and room < np.inf:
                continue
        for j in range(0 if count == 2 else NO_COLUMN, i if count == 2 else 0):
            top, det = x * x, a
            if count == 2:
                top = x * x * diagonal[j] + vector[j] * (vector[j] * a - 2 * x * row[j])
                det = a * diagonal[j] - row[j] * row[j]
            if not sign * top - room * det >= noise:
                if rss * det + sign * top < doubt and doubt:
                    stack.cursor[CULPRIT] = stack.columns[level, i] if count else NO_COLUMN
                    return False
                _report(problem, stack, pool, grow, i, j, rss + sign * top / det)
                room = _undo_price(pool.prices, pool.limits[slot], n_coefs) - rss
    stack.bounds[level, slot] = np.inf
    return True


@merged
def _copy(target: Floats, source: Floats, length: int) -> None:
    for i in range(length):
        target[i] = source[i]


@merged
def _copy_row(target: Floats, source: Floats, length: int) -> None:
    """Copy between padded rows of finite values, which is faster than `_copy`."""
    subtract_multiple(target, source, 0.0, source, length)


@merged
def _live_range(bounds: Floats, limits: Floats, low: int, high: int) -> tuple[int, int]:
    while low <= high and bounds[high] >= limits[high]:
        high -= 1
    while low <= high and bounds[low] >= limits[low]:
        low += 1
    return low, high


@helper
def _score_terms(problem: Subproblem, stack: Stack, surcharge: float) -> int:
    """Replace the columns' scores by their terms', and return how many terms there are.

    A term scores the sum of its columns, less a surcharge for each after its first.
    """
    level = stack.cursor[LEVEL]
    m, columns = stack.counts[level, N_FREE], stack.columns[level]
    scores, totals = stack.scratch[SCORES], stack.scratch[RANKED]
    for i in range(m):
        totals[columns[i]] = surcharge
    for i in range(m):
        totals[problem.leader[columns[i]]] += scores[i] - surcharge
    n_terms = 0
    for i in range(m):
        if problem.leader[columns[i]] == columns[i]:
            scores[n_terms] = totals[columns[i]]
            n_terms += 1
    return n_terms


@merged
def _raise_bounds(
    problem: Subproblem, stack: Stack, pool: Pool, base: float, low: int, high: int
) -> None:
    """Raise the bound for k more terms to the price of `base` less the k largest scores."""
    level, prices, steps = stack.cursor[LEVEL], pool.prices, pool.least_steps
    m, slot, n_fixed = (
        stack.counts[level, N_FREE],
        stack.counts[level, SLOT],
        stack.counts[level, N_FIXED],
    )
    scores, ranked, bounds = stack.scratch[SCORES], stack.scratch[RANKED], stack.bounds[level]
    if problem.has_ties:
        m = _score_terms(problem, stack, stack.sums[level, RSS_ALL] * steps[SCALE] + steps[SHIFT])
    for i in range(m):
        ranked[i] = np.inf
    for i in range(m):  # counting ranks vectorises, and beats a sort at these lengths
        ranked[count_above(scores, scores[i], m)] = scores[i]
    score = np.inf
    for k in range(1, high - slot + 1):
        score = ranked[k - 1] = min(ranked[k - 1], score)  # tied scores share a rank, leaving a gap
        base -= score
        bound = _price(prices, base, n_fixed + k)
        if slot + k >= low and bound > bounds[slot + k]:  # which a NaN is not
            bounds[slot + k] = bound


@merged
def _fit_diagonal(stack: Stack) -> None:
    """Find a large D for this node: factorise inverse(D) - H, and choose each pivot on the way."""
    level, scratch = stack.cursor[LEVEL], stack.scratch
    m, inverse = stack.counts[level, N_FREE], stack.inverses[stack.counts[level, INVERSE]]
    vectors, rest, weights = stack.vectors[level], stack.grams[level + 1], scratch[SCORES]
    total = _TINY
    for i in range(m):
        _copy_row(rest[i], inverse[i], i + 1)
        cost = vectors[COEF, i] ** 2 / scratch[INVERSE_DIAGONAL, i]
        weights[i] = cost + 0.5 * vectors[XY, i] ** 2 / scratch[GRAM_DIAGONAL, i]
        total += weights[i]
    for i in range(m):  # the columns that matter more get more of D
        weights[i] = (0.1 + m * weights[i] / total) / scratch[INVERSE_DIAGONAL, i]
    for last in range(m - 1, -1, -1):
        row, burden = rest[last], 0.0
        for i in range(last):
            burden += weights[i] * row[i] * row[i]
        caution = 2 + 0.4 * np.sqrt(last)  # for what this step adds to the later ones' burden
        pivot = np.sqrt(caution * burden / weights[last]) + _DIAGONAL_MARGIN * row[last]
        vectors[ROOT, last] = np.sqrt((1 - _DIAGONAL_MARGIN) / (row[last] + pivot))
        scale = -1.0 / pivot
        for i in range(last):
            subtract_multiple(rest[i], rest[i], row[i] * scale, row, i + 1)
    stack.counts[level, FITTED_AT] = m
    stack.cursor[WORK] += m * m * m // 16


@merged
def _relax(stack: Stack, count: int, toll: float) -> float:
    """Improve the perspective relaxation for `count` more columns by coordinate descent.

    Leave each column's score in SCORES, and return the base of the bound. That bound is
    valid at any point, so the descent need not converge.
    """
    level = stack.cursor[LEVEL]
    m, gram, vectors = stack.counts[level, N_FREE], stack.grams[level], stack.vectors[level]
    xy, root, point, gradient = vectors[XY], vectors[ROOT], vectors[RELAXED], vectors[GRADIENT]
    diagonal, scores = stack.scratch[GRAM_DIAGONAL], stack.scratch[SCORES]
    steep, shallow = stack.scratch[STEEP], stack.scratch[SHALLOW]
    for i in range(m):
        steep[i], shallow[i] = 1.0 / (diagonal[i] - root[i] * root[i]), 1.0 / diagonal[i]
    for _ in range(_SWEEPS):
        threshold, used = np.sqrt(toll + _TINY), 0.0
        for i in range(m):
            pull = gradient[i] + diagonal[i] * point[i]
            excess = abs(pull) - threshold * root[i]
            if (excess > 0) | (point[i] != 0):  # known early, so a wrong guess costs less
                length = min(max(excess, 0.0) * steep[i], abs(pull) * shallow[i])
                used += min(length * root[i], threshold)
                moved = np.copysign(length, pull)
                subtract_multiple(gradient, gradient, moved - point[i], gram[i], m)
                point[i] = moved
        toll *= np.sqrt((used / threshold + 2) / (count + 2))
    stack.sums[level, TOLL] = toll
    base = stack.sums[level, RSS_FIXED]
    for i in range(m):
        scaled = root[i] * point[i]
        scores[i] = (gradient[i] / root[i] + scaled) ** 2
        base += scaled * scaled - point[i] * (xy[i] - gradient[i])
    return base


@merged
def _choose_branch(problem: Subproblem, stack: Stack) -> int:
    """Return the place of the column, or of the term, whose fate matters most."""
    level = stack.cursor[LEVEL]
    m, columns, vectors = stack.counts[level, N_FREE], stack.columns[level], stack.vectors[level]
    scratch = stack.scratch
    merits, totals = scratch[SCORES], scratch[RANKED]
    for i in range(m):
        merit = vectors[XY, i] ** 2 / max(scratch[GRAM_DIAGONAL, i], MIN_VOLUME * MIN_VOLUME)
        if problem.has_inverse:
            coef, relaxed = vectors[COEF, i], vectors[RELAXED, i]
            cost = coef * coef / scratch[INVERSE_DIAGONAL, i]
            inflation = scratch[GRAM_DIAGONAL, i] * scratch[INVERSE_DIAGONAL, i]
            share = (0.2 * coef + relaxed) * vectors[XY, i]
            share += 0.7 * relaxed * relaxed * scratch[GRAM_DIAGONAL, i]
            merit = cost * (1 + 0.3 * min(inflation, 20.0)) + 0.3 * merit + share
        merits[i] = merit
    if problem.has_ties:
        for i in range(m):
            totals[columns[i]] = 0.0
        for i in range(m):
            totals[problem.leader[columns[i]]] += merits[i]
        for i in range(m):
            merits[i] = totals[problem.leader[columns[i]]]
    branch, highest = 0, -np.inf
    for i in range(m):
        if merits[i] > highest:
            branch, highest = i, merits[i]
    return branch


@merged
def _examine(problem: Subproblem, stack: Stack, pool: Pool) -> int:
    """Close what slots can be closed. Return the place to branch on, _CLOSED or _UNRANKABLE."""
    level, cursor = stack.cursor[LEVEL], stack.cursor
    m, first = stack.counts[level, N_FREE], stack.counts[level, SLOT]
    columns, bounds, limits = stack.columns[level], stack.bounds[level], pool.limits
    last = first + m
    if problem.has_ties:
        for i in range(m):
            if stack.fates[level, columns[i]] != FREE:  # an earlier choice has decided it
                return i
            last -= problem.leader[columns[i]] != columns[i]
    low, high = _live_range(bounds, limits, first, min(last, len(limits) - 1))
    if low > high:
        return _CLOSED

    gram, inverse = stack.grams[level], stack.inverses[stack.counts[level, INVERSE]]
    vectors, scratch = stack.vectors[level], stack.scratch
    for i in range(m):
        scratch[GRAM_DIAGONAL, i] = gram[i, i]
        scratch[INVERSE_DIAGONAL, i] = inverse[i, i] if problem.has_inverse else 1.0
    reach = 2 if last == first + m else 0  # a scan picks columns, so they must be whole terms
    is_bounded = problem.has_inverse and high > first + reach
    # A new D pays once enough columns have gone, and sooner if many slots are live.
    if is_bounded and (stack.counts[level, FITTED_AT] - m) * (high - low + 1) >= m:
        _fit_diagonal(stack)
    # The bound at v = b serves the large sizes, and gives the relaxation its first toll.
    is_left_to_relaxation = cursor[CREDIT] >= 0 and 2 * (high - first) < m
    is_left_to_relaxation &= stack.sums[level, TOLL] > 0
    if is_bounded and not is_left_to_relaxation:
        base = stack.sums[level, RSS_ALL]
        for i in range(m):
            scratch[SCORES, i] = (vectors[COEF, i] * vectors[ROOT, i]) ** 2
            base += scratch[SCORES, i]
        _raise_bounds(problem, stack, pool, base, low, high)
        low, high = _live_range(bounds, limits, low, high)
    while low <= high:
        grow = low <= first + reach
        if not (grow or (problem.has_inverse and high >= last - reach)):
            break
        slot = low if grow else high
        if not _scan(problem, stack, pool, slot, grow, slot - first if grow else last - slot):
            return _UNRANKABLE
        low, high = _live_range(bounds, limits, low, high)

    cursor[CREDIT] += 1
    if problem.has_inverse and low <= high and cursor[CREDIT] > 0:
        width = high - low
        count = low + (width + 2) // 5 - first  # the small sizes are the hardest to close
        toll = stack.sums[level, TOLL] or 2 * abs(scratch[RANKED, count - 1])
        base = _relax(stack, count * m // (last - first), toll)
        _raise_bounds(problem, stack, pool, base, low, high)
        low, high = _live_range(bounds, limits, low, high)
        change = _REWARD if high - low < width else -_FINE
        cursor[CREDIT] = min(cursor[CREDIT] + change, _MAX_CREDIT)
        cursor[WORK] += m * m
    return _CLOSED if low > high else _choose_branch(problem, stack)


@merged
def _move_last(matrix: Floats, j: int, last: int) -> None:
    for i in range(last + 1):
        matrix[j, i], matrix[last, i] = matrix[last, i], matrix[j, i]
    for i in range(last + 1):
        matrix[i, j], matrix[i, last] = matrix[i, last], matrix[i, j]


@merged
def _eliminate_last(matrix: Floats, out: Floats, vector: Floats, last: int) -> float:
    """Write the Schur complement of row `last` to `out`, and return its sum of squares."""
    pivots, scale, value = matrix[last], 1.0 / matrix[last, last], vector[last]
    for i in range(last):
        subtract_multiple(out[i], matrix[i], pivots[i] * scale, pivots, last)
    subtract_multiple(vector, vector, value * scale, pivots, last)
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
        if j == _UNRANKABLE:
            return STUCK
        if j == _CLOSED:
            cursor[LEVEL] -= 1
            continue

        last, column, inverse = m - 1, columns[j], stack.inverses[counts[level, INVERSE]]
        may_fix = stack.fates[level, column] != DROPPED
        may_drop = stack.fates[level, column] != FIXED
        rss_dropped = sums[level, RSS_ALL]
        if problem.has_inverse:
            rss_dropped += vectors[level, COEF, j] ** 2 / inverse[j, j]
        first, n_fixed = counts[level, SLOT], counts[level, N_FIXED]
        n_slots = min(len(bounds) - first, m + 1)
        if may_fix and may_drop:
            may_drop = False
            for k in range(min(n_slots, m)):
                limit = pool.limits[first + k]
                is_beaten = _price(pool.prices, rss_dropped, n_fixed + k) >= limit
                may_drop |= (bounds[first + k] < limit) & (not is_beaten)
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
            for row in range(N_VECTORS):
                _copy_row(vectors[child, row], vectors[level, row], m)
            _copy(stack.bounds[child], bounds, len(bounds))
            _copy(sums[child], sums[level], sums.shape[1])
            counts[child, SLOT], counts[child, N_FIXED] = first, n_fixed
            counts[child, FITTED_AT] = counts[level, FITTED_AT]
            spare = counts[child, INVERSE]
            counts[child, INVERSE], counts[level, INVERSE] = counts[level, INVERSE], spare
        if may_drop:
            stack.fates[level, column] = DROPPED
            if problem.has_ties:
                for other in range(len(columns)):
                    if problem.needs[other, column]:
                        stack.fates[level, other] = DROPPED
            if problem.has_inverse:
                own = stack.inverses[counts[level, INVERSE]]
                _eliminate_last(inverse, own, vectors[level, COEF], last)
                sums[level, RSS_ALL] = rss_dropped
                gradient, pivots = vectors[level, GRADIENT], stack.grams[level, last]
                subtract_multiple(gradient, gradient, -vectors[level, RELAXED, last], pivots, last)
                for k in range(n_slots):
                    bound = _price(pool.prices, rss_dropped, n_fixed + k)
                    if bound > bounds[first + k]:
                        bounds[first + k] = bound
        if may_fix:
            stack.fates[child, column] = FIXED
            if problem.has_ties:
                for other in range(len(columns)):
                    if problem.needs[column, other]:
                        stack.fates[child, other] = FIXED
            gradient, pivots = vectors[child, GRADIENT], stack.grams[level, last]
            subtract_multiple(gradient, gradient, gradient[last] / pivots[last], pivots, last)
            gain = _eliminate_last(stack.grams[level], stack.grams[child], vectors[child, XY], last)
            sums[child, RSS_FIXED] -= gain
            sums[child, VOLUME] = volume
            counts[child, SLOT] += problem.leader[column] == column
            counts[child, N_FIXED] += 1
        cursor[LEVEL] = child
    return FINISHED
