"""Docstring sections that the estimators and path functions share."""

import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented")

_SECTIONS = {
    "data": """
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The candidate features. A text, category or bool column of a frame is one term.
        y : array-like of shape (n_samples,)
            The response. For a Cox model, a structured array or two columns: times and events.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, read as `weight_type` says.""",
    "size": """
        n_features_to_select : int, default=None
            The number of terms. If it is given it decides, and otherwise `criterion` does.""",
    "offset": """
        offset : str or int, default=None
            The column of X that is added to the linear predictor, such as a log exposure. It is
            never a candidate.""",
    "time_limit": """
        time_limit : float, "auto" or None, default="auto"
            The seconds after which the search stops with the best models so far, and warns.
            ``"auto"`` is a minute, or less once a proof is plainly out of reach and the best
            models have stopped improving.""",
    "ridge": """
        ridge : float or list of float, default=0.0
            The search minimises ``deviance + n * ridge * sum(s**2)``, where s is the standard
            deviation of a term's share of the linear predictor. That shrinks the coefficients, and
            allows proofs among very many columns. A list is tuned by cross-validation, with the
            size. See :ref:`ridge`.""",
    "criterion": """
        criterion : str or float, default="auto"
            How to choose the size: ``"aic"``, ``"aicc"``, ``"bic"``, ``"ebic"``, ``"cp"``,
            ``"adjr2"``, or a penalty per coefficient. ``"auto"`` is BIC, moving to the extended
            BIC once there are fewer than four rows per term, and allowing for overdispersion.
            ``"cv"`` repeats the search in each fold and applies `rule`. Where terms differ in
            width, it also ranks the models of one size. See :ref:`criteria`.""",
    "min_features": """
        min_features : int, default=0
            The fewest terms that may be chosen. Use 1 if a later pipeline step needs a column.""",
    "model": """
        max_features : int, default=None
            The most terms in any model.
        fit_intercept : bool, default=True
            Whether every model has an intercept.
        include : list of str or int, default=None
            Features that are in every model, by name or position. They count towards the size.
        exclude : list of str or int, default=None
            Features that are in no model.
        feature_groups : array-like of shape (n_features,), default=None
            A label for each column. Columns that share one enter and leave as one term.
        hierarchy : dict, default=None
            From a feature to those that must be in any model that has it. See
            `polynomial_hierarchy`.
        formula : str, default=None
            The candidate terms, such as ``"(a + b + g)**2 + I(a**2) + log(c)"``, or ``"."`` for
            every column. An interaction needs its margins, and a power the lower ones. It takes
            the ``formula`` extra. See :ref:`formulas`.
        missing : {"error", "drop", "indicator"}, default="error"
            Whether gaps in X are refused, lose their rows, or get a was-missing flag within their
            term. Under either cure every row is predicted. See :ref:`gaps`.
        weight_type : {"auto", "frequency", "precision", "sampling"}, default="auto"
            Whether a weight repeats its row; is an inverse variance, an exposure or a number of
            trials, as in R; or is an importance of any scale. See :ref:`weights`.""",
    "validation": """
        cv : int, splitter or iterable of splits, default=None
            The folds for cross-validation. By default there are 5, shuffled with a fixed seed,
            stratified for classes, and keeping any `groups` together. An integer means what it
            does in scikit-learn: folds that are not shuffled.
        scoring : str or callable, default=None
            The folds' scorer: by default the negative mean squared error, or mean deviance.
        rule : {"paired_se", "one_se", "min"} or OneSERule, default="paired_se"
            Whether ``criterion="cv"`` takes the simplest model whose shortfall from the best is
            within the standard error of that shortfall, or of the best score; or takes the best.
        n_jobs : int, default=None
            The number of joblib workers.
        verbose : int, default=0
            Whether to show the progress of the search, and of any folds.""",
    "attributes": """
        support_ : ndarray of bool of shape (n_features,)
            The features that the chosen terms need.
        terms_ : ndarray of str
            The names of the chosen terms.
        n_features_to_select_ : int
            The number of chosen terms.
        coef_ : ndarray of shape (n_coded_columns,), (1, n_coded_columns) or (n_classes, ...)
            The coefficients, in the units of the data, and 0 off the support. A classifier has
            one row or, for more than two classes, one for each, and they then sum to 0.
        intercept_ : float or, for a classifier, ndarray of shape (1,) or (n_classes,)
            The intercept.
        n_obs_ : float
            The number of observations that the criteria use: for a Cox model, the events.
        n_rows_dropped_ : int
            The number of rows that were left out for their gaps.
        path_ : SubsetPath
            The models among which the choice was made.
        best_index_ : int
            The chosen row of `path_`.
        choice_ : frozen record
            How it was chosen (`by`) and, after an exact search without a proof, why (`doubt`).
        cv_results_ : dict
            With ``criterion="cv"``: the result of `cross_validate_path`.
        n_features_in_ : int
            The number of columns of X.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names, if X had any.""",
    "walk": """
        direction : {"forward", "backward", "both"}, default="forward"
            Whether terms enter, leave, or do either. ``"both"`` always stops early.
        start : {"null", "full"} or list of str or int, default=None
            The first model: by default the full one for backward search, and else the null one.
            The full model needs residual degrees of freedom. Redundant terms are left out.""",
    "stopping": """
        early_stopping : bool, default=False
            Whether to stop when no move improves the criterion. ``"pvalue"`` always does.
        p_enter : float, default=0.05
            With ``criterion="pvalue"``, a term enters if its p-value is below this.
        p_remove : float, default=0.10
            With ``criterion="pvalue"``, a term leaves if its p-value is above this.""",
    "family": """
        family : str, default="gaussian"
            Least squares; ``"binomial"`` or ``"multinomial"`` logistic regression; ``"poisson"``,
            ``"negative_binomial"`` or ``"gamma"``, with a log link; or ``"cox"``. See
            :ref:`families`.""",
    "family_attributes": """
        theta_ : float
            For the negative binomial: the variance is mean + mean^2 / theta. It is infinite if
            the counts are not overdispersed.
        event_times_ : ndarray of shape (n_event_times,)
            For a Cox model: the distinct times of the events.
        log_cumulative_hazard_ : ndarray of shape (n_event_times,)
            For a Cox model: that of a row whose prediction is 0.""",
    "alphas": """
        alphas : int or array-like, default=100
            The penalties, or their number. They then fall log-evenly from the largest useful one
            to 1e-4 of it, or to 1e-2 of it if there are more columns than observations. On a large
            table, cross-validation ends once no later one can plausibly win. Listed ones are
            all solved.""",
    "penalty": """
        l1_ratio : float, default=1.0
            The lasso's share of the penalty, above 0. The rest is a ridge: the elastic net.
        penalty_factors : array-like of shape (n_features,) or dict, default=None
            What multiplies the penalty of each column of X or, in a dict, of each named feature
            or term; the others have 1. A term with 0 is in every model, and one with infinity in
            none. They are not rescaled.
        standardize : bool, default=True
            Whether a term's penalty goes by its standard deviation, or by the length of its
            coefficients as they are coded, as in `~sklearn.linear_model.ElasticNet`.""",
    "proof": """
        ridge_ : float
            The ridge of the chosen model.
        is_optimal_ : bool
            Whether the search proved that no model is better, in every fold too.
        optimality_gap_ : float
            The largest share by which a model that was not ruled out could undercut the deviance
            needed to win. It is 0 once the search has finished.""",
}


def with_shared_docs(target: Documented) -> Documented:
    """Replace each `{name}` line of a docstring by the shared section of that name."""

    def section(match: re.Match[str]) -> str:
        return textwrap.indent(textwrap.dedent(_SECTIONS[match[2]]).strip(), match[1])

    target.__doc__ = re.sub(r"(?m)^( *)\{(\w+)\}$", section, target.__doc__ or "")
    return target


def documented_as(original: Any) -> Callable[[Documented], Documented]:
    """Give an overriding method the docstring of the one that it overrides."""

    def copy_docstring(target: Documented) -> Documented:
        target.__doc__ = original.__doc__
        return target

    return copy_docstring
