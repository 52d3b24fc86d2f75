"""adelie's group lasso on factors, for grouped.json. make.py runs it in adelie's own environment.

adelie penalises the coefficients as they are coded, so each factor is first made orthonormal.
"""

import json
import sys
from pathlib import Path

import adelie
import numpy as np
import pandas as pd

SHARES = np.array([0.7, 0.3, 0.1, 0.02])  # of the largest useful penalty
# family: table, response, columns to drop, numbers that are codes
CASES = {
    "gaussian": ("Credit", "Balance", ["ID"], []),
    "binomial": ("birthwt", "low", ["bwt"], ["race"]),
    "poisson": ("quine", "Days", [], []),
}


def solve(folder, family, name, response, unused, codes):
    """Return the largest penalty, and the linear predictors of the first rows."""
    table = pd.read_csv(folder / f"{name}.csv").drop(columns=unused)
    table = table.astype(dict.fromkeys(codes, str))
    y = table.pop(response).to_numpy(float)
    blocks = [pd.get_dummies(table[[c]], drop_first=True).to_numpy(float) for c in table]
    blocks = [np.linalg.qr(block - block.mean(axis=0))[0] * np.sqrt(len(y)) for block in blocks]
    X = np.asfortranarray(np.hstack(blocks))
    starts = np.cumsum([0] + [block.shape[1] for block in blocks[:-1]])

    def fit(**options):
        loss = getattr(adelie.glm, family)(y)
        precision = {"tol": 1e-20, "irls_tol": 1e-18, "newton_tol": 1e-13, "early_exit": False}
        return adelie.grpnet(X, loss, groups=starts, progress_bar=False, **precision, **options)

    top = fit(lmda_path_size=2).lmda_max
    path = fit(lmda_path=top * SHARES)
    return {"top": top, "eta": (path.betas @ X[:20].T + path.intercepts[:, None]).tolist()}


if __name__ == "__main__":
    results = {"source": f"adelie {adelie.__version__}, tol=1e-20", "shares": SHARES.tolist()}
    results |= {family: solve(Path(sys.argv[1]), family, *case) for family, case in CASES.items()}
    print(json.dumps(results))
