"""The stepwise searches. Until one concludes, its path is in the order visited."""

import math
import warnings
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._checks import check_flag, check_number, check_option
from ..._criteria._criterion import Criterion, is_criterion
from ..._heartbeat import Count, counted, progress
from ..._lazy import cached_property
from ..._limits import MAX_REDUCED_COLUMNS
from ..._models._fits import Fits, Outcome, Subsets
from ..._models._wrapped import WrappedProblem
from ..._problem._design import Design, Problem
from ..._typing import Floats, Mask
from ..._validation._fold import Fold
from ..._validation._folds import Validation
from ..._validation._scorer import Scorer
from ..._validation._splitter import Splitter
from .._bounds import Bounds, Sizes, require_size
from .._dispersion import cautious_criterion
from .._search import SIZE, Candidates, Found, Path, Plan, Search, Settings, best_row, by_size
from ._judges import ByPValue, log_p_of_move
from ._lookout import CRITERION_REACH, CV_REACH, ORDINARY_COLUMNS, Lookout
from ._paths import fit_walk, path_while_improving, whole_path
from ._step_cv import ByLinearValidation, ByValidation
from ._walk import Judge, walk, without_redundant_terms

_STEP_FIELDS = [("move", object), ("term", object), ("deviance", float), ("criterion", float)]
_STEP = np.dtype((np.record, _STEP_FIELDS))


class WalkOptions(NamedTuple):
    direction: str = "forward"
    start: Any = None
    criterion: str | float = "auto"
    early_stopping: bool = False
    p_enter: float = 0.05
    p_remove: float = 0.10
    n_jobs: int | None = None
    verbose: int = 0

    def stops_early(self, sizes: Sizes) -> bool:
        stops = self.early_stopping or self.direction == "both" or self.criterion == "pvalue"
        return stops and sizes.n_features_to_select is None

    def likely_moves(self, sizes: Sizes) -> float:
        is_from_null = self.direction != "backward" and self.start is None
        return sizes.likely_moves(self.criterion) if is_from_null else math.inf

    def check(self, sizes: Sizes) -> None:
        check_option("direction", self.direction, ("forward", "backward", "both"))
        check_flag("early_stopping", self.early_stopping)
        check_number("p_enter", self.p_enter, 1)
        check_number("p_remove", self.p_remove, 1)
        if self.criterion == "pvalue" and self.direction == "both" and self.p_enter > self.p_remove:
            raise ValueError(
                "p_enter must not be above p_remove, or a term could enter only to leave."
            )
        if self.direction == "both" and sizes.n_features_to_select is not None:
            raise ValueError(
                "direction='both' stops when no move improves, so it cannot take "
                "n_features_to_select. Use one direction, or a criterion such as 'step_cv'."
            )
        if self.criterion == "cv" and self.stops_early(sizes):
            raise ValueError(
                "criterion='cv' compares the sizes of a whole path, so it cannot go with "
                "early_stopping or direction='both'. Use criterion='step_cv'."
            )


