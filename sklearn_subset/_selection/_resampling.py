"""How far to trust a selection: its stability, and inference from rows that it never saw."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import norm, t
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import get_routing_for_object

from .._checks import check_integer, check_n_jobs, check_number
from .._data._design import Design
from .._data._tables import densify, linear_predictor
from .._inference import coefficient_table, estimate_errors
from .._parallel import count_workers, run_tasks
from .._path import SubsetPath
from .._search._glm import make_model
from .._typing import Ints, Table
from ._cross_validation import split_pipeline
from ._validation import take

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

    Returns
    -------
    Bunch
        `feature_names` with their `frequencies`; the distinct `models`, as tuples of names and
        the commonest first, with their `model_frequencies`; and the `supports`, of shape
        (n_resamples, n_features).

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
    last = split_pipeline(estimator)[2]
    splits = _shuffled_splits(last, X, y, groups, n_resamples, 1 - _SUBSAMPLE, random_state)
    tasks = ((estimator, X, y, sample_weight, groups, rows) for rows, _ in splits)
    is_compiled = last._family == "gaussian" and getattr(last, "estimator", None) is None
    outcomes = run_tasks(_names_and_choice, tasks, count_workers(n_jobs), releases_gil=is_compiled)

    # A pipeline's earlier steps may give different columns in different resamples.
    names = list(dict.fromkeys(name for offered, _ in outcomes for name in offered))
    supports = np.array([np.isin(names, chosen) for _, chosen in outcomes])
    models, counts = zip(*Counter(chosen for _, chosen in outcomes).most_common(), strict=True)
    return Bunch(
        feature_names=np.array(names, dtype=object),
        frequencies=supports.mean(axis=0),
        models=list(models),
        model_frequencies=np.array(counts) / n_resamples,
        supports=supports,
    )


def split_inference(
    estimator: Any,
    X: Table,
    y: Any,
    *,
    test_size: float = 0.5,
    confidence: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
) -> Bunch:
    """Select on one part of the rows, and get valid confidence intervals from the other.

    The chosen model is refitted, with no penalty, on rows that played no part in choosing it. The
    intervals are for that model's coefficients. Fix `random_state` before you look: trying splits
    until one pleases is selection again.

    Parameters
    ----------
    estimator : estimator or Pipeline
        One of this package's linear estimators, or a pipeline that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The candidate features.
    y : array-like of shape (n_samples,)
        The response.
    test_size : float, default=0.5
        The share of the rows, or of the groups, that is kept for inference.
    confidence : float, default=0.95
        The level of the intervals.
    groups : array-like of shape (n_samples,), default=None
        Labels of groups of related rows. Each group falls in one part, and the standard errors
        are cluster-robust, which takes a few dozen groups to be reliable.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the selection and the refit.
    random_state : int or RandomState, default=None
        Seeds the split.

    Returns
    -------
    Bunch
        Arrays of each coefficient's `name`, `coef`, `std_error`, `statistic`, `p_value`, and
        interval from `lower` to `upper`, the intercept first; the fitted `estimator`; and the
        `selection_rows` and `inference_rows`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, split_inference
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> found = split_inference(BestSubsetRegressor(2), X, y, random_state=0)
    >>> found.name.tolist(), bool((found.lower > 0).all())
    (['Intercept', 'bmi', 's5'], True)
    """
    check_number("test_size", test_size, 1, strict=True)
    check_number("confidence", confidence, 1, strict=True)
    last = split_pipeline(estimator)[2]
    if getattr(last, "estimator", None) is not None:
        raise ValueError("split_inference needs a linear model, so it cannot take estimator=.")
    [(selection, inference)] = _shuffled_splits(last, X, y, groups, 1, test_size, random_state)
    fitted = _fit_rows(estimator, X, y, sample_weight, groups, selection)
    head, _, last = split_pipeline(fitted)

    # Read on all rows, so that a factor has all its levels.
    design = clone(last)._read(X if head is None else head.transform(X), y, sample_weight)
    design, terms = design.on_rows(inference), last._terms_of(design)
    path = SubsetPath(design, make_model(design).fit_all(terms[None]))
    path._require_fits().require_n_obs()
    errors = estimate_errors(design, terms)
    if design.n_obs <= len(errors["standard_errors"]):
        raise ValueError("The inference part has no more rows than coefficients. Raise test_size.")
    if groups is not None:
        errors |= _cluster_robust(design, terms, path, np.asarray(groups))
    names = _step_names(head, path, path.coef_names)
    table = coefficient_table(names, path.intercepts[0], path.coefs[0], errors)
    df = errors["residual_df"]
    reach = table["std_error"] * (norm if np.isinf(df) else t(df)).ppf((1 + confidence) / 2)
    return Bunch(
        **table,
        lower=table["coef"] - reach,
        upper=table["coef"] + reach,
        estimator=fitted,
        selection_rows=selection,
        inference_rows=inference,
    )


def _shuffled_splits(
    last: Any, X: Table, y: Any, groups: Any, n_splits: int, test_size: float, random_state: Any
) -> list[tuple[Ints, Ints]]:
    kind = StratifiedShuffleSplit if is_classifier(last) else ShuffleSplit
    kind = kind if groups is None else GroupShuffleSplit
    splits = kind(n_splits, test_size=test_size, random_state=random_state).split(X, y, groups)
    return [(np.sort(train), np.sort(test)) for train, test in splits]


def _fit_rows(estimator: Any, X: Table, y: Any, weight: Any, groups: Any, rows: Ints) -> Any:
    fitted, X, y = clone(estimator), take(X, rows), take(y, rows)
    head, _, last = split_pipeline(fitted)
    is_grouped = get_routing_for_object(last.cv).consumes("split", ["groups"])
    params = {"groups": take(groups, rows)} if is_grouped else {}
    last.fit(X if head is None else head.fit_transform(X, y), y, take(weight, rows), **params)
    return fitted


def _names_and_choice(*arguments: Any) -> tuple[list[str], tuple[str, ...]]:
    head, _, last = split_pipeline(_fit_rows(*arguments))
    names = _step_names(head, last.path_, last.path_.feature_names)
    return names.tolist(), tuple(names[last.support_])


def _step_names(head: Any, path: SubsetPath, default: np.ndarray) -> np.ndarray:
    """Name the columns as a pipeline's earlier steps do, if they passed an array and can say."""
    steps = (
        []
        if head is None
        else [step for _, step in head.steps if step not in (None, "passthrough")]
    )
    can_name = steps and all(hasattr(step, "get_feature_names_out") for step in steps)
    return head.get_feature_names_out() if can_name and path._layout["names"] is None else default


