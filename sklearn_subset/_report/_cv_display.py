"""The plot of cross-validated scores."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._selection._one_se import OneSERule
from ._drawing import ACCENT, MAIN, MAX_LEGEND, label_sizes, last_step, new_axes, shorten


class CrossValidationDisplay:
    """Cross-validated error with its standard errors, the best candidate, the band and the choice.

    Parameters
    ----------
    cv_results : dict
        The `cv_results_` of an estimator or a search, or the result of `cross_validate_path`.
    rule : OneSERule, default=None
        The rule whose band is drawn. By default, ``OneSERule()``.
    chosen : int, default=None
        The candidate to mark. By default, the rule's choice.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import CrossValidationDisplay, StepwiseSelector
    >>> model = StepwiseSelector(criterion="cv").fit(*load_diabetes(return_X_y=True))
    >>> CrossValidationDisplay.from_estimator(model).ax_.get_xlabel()
    'number of terms'
    """

    def __init__(
        self,
        cv_results: dict[str, Any],
        *,
        rule: OneSERule | None = None,
        chosen: int | None = None,
    ) -> None:
        self.cv_results, self.rule, self.chosen = cv_results, rule, chosen

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted estimator or search.

        Parameters
        ----------
        estimator : estimator
            An estimator with ``criterion="cv"``, a pipeline that ends in one, or a fitted search
            such as `~sklearn.model_selection.GridSearchCV`.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        CrossValidationDisplay
            The display, with its `ax_` and `figure_`.
        """
        model = last_step(estimator)
        check_is_fitted(model)
        if not hasattr(model, "cv_results_"):
            raise ValueError("estimator has no cv_results_. Fit it with criterion='cv'.")
        if hasattr(model, "path_"):
            rule = model._rule(model.cv_results_)
            return cls(model.cv_results_, rule=rule).plot(ax)
        rule = model.refit
        if not isinstance(rule, OneSERule):
            rule = OneSERule(metric=rule if isinstance(rule, str) else None)
        return cls(model.cv_results_, rule=rule, chosen=getattr(model, "best_index_", None)).plot(
            ax
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw the curve. Scores that are all negative are shown as positive errors.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        CrossValidationDisplay
            The display.
        """
        results, rule = self.cv_results, self.rule or OneSERule()
        verdict, candidates = rule._judge(results), results["params"]
        chosen = verdict.chosen if self.chosen is None else self.chosen
        means = np.asarray(results[f"mean_test_{rule._metric(results)}"], dtype=np.float64)
        sign, errors = (-1 if np.nanmax(means) <= 0 else 1), verdict.standard_errors
        axis = next(iter(rule._parameters(candidates)), None)
        x = np.array([key[0] if key else 0 for key in verdict.complexity])
        x = x if axis is None else np.array([candidate[axis] for candidate in candidates])

        self.ax_ = ax = new_axes((6.5, 4)) if ax is None else ax
        self.figure_ = ax.figure
        curves: dict[str, list[int]] = {}
        varying = [
            n
            for n in candidates[0]
            if axis and n != axis and len({repr(c.get(n)) for c in candidates}) > 1
        ]
        for i in x.argsort(kind="stable"):
            curves.setdefault(
                ", ".join(f"{n.rpartition('__')[2]} = {candidates[i].get(n)}" for n in varying), []
            ).append(i)
        for number, (label, rows) in enumerate(curves.items()):
            ax.errorbar(
                x[rows],
                sign * means[rows],
                errors[rows] if chosen in rows else None,
                color=f"C{number}" if len(curves) > 1 else MAIN,
                ecolor="#b8b8b8",
                marker="o",
                markersize=3 if len(rows) < 40 else 1.5,
                linewidth=1,
                label=shorten(label) if 1 < len(curves) <= MAX_LEGEND else None,
            )
        best = sign * means[verdict.best]
        if reach := (rule.n_se or 1) * np.nan_to_num(errors[verdict.best]):
            ax.axhspan(
                best,
                best - sign * reach,
                color=ACCENT,
                alpha=0.15,
                linewidth=0,
                label=f"within {rule.n_se or 1:g} SE of the best",
            )
        marker = {"markersize": 10, "markeredgewidth": 2, "zorder": 3}
        ax.plot(x[verdict.best], best, "x", color="black", label="best", **marker)
        ax.plot(
            x[chosen],
            sign * means[chosen],
            "o",
            color=ACCENT,
            markerfacecolor="none",
            label="chosen",
            **marker,
        )
        _label_candidates(ax, axis, x, verdict.complexity)
        ax.set_ylabel("cross-validated error" if sign < 0 else "cross-validated score")
        finite = -means[np.isfinite(means)]
        if sign < 0 and finite.min() > 0 and finite.max() > 100 * finite.min():
            ax.set_yscale("log")
        for text in ax.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
        return self


def _label_candidates(ax: Any, axis: str | None, x: np.ndarray, complexity: list[Any]) -> None:
    """Name the horizontal axis, and make it run from simple to complex."""
    name = "complexity" if axis is None else axis.rpartition("__")[2]
    if name == "n_features_to_select":
        label_sizes(ax)
        return
    ax.set_xlabel(shorten(name), parse_math=False)
    if x.min() > 0 and x.max() > 50 * x.min():
        ax.set_xscale("log")
    ax.xaxis.set_inverted(complexity[x.argmax()] < complexity[x.argmin()])
