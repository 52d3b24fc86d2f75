"""The report of a fitted estimator, as text and as HTML."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, NamedTuple

import numpy as np

from .._choice._choosers import Choice
from .._inference._errors import Errors, coefficient_table
from .._path import SubsetPath, details_of, tabulate
from .._storage import Stored
from ._tables import Columns, html_table, text_table

_LABELS = {
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "ebic": "EBIC",
    "cp": "Cp",
    "adjr2": "adjusted R²",
}
_DOUBTS = {
    "folds": "the search of a fold was cut short",
    "cap": "the choice is the largest model compared",
    "uncertified": "a fit that might have won did not converge",
    "near dependence": "a subset that might have won is too nearly dependent to fit",
    "padding": "a model that is padded with redundant terms may score better",
    "unknown": "a fold was cut short, or the choice is the largest model compared",
}
_MAX_MODELS = 30
_MAX_NAMES = 8
_CAVEAT = (
    "These standard errors and p-values ignore the selection, so they overstate the evidence; "
    "split_inference gives valid ones."
)


@dataclass(repr=False)
class Summary(Stored):
    """What an estimator's `summary` returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator, its family and the number of observations.
    facts : dict of str
        The chosen terms, why they were chosen and whether that is proven; and any rows that were
        left out, and any overdispersion.
    models : dict of ndarray
        The table of models, by column. Of a long path it has the rows nearest the choice.
    coefficients : dict of ndarray
        The `name`, `coef`, `std_error`, `statistic` and `p_value` of each coefficient. They
        ignore the selection: see `split_inference`. Several classes add a `class`, and a Cox
        model a `hazard_ratio`.
    notes : list of str
        What to keep in mind when reading the tables.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor
    >>> model = BestSubsetRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> model.summary().facts["Chosen"]
    '5 of 10 terms: sex, bmi, bp, s3, s5'
    """

    title: str
    facts: dict[str, str]
    models: Columns
    coefficients: Columns
    notes: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 2
        facts = [f"{name + ':':<{width}}{fact}" for name, fact in self.facts.items()]
        tables = [text_table(table) for table in (self.models, self.coefficients) if table]
        return "\n\n".join(["\n".join([self.title, *facts]), *tables, *self.notes])

    def _repr_html_(self) -> str:
        facts = "".join(f"<br><b>{name}:</b> {escape(fact)}" for name, fact in self.facts.items())
        tables = "".join(html_table(table) for table in (self.models, self.coefficients) if table)
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        # These classes keep MathJax from reading a $ in a name as the start of a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self.title)}</b>{facts}</p>{tables}{notes}</div>"
        )


class Fitted(NamedTuple):
    """What a summary reports."""

    title: str
    path: SubsetPath
    choice: Choice
    n_dropped: int
    errors: Errors | None
    cv_results: dict[str, Any] | None
    parameters: dict[str, Any]  # of the family


def summarise(fitted: Fitted) -> Summary:
    path, choice, errors = fitted.path, fitted.choice, fitted.errors
    names = ", ".join(_names(path, choice.index)) or "none"
    facts = {
        "Chosen": f"{path.sizes[choice.index]} of {details_of(path).n_terms} terms: {names}",
        "Why": _reason(choice, path),
        "Proof": _proof(choice),
    }
    if fitted.n_dropped:
        rows = "1 row was" if fitted.n_dropped == 1 else f"{fitted.n_dropped:,} rows were"
        facts["Rows"] = f"{rows} left out for missing values"
    if dispersion := _describe_dispersion(path, choice, errors):
        facts["Dispersion"] = dispersion
    facts |= {n.title(): f"{v:.5g}" for n, v in fitted.parameters.items() if np.ndim(v) == 0}
    coefficients, notes = ({}, []) if errors is None else _coefficients(path, choice, errors)
    return Summary(fitted.title, facts, _models(fitted), coefficients, notes)


def describe_criterion(name: str | float, path: SubsetPath) -> str:
    if name != "auto":
        return _LABELS[name] if isinstance(name, str) else f"-2 log L + {name:g} k"
    sample = details_of(path).fits.sample
    label = "BIC" if sample.dispersion == 1 else "quasi-BIC"
    return label if sample.n_obs >= 4 * sample.n_terms else f"{label} extended for many candidates"


def _reason(choice: Choice, path: SubsetPath) -> str:
    if choice.criterion is not None:
        name = describe_criterion(choice.criterion, path)
        reason = f"no move improves {name}" if choice.stopped_early else f"best {name}"
    elif choice.by == "cv":
        reason = f"best score over {choice.n_splits} cross-validation splits"
        if choice.n_se:
            reason = f"simplest model within {choice.n_se:g} standard error of the {reason}"
            reason += ", paired" if choice.is_paired else ""
    elif choice.by == "step_cv":
        reason = "no move improves the" if choice.stopped_early else "best"
        reason += " cross-validated score"
    elif choice.levels is not None:
        reason = "no move passes p_enter={:g} or p_remove={:g}".format(*choice.levels)
    else:
        reason = f"the {choice.by} was given"
    if choice.setting:
        reason += " (alpha = {alpha:.4g}, gamma = {gamma:g})".format(**choice.setting)
    return reason


def _proof(choice: Choice) -> str:
    if choice.gap is None:
        return "not proven; this method does not search every subset"
    if choice.doubt is None:
        return "proven optimal by exact search"
    stopped = f"the search stopped with a gap of {choice.gap:.2%}"
    return f"not proven; {_DOUBTS.get(choice.doubt, stopped)}"


def _describe_dispersion(path: SubsetPath, choice: Choice, errors: Errors | None) -> str:
    if errors is None:
        return ""
    sample, parts = details_of(path).fits.sample, []
    if errors.overdispersion is not None:
        parts.append(
            f"{errors.overdispersion:.4g} in this model, which its standard errors allow for"
        )
    was_used = choice.criterion == "auto" or choice.by == "pvalue"
    if was_used and sample.dispersion != 1 and not sample.family.has_dispersion:
        parts.append(f"{sample.dispersion:.4g} in comparing the models")
    return "; ".join(parts)


def _models(fitted: Fitted) -> Columns:
    path, choice, index = fitted.path, fitted.choice, fitted.choice.index
    table, rows = tabulate(path), np.arange(len(path))
    name = choice.criterion
    if name is not None and describe_criterion(name, path) not in map(_LABELS.get, table):
        table[name if isinstance(name, str) else "penalised"] = path.criterion(name)
    if fitted.cv_results is not None:
        table["cv_score"] = _cv_scores(path, choice, fitted.cv_results)
    if choice.gap is not None:
        table["proven"] = np.where(path.proven, "yes", "no")
    if path.alphas is not None:  # one row for each support
        is_new = np.append(True, np.diff(details_of(path).packed_models, axis=0).any(axis=1))
        rows = rows[is_new | (rows == index)]
    rows = np.sort(rows[np.abs(rows - index).argsort(kind="stable")[:_MAX_MODELS]])
    table = {name: values[rows] for name, values in table.items()}
    features = np.array([_list_terms(path, row, rows) for row in rows.tolist()])
    return {"chosen": np.where(rows == index, "*", "")} | table | {"features": features}


def _cv_scores(path: SubsetPath, choice: Choice, results: dict[str, Any]) -> np.ndarray:
    scores = {
        tuple(parameters.values()): score
        for parameters, score in zip(results["params"], results["mean_test_score"], strict=True)
    }
    if path.alphas is None or choice.setting is None:
        return np.array([scores.get((size,), np.nan) for size in path.sizes])
    return np.array([scores.get((alpha, choice.setting["gamma"]), np.nan) for alpha in path.alphas])


def _names(path: SubsetPath, row: int) -> list[str]:
    return path.terms(row) if details_of(path).term_names.are_known else path.features(row)


def _list_terms(path: SubsetPath, row: int, shown: np.ndarray) -> str:
    """Name a model's terms or, if that is long, say how it differs from the row above."""
    names, above = _names(path, row), shown[shown < row]
    if len(names) > _MAX_NAMES // 2 and len(above):
        before = _names(path, above[-1])
        changes = [f"+{name}" for name in names if name not in before]
        changes += [f"-{name}" for name in before if name not in names]
        names = (changes or ["the same"]) if len(changes) < len(names) else names
    rest = [f"and {len(names) - _MAX_NAMES} more"] if len(names) > _MAX_NAMES else []
    return ", ".join(names[:_MAX_NAMES] + rest)


