"""The plot of one model's coefficients, with their intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .._checks import check_flag, check_integer
from .._storage import Stored
from .._typing import Floats, Ints
from ._drawing import (
    MAIN,
    MUTED,
    annotate_rows,
    fitted_model,
    label_rows,
    new_axes_for_rows,
    shorten,
    use_log_scale,
)
from ._summary import Summary
from ._tables import format_ratio

_MAX_LOG_RATIO = 50  # beyond this a ratio says nothing, and would overflow a logarithmic axis


class CoefficientDisplay(Stored):
    """Each coefficient with its interval: as an odds, rate or hazard ratio if the family has one.

    The intercept is left out, as is a coefficient with no estimate. Coefficients are in the units
    of their columns, so their values are written beside them. One that is shrunk or separated has
    no interval, and a hollow marker.

    Parameters
    ----------
    summary : Summary
        That of an estimator, or of `split_inference`, whose intervals allow for the selection.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetClassifier, CoefficientDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = BestSubsetClassifier(3).fit(X, y > 140)
    >>> CoefficientDisplay.from_estimator(model).ax_.get_xlabel()
    'odds ratio, with the 95% interval that ignores the selection'
    """

    def __init__(self, summary: Summary) -> None:
        self.summary = summary

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: Any = None, confidence: float = 0.95, **options: Any
    ) -> Self:
        """Plot a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, or a pipeline or a search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        confidence : float, default=0.95
            The level of the intervals.
        **options : dict
            Passed to `plot`.

        Returns
        -------
        CoefficientDisplay
            The display, with its `ax_` and `figure_`.
        """
        return cls(fitted_model(estimator).summary(confidence=confidence)).plot(ax, **options)

    def plot(self, ax: Any = None, *, ratios: bool = True, max_features: int = 60) -> Self:
        """Draw one row per coefficient, in the order of the summary.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        ratios : bool, default=True
            Whether to show exp(coefficient) on a logarithmic axis, if the summary has it.
        max_features : int, default=60
            The most coefficients to show: those with the largest test statistics or, without
            tests, the largest values.

        Returns
        -------
        CoefficientDisplay
            The display.
        """
        check_flag("ratios", ratios)
        check_integer("max_features", max_features, 1)
        if not isinstance(self.summary, Summary):
            raise ValueError(
                f"summary must be what summary() returns; got a {type(self.summary).__name__}."
            )
        table = self.summary.coefficients
        if "lower" not in table:
            raise ValueError("This summary has no coefficients with intervals to plot.")
        slopes = np.flatnonzero((table["name"] != "Intercept") & ~np.isnan(table["coef"]))
        rows = _strongest(table["statistic"][slopes], table["coef"][slopes], max_features)
        rows = slopes[rows]
        names = [shorten(name) for name in table["name"][rows]]
        if "class" in table:
            names = [
                f"{name} ({shorten(str(label))})"
                for name, label in zip(names, table["class"][rows], strict=True)
            ]
        points = np.array([table[column][rows] for column in ("lower", "coef", "upper")])
        ratio = next((name for name in table if name.endswith("_ratio")), None)
        if not ratios or (np.abs(np.nan_to_num(points)) > _MAX_LOG_RATIO).any():
            ratio = None

        self.ax_ = ax = new_axes_for_rows(names, 7) if ax is None else ax
        self.figure_ = ax.figure
        lower, middle, upper = points if ratio is None else np.exp(points)
        places, has_interval = np.arange(len(rows)), np.isfinite(lower)
        ax.axvline(0 if ratio is None else 1, color=MUTED, linestyle=":", linewidth=1)
        ax.hlines(places[has_interval], lower[has_interval], upper[has_interval], color=MAIN)
        for is_drawn, face in ((has_interval, MAIN), (~has_interval, "white")):
            ax.plot(
                middle[is_drawn],
                places[is_drawn],
                "o",
                color=MAIN,
                markerfacecolor=face,
                markersize=4,
            )
        label_rows(ax, names)
        spell = partial(_spell, "{:.3g}".format if ratio is None else format_ratio)
        annotate_rows(ax, list(map(spell, lower, middle, upper)))
        ax.grid(axis="y", color="#eeeeee")
        ax.set_axisbelow(True)
        if ratio is not None:
            use_log_scale(ax)
        label = "coefficient" if ratio is None else ratio.replace("_", " ")
        ax.set_xlabel(f"{label}, with the {self.summary.interval}" if has_interval.any() else label)
        if len(rows) < len(slopes):
            ax.set_ylabel(f"the {len(rows)} strongest of {len(slopes)} coefficients")
        return self


def _strongest(statistics: Floats, coefs: Floats, count: int) -> Ints:
    """Return some rows in their order. One with no test, as under separation, is kept first."""
    strength = np.nan_to_num(np.abs(statistics), nan=np.inf)
    return np.sort(np.lexsort((-np.abs(coefs), -strength))[:count])


def _spell(spell_one: Callable[[float], str], lower: float, middle: float, upper: float) -> str:
    interval = "" if np.isnan(lower) else f" ({spell_one(lower)}, {spell_one(upper)})"
    return spell_one(middle) + interval
