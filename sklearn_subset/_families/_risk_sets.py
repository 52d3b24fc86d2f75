"""Kernels that pass over survival times from the latest to the earliest.

In that order each risk set is the last one and some new rows. A censored row joins it alone. The
events of one time first merge into a group, which then joins. Every merge is described by the log
odds of the newcomer against what was there, so nothing overflows and nothing cancels.
"""

from typing import NamedTuple

import numpy as np

from .._jit import helper, kernel
from .._typing import Floats, Ints, Mask


class Timeline(NamedTuple):
    """n rows in that order, the censored first among equal times, with g times of events."""

    rows: Ints  # (n,): the row at each position
    is_event: Mask  # (n,)
    closes: Ints  # (n,): the group whose last event is here, or NO_GROUP


class Merges(NamedTuple):
    """The shares of the newcomer, and of what was there, in each merge."""

    row_new: Floats  # (n,), by position
    row_old: Floats
    group_new: Floats  # (g,)
    group_old: Floats


class Ties(NamedTuple):
    """Efron's terms: a group of d tied events has d."""

    starts: Ints  # (g + 1,): each group's first term
    left: Floats  # by term: the share of its group's risk that it counts
    weight: Floats


NO_GROUP = -1


@helper
def _log_add(a: float, b: float) -> float:
    return max(a, b) + np.log1p(np.exp(-abs(a - b)))


@helper
def _mix(a: float, a_share: float, b: float, b_share: float) -> float:
    """Average two values so that equal ones stay exact: rounding would pass for a contrast."""
    return a + b_share * (b - a) if a_share > b_share else b + a_share * (a - b)


@kernel
def weigh(
    timeline: Timeline, log_risk: Floats, row_odds: Floats, group_odds: Floats, group_risk: Floats
) -> None:
    """Fill in the log odds of each merge, by position and by group, and each group's log risk."""
    at_risk = tied = -np.inf
    for position in range(len(timeline.rows)):
        risk = log_risk[timeline.rows[position]]
        if timeline.is_event[position]:
            row_odds[position], tied = risk - tied, _log_add(tied, risk)
        else:
            row_odds[position], at_risk = risk - at_risk, _log_add(at_risk, risk)
        group = timeline.closes[position]
        if group != NO_GROUP:
            group_odds[group], group_risk[group] = tied - at_risk, tied
            at_risk, tied = _log_add(at_risk, tied), -np.inf


@kernel
def sum_hazards(timeline: Timeline, ties: Ties, risk: Floats, sums: Floats, hazard: Floats) -> None:
    """Fill in each row's cumulative `hazard` (n,), and the `sums` of risk in each term.

    These are plain sums: quick, but only for risks that neither overflow nor vanish.
    """
    at_risk = tied = 0.0
    for position in range(len(timeline.rows)):
        if timeline.is_event[position]:
            tied += risk[timeline.rows[position]]
        else:
            at_risk += risk[timeline.rows[position]]
        group = timeline.closes[position]
        if group != NO_GROUP:
            for term in range(ties.starts[group], ties.starts[group + 1]):
                sums[term] = at_risk + ties.left[term] * tied
            at_risk, tied = at_risk + tied, 0.0
    of_survivors = of_events = 0.0
    for position in range(len(timeline.rows) - 1, -1, -1):
        group = timeline.closes[position]
        if group != NO_GROUP:
            of_events = of_survivors
            for term in range(ties.starts[group], ties.starts[group + 1]):
                jump = ties.weight[term] / sums[term]
                of_survivors, of_events = of_survivors + jump, of_events + ties.left[term] * jump
        hazard[timeline.rows[position]] = of_events if timeline.is_event[position] else of_survivors


@kernel
def average(
    timeline: Timeline,
    merges: Merges,
    values: Floats,
    contrasts: Floats,
    survivors: Floats,
    events: Floats,
) -> None:
    """For each of m vectors of shape (n,), fill in its risk-weighted means.

    `contrasts` (m, n) gets each row's value less the mean of what it joins. `survivors` and
    `events` (m, g) get the means of those who outlast each group, and of the group.
    """
    for i in range(len(values)):
        at_risk = tied = 0.0
        for position in range(len(timeline.rows)):
            value, new, old = (
                values[i, timeline.rows[position]],
                merges.row_new[position],
                merges.row_old[position],
            )
            if timeline.is_event[position]:
                contrasts[i, position], tied = value - tied, _mix(tied, old, value, new)
            else:
                contrasts[i, position], at_risk = value - at_risk, _mix(at_risk, old, value, new)
            group = timeline.closes[position]
            if group != NO_GROUP:
                survivors[i, group], events[i, group] = at_risk, tied
                at_risk = _mix(at_risk, merges.group_old[group], tied, merges.group_new[group])


