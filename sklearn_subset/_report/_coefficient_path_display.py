"""The plot of a path's coefficients."""

from typing import Any, Self

import numpy as np

from .._path import details_of
from ._drawing import MAX_LEGEND, MUTED, label_sizes, new_axes, shorten, use_log_scale
from ._path_plot import PathPlot
from ._wording import describe_decider

# Of the coefficients themselves, and of a lasso's refits.
_STYLES: list[dict[str, Any]] = [
    {"linestyle": "-"},
    {"linestyle": "--", "drawstyle": "steps-post", "linewidth": 1},
]
_FAINT = {"color": "#d0d0d0", "linewidth": 0.6}


class CoefficientPathDisplay(PathPlot):
    """The coefficients against size or, for the lasso, against alpha beside their refits.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to mark.
    criterion : str or float, default=None
        What chose it: ``"cv"``, ``"pvalue"``, or a name that `SubsetPath.criterion` takes.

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

    def plot(self, ax: Any = None, *, standardize: bool = True, zoom: bool = True) -> Self:
        """Draw one line per coefficient, and name the ten that matter most.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        standardize : bool, default=True
            Whether to multiply each coefficient by its column's standard deviation, so that
            columns in different units can be compared.
        zoom : bool, default=True
            Whether to leave out the models of a long path that are far larger than the chosen one.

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
        rows = np.flatnonzero(self._rows_near()) if zoom else np.arange(len(path))
        if len(layers) > 1 and np.allclose(layers[0][rows], layers[1][rows], rtol=1e-12, atol=0):
            layers.pop()  # nothing was refitted
        weight = np.abs(layers[-1]) * spreads
        n_uses = np.count_nonzero(weight[rows], axis=0)
        is_drawn = n_uses > 0
        at_choice = weight[-1 if self.chosen is None else self.chosen, is_drawn]
        named = np.lexsort((-n_uses[is_drawn], -at_choice))[:MAX_LEGEND]
        layers = [
            (values * (spreads if standardize else 1))[rows][:, is_drawn] for values in layers
        ]
        names = names[is_drawn]
        labels = [shorten(name) for name in names[named]]

        size = 6.5 + 0.07 * max(map(len, labels), default=0), 4
        self.ax_ = ax = new_axes(size) if ax is None else ax
        self.figure_ = ax.figure
        positions = path.sizes if path.alphas is None else path.alphas
        x = positions[rows]
        styles = _STYLES[: len(layers)]
        for values, style in zip(layers, styles, strict=True):
            ax.plot(x, np.delete(values, named, axis=1), **style | _FAINT)
        for values, style in zip(layers, styles, strict=True):
            for rank, column in enumerate(named):
                ax.plot(x, values[:, column], **style, color=f"C{rank}")
        handles = [Line2D([], [], color=f"C{rank}") for rank in range(len(named))]
        if path.alphas is None:
            label_sizes(ax)
        else:
            ax.set_xlabel("alpha")
            if x.min() > 0:
                use_log_scale(ax)
            ax.xaxis.set_inverted(True)
            handles += [Line2D([], [], **style, color="black") for style in styles]
            labels += ["lasso", "refit"][: len(layers)]
        if self.chosen is not None:
            handles.append(ax.axvline(positions[self.chosen], color=MUTED, linestyle=":"))
            labels.append(describe_decider(self.criterion, path))
        ax.set_ylabel("coefficient, per standard deviation" if standardize else "coefficient")
        # Labels are set afterwards: matplotlib would hide one that starts with an underscore.
        legend = ax.legend(
            handles, ["."] * len(labels), loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, parse_math=False)
        return self

    @classmethod
    def _read_more(cls, model: Any) -> dict[str, Any]:
        if hasattr(model, "weights_"):
            raise ValueError("A ModelAverage has no path of coefficients. Use CoefficientDisplay.")
        return {}
