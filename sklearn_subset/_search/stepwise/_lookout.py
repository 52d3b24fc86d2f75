"""Ending a long forward walk once no later model can plausibly win."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._criteria._criterion import Criterion
from ..._models._model import Model
from ..._typing import Floats, Ints

# A table of so few terms keeps its whole path, and any walk may do so much work: about a second's.
ORDINARY_TERMS, _ORDINARY_WORK = 100, 2_000_000_000
_SPARE_MOVES = 20
_COEFS_PER_DOUBLING = 30  # of the cost of a move that needs fits


@dataclass
class Lookout:
    """Ends the walk `_SPARE_MOVES` past `reach` times the size that is best by a criterion."""

    make_criterion: Callable[[], Criterion]  # most walks end before it is needed
    reach: float
    least_size: int = 0

    def __post_init__(self) -> None:
        self._work = 0.0
        self._seen: list[tuple[Floats, Ints, Ints]] = []

    def is_past_hope(self, model: Model, deviance: Floats, n_coefs: Ints, sizes: Ints) -> bool:
        """Note the latest models, of which `model` is at the last. Return whether to stop."""
        growth = 0 if model.has_updates else model.n_coefs / _COEFS_PER_DOUBLING
        self._work += len(sizes) * model.work_per_move * (1 + growth)
        self._seen.append((deviance, n_coefs, sizes))
        if self._work < _ORDINARY_WORK or sizes[-1] < self.least_size:
            return False
        deviance, n_coefs, sizes = map(np.concatenate, zip(*self._seen, strict=True))
        best = sizes[self.make_criterion().score(deviance, n_coefs, sizes).argmin()]
        return bool(sizes[-1] >= self.reach * best + _SPARE_MOVES)
