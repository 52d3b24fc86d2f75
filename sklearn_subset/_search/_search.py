"""What a choice may ask of a search, and what it gets back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from .._criteria._criterion import Criterion
from .._criteria._sample import Sample
from .._lazy import cached_property
from .._models import make_model
from .._models._fits import Fits, LassoFits, Subsets
from .._models._model import Model
from .._problem._design import Design, Problem
from .._typing import Floats, Ints, Mask
from .._validation._fold import Fold
from ._bounds import Bounds, Sizes, require_size
from ._dispersion import cautious_criterion, measure

SIZE = "n_features_to_select"
# A table of tuning parameters, by name: the size, or the lasso's alpha and gamma.
Settings = dict[str, np.ndarray]


class Doubt(Enum):
    """Why an exact search has no proof."""

    TIME = "time"
    FOLDS = "folds"  # a fold's search was cut short
    CAP = "cap"  # the choice is the largest model that was compared
    UNCERTIFIED = "uncertified"  # a fit that might have won did not converge
    NEAR_DEPENDENCE = "near dependence"  # a model might win that is too ill-conditioned to fit
    PADDING = "padding"  # a model would win by holding terms that add nothing


class Proof(NamedTuple):
    gap: float = 0.0
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Path:
    """Models by row, with whatever else their search knows of each."""

    subsets: Subsets
    proven: Mask | None = None
    lower_bounds: Floats | None = None
    lasso: LassoFits | None = None
    plain_deviance: Floats | None = None  # if that of the fits has a ridge in it
    scores: Floats | None = None  # cross-validated, if they judged a walk

    @property
    def fits(self) -> Fits:
        """What a criterion judges."""
        fits = self.subsets if self.lasso is None else self.lasso.refits
        assert isinstance(fits, Fits)
        return fits


class Found(NamedTuple):
    """A path, and the row of it that answers some question."""

    path: Path
    row: int
    bounds: Bounds
    proof: Proof | None = None
    setting: dict[str, float] | None = None  # any tuning parameters besides the size
    list_steps: Callable[[], np.recarray] | None = None  # of a walk

    @property
    def model(self) -> Mask:
        return self.path.subsets.models[self.row]


class Candidates(NamedTuple):
    """The models that one fold's search offers. A key means the same candidate in every fold."""

    subsets: Subsets
    keys: Ints  # rising, from the simplest
    settings: Settings  # where folds differ, the largest value gives the candidate in all
    is_finished: bool = True


class Stage(NamedTuple):
    """What makes a plan only the start of a path, which cross-validation may find long enough.

    The candidates' first setting must run along the path. Any others tell its strands apart.
    """

    deeper: "Callable[[], Plan]"  # the next plan, which starts the path again and goes further
    watch: Callable[[Ints], Ints] | None = None  # like `narrow`: the keys whose scores must fall


class Plan(NamedTuple):
    """What to run in each fold."""

    search: Callable[[Fold, float], Candidates]  # also takes a deadline
    releases_gil: bool
    deadline: float = math.inf
    narrow: Callable[[Ints], Ints] | None = None  # the keys that every fold has, to those wanted
    stage: Stage | None = None


class Search(ABC):
    """One problem's search. It keeps what it learns, so later questions are cheap."""

    def __init__(self, problem: Problem, sizes: Sizes) -> None:
        self.problem, self.sizes = problem, sizes
        self.bounds = sizes.bounds(problem)

    @abstractmethod
    def at(self, settings: Settings, index: int = 0) -> Found:
        """Find the model for one row of a table of settings."""

    @abstractmethod
    def plan(self) -> Plan:
        """Say how to get every candidate from a fold."""

    def first_plan(self) -> Plan:
        """Say where a choice by cross-validation starts: with a stage, if the path is dear."""
        return self.plan()

    def best_by(self, criterion: Criterion, bounds: Bounds) -> Found:
        """Find the best model by a criterion, within bounds that are no wider than the search's."""
        raise NotImplementedError

    def peek(self, criterion: Criterion, bounds: Bounds) -> Found:
        """Find a good model by a criterion, more cheaply than `best_by` if that is possible."""
        return self.best_by(criterion, bounds)

    def judged(self) -> Found:
        """Find the model that the search's own test of its moves leads to."""
        raise NotImplementedError

    def conclude(self, found: Found) -> Found:
        """Put the chosen model's path into its final form."""
        return found

    @property
    def design(self) -> Design:
        assert isinstance(self.problem, Design)
        return self.problem

    @cached_property
    def model(self) -> Model:
        return make_model(self.design)

    @cached_property
    def sample(self) -> Sample:
        return measure(self.design)

    def ranking(self, criterion: str | float) -> Criterion | None:
        """Return what ranks the models of one size, or None if their deviance does."""
        if self.problem.terms.are_columns or criterion == 0:
            return None
        return cautious_criterion(criterion, self.design, self.sample)


def best_row(problem: Problem, fits: Fits, criterion: Criterion, bounds: Bounds) -> int:
    sizes, least = fits.sizes, min(fits.sizes.tolist())
    require_size(problem, sizes, min(max(bounds.min_size, least), bounds.max_size))
    allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size)
    if bounds.max_coefs < math.inf:
        allowed &= fits.n_coefs <= max(bounds.max_coefs, fits.n_coefs[allowed].min())
    return criterion.best(fits.deviance, fits.n_coefs, sizes, allowed)


def by_size(subsets: Subsets, bounds: Bounds, *, is_finished: bool = True) -> Candidates:
    """Key the models of a path by their size."""
    sizes, rows = np.unique(subsets.sizes, return_index=True)
    is_allowed = (sizes >= bounds.min_size) & (sizes <= bounds.max_size)
    sizes = sizes[is_allowed]
    return Candidates(subsets.take(rows[is_allowed]), sizes, {SIZE: sizes}, is_finished)
