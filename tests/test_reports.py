"""Summaries, plots, stability and split inference."""

import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.stats.outliers_influence import variance_inflation_factor

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    CoefficientDisplay,
    CoefficientPathDisplay,
    CrossValidationDisplay,
    LassoRefit,
    ModelAverage,
    OneSERule,
    PathDisplay,
    StabilityDisplay,
    StepwiseSelector,
    SubsetDisplay,
    best_subset_path,
    selection_stability,
    split_inference,
)

from . import data
from .test_averaging import FAMILIES, simulate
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
    X, y = data.frame("credit")
    table = best_subset_path(X, y).to_frame()
    assert table["features"][3] == ("Income", "Rating", "Student")
    assert table["bic"].idxmin() == 4
    aic = smf.ols("y ~ Income + Rating + Student", X.assign(y=y)).fit().aic + 2
    assert table.loc[3, ["aic", "aicc"]].tolist() == pytest.approx([aic, aic + 2 * 5 * 6 / 394])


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


def rows_named(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def generalised_inflation(A, own):
    """Fox and Monette's ratio of determinants, from the columns themselves."""
    correlation = np.corrcoef(A.T)
    blocks = [np.linalg.det(correlation[np.ix_(side, side)]) for side in (own, ~own)]
    return (np.prod(blocks) / np.linalg.det(correlation)) ** (1 / own.sum())


def test_a_least_squares_summary_matches_statsmodels():
    X, y = data.frame("credit")
    terms, weight = ["Income", "Limit", "Rating", "Ethnicity"], 1.0 + np.arange(len(y)) % 3
    model = BestSubsetRegressor(4, include=terms, weight_type="precision").fit(X, y, weight)
    summary = model.summary(confidence=0.9)
    theirs = smf.wls(f"y ~ {' + '.join(terms)}", X.assign(y=y), weights=weight).fit()
    intervals = theirs.conf_int(0.1).iloc[[0, 3, 4, 5, 1, 2]]
    assert_allclose(summary.to_frame()[["lower", "upper"]], intervals, rtol=1e-8)
    table, tests = summary.to_frame("terms"), sm.stats.anova_lm(theirs, typ=2).loc[terms]
    assert table["term"].tolist() == terms
    assert_allclose(table[["df", "statistic", "p_value"]], tests[["df", "F", "PR(>F)"]], rtol=1e-7)
    rmse = np.sqrt(np.average(theirs.resid**2, weights=weight))
    assert summary.facts["RMSE"].startswith(f"{rmse:.5g} ")
    assert summary.facts["Reference"] == "Ethnicity = African American"
    assert "90% interval" in str(summary)

    A = theirs.model.exog
    vif = model.fit(X, y).summary().terms["vif"]
    assert_allclose(vif[:3], [variance_inflation_factor(A, j) for j in (3, 4, 5)], rtol=1e-8)
    assert vif[3] == pytest.approx(generalised_inflation(A[:, 1:], np.arange(5) < 2), rel=1e-9)


def test_a_logistic_summary_matches_statsmodels():
    X, y = data.frame("birthwt")
    labels = np.where(y > 0, "small", "normal")
    model = BestSubsetClassifier(criterion="aic").fit(X, labels)
    summary = model.summary()
    theirs = smf.logit(f"y ~ {' + '.join(model.terms_)}", X.assign(y=y)).fit(disp=0, tol=1e-12)
    odds = np.exp(theirs.conf_int().assign(ratio=theirs.params))
    odds.index = odds.index.str.replace("[T.", "_").str.rstrip("]")
    table = summary.to_frame().set_index("name").loc[odds.index]
    assert_allclose(table[["ratio_lower", "ratio_upper", "odds_ratio"]], odds, rtol=1e-6)
    tests = theirs.wald_test_terms(scalar=True).table.loc[model.terms_]
    assert_allclose(summary.terms["statistic"], tests["statistic"].astype(float), rtol=1e-6)
    assert_allclose(summary.terms["p_value"], tests["pvalue"].astype(float), rtol=1e-6)
    assert summary.facts["Modelled"] == "the log odds of 'small' against 'normal'"
    assert summary.facts["Criterion"] == f"AIC = {theirs.aic:.7g}"
    assert "RMSE" not in summary.facts


def test_a_term_is_tested_in_every_class_at_once():
    X, y = simulate("multinomial")
    terms = BestSubsetClassifier(5, feature_groups=[0, 1, 2, 2, 3, 4]).fit(X, y).summary().terms
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    own = [3, 4, 10, 11]
    coef, covariance = theirs.params.T.ravel()[own], theirs.cov_params()[np.ix_(own, own)]
    assert terms["df"].tolist() == [2, 2, 4, 2, 2]
    assert terms["statistic"][2] == pytest.approx(coef @ np.linalg.solve(covariance, coef))


@pytest.mark.parametrize("gamma", [0, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_reports_of_every_family(family, gamma):
    X, y = simulate(family)
    model = LassoRefit(0.02, gamma=gamma, family=family).fit(X, y)
    summary = model.summary()
    table = summary.to_frame()
    ratio = {"gaussian": None, "cox": "hazard", "gamma": "mean"}.get(family, "rate")
    ratio = "odds" if hasattr(model, "classes_") else ratio
    assert [name for name in table if name.endswith("_ratio")] == [f"{ratio}_ratio"] * bool(ratio)
    assert table["lower"].isna().all() == bool(gamma) == summary.to_frame("terms").empty
    if family in ("gaussian", "poisson", "gamma", "negative_binomial"):
        rmse = np.sqrt(np.mean((y - model.predict(X)) ** 2))
        assert summary.facts["RMSE"].startswith(f"{rmse:.5g} ")

    ax, slopes = CoefficientDisplay.from_estimator(model).ax_, table[table["name"] != "Intercept"]
    points = np.concatenate([line.get_xdata() for line in ax.lines[1:]])
    assert_allclose(points, np.exp(slopes["coef"]) if ratio else slopes["coef"])
    assert ax.get_xscale() == ("log" if ratio else "linear")
    for kind in (CoefficientPathDisplay, SubsetDisplay, PathDisplay):
        kind.from_estimator(model)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"formula": "race * lwt"}, "race = 1"),
        ({"formula": "C(race, Treatment('3'))"}, "C(race, Treatment('3')) = 3"),
        ({"formula": "race", "fit_intercept": False}, None),
        ({"formula": "lwt"}, None),
    ],
)
def test_reference_levels_of_a_formula(options, expected):
    model = BestSubsetRegressor(criterion=0, **options).fit(*data.frame("birthwt"))
    assert model.summary().facts.get("Reference") == expected


