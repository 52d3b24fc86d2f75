"""The lasso with all its refits, beside glmnet and LassoCV."""

import warnings
from functools import partial

from sklearn.linear_model import LassoCV

from sklearn_subset import LassoRefit, lasso_refit_path

from ..peers import glmnet
from ..problems import binary_table, cases, simulate_family, simulate_text
from ..timing import compare, measure

LARGE_TIMEOUT = 45  # seconds


def large_problems(seed):
    for family in ("gaussian", "binomial"):
        yield "text, 30,000 x 1,000", family, *simulate_text(family, 30_000, 1000, seed)
        yield "text, 50,000 x 20,000", family, *simulate_text(family, 50_000, 20_000, seed)
        yield "2,000 x 20,000", family, *simulate_family(family, 2000, 20_000, 0.35, 5, 0.4, seed)
    X, bought = binary_table("Caravan")
    yield "Caravan", "binomial", X.to_numpy(float), (bought == "Yes").to_numpy(float)


def large_rows(seed):
    for label, family, X, y in large_problems(seed):
        yield compare(
            f"{family}, {label}",
            "the default: 5 folds",
            measure(partial(LassoRefit(family=family).fit, X, y)),
            "cv.glmnet, no refit",
            glmnet.default_choice(X, y, family, LARGE_TIMEOUT),
            lambda ours, theirs: f"size {ours.n_features_to_select_} / {theirs[0]:.0f}",
        )


def rows(seeds):
    for label, X, y in cases(["mid", "wide", "tall", "square"], seeds):
        yield compare(
            label,
            "path and refits",
            measure(partial(lasso_refit_path, X, y)),
            "glmnet, no refit",
            glmnet.path(X, y),
        )

        task = "10 folds, 100 alphas, 5 gammas"
        ours = measure(partial(LassoRefit(gamma=[0, 0.25, 0.5, 0.75, 1], cv=10).fit, X, y))
        with warnings.catch_warnings(action="ignore"):
            yield compare(
                label, task, ours, "LassoCV, no refit", measure(partial(LassoCV(cv=10).fit, X, y))
            )
        yield compare(label, task, ours, "cv.glmnet, no refit", glmnet.cross_validate(X, y, False))
        if not label.startswith("square"):
            yield compare(label, task, ours, "cv.glmnet, relax", glmnet.cross_validate(X, y, True))
    yield from large_rows(seeds[-1])
