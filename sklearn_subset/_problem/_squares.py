"""A least-squares problem, once its rows are reduced."""

from dataclasses import dataclass, replace

from .._data._reduction import Reduced
from .._data._terms import Terms
from .._lazy import cached_property


@dataclass(frozen=True)
class Squares:
    """All that a least-squares search needs. It is cheap to send to another process.

    Other families have one with a response of 0, which tells them what depends on what.
    """

    terms: Terms
    reduced: Reduced
    fit_intercept: bool
    n_obs: float
    n_distinct: int  # rows, counted only as far as is needed to show that some are spare
    y_eps: float  # the relative rounding error of y in the type that it came in

    @property
    def rank(self) -> int:
        return self.reduced.full_fit[0]

    @property
    def has_dependence(self) -> bool:
        """Whether some column that is not constant depends on others."""
        return self.rank < self.reduced.scaling.varies[:-1].sum()

    @property
    def is_saturated(self) -> bool:
        """Whether the full model leaves no residual degrees of freedom among distinct rows."""
        return self.rank > 0 and self.rank + self.fit_intercept >= self.n_distinct

    @cached_property
    def rss_unit(self) -> float:
        """The total sum of squares, which is 1 in the reduced problem."""
        return float(self.reduced.scaling.length[-1] ** 2)

    @cached_property
    def floor(self) -> float:
        """The residual sum of squares at or below which a fit is exact, and all fits tie."""
        return self.reduced.floor(self.y_eps) * self.rss_unit

    def sharpened(self) -> "Squares":
        return replace(self, reduced=self.reduced.sharpened())
