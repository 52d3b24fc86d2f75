"""The average of every model that is close to the best."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from .._checks import check_integer, check_number, is_number
from .._choice._by_criterion import choose_by_criterion
from .._choice._choosers import Choice
from .._criteria._criterion import Criterion
from .._data import _dask
from .._data._dask import map_rows
from .._data._layout import Coded
from .._data._tables import count_rows
from .._families import Family
from .._inference._aliasing import Dependence
from .._inference._averaging import average, made_comparable, summed_weights, weigh
from .._inference._diagnosis import refuse_failed_fit, warn_of_separation
from .._inference._in_sample import family_parameters
from .._inference._wald import Estimates
from .._limits import check_workspace
from .._models._fits import Outcome
from .._path import SubsetPath
from .._problem._design import Design
from .._problem._options import ModelOptions
from .._problem._reading import read_design
from .._report._average_summary import OVERFLOW, Averaged, describe_gap, summarise_average
from .._report._summary import Summary
from .._search._search import Doubt, Path
from .._search.exact._rivals import Rivals, RivalSearch
from .._search.exact._search import ExactOptions
from .._typing import Floats, Mask, Table
from ._best_subset import BestSubsetClassifier, BestSubsetRegressor
from ._docs import with_shared_docs
from ._prediction import FamilyPredictor, offered

_NOT_LIKELIHOODS = ("cv", "cp", "adjr2")
_BATCH_VALUES = 2**20  # linear predictors that are held at once
_CURES = {
    OVERFLOW: "Raise max_models, or lower delta.",
    Doubt.TIME.value: "Raise the estimator's time_limit, or lower its max_features or delta.",
    Doubt.CAP.value: "Give the estimator a small max_features, to say which are wanted.",
    Doubt.UNCERTIFIED.value: "Look for extreme values in X, the weights or the offset.",
    Doubt.NEAR_DEPENDENCE.value: "Drop near copies, and centre a column before taking its powers.",
    Doubt.PADDING.value: "Drop the columns that depend on others.",
}


@with_shared_docs
class ModelAverage(MetaEstimatorMixin, FamilyPredictor):
    """Every model that is nearly as good as the best, and their weighted average.

    Branch and bound lists the models whose criterion is within `delta` of the least. Each has the
    weight exp(-difference / 2), normalised over the list. It is a regressor or a classifier, as
    its estimator is. See :ref:`averaging` for what the weights mean.

    Parameters
    ----------
    estimator : BestSubsetRegressor or BestSubsetClassifier, default=None
        Gives the family, the terms, the sizes, the criterion and the time limit. By default,
        ``BestSubsetRegressor()``. The criterion must be on the scale of -2 log L, so it cannot be
        ``"cv"``, ``"cp"`` or ``"adjr2"``. The estimator itself is not fitted.
    delta : float, default=6.0
        The largest difference from the best criterion. Infinity lists every model.
    max_models : int, default=100_000
        The most models to list. If more are within `delta`, it keeps the best and warns.

    Attributes
    ----------
    path_ : SubsetPath
        The models, the best first. None has a term that it could lose at no cost in rank.
    weights_ : ndarray of shape (n_models,)
        Their weights, which sum to 1.
    differences_ : ndarray of shape (n_models,)
        Their criteria, less the best.
    is_complete_ : bool
        Whether the search proved that no other model is within `delta`.
    inclusion_ : ndarray of shape (n_features,)
        For each column of X, the summed weight of the models that use it.
    term_inclusion_ : dict
        The same for each candidate term, by its name.
    coef_ : ndarray of shape (n_coded_columns,), (1, n_coded_columns) or (n_classes, ...)
        The weighted mean of the coefficients, which are 0 in a model that lacks the term.
    coef_se_ : ndarray, shaped as `coef_`
        The root of the weighted mean of each model's variance plus its squared distance from
        `coef_`. It is NaN if separation leaves some model no finite estimate.
    intercept_ : float or, for a classifier, ndarray of shape (1,) or (n_classes,)
        The weighted mean of the intercepts.
    classes_ : ndarray of shape (n_classes,)
        A classifier's labels.
    theta_, event_times_, log_cumulative_hazard_ : float or ndarray
        For a negative binomial or a Cox model, those of the best model.
    n_obs_ : float
        The number of observations that the criterion uses: for a Cox model, the events.
    n_rows_dropped_ : int
        The number of rows that were left out for their gaps.
    choice_ : frozen record
        The `criterion` and, if the list is not proven complete, why (`doubt`).
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    See Also
    --------
    selection_stability : How often each term is chosen when the rows change.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import ModelAverage
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> average = ModelAverage().fit(X, y)
    >>> len(average.path_), average.is_complete_
    (9, True)
    >>> X.columns[average.inclusion_ > 0.9].tolist()
    ['sex', 'bmi', 'bp', 's5']
    """

    def __init__(
        self, estimator: Any = None, *, delta: float = 6.0, max_models: int = 100_000
    ) -> None:
        self.estimator = estimator
        self.delta = delta
        self.max_models = max_models

    @with_shared_docs
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """List the models, fit them, and average them.

        Parameters
        ----------
        {data}

        Returns
        -------
        object
            The fitted estimator.
        """
        self._forget_fit()
        self._check_parameters()
        X, y, sample_weight = _dask.in_step(X, y, sample_weight)
        template = self._template
        design, rows = read_design(X, y, sample_weight, self._model_options, template._n_moves)
        effort = ExactOptions(
            template.criterion,
            template.time_limit,
            n_jobs=template.n_jobs,
            verbose=template.verbose,
        )
        search = RivalSearch(
            design, template._sizes, effort, float(self.delta), int(self.max_models)
        )
        criterion = Criterion(template.criterion, search.sample)
        found = choose_by_criterion(search, criterion, search.sizes.capped_bounds(design))
        self._accept(search, search.rivals(criterion, found))
        self.n_rows_dropped_ = 0 if rows is None else count_rows(X) - len(rows)
        if self.choice_.doubt is not None:
            is_unfinished = self.choice_.doubt not in (OVERFLOW, Doubt.CAP.value)
            warnings.warn(
                f"The list of models is not proven complete: {describe_gap(self.choice_)}. "
                f"{_CURES[self.choice_.doubt]}",
                ConvergenceWarning if is_unfinished else UserWarning,
                stacklevel=2,
            )
        return self

    @offered("decision_function")
    def decision_function(self, X: Table) -> Floats:
        """Compute the log odds of the averaged probabilities or, for more classes, their logs.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A frame needs only the columns that some model uses, and the offset.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log odds of the second class, or the log probability of each.
        """
        return map_rows(_to_log_scale, self._probabilities(X))

    def summary(self, *, confidence: float = 0.95) -> Summary:
        """Report the models with their weights, each term's weight, and the averages.

        Parameters
        ----------
        confidence : float, default=0.95
            The level of the intervals.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        check_is_fitted(self)
        check_number("confidence", confidence, 1, strict=True)
        shape = self.path_.intercepts.shape[1:]
        estimates = Estimates(
            self._details,
            np.reshape(self.intercept_, shape),
            self.coef_.reshape(*shape, -1),
            self._errors,
            getattr(self, "classes_", None),
        )
        averaged = Averaged(
            self._title,
            self.path_,
            self.choice_,
            self._delta,
            self.differences_,
            self.weights_,
            estimates,
            self.n_rows_dropped_,
            self._copies,
        )
        return summarise_average(averaged, confidence)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of an estimator that is None go to a `BestSubsetRegressor`.

        Parameters
        ----------
        **params : dict
            The new values, such as ``delta`` or ``estimator__criterion``.

        Returns
        -------
        object
            The estimator.
        """
        is_default = params.get("estimator", self.estimator) is None
        if is_default and any(name.startswith("estimator__") for name in params):
            params["estimator"] = BestSubsetRegressor()
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRequest:
        """Describe the metadata that `fit` and `score` ask for. None goes on to the estimator.

        Returns
        -------
        MetadataRequest
            The requests for `sample_weight`.
        """
        return super().get_metadata_routing()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    # The parameters

    @property
    def _template(self) -> Any:
        return BestSubsetRegressor() if self.estimator is None else self.estimator

    @property
    def _model_options(self) -> ModelOptions:
        return ModelOptions.of(self.estimator)

    def _check_parameters(self) -> None:
        template = self._template
        if not isinstance(template, BestSubsetRegressor | BestSubsetClassifier):
            raise ValueError(
                "estimator must be a BestSubsetRegressor or a BestSubsetClassifier, since only an "
                f"exact search can list every close model; got {template!r}."
            )
        template._check_parameters()
        if template._ridges.any():
            raise ValueError("The estimator has a ridge, but the weights need unpenalised fits.")
        if template.criterion in _NOT_LIKELIHOODS:
            raise ValueError(
                f"The estimator has criterion={template.criterion!r}, but the weights need one on "
                "the scale of -2 log L: 'auto', 'aic', 'aicc', 'bic', 'ebic' or a penalty."
            )
        if not (is_number(self.delta) and self.delta >= 0):
            raise ValueError(f"delta must be a number of at least 0; got {self.delta!r}.")
        check_integer("max_models", self.max_models, 1)

    # The fitted state

    def _accept(self, search: RivalSearch, rivals: Rivals) -> None:
        design, (fits, differences, proof, has_overflowed) = search.design, rivals
        if fits.outcomes[0] == Outcome.FAILED:
            refuse_failed_fit(design, fits.models[0])
        fits = made_comparable(design, fits)
        proven = np.full(len(fits), proof.doubt in (None, Doubt.CAP))
        path = SubsetPath(design, Path(fits, proven, fits.deviance * proven), search.sample)
        weights = weigh(differences)
        mean = average(design, search.model, fits, weights)
        if mean.errors.separated_by:
            warn_of_separation(mean.errors.separated_by)
        self._baselines = _baselines(design, path)

        self._adopt_path(design, path, 0)
        self._adopt_coefficients(design, mean.coefs, mean.intercept)
        self._adopt_parameters(family_parameters(design, path, 0))
        self.coef_se_, self._errors = mean.coef_errors.reshape(self.coef_.shape), mean.errors
        doubt = None if proof.doubt is None else proof.doubt.value
        if has_overflowed and proven[0]:
            doubt = OVERFLOW
        self.choice_ = Choice(
            "criterion", criterion=self._template.criterion, gap=proof.gap, doubt=doubt
        )
        self.is_complete_, self._delta = doubt is None, search.delta
        self.inclusion_ = summed_weights(weights, path.supports)
        names = self._details.term_names(range(len(design.terms)))
        self.term_inclusion_ = dict(
            zip(names, summed_weights(weights, fits.models).tolist(), strict=True)
        )
        is_optional = fits.models.any(axis=0) & ~design.terms.forced
        copies = Dependence(design, search.model.squares).copies(is_optional)
        self._copies = [[names[term] for term in group] for group in copies]
        self.differences_, self.weights_ = differences, weights

    # Prediction

    @property
    def _effects(self) -> Mask:
        return self._details.effects_of_any()

    def _predict(self, X: Table) -> np.ndarray:
        family = self._family
        if family.is_least_squares:  # the mean is linear, so the averaged coefficients give it
            return self._linear_predictor(X)
        if not family.is_classifier:
            return self._average(X, family.mean)
        return map_rows(partial(family.predict, classes=self.classes_), self.decision_function(X))

    def _probabilities(self, X: Table) -> Floats:
        check_is_fitted(self)
        return self._average(X, self._family.probabilities)

    def _survival(self, X: Table, times: Floats) -> Floats:
        total: Any = 0
        for rows, eta in self._batches(self._code(X)):
            curves = partial(
                _mean_survival, self._family, times, self._baselines[rows], self.weights_[rows]
            )
            total = total + map_rows(curves, eta)
        return total

    def _average(self, X: Table, respond: Callable[[Floats], Floats]) -> Floats:
        total: Any = 0
        for rows, eta in self._batches(self._code(X)):
            total = total + map_rows(partial(_mean_response, respond, self.weights_[rows]), eta)
        return total

    def _batches(self, coded: Coded) -> Iterator[tuple[slice, Floats]]:
        """Yield some of the models with their linear predictors, until all are done."""
        coefs = self._details.fits.coefs
        step = 1 + _BATCH_VALUES // max(coded.matrix.shape[0] * coefs.intercepts[0].size, 1)
        for start in range(0, len(self.weights_), step):
            rows = slice(start, start + step)
            yield rows, coded.linear_predictor(*coefs.take(rows))


def _baselines(design: Design, path: SubsetPath) -> list[dict[str, Floats]]:
    """Return each model's baseline hazard, if the family has one."""
    if not design.family.offers("predict_survival_function"):
        return []
    best = family_parameters(design, path, 0)
    check_workspace(
        len(path) * max(map(np.size, best.values())),
        f"Keeping the baseline hazards of {len(path):,} models",
        "Lower delta or max_models.",
    )
    baselines = (family_parameters(design, path, row) for row in range(len(path)))
    # The times are the same for all, so they are stored once.
    return [
        {name: best[name] if np.array_equal(own[name], best[name]) else own[name] for name in own}
        for own in baselines
    ]


def _mean_response(respond: Callable[[Floats], Floats], weights: Floats, eta: Floats) -> Floats:
    """Average over the models, which are on the second axis of `eta`."""
    responses = respond(eta.reshape(-1, *eta.shape[2:]))
    return np.einsum(
        "m,nm...->n...", weights, responses.reshape(*eta.shape[:2], *responses.shape[1:])
    )


def _mean_survival(
    family: Family, times: Floats, baselines: list[dict[str, Floats]], weights: Floats, eta: Floats
) -> Floats:
    total = np.zeros((len(eta), len(times)))
    for baseline, weight, own in zip(baselines, weights, eta.T, strict=True):
        total += weight * family.survival(own, times, **baseline)
    return total


def _to_log_scale(probabilities: Floats) -> Floats:
    logs = np.log(probabilities.clip(min=np.finfo(np.float64).tiny))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
