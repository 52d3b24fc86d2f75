"""The sequence of models that every search returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._checks import is_integer
from ._criteria._criterion import Criterion
from ._criteria._sample import Sample
from ._data._layout import Layout
from ._data._terms import TermNames, effects_of
from ._models._fits import Coefficients, Fits
from ._problem._design import Design, Problem
from ._search._search import Path
from ._storage import Stored, storable
from ._typing import Floats, Ints, Mask, Table

if TYPE_CHECKING:
    import pandas

# The criteria of `to_frame`, in order: the usual ones for the family, and these in any case.
_TABULATED, _ALWAYS = ("adjr2", "cp", "aic", "aicc", "bic"), ("aic", "aicc")


@storable
@dataclass(frozen=True)
class LinearFits:
    sample: Sample
    coefs: Coefficients  # by coded column
    refit_deviance: Floats  # what the criteria judge
    spreads: Floats  # the standard deviations of the columns in use, for plots
    lasso_and_refit: tuple[Floats, ...] = ()
    classes: np.ndarray | None = None
    has_ridge: bool = False  # if so, `refit_deviance` is the penalised one


@storable
@dataclass(frozen=True)
class Details:
    """What a path knows besides its public arrays, for the estimators and the reports."""

    layout: Layout
    term_names: TermNames
    packed_models: np.ndarray  # a bit for each term
    linear: LinearFits | None  # None if another estimator fits the models
    scores: Floats | None = None  # (n_splits, n_models), if they judged a walk

    def models(self, rows: Any = slice(None)) -> Mask:
        return np.unpackbits(self.packed_models[rows], axis=-1).view(bool)

    def effects(self, rows: Any = slice(None)) -> Mask:
        return effects_of(self.models(rows), self.term_names.term_of_effect)

    def effects_of_any(self) -> Mask:
        union = np.unpackbits(np.bitwise_or.reduce(self.packed_models)).view(bool)
        return effects_of(union, self.term_names.term_of_effect)

    def supports(self, rows: Any = slice(None)) -> Mask:
        return self.layout.features_of(self.effects(rows))

    @property
    def n_terms(self) -> int:
        return int(self.term_names.term_of_effect.max()) + 1

    @property
    def term_of_column(self) -> Ints:
        """The term that owns each coded column, or -1."""
        return self.term_names.term_of_effect[self.layout.effect_of_column]

    @property
    def fits(self) -> LinearFits:
        if self.linear is None:
            raise ValueError("A path found with estimator= has no coefficients or criteria.")
        return self.linear

    def coefs(self, rows: Any = slice(None)) -> Floats:
        """Return coefficients for every coded column."""
        columns, values, _ = self.fits.coefs
        coefs = np.zeros((*values[rows].shape[:-1], self.layout.widths.sum()))
        coefs[..., columns] = values[rows]
        return coefs

    def usual_criteria(self) -> list[str]:
        if self.linear is None or self.linear.sample.has_doubtful_weights:
            return []
        sample = self.linear.sample
        if not sample.family.is_least_squares:
            return ["aic", "bic"]
        return ["adjr2", "aic" if np.isnan(sample.full_variance) else "cp", "bic"]


class SubsetPath(Stored):
    """The models that a search found, one per row.

    Get one from `best_subset_path`, `stepwise_path` or `lasso_refit_path`, or as the `path_` of a
    fitted estimator. Exact, forward and backward paths go by size, from the smallest. Lasso paths
    go by falling alpha, ``direction="both"`` by move, and a `ModelAverage`'s from the best model.

    Attributes
    ----------
    sizes : ndarray of shape (n_models,)
        The number of terms in each model. A factor or a group is one term.
    n_coefs : ndarray of shape (n_models,)
        The number of independent coefficients, without the intercept.
    intercepts : ndarray of shape (n_models,)
        The intercepts. With more than two classes these, `coefs` and the predictions have one
        more axis, for the classes, after that of the models.
    deviance : ndarray of shape (n_models,)
        The residual deviance, which for least squares is the residual sum of squares. It differs
        from -2 log L by a constant for the negative binomial and Cox models too.
    proven : ndarray of bool of shape (n_models,)
        Whether an exact search proved that the model is the best of its size or, in a later row
        of the same size, the next best. Where terms differ in width, the criterion ranks them.
        For a `ModelAverage`, whether it proved that no better model is missing from the list.
    lower_bounds : ndarray of shape (n_models,)
        A deviance that no model with as many coefficients could beat to take this row. It is 0
        without an exact search.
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

    def __init__(self, problem: Problem, path: Path, sample: Sample | None) -> None:
        subsets, n_models = path.subsets, len(path.subsets)
        self.sizes = subsets.sizes
        self.proven = np.zeros(n_models, dtype=bool) if path.proven is None else path.proven
        self.lower_bounds = np.zeros(n_models) if path.lower_bounds is None else path.lower_bounds
        self.alphas = None if path.lasso is None else path.lasso.alphas
        linear = None
        if isinstance(subsets, Fits):
            assert isinstance(problem, Design)
            assert sample is not None
            self.n_coefs, self.deviance = subsets.n_coefs * sample.n_predictors, subsets.deviance
            self.deviance = self.deviance if path.plain_deviance is None else path.plain_deviance
            self.intercepts = subsets.coefs.intercepts
            linear = _describe_fits(problem, path, subsets.coefs, sample)
        else:
            self.n_coefs = subsets.models @ problem.terms.widths
            self.deviance, self.intercepts = np.full((2, n_models), np.nan)
        packed = np.packbits(subsets.models, axis=1)
        self._details = Details(problem.layout, problem.terms.names, packed, linear, path.scores)

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<SubsetPath: {len(self)} models of {self.sizes.min()} to {self.sizes.max()} terms>"

    @property
    def feature_names(self) -> np.ndarray:
        """The name of each input feature: ``x0``, ``x1`` and so on for an array."""
        return self._details.layout.features.array()

    @property
    def coef_names(self) -> np.ndarray:
        """The name of each column of `coefs`. A factor has one per level after its first."""
        return self._details.layout.coef_names()

    @property
    def supports(self) -> Mask:
        """The input features of each model, of shape (n_models, n_features)."""
        return self._details.supports()

    @property
    def objective(self) -> Floats:
        """The deviance plus any ridge term, which is what criteria and `lower_bounds` go by."""
        linear = self._details.linear
        return linear.refit_deviance if linear is not None and linear.has_ridge else self.deviance

    @property
    def coefs(self) -> Floats:
        """The coefficients of each model, of shape (n_models, n_coded_columns)."""
        return self._details.coefs()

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
        names = self._details.layout.features
        return [names[feature] for feature in self._details.supports(index).nonzero()[0]]

    def terms(self, index: int) -> list[str]:
        """Name the terms of one model: its features, groups, or terms of the formula.

        Parameters
        ----------
        index : int
            The model's row.

        Returns
        -------
        list of str
            The names, in the order of the columns of X or of the formula.
        """
        return self._details.term_names(self._details.models(index).nonzero()[0].tolist())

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
        fits = self._details.fits
        n_columns = self.n_coefs // fits.sample.n_predictors
        return Criterion(name, fits.sample).value(fits.refit_deviance, n_columns, self.sizes)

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
        """Predict the mean response.

        For two classes that is the probability of the second, and for more that of each. A Cox
        model gives the log hazard ratio.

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
        details, rows = self._details, slice(None) if index is None else np.array([index])
        coefs = details.fits.coefs.take(rows)
        effects = details.effects(rows).max(axis=0)
        is_used = effects[details.layout.effect_of_column[coefs.columns]]
        coded = details.layout.code(X, effects)
        eta = coded.linear_predictor(
            coefs.columns[is_used], coefs.values[..., is_used], coefs.intercepts
        )
        mean = details.fits.sample.family.mean(eta)
        return mean if index is None else mean[:, 0]

    def to_frame(self) -> "pandas.DataFrame":
        """Tabulate the models. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            One row per model, with its size, deviance, criteria and features, and its terms if
            those are not the same.
        """
        import pandas

        usual = self._details.usual_criteria()
        criteria = [name for name in _TABULATED if name in usual or (usual and name in _ALWAYS)]
        table = tabulate(self, criteria) | {"proven": self.proven}
        table["features"] = [tuple(self.features(index)) for index in range(len(self))]
        terms = [tuple(self.terms(index)) for index in range(len(self))]
        return pandas.DataFrame(table if terms == table["features"] else table | {"terms": terms})


def details_of(path: SubsetPath) -> Details:
    return path._details  # noqa: SLF001


def tabulate(path: SubsetPath, criteria: list[str]) -> dict[str, Any]:
    """Return the numbers that describe each model."""
    details = details_of(path)
    table: dict[str, Any] = {} if path.alphas is None else {"alpha": path.alphas}
    table |= {"size": path.sizes, "n_coefs": path.n_coefs}
    if details.linear is not None:
        table["deviance"] = path.deviance
        table |= {"objective": path.objective} if details.linear.has_ridge else {}
    table |= {name: path.criterion(name) for name in criteria}
    return table if details.scores is None else table | {"cv_score": details.scores.mean(axis=0)}


def _describe_fits(design: Design, path: Path, coefs: Coefficients, sample: Sample) -> LinearFits:
    scaling = design.scaling
    return LinearFits(
        sample,
        coefs._replace(columns=design.terms.columns[coefs.columns]),
        path.fits.deviance,
        scaling.length[coefs.columns] / scaling.total_weight**0.5,
        () if path.lasso is None else (path.lasso.coefs.values, path.lasso.refits.coefs.values),
        design.classes,
        path.plain_deviance is not None,
    )
