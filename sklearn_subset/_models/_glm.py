"""A maximum-likelihood fit that moves between models, with true bounds on the moves not fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._heartbeat import beat
from .._lazy import cached_property
from .._problem._columns import FEWEST_THIN
from .._problem._design import Design
from .._problem._squares import Squares
from .._tolerances import CERTIFIED_GAP, FLAT, TRUSTED_SHARE
from .._typing import Floats, Ints, Mask
from ._fit import Fit, Start, bound_deviance
from ._fits import Coefficients, Fits, Outcome
from ._flats import finite_part
from ._least_squares import LeastSquares
from ._model import Outlook, Trial, Uncertainty, toggled
from ._move_bounds import bound_entries, bound_exits, bound_joint_entry
from ._newton import Hessian, Solution
from ._screen import Screen
from ._thin_bounds import bound_thin_entry
from ._updates import MANY_COLUMNS

_BLOCK_VALUES = 2**17  # so that a batch of shifts stays in the cache
_CACHED_VALUES, _KEPT_STARTS = 2**22, 2000
_SHORTLISTED_VALUES, _SHORTEST_LIST = 2_000_000, 100
_CLEARLY_NEW = 1e-4  # a column's squared residual length


class _Moves(NamedTuple):
    moves: Ints
    cannot_gain: Mask  # exits, and entries that add no rank
    is_regular: Mask  # whether the rank changes by all of the term's usable columns


class GeneralisedLinear:
    """The `Model` for every family but least squares. It starts with the forced terms."""

    has_updates = False

    def __init__(self, design: Design, squares: Squares) -> None:
        self.design, self.squares, self.floor = design, squares, design.floor
        self._usable = squares.reduced.scaling.varies[:-1]
        self._widths = np.bincount(design.terms.term_of_column, self._usable).astype(np.int64)
        # Well-conditioned columns need nothing to say which depend on others.
        self._ranks = LeastSquares(squares) if squares.reduced.gram is None else None
        self._guess: Floats = design.loss.offset + design.null_intercept[..., None]
        self._near: Start | None = None
        self._starts: dict[bytes, Start] = {}  # by columns: what is left of fits that were dropped
        self._cache: dict[bytes, Fit] = {}
        self._cached_values = 0
        self.has_failed = False
        self.work_of_fits = 0  # so far, in rough nanoseconds
        self.move_to(design.terms.forced)

    @property
    def work_per_move(self) -> int:
        n_columns, n_shortlisted = len(self._usable), self._n_shortlisted
        screening = 2 * self.design.columns.values.size if n_columns > n_shortlisted else 0
        per_move = 20 * self._guess.size * self.design.loss.relative_cost
        return screening + per_move * (min(n_columns, n_shortlisted) + 10)

    @property
    def is_certified(self) -> bool:
        return self.fit.solution.outcome != Outcome.FAILED

    @property
    def bounds_subsets(self) -> bool:
        if self._ranks is not None:
            self._ranks.move_to(self.terms)
        return self.is_certified and (self._ranks is None or self._ranks.bounds_subsets)

    def move_to(self, terms: Mask) -> None:
        self.terms, self.fit = terms, self._solve(terms)
        self.deviance, self.n_coefs = self.fit.solution.deviance, len(self.fit.columns)
        if self.fit.solution.outcome == Outcome.CONVERGED:
            self._guess = self.fit.solution.eta
        if self.is_certified:
            self._near = self.fit.start

    def try_move(self, move: int) -> Trial:
        solution = self._solve(toggled(self.terms, move)).solution
        return Trial(solution.deviance, solution.outcome != Outcome.FAILED)

    def estimate_gains(self, moves: Ints) -> Floats | None:
        widths, n_kept = self._widths[moves], self._n_shortlisted
        if widths.sum() <= n_kept:
            return None
        scores = self._screen.scores(self.terms, self.fit.solution.expansion)
        gains = np.bincount(self.design.terms.term_of_column, scores)[moves].astype(np.float64)
        # The tests of a few dummies can add up to far less than their joint test.
        is_unknown = self.terms[moves] | ((widths > 1) & (widths <= MANY_COLUMNS))
        gains[is_unknown] = np.nan
        gains[np.argsort(-gains, kind="stable")[n_kept:]] *= 0
        return gains

    def outlook(self, moves: Ints) -> Outlook:
        leaving, widths = self.terms[moves], self._widths[moves]
        n_coefs = plain = self.n_coefs + np.where(leaving, -widths, widths)
        if self._ranks is not None:
            self._ranks.move_to(self.terms)
            n_coefs = self._ranks.outlook(moves).n_coefs
        if not self.bounds_subsets:
            return Outlook(np.zeros(len(moves)), n_coefs)
        is_aliased = self.n_coefs < self._widths[self.terms].sum()
        batch = _Moves(
            moves,
            leaving | (n_coefs == self.n_coefs),
            (n_coefs == plain) & (widths > 0) & ~(leaving & is_aliased),
        )
        solution = self.fit.solution
        bounds = np.where(batch.cannot_gain, self.deviance * (1 - CERTIFIED_GAP), 0)
        sections = self.design.loss.sections(solution.eta) if solution.bounds_moves else None
        if sections is None:
            bounds = self._bound(solution, batch)
            if self._can_descend:
                is_loose = (bounds == 0) | (leaving & ~(batch.is_regular & solution.bounds_moves))
                is_loose &= n_coefs != self.n_coefs
                bounds[is_loose] = np.fmax(bounds[is_loose], self._descend(moves[is_loose]))
            return Outlook(bounds, n_coefs)
        by_section = [self._bound(self.fit.refit(loss), batch) for loss in sections.losses]
        return Outlook(np.fmax(bounds, sections.combine(np.array(by_section))), n_coefs)

    def drop_costs(self, moves: Ints) -> Floats:
        """Return Wald statistics, summed over each term's columns."""
        terms, solution = self.design.terms, self.fit.solution
        with np.errstate(all="ignore"):
            variance = solution.hessian.covariance().diagonal().reshape(solution.coef.shape)
            wald = np.nan_to_num(solution.coef**2 / variance)
        if solution.outcome == Outcome.SEPARATED:  # they vanish for the terms that matter most
            wald += solution.coef**2
        wald = np.atleast_2d(wald).sum(axis=0)[int(self.design.has_intercept) :]
        totals = np.bincount(terms.term_of_column[self.fit.columns], wald, len(terms))
        return totals[moves].astype(np.float64)

    def fit_all(self, models: Mask) -> Fits:
        columns, coefs, deviance, outcomes = [], [], [], []
        for terms in models:
            self.move_to(terms)
            fit = self.fit
            coef = self.design.family.reported(fit.estimate[0])
            coefs.append(self.design.columns.to_user_units(fit.columns) @ coef.T)
            columns.append(fit.columns)
            deviance.append(self.deviance)
            outcomes.append(fit.outcome)
        skip, counts = int(self.design.has_intercept), np.array(list(map(len, columns)))
        packed = np.concatenate([coef[skip:] for coef in coefs])
        unpacked = Coefficients.from_packed(counts, np.concatenate(columns), packed)
        unpacked = unpacked._replace(
            intercepts=np.array([coef[:skip].sum(axis=0) for coef in coefs])
        )
        return Fits(models, unpacked, np.array(deviance), counts, np.array(outcomes))

    def uncertainty(self) -> Uncertainty:
        design, fit = self.design, self.fit
        coef, eta = fit.estimate
        to_user = np.kron(
            np.eye(eta.size // eta.shape[-1]), design.columns.to_user_units(fit.columns)
        )
        with np.errstate(all="ignore"):  # a row's mean may underflow
            hessian = Hessian.at(design.loss.information(eta), fit.matrix)
            at_limit = fit.solution.eta if fit.solution.outcome == Outcome.SEPARATED else eta
            dispersion = design.loss.dispersion(at_limit, design.n_obs - coef.size)
        covariance = hessian.covariance(to_user)
        diverging = _moved_by(fit.solution.flat_directions, to_user)
        diverging |= fit.outcome != fit.solution.outcome
        return Uncertainty(fit.columns, covariance, dispersion, diverging)

    @property
    def _n_shortlisted(self) -> int:
        return max(_SHORTLISTED_VALUES // len(self.design.rows), _SHORTEST_LIST)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.design.columns, self._ranks or LeastSquares(self.squares))

    @property
    def _can_descend(self) -> bool:
        design = self.design
        is_dense = isinstance(design.columns.values, np.ndarray)
        return (
            design.loss.canonical is not None and is_dense and not self.squares.reduced.is_blurred
        )

    def _descend(self, moves: Ints) -> Floats:
        """Bound moves that one step says nothing of, by as many compiled steps as each needs."""
        owners, start = self.design.terms.term_of_column, self.fit.start
        bounds = np.empty(len(moves))
        for i, move in enumerate(moves):
            beat()
            columns = (toggled(self.terms, move)[owners] & self._usable).nonzero()[0]
            if self.design.columns.should_split(columns, is_compiled=True):  # a fit is quicker
                trial = self.try_move(move)
                bounds[i] = trial.deviance * (1 - CERTIFIED_GAP) if trial.is_certified else 0.0
            else:
                bounds[i] = bound_deviance(self.design, columns, start)
        return bounds

    def _solve(self, terms: Mask) -> Fit:
        key = terms.tobytes()
        fit = self._cache.pop(key, None)
        if fit is None:
            columns = self._independent_columns(terms)
            near = self._starts.pop(columns.tobytes(), self._near)
            fit = Fit(self.design, columns, self._guess, near)
            self._cached_values += fit.n_values
            self.work_of_fits += fit.work
            self.has_failed |= fit.solution.outcome == Outcome.FAILED
        self._cache[key] = fit
        while self._cached_values > _CACHED_VALUES and len(self._cache) > 2:
            self._drop_oldest()
        return fit

    def _drop_oldest(self) -> None:
        fit = self._cache.pop(next(iter(self._cache)))
        self._cached_values -= fit.n_values
        if fit.solution.outcome != Outcome.FAILED:
            self._starts[fit.columns.tobytes()] = fit.start
        if len(self._starts) > _KEPT_STARTS:
            del self._starts[next(iter(self._starts))]

    def _independent_columns(self, terms: Mask) -> Ints:
        owners = self.design.terms.term_of_column
        if self._ranks is None:
            return (terms[owners] & self._usable).nonzero()[0]
        ranks, wanted = self._ranks, terms[owners]
        active, norm = ranks.state.active, ranks.state.norm
        entering = wanted & ~active & (norm > ranks.source.tolerance)
        # One column that is clearly new needs no pass over X to say so.
        is_one_more = np.count_nonzero(entering) == 1 and not (active & ~wanted).any()
        if (
            is_one_more
            and norm[entering][0] > _CLEARLY_NEW
            and active.sum() < ranks.source.max_rank
        ):
            return (active | entering).nonzero()[0]
        ranks.move_to(terms)
        return ranks.state.active.nonzero()[0]

    def _blocks(self, wanted: Mask, widths: Ints) -> Iterator[Ints]:
        """Split some moves into batches whose shifts fit in a fixed amount of memory."""
        which = wanted.nonzero()[0]
        n_predictors = self._guess.size // self._guess.shape[-1]
        batch = widths[which].cumsum() * (n_predictors * self._guess.size) // _BLOCK_VALUES
        if len(which) and not batch[-1]:
            yield which
        elif len(which):
            for block in np.split(which, np.diff(batch).nonzero()[0] + 1):
                beat()
                yield block

    def _members(self, moves: Ints) -> tuple[Ints, Ints]:
        """Return the usable columns of the terms, term by term, and where each term's start."""
        terms = self.design.terms
        if terms.are_columns:
            return moves, np.arange(len(moves) + 1)
        members = (terms.only(moves)[terms.term_of_column] & self._usable).nonzero()[0]
        return members, np.append(0, self._widths[moves].cumsum())

    def _bound(self, solution: Solution, batch: _Moves) -> Floats:
        """Bound the deviance after each move, given this model's fit to a convex loss."""
        moves, leaving = batch.moves, self.terms[batch.moves]
        if solution.outcome == Outcome.FAILED:
            return np.zeros(len(moves))
        change = np.where(batch.cannot_gain, 0, -np.inf)
        # Whatever is NaN or overflows bounds nothing, and fmax passes over it.
        with np.errstate(all="ignore"):
            exiting = batch.is_regular & leaving & solution.bounds_moves
            for block in self._blocks(exiting, self._widths[moves]):
                columns, starts = self._members(moves[block])
                places = self.fit.columns.searchsorted(columns) + self.design.has_intercept
                change[block] = np.fmax(bound_exits(solution, places, starts) * TRUSTED_SHARE, 0)
            entering = batch.is_regular & ~leaving
            finite = self._for_entries(solution) if entering.any() else None
            if finite is not None:
                gains = self._bound_entries(finite, moves[entering]) / TRUSTED_SHARE
                change[entering] = np.fmax(finite.deviance - solution.deviance - gains, -np.inf)
        return np.maximum(solution.deviance * (1 - CERTIFIED_GAP) + change, 0)

    def _for_entries(self, solution: Solution) -> Solution | None:
        """Return the fit, or the part of it, from which entries can be bounded."""
        if solution.bounds_moves:
            return solution
        return finite_part(solution) if self.design.loss.is_convex else None

    def _bound_entries(self, solution: Solution, moves: Ints) -> Floats:
        """Return the most that each could gain, by the route that suits its columns."""
        gains, widths = np.empty(len(moves)), self._widths[moves]
        is_left = np.ones(len(moves), dtype=bool)
        for i, gain in self._bound_thin_entries(solution, moves):
            if gain is not None:
                gains[i], is_left[i] = gain, False
        for block in self._blocks(is_left, widths):
            columns, starts = self._members(moves[block])
            gains[block] = bound_entries(solution, self.design.columns.block(columns), starts)
        return gains

    def _bound_thin_entries(
        self, solution: Solution, moves: Ints
    ) -> Iterator[tuple[int, float | None]]:
        """Yield the places of rare columns and of factors, with the most that each could gain."""
        columns, widths = self.design.columns, self._widths[moves]
        if not columns.any_are_thin:
            return
        members, starts = self._members(moves)
        for i in ((widths == 1) & columns.are_rare(members[starts[:-1]])).nonzero()[0]:
            beat()
            yield int(i), bound_thin_entry(solution, *columns.entries(members[starts[i]]))
        for i in (widths >= FEWEST_THIN).nonzero()[0]:
            beat()
            joint = np.append(self.fit.columns, members[starts[i] : starts[i + 1]])
            if columns.should_split(joint, is_compiled=False):
                yield int(i), bound_joint_entry(solution, columns.compact(joint, is_compiled=False))


def _moved_by(directions: Floats, to_user: Floats) -> Mask:
    """Mark the user's coefficients that change along any of some directions."""
    directions = directions / np.abs(directions).max(axis=1, keepdims=True, initial=0)
    change = np.abs(directions @ to_user.T) / np.abs(to_user).sum(axis=1)
    return (change > np.sqrt(FLAT)).any(axis=0)
