"""Laying out a table of columns as text and as HTML."""

import math
import re
from html import escape
from typing import NamedTuple

import numpy as np

from .._families import FAMILIES

Columns = dict[str, np.ndarray]

_ALIGNED = "aligned"  # about six digits, with the points in line
_RATIO = "ratio"
_USUAL_FORMAT = ".4g"
_FITS = ["deviance", "refit_deviance", "log_lik", "cv_score"]
_CRITERIA = ["aic", "aicc", "bic", "ebic", "cp", "penalised"]
_AUTO = ["qbic", "extended_bic", "extended_qbic", "auto"]  # the last heads 0.1.0's summaries
MODEL_FORMATS = {"chosen": "", "adjr2": ".4f", "delta": ".2f", "weight": ".3f"}
MODEL_FORMATS |= dict.fromkeys(_FITS + _CRITERIA + _AUTO, _ALIGNED)
ESTIMATE_FORMATS = {
    "coef": ".6g",
    "std_error": ".6g",
    "statistic": ".2f",
    "p_value": ".3g",
    "lower": ".5g",
    "upper": ".5g",
    "vif": ".2f",
    "weight": ".3f",
}
ESTIMATE_FORMATS |= {f"ratio_{end}": _RATIO for end in ("lower", "upper")}
ESTIMATE_FORMATS |= {family.ratio_name: _RATIO for family in FAMILIES.values() if family.ratio_name}
# A table of more columns than this is printed in blocks of that many characters.
_MAX_COLUMNS, _BLOCK_WIDTH = 12, 130
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Page(NamedTuple):
    """What is shown of a table."""

    table: Columns
    formats: dict[str, str]
    footer: str = ""


def first_rows(table: Columns, formats: dict[str, str], n_rows: int) -> Page:
    """Cut a long table short, and leave out the columns that are then blank."""
    n_more = len(next(iter(table.values()))) - n_rows
    if n_more <= 0:
        return Page(table, formats)
    head = {name: values[:n_rows] for name, values in table.items()}
    head = {name: values for name, values in head.items() if any(_cells(values, _USUAL_FORMAT))}
    return Page(head, formats, f"and {n_more:,} more")


def format_ratio(ratio: float) -> str:
    """Give four digits, or more if it takes more to show how far the ratio is from 1."""
    distance = min(max(abs(ratio - 1), 1e-9), 0.01)
    return f"{ratio:.{2 - math.floor(math.log10(distance))}g}"


def on_one_line(text: str) -> str:
    """Spell out line breaks, tabs and the like, which a name may have."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def text_table(page: Page) -> str:
    columns = []
    for raw, values in zip(_columns(page), page.table.values(), strict=True):
        cells = list(map(on_one_line, raw))
        width, pad = max(map(len, cells)), str.rjust if values.dtype.kind in "fi" else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    blocks = [
        "\n".join("  ".join(row).rstrip() for row in zip(*block, strict=True))
        for block in _in_blocks(columns)
    ]
    return "\n\n".join(blocks) + (f"\n{page.footer}" if page.footer else "")


def html_table(page: Page) -> str:
    sides = ["right" if values.dtype.kind in "fi" else "left" for values in page.table.values()]
    rows: list[str] = []
    for cells in zip(*_columns(page), strict=True):
        tag = "td" if rows else "th"
        parts = (
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        rows.append(f"<tr>{''.join(parts)}</tr>")
    footer = f"<p>{page.footer}</p>" if page.footer else ""
    return f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>{footer}"


def _columns(page: Page) -> list[list[str]]:
    """Return each column's heading and cells. The mark of the chosen model needs no heading."""
    return [
        ["" if name == "chosen" else name, *_cells(values, page.formats.get(name, _USUAL_FORMAT))]
        for name, values in page.table.items()
    ]


def _cells(values: np.ndarray, spec: str) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(str, values))
    if spec == _RATIO:
        return ["" if np.isnan(value) else format_ratio(value) for value in values]
    if spec == _ALIGNED:
        typical, spec = np.median(np.abs(np.nan_to_num(values))), ".6g"
        if 1e-2 < typical < 1e12:
            spec = f",.{max(5 - int(np.floor(np.log10(typical))), 0)}f"
    return ["" if np.isnan(value) else format(value, spec) for value in values]


def _in_blocks(columns: list[list[str]]) -> list[list[list[str]]]:
    """Split padded columns into blocks, each of which starts with the first column."""
    if len(columns) <= _MAX_COLUMNS:
        return [columns]
    blocks = [columns[:2]]
    for column in columns[2:]:
        if sum(len(each[0]) + 2 for each in blocks[-1]) + len(column[0]) > _BLOCK_WIDTH:
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return blocks
