"""Keeping the solutions that a solver passes."""

from itertools import groupby

import numpy as np

from ..._models._fits import Coefficients
from ..._typing import Floats, Ints
from ._solver import Solver

_BATCH_VALUES = 2**15  # deviances are cheaper several at a time


class Trail:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._points: list[tuple[Ints, Floats]] = []
        self._intercept = np.array([len(solver.coef) - 1])
        self._deviance: list[float] = []
        self._etas = np.empty((max(_BATCH_VALUES // solver.eta.size, 1), *solver.eta.shape))

    def __len__(self) -> int:
        return len(self._points)

    def add(self) -> None:
        """Keep the solver's present point."""
        solver, n_waiting = self.solver, len(self._points) - len(self._deviance)
        columns = solver.hessian.columns if len(solver.hessian.columns) else self._intercept
        self._points.append((columns, solver.coef.take(columns, axis=0)))
        self._etas[n_waiting] = solver.eta
        if n_waiting + 1 == len(self._etas):
            self._measure()

    def deviance(self) -> Floats:
        self._measure()
        return np.array(self._deviance)

    def coefficients(self) -> Coefficients:
        solver, table = self.solver, self.solver.table
        runs = []  # of points that share a working set
        for _, run in groupby(self._points, lambda point: id(point[0])):
            points = list(run)
            runs.append((points[0][0], np.array([values for _, values in points])))
        is_used = np.zeros(len(table.reach), dtype=bool)
        is_used[-1] = True
        for columns, values in runs:
            is_used[table.group[columns[values.any(axis=(0, 2))]]] = True
        is_kept = is_used[table.group]
        places, row = is_kept.cumsum() - 1, 0
        dense = np.zeros((len(self), solver.n_classes, places[-1] + 1))
        for columns, values in runs:
            kept = is_kept[columns]
            dense[row : row + len(values), :, places[columns[kept]]] = values[:, kept].mT
            row += len(values)
        return solver.coordinates.in_user_units(is_used.nonzero()[0], solver.reported(dense))

    def _measure(self) -> None:
        waiting = self._etas[: len(self) - len(self._deviance)]
        self._deviance += self.solver.deviances(waiting).tolist()
