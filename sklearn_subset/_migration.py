"""Bringing the state of an older pickle up to date. It works on plain dicts and arrays.

Format 1 is that of release 0.1.0. tests/stored/ has pickles of each format.
"""

from typing import Any

import numpy as np

TYPE = "__record__"  # the key under which a stored record has its class's name

State = dict[str, Any]


def migrate(state: State, version: int, kinds: set[str]) -> State:
    """Return the state in today's format, given the names of its class and that one's bases."""
    if version < 2 and "SubsetPath" in kinds:
        state = _path_from_1(state)
    if version < 2 and "SubsetEstimator" in kinds:
        state = _estimator_from_1(state)
    return state


def _record(kind: str, **fields: Any) -> State:
    return {TYPE: kind, **fields}


def _path_from_1(old: State) -> State:
    layout, term_of_feature = old["_layout"], old["_term_of_feature"]
    names = _record("Names", count=layout["n_features"], given=layout["names"])
    widths = np.ones(layout["n_features"], dtype=np.int64)
    for feature, levels in layout["levels"].items():
        widths[feature] = max(len(levels) - 1, 0)
    coding = _record("Coding", widths=widths, levels=layout["levels"], flagged=[], means=None)
    details = _record(
        "Details",
        layout=_record(
            "Layout", features=names, offset=layout["offset"], missing="error", coding=coding
        ),
        term_names=_record(
            "TermNames",
            effects=names,
            term_of_effect=term_of_feature,
            labels=_group_labels(term_of_feature, layout["names"]),
            are_known=False,
        ),
        packed_models=old["_models"],
        linear=None if old["_sample"] is None else _linear_fits_from_1(old),
    )
    return {name: value for name, value in old.items() if name[0] != "_"} | {"_details": details}


def _group_labels(term_of_feature: np.ndarray, names: list[str] | None) -> dict[int, str]:
    """Groups had no stored label, so each gets the list of its features."""
    labels = {}
    for term in np.flatnonzero(np.bincount(term_of_feature[term_of_feature >= 0]) > 1):
        members = np.flatnonzero(term_of_feature == term)
        labels[int(term)] = ", ".join(names[j] if names else f"x{j}" for j in members)
    return labels


def _linear_fits_from_1(old: State) -> State:
    sample = old["_sample"] | {
        "family": _record("Family", name=old["_sample"]["family"]),
        "likelihood_size": old["_sample"]["n_obs"],
    }
    coefs = {"columns": old["_columns"], "values": old["_values"], "intercepts": old["intercepts"]}
    return _record(
        "LinearFits",
        sample=_record("Sample", **sample),
        coefs=_record("Coefficients", **coefs),
        refit_deviance=old["_refit_deviance"],
        spreads=old["_spreads"],
        lasso_and_refit=old["_lasso_and_refit"],
    )


def _estimator_from_1(old: State) -> State:
    state: State = {"formula": None, "missing": "error"} | old
    if "alphas" in state:
        state |= {"l1_ratio": 1.0, "penalty_factors": None, "family": "gaussian", "offset": None}
    if "time_limit" in state:
        state["ridge"] = 0.0
    choice, errors = state.pop("_choice", None), state.pop("_errors", None)
    if "support_" not in state:
        return state
    fields = {
        name: choice[name]
        for name in ("by", "criterion", "stopped_early", "n_splits", "n_se")
        if name in choice
    }
    if choice["by"] == "pvalue":
        fields["levels"] = state["p_enter"], state["p_remove"]
    if "gamma_" in state:
        fields["setting"] = {"alpha": state["alpha_"], "gamma": state["gamma_"]}
    if "is_optimal_" in state:
        state["ridge_"] = 0.0
        fields["gap"] = state["optimality_gap_"]
        fields["doubt"] = None if state["is_optimal_"] else "time" if fields["gap"] else "unknown"
    state["n_rows_dropped_"] = 0
    state["choice_"] = _record("Choice", index=state["best_index_"], **fields)
    if "estimator_" in state:
        state["_takes_coded_columns"] = True
    else:
        state["_errors"] = _record("Errors", **errors)
    return state
