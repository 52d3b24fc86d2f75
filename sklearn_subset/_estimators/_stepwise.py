"""Forward, backward and two-way stepwise selection."""

import math
from typing import Any

from .._choice._choosers import ByCriterion, ByMoves, Choice, Chooser, Decision
from .._criteria._criterion import check_criterion
from .._inference._diagnosis import check_path
from .._path import SubsetPath
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._search._bounds import Sizes
from .._search._search import Found, Search
from .._search.stepwise._search import Stepwise, ValidatedStepwise, WalkOptions
from .._typing import Table
from .._validation._fold import Raw
from .._validation._folds import Validation
from .._validation._routing import Consumers, route
from ._docs import with_shared_docs
from ._wrapping import WrappingPredictor


@with_shared_docs
def stepwise_path(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    direction: str = "forward",
    start: Any = None,
    criterion: str | float = "auto",
    early_stopping: bool = False,
    p_enter: float = 0.05,
    p_remove: float = 0.10,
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
    """Add or drop one term at a time, and return the models on the way.

    Parameters
    ----------
    {data}
    {walk}
    criterion : str or float, default="auto"
        What ranks the moves, and what they must improve if the walk stops early: see
        `StepwiseSelector`.
    {stopping}
    {family}
    {offset}
    {model}

    Returns
    -------
    SubsetPath
        The models by size, from the smallest; for ``direction="both"``, in the order visited.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import stepwise_path
    >>> path = stepwise_path(*load_diabetes(return_X_y=True, as_frame=True))
    >>> path.features(path.index_of(4))
    ['bmi', 'bp', 's1', 's5']
    """
    check_criterion(criterion, ("cv", "pvalue", "step_cv"))
    sizes = Sizes(max_features=max_features)
    moves = WalkOptions(direction, start, criterion, early_stopping, p_enter, p_remove)
    moves.check(sizes)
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
    is_whole = max_features is None and not moves.stops_early(sizes)
    n_moves = math.inf if is_whole else moves.likely_moves(sizes)
    design, rows = read_design(X, y, sample_weight, options, n_moves)
    search = Stepwise(design, sizes, moves)
    if criterion == "step_cv":
        routed = route(Consumers(), sample_weight, {})
        validation = StepwiseSelector(family=family)._validation(
            design, Raw(X, y), rows, Consumers(), routed
        )
        search = ValidatedStepwise(validation, sizes, moves)
    if search.stops_early:
        found = _stopping_rule(moves, is_validated=criterion == "step_cv").choose(search).found
    else:
        path = search.whole(search.bounds)
        found = search.conclude(Found(path, int(path.subsets.sizes.argmin()), search.bounds))
    check_path(design, search.model, found.path.fits)
    return SubsetPath(design, found.path, search.sample)


@with_shared_docs
class StepwiseSelector(WrappingPredictor):
    """Choose features by adding or dropping one term at a time.

    Each move is the one that is best by the criterion. By default it walks the whole path, or up
    to a perfect fit, and then chooses a size; on a large table it ends far past the best. With
    `early_stopping` it stops when no move improves the criterion, as R's ``step`` does. It is a
    regressor or a classifier according to its `family` or `estimator`.

    Parameters
    ----------
    {size}
    {walk}
    {stopping}
    {family}
    {offset}
    estimator : estimator, default=None
        Any scikit-learn model, to use in the place of a linear one. It is refitted for each move
        in each fold, and scored by its `score` by default. It gets the columns of X as they are,
        gaps too; or coded as numbers if it cannot take factors, or with `formula` or `missing`.
    criterion : str or float, default="auto"
        Any criterion of `BestSubsetRegressor`, or one of two that judge moves. ``"pvalue"`` uses
        the partial F or likelihood-ratio test. ``"step_cv"`` uses each move's cross-validated
        score, and chooses the best-scoring model on the path; it is what ``"auto"`` means with
        an `estimator`.
    {min_features}
    {model}
    {validation}

    Attributes
    ----------
    steps_ : numpy.recarray of shape (n_moves,)
        Each `move` (``"+"`` or ``"-"``) and its `term`, with the `deviance` and `criterion` after
        it. The criterion is the move's p-value or score if that is what judged it.
    estimator_ : estimator
        With an `estimator`: its fit on the chosen columns. There is then no `coef_`.
    classes_ : ndarray of shape (n_classes,)
        For a classifier: the labels.
    {attributes}
    {family_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import StepwiseSelector
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = StepwiseSelector(direction="both", criterion="aic").fit(X, y)
    >>> [step.move + step.term for step in model.steps_]
    ['+bmi', '+s5', '+bp', '+s1', '+sex', '+s2']
    """

    _other_criteria = ("cv", "pvalue", "step_cv")

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        direction: str = "forward",
        start: Any = None,
        early_stopping: bool = False,
        p_enter: float = 0.05,
        p_remove: float = 0.10,
        family: str = "gaussian",
        offset: str | int | None = None,
        estimator: Any = None,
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
        self.direction = direction
        self.start = start
        self.early_stopping = early_stopping
        self.p_enter = p_enter
        self.p_remove = p_remove
        self.family = family
        self.offset = offset
        self.estimator = estimator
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
    def _options(self) -> WalkOptions:
        return WalkOptions(*(getattr(self, name) for name in WalkOptions._fields))

    @property
    def _n_moves(self) -> float:
        return self._options.likely_moves(self._sizes)

    @property
    def _validates_moves(self) -> bool:
        return self.criterion == "step_cv" or self.estimator is not None

    @property
    def _is_cross_validated(self) -> bool:
        return self._validates_moves or self._chooses_by_cv

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._options.check(self._sizes)
        if self.estimator is not None and self.criterion not in ("auto", "step_cv", "cv"):
            raise ValueError(
                f"With estimator=, criterion must be 'step_cv' or 'cv'; got {self.criterion!r}."
            )

    def _search(self, validation: Validation) -> Search:
        if self._validates_moves:
            return ValidatedStepwise(validation, self._sizes, self._options)
        return Stepwise(validation.problem, self._sizes, self._options)

    def _chooser(self, validation: Validation) -> Chooser:
        if self._options.stops_early(self._sizes):
            return _stopping_rule(self._options, is_validated=self._validates_moves)
        if self._validates_moves and self.n_features_to_select is None and not self._chooses_by_cv:
            return ByMoves(Choice("step_cv"))
        return super()._chooser(validation)

    def _accept(self, search: Search, decision: Decision) -> None:
        super()._accept(search, decision)
        assert decision.found.list_steps is not None
        self.steps_ = decision.found.list_steps()


def _stopping_rule(options: WalkOptions, *, is_validated: bool) -> Chooser:
    if is_validated:
        return ByMoves(Choice("step_cv", stopped_early=True))
    if options.criterion == "pvalue":
        return ByMoves(
            Choice("pvalue", stopped_early=True, levels=(options.p_enter, options.p_remove))
        )
    return ByCriterion(options.criterion, stops_early=True)
