"""The simulation of Hastie, Tibshirani and Tibshirani (2020), with this package's estimators.

`python -m benchmarks.simulation` writes a figure and a table to doc/benchmarks/.
"""

import warnings
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.linalg import toeplitz

from sklearn_subset import best_subset_path, lasso_refit_path, stepwise_path

from .problems import correlated

SETTINGS = [(100, 10, 5), (500, 100, 5), (50, 1000, 5), (100, 1000, 10)]
SNRS = np.geomspace(0.05, 6, 10)
RHO, REPETITIONS, MAX_SIZE, TIME_LIMIT = 0.35, 10, 50, 3
RIDGES = [3, 1, 0.3, 0.1, 0.03]
OUT = Path(__file__).parent.parent / "doc" / "benchmarks"


def run_once(setting, snr, seed):
    n, p, s = setting
    rng, truth, covariance = (
        np.random.default_rng(seed),
        np.arange(p) < s,
        toeplitz(RHO ** np.arange(p)),
    )
    variance = truth @ covariance @ truth / snr
    X, X_valid = correlated(n, p, RHO, rng), correlated(n, p, RHO, rng)
    y, y_valid = (
        rows @ truth + np.sqrt(variance) * rng.standard_normal(n) for rows in (X, X_valid)
    )

    options = {"fit_intercept": False, "max_features": MAX_SIZE}
    relaxed = [
        lasso_refit_path(X, y, gamma=gamma, fit_intercept=False) for gamma in np.linspace(0, 1, 10)
    ]
    with warnings.catch_warnings(action="ignore"):
        exact = best_subset_path(X, y, time_limit=TIME_LIMIT, **options)
        share = TIME_LIMIT / len(RIDGES)
        shrunk = [best_subset_path(X, y, ridge=r, time_limit=share, **options) for r in RIDGES]
    methods = {
        "best subset": [exact],
        "best subset, tuned ridge": [exact, *shrunk],
        "forward": [stepwise_path(X, y, **options)],
        "lasso": relaxed[-1:],
        "relaxed lasso": relaxed,
    }
    results = []
    for method, paths in methods.items():
        coefs = np.vstack([path.coefs for path in paths])
        best = np.sum((y_valid[:, None] - X_valid @ coefs.T) ** 2, axis=0).argmin()
        error, chosen = coefs[best] - truth, coefs[best] != 0
        results.append(
            {
                "setting": "n = {}, p = {}, s = {}".format(*setting),
                "snr": snr,
                "method": method,
                "relative test error": 1 + error @ covariance @ error / variance,
                "F1 of the support": 2 * (chosen & truth).sum() / (chosen.sum() + s),
                "cut short": not exact.proven.all(),
                "choice proven": method == "best subset" and exact.proven[best],
            }
        )
    return results


def plot(results):
    figure, axes = plt.subplots(
        2, len(SETTINGS), figsize=(13, 6), sharex=True, layout="constrained"
    )
    for column, (setting, runs) in zip(axes.T, results.groupby("setting", sort=False), strict=True):
        for ax, measure in zip(column, ["relative test error", "F1 of the support"], strict=True):
            for method, values in runs.groupby("method"):
                by_snr = values.groupby("snr")[measure]
                ax.errorbar(
                    SNRS, by_snr.mean(), by_snr.sem(), marker="o", markersize=3, label=method
                )
            ax.set(xscale="log", ylabel=measure)
        exact = runs[runs["method"] == "best subset"]
        column[0].set_title(
            f"{setting}\n{exact['cut short'].sum()} of {len(exact)} exact searches cut short",
            fontsize="medium",
        )
        column[1].set_xlabel("signal-to-noise ratio")
    axes[1, 0].legend()
    figure.savefig(OUT / "simulation.png", dpi=90)


def tabulate(results):
    results = results.assign(SNR=np.where(results["snr"] < 0.5, "0.05 to 0.42", "0.71 to 6"))
    keys = ["setting", "SNR"]
    means = results.groupby([*keys, "method"])[["relative test error", "F1 of the support"]].mean()
    table = means.apply(lambda row: f"{row.iloc[0]:.3f} ({row.iloc[1]:.2f})", axis=1).unstack()
    exact = results[results["method"] == "best subset"].groupby(keys)
    table[["cut short", "choice proven"]] = exact[["cut short", "choice proven"]].sum()
    table.to_csv(OUT / "simulation.csv")


if __name__ == "__main__":
    runs = enumerate(product(SETTINGS, SNRS, range(REPETITIONS)))
    found = Parallel(-1)(delayed(run_once)(setting, snr, seed) for seed, (setting, snr, _) in runs)
    results = pd.DataFrame([row for rows in found for row in rows])
    plot(results)
    tabulate(results)
