"""What an exact search is asked to prove, and the best models that it has met."""

import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import binom

from ..._criteria._criterion import Prices
from ..._families import Family
from ..._limits import check_workspace
from ..._models._least_squares import SMALLER_PATH
from ..._problem._design import Design
from ..._tolerances import PROOF_SLACK
from ..._typing import Floats, Ints, Mask
from ._branching import (
    BY_CRITERION,
    BY_SIZE,
    LEADER,
    LOSS,
    N_COEFS,
    N_FIELDS,
    N_LINKS,
    NEWCOMER,
    PRICE,
    WINNERS,
    Pair,
    Pool,
    offer_all,
)
from ._pool import Seating, last_prices, ranked_seats, taken_seats, unpack

NO_MARGIN = 1.0, np.inf
_INVERSION_ROUNDS = 11  # which must be odd


class Winner(NamedTuple):
    """The best model met, of one size or by the criterion."""

    model: Mask
    n_coefs: int
    loss: float
    price: float

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.model))


class Kept(NamedTuple):
    """Some of the pool's models."""

    models: Mask
    prices: Floats


class Goal:
    """A pool of models, with the limits that a better one must beat.

    Models are compared by price: their loss, which rises with the deviance, with a penalty.
    It keeps the `n_best` of each size, and the `n_winners` best by a criterion.
    """

    def __init__(
        self, design: Design, max_size: int, n_best: int, row_prices: Prices, n_winners: int = 1
    ) -> None:
        self.n_best, self._n_terms = n_best, len(design.terms)
        self._family: Family = design.family
        self._n_obs, self._floor = design.likelihood_size, design.floor
        self._rank = design.squares.rank
        self.row_prices = self.prices = row_prices
        self._has_wide_terms = not design.terms.are_columns
        # Whether a term that adds no rank may be part of a model that is wanted.
        self.wants_redundant_terms = False
        # By size: a price below which some model could not be certified.
        self.unsettled = np.full(max_size + 1, np.inf)
        table = np.array(row_prices)
        self.pool = Pool(
            *_make_seating(self._n_terms, max_size, n_best, n_winners),
            limits=self.unsettled.copy(),
            floor=float(self.loss(design.floor)),
            aim=BY_SIZE,
            row_prices=table,
            prices=table,
            least_steps=(0.0, 0.0),
            size_prices=np.array(Prices.free(max_size + 1)),
            margin=NO_MARGIN,
        )

    @property
    def winner(self) -> Winner | None:
        return self.leader(WINNERS)

    def leader(self, size: int) -> Winner | None:
        seat = self.pool.rows[size, LEADER]
        if seat == NEWCOMER:
            return None
        entry, model = self.pool.entries[seat], unpack(self.pool, seat, self._n_terms)
        return Winner(model, int(entry[N_COEFS]), entry[LOSS], entry[PRICE])

    def best_of_each_size(self) -> Kept:
        """Return the models by size, and the best first within each."""
        return self._read(ranked_seats(self.pool, slice(WINNERS)))

    def winners(self) -> Kept:
        """Return the models that are kept by the criterion, the best first."""
        seats, (scale, shift) = ranked_seats(self.pool, slice(WINNERS, None)), self.pool.margin
        prices = self.pool.entries[seats, PRICE]
        # Those that came before the best may have fallen out of its margin.
        edge = (prices.min(initial=np.inf) * scale + shift) * (1 + PROOF_SLACK)
        return self._read(seats[prices <= edge])

    def every_model(self) -> Mask:
        return self._read(taken_seats(self.pool)).models

    def last_prices(self) -> Floats:
        """Return, by size, the price of the worst model kept, or infinity if there is room."""
        return last_prices(self.pool)[:WINNERS]

    def loss(self, deviance: Floats | float) -> Floats:
        return self._family.linearised(np.maximum(deviance, self._floor), self._n_obs)

    def deviance(self, loss: Floats, at_most: Floats) -> Floats:
        """Invert `loss`, given an upper limit for each result."""
        if np.array_equal(self.loss(at_most), np.maximum(at_most, self._floor)):
            return loss.clip(0, at_most)
        return np.array([self._invert(*pair) for pair in zip(loss, at_most, strict=True)])

    def ceilings(self, bounds: Floats, n_counts: int) -> Floats:
        """Return, by size and number of coefficients, a deviance that a model must be under.

        It is minus infinity where a node with these bounds has nothing to find.
        """
        limits, counts = self.pool.limits, np.arange(n_counts)
        is_open = (bounds < limits)[:, None] & (self.prices(1.0, counts) < np.inf)
        with np.errstate(invalid="ignore"):  # where a price is infinite
            losses = self.prices.undo(limits[:, None], counts)
        is_open &= losses > self.pool.floor
        ceilings = np.where(is_open, losses, -np.inf)
        if self._family.has_dispersion:
            # The loss over the deviance rises, so every second guess is too high.
            is_open &= losses < np.inf
            losses, guess = losses[is_open], np.full(np.count_nonzero(is_open), self._floor)
            for _ in range(_INVERSION_ROUNDS):
                guess = np.maximum(losses * guess / self.loss(guess), self._floor)
            ceilings[is_open] = guess
        return ceilings

    def offer(self, models: Mask, n_coefs: Ints, deviance: Floats) -> None:
        offer_all(self.pool, np.ascontiguousarray(models), n_coefs, self.loss(deviance))

    def offer_one(self, model: Mask, n_coefs: int, deviance: float) -> None:
        self.offer(model[None].copy(), np.array([n_coefs]), np.array([deviance]))

    def absorb(self, other: "Goal") -> None:
        self._reoffer(other.pool)
        np.minimum(self.unsettled, other.unsettled, out=self.unsettled)

    def copy(self) -> "Goal":
        twin = copy.copy(self)
        twin.pool = self.pool._replace(
            **Seating.like(self.pool)._asdict(),  # a copy would touch the spare seats' memory
            limits=self.pool.limits.copy(),
            row_prices=self.pool.row_prices.copy(),
            prices=self.pool.prices.copy(),
            size_prices=self.pool.size_prices.copy(),
        )
        twin.unsettled = self.unsettled.copy()
        twin.absorb(self)
        return twin

    def aim_at_sizes(self, wanted: Mask) -> None:
        self._aim(BY_SIZE, wanted, self.row_prices, self.pool.size_prices, NO_MARGIN)

    def aim_at_criterion(
        self, prices: Prices, size_prices: Prices, margin: Pair = NO_MARGIN
    ) -> None:
        """Want the best model, and all whose price is at most its own, scaled and shifted."""
        wanted = size_prices(1.0, slice(None)) < np.inf
        self._aim(BY_CRITERION, wanted, prices, np.array(size_prices), margin)

    def _aim(
        self,
        aim: int,
        wanted: Mask,
        prices: Prices,
        size_prices: Floats,
        margin: Pair,
    ) -> None:
        old, self.prices = self.pool, prices
        self.unsettled[:] = np.inf
        self.pool = old._replace(
            limits=np.where(wanted, np.inf, 0),
            aim=aim,
            prices=np.array(prices),
            least_steps=_least_steps(prices, self._rank)
            if self._has_wide_terms
            else old.least_steps,
            size_prices=size_prices,
            margin=margin,
        )
        if np.count_nonzero(old.rows[:, LEADER]):
            self.pool = self.pool._replace(**Seating.like(old)._asdict())
            self._reoffer(old)

    def _reoffer(self, pool: Pool) -> None:
        seats = taken_seats(pool)
        n_coefs, losses = pool.entries[seats, N_COEFS].astype(np.int64), pool.entries[seats, LOSS]
        offer_all(self.pool, unpack(pool, seats, self._n_terms), n_coefs, losses)

    def _read(self, seats: Ints) -> Kept:
        return Kept(unpack(self.pool, seats, self._n_terms), self.pool.entries[seats, PRICE])

    def _invert(self, loss: float, at_most: float) -> float:
        if loss >= self.loss(at_most):
            return at_most
        if loss <= self.pool.floor:
            return 0.0
        return brentq(lambda deviance: self.loss(deviance) - loss, 0, at_most, xtol=1e-300)


