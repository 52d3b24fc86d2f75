"""What a search hands back: a batch of models, with their fits if they are linear."""

from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from .._lazy import cached_property
from .._storage import storable
from .._typing import Floats, Ints, Mask


class Outcome(IntEnum):
    """How a fit ended."""

    CONVERGED = 0
    SEPARATED = 1  # the deviance is the limit that it tends to, as some coefficients grow for ever
    FAILED = 2  # the deviance was reached, but nothing shows that it is the least


@storable
class Coefficients(NamedTuple):
    """The coefficients of some models, in the user's units, for the columns that any uses."""

    columns: Ints
    values: Floats  # (n_models, n_columns), with a class axis between if the family has one
    intercepts: Floats  # that shape, without its last axis

    @classmethod
    def from_packed(cls, counts: Ints, columns: Ints, values: Floats) -> "Coefficients":
        """Unpack models that are stored one after another, `counts[i]` entries each."""
        tally = np.bincount(columns)
        used = tally.nonzero()[0]
        places = columns if len(used) == len(tally) else ((tally > 0).cumsum() - 1)[columns]
        dense = np.zeros((len(counts), *values.shape[1:], len(used)))
        dense[np.arange(len(counts)).repeat(counts), ..., places] = values
        return cls(used, dense, np.zeros(dense.shape[:-1]))

    def take(self, rows: Ints | slice) -> "Coefficients":
        return Coefficients(self.columns, self.values[rows], self.intercepts[rows])

    def widened(self, columns: Ints) -> "Coefficients":
        if len(columns) == len(self.columns):
            return self
        values = np.zeros((*self.values.shape[:-1], len(columns)))
        values[..., columns.searchsorted(self.columns)] = self.values
        return Coefficients(columns, values, self.intercepts)

    def blend(self, other: "Coefficients", shares: Floats) -> "Coefficients":
        """Move each model towards its row of `other`, which has the same columns, by each share."""
        parts = []
        for own, theirs in zip(self[1:], other[1:], strict=True):
            share = shares.reshape(-1, *[1] * (own.ndim - 1))
            blends = (1 - share) * own[:, None] + share * theirs[:, None]
            parts.append(blends.reshape(len(own) * len(shares), *own.shape[1:]))
        return Coefficients(self.columns, *parts)


@dataclass(frozen=True)
class Subsets:
    models: Mask  # (n_models, n_terms)

    def __len__(self) -> int:
        return len(self.models)

    @cached_property
    def sizes(self) -> Ints:
        return self.models.sum(axis=1)

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.models[rows])


@dataclass(frozen=True)
class Fits(Subsets):
    """Subsets and their linear fits. Columns are numbered as the search numbers them."""

    coefs: Coefficients
    deviance: Floats
    n_coefs: Ints  # the independent columns
    outcomes: Ints

    @classmethod
    def stacked(cls, parts: "list[Fits]") -> "Fits":
        columns = reduce(np.union1d, [part.coefs.columns for part in parts])
        coefs = [part.coefs.widened(columns)[1:] for part in parts]
        others = [(part.models, part.deviance, part.n_coefs, part.outcomes) for part in parts]
        values, intercepts = map(np.concatenate, zip(*coefs, strict=True))
        models, *numbers = map(np.concatenate, zip(*others, strict=True))
        return cls(models, Coefficients(columns, values, intercepts), *numbers)

    def take(self, rows: Ints | slice) -> Self:
        parts = self.deviance[rows], self.n_coefs[rows], self.outcomes[rows]
        return type(self)(self.models[rows], self.coefs.take(rows), *parts)


class LassoFits(NamedTuple):
    """The lasso at each alpha, and the refit of its support on the same columns."""

    alphas: Floats
    refits: Fits
    coefs: Coefficients
    deviance: Floats
    n_refitted: int  # in the later rows, the lasso stands in for a refit

    @classmethod
    def of(cls, alphas: Floats, lasso: Fits, refits: Fits | None) -> "LassoFits":
        """Join the lasso with the refits of its first rows."""
        if refits is None:
            return cls(alphas, lasso, lasso.coefs, lasso.deviance, 0)
        joined = Fits.stacked([refits, lasso.take(slice(len(refits), None))])
        coefs = lasso.coefs.widened(joined.coefs.columns)
        return cls(alphas, joined, coefs, lasso.deviance, len(refits))

    def head(self, count: int) -> "LassoFits":
        rows = slice(count)
        parts = self.refits.take(rows), self.coefs.take(rows), self.deviance[rows]
        return LassoFits(self.alphas[rows], *parts, min(self.n_refitted, count))

    def blend(self, gammas: Floats) -> Fits:
        """Return the relaxed fit at each alpha and, within it, at each gamma.

        Between a gamma of 0 and 1, the deviance is exact only for least squares.
        """
        refits = self.refits
        excess = np.outer(self.deviance - refits.deviance, gammas**2)
        return Fits(
            refits.models.repeat(len(gammas), axis=0),
            refits.coefs.blend(self.coefs, gammas),
            (refits.deviance[:, None] + excess).ravel(),
            refits.n_coefs.repeat(len(gammas)),
            refits.outcomes.repeat(len(gammas)),
        )
