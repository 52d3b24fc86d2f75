"""What the plots of a path share."""

from typing import Any, Self

import numpy as np

from .._path import SubsetPath
from .._storage import Stored
from .._typing import Mask
from ._drawing import fitted_model

_DECIDERS = {"cv": "cv", "step_cv": "cv", "pvalue": "pvalue"}
_SIZES_BEYOND = 10  # a zoomed plot goes this far past twice the size that matters


class PathPlot(Stored):
    """A plot of a path, and of the row that was chosen from it."""

    criterion: str | float | None = None

    def __init__(
        self, path: SubsetPath, *, chosen: int | None = None, criterion: str | float | None = None
    ) -> None:
        self.path, self.chosen, self.criterion = path, chosen, criterion

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **options: Any) -> Self:
        """Plot a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, or a pipeline or a search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **options : dict
            Passed to `plot`.

        Returns
        -------
        object
            The display, with its `ax_` and `figure_`.
        """
        model = fitted_model(estimator)
        choice = model.choice_
        display = cls(
            model.path_,
            chosen=model.best_index_,
            criterion=_DECIDERS.get(choice.by, choice.criterion),
            **cls._read_more(model),
        )
        return display.plot(ax, **options)

    def plot(self, ax: Any = None) -> Self:
        raise NotImplementedError

    @classmethod
    def _read_more(cls, model: Any) -> dict[str, Any]:
        """Return the constructor's other arguments, given a fitted estimator."""
        return {}

    def _rows_near(self, *rows: int) -> Mask:
        """Mark the models that are not far larger than the chosen one, or than these."""
        sizes = self.path.sizes
        if self.chosen is None:
            return np.ones(len(sizes), dtype=bool)
        return sizes <= max(
            2 * sizes[self.chosen] + _SIZES_BEYOND, sizes[list(rows)].max(initial=0) + 2
        )
