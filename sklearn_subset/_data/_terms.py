"""Terms, the units that enter and leave a model, and the constraints on them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from .._checks import is_integer
from .._lazy import cached_property
from .._storage import storable
from .._typing import Ints, Mask
from ._layout import Names


@dataclass
class Lookup:
    """Finds the effects that a parameter refers to, by name, group label or position."""

    names: Names
    groups: list[str] | None = None
    are_groups_named: bool = False
    respell: Callable[[str], str] = str  # makes two spellings of a name alike

    @classmethod
    def with_groups(cls, names: Names, groups: Any) -> "Lookup":
        if groups is None:
            return cls(names)
        if isinstance(groups, Mapping) or np.ndim(groups) != 1 or len(groups) != names.count:
            raise ValueError(
                f"feature_groups must list one label for each of the {names.count} columns."
            )
        labels = [str(label) for label in groups]
        if {"None", "nan"} & set(labels):
            raise ValueError("feature_groups has a missing label. Give each column a label.")
        return cls(names, labels, all(isinstance(label, str) for label in groups))

    def find(self, parameter: str, entries: Any) -> list[int]:
        return [found for entry in listed(entries) for found in self._find_one(parameter, entry)]

    def has(self, entry: Any) -> bool:
        return isinstance(entry, str) and self.respell(entry) in self._by_name

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        by_name: dict[str, list[int]] = {}
        for effect, label in enumerate(self.groups or ()):
            by_name.setdefault(label, []).append(effect)
        return by_name | {self.respell(name): [j] for j, name in enumerate(self.names.array())}

    def _find_one(self, parameter: str, entry: Any) -> list[int]:
        count = self.names.count
        if is_integer(entry) and -count <= entry < count:
            return [int(entry) % count]
        if self.has(entry):
            return self._by_name[self.respell(entry)]
        raise ValueError(
            f"{parameter} has the entry {entry!r}, which is neither the name of a column or a "
            f"term, nor a position below {count}."
        )


def listed(entries: Any) -> list[Any]:
    if entries is None:
        return []
    return (
        [entries] if isinstance(entries, str) or not isinstance(entries, Iterable) else [*entries]
    )


@storable
@dataclass(frozen=True)
class TermNames:
    """Names terms by their group's label, or by their one effect if that says more."""

    effects: Names
    term_of_effect: Ints  # -1 for an effect that is no candidate
    labels: dict[int, str]  # of the terms that are groups
    are_known: bool = True  # false if the labels were not stored, and only list the members

    def __call__(self, terms: Iterable[int]) -> list[str]:
        labels, effects, member = self.labels, self.effects, self._member
        return [labels.get(term) or effects[member[term + 1]] for term in terms]

    @cached_property
    def _member(self) -> list[int]:
        member = np.empty(self.term_of_effect.max() + 2, dtype=np.int64)
        member[self.term_of_effect + 1] = np.arange(self.effects.count)
        return member.tolist()


@dataclass
class Terms:
    """The candidate terms, in the order of their first effect.

    A search numbers the coded columns so that term `t` owns `starts[t]:starts[t + 1]`. A model is
    a mask over the terms.
    """

    lookup: Lookup
    names: TermNames
    columns: Ints  # the position in the coded X of each of the search's columns
    term_of_column: Ints
    # children[i] may be in a model only with parents[i]. Indirect pairs are listed too.
    children: Ints
    parents: Ints
    forced: Mask

    def __post_init__(self) -> None:
        self.widths = np.bincount(self.term_of_column, minlength=len(self))
        self.are_columns = len(self.columns) == len(self)  # no term is without a column
        self.have_hierarchy = len(self.children) > 0
        self.are_plain = self.are_columns and not self.have_hierarchy
        self.n_forced = int(np.count_nonzero(self.forced))

    def __len__(self) -> int:
        return len(self.forced)

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, self.widths.cumsum())

    def span(self, term: int | np.integer) -> slice:
        return slice(self.starts[term], self.starts[term + 1])

    def effects_of(self, models: Mask) -> Mask:
        return effects_of(models, self.names.term_of_effect)

    def owning(self, columns: Mask | Ints) -> Mask:
        """Mark the terms that own any of the search's `columns`."""
        return self.only(self.term_of_column[columns])

    def only(self, terms: Any) -> Mask:
        model = np.zeros(len(self), dtype=bool)
        model[terms] = True
        return model

    def narrowed(self, model: Mask) -> "Terms":
        """Return only a model's terms, renumbered, to fit or search. Their names do not follow."""
        is_kept, number = model[self.term_of_column], model.cumsum() - 1
        is_inside = model[self.children] & model[self.parents]
        columns = self.columns[is_kept], number[self.term_of_column[is_kept]]
        pairs = number[self.children[is_inside]], number[self.parents[is_inside]]
        return Terms(self.lookup, self.names, *columns, *pairs, self.forced[model])

    def named(self, parameter: str, entries: Any) -> Mask:
        effects = self.lookup.find(parameter, entries)
        for effect in effects:
            if self.names.term_of_effect[effect] < 0:
                raise ValueError(
                    f"{parameter} has {self.lookup.names[effect]!r}, which is no candidate: it or "
                    "a parent of it is in exclude, or it is the offset."
                )
        return self.only(self.names.term_of_effect[effects])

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
        held = self.forced | self.needed_by(model) if self.have_hierarchy else self.forced
        return model & ~held


