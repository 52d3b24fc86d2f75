"""What a search hands back: a batch of fitted models."""

from typing import NamedTuple

import numpy as np

from ._typing import Floats, Ints, Mask


class Coefficients(NamedTuple):
    """One row of coefficients per model, in the user's units, for the columns that any uses."""

    columns: Ints
    values: Floats
    intercepts: Floats

    @classmethod
    def from_packed(cls, counts: Ints, columns: Ints, values: Floats) -> "Coefficients":
        """Unpack models that are stored one after another, `counts[i]` entries each."""
        is_used = np.bincount(columns).astype(bool)
        dense = np.zeros((len(counts), np.count_nonzero(is_used)))
        dense[np.arange(len(counts)).repeat(counts), (is_used.cumsum() - 1)[columns]] = values
        return cls(is_used.nonzero()[0], dense, np.zeros(len(counts)))

    def take(self, rows: Ints | slice) -> "Coefficients":
        return Coefficients(self.columns, self.values[rows], self.intercepts[rows])

    def widened(self, columns: Ints) -> "Coefficients":
        if len(columns) == len(self.columns):
            return self
        values = np.zeros((len(self.values), len(columns)))
        values[:, columns.searchsorted(self.columns)] = self.values
        return Coefficients(columns, values, self.intercepts)

    def blend(self, other: "Coefficients", shares: Floats) -> "Coefficients":
        """Move each model towards its row of `other`, which has the same columns, by each share."""
        values = self.values[:, None] + shares[:, None] * (other.values - self.values)[:, None]
        intercepts = self.intercepts[:, None] + np.outer(other.intercepts - self.intercepts, shares)
        values = values.reshape(intercepts.size, len(self.columns))
        return Coefficients(self.columns, values, intercepts.ravel())


class Fits(NamedTuple):
    """Models and their unpenalised fits. Columns are numbered as the search numbers them."""

    models: Mask  # one mask over the terms per row
    coefs: Coefficients
    deviance: Floats
    n_coefs: Ints

    @classmethod
    def unfitted(cls, models: Mask, widths: Ints) -> "Fits":
        """Stand for models that another estimator fits."""
        missing = np.full(len(models), np.nan)
        coefs = Coefficients(np.empty(0, dtype=np.int64), np.empty((len(models), 0)), missing)
        return cls(models, coefs, missing, models @ widths)

    @property
    def sizes(self) -> Ints:
        return self.models.sum(axis=1)

    def take(self, rows: Ints | slice) -> "Fits":
        return Fits(
            self.models[rows], self.coefs.take(rows), self.deviance[rows], self.n_coefs[rows]
        )


class LassoFits(NamedTuple):
    """The lasso at each alpha, and the refit of its support on the same columns."""

    alphas: Floats
    refits: Fits
    coefs: Coefficients
    deviance: Floats

    def take(self, rows: Ints | slice) -> "LassoFits":
        return LassoFits(
            self.alphas[rows], self.refits.take(rows), self.coefs.take(rows), self.deviance[rows]
        )

    def blend(self, gammas: Floats) -> Fits:
        """Return the relaxed fit at each alpha and, within it, at each gamma."""
        refits = self.refits
        excess = np.outer(self.deviance - refits.deviance, gammas**2)
        return Fits(
            refits.models.repeat(len(gammas), axis=0),
            refits.coefs.blend(self.coefs, gammas),
            (refits.deviance[:, None] + excess).ravel(),
            refits.n_coefs.repeat(len(gammas)),
        )
