"""Prediction and scoring, for estimators that may be regressors or classifiers."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data._dask import computed, in_step, map_rows
from .._data._layout import Coded
from .._data._response import as_numbers, find_gaps, open_response, restore_type
from .._data._tables import count_rows, take
from .._families import FAMILIES, Family
from .._problem._options import ModelOptions
from .._typing import Floats, Mask, Table
from ._base import SubsetEstimator
from ._fitted import PathEstimator


def offered(method: str) -> Any:
    return available_if(lambda model: model._offers(method))


class FamilyPredictor(PathEstimator):
    """Predicts as the family that it was fitted with does."""

    def predict(self, X: Table) -> np.ndarray:
        """Predict the response.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the chosen columns, and the offset.

        Returns
        -------
        ndarray of shape (n_samples,)
            The mean response, the class, or a Cox model's log hazard ratio.
        """
        check_is_fitted(self)
        return self._predict(X)

    @offered("decision_function")
    def decision_function(self, X: Table) -> Floats:
        """Compute the log odds of the second class or, for more, each class's linear predictor.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the chosen columns, and the offset.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log odds.
        """
        return self._linear_predictor(X)

    @offered("predict_proba")
    def predict_proba(self, X: Table) -> Floats:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the chosen columns, and the offset.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._probabilities(X)

    @offered("predict_survival_function")
    def predict_survival_function(self, X: Table, times: Any = None) -> Floats:
        """Compute the probability of surviving past each of some times.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the chosen columns, and the offset.
        times : float or array-like of shape (n_times,), default=None
            The times, by default `event_times_`. Past the last event the curves stay level.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The probabilities, from Efron's estimate of the baseline hazard.
        """
        check_is_fitted(self)
        times = self.event_times_ if times is None else np.ravel(as_numbers("times", times))
        return self._survival(X, times)

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions: R^2, D^2 for a GLM, accuracy, or Harrell's concordance.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the chosen columns, and the offset.
        y : array-like of shape (n_samples,)
            Their true response.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The score, which is 1 for perfect predictions.
        """
        X, y, sample_weight = in_step(X, y, sample_weight)
        y, sample_weight = computed(y), computed(sample_weight)
        if self._model_options.missing != "error":  # rows with no y are left out, as in the fit
            y = open_response(y, count_rows(X))
            rows = np.delete(np.arange(len(y)), find_gaps(y))
            if len(rows) < len(y):
                X, y, sample_weight = (
                    take(X, rows),
                    restore_type(y[rows]),
                    take(sample_weight, rows),
                )
        return self._score(X, y, sample_weight)

    def _score(self, X: Table, y: Any, sample_weight: Any) -> float:
        return self._family.at(**self._family_parameters).score(
            y, np.asarray(self.predict(X)), sample_weight
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        self._set_model_tags(tags)
        return tags

    def _set_model_tags(self, tags: Tags) -> None:
        self._named_family.set_tags(tags)

    def _offers(self, method: str) -> bool:
        return (self._family if hasattr(self, "path_") else self._named_family).offers(method)

    @property
    def _named_family(self) -> Family:
        """The family that the parameters name. A wrong name is for `fit` to refuse."""
        return FAMILIES.get(str(self._model_options.family), FAMILIES[ModelOptions().family])

    def _predict(self, X: Table) -> np.ndarray:
        predict = partial(self._family.predict, classes=getattr(self, "classes_", None))
        return map_rows(predict, self._linear_predictor(X))

    def _probabilities(self, X: Table) -> Floats:
        eta = self._linear_predictor(X)
        return map_rows(self._family.probabilities, eta)

    def _survival(self, X: Table, times: Floats) -> Floats:
        survival = partial(self._family.survival, times=times, **self._family_parameters)
        return map_rows(survival, self._linear_predictor(X))

    @property
    def _effects(self) -> Mask:
        """The effects that a prediction needs."""
        return self._details.effects(self.best_index_)

    def _code(self, X: Table) -> Coded:
        check_is_fitted(self)
        layout, effects = self._details.layout, self._effects
        return layout.code(self._checked(X, layout.needed_features(effects)), effects)

    def _linear_predictor(self, X: Table) -> Floats:
        coded, shape = self._code(X), self.path_.intercepts.shape[1:]
        coef = self.coef_.reshape(*shape, -1)
        columns = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        return coded.linear_predictor(
            columns, coef[..., columns], np.reshape(self.intercept_, shape)
        )


class SubsetPredictor(FamilyPredictor, SubsetEstimator):
    """A selector that predicts with the model that it chose."""
