"""The path scorer and criterion="cv", against grid searches and R."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    OneSERule,
    StepwiseSelector,
    cross_validate_path,
)

from . import data

MSE = "neg_mean_squared_error"
METHODS = {
    "exhaustive": BestSubsetRegressor(),
    "forward": StepwiseSelector(),
    "backward": StepwiseSelector(direction="backward"),
    "lasso": LassoRefit(alphas=6, gamma=[0, 0.5]),
}
every_method = pytest.mark.parametrize("model", METHODS.values(), ids=METHODS)


def fold_scores(results):
    return np.array([values for key, values in results.items() if key.startswith("split")])


def assert_equals_grid_search(model, X, y, cv, scoring=None, theirs=MSE, n_jobs=None, weight=None):
    params = {} if weight is None else {"sample_weight": weight}
    results = cross_validate_path(model, X, y, cv=cv, scoring=scoring, n_jobs=n_jobs, params=params)
    grid = [{name: [value] for name, value in candidate.items()} for candidate in results["params"]]
    search = GridSearchCV(
        model, grid, cv=cv, scoring=scoring or theirs, refit=False, error_score="raise"
    )
    search.fit(X, y, **params)
    assert_allclose(fold_scores(results), fold_scores(search.cv_results_), rtol=1e-9, atol=1e-12)
    assert set(results) == {*search.cv_results_, "sem_test_score"}


@every_method
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "cv", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)], ids=repr
)
def test_equals_a_grid_search(model, cv, n_jobs):
    X, y = data.simple()
    assert_equals_grid_search(model, X + 100, y, cv, n_jobs=n_jobs)


@every_method
@pytest.mark.parametrize(
    "scoring", [None, "r2", "neg_root_mean_squared_error", "explained_variance"]
)
def test_scorers_and_weights(model, scoring):
    assert_equals_grid_search(model, *data.simple(), 3, scoring, weight=np.arange(60) % 4)


@every_method
@pytest.mark.parametrize("scoring", [None, "explained_variance"])
def test_a_pipeline_is_fitted_inside_each_fold(model, scoring):
    X, y = data.simple(p=3)
    X[::7, 0] = np.nan
    pipeline = make_pipeline(
        SimpleImputer(), PolynomialFeatures(interaction_only=True, include_bias=False), model
    )
    assert_equals_grid_search(pipeline, X, y, 3, scoring)


class NoisyInTraining(FunctionTransformer):
    """Like a target encoder, it treats the rows that it is fitted on differently."""

    def fit_transform(self, X, y=None):
        return np.round(X)


def test_a_step_whose_fit_transform_is_special():
    X, y = data.simple()
    encoder = NoisyInTraining()
    assert_equals_grid_search(
        make_pipeline(encoder, StepwiseSelector()), X, y, KFold(3, shuffle=True, random_state=0)
    )


def test_glms_and_offsets():
    X, y = data.frame("insurance")
    model, cv = (
        BestSubsetRegressor(family="poisson", offset="Holders"),
        KFold(3, shuffle=True, random_state=0),
    )
    assert_equals_grid_search(model, X, y, cv, theirs="neg_mean_poisson_deviance", n_jobs=2)
    X, y = data.simple(noise=4)
    assert_equals_grid_search(
        BestSubsetClassifier(), X, np.where(y > 0, "up", "down"), 3, "roc_auc"
    )
    default, log_loss = (
        cross_validate_path(BestSubsetClassifier(), X, y > 0, scoring=s)
        for s in (None, "neg_log_loss")
    )
    assert_allclose(fold_scores(default), 2 * fold_scores(log_loss))


@pytest.mark.parametrize(
    "options", [{"criterion": "step_cv"}, {"estimator": KNeighborsRegressor(), "max_features": 2}]
)
def test_nested_step_cv(options):
    assert_equals_grid_search(StepwiseSelector(cv=3, **options), *data.simple(), 2, MSE)


@pytest.mark.parametrize(
    ("method", "sizes"), [("exhaustive", [11, 4]), ("forward", [8, 3]), ("backward", [8, 4])]
)
def test_hitters(method, sizes):
    X, y = data.dummies("hitters")
    model, theirs = (
        clone(METHODS[method]).set_params(criterion="cv", cv=KFold(10)),
        data.expected("leaps")["cv"][method],
    )
    assert [
        model.set_params(rule=rule).fit(X, y).n_features_to_select_ for rule in ("min", "one_se")
    ] == sizes
    assert_allclose(-model.cv_results_["mean_test_score"], theirs["mean"], rtol=1e-9)
    assert_allclose(model.cv_results_["sem_test_score"], theirs["se"], rtol=1e-9)
    if "fold_mse" in theirs:
        assert_allclose(-fold_scores(model.cv_results_), theirs["fold_mse"], rtol=1e-9)
    assert model.set_params(rule=OneSERule(n_se=0)).fit(X, y).n_features_to_select_ == sizes[0]


@every_method
def test_splitters(model):
    X, y = data.simple()
    model = clone(model).set_params(criterion="cv")
    for cv in (LeaveOneOut(), TimeSeriesSplit(3)):
        assert model.set_params(cv=cv).fit(X, y).support_[[0, 2]].all()
    results = (
        model.set_params(cv=RepeatedKFold(n_splits=4, n_repeats=9, random_state=0))
        .fit(X, y)
        .cv_results_
    )
    assert_allclose(results["sem_test_score"], fold_scores(results).std(axis=0, ddof=1) / 2)

    model.set_params(cv=KFold().split(X)).fit(X, y)
    with pytest.raises(ValueError, match="generator is used up"):
        model.fit(X, y)

    model.set_params(cv=[(np.arange(40), np.arange(40, 60))], rule="min").fit(X, y)
    with pytest.raises(ValueError, match="two or more"):
        model.set_params(rule="one_se").fit(X, y)


def test_only_sizes_that_every_fold_reached():
    rows = np.arange(20)
    results = cross_validate_path(
        StepwiseSelector(), *data.noise(20, 30), cv=[(rows[:6], rows[6:]), (rows[6:], rows[:6])]
    )
    assert results["param_n_features_to_select"].tolist() == [0, 1, 2, 3, 4, 5]


@every_method
@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(model, routing):
    X, y = data.simple()
    groups, weight = np.arange(60) % 6, 1 + np.arange(60) % 4
    model = clone(model).set_params(criterion="cv", cv=GroupKFold(3))
    listed = clone(model).set_params(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, weight)
    with sklearn.config_context(enable_metadata_routing=routing):
        model.fit(X, y, weight, groups=groups)
        results = cross_validate_path(
            model, X, y, cv=GroupKFold(3), groups=groups, params={"sample_weight": weight}
        )
        with pytest.raises(TypeError, match="gruops"):
            clone(model).fit(X, y, gruops=groups)
    for found in (model.cv_results_, results):
        assert_allclose(fold_scores(found), fold_scores(listed.cv_results_))


def test_routing_through_a_search_and_to_a_scorer():
    X, y = data.simple()
    groups, weight = np.arange(60) % 6, 1 + np.arange(60) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        inner = StepwiseSelector(criterion="cv", cv=GroupKFold(2))
        search = GridSearchCV(inner, {"rule": ["min"]}, cv=GroupKFold(3), error_score="raise")
        assert search.fit(X, y, groups=groups).best_estimator_.support_[0]

        def scores(scoring):
            model = StepwiseSelector(criterion="cv", scoring=scoring)
            return fold_scores(model.fit(X, y, sample_weight=weight).cv_results_)

        def scorer():
            return make_scorer(mean_absolute_error, greater_is_better=False)

        weighted = scores("neg_mean_absolute_error")
        assert_allclose(scores(scorer().set_score_request(sample_weight=True)), weighted)
        assert not np.allclose(scores(scorer().set_score_request(sample_weight=False)), weighted)
        assert_allclose(scores(scorer()), weighted)
        assert_allclose(
            scores(lambda model, X, y: -mean_absolute_error(y, model.predict(X))),
            scores(scorer().set_score_request(sample_weight=False)),
        )


def test_nested_parallel_use():
    X, y = data.simple()
    nested = cross_val_score(BestSubsetRegressor(criterion="cv", n_jobs=-1), X, y, n_jobs=2)
    assert_allclose(nested, cross_val_score(BestSubsetRegressor(criterion="cv"), X, y))


def test_a_fold_that_is_cut_short_spoils_the_proof():
    model = BestSubsetRegressor(criterion="cv", time_limit=0.3)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model.fit(*data.simple(60, 300))
    assert not model.is_optimal_
    assert model.support_[[0, 2]].all()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_flag", [True, False])
def test_folds_that_share_a_factorisation_score_as_a_dense_solver_does(fit_intercept, has_flag):
    rng = np.random.default_rng(0)
    t, weight = rng.uniform(10, 12, 600), rng.uniform(0.5, 2, 600)
    X, y = t[:, None] ** np.arange(1, 5), np.sin(3 * t) + rng.normal(size=600) / 10
    if has_flag:  # it is 0 in all of one fold's training rows, but 1 in a typical row
        X = np.column_stack([X, np.arange(600) < 400])
    splits = [(np.arange(400), np.arange(400, 600)), (np.arange(400, 600), np.arange(400))]
    model = StepwiseSelector(
        criterion="cv", cv=splits, fit_intercept=fit_intercept, include=range(4)
    )
    results = model.fit(X, y, sample_weight=weight).cv_results_
    table = np.vander(t - 11, 5) if fit_intercept else np.vander(t - 11, 4) * t[:, None]
    assert results["param_n_features_to_select"].tolist() == [4]
    for i, (train, test) in enumerate(splits):
        root = np.sqrt(weight[train])
        coef = np.linalg.lstsq(table[train] * root[:, None], y[train] * root)[0]
        error = np.average((y[test] - table[test] @ coef) ** 2, weights=weight[test])
        assert_allclose(results[f"split{i}_test_score"], [-error], rtol=1e-7)
