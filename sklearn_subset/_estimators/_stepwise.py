"""Forward, backward and two-way stepwise selection."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from tqdm import tqdm

from .._checks import check_flag, check_number, check_option
from .._criteria import Criterion, Sample
from .._data._design import Design
from .._fits import Fits
from .._inference import warn_if_separated
from .._limits import MAX_REDUCED_COLUMNS
from .._path import SubsetPath
from .._search._glm import make_model
from .._search._stepwise import (
    Bounds,
    ByPValue,
    Judge,
    fit_walk,
    log_p_of_move,
    path_while_improving,
    walk,
    whole_path,
    without_redundant_terms,
)
from .._selection._choice import (
    Choice,
    best_row,
    cap_if_saturated,
    choose_by_criterion,
    require_size,
    warn_if_on_cap,
)
from .._selection._cross_validation import Candidates, Plan, by_size, size_parameters
from .._selection._step_cv import ByValidation
from .._selection._validation import Fold, Validation
from .._typing import Floats, Mask, Table
from ._docs import with_shared_docs
from ._prediction import SubsetPredictor


class _Walk(NamedTuple):
    fits: Fits  # in the order visited
    cv_scores: Floats = np.empty(0)  # of each model, if they judged the moves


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
    weight_type: str = "auto",
) -> SubsetPath:
    """Add or drop one term at a time, and return the models on the way.

    Parameters
    ----------
    {data}
    {walk}
    criterion : str or float, default="auto"
        What a move must improve when the walk stops early: see `StepwiseSelector`.
    {stopping}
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
    parameters = {
        name: value for name, value in locals().items() if name not in ("X", "y", "sample_weight")
    }
    selector = StepwiseSelector(**parameters)
    design = selector._read(X, y, sample_weight)
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    validation, bounds = (
        Validation(selector, design, X, y, score_params=weights),
        selector._bounds(design),
    )
    if selector._stops_early:
        fits = selector._walk_until_stuck(validation, bounds)[0].fits
    else:
        fits = selector._walk_whole(validation, bounds).fits
    require_size(design, fits.sizes, min(fits.sizes.min(), bounds.max_size))
    fits = fits.take(selector._path_rows(fits, bounds))
    warn_if_separated(design, fits)
    return SubsetPath(design, fits)


