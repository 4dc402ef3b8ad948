"""Plans an app's limits, its sticky sessions and its fixed answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ....config.apps import AppConfig, RespondConfig
from ....config.limits import RateLimitConfig
from ....findings import Place
from ....kube.objects import Json, Manifest
from ....plan import clients, metadata
from ....plan.routes import Locate
from ....routing.headers import escaped
from ..installation import BACKEND_POLICY, ROUTE_FILTER
from .gateway import target

STICKY_COOKIE = "bordure-sticky"


def traffic_policies(
    name: str, app: AppConfig, routes: Sequence[Manifest], place: Place, labels: dict[str, str]
) -> Iterator[Manifest]:
    """Yield a policy for the app's routes in each namespace. It spares helper routes, which users never reach."""
    cookie = {"name": STICKY_COOKIE, "ttl": "0s", "attributes": {"Path": "/", "SameSite": "Lax"}}
    settings = metadata.without_empty(
        rateLimit=app.rate_limit and {"local": {"rules": list(_rate_rules(app.rate_limit))}},
        requestBuffer=metadata.without_empty(limit=app.max_body_size),
        loadBalancer={"type": "ConsistentHash", "consistentHash": {"type": "Cookie", "cookie": cookie}}
        if app.sticky
        else None,
    )
    for namespace in dict.fromkeys(route.namespace for route in routes) if settings else ():
        named = (route for route in routes if route.namespace == namespace)
        targets = [target(route.kind, route.name + end) for route in named for end in ("", metadata.COPY_SUFFIX)]
        spec = {"targetRefs": targets, "mergeType": "StrategicMerge", **settings}
        yield metadata.make(*BACKEND_POLICY, f"{namespace}/{name}", place, labels, spec=spec)


def _rate_rules(config: RateLimitConfig) -> Iterator[Json]:
    limit = {"limit": {"requests": config.requests, "unit": config.per.title()}}
    if config.by == "all":
        yield limit
        return
    for everyone in ("0.0.0.0/0", "::/0"):
        yield limit | {"clientSelectors": [{"sourceCIDR": {"type": "Distinct", "value": everyone}}]}


def responses(
    key: str, app: AppConfig, folder: Path, locate: Locate, labels: dict[str, str]
) -> dict[RespondConfig, Manifest]:
    """Return the filter of each `respond`. It is named after its content, so it changes with the route's revision."""
    made = {}
    for index, config in ((index, rule.respond) for index, rule in enumerate(app.rules) if rule.respond):
        place = locate("rules", index, "respond")
        text = clients.read_text(folder, config.body_file, place) if config.body_file else config.body
        body = {"type": "Inline", "inline": escaped(text)} if text else None
        spec = {
            "directResponse": metadata.without_empty(
                statusCode=config.status, contentType=config.content_type, body=body
            )
        }
        made[config] = metadata.make(*ROUTE_FILTER, f"{key}.{metadata.digest(spec)}", place, labels, spec=spec)
    return made


def extension(made: Manifest) -> Json:
    return {"type": "ExtensionRef", "extensionRef": {"group": made.group, "kind": made.kind, "name": made.name}}
