"""Pipelines that end in one of this package's estimators."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline


class Steps(NamedTuple):
    head: Pipeline | None  # the earlier steps, with those of nested pipelines named "outer.inner"
    name: str  # of the last step, as a parameter's prefix has it
    last: Any


def split_pipeline(estimator: Any) -> Steps:
    names: list[str] = []
    steps, last = [], estimator
    while isinstance(last, Pipeline):
        steps += [(".".join([*names, name]), step) for name, step in last.steps[:-1]]
        name, last = last.steps[-1]
        names.append(name)
    if not hasattr(type(last), "terms_"):
        raise ValueError(
            f"estimator must be a selector from sklearn_subset, or a Pipeline ending in one; "
            f"got {last!r}."
        )
    return Steps(Pipeline(steps) if steps else None, "__".join(names), last)


def with_last_step(estimator: Any, last: Any) -> Any:
    """Return a shallow copy that ends in another step."""
    if not isinstance(estimator, Pipeline):
        return last
    name, inner = estimator.steps[-1]
    pipeline = copy(estimator)
    pipeline.steps = [*estimator.steps[:-1], (name, with_last_step(inner, last))]
    return pipeline


def names_from(head: Pipeline | None, default: np.ndarray) -> np.ndarray:
    """Name the columns as the earlier steps do, if all of them can."""
    try:
        names = None if head is None else head.get_feature_names_out()
    except AttributeError:  # how scikit-learn says that some step, at any depth, cannot
        names = None
    return default if names is None else names
