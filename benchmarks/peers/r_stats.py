"""R's own step and glm.fit."""

from ._r import run


def step(X, y, direction, family=None):
    """Search by AIC, and return the column of each move."""
    fitter = "lm(%s, d)" if family is None else f"glm(%s, {family}, d)"
    start = fitter % ("y ~ 1" if direction == "forward" else "y ~ .")
    call = f'step({start}, reformulate(colnames(X)), direction = "{direction}", trace = 0)'
    if direction == "backward":
        call = f'step({start}, direction = "backward", trace = 0)'
    moves = 'as.numeric(gsub("[^0-9]", "", fit$anova$Step[-1]))'
    return run("stats", X, y, call, moves, "d <- data.frame(X, y)")


def enumerate_glm(X, y, family):
    """Fit every subset, as bestglm does, and return the least deviance of each size."""
    setup = f"""
    subsets <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), ncol(X))))
    family <- {family}()
    deviance_of <- function(chosen) glm.fit(cbind(1, X[, chosen]), y, family = family)$deviance
    """
    return run(
        "stats",
        X,
        y,
        "apply(subsets, 1, deviance_of)",
        "tapply(fit, rowSums(subsets), min)",
        setup,
        900,
    )
