"""The lasso as a selector, with an unpenalised refit."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._checks import check_number
from .._choice._choosers import AsGiven, Chooser, Decision
from .._inference._diagnosis import check_path
from .._inference._errors import Errors, estimate_errors
from .._models import make_model
from .._path import SubsetPath
from .._problem._design import Design, Problem
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._search._bounds import Sizes
from .._search._search import Search
from .._search.lasso._penalty import Penalty
from .._search.lasso._refits import is_large_and_sparse
from .._search.lasso._search import LassoOptions, LassoSearch, has_dear_square
from .._typing import Mask, Table
from .._validation._folds import Validation
from ._base import NO_ERRORS
from ._docs import with_shared_docs
from ._prediction import SubsetPredictor

_MANY_TERMS = 32  # in a model: entering each is a pass over every column of a wide table


@with_shared_docs
def lasso_refit_path(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    alphas: Any = 100,
    gamma: float = 0.0,
    l1_ratio: float = 1.0,
    penalty_factors: Any = None,
    standardize: bool = True,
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
) -> SubsetPath:
    """Solve the lasso at each alpha, and refit its support without a penalty.

    See `LassoRefit` for the objective, and for the rows that have no refit.

    Parameters
    ----------
    {data}
    {alphas}
    gamma : float, default=0.0
        The lasso's share of each fit: 0 is the refit, and 1 the lasso itself. At 1 the
        criteria judge the lasso itself, except in the plain least-squares lasso of single columns,
        whose refits cost nothing.
    {penalty}
    {family}
    {offset}
    {model}

    Returns
    -------
    SubsetPath
        One model per alpha, from the largest.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import lasso_refit_path
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> lasso_refit_path(X, y, alphas=[40, 20, 10, 5]).sizes.tolist()
    [2, 3, 4, 5]
    """
    check_number("gamma", gamma, 1)
    sizes = Sizes(max_features=max_features)
    lasso = LassoOptions(None, gamma, alphas, Penalty(standardize, l1_ratio, penalty_factors))
    lasso.check(sizes)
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
    design, _ = read_design(X, y, sample_weight, options, Sizes().likely_moves(None))
    search = LassoSearch(design, sizes, lasso)
    path = search.whole()
    if gamma:
        _check_free_terms(design, search.options.penalty)
    if gamma < 1 and path.fits.outcomes.any():
        check_path(design, search.model, path.fits)
    return SubsetPath(design, path, search.sample)


@with_shared_docs
class LassoRefit(SubsetPredictor):
    """Let the lasso choose the features, and maximum likelihood fit them.

    With s the standard deviation of a term's share of the linear predictor, w its independent
    columns and f its penalty factor, the lasso minimises::

        deviance / (2 n) + alpha * sum(f * (l1_ratio * sqrt(w) * s + (1 - l1_ratio) * s**2 / 2))

    For single columns that is glmnet's objective. A factor or a group enters whole, however it is
    coded, and a term enters for all classes at once. Included features are not penalised.

    The linear predictor is ``gamma * lasso + (1 - gamma) * refit``: the relaxed lasso. The refit
    adds the parents of the lasso's terms. From the first alpha whose support fits the response
    perfectly there is no refit, and the model is the lasso itself: see :ref:`lasso`. It is a
    classifier if its family is.

    Parameters
    ----------
    alpha : float, default=None
        The penalty. If neither it nor `n_features_to_select` is given, `criterion` chooses it.
    gamma : float or list of float, default=0.0
        The lasso's share of the fit, from 0 to 1. A list is tuned by cross-validation, where the
        one-standard-error rule takes the largest alpha and then the largest gamma.
    {alphas}
    {penalty}
    {family}
    {offset}
    n_features_to_select : int, default=None
        Take the largest alpha with this many terms or, if there is none, the nearest size below.
    criterion : {"cv", "auto", "aic", "aicc", "bic", "ebic", "cp", "adjr2"} or float, default="cv"
        How to choose alpha: by cross-validation, or by a criterion of the refit.
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    gamma_ : float
        The chosen share of the lasso. It is 1 if the chosen alpha has no refit.
    {attributes}
    {family_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import LassoRefit
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> LassoRefit(alpha=10).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's3', 's5']
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        gamma: Any = 0.0,
        alphas: Any = 100,
        l1_ratio: float = 1.0,
        penalty_factors: Any = None,
        standardize: bool = True,
        family: str = "gaussian",
        offset: str | int | None = None,
        n_features_to_select: int | None = None,
        criterion: str | float = "cv",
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
        self.alpha = alpha
        self.gamma = gamma
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.penalty_factors = penalty_factors
        self.standardize = standardize
        self.family = family
        self.offset = offset
        self.n_features_to_select = n_features_to_select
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

    @property
    def _options(self) -> LassoOptions:
        penalty = Penalty(self.standardize, self.l1_ratio, self.penalty_factors)
        judges_refits = self._is_open and self.criterion != "cv"
        return LassoOptions(
            self.alpha, self.gamma, self.alphas, penalty, judges_refits, self.verbose
        )

    @property
    def _is_open(self) -> bool:
        return self.alpha is None and self.n_features_to_select is None

    @property
    def _chooses_by_cv(self) -> bool:
        return self.criterion == "cv" and (self._is_open or len(np.unique(self.gamma)) > 1)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._options.check(self._sizes)
        if len(self._options.gammas) > 1 and self.criterion != "cv":
            raise ValueError(
                "A list for gamma is tuned by cross-validation, so it needs criterion='cv'."
            )

    def _uses_products(self, problem: Problem) -> bool:
        return not (isinstance(problem, Design) and has_dear_square(problem))

    def _search(self, validation: Validation) -> Search:
        return LassoSearch(validation.design, self._sizes, self._options)

    def _search_every_setting(self, validation: Validation) -> Search:
        sizes = self._sizes._replace(n_features_to_select=None)
        return LassoSearch(validation.design, sizes, self._options._replace(alpha=None))

    def _chooser(self, validation: Validation) -> Chooser:
        if self.alpha is None or self._chooses_by_cv:
            return super()._chooser(validation)
        return AsGiven("alpha")

    def _accept(self, search: Search, decision: Decision) -> None:
        assert decision.choice.setting is not None
        self.alpha_, self.gamma_ = decision.choice.setting.values()
        super()._accept(search, decision)

    def _estimate_errors(self, search: Search, terms: Mask) -> Errors:
        design = search.design
        if self.gamma_:
            _check_free_terms(design, self._options.penalty)
            return NO_ERRORS
        if _is_quicker_alone(design, int(terms.sum())):
            design = replace(design, terms=design.terms.narrowed(terms))
            return estimate_errors(design, make_model(design), terms[terms])
        return super()._estimate_errors(search, terms)


def _is_quicker_alone(design: Design, size: int) -> bool:
    """Whether a model's errors are better found from a design of only its own terms."""
    if design.family.is_least_squares:
        return design.rows.is_wide and size > _MANY_TERMS
    # Nothing else reduces a GLM's rows. On a wide table, they bear on what counts as separation.
    is_tall = len(design.rows) > len(design.terms.columns) + 1
    return is_tall and is_large_and_sparse(design) and size > 0


def _check_free_terms(design: Design, penalty: Penalty) -> None:
    """Warn if the terms that have no penalty leave the lasso without a finite solution."""
    is_free = penalty.factors_by_term(design) == 0
    if not (design.family.can_separate and is_free.any()):
        return
    model = make_model(replace(design, terms=design.terms.narrowed(is_free)))
    model.move_to(is_free[is_free])
    if model.is_certified and model.uncertainty().diverging.any():
        warnings.warn(
            "The response shows separation by the terms that are not penalised, "
            f"{design.terms.names(is_free.nonzero()[0].tolist())}, so some of the lasso's "
            "coefficients run off to infinity. Penalise those terms, or merge their rare levels.",
            ConvergenceWarning,
            stacklevel=4,
        )