def _cluster_robust(
    design: Design, terms: Any, path: SubsetPath, groups: np.ndarray
) -> dict[str, Any]:
    """Return sandwich standard errors, with the usual correction for few groups."""
    model, layout = make_model(design), design.layout
    rows = np.arange(design.X.shape[0])[design.rows.kept]
    model.move_to(terms)
    columns, covariance, _, diverging = model.uncertainty()
    X, coded = design.X[rows], design.terms.columns[columns]
    eta = linear_predictor(X, layout, coded, path.coefs[:, coded], path.intercepts)[:, 0]
    scores = take(design.rows.weight, rows) * design.family.derivatives(design.y[rows], eta)[0]
    labels, members = np.unique(groups[rows], return_inverse=True)
    if len(labels) < 2:
        raise ValueError("The inference part needs two or more groups. Raise test_size.")
    by_group = sparse.csr_array((scores, (members, np.arange(len(scores)))))
    totals = densify(by_group @ X[:, coded])
    if design.fit_intercept:
        totals = np.column_stack([by_group.sum(axis=1), totals])
    correction = (
        len(labels) / (len(labels) - 1) * (design.n_obs - 1) / (design.n_obs - len(covariance))
    )
    errors = np.sqrt(correction * np.sum((totals @ covariance) ** 2, axis=0))
    return {"standard_errors": np.where(diverging, np.nan, errors), "residual_df": len(labels) - 1}