class Stepwise(Search):
    """A walk whose moves are judged on the rows that it fits."""

    def __init__(self, problem: Problem, sizes: Sizes, options: WalkOptions) -> None:
        super().__init__(problem, sizes)
        self.options = options
        self.stops_early = options.stops_early(sizes)
        self.start = self._find_start()
        self._walks: dict[Bounds, Path] = {}

    def whole(self, bounds: Bounds, lookout: Lookout | None = None) -> Path:
        """Walk to the far end of the bounds, unless a lookout ends the walk."""
        direction, ranking = self.options.direction, self.ranking(self.options.criterion)
        with self._progress() as count:
            fits = whole_path(self.model, self.start, direction, bounds, ranking, count, lookout)
        return Path(fits)

    def lookout(self, criterion: Criterion | None, least_size: int) -> Lookout | None:
        """Return what may end a walk that a criterion, or else cross-validation, will judge."""
        is_open_ended = self.sizes.n_features_to_select is None and self.sizes.max_features is None
        is_long = (
            self.options.direction == "forward"
            and len(self.problem.terms.columns) > ORDINARY_COLUMNS
        )
        if not (is_open_ended and is_long):
            return None
        if criterion is None:
            return Lookout(
                lambda: cautious_criterion("auto", self.design, self.sample), CV_REACH, least_size
            )
        return Lookout(lambda: criterion, CRITERION_REACH, least_size)

    def at(self, settings: Settings, index: int = 0) -> Found:
        size = int(settings[SIZE][index])
        path = self.whole(self.bounds, self.lookout(None, size))
        sizes = path.subsets.sizes
        if self.sizes.n_features_to_select is None:  # the folds may have walked further
            size = min(size, sizes.max())
        require_size(self.problem, sizes, size)
        return Found(path, int((sizes == size).argmax()), self.bounds)

    def best_by(self, criterion: Criterion, bounds: Bounds) -> Found:
        key = bounds if self.stops_early else self._capped
        if key not in self._walks:  # "auto" may test a walk, and then choose it
            if self.stops_early:
                self._walks[key] = self._while_improving(criterion, key)
            else:
                self._walks[key] = self.whole(key, self.lookout(criterion, key.min_size))
        path = self._walks[key]
        row = (
            len(path.subsets) - 1
            if self.stops_early
            else best_row(self.problem, path.fits, criterion, bounds)
        )
        return Found(path, row, bounds)

    def judged(self) -> Found:
        judge = ByPValue(self.model, self.sample, self.options.p_enter, self.options.p_remove)
        visited = self._visit(judge, self._capped, stop_early=True)
        return Found(Path(fit_walk(self.model, visited)), len(visited) - 1, self._capped)

    def plan(self) -> Plan:
        sizes = self.sizes._replace(n_features_to_select=None)
        search = partial(_walk_fold, self._any_size(), sizes, self.options._replace(verbose=0))
        return Plan(search, self.design.family.is_least_squares)

    def conclude(self, found: Found) -> Found:
        """Order the path by size, unless the walk went both ways."""
        path, bounds = found.path, found.bounds
        sizes, rows = path.subsets.sizes, np.arange(len(path.subsets))
        allowed = min(max(sizes[found.row], bounds.min_size), bounds.max_size)
        require_size(self.problem, sizes[found.row : found.row + 1], allowed)
        if self.options.direction != "both" and self.sizes.n_features_to_select is None:
            rows = rows[sizes <= bounds.max_size]
        if self.options.direction == "backward":
            rows = rows[::-1]
        ordered = path
        if len(rows) < len(sizes) or rows[0]:
            scores = None if path.scores is None else path.scores[:, rows]
            ordered = Path(path.subsets.take(rows), scores=scores)
        row = int((rows == found.row).argmax())
        # If the chosen model is one of them, it is refused later, with the likely cause.
        if (
            isinstance(path.subsets, Fits)
            and self.model.has_failed
            and Outcome.FAILED not in path.subsets.outcomes[[found.row]]
        ):
            warnings.warn(
                "Some fits did not converge, so the walk may have missed its best move. Look for "
                "extreme values in X, the weights or the offset.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return found._replace(path=ordered, row=row, list_steps=partial(self._steps, path))

    def _find_start(self) -> Mask:
        problem, terms, start = self.problem, self.problem.terms, self.options.start
        if start is None:
            start = "full" if self.options.direction == "backward" else "null"
        if isinstance(start, str):
            check_option("start", start, ("null", "full"))
            if start == "null":
                return terms.forced
            model = np.ones(len(terms), dtype=bool)
        else:
            model = terms.with_parents(terms.named("start", start) | terms.forced)
        if not isinstance(problem, Design):
            return model
        if isinstance(start, str):
            _require_full_model(problem)
        return without_redundant_terms(problem.squares, model)

    @cached_property
    def _capped(self) -> Bounds:
        return self.sizes.capped_bounds(self.problem)

    def _any_size(self) -> Bounds:
        if self.options.direction == "both":
            raise ValueError(
                "direction='both' has no path by size to cross-validate. Use criterion='step_cv'."
            )
        return self.sizes._replace(n_features_to_select=None).bounds(self.problem)

    def _while_improving(self, criterion: Criterion, bounds: Bounds) -> Path:
        direction = self.options.direction
        with self._progress() as count:
            fits = path_while_improving(self.model, self.start, direction, bounds, criterion, count)
        return Path(fits)

    def _visit(self, judge: Judge, bounds: Bounds, *, stop_early: bool) -> list[Mask]:
        terms, direction = self.problem.terms, self.options.direction
        models = walk(terms, judge, self.start, direction, bounds, stop_early=stop_early)
        with self._progress() as count:
            return list(counted(models, count))

    def _progress(self) -> AbstractContextManager[Count]:
        return progress("Stepwise search", self.options.verbose, unit=" models")

    def _steps(self, path: Path) -> np.recarray:
        subsets = path.subsets
        moved = (subsets.models[1:] ^ subsets.models[:-1]).argmax(axis=1)
        leaving = subsets.sizes[1:] < subsets.sizes[:-1]
        steps = np.empty(len(moved), _STEP)
        steps["move"] = ["-" if is_exit else "+" for is_exit in leaving.tolist()]
        steps["term"] = self.problem.terms.names(moved.tolist())
        steps["deviance"] = subsets.deviance[1:] if isinstance(subsets, Fits) else np.nan
        steps["criterion"] = self._judgements(path, leaving)
        return steps.view(np.recarray)

    def _judgements(self, path: Path, leaving: Mask) -> Floats:
        """Return each move's p-value, or else the criterion after it."""
        fits, sample, name = path.fits, self.sample, self.options.criterion
        if sample.has_doubtful_weights:
            return np.full(len(leaving), np.nan)
        after = fits.deviance[1:], fits.n_coefs[1:]
        if name == "pvalue":
            before = fits.deviance[:-1], fits.n_coefs[:-1]
            return np.exp(log_p_of_move(sample, before, after, leaving))
        return Criterion(name if is_criterion(name) else "auto", sample).value(
            *after, fits.sizes[1:]
        )


class ValidatedStepwise(Stepwise):
    """A walk whose moves are judged by cross-validation. Its models need not be linear."""

    def __init__(self, validation: Validation, sizes: Sizes, options: WalkOptions) -> None:
        self.validation = validation.sharing_products()
        problem = self.validation.problem
        if isinstance(problem, WrappedProblem) and not problem.has_null_model:
            sizes = sizes._replace(min_features=max(sizes.min_features, 1))
        super().__init__(problem, sizes, options)

    def whole(self, bounds: Bounds, lookout: Lookout | None = None) -> Path:
        return self._walk(bounds, stop_early=False)

    def judged(self) -> Found:
        bounds = self._capped
        path = self._walk(bounds, stop_early=self.stops_early)
        if self.stops_early:
            return Found(path, len(path.subsets) - 1, bounds)
        assert path.scores is not None
        sizes, scores = path.subsets.sizes, path.scores.mean(axis=0)
        is_allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size) & ~np.isnan(scores)
        return Found(
            path, int(np.lexsort((sizes, -np.where(is_allowed, scores, -np.inf)))[0]), bounds
        )

    def plan(self) -> Plan:
        validation, options = self.validation, self.options._replace(verbose=0)
        search = partial(
            _validate_fold, self._any_size(), options, validation.splitter, validation.scorer
        )
        return Plan(
            search, isinstance(self.problem, Design) and self.problem.family.is_least_squares
        )

    def _walk(self, bounds: Bounds, *, stop_early: bool) -> Path:
        is_linear = isinstance(self.problem, Design)
        judge = (ByLinearValidation if is_linear else ByValidation)(
            self.validation, self.options.n_jobs
        )
        visited = self._visit(judge, bounds, stop_early=stop_early)
        subsets = fit_walk(self.model, visited) if is_linear else Subsets(np.array(visited))
        return Path(subsets, scores=np.column_stack(judge.scores))

    def _judgements(self, path: Path, leaving: Mask) -> Floats:
        assert path.scores is not None
        return path.scores.mean(axis=0)[1:]


