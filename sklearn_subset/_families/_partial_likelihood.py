"""Cox's partial likelihood, with Efron's ties.

A group of d tied events has d terms. Term l is the logarithm of the risk of the group's survivors
plus (1 - l / d) of its events'. doc/theory.rst derives the Hessian and the bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from .._data._tables import densify
from .._data._weights import are_whole
from .._lazy import cached_property
from .._typing import Floats, Matrix
from . import _risk_sets
from ._loss import Expansion, Loss, Observations, dual_cost_factor, has_run_away
from ._risk_products import Pairings, add_half, find_overlaps, find_pairings
from ._risk_sets import NO_GROUP, Merges, Ties, order_times
from ._split import SplitColumns, as_array

EVENT, TIME = range(2)  # the columns of y
_PLAIN_RANGE = 300  # over this much of the linear predictor, risks can simply be added up
_MAX_CANCELLATION = 1e3  # of a diagonal entry of a Hessian that is made from thin columns


class PartialLikelihood(Loss):
    """The deviance is measured from the limit in which every event has the highest risk."""

    def __init__(self, observations: Observations) -> None:
        super().__init__(observations)
        self._observations = observations
        self.timeline = timeline = order_times(self.y[:, EVENT] > 0, self.y[:, TIME])
        is_last = timeline.closes != NO_GROUP
        self.times = self.y[timeline.rows[is_last], TIME]
        self.events = timeline.rows[timeline.is_event]
        self.group_of_event = (is_last.cumsum() - is_last)[timeline.is_event]
        self.group_weight = np.bincount(self.group_of_event, self.weight[self.events])
        # A frequency weight ties a row with its own copies. Other weights are as in R's coxph.
        are_copies = self.weight_kind == "frequency" and are_whole(self.weight)
        self.n_tied = (
            self.group_weight if are_copies else np.bincount(self.group_of_event)
        ).astype(np.int64)
        self.group_of_term = np.arange(len(self.times)).repeat(self.n_tied)
        self._first_terms = self.n_tied.cumsum() - self.n_tied
        place = np.arange(len(self.group_of_term)) - self._first_terms[self.group_of_term]
        self.log_left = np.log1p(-place / self.n_tied[self.group_of_term])
        self.term_weight = (self.group_weight / self.n_tied)[self.group_of_term]
        self._log_weight = np.log(self.weight)
        self._is_shared = np.bincount(self.group_of_event)[self.group_of_event] > 1

    @cached_property
    def constant(self) -> float:
        """-2 log L where the deviance is 0."""
        return 2 * float(
            self.term_weight @ (np.log(self.group_weight)[self.group_of_term] + self.log_left)
        )

    def null_intercept(self) -> Floats:
        return np.zeros(())

    def deviance(self, eta: Floats) -> float:
        _, group_odds, group_risk = self._weigh(eta)
        between = self.term_weight @ np.logaddexp(
            0, -group_odds[self.group_of_term] - self.log_left
        )
        within = self.weight[self.events] @ self._surprises(eta, group_risk)
        return 2 * float(between + within)

    def expand(self, eta: Floats) -> "RiskExpansion":
        row_odds, group_odds, group_risk = self._weigh(eta)
        unexplained = -self.weight[self.events] * np.expm1(-self._surprises(eta, group_risk))
        return RiskExpansion(self, row_odds, group_odds, unexplained)

    def score(self, eta: Floats, out: Floats) -> None:
        top = eta.max()
        if not top - eta.min() < _PLAIN_RANGE:
            super().score(eta, out)
            return
        risk = self.weight * np.exp(eta - top)
        _risk_sets.sum_hazards(self.timeline, self._ties, risk, np.empty(len(self.log_left)), out)
        np.subtract(self._event_weight, risk * out, out)

    def parameters(self, eta: Floats) -> dict[str, Any]:
        """Return the baseline's cumulative hazard, as a logarithm since eta is not centred."""
        _, group_odds, group_risk = self._weigh(eta)
        groups = self.group_of_term
        log_risk = group_risk[groups] + np.logaddexp(self.log_left, -group_odds[groups])
        cumulative = np.logaddexp.accumulate((np.log(self.term_weight) - log_risk)[::-1])
        return {
            "event_times": self.times[::-1].copy(),
            "log_cumulative_hazard": cumulative[self.n_tied[::-1].cumsum() - 1],
        }

    def held_out(self, test: Observations) -> Callable[[Floats, Floats], float]:
        """Take -2 log L of all the rows, less that of these: a small fold has no risk sets."""
        parts = zip(self._observations[:3], test[:3], strict=True)
        y, weight, offset = (np.concatenate(pair) for pair in parts)
        whole = PartialLikelihood(Observations(y, weight, offset, self.weight_kind))
        return lambda eta, test_eta: whole.misfit(np.append(eta, test_eta)) - self.misfit(eta)

    def misfit(self, eta: Floats) -> float:
        """Return -2 log L. This is far quicker than `deviance`, but loses its digits near 0."""
        below = eta - eta.max()
        if not below.min() > -_PLAIN_RANGE:
            return self.deviance(eta) + self.constant
        risk, sums = self.weight * np.exp(below), np.empty(len(self.log_left))
        _risk_sets.sum_hazards(self.timeline, self._ties, risk, sums, np.empty(len(eta)))
        return 2 * float(self.term_weight @ np.log(sums) - self._event_weight @ below)

    def deviances(self, etas: Floats) -> Floats:
        return np.maximum(np.array([self.misfit(eta) for eta in etas]) - self.constant, 0)

    @cached_property
    def _ties(self) -> Ties:
        return Ties(np.append(0, self.n_tied.cumsum()), np.exp(self.log_left), self.term_weight)

    @cached_property
    def _event_weight(self) -> Floats:
        return self.weight * self.y[:, EVENT]

    def by_group(self, terms: Floats) -> Floats:
        """Add up weighted values of the terms, along the last axis."""
        return np.add.reduceat(terms * self.term_weight, self._first_terms, axis=-1)

    def _weigh(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        odds = np.empty(len(eta)), np.empty(len(self.times)), np.empty(len(self.times))
        _risk_sets.weigh(self.timeline, eta + self._log_weight, *odds)
        return odds

    def _surprises(self, eta: Floats, group_risk: Floats) -> Floats:
        """Return, for each event, the log of its group's mean risk over its own."""
        mean = (group_risk - np.log(self.group_weight))[self.group_of_event]
        return np.where(self._is_shared, mean - eta[self.events], 0)


@dataclass
class RiskExpansion(Expansion):
    """W is a sum over the merges that build the risk sets, each with one contrast of means."""

    loss: PartialLikelihood
    row_odds: Floats
    group_odds: Floats
    unexplained: Floats  # by event: its weight less its share, by risk, of its group's

    def __post_init__(self) -> None:
        loss, row_odds, group_odds = self.loss, self.row_odds, self.group_odds
        self._merges = Merges(
            expit(row_odds), expit(-row_odds), expit(group_odds), expit(-group_odds)
        )
        term_odds = group_odds[loss.group_of_term] + loss.log_left
        self._on_events, self._on_survivors = expit(term_odds), expit(-term_odds)
        survivors, events = loss.by_group(self._on_survivors), loss.by_group(self._on_events)
        totals, inherited = self._share_out(
            np.array([survivors, survivors]), np.array([events, -survivors])
        )
        self._expected, self.score = totals[0], -totals[1]
        self.score[loss.events] += self.unexplained
        own = loss.by_group(self._on_events * self._on_survivors)
        # The curvature of each merge: the rows', by position, and then the groups'.
        self._curvature = np.append(
            self._expected[loss.timeline.rows] * self._merges.row_old,
            inherited[0] * self._merges.group_old + own,
        )

    @property
    def row_curvature(self) -> Floats:
        return self._expected

    def weighted(self, columns: Floats, least: float = 0.0) -> Floats:
        curvature = np.maximum(self._curvature, least * max(self._curvature.max(), 1e-150))
        return self._contrasts(columns) * np.sqrt(curvature)

    def times(self, shifts: Floats) -> Floats:
        batch = np.atleast_2d(shifts)
        return (batch * self._expected - self._spread(self._term_means(batch))).reshape(
            shifts.shape
        )

    def hessian(self, columns: Matrix) -> Floats:
        if isinstance(columns, SplitColumns) and (quick := self._thin_hessian(columns)) is not None:
            return quick
        root = self.weighted(as_array(columns))
        return root @ root.T

    def drift(self, shifts: Floats) -> Floats:
        batch = np.ascontiguousarray(np.atleast_2d(shifts))
        _, survivors, events = self._average(batch)
        furthest = np.empty(len(batch))
        _risk_sets.reach(self.loss.timeline, self._merges, batch, survivors, events, furthest)
        return np.where(np.isfinite(batch.sum(axis=1)), furthest, np.nan).reshape(shifts.shape[:-1])

    def damping(self, drift: Floats) -> Floats:
        return 1 / (1 + drift)  # about where the bound that `dual_cost` gives is highest

    def dual_cost(self, shifts: Floats, slack: float) -> Floats:
        length = np.sqrt(self._contrasts(shifts) ** 2 @ self._curvature)
        length += slack * np.sqrt(self.loss.group_weight.sum())
        return dual_cost_factor(self.drift(shifts) + slack) * length**2

    def without_runaways(self, shift: Floats) -> tuple["RiskExpansion", float]:
        odds, n_rows = np.append(self.row_odds, self.group_odds), len(self.row_odds)
        is_gone = has_run_away(expit(-np.abs(odds)), self._contrasts(shift[None])[0])
        is_gone[:n_rows] &= ~self.loss.timeline.is_event  # tied events never leave one another
        is_gone[n_rows:] &= self.group_odds > 0  # and no event leaves its own risk set
        odds = np.where(is_gone, np.copysign(np.inf, odds), odds)
        rest = RiskExpansion(self.loss, odds[:n_rows], odds[n_rows:], self.unexplained)
        return rest, 4 * float(self._curvature[is_gone].sum())

    def jeffreys_score(self, columns: Matrix, covariance: Floats) -> Floats:
        if isinstance(columns, SplitColumns):
            return self._thin_jeffreys_score(columns, covariance)
        turned = covariance @ columns
        means = self._term_means(columns)
        lengths = np.einsum("ij,ij->j", means, covariance @ means)
        cross = np.einsum("ij,ij->j", turned, self._spread(means)) - self._spread(lengths[None])[0]
        return self.times(np.einsum("ij,ij->j", columns, turned)) / 2 - cross

    def row_scores(self, columns: Matrix) -> Floats:
        loss, columns = self.loss, densify(columns)
        means = self._term_means(columns)
        scores = columns * self.score + self._spread(means)
        typical = loss.by_group(means) / loss.group_weight
        scores[:, loss.events] -= typical[:, loss.group_of_event] * loss.weight[loss.events]
        return scores

    @cached_property
    def _pairings(self) -> Pairings:
        pairings = Pairings(*np.empty((3, len(self.row_odds))))
        find_pairings(self.loss.timeline, self._merges, self._curvature, pairings)
        return pairings

    def _thin_jeffreys_score(self, columns: SplitColumns, covariance: Floats) -> Floats:
        overlaps, by_group = np.empty(columns.shape[1]), np.empty((3, len(self.group_odds)))
        find_overlaps(
            self.loss.timeline,
            self._merges,
            self._pairings,
            columns.entries,
            np.ascontiguousarray(covariance),
            np.zeros((5, columns.shape[0])),
            overlaps,
            by_group,
        )
        survivors, events = self._on_survivors, self._on_events
        shares = np.array([survivors**2, 2 * survivors * events, events**2])
        lengths = np.sum(by_group[:, self.loss.group_of_term] * shares, axis=0)
        forms = columns.forms(covariance)
        cross = self._expected * forms - overlaps - self._spread(lengths[None])[0]
        return self.times(forms) / 2 - cross

    def _thin_hessian(self, columns: SplitColumns) -> Floats | None:
        """Return None if too much cancels, as when one level has nearly all of the risk."""
        timeline, pairings, n_columns = self.loss.timeline, self._pairings, columns.shape[0]
        means, half = np.zeros((3, n_columns)), np.zeros((n_columns, n_columns))
        add_half(timeline, self._merges, pairings, columns.entries, means, half)
        hessian, by_row = half + half.T, np.empty(columns.shape[1])
        by_row[timeline.rows] = pairings.own
        gross = columns.squares @ by_row
        return hessian if (gross <= _MAX_CANCELLATION * hessian.diagonal()).all() else None

    def _average(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        values = np.ascontiguousarray(values, dtype=np.float64)
        shape = len(values), len(self.group_odds)
        results = np.empty_like(values), np.empty(shape), np.empty(shape)
        _risk_sets.average(self.loss.timeline, self._merges, values, *results)
        return results

    def _contrasts(self, values: Floats) -> Floats:
        rows, survivors, events = self._average(values)
        return np.hstack([rows, events - survivors])

    def _term_means(self, values: Floats) -> Floats:
        _, survivors, events = self._average(values)
        groups = self.loss.group_of_term
        return survivors[:, groups] * self._on_survivors + events[:, groups] * self._on_events

    def _spread(self, amounts: Floats) -> Floats:
        """Share an amount for each term among the rows of its risk set."""
        survivors, events = (
            self.loss.by_group(amounts * on) for on in (self._on_survivors, self._on_events)
        )
        return self._share_out(survivors, events)[0]

    def _share_out(self, survivors: Floats, events: Floats) -> tuple[Floats, Floats]:
        survivors, events = np.ascontiguousarray(survivors), np.ascontiguousarray(events)
        results = np.empty((len(events), len(self.row_odds))), np.empty_like(events)
        _risk_sets.share_out(self.loss.timeline, self._merges, survivors, events, *results)
        return results
