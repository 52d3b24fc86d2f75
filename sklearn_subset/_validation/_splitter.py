"""Turning `cv` into lists of rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import indexable

from .._checks import check_integer, is_number
from .._data._tables import count_rows, take
from .._typing import Floats, Ints, Table

Split = tuple[Ints, Ints]
_DEFAULT_FOLDS = 5


def check_splits(cv: Any) -> None:
    if is_number(cv) or isinstance(cv, str | bool):
        check_integer("cv", cv, 2)


def listed_if_fixed(cv: Any) -> Any:
    """List splits that name their rows, since a generator can be neither reused nor pickled."""
    if isinstance(cv, PredefinedSplit):
        return list(cv.split())
    return list(cv) if isinstance(cv, Iterable) and not hasattr(cv, "split") else cv


def restrict(cv: Any, rows: Ints, n_rows: int) -> Any:
    """Return `cv` for a table of only some of the rows. Listed splits follow their rows."""
    if not isinstance(cv, list):
        return cv
    place = np.full(n_rows, -1)
    place[rows] = np.arange(len(rows))
    splits = [(place[np.asarray(train)], place[np.asarray(test)]) for train, test in cv]
    return [(train[train >= 0], test[test >= 0]) for train, test in splits]


@dataclass(frozen=True)
class Splitter:
    cv: Any
    params: Mapping[str, Any]  # by row, such as groups
    is_classifier: bool

    @property
    def n_repeats(self) -> int:
        return getattr(self.cv, "n_repeats", 1)

    def on_rows(self, rows: Ints, n_rows: int) -> "Splitter":
        params = {name: take(values, rows) for name, values in self.params.items()}
        return replace(self, cv=restrict(self.cv, rows, n_rows), params=params)

    def split(
        self, X: Table, y: Any, strata: np.ndarray | None, weight: Floats | None
    ) -> list[Split]:
        """List the splits, without those that have no rows to fit on or to score."""
        rows = np.arange(count_rows(X))
        if self.cv is None:
            splits = self._shuffle(rows if weight is None else rows[weight > 0], strata)
        else:
            X, y = indexable(X, y)
            splitter = check_cv(self.cv, y, classifier=self.is_classifier)
            splits = [
                (rows[train], rows[test]) for train, test in splitter.split(X, y, **self.params)
            ]
        splits = [
            (train, test)
            for train, test in splits
            if len(train) and len(test) and (weight is None or weight[test].any())
        ]
        if not splits:
            raise ValueError(
                "cv gave no splits with rows to fit and rows to score. A generator is used up by "
                "one fit: pass a splitter or a list of splits instead."
            )
        return splits

    def _shuffle(self, rows: Ints, strata: np.ndarray | None) -> list[Split]:
        """Make the default folds, which do not depend on how the table happens to be sorted."""
        strata, groups = take(strata, rows), take(self.params.get("groups"), rows)
        if groups is None:
            kind = KFold if strata is None else StratifiedKFold
            n_units = (
                len(rows) if strata is None else np.unique(strata, return_counts=True)[1].max()
            )
        else:
            kind = GroupKFold if strata is None else StratifiedGroupKFold
            n_units = len(np.unique(groups))
        if n_units < 2:
            what = (
                "groups" if groups is not None else "rows" if strata is None else "rows of a class"
            )
            raise ValueError(
                f"Cross-validation needs two or more {what}; got n_samples={len(rows)}."
            )
        folds = kind(min(_DEFAULT_FOLDS, n_units), shuffle=True, random_state=0)
        return [(rows[train], rows[test]) for train, test in folds.split(rows, strata, groups)]
