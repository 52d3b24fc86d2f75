"""Slow, direct answers. Nothing here imports the package under test."""

import math
from itertools import combinations

import numpy as np
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit, gammaln


def least_squares(X, y, columns, weight=None, intercept=True):
    """Return the residual sum of squares, and the rank without the intercept."""
    weight = np.ones(len(y)) if weight is None else weight
    table = np.column_stack([X[:, list(columns)], y])[weight > 0]
    weight = weight[weight > 0]
    if intercept:
        table = table - table[0]
        table -= np.average(table, axis=0, weights=weight)
    table *= np.sqrt(weight)[:, None]
    lengths = np.linalg.norm(table[:, :-1], axis=0)
    A = table[:, :-1][:, lengths > 0] / lengths[lengths > 0]
    coef, _, rank, _ = np.linalg.lstsq(A, table[:, -1], rcond=1e-11)
    return np.sum((table[:, -1] - A @ coef) ** 2), rank


def glm(X, y, columns, family, **options):
    families = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }
    A = np.column_stack([np.ones(len(y)), X[:, list(columns)]])
    return sm.GLM(y, A, families[family], **options).fit(tol=1e-12, maxiter=500)


def subsets(groups, include=(), hierarchy=None):
    """Yield the size and the columns of every allowed model, given each column's group."""
    labels = list(dict.fromkeys(groups))
    for size in range(len(labels) + 1):
        for chosen in combinations(labels, size):
            columns = {j for j, label in enumerate(groups) if label in chosen}
            needed = {parent for j in columns for parent in (hierarchy or {}).get(j, ())}
            if columns >= needed.union(include):
                yield size, sorted(columns)


def best_by_size(deviance, groups, **constraints):
    """Return each size's deviances, from the least."""
    found = {}
    for size, columns in subsets(groups, **constraints):
        found.setdefault(size, []).append(deviance(columns))
    return {size: sorted(values) for size, values in found.items()}


def criterion(name, rss, d, size, n, n_terms, variance=None):
    """Return a value that orders least-squares models with an intercept as the criterion does."""
    misfit, k = n * math.log(rss), d + 2
    if name == "cp":
        return rss + 2 * d * variance
    if name == "adjr2":
        return rss / (n - d - 1)
    if name == "aicc":
        return misfit + 2 * k + 2 * k * (k + 1) / (n - k - 1) if n - k > 1 else math.inf
    if name == "ebic":
        return misfit + k * math.log(n) + 2 * math.log(math.comb(n_terms, size))
    return misfit + k * {"aic": 2, "bic": math.log(n)}.get(name, name)


def greedy(deviance, groups, forward):
    """Return the deviance at each size of a stepwise search that refits every candidate."""
    labels = set(groups)

    def of(model):
        return deviance([j for j, label in enumerate(groups) if label in model])

    model = set() if forward else set(labels)
    path = [of(model)]
    for _ in labels:
        model = min((model ^ {label} for label in (labels - model if forward else model)), key=of)
        path.append(of(model))
    return path if forward else path[::-1]


def best_up_to(X, y, max_size):
    return [
        min(least_squares(X, y, columns)[0] for columns in combinations(range(X.shape[1]), size))
        for size in range(max_size + 1)
    ]


def best_by_sweeping(X, y):
    """Return each size's least RSS, from all subsets at once. X must be well conditioned."""
    table = np.column_stack([X, y])
    table = table - table.mean(axis=0)
    grams, sizes = (table.T @ table)[None], np.zeros(1, dtype=int)
    for _ in range(X.shape[1]):
        without = grams[:, 1:, 1:]
        within = without - grams[:, 1:, :1] * grams[:, :1, 1:] / grams[:, :1, :1]
        grams, sizes = np.concatenate([without, within]), np.concatenate([sizes, sizes + 1])
    return [grams[sizes == size].min() for size in range(X.shape[1] + 1)]


def every_fit(X, y):
    """Return each subset's RSS and rank, by its bits, from orthogonalisation in long double."""
    table = np.column_stack([X, y]).astype(np.longdouble)
    table -= table[0]
    table -= table.mean(axis=0)
    tss = np.sum(table[:, -1] ** 2)
    table /= np.sqrt(np.sum(table**2, axis=0))
    # A few rows with the same cross-products.
    rows = []
    for j in range(table.shape[1]):
        length = np.sqrt(table[:, j] @ table[:, j])
        if length > 1e-17:
            rows.append(table[:, j] / length @ table)
            table -= np.outer(table[:, j] / length, rows[-1])
    tables, ranks = np.array(rows).T[None], np.zeros(1, dtype=int)
    for _ in range(X.shape[1]):
        first, rest = tables[:, 0], tables[:, 1:]
        squared = np.sum(first**2, axis=1)
        counts = squared > 1e-27
        shares = np.einsum("sji,si->sj", rest, first) / np.where(counts, squared, np.inf)[:, None]
        tables = np.concatenate([rest, rest - shares[:, :, None] * first[:, None]])
        ranks = np.concatenate([ranks, ranks + counts])
    return (np.sum(tables[:, 0] ** 2, axis=1) * tss).astype(float), ranks


def firth_logistic(A, y):
    """Maximise the likelihood times Jeffreys' prior, by a search that uses no derivatives."""

    def objective(coef):
        eta = A @ coef
        information = A.T * (expit(eta) * expit(-eta)) @ A
        return np.sum(np.logaddexp(0, eta) - y * eta) - np.linalg.slogdet(information)[1] / 2

    options = {"xatol": 1e-9, "fatol": 1e-14, "maxiter": 20_000}
    return minimize(objective, np.zeros(A.shape[1]), method="Nelder-Mead", options=options).x


def least(objective, n_parameters):
    return minimize(objective, np.zeros(n_parameters), method="BFGS", options={"gtol": 1e-7}).fun


def multinomial_misfit(X, y):
    """Return -2 log L at its least, and the number of parameters. So do the next two."""
    A, n_others = np.column_stack([np.ones(len(y)), X]), int(y.max())

    def misfit(coef):
        eta = np.column_stack([np.zeros(len(y)), A @ coef.reshape(-1, n_others)])
        return 2 * np.sum(np.log(np.exp(eta).sum(axis=1)) - eta[np.arange(len(y)), y])

    return least(misfit, A.shape[1] * n_others), A.shape[1] * n_others


def negative_binomial_misfit(X, y):
    A = np.column_stack([np.ones(len(y)), X])
    counts = np.arange(y.max())

    def misfit(parameters):
        eta, alpha = A @ parameters[1:], (parameters[0] + 0.5) ** 2 + 1e-300  # 1 / theta
        rising = np.append(0, np.log1p(alpha * counts).cumsum())[y]
        return -2 * np.sum(
            rising + y * eta - (y + 1 / alpha) * np.log1p(alpha * np.exp(eta)) - gammaln(y + 1)
        )

    return least(misfit, A.shape[1] + 1), A.shape[1] + 1


def cox_terms(y):
    """Return Efron's terms, with a row for each event: how much each subject counts in it."""
    event, time = y[:, 0] > 0, y[:, 1]
    return np.array(
        [
            (time >= t) - (event & (time == t)) * (rank / d)
            for t, d in zip(*np.unique(time[event], return_counts=True), strict=True)
            for rank in range(d)
        ]
    )


def cox_misfit(X, y):
    terms = cox_terms(y)

    def misfit(coef):
        return 2 * (np.log(terms @ np.exp(X @ coef)).sum() - y[:, 0] @ (X @ coef))

    return (least(misfit, X.shape[1]) if X.size else misfit(np.zeros(0))), X.shape[1]
