"""Formulas, against R's step, brute force, and columns built by hand."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from sklearn_subset import (
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    SubsetDisplay,
    best_subset_path,
    selection_stability,
    split_inference,
)

from . import data, naive
from .test_gaps import with_factor, with_gaps
from .test_stepwise import moves

STEP_CASES = {
    "credit_interactions": (
        "credit",
        "(Income + Limit + Age + Student + Ethnicity)**2",
        "gaussian",
    ),
    "quine_poisson_interactions": ("quine", "(.)**2", "poisson"),
    "crabs_interactions": ("crabs", "(.)**2", "gaussian"),
}


@pytest.mark.parametrize("name", STEP_CASES)
def test_matches_r_step_move_for_move(name):
    table, formula, family = STEP_CASES[name]
    for run in data.expected("step")[name]:
        model = StepwiseSelector(
            formula=formula,
            family=family,
            direction=run["direction"],
            start=run["start"],
            criterion="aic" if run["k"] == "2" else "bic",
            early_stopping=True,
        )
        assert moves(model.fit(*data.frame(table))) == run["moves"]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("name", ["crabs", "quine"])
def test_matches_brute_force_over_the_models_with_their_margins(name, criterion):
    X, y = data.frame(name)
    coded, terms = data.with_interactions(X)
    groups, values = terms["feature_groups"], coded.to_numpy()
    hierarchy = {
        groups.index(child): [groups.index(parent) for parent in parents]
        for child, parents in terms["hierarchy"].items()
    }
    best = min(
        (
            naive.criterion(criterion, *naive.least_squares(values, y, columns), size, len(y), 0),
            columns,
        )
        for size, columns in naive.subsets(groups, hierarchy=hierarchy)
    )[1]
    model = BestSubsetRegressor(formula="(.)**2", criterion=criterion).fit(X, y)
    assert set(model.terms_) == {groups[j] for j in best}
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(
        naive.least_squares(values, y, best)[0]
    )


def test_terms_support_and_transform():
    X, y = with_factor()
    X = X.assign(d=np.exp(X.d))
    y = y + 3 * X.b * (X.g == "w") + 2 * X.a**3
    model = BestSubsetRegressor(formula="b*g + a + I(a^2) + I(a**3) + log(d)", include=["g : b"])
    model.fit(X, y)
    assert model.terms_.tolist() == ["b", "g", "a", "I(a ^ 2)", "I(a ** 3)", "b:g"]
    assert list(model.transform(X)) == ["a", "b", "g"]
    assert_allclose(model.predict(X[["g", "b", "a"]]), model.predict(X))
    assert "b:g_w" in model.summary().coefficients["name"]
    assert "b:g" in model.summary().facts["Chosen"]
    assert "b:g" in [
        text.get_text() for text in SubsetDisplay.from_estimator(model).ax_.get_yticklabels()
    ]


def test_exclude_takes_terms_and_columns():
    X, y = with_factor()
    for exclude, left in (
        (["a:c"], ["a", "c", "I(c ** 2)"]),
        (["c"], ["a"]),
        ("I(c**2)", ["a", "c", "a:c"]),
    ):
        path = best_subset_path(X, y, formula="a*c + I(c**2)", exclude=exclude)
        assert path.terms(len(path) - 1) == left


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_interaction_without_its_margin_has_every_level(fit_intercept):
    X, y = with_factor()
    model = BestSubsetRegressor(1, formula="a:g", fit_intercept=fit_intercept).fit(X, y)
    by_hand = np.column_stack([X.a * (X.g == level) for level in "uvw"])
    rss, _ = naive.least_squares(by_hand, y.to_numpy(), range(3), intercept=fit_intercept)
    assert model.path_.deviance[model.best_index_] == pytest.approx(rss)


@pytest.mark.parametrize("term", ["poly(a, 3)", "bs(a, df=3)", "scale(a) + I(a**2) + I(a**3)"])
def test_new_rows_get_the_training_state(term):
    X, y = with_factor()
    y = y + X.a**3
    model = StepwiseSelector(term.count("+") + 1, formula=term).fit(
        X[X.a.abs() < 1.5], y[X.a.abs() < 1.5]
    )
    cubic = np.polynomial.Polynomial.fit(X.a[X.a.abs() < 1.5], y[X.a.abs() < 1.5], 3)
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict(X), cubic(X.a.to_numpy()), atol=1e-8)
    assert_allclose(loaded.predict(pl.from_pandas(X[:1])), cubic(X.a[0]))


def test_numbers_as_levels_and_a_new_level():
    X, y = with_factor()
    X["k"] = X.g.map({"u": 10, "v": 2, "w": 3})
    model = BestSubsetRegressor(formula="a*C(k) + c", include="a:C(k)").fit(X, y)
    assert model.coef_names_[1:3].tolist() == ["C(k)_3", "C(k)_10"]
    row = X.iloc[[0] * 120]
    with pytest.warns(UserWarning, match="has the level '7'") as caught:
        assert_allclose(
            model.predict(row[:1].assign(k=7)), model.predict(row.assign(k=X.k.to_numpy())).mean()
        )
    assert len(caught) == 1


def test_a_reference_level():
    model = BestSubsetRegressor(formula="C(g, Treatment('w'))").fit(*with_factor())
    assert [name[-1] for name in model.coef_names_] == ["u", "v"]


def test_names_and_values_are_never_evaluated():
    X, y = with_factor()
    X = X.rename(columns={"a": "1 / 0", "b": "log", "c": "x.y"}).replace({"g": {"v": "1 / 0"}})
    dot = BestSubsetRegressor(formula=".").fit(X, y)
    assert_allclose(dot.predict(X), BestSubsetRegressor().fit(X, y).predict(X))
    model = BestSubsetRegressor(3, formula="I(`1 / 0` * 2) + log(log + 9) + exp(x.y)").fit(X, y)
    assert list(model.transform(X)) == ["1 / 0", "log", "x.y"]


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_gaps(missing):
    X, y = with_gaps(300)
    model = StepwiseSelector(5, formula="poly(a, 2) + c*g + exp(b)", missing=missing).fit(X, y)
    assert model.n_obs_ == (300 if missing == "indicator" else len(X.dropna()))
    assert np.isfinite(model.predict(X)).all()
    assert_allclose(model.predict(X[:1]), model.predict(X)[0])  # a row whose `a` is missing


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("log(a)", r"'log\(a\)'.*NaN or infinite in row"),
        ("a + size", "'size'.*no column"),
        ("frob(a)", "frob"),
        ("I(a - a.mean())", "depends on the others"),
        ("I(a > np.median(a))", "depends on the others"),
        ("C(g, Sum)", "Treatment"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        LassoRefit(formula=formula).fit(*with_factor())


def test_with_an_offset_in_a_grid_search_and_in_resamples():
    X, y = data.frame("insurance")
    model = BestSubsetRegressor(family="poisson", offset="Holders", formula=".")
    plain = BestSubsetRegressor(family="poisson", offset="Holders").fit(X, y)
    assert_allclose(model.fit(X, y).predict(X), plain.predict(X))

    X, y = with_factor(300)
    y = y + 3 * X.a * X.c
    search = GridSearchCV(BestSubsetRegressor(), {"formula": [".", "(.)**2"]}).fit(X, y)
    assert "a:c" in search.best_estimator_.terms_
    found = selection_stability(search.best_estimator_, X, y, n_resamples=3)
    assert found.term_frequencies[found.term_names == "a:c"] == 1
    assert "a:c" in split_inference(search.best_estimator_, X, y).name


@pytest.mark.parametrize(
    "formula", ["C(class) + log(yield) + C", "C(`class`) + log(`yield`) + . - class - `yield`"]
)
def test_columns_named_like_python_keywords(formula):
    rng = np.random.default_rng(0)
    table = rng.integers(1, 4, size=(40, 3))
    X, y = pl.DataFrame(table, ["class", "yield", "C"]), rng.normal(size=40)
    model = BestSubsetRegressor(3, formula=formula).fit(X, y)
    assert model.terms_.tolist() == ["C(`class`)", "log(`yield`)", "C"]
    coded = np.column_stack([np.eye(4)[table[:, 0], 1:], np.log(table[:, 1]), table[:, 2]])
    assert_allclose(model.predict(X), coded @ np.linalg.lstsq(coded, y)[0])
