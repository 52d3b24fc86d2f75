"""Plots of a path."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models._wrapped import final_step
from .._path import SubsetPath, details_of
from .._storage import Stored
from ._drawing import ACCENT, MAIN, MAX_LEGEND, MUTED, label_sizes, new_axes, shorten
from ._wording import describe_criterion


class _PathPlot(Stored):
    """A plot of a path, and of the row that was chosen from it."""

    def __init__(self, path: SubsetPath, *, chosen: int | None = None) -> None:
        self.path, self.chosen = path, chosen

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
        model = final_step(getattr(estimator, "best_estimator_", estimator))
        check_is_fitted(model)
        if not hasattr(model, "path_"):
            raise ValueError(f"estimator must come from sklearn_subset; got {model!r}.")
        return cls(model.path_, chosen=model.best_index_).plot(ax, **options)

    def plot(self, ax: Any = None) -> Self:
        raise NotImplementedError


class PathDisplay(_PathPlot):
    """The deviance and the criteria against the size of the model.

    A cross marks the best model by each criterion, and a vertical line the chosen size. After an
    exact search, a size that is not proven has a hollow marker.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to mark.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
        One panel per criterion.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, PathDisplay
    >>> model = BestSubsetRegressor().fit(*load_diabetes(return_X_y=True))
    >>> [ax.get_ylabel() for ax in PathDisplay.from_estimator(model).ax_]
    ['RSS', 'adjusted R²', 'Cp', 'BIC']
    """

    def plot(self, ax: Any = None, *, criteria: Any = None) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or array of Axes, default=None
            One Axes per criterion, or one whose space they share. By default, a new figure.
        criteria : str or list of str, default=None
            ``"deviance"`` and any names that `SubsetPath.criterion` takes. By default the
            deviance with adjusted R^2, Cp and BIC, or with AIC and BIC for a GLM.

        Returns
        -------
        PathDisplay
            The display.
        """
        path = self.path
        deviance_label = (
            "RSS" if details_of(path).fits.sample.family.is_least_squares else "deviance"
        )
        if criteria is None:
            criteria = ["deviance", *details_of(path).usual_criteria()]
        criteria = list(criteria) if np.ndim(criteria) else [criteria]
        self.ax_ = _panels(ax, len(criteria))
        self.figure_ = self.ax_[0].figure
        was_exact = path.proven.any() or path.lower_bounds.any()
        is_hollow = was_exact & ~path.proven
        for panel, name in zip(self.ax_, criteria, strict=True):
            values = path.deviance if name == "deviance" else path.criterion(name)
            losses = np.nan_to_num(-values if name == "adjr2" else values, nan=np.inf)
            order = np.lexsort((losses, path.sizes))
            leaders = order[np.diff(path.sizes[order], prepend=-1) > 0]
            panel.plot(path.sizes[leaders], values[leaders], color=MAIN, linewidth=1)
            style = {"color": MAIN, "marker": "o", "markersize": 4, "linestyle": ""}
            panel.plot(path.sizes[~is_hollow], values[~is_hollow], **style)
            if is_hollow.any():
                panel.plot(
                    path.sizes[is_hollow],
                    values[is_hollow],
                    **style,
                    markerfacecolor="white",
                    label="not proven",
                )
            if name != "deviance":
                best = losses.argmin()
                panel.plot(
                    path.sizes[best],
                    values[best],
                    "x",
                    color=ACCENT,
                    markersize=10,
                    markeredgewidth=2,
                    label="best",
                )
            if self.chosen is not None:
                panel.axvline(path.sizes[self.chosen], color=MUTED, linestyle=":", label="chosen")
            panel.set_ylabel(
                deviance_label if name == "deviance" else describe_criterion(name, path)
            )
            label_sizes(panel)
        if self.ax_[-1].get_legend_handles_labels()[0]:
            self.ax_[-1].legend()
        return self


