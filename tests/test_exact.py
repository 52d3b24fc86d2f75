"""The exact least-squares search, against R, high precision and brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sklearn_subset import BestSubsetRegressor, best_subset_path, polynomial_hierarchy

from . import data, naive

SEEDS = st.integers(0, 10**6)
CRITERIA = st.sampled_from(["aic", "aicc", "bic", "ebic", "cp", "adjr2", 4.5])


def supports(path):
    return [np.flatnonzero(row).tolist() for row in path.supports]


@pytest.mark.parametrize("name", ["credit", "hitters"])
def test_matches_leaps(name):
    X, y = data.dummies(name)
    path, leaps = best_subset_path(X, y), data.expected("leaps")[name]
    assert supports(path) == [[], *leaps["exhaustive"]["support"]]
    assert_allclose(path.deviance[1:], leaps["exhaustive"]["rss"], rtol=1e-9)
    assert_allclose(path.criterion("adjr2")[1:], leaps["exhaustive"]["adjr2"], rtol=1e-9)
    assert_allclose(path.criterion("aic"), leaps["AIC"], rtol=1e-9)
    assert_allclose(path.criterion("bic"), leaps["BIC"], rtol=1e-9)
    assert path.proven.all()

    three = best_subset_path(X, y, n_best=3)
    assert supports(three) == [[], *leaps["nbest3"]["support"]]
    assert_allclose(three.deviance[1:], leaps["nbest3"]["rss"], rtol=1e-9)


def test_textbook_choices_on_credit():
    X, y = data.dummies("credit")
    models = [BestSubsetRegressor(criterion=name).fit(X, y) for name in ("cp", "bic", "adjr2")]
    assert [model.n_features_to_select_ for model in models] == [6, 4, 7]
    assert models[0].path_.criterion("cp")[4] == pytest.approx(9982.83846561, rel=1e-9)


def test_raw_powers():
    X, y = data.car_powers()
    path, precise = best_subset_path(X, y), data.expected("precise")["powers"]
    assert [[j + 1 for j in row] for row in supports(path)] == precise["best_powers"]
    assert_allclose(path.deviance, precise["best_rss"], rtol=1e-7)
    nested = best_subset_path(X, y, hierarchy=polynomial_hierarchy(1, 10))
    assert_allclose(nested.deviance, precise["nested_rss"], rtol=1e-7)


@settings(max_examples=150)
@given(st.sampled_from(data.KINDS), st.integers(4, 12), st.booleans(), SEEDS)
def test_every_size_matches_brute_force(kind, p, intercept, seed):
    X, y = data.awkward(kind, p, seed)
    tss, rank = (
        naive.least_squares(X, y, [], None, intercept)[0],
        naive.least_squares(X, y, range(p), None, intercept)[1],
    )
    best = naive.best_by_size(lambda c: naive.least_squares(X, y, c, None, intercept)[0], range(p))
    path = best_subset_path(X, y, fit_intercept=intercept)
    assert_array_equal(path.sizes, range(rank + 1))
    assert_allclose(path.deviance, [best[k][0] for k in path.sizes], rtol=1e-7, atol=1e-18 * tss)
    residuals = y[:, None] - path.predict(X)
    assert_allclose((residuals**2).sum(axis=0), path.deviance, rtol=1e-6, atol=1e-16 * tss)
    assert path.proven.all()


@settings(max_examples=30)
@given(st.sampled_from(["correlated", "collinear", "scaled"]), st.integers(2, 6), SEEDS)
def test_n_best_matches_brute_force(kind, n_best, seed):
    X, y = data.awkward(kind, 9, seed)
    best = naive.best_by_size(lambda columns: naive.least_squares(X, y, columns)[0], range(9))
    ranked = [rss for size in best for rss in best[size][:n_best]]
    assert_allclose(best_subset_path(X, y, n_best=n_best).deviance, ranked, rtol=1e-7)


def random_constraints(p, rng):
    groups = np.sort(rng.integers(0, p, p)) if rng.random() < 0.6 else np.arange(p)
    pairs = rng.integers(0, p, (rng.integers(0, 6), 2))
    hierarchy = {int(a): [int(b)] for a, b in pairs if groups[a] > groups[b]}
    order = rng.permutation(p)  # so that a group's columns are not neighbours
    place = np.argsort(order)
    hierarchy = {int(place[a]): [int(place[b])] for a, (b,) in hierarchy.items()}
    return groups[order], {
        "include": rng.integers(0, p, rng.integers(0, 3)).tolist(),
        "hierarchy": hierarchy,
    }


@settings(max_examples=200)
@given(st.sampled_from(data.KINDS), st.integers(5, 10), CRITERIA, SEEDS)
def test_constraints_and_weights_match_brute_force(kind, p, criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = data.awkward(kind, p, seed)
    groups, constraints = random_constraints(p, rng)
    weight = [np.ones(len(y)), rng.integers(1, 4, len(y)), rng.random(len(y))][seed % 3]
    models = [
        (k, *naive.least_squares(X, y, c, weight)) for k, c in naive.subsets(groups, **constraints)
    ]
    tss, (_, full_rss, rank) = naive.least_squares(X, y, [], weight)[0], models[-1]

    options = {"feature_groups": groups, **constraints}
    path = best_subset_path(X, y, sample_weight=weight, criterion=0, **options)
    best = [min(rss for k, rss, _ in models if k == size) for size in path.sizes]
    assert_allclose(path.deviance, best, rtol=1e-7, atol=1e-18 * tss)
    assert_array_equal(path.sizes, models[0][0] + np.arange(len(path)))
    assert path.n_coefs[-1] == rank
    if kind in ("wide", "repeated"):
        return

    n, n_terms = len(y) if seed % 3 == 2 else weight.sum(), len(set(groups))
    context = n, n_terms, full_rss / (n - rank - 1)
    values = np.array([naive.criterion(criterion, r, d, k, *context) for k, r, d in models])
    sizes = np.array([k for k, _, _ in models])
    model = BestSubsetRegressor(criterion=criterion, **options).fit(X, y, sample_weight=weight)
    rss, d = naive.least_squares(X, y, np.flatnonzero(model.support_), weight)
    found = naive.criterion(criterion, rss, d, model.n_features_to_select_, *context)
    if model.is_optimal_:
        assert found == pytest.approx(values.min(), rel=1e-7)
    else:  # the extended BIC falls at large sizes, so padding with a redundant term can win
        assert (criterion, kind, model.choice_.doubt) == ("ebic", "dependent", "padding")
        is_padded = np.array([d < k for k, _, d in models])
        assert found <= values[~is_padded].min(initial=np.inf) + 1e-7 * abs(found)

    if n_terms < p:  # terms differ in width, so the criterion ranks the models of each size
        path = best_subset_path(X, y, sample_weight=weight, criterion=criterion, **options)
        rows = zip(path.deviance, path.n_coefs, path.sizes, strict=True)
        ranked = [naive.criterion(criterion, *row, *context) for row in rows]
        assert_allclose(ranked, [values[sizes == size].min() for size in path.sizes], rtol=1e-7)
        assert min(ranked) == pytest.approx(values.min(), rel=1e-7) or criterion == "ebic"
        assert path.proven.all()


@pytest.mark.parametrize("seed", range(6))
def test_bounds_never_lose_the_optimum_of_a_deep_tree(seed):
    """The relaxation only starts to prune at sizes that plain brute force cannot reach."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((80, 18)) + 0.3 * seed * rng.standard_normal((80, 1))
    y = 0.3 * X[:, :6].sum(axis=1) + rng.standard_normal(80)
    assert_allclose(best_subset_path(X, y).deviance, naive.best_by_sweeping(X, y), rtol=1e-9)


