"""The parameters that describe the model, as the user gave them."""

from typing import Any, NamedTuple


class ModelOptions(NamedTuple):
    family: str = "gaussian"
    offset: Any = None
    fit_intercept: bool = True
    include: Any = None
    exclude: Any = None
    feature_groups: Any = None
    hierarchy: Any = None
    formula: Any = None
    missing: str = "error"
    weight_type: str = "auto"

    @classmethod
    def of(cls, estimator: Any) -> "ModelOptions":
        """Collect those of an estimator's public attributes that it has."""
        return cls._make([getattr(estimator, *field) for field in cls._field_defaults.items()])
