"""What every estimator does the same way: read the data, choose a model, and report it."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_n_jobs, check_verbose
from .._choice._choosers import AsGiven, ByCriterion, ByCrossValidation, Chooser, Decision
from .._choice._one_se import as_rule
from .._criteria._criterion import check_criterion
from .._criteria._sample import Sample
from .._data import _dask
from .._data._tables import column_names, count_rows, take
from .._families import Family
from .._inference._errors import estimate_errors
from .._models._fits import Subsets
from .._path import Details, SubsetPath, details_of
from .._problem._design import Design, Problem
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._report._summary import Fitted, Summary, summarise
from .._search._bounds import Sizes
from .._search._search import Path, Search
from .._storage import Stored
from .._typing import Ints, Mask, Table
from .._validation._fold import Raw
from .._validation._folds import Validation
from .._validation._routing import Consumers, Routed, add_routes, route
from .._validation._scorer import Scorer, check_scoring
from .._validation._splitter import Splitter, check_splits, listed_if_fixed
from ._docs import with_shared_docs


class SubsetEstimator(Stored, SelectorMixin, BaseEstimator):
    """A selector that is also a linear model. A subclass names its search."""

    _other_criteria: ClassVar[tuple[str, ...]] = ("cv",)

    @abstractmethod
    def _search(self, validation: Validation) -> Search: ...

    def _search_every_setting(self, validation: Validation) -> Search:
        """Return a search whose plan ignores any size or alpha that was given."""
        return self._search(validation)

    @with_shared_docs
    def fit(self, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Search for models, choose one, and fit it.

        Parameters
        ----------
        {data}
        **params : dict
            `groups` for the splitter and, with metadata routing, whatever else the splitter, the
            scorer and a wrapped estimator request.

        Returns
        -------
        object
            The fitted estimator.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._check_parameters()
        X, y, sample_weight, groups = _dask.in_step(X, y, sample_weight, params.get("groups"))
        params["groups"] = _dask.computed(groups)
        routed = route(self._consumers, sample_weight, params)
        if routed.split and not self._is_cross_validated:
            warnings.warn(
                "groups is ignored, since this fit uses no cross-validation.", stacklevel=2
            )
        problem, rows = self._read(X, y, sample_weight, routed.fit)
        validation = self._validation(problem, Raw(X, y), rows, self._consumers, routed)
        if self._chooses_by_cv:
            validation = validation.sharing_products()
        search = self._search(validation)
        self._accept(search, self._chooser(validation).choose(search))
        self.n_rows_dropped_ = 0 if rows is None else count_rows(X) - len(rows)
        return self

    def transform(self, X: Table) -> Table:
        """Keep the chosen columns of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to transform. A frame may lack the columns that were not chosen.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_chosen_features)
            The original columns, with their types. A frame stays a frame.
        """
        check_is_fitted(self)
        selected = self._details.layout.select(self._checked(X, self.support_), self.support_)
        # scikit-learn would turn another library's frame into pandas by way of an array of objects.
        output = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        if output == "pandas" and hasattr(selected, "to_pandas"):
            selected = selected.to_pandas()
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
        linear = self._details.linear
        unit = "observations" if linear is None else linear.sample.family.unit
        title = f"{type(self).__name__} ({self._kind}), {self.n_obs_:,.10g} {unit}"
        errors = None if linear is None else self._errors
        cv_results = getattr(self, "cv_results_", None)
        return summarise(
            Fitted(
                title,
                self.path_,
                self.choice_,
                self.n_rows_dropped_,
                errors,
                cv_results,
                self._family_parameters,
            )
        )

    @property
    def terms_(self) -> np.ndarray:
        """The names of the chosen terms."""
        return np.array(self.path_.terms(self.best_index_), dtype=object)

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each entry of `coef_`. A factor has one per level after its first."""
        return self.path_.coef_names

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe where the arguments of `fit` go.

        Returns
        -------
        MetadataRouter
            The routes to the splitter, the scorer and a wrapped estimator.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return add_routes(router, self._consumers, default_folds=self._is_cross_validated)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    # The parameters

    def _check_parameters(self) -> None:
        check_criterion(self.criterion, self._other_criteria)
        check_splits(self.cv)
        check_scoring(self.scoring)
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)
        as_rule(self.rule)

    @property
    def _sizes(self) -> Sizes:
        return Sizes(self.n_features_to_select, self.min_features, self.max_features)

    @property
    def _consumers(self) -> Consumers:
        return Consumers(self.cv, self.scoring)

    @property
    def _chooses_by_cv(self) -> bool:
        return self.n_features_to_select is None and self.criterion == "cv"

    @property
    def _is_cross_validated(self) -> bool:
        return self._chooses_by_cv

    def _chooser(self, validation: Validation) -> Chooser:
        if self._chooses_by_cv:
            return ByCrossValidation(validation, as_rule(self.rule), self.n_jobs, self.verbose)
        return ByCriterion(self.criterion) if self.n_features_to_select is None else AsGiven("size")

    # The data

    def _read(
        self, X: Table, y: Any, sample_weight: Any, fit_params: dict[str, Any]
    ) -> tuple[Problem, Ints | None]:
        """Return the problem, and the rows of X that it has: None if all."""
        return read_design(X, y, sample_weight, ModelOptions.of(self))

    def _validation(
        self,
        problem: Problem,
        raw: Raw,
        rows: Ints | None,
        consumers: Consumers,
        routed: Routed,
        head: Pipeline | None = None,
    ) -> Validation:
        """Set up the folds and their scorer. `raw` goes through any fitted `head` to be scored."""
        parameters = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        parameters["cv"] = None  # a generator of splits cannot be pickled
        splitter = Splitter(listed_if_fixed(consumers.cv), routed.split, is_classifier(self))
        stand_ins = partial(_stand_ins, type(self), parameters, head)
        scorer = Scorer(consumers.scoring, routed.score, stand_ins)
        if rows is not None:
            splitter, scorer = splitter.on_rows(rows, count_rows(raw.X)), scorer.on_rows(rows)
            raw = Raw(take(raw.X, rows), take(raw.y, rows))
        return Validation(problem, raw, splitter, scorer)

    def _checked(self, X: Table, needed: Mask) -> Table:
        """Raise scikit-learn's errors if X has other columns, unless it has those needed."""
        if hasattr(X, "shape") and len(X.shape) == 2 and not _dask.is_lazy(X):
            layout, names = self._details.layout, column_names(X)
            is_same = names == layout.features.given and X.shape[1] == self.n_features_in_
            is_enough = layout.has_enough(names, needed) or (
                hasattr(X, "columns") and not (X.shape[1] or needed.any())
            )
            if not (is_same or is_enough):
                validate_data(self, X, reset=False, skip_check_array=True)
        return X

    # The fitted state

    @property
    def _details(self) -> Details:
        return details_of(self.path_)

    @property
    def _family(self) -> Family:
        return self._details.fits.sample.family

    @property
    def _kind(self) -> str:
        return self._family.name

    @property
    def _family_parameters(self) -> dict[str, Any]:
        linear = self._details.linear
        names = () if linear is None else linear.sample.family.parameter_names
        return {name: getattr(self, f"{name}_") for name in names}

    def _accept(self, search: Search, decision: Decision) -> None:
        found, problem, sample = decision.found, search.problem, None
        if isinstance(problem, Design):
            sample = search.sample
            self._errors = estimate_errors(problem, search.model, found.model)
        self.choice_ = decision.choice
        if decision.cv_results is not None:
            self.cv_results_ = decision.cv_results
        self._adopt(problem, SubsetPath(problem, found.path, sample), found.row)

    def _adopt(self, problem: Problem, path: SubsetPath, index: int) -> None:
        """Become the model in one row of a path."""
        details, features = details_of(path), problem.layout.features
        self.n_features_in_ = features.count
        if features.given is not None:
            self.feature_names_in_ = features.array()
        self.path_, self.best_index_, self.n_obs_ = path, index, problem.n_obs
        self.n_features_to_select_ = int(path.sizes[index])
        self._adopt_fit(problem, path, index)
        self.support_ = details.supports(index)

    def _adopt_fit(self, problem: Problem, path: SubsetPath, index: int) -> None:
        assert isinstance(problem, Design)
        self.coef_, self.intercept_ = details_of(path).coefs(index), path.intercepts[index]
        if problem.family.parameter_names:
            columns = self.coef_.nonzero()[0]
            eta = problem.fitted_predictor(columns, self.coef_[columns], self.intercept_)
            for name, value in problem.loss.parameters(eta).items():
                setattr(self, f"{name}_", value)
        if problem.classes is not None:
            self.classes_ = problem.classes
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)


def _stand_ins(
    kind: type[SubsetEstimator],
    parameters: dict[str, Any],
    head: Pipeline | None,
    problem: Problem,
    subsets: Subsets,
) -> Iterator[Any]:
    """Yield a fitted estimator for each of a fold's models, for a scorer to call."""
    sample = Sample.of(problem) if isinstance(problem, Design) else None
    path = SubsetPath(problem, Path(subsets), sample)
    for index in range(len(path)):
        model: SubsetEstimator = object.__new__(kind)
        model.__dict__ = dict(parameters)
        model._adopt(problem, path, index)
        yield model if head is None else Pipeline([*head.steps, ("subset.model", model)])
