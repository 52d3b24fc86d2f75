"""Wald tests and intervals, by coefficient and by term, and variance inflation."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from .._families import Family
from .._path import Details, SubsetPath, details_of
from .._tolerances import EPS, FLAT
from .._typing import Floats, Ints
from ._aliasing import Aliasing
from ._errors import Errors

_MAX_INVERTED = 2000  # coefficients: the inflation of more would take seconds


class Estimates(NamedTuple):
    """Coefficients, with their errors and what names them."""

    details: Details
    intercept: Floats
    coefs: Floats  # for every coded column
    errors: Errors
    classes: np.ndarray | None

    @classmethod
    def of(
        cls, path: SubsetPath, row: int, errors: Errors, classes: np.ndarray | None
    ) -> "Estimates":
        details = details_of(path)
        return cls(details, path.intercepts[row], details.coefs(row), errors, classes)

    @property
    def family(self) -> Family:
        return self.details.fits.sample.family

    @property
    def places(self) -> Ints:
        """Number one predictor's errors: 0 for the intercept, and the coded columns from 1."""
        n_intercepts = int(self.details.fits.sample.fit_intercept)
        return np.append(np.zeros(n_intercepts, dtype=np.int64), self.errors.columns + 1)

    @property
    def names(self) -> np.ndarray:
        """The name of the coefficient at each place."""
        return np.append(np.array(["Intercept"], dtype=object), self.details.layout.coef_names())

    @property
    def listed(self) -> Ints:
        """The places of all the coefficients in order, with any that are aliased."""
        aliasing = self.errors.aliasing
        return np.union1d(self.places, self.places if aliasing is None else aliasing.aliased)

    @property
    def inestimable(self) -> Ints:
        """The places of the coefficients that the rows do not determine."""
        aliasing = self.errors.aliasing
        if aliasing is None:
            return np.empty(0, dtype=np.int64)
        return np.union1d(aliasing.aliased, aliasing.absorbing)

    def tested(self) -> tuple[Floats, Floats]:
        """Return the coefficients that are tested and their errors, with a row per predictor."""
        whole = np.append(np.asarray(self.intercept)[..., None], self.coefs, axis=-1)
        aliasing = self.errors.aliasing
        if aliasing is not None and aliasing.shares is not None:
            # The search may have reached the same fit with other columns left out.
            whole[..., aliasing.absorbing] += whole[..., aliasing.aliased] @ aliasing.shares.T
        coefs = np.atleast_2d(self.family.contrasts(whole))[:, self.places]
        return coefs, self.errors.standard_errors.reshape(coefs.shape)


def coefficient_table(
    estimates: Estimates, confidence: float, *, only_estimable: bool = False
) -> dict[str, np.ndarray]:
    """An aliased coefficient is NaN. With `only_estimable`, so are those that absorb it."""
    listed, df, tested = estimates.listed, estimates.errors.residual_df, estimates.tested()
    coefs, std_errors = both = np.full((2, len(tested[0]), len(listed)), np.nan)
    both[..., listed.searchsorted(estimates.places)] = tested
    if only_estimable:
        both[..., listed.searchsorted(estimates.inestimable)] = np.nan
    table: dict[str, np.ndarray] = {}
    if estimates.classes is not None and len(coefs) > 1:  # each is against the first class
        table["class"] = estimates.classes[1:].astype(object).repeat(len(listed))
    table["name"] = np.tile(estimates.names[listed], len(coefs))

    coef, std_error, share = coefs.ravel(), std_errors.ravel(), (1 + confidence) / 2
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no errors
        statistic = coef / std_error
    tail = ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic))
    reach = std_error * (ndtri(share) if np.isinf(df) else stdtrit(df, share))
    table |= {"coef": coef, "std_error": std_error, "statistic": statistic, "p_value": 2 * tail}
    table |= {"lower": coef - reach, "upper": coef + reach}
    if name := estimates.family.ratio_name:
        with np.errstate(over="ignore"):
            table[name] = np.exp(coef)
            table |= {f"ratio_{end}": np.exp(table[end]) for end in ("lower", "upper")}
    return table


def term_table(estimates: Estimates) -> dict[str, np.ndarray]:
    """Test each term's independent coefficients together."""
    details, errors, listed = estimates.details, estimates.errors, estimates.listed
    plain = errors.plain_covariance
    if errors.covariance is None or plain is None or not listed.any():
        return {}
    coefs, std_errors = estimates.tested()
    term_of_place = np.append(-1, details.term_of_column)
    owners = np.tile(term_of_place[estimates.places], len(coefs))
    terms = np.unique(term_of_place[listed[listed > 0]])
    members = [np.flatnonzero(owners == term) for term in terms]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = (coefs / std_errors).ravel()
    correlation, df = _correlation(errors.covariance), np.array(list(map(len, members)))
    statistic = np.array([_wald(scores[own], correlation[np.ix_(own, own)]) for own in members])
    statistic[np.isin(terms, _confounded(errors.aliasing, term_of_place))] = np.nan
    if np.isinf(errors.residual_df):
        p_value = chdtrc(df, statistic)
    else:
        statistic = statistic / df
        p_value = fdtrc(df, errors.residual_df, statistic)
    is_slope, vif = owners >= 0, np.full(len(terms), np.nan)
    if is_slope.any():
        vif[df > 0] = _inflation(plain[np.ix_(is_slope, is_slope)], owners[is_slope])
    return {
        "term": np.array(details.term_names(terms.tolist()), dtype=object),
        "df": df,
        "statistic": statistic,
        "p_value": p_value,
        "vif": vif,
    }


def _confounded(aliasing: Aliasing | None, term_of_place: Ints) -> Ints:
    """Return the terms that absorb another's coefficients: their tests would be of both."""
    if aliasing is None or aliasing.shares is None:
        return np.empty(0, dtype=np.int64)
    owners = term_of_place[aliasing.absorbing]
    is_foreign = owners[:, None] != term_of_place[aliasing.aliased]
    return owners[(is_foreign & (aliasing.shares != 0)).any(axis=1)]


def _correlation(covariance: Floats) -> Floats:
    with np.errstate(all="ignore"):  # a separated fit may have no finite variance
        spread = np.sqrt(covariance.diagonal())
        return covariance / spread / spread[:, None]


def _wald(scores: Floats, correlation: Floats) -> float:
    if not (len(scores) and np.isfinite(scores).all() and np.isfinite(correlation).all()):
        return np.nan
    variances, axes = np.linalg.eigh(correlation)
    return float(np.sum((scores @ axes) ** 2 / variances)) if variances[0] > FLAT else np.nan


def _inflation(covariance: Floats, owners: Ints) -> Floats:
    """Return Fox and Monette's generalised factor for each term, to the power 1 / df."""
    terms, correlation = np.unique(owners), _correlation(covariance)
    if len(owners) > _MAX_INVERTED or not np.isfinite(correlation).all():
        return np.full(len(terms), np.nan)
    variances, axes = np.linalg.eigh(correlation)
    variances = variances.clip(min=EPS)
    factors = []
    for term in terms:
        own = axes[owners == term]
        blocks = np.array([(own * variances) @ own.T, (own / variances) @ own.T])
        factors.append(np.exp(np.linalg.slogdet(blocks)[1].sum() / len(own)))
    return np.array(factors)
