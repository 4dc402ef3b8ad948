"""Judges a reply: whether the edge is there and is ours, and whether the route did what it should."""

import dataclasses
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import urljoin, urlsplit

from ..controllers.cilium.policies import BOTH_HOPS
from ..controllers.traits import Controller
from ..findings import Code, Finding, error
from ..plan.contract import Frontend, TeamListener, Trust
from ..routing import Request, gate_rule
from ..routing.requests import same_url
from ..rules.expectations import leads_to
from . import curl

UPSTREAM_HEADER = "x-envoy-upstream-service-time"
"""The header that Envoy adds to a backend's answer, and never to an answer of its own."""
STALE_FIX = "The proxy serves other routes than these. `bordure audit` shows drift, and `bordure doctor` a stall."
_EMPTY_GRPC_MESSAGE = bytes(5)
_PROXY_STATUSES = (401, 403, 404, 500, 502, 503, 504)
_GRPC_UNAVAILABLE = "14"
_GRPC_REFUSALS = ("7", "16")
_DENIED = "RBAC: access denied"


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One request to one address."""

    listener: TeamListener
    request: Request
    transfer: curl.Transfer
    controller: Controller

    def __str__(self) -> str:
        return f"{self.listener.url(self.request.host)} at {self.transfer.endpoint}"

    def finding(self, code: Code, what: str, fix: str) -> Finding:
        return error(code, f"{self}: {what}", fix, subject=self.listener.host)


class Expected(NamedTuple):
    """What a reply must show. With nothing set, any reply will do."""

    answerer: Literal["backend", "proxy"] | None = None
    status: int | None = None
    location: str | None = None
    revision: str | None = None
    behind_auth: bool = False
    """True if the authorisation service may answer in the backend's place."""
    asserted: bool = False
    """True if the status and the location come from an `expect`."""
    target: str | None = None
    """The path that messages show for the request, in place of a helper route's path."""
    is_anonymous: bool = False
    """True if the request has no credentials, so that the authorisation service must refuse it."""
    is_listed: bool = False
    """True if an allow-list may keep this machine out."""
    headers: tuple[tuple[str, str | None], ...] = ()
    """The header values that the answer must have, with None for a header that it must not have."""


class Mismatch(NamedTuple):
    code: Code
    what: str
    fix: str


def attempts(frontend: Frontend, listener: TeamListener, trust: Trust | None, request: Request) -> Iterator[Attempt]:
    """Yield an attempt of the request for each address of a resolved frontend."""
    # No server has the gate's own methods, so it answers them without reading a message.
    message = b"" if request.path.startswith(f"/{gate_rule.GRPC_SERVICE}/") else _EMPTY_GRPC_MESSAGE
    for address in frontend.addresses:
        transfer = curl.Transfer(
            url=request.url,
            address=address,
            port=frontend.ports.get(request.port, request.port),
            method=request.method,
            headers=dict(request.headers) | ({"te": "trailers"} if request.is_grpc else {}),
            body=message if request.is_grpc else None,
            roots=trust.pem if trust else None,
            verify=trust is not None and trust.can_verify,
            # What lies behind a passthrough host need not speak HTTP, and may never answer.
            seconds={"TLS": 4, "TCP": 2}.get(listener.protocol, 10),
        )
        yield Attempt(listener, request, transfer, frontend.controller)


def transport_problem(attempt: Attempt, reply: curl.Reply) -> Finding | None:
    """Return why the request got no answer over a verified HTTP/2 connection, or None if it did."""
    if attempt.listener.protocol == "TLS" and reply.shook_hands:
        return None
    if attempt.listener.protocol == "TCP":
        fix = "Get a pod of its Service ready, listening on the Service's targetPort. The address must be announced."
        return None if reply.is_connected else attempt.finding(Code.NOTHING_LISTENING, "no connection comes about", fix)
    if not reply.status:
        return _failure(attempt, reply)
    if attempt.listener.protocol != "HTTPS":
        return None
    if not attempt.transfer.verify and (reason := _staging_problem(attempt.request.host, reply.certificate)):
        return _wrong_certificate(attempt, reason)
    if reply.http_version != "2" and (attempt.request.is_grpc or not attempt.controller.avoids_shared_http2):
        fix = "Set the Helm value gatewayAPI.enableAlpn to true, and use a curl that has HTTP/2."
        if attempt.controller.avoids_shared_http2:
            fix = "Give the host a certificate of its own, and keep it from beneath a wildcard on its port."
        return attempt.finding(Code.NO_HTTP2, f"it answers over HTTP/{reply.http_version}, not HTTP/2", fix)
    return None


