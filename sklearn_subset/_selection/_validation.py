"""Splitting a design into folds, and scoring many models on a fold at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable

from .._checks import check_integer, is_number
from .._data._design import Design
from .._data._reduction import choose_shift, from_cross_products, is_wide
from .._data._tables import linear_predictor
from .._fits import Coefficients, Fits
from .._path import SubsetPath
from .._typing import Floats, Ints, Table

Split = tuple[Ints, Ints]
Metric = Callable[[Floats, Floats, Floats], Floats]  # of y, predictions by column, and shares

_BLOCK_VALUES = 2**21


def _r2(y: Floats, predicted: Floats, shares: Floats) -> Floats:
    residual, total = shares @ (y - predicted) ** 2, shares @ (y - shares @ y) ** 2
    if len(y) < 2:
        return np.full_like(residual, np.nan)
    return 1 - residual / total if np.ptp(y) else (residual == 0).astype(np.float64)


# These need no estimator, so one product scores a whole path.
_METRICS: dict[str, Metric] = {
    "neg_mean_squared_error": lambda y, predicted, shares: -shares @ (y - predicted) ** 2,
    "neg_root_mean_squared_error": lambda y, predicted, shares: (
        -np.sqrt(shares @ (y - predicted) ** 2)
    ),
    "neg_mean_absolute_error": lambda y, predicted, shares: -shares @ np.abs(y - predicted),
    "r2": _r2,
}


def check_cv_and_scoring(cv: Any, scoring: Any) -> None:
    if is_number(cv) or isinstance(cv, str | bool):
        check_integer("cv", cv, 2)
    if not (
        scoring is None
        or callable(scoring)
        or (isinstance(scoring, str) and scoring in get_scorer_names())
    ):
        raise ValueError(
            "scoring must be None, one of sklearn.metrics.get_scorer_names() or a callable; "
            f"got {scoring!r}."
        )


class Products(NamedTuple):
    """The cross-products of all rows and of one fold's held-out rows, about the same shift."""

    shift: Floats
    total: Floats
    held_out: Floats


@dataclass
class Validation:
    """A design with the means to cross-validate models of it."""

    estimator: Any  # has read the design, and is copied to stand for each model
    design: Design
    X: Table  # as the splitter and the scorer see it
    y: Any
    cv: Any = None
    scoring: Any = None
    split_params: Mapping[str, Any] = field(default_factory=dict)
    score_params: Mapping[str, Any] = field(default_factory=dict)
    rows: Ints | None = None  # the rows to split, if not all
    earlier_steps: list[Any] = field(default_factory=list)  # fitted steps that X goes through

    @cached_property
    def splits(self) -> list[Split]:
        X, y, params, rows = self.X, self.y, self.split_params, self.rows
        if self.design.rows.is_lazy:
            X, y = np.empty((self.design.X.shape[0], 0)), None
        if rows is None:
            return list_splits(self.estimator, self.cv, X, y, params, self.design.weights.values)
        X, y, weight = (take(part, rows) for part in (X, y, self.design.weights.values))
        params = {name: take(values, rows) for name, values in params.items()}
        splits = list_splits(self.estimator, self.cv, X, y, params, weight)
        return [(rows[train], rows[test]) for train, test in splits]

    def folds(self) -> list["Fold"]:
        """Return the folds. If they partition the rows, each row is reduced only once."""
        design, splits = self.design, self.splits
        products: list[Products | None] = [None] * len(splits)
        if self._is_worth_sharing():
            shift = choose_shift(design.rows, design.fit_intercept)
            blocks = [design.on_rows(test).rows.cross_products(shift) for _, test in splits]
            total = sum(blocks[1:], blocks[0])
            products = [Products(shift, total, block) for block in blocks]
            if "reduced" not in vars(design) and (
                reduced := from_cross_products(total, shift, design.fit_intercept)
            ):
                design.reduced = reduced
        return [Fold(self, *split, shared) for split, shared in zip(splits, products, strict=True)]

    def _is_worth_sharing(self) -> bool:
        design, splits, n_rows = self.design, self.splits, self.design.X.shape[0]
        if design.is_external or not design.is_least_squares or is_wide(design.rows):
            return False
        n_columns = len(design.terms.columns)
        if (
            len(splits) * n_columns > 8 * n_rows
            or min(len(train) for train, _ in splits) <= n_columns + 1
        ):
            return False

        def is_partition(parts: Any) -> bool:
            return bool((np.bincount(np.concatenate(parts), minlength=n_rows) == 1).all())

        return is_partition([test for _, test in splits]) and all(map(is_partition, splits))


