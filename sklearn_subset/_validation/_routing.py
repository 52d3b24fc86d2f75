"""Sending `groups` and sample weights to the splitter, the scorer and a wrapped estimator."""

from collections.abc import Mapping
from inspect import signature
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

WEIGHT = "sample_weight"


class Consumers(NamedTuple):
    """What a fit may pass its metadata to."""

    cv: Any = None
    scoring: Any = None
    estimator: Any = None


class Routed(NamedTuple):
    split: dict[str, Any]
    score: dict[str, Any]
    fit: dict[str, Any]  # of a wrapped estimator


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def add_routes(
    router: MetadataRouter, consumers: Consumers, *, default_folds: bool
) -> MetadataRouter:
    cv, scoring, estimator = consumers
    if cv is None and default_folds:  # they keep groups together
        cv = GroupKFold()
    if hasattr(cv, "split") and not isinstance(cv, str):
        router.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if hasattr(scoring, "get_metadata_routing"):
        router.add(scorer=scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    if hasattr(estimator, "get_metadata_routing"):
        router.add(
            estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )
    return router


def route(consumers: Consumers, weight: Any, params: Mapping[str, Any]) -> Routed:
    """Share out a fit's parameters. Scores are weighted unless the scorer declines."""
    params = {name: value for name, value in params.items() if value is not None}
    weights = {WEIGHT: weight} if weight is not None and _takes_weights(consumers.scoring) else {}
    if not (params and is_routing()):
        if unknown := params.keys() - {"groups"}:
            raise TypeError(
                f"fit got the unexpected arguments {sorted(unknown)}. Only groups can be passed "
                "without metadata routing."
            )
        return Routed(params, weights, {})
    router = add_routes(MetadataRouter(owner="cross-validation"), consumers, default_folds=True)
    routed = process_routing(router, "fit", **params)
    return Routed(
        _params_of(routed, "splitter", "split"),
        weights | _params_of(routed, "scorer", "score"),
        _params_of(routed, "estimator", "fit"),
    )


def weight_request(estimator: Any) -> bool | str:
    """Return whether an estimator wants the weights in its fit, or the alias that it wants."""
    if not (is_routing() and hasattr(estimator, "get_metadata_routing")):
        return True
    if isinstance(estimator, Pipeline):
        return weight_request(estimator[-1])
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        own = [pair.router for name, pair in routing if name == "$self_request"]
        if not own:
            return True
        routing = own[0]
    request = routing.fit.requests.get(WEIGHT)
    return True if request is None else request


def weight_names(estimator: Any) -> list[str]:
    """Return the names under which a wrapped estimator takes weights: none if it declines."""
    if weight_request(estimator) is not True:
        return []
    steps = []
    while isinstance(estimator, Pipeline) and not is_routing():
        name, estimator = estimator.steps[-1]
        steps.append(name)
    if not (has_fit_parameter(estimator, WEIGHT) or _takes_anything(estimator.fit)):
        raise ValueError(
            f"sample_weight was given, but the fit of {type(estimator).__name__} takes no weights."
        )
    return ["__".join([*steps, WEIGHT])]


def _takes_weights(scoring: Any) -> bool:
    if scoring is None:
        return True
    scorer = get_scorer(scoring)
    if not hasattr(scorer, "_accept_sample_weight"):
        return WEIGHT in signature(scorer).parameters or _takes_anything(scorer)
    request = scorer.get_metadata_routing().score.requests.get(WEIGHT)
    if request is None or not is_routing():
        # GridSearchCV asks the same way: nothing public says what a scorer's metric takes.
        return scorer._accept_sample_weight()  # noqa: SLF001
    return request is True


def _takes_anything(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in signature(function).parameters.values())


def _params_of(routed: Any, name: str, method: str) -> dict[str, Any]:
    return dict(routed[name][method]) if name in routed else {}
