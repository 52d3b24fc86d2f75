"""R's leaps."""

from ._r import run


def path(X, y, method, timeout=300):
    """Return the RSS of each size from 1."""
    size = min(X.shape[1], len(y) - 2)
    call = f'regsubsets(X, y, nvmax = {size}, method = "{method}", really.big = TRUE)'
    return run("leaps", X, y, call, f"fit$ress[1 + 1:{size}, 1]", timeout=timeout)
