"""A problem with the means to cross-validate models of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data._dask import is_lazy
from .._data._reduction import choose_shift
from .._data._scaling import Products
from .._data._tables import take
from .._lazy import cached_property
from .._problem._design import Design, LeastSquaresDesign, Problem
from .._typing import Floats, Ints
from ._fold import Fold, LeastSquaresFold, LinearFold, Raw
from ._scorer import Scorer
from ._splitter import Split, Splitter
from ._triangles import Triangles


@dataclass
class Validation:
    problem: Problem
    raw: Raw
    splitter: Splitter
    scorer: Scorer
    rows: Ints | None = None  # those to split, if not all
    # The splits with the cross-products of each one's test rows, if those have been shared out.
    shared: list[tuple[Split, Floats]] | None = None

    @classmethod
    def within(cls, fold: Fold, splitter: Splitter, scorer: Scorer) -> "Validation":
        """Return the validation of a fold's training rows, given those of the original table."""
        if fold.origin is not None:
            splitter, scorer = splitter.on_rows(*fold.origin), scorer.on_rows(fold.origin[0])
            scorer = replace(scorer, stand_ins=fold.scorer.stand_ins)
        return cls(fold.problem, fold.raw, splitter, scorer, fold.train)

    @property
    def design(self) -> Design:
        assert isinstance(self.problem, Design)
        return self.problem

    @cached_property
    def splits(self) -> list[Split]:
        if self.shared is not None:
            return [split for split, _ in self.shared]
        problem, (X, y), rows = self.problem, self.raw, self.rows
        if is_lazy(problem.X):
            X, y = np.empty((problem.n_rows, 0)), None
        parts = X, y, self._strata(), problem.weights.values
        if rows is None:
            return self.splitter.split(*parts)
        splitter = self.splitter.on_rows(rows, problem.n_rows)
        splits = splitter.split(*(take(part, rows) for part in parts))
        return [(rows[train], rows[test]) for train, test in splits]

    def folds(self) -> list[Fold]:
        if self.shared is None:
            return [self.fold(*split) for split in self.splits]
        whole = self.problem
        assert isinstance(whole, LeastSquaresDesign)
        return [
            LeastSquaresFold(whole, self.raw, self.scorer, *split, held_out=block, number=i)
            for i, (split, block) in enumerate(self.shared)
        ]

    def fold(self, train: Ints, test: Ints) -> Fold:
        kind: type[Fold] = Fold
        if isinstance(self.problem, Design):
            kind = LeastSquaresFold if isinstance(self.problem, LeastSquaresDesign) else LinearFold
        return kind(self.problem, self.raw, self.scorer, train, test)

    def sharing_products(self) -> "Validation":
        """Return a twin that reduces each row only once, if the folds partition the rows."""
        design = self.problem
        if self.shared or not (
            isinstance(design, LeastSquaresDesign) and self._is_worth_sharing(design)
        ):
            return self
        shift = choose_shift(design.rows, design.fit_intercept)
        blocks = [design.on_rows(test).rows.cross_products(shift) for _, test in self.splits]
        products = Products(sum(blocks[1:], blocks[0]), shift)
        if 4 * len(blocks) * len(shift) < design.n_rows:  # else their stack is as tall as X
            triangles = Triangles(design, [test for _, test in self.splits])
            products = products._replace(triangle=triangles.without)
        whole = replace(design, products=products)
        return replace(self, problem=whole, shared=list(zip(self.splits, blocks, strict=True)))

    def _strata(self) -> np.ndarray | None:
        problem = self.problem
        if isinstance(problem, Design):
            return problem.family.strata(problem.y)
        return problem.y if self.splitter.is_classifier and problem.y.ndim == 1 else None

    def _is_worth_sharing(self, design: Design) -> bool:
        splits, n_columns = self.splits, len(design.terms.columns)
        if design.rows.is_wide or len(splits) * n_columns > 8 * design.n_rows:
            return False
        if min(len(train) for train, _ in splits) <= n_columns + 1:
            return False

        def is_partition(parts: Any) -> bool:
            counts = np.bincount(np.concatenate(parts), minlength=design.n_rows)
            return bool((counts[design.counted] == 1).all())

        return is_partition([test for _, test in splits]) and all(map(is_partition, splits))
