"""What an exact search is asked to prove, and the best models that it has met."""

import copy

import numpy as np
from scipy.optimize import brentq

from .._criteria import Criterion
from .._data._design import Design
from .._limits import check_workspace
from .._typing import Floats, Ints, Mask
from ._branching import KEY, LOSS, N_COEFS, Pool, offer_all
from ._least_squares import SMALLER_PATH
from ._stepwise import Bounds

_NONE = np.empty(0)


class Goal:
    """A pool of models, with the limits that a better one must beat.

    The pool ranks models by a loss that rises with the deviance. It is the deviance itself except
    for the Gamma family, whose criteria are only logarithmic in exp(-2 log L / n).
    """

    def __init__(self, design: Design, max_size: int, n_best: int) -> None:
        shape = max_size + 2, n_best
        check_workspace(
            shape[0] * n_best * (len(design.terms) // 8 + 3),
            f"Keeping {n_best:,} models of each of {max_size:,} sizes",
            f"{SMALLER_PATH} Or lower n_best.",
        )
        self._family, self._n_obs, self._floor = design.family, design.n_obs, design.floor
        self._is_transformed = design.family.has_dispersion and not design.is_least_squares
        self.by_coefs = False
        self.pool = Pool(
            entries=np.full((*shape, 3), np.inf),
            models=np.zeros((*shape, len(design.terms)), dtype=bool),
            limits=np.full(max_size + 1, np.inf),
            floor=float(self.loss(design.floor)),
            coef_penalty=_NONE,
            size_penalty=_NONE,
            slot_penalty=_NONE,
            is_logarithmic=False,
        )

    def loss(self, deviance: Floats | float) -> Floats:
        deviance = np.maximum(deviance, self._floor)
        if self._is_transformed:
            return np.exp(self._family.misfit(deviance, self._n_obs) / self._n_obs)
        return deviance

    def deviance(self, loss: Floats, at_most: Floats) -> Floats:
        """Invert `loss`, given an upper limit for each result."""
        if not self._is_transformed:
            return np.minimum(loss, at_most)
        return np.array(
            [
                brentq(lambda d, value=value: self.loss(d) - value, 0, top, xtol=1e-300)
                if value < self.loss(top)
                else top
                for value, top in zip(loss, at_most, strict=True)
            ]
        )

    def offer(self, models: Mask, n_coefs: Ints, deviance: Floats) -> None:
        offer_all(self.pool, np.ascontiguousarray(models), n_coefs, self.loss(deviance))

    def offer_one(self, model: Mask, n_coefs: int, deviance: float) -> None:
        self.offer(model[None], np.array([n_coefs]), np.array([deviance]))

    def absorb(self, pool: Pool) -> None:
        is_set = pool.entries[..., KEY] < np.inf
        entries = pool.entries[is_set]
        n_coefs = entries[:, N_COEFS].astype(np.int64)
        offer_all(self.pool, pool.models[is_set], n_coefs, entries[:, LOSS].copy())

    def copy(self) -> "Goal":
        twin = copy.copy(self)
        twin.pool = copy.deepcopy(self.pool)
        return twin

    def aim_at_sizes(self, wanted: Mask) -> None:
        self.by_coefs = False
        self._aim(np.where(wanted, np.inf, 0), _NONE, _NONE, _NONE, False)

    def aim_at_criterion(self, design: Design, criterion: Criterion, bounds: Bounds) -> None:
        terms, scale = design.terms, design.n_obs if criterion.is_logarithmic else 1
        is_tied = terms.have_hierarchy or terms.n_forced > 0
        has_hollow_terms = (is_tied or not terms.are_columns) and (
            design.rank < len(terms.columns) or not terms.widths.all()
        )
        self.by_coefs = has_hollow_terms or not terms.are_columns

        sizes = np.arange(len(self.pool.entries) - 1)
        size_penalty = criterion.size_penalty(sizes) / scale
        size_penalty[: bounds.min_size] = size_penalty[bounds.max_size + 1 :] = np.inf
        most_coefs = np.append(0, np.sort(terms.widths)[::-1][: bounds.max_size].cumsum())
        n_coefs = np.arange(int(min(most_coefs[-1], design.reduced.max_rank, bounds.max_coefs)) + 1)
        coef_penalty = criterion.coef_penalty(n_coefs) / scale
        # The size penalty is concave, so over a range of sizes it is least at one end.
        fewest = most_coefs.searchsorted(n_coefs).clip(bounds.min_size, bounds.max_size)
        most = bounds.max_size if has_hollow_terms else n_coefs.clip(max=bounds.max_size)
        slot_penalty = coef_penalty + np.minimum(size_penalty[fewest], size_penalty[most])
        slot_penalty[most < fewest] = np.inf
        limits = np.where(slot_penalty < np.inf, np.inf, 0)
        self._aim(limits, coef_penalty, size_penalty, slot_penalty, criterion.is_logarithmic)

    def _aim(
        self,
        limits: Floats,
        coef_penalty: Floats,
        size_penalty: Floats,
        slot_penalty: Floats,
        is_logarithmic: bool,
    ) -> None:
        old = self.pool
        self.pool = Pool(
            np.full_like(old.entries, np.inf),
            np.zeros_like(old.models),
            limits,
            old.floor,
            coef_penalty,
            size_penalty,
            slot_penalty,
            is_logarithmic,
        )
        self.absorb(old)
