"""Run benchmark suites on one thread, and write their tables to doc/benchmarks/."""

import argparse
import csv
import importlib
import os
import pkgutil
from pathlib import Path

# Before NumPy loads. R and joblib's workers inherit these.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

HERE = Path(__file__).parent
SUITES = [module.name for module in pkgutil.iter_modules([str(HERE / "suites")])]


def load_kernels():
    """Compile or load every kernel, so that no timing includes that."""
    import sklearn_subset as ss

    from .problems import load

    for function in (ss.best_subset_path, ss.stepwise_path, ss.lasso_refit_path):
        function(*load("iid40"))
    X, y = load("iid40")
    ss.lasso_refit_path(X, y > 0, family="binomial")
    for ridge in (0.0, 0.1):
        ss.BestSubsetClassifier(2, ridge=ridge).fit(X, y > 0)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2027], help="1 was tuned on")
    parser.add_argument("--out", type=Path, default=HERE.parent / "doc" / "benchmarks")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    load_kernels()
    for name in arguments.suites:
        rows = []
        for row in importlib.import_module(f"benchmarks.suites.{name}").rows(arguments.seeds):
            print(" | ".join(map(str, row.values())), flush=True)
            rows.append(row)
        with (arguments.out / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main()
