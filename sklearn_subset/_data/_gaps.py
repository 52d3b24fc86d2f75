"""Deciding which rows a fit uses, and explaining the gaps that stop it."""

from collections.abc import Mapping

import narwhals.stable.v2 as nw
import numpy as np

from .._typing import Ints, Mask, Matrix
from ._frames import empty_rows, filled_cells
from ._tables import Frame
from ._variables import Numbers, Variable

MISSING = ("error", "drop", "indicator")
PASS = "pass"  # in the place of one of those, where another estimator gets the gaps
CURES = (
    "Set missing='drop' to fit the complete rows, or missing='indicator' to keep every row and "
    "model its gaps."
)
_MAX_LISTED = 40
_MAX_INSPECTED = 50  # rows with no y that are looked at as possible titles or notes


def rows_to_fit(
    table: Frame | Matrix, variables: Mapping[str, Variable], y_gaps: Ints, missing: str
) -> Mask | None:
    """Mark the rows to fit on, or return None if that is all of them."""
    refuse_infinity(variables)
    if not (len(y_gaps) or any(len(variable.gaps) for variable in variables.values())):
        return None
    is_kept = np.ones(table.shape[0], dtype=bool)
    if missing in ("error", PASS):
        is_empty = empty_rows(table, y_gaps)
        is_kept[y_gaps[is_empty]] = False
        _refuse_notes(table, y_gaps[~is_empty])
        refused = {} if missing == PASS else variables
        gaps = {name: is_kept[variable.gaps].sum() for name, variable in refused.items()}
        _refuse_gaps(gaps, int(np.sum(~is_empty)), int(is_kept.sum()))
    else:
        is_kept[y_gaps] = False
    if missing == "drop":
        for variable in variables.values():
            is_kept[variable.gaps] = False
    if not is_kept.any():
        counts = {name: len(variable.gaps) for name, variable in variables.items()}
        raise ValueError(
            f"No row is left to fit: y is missing in {len(y_gaps)} of {len(is_kept)} rows"
            + (f", and X in {_list_gaps(counts)}" if any(counts.values()) else "")
            + ". Exclude the emptiest columns, or use missing='indicator'."
        )
    return None if is_kept.all() else is_kept


def refuse_gaps_in_new_rows(variables: Mapping[str, Variable]) -> None:
    counts = {name: len(variable.gaps) for name, variable in variables.items()}
    if any(counts.values()):
        raise ValueError(
            f"X has missing values (NaN or null) in {_list_gaps(counts)}. Fill them in, or fit "
            "with missing='drop' or missing='indicator', which both predict every row."
        )


def refuse_infinity(variables: Mapping[str, Variable]) -> None:
    for name, variable in variables.items():
        if isinstance(variable, Numbers) and variable.has_infinity:
            raise ValueError(
                f"Column {name!r} of X contains infinity. Replace it, with NaN if it stands for "
                "a missing value."
            )


def _refuse_gaps(counts: Mapping[str, int], n_without_y: int, n_rows: int) -> None:
    problems = []
    if any(counts.values()):
        problems.append(f"X lacks values in {_list_gaps(counts)}")
    if n_without_y:
        problems.append(f"y lacks {_rows(n_without_y)}")
    if problems:
        raise ValueError(
            f"Of {n_rows} rows, {', and '.join(problems)}. Each is a missing value (NaN or null). "
            f"{CURES}" + " Both drop the rows with no y." * bool(n_without_y)
        )


def _refuse_notes(table: Frame | Matrix, rows: Ints) -> None:
    """Refuse a row that has no y and only a few words, for what it is."""
    if isinstance(table, nw.DataFrame):
        for row in rows[:_MAX_INSPECTED].tolist():
            cells = filled_cells(table, row)
            if all(isinstance(cell, str) for cell in cells) and 2 * len(cells) < table.shape[1]:
                raise ValueError(
                    f"Row {row} holds only {cells[0]!r}{' and the like' * (len(cells) > 1)}: it "
                    "looks like a title, units or note row. Skip it when reading the file."
                )


def _list_gaps(counts: Mapping[str, int]) -> str:
    names = sorted(filter(counts.__getitem__, counts), key=lambda name: -counts[name])
    listed = [f"{name!r} ({_rows(counts[name])})" for name in names[:_MAX_LISTED]]
    if len(names) > _MAX_LISTED:
        listed.append(f"{len(names) - _MAX_LISTED} more columns")
    return ", ".join(listed)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"
