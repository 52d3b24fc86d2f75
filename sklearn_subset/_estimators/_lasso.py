"""The lasso as a selector, with a least-squares refit."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._checks import check_flag, check_integer, check_number
from .._data._design import Design
from .._fits import LassoFits
from .._path import SubsetPath
from .._search._lasso import Lasso
from .._search._stepwise import Bounds
from .._selection._choice import (
    best_row,
    cap_if_saturated,
    choose_by_criterion,
    warn_if_on_cap,
)
from .._selection._cross_validation import Candidates, Plan
from .._selection._validation import Fold, Validation
from .._typing import Floats, Ints, Table
from ._docs import with_shared_docs
from ._prediction import SubsetPredictor


@with_shared_docs
def lasso_refit_path(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    alphas: Any = 100,
    gamma: float = 0.0,
    standardize: bool = True,
    max_features: int | None = None,
    fit_intercept: bool = True,
    include: Any = None,
    exclude: Any = None,
    feature_groups: Any = None,
    hierarchy: Any = None,
    weight_type: str = "auto",
) -> SubsetPath:
    """Solve the lasso exactly at each alpha, and refit its support by least squares.

    Parameters
    ----------
    {data}
    {alphas}
    gamma : float, default=0.0
        The lasso's share of each fit: 0 is the refit, and 1 the lasso itself.
    {standardize}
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
    parameters = {
        name: value for name, value in locals().items() if name not in ("X", "y", "sample_weight")
    }
    check_number("gamma", gamma, 1)
    lasso = LassoRefit(**parameters)
    design = lasso._read(X, y, sample_weight)
    return SubsetPath._of_lasso(design, lasso._fit_path(design, lasso._bounds(design)), gamma)


