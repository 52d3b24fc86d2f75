"""What every estimator that is fitted to a path of models knows of its data and its family."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._data import _dask
from .._data._tables import column_names
from .._families import Family
from .._path import Details, SubsetPath, details_of
from .._problem._design import Design, Problem
from .._problem._options import ModelOptions
from .._storage import Stored
from .._typing import Floats, Mask, Table


class PathEstimator(Stored, BaseEstimator):
    """An estimator whose fitted state is a `path_`, and coefficients drawn from it."""

    _rmse: float | None = None  # on the rows of the fit, if the response is a number

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each entry of `coef_`. A factor has one per level after its first."""
        return self.path_.coef_names

    def __sklearn_tags__(self) -> Tags:
        tags, missing = super().__sklearn_tags__(), self._model_options.missing
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.input_tags.allow_nan = isinstance(missing, str) and missing != "error"
        return tags

    @property
    def _model_options(self) -> ModelOptions:
        return ModelOptions.of(self)

    @property
    def _details(self) -> Details:
        return details_of(self.path_)

    @property
    def _family(self) -> Family:
        return self._details.fits.sample.family

    @property
    def _kind(self) -> str:
        return self._family.name

    @property
    def _family_parameters(self) -> dict[str, Any]:
        linear = self._details.linear
        names = () if linear is None else linear.sample.family.parameter_names
        return {name: getattr(self, f"{name}_") for name in names}

    @property
    def _title(self) -> str:
        linear = self._details.linear
        unit = "observations" if linear is None else linear.sample.family.unit
        return f"{type(self).__name__} ({self._kind}), {self.n_obs_:,.10g} {unit}"

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _adopt_path(self, problem: Problem, path: SubsetPath, index: int) -> None:
        features = problem.layout.features
        self.n_features_in_ = features.count
        if features.given is not None:
            self.feature_names_in_ = features.array()
        self.path_, self.best_index_, self.n_obs_ = path, index, problem.n_obs

    def _adopt_coefficients(self, design: Design, coef: Floats, intercept: Floats) -> None:
        self.coef_, self.intercept_ = coef, intercept
        if design.classes is not None:
            self.classes_ = design.classes
            self.coef_, self.intercept_ = np.atleast_2d(coef), np.atleast_1d(intercept)

    def _adopt_parameters(self, parameters: dict[str, Any]) -> None:
        for name, value in parameters.items():
            setattr(self, f"{name}_", value)

    def _checked(self, X: Table, needed: Mask) -> Table:
        """Raise scikit-learn's errors if X has other columns, unless it has those needed."""
        if hasattr(X, "shape") and len(X.shape) == 2 and not _dask.is_lazy(X):
            layout, names = self._details.layout, column_names(X)
            is_same = names == layout.features.given and X.shape[1] == self.n_features_in_
            is_enough = layout.has_enough(names, needed) or (
                hasattr(X, "columns") and not (X.shape[1] or needed.any())
            )
            if not (is_same or is_enough):
                validate_data(self, X, reset=False, skip_check_array=True)
        return X
