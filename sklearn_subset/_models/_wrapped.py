"""Another estimator in the place of a linear model."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import RegressorMixin, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from .._data._labels import label_of
from .._data._tables import take, take_columns
from .._problem._design import Problem
from .._typing import Mask, Table


@dataclass
class WrappedProblem(Problem):
    """A problem whose models are fitted by a scikit-learn estimator. y is as the user gave it."""

    estimator: Any
    fit_params: dict[str, Any]  # by row, without the weights
    weight_names: list[str]  # the names under which the estimator takes the weights
    is_coded: bool  # whether X is the coded matrix, and not the user's own columns

    @property
    def has_null_model(self) -> bool:
        """Whether there is a model without columns that can be scored as the others are."""
        is_plain = self.y.dtype.names is None
        return is_plain and (is_classifier(self.estimator) or is_regressor(self.estimator))

    def fit(self, model: Mask) -> Any:
        """Fit a copy of the estimator on the rows that count, with the columns of some terms."""
        rows = np.arange(self.n_rows)[self.counted]
        columns = self.terms.columns[model[self.terms.term_of_column]]
        weight = take(self.weights.values, rows)
        weight_names = [] if weight is None or (weight == 1).all() else self.weight_names
        if not len(columns):
            params = {"sample_weight": weight} if weight_names else {}
            return _null_model(self.estimator).fit(no_columns(len(rows)), self.y[rows], **params)
        params = {name: take(values, rows) for name, values in self.fit_params.items()}
        params |= dict.fromkeys(weight_names, weight)
        X = take(take_columns(self.X, np.sort(columns)), rows)
        return clone(self.estimator).fit(X, self.y[rows], **params)


def no_columns(n_rows: int) -> np.ndarray:
    """What a null model gets as X: a constant, since estimators refuse a table of no columns."""
    return np.zeros((n_rows, 1))


def reads_factors(problem: WrappedProblem) -> bool:
    """Try whether the estimator takes the candidates' text and categories as they are."""
    frame = nw.from_native(problem.X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return True
    frame = frame[:, np.sort(problem.terms.columns).tolist()]
    if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.values()):
        return True
    try:
        clone(problem.estimator).fit(_with_text_labels(frame), problem.y)
    except (TypeError, ValueError):
        return False
    return True


def final_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return estimator


def _with_text_labels(frame: nw.DataFrame[Any]) -> Table:
    """Make labels that are digits into words, or an estimator for numbers would take them too."""
    table = frame.to_native()
    if nw.dependencies.is_pandas_dataframe(table):
        table = table.copy()
        for name in table.select_dtypes("category"):
            if any(label_of(label)[:1].isdigit() for label in table[name].cat.categories):
                table[name] = table[name].cat.rename_categories(lambda label: f"level {label}")
    return table


def _null_model(estimator: Any) -> Any:
    if is_classifier(estimator):
        return DummyClassifier()
    last = final_step(estimator)
    has_own_score = getattr(type(last), "score", RegressorMixin.score) is not RegressorMixin.score
    return clone(last) if has_own_score else DummyRegressor()
