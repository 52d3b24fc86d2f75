"""R's glmnet, at its default precision."""

import numpy as np
from scipy import sparse

from ._r import run


def path(X, y):
    return run("glmnet", X, y, "glmnet(X, y)")


def cross_validate(X, y, relax):
    """Run 10 folds. With `relax` it also tunes its five default gammas."""
    return run("glmnet", X, y, f"cv.glmnet(X, y, nfolds = 10, relax = {str(relax).upper()})")


def _response(family):
    return "survival::Surv(y[, 2], y[, 1])" if family == "cox" else "y"


def family_path(X, y, family, alphas):
    """Return the coefficients by alpha, class and column, with the intercept first."""
    setup = f"response <- {_response(family)}; lambda <- c({', '.join(map(repr, alphas.tolist()))})"
    call = f'glmnet(X, response, "{family}", lambda = lambda, type.multinomial = "grouped")'
    coefs = {
        "multinomial": "aperm(simplify2array(lapply(coef(fit), as.matrix)), c(1, 3, 2))",
        "cox": "rbind(0, as.matrix(coef(fit)))",
    }.get(family, "as.matrix(coef(fit))")
    return run("glmnet", X, y, call, coefs, setup)


def relax_logistic(X, y, alphas, timeout):
    setup = f"lambda <- c({', '.join(map(repr, alphas.tolist()))})"
    call = 'cv.glmnet(X, y, family = "binomial", lambda = lambda, nfolds = 10, relax = TRUE)'
    return run("glmnet", X, y, call, setup=setup, timeout=timeout)


def held_out_chances(X, y, folds):
    """Return the chance that cv.glmnet's best lambda gives each held-out row's own class."""
    family = "binomial" if y.max() == 1 else "multinomial"
    setup = f"""
    set.seed(1)
    own_chances <- function(test) {{
      fit <- suppressWarnings(cv.glmnet(X[!test, ], y[!test, 1], family = "{family}"))
      chances <- drop(predict(fit, X[test, ], s = "lambda.min", type = "response"))
      if (is.null(dim(chances))) chances <- cbind(1 - chances, chances)
      chances[cbind(seq_len(sum(test)), y[test, 1] + 1)]
    }}
    """
    call = "unlist(lapply(sort(unique(y[, 2])), function(fold) own_chances(y[, 2] == fold)))"
    return run("glmnet", X, np.column_stack([y, folds]), call, "fit", setup)


def default_choice(X, y, family, timeout):
    """Run five folds, as LassoRefit does, and return the size of the model at lambda.1se."""
    call = f'cv.glmnet(X, y, family = "{family}", nfolds = 5)'
    result, setup = "fit$nzero[fit$index[2]]", "set.seed(1)"
    if sparse.issparse(X):  # only dense tables can be sent, so list the entries of [y, X]
        table = sparse.hstack([y[:, None], X], format="coo")
        X, y = np.column_stack(table.coords) + 1, table.data
        setup += f"""
        table <- Matrix::sparseMatrix(X[, 1], X[, 2], x = y, dims = c{table.shape})
        y <- table[, 1]
        X <- table[, -1]
        """
    return run("glmnet", X, y, call, result, setup, timeout)
