"""Ending a long forward walk once no later model can plausibly win."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._criteria._criterion import Criterion
from ..._models._glm import GeneralisedLinear
from ..._models._model import Model
from ..._models._updates import MANY_COLUMNS
from ._judges import OPTIMISM

ORDINARY_COLUMNS = 100  # a table of no more keeps its whole path
ORDINARY_WORK = 2_000_000_000  # about a second's
_WORK_PER_FIT = 5  # for each row and pair of columns, with the steps that separation takes
# Cross-validation may keep far more terms than "auto" does, if many matter a little.
CRITERION_REACH, CV_REACH = 1.5, 4.0
_COEFS_PER_DOUBLING = 30  # of the cost of a move that needs fits
# Where bounds are weak, as under separation, every move fits nearly every candidate.
_DEAR_MOVE, _FEW_SPARE_MOVES = ORDINARY_WORK // 10, 5


@dataclass
class Lookout:
    """Ends the walk some moves past `reach` times the size that is best by a criterion."""

    make_criterion: Callable[[], Criterion]  # most walks end before it is needed
    reach: float
    least_size: int = 0
    least_work: float = ORDINARY_WORK
    n_spare_moves: int = 20

    def __post_init__(self) -> None:
        self._work = 0.0
        self._work_of_fits: int | None = None
        self._seen: list[tuple[float, int, int]] = []

    def is_past_hope(self, model: Model, n_moves: int) -> bool:
        """Note the model that some more moves have led to, and return whether to stop."""
        growth = 0 if model.has_updates else model.n_coefs / _COEFS_PER_DOUBLING
        work_of_fits = self._new_work_of_fits(model)
        self._work += max(n_moves * model.work_per_move * (1 + growth), work_of_fits)
        size = int(np.count_nonzero(model.terms))
        self._seen.append((model.deviance, model.n_coefs, size))
        if size < self.least_size:
            return False
        if self._work >= self.least_work:
            n_spare = self.n_spare_moves
            if work_of_fits >= _DEAR_MOVE:
                n_spare = min(n_spare, _FEW_SPARE_MOVES)
            return size >= self.reach * self._best()[0] + n_spare
        return self._are_only_dear_losers_left(model)

    def _new_work_of_fits(self, model: Model) -> int:
        """Return the work of the fits that were made since the last look."""
        if not isinstance(model, GeneralisedLinear):
            return 0
        before, self._work_of_fits = self._work_of_fits, model.work_of_fits
        return 0 if before is None else model.work_of_fits - before

    def _best(self) -> tuple[int, float]:
        """Return the size and the score of the best model so far."""
        deviance, n_coefs, sizes = map(np.array, zip(*self._seen, strict=True))
        scores = self.make_criterion().score(deviance, n_coefs, sizes)
        return int(sizes[scores.argmin()]), scores.min()

    def _are_only_dear_losers_left(self, model: Model) -> bool:
        """A factor of very many levels can take longer to fit than all the rest of a walk."""
        terms = model.squares.terms
        moves = (~model.terms).nonzero()[0]
        if terms.are_columns or not len(moves):
            return False
        widths = terms.widths[moves]
        width = float(widths.min())
        work = (
            0.1 * width**3 if model.has_updates else _WORK_PER_FIT * model.squares.n_obs * width**2
        )
        if width <= MANY_COLUMNS or work < self.least_work:
            return False
        gains = model.estimate_gains(moves)
        if gains is None:
            hoped = model.outlook(moves).deviance
        else:
            hoped = model.deviance - OPTIMISM * np.nan_to_num(gains, nan=np.inf)
        size = np.count_nonzero(model.terms) + 1
        scores = self.make_criterion().score(
            hoped, model.n_coefs + widths, np.full(len(moves), size)
        )
        return bool(scores.min() > self._best()[1])
