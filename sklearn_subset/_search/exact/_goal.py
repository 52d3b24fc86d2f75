"""What an exact search is asked to prove, and the best models that it has met."""

import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..._criteria._criterion import Prices
from ..._families import Family
from ..._limits import check_workspace
from ..._models._least_squares import SMALLER_PATH
from ..._problem._design import Design
from ..._typing import Floats, Ints, Mask
from ._branching import (
    BY_CRITERION,
    BY_SIZE,
    LOSS,
    N_COEFS,
    N_FIELDS,
    PRICE,
    WINNERS,
    Pool,
    offer_all,
)


class Winner(NamedTuple):
    """The best model met by the criterion."""

    model: Mask
    n_coefs: int
    loss: float
    price: float

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.model))


class Goal:
    """A pool of models, with the limits that a better one must beat.

    Models are compared by price: their loss, which rises with the deviance, with a penalty.
    """

    def __init__(self, design: Design, max_size: int, n_best: int, row_prices: Prices) -> None:
        shape = max_size + 2, n_best
        check_workspace(
            shape[0] * n_best * (len(design.terms) // 8 + N_FIELDS),
            f"Keeping {n_best:,} models of each of {max_size:,} sizes",
            f"{SMALLER_PATH} Or lower n_best.",
        )
        self._family: Family = design.family
        self._n_obs, self._floor = design.likelihood_size, design.floor
        self._rank = design.squares.rank
        self.row_prices = self.prices = row_prices
        self._has_wide_terms = not design.terms.are_columns
        # Whether a term that adds no rank may be part of a model that is wanted.
        self.wants_redundant_terms = False
        # By size: a price below which some model could not be certified.
        self.unsettled = np.full(max_size + 1, np.inf)
        self.pool = Pool(
            entries=np.full((*shape, N_FIELDS), np.inf),
            models=np.zeros((*shape, len(design.terms)), dtype=bool),
            limits=np.full(max_size + 1, np.inf),
            floor=float(self.loss(design.floor)),
            aim=BY_SIZE,
            row_prices=np.array(row_prices),
            prices=np.array(row_prices),
            least_steps=np.zeros(2),
            size_prices=np.array(Prices.free(max_size + 1)),
        )

    @property
    def winner(self) -> Winner | None:
        entry = self.pool.entries[WINNERS, 0]
        if entry[PRICE] == np.inf:
            return None
        return Winner(
            self.pool.models[WINNERS, 0].copy(), int(entry[N_COEFS]), entry[LOSS], entry[PRICE]
        )

    def loss(self, deviance: Floats | float) -> Floats:
        return self._family.linearised(np.maximum(deviance, self._floor), self._n_obs)

    def deviance(self, loss: Floats, at_most: Floats) -> Floats:
        """Invert `loss`, given an upper limit for each result."""
        if np.array_equal(self.loss(at_most), np.maximum(at_most, self._floor)):
            return loss.clip(0, at_most)
        return np.array([self._invert(*pair) for pair in zip(loss, at_most, strict=True)])

    def offer(self, models: Mask, n_coefs: Ints, deviance: Floats) -> None:
        offer_all(self.pool, np.ascontiguousarray(models), n_coefs, self.loss(deviance))

    def offer_one(self, model: Mask, n_coefs: int, deviance: float) -> None:
        self.offer(model[None].copy(), np.array([n_coefs]), np.array([deviance]))

    def absorb(self, other: "Goal") -> None:
        self._reoffer(other.pool, from_scratch=False)
        np.minimum(self.unsettled, other.unsettled, out=self.unsettled)

    def copy(self) -> "Goal":
        twin = copy.copy(self)
        twin.pool = copy.deepcopy(self.pool)
        twin.unsettled = self.unsettled.copy()
        return twin

    def aim_at_sizes(self, wanted: Mask) -> None:
        self._aim(BY_SIZE, wanted, self.row_prices, self.pool.size_prices)

    def aim_at_criterion(self, prices: Prices, size_prices: Prices) -> None:
        self._aim(
            BY_CRITERION, size_prices(1.0, slice(None)) < np.inf, prices, np.array(size_prices)
        )

    def _aim(self, aim: int, wanted: Mask, prices: Prices, size_prices: Floats) -> None:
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
        )
        self._reoffer(old, from_scratch=True)

    def _reoffer(self, pool: Pool, *, from_scratch: bool) -> None:
        is_set = pool.entries[..., PRICE] < np.inf
        entries = pool.entries[is_set]
        if len(entries):
            models, n_coefs = pool.models[is_set], entries[:, N_COEFS].astype(np.int64)
            if from_scratch:
                self.pool.entries[:] = np.inf
            offer_all(self.pool, models, n_coefs, entries[:, LOSS].copy())

    def _invert(self, loss: float, at_most: float) -> float:
        if loss >= self.loss(at_most):
            return at_most
        if loss <= self.pool.floor:
            return 0.0
        return brentq(lambda deviance: self.loss(deviance) - loss, 0, at_most, xtol=1e-300)


def _least_steps(prices: Prices, rank: int) -> Floats:
    """Return the least that one more coefficient adds to a price: by share, and outright."""
    n_finite = np.count_nonzero(prices(1.0, slice(rank + 1)) < np.inf)
    if n_finite < 2:
        return np.zeros(2)
    scale, shift = prices.scale[:n_finite], prices.shift[:n_finite]
    return np.array([(scale[1:] / scale[:-1]).min() - 1, (shift[1:] - shift[:-1]).min()])
