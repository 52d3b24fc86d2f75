"""Timing an R expression inside R, so that starting it and loading the data do not count."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ..timing import REPEAT_FOR, Timing

_MISSING = 3
_SCRIPT = """
if (!requireNamespace("{package}", quietly = TRUE)) quit(status = {missing})
suppressMessages(library({package}))
X <- matrix(readBin("X", "double", {n} * {p}), {n}, byrow = TRUE)
colnames(X) <- paste0("x", seq_len({p}) - 1)
y <- drop(matrix(readBin("y", "double", {n} * {n_responses}), {n}, byrow = TRUE))
{setup}
times <- c()
while (sum(times) < {repeat_for}) {{
  started <- Sys.time()
  fit <- {call}
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}}
writeBin(as.double(c(median(times), {result})), "out")
"""


def run(package, X, y, call, result="NULL", setup="", timeout=300):
    """Time `call`, which sees X and y, and return the numbers that `result` takes from `fit`."""
    if not shutil.which("Rscript"):
        return Timing(note="skipped: no R")
    n, p = X.shape
    script = _SCRIPT.format(
        package=package,
        missing=_MISSING,
        n=n,
        p=p,
        n_responses=y.size // n,
        setup=setup,
        repeat_for=REPEAT_FOR,
        call=call,
        result=result,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run.R").write_text(script)
        X.astype(float).tofile(folder / "X")
        y.astype(float).tofile(folder / "y")
        try:  # the extra seconds are for starting R
            done = subprocess.run(
                ["Rscript", "run.R"],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=timeout + 2,
            )
        except subprocess.TimeoutExpired:
            return Timing(timeout, note=f"> {timeout}", is_lower_bound=True)
        if done.returncode == _MISSING:
            return Timing(note=f"skipped: no {package}")
        if done.returncode:
            return Timing(note=f"failed: {' '.join(done.stderr.split())[:80]}")
        seconds, *values = np.fromfile(folder / "out")
    return Timing(seconds, np.array(values))
