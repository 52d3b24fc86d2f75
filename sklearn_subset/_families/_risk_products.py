"""Kernels for the Hessian of Cox's model that pass over only the values that are not 0.

Each merge adds c (a - b)(a - b)' for the means a and b that it joins, and their mixture
m = new a + old b goes on to later merges. If those give m m' the weight q in all, the merge hands
on q new² + c to a a' and q old² + c to b b', and leaves q new old - c for a b' + b a'. Each a is a
row, or a sum of tied rows, so only b is ever dense.
"""

from typing import NamedTuple

from .._data._split_sums import Entries
from .._jit import helper, kernel
from .._typing import Floats
from ._risk_sets import NO_GROUP, Merges, Timeline


class Pairings(NamedTuple):
    """The weights, for each of n rows by position, of its values' products with three vectors."""

    own: Floats
    joined: Floats  # the mean of what it joins
    survivors: Floats  # for an event, the mean of those who outlast it


@kernel
def find_pairings(timeline: Timeline, merges: Merges, curvature: Floats, out: Pairings) -> None:
    """`curvature` is that of each merge: the rows', by position, and then the groups'."""
    n_rows = len(timeline.rows)
    at_risk = tied = across = 0.0
    for position in range(n_rows - 1, -1, -1):
        group = timeline.closes[position]
        if group != NO_GROUP:
            new, old, own = (
                merges.group_new[group],
                merges.group_old[group],
                curvature[n_rows + group],
            )
            tied, across = at_risk * new * new + own, at_risk * new * old - own
            at_risk = at_risk * old * old + own
        new, old, own = merges.row_new[position], merges.row_old[position], curvature[position]
        later = tied if timeline.is_event[position] else at_risk
        out.own[position], out.joined[position] = later * new * new + own, later * new * old - own
        if timeline.is_event[position]:
            out.survivors[position], across = across * new, across * old
            tied = later * old * old + own
        else:
            out.survivors[position], at_risk = 0.0, later * old * old + own


@helper
def _add_row(values: Entries, row: int, amount: float, out: Floats) -> None:
    for entry in range(values.starts[row], values.starts[row + 1]):
        out[values.places[entry]] += amount * values.values[entry]


@helper
def _dot_row(values: Entries, row: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(values.starts[row], values.starts[row + 1]):
        total += values.values[entry] * vector[values.places[entry]]
    return total


@helper
def _blend(target: Floats, old: float, source: Floats, new: float) -> None:
    for j in range(len(target)):
        target[j] = old * target[j] + new * source[j]


@kernel
def add_half(
    timeline: Timeline,
    merges: Merges,
    pairings: Pairings,
    values: Entries,
    means: Floats,
    half: Floats,
) -> None:
    """Add a matrix (p, p) that, with its transpose, is the Hessian. `means` (3, p) starts at 0."""
    at_risk, tied, partner = means[0], means[1], means[2]
    for position in range(len(timeline.rows)):
        row = timeline.rows[position]
        joined = tied if timeline.is_event[position] else at_risk
        of_joined, of_survivors = pairings.joined[position], pairings.survivors[position]
        for j in range(len(partner)):
            partner[j] = of_joined * joined[j] + of_survivors * at_risk[j]
        _add_row(values, row, pairings.own[position] / 2, partner)
        for entry in range(values.starts[row], values.starts[row + 1]):
            _blend(half[values.places[entry]], 1.0, partner, values.values[entry])
        _blend(joined, merges.row_old[position], partner, 0.0)
        _add_row(values, row, merges.row_new[position], joined)
        group = timeline.closes[position]
        if group != NO_GROUP:
            _blend(at_risk, merges.group_old[group], tied, merges.group_new[group])


@helper
def _turn(values: Entries, row: int, matrix: Floats, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for entry in range(values.starts[row], values.starts[row + 1]):
        _blend(out, 1.0, matrix[values.places[entry]], values.values[entry])


@kernel
def find_overlaps(
    timeline: Timeline,
    merges: Merges,
    pairings: Pairings,
    values: Entries,
    matrix: Floats,
    vectors: Floats,
    overlaps: Floats,
    by_group: Floats,
) -> None:
    """Take inner products in a symmetric matrix (p, p). `vectors` (5, p) starts at 0.

    `overlaps` (n,) gets each row's product with its row of W X. `by_group` (3, g) gets the products
    of the survivors' mean with itself and with the events', and of the events' with itself.
    """
    turned, at_risk, tied = vectors[0], vectors[1], vectors[2]
    of_survivors = across = of_events = 0.0
    for position in range(len(timeline.rows)):  # the pairs with rows that joined before
        row, is_event = timeline.rows[position], timeline.is_event[position]
        new, old = merges.row_new[position], merges.row_old[position]
        joined = tied if is_event else at_risk
        _turn(values, row, matrix, turned)
        own, with_joined = _dot_row(values, row, turned), _dot_row(values, row, joined)
        with_survivors = _dot_row(values, row, at_risk)
        overlaps[row] = pairings.own[position] * own + pairings.joined[position] * with_joined
        overlaps[row] += pairings.survivors[position] * with_survivors
        added = new * (2 * old * with_joined + new * own)
        if is_event:
            of_events, across = old * old * of_events + added, old * across + new * with_survivors
        else:
            of_survivors = old * old * of_survivors + added
        _blend(joined, old, turned, new)
        group = timeline.closes[position]
        if group != NO_GROUP:
            by_group[0, group], by_group[1, group] = of_survivors, across
            by_group[2, group] = of_events
            new, old = merges.group_new[group], merges.group_old[group]
            of_survivors = old * old * of_survivors + new * (2 * old * across + new * of_events)
            _blend(at_risk, old, tied, new)
    at_risk, tied = vectors[3], vectors[4]
    for position in range(len(timeline.rows) - 1, -1, -1):  # and with those that join after
        row, group = timeline.rows[position], timeline.closes[position]
        if group != NO_GROUP:
            _blend(tied, 0.0, at_risk, merges.group_new[group])
            _blend(at_risk, merges.group_old[group], tied, 0.0)
        joined = tied if timeline.is_event[position] else at_risk
        overlaps[row] += merges.row_new[position] * _dot_row(values, row, joined)
        _turn(values, row, matrix, turned)
        _blend(joined, merges.row_old[position], turned, pairings.joined[position])
        _blend(at_risk, 1.0, turned, pairings.survivors[position])
