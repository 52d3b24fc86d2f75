"""The plot of which terms are in which model."""

from typing import Any, Self

import numpy as np

from .._checks import check_integer
from .._inference._averaging import summed_weights
from .._path import SubsetPath, details_of
from .._typing import Floats, Ints, Mask
from ._drawing import ACCENT, MAIN, annotate_rows, label_rows, new_axes_for_rows, shorten
from ._path_plot import PathPlot
from ._wording import describe_decider, label_criterion

_ABSENT, _CHOSEN = "#f0f0f0", 2
_NARROWEST = 0.002  # the least weight that gets a column: about a pixel
_NARROWEST_OUTLINED = 1 / 150  # as a share of the width: an outline would hide a narrower column


class SubsetDisplay(PathPlot):
    """Which terms are in which model.

    For a `ModelAverage`, each model is as wide as its weight, so a term's row is filled as far as
    its summed weight. Models too narrow to see share a last column, shaded by their average.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to highlight.
    criterion : str or float, default=None
        What chose it: ``"cv"``, ``"pvalue"``, or a name that `SubsetPath.criterion` takes.
    weights : ndarray of shape (n_models,), default=None
        The models' weights, the largest first.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import StepwiseSelector, SubsetDisplay
    >>> model = StepwiseSelector().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> SubsetDisplay.from_estimator(model).ax_.get_yticklabels()[0].get_text()
    'bmi'
    """

    weights: Floats | None = None

    def __init__(
        self,
        path: SubsetPath,
        *,
        chosen: int | None = None,
        criterion: str | float | None = None,
        weights: Floats | None = None,
    ) -> None:
        super().__init__(path, chosen=chosen, criterion=criterion)
        self.weights = weights

    def plot(self, ax: Any = None, *, max_features: int = 60, zoom: bool = True) -> Self:
        """Draw a column for each model and a row for each term in them, the most used at the top.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_features : int, default=60
            The most terms to show.
        zoom : bool, default=True
            Whether to leave out the models of a long path that are far larger than the chosen one.

        Returns
        -------
        SubsetDisplay
            The display.
        """
        check_integer("max_features", max_features, 1)
        details = details_of(self.path)
        models = details.models()[:, : details.n_terms]
        if self.weights is None:
            self._plot_sizes(ax, models, max_features, zoom)
        else:
            self._plot_weights(ax, models, max_features, np.asarray(self.weights, dtype=float))
        return self

    @classmethod
    def _read_more(cls, model: Any) -> dict[str, Any]:
        return {"weights": getattr(model, "weights_", None)}

    def _plot_sizes(self, ax: Any, models: Mask, max_features: int, zoom: bool) -> None:
        is_new = np.append(True, np.diff(models, axis=0).any(axis=1))  # the lasso repeats models
        rows = np.flatnonzero(is_new & self._rows_near() if zoom else is_new)
        cells, label = models[rows].astype(float), "number of terms"
        use = cells.sum(axis=0)
        if self.chosen is not None:
            cells[rows.searchsorted(self.chosen % len(models), side="right") - 1] *= _CHOSEN
            label += f" (orange: {describe_decider(self.criterion, self.path)})"
            if np.count_nonzero(use) > max_features:  # the chosen terms must not be cut
                use += len(rows) * models[self.chosen]
        self._draw(ax, cells, np.arange(len(rows) + 1) - 0.5, use, max_features)
        ticks = np.arange(0, len(rows), len(rows) // 21 + 1)
        self.ax_.set_xticks(ticks, self.path.sizes[rows[ticks]])
        self.ax_.set_xlabel(label)

    def _plot_weights(self, ax: Any, models: Mask, max_features: int, weights: Floats) -> None:
        if weights.shape != (len(models),) or not ((weights >= 0).all() and weights.any()):
            raise ValueError(
                f"weights must have a number of at least 0 for each of the {len(models)} models."
            )
        weights = weights / weights.sum()
        has_column = weights >= min(_NARROWEST, weights.max())
        cells = models[has_column].astype(float)
        if self.chosen is not None and has_column[self.chosen]:
            cells[np.count_nonzero(has_column[: self.chosen])] *= _CHOSEN
        widths, rest = weights[has_column], weights[~has_column]
        if rest.any():
            cells = np.vstack([cells, summed_weights(rest / rest.sum(), models[~has_column])])
            widths = np.append(widths, rest.sum())
        use = summed_weights(weights, models)
        shown = self._draw(ax, cells, np.append(0, widths.cumsum()), use, max_features)
        annotate_rows(self.ax_, [f"{total:.2f}" for total in use[shown]]).set_ylabel(
            "summed weight"
        )
        label = f"cumulative weight of {len(models):,} models"
        if self.criterion is not None:
            label += f", by {label_criterion(self.criterion, self.path)}"
        if rest.any():
            label += f"\n(the last column is the mean of {len(rest):,})"
        self.ax_.set(xlabel=label, xlim=(0, 1))

    def _draw(self, ax: Any, cells: Floats, edges: Floats, use: Floats, max_features: int) -> Ints:
        """Draw the terms that are used most, and return them."""
        from matplotlib.colors import LinearSegmentedColormap

        n_used = np.count_nonzero(use)
        shown = np.argsort(-use, kind="stable")[: min(n_used, max_features)]
        names = list(map(shorten, details_of(self.path).term_names(shown.tolist())))
        self.ax_ = ax = new_axes_for_rows(names, 5.5) if ax is None else ax
        self.figure_ = ax.figure
        if n_used:
            ax.pcolormesh(
                edges,
                np.arange(len(shown) + 1) - 0.5,
                cells[:, shown].T,
                cmap=LinearSegmentedColormap.from_list("", [_ABSENT, MAIN, ACCENT], 255),
                vmin=0,
                vmax=_CHOSEN,
                edgecolors="white",
                linewidth=0.5 if np.diff(edges).min() > _NARROWEST_OUTLINED * np.ptp(edges) else 0,
            )
        label_rows(ax, names)
        if len(shown) < n_used:
            ax.set_ylabel(f"{len(shown)} of the {n_used} terms in these models")
        return shown
