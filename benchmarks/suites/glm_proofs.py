"""How long the default logistic and Poisson searches take to prove their choice.

If EARLIER_PYTHON names an interpreter that has another release, that is timed too.
"""

import pickle
import warnings
from functools import partial

import numpy as np

from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor

from ..peers._elsewhere import run
from ..problems import BINARY_TABLES, GLM_PROBLEMS, binary_table, simulate_family
from ..timing import Timing, compare, measure

EARLIER_LIMIT = 12  # seconds
_SETUP = """
import pickle
from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor
X, y = pickle.loads(table.tobytes())
BestSubsetClassifier(time_limit=1).fit(np.random.default_rng(0).random((20, 3)), np.arange(20) % 2)
"""


def row(label, model, X, y):
    with warnings.catch_warnings(action="ignore"):
        ours = measure(partial(model.fit, X, y))
    table = np.frombuffer(pickle.dumps((X, y)), dtype=np.uint8)
    call = f"{model!r}.set_params(time_limit={EARLIER_LIMIT}).fit(X, y)"
    theirs = run("EARLIER_PYTHON", {"table": table}, _SETUP, call, "fit.is_optimal_")
    if not (theirs.note or theirs.result):
        seconds = EARLIER_LIMIT if model.is_optimal_ else np.nan
        theirs = Timing(seconds, note=f"unproven at {EARLIER_LIMIT}", is_lower_bound=True)
    proof = "proven" if model.is_optimal_ else f"gap {model.optimality_gap_:.1%}"
    cells = compare(label, f"{model.n_features_to_select_} terms, {proof}", ours, "", theirs)
    return {name: cells[name] for name in ("Problem", "Task", "Ours (s)", "Peer (s)", "Speed-up")}


def rows(seeds):
    for name, (family, *shape) in GLM_PROBLEMS.items():
        is_logistic = family == "binomial"
        model = BestSubsetClassifier() if is_logistic else BestSubsetRegressor(family=family)
        X, y = simulate_family(family, *shape, seeds[-1])
        yield row(f"{name}, seed {seeds[-1]}", model.set_params(criterion="bic"), X, y)
    for name in BINARY_TABLES:
        yield row(name, BestSubsetClassifier(), *binary_table(name))
