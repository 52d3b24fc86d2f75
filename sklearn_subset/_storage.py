"""Pickling that outlives the private modules.

A pickle names only public classes. Private records become dicts of arrays and built-in types, so
their fields are the format: to change one, raise FORMAT and add a step to `_migration.py`.
"""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

from ._migration import TYPE, migrate

FORMAT = 2
_PACKAGE = "sklearn_subset"
_Kind = TypeVar("_Kind", bound=type)
_RECORDS: dict[str, type] = {}
_NAMED: dict[type, Callable[[str], Any]] = {}


def storable(kind: _Kind) -> _Kind:
    """Let a dataclass or a named tuple be part of fitted state."""
    _RECORDS[kind.__name__] = kind
    return kind


def store_by_name(kind: type, look_up: Callable[[str], Any]) -> None:
    """Store each instance of a class as its `name`."""
    _NAMED[kind] = look_up


class Stored:
    """A public class whose pickles carry a format number."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        name = type(self).__name__
        if getattr(sys.modules[_PACKAGE], name, None) is not type(self):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return _blank, (name,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {name: _encode(value) for name, value in vars(self).items()} | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format", 1)
        if version > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, by a later release of "
                f"sklearn_subset; this one reads up to format {FORMAT}. Upgrade it."
            )
        state = migrate(state, version, {kind.__name__ for kind in type(self).__mro__})
        vars(self).update({name: _decode(value) for name, value in state.items()})


def _blank(name: str) -> Any:
    kind = getattr(sys.modules[_PACKAGE], name)
    return kind.__new__(kind)


_blank.__module__ = _PACKAGE  # which exports it, so that this file too may move


def _encode(value: Any) -> Any:
    kind = type(value)
    if _RECORDS.get(kind.__name__) is kind:
        fields = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
        return {TYPE: kind.__name__} | {field: _encode(getattr(value, field)) for field in fields}
    for named in _NAMED:
        if isinstance(value, named):
            return {TYPE: named.__name__, "name": value.name}  # type: ignore[attr-defined]
    if kind is list and value and type(value[0]).__name__ in _RECORDS:
        return list(map(_encode, value))
    return value


def _decode(value: Any) -> Any:
    if type(value) is list and value and type(value[0]) is dict and TYPE in value[0]:
        return list(map(_decode, value))
    if not (type(value) is dict and TYPE in value):
        return value
    fields = {field: _decode(part) for field, part in value.items() if field != TYPE}
    makers: dict[str, Any] = _RECORDS | {kind.__name__: find for kind, find in _NAMED.items()}
    return makers[value[TYPE]](**fields)