def _make_seating(n_terms: int, max_size: int, n_best: int, n_winners: int) -> Seating:
    """Give each row the seats that it asks for, or as many as there are models."""
    n_bytes = (n_terms + 7) // 8
    if n_best == n_winners == 1:
        return Seating.empty(np.ones(max_size + 2, dtype=np.int64), n_bytes)
    n_models = binom(n_terms, np.arange(max_size + 1)).round()
    n_winning = min(n_models.clip(1, n_winners).sum(), n_winners)
    capacities = np.append(n_models.clip(1, n_best), n_winning)
    # Models are read back with a byte for each term.
    n_seats, values_per_seat = int(capacities.sum()), n_terms // 8 + N_FIELDS + N_LINKS
    cure = "Lower max_models." if n_winners > n_best else f"{SMALLER_PATH} Or lower n_best."
    check_workspace(
        n_seats * values_per_seat, f"Keeping {n_seats:,.0f} models of {n_terms:,} terms", cure
    )
    return Seating.empty(capacities.astype(np.int64), n_bytes)


def _least_steps(prices: Prices, rank: int) -> Pair:
    """Return the least that one more coefficient adds to a price: by share, and outright."""
    n_finite = np.count_nonzero(prices(1.0, slice(rank + 1)) < np.inf)
    if n_finite < 2:
        return (0.0, 0.0)
    scale, shift = prices.scale[:n_finite], prices.shift[:n_finite]
    return float((scale[1:] / scale[:-1]).min() - 1), float((shift[1:] - shift[:-1]).min())