@settings(max_examples=25)
@given(CRITERIA, st.booleans(), SEEDS)
def test_direct_searches_agree_with_the_whole_path(criterion, correlated, seed):
    X, y = data.simple(90, 34, noise=4, seed=seed)
    X = X + correlated * X[:, ::-1] * 0.7
    path = best_subset_path(X, y)
    values = path.criterion(criterion) * (-1 if criterion == "adjr2" else 1)
    model = BestSubsetRegressor(criterion=criterion).fit(X, y)
    assert_array_equal(model.support_, path.supports[values.argmin()])
    assert (model.path_.lower_bounds <= path.deviance * (1 + 1e-9)).all()
    assert_allclose(model.path_.deviance[model.path_.proven], path.deviance[model.path_.proven])
    size = seed % 35
    assert_array_equal(BestSubsetRegressor(size).fit(X, y).support_, path.supports[size])


@pytest.mark.parametrize("twins", [False, True])
def test_wide_enumeration(twins):
    X, y = data.noise(12, 20)
    if twins:
        X[:, 17], X[:, 18], X[:, 19] = X[:, 3], X[:, 4] + X[:, 5], X[:, 6] + 1e-5 * X[:, 19]
    best = naive.best_up_to(X, y, 5)
    assert_allclose(best_subset_path(X, y, max_features=5).deviance, best, rtol=1e-7)


def test_a_stopped_search_has_true_bounds():
    X, y = data.noise(70, 46)
    X += np.random.default_rng(1).standard_normal((70, 1))
    truth = best_subset_path(X, y)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        path = best_subset_path(X, y, time_limit=1e-6)
    assert not path.proven.all()
    true_rss = truth.deviance[path.sizes]
    assert (path.lower_bounds <= true_rss * (1 + 1e-9)).all()
    assert (path.deviance >= true_rss * (1 - 1e-9)).all()
    assert_allclose(path.deviance[path.proven], true_rss[path.proven])


def test_a_search_too_large_to_finish():
    X, y = data.simple(60, 400)
    with pytest.warns(ConvergenceWarning, match="gap"):
        model = BestSubsetRegressor(12, time_limit=0.2).fit(X, y)
    assert not model.is_optimal_
    assert model.support_.sum() == 12
    assert model.support_[[0, 2]].all()
    row = model.best_index_
    gap = 1 - model.path_.lower_bounds[row] / model.path_.deviance[row]
    assert model.optimality_gap_ == pytest.approx(gap, rel=1e-6)


def test_progress_bar(capsys):
    best_subset_path(*data.noise(70, 40), verbose=1)
    assert "Exact search" in capsys.readouterr().err
    best_subset_path(*data.noise(70, 40))
    assert not capsys.readouterr().err


def test_narrow_terms_can_beat_the_wide_term_that_spans_them():
    levels = np.eye(10)[np.arange(200) % 10]
    X = np.column_stack([levels[:, 1:], levels[:, 1:5]])
    y = levels[:, 1:4] @ [3, 4, 5] + data.noise(200, 1)[1]
    model = BestSubsetRegressor(feature_groups=[0] * 9 + [1, 2, 3, 4]).fit(X, y)
    assert np.flatnonzero(model.support_).tolist() == [9, 10, 11]
