"""The terms that the search with a ridge branches on, and what else its sizes and ridges share."""

import numpy as np

from ..._heartbeat import beat
from ..._typing import Floats, Ints, Mask
from ._curvature import Curvature, certify
from ._fitting import RidgeFit
from ._whitened import Whitened

_ALL_AT_ONCE = 150  # terms: no more are worth leaving out
_MAX_VALUES = 2**26  # in the working set's columns
_MAX_ADDED_VALUES = 2**23  # between two looks at the clock
_BLOCK_VALUES = 2**21


class WorkingSet:
    """It only grows, so a later size or ridge starts with what the earlier ones needed."""

    def __init__(self, whitened: Whitened) -> None:
        self.whitened, self.all_terms = whitened, whitened.terms
        self.terms: Ints = np.empty(0, dtype=np.int64)
        self._store: Floats = np.empty((0, len(whitened.weight)))  # `block`, with room to grow
        self.starts: Ints = np.zeros(1, dtype=np.int64)
        # A constant term is a candidate only if another needs it.
        self.is_outside = self.all_terms.with_parents((whitened.ranks > 0) | self.all_terms.forced)
        self.n_candidates = int(self.is_outside.sum())
        self.known: dict[int, Mask] = {}  # a good model of each size, to offer to the next ridge
        self.curvature: Curvature | None = None  # until it has been looked for
        self._certifying = certify(whitened)
        self._last_fit = np.zeros(len(self.all_terms.columns) + 1)  # by column, then the intercept
        self.add(self.is_outside if self.n_candidates <= _ALL_AT_ONCE else self.all_terms.forced)

    @property
    def block(self) -> Floats:
        """The whitened columns, one in each row."""
        return self._store[: self.starts[-1]]

    def add(self, wanted: Mask) -> None:
        new = (self.all_terms.with_parents(wanted) & self.is_outside).nonzero()[0]
        if not len(new):
            return
        terms = np.append(self.terms, new)
        starts = np.append(0, self.all_terms.widths[terms].cumsum())
        self._reserve(int(starts[-1]))
        end, n_rows = self.block.shape
        n_blocks = min(1 + (starts[-1] - end) * n_rows // _BLOCK_VALUES, len(new))
        for some in np.array_split(new, n_blocks):
            beat()
            block = self.whitened.block(some)
            self._store[end : end + len(block)] = block
            end += len(block)
        self.terms, self.starts = terms, starts
        self.is_outside[new] = False

    def add_strongest(self, strengths: Floats, count: int, *, is_needed: bool = False) -> bool:
        """Add the outside terms that lead in each row. Return False if there is no room."""
        if not is_needed:
            n_columns, n_rows = self.block.shape
            room = min(_MAX_VALUES // n_rows - n_columns, _MAX_ADDED_VALUES // n_rows + 1)
            if room <= 0:
                return False
            strengths = strengths[:room]
            count = min(count, room // len(strengths))
        count = min(count, int(self.is_outside.sum()))
        if count:
            outside = np.where(self.is_outside, strengths, -1)
            self.add(self.all_terms.only(np.argpartition(outside, -count)[:, -count:].ravel()))
        return count > 0

    def seek_curvature(self) -> None:
        """Do a slice of the work, which a later size or ridge may finish."""
        self.curvature = next(self._certifying)
        if self.curvature is not None:
            self._certifying.close()

    def fit(self, model: Mask, ridge: float) -> RidgeFit:
        """Fit some of its terms. The coefficients go in the order of all the terms."""
        places = model[self.terms].nonzero()[0]
        places = places[self.terms[places].argsort()]
        terms = self.terms[places]
        columns = self.whitened.columns_of(terms)
        shifts = self.starts[places] - self.all_terms.starts[terms]
        block = self._store[columns + shifts.repeat(self.all_terms.widths[terms])]
        fit = self.whitened.fitter.fit(block, ridge, self._last_fit[np.append(columns, -1)])
        if fit.has_converged:
            self._last_fit[columns], self._last_fit[-1] = fit.coef, fit.intercept
        return fit

    def merits(self, score: Floats) -> Floats:
        """Return each of its terms' squared product with a score, for each coefficient."""
        strengths = np.add.reduceat((self.block @ score) ** 2, self.starts[:-1])
        return strengths / np.maximum(self.whitened.ranks[self.terms], 1)

    def _reserve(self, n_columns: int) -> None:
        if n_columns > len(self._store):
            old, n_rows = self.block, self._store.shape[1]
            capacity = min(3 * n_columns, _MAX_VALUES // n_rows, len(self.all_terms.columns))
            self._store = np.empty((max(capacity, n_columns), n_rows))
            self._store[: len(old)] = old
