"""Signs of life. Long loops beat several times a second, which is how they are shown or ended."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Count = Callable[[int], Any]  # adds to a bar

_listeners: ContextVar[tuple[Callable[[], Any], ...]] = ContextVar("listeners", default=())


class OutOfTime(Exception):
    """A piece of work was cut off. Whoever set the cut-off catches this."""


def beat() -> None:
    """Call this only where an exception would leave the caller's objects fit for use."""
    for listener in _listeners.get():
        listener()


@contextmanager
def heard_by(listener: Callable[[], Any]) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def cut_off_at(moment: float) -> Iterator[None]:
    def check() -> None:
        if time.time() >= moment:
            raise OutOfTime

    with heard_by(check):
        yield


def uncounted(_: int) -> None:
    """The `Count` of work that has no bar."""


@contextmanager
def progress(label: str, verbose: int, **layout: Any) -> Iterator[Count]:
    """Show a bar whose clock runs with the beats. Yield a function that adds to its count."""
    if not verbose:
        yield uncounted
        return
    with (
        tqdm(desc=label, miniters=0, smoothing=0, **layout) as bar,
        heard_by(lambda: bar.update(0)),
    ):
        yield bar.update


def counted(items: Iterable[Item], count: Count) -> Iterator[Item]:
    for item in items:
        count(1)
        yield item
