"""What the summaries say of coefficients and terms that the rows cannot tell apart."""

import numpy as np

from .._inference._wald import Estimates
from .._typing import Floats
from ._wording import list_some

_MAX_SPELT_OUT = 4


def aliasing_notes(estimates: Estimates) -> list[str]:
    """Name the aliased coefficients of a fit or an average, and say what the others then mean."""
    if estimates.errors.aliasing is None:
        return []
    names, (aliased, absorbing, shares) = estimates.names, estimates.errors.aliasing
    where = " in some of the models" if shares is None else ""
    note = (
        f"Aliased{where}, and held at 0: {list_some(names[aliased])}. An aliased column is zero "
        "or a combination of the others, as with an empty cell or a redundant term."
    )
    if not len(absorbing):
        return [note]
    note += f" That changes the meaning of {list_some(names[absorbing])}: "
    if shares is None:
        return [note + "in those models, they also carry the aliased effects."]
    meanings = [
        f"{name} estimates {name}{_spell_sum(own, names[aliased])}"
        for name, own in zip(names[absorbing[:_MAX_SPELT_OUT]], shares, strict=False)
    ]
    note += "; ".join(meanings + ["and so on"] * (len(absorbing) > _MAX_SPELT_OUT))
    return [note + ". A term that carries another's effect gets no test."]


def inestimable_notes(estimates: Estimates) -> list[str]:
    """Say why a split has no estimate of some coefficients."""
    if not len(places := estimates.inestimable):
        return []
    return [
        f"The held-out rows cannot estimate {list_some(estimates.names[places])}: they lack a "
        "level or a combination of levels, or some columns depend on others there. A term is "
        "tested on the contrasts that remain, unless it carries another's effect."
    ]


def copy_notes(copies: list[list[str]]) -> list[str]:
    if not copies:
        return []
    groups = list_some([" = ".join(group) for group in copies])
    return [
        f"Some terms are copies of each other, up to their coding: {groups}. A model is counted "
        "once for each copy, which inflates their total weight, and the copies split that weight "
        "and the coefficient. Keep one of each."
    ]


def _spell_sum(shares: Floats, names: np.ndarray) -> str:
    parts = [
        f" {'+' if share > 0 else '-'} " + f"{abs(share):.4g} {name}".removeprefix("1 ")
        for share, name in zip(shares, names, strict=True)
        if share
    ]
    return "".join(parts[:_MAX_SPELT_OUT]) + " + ..." * (len(parts) > _MAX_SPELT_OUT)
