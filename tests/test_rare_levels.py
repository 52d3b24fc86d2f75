"""GLMs with rare levels, whose columns stay sparse, against plain dense fits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax

from sklearn_subset import StepwiseSelector, stepwise_path
from sklearn_subset._families._split import SplitColumns
from sklearn_subset._models import make_model
from sklearn_subset._models._fits import Outcome
from sklearn_subset._problem import _columns
from sklearn_subset._problem._options import ModelOptions
from sklearn_subset._problem._reading import read_design
from sklearn_subset._search.stepwise import _lookout

from . import naive

FAMILIES = ["binomial", "poisson", "multinomial", "cox"]
N_ROWS, N_LEVELS = 120, 12
GROUPS = np.array([0, *[1] * (N_LEVELS - 1), 2, 3, 4])

pytestmark = pytest.mark.filterwarnings("ignore:The response shows separation")


@pytest.fixture(autouse=True)
def treat_small_tables_as_large(monkeypatch):
    for name in ("_SPLIT_COST", "_PYTHON_COST", "_PYTHON_ROW_COST", "_MANY_ROWS"):
        monkeypatch.setattr(_columns, name, 0)


def simulate(family, silent_level):
    """Return a number, a factor and three rare counts. One level has no events, if it is given."""
    rng = np.random.default_rng(0)
    level, number = np.arange(N_ROWS) % N_LEVELS, rng.standard_normal(N_ROWS)
    rare = (rng.random((N_ROWS, 3)) < 0.07) * rng.integers(1, 3, (N_ROWS, 3))
    X = np.column_stack([number, np.eye(N_LEVELS)[level, 1:], rare])
    # The first rows give every level every class.
    y = np.where(np.arange(N_ROWS) < 3 * N_LEVELS, np.arange(N_ROWS) // N_LEVELS, -1)
    y = np.where(y < 0, rng.binomial(2, expit(number + rare[:, 0])), y) * (level != silent_level)
    if family == "cox":
        return X, np.column_stack([y > 0, rng.integers(1, 30, N_ROWS)])
    return X, y > 1 if family == "binomial" else y


def expand(family, X, y, coef):
    """Return half of -2 log L, less a constant, and its gradient and Hessian."""
    if family == "cox":
        risks = naive.cox_terms(y) * np.exp(X @ coef)
        shares = risks / risks.sum(axis=1, keepdims=True)
        expected, means = shares.sum(axis=0), shares @ X
        value = np.log(risks.sum(axis=1)).sum() - y[:, 0] @ X @ coef
        return value, (expected - y[:, 0]) @ X, (X.T * expected) @ X - means.T @ means
    A = np.column_stack([np.ones(len(y)), X])
    if family == "poisson":
        mean = np.exp(A @ coef)
        return mean.sum() - y @ A @ coef, (mean - y) @ A, (A.T * mean) @ A
    eta = np.column_stack([np.zeros(len(y)), A @ coef.reshape(-1, A.shape[1]).T])
    chances, is_own = softmax(eta, axis=1), y[:, None] == np.arange(eta.shape[1])
    others = chances[:, 1:].T
    blocks = [
        [(A.T * p * ((a == b) - q)) @ A for b, q in enumerate(others)] for a, p in enumerate(others)
    ]
    gradient = ((chances - is_own)[:, 1:].T @ A).ravel()
    return -np.log(chances[is_own]).sum(), gradient, np.block(blocks)


def least_misfit(family, X, y):
    """Take damped Newton steps until -2 log L stops falling, even if that is at infinity."""
    at = partial(expand, family, X, y)
    coef = np.zeros((X.shape[1] + (family != "cox")) * (2 if family == "multinomial" else 1))
    value, gradient, hessian = at(coef)
    for _ in range(60):
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-14)[0]
        if gradient @ step < 1e-11:
            break
        coef = coef - step / max(np.abs(step).max() / 2, 1)
        value, gradient, hessian = at(coef)
    return 2 * value


def model_of(family, X, y):
    return make_model(read_design(X, y, None, ModelOptions(family, feature_groups=GROUPS))[0])


@pytest.mark.parametrize("silent_level", [None, 0, 5])
@pytest.mark.parametrize("family", FAMILIES)
def test_fits_and_bounds_on_entries(family, silent_level):
    X, y = simulate(family, silent_level)
    model, n_bounds = model_of(family, X, y), 0
    for inside in ([0], [0, 1]):
        terms = np.isin(np.arange(5), inside)
        model.move_to(terms)
        constant = model.deviance - least_misfit(family, X[:, terms[GROUPS]], y)
        moves = (~terms).nonzero()[0]
        for move, bound in zip(moves, model.outlook(moves).deviance, strict=True):
            true = constant + least_misfit(family, X[:, terms[GROUPS] | (move == GROUPS)], y)
            assert model.try_move(move) == (pytest.approx(true, rel=1e-9), True)
            assert bound <= true
            n_bounds += bound > 0
    assert isinstance(model.fit.matrix, SplitColumns)
    assert model.fit.outcome == (Outcome.CONVERGED if silent_level is None else Outcome.SEPARATED)
    assert n_bounds or family in ("multinomial", "cox")


@pytest.mark.parametrize("family", FAMILIES)
def test_firths_coefficients_are_stationary(family):
    X, y = simulate(family, 5)
    X, groups = X[:, :N_LEVELS], GROUPS[:N_LEVELS]
    model = StepwiseSelector(2, family=family, feature_groups=groups).fit(X, y)
    table = model.summary().coefficients
    coef = np.asarray(table["coef"])

    def penalised(coef):
        value, _, hessian = expand(family, X, y, coef)
        return value - np.linalg.slogdet(hessian)[1] / 2

    slopes = [penalised(coef + step) - penalised(coef - step) for step in 1e-5 * np.eye(len(coef))]
    assert_allclose(np.array(slopes) / 2e-5, 0, atol=1e-6)
    assert np.isnan(table["std_error"]).sum() == (2 if family == "multinomial" else 1)


def test_a_separated_negative_binomial_fit_is_not_bounded_at_its_own_theta():
    X, y = simulate("poisson", 5)
    y = y * np.random.default_rng(3).geometric(0.2, N_ROWS)
    model, moves = model_of("negative_binomial", X, y), np.array([0, 2, 3, 4])
    model.move_to(np.arange(5) == 1)
    assert (model.outlook(moves).deviance <= [model.try_move(m).deviance for m in moves]).all()


def test_a_sparse_table_gives_the_same_walk(monkeypatch):
    monkeypatch.setattr(_columns, "_SMALL_TABLE", 0)
    X, y = simulate("poisson", 0)
    dense, thin = (
        stepwise_path(table, y, family="poisson", feature_groups=GROUPS)
        for table in (X, sparse.csr_array(X))
    )
    assert_allclose(thin.deviance, dense.deviance, rtol=1e-9)
    assert_allclose(thin.predict(X, -1), dense.predict(X, -1), rtol=1e-7)


def test_a_walk_of_dear_moves_ends_soon_after_its_best(monkeypatch):
    monkeypatch.setattr(_lookout, "_DEAR_MOVE", 0)
    monkeypatch.setattr("sklearn_subset._models._fit.Fit.work", _lookout.ORDINARY_WORK)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 110))
    y = rng.poisson(np.exp(X[:, 0] / 2 + X[:, 1] / 2))
    model = StepwiseSelector(family="poisson").fit(X, y)
    assert model.get_support(indices=True).tolist() == [0, 1]
    assert model.path_.sizes[-1] == 8
