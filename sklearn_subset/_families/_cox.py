"""Cox's proportional hazards model, for right-censored times."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import Tags

from .._data._response import as_numbers, open_response
from .._data._weights import Weights, read_weights
from .._typing import Floats, Mask
from ._base import Family, Response
from ._loss import Loss, Observations
from ._partial_likelihood import EVENT, TIME, PartialLikelihood
from ._risk_sets import count_pairs, order_times

_FORMS = (
    "Give a structured array, or two columns: the time, and a flag that is true or 1 at an event."
)


class Cox(Family):
    name = "cox"
    has_intercept = False
    can_separate = True
    scores_by_row = False
    ratio_name = "hazard_ratio"
    unit = "events"
    parameter_names = ("event_times", "log_cumulative_hazard")

    def check_names(self, y: Any) -> None:
        names = y.dtype.names or () if isinstance(y, np.ndarray) else getattr(y, "columns", ())
        for name in names:
            if str(name).lower() in ("censored", "is_censored"):
                raise ValueError(
                    f"y has a column {name!r}, but its flag must be true or 1 at an event. Turn it "
                    "round if it marks the censored rows, and name it 'event'."
                )

    def read(self, y: np.ndarray, weight: Floats | None) -> Response:
        columns = [y[field] for field in y.dtype.names] if y.dtype.names else list(y.T)
        if len(columns) != 2 or columns[0].ndim != 1:
            raise ValueError(f"For family='cox', y needs a time and an event in each row. {_FORMS}")
        are_flags = [isinstance(column[0], bool | np.bool_) for column in columns]
        columns = [as_numbers("y", column, f" {_FORMS}") for column in columns]
        if sum(are_flags) != 1:
            are_flags = [bool(np.isin(column, (0, 1)).all()) for column in columns]
        if sum(are_flags) != 1:
            which = "both" if any(are_flags) else "neither"
            raise ValueError(
                f"y has no clear event column: {which} of its columns could be one. {_FORMS} For "
                "a status of 1 or 2, as in R, pass status == 2."
            )
        event, time = columns if are_flags[0] else columns[::-1]
        if time.min() < 0:
            raise ValueError(f"y has negative times, down to {time.min():g}.")
        return Response(np.column_stack([event, time]))

    def check(self, y: Floats, classes: np.ndarray | None) -> None:
        if not y[:, EVENT].any():
            raise ValueError("y has no events among the rows that count: every time is censored.")

    def strata(self, y: Floats) -> np.ndarray:
        return y[:, EVENT]

    def informative(self, y: Floats) -> Mask:
        """A row that is censored before the first event is in no risk set."""
        return y[:, TIME] >= y[y[:, EVENT] > 0, TIME].min(initial=y[:, TIME].max())

    def observed(self, y: Floats) -> Mask:
        return y[:, EVENT] > 0

    def loss(self, observations: Observations) -> Loss:
        return PartialLikelihood(observations)

    def likelihood_constant(self, y: Floats, weights: Weights) -> float:
        weight = np.ones(len(y)) if weights.values is None else weights.values
        return PartialLikelihood(Observations(y, weight, np.zeros(len(y)), weights.kind)).constant

    def mean(self, eta: Floats) -> Floats:
        return eta

    def offers(self, method: str) -> bool:
        return method == "predict_survival_function"

    def survival(self, eta: Floats, times: Floats, **baseline: Floats) -> Floats:
        steps = np.append(-np.inf, baseline["log_cumulative_hazard"])
        log_hazard = steps[baseline["event_times"].searchsorted(times, side="right")]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(eta[:, None] + log_hazard))

    def score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        """Return Harrell's concordance. A pair with equal predictions counts for half."""
        y = self.read(open_response(y, len(predicted)), None).values
        weight = read_weights(1.0 if weight is None else weight, len(y))
        ranks, totals = rankdata(predicted, "dense").astype(np.int64), np.zeros(3)
        timeline = order_times(y[:, EVENT] > 0, y[:, TIME])
        count_pairs(timeline, ranks, np.array(weight), np.zeros(len(y) + 1), totals)
        higher, equal, comparable = totals
        if not comparable:
            raise ValueError("The concordance needs an event that some other row outlasts.")
        return float((higher + equal / 2) / comparable)

    def set_tags(self, tags: Tags) -> None:
        super().set_tags(tags)
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
