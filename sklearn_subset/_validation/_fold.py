"""One split: the problem of its training rows, and the scores of models on its test rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data._dask import is_lazy
from .._data._layout import Coded
from .._data._reduction import choose_shift
from .._data._rows import Rows
from .._data._scaling import Products
from .._data._tables import take
from .._lazy import cached_property
from .._models._fits import Coefficients, Fits, Subsets
from .._problem._design import Design, LeastSquaresDesign, Problem
from .._typing import Floats, Ints, Table
from ._scorer import Scorer

_BLOCK_VALUES = 2**21


class Raw(NamedTuple):
    """The rows of a problem as the user gave them, which is how splitters and scorers see them."""

    X: Table
    y: Any


class _KeptRows(Rows):
    @property
    def is_wide(self) -> bool:
        return True


@dataclass
class Fold:
    """A fold whose models are scored as estimators."""

    whole: Problem
    raw: Raw
    scorer: Scorer
    train: Ints
    test: Ints
    # If `whole` has its own table: which rows of the original one it has, and of how many.
    origin: tuple[Ints, int] | None = None

    @cached_property
    def problem(self) -> Problem:
        """The problem of the training rows."""
        return self.whole.on_rows(self.train)

    def score(self, subsets: Subsets) -> Floats:
        scores = self._score(subsets)
        if len(scores) and np.isnan(scores).all():
            self.scorer.explain_failure(self.whole.y[self.test])
        return scores

    def _score(self, subsets: Subsets) -> Floats:
        X, y = (take(part, self.test) for part in self.raw)
        return self.scorer.on_rows(self.test).score_estimators(self.problem, subsets, X, y)


@dataclass
class LinearFold(Fold):
    """A fold that scores from the coefficients, where the score is a known function of them."""

    whole: Design

    @cached_property
    def problem(self) -> Design:
        design = self.whole.on_rows(self.train)
        try:
            design.check_response()
        except ValueError as error:
            raise ValueError(
                f"The training rows of a fold cannot be fitted: {error} Use other folds; "
                "stratified ones help unless a class has only one row."
            ) from error
        return design

    @property
    def scores_predictions(self) -> bool:
        family = self.whole.family
        if self.scorer.scoring is None:
            return family.scores_by_row
        return (
            self.scorer.metric is not None and not family.is_classifier and self.whole.y.ndim == 1
        )

    @cached_property
    def test_rows(self) -> Coded:
        return Coded(self.whole.X[self.test], take(self.whole.coded.offset, self.test))

    def predict(self, coefs: Coefficients) -> Floats:
        """Return the linear predictor of the test rows, with the models on the second axis."""
        columns = self.whole.terms.columns[coefs.columns]
        return self.test_rows.linear_predictor(columns, coefs.values, coefs.intercepts)

    def score_predictions(self, eta: Floats) -> Floats:
        weight, family = self.scorer.weight, self.whole.family
        shares = np.ones(len(self.test)) if weight is None else weight[self.test]
        counted = slice(None) if shares.all() else shares > 0
        y, shares = self.whole.y[self.test][counted, None], shares[counted] / shares.sum()
        with np.errstate(over="ignore"):  # a wild prediction scores minus infinity
            eta = self._tie_exact_fits(y, eta[counted], shares)
            if self.scorer.metric is None:
                return -shares @ family.row_deviance(y, eta)
            return self.scorer.metric(y, family.mean(eta), shares)

    def _tie_exact_fits(self, y: Floats, eta: Floats, shares: Floats) -> Floats:
        return eta

    def _score_losses(self, fits: Fits) -> Floats:
        """Return minus the mean deviance, where that depends on the training rows too."""
        design, weight = self.problem, self.scorer.weight
        test = self.test if weight is None else self.test[weight[self.test] > 0]
        if weight is not None and design.weights.kind == "sampling":  # as the training rows' are
            weight = weight / weight[self.train][weight[self.train] > 0].mean()
        observations, (columns, values, intercepts) = design.observations(test, weight), fits.coefs
        deviance, held_out = np.empty(len(fits)), design.loss.held_out(observations)
        known: dict[bytes, float] = {}  # many alphas share a refit
        for i in range(len(fits)):
            key = values[i].tobytes() + intercepts[i].tobytes()
            if key in known:
                deviance[i] = known[key]
                continue
            eta = self.whole.coded.linear_predictor(
                design.terms.columns[columns], values[i], intercepts[i, ...]
            )
            with np.errstate(over="ignore"):  # a wild prediction scores minus infinity
                deviance[i] = known[key] = held_out(eta[design.counted], eta[test])
        return -deviance / observations.weight.sum()

    def _score(self, subsets: Subsets) -> Floats:
        assert isinstance(subsets, Fits)
        if not self.scores_predictions:
            return super()._score(subsets) if self.scorer.scoring else self._score_losses(subsets)
        step = max(_BLOCK_VALUES // len(self.test), 1)
        blocks = [subsets.coefs.take(slice(i, i + step)) for i in range(0, len(subsets), step)]
        return np.concatenate([self.score_predictions(self.predict(coefs)) for coefs in blocks])


@dataclass
class LeastSquaresFold(LinearFold):
    """A fold that needs only the cross-products of its test rows, for the squared error."""

    whole: LeastSquaresDesign
    held_out: Floats | None = None  # those, about the shift of the whole design's
    number: int = 0  # among the folds that share them

    @cached_property
    def problem(self) -> LeastSquaresDesign:
        design, total = self.whole.on_rows(self.train), self.whole.products
        if total is None or self.held_out is None:
            return design
        triangle = total.triangle and partial(total.triangle, self.number)
        rest = Products(
            total.matrix - self.held_out, total.shift, total.matrix.diagonal(), triangle
        )
        return replace(design, products=rest)

    def keep_rows(self) -> None:
        """Leave the training rows as they are, for a search that is quicker without a square."""
        design = self.problem = self.whole.on_rows(self.train)
        rows = design.rows
        design.rows = _KeptRows(rows.X, rows.y, rows.weight, rows.columns)

    def _tie_exact_fits(self, y: Floats, eta: Floats, shares: Floats) -> Floats:
        """Exact fits must tie, or rounding would choose among them."""
        squares = self.problem.squares
        if squares.reduced.gram is not None:
            return eta
        floor = squares.floor / squares.reduced.scaling.total_weight
        return np.where(shares @ (y - eta) ** 2 <= 100 * floor, y, eta)

    def _score(self, subsets: Subsets) -> Floats:
        assert isinstance(subsets, Fits)
        whole, held_out = self.whole, self.held_out
        is_squared_error = self.scorer.scoring in (None, "neg_mean_squared_error")
        if is_lazy(whole.X):
            if not is_squared_error:
                raise ValueError("With a Dask X, scoring must be the default, the squared error.")
            shift = choose_shift(whole.rows, True)
            root = whole.on_rows(self.test).rows.triangle(shift)
            residuals = _residual_weights(subsets.coefs, shift) @ root.T
            return -np.sum(residuals**2, axis=1) / root[0, 0] ** 2
        if held_out is None or whole.products is None or not is_squared_error:
            return super()._score(subsets)
        is_accurate = (
            len(self.test) > len(held_out) and self.problem.squares.reduced.gram is not None
        )
        if not (is_accurate and np.array_equal(self.scorer.weight, whole.weights.values)):  # type: ignore[arg-type]
            return super()._score(subsets)
        weights = _residual_weights(subsets.coefs, whole.products.shift)
        return -np.einsum("ij,ij->i", weights @ held_out, weights) / held_out[0, 0]


def _residual_weights(coefs: Coefficients, shift: Floats) -> Floats:
    """Write each model's residual as a combination of the columns of [1, X - shift, y - shift]."""
    weights = np.zeros((len(coefs.values), len(shift) + 1))
    weights[:, 0] = shift[-1] - coefs.intercepts - coefs.values @ shift[coefs.columns]
    weights[:, 1 + coefs.columns], weights[:, -1] = -coefs.values, 1
    return weights
