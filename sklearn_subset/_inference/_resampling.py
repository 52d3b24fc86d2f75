"""Refitting an estimator on parts of the rows, and how stable its selection then is."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import get_routing_for_object

from .._checks import check_integer, check_n_jobs, check_verbose
from .._data._dask import is_lazy
from .._data._response import find_gaps, open_response, restore_type
from .._data._tables import count_rows, take
from .._families import family_named
from .._heartbeat import progress
from .._models._fits import Coefficients, Fits
from .._models._model import Model
from .._parallel import count_workers, run_tasks
from .._path import details_of
from .._problem._design import Design
from .._problem._options import ModelOptions
from .._typing import Ints, Table
from .._validation._pipelines import names_from, split_pipeline, with_last_step
from .._validation._routing import weight_request
from .._validation._splitter import listed_if_fixed, restrict
from ._errors import Errors, estimate_errors
from ._sandwich import CLUSTERS, SANDWICH, UNCORRECTED, sandwich

# The share of distinct rows in a bootstrap sample. Drawing them once each keeps repeats from
# misleading the criteria and from leaking between folds.
_SUBSAMPLE = 0.632


def selection_stability(
    estimator: Any,
    X: Table,
    y: Any,
    *,
    n_resamples: int = 200,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Bunch:
    """Count how often each feature and each model is chosen over resamples of the rows.

    Each resample is 63.2% of the rows, drawn without replacement and stratified for classes.

    Parameters
    ----------
    estimator : estimator or Pipeline
        One of this package's estimators, or a pipeline that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The candidate features.
    y : array-like of shape (n_samples,)
        The response.
    n_resamples : int, default=200
        The number of resamples.
    groups : array-like of shape (n_samples,), default=None
        Labels of groups of rows that are drawn whole.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the selector.
    random_state : int or RandomState, default=None
        Seeds the resamples.
    n_jobs : int, default=None
        The number of fits to run at once.
    verbose : int, default=0
        Above 0, show a progress bar.

    Returns
    -------
    Bunch
        `feature_names` with their `frequencies`, and `term_names` with their `term_frequencies`;
        the distinct `models`, as tuples of terms and the commonest first, with their
        `model_frequencies`; and the `supports`, of shape (n_resamples, n_features).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, selection_stability
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> found = selection_stability(BestSubsetRegressor(), X, y, n_resamples=50, random_state=0)
    >>> found.feature_names[found.frequencies > 0.9].tolist()
    ['bmi', 'bp', 's5']
    """
    check_integer("n_resamples", n_resamples, 1)
    check_n_jobs(n_jobs)
    check_verbose(verbose)
    data = Resampler.of(estimator, X, y, sample_weight, groups)
    splits = data.shuffled_splits(n_resamples, 1 - _SUBSAMPLE, random_state)
    tasks = ((data, rows) for rows, _ in splits)
    with progress("Resamples", verbose, total=n_resamples) as count:
        outcomes = run_tasks(
            _select_on, tasks, count_workers(n_jobs), releases_gil=data.is_compiled, count=count
        )

    # A pipeline's earlier steps may give different columns in different resamples.
    features, supports = _tally([features for features, _ in outcomes])
    terms, term_supports = _tally([terms for _, terms in outcomes])
    models, counts = zip(*Counter(terms.chosen for _, terms in outcomes).most_common(), strict=True)
    return Bunch(
        feature_names=features,
        frequencies=supports.mean(axis=0),
        term_names=terms,
        term_frequencies=term_supports.mean(axis=0),
        models=list(models),
        model_frequencies=np.array(counts) / n_resamples,
        supports=supports,
    )


class Resampler(NamedTuple):
    """An estimator, and the rows that it is refitted on."""

    estimator: Any
    X: Table
    y: Any
    weight: Any
    groups: Any

    @classmethod
    def of(cls, estimator: Any, X: Table, y: Any, weight: Any, groups: Any) -> "Resampler":
        if is_lazy(X) or is_lazy(y):
            raise ValueError(
                "Resampling takes rows at random, so it needs X and y in memory, not in Dask."
            )
        last = copy(split_pipeline(estimator).last)
        last.cv = listed_if_fixed(last.cv)
        weight = weight if weight_request(last) else None
        return cls(with_last_step(estimator, last), X, y, weight, groups)

    @property
    def last(self) -> Any:
        return split_pipeline(self.estimator).last

    @property
    def is_wrapped(self) -> bool:
        return getattr(self.last, "estimator", None) is not None

    @property
    def is_compiled(self) -> bool:
        return (
            not self.is_wrapped and family_named(ModelOptions.of(self.last).family).is_least_squares
        )

    def shuffled_splits(
        self, n_splits: int, test_size: float, seed: Any
    ) -> Iterator[tuple[Ints, Ints]]:
        y = open_response(self.y, count_rows(self.X))
        rows = np.arange(len(y))
        if ModelOptions.of(self.last).missing != "error":
            rows = np.delete(rows, find_gaps(y))
        groups, strata = take(self.groups, rows), self._strata(y[rows])
        kind = ShuffleSplit if strata is None else StratifiedShuffleSplit
        kind = kind if groups is None else GroupShuffleSplit
        splits = kind(n_splits, test_size=test_size, random_state=seed).split(rows, strata, groups)
        return ((np.sort(rows[train]), np.sort(rows[test])) for train, test in splits)

    def fit(self, rows: Ints) -> Any:
        fitted, X, y = clone(self.estimator), take(self.X, rows), take(self.y, rows)
        head, _, last = split_pipeline(fitted)
        last.cv = restrict(last.cv, rows, count_rows(self.X))
        is_grouped = get_routing_for_object(last).consumes("fit", ["groups"])
        params = {"groups": take(self.groups, rows)} if is_grouped else {}
        last.fit(
            X if head is None else head.fit_transform(X, y), y, take(self.weight, rows), **params
        )
        return fitted

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        if len(find_gaps(y)):  # the fit will explain them
            return None
        if self.is_wrapped:
            return y if is_classifier(self.last) else None
        family = family_named(ModelOptions.of(self.last).family)
        y = restore_type(y)
        family = family.suited_to(y)
        return family.strata(family.read(y, self.weight).values)


class _Selection(NamedTuple):
    offered: list[str]
    chosen: tuple[str, ...]


def _select_on(data: Resampler, rows: Ints) -> tuple[_Selection, _Selection]:
    """Return the features and the terms that are chosen on some rows."""
    head, _, last = split_pipeline(data.fit(rows))
    details, names = details_of(last.path_), last.path_.feature_names
    own_names = names
    if details.layout.features.given is None:
        names = names_from(head, names)
    renamed = dict(zip(own_names, names, strict=True))
    terms = [renamed.get(name, name) for name in details.term_names(range(details.n_terms))]
    chosen = tuple(renamed.get(name, name) for name in last.terms_)
    return _Selection(names.tolist(), tuple(names[last.support_])), _Selection(terms, chosen)


def _tally(selections: list[_Selection]) -> tuple[np.ndarray, np.ndarray]:
    names = list(dict.fromkeys(name for selection in selections for name in selection.offered))
    place = {name: i for i, name in enumerate(names)}
    supports = np.zeros((len(selections), len(names)), dtype=bool)
    for support, selection in zip(supports, selections, strict=True):
        support[[place[name] for name in selection.chosen]] = True
    return np.array(names, dtype=object), supports


def held_out_errors(design: Design, model: Model, fits: Fits, groups: np.ndarray | None) -> Errors:
    """Return the errors of one refit, which allow for any groups and sampling weights."""
    errors = estimate_errors(design, model, fits.models[0])
    if design.n_obs <= len(errors.standard_errors):
        raise ValueError("The inference part has no more rows than coefficients. Raise test_size.")
    if groups is not None:
        return _cluster_robust(design, model, fits.coefs, errors, groups)
    if errors.method == UNCORRECTED:  # valid errors are the whole point here, at any cost
        return errors.made_robust(SANDWICH, *sandwich(design, fits.coefs, model.uncertainty()))
    return errors


def _cluster_robust(
    design: Design, model: Model, coefs: Coefficients, errors: Errors, groups: np.ndarray
) -> Errors:
    labels, members = np.unique(groups[design.counted], return_inverse=True)
    if len(labels) < 2:
        raise ValueError("The inference part needs two or more groups. Raise test_size.")
    return errors.made_robust(CLUSTERS, *sandwich(design, coefs, model.uncertainty(), members))