def mismatch(attempt: Attempt, reply: curl.Reply, expected: Expected) -> Mismatch | None:
    """Return how a received answer differs from the expected one, or None if it does not."""
    if attempt.listener.protocol == "TCP" or (expected.is_listed and is_turned_away(reply)):
        return None
    if expected.behind_auth and (expected.is_anonymous or _is_refusal(reply)):
        return _refusal_problem(expected, reply) or _unmet(attempt, reply, expected)
    return (
        _routing_mismatch(attempt, reply, expected)
        or _unmet(attempt, reply, expected)
        or _header_mismatch(reply, expected)
    )


def is_turned_away(reply: curl.Reply) -> bool:
    """Tell whether the proxy refuses a client that is not on an allow-list: with its own 404, or by a policy."""
    is_denied = _DENIED in (reply.body.decode(errors="replace"), reply.headers.get("grpc-message"))
    return (reply.status == 404 or is_denied) and UPSTREAM_HEADER not in reply.headers


def is_kept_off_helper(reply: curl.Reply, expected: Expected) -> bool:
    """Tell whether a helper's allow-list has kept this machine out, so that the live, more open rules have answered."""
    is_for_helper = expected.is_listed and expected.revision and expected.target
    return bool(is_for_helper) and served_revision(reply) is None and reply.status < 500


def was_passed_on(reply: curl.Reply, expected: Expected) -> bool:
    """Tell whether Envoy sent the request to a backend, or tried to. A login's refusal can look like a backend's."""
    if (expected.behind_auth and _is_refusal(reply)) or is_kept_off_helper(reply, expected):
        return False
    return UPSTREAM_HEADER in reply.headers or reply.status in (502, 503, 504)


def _is_refusal(reply: curl.Reply) -> bool:
    is_for_call = reply.headers.get("grpc-status") in _GRPC_REFUSALS
    return is_for_call or reply.status in (302, 303, 307, 401, 403)


def _refusal_problem(expected: Expected, reply: curl.Reply) -> Mismatch | None:
    """Return what is wrong with a login's refusal. A bare 403 is Envoy's own, for an unreachable auth Service."""
    if reply.status >= 500 or (reply.status == 403 and not reply.body and UPSTREAM_HEADER not in reply.headers):
        what = f"it gets {reply.status}, as when the auth Service does not answer, so nobody could log in"
        fix = "Get a pod of that Service ready on its port, and share it with the team."
        return Mismatch(Code.AUTH_UNREACHABLE, what, fix)
    if expected.is_anonymous and not _is_refusal(reply):
        what = f"a request with no credentials gets {reply.status}, and is not sent to log in"
        return Mismatch(Code.NOT_REFUSED, what, "The auth Service must answer it with a redirect, 401 or 403.")
    return None


def _header_mismatch(reply: curl.Reply, expected: Expected) -> Mismatch | None:
    for name, value in expected.headers:
        found = reply.headers.get(name)
        if (found is not None) if value is None else value.encode().decode("latin-1") not in (found or ""):
            what = f"the answer's {name} is {found!r}, and should be {value!r}"
            return Mismatch(Code.UNEXPECTED_ANSWER, what, STALE_FIX)
    return None


def _routing_mismatch(attempt: Attempt, reply: curl.Reply, expected: Expected) -> Mismatch | None:
    if expected.revision and (served := served_revision(reply)) != expected.revision:
        what = f"the proxy serves revision {served}" if served else "the proxy does not serve it"
        fix = "Envoy keeps its old routes when it refuses new ones: see its log, and `bordure check`."
        return Mismatch(Code.STALE_CONFIGURATION, f"the route is at revision {expected.revision}, and {what}", fix)
    if expected.answerer == "proxy":
        # The proxy's own answers to gRPC all have the status 200.
        is_right = UPSTREAM_HEADER not in reply.headers and (attempt.request.is_grpc or reply.status == expected.status)
        location = urljoin(attempt.request.url, reply.headers.get("location", ""))  # Traefik leaves the scheme out.
        if is_right and (not expected.location or same_url(location, expected.location)):
            return None
        return Mismatch(Code.UNEXPECTED_ANSWER, summary(reply), STALE_FIX)
    if expected.answerer == "backend" and attempt.listener.protocol != "TLS" and not is_from_backend(attempt, reply):
        return _answered_by_proxy(expected.target or attempt.request.target, reply)
    return None


def _unmet(attempt: Attempt, reply: curl.Reply, expected: Expected) -> Mismatch | None:
    if expected.answerer == "proxy":
        return None
    target = expected.target or attempt.request.target
    location = reply.headers.get("location")
    if expected.status and reply.status != expected.status:
        what = f"{target} gets {reply.status}, and should get {expected.status}"
    elif expected.location and not leads_to(location, expected.location):
        what = f"{target} leads to {location or 'no other place'}, and should lead to {expected.location}"
    else:
        return None
    if expected.asserted:
        return Mismatch(Code.EXPECTATION_FAILED, what, "Change the routes, the application or the assertion.")
    return Mismatch(Code.UNEXPECTED_STATUS, what, "Fix the application, or the app's probe.")


