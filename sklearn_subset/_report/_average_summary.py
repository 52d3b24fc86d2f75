"""The summary of an average over models."""

from typing import NamedTuple

import numpy as np

from .._choice._choosers import Choice
from .._inference._averaging import summed_weights
from .._inference._wald import Estimates, coefficient_table
from .._path import SubsetPath, details_of
from .._typing import Floats, Ints
from ._alias_notes import aliasing_notes, copy_notes
from ._facts import count_dropped, describe_coding, describe_errors, describe_interval
from ._summary import Summary
from ._tables import MODEL_FORMATS, Columns
from ._wording import criterion_key, describe_criterion, describe_doubt, describe_model

OVERFLOW = "max_models"  # the doubt of a list that was cut short
_GAPS = {
    OVERFLOW: "more than max_models are within delta",
    "cap": "with so few rows, the largest models were not compared",
    "uncertified": "a fit that might belong in it did not converge",
    "near dependence": "a subset that might belong in it is too nearly dependent to fit",
}
_CAVEAT = (
    "A coefficient counts as 0 in a model without its term. The standard errors include the "
    "spread between the listed models, but the tests and intervals are only approximate. A "
    "term's weight is not the size of its effect, nor a p-value."
)


class Averaged(NamedTuple):
    """What the summary of an average reports."""

    title: str
    path: SubsetPath
    choice: Choice
    delta: float
    differences: Floats
    weights: Floats
    estimates: Estimates
    n_dropped: int
    copies: list[list[str]]  # groups of terms


def summarise_average(averaged: Averaged, confidence: float) -> Summary:
    path, choice, estimates = averaged.path, averaged.choice, averaged.estimates
    assert choice.criterion is not None
    label = describe_criterion(choice.criterion, path)
    proof = "the list is proven complete by exact search"
    if choice.doubt is not None:
        proof = f"not proven complete; {describe_gap(choice)}"
    facts = {
        "Models": f"{len(path):,} within {averaged.delta:g} of the best {label}",
        "Best": describe_model(path, 0),
        "Proof": proof,
        "Criterion": f"{label} = {path.criterion(choice.criterion)[0]:,.7g} at best",
    }
    facts |= count_dropped(averaged.n_dropped)
    facts |= describe_errors(estimates, choice, "on average, which the") | describe_coding(
        estimates
    )
    notes = [_CAVEAT, *aliasing_notes(estimates), *copy_notes(averaged.copies)]
    if (dispersion := estimates.errors.overdispersion) and choice.criterion != "auto":
        notes.append(
            f"{label} takes the dispersion to be 1, so the list and its weights favour models that "
            f"are too {'large' if dispersion > 1 else 'small'}. criterion='auto' allows for it."
        )
    if separated_by := estimates.errors.separated_by:
        notes.append(
            f"Some models show separation by {', '.join(separated_by)}, and have Firth's "
            "coefficients. One that maximum likelihood sends to infinity gets no standard error."
        )
    elif np.isnan(estimates.errors.standard_errors).any():
        notes.append("An estimate that has no residual in some model gets no standard error.")
    models, terms = _models(averaged, choice.criterion), _terms(averaged)
    coefficients = coefficient_table(estimates, confidence)
    interval = describe_interval(confidence, "over the averaged models")
    return Summary(averaged.title, facts, models, coefficients, notes, terms, interval)


def describe_gap(choice: Choice) -> str:
    """Say why a list may lack some models."""
    return _GAPS.get(choice.doubt or "") or describe_doubt(choice)


def _models(averaged: Averaged, criterion: str | float) -> Columns:
    """Give each model a row, with its coefficients and then its fit."""
    path, details = averaged.path, details_of(averaged.path)
    sample, models = details.fits.sample, details.models()
    n_others = sample.fit_intercept * sample.n_predictors + sample.family.n_extra_parameters
    first: Columns = {"model": np.arange(len(path))}
    if sample.fit_intercept and path.intercepts.ndim == 1:
        first["Intercept"] = path.intercepts.copy()
    last = {
        "df": path.n_coefs + n_others,
        "log_lik": -path.criterion(0) / 2,
        criterion_key(criterion, path): path.criterion(criterion),
        "delta": averaged.differences.copy(),
        "weight": averaged.weights.copy(),
    }
    terms = np.flatnonzero(models.any(axis=0)).tolist()
    owners, coef_names = details.term_of_column[details.fits.coefs.columns], path.coef_names
    for term, name in zip(terms, details.term_names(terms), strict=True):
        places = np.flatnonzero(owners == term)
        is_number = coef_names[details.fits.coefs.columns[places]].tolist() == [name]
        while name in first or name in last or name in MODEL_FORMATS:
            name += " (term)"
        first[name] = _term_column(details.fits.coefs.values, models[:, term], places, is_number)
    return first | last


def _term_column(values: Floats, has_term: np.ndarray, places: Ints, is_number: bool) -> np.ndarray:
    """Show a term's coefficient in each model or, for a factor or several classes, a plus."""
    if is_number and values.ndim == 2:
        return np.where(has_term, values[:, places[0]], np.nan)
    return np.where(has_term, "+", "")


def _terms(averaged: Averaged) -> Columns:
    details = details_of(averaged.path)
    models = details.models()
    counts, weights = models.sum(axis=0), summed_weights(averaged.weights, models)
    order = np.argsort(-weights, kind="stable")
    order = order[counts[order] > 0]
    names = np.array(details.term_names(order.tolist()), dtype=object)
    return (
        {"term": names, "weight": weights[order], "n_models": counts[order]} if len(order) else {}
    )
