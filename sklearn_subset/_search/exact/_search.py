"""Best subset selection: what to prove, and in what order, for each kind of question."""

import time
import warnings
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._checks import is_number
from ..._criteria._criterion import Criterion
from ..._lazy import cached_property
from ..._models._model import Model
from ..._problem._design import Design
from ..._problem._options import ModelOptions
from ..._problem._reading import read_design
from ..._typing import Mask
from ..._validation._fold import Fold
from .._bounds import Bounds, Sizes, require_size
from .._dispersion import cautious_criterion
from .._search import (
    SIZE,
    Candidates,
    Doubt,
    Found,
    Path,
    Plan,
    Proof,
    Search,
    Settings,
    best_row,
    by_size,
)
from ..stepwise._lookout import CRITERION_REACH, ORDINARY_COLUMNS, ORDINARY_WORK, Lookout
from ._effort import Effort
from ._explorer import FEW_COLUMNS, FEW_TERMS
from ._goal import Winner
from ._prover import Prover

# The work for the other sizes. A GLM's get it only if its choice was cheap, since they cost more.
_SPARE_WORK, _SPARE_COMPILED_WORK, _CHEAP_CHOICE = 100_000_000, 1_000_000_000, 4_000_000
_AUTO_SECONDS = 60.0
_WALK_WORK_PER_SECOND = 2e8  # of the limit. Refitting the walk's models costs as much again.
_MOST_FOR_A_FOLD = 0.5  # of the limit, since the last search may need as long
_ROWS_PAST_CHOICE = 2  # in a GLM's path of many terms, where each row costs a fit
_WARNINGS = {
    Doubt.UNCERTIFIED: (
        "The exact search has no proof, since some fits that might have won did not converge. "
        "Look for extreme values in X, the weights or the offset."
    ),
    Doubt.NEAR_DEPENDENCE: (
        "The exact search has no proof, since some subsets that might have won are too nearly "
        "dependent to fit. Drop near copies, and centre a column before taking its powers."
    ),
}


class ExactOptions(NamedTuple):
    criterion: str | float = "auto"  # which ranks the models of a size
    time_limit: float | str | None = "auto"
    n_best: int = 1
    n_jobs: int | None = 1
    verbose: int = 0
    n_winners: int = 1  # the models to keep by the criterion

    @property
    def seconds(self) -> float:
        if isinstance(self.time_limit, str):
            return _AUTO_SECONDS
        return np.inf if self.time_limit is None else self.time_limit

    @property
    def effort(self) -> Effort:
        may_give_up = isinstance(self.time_limit, str)
        return Effort(self.n_best, self.n_winners, self.n_jobs, self.verbose, may_give_up)


