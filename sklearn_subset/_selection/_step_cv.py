"""The stepwise judge that scores each move by cross-validation."""

import numpy as np

from .._fits import Fits
from .._parallel import count_workers, run_tasks
from .._search._glm import make_model
from .._search._least_squares import LeastSquares
from .._search._model import toggled
from .._search._stepwise import useful_moves
from .._typing import Floats, Ints, Mask
from ._validation import Fold, Validation

_BLOCK_VALUES = 2**21
_TIE = 1e-12


class ByValidation:
    """Picks the move with the best mean score over the folds, and notes each model's score."""

    def __init__(self, validation: Validation, n_jobs: int | None) -> None:
        self.design, self.folds = validation.design, validation.folds()
        self.n_workers = count_workers(n_jobs)
        self.scores: list[float] = []
        self._next_score: float | None = None
        self._ranks = None if self.design.is_external else LeastSquares(self.design)
        can_update = (
            self.design.is_least_squares
            and self.folds[0].scores_predictions
            and not self.design.rows.is_lazy
        )
        self._models = [LeastSquares(fold.design) for fold in self.folds] if can_update else []

    def move_to(self, terms: Mask) -> int:
        self.terms = terms
        self.scores.append(
            self._refit([terms])[0] if self._next_score is None else self._next_score
        )
        if self._ranks is None:
            return int(self.design.terms.widths[terms].sum())
        self._ranks.move_to(terms)
        return self._ranks.n_coefs

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        if self._ranks is not None:
            moves, _ = useful_moves(self._ranks, moves, max_coefs)
        if not len(moves):
            return None
        scores, leaving = self._score_moves(moves), self.terms[moves]
        if np.isnan(scores).all():
            raise ValueError("scoring gave NaN for every move, so none can be chosen.")
        top = np.nanmax(scores)
        tied = (scores >= top - _TIE * abs(top)).nonzero()[0]
        best = tied[leaving[tied]][-1] if leaving[tied].any() else tied[0]
        margin = _TIE * abs(top) * (-1 if leaving[best] else 1)
        if must_improve and (
            scores[best] < self.scores[-1] + margin
            or (scores[best] == self.scores[-1] and not leaving[best])
        ):
            return None
        self._next_score = float(scores[best])
        return int(moves[best])

    def _score_moves(self, moves: Ints) -> Floats:
        terms, scores = self.design.terms, np.zeros(len(moves))
        is_simple = (terms.widths[moves] == 1) & bool(self._models)
        currents = [model.fit_all(self.terms[None]).coefs for model in self._models]
        if any(model.aliased().any() for model in self._models):
            is_simple &= ~self.terms[moves]
        for fold, model, coefs in zip(self.folds, self._models, currents, strict=False):
            eta, candidates = fold.predict(coefs), fold.test_rows[:, terms.columns]
            for block in _blocks(is_simple.nonzero()[0], _BLOCK_VALUES // len(eta)):
                changes = model.changes_in_prediction(terms.starts[moves[block]], candidates)
                scores[block] += fold.score_predictions(eta + changes) / len(self.folds)
        for block in _blocks((~is_simple).nonzero()[0], _BLOCK_VALUES // len(terms)):
            scores[block] = self._refit([toggled(self.terms, move) for move in moves[block]])
        return scores

    def _refit(self, models: list[Mask]) -> Floats:
        shares = np.array_split(np.array(models), min(self.n_workers, len(models)))
        tasks = [(fold, share) for fold in self.folds for share in shares]
        scores = run_tasks(_refit_and_score, tasks, self.n_workers, releases_gil=bool(self._models))
        return np.concatenate(scores).reshape(len(self.folds), -1).mean(axis=0)


def _refit_and_score(fold: Fold, models: Mask) -> Floats:
    if fold.design.is_external:
        return fold.score(Fits.unfitted(models, fold.design.terms.widths))
    return fold.score(make_model(fold.design).fit_all(models))


def _blocks(indices: Ints, length: int) -> list[Ints]:
    length = max(length, 1)
    return [indices[start : start + length] for start in range(0, len(indices), length)]
