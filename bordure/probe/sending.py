"""Sends calls to every address that should serve them, and judges the connection."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from ..cluster.api import Forbidden
from ..cluster.edge import LiveEdge
from ..cluster.waiting import Pending
from ..findings import CannotTell, Code, Finding, Severity
from ..plan import contract
from ..plan.contract import Frontend, Trust
from ..routing.gateways import Gateway
from . import answers, certificates, curl
from .calls import NOBODYS_HOST, Call


@dataclasses.dataclass(frozen=True, eq=False)
class Exchange:
    """One call at one address, with its reply."""

    call: Call
    attempt: answers.Attempt
    reply: curl.Reply
    problem: Finding | None
    """The fault of the connection, the certificate or the protocol, if there was one."""

    @property
    def is_answered(self) -> bool:
        return bool(self.reply.status)

    def __str__(self) -> str:
        return f"{self.call} at {self.attempt.transfer.endpoint}"


class Sender:
    def __init__(self, edge: LiveEdge, run: curl.Runner = curl.run_here) -> None:
        self._edge = edge
        self._run = run
        self._frontends: dict[str, Frontend | None] = {}
        self.obstacles: dict[str, Sequence[Finding]] = {}
        """The reasons why a Gateway has no address, by the Gateway's key."""

    def frontend(self, gateway: Gateway) -> Frontend | None:
        key = gateway.manifest.key
        if key not in self._frontends:
            self._frontends[key] = None
            try:
                self._frontends[key] = self._edge.frontend(gateway)
            except Pending as pending:
                self.obstacles[key] = pending.findings
            except Forbidden:
                reason = "these credentials may not read its addresses; give --team or --address"
                self._edge.snapshot.skip(f"requests to {gateway.manifest}", reason)
        return self._frontends[key]

    def send(self, calls: Sequence[Call]) -> list[Exchange]:
        """Send the calls. One whose certificate fails is sent again unverified, to see that and the routing."""
        attempts: list[tuple[Call, answers.Attempt]] = []
        for call in calls:
            attempts += ((call, attempt) for attempt in self._attempts(call))
        replies = self.transfer([attempt.transfer for _, attempt in attempts])
        refused = [index for index, reply in enumerate(replies) if reply.exit_code == curl.NOT_VERIFIED]
        unverified = [dataclasses.replace(attempts[index][1].transfer, verify=False) for index in refused]
        second = dict(zip(refused, self.transfer(unverified), strict=True))
        exchanges = []
        for index, ((call, attempt), reply) in enumerate(zip(attempts, replies, strict=True)):
            answer = second.get(index, reply)
            exchanges.append(Exchange(call, attempt, answer, self._problem(call, attempt, reply, answer)))
        return exchanges

    def transfer(self, requests: Sequence[curl.Transfer]) -> list[curl.Reply]:
        try:
            return curl.send(requests, self._run)
        except Pending as no_pod:
            raise CannotTell(*no_pod.findings) from None

    def _attempts(self, call: Call) -> list[answers.Attempt]:
        frontend, request, listener = self.frontend(call.gateway), call.request, call.listener
        if frontend is None:
            return []
        is_terminated = request.scheme == "https" and not listener.is_passthrough and listener.protocol != "TCP"
        unterminated: Literal["TLS", "HTTP"] = "TLS" if request.scheme == "https" else "HTTP"
        trust = None
        if is_terminated:
            trust = self._edge.promised_trust(listener) or Trust(pem=self._edge.secret_text(listener, "ca.crt"))
        promise = self._edge.promise(listener)
        served = contract.TeamListener(
            name=listener.name,
            host=listener.hostname,
            protocol="TCP" if listener.protocol == "TCP" else "HTTPS" if is_terminated else unterminated,
            port=request.port,
            gateway=frontend.name,
            namespace=frontend.namespace,
            trust=promise.trust if promise else None,
        )
        controller = frontend.controller if frontend.proxy else call.gateway.controller
        made = answers.attempts(frontend, served, trust, request)
        return [dataclasses.replace(attempt, controller=controller) for attempt in made]

    def _problem(self, call: Call, attempt: answers.Attempt, reply: curl.Reply, answer: curl.Reply) -> Finding | None:
        """Judge the connection. What no stack or contract promised, such as HTTP/2 or a known CA, only warns."""
        problem = answers.transport_problem(attempt, reply)
        needs_http2 = self._edge.promise(call.listener) or call.request.is_grpc
        if problem and problem.code == Code.NO_HTTP2 and not needs_http2:
            return dataclasses.replace(problem, severity=Severity.WARNING)
        if not problem or reply.exit_code != curl.NOT_VERIFIED:
            return problem
        host = None if call.request.host == NOBODYS_HOST else call.request.host
        if answer.certificate and (flaw := certificates.flaw(answer.certificate, host)):
            return attempt.finding(flaw.code, f"its certificate {flaw.what}", "Fix or renew the host's TLS Secret.")
        if host is None:
            self._edge.snapshot.skip(f"the certificate of {call.listener}", "it has no hostname; name one in a URL")
            return None
        if self._edge.promised_trust(call.listener):
            fix = "Renew the host's certificate from the CA that clients trust."
            return problem if attempt.listener.trust else dataclasses.replace(problem, fix=fix)
        fix = "If a private CA signed it, give --cacert, --stack or --team."
        untrusted = attempt.finding(Code.CERTIFICATE_UNTRUSTED, f"its certificate does not verify: {reply.error}", fix)
        return dataclasses.replace(untrusted, severity=Severity.WARNING)
