"""The one-standard-error rule."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_integer, check_number, is_number
from .._typing import Floats

Parameters = Mapping[str, Any]

_SIGNS = {"n_nonzero_coefs": "", "n_components": "", "k": "", "degree": "", "C": "", "alpha": "-"}
_TEST_LEVEL = re.compile(r"fpr|fdr|fwe", re.IGNORECASE)
_SELECTOR = re.compile(r"sel|filter|screen|univariate|anova|feature|^fs$", re.IGNORECASE)
_PENALISED = re.compile(r"lasso|ridge|net|estimator", re.IGNORECASE)


class Verdict(NamedTuple):
    chosen: int
    best: int
    threshold: float
    standard_errors: Floats
    complexity: list[tuple[float, ...]]


@dataclass(frozen=True)
class OneSERule:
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
        number. None infers it from the parameters that vary: `n_features_to_select`; else `alpha`
        and `gamma` together; else exactly one of `n_nonzero_coefs`, `n_components`, `k`,
        `degree`, `C` and `alpha`. In any doubt it raises an error.
    metric : str, default=None
        The score to use, if the search had several.
    n_se : float, default=1.0
        The width of the band, in standard errors. 0 picks the best score.
    n_folds : int, default=None
        By default, the number of splits. Repeats are not new data, so for a repeated splitter in
        a scikit-learn search, give its folds per repeat. `cross_validate_path` does that itself.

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

    complexity: str | Sequence[str] | Callable[[Parameters], Any] | None = None
    _: KW_ONLY
    metric: str | None = None
    n_se: float = 1.0
    n_folds: int | None = None

    def __post_init__(self) -> None:
        check_number("n_se", self.n_se)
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
        return self._judge(cv_results).chosen

    def _judge(self, results: Mapping[str, Any]) -> Verdict:
        metric, candidates = self._metric(results), list(results["params"])
        means = np.asarray(results[f"mean_test_{metric}"], dtype=np.float64)
        errors, complexity = self._standard_errors(results, metric), self._complexity(candidates)
        usable = np.flatnonzero(np.isfinite(means))
        if not len(usable):
            raise ValueError("No candidate has a finite score.")

        def simplest_from(threshold: float) -> int:
            within = usable[means[usable] >= threshold - 1e-12 * abs(threshold)]
            least = min((complexity[i], -means[i]) for i in within)
            tied = [i for i in within if (complexity[i], -means[i]) == least]
            return int(min(tied, key=lambda i: repr(sorted(candidates[i].items()))))

        best = simplest_from(means[usable].max())
        if self.n_se and np.isnan(errors[best]):
            raise ValueError(
                "The one-standard-error rule needs two or more splits. With one validation set, "
                "take the best score: rule='min', or OneSERule(n_se=0)."
            )
        threshold = means[best] - (self.n_se * errors[best] if self.n_se else 0)
        return Verdict(simplest_from(threshold), best, threshold, errors, complexity)

    def _metric(self, results: Mapping[str, Any]) -> str:
        metrics = [
            key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")
        ]
        if self.metric in metrics or (self.metric is None and len(metrics) == 1):
            return self.metric or metrics[0]
        raise ValueError(f"metric must be one of {metrics}; got {self.metric!r}.")

    def _standard_errors(self, results: Mapping[str, Any], metric: str) -> Floats:
        if self.n_folds is None and f"sem_test_{metric}" in results:
            return np.asarray(results[f"sem_test_{metric}"], dtype=np.float64)
        is_split = re.compile(rf"split\d+_test_{re.escape(metric)}").fullmatch
        scores = np.array([results[key] for key in results if is_split(key)], dtype=np.float64)
        if not len(scores):
            raise ValueError(f"The results have no fold scores, such as 'split0_test_{metric}'.")
        return standard_errors(scores, self.n_folds or len(scores))

    def _complexity(self, candidates: list[Parameters]) -> list[tuple[float, ...]]:
        if callable(self.complexity):
            values = [np.ravel(self.complexity(parameters)).tolist() for parameters in candidates]
            return [tuple(_numbers("its result", value)) for value in values]
        signs = self._parameters(candidates).items()
        columns = [sign * _numbers(name, [c.get(name) for c in candidates]) for name, sign in signs]
        return list(zip(*(column.tolist() for column in columns), strict=True)) or [()] * len(
            candidates
        )

    def _parameters(self, candidates: list[Parameters]) -> dict[str, int]:
        """Return the parameters that set the complexity, with -1 where larger is simpler."""
        if callable(self.complexity):
            return {}
        names = _infer_names(candidates) if self.complexity is None else self.complexity
        return {
            _full_name(name.removeprefix("-"), candidates): -1 if name.startswith("-") else 1
            for name in ([names] if isinstance(names, str) else names)
        }


def standard_errors(scores: Floats, n_folds: int) -> Floats:
    """Return the standard error of each column's mean, or NaN if there is only one split."""
    if len(scores) < 2:
        return np.full(scores.shape[1], np.nan)
    with np.errstate(invalid="ignore"):  # a failed candidate may score infinity
        return scores.std(axis=0, ddof=1) / np.sqrt(n_folds)


def _numbers(name: str, values: list[Any]) -> Floats:
    for value in {type(value): value for value in values}.values():
        if not is_number(value):
            raise ValueError(
                f"OneSERule's complexity needs a number for every candidate, but {name} is "
                f"{value!r} for one. Give complexity as a function of a candidate's parameters."
            )
    return np.array(values, dtype=np.float64)


def _full_name(name: str, candidates: list[Parameters]) -> str:
    known = set().union(*candidates)
    matches = [name] if name in known else [n for n in known if n.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(f"complexity has {name!r}, but the parameters are {sorted(known)}.")
    return matches[0]


def _infer_names(candidates: list[Parameters]) -> list[str]:
    varying = [
        name
        for name in sorted(set().union(*candidates))
        if len({repr(parameters.get(name)) for parameters in candidates}) > 1
    ]

    def ending_in(*endings: str) -> list[str]:
        return [name for name in varying if name.rpartition("__")[2] in endings]

    sizes, known = ending_in("n_features_to_select"), ending_in(*_SIGNS)
    if not varying or len(sizes) == 1:
        return sizes
    if not sizes and len(known) == 1 and not _may_be_test_level(known[0], candidates):
        ending = known[0].rpartition("__")[2]
        gamma = known[0].removesuffix("alpha") + "gamma"
        return [_SIGNS[ending] + known[0], *([f"-{gamma}"] if gamma in varying else [])]
    raise ValueError(
        f"OneSERule cannot tell which of the candidates is simpler from {varying}. Give it "
        "complexity: a parameter's name, or '-name' if larger values are simpler."
    )


def _may_be_test_level(name: str, candidates: list[Parameters]) -> bool:
    """Whether this may be the `alpha` of SelectFpr and its kin, where smaller is simpler."""
    step, _, ending = name.rpartition("__")
    hints = " ".join([step, *{type(c[step]).__name__ for c in candidates if step in c}])
    are_levels = all(is_number(c.get(name)) and c[name] <= 1 for c in candidates)
    is_suspect = _TEST_LEVEL.search(hints) or (
        _SELECTOR.search(hints) and not _PENALISED.search(hints)
    )
    return ending == "alpha" and are_levels and bool(is_suspect)
