"""R's glmnet, at its default precision."""

from ._r import run


def path(X, y):
    return run("glmnet", X, y, "glmnet(X, y)")


def cross_validate(X, y, relax):
    """Run 10 folds. With `relax` it also tunes its five default gammas."""
    return run("glmnet", X, y, f"cv.glmnet(X, y, nfolds = 10, relax = {str(relax).upper()})")
