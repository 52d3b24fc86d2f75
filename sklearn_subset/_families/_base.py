"""What the rest of the package may ask of a family."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import RegressorTags, Tags

from .._data._response import as_column, as_numbers
from .._data._weights import Weights
from .._typing import Floats, Mask
from ._loss import Loss, Observations

_FOR_LABELS = (
    " For class labels, use BestSubsetClassifier or family='multinomial'. Otherwise check how the "
    "file was read: its decimal and thousands marks, and any units or title row."
)


class Response(NamedTuple):
    values: Floats
    classes: np.ndarray | None = None


class Family(ABC):
    """A distribution and its link. An instance holds no data, and may have parameters."""

    name: str
    requirement = ""  # what y must have, for the error when `admits` says no
    # Whether the deviance is the residual sum of squares, which has updates in closed form.
    is_least_squares = False
    # Whether each model estimates a scale, so that its criteria are logarithmic in the deviance.
    has_dispersion = False
    is_classifier = False
    can_separate = False  # whether the likelihood can rise for ever as coefficients grow
    n_extra_parameters = 0  # estimated by each model, besides its coefficients
    has_intercept = True
    takes_offset = True
    # Whether a held-out row's deviance needs only its own y and linear predictor.
    scores_by_row = True
    ratio_name: str | None = None  # the summary's name for exp(coefficient), if it shows that
    unit = "observations"  # what `observed` marks
    parameter_names: tuple[str, ...] = ()  # of what a loss estimates besides the coefficients

    # Reading y

    def check_names(self, y: Any) -> None:  # noqa: B027
        """Refuse a y, as the user gave it, whose column names belie the way it would be read."""

    def suited_to(self, y: np.ndarray) -> "Family":
        """Return the family that fits this y, which may be a special case of this one."""
        return self

    def read(self, y: np.ndarray, weight: Floats | None) -> Response:
        """Turn y, which has no gaps, into numbers."""
        return Response(as_numbers("y", as_column(y), _FOR_LABELS))

    def admits(self, y: Floats) -> bool:
        return True

    def check(self, y: Floats, classes: np.ndarray | None) -> None:
        """Refuse a y that cannot be fitted, given the rows that count."""
        if not self.admits(y):
            raise ValueError(
                f"For family={self.name!r}, y must have {self.requirement}; it runs from "
                f"{y.min():g} to {y.max():g}."
            )

    def is_rate(self, y: Floats, weight: Floats) -> bool:
        """Whether y is a count divided by its weight."""
        return False

    def strata(self, y: Floats) -> np.ndarray | None:
        """Return labels of which each fold should have a fair share, if there are any."""
        return None

    def informative(self, y: Floats) -> Mask | None:
        """Mark the rows that the likelihood depends on, or return None if that is all."""
        return None

    def observed(self, y: Floats) -> Mask | None:
        """Mark the rows that count towards the n of a penalty, or return None if all do."""
        return None

    # Fitting

    @abstractmethod
    def loss(self, observations: Observations) -> Loss: ...

    def exact_fit_scale(self, y: Floats, weight: Floats) -> float:
        """Return the size of a deviance that is ordinary for this y."""
        return float(weight.sum())

    # The likelihood

    def misfit(self, deviance: Floats, n_obs: float) -> Floats:
        """Return the part of -2 log L that depends on the model. It rises with the deviance."""
        return deviance

    def linearised(self, deviance: Floats, n_obs: float) -> Floats:
        """Return what the criteria add penalties to: or, with a dispersion, to n times its log."""
        return np.exp(self.misfit(deviance, n_obs) / n_obs) if self.has_dispersion else deviance

    def likelihood_constant(self, y: Floats, weights: Weights) -> float:
        """Return the rest of -2 log L, given the rows that count."""
        return 0.0

    # Predicting

    def reported(self, coef: Floats) -> Floats:
        """Turn the coefficients of a fit's linear predictors into those that users see."""
        return coef

    def contrasts(self, coef: Floats) -> Floats:
        """Undo `reported`. These are what is tested."""
        return coef

    def at(self, **parameters: Any) -> "Family":
        """Return the family with the parameters that a fit estimated."""
        return self

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    def predict(self, eta: Floats, classes: np.ndarray | None) -> np.ndarray:
        return self.mean(eta)

    def offers(self, method: str) -> bool:
        """Whether an estimator of this family has a method that not all have."""
        return self.is_classifier and method in ("predict_proba", "decision_function")

    def probabilities(self, eta: Floats) -> Floats:
        """For a classifier, return one column per class."""
        raise NotImplementedError

    def survival(self, eta: Floats, times: Floats, **baseline: Floats) -> Floats:
        """For survival times, return the chance of outlasting each time."""
        raise NotImplementedError

    def row_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return the deviance of each row, if the family `scores_by_row`."""
        raise NotImplementedError

    @abstractmethod
    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        """Return what an estimator's `score` does."""

    def set_tags(self, tags: Tags) -> None:
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.positive_only = bool(self.requirement)
