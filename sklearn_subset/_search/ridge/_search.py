"""Best subset selection with a ridge, or with a list of them to tune."""

import math
import time
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..._criteria._sample import Sample
from ..._data._dask import is_lazy
from ..._lazy import cached_property
from ..._models import make_model
from ..._models._fits import Fits
from ..._models._model import Model
from ..._problem._design import Design
from ..._typing import Floats, Mask
from ..._validation._fold import Fold
from .._bounds import Bounds, Sizes
from .._dispersion import measure
from .._search import SIZE, Candidates, Found, Plan, Search, Settings
from ..exact._effort import Effort
from ..exact._explorer import FEW_TERMS
from ..exact._kernel_run import MAX_KERNEL_COLUMNS
from ..exact._prover import Prover
from ..exact._search import ExactOptions, ExactSearch, toy_design
from ..stepwise._lookout import Lookout
from ._diagonal import residual_squares, with_ridge
from ._prover import RidgeProver
from ._whitened import Whitened
from ._working_set import WorkingSet

# The least-squares kernel is the quicker up to so many columns: with few rows, and with many.
_KERNEL_COLUMNS = 200, 1000
_FEW_SUBSETS = 2e8  # it lists so many within a second, however weak the ridge
# A fold is of no use without the likely sizes. For those it may take this share of the limit from
# later folds.
_OVERTIME = 0.3


