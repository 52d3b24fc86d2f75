"""Scores and deviances in compiled code, for the families that have a simple formula."""

from typing import NamedTuple

import numpy as np

from ..._families._loss import Canonical, Loss
from ..._jit import helper, kernel
from ..._models._compiled_newton import TRIAL, Workspace, evaluate, make_workspace, quick_exp
from ..._typing import Floats

UNKNOWN, LINEAR, LOGISTIC, EXPONENTIAL = range(4)
TARGET, SCALE, OFFSET = range(3)  # the rows of Formula.rows
_LEAST_SHARE = 1e-3  # of the terms that cancel in it: a smaller deviance may have lost digits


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
        out[i] = quick_exp(offset[i] + sign * eta[i])
    if formula.kind == LOGISTIC:
        for i in range(len(eta)):
            out[i] /= 1 + out[i]
    for i in range(len(eta)):
        out[i] = target[i] - scale[i] * out[i]


class Deviances:
    """The deviance of each of a batch of predictors, for a loss that has a canonical form."""

    def __init__(self, loss: Loss, form: Canonical) -> None:
        self._loss = loss
        self._form = form._replace(offset=form.offset - form.sign * loss.offset).writable()
        self._workspace = make_workspace(0, len(loss.offset))

    def __call__(self, etas: Floats) -> Floats:
        deviances = np.empty(len(etas))
        _find_deviances(self._form, etas, self._workspace, deviances)
        if (deviances > _LEAST_SHARE * self._form.magnitude).all():
            return deviances
        return self._loss.deviances(etas)


@kernel
def _find_deviances(form: Canonical, etas: Floats, workspace: Workspace, out: Floats) -> None:
    trial = workspace.rows[TRIAL]
    for row in range(len(etas)):
        for i in range(len(trial)):
            trial[i] = form.offset[i] + form.sign * etas[row, i]
        out[row] = evaluate(form, workspace)
