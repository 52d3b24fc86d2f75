"""Frames, factors, constraints and weights."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.preprocessing import PolynomialFeatures

from sklearn_subset import (
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    best_subset_path,
    polynomial_hierarchy,
)

from . import data, naive

MODELS = [
    BestSubsetRegressor(),
    StepwiseSelector(),
    StepwiseSelector(direction="backward"),
    LassoRefit(),
]
every_method = pytest.mark.parametrize("model", MODELS, ids=repr)


def mixed_frame():
    X, y = data.simple(90)
    grade, town = np.arange(90) % 3 + 1, np.array(["Ely", "Bath", "York"])[np.arange(90) // 30]
    frame = pd.DataFrame(
        {
            "size": X[:, 0],
            "town": town,
            "grade": pd.Categorical(grade, categories=[0, 3, 1, 2]),
            "noise": X[:, 1],
            "flag": X[:, 3] > 0,
            "count": pd.array((10 * X[:, 2]).astype(int), dtype="Int64"),
        }
    )
    return frame, y + 5 * (town == "Ely") + 4 * (grade == 2) + 4 * frame["flag"].to_numpy()


def as_polars(frame):
    columns = {name: frame[name].tolist() for name in frame}
    grade = pl.Series(
        [str(level) for level in columns["grade"]], dtype=pl.Enum(["0", "3", "1", "2"])
    )
    return pl.DataFrame(
        columns | {"grade": grade, "town": pl.Series(columns["town"], dtype=pl.Categorical)}
    )


@every_method
@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars])
def test_each_factor_is_one_term(model, convert):
    frame, y = mixed_frame()
    X = convert(frame)
    model = clone(model).set_params(cv=KFold(shuffle=True, random_state=0)).fit(X, y)
    names = ["size", "town", "grade", "flag", "count"]
    assert model.get_feature_names_out().tolist() == names
    assert model.n_features_to_select_ == 5
    assert model.transform(X).equals(X[names])
    coded = pd.get_dummies(
        frame.assign(grade=frame["grade"].cat.remove_unused_categories()), drop_first=True
    )
    coded = coded[model.coef_names_].to_numpy(float)
    assert model.coef_names_[1:5].tolist() == ["town_Ely", "town_York", "grade_1", "grade_2"]
    assert_allclose(model.predict(X), coded @ model.coef_ + model.intercept_)
    rss, _ = naive.least_squares(coded, y, model.coef_.nonzero()[0])
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(rss)


def test_credit_from_raw_columns():
    model = BestSubsetRegressor().fit(*data.frame("credit"))
    assert model.get_feature_names_out().tolist() == ["Income", "Limit", "Cards", "Student"]


def test_a_factor_with_many_levels():
    codes = np.arange(30_000) % 400
    frame = pd.DataFrame({"x": data.noise(30_000, 1)[1], "store": [f"s{code}" for code in codes]})
    y = frame["x"] + codes
    assert_allclose(StepwiseSelector().fit(frame, y).predict(frame), y, atol=1e-7)


@every_method
def test_new_levels_and_changed_columns(model):
    X, y = mixed_frame()
    X.loc[0, "town"] = "Rye"  # in one fold's test rows only
    model = clone(model).set_params(criterion="cv").fit(X, y)
    with pytest.warns(UserWarning, match="'town' has the level 'Hull'"):
        model.predict(X.assign(town="Hull"))
    with pytest.raises(ValueError, match="'size' held numbers"):
        model.predict(X.assign(size="big"))
    for changed in (X[X.columns[::-1]], X.rename(columns={"size": "area"})):
        for method in (model.predict, model.transform, model.path_.predict):
            with pytest.raises(ValueError, match="feature names should match"):
                method(changed)


BAD_COLUMNS = {
    "stray mark": ([f"{i / 7:.2f}" for i in range(89)] + ["?"], r"'\?'.*Convert"),
    "decimal commas": ([f"{i % 4},5" for i in range(90)], "'0,5'.*decimal mark"),
    "units": ([f"{i % 40 / 4} kg" for i in range(90)], "kg'.*units"),
    "mostly marked": (["missing"] * 60 + [f"{i / 7:.2f}" for i in range(30)], "'missing'.*Convert"),
    "padded digits": ([f" {i % 4}" for i in range(90)], "' 0'.*stray spaces"),
    "identifier": ([f"id-{i}" for i in range(90)], "identifier.*'id-0'.*exclude"),
    "date text": ([f"2024-01-0{i % 5 + 1}" for i in range(90)], "dates.*'2024-01-01'.*Convert"),
    "date": ([datetime.datetime(2024, 1, 1)] * 90, "2024.*Convert"),
    "two spellings": (["yes", "Yes", "no"] * 30, "'Yes' and 'yes'"),
    "stray full stop": (["yes", "yes.", "no"] * 30, "'yes' and 'yes.'"),
    "missing marker": (["a", "b", "NA"] * 30, "'NA'.*missing"),
    "missing text": (["a", "b", None] * 30, "missing value"),
    "missing bool": ([True, False, None] * 30, "missing value"),
    "nan": ([1.0, 2.0, np.nan] * 30, "NaN"),
    "infinity": ([1.0, 2.0, np.inf] * 30, "infinity"),
}


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", BAD_COLUMNS)
def test_bad_columns_are_named(library, kind):
    values, message = BAD_COLUMNS[kind]
    X, y = data.simple(90)
    frame = library.DataFrame({"good": X[:, 0], "odd": values})
    with pytest.raises(ValueError, match=f"(?=.*'odd').*{message}"):
        BestSubsetRegressor().fit(frame, y)
    assert BestSubsetRegressor(exclude=["odd"]).fit(frame, y).predict(frame).shape == (90,)


def with_totals(text):
    table = pd.read_csv(io.StringIO(text))
    totals = table.sum(numeric_only=True).reindex(table.columns)
    return text + ",".join(totals.astype(object).fillna("Total").map(str)) + "\n"


SAVED = {
    "clean": (lambda text: text, None),
    "spaces in labels": (lambda text: text.replace("Yes", " Yes ", 7), None),
    "two encodings": (
        lambda text: (
            text.replace("Asian", "Asia\u0144", 9)
            .replace("Asian", "Asian\u0301", 9)
            .replace("Asian,", "Asia\u0144,")
        ),
        None,
    ),
    "decimal commas": (
        lambda text: text.replace(",", ";").replace(".", ","),
        "'Income'.*decimal mark",
    ),
    "repeated header": (lambda text: text + text.split("\n")[0] + "\n", "'Income'.*header row"),
    "empty rows": (lambda text: text + "," * 10 + "\n", None),
    "units row": (lambda text: text.replace("\n", "\n$1000s,$" + "," * 9 + "\n", 1), "units"),
    "note row": (lambda text: text + "," * 6 + "Source: a survey" + "," * 4 + "\n", "note row"),
    "total row": (with_totals, "total row"),
    "title row": (lambda text: "Credit" + "," * 10 + "\n" + text, "title row"),
    "saved index": (
        lambda text: "\n".join(f"{i or ''},{row}" for i, row in enumerate(text.splitlines())),
        "row index",
    ),
}


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", SAVED)
def test_tables_as_people_save_them(library, kind):
    X, y = data.frame("credit")
    change, message = SAVED[kind]
    text = change(X.assign(Balance=y.astype(int)).to_csv(index=False))
    mark = ";" if ";" in text else ","
    options = {"sep": mark} if library is pd else {"separator": mark, "infer_schema_length": None}
    table = library.read_csv(io.StringIO(text), **options)
    model, features = BestSubsetRegressor(), table[list(table.columns[:-1])]
    if message:
        with pytest.raises(ValueError, match=message):
            model.fit(features, table[table.columns[-1]])
    else:
        assert_allclose(model.fit(features, table["Balance"]).coef_, clone(model).fit(X, y).coef_)


def test_an_empty_cell_counts_the_gain_in_rank():
    factors, y = data.frame("quine")
    X, terms = data.with_interactions(factors[["Age", "Lrn"]])
    path = best_subset_path(X, y, **terms)
    assert (X.shape[1], path.n_coefs[-1]) == (7, 6)
    misfit = len(y) * (np.log(2 * np.pi * path.deviance[-1] / len(y)) + 1)
    assert path.criterion("aic")[-1] == pytest.approx(misfit + 2 * 8)


@every_method
def test_whole_weights_repeat_or_delete_rows(model):
    X, y = data.simple(p=8, noise=3)
    weight = np.arange(60) % 4
    rows = np.arange(60).repeat(weight)

    def splits(rows):
        return [(np.flatnonzero(rows % 5 != k), np.flatnonzero(rows % 5 == k)) for k in range(5)]

    for criterion in ("aic", "cv"):
        model = clone(model).set_params(criterion=criterion)
        weighted = clone(model).set_params(cv=splits(np.arange(60))).fit(X, y, sample_weight=weight)
        repeated = clone(model).set_params(cv=splits(rows)).fit(X[rows], y[rows])
        assert_allclose(weighted.path_.coefs, repeated.path_.coefs, atol=1e-9)
        assert_allclose(weighted.path_.criterion("bic"), repeated.path_.criterion("bic"))
        assert weighted.best_index_ == repeated.best_index_
    assert_allclose(
        weighted.cv_results_["mean_test_score"], repeated.cv_results_["mean_test_score"]
    )


@every_method
def test_weights_that_sum_to_one_count_the_rows(model):
    X, y = data.simple()
    weight = np.arange(60) % 4
    model = clone(model).set_params(criterion="bic")
    shares = clone(model).fit(X, y, sample_weight=weight / weight.sum())
    whole = clone(model).set_params(weight_type="precision").fit(X, y, sample_weight=weight)
    assert shares.n_obs_ == whole.n_obs_ == 45
    assert_allclose(shares.path_.criterion("bic"), whole.path_.criterion("bic"))


@every_method
def test_survey_weights(model):
    X, y = data.simple()
    weight = np.random.default_rng(0).integers(500, 5000, 60)
    model = clone(model).set_params(criterion="auto")
    with pytest.raises(ValueError, match="weight_type"):
        model.fit(X, y, sample_weight=weight)
    for harmless in (
        {"weight_type": "precision"},
        {"criterion": "cv"},
        {"n_features_to_select": 2},
    ):
        fitted = clone(model).set_params(**harmless).fit(X, y, sample_weight=weight)
        assert fitted.support_[[0, 2]].all()
        assert "x0" in str(fitted.summary())


@every_method
def test_include_and_exclude(model):
    X, y = mixed_frame()
    model = clone(model).set_params(include=["noise", 2], exclude=["size"]).fit(X, y)
    assert model.path_.supports[:, [2, 3]].all()
    assert not model.path_.supports[:, 0].any()
    assert model.path_.sizes.min() == 2


@every_method
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["sise"]}, "include.*'sise'"),
        ({"exclude": [17]}, "exclude.*17"),
        ({"include": ["size"], "exclude": ["size"]}, "include.*'size'.*exclude"),
        ({"hierarchy": {"size": ["town"], "town": ["size"]}}, "cycle.*size"),
        ({"hierarchy": {"size": ["towne"]}}, "hierarchy.*'towne'"),
        ({"feature_groups": [0, 1]}, "feature_groups"),
        ({"include": [0, 1], "max_features": 1}, "max_features=1"),
    ],
)
def test_bad_constraints_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        clone(model).set_params(**options).fit(*mixed_frame())


@pytest.mark.parametrize(
    "model", [*MODELS, StepwiseSelector(direction="both", start="full")], ids=repr
)
def test_a_product_brings_its_parents(model):
    X, noise = data.noise(60, 5)
    X[:, 4] = X[:, 0] * X[:, 1]
    model = clone(model).set_params(hierarchy={4: [0, 1]}).fit(X, X[:, 4] + 0.1 * noise)
    supports = model.path_.supports
    assert model.support_[4]
    assert supports[supports[:, 4], :2].all()


def test_choosing_a_polynomials_order():
    X, y = data.car_powers()
    model = BestSubsetRegressor(hierarchy=polynomial_hierarchy(1, 10), cv=KFold(10))
    settings = [{"criterion": "bic"}, {"criterion": "cv", "rule": "min"}, {"rule": "one_se"}]
    assert [model.set_params(**s).fit(X, y).n_features_to_select_ for s in settings] == [2, 2, 1]
    errors = data.expected("precise")["powers"]["nested_cv_mean"]
    assert_allclose(-model.cv_results_["mean_test_score"][:9], errors[:9], rtol=1e-6)


@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomial_hierarchy(interaction_only):
    expansion = PolynomialFeatures(3, interaction_only=interaction_only, include_bias=False)
    values = expansion.fit_transform([[2, 3, 5]])[0]
    divisors = {
        j: [i for i, other in enumerate(values) if value / other in (2, 3, 5)]
        for j, value in enumerate(values)
        if j > 2
    }
    assert polynomial_hierarchy(3, 3, interaction_only=interaction_only) == divisors


def test_zero_weights_with_leave_one_out():
    X, y = data.simple(20)
    weight = np.arange(20) >= 4
    model = StepwiseSelector(criterion="cv", cv=LeaveOneOut())
    weighted, deleted = clone(model).fit(X, y, sample_weight=weight), model.fit(X[4:], y[4:])
    assert_allclose(weighted.cv_results_["mean_test_score"], deleted.cv_results_["mean_test_score"])
    assert_array_equal(weighted.support_, deleted.support_)


def test_short_codes_with_a_mark_are_a_factor_unless_it_is_a_slip():
    children = np.tile(["0", "1", "2", "3+"], 10).astype(object)
    y = np.tile([0.0, 5, 1, 9], 10) + np.linspace(0, 0.1, 40)
    model = StepwiseSelector().fit(pd.DataFrame({"children": children}), y)
    assert model.coef_names_.tolist() == ["children_1", "children_2", "children_3+"]
    children[children == "3+"] = "10"
    children[19] = "1O"
    with pytest.raises(ValueError, match="mostly holds numbers; one value is '1O'"):
        StepwiseSelector().fit(pd.DataFrame({"children": children}), y)
