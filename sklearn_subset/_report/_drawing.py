"""The look that the displays share."""

from typing import Any

MAIN, ACCENT, MUTED = "#2a6496", "#d95f02", "#666666"
_MAX_LABEL = 48


def new_axes(size: tuple[float, float]) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def shorten(name: str) -> str:
    """Cut a long name in the middle, since names often differ only at their ends."""
    half = _MAX_LABEL // 2
    return name if len(name) <= _MAX_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def label_sizes(ax: Any) -> None:
    ax.set_xlabel("number of terms")
    ax.xaxis.get_major_locator().set_params(integer=True)
