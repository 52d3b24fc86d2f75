"""Cross-validating a whole path: one search per fold, and every candidate scored from it."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from .._checks import check_n_jobs
from .._data._tables import stack_rows
from .._fits import Fits
from .._parallel import count_workers, run_tasks
from .._search._stepwise import Bounds
from .._typing import Floats, Ints, Table
from ._one_se import standard_errors
from ._routing import route
from ._validation import Fold, Validation, check_cv_and_scoring, take


class Candidates(NamedTuple):
    """The models that one fold's search offers. A key means the same candidate in every fold."""

    fits: Fits
    keys: Ints
    is_finished: bool = True


class Plan(NamedTuple):
    """What to run in each fold."""

    search: Callable[[Fold, float], Candidates]  # also takes a deadline
    parameters: Callable[[Ints], dict[str, np.ndarray]]  # of the candidates with these keys
    deadline: float = math.inf


class PathScores(NamedTuple):
    results: dict[str, Any]
    keys: Ints
    is_finished: bool


class _FoldScores(NamedTuple):
    keys: Ints
    scores: Floats
    is_finished: bool
    fit_time: float
    score_time: float


def cross_validate_path(
    estimator: Any,
    X: Table,
    y: Any,
    *,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> dict[str, Any]:
    """Score every size, or every alpha and gamma, with one search per fold.

    The scores equal those of a grid search, which would repeat the search for each candidate.
    The search sees only the training rows, so they are honest about the selection.

    Parameters
    ----------
    estimator : estimator or Pipeline
        One of this package's estimators, or a pipeline that ends in one; its earlier steps are
        fitted inside each fold. `min_features` and `max_features` set the range of sizes, and
        `time_limit` is shared among the folds.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The candidate features.
    y : array-like of shape (n_samples,)
        The response.
    cv : int, splitter or iterable of splits, default=None
        By default 5 unshuffled folds, stratified for classes. For a single validation set, pass
        ``[(train_rows, test_rows)]``.
    scoring : str or callable, default=None
        A scikit-learn scorer. The default is the negative mean squared error, or the negative
        mean deviance of a GLM.
    groups : array-like of shape (n_samples,), default=None
        Group labels for the splitter.
    params : dict, default=None
        ``{"sample_weight": w}`` weights the fits and the scores. For a pipeline it weights the
        last step, and ``"step__name"`` goes to the `fit` of any step.
    n_jobs : int, default=None
        The number of folds to run at once.

    Returns
    -------
    dict
        The keys of a grid search's `cv_results_`, plus `sem_test_score`, the standard error of
        the mean score. It has the candidates that every fold reached, the simplest first.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, OneSERule, cross_validate_path
    >>> results = cross_validate_path(BestSubsetRegressor(), *load_diabetes(return_X_y=True))
    >>> results["params"][OneSERule()(results)]
    {'n_features_to_select': 5}
    """
    check_cv_and_scoring(cv, scoring)
    check_n_jobs(n_jobs)
    head, name, last = split_pipeline(estimator)
    params = dict(params or {})
    weight = params.pop(f"{name}__sample_weight", params.pop("sample_weight", None))
    head_params = {key: params.pop(key) for key in list(params) if head and "__" in key}
    routed = route(cv, scoring, weight, {"groups": groups} | params)

    # Earlier steps see all the rows here only to lay out the candidates, such as the alphas.
    last = copy(last)
    design = last._read(
        X if head is None else clone(head).fit_transform(X, y, **head_params), y, weight
    )
    validation = Validation(last, design, X, y, cv, scoring, *routed)
    folds: Sequence[Fold | Callable[[], Fold]]
    if head is None:
        folds = validation.folds()
    else:
        folds = [
            partial(_through_steps, validation, head, head_params, *s) for s in validation.splits
        ]
    scores = score_path(
        validation, folds, last._plan(design), n_jobs, prefix=f"{name}__" if name else ""
    )
    if not scores.is_finished:
        warnings.warn(
            "The exact search reached time_limit in some folds, so their scores are those of the "
            "best models found. Raise time_limit or lower max_features.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return scores.results


def by_size(fits: Fits, bounds: Bounds) -> Candidates:
    """Key the models of a path by their size."""
    sizes, rows = np.unique(fits.sizes, return_index=True)
    is_allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size)
    return Candidates(fits.take(rows[is_allowed]), sizes[is_allowed])


def size_parameters(sizes: Ints) -> dict[str, np.ndarray]:
    return {"n_features_to_select": sizes}


def split_pipeline(estimator: Any) -> tuple[Pipeline | None, str, Any]:
    """Return the earlier steps if there are any, the last step's full name, and that step."""
    names: list[str] = []
    steps, last = [], estimator
    while isinstance(last, Pipeline):
        steps += [(".".join([*names, n]), step) for n, step in last.steps[:-1]]
        name, last = last.steps[-1]
        names.append(name)
    if not hasattr(last, "_plan"):
        raise ValueError(
            f"estimator must be from sklearn_subset, or a Pipeline ending in one; got {last!r}."
        )
    return Pipeline(steps) if steps else None, "__".join(names), last


def score_path(
    validation: Validation,
    folds: Sequence[Fold | Callable[[], Fold]],
    plan: Plan,
    n_jobs: int | None,
    *,
    prefix: str = "",
    later_searches: int = 0,
) -> PathScores:
    """Run the plan in each fold, and leave time for `later_searches` of the same length."""
    n_workers, design = min(count_workers(n_jobs), len(folds)), validation.design
    tasks = [
        (fold, plan.search, plan.deadline, math.ceil((len(folds) - i) / n_workers) + later_searches)
        for i, fold in enumerate(folds)
    ]
    releases_gil = design.is_least_squares and not design.is_external
    shown = tqdm(tasks, "Folds") if validation.estimator.verbose else tasks
    outcomes = run_tasks(_score_fold, shown, n_workers, releases_gil=releases_gil)
    counts = np.bincount(np.concatenate([outcome.keys for outcome in outcomes]))
    keys = (counts == len(outcomes)).nonzero()[0]
    if not len(keys):
        raise ValueError("No size from min_features to max_features was reached in every fold.")
    scores = np.array([outcome.scores[outcome.keys.searchsorted(keys)] for outcome in outcomes])

    results: dict[str, Any] = {}
    for kind in ("fit_time", "score_time"):  # a fold's time is shared among its candidates
        times = np.array([getattr(outcome, kind) for outcome in outcomes]) / len(keys)
        results[f"mean_{kind}"] = np.full(len(keys), times.mean())
        results[f"std_{kind}"] = np.full(len(keys), times.std())
    parameters = {prefix + name: values for name, values in plan.parameters(keys).items()}
    results |= {
        f"param_{name}": np.ma.array(values, mask=False) for name, values in parameters.items()
    }
    columns = [values.tolist() for values in parameters.values()]
    results["params"] = [
        dict(zip(parameters, row, strict=True)) for row in zip(*columns, strict=True)
    ]
    results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
    with np.errstate(invalid="ignore"):
        results["mean_test_score"], results["std_test_score"] = (
            scores.mean(axis=0),
            scores.std(axis=0),
        )
    losses = np.nan_to_num(-results["mean_test_score"], nan=np.inf)
    results["rank_test_score"] = rankdata(losses, method="min").astype(np.int32)
    n_folds = math.ceil(len(scores) / getattr(validation.cv, "n_repeats", 1))
    results["sem_test_score"] = standard_errors(scores, n_folds)
    return PathScores(results, keys, all(outcome.is_finished for outcome in outcomes))


def _score_fold(
    source: Fold | Callable[[], Fold],
    search: Callable[[Fold, float], Candidates],
    deadline: float,
    n_shares: int,
) -> _FoldScores:
    started = time.time()
    # A copy, so that what the fold computes is freed when it is done.
    fold = replace(source) if isinstance(source, Fold) else source()
    fits, keys, is_finished = search(fold, started + (deadline - started) / n_shares)
    searched = time.time()
    scores = fold.score(fits) if len(keys) else np.empty(0)
    return _FoldScores(keys, scores, is_finished, searched - started, time.time() - searched)


def _through_steps(
    validation: Validation, head: Pipeline, head_params: Mapping[str, Any], train: Ints, test: Ints
) -> Fold:
    """Fit a pipeline's earlier steps on the training rows, and return the fold of their output."""
    head, last, X, y = clone(head), copy(validation.estimator), validation.X, validation.y
    head_params = {name: take(values, train) for name, values in head_params.items()}
    fitted = head.fit_transform(take(X, train), take(y, train), **head_params)
    rows = np.concatenate([train, test])
    design = last._read(
        stack_rows(fitted, head.transform(take(X, test))),
        take(y, rows),
        take(validation.design.weights.values, rows),
    )
    design.weights = design.weights._replace(kind=validation.design.weights.kind)
    reordered = replace(
        validation,
        estimator=last,
        design=design,
        X=take(X, rows),
        y=take(y, rows),
        split_params={name: take(values, rows) for name, values in validation.split_params.items()},
        score_params={name: take(values, rows) for name, values in validation.score_params.items()},
        earlier_steps=head.steps,
    )
    return Fold(reordered, np.arange(len(train)), np.arange(len(train), len(rows)))
