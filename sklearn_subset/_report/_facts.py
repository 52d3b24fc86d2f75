"""The facts and notes about some estimates that every kind of summary gives."""

from typing import Any

import numpy as np

from .._choice._choosers import Choice
from .._data._formula_layout import FormulaLayout
from .._data._layout import Layout
from .._inference._sandwich import CLUSTERS, SANDWICH, UNCORRECTED
from .._inference._wald import Estimates

_METHODS = {
    SANDWICH: "sandwich (HC3), for the sampling weights",
    UNCORRECTED: "likely too small; they take the sampling weights for precisions, since X is in "
    "Dask or too large for a sandwich",
}


def count_dropped(n_rows: int) -> dict[str, str]:
    rows = "1 row was" if n_rows == 1 else f"{n_rows:,} rows were"
    return {"Rows": f"{rows} left out for missing values"} if n_rows else {}


def describe_fit(rmse: float | None, parameters: dict[str, Any]) -> dict[str, str]:
    facts = {} if rmse is None else {"RMSE": f"{rmse:.5g} on the rows of the fit"}
    return facts | {n.title(): f"{v:.5g}" for n, v in parameters.items() if np.ndim(v) == 0}


def describe_errors(
    estimates: Estimates, choice: Choice | None, where: str = "in this model, which its"
) -> dict[str, str]:
    """Say what the standard errors allow for, and what dispersion compared the models."""
    errors, sample = estimates.errors, estimates.details.fits.sample
    facts, parts = {}, []
    if errors.method == CLUSTERS:
        facts["Errors"] = f"cluster-robust, from {errors.residual_df + 1:,.0f} groups"
    elif errors.method in _METHODS:
        facts["Errors"] = _METHODS[errors.method]
    if errors.overdispersion is not None:
        parts.append(f"{errors.overdispersion:.4g} {where} standard errors allow for")
    was_used = choice is not None and (choice.criterion == "auto" or choice.by == "pvalue")
    if was_used and sample.dispersion != 1 and not sample.family.has_dispersion:
        parts.append(f"{sample.dispersion:.4g} in comparing the models")
    return facts | ({"Dispersion": "; ".join(parts)} if parts else {})


def describe_coding(estimates: Estimates) -> dict[str, str]:
    """Say what the coefficients are measured against."""
    facts, classes = {}, estimates.classes
    if classes is not None:
        labels = classes.tolist()
        modelled = repr(labels[1]) if len(labels) == 2 else "each class"
        facts["Modelled"] = f"the log odds of {modelled} against {labels[0]!r}"
    listed = estimates.listed
    if levels := _reference_levels(estimates.details.layout, listed[listed > 0] - 1):
        facts["Reference"] = ", ".join(f"{name} = {level}" for name, level in levels.items())
    return facts


def describe_interval(confidence: float, kind: str) -> str:
    return f"{100 * confidence:.6g}% interval {kind}"


def separation_notes(estimates: Estimates) -> list[str]:
    errors = estimates.errors
    if errors.separated_by:
        return [
            f"The response shows separation by {', '.join(errors.separated_by)}, so these are "
            "Firth's coefficients. One that maximum likelihood sends to infinity gets no test."
        ]
    if np.isnan(errors.standard_errors).any():
        return ["An estimate that is infinite (separation) or has no residual gets no test."]
    return []


def _reference_levels(layout: Layout, columns: np.ndarray) -> dict[str, str]:
    """Find the factors behind some coded columns whose first level has no column."""
    effects = np.unique(layout.effect_of_column[columns]).tolist()
    if isinstance(layout, FormulaLayout):
        starts, formula = np.cumsum([0, *layout.value_counts]).tolist(), layout.formula
        parts = sorted({part for effect in effects for part in formula.effects[effect]})
        variables = {formula.parts[part].name: starts[part] for part in parts}
    else:
        variables = {layout.features[effect]: effect for effect in effects}
    levels = layout.coding.levels
    firsts = {name: levels[j][0] for name, j in variables.items() if levels.get(j)}
    if not firsts:
        return {}
    operands = ":".join(["", *layout.coef_names()[columns], ""])
    return {name: level for name, level in firsts.items() if f":{name}_{level}:" not in operands}
