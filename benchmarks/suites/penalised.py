"""The lasso of each family, and the group lasso, beside glmnet and adelie."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from sklearn_subset import LassoRefit, lasso_refit_path

from ..peers import adelie, glmnet
from ..problems import PENALISED, simulate_family
from ..timing import Timing, format_number, measure

GROUP_WIDTH = 5
RELAX_TIMEOUT = 120  # seconds


def residuals(family, y, eta):
    """Return minus the gradient of half the deviance, of shape (n_predictors, n_rows)."""
    if family == "multinomial":
        return (y == np.arange(4)[:, None]) - softmax(eta, axis=0)
    if family == "cox":  # there are no ties
        order, risk = y[:, 1].argsort(), np.exp(eta[0] - eta.max())
        at_risk = risk[order][::-1].cumsum()[::-1]
        return (y[:, 0] - risk * (y[order, 0] / at_risk).cumsum()[order.argsort()])[None]
    return y - {"binomial": expit, "poisson": np.exp, "gaussian": np.array}[family](eta)


def violation(Z, y, family, alphas, width, coefs):
    """Return the worst violation of the optimality conditions, as a share of alpha."""
    worst = 0.0
    for alpha, coef in zip(alphas, coefs, strict=False):  # a peer may stop early
        pulls = residuals(family, y, coef[:, :1] + coef[:, 1:] @ Z.T) @ Z / len(Z)
        pulls, groups = (part.T.reshape(Z.shape[1] // width, -1) for part in (pulls, coef[:, 1:]))
        price, sizes = alpha * width**0.5, np.linalg.norm(groups, axis=1, keepdims=True)
        left = np.linalg.norm(pulls - price * groups / np.where(sizes > 0, sizes, 1), axis=1)
        worst = max(worst, np.max(left - price * (sizes[:, 0] == 0)) / alpha)
    return f"{worst:.0e}" + f", {len(coefs)} alphas" * (len(coefs) < len(alphas))


def orthonormal(X, width):
    """Return X with each group centred and orthonormal, so that every solver has one objective."""
    groups = (X - X.mean(axis=0)).T.reshape(-1, width, len(X))
    return np.ascontiguousarray(np.linalg.qr(groups.mT)[0].mT.reshape(-1, len(X)).T) * len(X) ** 0.5


def problem(family, shape, seed, width=1):
    *sizes, strength = PENALISED[shape]
    X, y = simulate_family(family, *sizes, strength / (2.5 if family == "poisson" else 1), seed)
    Z, groups = orthonormal(X, width), None if width == 1 else np.arange(X.shape[1]) // width
    solve = partial(lasso_refit_path, Z, y, family=family, gamma=1, feature_groups=groups)
    return Z, y, solve, solve(alphas=1).alphas[0] * np.geomspace(1, 0.01, 100)


def row(label, task, ours, peers, check=None):
    def cell(timing):
        is_checked = check is not None and not timing.note
        return f"{timing} [{check(timing.result)}]" if is_checked else str(timing)

    timed = [peer for peer in peers.values() if not np.isnan(peer.seconds)]
    best = min(timed, key=lambda peer: peer.seconds, default=None)
    ratio = best and "> " * best.is_lower_bound + format_number(best.seconds / ours.seconds)
    cells = {
        f"{name} (s)": cell(peers[name]) if name in peers else "" for name in ("glmnet", "adelie")
    }
    return {
        "Problem": label,
        "Task": task,
        "Ours (s)": cell(ours),
        **cells,
        "Speed-up": ratio or "",
    }


def path_row(family, shape, seed, width):
    Z, y, solve, alphas = problem(family, shape, seed, width)
    seconds, path, *_ = measure(partial(solve, alphas=alphas))
    coefs = np.append(path.intercepts[..., None], path.coefs, axis=-1)
    peers = {"adelie": adelie.path(Z, y, family, alphas, width)}
    if width == 1:
        peers["glmnet"] = glmnet.family_path(Z, y, family, alphas)

    def check(found):
        by_alpha = found.reshape(-1, 4 if family == "multinomial" else 1, Z.shape[1] + 1)
        return violation(Z, y, family, alphas, width, by_alpha)

    task = "path" if width == 1 else f"path, groups of {width}"
    return row(f"{family}, {shape}, seed {seed}", task, Timing(seconds, coefs), peers, check)


def rows(seeds):
    seed = seeds[-1]
    for family in ("binomial", "poisson", "multinomial", "cox"):
        yield from (path_row(family, shape, seed, 1) for shape in PENALISED)
    for family in ("gaussian", "binomial"):
        yield from (path_row(family, shape, seed, GROUP_WIDTH) for shape in PENALISED)
    for shape in PENALISED:
        Z, y, _, alphas = problem("binomial", shape, seed)
        model = LassoRefit(family="binomial", alphas=alphas, gamma=[0, 0.25, 0.5, 0.75, 1], cv=10)
        ours, peer = (
            measure(partial(model.fit, Z, y)),
            glmnet.relax_logistic(Z, y, alphas, RELAX_TIMEOUT),
        )
        yield row(f"binomial, {shape}, seed {seed}", "10 folds, 5 gammas", ours, {"glmnet": peer})
