"""The sequence of models that every search returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._checks import is_integer
from ._criteria import Criterion, Sample
from ._data._design import Design
from ._data._tables import Layout, apply_layout, linear_predictor
from ._families import FAMILIES
from ._fits import Coefficients, Fits, LassoFits
from ._typing import Floats, Mask, Table

if TYPE_CHECKING:
    import pandas


class SubsetPath:
    """The models that a search found, one per row.

    Get one from `best_subset_path`, `stepwise_path` or `lasso_refit_path`, or as the `path_` of a
    fitted estimator. Exact, forward and backward paths go by size, from the smallest. Lasso paths
    go by falling alpha, and ``direction="both"`` by move.

    Attributes
    ----------
    sizes : ndarray of shape (n_models,)
        The number of terms in each model. A factor or a group is one term.
    n_coefs : ndarray of shape (n_models,)
        The number of independent coefficients, without the intercept.
    intercepts : ndarray of shape (n_models,)
        The intercepts.
    deviance : ndarray of shape (n_models,)
        The residual deviance, which for least squares is the residual sum of squares.
    proven : ndarray of bool of shape (n_models,)
        Whether an exact search proved that the model is the best of its size or, in a later row
        of the same size, the next best or the best by the criterion.
    lower_bounds : ndarray of shape (n_models,)
        A deviance that no model could beat to take this row. It is 0 without an exact search.
    alphas : ndarray of shape (n_models,) or None
        The lasso's penalties.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import best_subset_path
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> path = best_subset_path(X, y)
    >>> path.features(path.index_of(3))
    ['bmi', 'bp', 's5']
    >>> int(path.sizes[path.criterion("bic").argmin()])
    5
    """

    def __init__(self, design: Design, fits: Fits) -> None:
        # Only arrays and built-in types are stored, so that a pickle outlives private classes.
        self.sizes, self.n_coefs, self.deviance = fits.sizes, fits.n_coefs, fits.deviance
        self.intercepts = fits.coefs.intercepts
        self.proven = np.zeros(len(fits.models), dtype=bool)
        self.lower_bounds: Floats = np.zeros(len(fits.models))
        self.alphas: Floats | None = None
        self._models = np.packbits(fits.models, axis=1)
        self._term_of_feature = design.terms.term_of_feature
        self._columns, self._values = design.terms.columns[fits.coefs.columns], fits.coefs.values
        self._layout = design.layout._asdict()
        self._sample = None if design.is_external else Sample.of(design)._asdict()
        self._refit_deviance = fits.deviance
        self._spreads = np.empty(0)  # of the columns in use, for plots
        if not design.is_external:
            scaling = design.reduced.scaling
            self._spreads = scaling.length[fits.coefs.columns] / scaling.total_weight**0.5
        self._lasso_and_refit: tuple[Floats, ...] = ()

    @classmethod
    def _of_lasso(cls, design: Design, fits: LassoFits, gamma: float) -> "SubsetPath":
        path = cls(design, fits.blend(np.array([gamma], dtype=np.float64)))
        path.alphas, path._refit_deviance = fits.alphas, fits.refits.deviance
        path._lasso_and_refit = fits.coefs.values, fits.refits.coefs.values
        return path

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<SubsetPath: {len(self)} models of {self.sizes.min()} to {self.sizes.max()} terms>"

    @property
    def feature_names(self) -> np.ndarray:
        """The name of each input feature: ``x0``, ``x1`` and so on for an array."""
        return Layout(**self._layout).feature_names()

    @property
    def coef_names(self) -> np.ndarray:
        """The name of each column of `coefs`. A factor has one per level after its first."""
        return Layout(**self._layout).coef_names()

    @property
    def supports(self) -> Mask:
        """The input features of each model, of shape (n_models, n_features)."""
        return self._supports(slice(None))

    @property
    def coefs(self) -> Floats:
        """The coefficients of each model, of shape (n_models, n_coded_columns)."""
        return self._coefs(slice(None))

    def features(self, index: int) -> list[str]:
        """Name the input features of one model.

        Parameters
        ----------
        index : int
            The model's row.

        Returns
        -------
        list of str
            The names, in the order of the columns of X.
        """
        return list(map(Layout(**self._layout).name_of, self._supports(index).nonzero()[0]))

    def criterion(self, name: str | float) -> Floats:
        """Compute a criterion for every model. On a lasso path it is that of the refit.

        Parameters
        ----------
        name : {"auto", "aic", "aicc", "bic", "ebic", "cp", "adjr2"} or float
            The criterion, or the penalty per coefficient to add to -2 log L.

        Returns
        -------
        ndarray of shape (n_models,)
            Lower is better, except for ``"adjr2"``.
        """
        criterion = Criterion(name, self._require_fits())
        return criterion.value(self._refit_deviance, self.n_coefs, self.sizes)

    def index_of(self, size: int) -> int:
        """Find the first model of a size.

        Parameters
        ----------
        size : int
            The number of terms.

        Returns
        -------
        int
            The model's row.
        """
        if size not in self.sizes:
            raise ValueError(
                f"The path has no model of size {size}; its sizes run from {self.sizes.min()} to "
                f"{self.sizes.max()}."
            )
        return int((self.sizes == size).argmax())

    def predict(self, X: Table, index: int | None = None) -> Floats:
        """Predict the mean response: for a logistic model, the probability of the second class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The new rows.
        index : int, default=None
            The model's row, or None for every model.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_models)
            The predictions.
        """
        if not (index is None or (is_integer(index) and -len(self) <= index < len(self))):
            raise ValueError(f"index must be None or a row below {len(self)}; got {index!r}.")
        family, layout = FAMILIES[self._require_fits().family], Layout(**self._layout)
        coefs = Coefficients(self._columns, self._values, self.intercepts)
        coefs = coefs if index is None else coefs.take(np.array([index]))
        mean = family.mean(linear_predictor(apply_layout(X, layout), layout, *coefs))
        return mean if index is None else mean[:, 0]

    def to_frame(self) -> "pandas.DataFrame":
        """Tabulate the models. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            One row per model, with its size, deviance, criteria and features.
        """
        import pandas

        features = [tuple(self.features(index)) for index in range(len(self))]
        return pandas.DataFrame(self._table() | {"proven": self.proven, "features": features})

    def _table(self) -> dict[str, Any]:
        table: dict[str, Any] = {} if self.alphas is None else {"alpha": self.alphas}
        table |= {"size": self.sizes, "n_coefs": self.n_coefs}
        if self._sample is not None:
            table["deviance"] = self.deviance
        return table | {name: self.criterion(name) for name in self._usual_criteria()}

    def _usual_criteria(self) -> list[str]:
        if self._sample is None or self._sample["has_doubtful_weights"]:
            return []
        if self._sample["family"] != "gaussian":
            return ["aic", "bic"]
        return ["adjr2", "aic" if np.isnan(self._sample["full_variance"]) else "cp", "bic"]

    def _require_fits(self) -> Sample:
        if self._sample is None:
            raise ValueError("A path found with estimator= has no coefficients or criteria.")
        return Sample(**self._sample)

    def _supports(self, rows: int | slice) -> Mask:
        terms = self._term_of_feature
        return np.unpackbits(self._models[rows], axis=-1).view(bool)[..., terms] & (terms >= 0)

    def _coefs(self, rows: int | slice) -> Floats:
        self._require_fits()
        values = self._values[rows]
        coefs = np.zeros((*values.shape[:-1], len(Layout(**self._layout).feature_of_column())))
        coefs[..., self._columns] = values
        return coefs
