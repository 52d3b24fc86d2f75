"""Fits that move from one model to another."""

from collections.abc import Callable
from functools import partial

from .._problem._design import Design, LeastSquaresDesign
from .._problem._squares import Squares
from ._glm import GeneralisedLinear
from ._least_squares import LeastSquares
from ._model import Model


def model_maker(design: Design, squares: Squares | None = None) -> Callable[[], Model]:
    """Return a maker of models that holds no more of the design than they need."""
    squares = squares or design.squares
    if isinstance(design, LeastSquaresDesign):
        return partial(LeastSquares, squares)
    return partial(GeneralisedLinear, design, squares)


def make_model(design: Design) -> Model:
    return model_maker(design)()
