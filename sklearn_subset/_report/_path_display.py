"""The plot of a path's criteria."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._path import SubsetPath, details_of
from .._typing import Floats, Mask
from ._choice_summary import cv_scores
from ._drawing import ACCENT, MAIN, MUTED, label_sizes, new_axes, zoom_to_rivals
from ._path_plot import PathPlot
from ._wording import criterion_key, describe_decider, label_criterion


class _Curve(NamedTuple):
    label: str
    values: Floats
    sign: int = 1  # -1 if higher is better

    @property
    def losses(self) -> Floats:
        return np.where(np.isnan(self.values), np.inf, self.sign * self.values)

    @property
    def best(self) -> int:
        return int(self.losses.argmin())


class PathDisplay(PathPlot):
    """The deviance and the criteria against the size of the model.

    A cross marks the best model by each criterion, and a vertical line the chosen size. After an
    exact search, a size that is not proven has a hollow marker. Whatever decided has a panel.

    Parameters
    ----------
    path : SubsetPath
        The models.
    chosen : int, default=None
        The row to mark.
    criterion : str or float, default=None
        What chose it: ``"cv"``, ``"pvalue"``, or a name that `SubsetPath.criterion` takes.
    cv_scores : ndarray of shape (n_models,), default=None
        The models' mean cross-validated scores.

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

    cv_scores: Floats | None = None

    def __init__(
        self,
        path: SubsetPath,
        *,
        chosen: int | None = None,
        criterion: str | float | None = None,
        cv_scores: Floats | None = None,
    ) -> None:
        super().__init__(path, chosen=chosen, criterion=criterion)
        self.cv_scores = cv_scores

    def plot(self, ax: Any = None, *, criteria: Any = None, zoom: bool = True) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or array of Axes, default=None
            One Axes per criterion, or one whose space they share. By default, a new figure.
        criteria : str or list of str, default=None
            ``"deviance"``, ``"cv"`` and any names that `SubsetPath.criterion` takes. By default
            the deviance with adjusted R^2, Cp and BIC, or with AIC and BIC for a GLM. If none of
            those decided, the first gives way to the one that did.
        zoom : bool, default=True
            Whether to leave out of view the small models that are far worse than the chosen one
            or the best, and on a long path those that are far larger.

        Returns
        -------
        PathDisplay
            The display.
        """
        if criteria is None:
            criteria = self._default_criteria()
        names = list(criteria) if np.ndim(criteria) else [criteria]
        if not names:
            raise ValueError("There is nothing to plot: criteria is empty.")
        curves = [self._curve(name) for name in names]
        bests = {i: curve.best for i, curve in enumerate(curves) if names[i] != "deviance"}
        is_shown = np.ones(len(self.path), dtype=bool)
        if zoom:  # with few rows, most criteria are best at an exact fit, which is of no interest
            is_shown = self._rows_near(*(() if self._has_few_rows else bests.values()))
        self.ax_ = _panels(ax, len(names))
        self.figure_ = self.ax_[0].figure
        for i, (panel, curve) in enumerate(zip(self.ax_, curves, strict=True)):
            self._draw(panel, curve, bests.get(i))
            if zoom:
                self._zoom(panel, curve, is_shown, bests.get(i, min(bests.values(), default=None)))
        handles, labels = self.ax_[-1].get_legend_handles_labels()
        if handles:  # the deviance falls, so the first panel has a free corner
            self.ax_[0].legend(handles, labels, fontsize="small")
        return self

    @classmethod
    def _read_more(cls, model: Any) -> dict[str, Any]:
        results = getattr(model, "cv_results_", None)
        return {"cv_scores": cv_scores(model.path_, model.choice_, results)}

    @property
    def _has_few_rows(self) -> bool:
        linear = details_of(self.path).linear
        return linear is not None and linear.sample.n_obs <= 2 * linear.sample.n_columns

    def _default_criteria(self) -> list[str | float]:
        details, decider = details_of(self.path), self.criterion
        criteria: list[str | float] = [*details.usual_criteria()]
        if decider == "pvalue" or (decider == "cv" and self.cv_scores is None):
            decider = None
        if decider is not None and (
            decider == "cv" or criterion_key(decider, self.path) not in criteria
        ):
            criteria = [*criteria[1:], decider]
        return criteria if details.linear is None and criteria else ["deviance", *criteria]

    def _curve(self, name: str | float) -> _Curve:
        path = self.path
        if name == "cv":
            if self.cv_scores is None:
                raise ValueError("criteria has 'cv', but these models were not cross-validated.")
            if np.nanmax(self.cv_scores) <= 0:
                return _Curve("cross-validated error", -self.cv_scores)
            return _Curve("cross-validated score", self.cv_scores, -1)
        if name == "deviance":
            is_rss = details_of(path).fits.sample.family.is_least_squares
            return _Curve("RSS" if is_rss else "deviance", path.deviance)
        values = path.criterion(name)
        return _Curve(label_criterion(name, path), values, -1 if name == "adjr2" else 1)

    def _draw(self, panel: Any, curve: _Curve, best: int | None) -> None:
        path, values = self.path, curve.values
        was_exact = path.proven.any() or path.lower_bounds.any()
        is_hollow = was_exact & ~path.proven
        order = np.lexsort((curve.losses, path.sizes))
        leaders = order[np.diff(path.sizes[order], prepend=-1) > 0]
        panel.plot(path.sizes[leaders], values[leaders], color=MAIN, linewidth=1)
        style = {"color": MAIN, "marker": "o", "markersize": 4, "linestyle": ""}
        panel.plot(path.sizes[~is_hollow], values[~is_hollow], **style)
        if is_hollow.any():
            hollow = style | {"markerfacecolor": "white", "label": "not proven"}
            panel.plot(path.sizes[is_hollow], values[is_hollow], **hollow)
        if best is not None:
            cross = {"color": ACCENT, "markersize": 10, "markeredgewidth": 2, "label": "best"}
            panel.plot(path.sizes[best], values[best], "x", **cross)
        if self.chosen is not None:
            label = describe_decider(self.criterion, path)
            panel.axvline(path.sizes[self.chosen], color=MUTED, linestyle=":", label=label)
        panel.set_ylabel(curve.label)
        label_sizes(panel)

    def _zoom(self, panel: Any, curve: _Curve, is_shown: Mask, best: int | None) -> None:
        sizes, focus = self.path.sizes, best if self.chosen is None else self.chosen
        if focus is None:
            return
        losses = np.where(is_shown, curve.losses, np.inf)
        zoom_to_rivals(panel, losses, focus, sizes >= sizes[focus], curve.sign)
        if not is_shown.all():
            panel.set_xlim(sizes.min() - 0.5, sizes[is_shown].max() + 0.5)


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
