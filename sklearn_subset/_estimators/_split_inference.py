"""Inference from rows that the selection never saw."""

from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from .._checks import check_number
from .._criteria._sample import Sample
from .._data._layout import Names
from .._data._tables import take
from .._inference._in_sample import family_parameters, root_mean_squared_error
from .._inference._resampling import Resampler, held_out_errors
from .._inference._wald import Estimates
from .._models import make_model
from .._path import SubsetPath, details_of
from .._problem._design import Design
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._report._split_summary import Refit, summarise_refit
from .._report._wording import describe_choice, describe_model
from .._search._search import Path
from .._typing import Table
from .._validation._pipelines import names_from, split_pipeline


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
        are cluster-robust, which takes a few dozen groups to be reliable. For g groups and k
        coefficients, their squares are multiplied by g (n - 1) / ((g - 1) (n - k)).
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the selection and the refit. Sampling weights get sandwich (HC3) errors.
    random_state : int or RandomState, default=None
        Seeds the split.

    Returns
    -------
    Bunch
        The columns of `Summary.coefficients` as arrays, the intercept first: `name`, `coef`,
        `std_error`, `statistic`, `p_value`, `lower`, `upper` and any ratios. Also the fitted
        `estimator`, the `selection_rows` and `inference_rows`, and ``summary()``, which returns
        the whole report as a `Summary`. A coefficient that the inference rows cannot estimate, as
        when they lack a factor's reference level, is NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor, split_inference
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> found = split_inference(BestSubsetRegressor(2), X, y, random_state=0)
    >>> found.name.tolist(), bool((found.lower > 0).all())
    (['Intercept', 'bmi', 's5'], True)
    >>> found.summary().facts["Rows"]
    '221 chose the model, and 221 others fitted it'
    """
    check_number("test_size", test_size, 1, strict=True)
    check_number("confidence", confidence, 1, strict=True)
    data = Resampler.of(estimator, X, y, sample_weight, groups)
    if data.is_wrapped:
        raise ValueError("split_inference needs a linear model, so it cannot take estimator=.")
    [(selection, inference)] = data.shuffled_splits(1, test_size, random_state)
    fitted = data.fit(selection)
    head, _, last = split_pipeline(fitted)

    # Read on all rows, so that a factor has all its levels.
    coded = X if head is None else head.transform(X)
    design, kept = read_design(
        coded, y, data.weight, ModelOptions.of(last), last.n_features_to_select_ + 1
    )
    rows = inference if kept is None else np.isin(kept, inference).nonzero()[0]
    design = design.on_rows(rows)
    design.check_response()
    sample = Sample.of(design)
    sample.require_n_obs()
    model = make_model(design)
    terms = details_of(last.path_).models(last.best_index_)[: len(design.terms)]
    fits = model.fit_all(terms[None])
    labels = None if groups is None else np.asarray(groups if kept is None else take(groups, kept))
    errors = held_out_errors(design, model, fits, labels)

    path = SubsetPath(_with_names_from(head, design), Path(fits), sample)
    refit = Refit(
        f"Split inference for {type(last).__name__} ({design.family.name})",
        Estimates.of(path, 0, errors, design.classes),
        describe_model(path, 0),
        describe_choice(last.choice_, last.path_),
        (len(selection) - last.n_rows_dropped_, len(rows)),
        root_mean_squared_error(design, path, 0),
        family_parameters(design, path, 0),
    )
    summary = summarise_refit(refit, confidence)
    return Bunch(
        **deepcopy(summary.coefficients),
        summary=partial(deepcopy, summary),  # called, like an estimator's
        estimator=fitted,
        selection_rows=selection,
        inference_rows=inference if kept is None else kept[rows],
    )


def _with_names_from(head: Pipeline | None, design: Design) -> Design:
    """Name the columns of an array as the earlier steps of a pipeline do."""
    features = design.layout.features
    if head is None or features.given is not None:
        return design
    names = Names(features.count, names_from(head, features.array()).tolist())
    named = copy(design)  # which keeps the reduced rows
    named.layout = replace(design.layout, features=names)
    named.terms = replace(
        design.terms, names=replace(design.terms.names, effects=named.layout.effects)
    )
    return named
