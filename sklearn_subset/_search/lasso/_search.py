"""The lasso as a search: its candidates are each alpha with each gamma."""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._checks import check_integer, check_number, falling
from ..._criteria._criterion import Criterion
from ..._criteria._sample import Sample
from ..._heartbeat import Count, progress
from ..._lazy import cached_property
from ..._limits import MAX_TERM_COEFS
from ..._models._fits import LassoFits
from ..._problem._design import Design
from ..._problem._widths import refuse_wide_terms
from ..._typing import Floats, Ints
from ..._validation._fold import Fold, LeastSquaresFold
from .._bounds import Bounds, Sizes
from .._dispersion import measure, measure_at
from .._search import Candidates, Found, Path, Plan, Search, Settings, Stage, best_row
from ._general import GeneralLasso
from ._homotopy import HomotopyLasso
from ._lasso import Lasso, uncounted
from ._penalty import Penalty
from ._refits import is_crowded, is_large_and_sparse
from ._stages import deeper_aim, may_need_reserves, stage_sizes

# Each knot of the homotopy is a pass over wide data. With more rows, the general solver is quicker.
_MAX_HOMOTOPY_ROWS = 500
_PAIRS_PER_VALUE = 8  # so many pairs of columns cost a fold as much as one stored value does


class LassoOptions(NamedTuple):
    alpha: float | None = None
    gamma: Any = 0.0
    alphas: Any = 100
    penalty: Penalty = Penalty()
    judges_refits: bool = False  # whether they are needed even at a gamma of 1
    verbose: int = 0

    @property
    def gammas(self) -> Floats:
        return falling("gamma", self.gamma, 1)

    @property
    def has_own_grid(self) -> bool:
        return np.ndim(self.alphas) > 0

    def check(self, sizes: Sizes) -> None:
        self.penalty.check()
        if self.has_own_grid:
            falling("alphas", self.alphas)
        else:
            check_integer("alphas", self.alphas, 1)
        if self.alpha is not None:
            check_number("alpha", self.alpha)
            if sizes.n_features_to_select is not None:
                raise ValueError("Give alpha or n_features_to_select, not both.")


