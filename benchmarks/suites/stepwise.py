"""Stepwise search beside leaps, R's step and SequentialFeatureSelector."""

from functools import partial

from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from sklearn_subset import StepwiseSelector, stepwise_path

from ..peers import leaps, r_stats
from ..problems import cases
from ..timing import compare, measure, same, side_by_side


def whole_path(X, y, direction):
    return stepwise_path(X, y, direction=direction).deviance[1:]


def moves_by_aic(X, y, direction, family="gaussian"):
    model = StepwiseSelector(
        direction=direction, criterion="aic", early_stopping=True, family=family
    )
    return [int(term[1:]) for term in model.fit(X, y).steps_.term]


def support(selector, X, y):
    return selector.fit(X, y).get_support()


def rows(seeds):
    for label, X, y in cases(["mid", "tall", "square"], seeds):
        for direction in ("forward", "backward"):
            ours, theirs = (
                measure(partial(whole_path, X, y, direction)),
                leaps.path(X, y, direction),
            )
            yield compare(label, f"{direction} path", ours, "leaps", theirs, side_by_side("RSS"))
    for label, X, y in cases(["wide"], seeds):
        yield compare(
            label,
            "forward path",
            measure(partial(whole_path, X, y, "forward")),
            "leaps",
            leaps.path(X, y, "forward"),
        )
    for label, X, y in cases(["mid"], seeds):
        ours, theirs = (
            measure(partial(moves_by_aic, X, y, "backward")),
            r_stats.step(X, y, "backward"),
        )
        yield compare(label, "backward by AIC", ours, "step", theirs, same("moves"))
        options = {"n_features_to_select": 10, "cv": 5, "scoring": "r2"}
        ours = measure(partial(support, StepwiseSelector(criterion="step_cv", **options), X, y))
        theirs = measure(
            partial(support, SequentialFeatureSelector(LinearRegression(), **options), X, y)
        )
        yield compare(
            label,
            "step_cv, 10 features",
            ours,
            "SequentialFeatureSelector",
            theirs,
            same("features"),
        )
