"""What every estimator does the same way: read the data, choose a model, and report it."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .._checks import check_n_jobs, check_number, check_verbose
from .._choice._choosers import AsGiven, ByCriterion, ByCrossValidation, Chooser, Decision
from .._choice._one_se import as_rule
from .._criteria._criterion import check_criterion
from .._criteria._sample import Sample
from .._data import _dask
from .._data._tables import count_rows, take
from .._inference._errors import Errors, estimate_errors
from .._inference._in_sample import family_parameters, root_mean_squared_error
from .._models._fits import Subsets
from .._path import SubsetPath, details_of
from .._problem._design import Design, Problem
from .._problem._reading import read_design
from .._report._choice_summary import Fitted, summarise
from .._report._summary import Summary
from .._search._bounds import Sizes
from .._search._search import Path, Search
from .._typing import Ints, Mask, Table
from .._validation._fold import Raw
from .._validation._folds import Validation
from .._validation._routing import Consumers, Routed, add_routes, route
from .._validation._scorer import Scorer, check_scoring
from .._validation._splitter import Splitter, check_splits, listed_if_fixed
from ._docs import with_shared_docs
from ._fitted import PathEstimator

NO_ERRORS = Errors(np.empty(0, dtype=np.int64), np.empty(0), np.inf)  # of shrunk coefficients


class SubsetEstimator(SelectorMixin, PathEstimator):
    """A selector that is also a linear model. A subclass names its search."""

    _other_criteria: ClassVar[tuple[str, ...]] = ("cv",)

    @abstractmethod
    def _search(self, validation: Validation) -> Search: ...

    def _uses_products(self, problem: Problem) -> bool:
        """Whether a fold's search would reduce its rows to their cross-products."""
        return True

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
        self._forget_fit()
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
        if self._chooses_by_cv and self._uses_products(problem):
            validation = validation.sharing_products()
        search = self._search(validation)
        self._accept(search, self._chooser(validation).choose(search))
        self._rmse = None
        if isinstance(problem, Design):
            self._rmse = root_mean_squared_error(search.design, self.path_, self.best_index_)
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

    def summary(self, *, confidence: float = 0.95) -> Summary:
        """Report the chosen model, why it was chosen, and its rivals.

        Parameters
        ----------
        confidence : float, default=0.95
            The level of the intervals.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        check_is_fitted(self)
        check_number("confidence", confidence, 1, strict=True)
        fitted = Fitted(
            self._title,
            self.path_,
            self.choice_,
            self.n_rows_dropped_,
            None if self._details.linear is None else self._errors,
            getattr(self, "cv_results_", None),
            self._family_parameters,
            getattr(self, "classes_", None),
            self._rmse,
        )
        return summarise(fitted, confidence)

    @property
    def terms_(self) -> np.ndarray:
        """The names of the chosen terms."""
        return np.array(self.path_.terms(self.best_index_), dtype=object)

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
    def _n_moves(self) -> float:
        return self._sizes.likely_moves(self.criterion)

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
        return read_design(X, y, sample_weight, self._model_options, self._n_moves)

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
        if isinstance(problem, Design):  # which spares collecting the tags
            has_classes = problem.family.is_classifier
        else:
            has_classes = is_classifier(self)
        splitter = Splitter(listed_if_fixed(consumers.cv), routed.split, has_classes)
        stand_ins = partial(_stand_ins, type(self), parameters, head)
        scorer = Scorer(consumers.scoring, routed.score, stand_ins)
        if rows is not None:
            splitter, scorer = splitter.on_rows(rows, count_rows(raw.X)), scorer.on_rows(rows)
            raw = Raw(take(raw.X, rows), take(raw.y, rows))
        return Validation(problem, raw, splitter, scorer)

    # The fitted state

    def _accept(self, search: Search, decision: Decision) -> None:
        found, problem, sample = decision.found, search.problem, None
        if isinstance(problem, Design):
            sample = search.sample
            self._errors = self._estimate_errors(search, found.model)
        self.choice_ = decision.choice
        if decision.cv_results is not None:
            self.cv_results_ = decision.cv_results
        self._adopt(problem, SubsetPath(problem, found.path, sample), found.row)

    def _estimate_errors(self, search: Search, terms: Mask) -> Errors:
        return estimate_errors(search.design, search.model, terms)

    def _adopt(self, problem: Problem, path: SubsetPath, index: int) -> None:
        """Become the model in one row of a path."""
        self._adopt_path(problem, path, index)
        self.n_features_to_select_ = int(path.sizes[index])
        self._adopt_fit(problem, path, index)
        self.support_ = details_of(path).supports(index)

    def _adopt_fit(self, problem: Problem, path: SubsetPath, index: int) -> None:
        assert isinstance(problem, Design)
        self._adopt_coefficients(problem, details_of(path).coefs(index), path.intercepts[index])
        self._adopt_parameters(family_parameters(problem, path, index))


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
