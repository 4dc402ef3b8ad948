"""The names and matches by which bordure's logins differ from a bare ExternalAuth filter."""

from ..kube.objects import Json, Manifest

TWIN_SUFFIX = "-bordure"
"""The suffix of the twin of an auth Service. A login asks the twin, which selects the same pods and outlives it.

Cilium drops a filter whose Service is missing. Connections from before that then fail on every host of the Gateway, and
those made meanwhile go past the login once the Service is back.
"""
LABEL = "bordure/login"
"""The label of the twins, and of the routes and grants that keep a filter in Envoy."""
CHECK_PREFIX = "/.bordure/login"
"""The prefix of the path that the auth Service is asked about. Without one, oauth2-proxy would pass /ping to all."""
OWN_PATHS = ("/ping", "/ready", "/healthz", "/robots.txt")
"""The paths that an auth Service is likely to answer by itself, and that a gate therefore tries."""
NO_HEADER = "x-bordure-none"
"""A dummy header to pass on, since an empty list would pass on all of an auth Service's, its length included."""
ANY_PATH = "/.*"
ANY_VALUE = ".*"


def is_holder(route: Manifest) -> bool:
    """Tell whether the route only holds a login's filter. Anyone can copy the label, so it must have no backend."""
    return LABEL in route.labels and not any(rule.get("backendRefs") for rule in route.spec.get("rules") or ())


def bringing(match: Json, header: str) -> Json:
    """Return the match for those of its requests that bring this header. It outranks the match itself."""
    brought = {"type": "RegularExpression", "name": header, "value": ANY_VALUE}
    return match | {"headers": [*(match.get("headers") or ()), brought]}


def is_beneath(path: str, pages: str) -> bool:
    return f"{path}/".startswith(f"{pages}/")
