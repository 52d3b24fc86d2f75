"""Making the kernel's pool of models, and reading it."""

from typing import NamedTuple

import numpy as np

from ..._typing import Floats, Ints, Mask
from ._branching import (
    CAPACITY,
    COUNT,
    HEAP,
    LEADER,
    N_FACTS,
    N_FIELDS,
    N_LINKS,
    NEWCOMER,
    PRICE,
    START,
    Pool,
    sort_heap,
)


class Seating(NamedTuple):
    """The fields of a `Pool` that hold its models."""

    rows: Ints
    entries: Floats
    models: np.ndarray
    links: Ints

    @classmethod
    def empty(cls, capacities: Ints, n_bytes: int) -> "Seating":
        """Memory is not touched until a seat is taken, so spare seats cost nothing."""
        rows, ends = np.zeros((len(capacities), N_FACTS), np.int64), capacities.cumsum() + 1
        rows[:, START], rows[:, CAPACITY] = ends - capacities, capacities
        n_seats = int(ends[-1])
        return cls(
            rows,
            np.zeros((n_seats, N_FIELDS)),
            np.zeros((n_seats, n_bytes), np.uint8),
            np.zeros((N_LINKS, n_seats), np.int64),
        )

    @classmethod
    def like(cls, pool: Pool) -> "Seating":
        """Return as many seats as a pool has, all empty."""
        return cls.empty(pool.rows[:, CAPACITY], pool.models.shape[1])


def _has_a_seat_each(pool: Pool) -> bool:
    return len(pool.entries) == len(pool.rows) + 1


def taken_seats(pool: Pool) -> Ints:
    """Return the seats that hold a model, row by row."""
    counts = pool.rows[:, COUNT]
    ends = counts.cumsum()
    return np.arange(ends[-1]) + (pool.rows[:, START] - ends + counts).repeat(counts)


def ranked_seats(pool: Pool, rows: slice) -> Ints:
    """Return the seats of some rows' models: row by row, and the best first within each."""
    facts = pool.rows[rows]
    if _has_a_seat_each(pool) or facts[:, COUNT].max() <= 1:
        leaders = facts[:, LEADER]
        return leaders[leaders != NEWCOMER]
    heaps = [pool.links[HEAP, start:][:count].copy() for start, count in facts[:, [START, COUNT]]]
    for heap in heaps:
        sort_heap(pool.entries, pool.models, heap)
    return np.concatenate(heaps)


def last_prices(pool: Pool) -> Floats:
    """Return the price of each row's worst model, or infinity if the row has room."""
    rows = pool.rows
    if _has_a_seat_each(pool):
        return np.where(rows[:, COUNT], pool.entries[NEWCOMER + 1 :, PRICE], np.inf)
    worst = pool.entries[pool.links[HEAP, rows[:, START]], PRICE]
    return np.where(rows[:, COUNT] == rows[:, CAPACITY], worst, np.inf)


def unpack(pool: Pool, seats: Ints | int, n_terms: int) -> Mask:
    return np.unpackbits(pool.models.take(seats, axis=0), axis=-1, count=n_terms).view(bool)