def summary(reply: curl.Reply) -> str:
    if not reply.status:
        return f"it gets no answer ({reply.error})"
    location = reply.headers.get("location")
    return f"it gets {reply.status}" + (f" to {location}" if location else "")


def is_from_backend(attempt: Attempt, reply: curl.Reply) -> bool:
    if UPSTREAM_HEADER in reply.headers:
        return True
    if attempt.controller.signs_answers:  # A route may have removed the header.
        is_usual = reply.status not in _PROXY_STATUSES and not 300 <= reply.status < 400
        return is_usual and "grpc-status" not in reply.headers
    # Another controller does not mark its answers. Its 404 is ruled out once it serves the route's revision.
    return reply.status not in (500, 502, 503, 504) and reply.headers.get("grpc-status") != _GRPC_UNAVAILABLE


def _answered_by_proxy(target: str, reply: curl.Reply) -> Mismatch:
    what = f"the proxy itself answers {target} with {reply.headers.get('grpc-message') or reply.status}"
    if reply.status == 403:
        fix = f"A network policy may deny it. {BOTH_HOPS}"
        return Mismatch(Code.DENIED_BY_POLICY, what, fix)
    if reply.status == 504:
        return Mismatch(Code.BACKEND_TIMEOUT, what, "See why the backend is slow, or raise the rule's timeout.")
    if reply.status in (502, 503) or reply.headers.get("grpc-status") == _GRPC_UNAVAILABLE:
        fix = "Get a pod of its Service ready on that port. An app that runs nothing yet can set probe: false."
        if reply.body.startswith(b"upstream connect error"):
            what += f" ({reply.body[:200].decode(errors='replace')})"
            fix = (
                "Envoy has a ready pod and cannot connect to it: check the Service's targetPort. If only pods on "
                "Envoy's own node fail, see cilium/cilium#47591 and #48045."
            )
        return Mismatch(Code.NO_READY_BACKEND, what, fix)
    return Mismatch(Code.UNEXPECTED_ANSWER, what, STALE_FIX)


def served_revision(reply: curl.Reply) -> str | None:
    if stamp := reply.headers.get(gate_rule.REVISION_HEADER):
        return stamp
    path = urlsplit(reply.headers.get("location", "")).path
    return path[1:] if reply.status == 302 and gate_rule.is_revision(path[1:]) else None


def _failure(attempt: Attempt, reply: curl.Reply) -> Finding:
    elsewhere = "If this machine cannot reach the edge, set gate.from to cluster."
    if reply.from_pod:
        elsewhere = "The request came from a pod, so a network policy may be in its way."
    if reply.exit_code == curl.NOT_VERIFIED:
        return _wrong_certificate(attempt, reply.error)
    if reply.shook_hands:
        return attempt.finding(Code.NO_ANSWER, "TLS works, and no answer comes in time", "See why the backend hangs.")
    if reply.exit_code == curl.CANNOT_CONNECT:
        fix = f"Envoy must run there and be able to bind the port, and the address must be announced. {elsewhere}"
        return attempt.finding(Code.NOTHING_LISTENING, "nothing listens, or the address is not reachable", fix)
    if reply.exit_code in (curl.TIMED_OUT, curl.CANNOT_RESOLVE):
        what = "the connection times out" if reply.exit_code == curl.TIMED_OUT else "the address does not resolve"
        fix = f"Check firewalls, and that nothing else holds the port. {elsewhere}"
        return attempt.finding(Code.NO_ANSWER, what, fix)
    if attempt.listener.protocol == "TLS":
        fix = "Get a pod of its Service ready, speaking TLS. One that demands a client certificate needs probe: false."
        return attempt.finding(Code.NO_READY_BACKEND, "no backend completes the TLS handshake", fix)
    if reply.exit_code == curl.HANDSHAKE_FAILED:
        what = "the TLS handshake fails, as it does for a host whose certificate Envoy does not have"
        return attempt.finding(Code.HANDSHAKE_FAILED, what, "Get the host's Certificate ready.")
    return attempt.finding(Code.NO_ANSWER, reply.error, "Check that nothing else holds the port.")


def _wrong_certificate(attempt: Attempt, reason: str) -> Finding:
    fix = f"Fix the host's TLS Secret, or give {attempt.listener.trust} the caBundle that it chains to."
    return attempt.finding(Code.WRONG_CERTIFICATE, f"the certificate is wrong: {reason}", fix)


def _staging_problem(host: str, pem: str | None) -> str | None:
    from . import certificates  # Slow to import, and only this case needs it.

    if pem is None:
        return "this curl cannot show it; that takes 7.88 or later"
    if flaw := certificates.flaw(pem, host):
        return f"it {flaw.what}"
    if certificates.is_from_staging(pem):
        return None
    return f"it comes from {certificates.issuer(pem)}, not from Let's Encrypt's staging"