class ExactSearch(Search):
    """The clock starts when it is made, unless it is given a deadline."""

    def __init__(
        self, design: Design, sizes: Sizes, options: ExactOptions, deadline: float | None = None
    ) -> None:
        super().__init__(design, sizes)
        self.options = options
        if deadline is None:  # compiling the search does not count
            self._load_kernels()
            deadline = time.time() + options.seconds
        self.deadline = deadline
        self._proof = Proof()  # the weakest of those that the choice rests on
        self._last_question: tuple[Criterion, Bounds, Winner | None] | None = None

    @property
    def model(self) -> Model:
        return self._prover.model

    def every_size(self) -> Found:
        """Prove the whole path, with no cap for wide data."""
        self._prover = self._new_prover(self.bounds.max_size)
        self._note(self._prover.prove_sizes(0, self.bounds.max_size, self.deadline))
        return Found(self._path(), 0, self.bounds, self._proof)

    def at(self, settings: Settings, index: int = 0) -> Found:
        size, is_given = int(settings[SIZE][index]), self.sizes.n_features_to_select is not None
        bounds = self.bounds if is_given else self._capped
        top = max(self._top_size(bounds), size)
        if self._are_all_sizes_cheap:
            top = max(
                size, self.sizes._replace(n_features_to_select=None).bounds(self.problem).max_size
            )
        prover = self._prover = self._new_prover(top)
        require_size(self.problem, np.array([0, prover.max_size]), size)
        if self._are_all_sizes_cheap:
            prover.prove_sizes(0, top, self.deadline, needed_size=size)
        self._note(prover.prove_sizes(size, size, self.deadline))
        if chosen := prover.leader(size):
            self._complete_path(chosen.model, is_given)
        path = self._path(size=size)
        require_size(self.problem, path.subsets.sizes, size)
        return Found(path, int(path.subsets.sizes.searchsorted(size)), bounds, self._proof)

    def best_by(self, criterion: Criterion, bounds: Bounds) -> Found:
        winner, proof = self._prover.prove_criterion(criterion, bounds, self.deadline)
        self._note(proof)
        self._last_question = criterion, bounds, winner
        return self._answer(criterion, bounds, winner)

    def peek(self, criterion: Criterion, bounds: Bounds) -> Found:
        if not (self._are_all_sizes_cheap and self._prover.has_proven(bounds)):
            self._prover.warm_start(bounds.min_size, self.deadline)
        return self._answer(criterion, bounds, None)

    def plan(self) -> Plan:
        options = self.options._replace(n_jobs=1, verbose=0)
        sizes = self.sizes._replace(n_features_to_select=None)
        search = partial(_search_fold, sizes.capped_bounds(self.problem), options)
        return Plan(search, self.design.family.is_least_squares, self.deadline)

    def candidates(self, bounds: Bounds, walk_seconds: float) -> Candidates:
        """Find the best model of each size, as a fold must.

        A fold is of no use without the likely sizes, so for those it may walk on past its deadline.
        """
        self._load_kernels()  # in a new process
        prover = self._new_prover(self._top_size(bounds))
        proof = prover.prove_sizes(bounds.min_size, prover.max_size, self.deadline)
        if proof.doubt == Doubt.TIME:
            self._walk_likely_sizes(prover, time.time() + walk_seconds)
        return by_size(prover.result().fits, bounds, is_finished=proof.doubt != Doubt.TIME)

    def conclude(self, found: Found) -> Found:
        assert found.proof is not None
        is_open = self._last_question and not self._are_all_sizes_cheap and found.proof.gap == 0
        if is_open and self._complete_path(found.model):
            assert self._last_question is not None
            found = self._answer(*self._last_question)._replace(bounds=found.bounds)
        assert found.proof is not None
        if found.proof.doubt in (Doubt.TIME, Doubt.FOLDS):
            warnings.warn(self._describe_timeout(found.proof), ConvergenceWarning, stacklevel=4)
        elif found.proof.doubt in _WARNINGS:
            warnings.warn(_WARNINGS[found.proof.doubt], ConvergenceWarning, stacklevel=4)
        return found

    @cached_property
    def _capped(self) -> Bounds:
        return self.sizes.capped_bounds(self.problem)

    @cached_property
    def _prover(self) -> Prover:
        """The prover for a choice by criterion. Other questions set their own."""
        lookout = None
        if len(self.problem.terms.columns) > ORDINARY_COLUMNS:
            work = min(ORDINARY_WORK, _WALK_WORK_PER_SECOND * self.options.seconds)
            lookout = Lookout(self._guide, CRITERION_REACH, least_work=work)
        prover = self._new_prover(self._top_size(self._capped), lookout)
        require_size(self.problem, np.array([0, prover.max_size]), self.bounds.min_size)
        if self._are_all_sizes_cheap:
            prover.prove_sizes(0, prover.max_size, self.deadline, needed_size=self.bounds.min_size)
        return prover

    @property
    def _are_all_sizes_cheap(self) -> bool:
        design = self.design
        is_compiled = design.family.is_least_squares and design.squares.reduced.gram is not None
        return is_compiled and self._has_few_terms

    @property
    def _has_few_terms(self) -> bool:
        terms = self.problem.terms
        return len(terms) <= FEW_TERMS and len(terms.columns) <= FEW_COLUMNS

    def _load_kernels(self) -> None:
        design = self.design
        is_canonical = not design.family.is_least_squares and design.loss.canonical is not None
        if is_canonical:
            _load_glm()
        if not is_canonical or len(design.terms) > FEW_TERMS:  # which parabolas then need
            # A long limit can spare the second that the walks take.
            _load_least_squares(with_walk=self.options.seconds < 10)

    def _new_prover(self, max_size: int, lookout: Lookout | None = None) -> Prover:
        effort = self.options.effort._replace(lookout=lookout)
        return Prover(self.design, max_size, self.ranking(self.options.criterion), effort)

    def _walk_likely_sizes(self, prover: Prover, deadline: float) -> None:
        prover.walk_forward(deadline, Lookout(self._guide, 2, least_work=0, n_spare_moves=3))

    def _guide(self) -> Criterion:
        return cautious_criterion(self.options.criterion, self.design, self.sample)

    def _complete_path(self, chosen: Mask, is_given: bool = False) -> bool:
        """Once the choice is proven, see to the other sizes. Return whether that did anything."""
        prover, is_short = self._prover, self._has_few_terms
        is_least_squares = prover.model.has_updates
        if not is_least_squares:
            prover.fill_sizes(chosen, FEW_TERMS if is_short else _ROWS_PAST_CHOICE, self.deadline)
        if is_short and not is_given and (is_least_squares or prover.work < _CHEAP_CHOICE):
            budget = _SPARE_COMPILED_WORK if is_least_squares else _SPARE_WORK
            prover.prove_sizes(
                self.bounds.min_size, prover.max_size, self.deadline, max_work=budget
            )
        return is_short or not is_least_squares

    def _top_size(self, bounds: Bounds) -> int:
        return max(int(min(bounds.max_size, bounds.max_coefs)), self.problem.terms.n_forced)

    def _path(self, winner: Winner | None = None, size: int | None = None) -> Path:
        """Refit the best models. A proof for that winner or size stands only if its refit does."""
        fits, proven, lower_bounds, misled = self._prover.result(winner)
        if len(misled) and (size if winner is None else winner.size) in misled.tolist():
            self._note(Proof(doubt=Doubt.NEAR_DEPENDENCE))
        return Path(fits, proven, lower_bounds)

    def _answer(self, criterion: Criterion, bounds: Bounds, winner: Winner | None) -> Found:
        path = self._path(winner)
        return Found(
            path, best_row(self.problem, path.fits, criterion, bounds), bounds, self._proof
        )

    def _note(self, proof: Proof) -> None:
        if proof.gap > self._proof.gap or self._proof.doubt is None:
            self._proof = proof

    def _describe_timeout(self, proof: Proof) -> str:
        detail = f"The optimality gap is {proof.gap:.2%}."
        if proof.doubt == Doubt.FOLDS:
            detail = "Some folds were skipped, or scored on unproven models."
        limit, cure = self.options.time_limit, "Raise time_limit"
        reason = f"at time_limit={limit}"
        if limit == "auto":
            cure = "Give time_limit a number of seconds"
            reason = "once a proof was out of reach, or a minute was up"
        is_wide = self.design.squares.is_saturated
        return (
            f"The exact search stopped {reason}, with the best models found but no proof. {detail} "
            + "With so many columns a ridge, such as ridge=0.1, often allows one. " * is_wide
            + f"{cure}, lower max_features, or use StepwiseSelector or LassoRefit."
        )


