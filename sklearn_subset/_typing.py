"""Type aliases that the whole package uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.signedinteger]
Mask: TypeAlias = NDArray[np.bool_]

# What users pass as X: an array, a sparse matrix, a data frame or a Dask collection.
Table: TypeAlias = Any
# A table once it is coded as numbers: a NumPy array, a CSR array or a Dask array.
Matrix: TypeAlias = Any
