"""A GLM that moves between models, with true bounds on the moves that it has not fitted.

A move's Newton step changes the linear predictor by some `shift`. The self-concordance of the
deviance turns that step into a lower bound on the move's deviance: see doc/theory.rst.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data._design import Design
from .._data._tables import densify
from .._fits import Coefficients, Fits
from .._typing import Floats, Ints, Mask, Matrix
from ._least_squares import LeastSquares
from ._model import Model, Outlook, Uncertainty, toggled
from ._newton import Response, Solution, factorise, fit_glm, solve

_MAX_INFLATION = 1e6
_SMALL_TABLE = 2**16
_BLOCK_VALUES = 2**21
_CACHED_VALUES = 2**22


class _Fit(NamedTuple):
    columns: Ints  # the independent ones
    # From the solver's coefficients to theirs, if they had to be orthogonalised.
    rotation: Floats | None
    solution: Solution


class GeneralisedLinear:
    """The `Model` for every family but the Gaussian. It starts with the forced terms."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._ranks = LeastSquares(design)  # says which columns depend on others
        self._are_independent = design.reduced.gram is not None
        scaling, kept = design.reduced.scaling, design.rows.kept
        X, y, weight = design.rows.take()
        if sparse.issparse(X) and X.shape[0] * X.shape[1] < _SMALL_TABLE:
            X = X.toarray()  # as small as one block, and far quicker dense
        self._scale = np.sqrt(scaling.total_weight) * scaling.factor[:-1]
        self._centre = np.zeros(X.shape[1]) if sparse.issparse(X) else scaling.centre[:-1]
        if sparse.issparse(X):
            self._columns = sparse.csr_array(X.multiply(self._scale).T)
        else:
            self._columns = np.subtract(X.T, self._centre[:, None], order="C")
            self._columns *= self._scale[:, None]
        offset = np.zeros(len(design.y)) if design.offset is None else design.offset
        self._response = Response(
            design.family,
            y,
            np.ones(len(y)) if weight is None else weight,
            offset if kept is None else offset[kept],
            design.floor,
        )
        self._null_intercept = self._guess_intercept() if design.fit_intercept else 0.0
        self._guess = self._response.offset + self._null_intercept
        self._cache: dict[bytes, _Fit] = {}
        self.move_to(design.terms.forced)

    @property
    def work_per_move(self) -> int:
        return 20 * len(self._guess) * (len(self._scale) + 10)

    def move_to(self, terms: Mask) -> None:
        self.terms, self._fit = terms, self._solve(terms)
        self.deviance, self.n_coefs = self._fit.solution.deviance, len(self._fit.columns)
        if not self._fit.solution.is_separated:
            self._guess = self._fit.solution.eta

    def deviance_after(self, move: int) -> float:
        return self._solve(toggled(self.terms, move)).solution.deviance

    def outlook(self, moves: Ints) -> Outlook:
        terms, leaving = self.design.terms, self.terms[moves]
        usable = self.design.reduced.scaling.varies[:-1]
        widths = np.bincount(terms.term_of_column[usable], minlength=len(terms))[moves]
        n_coefs = plain = self.n_coefs + np.where(leaving, -widths, widths)
        if not self._are_independent:
            self._ranks.move_to(self.terms)
            n_coefs = self._ranks.outlook(moves).n_coefs
        bounds = np.where(leaving | (n_coefs == self.n_coefs), self.deviance, 0.0)
        if self._fit.rotation is None and not self._fit.solution.is_separated:
            matrix = self._matrix(self._fit.columns, None)
            is_aliased = self.n_coefs < np.count_nonzero(usable & self.terms[terms.term_of_column])
            bounded = (n_coefs == plain) & (widths > 0) & ~(leaving & is_aliased)
            step = max(_BLOCK_VALUES // len(self._response.y), 1)
            for side, bound in ((leaving, self._bound_exits), (~leaving, self._bound_entries)):
                which = np.flatnonzero(bounded & side)
                for start in range(0, len(which), step):
                    block = which[start : start + step]
                    bounds[block] = bound(moves[block], matrix)
        return Outlook(np.maximum(bounds - 1e-9 * self.deviance, 0), n_coefs)

    def drop_costs(self, moves: Ints) -> np.ndarray:
        """Return Wald statistics, summed over each term's columns."""
        terms, fit = self.design.terms, self._fit
        coef, covariance = fit.solution.coef, fit.solution.solve(np.eye(len(fit.solution.coef)))
        skip = int(self.design.fit_intercept)
        coef, covariance = coef[skip:], covariance[skip:, skip:]
        if fit.rotation is not None:
            coef, covariance = coef @ fit.rotation, fit.rotation.T @ covariance @ fit.rotation
        wald = coef**2 / covariance.diagonal()
        if fit.solution.is_separated:  # Wald statistics vanish for the terms that matter most
            wald = wald + coef**2
        return np.bincount(terms.term_of_column[fit.columns], wald, len(terms))[moves]

    def fit_all(self, models: Mask) -> Fits:
        columns, coefs, deviance = [], [], []
        for terms in models:
            self.move_to(terms)
            solution = self._fit.solution
            coef = solution.coef + solution.step * (not solution.is_separated)
            coefs.append(self._to_user_units() @ coef)
            columns.append(self._fit.columns)
            deviance.append(self.deviance)
        skip, counts = int(self.design.fit_intercept), np.array(list(map(len, columns)))
        packed = np.concatenate([coef[skip:] for coef in coefs])
        unpacked = Coefficients.from_packed(counts, np.concatenate(columns), packed)
        intercepts = np.array([coef[:skip].sum() for coef in coefs])
        return Fits(models, unpacked._replace(intercepts=intercepts), np.array(deviance), counts)

    def uncertainty(self) -> Uncertainty:
        family, (columns, rotation, solution) = self.design.family, self._fit
        matrix, to_user = self._matrix(columns, rotation), self._to_user_units()
        eta = solution.eta + solution.step @ matrix * (not solution.is_separated)
        information = solution.curvature
        if not solution.is_separated:
            information = self._response._replace(y=family.mean(eta)).derivatives(eta)[1]
        covariance = to_user @ solve(factorise(matrix, information), to_user.T)
        dispersion, residual_df = 1.0, self.design.n_obs - len(covariance)
        if family.has_dispersion:
            pearson = np.sum(self._response.derivatives(eta)[0] ** 2 / information)
            dispersion = pearson / residual_df if residual_df > 0 else np.nan
        speed = np.abs(to_user @ solution.step)
        speed[int(self.design.fit_intercept) :] /= self._scale[columns]
        diverging = solution.is_separated & (speed > 1e-4 * speed.max(initial=0))
        return Uncertainty(columns, covariance, dispersion, diverging)

    def _guess_intercept(self) -> float:
        family, y, weight, offset, _ = self._response
        highest = 1 - 1e-15 if family.name == "binomial" else np.inf  # a fold may have one class
        mean = np.asarray(np.average(y, weights=weight)).clip(1e-300, highest)
        return float(family.link(mean) - np.average(offset, weights=weight))

    def _solve(self, terms: Mask) -> _Fit:
        key = terms.tobytes()
        fit = self._cache.pop(key, None) or self._fit_afresh(terms)
        self._cache[key] = fit
        if len(self._cache) > 2 + _CACHED_VALUES // (
            3 * len(self._guess) + len(fit.columns) ** 2 + 1000
        ):
            del self._cache[next(iter(self._cache))]
        return fit

    def _fit_afresh(self, terms: Mask) -> _Fit:
        rotation = None
        if self._are_independent:
            is_in = (
                terms[self.design.terms.term_of_column] & self.design.reduced.scaling.varies[:-1]
            )
            columns = is_in.nonzero()[0]
        else:
            self._ranks.move_to(terms)
            columns = self._ranks.state.active.nonzero()[0]
            if self._ranks.state.norm[columns].max(initial=0) > _MAX_INFLATION:
                rotation = self._ranks.loadings(columns)
        matrix = self._matrix(columns, rotation)
        null = np.zeros(matrix.shape[0])
        null[: int(self.design.fit_intercept)] = self._null_intercept
        return _Fit(columns, rotation, fit_glm(matrix, self._response, self._guess, null))

    def _matrix(self, columns: Ints, rotation: Floats | None) -> Matrix:
        matrix = self._columns[columns]
        if rotation is not None:
            matrix = rotation @ matrix
        if not self.design.fit_intercept:
            return matrix
        ones = np.ones((1, matrix.shape[1]))
        if sparse.issparse(matrix):
            return sparse.vstack([ones, matrix], format="csr")
        return np.concatenate([ones, matrix])

    def _to_user_units(self) -> Floats:
        """Return the linear map from the solver's coefficients to the user's."""
        columns, rotation, _ = self._fit
        slopes = (np.eye(len(columns)) if rotation is None else rotation.T) * self._scale[
            columns, None
        ]
        if not self.design.fit_intercept:
            return slopes
        to_user = np.eye(len(columns) + 1)
        to_user[0, 1:], to_user[1:, 1:] = -self._centre[columns] @ slopes, slopes
        return to_user

    def _members(self, moves: Ints) -> tuple[Ints, Ints]:
        """Return the usable columns of the terms, term by term, and where each term's start."""
        terms = self.design.terms
        if terms.are_columns:
            return moves, np.arange(len(moves) + 1)
        varies = self.design.reduced.scaling.varies
        members = [np.r_[terms.span(move)][varies[terms.span(move)]] for move in moves]
        return np.concatenate(members), np.cumsum([0, *map(len, members)])

    def _bound_entries(self, moves: Ints, matrix: Matrix) -> Floats:
        solution = self._fit.solution
        columns, starts = self._members(moves)
        block = densify(self._columns[columns])
        block -= solution.solve(matrix @ (block * solution.curvature).T).T @ matrix
        shifts = _newton_steps(block, block * solution.curvature, block @ solution.score, starts)
        shifts = np.abs(shifts, out=shifts) + solution.drift
        bounds = self.deviance - self._conjugate(shifts)
        return np.where(shifts.max(axis=1) <= 1, bounds, 0)

    def _bound_exits(self, moves: Ints, matrix: Matrix) -> Floats:
        solution = self._fit.solution
        columns, starts = self._members(moves)
        places = self._fit.columns.searchsorted(columns) + int(self.design.fit_intercept)
        selectors = np.eye(len(solution.coef))[places]
        directions = solution.solve(selectors.T).T
        shifts = _newton_steps(directions, selectors, solution.coef[places], starts) @ matrix
        shifts = np.abs(shifts, out=shifts)
        wald = (shifts * shifts) @ solution.curvature
        damping = 0.9 / np.maximum(shifts.max(axis=1), 1)  # keeps the dual point feasible
        shifts *= damping[:, None]
        shifts += solution.drift
        return self.deviance + np.maximum(2 * damping * wald - self._conjugate(shifts), 0)

    def _conjugate(self, shifts: Floats) -> Floats:
        """Bound twice the weighted sum of (1 - x) log(1 - x) + x from above, for x up to 1."""
        terms = shifts * (2 / 3)
        terms += 1 / 3
        terms *= shifts
        terms += 1
        terms *= shifts
        terms *= shifts
        return terms @ self._fit.solution.curvature


def _newton_steps(directions: Floats, duals: Floats, targets: Floats, starts: Ints) -> Floats:
    """For each term, combine its directions so that the products with its duals hit the targets."""
    lengths = targets / np.einsum("ij,ij->i", directions, duals)
    for term in np.flatnonzero(np.diff(starts) > 1):
        span = slice(starts[term], starts[term + 1])
        lengths[span] = np.linalg.solve(duals[span] @ directions[span].T, targets[span])
    steps = directions * lengths[:, None]
    return steps if len(steps) == len(starts) - 1 else np.add.reduceat(steps, starts[:-1])


def make_model(design: Design) -> Model:
    return LeastSquares(design) if design.is_least_squares else GeneralisedLinear(design)
