"""Scoring models on held-out rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from .._data._tables import take
from .._lazy import cached_property
from .._models._fits import Subsets
from .._problem._design import Problem
from .._typing import Floats, Ints, Table

Metric = Callable[[Floats, Floats, Floats], Floats]  # of y, predictions by column, and shares
# Makes a fitted estimator for each of some models, which is what a user's scorer takes.
StandIns = Callable[[Problem, Subsets], Iterable[Any]]


def _squared_error(y: Floats, predicted: Floats, shares: Floats) -> Floats:
    return shares @ (y - predicted) ** 2


def _r2(y: Floats, predicted: Floats, shares: Floats) -> Floats:
    residual, total = _squared_error(y, predicted, shares), _squared_error(y, shares @ y, shares)
    if len(y) < 2:
        return np.full_like(residual, np.nan)
    return 1 - residual / total if np.ptp(y) else (residual == 0).astype(np.float64)


# These need no estimator, so one product scores a whole path.
METRICS: dict[str, Metric] = {
    "neg_mean_squared_error": lambda *parts: -_squared_error(*parts),
    "neg_root_mean_squared_error": lambda *parts: -np.sqrt(_squared_error(*parts)),
    "neg_mean_absolute_error": lambda y, predicted, shares: -shares @ np.abs(y - predicted),
    "r2": _r2,
}


def check_scoring(scoring: Any) -> None:
    is_name = isinstance(scoring, str) and scoring in get_scorer_names()
    if not (scoring is None or callable(scoring) or is_name):
        raise ValueError(
            "scoring must be None, one of sklearn.metrics.get_scorer_names() or a callable; "
            f"got {scoring!r}."
        )


@dataclass(frozen=True)
class Scorer:
    scoring: Any
    params: Mapping[str, Any]  # by row, such as sample_weight
    stand_ins: StandIns

    @cached_property
    def weight(self) -> Floats | None:
        weight = self.params.get("sample_weight")
        return None if weight is None else np.asarray(weight, dtype=np.float64)

    @property
    def metric(self) -> Metric | None:
        return METRICS.get(self.scoring) if isinstance(self.scoring, str) else None

    def on_rows(self, rows: Ints) -> "Scorer":
        return replace(self, params={name: take(v, rows) for name, v in self.params.items()})

    def score_estimators(self, problem: Problem, subsets: Subsets, X: Table, y: Any) -> Floats:
        """Score each model as an estimator. X, y and the parameters are those of the test rows."""
        scorer, scores = get_scorer(self.scoring) or _own_score, []
        for model in self.stand_ins(problem, subsets):
            try:
                scores.append(scorer(model, X, y, **self.params))
            except ValueError as error:
                self.explain_failure(np.asarray(y), f" The scorer says: {error}")
                raise
        return np.array(scores, dtype=np.float64)

    def explain_failure(self, y: np.ndarray, detail: str = "") -> None:
        """Raise an error that names the cause, if the test rows are too few for the score."""
        what = "The estimator's score" if self.scoring is None else f"scoring={self.scoring!r}"
        if len(y) == 1:
            raise ValueError(
                f"{what} is not defined on a test fold of one row. Use larger folds, or a score "
                f"that is a mean over rows, such as the default for a linear model.{detail}"
            )
        if y.ndim == 1 and (y == y[0]).all():
            raise ValueError(
                f"{what} is not defined on a test fold that has only one class or value of y. "
                f"Use fewer folds, or stratified ones.{detail}"
            )


def _own_score(model: Any, X: Table, y: Any, **params: Any) -> float:
    return model.score(X, y, **params)
