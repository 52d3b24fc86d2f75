"""Timing a Python peer whose pins clash with ours, in an environment of its own."""

import os
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from ..timing import REPEAT_FOR, Timing

_SCRIPT = """
import statistics, time
import numpy as np
globals().update(np.load("in.npz"))
{setup}
times = []
while sum(times) < {repeat_for}:
    started = time.perf_counter()
    fit = {call}
    times.append(time.perf_counter() - started)
np.savez("out.npz", seconds=statistics.median(times), result={result})
"""


def run(variable, arrays, setup, call, result, timeout=300):
    """Time `call` with the interpreter that an environment variable names. It sees the arrays."""
    if variable not in os.environ:
        return Timing(note=f"skipped: no {variable}")
    parts = {"setup": textwrap.dedent(setup), "call": call, "result": result}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run.py").write_text(_SCRIPT.format(repeat_for=REPEAT_FOR, **parts))
        np.savez(folder / "in.npz", **arrays)
        command = [os.environ[variable], "run.py"]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return Timing(note=f"unfinished after {timeout} s")
        if done.returncode:
            return Timing(note=f"failed: {' '.join(done.stderr.split())[-80:]}")
        with np.load(folder / "out.npz") as out:
            return Timing(float(out["seconds"]), out["result"])
