"""Cross-validating a whole path: one search per fold, and every candidate scored from it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._heartbeat import OutOfTime, cut_off_at, progress
from .._parallel import count_workers, run_tasks
from .._search._search import Candidates, Plan, Settings
from .._typing import Floats, Ints
from .._validation._fold import Fold
from ._one_se import spread, standard_errors

_LEAST_SECONDS = 0.5  # for the folds, however short the limit
# A path has peaked once its last model has this many times the terms of its best, and these more.
_PAST_THE_PEAK, _EXTRA_TERMS = 1.5, 10


class PathScores(NamedTuple):
    results: dict[str, Any]
    settings: Settings
    n_splits: int  # those that there was time for
    is_finished: bool
    has_peaked: bool  # whether the plan is a stage after which no candidate can plausibly win


class _FoldScores(NamedTuple):
    keys: Ints
    settings: Settings
    scores: Floats
    sizes: Ints
    is_finished: bool
    fit_time: float
    score_time: float


class _Shared(NamedTuple):
    """Candidates that every fold has."""

    settings: Settings
    scores: Floats  # (n_splits, n_candidates)
    sizes: Floats  # the mean over the folds

    @classmethod
    def of(cls, outcomes: list[_FoldScores], narrow: Callable[[Ints], Ints] | None) -> "_Shared":
        counts = np.bincount(np.concatenate([outcome.keys for outcome in outcomes]))
        keys = (counts == len(outcomes)).nonzero()[0]
        keys = keys if narrow is None else narrow(keys)
        shared = [(outcome, outcome.keys.searchsorted(keys)) for outcome in outcomes]
        settings = {
            name: np.max([outcome.settings[name][rows] for outcome, rows in shared], axis=0)
            for name in outcomes[0].settings
        }
        scores = np.array([outcome.scores[rows] for outcome, rows in shared])
        sizes = sum(outcome.sizes[rows] for outcome, rows in shared) / len(outcomes)
        return cls(settings, scores, np.asarray(sizes))

    def strands(self) -> list[Ints]:
        """Group the candidates that differ only in depth. Leave out groups that have ended."""
        depths, *others = self.settings.values()
        strands = []
        for last in (depths == depths[-1]).nonzero()[0]:
            is_alike = np.ones(len(depths), dtype=bool)
            for values in others:
                is_alike &= values == values[last]
            strands.append(is_alike.nonzero()[0])
        return strands


def score_path(
    folds: Sequence[Fold | Callable[[], Fold]],
    plan: Plan,
    n_repeats: int,
    n_jobs: int | None,
    verbose: int,
    *,
    prefix: str = "",
    n_later: int = 0,
) -> PathScores:
    """Run the plan in each fold, and leave time for `n_later` searches of the same length."""
    outcomes = _score_folds(folds, plan, n_jobs, verbose, n_later)
    n_folds = math.ceil(len(outcomes) / n_repeats)
    offered = _Shared.of(outcomes, plan.narrow)
    n_candidates = len(offered.sizes)
    if not n_candidates:
        raise ValueError("No size from min_features to max_features was reached in every fold.")

    results: dict[str, Any] = {}
    for kind in ("fit_time", "score_time"):  # a fold's time is shared among its candidates
        times = np.array([getattr(outcome, kind) for outcome in outcomes]) / n_candidates
        results[f"mean_{kind}"] = np.full(n_candidates, times.mean())
        results[f"std_{kind}"] = np.full(n_candidates, times.std())
    named = {prefix + name: values for name, values in offered.settings.items()}
    results |= tabulate(named, offered.scores, n_repeats)
    is_finished = len(outcomes) == len(folds) and all(outcome.is_finished for outcome in outcomes)
    has_peaked = plan.stage is not None and _has_peaked(
        offered, _Shared.of(outcomes, plan.stage.watch), n_folds
    )
    return PathScores(results, offered.settings, len(outcomes), is_finished, has_peaked)


def tabulate(settings: Settings, scores: Floats, n_repeats: int = 1) -> dict[str, Any]:
    """Lay out scores of shape (n_splits, n_candidates) as a grid search does."""
    results: dict[str, Any] = {
        f"param_{name}": np.ma.array(values, mask=False) for name, values in settings.items()
    }
    rows = zip(*(values.tolist() for values in settings.values()), strict=True)
    results["params"] = [dict(zip(settings, row, strict=True)) for row in rows]
    results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
    with np.errstate(invalid="ignore"):  # a failed candidate may score infinity
        results["mean_test_score"] = scores.mean(axis=0)
    results["std_test_score"] = spread(scores, ddof=0)
    losses = np.nan_to_num(-results["mean_test_score"], nan=np.inf)
    results["rank_test_score"] = rankdata(losses, method="min").astype(np.int32)
    results["sem_test_score"] = standard_errors(scores, math.ceil(len(scores) / n_repeats))
    return results


def _has_peaked(offered: _Shared, watched: _Shared, n_folds: int) -> bool:
    """Whether each strand is well past its own peak, and a standard error below the best score."""
    best = offered.scores[:, [_peak(offered.scores)]]
    for strand in watched.strands():
        scores, sizes = watched.scores[:, strand], watched.sizes[strand]
        if sizes[-1] < _PAST_THE_PEAK * sizes[_peak(scores)] + _EXTRA_TERMS:
            return False
        with np.errstate(invalid="ignore"):  # a failed candidate may score infinity
            shortfall = best - scores[:, -1:]
            error = np.nan_to_num(standard_errors(shortfall, n_folds)[0])  # one split has none
            if shortfall.mean() <= error:
                return False
    return True


def _peak(scores: Floats) -> int:
    """Return the last candidate with the best mean: a tie is no sign of a fall."""
    with np.errstate(invalid="ignore"):
        means = np.nan_to_num(scores.mean(axis=0), nan=-np.inf, neginf=-np.inf)
    return int((means == means.max()).nonzero()[0][-1])


def _score_folds(
    folds: Sequence[Fold | Callable[[], Fold]],
    plan: Plan,
    n_jobs: int | None,
    verbose: int,
    n_later: int,
) -> list[_FoldScores]:
    """Return the scores of the folds, less any that there was no time for."""
    n_workers, order = min(count_workers(n_jobs), len(folds)), np.arange(len(folds))
    if plan.deadline < math.inf:  # those that are scored should not all be from the top rows
        order = np.random.default_rng(0).permutation(order)
    cut_off = max(plan.deadline, time.time() + _LEAST_SECONDS)

    def tasks() -> Iterator[tuple[Any, ...]]:
        for turn, index in enumerate(order.tolist()):
            if turn >= n_workers and time.time() >= cut_off:
                return
            n_shares = math.ceil((len(folds) - turn) / n_workers) + n_later
            own_cut_off = math.inf if turn < n_workers else cut_off
            yield folds[index], plan.search, plan.deadline, n_shares, own_cut_off

    with progress("Folds", verbose, total=len(folds)) as count:
        outcomes = run_tasks(
            _score_fold,
            tasks(),
            n_workers,
            releases_gil=plan.releases_gil,
            count=count,
        )
    return list(filter(None, (outcomes[turn] for turn in order[: len(outcomes)].argsort())))


def _score_fold(
    source: Fold | Callable[[], Fold],
    search: Callable[[Fold, float], Candidates],
    deadline: float,
    n_shares: int,
    cut_off: float,
) -> _FoldScores | None:
    started = time.time()
    if started >= cut_off:
        return None
    # A copy, so that what the fold computes is freed when it is done.
    fold = replace(source) if isinstance(source, Fold) else source()
    try:
        with cut_off_at(cut_off):
            found = search(fold, started + (deadline - started) / n_shares)
    except OutOfTime:
        return None
    subsets, keys, settings, is_finished = found
    searched = time.time()
    if searched >= cut_off and not is_finished:  # its few sizes would limit those of every fold
        return None
    scores = fold.score(subsets) if len(keys) else np.empty(0)
    return _FoldScores(
        keys,
        settings,
        scores,
        subsets.sizes,
        is_finished,
        searched - started,
        time.time() - searched,
    )
