"""The summary of a model that was refitted on rows which did not choose it."""

from typing import Any, NamedTuple

from .._inference._wald import Estimates, coefficient_table, term_table
from ._alias_notes import inestimable_notes
from ._facts import (
    describe_coding,
    describe_errors,
    describe_fit,
    describe_interval,
    separation_notes,
)
from ._summary import Summary

_VALIDITY = (
    "These rows played no part in the selection, so the tests and intervals are valid for the "
    "coefficients of this model."
)


class Refit(NamedTuple):
    """What the summary of a split reports."""

    title: str
    estimates: Estimates
    chosen: str
    reason: str
    n_rows: tuple[int, int]  # for the selection, and for inference
    rmse: float | None
    parameters: dict[str, Any]  # of the family


def summarise_refit(refit: Refit, confidence: float) -> Summary:
    estimates = refit.estimates
    facts = {
        "Chosen": refit.chosen,
        "Why": refit.reason,
        "Rows": "{:,} chose the model, and {:,} others fitted it".format(*refit.n_rows),
    }
    facts |= describe_errors(estimates, None)
    facts |= describe_fit(refit.rmse, refit.parameters) | describe_coding(estimates)
    notes = [_VALIDITY, *inestimable_notes(estimates), *separation_notes(estimates)]
    interval = describe_interval(confidence, "from held-out rows")
    coefficients = coefficient_table(estimates, confidence, only_estimable=True)
    return Summary(refit.title, facts, {}, coefficients, notes, term_table(estimates), interval)
