"""The lasso with all its refits, beside glmnet and LassoCV."""

import warnings
from functools import partial

from sklearn.linear_model import LassoCV

from sklearn_subset import LassoRefit, lasso_refit_path

from ..peers import glmnet
from ..problems import cases
from ..timing import compare, measure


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