class LassoSearch(Search):
    def __init__(self, design: Design, sizes: Sizes, options: LassoOptions) -> None:
        super().__init__(design, sizes)
        refuse_wide_terms(design, MAX_TERM_COEFS)
        self.options, self.gammas = options, options.gammas

    def at(self, settings: Settings, index: int = 0) -> Found:
        """A given alpha or size leaves only one alpha, so the settings need not name it."""
        fits, rows = self._fits, self._rows
        gamma = settings["gamma"][index] if "gamma" in settings else self.gammas[0]
        if len(rows) == 1 and not self._starts_empty:
            return self._found(fits, rows[0], gamma, self.bounds)
        if self._starts_empty:  # the null candidate's alpha is one that empties every fold too
            fits = fits._replace(alphas=np.append(settings["alpha"][0], fits.alphas[1:]))
        row = (fits.alphas == settings["alpha"][index]).argmax()
        return self._found(fits, row, gamma, self.bounds)

    def best_by(self, criterion: Criterion, bounds: Bounds) -> Found:
        _require_a_size(self._fits.refits.sizes, self.bounds)
        row = best_row(self.problem, self._fits.refits, criterion, bounds)
        return self._found(self._fits, row, self.gammas[0], bounds)

    def whole(self) -> Path:
        return self._path(self._fits, self.gammas[0])

    def plan(self) -> Plan:
        fits, gammas, design = self._fits, self.gammas, self.design
        is_plain = _is_plain(design, self.options.penalty)
        may_lack_refits = design.family.can_separate or (design.rows.is_wide and not is_plain)
        has_reserve = may_lack_refits and gammas[0] < 1
        search = _FoldSearch(
            fits.alphas[self._rows],
            np.append(1, gammas) if has_reserve else gammas,
            self.options.penalty,
            self._starts_empty,
            int(np.count_nonzero(self._rows < fits.n_refitted)) * bool(gammas[-1] < 1),
            _folds_keep_rows(design),
        )
        return Plan(search, is_plain, narrow=search.without_reserves if has_reserve else None)

    def first_plan(self) -> Plan:
        return self._staged_plan(stage_sizes(self) if self._is_open_ended else [], 0)

    def _staged_plan(self, sizes: list[int], n_scored: int) -> Plan:
        """Lengthen the path to the first of the sizes that adds to it, or else to its end."""
        with self._progress() as count:
            lasso = make_lasso(self.design, self.options.penalty, count)
            while sizes:
                size, *sizes = sizes
                grid = lasso.grid(self.options.alphas)
                fits = self._fits = lasso.fit(grid, size, self._n_refits)
                if len(fits.alphas) == len(grid):
                    return self.plan()
                if len(fits.alphas) <= n_scored or fits.refits.sizes.max() < self.bounds.min_size:
                    continue
                plan = self.plan()
                needs_reserves = plan.narrow is not None and may_need_reserves(self.design)
                watches_lasso = self.gammas[0] == 1 or needs_reserves
                if aim := deeper_aim(self.design, fits, size, watches_lasso):
                    sizes = stage_sizes(self, aim)
                    continue
                deeper = partial(self._staged_plan, sizes, len(fits.alphas))
                watch = None if needs_reserves else plan.narrow
                return plan._replace(stage=Stage(deeper, watch))
            self._fits = self._fit_whole(lasso)
        return self.plan()

    @cached_property
    def sample(self) -> Sample:
        if self._needs_refits or self.design.family.is_least_squares:
            return measure(self.design)
        return measure_at(self.design, self._fits.refits.take(slice(-1, None)))

    @property
    def _needs_refits(self) -> bool:
        return bool(self.options.judges_refits or self.gammas[-1] < 1)

    @property
    def _n_refits(self) -> int:
        return sys.maxsize * (self._needs_refits or _is_plain(self.design, self.options.penalty))

    @cached_property
    def _fits(self) -> LassoFits:
        """The whole path, unless cross-validation has set it to a stage."""
        return self._solve()

    def _progress(self) -> AbstractContextManager[Count]:
        return progress("Lasso search", self.options.verbose, unit=" fits")

    def _solve(self) -> LassoFits:
        with self._progress() as count:
            return self._fit_whole(make_lasso(self.design, self.options.penalty, count))

    def _fit_whole(self, lasso: Lasso) -> LassoFits:
        options, max_size, n_refits = self.options, self.bounds.max_size, self._n_refits
        grid = (
            falling("alphas", options.alphas)
            if options.has_own_grid
            else lasso.grid(options.alphas)
        )
        if options.alpha is not None:
            alphas = np.append(grid[grid > options.alpha], options.alpha)
            fits = lasso.fit(alphas, len(self.problem.terms), n_refits)
            if len(fits.alphas) < len(alphas):
                raise ValueError(f"The lasso could not be solved at alpha={options.alpha:g}.")
            return fits
        fits = lasso.fit(grid, max_size, n_refits)
        if self.sizes.n_features_to_select is not None and max_size not in fits.refits.sizes:
            if not options.has_own_grid:
                grid = np.union1d(grid, lasso.alphas_towards(max_size, grid))[::-1]
                fits = lasso.fit(grid, max_size, n_refits)
            rank = self.design.squares.rank
            if (
                max_size > max(rank, fits.refits.sizes.max(initial=0))
                and self.problem.terms.are_plain
            ):
                raise ValueError(
                    f"n_features_to_select={max_size} is above the candidates' rank, {rank}."
                )
        elif (
            0 < len(fits.alphas) < len(grid)
            and not options.has_own_grid
            and max_size not in fits.refits.sizes
        ):
            extra = lasso.alphas_towards(max_size, grid)
            fits = lasso.fit(
                np.append(fits.alphas, extra[extra < fits.alphas[-1]]), max_size, n_refits
            )
        if not len(fits.alphas):
            raise ValueError(f"Even the largest of the alphas gives more than {max_size} terms.")
        return fits

    @property
    def _rows(self) -> Ints:
        """The rows of the path that may be chosen."""
        sizes, (low, high, _) = self._fits.refits.sizes, self.bounds
        if self.sizes.n_features_to_select is not None:
            return np.array([np.argmax(sizes * (sizes <= high))])
        if self.options.alpha is None:
            _require_a_size(sizes, self.bounds)
            return (sizes >= low).nonzero()[0]
        if not low <= sizes[-1] <= high:
            raise ValueError(
                f"alpha={self.options.alpha:g} gives {sizes[-1]} terms, but min_features and "
                f"max_features allow {low} to {high}. Change alpha, or leave it to be chosen."
            )
        return np.array([len(sizes) - 1])

    @property
    def _is_open_ended(self) -> bool:
        """Whether the user has left both the alphas and the choice among them to the search."""
        is_free = self.options.alpha is None and self.sizes.n_features_to_select is None
        return is_free and not self.options.has_own_grid

    @property
    def _starts_empty(self) -> bool:
        """Whether the first candidate stands for the model in which nothing has entered."""
        return self._is_open_ended and self._rows[0] == 0

    def _found(self, fits: LassoFits, row: Any, gamma: float, bounds: Bounds) -> Found:
        share, penalty = gamma if row < fits.n_refitted else 1, self.options.penalty
        if share and not _follows_homotopy(self.design, penalty):
            GeneralLasso(self.design, penalty).polish(fits, row)
        setting = {"alpha": float(fits.alphas[row]), "gamma": float(share)}
        return Found(self._path(fits, gamma), int(row), bounds, setting=setting)

    def _path(self, fits: LassoFits, gamma: float) -> Path:
        design, blend = self.design, fits.blend(np.array([gamma], dtype=np.float64))
        if 0 < gamma < 1 and not design.family.is_least_squares:
            columns, values, intercepts = blend.coefs
            for i in range(fits.n_refitted):
                eta = design.fitted_predictor(
                    design.terms.columns[columns], values[i], intercepts[i]
                )
                blend.deviance[i] = design.loss.deviance(eta)
        return Path(blend, lasso=fits)


