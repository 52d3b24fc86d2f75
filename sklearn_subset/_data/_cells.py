"""A column's cells as places among its distinct values, so that each is looked at only once."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals
import narwhals.stable.v2 as nw
import numpy as np

from .._typing import Ints
from ._variables import GAP

Series = narwhals.Series[Any]


class Cells(NamedTuple):
    places: Ints  # (n_rows,): in `distinct`, or GAP for a null
    distinct: list[Any]  # in the order in which they come

    @classmethod
    def of_values(cls, values: list[Any]) -> "Cells":
        distinct = [value for value in dict.fromkeys(values) if not is_null(value)]
        place = _Places((value, i) for i, value in enumerate(distinct))
        return cls(np.fromiter(map(place.__getitem__, values), np.int64, len(values)), distinct)

    @classmethod
    def of_pandas(cls, column: Any) -> "Cells":
        places, distinct = column.array.factorize()
        return cls(places, distinct.tolist())

    @classmethod
    def of(cls, column: Series) -> "Cells":
        if column.implementation.is_pandas():
            return cls.of_pandas(column.to_native())
        if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
            return cls.of_values(column.to_list())
        column = column.cast(nw.String)
        distinct = column.unique(maintain_order=True).drop_nulls().to_list()
        if not distinct:
            return cls(np.full(len(column), GAP), [])
        places = column.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int64)
        return cls(places.fill_null(GAP).to_numpy(), distinct)

    def counts(self) -> Counter[Any]:
        counts = np.bincount(self.places - GAP, minlength=len(self.distinct) + 1)[1:]
        return Counter(dict(zip(self.distinct, counts.tolist(), strict=True)))

    def first_row_of(self, value: Any) -> int:
        return int((self.places == self.distinct.index(value)).argmax())

    def recoded(self, codes: Iterable[int]) -> Ints:
        """Give each row the code of its value. A null stays GAP."""
        return np.array([*codes, GAP])[self.places]


def is_null(value: Any) -> bool:
    is_itself = value == value  # false for NaN and NaT, and no bool at all for pandas' NA
    return value is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


class _Places(dict[Any, int]):
    def __missing__(self, value: Any) -> int:  # each NaN is a key of its own
        return GAP
