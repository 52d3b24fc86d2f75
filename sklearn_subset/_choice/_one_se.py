"""The one-standard-error rule."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_flag, check_integer, check_number, check_option
from .._storage import Stored
from .._tolerances import SCORE_TIE
from .._typing import Floats
from ._complexity import Complexity, Parameters, measure_complexity

_SIZE = "n_features_to_select"
_EDGE = 1e-9


@dataclass(frozen=True)
class OneSERule(Stored):
    """Choose the simplest candidate whose score is within a standard error of the best.

    Pass it as the `refit` of `~sklearn.model_selection.GridSearchCV` or
    `~sklearn.model_selection.RandomizedSearchCV`, for any estimator; or call it on the result of
    `cross_validate_path`; or give it as an estimator's `rule`.

    The standard error is that of the best candidate: the standard deviation of its fold scores
    (with ``ddof=1``) over the square root of `n_folds`. Failed candidates are skipped, equally
    simple ones are ranked by score, and the order of the grid never matters.

    Parameters
    ----------
    complexity : str, list of str or callable, default=None
        A parameter whose larger values are more complex, or ``"-name"`` if they are simpler; a
        list of those, the most important first; or a function from a candidate's parameters to a
        number. None infers it from the parameters that vary: `n_features_to_select`; else the
        relaxed lasso's `alpha` and `gamma`, if that is 0 for some candidate; else exactly one of
        `n_nonzero_coefs`, `n_components`, `k`, `degree`, `C` and `alpha`. In any doubt it raises
        an error.
    metric : str, default=None
        The score to use, if the search had several.
    n_se : float, default=1.0
        The width of the band, in standard errors. 0 picks the best score.
    n_folds : int, default=None
        By default, the number of splits. Repeats are not new data, so for a repeated splitter in
        a scikit-learn search, give its folds per repeat. `cross_validate_path` does that itself.
    paired : bool, default=False
        Whether to use, for each candidate, the standard error of its shortfall from the best, fold
        by fold. A fold that is hard for every candidate then does not widen the band.

    Notes
    -----
    With any callable `refit`, a search has no `best_score_`, and with several metrics its `score`
    method fails. The halving searches never call a callable `refit`, so they are not supported.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_subset import BestSubsetRegressor, OneSERule
    >>> grid = {"n_features_to_select": range(1, 11)}
    >>> search = GridSearchCV(BestSubsetRegressor(), grid, refit=OneSERule())
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'n_features_to_select': 5}
    """

    complexity: Complexity = None
    _: KW_ONLY
    metric: str | None = None
    n_se: float = 1.0
    n_folds: int | None = None
    paired: bool = False

    def __post_init__(self) -> None:
        check_number("n_se", self.n_se)
        check_flag("paired", self.paired)
        check_integer("n_folds", self.n_folds, 2, optional=True)
        if not (self.metric is None or isinstance(self.metric, str)):
            raise ValueError(f"metric must be the name of a score; got {self.metric!r}.")
        names = self.complexity
        are_names = isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)
        if not (names is None or callable(names) or are_names):
            raise ValueError(
                f"complexity must be a name, a list of names or a function; got {names!r}."
            )

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        """Apply the rule.

        Parameters
        ----------
        cv_results : dict
            The `cv_results_` of a search.

        Returns
        -------
        int
            The index of the chosen candidate.
        """
        return judge(self, cv_results).chosen


_NAMED_RULES = {
    "paired_se": OneSERule(paired=True),
    "one_se": OneSERule(),
    "min": OneSERule(n_se=0.0),
}


class Verdict(NamedTuple):
    candidates: list[Parameters]
    means: Floats
    chosen: int
    best: int
    standard_errors: Floats  # those that the rule used: of each score, or of its shortfall
    complexity: list[tuple[float, ...]]


def as_rule(rule: Any) -> OneSERule:
    """Read an estimator's `rule`."""
    if isinstance(rule, OneSERule):
        return rule
    check_option("rule", rule, _NAMED_RULES)
    return _NAMED_RULES[rule]


