"""The ways to choose. Each works with every search, and records why it chose what it did."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._criteria._criterion import Criterion
from .._problem._design import Design
from .._search._search import SIZE, Doubt, Found, Proof, Search
from .._storage import storable
from .._validation._folds import Validation
from ._by_criterion import choose_by_criterion
from ._cross_validation import score_path
from ._one_se import OneSERule, ordered_for


@storable
@dataclass(frozen=True)
class Choice:
    """What was chosen, and why."""

    by: str  # "size", "alpha", "criterion", "cv", "pvalue" or "step_cv"
    index: int = 0  # the row of the path
    criterion: str | float | None = None
    stopped_early: bool = False
    levels: tuple[float, float] | None = None  # the p-values to enter and to leave
    n_splits: int | None = None
    n_se: float = 0.0
    is_paired: bool = False
    setting: dict[str, float] | None = None  # the lasso's alpha and gamma, or the ridge
    gap: float | None = None  # None unless the search was exact
    doubt: str | None = None  # why an exact search has no proof

    @property
    def is_shrunk(self) -> bool:
        setting = self.setting or {}
        return bool(setting.get("gamma") or setting.get("ridge"))


class Decision(NamedTuple):
    found: Found
    choice: Choice
    cv_results: dict[str, Any] | None = None


class Chooser(ABC):
    def choose(self, search: Search) -> Decision:
        found, choice, cv_results = self._decide(search)
        found = search.conclude(found)
        if _is_held_back(search, found):
            found = _doubting(found, Doubt.CAP)
        gap, doubt = (None, None) if found.proof is None else found.proof
        reason = None if doubt is None else doubt.value
        choice = replace(choice, index=found.row, setting=found.setting, gap=gap, doubt=reason)
        return Decision(found, choice, cv_results)

    @abstractmethod
    def _decide(self, search: Search) -> Decision: ...


@dataclass(frozen=True)
class AsGiven(Chooser):
    """Takes the size, or the lasso's alpha, that the user gave."""

    by: str

    def _decide(self, search: Search) -> Decision:
        return Decision(search.at({SIZE: np.array([search.bounds.max_size])}), Choice(self.by))


@dataclass(frozen=True)
class ByCriterion(Chooser):
    name: str | float
    stops_early: bool = False

    def _decide(self, search: Search) -> Decision:
        criterion = Criterion(self.name, search.sample)
        bounds = search.sizes.capped_bounds(search.problem)
        found = choose_by_criterion(search, criterion, bounds)._replace(bounds=bounds)
        return Decision(
            found, Choice("criterion", criterion=self.name, stopped_early=self.stops_early)
        )


@dataclass(frozen=True)
class ByMoves(Chooser):
    """Leaves the choice to the test by which a walk judges its moves."""

    reason: Choice

    def _decide(self, search: Search) -> Decision:
        return Decision(search.judged(), self.reason)


@dataclass(frozen=True)
class ByCrossValidation(Chooser):
    validation: Validation
    rule: OneSERule
    n_jobs: int | None = None
    verbose: int = 0

    def _decide(self, search: Search) -> Decision:
        folds, n_repeats = self.validation.folds(), self.validation.splitter.n_repeats
        plan = search.first_plan()
        while True:
            scores = score_path(folds, plan, n_repeats, self.n_jobs, self.verbose, n_later=1)
            if plan.stage is None or scores.has_peaked:
                break
            plan = plan.stage.deeper()
        rule = self.rule
        if scores.n_splits < len(folds):  # the standard error of a few would rule out every term
            rule = replace(rule, n_se=0.0)
        index = ordered_for(rule, scores.settings)(scores.results)
        found = search.at(scores.settings, index)
        if not scores.is_finished:
            found = _doubting(found, Doubt.FOLDS)
        choice = Choice("cv", n_splits=scores.n_splits, n_se=rule.n_se, is_paired=rule.paired)
        return Decision(found, choice, scores.results)


def _doubting(found: Found, doubt: Doubt) -> Found:
    if found.proof is None or found.proof.doubt is not None:
        return found
    return found._replace(proof=Proof(doubt=doubt))


def _is_held_back(search: Search, found: Found) -> bool:
    """Warn if the cap on the coefficients of wide data may have decided."""
    design, bounds = search.problem, found.bounds
    if not (isinstance(design, Design) and bounds.max_coefs < np.inf):
        return False
    fits, row = found.path.fits, found.row
    is_on_cap = fits.n_coefs[row] >= bounds.max_coefs and bounds.max_coefs < design.squares.rank
    if not (is_on_cap and fits.sizes[row] < bounds.max_size and fits.deviance[row] > design.floor):
        return False
    warnings.warn(
        f"The chosen model has {bounds.max_coefs} coefficients, the most that are compared with "
        f"only {design.squares.n_distinct} distinct rows, so a larger one may score better. With "
        "max_features set, every model short of an exact fit is compared.",
        stacklevel=4,
    )
    return True
