"""A set of models that the exact search has yet to rule out."""

from typing import NamedTuple

from ..._typing import Floats, Mask


class Node(NamedTuple):
    """All the models with the fixed terms and any of the free ones."""

    fixed: Mask
    free: Mask
    bounds: Floats  # by size: a price that none of them beats; infinite where none is left to find
