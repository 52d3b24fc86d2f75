"""The report of a fitted estimator, as text and as HTML."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._inference import coefficient_table
from .._path import SubsetPath

Columns = dict[str, np.ndarray]

_LABELS = {
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "ebic": "EBIC",
    "cp": "Cp",
    "adjr2": "adjusted R²",
}
_MAX_MODELS = 30
_MAX_NAMES = 8
_CAVEAT = (
    "These standard errors and p-values ignore the selection, so they overstate the evidence; "
    "split_inference gives valid ones."
)


@dataclass(repr=False)
class Summary:
    """What an estimator's `summary` returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator, its family and the number of observations.
    facts : dict of str
        The chosen features, why they were chosen, and whether that is proven.
    models : dict of ndarray
        The table of models, by column. Of a long path it has the rows nearest the choice.
    coefficients : dict of ndarray
        The `name`, `coef`, `std_error`, `statistic` and `p_value` of each coefficient. They
        ignore the selection: see `split_inference`.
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
        tables = [_text_table(table) for table in (self.models, self.coefficients) if table]
        return "\n\n".join(["\n".join([self.title, *facts]), *tables, *self.notes])

    def _repr_html_(self) -> str:
        facts = "".join(f"<br><b>{name}:</b> {escape(fact)}" for name, fact in self.facts.items())
        tables = "".join(_html_table(table) for table in (self.models, self.coefficients) if table)
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        # These classes keep MathJax from reading a $ in a name as the start of a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self.title)}</b>{facts}</p>{tables}{notes}</div>"
        )


def summarise(model: Any) -> Summary:
    path, index = model.path_, model.best_index_
    kind = type(model.estimator).__name__ if path._sample is None else path._sample["family"]
    names = ", ".join(path.features(index)) or "none"
    n_terms = path._term_of_feature.max() + 1
    facts = {
        "Chosen": f"{model.n_features_to_select_} of {n_terms} terms: {names}",
        "Why": _reason(model),
        "Proof": _proof(model),
    }
    coefficients, notes = ({}, []) if path._sample is None else _coefficients(model)
    title = f"{type(model).__name__} ({kind}), {model.n_obs_:,.10g} observations"
    return Summary(title, facts, _models(model), coefficients, notes)


def describe_criterion(name: str | float, path: SubsetPath) -> str:
    if name == "auto":
        sample = path._require_fits()
        return "BIC" if sample.n_obs >= 4 * sample.n_terms else "BIC extended for many candidates"
    return _LABELS[name] if isinstance(name, str) else f"-2 log L + {name:g} k"


def _reason(model: Any) -> str:
    choice = model._choice
    by, stopped = choice["by"], choice.get("stopped_early")
    if by == "criterion":
        name = describe_criterion(choice["criterion"], model.path_)
        reason = f"no move improves {name}" if stopped else f"best {name}"
    elif by == "cv":
        reason = f"best score over {choice['n_splits']} cross-validation splits"
        if choice["n_se"]:
            reason = f"simplest model within {choice['n_se']:g} standard error of the {reason}"
    elif by == "step_cv":
        reason = "no move improves the" if stopped else "best"
        reason += " cross-validated score"
    elif by == "pvalue":
        reason = f"no move passes p_enter={model.p_enter:g} or p_remove={model.p_remove:g}"
    else:
        reason = f"the {by} was given"
    if hasattr(model, "alpha_"):
        reason += f" (alpha = {model.alpha_:.4g}, gamma = {model.gamma_:g})"
    return reason


def _proof(model: Any) -> str:
    if not hasattr(model, "is_optimal_"):
        return "not proven; this method does not search every subset"
    if model.is_optimal_:
        return "proven optimal by exact search"
    if model.optimality_gap_:
        return f"not proven; the search stopped with a gap of {model.optimality_gap_:.2%}"
    return "not proven; a fold was cut short, or the choice is the largest model compared"


