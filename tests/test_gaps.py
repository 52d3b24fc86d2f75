"""Gaps, new levels, and columns that a model does not need."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, cross_val_score

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    best_subset_path,
    lasso_refit_path,
    selection_stability,
    split_inference,
    stepwise_path,
)

from . import data
from .test_cross_validation import assert_equals_grid_search, fold_scores

MODELS = [BestSubsetRegressor(), StepwiseSelector(), LassoRefit()]
every_method = pytest.mark.parametrize("model", MODELS, ids=repr)
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "pyarrow": pa.table}


def with_factor(n=120):
    X, y = data.plain_frame(n)
    g = np.random.default_rng(1).choice(list("uvw"), n, p=[0.5, 0.3, 0.2])
    return X.assign(g=g), y + 4 * (g == "v")


def with_gaps(n=120):
    X, y = with_factor(n)
    rows = np.arange(n)
    X.loc[rows % 7 == 0, "a"] = np.nan
    X.loc[rows % 11 == 3, "g"] = None
    return X, y


@every_method
@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_that_are_not_used_are_not_read(model, library):
    (X, y), convert = data.plain_frame(), LIBRARIES[library]
    X = X.assign(g=np.tile(list("uvwu"), 20), e=np.nan)
    model = clone(model).set_params(n_features_to_select=2, exclude=["e"]).fit(convert(X), y)
    expected = X[["a", "c"]] @ model.coef_[[0, 2]] + model.intercept_
    for rows in (
        X,
        X.assign(b=np.nan, g="other", d="text"),
        X[["c", "a"]],
        X[["a", "c"]].assign(id=1),
    ):
        assert_allclose(model.predict(convert(rows)), expected)
        assert model.transform(convert(rows)).shape == (80, 2)
    with pytest.raises(ValueError, match="yet now missing"):
        model.predict(convert(X[["a", "b"]]))
    with pytest.raises(ValueError, match=r"'c' \(80 rows\)"):
        model.predict(convert(X.assign(c=np.nan)))


def test_predicting_needs_the_offset():
    X, y = data.frame("insurance")
    model = BestSubsetRegressor(family="poisson", offset="Holders").fit(X, y)
    chosen = model.get_feature_names_out().tolist()
    assert_allclose(model.predict(X[[*chosen, "Holders"]]), model.predict(X))
    with pytest.raises(ValueError, match="Holders"):
        model.predict(X[chosen])


@every_method
def test_a_new_level_gets_the_mean_effect(model):
    X, y = with_factor()
    weight = np.arange(120) % 3
    model = clone(model).fit(X, y, weight)
    row = X.iloc[[0]]
    mean = np.average(model.predict(row.iloc[[0] * 120].assign(g=X.g.to_numpy())), weights=weight)
    with pytest.warns(UserWarning, match="'g' has the level 'x', 'z'") as caught:
        assert_allclose(model.predict(row.iloc[[0, 0, 0]].assign(g=list("xzz"))), mean)
    assert len(caught) == 1
    assert_allclose(model.predict(X.assign(g=X.g.str.upper())), model.predict(X))


def test_the_error_lists_every_column_and_the_cures():
    X, y = with_gaps()
    y[[1, 2]] = np.nan
    listed = r"'a' \(18 rows\), 'g' \(11 rows\).*y lacks 2 rows.*'drop'.*'indicator'"
    with pytest.raises(ValueError, match=listed):
        BestSubsetRegressor().fit(X, y)


@pytest.mark.parametrize("response", ["masked", "durations"])
def test_gaps_hidden_in_y(response):
    X, y = data.plain_frame()
    y = (
        np.ma.masked_equal(np.r_[-9999, y[1:]], -9999)
        if response == "masked"
        else pd.to_timedelta(y.where(y.index > 0), unit="D")
    )
    with pytest.raises(ValueError, match="y lacks 1 row"):
        BestSubsetRegressor().fit(X, y)


@every_method
@pytest.mark.parametrize("library", LIBRARIES)
def test_drop_is_the_fit_of_the_complete_rows(model, library):
    X, y = with_gaps()
    y[5] = np.nan
    weight, groups = 1 + np.arange(120) % 4, np.arange(120) % 6
    weight = np.where(y.isna(), np.nan, weight)
    kept = (X.notna().all(axis=1) & y.notna()).to_numpy()
    pairs = [
        (None, None),
        (4, 4),
        (GroupKFold(3),) * 2,
        (PredefinedSplit(groups), PredefinedSplit(groups[kept])),
    ]
    for cv, cv_of_kept in pairs:
        by_group = cv is None or isinstance(cv, GroupKFold)
        dropped = clone(model).set_params(missing="drop", criterion="cv", cv=cv)
        dropped.fit(LIBRARIES[library](X), y, weight, groups=groups if by_group else None)
        complete = clone(model).set_params(criterion="cv", cv=cv_of_kept)
        complete.fit(X[kept], y[kept], weight[kept], groups=groups[kept] if by_group else None)
        assert_allclose(fold_scores(dropped.cv_results_), fold_scores(complete.cv_results_))
    assert dropped.summary().facts["Rows"].startswith(f"{np.sum(~kept)} rows were left out")
    filled = X.assign(a=X.a.fillna(np.average(X.a[kept], weights=weight[kept])))
    assert_allclose(dropped.predict(X)[X.g.notna()], complete.predict(filled[X.g.notna()]))
    assert np.isfinite(dropped.predict(X)).all()


@pytest.mark.parametrize("function", [best_subset_path, stepwise_path, lasso_refit_path])
def test_indicator_is_a_flag_in_the_same_term(function):
    X, y = with_gaps()
    by_hand = X.assign(a=X.a.fillna(X.a.mean()), g=X.g.fillna("zz"))
    by_hand.insert(1, "a_missing", X.a.isna())
    ours = function(X, y, missing="indicator")
    theirs = function(by_hand, y, feature_groups=list("aabcdg"))
    assert ours.coef_names.tolist() == ["a", "a_missing", *"bcd", "g_v", "g_w", "g_missing"]
    assert_allclose(ours.coefs, theirs.coefs, atol=1e-10)
    assert_allclose(ours.predict(X), theirs.predict(by_hand))


def test_the_fill_value_does_not_leak_between_folds():
    cv = KFold(3, shuffle=True, random_state=0)
    assert_equals_grid_search(StepwiseSelector(missing="indicator"), *with_gaps(300), cv)


@pytest.mark.parametrize("n_gaps", [0, 2])
def test_rare_gaps_are_predicted_at_the_mean(n_gaps):
    X, y = with_factor()
    X.loc[: n_gaps - 1, ["a", "g"]] = None
    model = BestSubsetRegressor(missing="indicator").fit(X, y + 9 * (X.index < n_gaps))
    rows = X[n_gaps:].assign(b=0.0, c=0.0, d=0.0)
    assert_allclose(model.predict(rows[:1].assign(a=np.nan, g=None)), model.predict(rows).mean())


@pytest.mark.parametrize("missing", ["drop", "indicator"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, np.ma.masked_invalid])
def test_arrays_with_gaps(missing, convert):
    X, y = with_gaps()
    X = X.drop(columns="g")
    table, before = convert(X.to_numpy().copy()), X.copy()
    frame, array = (StepwiseSelector(missing=missing).fit(rows, y) for rows in (X, table))
    assert_allclose(array.predict(table), frame.predict(X))
    assert X.equals(before)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True)])
def test_rows_with_no_class(labels):
    X, y = with_gaps()
    y = pd.Series(np.take(labels, (y + 4 * data.noise(120, 1, 5)[1] > 0).astype(int)), dtype=object)
    y[:3] = None
    model = BestSubsetClassifier(missing="indicator", criterion="cv").fit(X, y)
    assert model.classes_.tolist() == list(labels)
    assert model.score(X, y) == np.mean(model.predict(X)[3:] == y[3:])


def test_markers_in_text_are_gaps_for_the_indicator():
    X, y = with_gaps()
    clean, marked = (
        StepwiseSelector(missing="indicator").fit(rows, y) for rows in (X, X.fillna({"g": "?"}))
    )
    assert_allclose(marked.predict(X.fillna({"g": "N/A"})), clean.predict(X))


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_resampling_with_gaps(missing):
    X, y = with_gaps()
    y[0] = np.nan
    model = BestSubsetRegressor(missing=missing)
    assert selection_stability(model, X, y, n_resamples=4).frequencies[[0, 2, 4]].min() == 1
    found = split_inference(model, X, y, random_state=0)
    assert 0 not in found.inference_rows
    assert (X.a[found.inference_rows].isna().any()) == (missing == "indicator")


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize(
    "model", [StepwiseSelector(early_stopping=True), LassoRefit(criterion="bic")], ids=repr
)
def test_raw_ames(model):
    X, price = data.raw("openintro", "ames", "price")
    model = clone(model).set_params(missing="indicator")
    assert (
        cross_val_score(model, X, np.log(price), cv=KFold(2, shuffle=True, random_state=0)).min()
        > 0.7
    )


def test_sparse_and_dictionary_columns():
    X, y = with_factor()
    arrow = X.g.astype(pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())))
    dummies = pd.get_dummies(X.g, sparse=True, drop_first=True)
    expected = BestSubsetRegressor(5).fit(X, y).predict(X)
    for frame in (
        X.assign(g=arrow),
        X.drop(columns="g").join(dummies),
        pa.table(X.assign(g=arrow)),
    ):
        assert_allclose(BestSubsetRegressor(frame.shape[1]).fit(frame, y).predict(frame), expected)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_a_pyarrow_table_with_set_output(output):
    X, y = with_factor()
    chosen = BestSubsetRegressor().set_output(transform=output).fit_transform(pa.table(X), y)
    assert type(chosen).__module__.startswith(output)
    assert list(chosen["g"]) == list(X.g)


def test_an_array_of_objects_with_text():
    X, y = with_factor()
    with pytest.raises(ValueError, match=r'set_output\(transform="pandas"\)'):
        BestSubsetRegressor().fit(X.to_numpy(), y)


def test_a_flag_or_dummy_never_takes_the_name_of_a_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "a_missing", "s_v"])
    X["s"] = rng.choice(["u", "v", "w"], 40)
    X.loc[:9, "a"] = np.nan
    model = StepwiseSelector(missing="indicator").fit(X, rng.normal(size=40))
    assert model.coef_names_.tolist() == ["a", "a_(missing)", "a_missing", "s_v", "s_(v)", "s_w"]


def test_nulls_in_arrow_dictionaries_and_views():
    labels, x = ["a", "b", None] * 40, np.random.default_rng(0).normal(size=120)
    y = pa.chunked_array([pa.array(labels).dictionary_encode()])
    assert BestSubsetClassifier(missing="drop").fit(x[:, None], y).n_rows_dropped_ == 40
    X = pa.table({"g": pa.array(labels, pa.string_view()), "x": x})
    model = BestSubsetRegressor(2, missing="drop").fit(X, x + np.tile([0, 4, 9], 40))
    nulls = pa.array([None], pa.string()).dictionary_encode(null_encoding="encode")
    assert_allclose(model.predict(pa.table({"g": nulls, "x": [1.0]})), [3])
