"""What a reply shows: that the edge is there and is ours, and that the route did what it should."""

import dataclasses
import urllib.parse
from collections.abc import Iterator

from .. import hostnames
from ..contract import Listener, Reach, Trust
from ..findings import Finding, error
from ..plan import marker
from ..steps import Probe
from . import curl

UPSTREAM_HEADER = "x-envoy-upstream-service-time"
"""Envoy adds it to what a backend answered, and never to an answer of its own."""
EMPTY_GRPC_MESSAGE = bytes(5)

_PROXY_STATUSES = (403, 404, 500, 502, 503, 504)
_GRPC_UNAVAILABLE = "14"


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One request to one address."""

    listener: Listener
    host: str
    request: curl.Request
    trust: Trust | None
    by_envoy: bool

    def __str__(self) -> str:
        return f"{self.listener.url(self.host)} at {self.request.endpoint}"

    def finding(self, code: str, what: str, fix: str) -> Finding:
        return error(code, f"{self}: {what}", fix, object=self.listener.host)


def attempts(reach: Reach, listener: Listener, host: str, probe: Probe) -> Iterator[Attempt]:
    """The probe, for every address that should serve the listener. `reach` must be settled."""
    entrance, host = reach.entrances[listener.gateway], hostnames.sample(host)
    trust = reach.trust[listener.trust] if listener.trust else None
    is_grpc = probe.shows == "grpc"
    for address in entrance.addresses:
        request = curl.Request(
            url=listener.url(host) + probe.path,
            address=address,
            port=entrance.ports.get(listener.port, listener.port),
            method=probe.method,
            headers=probe.headers | ({"content-type": "application/grpc", "te": "trailers"} if is_grpc else {}),
            body=EMPTY_GRPC_MESSAGE if is_grpc else None,
            roots=trust.pem if trust else None,
            verify=trust is not None and trust.can_verify,
            # What lies behind a passthrough host need not speak HTTP, and may never answer.
            seconds=4 if listener.protocol == "TLS" else 10,
        )
        yield Attempt(listener, host, request, trust, entrance.via != "controller")


def transport_problem(attempt: Attempt, reply: curl.Reply) -> Finding | None:
    """Why the request did not get an answer over a verified HTTP/2 connection, if it did not."""
    if attempt.listener.protocol == "TLS" and reply.shook_hands:
        return None
    if not reply.status:
        return _failure(attempt, reply)
    if attempt.listener.protocol != "HTTPS":
        return None
    if not attempt.request.verify and (reason := _staging_problem(attempt.host, reply.certificate)):
        return _wrong_certificate(attempt, reason)
    if reply.http_version != "2":
        fix = "Set the Helm value gatewayAPI.enableAlpn to true, and use a curl that has HTTP/2."
        return attempt.finding("no-http2", f"it answers over HTTP/{reply.http_version}, not HTTP/2", fix)
    return None


def probe_problem(attempt: Attempt, probe: Probe, reply: curl.Reply, route: str) -> Finding | None:
    """Why an answer is not the one that the probe must get, if it is not."""
    if probe.revision and (served := _served_revision(probe, reply)) != probe.revision:
        what = f"the proxy serves revision {served}" if served else "the proxy does not serve it"
        fix = "Envoy keeps its old routes when it refuses new ones: see its log, and `bordure check`."
        return attempt.finding("stale-configuration", f"{route} is at revision {probe.revision}, and {what}", fix)
    if probe.shows in ("backend", "grpc") and not is_from_backend(attempt, reply):
        what = f"the proxy itself answers {probe.path} with {reply.headers.get('grpc-message') or reply.status}"
        if reply.status == 403:
            fix = "A network policy may deny the Gateway: admit it with fromEntities: [ingress]."
            return attempt.finding("denied-by-policy", what, fix)
        fix = "Get a pod of its Service ready on that port. An app that runs nothing yet can set probe: false."
        return attempt.finding("no-ready-backend", f"no backend of {route} answers; {what}", fix)
    if probe.status and reply.status != probe.status:
        what = f"{probe.path} gets {reply.status}, and {route} should give {probe.status}"
        return attempt.finding("unexpected-status", what, "Mend the application, or the app's probe.")
    return None


def is_from_backend(attempt: Attempt, reply: curl.Reply) -> bool:
    if UPSTREAM_HEADER in reply.headers:
        return True
    if reply.headers.get("grpc-status") == _GRPC_UNAVAILABLE:
        return False
    if attempt.by_envoy:  # A route may have removed the header.
        return reply.status not in _PROXY_STATUSES and not 300 <= reply.status < 400
    # Another controller does not say. Its 404 is ruled out once it serves the route's revision.
    return reply.status not in (500, 502, 503, 504)


def _served_revision(probe: Probe, reply: curl.Reply) -> str | None:
    if probe.shows == "grpc":
        return reply.headers.get(marker.REVISION_HEADER)
    path = urllib.parse.urlsplit(reply.headers.get("location", "")).path
    return path[1:] if reply.status == 302 and marker.is_revision(path[1:]) else None


def _failure(attempt: Attempt, reply: curl.Reply) -> Finding:
    elsewhere = "If this machine cannot reach the edge, set gate.from to cluster."
    if reply.exit_code == curl.NOT_VERIFIED:
        return _wrong_certificate(attempt, reply.error)
    if reply.shook_hands:
        return attempt.finding("no-answer", "TLS works, and no answer comes in time", "See why the backend hangs.")
    if reply.exit_code == curl.CANNOT_CONNECT:
        fix = f"Envoy must run there and be able to bind the port, and the address must be announced. {elsewhere}"
        return attempt.finding("nothing-listening", "nothing listens, or the address is not reachable", fix)
    if reply.exit_code in (curl.TIMED_OUT, curl.CANNOT_RESOLVE):
        what = "the connection times out" if reply.exit_code == curl.TIMED_OUT else "the address does not resolve"
        return attempt.finding("no-answer", what, f"Check firewalls, and that nothing else holds the port. {elsewhere}")
    if attempt.listener.protocol == "TLS":
        fix = "Get a pod of its Service ready, speaking TLS. One that demands a client certificate needs probe: false."
        return attempt.finding("no-ready-backend", "no backend completes the TLS handshake", fix)
    if reply.exit_code == curl.HANDSHAKE_FAILED:
        what = "the TLS handshake fails, as it does for a host whose certificate Envoy does not have"
        return attempt.finding("handshake-failed", what, "Get the host's Certificate ready.")
    return attempt.finding("no-answer", reply.error, "Check that nothing else holds the port.")


def _wrong_certificate(attempt: Attempt, reason: str) -> Finding:
    fix = f"Mend the host's TLS Secret, or give {attempt.listener.trust} the caBundle that it chains to."
    return attempt.finding("wrong-certificate", f"the certificate is wrong: {reason}", fix)


def _staging_problem(host: str, pem: str | None) -> str | None:
    from . import leaf  # Slow to import, and only this case needs it.

    if pem is None:
        return "this curl cannot show it; that takes 7.88 or later"
    if flaw := leaf.flaw(pem, host):
        return f"it {flaw.what}"
    issuer = leaf.issuer(pem)
    return None if "(STAGING)" in issuer else f"it comes from {issuer}, not from Let's Encrypt's staging"
