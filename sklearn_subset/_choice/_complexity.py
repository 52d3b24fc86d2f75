"""Telling which candidates of a search are simpler, from their parameters."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._checks import is_number
from .._typing import Floats

Parameters = Mapping[str, Any]
Complexity = str | Sequence[str] | Callable[[Parameters], Any] | None

_SIGNS = {"n_nonzero_coefs": "", "n_components": "", "k": "", "degree": "", "C": "", "alpha": "-"}
_TEST_LEVEL = re.compile(r"fpr|fdr|fwe", re.IGNORECASE)
_SELECTOR = re.compile(r"sel|filter|screen|univariate|anova|feature|^fs$", re.IGNORECASE)
_PENALISED = re.compile(r"lasso|ridge|net|estimator", re.IGNORECASE)


def measure_complexity(
    complexity: Complexity, candidates: list[Parameters]
) -> list[tuple[float, ...]]:
    """Return a key for each candidate that sorts them from the simplest."""
    if callable(complexity):
        values = [np.ravel(complexity(parameters)).tolist() for parameters in candidates]
        return [tuple(_numbers("its result", value)) for value in values]
    signs = signs_of(complexity, candidates).items()
    columns = [sign * _numbers(name, [c.get(name) for c in candidates]) for name, sign in signs]
    if not columns:
        return [()] * len(candidates)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def signs_of(complexity: Complexity, candidates: list[Parameters]) -> dict[str, int]:
    """Return the parameters that set the complexity, with -1 where larger is simpler."""
    if callable(complexity):
        return {}
    names = _infer_names(candidates) if complexity is None else complexity
    return {
        _full_name(name.removeprefix("-"), candidates): -1 if name.startswith("-") else 1
        for name in ([names] if isinstance(names, str) else names)
    }


def _numbers(name: str, values: list[Any]) -> Floats:
    for value in {type(value): value for value in values}.values():
        if not is_number(value):
            raise ValueError(
                f"OneSERule's complexity needs a number for every candidate, but {name} is "
                f"{value!r} for one. Give complexity as a function of a candidate's parameters."
            )
    return np.array(values, dtype=np.float64)


def _full_name(name: str, candidates: list[Parameters]) -> str:
    known = set().union(*candidates)
    matches = [name] if name in known else [n for n in known if n.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(f"complexity has {name!r}, but the parameters are {sorted(known)}.")
    return matches[0]


def _infer_names(candidates: list[Parameters]) -> list[str]:
    varying = [
        name
        for name in sorted(set().union(*candidates))
        if len({repr(parameters.get(name)) for parameters in candidates}) > 1
    ]

    def ending_in(*endings: str) -> list[str]:
        return [name for name in varying if name.rpartition("__")[2] in endings]

    sizes, known = ending_in("n_features_to_select"), ending_in(*_SIGNS)
    if not varying or len(sizes) == 1:
        return sizes
    if not sizes and len(known) == 1 and not _may_be_test_level(known[0], candidates):
        ending = known[0].rpartition("__")[2]
        gamma = known[0].removesuffix("alpha") + "gamma"
        if gamma not in varying:
            return [_SIGNS[ending] + known[0]]
        if _is_relaxation(gamma, candidates):
            return [f"-{known[0]}", f"-{gamma}"]
    raise ValueError(
        f"OneSERule cannot tell which of the candidates is simpler from {varying}. Give it "
        "complexity: a parameter's name, or '-name' if larger values are simpler."
    )


def _may_be_test_level(name: str, candidates: list[Parameters]) -> bool:
    """Whether this may be the `alpha` of SelectFpr and its kin, where smaller is simpler."""
    step, _, ending = name.rpartition("__")
    hints = " ".join([step, *{type(c[step]).__name__ for c in candidates if step in c}])
    are_levels = all(is_number(c.get(name)) and c[name] <= 1 for c in candidates)
    is_suspect = _TEST_LEVEL.search(hints) or (
        _SELECTOR.search(hints) and not _PENALISED.search(hints)
    )
    return ending == "alpha" and are_levels and bool(is_suspect)


def _is_relaxation(name: str, candidates: list[Parameters]) -> bool:
    """Whether this `gamma` is the relaxed lasso's, and not a kernel's, which is never 0."""
    values = [parameters.get(name) for parameters in candidates]
    are_shares = all(value is not None and is_number(value) and 0 <= value <= 1 for value in values)
    return are_shares and (0 in values or "lasso" in name.lower())