@with_shared_docs
class LassoRefit(RegressorMixin, SubsetPredictor):
    """Let the lasso choose the features, and least squares fit them.

    The lasso minimises ``RSS / (2 n) + alpha * sum(sd_j * abs(b_j))``, as glmnet does, and is
    solved exactly by homotopy. The model is ``gamma * lasso + (1 - gamma) * refit``: the relaxed
    lasso. Included features are not penalised. The refit completes the lasso's support to whole
    terms and their parents.

    Parameters
    ----------
    alpha : float, default=None
        The penalty. If neither it nor `n_features_to_select` is given, `criterion` chooses it.
    gamma : float or list of float, default=0.0
        The lasso's share of the fit, from 0 to 1. A list is tuned by cross-validation, where the
        one-standard-error rule takes the largest alpha and then the largest gamma.
    {alphas}
    {standardize}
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
        The chosen share of the lasso.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import LassoRefit
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> LassoRefit(alpha=10).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's3', 's5']
    """

    score = SubsetPredictor.score

    def __init__(
        self,
        alpha: float | None = None,
        *,
        gamma: Any = 0.0,
        alphas: Any = 100,
        standardize: bool = True,
        n_features_to_select: int | None = None,
        criterion: str | float = "cv",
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
        self.alpha = alpha
        self.gamma = gamma
        self.alphas = alphas
        self.standardize = standardize
        self.n_features_to_select = n_features_to_select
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("standardize", self.standardize)
        if np.ndim(self.alphas) == 0:
            check_integer("alphas", self.alphas, 1)
        else:
            _falling("alphas", self.alphas)
        if self.alpha is not None:
            check_number("alpha", self.alpha)
            if self.n_features_to_select is not None:
                raise ValueError("Give alpha or n_features_to_select, not both.")
        if len(self._gammas) > 1 and self.criterion != "cv":
            raise ValueError(
                "A list for gamma is tuned by cross-validation, so it needs criterion='cv'."
            )

    @property
    def _gammas(self) -> Floats:
        return _falling("gamma", self.gamma, 1)

    def _plan(self, design: Design) -> Plan:
        bounds = self._bounds(design, any_size=True)
        fits = self._fit_grid(Lasso(design, self.standardize), bounds.max_size)
        return self._plan_for(fits.alphas[_rows_within(fits, bounds)])

    def _plan_for(self, alphas: Floats) -> Plan:
        gammas = self._gammas
        return Plan(
            partial(_fit_fold, alphas, gammas, self.standardize),
            partial(_parameters, alphas, gammas),
        )

    def _select(self, validation: Validation) -> tuple[SubsetPath, int]:
        design, gammas = validation.design, self._gammas
        is_decided = self.alpha is not None or self.n_features_to_select is not None
        uses_cv = len(gammas) > 1 if is_decided else self.criterion == "cv"
        bounds = self._bounds(design)
        folds = validation.folds() if uses_cv else []
        fits = self._fit_path(design, bounds)
        if self.alpha is not None:
            self._choice, rows = {"by": "alpha"}, np.array([len(fits.alphas) - 1])
        elif is_decided:
            sizes = fits.refits.sizes
            self._choice, rows = (
                {"by": "size"},
                np.array([np.argmax(sizes * (sizes <= bounds.max_size))]),
            )
        else:
            rows = _rows_within(fits, bounds)

        index, self.gamma_ = rows[0], float(gammas[0])
        if uses_cv:
            _, key = self._cross_validate(validation, folds, self._plan_for(fits.alphas[rows]))
            index, self.gamma_ = rows[key // len(gammas)], float(gammas[key % len(gammas)])
        elif not is_decided:
            criterion, bounds = (
                self._criterion(design),
                cap_if_saturated(design, bounds, self.max_features),
            )
            choice = choose_by_criterion(
                design, criterion, bounds, partial(best_row, design, fits.refits, criterion)
            )
            warn_if_on_cap(design, bounds, choice)
            index = choice.row
        self.alpha_ = float(fits.alphas[index])
        return SubsetPath._of_lasso(design, fits, self.gamma_), int(index)

    def _grid(self, lasso: Lasso) -> Floats:
        return (
            lasso.grid(self.alphas)
            if np.ndim(self.alphas) == 0
            else _falling("alphas", self.alphas)
        )

    def _fit_grid(self, lasso: Lasso, max_size: int) -> LassoFits:
        return _require_rows(lasso.fit(self._grid(lasso), max_size), max_size)

    def _fit_path(self, design: Design, bounds: Bounds) -> LassoFits:
        lasso = Lasso(design, self.standardize)
        if self.alpha is not None:
            grid = self._grid(lasso)
            return lasso.fit(np.append(grid[grid > self.alpha], self.alpha), len(design.terms))
        if self.n_features_to_select is None:
            return self._fit_grid(lasso, bounds.max_size)
        return self._fit_to_size(lasso, bounds.max_size)

    def _fit_to_size(self, lasso: Lasso, size: int) -> LassoFits:
        """Fit down to a size, adding alphas between the knots if the default grid steps over it."""
        grid = self._grid(lasso)
        fits = lasso.fit(grid, size)
        if size not in fits.refits.sizes and np.ndim(self.alphas) == 0:
            lasso.fit(np.append(grid, 0), size)
            fits = lasso.fit(np.union1d(grid, lasso.alphas_by_count())[::-1], size)
        if (
            size not in fits.refits.sizes
            and size > lasso.design.rank
            and lasso.design.terms.are_plain
        ):
            raise ValueError(
                f"n_features_to_select={size} is above the candidates' rank, {lasso.design.rank}."
            )
        return _require_rows(fits, size)


def _falling(name: str, values: Any, high: float = np.inf) -> Floats:
    values = list(values) if np.ndim(values) else [values]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    for value in values:
        check_number(name, value, high)
    return np.array(sorted(set(values), reverse=True), dtype=np.float64)


def _require_rows(fits: LassoFits, max_size: int) -> LassoFits:
    if not len(fits.alphas):
        raise ValueError(f"Even the largest of the alphas gives more than {max_size} terms.")
    return fits


def _rows_within(fits: LassoFits, bounds: Bounds) -> Ints:
    sizes = fits.refits.sizes
    if sizes.max() < bounds.min_size:
        raise ValueError(
            f"min_features={bounds.min_size}, but no alpha gives from that many terms to "
            f"{bounds.max_size}. Widen the range or give more alphas."
        )
    return (sizes >= bounds.min_size).nonzero()[0]


def _fit_fold(
    alphas: Floats, gammas: Floats, standardize: bool, fold: Fold, deadline: float
) -> Candidates:
    fits = Lasso(fold.design, standardize).fit(alphas, len(fold.design.terms)).blend(gammas)
    return Candidates(fits, np.arange(len(fits.models)))


def _parameters(alphas: Floats, gammas: Floats, keys: Ints) -> dict[str, np.ndarray]:
    return {"alpha": alphas[keys // len(gammas)], "gamma": gammas[keys % len(gammas)]}
