"""The summary of an estimator that chose one model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._choice._choosers import Choice
from .._inference._errors import Errors
from .._inference._wald import Estimates, coefficient_table, term_table
from .._path import SubsetPath, details_of, tabulate
from .._search._search import SIZE
from .._typing import Floats
from ._alias_notes import aliasing_notes
from ._facts import (
    count_dropped,
    describe_coding,
    describe_errors,
    describe_fit,
    describe_interval,
    separation_notes,
)
from ._summary import MAX_PRINTED_MODELS, Summary
from ._tables import Columns
from ._wording import (
    criterion_key,
    describe_choice,
    describe_criterion,
    describe_model,
    describe_proof,
    list_some,
    names_in,
)

_FEW_NAMES = 4
_REFIT = "refit_deviance"
_REFIT_NOTE = (
    "In the table of models, deviance is that of the shrunk coefficients. The criteria are of the "
    f"unshrunk refit, and come from {_REFIT}; in a row with no refit, the lasso stands in for it."
)
_CAVEAT = (
    "These standard errors and p-values ignore the selection, so they overstate the evidence; "
    "split_inference gives valid ones."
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
    classes: np.ndarray | None
    rmse: float | None


def summarise(fitted: Fitted, confidence: float) -> Summary:
    path, choice, errors = fitted.path, fitted.choice, fitted.errors
    facts = {
        "Chosen": describe_model(path, choice.index),
        "Why": describe_choice(choice, path),
        "Proof": describe_proof(choice),
    }
    facts |= _describe_score(fitted) | count_dropped(fitted.n_dropped)
    if errors is None:
        return Summary(fitted.title, facts, _models(fitted), {}, [], {})
    estimates, notes = _explain(Estimates.of(path, choice.index, errors, fitted.classes), choice)
    facts |= describe_errors(estimates, choice)
    facts |= describe_fit(fitted.rmse, fitted.parameters) | describe_coding(estimates)
    interval = None
    if not np.isnan(estimates.errors.standard_errors).all():
        interval = describe_interval(confidence, "that ignores the selection")
    coefficients, terms = coefficient_table(estimates, confidence), term_table(estimates)
    models = _models(fitted)
    notes += aliasing_notes(estimates) + [_REFIT_NOTE] * (_REFIT in models)
    return Summary(fitted.title, facts, models, coefficients, notes, terms, interval)


def cv_scores(path: SubsetPath, choice: Choice, results: dict[str, Any] | None) -> Floats | None:
    """Return the mean score of each row, at the chosen value of any other parameter."""
    if results is None:
        scores = details_of(path).scores
        return None if scores is None else scores.mean(axis=0)
    key, values = (SIZE, path.sizes) if path.alphas is None else ("alpha", path.alphas)
    held = {name: value for name, value in (choice.setting or {}).items() if name != key}
    by_value = {
        parameters.get(key): score
        for parameters, score in zip(results["params"], results["mean_test_score"], strict=True)
        if all(parameters.get(name, value) == value for name, value in held.items())
    }
    return np.array([by_value.get(value, np.nan) for value in values])


def _describe_score(fitted: Fitted) -> dict[str, str]:
    """Give the chosen model's value of whatever decided."""
    path, choice = fitted.path, fitted.choice
    if choice.criterion is not None:
        value = path.criterion(choice.criterion)[choice.index]
        return {"Criterion": f"{describe_criterion(choice.criterion, path)} = {value:,.7g}"}
    scores = cv_scores(path, choice, fitted.cv_results)
    if scores is None or np.isnan(scores[choice.index]):
        return {}
    return {"Criterion": f"cross-validated score = {scores[choice.index]:,.7g}"}


def _models(fitted: Fitted) -> Columns:
    path, choice, index = fitted.path, fitted.choice, fitted.choice.index
    details, table, rows = details_of(path), tabulate(path, []), np.arange(len(path))
    if path.alphas is not None and (details.fits.refit_deviance != path.deviance).any():
        table[_REFIT] = details.fits.refit_deviance
    table |= tabulate(path, details.usual_criteria())
    if choice.criterion is not None:
        table[criterion_key(choice.criterion, path)] = path.criterion(choice.criterion)
    if fitted.cv_results is not None:
        table["cv_score"] = cv_scores(path, choice, fitted.cv_results)
    if choice.gap is not None:
        table["proven"] = np.where(path.proven, "yes", "no")
    if path.alphas is not None:  # one row for each support
        is_new = np.append(True, np.diff(details.packed_models, axis=0).any(axis=1))
        rows = rows[is_new | (rows == index)]
    rows = np.sort(rows[np.abs(rows - index).argsort(kind="stable")[:MAX_PRINTED_MODELS]])
    table = {name: values[rows] for name, values in table.items()}
    features = np.array([_list_terms(path, row, rows) for row in rows.tolist()])
    return {"chosen": np.where(rows == index, "*", "")} | table | {"features": features}


def _list_terms(path: SubsetPath, row: int, shown: np.ndarray) -> str:
    """Name a model's terms or, if that is long, say how it differs from the row above."""
    names, above = names_in(path, row), shown[shown < row]
    if len(names) > _FEW_NAMES and len(above):
        before = names_in(path, above[-1])
        changes = [f"+{name}" for name in names if name not in before]
        changes += [f"-{name}" for name in before if name not in names]
        names = (changes or ["the same"]) if len(changes) < len(names) else names
    return list_some(names)


def _explain(estimates: Estimates, choice: Choice) -> tuple[Estimates, list[str]]:
    """Return the estimates with the errors that apply to them, and what to say of those."""
    errors, sample = estimates.errors, estimates.details.fits.sample
    if choice.is_shrunk:
        columns = np.union1d(errors.columns, np.atleast_2d(estimates.coefs).nonzero()[1])
        missing = np.full((len(columns) + sample.fit_intercept) * sample.n_predictors, np.nan)
        errors = replace(errors, columns=columns, standard_errors=missing, covariance=None)
        notes = ["Shrunk coefficients have no standard errors; split_inference refits and tests."]
        return estimates._replace(errors=errors), notes
    if sample.has_doubtful_weights:
        note = "Standard errors depend on what the weights mean. Set weight_type to get them."
        return estimates, [
            _CAVEAT,
            note,
            *(separation_notes(estimates) if errors.separated_by else []),
        ]
    return estimates, [_CAVEAT, *separation_notes(estimates)]
