"""The plot of cross-validated scores."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._choice._complexity import Parameters, signs_of
from .._choice._cross_validation import tabulate
from .._choice._one_se import OneSERule, Verdict, judge, ordered_for
from .._models._wrapped import final_step
from .._path import details_of
from .._search._search import SIZE
from .._storage import Stored
from ._drawing import ACCENT, MAIN, MAX_LEGEND, label_sizes, new_axes, shorten, zoom_to_rivals


class CrossValidationDisplay(Stored):
    """Cross-validated error with its standard errors, the best candidate, the band and the choice.

    Parameters
    ----------
    cv_results : dict
        The `cv_results_` of an estimator or a search, or the result of `cross_validate_path`.
    rule : OneSERule, default=None
        The rule whose band is drawn. By default, ``OneSERule()``. For a paired rule, each bar is
        the standard error of the candidate's shortfall, and reaches the best if it qualifies.
    chosen : int, default=None
        The candidate to mark. By default, the rule's choice.
    score_name : str, default=None
        The scorer's name, such as ``"neg_log_loss"``, for the vertical axis.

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

    score_name: str | None = None

    def __init__(
        self,
        cv_results: dict[str, Any],
        *,
        rule: OneSERule | None = None,
        chosen: int | None = None,
        score_name: str | None = None,
    ) -> None:
        self.cv_results, self.rule, self.chosen = cv_results, rule, chosen
        self.score_name = score_name

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, zoom: bool = True) -> Self:
        """Plot a fitted estimator or search.

        Parameters
        ----------
        estimator : estimator
            An estimator whose choice or moves were cross-validated, a pipeline that ends in one,
            or a fitted search such as `~sklearn.model_selection.GridSearchCV`.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        zoom : bool, default=True
            As for `plot`.

        Returns
        -------
        CrossValidationDisplay
            The display, with its `ax_` and `figure_`.
        """
        model = final_step(estimator)
        check_is_fitted(model)
        if hasattr(model, "cv_results_") and hasattr(model, "choice_"):
            choice, results = model.choice_, model.cv_results_
            rule = model.rule if isinstance(model.rule, OneSERule) else OneSERule()
            rule = replace(rule, n_se=choice.n_se, paired=choice.is_paired)
            rule = ordered_for(rule, results["params"][0])
            return cls(results, rule=rule, score_name=_score_name(model)).plot(ax, zoom=zoom)
        if hasattr(model, "path_") and (scores := details_of(model.path_).scores) is not None:
            results = tabulate({SIZE: model.path_.sizes}, scores)
            rule, name = OneSERule(n_se=0), _score_name(model)
            return cls(results, rule=rule, chosen=model.best_index_, score_name=name).plot(
                ax, zoom=zoom
            )
        if not hasattr(model, "cv_results_"):
            raise ValueError("estimator has no cv_results_. Fit it with criterion='cv'.")
        refit = getattr(model, "refit", None)
        metric = refit if isinstance(refit, str) else None
        rule = refit if isinstance(refit, OneSERule) else OneSERule(metric=metric)
        chosen = getattr(model, "best_index_", None)
        if hasattr(model, "n_features_"):  # RFECV
            chosen = int(np.argmax(model.cv_results_["n_features"] == model.n_features_))
        name = rule.metric or _score_name(model)
        return cls(model.cv_results_, rule=rule, chosen=chosen, score_name=name).plot(ax, zoom=zoom)

    def plot(self, ax: Any = None, *, zoom: bool = True) -> Self:
        """Draw the curve. Scores that are all negative are shown as positive errors.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        zoom : bool, default=True
            Whether to leave out of view the candidates that are far worse than the chosen one.

        Returns
        -------
        CrossValidationDisplay
            The display.
        """
        rule = self.rule or OneSERule()
        verdict = judge(rule, self.cv_results)
        candidates, means, errors = verdict.candidates, verdict.means, verdict.standard_errors
        chosen = verdict.chosen if self.chosen is None else self.chosen
        sign = -1 if np.nanmax(means) <= 0 else 1
        axis = next(iter(signs_of(rule.complexity, candidates)), None)
        x = np.array([key[0] if key else 0 for key in verdict.complexity])
        x = x if axis is None else np.array([candidate[axis] for candidate in candidates])

        self.ax_ = ax = new_axes((6.5, 4)) if ax is None else ax
        self.figure_ = ax.figure
        curves, bars = _curves(candidates, axis, x), errors * (rule.n_se if rule.paired else 1)
        for number, (label, rows) in enumerate(curves.items()):
            ax.errorbar(
                x[rows],
                sign * means[rows],
                bars[rows] if chosen in rows else None,
                color=f"C{number}" if len(curves) > 1 else MAIN,
                ecolor="#b8b8b8",
                marker="o",
                markersize=3 if len(rows) < 40 else 1.5,
                linewidth=1,
                label=shorten(label) if 1 < len(curves) <= MAX_LEGEND else None,
            )
        best = sign * means[verdict.best]
        _draw_band(ax, rule, verdict, sign)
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
        ax.set_ylabel(_describe_score(self.score_name, sign), parse_math=False)
        finite = -means[np.isfinite(means)]
        if zoom:
            is_rival = np.array([key >= verdict.complexity[chosen] for key in verdict.complexity])
            has_bar = np.isin(
                range(len(x)), next(rows for rows in curves.values() if chosen in rows)
            )
            zoom_to_rivals(ax, -means, chosen, is_rival, -sign, bars * has_bar)
        elif sign < 0 and finite.min() > 0 and finite.max() > 100 * finite.min():
            ax.set_yscale("log")
        for text in ax.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
        return self


