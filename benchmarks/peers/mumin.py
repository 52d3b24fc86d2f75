"""MuMIn's dredge, which fits every subset."""

from ._r import run

_FITTERS = {"gaussian": "lm(y ~ ., d)", "binomial": "glm(y ~ ., binomial, d)"}


def dredge(X, y, family, delta):
    """Return the weights, by AICc, of the models within `delta` of the best."""
    setup = f'options(na.action = "na.fail"); d <- data.frame(X, y); full <- {_FITTERS[family]}'
    weights = f"as.vector(subset(fit, delta <= {delta})$weight)"
    return run("MuMIn", X, y, "suppressMessages(dredge(full))", weights, setup)
