"""Exact best subset selection."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._checks import check_integer, check_n_jobs, check_option, is_number
from .._data._design import Design, ModelOptions, build_design
from .._inference import warn_if_separated
from .._path import SubsetPath
from .._search._exact import FEW_TERMS, ExactFits, ExactSearch, start_clock
from .._search._stepwise import Bounds
from .._selection._choice import (
    Choice,
    best_row,
    cap_if_saturated,
    choose_by_criterion,
    require_size,
    size_bounds,
    warn_if_on_cap,
)
from .._selection._cross_validation import Candidates, Plan, by_size, size_parameters
from .._selection._validation import Fold, Validation
from .._typing import Table
from ._docs import with_shared_docs
from ._prediction import SubsetPredictor


@with_shared_docs
def best_subset_path(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    n_best: int = 1,
    time_limit: float | None = 60.0,
    family: str = "gaussian",
    offset: str | int | None = None,
    max_features: int | None = None,
    fit_intercept: bool = True,
    include: Any = None,
    exclude: Any = None,
    feature_groups: Any = None,
    hierarchy: Any = None,
    weight_type: str = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> SubsetPath:
    """Find the model of least deviance at every size, and prove it.

    Parameters
    ----------
    {data}
    n_best : int, default=1
        The number of models to keep for each size, the best first.
    {time_limit}
    family : {"gaussian", "binomial", "poisson", "gamma"}, default="gaussian"
        Least squares, logistic regression, or a GLM with a log link.
    {offset}
    {model}
    n_jobs : int, default=None
        The number of joblib workers that share a long search.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    SubsetPath
        The models, from the smallest. It ends at the rank of X.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import best_subset_path
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> path = best_subset_path(X, y, max_features=2, n_best=2)
    >>> [path.features(row) for row in range(len(path))]
    [[], ['bmi'], ['s5'], ['bmi', 's5'], ['bmi', 'bp']]
    """
    check_integer("n_best", n_best, 1)
    check_integer("verbose", int(verbose) if isinstance(verbose, bool) else verbose)
    check_n_jobs(n_jobs)
    deadline = _deadline(time_limit)
    options = ModelOptions(
        family, offset, fit_intercept, include, exclude, feature_groups, hierarchy, weight_type
    )
    design = build_design(X, y, sample_weight, options)
    high = size_bounds(design, None, 0, max_features).max_size
    search = ExactSearch(design, high, n_best=n_best, n_jobs=n_jobs, verbose=verbose)
    is_finished = search.prove_sizes(0, high, deadline) == 0
    result = search.result()
    if not is_finished:
        _warn_unfinished(time_limit, "See the path's proven and lower_bounds.")
    warn_if_separated(design, result.fits)
    return _as_path(design, result)


class _BestSubset(SubsetPredictor):
    def _check_parameters(self) -> None:
        super()._check_parameters()
        _check_time_limit(self.time_limit)

    def _plan(self, design: Design) -> Plan:
        bounds = cap_if_saturated(design, self._bounds(design, any_size=True), self.max_features)
        return Plan(partial(_search_fold, bounds), size_parameters, _deadline(self.time_limit))

    def _select(self, validation: Validation) -> tuple[SubsetPath, int]:
        design, deadline = validation.design, _deadline(self.time_limit)
        bounds, is_finished = self._bounds(design), True
        if self.n_features_to_select is not None:
            self._choice = {"by": "size"}
            result, index, gap = self._search_size(design, bounds.min_size, bounds, deadline)
        elif self.criterion == "cv":
            folds, plan = validation.folds(), self._plan(design)._replace(deadline=deadline)
            scores, size = self._cross_validate(validation, folds, plan, later_searches=1)
            bounds = cap_if_saturated(design, bounds, self.max_features)
            is_finished = scores.is_finished
            result, index, gap = self._search_size(design, size, bounds, deadline)
        else:
            bounds = cap_if_saturated(design, bounds, self.max_features)
            result, index, gap = self._search_criterion(design, bounds, deadline)

        if gap > 0:
            _warn_unfinished(self.time_limit, f"The optimality gap is {gap:.2%}.")
        elif not is_finished:
            _warn_unfinished(self.time_limit, "Some folds were scored on unproven models.")
        is_on_cap = warn_if_on_cap(design, bounds, Choice(result.fits, index))
        self.is_optimal_, self.optimality_gap_ = is_finished and gap == 0 and not is_on_cap, gap
        return _as_path(design, result), index

    def _new_search(self, design: Design, max_size: int) -> ExactSearch:
        return ExactSearch(design, max_size, n_jobs=self.n_jobs, verbose=self.verbose)

    def _search_size(
        self, design: Design, size: int, bounds: Bounds, deadline: float
    ) -> tuple[ExactFits, int, float]:
        is_small, top = len(design.terms) <= FEW_TERMS, max(_top_size(design, bounds), size)
        if _all_sizes_are_cheap(design):
            top = max(size, min(len(design.terms), self.max_features or len(design.terms)))
        search = self._new_search(design, top)
        require_size(design, np.array([0, search.max_size]), size)
        if _all_sizes_are_cheap(design):
            search.prove_sizes(0, top, deadline, needed_size=size)
        gap = search.prove_sizes(size, size, deadline)
        if is_small and self.n_features_to_select is None:
            search.prove_sizes(bounds.min_size, top, deadline)
        result = search.result()
        require_size(design, result.fits.sizes, size)
        return result, int(result.fits.sizes.searchsorted(size)), gap

    def _search_criterion(
        self, design: Design, bounds: Bounds, deadline: float
    ) -> tuple[ExactFits, int, float]:
        criterion, top = self._criterion(design), _top_size(design, bounds)
        search, outcomes = self._new_search(design, top), []
        require_size(design, np.array([0, search.max_size]), bounds.min_size)
        is_cheap = _all_sizes_are_cheap(design)
        is_settled = (
            is_cheap and search.prove_sizes(0, top, deadline, needed_size=bounds.min_size) == 0
        )
        is_settled &= design.terms.are_columns and design.rank == len(design.terms)

        def run(within: Bounds) -> Choice:
            gap = 0.0 if is_settled else search.prove_criterion(criterion, within, deadline)
            outcomes.append((search.result(), within, gap))
            return best_row(design, outcomes[-1][0].fits, criterion, within)

        def peek(within: Bounds) -> Choice:
            if not is_settled:
                search.warm_start(bounds.min_size, deadline)
            return best_row(design, search.result().fits, criterion, within)

        index = choose_by_criterion(design, criterion, bounds, run, peek).row
        (result, within, _), gap = outcomes[-1], max(outcome[2] for outcome in outcomes)
        if gap == 0 and len(design.terms) <= FEW_TERMS and not is_cheap:
            search.prove_sizes(bounds.min_size, top, deadline)
            result = search.result()
            index = best_row(design, result.fits, criterion, within).row
        return result, index, gap


@with_shared_docs
class BestSubsetRegressor(RegressorMixin, _BestSubset):
    """Linear regression on the best subset of the features, found exactly.

    Branch and bound finds the subset with the least deviance at each size, or goes straight to the
    subset that is best by a criterion. With at most 30 terms it proves every size. With more it
    proves only its choice, and the other rows of `path_` hold the best models that it met.

    Parameters
    ----------
    {size}
    family : {"gaussian", "poisson", "gamma"}, default="gaussian"
        Least squares, or a GLM with a log link.
    {offset}
    {time_limit}
    {criterion}
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    {attributes}
    {proof}

    See Also
    --------
    best_subset_path : The best model of every size.
    StepwiseSelector : A greedy search, for many more features.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = BestSubsetRegressor().fit(X, y)
    >>> model.get_feature_names_out().tolist(), model.is_optimal_
    (['sex', 'bmi', 'bp', 's3', 's5'], True)
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        family: str = "gaussian",
        offset: str | int | None = None,
        time_limit: float | None = 60.0,
        criterion: str | float = "auto",
        min_features: int = 0,
        max_features: int | None = None,
        fit_intercept: bool = True,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        hierarchy: Any = None,
        weight_type: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: Any = "one_se",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.family = family
        self.offset = offset
        self.time_limit = time_limit
        self.criterion = criterion
        self.min_features = min_features
        self.max_features = max_features
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.hierarchy = hierarchy
        self.weight_type = weight_type
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.verbose = verbose

    score = SubsetPredictor.score  # D^2 for a GLM, where the mixin has only R^2

    def _check_parameters(self) -> None:
        if self.family == "binomial":
            raise ValueError("For family='binomial', use BestSubsetClassifier.")
        check_option("family", self.family, ("gaussian", "poisson", "gamma"))
        super()._check_parameters()


