"""Cross-validating a whole path, of an estimator or of a pipeline that ends in one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._checks import check_n_jobs
from .._choice._cross_validation import score_path
from .._data import _dask
from .._data._tables import count_rows, stack_rows, take
from .._typing import Ints, Table
from .._validation._fold import Fold, Raw
from .._validation._folds import Validation
from .._validation._pipelines import split_pipeline
from .._validation._routing import WEIGHT, Consumers, Routed, is_routing, route, weight_request
from .._validation._scorer import check_scoring
from .._validation._splitter import check_splits, listed_if_fixed
from ._base import SubsetEstimator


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
        By default 5 shuffled folds, stratified for classes, that keep any `groups` together. For
        a single validation set, pass ``[(train_rows, test_rows)]``.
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
    >>> X, y = load_diabetes(return_X_y=True)
    >>> results = cross_validate_path(BestSubsetRegressor(), X, y, cv=5)
    >>> results["params"][OneSERule()(results)]
    {'n_features_to_select': 5}
    """
    check_splits(cv)
    check_scoring(scoring)
    check_n_jobs(n_jobs)
    head, name, last = split_pipeline(estimator)
    params = dict(params or {})
    weight = params.pop(f"{name}__{WEIGHT}", params.pop(WEIGHT, None))
    X, y, weight, groups = _dask.in_step(X, y, weight, groups)
    groups, request = _dask.computed(groups), weight_request(last)
    fit_weight = (
        params.pop(request, None) if isinstance(request, str) else weight if request else None
    )
    steps = None if head is None else _EarlierSteps(head, params, weight)
    last = copy(last)
    last._check_parameters()
    last.cv = listed_if_fixed(last.cv)
    outer = last._consumers._replace(cv=cv, scoring=scoring)
    routed = route(outer, weight, {"groups": groups} | params)
    is_grouped = get_routing_for_object(last).consumes("fit", ["groups"])
    own_routed = route(last._consumers, weight, {"groups": groups} if is_grouped else {})

    # Earlier steps see all the rows here only to lay out the candidates, such as the alphas.
    table = X if steps is None else steps.fit(X, y, np.arange(count_rows(X)))[1]
    problem, rows = last._read(table, y, fit_weight, routed.fit)
    validation = last._validation(problem, Raw(X, y), rows, outer, routed)
    folds: Sequence[Fold | Callable[[], Fold]]
    if steps is None:
        validation = validation.sharing_products()
        folds = validation.folds()
    else:
        make_fold = partial(steps.fold, last, validation, rows, routed.fit)
        folds = [partial(make_fold, *split) for split in validation.splits]
    own = last._validation(validation.problem, Raw(X, y), rows, last._consumers, own_routed)
    plan, n_repeats = last._search_every_setting(own).plan(), validation.splitter.n_repeats
    scores = score_path(
        folds, plan, n_repeats, n_jobs, last.verbose, prefix=f"{name}__" * bool(name)
    )
    if not scores.is_finished:
        warnings.warn(
            "The exact search reached time_limit in some folds, so they were skipped or "
            "scored on unproven models. Raise time_limit or lower max_features.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return scores.results


class _EarlierSteps:
    """The steps of a pipeline before its last. They take their own entries out of `params`."""

    def __init__(self, head: Pipeline, params: dict[str, Any], weight: Any) -> None:
        self.head = head
        self.params: dict[str, dict[str, Any]] = {name: {} for name, _ in head.steps}
        for name, _ in head.steps:
            prefix = name.replace(".", "__") + "__"
            for key in [key for key in params if key.startswith(prefix)]:
                self.params[name][key.removeprefix(prefix)] = params.pop(key)
        if is_routing():
            offered = params | ({} if weight is None else {WEIGHT: weight})
            taken: set[str] = set()
            for name, step in head.steps:
                wanted = get_routing_for_object(step).consumes("fit_transform", offered)
                self.params[name] |= {key: offered[key] for key in wanted}
                taken |= wanted
            for key in taken - {WEIGHT}:
                del params[key]

    def fit(self, X: Table, y: Any, rows: Ints) -> tuple[Pipeline, Table]:
        """Fit the steps on X and y, which are some rows of the table. Also return their output."""
        fitted = clone(self.head)
        for name, step in fitted.steps:
            if step not in (None, "passthrough"):
                params = {key: take(values, rows) for key, values in self.params[name].items()}
                is_addressed = any("__" in key for key in params)  # which routing would refuse
                with config_context(enable_metadata_routing=is_routing() and not is_addressed):
                    X = step.fit_transform(X, y, **params)
        return fitted, X

    def fold(
        self,
        last: SubsetEstimator,
        whole: Validation,
        kept: Ints | None,
        fit_params: dict[str, Any],
        train: Ints,
        test: Ints,
    ) -> Fold:
        """Fit the steps on the training rows, and return the fold of their output."""
        X, y = whole.raw
        rows = np.concatenate([train, test])
        original = rows if kept is None else kept[rows]
        head, output = self.fit(take(X, train), take(y, train), original[: len(train)])
        table = stack_rows(output, head.transform(take(X, test)))
        fit_params = {name: take(values, original) for name, values in fit_params.items()}
        weights = whole.problem.weights
        problem, complete = last._read(table, take(y, rows), take(weights.values, rows), fit_params)
        problem.weights = problem.weights._replace(kind=weights.kind)

        consumers = Consumers(scoring=whole.scorer.scoring)
        routed = Routed({}, dict(whole.scorer.on_rows(rows).params), {})
        raw = Raw(take(X, rows), take(y, rows))
        validation = last._validation(problem, raw, complete, consumers, routed, head)
        places = np.arange(len(rows)) if complete is None else complete
        is_training = places < len(train)
        fold = validation.fold(is_training.nonzero()[0], (~is_training).nonzero()[0])
        return replace(fold, origin=(rows[places], whole.problem.n_rows))
