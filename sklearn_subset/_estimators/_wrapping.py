"""What changes when a selector wraps another estimator in the place of a linear model."""

from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from .._data._dask import is_lazy
from .._data._tables import count_rows, take
from .._models._wrapped import WrappedProblem, no_columns, reads_factors
from .._path import SubsetPath, details_of
from .._problem._design import Problem
from .._problem._options import ModelOptions
from .._problem._reading import read_as_is, read_coded
from .._typing import Floats, Ints, Table
from .._validation._routing import Consumers, weight_names
from ._docs import documented_as
from ._prediction import SubsetPredictor, offered


class WrappingPredictor(SubsetPredictor):
    """Hands fitting and predicting to `estimator`, if there is one."""

    @documented_as(SubsetPredictor.predict)
    def predict(self, X: Table) -> np.ndarray:
        if not self._is_wrapping:
            return super().predict(X)
        return self.estimator_.predict(self._chosen_columns(X))

    @offered("decision_function")
    @documented_as(SubsetPredictor.decision_function)
    def decision_function(self, X: Table) -> Floats:
        if not self._is_wrapping:
            return self._linear_predictor(X)
        if self.n_features_to_select_:
            return self.estimator_.decision_function(self._chosen_columns(X))
        log_prior = np.log(self.estimator_.predict_proba(self._chosen_columns(X)))
        return log_prior[:, 1] - log_prior[:, 0] if log_prior.shape[1] == 2 else log_prior

    @offered("predict_proba")
    @documented_as(SubsetPredictor.predict_proba)
    def predict_proba(self, X: Table) -> Floats:
        if not self._is_wrapping:
            return super().predict_proba(X)
        return self.estimator_.predict_proba(self._chosen_columns(X))

    def _score(self, X: Table, y: Any, sample_weight: Any) -> float:
        if not self._is_wrapping:
            return super()._score(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.estimator_.score(self._chosen_columns(X), y, **weights)

    @property
    def _is_wrapping(self) -> bool:
        return hasattr(self, "estimator_")

    @property
    def _kind(self) -> str:
        return type(self.estimator).__name__ if self._is_wrapping else super()._kind

    @property
    def _consumers(self) -> Consumers:
        return super()._consumers._replace(estimator=self.estimator)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.estimator is None:
            return
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise ValueError(f"estimator must have fit and predict; got {self.estimator!r}.")
        options, defaults = ModelOptions.of(self), ModelOptions()
        if (
            options.family != defaults.family
            or options.offset is not None
            or not options.fit_intercept
        ):
            raise ValueError("family, offset and fit_intercept do not apply with estimator=.")

    def _offers(self, method: str) -> bool:
        is_wrapping = self._is_wrapping if hasattr(self, "path_") else self.estimator is not None
        return hasattr(self.estimator, method) if is_wrapping else super()._offers(method)

    def _set_model_tags(self, tags: Tags) -> None:
        if not hasattr(self.estimator, "__sklearn_tags__"):
            super()._set_model_tags(tags)
            return
        theirs = get_tags(self.estimator)
        tags.estimator_type = theirs.estimator_type
        tags.classifier_tags, tags.regressor_tags = theirs.classifier_tags, theirs.regressor_tags
        tags.input_tags.sparse = theirs.input_tags.sparse
        tags.input_tags.allow_nan |= theirs.input_tags.allow_nan or isinstance(
            self.estimator, Pipeline
        )
        tags.target_tags = theirs.target_tags

    def _read(
        self, X: Table, y: Any, sample_weight: Any, fit_params: dict[str, Any]
    ) -> tuple[Problem, Ints | None]:
        """Pass the user's own columns, unless the estimator needs them coded as numbers."""
        if self.estimator is None:
            return super()._read(X, y, sample_weight, fit_params)
        if is_lazy(X):
            raise ValueError("A Dask X works only for least squares. Compute it first.")
        options = ModelOptions.of(self)
        takes_gaps = get_tags(self).input_tags.allow_nan
        names = [] if sample_weight is None else weight_names(self.estimator)

        def wrap(problem: Problem, params: dict[str, Any], is_coded: bool) -> WrappedProblem:
            parts = {field.name: getattr(problem, field.name) for field in fields(problem)}
            return WrappedProblem(
                **parts,
                estimator=self.estimator,
                fit_params=params,
                weight_names=names,
                is_coded=is_coded,
            )

        if options.formula is None and options.missing == "error":
            as_is = read_as_is(X, y, sample_weight, options, takes_gaps=takes_gaps)
            problem = wrap(as_is, fit_params, is_coded=False)
            if reads_factors(problem):
                return problem, None
        coded, rows = read_coded(X, y, sample_weight, options, takes_gaps=takes_gaps)
        if rows is not None:
            fit_params = {name: take(values, rows) for name, values in fit_params.items()}
        return wrap(coded, fit_params, is_coded=True), rows

    def _adopt_fit(self, problem: Problem, path: SubsetPath, index: int) -> None:
        if not isinstance(problem, WrappedProblem):
            super()._adopt_fit(problem, path, index)
            return
        self.estimator_ = problem.fit(details_of(path).models(index)[: len(problem.terms)])
        self._takes_coded_columns = problem.is_coded
        if is_classifier(self.estimator):
            self.classes_ = self.estimator_.classes_

    def _chosen_columns(self, X: Table) -> Table:
        layout = self._details.layout
        if not self._takes_coded_columns:
            columns = layout.select(self._checked(X, self.support_), self.support_)
        else:
            coded = self._code(X)
            chosen = self._details.effects(self.best_index_)[layout.effect_of_column].nonzero()[0]
            columns = coded.matrix[:, chosen if coded.places is None else coded.places[chosen]]
        return columns if self.n_features_to_select_ else no_columns(count_rows(X))