def _models(model: Any) -> Columns:
    path, index = model.path_, model.best_index_
    table, rows = path._table(), np.arange(len(path))
    if "criterion" in model._choice:
        name = model._choice["criterion"]
        if describe_criterion(name, path) not in map(_LABELS.get, table):
            table[name if isinstance(name, str) else "penalised"] = path.criterion(name)
    if hasattr(model, "cv_results_"):
        table["cv_score"] = _cv_scores(model)
    if hasattr(model, "is_optimal_"):
        table["proven"] = np.where(path.proven, "yes", "no")
    if path.alphas is not None:  # one row for each support
        rows = rows[np.append(True, np.diff(path._models, axis=0).any(axis=1)) | (rows == index)]
    rows = np.sort(rows[np.abs(rows - index).argsort(kind="stable")[:_MAX_MODELS]])
    table = {name: values[rows] for name, values in table.items()}
    features = np.array([_list_features(path, row, rows) for row in rows.tolist()])
    return {"chosen": np.where(rows == index, "*", "")} | table | {"features": features}


def _cv_scores(model: Any) -> np.ndarray:
    results, path = model.cv_results_, model.path_
    scores = {
        tuple(parameters.values()): score
        for parameters, score in zip(results["params"], results["mean_test_score"], strict=True)
    }
    keys = zip(path.sizes) if path.alphas is None else ((a, model.gamma_) for a in path.alphas)
    return np.array([scores.get(key, np.nan) for key in keys])


def _list_features(path: SubsetPath, row: int, shown: np.ndarray) -> str:
    """Name a model's features or, if that is long, say how it differs from the row above."""
    names, above = path.features(row), shown[shown < row]
    if len(names) > _MAX_NAMES // 2 and len(above):
        before = path.features(above[-1])
        changes = [f"+{n}" for n in names if n not in before] + [
            f"-{n}" for n in before if n not in names
        ]
        names = (changes or ["the same"]) if len(changes) < len(names) else names
    rest = [f"and {len(names) - _MAX_NAMES} more"] if len(names) > _MAX_NAMES else []
    return ", ".join(names[:_MAX_NAMES] + rest)


def _coefficients(model: Any) -> tuple[Columns, list[str]]:
    path, errors, coefs, notes = model.path_, model._errors, model.coef_.ravel(), [_CAVEAT]
    if getattr(model, "gamma_", 0):
        columns = np.union1d(errors["columns"], coefs.nonzero()[0])
        missing = np.full(len(columns) + model.fit_intercept, np.nan)
        errors = errors | {"columns": columns, "standard_errors": missing}
        notes = ["Shrunk coefficients have no standard errors; split_inference refits and tests."]
    elif path._sample["has_doubtful_weights"]:
        notes.append(
            "Standard errors depend on what the weights mean. Set weight_type to get them."
        )
    elif np.isnan(errors["standard_errors"]).any():
        notes.append("An estimate that is infinite (separation) or has no residual gets no test.")
    return coefficient_table(path.coef_names, np.ravel(model.intercept_)[0], coefs, errors), notes


def _cells(name: str, values: np.ndarray) -> list[str]:
    if values.dtype.kind != "f":
        return [name * (name != "chosen"), *map(str, values)]
    spec = {"p_value": ".3g", "statistic": ".2f", "adjr2": ".4f", "alpha": ".4g"}.get(name, ".6g")
    typical = np.median(np.abs(np.nan_to_num(values))) if len(values) else 0
    if name not in ("coef", "std_error") and spec == ".6g" and 1e-2 < typical < 1e12:
        spec = f",.{max(5 - int(np.floor(np.log10(typical))), 0)}f"  # so that the points line up
    return [name, *("" if np.isnan(value) else format(value, spec) for value in values)]


def _text_table(table: Columns) -> str:
    columns = []
    for name, values in table.items():
        cells = _cells(name, values)
        width, pad = max(map(len, cells)), str.rjust if values.dtype.kind in "fi" else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _html_table(table: Columns) -> str:
    sides = ["right" if values.dtype.kind in "fi" else "left" for values in table.values()]
    rows: list[str] = []
    for cells in zip(*(_cells(name, values) for name, values in table.items()), strict=True):
        tag = "td" if rows else "th"
        parts = (
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        rows.append(f"<tr>{''.join(parts)}</tr>")
    return f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
