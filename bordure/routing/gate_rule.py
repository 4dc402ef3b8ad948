"""The rule by which a route shows which revision Envoy serves.

It matches only requests that carry the gate's header, and goes live in the same route table as the rest of
the route, so its answer dates the whole route.
"""

import re

from ..kube.objects import Json

HEADER = "x-bordure-gate"
HEADER_VALUE = "revision"
REVISION_HEADER = "x-bordure-revision"
RESERVED = "reserved"
"""The text that stands for the revision in the platform's own route for a host."""
GRPC_SERVICE = "bordure.Gate"

_HEADER_MATCH = {"type": "Exact", "name": HEADER, "value": HEADER_VALUE}


def revision_of(rule: Json) -> str | None:
    """Return a gate rule's revision, or None for any other rule, even one that matches on the gate's header."""
    match rule:
        case {
            "matches": [{"path": {"value": str(path)}}],
            "filters": [{"requestRedirect": {"path": {"replaceFullPath": str(target)}}}],
        }:
            revision = target.removeprefix("/")
            expected = http_rule(path.removeprefix(http_path("")), revision)
        case {
            "matches": [{"path": {"value": str(path)}}],
            "filters": [{"responseHeaderModifier": {"set": [{"value": str(revision)}]}}],
            "backendRefs": [backend],
        }:
            expected = stamped_rule(path.removeprefix(http_path("")), revision, [backend])
        case {
            "matches": [{"method": {"method": str(method)}}],
            "filters": [{"responseHeaderModifier": {"set": [{"value": str(revision)}]}}],
            "backendRefs": [backend],
        }:
            expected = grpc_rule(method, revision, [backend])
        case _:
            return None
    return revision if rule == expected else None


def is_revision(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{12}", text) is not None


def http_path(route_key: str) -> str:
    return f"/.well-known/bordure/{route_key}"


def http_rule(route_key: str, revision: str) -> Json:
    """Return the gate's rule for an HTTPRoute. It redirects to `/REVISION`, which needs no backend."""
    redirect = {"statusCode": 302, "path": {"type": "ReplaceFullPath", "replaceFullPath": f"/{revision}"}}
    return {
        "matches": [{"path": {"type": "Exact", "value": http_path(route_key)}, "headers": [_HEADER_MATCH]}],
        "filters": [{"type": "RequestRedirect", "requestRedirect": redirect}],
    }


def stamped_rule(route_key: str, revision: str, backend_refs: list[Json]) -> Json:
    """Return the gate's rule where a policy may refuse the gate. Envoy stamps a refusal if the rule has a backend."""
    return http_rule(route_key, revision) | {"filters": [stamp(revision)], "backendRefs": backend_refs}


def grpc_rule(method: str, revision: str, backend_refs: list[Json]) -> Json:
    """Return the gate's rule for a GRPCRoute, which cannot redirect: it marks the answer to an unknown method."""
    return {
        "matches": [
            {"method": {"type": "Exact", "service": GRPC_SERVICE, "method": method}, "headers": [_HEADER_MATCH]}
        ],
        "filters": [stamp(revision)],
        "backendRefs": backend_refs,
    }


def stamp(revision: str) -> Json:
    """Return the filter that marks an answer with the revision."""
    header = {"name": REVISION_HEADER, "value": revision}
    return {"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [header]}}
