"""StepwiseSelector around another estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import GammaRegressor, LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from sklearn_subset import CrossValidationDisplay, StepwiseSelector

from . import data
from .test_gaps import with_factor, with_gaps
from .test_reports import marked


def test_it_gets_the_frame_with_its_types_and_gaps():
    X, y = with_gaps(200)
    X = X.astype({"g": "category"})
    model = StepwiseSelector(3, estimator=HistGradientBoostingRegressor(max_iter=8), cv=2)
    with threadpool_limits(1):  # its threads crawl when the cores are busy
        model.fit(X, y)
    assert model.estimator_.feature_names_in_.tolist() == ["a", "c", "g"]
    assert model.estimator_.is_categorical_.tolist() == [False, False, True]
    assert_allclose(model.predict(X), model.estimator_.predict(X[["a", "c", "g"]]))


def test_gaps_reach_a_model_that_needs_its_text_coded():
    X, y = with_gaps(200)
    model = StepwiseSelector(3, estimator=DecisionTreeRegressor(max_depth=4, random_state=0), cv=2)
    assert model.fit(X, y).terms_.tolist() == ["a", "c", "g"]
    coded = np.column_stack([X.a, X.c, X.g == "v", X.g == "w", X.g.isna()])
    assert_allclose(model.predict(X), model.estimator.fit(coded, y).predict(coded))


def test_a_pipeline_codes_its_own_factors():
    coder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    model = StepwiseSelector(3, estimator=make_pipeline(coder, Ridge())).fit(*with_factor())
    assert model.estimator_[0].get_feature_names_out()[-1] == "onehotencoder__g_w"


def test_factors_are_coded_for_a_model_that_takes_only_numbers():
    X, y = with_factor()
    X["g"] = X.g.map({"u": 1, "v": 2, "w": 3}).astype("category")
    wrapped = StepwiseSelector(3, estimator=LinearRegression()).fit(X, y)
    assert_allclose(wrapped.predict(X), StepwiseSelector(3).fit(X, y).predict(X))


@pytest.mark.parametrize("seed", range(3))
def test_it_is_scored_by_its_own_score(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((150, 6))
    y, inner = rng.gamma(1, np.exp(X @ [0.8, 0.6, 0.5, 0.4, 0, 0])), GammaRegressor(alpha=0)
    theirs = SequentialFeatureSelector(inner, n_features_to_select=2, cv=5).fit(X, y)
    assert_array_equal(
        StepwiseSelector(2, estimator=inner, cv=5).fit(X, y).support_, theirs.support_
    )


class TimeModel(BaseEstimator):
    """Takes a structured y, as survival models do."""

    def fit(self, X, y):
        self.line_ = LinearRegression().fit(X, y["time"])
        return self

    def predict(self, X):
        return self.line_.predict(X)

    def score(self, X, y):
        return -np.mean(np.abs(self.predict(X) - y["time"]))


def test_any_y_that_it_accepts():
    X, y = data.plain_frame()
    records = np.rec.fromarrays([y > 0, y], names="event,time")
    for inner, response in ((TimeModel(), records), (Ridge(), np.column_stack([y, -y]))):
        assert {"a", "c"} <= set(StepwiseSelector(estimator=inner).fit(X, response).terms_)


def test_weights_for_a_model_that_takes_none():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no weights"):
        StepwiseSelector(estimator=KNeighborsRegressor()).fit(*data.simple(), np.arange(60))


def test_its_scores_are_reported_and_drawn():
    model = StepwiseSelector(estimator=Ridge()).fit(*data.plain_frame())
    assert_allclose(model.summary().models["cv_score"][1:], model.steps_.criterion)
    ax = CrossValidationDisplay.from_estimator(model).ax_
    assert marked(ax, "chosen") == [model.n_features_to_select_]