class SubsetDisplay(_PathPlot):
    """Which terms are in which model.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to highlight.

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

    def plot(self, ax: Any = None, *, max_features: int = 60) -> Self:
        """Draw one column per model and one row per term, the most used at the top.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_features : int, default=60
            The most terms to show.

        Returns
        -------
        SubsetDisplay
            The display.
        """
        from matplotlib.colors import ListedColormap

        path, details = self.path, details_of(self.path)
        supports = details.models()[:, : details.n_terms]
        is_new = np.append(True, np.diff(supports, axis=0).any(axis=1))  # the lasso repeats models
        cells = supports[is_new].astype(int)
        shown = np.argsort(-cells.sum(axis=0), kind="stable")[:max_features]
        if self.chosen is not None:
            cells[is_new[: self.chosen + 1].sum() - 1] *= 2
        names, sizes = list(map(shorten, details.term_names(shown.tolist()))), path.sizes[is_new]

        size = 5.5 + 0.07 * max(map(len, names)), max(3, 1.2 + 0.17 * len(names))
        self.ax_ = ax = new_axes(size) if ax is None else ax
        self.figure_ = ax.figure
        edges = np.arange(len(sizes) + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
        colours = ListedColormap(["#f0f0f0", MAIN, ACCENT])
        ax.pcolormesh(
            *edges,
            cells[:, shown].T,
            cmap=colours,
            vmin=0,
            vmax=2,
            edgecolors="white",
            linewidth=0.5 * (len(sizes) < 150),
        )
        ticks = np.arange(0, len(sizes), len(sizes) // 21 + 1)
        ax.set_xticks(ticks, sizes[ticks])
        ax.set_yticks(range(len(names)), names, fontsize="small", parse_math=False)
        ax.set(xlabel="number of terms", ylim=(len(names) - 0.5, -0.5))
        if len(shown) < supports.shape[1]:
            ax.set_ylabel(f"the {len(shown)} most used of {supports.shape[1]} terms")
        return self


class CoefficientPathDisplay(_PathPlot):
    """The coefficients against size or, for the lasso, against alpha beside their refits.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to mark.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import CoefficientPathDisplay, LassoRefit
    >>> model = LassoRefit().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> CoefficientPathDisplay.from_estimator(model).ax_.get_xlabel()
    'alpha'
    """

    def plot(self, ax: Any = None, *, standardize: bool = True) -> Self:
        """Draw one line per coefficient, and name the ten that matter most.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        standardize : bool, default=True
            Whether to multiply each coefficient by its column's standard deviation, so that
            columns in different units can be compared.

        Returns
        -------
        CoefficientPathDisplay
            The display.
        """
        from matplotlib.lines import Line2D

        path, fits = self.path, details_of(self.path).fits
        names = path.coef_names[fits.coefs.columns]
        layers, spreads = list(fits.lasso_and_refit) or [fits.coefs.values], fits.spreads
        if fits.classes is not None and layers[0].ndim > 2:  # a line for each class
            names = np.array([f"{name} ({label})" for label in fits.classes for name in names])
            layers = [values.reshape(len(path), len(names)) for values in layers]
            spreads = np.tile(spreads, len(fits.classes))
        row = len(path) - 1 if self.chosen is None else self.chosen
        weight = np.abs(layers[-1]) * spreads
        named = np.lexsort((-(weight > 0).sum(axis=0), -weight[row]))[:MAX_LEGEND]
        layers = [values * (spreads if standardize else 1) for values in layers]
        labels = [shorten(name) for name in names[named]]

        size = 6.5 + 0.07 * max(map(len, labels), default=0), 4
        self.ax_ = ax = new_axes(size) if ax is None else ax
        self.figure_ = ax.figure
        x = path.sizes if path.alphas is None else path.alphas
        styles: list[dict[str, Any]] = [
            {"linestyle": "-"},
            {"linestyle": "--", "drawstyle": "steps-post", "linewidth": 1},
        ]
        for values, style in zip(layers, styles, strict=False):
            ax.plot(
                x,
                np.delete(values, named, axis=1),
                **style | {"color": "#d0d0d0", "linewidth": 0.6},
            )
        for values, style in zip(layers, styles, strict=False):
            for rank, column in enumerate(named):
                ax.plot(x, values[:, column], **style, color=f"C{rank}")
        handles = [Line2D([], [], color=f"C{rank}") for rank in range(len(named))]
        if path.alphas is None:
            label_sizes(ax)
        else:
            ax.set(xlabel="alpha", xscale="log" if x.min() > 0 else "linear")
            ax.xaxis.set_inverted(True)
            handles += [Line2D([], [], **style, color="black") for style in styles]
            labels += ["lasso", "refit"]
        if self.chosen is not None:
            handles.append(ax.axvline(x[self.chosen], color=MUTED, linestyle=":"))
            labels.append("chosen")
        ax.set_ylabel("coefficient, per standard deviation" if standardize else "coefficient")
        # Labels are set afterwards: matplotlib would hide one that starts with an underscore.
        legend = ax.legend(
            handles, ["."] * len(labels), loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, parse_math=False)
        return self


def _panels(ax: Any, n_panels: int) -> np.ndarray:
    if ax is not None and np.size(ax) == n_panels:
        return np.ravel(ax)
    if np.size(ax) != 1:
        raise ValueError(
            f"ax must be one Axes or {n_panels}, one per criterion; got {np.size(ax)}."
        )
    n_rows = 2 if n_panels > 3 else 1
    n_columns = -(-n_panels // n_rows)
    ax = new_axes((3.7 * n_columns, 2.9 * n_rows)) if ax is None else np.ravel(ax)[0]
    figure = ax.figure
    if ax.get_subplotspec() is None:  # from add_axes
        left, bottom, right, top = ax.get_position().extents
        edges = {"left": left, "bottom": bottom, "right": right, "top": top}
        grid = figure.add_gridspec(n_rows, n_columns, **edges, wspace=0.4, hspace=0.4)
    else:
        grid = ax.get_subplotspec().subgridspec(n_rows, n_columns)
    ax.remove()
    return np.array([figure.add_subplot(grid[i]) for i in range(n_panels)])
