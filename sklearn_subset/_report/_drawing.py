"""What the displays share. matplotlib is imported only when one is drawn."""

from typing import Any

MAIN, ACCENT, MUTED = "#2a6496", "#d95f02", "#666666"
MAX_LEGEND = 10
_MAX_LABEL = 48


def new_axes(size: tuple[float, float]) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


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