def _score_name(model: Any) -> str | None:
    scoring = getattr(model, "scoring", None)
    if scoring is None and hasattr(model, "path_") and (fits := details_of(model.path_).linear):
        return (
            "neg_mean_squared_error" if fits.sample.family.is_least_squares else "neg_mean_deviance"
        )
    return scoring if isinstance(scoring, str) else None


def _describe_score(name: str | None, sign: int) -> str:
    if name is None:
        return "cross-validated error" if sign < 0 else "cross-validated score"
    if sign < 0:
        name = name.removeprefix("neg_") if name.startswith("neg_") else f"minus {name}"
    return f"cross-validated {name.replace('_', ' ')}"


def _curves(candidates: list[Parameters], axis: str | None, x: np.ndarray) -> dict[str, list[int]]:
    """Group the candidates by their other parameters, and order each group along the axis."""
    varying = [
        name
        for name in candidates[0]
        if axis and name != axis and len({repr(c.get(name)) for c in candidates}) > 1
    ]
    curves: dict[str, list[int]] = {}
    for i in x.argsort(kind="stable"):
        label = ", ".join(
            f"{name.rpartition('__')[2]} = {candidates[i].get(name)}" for name in varying
        )
        curves.setdefault(label, []).append(i)
    return curves


def _draw_band(ax: Any, rule: OneSERule, verdict: Verdict, sign: int) -> None:
    best, n_se = sign * verdict.means[verdict.best], rule.n_se or 1
    if rule.paired:
        label = f"bars: {n_se:g} SE of the gap to the best"
        ax.axhline(best, color=ACCENT, linewidth=1, alpha=0.6, label=label)
    elif reach := n_se * np.nan_to_num(verdict.standard_errors[verdict.best]):
        label = f"within {n_se:g} SE of the best"
        ax.axhspan(best, best - sign * reach, color=ACCENT, alpha=0.15, linewidth=0, label=label)


def _label_candidates(ax: Any, axis: str | None, x: np.ndarray, complexity: list[Any]) -> None:
    """Name the horizontal axis, and make it run from simple to complex."""
    name = "complexity" if axis is None else axis.rpartition("__")[2]
    if name == SIZE:
        label_sizes(ax)
        return
    ax.set_xlabel(shorten(name), parse_math=False)
    if x.min() > 0 and x.max() > 50 * x.min():
        ax.set_xscale("log")
    ax.xaxis.set_inverted(complexity[x.argmax()] < complexity[x.argmin()])
