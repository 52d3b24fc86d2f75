"""R's lmSubsets, through its lowest-level interface."""

import numpy as np

from ._r import run

_WITH_INTERCEPT = "X <- cbind(1, X)"


def path(X, y, max_size=None, timeout=300):
    """Return the RSS of each size from 1."""
    size = max_size or X.shape[1]
    call = f"lmSubsets_fit(X, y, include = 1, nmax = {size + 1})"
    return run(
        "lmSubsets", X, y, call, f"na.omit(fit$submodel$RSS)[1:{size}]", _WITH_INTERCEPT, timeout
    )


def by_bic(X, y):
    """Return the RSS of the best model."""
    call = 'lmSelect_fit(X, y, include = 1, penalty = "BIC")'
    rss = "sum(lm.fit(X[, unlist(fit$subset[1, ])], y)$residuals^2)"
    return run("lmSubsets", X, y, call, rss, _WITH_INTERCEPT)


def temperature_data():
    """Return the complete rows of the package's Innsbruck forecasts, if it is installed."""
    setup = "data(IbkTemperature); d <- as.matrix(na.omit(IbkTemperature))"
    found = run("lmSubsets", np.zeros((1, 1)), np.zeros(1), "Sys.sleep(1)", "ncol(d), t(d)", setup)
    if found.note:
        return None
    table = found.result[1:].reshape(-1, int(found.result[0]))
    return np.ascontiguousarray(table[:, 1:]), table[:, 0]
