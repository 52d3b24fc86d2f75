"""What the search asks of a solver of the lasso."""

from abc import ABC, abstractmethod

import numpy as np

from ..._heartbeat import Count
from ..._models._fits import LassoFits
from ..._problem._design import Design
from ..._typing import Floats


def uncounted(n_fits: int) -> None:
    """Stand in for a progress bar."""


class Lasso(ABC):
    """The lasso of one design."""

    def __init__(self, design: Design, count: Count) -> None:
        self.design, self.count = design, count

    @abstractmethod
    def null_alpha(self) -> float:
        """Return the least alpha at which no penalised term has entered."""

    @abstractmethod
    def fit(self, alphas: Floats, max_size: int, n_refits: int) -> LassoFits:
        """Fit at each of the falling `alphas`, up to the first with more than `max_size` terms.

        Only the first `n_refits` need a refit.
        """

    @abstractmethod
    def alphas_towards(self, size: int, grid: Floats) -> Floats:
        """Return alphas to add to a grid that has stepped over a size."""

    def grid(self, n_alphas: int) -> Floats:
        """Return alphas that fall log-evenly from the null one."""
        top = self.null_alpha()
        decades = 2 if len(self.design.terms.columns) > self.design.n_obs else 4
        return top * 10 ** np.linspace(0, -decades, n_alphas) if top else np.zeros(1)
