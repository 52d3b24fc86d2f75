"""Terms, the units that enter and leave a model, and the constraints on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from .._checks import check_flag, check_integer, is_integer
from .._typing import Ints, Mask
from ._tables import Layout


class Features:
    """Looks up the features that a parameter refers to, by name, group label or position."""

    def __init__(self, n_features: int, names: list[str] | None, groups: Any = None) -> None:
        self.layout = Layout(n_features, names, {})
        self.groups, self.are_groups_named = None, False
        self._by_name: dict[str, list[int]] = {}
        if groups is not None:
            if isinstance(groups, Mapping) or np.ndim(groups) != 1 or len(groups) != n_features:
                raise ValueError(
                    f"feature_groups must list one label for each of the {n_features} columns."
                )
            self.groups = [str(label) for label in groups]
            self.are_groups_named = all(isinstance(label, str) for label in groups)
            if {"None", "nan"} & set(self.groups):
                raise ValueError("feature_groups has a missing label. Give each column a label.")

    def find(self, parameter: str, entries: Any) -> list[int]:
        if entries is None:
            return []
        if isinstance(entries, str) or not isinstance(entries, Iterable):
            entries = [entries]
        return [feature for entry in entries for feature in self._find_one(parameter, entry)]

    def _find_one(self, parameter: str, entry: Any) -> list[int]:
        n_features = self.layout.n_features
        if is_integer(entry) and -n_features <= entry < n_features:
            return [int(entry) % n_features]
        if isinstance(entry, str):
            if not self._by_name:
                for feature, label in enumerate(self.groups or ()):
                    self._by_name.setdefault(label, []).append(feature)
                self._by_name |= {name: [j] for j, name in enumerate(self.layout.feature_names())}
            if entry in self._by_name:
                return self._by_name[entry]
        raise ValueError(
            f"{parameter} has the entry {entry!r}, which is neither a column's name nor a "
            f"position below {n_features}."
        )


@dataclass
class Terms:
    """The candidate terms, in the order of their first feature.

    A search numbers the coded columns so that term `t` owns `starts[t]:starts[t + 1]`. A model is
    a mask over the terms.
    """

    features: Features
    term_of_feature: Ints  # -1 for a feature that is no candidate
    columns: Ints  # the position in the coded X of each of the search's columns
    term_of_column: Ints
    # children[i] may be in a model only with parents[i]. Indirect pairs are listed too.
    children: Ints
    parents: Ints
    forced: Mask

    def __post_init__(self) -> None:
        self.widths = np.bincount(self.term_of_column, minlength=len(self))
        self.starts = np.concatenate([[0], self.widths.cumsum()])
        self.are_columns = bool((self.widths == 1).all())
        self.have_hierarchy = len(self.children) > 0
        self.are_plain = self.are_columns and not self.have_hierarchy
        self.n_forced = int(np.count_nonzero(self.forced))

    def __len__(self) -> int:
        return len(self.forced)

    def span(self, term: int | np.integer) -> slice:
        return slice(self.starts[term], self.starts[term + 1])

    def names(self, terms: Ints) -> list[str]:
        """Name terms by their group's label, or by their column if that says more."""
        owners, groups = self.term_of_feature + 1, self.features.groups
        counts, member = np.bincount(owners), np.empty(len(self) + 1, dtype=np.int64)
        member[owners] = np.arange(len(owners))
        least = 1 if self.features.are_groups_named else 2
        return [
            groups[feature] if groups and count >= least else self.features.layout.name_of(feature)
            for feature, count in zip(member[terms + 1], counts[terms + 1], strict=True)
        ]

    def only(self, terms: Any) -> Mask:
        model = np.zeros(len(self), dtype=bool)
        model[terms] = True
        return model

    def named(self, parameter: str, entries: Any) -> Mask:
        features = self.features.find(parameter, entries)
        for feature in features:
            if self.term_of_feature[feature] < 0:
                raise ValueError(
                    f"{parameter} has {self.features.layout.name_of(feature)!r}, which is no "
                    "candidate: it or a parent of it is in exclude, or it is the offset."
                )
        return self.only(self.term_of_feature[features])

    def with_parents(self, model: Mask) -> Mask:
        return model | self.needed_by(model)

    def with_children(self, model: Mask) -> Mask:
        return model | self.only(self.children[model[self.parents]])

    def needed_by(self, model: Mask) -> Mask:
        return self.only(self.parents[model[self.children]])

    def needs_among(self, terms: Ints) -> Mask:
        """For sorted terms that may repeat, mark which needs which. It is empty if none does."""
        if self.are_plain:
            return np.empty((0, 0), dtype=bool)
        needs = terms[:, None] == terms
        if self.have_hierarchy:
            pairs = self.children * len(self) + self.parents
            needs |= np.isin(terms[:, None] * len(self) + terms, pairs)
        return needs

    def addable(self, model: Mask) -> Mask:
        if not self.have_hierarchy:
            return ~model
        return ~model & ~self.only(self.children[~model[self.parents]])

    def droppable(self, model: Mask) -> Mask:
        return model & ~(
            self.forced | self.needed_by(model) if self.have_hierarchy else self.forced
        )


