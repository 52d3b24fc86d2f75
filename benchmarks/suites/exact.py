"""Exact search beside lmSubsets, leaps, abess and mlxtend."""

import math
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np

from sklearn_subset import BestSubsetRegressor, best_subset_path

from ..peers import abess, leaps, lmsubsets, mlxtend
from ..problems import cases
from ..timing import Timing, compare, measure, side_by_side

RSS = side_by_side("RSS")
ALL_SIZES = ["iid40", "ar40", "null40", "ibk_temperature", "ar50", "null50", "ar60"]


def by_size(X, y, max_size=None, time_limit=None):
    return best_subset_path(X, y, max_features=max_size, time_limit=time_limit).deviance[1:]


def by_bic(X, y):
    model = BestSubsetRegressor(criterion="bic", time_limit=None).fit(X, y)
    return [model.path_.deviance[model.best_index_]]


def count_wins(ours, theirs):
    ratio = np.array(theirs) / ours[: len(theirs)]
    lower, higher = sum(ratio > 1 + 1e-9), sum(ratio < 1 - 1e-9)
    return f"{RSS(ours[: len(theirs)], theirs)}; ours lower at {lower} sizes, higher at {higher}"


def rows(seeds):
    for label, X, y in cases(["credit", "hitters"], seeds):
        ours = measure(partial(by_size, X, y))
        yield compare(label, "all sizes", ours, "leaps", leaps.path(X, y, "exhaustive"), RSS)
        yield compare(label, "all sizes", ours, "lmSubsets", lmsubsets.path(X, y), RSS)
        yield compare(label, "all sizes", ours, "abess", abess.path(X, y, X.shape[1]), count_wins)
        if label == "credit":
            yield compare(label, "all sizes", ours, "mlxtend", mlxtend.path(X, y), RSS)

    pairs = []
    for label, X, y in cases(ALL_SIZES, seeds):
        ours, theirs = measure(partial(by_size, X, y)), lmsubsets.path(X, y)
        pairs.append((ours.seconds, theirs.seconds))
        yield compare(label, "all sizes", ours, "lmSubsets", theirs, RSS)
        if label.startswith("ar40"):
            yield compare(
                label, "all sizes", ours, "leaps", leaps.path(X, y, "exhaustive", 20), RSS
            )
    if not math.isnan(np.sum(pairs)):
        ours, theirs = (Timing(geometric_mean(times)) for times in zip(*pairs, strict=True))
        yield compare(
            f"geometric mean of these {len(pairs)}", "all sizes", ours, "lmSubsets", theirs
        )

    for name, size in (("diabetes64", 9), ("mid", 10)):
        for label, X, y in cases([name], seeds):
            ours, theirs = measure(partial(by_size, X, y, size)), lmsubsets.path(X, y, size, 60)
            yield compare(label, f"sizes to {size}", ours, "lmSubsets", theirs, RSS)

    for label, X, y in cases(["ar70", "iid80", "iid200", "diabetes64"], seeds):
        theirs = lmsubsets.by_bic(X, y)
        yield compare(label, "BIC", measure(partial(by_bic, X, y)), "lmSelect", theirs, RSS)
    yield compare(
        label, "all 64 sizes", measure(partial(by_size, X, y)), "lmSelect, BIC only", theirs
    )

    for label, X, y in cases(["mid", "wide"], seeds):
        with warnings.catch_warnings(action="ignore"):
            ours = measure(partial(by_size, X, y, 20, time_limit=1))
        yield compare(
            label, "sizes to 20, stopped at 1 s", ours, "abess", abess.path(X, y, 20), count_wins
        )
