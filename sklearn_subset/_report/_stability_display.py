"""The plot of how often each term is chosen."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .._checks import check_integer
from .._inference._resampling import selection_stability
from .._storage import Stored
from .._typing import Table
from ._drawing import MAIN, MUTED, label_rows, new_axes_for_rows, shorten


class StabilityDisplay(Stored):
    """The share of resamples in which each term is chosen, the commonest at the top.

    Parameters
    ----------
    stability : Bunch
        What `selection_stability` returns.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, StabilityDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> display = StabilityDisplay.from_estimator(BestSubsetRegressor(), X, y, random_state=0)
    >>> display.ax_.get_yticklabels()[0].get_text()
    'bmi'
    """

    def __init__(self, stability: Mapping[str, Any]) -> None:
        self.stability = stability

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Table,
        y: Any,
        *,
        ax: Any = None,
        max_features: int = 40,
        **options: Any,
    ) -> Self:
        """Run `selection_stability`, and plot its result.

        Parameters
        ----------
        estimator : estimator or Pipeline
            One of this package's selectors, or a pipeline that ends in one. It need not be fitted.
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The candidate features.
        y : array-like of shape (n_samples,)
            The response.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_features : int, default=40
            The most terms to show.
        **options : dict
            Passed to `selection_stability`.

        Returns
        -------
        StabilityDisplay
            The display, with its `stability`, `ax_` and `figure_`.
        """
        check_integer("max_features", max_features, 1)
        stability = selection_stability(estimator, X, y, **options)
        return cls(stability).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 40) -> Self:
        """Draw one bar for each term that was ever chosen.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_features : int, default=40
            The most terms to show.

        Returns
        -------
        StabilityDisplay
            The display.
        """
        check_integer("max_features", max_features, 1)
        found = self.stability
        if not (isinstance(found, Mapping) and "term_frequencies" in found):
            raise ValueError("stability must be what selection_stability returns.")
        shares = found["term_frequencies"]
        n_chosen = np.count_nonzero(shares)
        shown = np.argsort(-shares, kind="stable")[: min(n_chosen, max_features)]
        names = [shorten(name) for name in found["term_names"][shown]]

        self.ax_ = ax = new_axes_for_rows(names, 5) if ax is None else ax
        self.figure_ = ax.figure
        ax.barh(range(len(shown)), shares[shown], color=MAIN)
        ax.axvline(0.5, color=MUTED, linestyle=":", linewidth=1)
        label_rows(ax, names)
        ax.set_xlim(0, 1)
        ax.set_xlabel(f"share of {len(found['supports']):,} resamples in which it is chosen")
        if len(shown) < n_chosen:
            ax.set_ylabel(f"{len(shown)} of the {n_chosen} terms that were ever chosen")
        return self
