"""All that a criterion needs to know about the data."""

import math
from dataclasses import dataclass, replace

from .._families import Family
from .._problem._design import Design
from .._storage import storable


@storable
@dataclass(frozen=True)
class Sample:
    family: Family
    n_obs: float  # the n of a penalty
    likelihood_size: float  # the n of the misfit, which precision weights in a GLM add up to
    n_terms: int
    n_columns: int
    fit_intercept: bool
    floor: float
    likelihood_constant: float
    total_squares: float
    full_variance: float  # of least squares on every column; NaN if that leaves no residual
    has_doubtful_weights: bool
    # What "auto" and the tests divide the misfit by, so that it is on the scale of a likelihood.
    dispersion: float = 1.0
    n_predictors: int = 1  # each column has a coefficient in each

    @classmethod
    def of(cls, design: Design) -> "Sample":
        family, variance = design.family, math.nan
        if family.is_least_squares and not (squares := design.squares).is_saturated:
            rank, share = squares.reduced.full_fit
            residual_df = design.n_obs - rank - design.fit_intercept
            if residual_df > 0 and squares.reduced.has_full_fit:
                variance = max(share * squares.rss_unit, design.floor) / residual_df
        return cls(
            family,
            float(design.n_obs),
            float(design.likelihood_size),
            len(design.terms),
            len(design.terms.columns),
            design.has_intercept,
            float(design.floor),
            design.likelihood_constant(),
            float(design.scaling.length[-1] ** 2),
            float(variance),
            design.weights.kind == "doubtful",
            design.likelihood_size / design.n_obs if family.has_dispersion else 1.0,
            1 if family.is_least_squares else design.null_intercept.size,
        )

    def require_n_obs(self) -> None:
        if self.has_doubtful_weights:
            raise ValueError(
                "The sample weights are whole numbers that average above 10, so they may count "
                "repeated rows or be survey weights, and the result depends on which. Set "
                "weight_type='frequency' for counts, 'sampling' for survey weights, and "
                "'precision' for exposures, trials or inverse variances."
            )

    def counting(self, n_rows: int) -> "Sample":
        """Return the sample with its weights read as survey weights: the cautious reading."""
        scale = self.n_obs / n_rows
        return replace(
            self, n_obs=n_rows, has_doubtful_weights=False, dispersion=self.dispersion * scale
        )
