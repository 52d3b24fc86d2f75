"""Walking from one model to the next, a term at a time."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ..._data._terms import Terms
from ..._heartbeat import beat
from ..._models._least_squares import LeastSquares
from ..._models._model import toggled
from ..._problem._squares import Squares
from ..._typing import Ints, Mask
from .._bounds import Bounds


class Judge(Protocol):
    """Follows a walk, and picks its moves."""

    @property
    def fits_exactly(self) -> bool:
        """Whether the current model leaves nothing for another term to explain."""

    def move_to(self, terms: Mask) -> int:
        """Make `terms` the current model, and return its number of coefficients."""

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        """Return the best move or, if none will do, None."""


def walk(
    terms: Terms,
    judge: Judge,
    start: Mask,
    direction: str,
    bounds: Bounds,
    *,
    stop_early: bool = False,
    held: Mask | None = None,
) -> Iterator[Mask]:
    """Yield `start` and the model after each move. The `held` terms do not move."""
    model, seen = start, set()
    may_add, may_drop = direction != "backward", direction != "forward"
    while model.tobytes() not in seen:  # p-values alone could lead round in a circle
        if direction == "both":
            seen.add(model.tobytes())
        beat()
        n_coefs, size = judge.move_to(model), np.count_nonzero(model)
        yield model
        too_small = size < bounds.min_size
        too_dear = n_coefs > bounds.max_coefs and size > bounds.min_size
        too_large = size > bounds.max_size or too_dear
        movable = np.zeros(len(terms), dtype=bool)
        has_room = size < bounds.max_size and not too_large
        if may_add and has_room and (too_small or not judge.fits_exactly):
            movable |= terms.addable(model)
        if may_drop and size > bounds.min_size:
            movable |= terms.droppable(model)
        move = judge.pick(
            (movable if held is None else movable & ~held).nonzero()[0],
            math.inf if too_small else bounds.max_coefs,
            must_improve=stop_early and not (too_small or too_large),
        )
        if move is None:
            return
        model = toggled(model, move)


def without_redundant_terms(squares: Squares, model: Mask) -> Mask:
    """Remove terms that add nothing to the earlier ones, unless they are forced or needed."""
    terms, counts = squares.terms, squares.reduced.scaling.varies[:-1]
    if squares.reduced.gram is None:
        ranks = LeastSquares(squares)
        ranks.move_to(model)
        counts = ranks.state.active
    adds_rank = model & terms.owning(counts)
    return terms.with_parents(adds_rank | terms.forced)
