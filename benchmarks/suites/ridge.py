"""The exact search with a ridge, beside L0BnB, OKRidge and el0ps."""

import warnings
from functools import partial

import numpy as np

from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor

from ..peers import l0
from ..problems import RIDGE_PROBLEMS, simulate, simulate_family
from ..timing import Timing, format_number, measure

SIZE, TIME_LIMIT = 10, 10


def unit(values):
    values = values - values.mean(axis=0)
    return values / np.linalg.norm(values, axis=0)


def row(label, model, X, y, deviance, solve_by_peers):
    """Each cell has a time and, in brackets, the penalised deviance of the model found."""
    with warnings.catch_warnings(action="ignore"):
        ours = measure(partial(model.fit, X, y))
    coef, path = model.coef_.ravel(), model.path_
    price = (path.objective[path.index_of(SIZE - 1)] - path.objective[model.best_index_]) / 2
    peers = solve_by_peers(price, coef)

    def cell(timing):
        if timing.note:
            return timing.note
        objective = deviance(X @ timing.result) + model.ridge * timing.result @ timing.result
        return f"{timing} [{objective:.6g}]"

    best = min((peer.seconds for peer in peers.values() if not peer.note), default=None)
    return {
        "Problem": label,
        "Ours (s)": cell(Timing(ours.seconds, coef)) + ", unproven" * (not model.is_optimal_),
        "Peers (s)": "; ".join(f"{name}: {cell(peer)}" for name, peer in peers.items()),
        "Speed-up": format_number(best / ours.seconds) if best and model.is_optimal_ else "",
    }


def least_squares_row(name, seed):
    *shape, ridge = RIDGE_PROBLEMS[name]
    X, y = map(unit, simulate(*shape, seed))

    def peers(price, start):
        return {
            "L0BnB": l0.l0bnb(X, y, ridge, price, start),
            "OKRidge": l0.okridge(X, y, ridge, SIZE),
        }

    model = BestSubsetRegressor(SIZE, ridge=ridge, time_limit=TIME_LIMIT)
    return row(f"{name}, seed {seed}", model, X, y, lambda eta: np.sum((y - eta) ** 2), peers)


def logistic_row(seed, ridge=0.05):
    X, y = simulate_family("binomial", 1000, 1000, 0.5, SIZE, 1.0, seed)
    X = unit(X)

    def peers(price, start):
        return {"el0ps": l0.el0ps_logistic(X, y, ridge, price, start)}

    def deviance(eta):
        return 2 * np.logaddexp(0, eta * (1 - 2 * y)).sum()

    model = BestSubsetClassifier(SIZE, ridge=ridge, fit_intercept=False, time_limit=TIME_LIMIT)
    return row(f"logistic, 1000 x 1000, seed {seed}", model, X, y, deviance, peers)


def rows(seeds):
    yield from (least_squares_row(name, seeds[-1]) for name in RIDGE_PROBLEMS)
    yield from map(logistic_row, seeds)  # el0ps's time varies greatly with the seed
