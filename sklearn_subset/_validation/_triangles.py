"""Sharing the slow reduction of ill-conditioned rows among folds."""

from dataclasses import dataclass

import numpy as np

from .._data._rows import upper_factor
from .._lazy import cached_property
from .._problem._design import Design
from .._typing import Floats, Ints


@dataclass
class Triangles:
    """Each part of the rows is factorised once, and only if some union of parts is asked for."""

    design: Design
    parts: list[Ints]

    def without(self, part: int | None = None) -> tuple[Floats, Floats]:
        """Return `Rows.triangle` of the other parts, and the shift that it is about."""
        triangles, shift = self._each
        others = [triangle for i, triangle in enumerate(triangles) if i != part]
        return upper_factor(np.vstack(others)), shift

    @cached_property
    def _each(self) -> tuple[list[Floats], Floats]:
        design = self.design
        shift = design.rows.typical_row() * design.fit_intercept
        return [design.on_rows(part).rows.triangle(shift) for part in self.parts], shift