@with_shared_docs
class StepwiseSelector(SubsetPredictor):
    """Choose features by adding or dropping one term at a time.

    By default it walks the whole path, taking the move that leaves the least deviance, and then
    chooses a size. With `early_stopping` it takes the move that most improves the criterion and
    stops when none does, as R's ``step`` does. It is a regressor or a classifier according to its
    `family` or `estimator`.

    Parameters
    ----------
    {size}
    {walk}
    {stopping}
    {offset}
    estimator : estimator, default=None
        Any scikit-learn model, to use in the place of a linear one. It is refitted for each move
        in each fold, on the numerically coded columns, and scored by its `score` by default.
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
        weight_type: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: Any = "one_se",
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
        self.weight_type = weight_type
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _judges_by_cv(self) -> bool:
        return self.criterion == "step_cv" or self.estimator is not None

    @property
    def _stops_early(self) -> bool:
        stops = self.early_stopping or self.direction == "both" or self.criterion == "pvalue"
        return stops and self.n_features_to_select is None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("direction", self.direction, ("forward", "backward", "both"))
        check_flag("early_stopping", self.early_stopping)
        check_number("p_enter", self.p_enter, 1)
        check_number("p_remove", self.p_remove, 1)
        if self.criterion == "pvalue" and self.direction == "both" and self.p_enter > self.p_remove:
            raise ValueError(
                "p_enter must not be above p_remove, or a term could enter only to leave."
            )
        if self.direction == "both" and self.n_features_to_select is not None:
            raise ValueError(
                "direction='both' stops when no move improves, so it cannot take "
                "n_features_to_select. Use one direction, or a criterion such as 'step_cv'."
            )
        if self.criterion == "cv" and self._stops_early:
            raise ValueError(
                "criterion='cv' compares the sizes of a whole path, so it cannot go with "
                "early_stopping or direction='both'. Use criterion='step_cv'."
            )
        if self.estimator is None:
            return
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise ValueError(f"estimator must have fit and predict; got {self.estimator!r}.")
        if self.criterion not in ("auto", "step_cv", "cv"):
            raise ValueError(
                f"With estimator=, criterion must be 'step_cv' or 'cv'; got {self.criterion!r}."
            )
        if self.family != "gaussian" or self.offset is not None or not self.fit_intercept:
            raise ValueError("family, offset and fit_intercept do not apply with estimator=.")

    def _plan(self, design: Design) -> Plan:
        if self.direction == "both":
            raise ValueError(
                "direction='both' has no path by size to cross-validate. Use criterion='step_cv'."
            )
        return Plan(partial(_walk_fold, self._bounds(design, any_size=True)), size_parameters)

    def _select(self, validation: Validation) -> tuple[SubsetPath, int]:
        design = validation.design
        bounds = self._bounds(design)
        if self._stops_early:
            walked, bounds = self._walk_until_stuck(validation, bounds)
            step = len(walked.fits.models) - 1
        elif self.n_features_to_select is not None:
            self._choice = {"by": "size"}
            walked = self._walk_whole(validation, bounds)
            step = _step_of_size(design, walked.fits, bounds.min_size)
        elif self.criterion == "cv":
            self._start(design)
            _, size = self._cross_validate(validation, validation.folds(), self._plan(design))
            walked = self._walk_whole(validation, bounds)
            step = _step_of_size(design, walked.fits, min(size, walked.fits.sizes.max()))
        else:
            self._start(design)
            bounds = cap_if_saturated(design, bounds, self.max_features)
            walked, step = self._walk_and_choose(validation, bounds)
        fits = walked.fits
        require_size(
            design, fits.sizes[[step]], np.clip(fits.sizes[step], bounds.min_size, bounds.max_size)
        )
        warn_if_on_cap(design, bounds, Choice(fits, step))
        self.steps_ = self._list_steps(design, walked)
        rows = self._path_rows(fits, bounds)
        return SubsetPath(design, fits.take(rows)), int((rows == step).argmax())

    def _start(self, design: Design) -> Mask:
        terms, start = design.terms, self.start
        if start is None:
            start = "full" if self.direction == "backward" else "null"
        if isinstance(start, str):
            check_option("start", start, ("null", "full"))
            if start == "null":
                return terms.forced
            if not design.is_external:
                _require_full_model(design)
            model = np.ones(len(terms), dtype=bool)
        else:
            model = terms.with_parents(terms.named("start", start) | terms.forced)
        return model if design.is_external else without_redundant_terms(design, model)

    def _walk_whole(self, validation: Validation, bounds: Bounds) -> _Walk:
        if self._judges_by_cv:
            return self._walk_by(validation, "step_cv", bounds, stop_early=False)
        start = self._start(validation.design)
        return _Walk(whole_path(make_model(validation.design), start, self.direction, bounds))

    def _walk_and_choose(self, validation: Validation, bounds: Bounds) -> tuple[_Walk, int]:
        design = validation.design
        criterion = None if self._judges_by_cv else self._criterion(design)
        walked = self._walk_whole(validation, bounds)
        if criterion is not None:
            search = partial(best_row, design, walked.fits, criterion)
            return walked, choose_by_criterion(design, criterion, bounds, search).row
        self._choice, sizes = {"by": "step_cv"}, walked.fits.sizes
        is_allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size)
        scores = np.where(is_allowed, np.nan_to_num(walked.cv_scores, nan=-np.inf), -np.inf)
        return walked, int(np.lexsort((sizes, -scores))[0])

    def _walk_until_stuck(self, validation: Validation, bounds: Bounds) -> tuple[_Walk, Bounds]:
        design, start = validation.design, self._start(validation.design)
        bounds = cap_if_saturated(design, bounds, self.max_features)
        if self._judges_by_cv or self.criterion == "pvalue":
            by = "step_cv" if self._judges_by_cv else "pvalue"
            self._choice = {"by": by, "stopped_early": True}
            return self._walk_by(validation, by, bounds, stop_early=True), bounds
        criterion = self._criterion(design)
        self._choice["stopped_early"] = True

        @cache  # "auto" may test a walk and then choose it
        def run(within: Bounds) -> Choice:
            fits = path_while_improving(
                make_model(design), start, self.direction, within, criterion
            )
            return Choice(fits, -1)

        choice = choose_by_criterion(design, criterion, bounds, run)
        return _Walk(choice.fits), bounds

    def _walk_by(
        self, validation: Validation, by: str, bounds: Bounds, *, stop_early: bool
    ) -> _Walk:
        design, start = validation.design, self._start(validation.design)
        judge: Judge
        if by == "step_cv":
            judge = ByValidation(validation, self.n_jobs)
        else:
            judge = ByPValue(make_model(design), Sample.of(design), self.p_enter, self.p_remove)
        models = walk(design.terms, judge, start, self.direction, bounds, stop_early=stop_early)
        visited = list(tqdm(models, "Stepwise search", unit=" models") if self.verbose else models)
        if not isinstance(judge, ByValidation):
            return _Walk(fit_walk(judge.model, visited))
        if design.is_external:
            return _Walk(
                Fits.unfitted(np.array(visited), design.terms.widths), np.array(judge.scores)
            )
        return _Walk(fit_walk(make_model(design), visited), np.array(judge.scores))

    def _path_rows(self, fits: Fits, bounds: Bounds) -> np.ndarray:
        """Return the steps of a walk that make up its path, in the path's order."""
        steps = np.arange(len(fits.models))
        if self.direction == "both":
            return steps
        if self.n_features_to_select is None:
            steps = steps[fits.sizes <= bounds.max_size]
        return steps[::-1] if self.direction == "backward" else steps

    def _list_steps(self, design: Design, walked: _Walk) -> np.recarray:
        fits = walked.fits
        moved = (fits.models[1:] ^ fits.models[:-1]).argmax(axis=1)
        leaving = np.diff(fits.sizes) < 0
        values = np.full(len(moved), np.nan)
        if len(walked.cv_scores):
            values = walked.cv_scores[1:]
        elif not (sample := Sample.of(design)).has_doubtful_weights:
            after = fits.deviance[1:], fits.n_coefs[1:]
            if self.criterion == "pvalue":
                before = fits.deviance[:-1], fits.n_coefs[:-1]
                values = np.exp(log_p_of_move(sample, before, after, leaving))
            else:
                name = self._choice.get("criterion", "auto")
                values = Criterion(name, sample).value(*after, fits.sizes[1:])
        moves = np.where(leaving, "-", "+").astype(object)
        terms = np.array(design.terms.names(moved), dtype=object)
        fields = [("move", object), ("term", object), ("deviance", float), ("criterion", float)]
        return np.rec.fromarrays([moves, terms, fits.deviance[1:], values], dtype=fields)

    def _adopt(self, design: Design, path: SubsetPath, index: int) -> None:
        super()._adopt(design, path, index)
        if self.estimator is None:
            return
        rows = slice(None) if design.rows.kept is None else design.rows.kept
        columns = self.support_[design.layout.feature_of_column()].nonzero()[0]
        null_model = DummyClassifier() if is_classifier(self.estimator) else DummyRegressor()
        weight = None if design.weights.values is None else design.weights.values[rows]
        params = {} if weight is None or (weight == 1).all() else {"sample_weight": weight}
        self.estimator_ = clone(self.estimator) if len(columns) else null_model
        self.estimator_.fit(design.X[rows][:, columns], design.y[rows], **params)
        if is_classifier(self.estimator):
            self.classes_ = self.estimator_.classes_


def _walk_fold(bounds: Bounds, fold: Fold, deadline: float) -> Candidates:
    walked = fold.validation.estimator._walk_whole(fold.inner_validation(), bounds)
    return by_size(walked.fits, bounds)


def _step_of_size(design: Design, fits: Fits, size: int) -> int:
    require_size(design, fits.sizes, size)
    return int((fits.sizes == size).argmax())


def _require_full_model(design: Design) -> None:
    n_rows, n_columns = len(design.rows), len(design.terms.columns)
    instead = "Use direction='forward', LassoRefit, or a smaller start."
    if n_columns > MAX_REDUCED_COLUMNS:
        raise ValueError(
            f"Backward search from the full model takes at most {MAX_REDUCED_COLUMNS:,} columns, "
            f"and more rows than columns; got n = {n_rows} and p = {n_columns}. {instead}"
        )
    if design.is_saturated and design.reduced.n_distinct >= min(n_rows, 3):
        raise ValueError(
            "Backward search starts from the full model, which has no residual degrees of freedom "
            f"with n = {n_rows} and p = {n_columns} ({design.reduced.n_distinct} distinct rows). "
            f"{instead}"
        )
