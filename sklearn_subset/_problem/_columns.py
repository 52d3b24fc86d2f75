"""The candidate columns as Newton's method takes them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data._reduction import Scaling
from .._data._rows import Rows
from .._data._tables import densify
from .._typing import Floats, Ints, Matrix

_SMALL_TABLE = 2**16  # values: a sparse table this small is far quicker dense


@dataclass(frozen=True)
class Columns:
    """The counted rows, transposed and scaled. One copy serves every model of a design."""

    values: Matrix  # (n_columns, n_rows): (X - centre) * scale
    centre: Floats
    scale: Floats
    has_intercept: bool

    @classmethod
    def of(cls, rows: Rows, scaling: Scaling, is_centred: bool, has_intercept: bool) -> "Columns":
        X = rows.take()[0]
        if sparse.issparse(X) and X.shape[0] * X.shape[1] < _SMALL_TABLE:
            X = X.toarray()
        scale = np.sqrt(scaling.total_weight) * scaling.factor[:-1]
        # Not the mean: one huge value would drag that away, and cost the rest their digits.
        centre = rows.typical_row()[:-1] * is_centred
        if not sparse.issparse(X):
            values = np.subtract(X.T, centre[:, None], order="C")
            values *= scale[:, None]
            return cls(values, centre, scale, has_intercept)
        # A typical value other than 0 means a column that is mostly stored already.
        centres = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
        return cls(sparse.csr_array((X - centres).multiply(scale).T), centre, scale, has_intercept)

    def block(self, columns: Ints) -> Floats:
        return densify(self.values[columns])

    def matrix(self, columns: Ints) -> Matrix:
        """Return a model's columns, after a row of ones if there is an intercept."""
        matrix = self.values[columns]
        if not self.has_intercept:
            return matrix
        ones = np.ones((1, matrix.shape[1]))
        if sparse.issparse(matrix):
            return sparse.vstack([ones, matrix], format="csr")
        return np.concatenate([ones, matrix])

    def to_user_units(self, columns: Ints) -> Floats:
        """Return the linear map from the coefficients of `matrix` to the user's."""
        scale = self.scale[columns]
        if not self.has_intercept:
            return np.diag(scale)
        to_user = np.diag(np.append(1, scale))
        to_user[0, 1:] = -self.centre[columns] * scale
        return to_user