def test_split_inference_has_a_summary():
    X, y = data.frame("credit")
    groups = np.arange(len(y)) // 4
    model = BestSubsetRegressor(include=["Ethnicity"])
    found = pickle.loads(pickle.dumps(split_inference(model, X, y, groups=groups, random_state=0)))
    summary, rows, terms = found.summary(), found.inference_rows, found.estimator.terms_
    theirs = smf.ols(f"y ~ {' + '.join(terms)}", X.assign(y=y).iloc[rows])
    theirs = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups[rows]}, use_t=True)
    tests = theirs.wald_test_terms(scalar=True).table.loc[terms]
    assert_allclose(summary.terms["p_value"], tests["pvalue"].astype(float), rtol=1e-6)
    assert_array_equal(summary.coefficients["lower"], found.lower)
    assert summary.facts["Errors"] == "cluster-robust, from 50 groups"
    assert "held-out rows" in CoefficientDisplay(summary).plot().ax_.get_xlabel()


def test_bad_arguments_of_reports():
    model = BestSubsetRegressor().fit(*data.simple())
    wrapped = StepwiseSelector(1, estimator=Ridge()).fit(*data.simple())
    for call, message in [
        (lambda: model.summary(confidence=95), "confidence"),
        (lambda: model.summary().to_frame("facts"), "table"),
        (lambda: PathDisplay.from_estimator(model, criteria="cv"), "not cross-validated"),
        (lambda: SubsetDisplay.from_estimator(model, max_features=0), "max_features"),
        (lambda: SubsetDisplay(model.path_, weights=[1.0]).plot(), "weights"),
        (lambda: CoefficientDisplay(model).plot(), "summary must be"),
        (lambda: CoefficientDisplay.from_estimator(wrapped), "no coefficients"),
        (lambda: StabilityDisplay(model).plot(), "selection_stability"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("model", "panel", "label"),
    [
        (BestSubsetRegressor(criterion="aicc"), "AICc", "AICc"),
        (StepwiseSelector(criterion=4.0), "-2 log L + 4 k", "-2 log L + 4 k"),
        (StepwiseSelector(criterion="cv"), "cross-validated error", "cross-validation"),
        (LassoRefit(gamma=[0, 1]), "cross-validated error", "cross-validation"),
        (
            StepwiseSelector(estimator=Ridge(), scoring="r2"),
            "cross-validated score",
            "cross-validation",
        ),
    ],
    ids=str,
)
def test_displays_show_what_decided(model, panel, label):
    model.fit(*data.simple())
    last = PathDisplay.from_estimator(model).ax_[-1]
    assert last.get_ylabel() == panel
    assert marked(last, f"chosen by {label}") == [model.n_features_to_select_] * 2
    assert np.isfinite(last.lines[0].get_ydata()).all()
    assert f"chosen by {label}" in SubsetDisplay.from_estimator(model).ax_.get_xlabel()


def test_displays_zoom_past_the_null_model():
    model = BestSubsetRegressor(criterion="cv").fit(*data.frame("credit"))
    bic, errors = model.path_.criterion("bic"), -model.cv_results_["mean_test_score"]
    for zoom in (True, False):
        by_bic = PathDisplay.from_estimator(model, criteria="bic", zoom=zoom).ax_[0]
        by_cv = CrossValidationDisplay.from_estimator(model, zoom=zoom).ax_
        for ax, values in ((by_bic, bic), (by_cv, errors)):
            low, high = ax.get_ylim()
            assert low < values[4:].min() < values[4:].max() < high
            assert (high < values[2]) == zoom
    assert by_cv.get_ylabel() == "cross-validated mean squared error"


def test_subset_display_has_only_the_terms_in_its_models():
    X, y = data.simple(60, 200)
    model = StepwiseSelector(offset=7).fit(X, y + X[:, 7])
    shown = rows_named(SubsetDisplay.from_estimator(model).ax_)
    assert model.terms_.tolist() == ["x0", "x2"]
    assert sorted(shown) == sorted(model.path_.features(14))
    whole = rows_named(SubsetDisplay.from_estimator(model, zoom=False, max_features=200).ax_)
    assert sorted(whole) == sorted(model.path_.features(len(model.path_) - 1))


@pytest.mark.parametrize("delta", [6, np.inf])
def test_subset_display_fills_each_row_to_its_summed_weight(delta):
    model = ModelAverage(delta=delta).fit(*data.frame("credit"))
    ax = SubsetDisplay.from_estimator(model).ax_
    mesh = ax.collections[0]
    widths = np.diff(mesh.get_coordinates()[0, :, 0])
    assert_allclose(widths[:8], model.weights_[:8])
    expected = [model.term_inclusion_[name] for name in rows_named(ax)]
    assert_allclose(mesh.get_array().clip(max=1) @ widths, expected)
    with pytest.raises(ValueError, match="CoefficientDisplay"):
        CoefficientPathDisplay.from_estimator(model)


def test_coefficient_display_draws_the_intervals():
    model = BestSubsetRegressor().fit(*odd_frame())
    display = CoefficientDisplay.from_estimator(model, confidence=0.8)
    table = model.summary(confidence=0.8).to_frame()[1:]
    display.figure_.canvas.draw()  # would raise on the broken formula
    assert rows_named(display.ax_) == table["name"].tolist()
    assert_allclose(
        np.array(display.ax_.collections[0].get_segments())[..., 0], table[["lower", "upper"]]
    )
    strongest = table["name"][table["statistic"].abs().idxmax()]
    assert rows_named(display.plot(max_features=1).ax_) == [strongest]


def test_stability_display():
    display = StabilityDisplay.from_estimator(
        BestSubsetRegressor(criterion="aic"), *odd_frame(), n_resamples=10, random_state=0
    )
    display.figure_.canvas.draw()
    found = display.stability
    shares = dict(zip(found.term_names, found.term_frequencies, strict=True))
    bars = dict(zip(rows_named(display.ax_), display.ax_.containers[0].datavalues, strict=True))
    assert bars == {name: share for name, share in shares.items() if share}
    assert list(bars.values()) == sorted(bars.values(), reverse=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [BestSubsetRegressor(), ModelAverage(delta=0)], ids=repr)
def test_reports_of_a_model_with_no_terms(model):
    model.fit(*data.noise(100, 3, seed=1))
    assert "0 of 3 terms" in str(model.summary())
    assert rows_named(CoefficientDisplay.from_estimator(model).ax_) == []
    for kind in (CoefficientDisplay, SubsetDisplay, PathDisplay):
        kind.from_estimator(model).figure_.canvas.draw()


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_a_lasso_table_shows_the_deviance_behind_its_criteria(gamma):
    X, y = simulate("binomial")
    model = LassoRefit(0.03, gamma=gamma, family="binomial").fit(X, y)
    summary = model.summary()
    row = summary.to_frame("models").iloc[-1]
    refit = sm.Logit(y, sm.add_constant(X[:, model.support_])).fit(disp=0)
    assert row["deviance"] == pytest.approx(2 * len(y) * log_loss(y, model.predict_proba(X)))
    assert row["refit_deviance" if gamma else "deviance"] == pytest.approx(-2 * refit.llf)
    assert row["aic"] == pytest.approx(refit.aic)
    assert ("refit_deviance" in row) == ("unshrunk refit" in str(summary)) == bool(gamma)


@pytest.mark.parametrize("model", [BestSubsetRegressor(), ModelAverage()], ids=repr)
def test_line_breaks_in_names_are_spelt_out(model):
    X, y = data.simple()
    broken, spelt = (
        model.fit(pd.DataFrame(X, columns=[name, *"bcde"]), y).summary()
        for name in ("one\ntwo\t", r"one\ntwo\t")
    )
    assert str(broken) == str(spelt)
    assert "one\ntwo\t" in broken.coefficients["name"]


def test_a_ratio_near_one_keeps_its_digits():
    X, y = data.frame("birthwt")
    model = BestSubsetClassifier(1, include=["lwt"]).fit(X.assign(lwt=X["lwt"] * 454), y)
    assert "0.999969 " in str(model.summary())  # per gram: exp(-0.01406 / 454)
