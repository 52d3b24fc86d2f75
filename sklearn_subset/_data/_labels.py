"""Reading the levels of a text or category column, and spotting text that is no factor."""

import re
import unicodedata
from collections import Counter
from typing import Any

from ._cells import Cells

_NUMBER = re.compile(
    r"""[='"(]*[-+\u2212]?\s*(?:[$€£¥]|[A-Z]{3}\s)?\s*[-+\u2212]?
    (?:\d[\d.,'\u2019\s]*|[.,]\d+)(?:[eE][-+]?\d+)?
    \s*(?:[%$€£¥]|\s[A-Z]{3})?[-")]?""",
    re.VERBOSE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?:\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}
    |\d{{1,2}}\.?[-\s]{_MONTH}[-\s,]+\d{{2,4}}
    |{_MONTH}\s\d{{1,2}},?\s\d{{4}})
    (?:[T\s].*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(r"\d{1,2}")
_MARKED_CODE = re.compile(r"\d{1,2}(?:\+|[A-Za-z]{1,2})")  # such as 3+ or 2b
_MARKERS = {"?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
_MAX_CODES = 12
_MEASURE = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:\s?[^\W\d]{1,4}(?:/\w{1,4})?)?")  # such as 1.25 kg
_MAX_MEASURES = 25  # a few doses make a factor, but this many are a quantity
_EDGE_ROWS = 5
_KEEP_OR_DROP = "If it is a factor, cast it to a categorical type; else drop or exclude it."


def label_of(value: Any) -> str:
    """Spell a level so that stray spaces, and 1 against 1.0, make no difference."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def is_marker(label: str) -> bool:
    """Whether a label is one of the ways in which people write a missing value."""
    return label.casefold() in _MARKERS


def loose_spelling(label: str) -> str:
    letters = filter(str.isprintable, unicodedata.normalize("NFKC", label))
    return "".join(letters).casefold().rstrip(".,;")


def check_text(column: str, counts: Counter[Any], cells: Cells) -> None:
    """Refuse a text column that is probably no factor. `counts` leaves out its gaps."""
    problem = _diagnose(counts, cells)
    if problem:
        if ";" in column or "\t" in column:
            problem += " Its name suggests a file read with the wrong separator."
        raise ValueError(f"Column {column!r} {problem}")


def _diagnose(counts: Counter[Any], cells: Cells) -> str | None:
    labels = {value: label_of(value) for value in counts}
    levels = sorted(set(labels.values()))
    n_values = sum(n for value, n in counts.items() if not is_marker(labels[value]))

    def most_match(pattern: re.Pattern[str]) -> bool:
        return (
            2 * sum(n for value, n in counts.items() if pattern.fullmatch(labels[value])) > n_values
        )

    if most_match(_DATE):
        date = next(filter(_DATE.fullmatch, levels))
        return f"holds dates, such as {date!r}. Convert them to numbers (days since a start, say)."
    are_codes = len(levels) <= _MAX_CODES and all(_is_code(*item) for item in counts.items())
    if not are_codes and most_match(_NUMBER):
        return _describe_numbers(max(counts, key=_oddness), counts, cells)
    measures = list(filter(_MEASURE.fullmatch, levels))
    if len(measures) > max(_MAX_MEASURES, len(levels) / 2):
        return _describe_numbers(max(counts, key=_oddness), counts, cells)
    n_rows = len(cells.places)
    if n_values >= 8 and len(levels) > 0.9 * n_rows:
        return (
            f"looks like an identifier: {len(levels)} different values in {n_rows} rows, "
            f"such as {levels[0]!r}. {_KEEP_OR_DROP}"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        if is_marker(level):
            return (
                f"holds {level!r}, which looks like a missing value. Read it as one (na_values in "
                "read_csv), or use missing='indicator'. If it is a level, cast the column to a "
                "categorical type."
            )
        other = spellings.setdefault(loose_spelling(level), level)
        if other != level:
            return (
                f"holds both {other!r} and {level!r}. Spell them alike or, if they differ, "
                "cast the column to a categorical type."
            )
    return None


def _is_code(value: Any, count: int) -> bool:
    """A reader turns bare digits into numbers, so "1" is text on purpose. A lone "1O" is a slip."""
    return bool(_CODE.fullmatch(str(value)) or (count > 1 and _MARKED_CODE.fullmatch(str(value))))


def _describe_numbers(odd: Any, counts: Counter[Any], cells: Cells) -> str:
    label = label_of(odd)
    if counts[odd] == 1 and not (
        re.search(r"^#|\d\.\d", label) or _NUMBER.fullmatch(label) or is_marker(label)
    ):
        row = cells.first_row_of(odd)
        if min(row, len(cells.places) - 1 - row) < _EDGE_ROWS:
            return (
                f"mostly holds numbers, but row {row} has {odd!r}: that looks like a title, units, "
                "note or header row. Skip it when reading the file (skiprows in read_csv)."
            )
    return (
        f"is text but mostly holds numbers; one value is {odd!r}. Convert it to numbers: "
        "check the decimal mark, the missing-value marker, units, stray spaces and the header row "
        f"that the file was read with. {_KEEP_OR_DROP}"
    )


def _oddness(value: Any) -> tuple[bool, bool]:
    """Rank a value by how likely it is to be the one that kept its column from being numeric."""
    return not _NUMBER.fullmatch(label_of(value)), not re.fullmatch(r"-?[\d.]+", str(value))
