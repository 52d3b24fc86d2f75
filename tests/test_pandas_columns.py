"""Plain pandas columns have a fast reader of their own, which must agree with the general one."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_subset._data import _frames
from sklearn_subset._data._variables import Labels

WORDS = ["b", "a", " a ", None, "c", "", "b", "a"]
COLUMNS = {
    "float32": pd.Series([0.1, np.nan, 2, 3], dtype=np.float32),
    "uint8": pd.Series([1, 200, 3, 4], dtype=np.uint8),
    "bool": pd.Series([True, False, True]),
    "nullable": pd.Series([1, None, 3], dtype="Int64"),
    "numbers as objects": pd.Series([1.5, None, 3], dtype=object),
    "inferred text": pd.Series(WORDS),
    "objects": pd.Series(WORDS, dtype=object),
    "string": pd.Series(WORDS, dtype="string"),
    "gap first": pd.Series([None, *WORDS], dtype=object),
    "mixed": pd.Series(["a", 1, "b", "a", 1.0, "b"], dtype=object),
    "category": pd.Series(pd.Categorical(["b", "a", "b"], categories=["b", "a"])),
}


@pytest.mark.parametrize("name", ["x", 3])
@pytest.mark.parametrize("kind", COLUMNS)
def test_both_readers_agree(kind, name, monkeypatch):
    frame = nw.from_native(pd.DataFrame({"other": 0.0, name: COLUMNS[kind]}))

    def read():
        [first] = _frames.read_variables(frame, [1])
        return [first, *_frames.reread_variables(frame, [1], [isinstance(first, Labels)])]

    fast = read()
    monkeypatch.setattr(_frames, "_simple_cells", lambda column: None)
    for ours, general in zip(fast, read(), strict=True):
        assert type(ours) is type(general)
        for field, value in vars(general).items():
            assert_array_equal(getattr(ours, field), value, strict=True)