def effects_of(models: Mask, term_of_effect: Ints) -> Mask:
    return models[..., term_of_effect] & (term_of_effect >= 0)


def read_hierarchy(lookup: Lookup, *hierarchies: Any) -> Ints:
    """Return every (child, ancestor) pair of effects that follows from some hierarchies."""
    pairs = []
    for hierarchy in hierarchies:
        if not (hierarchy is None or isinstance(hierarchy, Mapping)):
            raise ValueError(
                f"hierarchy must be a dict from a feature to those it needs; got {hierarchy!r}."
            )
        for key, entries in (hierarchy or {}).items():
            parents = lookup.find("hierarchy", entries)
            pairs += [
                (child, parent) for child in lookup.find("hierarchy", key) for parent in parents
            ]
    return _close(pairs, lookup.names.__getitem__)


def find_candidates(n_effects: int, barred: list[int], pairs: Ints) -> Mask:
    """Mark the effects that are neither barred nor need one that is."""
    is_candidate = np.ones(n_effects, dtype=bool)
    if not barred:
        return is_candidate
    is_candidate[barred] = False
    is_candidate[pairs[~is_candidate[pairs[:, 1]], 0]] = False
    if not is_candidate.any():
        raise ValueError("exclude and offset leave no column of X to choose from.")
    return is_candidate


def build_terms(
    lookup: Lookup, is_candidate: Mask, pairs: Ints, effect_of_column: Ints, include: Any
) -> Terms:
    """Group the candidate effects into terms."""
    n_terms = len(is_candidate)
    if not lookup.groups and np.count_nonzero(is_candidate) == n_terms:  # each effect is a term
        names = TermNames(lookup.names, np.arange(n_terms), {})
        columns, owners = np.arange(len(effect_of_column)), effect_of_column
    else:
        names = _group(lookup, is_candidate)
        n_terms, owners = names.term_of_effect.max() + 1, names.term_of_effect[effect_of_column]
        columns = owners.argsort(kind="stable")[np.count_nonzero(owners < 0) :]
    if len(pairs):
        pairs = names.term_of_effect[pairs[is_candidate[pairs[:, 0]]]]
        pairs = _close(pairs[pairs[:, 0] != pairs[:, 1]], lambda term: names([term])[0])

    def terms_forcing(forced: Mask) -> Terms:
        return Terms(lookup, names, columns, owners[columns], pairs[:, 0], pairs[:, 1], forced)

    terms = terms_forcing(np.zeros(n_terms, dtype=bool))
    if include is None:
        return terms
    return terms_forcing(terms.with_parents(terms.named("include", include)))


def _group(lookup: Lookup, is_candidate: Mask) -> TermNames:
    term_of_effect = np.where(is_candidate, is_candidate.cumsum() - 1, -1)
    if not lookup.groups:
        return TermNames(lookup.names, term_of_effect, {})
    numbers: dict[str, int] = {}
    for effect in np.flatnonzero(is_candidate):
        term_of_effect[effect] = numbers.setdefault(lookup.groups[effect], len(numbers))
    counts = np.bincount(term_of_effect[is_candidate])
    least = 1 if lookup.are_groups_named else 2
    labels = {term: label for label, term in numbers.items() if counts[term] >= least}
    return TermNames(lookup.names, term_of_effect, labels)


def _close(pairs: Any, name_of: Callable[[int], str]) -> Ints:
    """Return every (child, ancestor) pair that follows from the (child, parent) pairs."""
    if not len(pairs):
        return np.empty((0, 2), dtype=np.int64)
    parents: dict[int, set[int]] = {}
    for child, parent in pairs:
        parents.setdefault(int(child), set()).add(int(parent))
    ancestors: dict[int, set[int]] = {}
    try:
        for node in TopologicalSorter(parents).static_order():
            direct = parents.get(node, set())
            ancestors[node] = direct.union(*(ancestors[parent] for parent in direct))
    except CycleError as error:
        cycle = " -> ".join(map(name_of, error.args[1]))
        raise ValueError(f"hierarchy has a cycle: {cycle}.") from None
    closed = [(child, parent) for child, found in ancestors.items() for parent in sorted(found)]
    return np.array(closed, dtype=np.int64).reshape(-1, 2)
