"""The compiler options of every kernel."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit, version_info
from numba.core.compiler import Compiler

# "reassoc" lets sums vectorise. Unlike fastmath=True, these two keep NaN and infinity.
# Kernels allocate nothing, so reference counting (_nrt) would only slow them down.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


class _WithoutCollecting(Compiler):
    """Pauses the garbage collector, which would take a tenth of the time to compile a kernel."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()


class _LinkOnly(Compiler):
    """Leaves a helper's optimisation and machine code to the kernels that it is linked into.

    Numba would do both for the helper alone, and again for each function on the way to a kernel.
    """

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        library = self.state.targetctx.codegen().create_library(func.__qualname__)
        library._optimize_final_module = partial(_set_aside, library)  # noqa: SLF001
        self.state.library = library
        return super().compile_extra(func)


def _set_aside(library: Any) -> None:
    """Keep a copy of a library's code for its callers, and have LLVM emit none of it here."""
    library._finalized = True  # noqa: SLF001
    library._get_module_for_linking()  # noqa: SLF001
    for function in library._final_module.functions:  # noqa: SLF001
        if not function.is_declaration:
            function.linkage = "available_externally"


_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
if version_info[:2] <= (0, 68):  # it uses private names, so only the versions known to have them
    _HELPER_OPTIONS["pipeline_class"] = _LinkOnly


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "pipeline_class": _WithoutCollecting}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no cache directory is writable
        return njit(**options)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(**_HELPER_OPTIONS)(function)


def merged(function: Callable[..., Any]) -> Any:
    """Compile a helper that LLVM merges into its callers. A call copies every field of a tuple."""
    options: dict[str, Any] = {"forceinline": True}
    return njit(**_HELPER_OPTIONS, **options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into each loop that calls it, so that the loop can vectorise."""
    return njit(inline="always", **_OPTIONS)(function)


def without_dispatch(compiled: Any) -> Any:
    """Return a kernel that has run, for more calls with arguments of exactly the same types.

    Finding the types of some 40 arrays takes 4 microseconds, which can be half of a call.
    """
    signatures = compiled.signatures
    return compiled.get_overload(signatures[0]) if len(signatures) == 1 else compiled


def writable(array: np.ndarray) -> np.ndarray:
    """A worker's arrays may be read-only, and numba would compile a kernel again for that."""
    return array if array.flags.writeable else array.copy()
