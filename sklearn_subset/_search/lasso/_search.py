"""The lasso as a search: its candidates are each alpha with each gamma."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..._checks import check_flag, check_integer, check_number
from ..._criteria._criterion import Criterion
from ..._models._fits import LassoFits
from ..._problem._design import Design
from ..._typing import Floats, Ints
from ..._validation._fold import Fold
from .._bounds import Bounds, Sizes
from .._search import Candidates, Found, Path, Plan, Search, Settings, best_row
from ._homotopy import Lasso


class LassoOptions(NamedTuple):
    alpha: float | None = None
    gamma: Any = 0.0
    alphas: Any = 100
    standardize: bool = True

    @property
    def gammas(self) -> Floats:
        return _falling("gamma", self.gamma, 1)

    @property
    def has_own_grid(self) -> bool:
        return np.ndim(self.alphas) > 0

    def check(self, sizes: Sizes) -> None:
        check_flag("standardize", self.standardize)
        if self.has_own_grid:
            _falling("alphas", self.alphas)
        else:
            check_integer("alphas", self.alphas, 1)
        if self.alpha is not None:
            check_number("alpha", self.alpha)
            if sizes.n_features_to_select is not None:
                raise ValueError("Give alpha or n_features_to_select, not both.")


class LassoSearch(Search):
    def __init__(self, design: Design, sizes: Sizes, options: LassoOptions) -> None:
        super().__init__(design, sizes)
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
        return self._found(self._fits, 0, self.gammas[0], self.bounds).path

    def plan(self) -> Plan:
        alphas = self._fits.alphas[self._rows]
        search = partial(
            _fit_fold, alphas, self.gammas, self.options.standardize, self._starts_empty
        )
        return Plan(search, releases_gil=True)

    @cached_property
    def _fits(self) -> LassoFits:
        options, max_size = self.options, self.bounds.max_size
        lasso = Lasso(self.design.squares, options.standardize)
        grid = (
            _falling("alphas", options.alphas)
            if options.has_own_grid
            else lasso.grid(options.alphas)
        )
        if options.alpha is not None:
            return lasso.fit(
                np.append(grid[grid > options.alpha], options.alpha), len(self.problem.terms)
            )
        fits = lasso.fit(grid, max_size)
        if self.sizes.n_features_to_select is not None and max_size not in fits.refits.sizes:
            fits = (
                self._fit_between_knots(lasso, grid, max_size) if not options.has_own_grid else fits
            )
            rank = self.design.squares.rank
            if max_size > rank and self.problem.terms.are_plain:
                raise ValueError(
                    f"n_features_to_select={max_size} is above the candidates' rank, {rank}."
                )
        if not len(fits.alphas):
            raise ValueError(f"Even the largest of the alphas gives more than {max_size} terms.")
        return fits

    @cached_property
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
    def _starts_empty(self) -> bool:
        """Whether the first candidate stands for the model in which nothing has entered."""
        is_free = self.options.alpha is None and self.sizes.n_features_to_select is None
        return is_free and not self.options.has_own_grid and self._rows[0] == 0

    def _fit_between_knots(self, lasso: Lasso, grid: Floats, size: int) -> LassoFits:
        """Add alphas between the knots, since the grid has stepped over a size."""
        lasso.fit(np.append(grid, 0), size)
        return lasso.fit(np.union1d(grid, lasso.alphas_by_count())[::-1], size)

    def _found(self, fits: LassoFits, row: Any, gamma: float, bounds: Bounds) -> Found:
        path = Path(fits.blend(np.array([gamma], dtype=np.float64)), lasso=fits)
        setting = {"alpha": float(fits.alphas[row]), "gamma": float(gamma)}
        return Found(path, int(row), bounds, setting=setting)


def _require_a_size(sizes: Ints, bounds: Bounds) -> None:
    if sizes.max() < bounds.min_size:
        raise ValueError(
            f"min_features={bounds.min_size}, but no alpha gives from that many terms to "
            f"{bounds.max_size}. Widen the range or give more alphas."
        )


def _falling(name: str, values: Any, high: float = np.inf) -> Floats:
    values = list(values) if np.ndim(values) else [values]
    if not values:
        raise ValueError(f"{name} must not be empty.")
    for value in values:
        check_number(name, value, high)
    return np.array(sorted(set(values), reverse=True), dtype=np.float64)


def _fit_fold(
    alphas: Floats,
    gammas: Floats,
    standardize: bool,
    starts_empty: bool,
    fold: Fold,
    deadline: float,
) -> Candidates:
    assert isinstance(fold.problem, Design)
    lasso = Lasso(fold.problem.squares, standardize)
    if starts_empty:  # at the alpha that empties all the rows' model, a fold's may not be empty
        alphas = np.append(max(alphas[0], lasso.null_alpha()), alphas[1:])
    fits = lasso.fit(alphas, len(fold.problem.terms))
    settings = {
        "alpha": fits.alphas.repeat(len(gammas)),
        "gamma": np.tile(gammas, len(fits.alphas)),
    }
    return Candidates(fits.blend(gammas), np.arange(len(fits.alphas) * len(gammas)), settings)