def build_terms(
    features: Features, layout: Layout, include: Any, barred: list[int], hierarchy: Any
) -> Terms:
    """Group the features into terms, without the `barred` features and their children."""
    is_candidate = np.ones(layout.n_features, dtype=bool)
    is_candidate[barred] = False
    pairs = _read_hierarchy(features, hierarchy)
    is_candidate[pairs[~is_candidate[pairs[:, 1]], 0]] = False

    if not is_candidate.any():
        raise ValueError("exclude and offset leave no column of X to choose from.")

    term_of_feature = np.where(is_candidate, is_candidate.cumsum() - 1, -1)
    if features.groups:
        numbers: dict[str, int] = {}
        for feature in np.flatnonzero(is_candidate):
            term_of_feature[feature] = numbers.setdefault(features.groups[feature], len(numbers))
    owners = term_of_feature[layout.feature_of_column()]
    columns = owners.argsort(kind="stable")[np.count_nonzero(owners < 0) :]
    if len(pairs):
        pairs = term_of_feature[pairs[is_candidate[pairs[:, 0]]]]
        pairs = _close(pairs[pairs[:, 0] != pairs[:, 1]], term_of_feature, layout)

    def terms_forcing(forced: Mask) -> Terms:
        children, parents = pairs.T
        return Terms(features, term_of_feature, columns, owners[columns], children, parents, forced)

    terms = terms_forcing(np.zeros(term_of_feature.max() + 1, dtype=bool))
    if include is None:
        return terms
    return terms_forcing(terms.with_parents(terms.named("include", include)))


def _read_hierarchy(features: Features, hierarchy: Any) -> Ints:
    if hierarchy is None:
        return np.empty((0, 2), dtype=np.int64)
    if not isinstance(hierarchy, Mapping):
        raise ValueError(
            f"hierarchy must be a dict from a feature to those that it needs; got {hierarchy!r}."
        )
    pairs = [
        (child, parent)
        for key, entries in hierarchy.items()
        for child in features.find("hierarchy", key)
        for parent in features.find("hierarchy", entries)
    ]
    return _close(pairs, np.arange(features.layout.n_features), features.layout)


def _close(pairs: Any, node_of_feature: Ints, layout: Layout) -> Ints:
    """Return every (child, ancestor) pair that follows from the (child, parent) pairs."""
    parents: dict[int, set[int]] = {}
    for child, parent in pairs:
        parents.setdefault(int(child), set()).add(int(parent))
    ancestors: dict[int, set[int]] = {}
    try:
        for node in TopologicalSorter(parents).static_order():
            direct = parents.get(node, set())
            ancestors[node] = direct.union(*(ancestors[parent] for parent in direct))
    except CycleError as error:
        names = [layout.name_of(int(np.argmax(node_of_feature == n))) for n in error.args[1]]
        raise ValueError(f"hierarchy has a cycle: {' -> '.join(names)}.") from None
    closed = [(child, parent) for child, found in ancestors.items() for parent in sorted(found)]
    return np.array(closed, dtype=np.int64).reshape(-1, 2)


def polynomial_hierarchy(
    n_features: int, degree: int, *, interaction_only: bool = False
) -> dict[int, list[int]]:
    """Build the `hierarchy` of the columns of ``PolynomialFeatures(include_bias=False)``.

    Each power or product needs the columns that divide it and are one degree lower.

    Parameters
    ----------
    n_features : int
        The number of columns that go into `PolynomialFeatures`.
    degree : int
        Its `degree`.
    interaction_only : bool, default=False
        Its `interaction_only`.

    Returns
    -------
    dict
        From the position of each column of degree 2 or more to the positions of its parents.

    Examples
    --------
    >>> from sklearn_subset import polynomial_hierarchy
    >>> polynomial_hierarchy(2, 2)  # the columns are a, b, a^2, ab, b^2
    {2: [0], 3: [0, 1], 4: [1]}
    """
    check_integer("n_features", n_features, 1)
    check_integer("degree", degree, 1)
    check_flag("interaction_only", interaction_only)
    expansion = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    powers = expansion.fit(np.zeros((1, n_features))).powers_
    products = [tuple(np.arange(n_features).repeat(row)) for row in powers]
    position = {factors: column for column, factors in enumerate(products)}
    return {
        column: sorted({position[factors[:i] + factors[i + 1 :]] for i in range(len(factors))})
        for factors, column in position.items()
        if len(factors) > 1
    }
