"""Laying out a table of columns as text and as HTML."""

from html import escape

import numpy as np

Columns = dict[str, np.ndarray]


def _cells(name: str, values: np.ndarray) -> list[str]:
    if values.dtype.kind != "f":
        return [name * (name != "chosen"), *map(str, values)]
    spec = {"p_value": ".3g", "statistic": ".2f", "adjr2": ".4f", "alpha": ".4g"}.get(name, ".6g")
    typical = np.median(np.abs(np.nan_to_num(values))) if len(values) else 0
    if (
        name not in ("coef", "std_error", "hazard_ratio")
        and spec == ".6g"
        and 1e-2 < typical < 1e12
    ):
        spec = f",.{max(5 - int(np.floor(np.log10(typical))), 0)}f"  # so that the points line up
    return [name, *("" if np.isnan(value) else format(value, spec) for value in values)]


def text_table(table: Columns) -> str:
    columns = []
    for name, values in table.items():
        cells = _cells(name, values)
        width, pad = max(map(len, cells)), str.rjust if values.dtype.kind in "fi" else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def html_table(table: Columns) -> str:
    sides = ["right" if values.dtype.kind in "fi" else "left" for values in table.values()]
    rows: list[str] = []
    for cells in zip(*(_cells(name, values) for name, values in table.items()), strict=True):
        tag = "td" if rows else "th"
        parts = (
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        rows.append(f"<tr>{''.join(parts)}</tr>")
    return f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
