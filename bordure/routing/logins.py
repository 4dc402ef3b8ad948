"""The names and matches by which bordure's logins differ from a bare ExternalAuth filter."""

from ..kube.objects import Json, Manifest

TWIN_SUFFIX = "-bordure"
"""A login asks a twin of its auth Service, which selects the same pods and outlives it.

Cilium drops a filter whose Service is missing. Connections from before that then fail on every host of the Gateway, and
those made meanwhile go past the login once the Service is back.
"""
LABEL = "bordure/login"
"""Marks the twins, and the routes and grants that keep a filter in Envoy."""
CHECK_PREFIX = "/.bordure/login"
"""Goes before the request's path in the question. oauth2-proxy answers 200 to anyone for /ping and the like."""
OWN_PATHS = ("/ping", "/ready", "/healthz", "/robots.txt")
"""Those that an auth Service is likely to answer by itself, and that a gate therefore tries."""
NO_HEADER = "x-bordure-none"
"""An empty list would pass on every header of an auth Service's answer, its length included."""
ANY_PATH = "/.*"
ANY_VALUE = ".*"


def is_holder(route: Manifest) -> bool:
    """Whether the route only holds a filter. Anyone can copy the label, but such a route reaches no backend."""
    return LABEL in route.labels and not any(rule.get("backendRefs") for rule in route.spec.get("rules") or ())


def bringing(match: Json, header: str) -> Json:
    """Return the match for those of its requests that bring this header. It outranks the match itself."""
    brought = {"type": "RegularExpression", "name": header, "value": ANY_VALUE}
    return match | {"headers": [*(match.get("headers") or ()), brought]}


def is_beneath(path: str, pages: str) -> bool:
    return f"{path}/".startswith(f"{pages}/")
