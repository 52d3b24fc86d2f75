"""Reading class labels."""

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._data._labels import is_marker, label_of, loose_spelling
from .._data._response import as_column, as_numbers, cells_of
from .._typing import Floats, Ints
from ._base import Response


def read_classes(y: np.ndarray) -> Response:
    """Return each row's place among the sorted labels, and the labels."""
    y = as_column(y)
    places: Ints | slice = slice(None)
    if y.dtype.kind in "OU":  # sorting every row's text would take longer than the search
        places, distinct = cells_of(y)
        y = np.array(distinct, dtype=y.dtype)
    if y.dtype == object:
        kinds = {str if isinstance(label, str) else float for label in y}
        if len(kinds) > 1:
            raise ValueError("y has labels of several types.")
        if all(isinstance(label, bool | np.bool_) for label in y):
            y = y.astype(bool)
    if y.dtype.kind == "f":
        as_numbers("y", y)
    classes, codes = np.unique(y, return_inverse=True)
    is_text = isinstance(classes[0], str)
    check_classification_targets(codes[places] if is_text else y)
    if is_text and len(classes) > 2:
        _refuse_stray_labels(classes.tolist())
    return Response(codes[places].astype(np.float64), classes)


def check_classes(codes: Floats, classes: np.ndarray | None) -> None:
    """Refuse rows that have only one class."""
    if np.ptp(codes) == 0:
        assert classes is not None
        raise ValueError(
            f"y has only one class, {classes.tolist()[int(codes[0])]!r}, among the rows that "
            "count; two are needed."
        )


def _refuse_stray_labels(labels: list[str]) -> None:
    spellings: dict[str, str] = {}
    for label in labels:
        if is_marker(label_of(label)):
            raise ValueError(
                f"y holds {label!r}, which looks like a missing value. Read it as one (na_values "
                "in read_csv), or rename the class."
            )
        other = spellings.setdefault(loose_spelling(label_of(label)), label)
        if other != label:
            raise ValueError(f"y holds both {other!r} and {label!r}. Spell each class one way.")