@kernel
def share_out(
    timeline: Timeline,
    merges: Merges,
    survivors: Floats,
    events: Floats,
    out: Floats,
    inherited: Floats,
) -> None:
    """Share amounts (m, g) among each group's survivors and events by risk: `average` transposed.

    `out` (m, n) gets each row's total, and `inherited` (m, g) each group's from earlier times.
    """
    for i in range(len(out)):
        at_risk = tied = 0.0
        for position in range(len(timeline.rows) - 1, -1, -1):
            group = timeline.closes[position]
            if group != NO_GROUP:
                inherited[i, group] = at_risk * merges.group_new[group]
                tied = inherited[i, group] + events[i, group]
                at_risk = at_risk * merges.group_old[group] + survivors[i, group]
            row, new, old = (
                timeline.rows[position],
                merges.row_new[position],
                merges.row_old[position],
            )
            if timeline.is_event[position]:
                out[i, row], tied = tied * new, tied * old
            else:
                out[i, row], at_risk = at_risk * new, at_risk * old


@kernel
def reach(
    timeline: Timeline,
    merges: Merges,
    values: Floats,
    survivors: Floats,
    events: Floats,
    out: Floats,
) -> None:
    """Bound, for each of m vectors, how far any row is from the mean of a risk set that has it."""
    for i in range(len(values)):
        low = tied_low = np.inf
        high = tied_high = -np.inf
        furthest, n_tied = 0.0, 0
        for position in range(len(timeline.rows)):
            value = values[i, timeline.rows[position]]
            if timeline.is_event[position]:
                tied_low, tied_high, n_tied = (
                    min(tied_low, value),
                    max(tied_high, value),
                    n_tied + 1,
                )
            elif merges.row_old[position] == 0:
                low = high = value
            elif merges.row_new[position] > 0:
                low, high = min(low, value), max(high, value)
            group = timeline.closes[position]
            if group != NO_GROUP:
                new, old = merges.group_new[group], merges.group_old[group]
                low, high = (
                    (min(low, tied_low), max(high, tied_high)) if old else (tied_low, tied_high)
                )
                # With ties, the means run from the whole risk set's towards the survivors'.
                whole = old * survivors[i, group] + new * events[i, group]
                other = survivors[i, group] if n_tied > 1 and old else whole
                furthest = max(furthest, high - min(whole, other), max(whole, other) - low)
                tied_low, tied_high, n_tied = np.inf, -np.inf, 0
        out[i] = furthest


@kernel
def count_pairs(
    timeline: Timeline, ranks: Ints, weight: Floats, tree: Floats, totals: Floats
) -> None:
    """Add up the weights of the pairs in which the earlier event has a higher, equal or any rank.

    `tree` is a zeroed Fenwick tree over the ranks, which start at 1.
    """
    n_entered, at_risk = 0, 0.0
    for position in range(len(timeline.rows)):
        row = timeline.rows[position]
        if timeline.is_event[position]:
            lower = _sum_up_to(tree, ranks[row] - 1)
            totals[0] += weight[row] * lower
            totals[1] += weight[row] * (_sum_up_to(tree, ranks[row]) - lower)
            totals[2] += weight[row] * at_risk
            if timeline.closes[position] == NO_GROUP:  # tied events are not compared
                continue
        while n_entered <= position:
            row = timeline.rows[n_entered]
            node, at_risk, n_entered = ranks[row], at_risk + weight[row], n_entered + 1
            while node < len(tree):
                tree[node] += weight[row]
                node += node & -node


@helper
def _sum_up_to(tree: Floats, node: int) -> float:
    total = 0.0
    while node > 0:
        total += tree[node]
        node -= node & -node
    return total


def order_times(is_event: Mask, time: Floats) -> Timeline:
    rows = np.lexsort((is_event, -time))
    is_event, time = is_event[rows], time[rows]
    is_last = is_event & np.append(time[1:] != time[:-1], True)
    return Timeline(rows, is_event, np.where(is_last, is_last.cumsum() - 1, NO_GROUP))