def takes_working_set(design: Design) -> bool:
    """Whether it needs one. If not, the ridge goes on the least-squares kernel's diagonal."""
    if not design.family.is_least_squares:
        return True
    n_columns = len(design.terms.columns)
    size = int(min(design.n_moves, n_columns // 2))
    if n_columns <= MAX_KERNEL_COLUMNS and math.comb(n_columns, size) < _FEW_SUBSETS:
        return False
    return not is_lazy(design.X) and n_columns > _KERNEL_COLUMNS[len(design.rows) > 2 * n_columns]


def working_set_for(design: Design) -> WorkingSet | None:
    if not takes_working_set(design):
        return None
    if not design.family.is_least_squares and design.loss.canonical is None:
        raise ValueError(
            "ridge is for least squares, two classes, and the Poisson and Gamma families; this "
            f"model is {design.family.name}. LassoRefit has a ridge for every family: l1_ratio."
        )
    return WorkingSet(Whitened(design))


def _needs_reduction(design: Design, options: ExactOptions, *, is_fold: bool) -> bool:
    """Whether to find the rank, and what the full model leaves, which can outlast the search."""
    if is_fold and design.terms.are_columns:  # then no criterion ranks the models of a size
        return False
    if options.criterion == "cp":
        return True
    if design.family.is_least_squares or design.rows.is_wide:
        return False
    return design.loss.may_be_overdispersed or len(design.terms.columns) <= _KERNEL_COLUMNS[0]


class RidgeSearch(ExactSearch):
    """The exact search for one ridge. The deviances of its path are the penalised ones."""

    def __init__(
        self,
        design: Design,
        sizes: Sizes,
        options: ExactOptions,
        ridge: float,
        working: WorkingSet | None,
        deadline: float | None = None,
        *,
        is_fold: bool = False,
    ) -> None:
        self.ridge, self._working, self._whole = ridge, working, design
        if working is not None and not _needs_reduction(design, options, is_fold=is_fold):
            design = working.whitened.unreduced
        super().__init__(design, sizes, options, deadline)

    @cached_property
    def model(self) -> Model:
        """The model without a ridge."""
        return make_model(self._whole)

    @cached_property
    def sample(self) -> Sample:
        return measure(self.design) if self.design is self._whole else Sample.of(self.design)

    def plan(self) -> Plan:
        bounds = self.sizes._replace(n_features_to_select=None).capped_bounds(self.problem)
        return _plan(self, bounds, np.array([self.ridge]))

    def conclude(self, found: Found) -> Found:
        found = super().conclude(found)
        path = replace(found.path, plain_deviance=self._plain_deviance(found.path.fits))
        return found._replace(path=path, setting={"ridge": self.ridge})

    @property
    def _are_all_sizes_cheap(self) -> bool:
        is_compiled = self._working is None and self._augmented.squares.reduced.gram is not None
        return is_compiled and len(self.design.terms) <= FEW_TERMS

    @cached_property
    def _augmented(self) -> Design:
        return with_ridge(self.design, self.ridge)

    def _load_kernels(self) -> None:
        if self._working is None:
            super()._load_kernels()
        else:
            _load_perspective()

    def _new_prover(self, max_size: int, lookout: Lookout | None = None) -> Any:
        ranking = self.ranking(self.options.criterion)
        effort = self.options.effort._replace(lookout=lookout)
        if self._working is None:
            return Prover(self._augmented, max_size, ranking, effort)
        return RidgeProver(self.design, self._working, self.ridge, max_size, ranking, effort)

    def _walk_likely_sizes(self, prover: Prover | RidgeProver, deadline: float) -> None:
        if isinstance(prover, RidgeProver):
            prover.walk_past_choice(self._guide(), deadline)
        else:
            super()._walk_likely_sizes(prover, deadline)

    def _complete_path(self, chosen: Mask, is_given: bool = False) -> bool:
        return self._working is None and super()._complete_path(chosen, is_given)

    def _plain_deviance(self, fits: Fits) -> Floats:
        if isinstance(self._prover, RidgeProver):
            return self._prover.plain_deviance(fits.models)
        return residual_squares(self.design, fits.coefs)


class TunedRidgeSearch(Search):
    """Its candidates are each size with each ridge."""

    def __init__(self, design: Design, sizes: Sizes, options: ExactOptions, ridges: Floats) -> None:
        self._options, self._ridges, self._design = options, ridges, design
        self._working = working_set_for(design) if ridges[0] else None
        self._chosen = self._search_for(ridges[0], sizes, None)
        super().__init__(self._chosen.design, sizes)

    @property
    def model(self) -> Model:
        return self._chosen.model

    @property
    def sample(self) -> Sample:
        return self._chosen.sample

    def at(self, settings: Settings, index: int = 0) -> Found:
        ridge = float(settings["ridge"][index])
        self._chosen = self._search_for(ridge, self.sizes, self._chosen.deadline)
        return self._chosen.at(settings, index)

    def conclude(self, found: Found) -> Found:
        found = self._chosen.conclude(found)
        return found._replace(setting=found.setting or {"ridge": 0.0})

    def plan(self) -> Plan:
        bounds = self.bounds
        if self.sizes.n_features_to_select is None:
            bounds = self.sizes.capped_bounds(self.problem)
        return _plan(self._chosen, bounds, self._ridges)

    def _search_for(self, ridge: float, sizes: Sizes, deadline: float | None) -> ExactSearch:
        return search_for(self._design, sizes, self._options, ridge, self._working, deadline)


def search_for(
    design: Design,
    sizes: Sizes,
    options: ExactOptions,
    ridge: float,
    working: WorkingSet | None,
    deadline: float | None = None,
    *,
    is_fold: bool = False,
) -> ExactSearch:
    if not ridge:
        return ExactSearch(design, sizes, options, deadline)
    return RidgeSearch(design, sizes, options, float(ridge), working, deadline, is_fold=is_fold)


@cache
def _load_perspective() -> None:
    design = toy_design()
    RidgeProver(design, WorkingSet(Whitened(design)), 1.0, 1, None, Effort()).prove_sizes(
        1, 1, np.inf
    )


def _plan(search: ExactSearch, bounds: Bounds, ridges: Floats) -> Plan:
    options = search.options._replace(n_jobs=1, verbose=0)
    in_fold = partial(_search_fold, bounds, options, ridges)
    return Plan(in_fold, search.design.family.is_least_squares, search.deadline)


def _search_fold(
    bounds: Bounds,
    options: ExactOptions,
    ridges: Floats,
    fold: Fold,
    deadline: float,
) -> Candidates:
    """Go from the largest ridge, which is the easiest, and hand its working set to the next."""
    design, parts = fold.problem, []
    assert isinstance(design, Design)
    working = working_set_for(design) if ridges[0] else None
    if working is not None:  # so that scoring does not copy the rows to reduce them
        fold.problem = working.whitened.unreduced
    for i, ridge in enumerate(ridges):
        share = time.time() + (deadline - time.time()) / (len(ridges) - i)
        search = search_for(design, Sizes(), options, ridge, working, share, is_fold=True)
        parts.append(search.candidates(bounds, _OVERTIME * options.seconds / len(ridges)))
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([part.keys for part in parts])
    places = np.arange(len(ridges)).repeat([len(part.keys) for part in parts])
    keys = sizes * len(ridges) + places
    order, fits = keys.argsort(), Fits.stacked([part.subsets for part in parts])  # type: ignore[misc]
    settings = {SIZE: sizes[order], "ridge": ridges[places[order]]}
    return Candidates(
        fits.take(order), keys[order], settings, all(part.is_finished for part in parts)
    )
