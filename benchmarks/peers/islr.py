"""Data that only R's ISLR package has."""

import numpy as np

from ._r import run


def khan():
    """Return all 83 tumours and their four classes, if the package is installed."""
    setup = "d <- cbind(c(Khan$ytrain, Khan$ytest) - 1, rbind(Khan$xtrain, Khan$xtest))"
    found = run("ISLR", np.zeros((1, 1)), np.zeros(1), "Sys.sleep(1)", "t(d)", setup)
    if found.note:
        return None
    table = found.result.reshape(83, -1)
    return np.ascontiguousarray(table[:, 1:]), table[:, 0].astype(int)
