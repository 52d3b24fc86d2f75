"""What the displays share. matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models._wrapped import final_step
from .._typing import Floats, Mask

MAIN, ACCENT, MUTED = "#2a6496", "#d95f02", "#666666"
MAX_LEGEND = 10
_MAX_LABEL = 48
_HEADROOM = 4  # a zoomed axis reaches this many times as far from the best as a typical rival
_FEWEST_IN_VIEW = 3


def fitted_model(estimator: Any) -> Any:
    """Return the estimator of this package that a pipeline or a search ends in."""
    model = final_step(getattr(estimator, "best_estimator_", estimator))
    check_is_fitted(model)
    if not hasattr(model, "path_"):
        raise ValueError(f"estimator must come from sklearn_subset; got {model!r}.")
    return model


def new_axes(size: tuple[float, float]) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def new_axes_for_rows(names: list[str], width: float) -> Any:
    """Make room for one row for each name, with `width` inches beside the names."""
    longest = max(map(len, names), default=0)
    return new_axes((width + 0.07 * longest, max(3, 1.2 + 0.17 * len(names))))


def label_rows(ax: Any, names: list[str]) -> None:
    """Name the rows from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize="small", parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


def annotate_rows(ax: Any, texts: list[str]) -> Any:
    """Write a text to the right of each row, and return their axis."""
    axis = ax.secondary_yaxis("right")
    axis.set_yticks(range(len(texts)), texts, fontsize="small")
    return axis


def use_log_scale(ax: Any) -> None:
    """Use a logarithmic x axis whose ticks are plain numbers, however little it spans."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    ax.set_xscale("log")
    low, high = sorted(ax.get_xlim())
    if high < 5 * low:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high < 1000 * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def zoom_to_rivals(
    ax: Any,
    losses: Floats,
    chosen: int,
    is_rival: Mask,
    sign: int = 1,
    errors: Floats | float = 0.0,
) -> None:
    """Leave out of view the points that are far worse than a typical rival of the chosen one.

    The axis shows `sign` times the losses, each with a bar for its error.
    """
    is_finite = np.isfinite(losses)
    if not is_finite[chosen] or np.count_nonzero(is_finite) <= _FEWEST_IN_VIEW:
        return
    errors = np.nan_to_num(np.broadcast_to(errors, losses.shape))
    excess = losses - losses[is_finite].min()
    typical = max(np.median(excess[is_finite & is_rival]), excess[chosen], errors[chosen] / 2)
    reach = max(_HEADROOM * typical, np.unique(excess[is_finite])[:_FEWEST_IN_VIEW][-1])
    is_near = is_finite & (excess <= reach)
    low, high = (losses - errors)[is_near].min(), (losses + errors)[is_near].max()
    if high > low:
        room = 0.08 * (high - low)
        ax.set_ylim(sorted([sign * (low - room), sign * (high + room)]))


def shorten(name: str) -> str:
    """Cut a long name in the middle, since names often differ only at their ends."""
    half = _MAX_LABEL // 2
    return name if len(name) <= _MAX_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def label_sizes(ax: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel("number of terms")
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, MaxNLocator):  # the user may have set other ticks, or another scale
        locator.set_params(integer=True)
