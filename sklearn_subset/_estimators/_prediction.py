"""Prediction and scoring, for estimators that may be regressors or classifiers."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, d2_tweedie_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if

from .._data._tables import Layout, apply_layout, linear_predictor
from .._families import FAMILIES
from .._typing import Floats, Table
from ._base import SubsetEstimator

_TWEEDIE_POWERS = {"poisson": 1, "gamma": 2}


def _offers(method: str) -> Any:
    def check(model: Any) -> bool:
        inner = getattr(model, "estimator", None)
        return model._family == "binomial" if inner is None else hasattr(inner, method)

    return available_if(check)


class SubsetPredictor(SubsetEstimator):
    """Predicts by its family or, if it wraps one, by another estimator."""

    @property
    def _family(self) -> str:
        return getattr(self, "family", "gaussian")

    def predict(self, X: Table) -> np.ndarray:
        """Predict with the chosen model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with all the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The mean response, or the class.
        """
        if hasattr(self, "estimator_"):
            return self.estimator_.predict(self._chosen_columns(X))
        eta = self._linear_predictor(X)
        if self._family == "binomial":
            return self.classes_[(eta > 0).astype(int)]
        return FAMILIES[self._family].mean(eta)

    @_offers("decision_function")
    def decision_function(self, X: Table) -> Floats:
        """Compute the log odds of the second class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with all the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log odds.
        """
        if not hasattr(self, "estimator_"):
            return self._linear_predictor(X)
        if self.n_features_to_select_:
            return self.estimator_.decision_function(self._chosen_columns(X))
        log_prior = np.log(self.estimator_.predict_proba(self._chosen_columns(X)))
        return log_prior[:, 1] - log_prior[:, 0] if log_prior.shape[1] == 2 else log_prior

    @_offers("predict_proba")
    def predict_proba(self, X: Table) -> Floats:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with all the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        if hasattr(self, "estimator_"):
            return self.estimator_.predict_proba(self._chosen_columns(X))
        return FAMILIES["binomial"].mean(np.outer(self._linear_predictor(X), [-1, 1]))

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions: R^2, D^2 for the Poisson and Gamma families, or accuracy.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with all the columns that `fit` saw.
        y : array-like of shape (n_samples,)
            Their true response.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The score, which is 1 for perfect predictions.
        """
        predicted = self.predict(X)
        if is_classifier(self):
            return accuracy_score(y, predicted, sample_weight=sample_weight)
        if self._family in _TWEEDIE_POWERS:
            power = _TWEEDIE_POWERS[self._family]
            return d2_tweedie_score(y, predicted, sample_weight=sample_weight, power=power)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), getattr(self, "estimator", None)
        if hasattr(inner, "__sklearn_tags__"):
            theirs = get_tags(inner)
            tags.estimator_type, tags.input_tags.sparse = (
                theirs.estimator_type,
                theirs.input_tags.sparse,
            )
            tags.classifier_tags, tags.regressor_tags = (
                theirs.classifier_tags,
                theirs.regressor_tags,
            )
        elif self._family == "binomial":
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_class=False),
            )
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.positive_only = self._family in ("poisson", "gamma")
        return tags

    def _linear_predictor(self, X: Table) -> Floats:
        X, layout, coef = self._checked(X), Layout(**self.path_._layout), self.coef_.ravel()
        columns = coef.nonzero()[0]
        matrix = apply_layout(X, layout)
        return linear_predictor(matrix, layout, columns, coef[None, columns], self.intercept_)[:, 0]

    def _chosen_columns(self, X: Table) -> Any:
        X, layout = self._checked(X), Layout(**self.path_._layout)
        return apply_layout(X, layout)[:, self.support_[layout.feature_of_column()].nonzero()[0]]
