"""Exact best subset selection."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._checks import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_verbose,
    falling,
    is_number,
)
from .._choice._choosers import Decision
from .._criteria._criterion import check_criterion
from .._families import FAMILIES
from .._inference._diagnosis import check_path
from .._inference._errors import Errors
from .._path import SubsetPath
from .._problem._design import Design, Problem
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._search._bounds import Sizes
from .._search._search import Search
from .._search.exact._search import ExactOptions, check_time_limit
from .._search.ridge._search import TunedRidgeSearch, search_for, takes_working_set, working_set_for
from .._typing import Floats, Mask, Table
from .._validation._folds import Validation
from ._base import NO_ERRORS
from ._docs import with_shared_docs
from ._prediction import SubsetPredictor


@with_shared_docs
def best_subset_path(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    n_best: int = 1,
    criterion: str | float = "auto",
    ridge: float = 0.0,
    time_limit: float | str | None = "auto",
    family: str = "gaussian",
    offset: str | int | None = None,
    max_features: int | None = None,
    fit_intercept: bool = True,
    include: Any = None,
    exclude: Any = None,
    feature_groups: Any = None,
    hierarchy: Any = None,
    formula: str | None = None,
    missing: str = "error",
    weight_type: str = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> SubsetPath:
    """Find the best model of every size, and prove it.

    Parameters
    ----------
    {data}
    n_best : int, default=1
        The number of models to keep for each size, the best first.
    criterion : str or float, default="auto"
        What ranks the models of a size where terms differ in width, as factors do: see
        `SubsetPath.criterion`. 0 gives the least deviance, as terms of one column always do.
    ridge : float, default=0.0
        A penalty on the coefficients: see `BestSubsetRegressor`.
    {time_limit}
    {family}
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
    check_criterion(criterion)
    check_number("ridge", ridge)
    check_time_limit(time_limit)
    check_verbose(verbose)
    check_n_jobs(n_jobs)
    options = ModelOptions(
        family=family,
        offset=offset,
        fit_intercept=fit_intercept,
        include=include,
        exclude=exclude,
        feature_groups=feature_groups,
        hierarchy=hierarchy,
        formula=formula,
        missing=missing,
        weight_type=weight_type,
    )
    n_moves = Sizes(max_features=max_features).likely_moves(criterion)
    design, _ = read_design(X, y, sample_weight, options, n_moves)
    effort = ExactOptions(criterion, time_limit, n_best, n_jobs, verbose)
    working = working_set_for(design) if ridge else None
    search = search_for(design, Sizes(max_features=max_features), effort, ridge, working)
    found = search.every_size()
    if found.path.fits.outcomes.any():
        check_path(design, search.model, found.path.fits)
    return SubsetPath(search.problem, search.conclude(found).path, search.sample)


class _BestSubset(SubsetPredictor):
    @property
    def _ridges(self) -> Floats:
        return falling("ridge", self.ridge)

    @property
    def _chooses_by_cv(self) -> bool:
        is_tuned = not is_number(self.ridge) and len(np.unique(self.ridge)) > 1
        return super()._chooses_by_cv or is_tuned

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_time_limit(self.time_limit)
        if len(self._ridges) > 1 and self.criterion not in ("auto", "cv"):
            raise ValueError(
                "A list for ridge is tuned by cross-validation, with the size, so criterion must "
                f"be 'auto' or 'cv'; got {self.criterion!r}."
            )

    def _search(self, validation: Validation) -> Search:
        return self._search_within(validation, self._sizes)

    def _search_every_setting(self, validation: Validation) -> Search:
        return self._search_within(validation, self._sizes._replace(n_features_to_select=None))

    def _uses_products(self, problem: Problem) -> bool:
        assert isinstance(problem, Design)
        return not (self._ridges.all() and takes_working_set(problem))

    def _search_within(self, validation: Validation, sizes: Sizes) -> Search:
        options = ExactOptions(self.criterion, self.time_limit, 1, self.n_jobs, self.verbose)
        design, ridges = validation.design, self._ridges
        if len(ridges) > 1:
            return TunedRidgeSearch(design, sizes, options, ridges)
        working = working_set_for(design) if ridges[0] else None
        return search_for(design, sizes, options, ridges[0], working)

    def _accept(self, search: Search, decision: Decision) -> None:
        self.ridge_ = (decision.choice.setting or {}).get("ridge", 0.0)
        super()._accept(search, decision)
        self.is_optimal_ = decision.choice.doubt is None
        self.optimality_gap_ = decision.choice.gap

    def _estimate_errors(self, search: Search, terms: Mask) -> Errors:
        return NO_ERRORS if self.ridge_ else super()._estimate_errors(search, terms)


@with_shared_docs
class BestSubsetRegressor(RegressorMixin, _BestSubset):
    """Linear regression on the best subset of the features, found exactly.

    Branch and bound finds the best subset of each size, or goes straight to the
    subset that is best by a criterion. It proves its choice first, and the other sizes of up to
    30 terms if that is quick. Unproven rows of `path_` hold the best models that it met.

    Parameters
    ----------
    {size}
    family : {"gaussian", "poisson", "negative_binomial", "gamma", "cox"}, default="gaussian"
        Least squares, a GLM with a log link, or Cox's model of survival times.
    {offset}
    {ridge}
    {time_limit}
    {criterion}
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    {attributes}
    {family_attributes}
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
        ridge: Any = 0.0,
        time_limit: float | str | None = "auto",
        criterion: str | float = "auto",
        min_features: int = 0,
        max_features: int | None = None,
        fit_intercept: bool = True,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        hierarchy: Any = None,
        formula: str | None = None,
        missing: str = "error",
        weight_type: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: Any = "paired_se",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.family = family
        self.offset = offset
        self.ridge = ridge
        self.time_limit = time_limit
        self.criterion = criterion
        self.min_features = min_features
        self.max_features = max_features
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.hierarchy = hierarchy
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.verbose = verbose

    score = SubsetPredictor.score  # D^2 for a GLM, where the mixin has only R^2

    def _check_parameters(self) -> None:
        if self._named_family.is_classifier:
            raise ValueError(f"For family={self.family!r}, use BestSubsetClassifier.")
        check_option("family", self.family, [n for n, f in FAMILIES.items() if not f.is_classifier])
        super()._check_parameters()


@with_shared_docs
class BestSubsetClassifier(ClassifierMixin, _BestSubset):
    """Logistic regression on the best subset of the features, found exactly.

    It searches as `BestSubsetRegressor` does, with the deviance in the place of the residual sum
    of squares. The fit is by maximum likelihood, with no penalty. With more than two classes the
    model is multinomial, and a term enters for all of them at once.

    Parameters
    ----------
    {size}
    {offset}
    {ridge}
    {time_limit}
    {criterion}
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. With two, the model is for the log odds of the second.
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

    family = "multinomial"
    score = SubsetPredictor.score

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        offset: str | int | None = None,
        ridge: Any = 0.0,
        time_limit: float | str | None = "auto",
        criterion: str | float = "auto",
        min_features: int = 0,
        max_features: int | None = None,
        fit_intercept: bool = True,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        hierarchy: Any = None,
        formula: str | None = None,
        missing: str = "error",
        weight_type: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: Any = "paired_se",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.offset = offset
        self.ridge = ridge
        self.time_limit = time_limit
        self.criterion = criterion
        self.min_features = min_features
        self.max_features = max_features
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.hierarchy = hierarchy
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.verbose = verbose
