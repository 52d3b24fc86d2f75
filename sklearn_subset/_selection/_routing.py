"""Sending `groups` and sample weights to the splitter and the scorer."""

from collections.abc import Mapping
from inspect import signature
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


class Routed(NamedTuple):
    split: dict[str, Any]
    score: dict[str, Any]


def add_routes(router: MetadataRouter, cv: Any, scoring: Any) -> MetadataRouter:
    if hasattr(cv, "split") and not isinstance(cv, str):
        router.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if hasattr(scoring, "get_metadata_routing"):
        router.add(scorer=scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    return router


def route(cv: Any, scoring: Any, sample_weight: Any, params: Mapping[str, Any]) -> Routed:
    """Share out a fit's parameters. Scores are weighted unless the scorer declines."""
    params = {name: value for name, value in params.items() if value is not None}
    is_routing = get_config()["enable_metadata_routing"]
    is_weighted = sample_weight is not None and _takes_weights(scoring, is_routing)
    weights = {"sample_weight": sample_weight} if is_weighted else {}
    if not is_routing:
        if unknown := params.keys() - {"groups"}:
            raise TypeError(
                f"fit got the unexpected arguments {sorted(unknown)}. Only groups can be passed "
                "without metadata routing."
            )
        return Routed(params, weights)
    router = add_routes(MetadataRouter(owner="cross-validation"), cv, scoring)
    routed = process_routing(router, "fit", **params) if params else {}
    return Routed(
        _params_of(routed, "splitter", "split"), weights | _params_of(routed, "scorer", "score")
    )


def _takes_weights(scoring: Any, is_routing: bool) -> bool:
    if not callable(scoring):
        return True
    if is_routing and hasattr(scoring, "get_metadata_routing"):
        return scoring.get_metadata_routing().score.requests.get("sample_weight") in (None, True)
    parameters = signature(scoring).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _params_of(routed: Any, name: str, method: str) -> dict[str, Any]:
    return dict(routed[name][method]) if name in routed else {}
