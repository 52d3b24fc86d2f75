"""A design's terms in coordinates in which the ridge is a plain sum of squares.

Nothing here copies X: products go over it as it stands, and only a few columns are taken out.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._data._reduction import Reduced
from ..._data._tables import densify
from ..._families._loss import Observations
from ..._heartbeat import beat
from ..._lazy import cached_property
from ..._models._fits import Coefficients, Fits, Outcome
from ..._problem._design import Design
from ..._problem._spreads import about_the_mean, inverse_roots
from ..._problem._squares import Squares
from ..._typing import Floats, Ints, Mask
from ._fitting import Fitter, RidgeFit
from ._moments import measure_columns

_CACHED_VALUES, _BLOCK_VALUES = 2**16, 2**21
_SAMPLED_COLUMNS = 32


class Whitened:
    """Each term's columns are centred, and orthonormal under the weights.

    For least squares, the rows that it gives and the scores that it takes have the weights' roots.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.terms = design, design.terms
        y, weight, offset, kind = design.observations(design.counted, design.fit_weights.values)
        is_least_squares = design.family.is_least_squares
        # For least squares the intercept goes by centring, and the offset into y.
        y = (y - offset) * is_least_squares
        self.weight = weight
        self.root_weight = np.sqrt(weight) if is_least_squares else np.ones(len(y))
        self.scaling = scaling = measure_columns(design, y, weight)
        design.refuse_extreme_scales(scaling)
        if is_least_squares:
            centred = Observations(y - scaling.centre[-1], weight, 0 * y, kind)
            self.fitter = Fitter(design.family.loss(centred), has_intercept=False)
        else:
            self.fitter = Fitter(design.loss, design.has_intercept)
        self._has_all_columns = np.array_equal(self.terms.columns, np.arange(design.X.shape[1]))

        mean = scaling.mean_lengths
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

    @cached_property
    def unreduced(self) -> Design:
        """A twin of the design that knows its scales, and takes its rank to be full."""
        design, twin = self.design, replace(self.design)
        n_varying = int(np.count_nonzero(self.scaling.varies[:-1]))
        n_distinct = self._count_distinct(n_varying + 2)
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
        block *= self.root_weight
        return block

    def single_rows(self, start: int, stop: int) -> np.ndarray:
        """Return some of the counted rows of every whitened column, in float32."""
        rows = np.empty((stop - start, len(self._factor)), np.float32)
        # Each block costs a step of Python for every term of several columns.
        step = max((_BLOCK_VALUES if self._mixing else _CACHED_VALUES) // rows.shape[1], 1)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            block = densify(self.design.rows.take(slice(first, last))[0]) - self.scaling.centre[:-1]
            self._whiten(block)
            np.multiply(
                block, self.root_weight[first:last, None], rows[first - start : last - start]
            )
        return rows

    def strengths(self, scores: Floats) -> Floats:
        """Return each term's squared product with each of a batch of scores."""
        terms, scores = self.terms, scores * self.root_weight
        products = self._times_x(scores)
        if not self._has_all_columns:
            products = products[:, terms.columns]
        for row, total in zip(products, scores.sum(axis=1), strict=True):
            row -= total * self.scaling.centre[:-1]
        self._whiten(products)
        products *= products
        return products if terms.are_columns else np.add.reduceat(products, terms.starts[:-1], 1)

    def strengths_work(self, n_scores: int) -> int:
        X = self.design.X
        product = X.nnz * (n_scores + 1) / 2 if sparse.issparse(X) else X.size * (n_scores + 8) / 25
        return int(product + 10 * n_scores * sum(X.shape))

    def in_user_units(self, models: Mask, fits: list[RidgeFit]) -> Fits:
        """Return fits whose deviance is the penalised one."""
        scaling, sign = self.scaling, self.fitter.form.sign
        columns, values = [], []
        for model, fit in zip(models, fits, strict=True):
            terms, coef = model.nonzero()[0], sign * fit.coef
            for span, mixing in self._wide_among(terms):
                coef[span] = coef[span] @ mixing
            columns.append(self.columns_of(terms))
            values.append(coef * self._factor[columns[-1]])
        counts = np.array(list(map(len, columns)))
        used, dense, _ = Coefficients.from_packed(
            counts, np.concatenate(columns), np.concatenate(values)
        )
        intercepts = sign * np.array([fit.intercept for fit in fits]) + scaling.centre[-1]
        coefs = Coefficients(used, dense, intercepts - dense @ scaling.centre[used])
        outcomes = np.array(
            [Outcome.CONVERGED if fit.has_converged else Outcome.FAILED for fit in fits]
        )
        objectives = np.array([fit.objective for fit in fits])
        return Fits(models, coefs, objectives, self.count_coefs(models), outcomes)

    def count_coefs(self, models: Mask) -> Ints:
        return np.einsum("ij,j->i", models, self.ranks)

    def _wide_among(self, terms: Ints) -> list[tuple[slice, Floats]]:
        widths = self.terms.widths[terms]
        pairs = zip(terms[widths > 1].tolist(), widths.cumsum()[widths > 1].tolist(), strict=True)
        return [(slice(end - len(self._mixing[t]), end), self._mixing[t]) for t, end in pairs]

    def _centred(self, columns: Ints) -> Floats:
        X, counted, places = self.design.X, self.design.counted, self.terms.columns[columns]
        block = densify(X[:, places].T)[:, counted]
        block = np.subtract(block, self.scaling.centre[columns, None], order="C")
        block *= self._factor[columns, None]
        return block

    def _whiten(self, rows: Floats) -> None:
        """Change rows that have a value for every centred column, in place."""
        rows *= self._factor
        for term, mixing in self._mixing.items():
            span = self.terms.span(term)
            rows[:, span] = rows[:, span] @ mixing.T

    def _times_x(self, scores: Floats) -> Floats:
        X = self.design.X
        spread = np.zeros((len(scores), X.shape[0]))
        spread[:, self.design.counted] = scores
        if sparse.issparse(X):
            return spread @ X
        # In blocks, since a product would first convert all of a float32 X.
        products, step = np.empty((len(scores), X.shape[1])), max(_BLOCK_VALUES // len(X), 256)
        for start in range(0, X.shape[1], step):
            beat()
            np.matmul(spread, X[:, start : start + step], out=products[:, start : start + step])
        return products

    def _count_distinct(self, enough: int) -> int:
        """Count rows as `Rows.count_distinct` does, but faster: by a random sum of each."""
        design, X, columns = self.design, self.design.X, self.terms.columns
        amounts = np.random.default_rng(0).uniform(1, 2, len(columns)) * self.scaling.factor[:-1]
        if sparse.issparse(X):
            sums = X @ np.bincount(columns, amounts, X.shape[1])
        else:  # not by BLAS, which may round equal rows differently
            sample = slice(None, None, max(len(columns) // _SAMPLED_COLUMNS, 1))
            sums = (X[:, columns[sample]] * amounts[sample]).sum(axis=1)
        pairs = np.sort((sums + 1j * design.y)[design.counted])
        count = 1 + int(np.count_nonzero(pairs[1:] != pairs[:-1]))
        if sparse.issparse(X) or count >= min(len(pairs), enough):
            return min(count, enough)
        return design.rows.count_distinct(enough, design.y)
