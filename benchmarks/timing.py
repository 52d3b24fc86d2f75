"""Timing a call, and laying out a comparison."""

import math
import statistics
import time
import tracemalloc
from typing import Any, NamedTuple

from numba.core.event import install_recorder

REPEAT_FOR = 1.0  # seconds


class Timing(NamedTuple):
    seconds: float = math.nan
    result: Any = None
    note: str = ""  # why there is no result
    is_lower_bound: bool = False

    def __str__(self):
        return self.note or format_number(self.seconds)


def measure(call, repeat_for=REPEAT_FOR):
    """Return the median time of a call, repeated for some seconds, and its result.

    A run that compiles a kernel does not count.
    """
    times = []
    while sum(times) < repeat_for:
        with install_recorder("numba:compile") as compiling:
            started = time.perf_counter()
            result = call()
            seconds = time.perf_counter() - started
        if not compiling.buffer:
            times.append(seconds)
    return Timing(statistics.median(times), result)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(problem, task, ours, peer, theirs, check=None):
    """Return a table row. `check` describes the two results, if there are two."""
    speed_up = theirs.seconds / ours.seconds
    return {
        "Problem": problem,
        "Task": task,
        "Ours (s)": str(ours),
        "Peer": peer,
        "Peer (s)": str(theirs),
        "Speed-up": ""
        if math.isnan(speed_up)
        else "> " * theirs.is_lower_bound + format_number(speed_up),
        "Result (ours / peer)": ""
        if theirs.note or check is None
        else check(ours.result, theirs.result),
    }


def same(what):
    return lambda ours, theirs: f"same {what}" if list(ours) == list(theirs) else f"other {what}"


def side_by_side(what):
    """Show the totals of two lists of values."""
    return lambda ours, theirs: f"{what} {sum(ours):.8g} / {sum(theirs):.8g}"
