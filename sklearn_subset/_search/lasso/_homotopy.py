"""The exact lasso by homotopy, with the least-squares refit at every alpha."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._heartbeat import Count
from ..._lazy import cached_property
from ..._limits import MAX_WORKSPACE
from ..._models import _updates
from ..._models._fits import LassoFits
from ..._models._least_squares import LeastSquares, make_record
from ..._models._updates import LEVEL, N_RECORDED, Homotopy, Record
from ..._problem._design import Design
from ..._typing import Floats
from ._general import GeneralLasso
from ._lasso import Lasso, uncounted
from ._penalty import Penalty
from ._slots import follow_in_slots


class HomotopyLasso(Lasso):
    """For least squares on single columns. Inside, the penalty is a `level` at length 1."""

    def __init__(self, design: Design, penalty: Penalty, count: Count = uncounted) -> None:
        super().__init__(design, count)
        self.squares = squares = design.squares
        scaling = squares.reduced.scaling
        root_weight = np.sqrt(scaling.total_weight)
        self._level_per_alpha = root_weight / scaling.length[-1]
        # The standard deviation is centred even without an intercept.
        if penalty.standardize:
            variance = 1 - scaling.mean_lengths[:-1] ** 2
            self._penalty = np.sqrt(np.where(variance > 1e-14, variance, 0))
        else:
            self._penalty = root_weight / scaling.length[:-1]
        factors = penalty.factors_by_term(design)
        self._always_in = factors == 0
        self._penalty = np.where(
            np.isinf(factors), np.inf, self._penalty * np.nan_to_num(factors, posinf=1)
        )
        self._model = LeastSquares(squares)
        self._make_general = partial(GeneralLasso, design, penalty, count)
        self._first_knots: Floats = np.empty((0, 2))

    def null_alpha(self) -> float:
        return self._null_alpha

    @cached_property
    def _null_alpha(self) -> float:
        model, penalty = self._start(), self._penalty
        can_enter = (penalty > 0) & (model.state.norm > model.source.tolerance)
        top = np.max(np.abs(model.state.value[can_enter]) / penalty[can_enter], initial=0)
        return 0.0 if model.deviance <= model.floor else top / self._level_per_alpha

    def fit(self, alphas: Floats, max_size: int, n_refits: int) -> LassoFits:
        fits = self._trace(alphas, max_size)
        return self._make_general().fit(alphas, max_size, n_refits) if fits is None else fits

    def _trace(self, alphas: Floats, max_size: int) -> LassoFits | None:
        """Return None if the path is lost, as among many columns whose knots tie to rounding."""
        squares, model, terms = self.squares, self._start(), self.squares.terms
        max_columns = min(int(np.sort(terms.widths)[::-1][:max_size].sum()), model.source.max_rank)
        record = make_record(len(alphas), len(alphas) * max_columns)
        path = Homotopy(
            levels=alphas * self._level_per_alpha,
            penalty=self._penalty,
            pull=np.zeros(len(self._penalty)),
            slope=np.zeros(len(self._penalty)),
            shrunk=np.empty_like(record.coefs),
            excess=np.empty(len(alphas)),
            first_knots=np.zeros((model.source.max_rank + 1, 2)),
        )
        top = float(self.null_alpha() * self._level_per_alpha)
        n_fits = follow_in_slots(model, path, record, top, max_columns)
        if n_fits is None:
            n_fits = self._follow_all(path, record, max_columns)
        else:
            self.count(n_fits)
        if math.isnan(path.excess[:n_fits].sum()):
            return None

        counts = np.diff(record.starts[: n_fits + 1])
        models = np.tile(self._always_in, (n_fits, 1))
        entered = terms.term_of_column[record.columns[: counts.sum()]]
        models[np.arange(n_fits).repeat(counts), entered] = True
        refits = model.read(record, models)
        coefs = model.in_user_units(counts, record.columns, path.shrunk)
        deviance = refits.deviance + path.excess[:n_fits] * squares.rss_unit
        if n_fits and not terms.are_plain:
            refits = model.fit_all(np.array([terms.with_parents(row) for row in models]))
            columns = np.union1d(coefs.columns, refits.coefs.columns)
            refits = replace(refits, coefs=refits.coefs.widened(columns))
            coefs = coefs.widened(columns)
        fits = LassoFits(alphas[:n_fits], refits, coefs, deviance, int(n_fits))
        return fits.head(int(np.argmax(np.append(refits.sizes, max_size + 1) > max_size)))

    def alphas_towards(self, size: int, grid: Floats) -> Floats:
        """Return, for each number of columns up to the size, an alpha that gives it."""
        if self._trace(np.append(grid, 0), size) is None:
            return self._make_general().alphas_towards(size, grid)
        knots = self._first_knots[np.isfinite(self._first_knots[:, 0])]
        high, low = knots.T / self._level_per_alpha
        return ((high + low) / 2)[high > 0]

    def _follow_all(self, path: Homotopy, record: Record, max_columns: int) -> int:
        """Follow the path with every column, and return the number of fits."""
        model = self._model
        if model.source.dense.size and model.source.dense.size <= MAX_WORKSPACE // 2:
            model.reserve(max_columns)  # no larger than X, whereas growing would hold two copies
        path.first_knots[:] = 0  # slots may have been tried
        model.state.sums[LEVEL] = np.inf
        model.run(self._follow, path, record, max_columns)
        self._first_knots = path.first_knots
        return int(model.state.counts[N_RECORDED])

    def _follow(self, *arguments: object) -> bool:
        """Run the kernel for one turn, and count its fits."""
        counts = self._model.state.counts
        n_before = counts[N_RECORDED]
        is_done: bool = _updates.follow(*arguments)
        self.count(int(counts[N_RECORDED] - n_before))
        return is_done

    def _start(self) -> LeastSquares:
        self._model.enter_only(self._penalty == 0)
        return self._model
