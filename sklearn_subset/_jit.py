"""The compiler options of every kernel."""

from collections.abc import Callable
from typing import Any

from numba import njit

# "reassoc" lets sums vectorise. Unlike fastmath=True, these two keep NaN and infinity.
# Kernels allocate nothing, so reference counting (_nrt) would only slow them down.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache directory is writable
        return njit(nogil=True, **_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {"no_cpython_wrapper": True}
    return njit(**_OPTIONS, **options)(function)


def merged(function: Callable[..., Any]) -> Any:
    """Compile a helper that LLVM merges into its callers. A call copies every field of a tuple."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
    return njit(**_OPTIONS, **options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into each loop that calls it, so that the loop can vectorise."""
    return njit(inline="always", **_OPTIONS)(function)


def without_dispatch(compiled: Any) -> Any:
    """Return a kernel that has run, for more calls with arguments of exactly the same types.

    Finding the types of some 40 arrays takes 4 microseconds, which can be half of a call.
    """
    signatures = compiled.signatures
    return compiled.get_overload(signatures[0]) if len(signatures) == 1 else compiled
