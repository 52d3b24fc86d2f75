"""Summaries, plots, stability and split inference."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    CoefficientPathDisplay,
    CrossValidationDisplay,
    LassoRefit,
    OneSERule,
    PathDisplay,
    StepwiseSelector,
    SubsetDisplay,
    best_subset_path,
    selection_stability,
    split_inference,
)

from . import data
from .test_stepwise import HITTERS_CASES

matplotlib.use("Agg")
ODD_NAMES = ["<script>x</script>", "a", r"$\bad{$", "b", "_hidden"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def odd_frame():
    X, y = data.simple()
    return pd.DataFrame(X, columns=ODD_NAMES), y + 2 * X[:, 4]


def marked(ax, label):
    [line] = [line for line in ax.lines if line.get_label() == label]
    return np.ravel(line.get_xdata()).tolist()


@pytest.mark.parametrize("case", ["credit", "hitters", "weighted", "no_intercept"])
def test_standard_errors_match_r(case):
    X, y = data.dummies("credit" if case == "credit" else "hitters")
    options = dict(HITTERS_CASES.get(case, {}))
    weight = options.pop("sample_weight", None)
    table = BestSubsetRegressor(4, **options).fit(X, y, weight).summary().coefficients
    theirs = data.expected("leaps")[case]["size4"]
    assert_allclose(table["coef"], theirs["coef"], rtol=1e-9)
    assert_allclose(table["std_error"], theirs["se"], rtol=1e-9)
    assert_allclose(table["p_value"], theirs["p"], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "phrases"),
    [
        (
            BestSubsetRegressor(),
            ["best BIC", "proven optimal", "ignore the selection", "split_inference"],
        ),
        (BestSubsetRegressor(3), ["size was given"]),
        (BestSubsetRegressor(criterion=3.0), ["-2 log L + 3 k"]),
        (StepwiseSelector(criterion="cv"), ["within 1 standard error", "not proven", "cv_score"]),
        (StepwiseSelector(direction="both", criterion="aic"), ["no move improves AIC"]),
        (StepwiseSelector(criterion="pvalue"), ["p_enter=0.05"]),
        (StepwiseSelector(estimator=Ridge()), ["Ridge", "cross-validated score", "cv_score"]),
        (LassoRefit(gamma=[0.5, 1]), ["alpha = ", "Shrunk"]),
    ],
    ids=lambda value: repr(value)[:60],
)
def test_summary(model, phrases):
    summary = model.fit(*odd_frame()).summary()
    text, html = str(summary), summary._repr_html_()
    for phrase in phrases:
        assert phrase in text
        assert phrase in html
    assert ODD_NAMES[0] in text
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_to_frame():
    table = best_subset_path(*data.frame("credit")).to_frame()
    assert table["features"][3] == ("Income", "Rating", "Student")
    assert table["bic"].idxmin() == 4


def test_path_display():
    model = BestSubsetRegressor().fit(*data.dummies("credit"))
    axes = PathDisplay.from_estimator(model).ax_
    assert [marked(ax, "best") for ax in axes[1:]] == [[7], [6], [4]]
    assert_allclose(axes[0].lines[0].get_ydata(), model.path_.deviance)
    _, ax = plt.subplots()
    assert PathDisplay.from_estimator(model, ax=ax, criteria="aic").ax_[0] is ax
    assert PathDisplay.from_estimator(model, ax=ax).figure_.axes[-1].get_ylabel() == "BIC"


def test_unproven_sizes_are_drawn_differently():
    with pytest.warns(ConvergenceWarning):
        path = best_subset_path(*data.noise(60, 400), max_features=8, time_limit=0.2)
    assert (
        marked(PathDisplay(path).plot().ax_[0], "not proven") == path.sizes[~path.proven].tolist()
    )


@pytest.mark.parametrize("model", [BestSubsetRegressor(), LassoRefit()], ids=repr)
def test_names_stay_literal(model):
    model.fit(*odd_frame())
    subsets, coefficients = (
        kind.from_estimator(model) for kind in (SubsetDisplay, CoefficientPathDisplay)
    )
    for display, texts in (
        (subsets, subsets.ax_.get_yticklabels()),
        (coefficients, coefficients.ax_.get_legend().get_texts()),
    ):
        display.figure_.canvas.draw()  # would raise on the broken formula
        assert {text.get_text() for text in texts} >= set(ODD_NAMES)


def test_subset_display_shows_the_supports():
    model = StepwiseSelector().fit(*data.frame("swiss"))
    ax = SubsetDisplay.from_estimator(model).ax_
    rows = [list(model.feature_names_in_).index(text.get_text()) for text in ax.get_yticklabels()]
    assert_array_equal(ax.collections[0].get_array() > 0, model.path_.supports.T[rows])


def test_cross_validation_display():
    X, y = data.dummies("hitters")
    ax = CrossValidationDisplay.from_estimator(
        BestSubsetRegressor(criterion="cv", cv=10, rule="one_se").fit(X, y)
    ).ax_
    assert (marked(ax, "best"), marked(ax, "chosen")) == ([11], [4])
    grid = {"n_features_to_select": [11, 1, 4]}
    search = GridSearchCV(
        BestSubsetRegressor(), grid, cv=10, scoring="neg_mean_squared_error", refit=OneSERule()
    ).fit(X, y)
    ax = CrossValidationDisplay.from_estimator(search).ax_
    assert (marked(ax, "best"), marked(ax, "chosen")) == ([11], [4])
    lasso = LassoRefit(gamma=[0, 1]).fit(X, y)
    assert marked(CrossValidationDisplay.from_estimator(lasso).ax_, "chosen") == [lasso.alpha_]
    with pytest.raises(ValueError, match="criterion='cv'"):
        CrossValidationDisplay.from_estimator(BestSubsetRegressor().fit(X, y))


def test_stability():
    X, y = data.simple(100)
    one, two = (
        selection_stability(BestSubsetRegressor(), X, y, n_resamples=30, random_state=0, n_jobs=n)
        for n in (1, 2)
    )
    assert_array_equal(one.supports, two.supports)
    assert one.frequencies[[0, 2]].tolist() == [1, 1]
    assert one.frequencies[[1, 3, 4]].max() < 0.5
    assert one.models[0] == ("x0", "x2")
    assert one.model_frequencies.sum() == pytest.approx(1)


def test_stability_of_a_pipeline_with_groups():
    X, y = data.simple(100, 3)
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), LassoRefit(cv=GroupKFold(3)))
    found = selection_stability(
        pipeline,
        X,
        y + 5 * X[:, 0] * X[:, 1],
        n_resamples=5,
        groups=np.arange(100) // 5,
        random_state=0,
    )
    assert set(found.feature_names[found.frequencies == 1]) == {"x0", "x2", "x0 x1"}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "model", [LassoRefit(n_features_to_select=2, gamma=1), BestSubsetClassifier(2)], ids=repr
)
def test_split_inference_is_a_plain_fit_on_the_other_rows(model, grouped):
    X, y = data.simple(300, noise=4)
    is_logistic, groups = (
        isinstance(model, BestSubsetClassifier),
        np.arange(300) // 4 if grouped else None,
    )
    found = split_inference(
        model, X, y > 0 if is_logistic else y, confidence=0.9, groups=groups, random_state=0
    )
    rows = found.inference_rows
    assert sorted([*rows, *found.selection_rows]) == list(range(300))
    A = sm.add_constant(X[rows][:, found.estimator.support_])
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": groups[rows]}, "use_t": True}
        if grouped
        else {}
    )
    theirs = sm.GLM(y[rows] > 0, A, sm.families.Binomial()) if is_logistic else sm.OLS(y[rows], A)
    theirs = theirs.fit(**options | ({"tol": 1e-13} if is_logistic else {}))
    assert_allclose(np.column_stack([found.lower, found.upper]), theirs.conf_int(0.1), rtol=1e-6)


def test_split_intervals_cover_and_naive_ones_do_not():
    """Every true coefficient is 0, and so is every coefficient of any chosen model."""
    split, naive = [], []
    for seed in range(400):
        X, y = data.noise(100, 20, seed)
        found = split_inference(BestSubsetRegressor(3), X, y, random_state=seed)
        split += list((found.lower < 0)[1:] & (found.upper > 0)[1:])
        table = BestSubsetRegressor(3).fit(X, y).summary().coefficients
        naive += list(np.abs(table["statistic"][1:]) < stats.t.ppf(0.975, 96))
    print(f"coverage: split {np.mean(split):.3f}, naive {np.mean(naive):.3f}")
    assert np.mean(split) == pytest.approx(0.95, abs=0.02)
    assert np.mean(naive) < 0.75


def test_displays_on_axes_that_the_user_has_set_up():
    model = BestSubsetRegressor(criterion="cv").fit(*data.simple())
    for kind in (PathDisplay, CrossValidationDisplay, CoefficientPathDisplay, SubsetDisplay):
        figure, (ticked, scaled) = plt.subplots(2)
        ticked.set_xticks([0, 2, 4])
        scaled.set_xscale("symlog")
        for ax in (ticked, scaled, figure.add_axes((0.1, 0.1, 0.5, 0.5))):
            assert kind.from_estimator(model, ax=ax).figure_ is figure
        figure.canvas.draw()


def test_groups_are_reported_by_their_labels():
    model = BestSubsetRegressor(feature_groups=["pair", "b", "pair", "d", "e"]).fit(*data.simple())
    assert model.terms_.tolist() == ["pair"]
    assert model.summary().facts["Chosen"] == "1 of 4 terms: pair"
    assert model.path_.to_frame()["terms"][1] == ("pair",)
