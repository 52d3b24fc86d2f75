"""The hierarchy of scikit-learn's polynomial features."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from .._checks import check_flag, check_integer, is_integer

_MAX_DEGREE = 12  # the highest that is looked for when a hierarchy does not fit its table


def polynomial_hierarchy(
    n_features: int, degree: int, *, interaction_only: bool = False
) -> dict[int, list[int]]:
    """Build the `hierarchy` of the columns of ``PolynomialFeatures(include_bias=False)``.

    Each power or product needs the columns that divide it and are one degree lower.

    Parameters
    ----------
    n_features : int
        The number of columns that go into `PolynomialFeatures`.
    degree : int
        Its `degree`.
    interaction_only : bool, default=False
        Its `interaction_only`.

    Returns
    -------
    dict
        From the position of each column of degree 2 or more to the positions of its parents.

    Examples
    --------
    >>> from sklearn_subset import polynomial_hierarchy
    >>> polynomial_hierarchy(2, 2)  # the columns are a, b, a^2, ab, b^2
    {2: [0], 3: [0, 1], 4: [1]}
    """
    check_integer("n_features", n_features, 1)
    check_integer("degree", degree, 1)
    check_flag("interaction_only", interaction_only)
    expansion = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    powers = expansion.fit(np.zeros((1, n_features))).powers_
    products = [tuple(np.arange(n_features).repeat(row)) for row in powers]
    position = {factors: column for column, factors in enumerate(products)}
    return {
        column: sorted({position[factors[:i] + factors[i + 1 :]] for i in range(len(factors))})
        for factors, column in position.items()
        if len(factors) > 1
    }


def check_expansion(hierarchy: Any, n_columns: int, starts_with_ones: Callable[[], bool]) -> None:
    """Refuse a `polynomial_hierarchy` if X is another expansion of the same features.

    Other extra columns are the user's own, and are left alone.
    """
    if not (isinstance(hierarchy, Mapping) and hierarchy and all(map(is_integer, hierarchy))):
        return
    n_features, n_expected = min(hierarchy), max(hierarchy) + 1
    if n_features < 1 or n_expected == n_columns or len(hierarchy) != n_expected - n_features:
        return
    expansions = {
        (degree, only): _count_columns(n_features, degree, only)
        for degree in range(2, _MAX_DEGREE + 1)
        for only in (False, True)
    }
    is_polynomial = any(
        count == n_expected
        and hierarchy == polynomial_hierarchy(n_features, degree, interaction_only=only)
        for (degree, only), count in expansions.items()
    )
    is_other = n_features > 1 and n_columns in expansions.values()
    if is_polynomial and (is_other or starts_with_ones()):
        raise ValueError(
            f"hierarchy is for {n_expected} polynomial columns, but X has {n_columns}. Give "
            "PolynomialFeatures include_bias=False, and the same degree and interaction_only."
        )


def _count_columns(n_features: int, degree: int, interaction_only: bool) -> int:
    if interaction_only:
        return sum(math.comb(n_features, k) for k in range(1, degree + 1))
    return math.comb(n_features + degree, degree) - 1