@with_shared_docs
class BestSubsetClassifier(ClassifierMixin, _BestSubset):
    """Binary logistic regression on the best subset of the features, found exactly.

    It searches as `BestSubsetRegressor` does, with the binomial deviance in the place of the
    residual sum of squares. The fit is by maximum likelihood, with no penalty.

    Parameters
    ----------
    {size}
    {offset}
    {time_limit}
    {criterion}
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels. The model is for the log odds of the second.
    {attributes}
    {proof}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetClassifier
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubsetClassifier(3).fit(X, y > 140).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    family = "binomial"
    score = SubsetPredictor.score

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        offset: str | int | None = None,
        time_limit: float | None = 60.0,
        criterion: str | float = "auto",
        min_features: int = 0,
        max_features: int | None = None,
        fit_intercept: bool = True,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        hierarchy: Any = None,
        weight_type: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: Any = "one_se",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.offset = offset
        self.time_limit = time_limit
        self.criterion = criterion
        self.min_features = min_features
        self.max_features = max_features
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.hierarchy = hierarchy
        self.weight_type = weight_type
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _search_fold(bounds: Bounds, fold: Fold, deadline: float) -> Candidates:
    search = ExactSearch(fold.design, _top_size(fold.design, bounds))
    gap = search.prove_sizes(bounds.min_size, search.max_size, deadline)
    return by_size(search.result().fits, bounds)._replace(is_finished=gap == 0)


def _top_size(design: Design, bounds: Bounds) -> int:
    return max(int(min(bounds.max_size, bounds.max_coefs)), design.terms.n_forced)


def _all_sizes_are_cheap(design: Design) -> bool:
    return (
        design.is_least_squares
        and design.reduced.gram is not None
        and len(design.terms) <= FEW_TERMS
    )


def _as_path(design: Design, result: ExactFits) -> SubsetPath:
    path = SubsetPath(design, result.fits)
    path.proven, path.lower_bounds = result.proven, result.lower_bounds
    return path


def _check_time_limit(time_limit: Any) -> None:
    if not (time_limit is None or (is_number(time_limit) and time_limit > 0)):
        raise ValueError(
            f"time_limit must be a positive number of seconds, or None; got {time_limit!r}."
        )


def _deadline(time_limit: float | None) -> float:
    _check_time_limit(time_limit)
    return start_clock(math.inf if time_limit is None else time_limit)


def _warn_unfinished(time_limit: float | None, detail: str) -> None:
    warnings.warn(
        f"The exact search stopped at time_limit={time_limit}, with the best models found but no "
        f"proof. {detail} Raise time_limit, lower max_features, or use StepwiseSelector or "
        "LassoRefit.",
        ConvergenceWarning,
        stacklevel=3,
    )
