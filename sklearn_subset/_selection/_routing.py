"""Sending `groups` and sample weights to the splitter and the scorer."""

from collections.abc import Mapping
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
    """Share out a fit's parameters. Scores are weighted unless a scorer object asks otherwise."""
    params = {name: value for name, value in params.items() if value is not None}
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if not get_config()["enable_metadata_routing"]:
        if unknown := params.keys() - {"groups"}:
            raise TypeError(
                f"fit got the unexpected arguments {sorted(unknown)}. Only groups can be passed "
                "without metadata routing."
            )
        return Routed(params, weights)
    router = add_routes(MetadataRouter(owner="cross-validation"), cv, scoring)
    if not hasattr(scoring, "get_metadata_routing"):
        routed = process_routing(router, "fit", **params) if params else {}
        return Routed(_params_of(routed, "splitter", "split"), weights)
    requested = router.consumes("fit", weights) or _is_unset(scoring)
    params |= weights if requested else {}
    routed = process_routing(router, "fit", **params) if params else {}
    return Routed(_params_of(routed, "splitter", "split"), _params_of(routed, "scorer", "score"))


def _is_unset(scorer: Any) -> bool:
    return scorer.get_metadata_routing().score.requests.get("sample_weight", False) is None


def _params_of(routed: Any, name: str, method: str) -> dict[str, Any]:
    return dict(routed[name][method]) if name in routed else {}
