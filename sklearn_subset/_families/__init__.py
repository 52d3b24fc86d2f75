"""The response distributions. No module outside this package tests a family's name."""

from .._checks import check_option
from .._storage import store_by_name
from ._base import Family
from ._binomial import Binomial
from ._cox import Cox
from ._gamma import Gamma
from ._gaussian import Gaussian
from ._multinomial import Multinomial
from ._negative_binomial import NegativeBinomial
from ._poisson import Poisson

FAMILIES: dict[str, Family] = {}


def register(family: Family) -> None:
    FAMILIES[family.name] = family


def family_named(name: str) -> Family:
    check_option("family", name, FAMILIES)
    return FAMILIES[name]


store_by_name(Family, family_named)

register(Gaussian())
register(Binomial())
register(Multinomial())
register(Poisson())
register(NegativeBinomial())
register(Gamma())
register(Cox())
