"""The scores that the kernel can find for itself, which spares it a return for each."""

from typing import NamedTuple

import numpy as np

from ..._families._loss import Loss
from ..._jit import helper
from ..._models._compiled_newton import _exp
from ..._typing import Floats

UNKNOWN, LINEAR, LOGISTIC, EXPONENTIAL = range(4)
TARGET, SCALE, OFFSET = range(3)  # the rows of Formula.rows


class Formula(NamedTuple):
    """A row's score as `target - scale * mean(offset + sign * eta)`, for some kind of mean."""

    kind: int
    sign: float
    rows: Floats  # (3, n)


def formula_of(loss: Loss, is_least_squares: bool) -> Formula:
    if is_least_squares:
        rows = [loss.weight * loss.y, loss.weight, np.zeros(len(loss.y))]
        return Formula(LINEAR, 1.0, np.array(rows))
    form = loss.canonical
    if form is None:
        return Formula(UNKNOWN, 1.0, np.empty((3, 0)))
    sign = float(form.sign)
    rows = [sign * form.target, sign * form.scale, form.offset - sign * loss.offset]
    return Formula(LOGISTIC if form.is_logistic else EXPONENTIAL, sign, np.array(rows))


@helper
def find_score(formula: Formula, eta: Floats, out: Floats) -> None:
    target, scale, offset = formula.rows[TARGET], formula.rows[SCALE], formula.rows[OFFSET]
    if formula.kind == LINEAR:
        for i in range(len(eta)):
            out[i] = target[i] - scale[i] * eta[i]
        return
    sign = formula.sign
    for i in range(len(eta)):
        out[i] = _exp(offset[i] + sign * eta[i])
    if formula.kind == LOGISTIC:
        for i in range(len(eta)):
            out[i] /= 1 + out[i]
    for i in range(len(eta)):
        out[i] = target[i] - scale[i] * out[i]
