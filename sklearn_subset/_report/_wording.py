"""How the reports name a criterion, a choice and a proof."""

from collections.abc import Iterable

from .._choice._choosers import Choice
from .._path import SubsetPath, details_of

_LABELS = {
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "ebic": "EBIC",
    "cp": "Cp",
    "adjr2": "adjusted R²",
}
_MAX_NAMES = 8
_EXTENDED = " extended for many candidates"
_OTHER_DECIDERS = {"cv": "cross-validation", "pvalue": "p-values"}
_DOUBTS = {
    "folds": "the search of a fold was cut short",
    "cap": "the choice is the largest model compared",
    "uncertified": "a fit that might have won did not converge",
    "near dependence": "a subset that might have won is too nearly dependent to fit",
    "padding": "a model that is padded with redundant terms may score better",
    "unknown": "a fold was cut short, or the choice is the largest model compared",
}


def describe_criterion(name: str | float, path: SubsetPath) -> str:
    if name != "auto":
        return _LABELS[name] if isinstance(name, str) else f"-2 log L + {name:g} k"
    sample = details_of(path).fits.sample
    label = "BIC" if sample.dispersion == 1 else "quasi-BIC"
    return label if sample.n_obs >= 4 * sample.n_terms else label + _EXTENDED


def label_criterion(name: str | float, path: SubsetPath) -> str:
    """Name a criterion briefly, for a plot."""
    label, is_extended, _ = describe_criterion(name, path).partition(_EXTENDED)
    return f"extended {label}" if is_extended else label


def describe_decider(name: str | float | None, path: SubsetPath) -> str:
    """Return the label of the chosen model, given what decided."""
    if name is None:
        return "chosen"
    return f"chosen by {_OTHER_DECIDERS.get(str(name)) or label_criterion(name, path)}"


def criterion_key(name: str | float, path: SubsetPath) -> str:
    """Return the heading of a criterion's column. That of "auto" says what it stands for."""
    if name != "auto":
        return name if isinstance(name, str) else "penalised"
    return label_criterion(name, path).lower().replace("quasi-", "q").replace(" ", "_")


def describe_choice(choice: Choice, path: SubsetPath) -> str:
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
        values = [f"{name} = {value:.4g}" for name, value in choice.setting.items()]
        reason += f" ({', '.join(values)})"
    return reason


def describe_proof(choice: Choice) -> str:
    if choice.gap is None:
        return "not proven; this method does not search every subset"
    if choice.doubt is None:
        return "proven optimal by exact search"
    return f"not proven; {describe_doubt(choice)}"


def describe_doubt(choice: Choice) -> str:
    stopped = f"the search stopped with a gap of {choice.gap:.2%}"
    return _DOUBTS.get(choice.doubt or "", stopped if choice.gap else "the time ran out")


def describe_model(path: SubsetPath, row: int) -> str:
    names = ", ".join(names_in(path, row)) or "none"
    return f"{path.sizes[row]} of {details_of(path).n_terms} terms: {names}"


def list_some(names: Iterable[str]) -> str:
    names = list(names)
    rest = [f"and {len(names) - _MAX_NAMES} more"] if len(names) > _MAX_NAMES else []
    return ", ".join(names[:_MAX_NAMES] + rest)


def names_in(path: SubsetPath, row: int) -> list[str]:
    return path.terms(row) if details_of(path).term_names.are_known else path.features(row)
