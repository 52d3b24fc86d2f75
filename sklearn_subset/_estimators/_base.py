"""What every estimator does the same way: read the data, choose a model, and use it."""

import warnings
from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_integer, check_n_jobs, check_option
from .._criteria import Criterion, Sample, check_criterion
from .._data._dask import is_lazy
from .._data._design import Design, ModelOptions, build_design
from .._data._tables import Layout, select_features
from .._inference import estimate_errors
from .._path import SubsetPath
from .._report._summary import Summary, summarise
from .._search._stepwise import Bounds
from .._selection._choice import size_bounds
from .._selection._cross_validation import PathScores, Plan, score_path
from .._selection._one_se import OneSERule
from .._selection._routing import add_routes, route
from .._selection._validation import Fold, Validation, check_cv_and_scoring
from .._typing import Mask, Table
from ._docs import with_shared_docs


class SubsetEstimator(SelectorMixin, BaseEstimator):
    """A selector that is also a linear model. A subclass supplies the search."""

    _other_criteria: ClassVar[tuple[str, ...]] = ("cv",)

    @abstractmethod
    def _select(self, validation: Validation) -> tuple[SubsetPath, int]:
        """Search, and return the path and the chosen row."""

    @abstractmethod
    def _plan(self, design: Design) -> Plan:
        """Say how to get every candidate from one fold."""

    @with_shared_docs
    def fit(self, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Search for models, choose one, and fit it.

        Parameters
        ----------
        {data}
        **params : dict
            `groups` for the splitter and, with metadata routing, whatever else the splitter and
            the scorer request.

        Returns
        -------
        object
            The fitted estimator.
        """
        routed = route(self.cv, self.scoring, sample_weight, params)
        design = self._read(X, y, sample_weight)
        self._choice: dict[str, Any] = {}
        path, index = self._select(Validation(self, design, X, y, self.cv, self.scoring, *routed))
        self._adopt(design, path, index)
        if not design.is_external:
            self._errors = estimate_errors(design, self._terms_of(design))
        return self

    def transform(self, X: Table) -> Table:
        """Keep the chosen columns of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to transform.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_chosen_features)
            The original columns, with their types. A frame stays a frame.
        """
        selected = select_features(self._checked(X), Layout(**self.path_._layout), self.support_)
        if not self.support_.any():
            warnings.warn(
                "No features were selected. Set min_features=1 if a later step needs a column.",
                stacklevel=2,
            )
        return selected

    def summary(self) -> Summary:
        """Report the chosen model, why it was chosen, and its rivals.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        check_is_fitted(self)
        return summarise(self)

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each entry of `coef_`. A factor has one per level after its first."""
        return self.path_.coef_names

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe where the arguments of `fit` go.

        Returns
        -------
        MetadataRouter
            The routes to the splitter and the scorer.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return add_routes(router, self.cv, self.scoring)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def _check_parameters(self) -> None:
        check_criterion(self.criterion, self._other_criteria)
        check_cv_and_scoring(self.cv, self.scoring)
        check_n_jobs(self.n_jobs)
        check_integer(
            "verbose", int(self.verbose) if isinstance(self.verbose, bool) else self.verbose
        )
        if not isinstance(self.rule, OneSERule):
            check_option("rule", self.rule, ("one_se", "min"))

    def _read(self, X: Table, y: Any, sample_weight: Any) -> Design:
        """Check the parameters and the data, and forget any earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._check_parameters()
        options = ModelOptions(
            **{name: getattr(self, name) for name in ModelOptions._fields if hasattr(self, name)}
        )
        is_external = getattr(self, "estimator", None) is not None
        design = build_design(X, y, sample_weight, options, is_external=is_external)
        self.n_features_in_ = design.layout.n_features
        if design.layout.names is not None:
            self.feature_names_in_ = design.layout.feature_names()
        if design.classes is not None:
            self.classes_ = design.classes
        return design

    def _checked(self, X: Table) -> Table:
        """Raise scikit-learn's errors if the estimator is not fitted or X has other columns."""
        check_is_fitted(self)
        if hasattr(X, "shape") and len(X.shape) == 2 and not is_lazy(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _bounds(self, design: Design, *, any_size: bool = False) -> Bounds:
        size = None if any_size else self.n_features_to_select
        return size_bounds(design, size, self.min_features, self.max_features)

    def _criterion(self, design: Design) -> Criterion:
        self._choice = {"by": "criterion", "criterion": self.criterion}
        return Criterion(self.criterion, Sample.of(design))

    def _cross_validate(
        self, validation: Validation, folds: list[Fold], plan: Plan, later_searches: int = 0
    ) -> tuple[PathScores, int]:
        """Score every candidate, and return the scores with the key that the rule chooses."""
        scores = score_path(validation, folds, plan, self.n_jobs, later_searches=later_searches)
        rule = self._rule(scores.results)
        self.cv_results_, chosen = scores.results, rule(scores.results)
        self._choice = {"by": "cv", "n_splits": len(folds), "n_se": rule.n_se}
        return scores, int(scores.keys[chosen])

    def _rule(self, results: dict[str, Any]) -> OneSERule:
        rule = self.rule
        if isinstance(rule, str):
            rule = OneSERule(n_se=float(rule == "one_se"))
        names = [n if n == "n_features_to_select" else f"-{n}" for n in results["params"][0]]
        return replace(rule, complexity=rule.complexity or names)

    def _adopt(self, design: Design, path: SubsetPath, index: int) -> None:
        """Become the model in one row of a path."""
        self.path_, self.best_index_, self.n_obs_ = path, index, design.n_obs
        self.support_, self.n_features_to_select_ = path._supports(index), int(path.sizes[index])
        if design.is_external:
            return
        self.coef_, self.intercept_ = path._coefs(index), path.intercepts[index]
        if design.classes is not None:
            self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])

    def _copy_at(self, design: Design, path: SubsetPath, index: int) -> Self:
        model = copy(self)
        model._adopt(design, path, index)
        return model

    def _terms_of(self, design: Design) -> Mask:
        return design.terms.only(design.terms.term_of_feature[self.support_])