def _coefficients(path: SubsetPath, choice: Choice, errors: Errors) -> tuple[Columns, list[str]]:
    details, notes = details_of(path), [_CAVEAT]
    coefs, sample = details.coefs(choice.index), details.fits.sample
    if choice.setting and choice.setting["gamma"]:
        columns = np.union1d(errors.columns, coefs.nonzero()[0])
        missing = np.full(len(columns) + sample.fit_intercept, np.nan)
        errors = replace(errors, columns=columns, standard_errors=missing)
        notes = ["Shrunk coefficients have no standard errors; split_inference refits and tests."]
    elif sample.has_doubtful_weights:
        notes.append(
            "Standard errors depend on what the weights mean. Set weight_type to get them."
        )
    elif np.isnan(errors.standard_errors).any() and not errors.separated_by:
        notes.append("An estimate that is infinite (separation) or has no residual gets no test.")
    if errors.separated_by:
        notes.append(
            f"The response shows separation by {', '.join(errors.separated_by)}, so these are "
            "Firth's coefficients. One that maximum likelihood sends to infinity gets no test."
        )
    classes, intercept = details.fits.classes, path.intercepts[choice.index]
    if classes is not None and sample.n_predictors > 1:
        notes.insert(0, f"Each coefficient is for the log odds of its class against {classes[0]}.")
    return coefficient_table(
        sample.family, classes, path.coef_names, intercept, coefs, errors
    ), notes
