"""Reading the levels of a text or category column, and spotting text that is no factor."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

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
_MISSING = {"", "?", "-", "--", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_MAX_CODES = 12
_KEEP_OR_DROP = "If it is a factor, cast it to a categorical type; else drop or exclude it."


def label_of(value: Any) -> str:
    """Spell a level so that stray spaces, and 1 against 1.0, make no difference."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def unique_labels(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(map(label_of, values)))


def text_levels(column: str, counts: Counter[Any]) -> list[str]:
    """Return the sorted levels of a text column, given how often each value occurs."""
    levels = sorted(unique_labels(counts))
    problem = _diagnose(column, counts, levels)
    if problem:
        if ";" in column or "\t" in column:
            problem += " Its name suggests a file read with the wrong separator."
        raise ValueError(f"Column {column!r} {problem}")
    return levels


def _diagnose(column: str, counts: Counter[Any], levels: list[str]) -> str | None:
    n_rows = counts.total()

    def most_match(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(n for v, n in counts.items() if pattern.fullmatch(label_of(v))) > n_rows

    if most_match(_DATE):
        date = next(filter(_DATE.fullmatch, levels))
        return f"holds dates, such as {date!r}. Convert them to numbers (days since a start, say)."
    # A reader turns bare digits into numbers, so "1", "2", "3" were made text on purpose.
    are_codes = len(levels) <= _MAX_CODES and all(_CODE.fullmatch(str(v)) for v in counts)
    if not are_codes and most_match(_NUMBER):
        value = max(counts, key=_oddness)
        return (
            f"is text but mostly holds numbers; one value is {value!r}. Convert it to numbers: "
            "check the decimal mark, the missing-value marker, stray spaces and the header row "
            f"that the file was read with. {_KEEP_OR_DROP}"
        )
    if n_rows >= 8 and len(levels) > 0.9 * n_rows:
        return (
            f"looks like an identifier: {len(levels)} different values in {n_rows} rows, "
            f"such as {levels[0]!r}. {_KEEP_OR_DROP}"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        if level in _MISSING:
            return (
                f"holds {level!r}, which looks like a missing value. Fill it in or drop those "
                "rows. If it is a level, cast the column to a categorical type."
            )
        other = spellings.setdefault(_loose_spelling(level), level)
        if other != level:
            return (
                f"holds both {other!r} and {level!r}. Spell them alike or, if they differ, "
                "cast the column to a categorical type."
            )
    return None


def _loose_spelling(level: str) -> str:
    letters = filter(str.isprintable, unicodedata.normalize("NFKC", level))
    return "".join(letters).casefold().rstrip(".,;")


def _oddness(value: Any) -> tuple[bool, bool]:
    """Rank a value by how likely it is to be the one that kept its column from being numeric."""
    return not _NUMBER.fullmatch(label_of(value)), not re.fullmatch(r"-?[\d.]+", str(value))