def _walk_fold(
    bounds: Bounds, sizes: Sizes, options: WalkOptions, fold: Fold, deadline: float
) -> Candidates:
    search = Stepwise(fold.problem, sizes, options)
    return by_size(search.whole(bounds, search.lookout(None, bounds.min_size)).subsets, bounds)


def _validate_fold(
    bounds: Bounds,
    options: WalkOptions,
    splitter: Splitter,
    scorer: Scorer,
    fold: Fold,
    deadline: float,
) -> Candidates:
    search = ValidatedStepwise(Validation.within(fold, splitter, scorer), Sizes(), options)
    return by_size(search.whole(bounds).subsets, bounds)


def _require_full_model(design: Design) -> None:
    n_rows, n_columns = len(design.rows), len(design.terms.columns)
    instead = "Use direction='forward', LassoRefit, or a smaller start."
    if n_columns > MAX_REDUCED_COLUMNS:
        raise ValueError(
            f"Backward search from the full model takes at most {MAX_REDUCED_COLUMNS:,} columns, "
            f"and more rows than columns; got n = {n_rows} and p = {n_columns}. {instead}"
        )
    n_distinct = design.squares.n_distinct
    if design.squares.is_saturated and n_distinct >= min(n_rows, 3):
        raise ValueError(
            "Backward search starts from the full model, which has no residual degrees of freedom "
            f"with n = {n_rows} and p = {n_columns} ({n_distinct} distinct rows). {instead}"
        )
