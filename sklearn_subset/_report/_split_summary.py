"""The summary of a model that was refitted on rows which did not choose it."""

from typing import Any, NamedTuple

from .._inference._errors import Errors
from .._inference._wald import Estimates, coefficient_table, term_table
from ._facts import describe_coding, describe_fit, describe_interval, separation_notes
from ._summary import Summary

_VALIDITY = (
    "These rows played no part in the selection, so the tests and intervals are valid for the "
    "coefficients of this model."
)


class Refit(NamedTuple):
    """What the summary of a split reports."""

    title: str
    estimates: Estimates
    plain_errors: Errors  # which ignore any groups
    chosen: str
    reason: str
    n_rows: tuple[int, int]  # for the selection, and for inference
    rmse: float | None
    parameters: dict[str, Any]  # of the family


def summarise_refit(refit: Refit, confidence: float) -> Summary:
    estimates, plain = refit.estimates, refit.plain_errors
    facts = {
        "Chosen": refit.chosen,
        "Why": refit.reason,
        "Rows": "{:,} chose the model, and {:,} others fitted it".format(*refit.n_rows),
    }
    if estimates.errors is not plain:
        facts["Errors"] = f"cluster-robust, from {estimates.errors.residual_df + 1:,.0f} groups"
    elif plain.overdispersion is not None:
        facts["Dispersion"] = f"{plain.overdispersion:.4g}, which the standard errors allow for"
    facts |= describe_fit(refit.rmse, refit.parameters) | describe_coding(estimates)
    notes = [_VALIDITY, *separation_notes(estimates)]
    interval = describe_interval(confidence, "from held-out rows")
    coefficients, terms = coefficient_table(estimates, confidence), term_table(estimates, plain)
    return Summary(refit.title, facts, {}, coefficients, notes, terms, interval)
