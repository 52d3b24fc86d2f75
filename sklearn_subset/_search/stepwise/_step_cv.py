"""The judges that score each move by cross-validation."""

import numpy as np

from ..._data._dask import is_lazy
from ..._models import make_model
from ..._models._fits import Subsets
from ..._models._least_squares import LeastSquares
from ..._models._model import toggled
from ..._models._wrapped import WrappedProblem
from ..._parallel import count_workers, run_tasks
from ..._problem._design import Design
from ..._tolerances import SCORE_TIE
from ..._typing import Floats, Ints, Mask
from ..._validation._fold import Fold, LeastSquaresFold
from ..._validation._folds import Validation
from ._judges import useful_moves

_BLOCK_VALUES = 2**21


class ByValidation:
    """Picks the move with the best mean score over the folds, and notes each model's scores."""

    fits_exactly = False  # a score on other rows can still improve
    _releases_gil = False

    def __init__(self, validation: Validation, n_jobs: int | None) -> None:
        self.problem, self.folds = validation.problem, validation.folds()
        self.n_workers = count_workers(n_jobs)
        self.scores: list[Floats] = []  # of each model visited, by fold
        self._next_scores: Floats | None = None

    def move_to(self, terms: Mask) -> int:
        self.terms = terms
        self.scores.append(self._score_start() if self._next_scores is None else self._next_scores)
        return int(self.problem.terms.widths[terms].sum())

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        if not len(moves):
            return None
        by_fold, leaving = self._score_moves(moves), self.terms[moves]
        scores, now = by_fold.mean(axis=0), self.scores[-1].mean()
        if np.isnan(scores).all():
            raise ValueError("scoring gave NaN for every move, so none can be chosen.")
        top = np.nanmax(scores)
        tied = (scores >= top - SCORE_TIE * abs(top)).nonzero()[0]
        best = tied[leaving[tied]][-1] if leaving[tied].any() else tied[0]
        margin = SCORE_TIE * abs(top)
        # A term may leave on a tie, but not enter.
        is_no_better = (
            scores[best] < now - margin if leaving[best] else scores[best] <= now + margin
        )
        if must_improve and is_no_better:
            return None
        self._next_scores = by_fold[:, best]
        return int(moves[best])

    def _score_start(self) -> Floats:
        problem = self.problem
        if isinstance(problem, WrappedProblem) and not (self.terms.any() or problem.has_null_model):
            return np.full(len(self.folds), np.nan)
        return self._refit([self.terms])[:, 0]

    def _score_moves(self, moves: Ints) -> Floats:
        """Return shape (n_folds, n_moves)."""
        blocks = _blocks(moves, _BLOCK_VALUES // len(self.terms))
        return np.hstack([self._refit([toggled(self.terms, m) for m in block]) for block in blocks])

    def _refit(self, models: list[Mask]) -> Floats:
        shares = np.array_split(np.array(models), min(self.n_workers, len(models)))
        tasks = [(fold, share) for fold in self.folds for share in shares]
        scores = run_tasks(_refit_and_score, tasks, self.n_workers, releases_gil=self._releases_gil)
        return np.concatenate(scores).reshape(len(self.folds), -1)


class ByLinearValidation(ByValidation):
    """Also skips moves that add no rank, and scores least squares' moves without refitting."""

    def __init__(self, validation: Validation, n_jobs: int | None) -> None:
        super().__init__(validation, n_jobs)
        assert isinstance(self.problem, Design)
        self._ranks = LeastSquares(self.problem.squares)
        self._updated = [
            (fold, LeastSquares(fold.problem.squares))
            for fold in self.folds
            if isinstance(fold, LeastSquaresFold)
            and fold.scores_predictions
            and not is_lazy(fold.whole.X)
        ]
        self._releases_gil = bool(self._updated)

    def move_to(self, terms: Mask) -> int:
        super().move_to(terms)
        self._ranks.move_to(terms)
        return self._ranks.n_coefs

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        moves, _ = useful_moves(self._ranks, moves, max_coefs)
        return super().pick(moves, max_coefs, must_improve=must_improve)

    def _score_moves(self, moves: Ints) -> Floats:
        terms, scores = self.problem.terms, np.zeros((len(self.folds), len(moves)))
        is_simple = (terms.widths[moves] == 1) & bool(self._updated)
        currents = [model.fit_all(self.terms[None]).coefs for _, model in self._updated]
        if any(model.aliased().any() for _, model in self._updated):
            is_simple &= ~self.terms[moves]
        for i, (fold, model) in enumerate(self._updated):
            eta, candidates = fold.predict(currents[i]), fold.test_rows.matrix[:, terms.columns]
            for block in _blocks(is_simple.nonzero()[0], _BLOCK_VALUES // len(eta)):
                changes = model.changes_in_prediction(terms.starts[moves[block]], candidates)
                scores[i, block] = fold.score_predictions(eta + changes)
        if not is_simple.all():
            scores[:, ~is_simple] = super()._score_moves(moves[~is_simple])
        return scores


def _refit_and_score(fold: Fold, models: Mask) -> Floats:
    if isinstance(fold.problem, Design):
        return fold.score(make_model(fold.problem).fit_all(models))
    return fold.score(Subsets(models))


def _blocks(indices: Ints, length: int) -> list[Ints]:
    length = max(length, 1)
    return [indices[start : start + length] for start in range(0, len(indices), length)]
