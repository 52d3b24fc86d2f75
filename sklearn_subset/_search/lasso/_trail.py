"""Keeping the solutions that a solver passes."""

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
        solver, n_waiting = self.solver, len(self) - len(self._deviance)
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
        counts = [len(columns) for columns, _ in self._points]
        columns = np.concatenate([np.empty(0, np.int64), *(point[0] for point in self._points)])
        values = np.concatenate([solver.coef[:0], *(point[1] for point in self._points)])
        is_used = np.zeros(len(table.reach), dtype=bool)
        is_used[table.group[columns[values.any(axis=1)]]] = is_used[-1] = True
        is_kept, places = is_used[table.group[columns]], is_used[table.group].cumsum() - 1
        dense = np.zeros((len(self), solver.n_classes, places[-1] + 1))
        rows = np.arange(len(self)).repeat(counts)
        dense[rows[is_kept], :, places[columns[is_kept]]] = values[is_kept]
        return solver.coordinates.in_user_units(is_used.nonzero()[0], solver.reported(dense))

    def _measure(self) -> None:
        waiting = self._etas[: len(self) - len(self._deviance)]
        self._deviance += self.solver.deviances(waiting).tolist()
