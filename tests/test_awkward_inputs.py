"""Numbers and shapes that break other tools, through every method."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

from sklearn_subset import (
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    best_subset_path,
    lasso_refit_path,
    stepwise_path,
)

from . import data, naive

EXACT, FORWARD, LASSO = BestSubsetRegressor(), StepwiseSelector(), LassoRefit(criterion="auto")
BACKWARD, BOTH = StepwiseSelector(direction="backward"), StepwiseSelector(direction="both")
PATHS = [best_subset_path, stepwise_path, lasso_refit_path]


def each(*models):
    return pytest.mark.parametrize("model", models, ids=repr)


every_method = each(EXACT, FORWARD, BACKWARD, BOTH, LASSO, LassoRefit())


def chosen(model, X, y, **params):
    return np.flatnonzero(clone(model).set_params(**params).fit(X, y).support_).tolist()


@every_method
@pytest.mark.parametrize("value", [0, 0.1, 1e9])
def test_a_constant_column(model, value):
    X, y = data.simple()
    X = np.insert(X, 1, value, axis=1)
    model = clone(model).fit(X, y)
    assert np.flatnonzero(model.support_).tolist() == [0, 3]
    assert not model.path_.supports[:, 1].any()
    assert not model.path_.coefs[:, 1].any()


@each(EXACT, FORWARD, BACKWARD, LASSO)
def test_a_column_that_is_constant_in_one_training_fold(model):
    X, y = data.simple()
    X[:, 4] = np.where(np.arange(60) < 3, X[:, 4], 0.3)
    model = clone(model).set_params(criterion="cv").fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert np.flatnonzero(model.support_).tolist() == [0, 2]


@every_method
def test_a_constant_is_a_candidate_without_an_intercept(model):
    X, y = data.simple()
    assert chosen(model, np.column_stack([X, np.full(60, 2.0)]), y + 9, fit_intercept=False) == [
        0,
        2,
        5,
    ]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("kind", ["duplicate", "sum", "dummies"])
def test_dependent_columns(kind, first):
    X, y = data.simple()
    extra = {
        "duplicate": X[:, [0]],
        "sum": X[:, [0]] + X[:, [2]],
        "dummies": np.eye(3)[np.arange(60) % 3],
    }[kind]
    X = np.hstack([extra, X] if first else [X, extra])
    rank = naive.least_squares(X, y, range(X.shape[1]))[1]
    assert_allclose(best_subset_path(X, y).deviance, naive.best_up_to(X, y, rank), rtol=1e-9)
    for path in [function(X, y) for function in PATHS] + [
        stepwise_path(X, y, direction="backward")
    ]:
        assert_array_equal(path.n_coefs, path.sizes)
        assert path.sizes.max() == rank
        assert_allclose(np.sum((y[:, None] - path.predict(X)) ** 2, axis=0), path.deviance)
        variance = path.deviance[-1] / (60 - rank - 1)
        assert_allclose(path.criterion("cp"), (path.deviance + 2 * path.sizes * variance) / 60)


@every_method
@pytest.mark.parametrize("noise", [1, 0])
def test_the_earlier_of_tied_columns_wins(model, noise):
    X, y = data.simple(noise=noise)
    X = np.column_stack([X, -3 * X[:, 0], X[:, 2]])
    assert chosen(model, X, y) == [0, 2]


def test_ties_between_distinct_columns():
    X = np.kron(np.eye(40), [[1], [-1], [0]])
    y = X.sum(axis=1) + np.tile([1, 1, -2], 40)
    for path in (best_subset_path(X, y, max_features=4), stepwise_path(X, y, max_features=4)):
        assert_array_equal(path.supports, np.tri(5, 40, -1, dtype=bool))


CHANGES = {
    "scaled": lambda X, y: (X * [1e-10, 1e10, 1e10, 1e-10, 1], y),
    "shifted": lambda X, y: (X + np.array([1e8, 0, 0, 1e8, 0]), y),
    "huge y": lambda X, y: (X, y * 1e18),
    "tiny y": lambda X, y: (X, y * 1e-18),
    "shifted y": lambda X, y: (X, y + 1e9),
    "integers": lambda X, y: ((X * 1000).astype(np.int16), (y * 1000).astype(int)),
    "float32": lambda X, y: (X.astype(np.float32), y.astype(np.float32)),
    "strided": lambda X, y: (np.repeat(X, 2, axis=1)[:, ::2], np.repeat(y, 2)[::2]),
    "fortran": lambda X, y: (np.asfortranarray(X), y),
}


@every_method
@pytest.mark.parametrize("change", CHANGES)
def test_units_and_types_do_not_matter(model, change):
    X, y = CHANGES[change](*data.simple())
    X.flags.writeable = y.flags.writeable = False  # a write to the caller's data would raise
    assert chosen(model, X, y) == [0, 2]


@every_method
def test_order_and_bools(model):
    X, y = data.simple()
    assert chosen(model, X[:, ::-1], y) == [2, 4]
    assert chosen(model, X > 0, y > 0) == chosen(model, (X > 0) * 1.0, (y > 0) * 1.0)


@each(EXACT, FORWARD, BACKWARD, LassoRefit(0))
def test_longley(model):
    model = (
        clone(model) if hasattr(model, "alpha") else clone(model).set_params(n_features_to_select=6)
    )
    model.fit(*data.frame("longley"))
    precise = data.expected("precise")["longley"]
    assert_allclose([model.intercept_, *model.coef_], precise["intercept_then_coef"], rtol=1e-10)
    assert model.path_.deviance[-1] == pytest.approx(precise["rss"], rel=1e-10)


@each(EXACT, FORWARD, BACKWARD, BOTH, LASSO)
@pytest.mark.parametrize("criterion", ["auto", "aic", "aicc", "bic", "ebic", "cp", "adjr2", 0.1])
@pytest.mark.parametrize("p", [5, 36])
def test_an_exact_fit(model, criterion, p):
    X, y = data.simple(p=p, noise=0)
    assert chosen(model, X, y, criterion=criterion) == [0, 2]
    assert chosen(model, X, y + 1e9, criterion=criterion) == [0, 2]


@each(EXACT, FORWARD, BACKWARD, LASSO)
def test_an_exact_fit_by_cross_validation(model):
    for seed in range(5):
        assert chosen(model, *data.simple(noise=0, seed=seed), criterion="cv", rule="min") == [0, 2]


def test_tiny_noise_is_still_noise():
    X, y = data.simple(p=9, noise=1e-6)
    assert_allclose(best_subset_path(X, y).deviance, naive.best_up_to(X, y, 9), rtol=1e-7)
    louder = data.simple(p=9, noise=1e-2)
    for model in (EXACT, FORWARD, BACKWARD):
        assert (
            chosen(model, X, y, criterion="adjr2")
            == chosen(model, *louder, criterion="adjr2")
            != [0, 2]
        )


@every_method
def test_the_null_model(model):
    X, _ = data.simple()
    assert_allclose(clone(model).fit(X, np.full(60, 0.1)).predict(X), 0.1)
    assert chosen(model, X, np.full(60, 0.1)) == []
    assert sum(chosen(model, *data.noise(60, 5, seed)) == [] for seed in range(20)) > 12


@each(EXACT, FORWARD, BACKWARD, LASSO, LassoRefit())
@pytest.mark.parametrize(
    ("n", "p", "strong"), [(60, 5, 5), (60, 12, 12), (30, 20, 20), (100, 60, 30), (100, 80, 60)]
)
def test_no_hidden_cap(model, n, p, strong):
    X, noise = data.noise(n, p)
    y = X[:, :strong].sum(axis=1) + 0.1 * noise
    assert chosen(model, X, y)[:strong] == list(range(strong))


@each(EXACT, BACKWARD)
def test_a_pair_that_only_helps_together(model):
    X, noise = data.noise(60, 5)
    X[:, 3] = X[:, 1] + 0.02 * X[:, 3]
    assert chosen(model, X, 50 * (X[:, 3] - X[:, 1]) + 0.1 * noise) == [1, 3]


# A limit that has passed before the search starts leaves it a fixed amount of work on any machine.
@each(BestSubsetRegressor(time_limit=1e-9), FORWARD, BOTH, LASSO)
@pytest.mark.parametrize("shape", [(50, 500), (100, 1000), (30, 25), (50, 25)])
def test_wide_noise_gives_a_small_model(model, shape):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        sizes = [len(chosen(model, *data.noise(*shape, seed))) for seed in range(20)]
    assert np.mean(np.array(sizes) <= 2) >= 0.9


@each(
    BACKWARD,
    BestSubsetRegressor(criterion="cp"),
    StepwiseSelector(criterion="cp"),
    LassoRefit(criterion="cp"),
)
def test_methods_that_need_the_full_model(model):
    with pytest.raises(ValueError, match=r"n = 20 and p = 30.*Use "):
        chosen(model, *data.noise(20, 30))


@each(EXACT, FORWARD, LASSO)
def test_repeated_rows(model):
    X, y = data.noise(8, 12)
    X, y = np.tile(X, (10, 1)), np.tile(y, 10)
    with pytest.raises(ValueError, match=r"rank.* 7"):
        chosen(model, X, y, n_features_to_select=9)
    with pytest.warns(UserWarning, match="8 distinct rows"):
        fitted = clone(model).fit(X, y)
    assert fitted.support_.sum() == 3
    assert not getattr(fitted, "is_optimal_", False)
    with warnings.catch_warnings(action="ignore"):
        assert len(chosen(model, X, y, max_features=12)) < 7
    assert best_subset_path(X, y).sizes[-1] == stepwise_path(X, y).sizes[-1] == 7


@each(
    BestSubsetRegressor(criterion="cv", max_features=2),
    StepwiseSelector(criterion="cv"),
    LassoRefit(),
)
def test_cross_validation_is_not_fooled_by_wide_noise(model):
    assert np.mean([cross_val_score(model, *data.noise(40, 200, seed)) for seed in range(3)]) < 0.05


@pytest.mark.parametrize("function", PATHS)
@pytest.mark.parametrize("shape", [(80, 9), (15, 40), (900, 150)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_equals_dense(function, shape, fit_intercept):
    X, y = data.noise(*shape)
    X[np.abs(X) < (0.7 if len(y) < 900 else 2.5)] = 0
    X[:, 1], X[:, 2], X[:, 3] = 1e6 + X[:, 1], 0, 0.1
    options = {
        "sample_weight": np.arange(len(y)) % 4,
        "max_features": 4,
        "fit_intercept": fit_intercept,
    }
    dense, thin = function(X, y, **options), function(sparse.csc_matrix(X), y, **options)
    assert_array_equal(thin.supports, dense.supports)
    assert_allclose(thin.predict(sparse.coo_array(X)), dense.predict(X), atol=1e-6)


@pytest.mark.parametrize("function", PATHS[:2])
def test_sparse_equals_dense_for_a_glm(function):
    X, y = data.noise(10_000, 7)
    X[np.abs(X) < 0.7] = 0
    dense, thin = (function(table, y > 0, family="binomial") for table in (X, sparse.csr_array(X)))
    assert_allclose(thin.coefs, dense.coefs, atol=1e-9)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each(StepwiseSelector(5), LassoRefit(n_features_to_select=5), BestSubsetRegressor(1))
@pytest.mark.parametrize("shape", [(100_000, 300), (1500, 30_000)])
def test_sparse_input_is_never_made_dense(model, shape):
    X = sparse.random_array(shape, density=0.002, format="csr", random_state=0)
    y = X[:, :5].sum(axis=1) + 0.01 * data.noise(shape[0], 1)[1]
    chosen(model, X, y)  # so that compiling is not measured
    assert peak_bytes(lambda: chosen(model, X, y)) < 8 * shape[0] * shape[1] / 4


@pytest.mark.parametrize("function", PATHS[1:])
def test_memory_on_wide_data(function):
    X, y = data.simple(200, 20_000)
    function(X[:9, :20], y[:9])
    assert peak_bytes(lambda: function(X, y)) < 3 * X.nbytes


def test_memory_on_tall_data(tmp_path):
    X, y = data.simple(400_000, 20)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    chosen(EXACT, X[:99], y[:99])
    assert peak_bytes(lambda: chosen(EXACT, mapped, y)) < X.nbytes / 10


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BACKWARD, "at most 10,000 columns"),
        (StepwiseSelector(criterion="aic", max_features=9000), "limit is 4 GB"),
    ],
)
def test_problems_past_the_limits_are_refused_before_allocating(model, message):
    X = sparse.eye_array(20_000, 200_000, format="csr")

    def attempt():
        with pytest.raises(ValueError, match=message):
            chosen(model, X, data.noise(20_000, 1)[1])

    assert peak_bytes(attempt) < 2e8


@pytest.mark.parametrize("blur", [0, 1e-8])
def test_exact_and_near_dependence_are_told_apart(blur):
    codes, (X, y) = np.arange(300) % 4, data.simple(300)
    X = np.column_stack([np.eye(4)[codes], X])
    X[:, 3] += blur * data.noise(300, 1, seed=5)[1]
    for table in (X, sparse.csr_array(X)):
        path = best_subset_path(table, y + codes)
        assert path.sizes[-1] == (9 if blur else 8)
        assert_allclose(path.deviance, naive.best_up_to(X, y + codes, path.sizes[-1]), rtol=1e-7)


@pytest.mark.parametrize("model", [BestSubsetRegressor(6), StepwiseSelector(6)], ids=repr)
def test_several_pairs_of_twins_predict_as_well_as_their_deviance_says(model):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 6))
    X, y = np.c_[Z[:, :3], Z[:, :3] + 1e-8 * Z[:, 3:]], Z[:, 3:].sum(axis=1)
    y += 0.1 * rng.normal(size=200)
    least = np.linalg.lstsq(np.c_[np.ones(200), Z], y)[1][0]
    assert np.sum((y - model.fit(X, y).predict(X)) ** 2) == pytest.approx(least, rel=1e-6)