@dataclass
class Fold:
    """One split: the design of its training rows, and scores on its test rows."""

    validation: Validation
    train: Ints
    test: Ints
    products: Products | None = None

    @cached_property
    def design(self) -> Design:
        design = self.validation.design.on_rows(self.train)
        if self.products:
            shift, total, held_out = self.products
            # If the subtraction has cancelled, this is None and the rows are read instead.
            reduced = from_cross_products(
                total - held_out, shift, design.fit_intercept, total.diagonal()
            )
            if reduced:
                design.reduced = reduced
        return design

    def inner_validation(self) -> Validation:
        """Return the validation that the estimator would run on the training rows alone."""
        estimator = self.validation.estimator
        return replace(
            self.validation,
            design=self.design,
            cv=estimator.cv,
            scoring=estimator.scoring,
            rows=self.train,
        )

    @property
    def scores_predictions(self) -> bool:
        """Whether the score is a known function of the linear predictor."""
        design, scoring = self.validation.design, self.validation.scoring
        is_known = scoring is None or (
            isinstance(scoring, str) and scoring in _METRICS and design.classes is None
        )
        return is_known and not design.is_external

    def score(self, fits: Fits) -> Floats:
        whole = self.validation.design
        is_squared_error = whole.is_least_squares and self.validation.scoring in (
            None,
            "neg_mean_squared_error",
        )
        if whole.rows.is_lazy:
            if not is_squared_error:
                raise ValueError("With a Dask X, scoring must be the default, the squared error.")
            shift = choose_shift(whole.rows, True)
            root = whole.on_rows(self.test).rows.triangle(shift)
            return (
                -np.sum((_residual_weights(fits.coefs, shift) @ root.T) ** 2, axis=1)
                / root[0, 0] ** 2
            )
        if not self.scores_predictions:
            return self._score_estimators(fits)
        is_weighed_alike = (
            whole.weights.values is None or "sample_weight" in self.validation.score_params
        )
        if (
            self.products
            and is_squared_error
            and is_weighed_alike
            and len(self.test) > len(self.products.total)
            and self.design.reduced.gram is not None
        ):
            shift, _, held_out = self.products
            weights = _residual_weights(fits.coefs, shift)
            return -np.einsum("ij,ij->i", weights @ held_out, weights) / held_out[0, 0]
        step = max(_BLOCK_VALUES // len(self.test), 1)
        blocks = [
            fits.coefs.take(slice(start, start + step))
            for start in range(0, len(fits.models), step)
        ]
        return np.concatenate([self.score_predictions(self.predict(coefs)) for coefs in blocks])

    @cached_property
    def test_rows(self) -> Any:
        return self.validation.design.X[self.test]

    def predict(self, coefs: Coefficients) -> Floats:
        """Return the linear predictor of the test rows, one column per model."""
        whole = self.validation.design
        columns = whole.terms.columns[coefs.columns]
        return linear_predictor(
            self.test_rows, whole.layout, columns, coefs.values, coefs.intercepts
        )

    def score_predictions(self, eta: Floats) -> Floats:
        whole, scoring = self.validation.design, self.validation.scoring
        shares: Floats = np.ones(len(self.test))
        if "sample_weight" in self.validation.score_params and whole.weights.values is not None:
            shares = whole.weights.values[self.test]
        counted = slice(None) if shares.all() else shares > 0
        y, eta, shares = (
            whole.y[self.test][counted, None],
            eta[counted],
            shares[counted] / shares.sum(),
        )
        with np.errstate(over="ignore"):  # a wild prediction scores minus infinity
            if whole.is_least_squares and self.design.reduced.gram is None:
                # Exact fits must tie, or rounding would choose among them.
                floor = self.design.floor / self.design.reduced.scaling.total_weight
                eta = np.where(shares @ (y - eta) ** 2 <= 100 * floor, y, eta)
            if scoring is None:
                return -shares @ whole.family.deviance(y, eta)
            return _METRICS[scoring](y, whole.family.mean(eta), shares)

    def _score_estimators(self, fits: Fits) -> Floats:
        validation, path = self.validation, SubsetPath(self.design, fits)
        X, y = take(validation.X, self.test), take(validation.y, self.test)
        params = {name: take(values, self.test) for name, values in validation.score_params.items()}
        scorer, scores = get_scorer(validation.scoring), []
        for index in range(len(path)):
            model = validation.estimator._copy_at(self.design, path, index)
            if validation.earlier_steps:
                model = Pipeline([*validation.earlier_steps, ("subset.model", model)])
            scores.append(scorer(model, X, y, **params) if scorer else model.score(X, y, **params))
        return np.array(scores, dtype=np.float64)


def list_splits(
    estimator: Any, cv: Any, X: Table, y: Any, params: Mapping[str, Any], weight: Floats | None
) -> list[Split]:
    """List the splits once, as row numbers, without those whose test rows all have weight 0."""
    X, y = indexable(X, y)
    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **params)]
    splits = [
        (train, test)
        for train, test in splits
        if len(test) and (weight is None or weight[test].any())
    ]
    if not splits:
        raise ValueError(
            "cv gave no splits with rows to score. A generator is used up by one fit: pass a "
            "splitter or a list of splits instead."
        )
    return splits


def take(values: Any, rows: Ints) -> Any:
    """Select rows of data, and pass anything else through."""
    if values is None or np.isscalar(values):
        return values
    if hasattr(values, "tocsr"):
        return values.tocsr()[rows]
    return _safe_indexing(values if hasattr(values, "shape") else np.asarray(values), rows)


def _residual_weights(coefs: Coefficients, shift: Floats) -> Floats:
    """Write each model's residual as a combination of the columns of [1, X - shift, y - shift]."""
    weights = np.zeros((len(coefs.values), len(shift) + 1))
    weights[:, 0] = shift[-1] - coefs.intercepts - coefs.values @ shift[coefs.columns]
    weights[:, 1 + coefs.columns], weights[:, -1] = -coefs.values, 1
    return weights