def ordered_for(rule: OneSERule, names: Iterable[str]) -> OneSERule:
    """Tell a rule which way this package's own tuning parameters run, unless it has been told."""
    signed = [name if name == _SIZE else f"-{name}" for name in names]
    return replace(rule, complexity=rule.complexity or signed)


def judge(rule: OneSERule, results: Mapping[str, Any]) -> Verdict:
    metric, candidates = _metric(rule, results), _candidates(results)
    means = np.asarray(results[f"mean_test_{metric}"], dtype=np.float64)
    complexity = measure_complexity(rule.complexity, candidates)
    usable = np.flatnonzero(np.isfinite(means))
    if not len(usable):
        raise ValueError("No candidate has a finite score.")
    top = means[usable].max()

    def simplest_within(reach: Floats | float) -> int:
        within = usable[(top - means <= reach + SCORE_TIE * abs(top))[usable]]
        least = min((complexity[i], -means[i]) for i in within)
        tied = [i for i in within if (complexity[i], -means[i]) == least]
        return int(min(tied, key=lambda i: repr(sorted(candidates[i].items()))))

    best = simplest_within(0.0)
    errors = _standard_errors(rule, results, metric, best)
    if not rule.n_se:
        return Verdict(candidates, means, best, best, errors, complexity)
    if np.isnan(errors[best]):
        raise ValueError(
            "The one-standard-error rule needs two or more splits. With one validation set, "
            "take the best score: rule='min', or OneSERule(n_se=0)."
        )
    # A shortfall in one fold alone, however large, has a mean of exactly its standard error.
    # That is no sign of being as good, so the paired band leaves out its edge.
    reach = errors * (1 - _EDGE) if rule.paired else errors[best]
    chosen = simplest_within(rule.n_se * reach)
    return Verdict(candidates, means, chosen, best, errors, complexity)


def spread(scores: Floats, ddof: int) -> Floats:
    """Return the standard deviation of each column, at any scale."""
    with np.errstate(invalid="ignore"):  # a failed candidate may score infinity
        unit = np.abs(scores).max(axis=0)
        unit[unit == 0] = 1
        return (scores / unit).std(axis=0, ddof=ddof) * unit


def standard_errors(scores: Floats, n_folds: float) -> Floats:
    """Return the standard error of each column's mean, or NaN if there is only one split."""
    if len(scores) < 2:
        return np.full(scores.shape[1], np.nan)
    return spread(scores, ddof=1) / np.sqrt(n_folds)


def _candidates(results: Mapping[str, Any]) -> list[Parameters]:
    if "params" in results:
        return list(results["params"])
    if "n_features" in results:  # RFECV's
        return [{_SIZE: int(size)} for size in results["n_features"]]
    raise ValueError("The results must be a cv_results_, with its 'params'.")


def _metric(rule: OneSERule, results: Mapping[str, Any]) -> str:
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if rule.metric in metrics or (rule.metric is None and len(metrics) == 1):
        return rule.metric or metrics[0]
    raise ValueError(f"metric must be one of {metrics}; got {rule.metric!r}.")


def _standard_errors(rule: OneSERule, results: Mapping[str, Any], metric: str, best: int) -> Floats:
    given = None if rule.n_folds else results.get(f"sem_test_{metric}")
    if given is not None and not rule.paired:
        return np.asarray(given, dtype=np.float64)
    is_split = re.compile(rf"split\d+_test_{re.escape(metric)}").fullmatch
    scores = np.array([results[key] for key in results if is_split(key)], dtype=np.float64)
    if not len(scores):
        raise ValueError(f"The results have no fold scores, such as 'split0_test_{metric}'.")
    n_folds: float = rule.n_folds or len(scores)
    if given is not None and given[best] > 0:  # they show how many folds a repeat has
        n_folds = (spread(scores, ddof=1)[best] / given[best]) ** 2
    with np.errstate(invalid="ignore"):
        return standard_errors(scores - scores[:, [best]] if rule.paired else scores, n_folds)