def make_lasso(design: Design, penalty: Penalty, count: Count = uncounted) -> Lasso:
    kind = HomotopyLasso if _follows_homotopy(design, penalty) else GeneralLasso
    return kind(design, penalty, count)


def _is_plain(design: Design, penalty: Penalty) -> bool:
    """Whether the path is piecewise linear, and every support has a refit."""
    return design.family.is_least_squares and design.terms.are_columns and penalty.l1_ratio == 1


def _follows_homotopy(design: Design, penalty: Penalty) -> bool:
    if not _is_plain(design, penalty):
        return False
    return not is_crowded(design) or len(design.rows) <= _MAX_HOMOTOPY_ROWS


def has_dear_square(design: Design) -> bool:
    """Whether factorising the cross-products costs more than a path over the sparse rows."""
    n_columns = len(design.terms.columns)
    return is_large_and_sparse(design) and n_columns**2 > _PAIRS_PER_VALUE * design.X.nnz


def _folds_keep_rows(design: Design) -> bool:
    """A fold of dependent columns would have to reduce its rows afresh, and then go slowly."""
    if not (design.family.is_least_squares and is_large_and_sparse(design)):
        return False
    return has_dear_square(design) or is_crowded(design)


def _require_a_size(sizes: Ints, bounds: Bounds) -> None:
    if sizes.max() < bounds.min_size:
        raise ValueError(
            f"min_features={bounds.min_size}, but no alpha gives from that many terms to "
            f"{bounds.max_size}. Widen the range or give more alphas."
        )


@dataclass(frozen=True)
class _FoldSearch:
    """Offers each alpha with each gamma, but a gamma below 1 only where there is a refit.

    A first gamma of 1 may be a reserve, for the alphas at which some fold has no refit.
    """

    alphas: Floats
    gammas: Floats
    penalty: Penalty
    starts_empty: bool
    n_refits: int
    keeps_rows: bool

    def __call__(self, fold: Fold, deadline: float) -> Candidates:
        if self.keeps_rows and isinstance(fold, LeastSquaresFold):
            fold.keep_rows()
        assert isinstance(fold.problem, Design)
        lasso, alphas, gammas = make_lasso(fold.problem, self.penalty), self.alphas, self.gammas
        if self.starts_empty:  # the alpha that empties all the rows' model may not empty a fold's
            alphas = np.append(max(alphas[0], lasso.null_alpha()), alphas[1:])
        fits = lasso.fit(alphas, len(fold.problem.terms), self.n_refits)
        rows, places = np.divmod(np.arange(len(fits.alphas) * len(gammas)), len(gammas))
        is_offered = (rows < min(fits.n_refitted, self.n_refits)) | (gammas[places] == 1)
        keys = is_offered.nonzero()[0]
        settings = {"alpha": fits.alphas[rows[keys]], "gamma": gammas[places[keys]]}
        blend = fits.blend(gammas)
        return Candidates(blend if is_offered.all() else blend.take(keys), keys, settings)

    def without_reserves(self, keys: Ints) -> Ints:
        return keys[(keys % len(self.gammas) > 0) | ~np.isin(keys + 1, keys)]