def check_time_limit(time_limit: Any) -> None:
    is_auto = isinstance(time_limit, str) and time_limit == "auto"
    if not (is_auto or time_limit is None or (is_number(time_limit) and time_limit > 0)):
        raise ValueError(
            f"time_limit must be 'auto', a positive number of seconds, or None; got {time_limit!r}."
        )


def _search_fold(bounds: Bounds, options: ExactOptions, fold: Fold, deadline: float) -> Candidates:
    assert isinstance(fold.problem, Design)
    search = ExactSearch(fold.problem, Sizes(), options, deadline)
    return search.candidates(bounds, _MOST_FOR_A_FOLD * options.seconds)


def toy_design(**options: Any) -> Design:
    """Return a small problem, to compile kernels on."""
    table = np.random.default_rng(0).random((8, 3))
    return read_design(table[:, 1:], table[:, 0], None, ModelOptions(**options))[0]


@cache
def _load_glm() -> None:
    Prover(toy_design(family="gamma"), 2, None, Effort()).prove_sizes(0, 2, np.inf)


@cache
def _load_least_squares(*, with_walk: bool) -> None:
    prover = Prover(toy_design(), 2, None, Effort())
    prover.prove_sizes(0, 2, np.inf)
    if with_walk:
        prover.warm_start(2, np.inf)
        Prover(toy_design(feature_groups=[0, 0]), 1, None, Effort()).warm_start(1, np.inf)
