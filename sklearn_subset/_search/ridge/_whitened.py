"""A design's terms in coordinates in which the ridge is a plain sum of squares.

Nothing here copies X: products go over it as it stands, and only a few columns are taken out.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..._data._reduction import Reduced, Scaling
from ..._data._tables import densify
from ..._families._loss import Loss, Observations
from ..._models._fits import Coefficients, Fits, Outcome
from ..._problem._design import Design
from ..._problem._spreads import about_the_mean, inverse_roots
from ..._problem._squares import Squares
from ..._tolerances import NEWTON_PRECISION
from ..._typing import Floats, Ints, Mask

_BLOCK_VALUES, _BLOCK_COLUMNS = 2**16, 8192
_MAX_STEPS = 200


class RidgeFit(NamedTuple):
    objective: float
    deviance: float
    intercept: float
    coef: Floats  # for each whitened column of the model's terms
    score: Floats
    has_converged: bool


class Whitened:
    """Each term's columns are centred, and orthonormal under the weights."""

    def __init__(self, design: Design) -> None:
        self.design, self.terms = design, design.terms
        y, weight, offset, kind = design.observations(design.counted, design.fit_weights.values)
        self.weight, self._typical = weight, design.rows.typical_row()[:-1] * design.fit_intercept
        # For least squares the intercept goes by centring, and the offset into y.
        y = (y - offset) * design.family.is_least_squares
        self.scaling = scaling = self._measure(y)
        design.refuse_extreme_scales(scaling)
        self.has_intercept = design.has_intercept and not design.family.is_least_squares
        self.loss: Loss = design.family.loss(
            Observations(y - scaling.centre[-1], weight, 0 * y, kind)
        )
        if not design.family.is_least_squares:
            self.loss = design.loss

        mean = (scaling.mean - scaling.centre) * np.sqrt(scaling.total_weight) * scaling.factor
        spreads = (
            about_the_mean(np.ones((len(mean) - 1, 1, 1)), mean[:-1, None])[:, 0, 0]
            if mean.any()
            else 1.0
        )
        self._factor = scaling.factor[:-1] / np.sqrt(spreads)
        self.ranks = np.bincount(self.terms.term_of_column, scaling.varies[:-1]).astype(np.int64)
        self._mixing: dict[int, Floats] = {}  # of the terms that have several columns
        for term in np.flatnonzero(self.terms.widths > 1).tolist():
            span = self.terms.span(term)
            self._factor[span] = scaling.factor[span]
            block = self._centred(np.r_[span])
            products = about_the_mean(((block * weight) @ block.T)[None], mean[None, span])
            (self._mixing[term],), (self.ranks[term],) = inverse_roots(products)

    def unreduced(self) -> Design:
        """Return a twin of the design that knows its scales, and takes its rank to be full."""
        design, twin = self.design, replace(self.design)
        n_varying = int(np.count_nonzero(self.scaling.varies[:-1]))
        n_distinct = design.rows.count_distinct(n_varying + 2, design.y)
        rank = min(n_varying, n_distinct - design.fit_intercept)
        reduced = Reduced(self.scaling, np.empty(0), max_rank=rank, known_full_fit=(rank, np.nan))
        parts = design.fit_intercept, design.n_obs, n_distinct, design.y_eps
        twin.squares, twin.scaling = Squares(self.terms, reduced, *parts), self.scaling
        return twin

    def columns_of(self, terms: Ints) -> Ints:
        widths, ends = self.terms.widths[terms], self.terms.starts[terms + 1]
        return np.arange(widths.sum()) + (ends - widths.cumsum()).repeat(widths)

    def block(self, terms: Ints) -> Floats:
        """Return some terms' whitened columns, one in each row."""
        block = self._centred(self.columns_of(terms))
        for span, mixing in self._wide_among(terms):
            block[span] = mixing @ block[span]
        return block

    def strengths(self, scores: Floats) -> Floats:
        """Return each term's squared product with each of a batch of scores that sum to 0."""
        X, terms = self.design.X, self.terms
        spread = np.zeros((len(scores), X.shape[0]))
        spread[:, self.design.counted] = scores
        if sparse.issparse(X):
            products = spread @ X
        else:  # in blocks, since a product would first convert all of a float32 X
            blocks = range(0, X.shape[1], _BLOCK_COLUMNS)
            products = np.hstack(
                [spread @ X[:, start : start + _BLOCK_COLUMNS] for start in blocks]
            )
        if not np.array_equal(terms.columns, np.arange(X.shape[1])):
            products = products[:, terms.columns]
        products -= np.outer(scores.sum(axis=1), self.scaling.centre[:-1])
        products *= self._factor
        for term, mixing in self._mixing.items():
            products[:, terms.span(term)] = products[:, terms.span(term)] @ mixing.T
        products *= products
        return products if terms.are_columns else np.add.reduceat(products, terms.starts[:-1], 1)

    def fit(self, block: Floats, ridge: float) -> RidgeFit:
        """Minimise the penalised deviance on some whitened columns, by Newton's method."""
        loss, skip = self.loss, int(self.has_intercept)
        matrix = np.vstack([np.ones((skip, block.shape[1])), block])
        penalty, coef = np.append(np.zeros(skip), np.full(len(block), ridge)), np.zeros(len(matrix))
        coef[:skip] = loss.null_intercept() if skip else 0

        def objective_at(coef: Floats) -> float:
            return loss.deviance(loss.offset + coef @ matrix) + float(penalty @ coef**2)

        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is shortened
            objective, is_spent = objective_at(coef), False
            for _ in range(_MAX_STEPS):
                expansion = loss.expand(loss.offset + coef @ matrix)
                gradient = matrix @ expansion.score - penalty * coef
                hessian = expansion.hessian(matrix) + np.diag(penalty)
                step = linalg.lapack.dposv(hessian, gradient)[1] if len(coef) else coef
                is_spent = bool(gradient @ step <= NEWTON_PRECISION * objective)
                while not (moved := objective_at(coef + step)) <= objective * (
                    1 + NEWTON_PRECISION
                ):
                    step = np.nan_to_num(step) / 4
                coef, objective = coef + step, moved
                if is_spent:
                    break
        deviance = objective - float(penalty @ coef**2)
        return RidgeFit(
            objective, deviance, coef[:skip].sum(), coef[skip:], expansion.score, is_spent
        )

    def in_user_units(self, models: Mask, fits: list[RidgeFit]) -> Fits:
        """Return fits whose deviance is the penalised one."""
        scaling, columns, values = self.scaling, [], []
        for model, fit in zip(models, fits, strict=True):
            terms, coef = model.nonzero()[0], fit.coef.copy()
            for span, mixing in self._wide_among(terms):
                coef[span] = coef[span] @ mixing
            columns.append(self.columns_of(terms))
            values.append(coef * self._factor[columns[-1]])
        counts = np.array(list(map(len, columns)))
        used, dense, _ = Coefficients.from_packed(
            counts, np.concatenate(columns), np.concatenate(values)
        )
        intercepts = np.array([fit.intercept for fit in fits]) + scaling.centre[-1]
        coefs = Coefficients(used, dense, intercepts - dense @ scaling.centre[used])
        outcomes = np.array(
            [Outcome.CONVERGED if fit.has_converged else Outcome.FAILED for fit in fits]
        )
        n_coefs = np.einsum("ij,j->i", models, self.ranks)
        return Fits(models, coefs, np.array([fit.objective for fit in fits]), n_coefs, outcomes)

    def _wide_among(self, terms: Ints) -> list[tuple[slice, Floats]]:
        widths = self.terms.widths[terms]
        pairs = zip(terms[widths > 1].tolist(), widths.cumsum()[widths > 1].tolist(), strict=True)
        return [(slice(end - len(self._mixing[t]), end), self._mixing[t]) for t, end in pairs]

    def _centred(self, columns: Ints) -> Floats:
        block = densify(self.design.X[:, self.terms.columns[columns]])[self.design.counted].T
        block = np.subtract(block, self.scaling.centre[columns, None], order="C")
        return block * self._factor[columns, None]

    def _measure(self, y: Floats) -> Scaling:
        rows, weight, is_centred = self.design.rows, self.weight, self.design.fit_intercept
        shift = np.append(self._typical, y[0] * is_centred)
        sums, squares = np.zeros((2, len(shift)))
        with np.errstate(over="ignore", invalid="ignore"):  # which Scaling reports
            sums[-1], squares[-1] = weight @ (y - shift[-1]), weight @ (y - shift[-1]) ** 2
            step = len(rows) if sparse.issparse(rows.X) else max(_BLOCK_VALUES // len(shift), 2)
            for start in range(0, len(rows), step):
                block, shares = (
                    rows.take(slice(start, start + step))[0],
                    weight[start : start + step],
                )
                if sparse.issparse(block):  # a typical value other than 0 is mostly stored
                    block = block - sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(
                        shift[None, :-1]
                    )
                else:
                    block = block - shift[:-1]
                sums[:-1] += shares @ block
                block *= block
                squares[:-1] += shares @ block
            total = float(weight.sum())
            squares -= is_centred * sums**2 / total
        return Scaling.of(total, shift + sums / total, squares, is_centred)
