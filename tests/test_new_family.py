"""A family that is defined outside the package works with every search and choice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_subset import BestSubsetRegressor, StepwiseSelector, best_subset_path, split_inference
from sklearn_subset._families import FAMILIES, register
from sklearn_subset._families._rowwise import LogLink

from . import naive


# doc/contributing.rst shows the lines between these two marks.
# start
class Exponential(LogLink):
    """Waiting times with a constant hazard."""

    name = "exponential"
    requirement = "positive values only"

    def admits(self, y):
        return y.min() > 0

    def row_deviance(self, y, eta):
        excess = np.log(y) - eta
        return 2 * (np.expm1(excess) - excess)

    def derivatives(self, y, eta):
        ratio = y * np.exp(-eta)
        return ratio - 1, ratio

    def row_constant(self, y, weight):
        return 2 * (np.log(y) + 1)


# end


@pytest.fixture
def waits():
    register(Exponential())
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 5))
    yield X, rng.exponential(np.exp(X[:, 0] - 0.5 * X[:, 3]))
    del FAMILIES["exponential"]


def test_its_path_and_its_likelihood(waits):
    X, y = waits
    path = best_subset_path(X, y, family="exponential")
    best = naive.best_by_size(lambda columns: naive.glm(X, y, columns, "gamma").deviance, range(5))
    assert_allclose(path.deviance, [values[0] for values in best.values()])
    mean = path.predict(X)
    assert_allclose(
        path.criterion("aic"),
        2 * np.sum(np.log(mean) + y[:, None] / mean, axis=0) + 2 * (path.sizes + 1),
    )


@pytest.mark.parametrize(
    "model",
    [
        BestSubsetRegressor(),
        BestSubsetRegressor(criterion="cv"),
        StepwiseSelector(criterion="pvalue", p_enter=0.01),
    ],
    ids=repr,
)
def test_its_estimators(waits, model):
    model.set_params(family="exponential").fit(*waits)
    assert model.terms_.tolist() == ["x0", "x3"]
    assert "(exponential)" in model.summary().title
    assert 0.3 < model.score(*waits) < 1
    assert split_inference(model, *waits, random_state=0).p_value[1] < 1e-6
