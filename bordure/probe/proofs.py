"""Sends a gate's requests to every address, once, and returns what is wrong with the replies."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from ..cluster.tally import Tally, taking
from ..controllers.envoy_gateway.plan.access import key_of
from ..controllers.envoy_gateway.policies import OUTSIDER_HEADER
from ..findings import Code, Finding, error
from ..kube import hostnames
from ..plan.contract import ClientSettings, TeamListener, secure_ports
from ..plan.steps import Probe, ProveGateway
from ..routing import Explanation, Request, allow_lists, gate_rule
from . import answers, curl, failures
from .answers import Attempt, Expected
from .checks import Check, any_answer
from .failures import Standard

_Judge = Callable[[Attempt, curl.Reply], Finding | None]
_GONE_FIX = "Envoy keeps its old configuration when it refuses a new one: run `bordure doctor`, then this again."


class Round(NamedTuple):
    findings: list[Finding]
    uneven: list[Finding]
    """The findings of repeated requests that passed at least once."""
    tallies: Mapping[Check, Tally] = MappingProxyType({})
    """How many of each check's requests went to a backend, and how many of those failed."""


def of_gateway(step: ProveGateway, client: ClientSettings, run: curl.Runner) -> list[Finding]:
    judges = dict(_gateway_checks(step, client))
    sent = exchanges(list(judges), client, run)
    return list(filter(None, (judges[check](attempt, replies[0]) for check, attempt, replies in sent)))


def of_checks(
    checks: Sequence[Check],
    client: ClientSettings,
    run: curl.Runner,
    standard: Standard | None = None,
    samples: int = 0,
) -> Round:
    """Send the checks and judge the replies. With `samples`, repeat them until each backend has had that many."""
    tallies: dict[Check, Tally] = collections.defaultdict(Tally)
    result, firsts, standard = Round([], [], tallies), [], standard or Standard()
    said = set()
    for check, attempt, replies in exchanges(checks, client, run, samples):
        may_throttle = standard.may_throttle or (check.demands.rate_limit and not check.is_revision)
        counted = [reply for reply in replies if not (reply.status == 429 and may_throttle)]
        problems = [_problem(check, attempt, reply, standard) for reply in counted]
        found = list(dict.fromkeys(filter(None, problems)))
        for finding in found:
            # A made-up path that fails as the rule's own path does would only repeat it.
            if (kind := (check.about, str(attempt), finding.code)) not in said or not check.is_made_up:
                result.findings.append(finding)
            said.add(kind)
        result.uneven.extend(() if all(problems) else found)
        if is_worth_repeating(check):
            judged = zip(counted, problems, strict=True)
            sent = [(reply, problem) for reply, problem in judged if answers.was_passed_on(reply, check.expected)]
            times = (reply.headers.get(answers.UPSTREAM_HEADER, "") for reply, _ in sent)
            tallies[check] += Tally(len(sent), sum(bool(problem) for _, problem in sent))
            tallies[check] += taking([int(time) for time in times if time.isdecimal()])
        firsts.append((attempt, replies[0], check.predicted))
    result.findings.extend(of_forgeries(firsts, functools.partial(curl.send, run=run)))
    return result


def exchanges(
    checks: Sequence[Check], client: ClientSettings, run: curl.Runner, samples: int = 0
) -> Iterator[tuple[Check, Attempt, list[curl.Reply]]]:
    """Send each check to each address, and return the replies to its repeats."""
    checks = [check for check in checks if not check.costs_users]
    shares, batches = _shares(checks), []
    for check in checks:
        listener = check.listener
        trust = client.trust[listener.trust] if listener.trust else None
        attempts = list(answers.attempts(client.frontends[listener.gateway], listener, trust, check.request))
        for attempt in attempts:
            batches.append((check, attempt, max(check.repeats, math.ceil(samples * shares[check] / len(attempts)))))
    transfers = itertools.chain.from_iterable([attempt.transfer] * count for _, attempt, count in batches)
    replies = iter(curl.send(list(transfers), run))
    return ((check, attempt, list(itertools.islice(replies, count))) for check, attempt, count in batches)


def is_worth_repeating(check: Check) -> bool:
    """Tell whether a backend, and not the proxy or a login, answers the check with an HTTP status."""
    is_http = check.listener.protocol in ("HTTP", "HTTPS")
    return is_http and bool(check.services) and not (check.is_revision or check.expected.is_anonymous)


def _shares(checks: Sequence[Check]) -> dict[Check, float]:
    """Return each check's part of its backend's samples. Made-up paths run little code, so they are a last resort."""
    by_backend = collections.defaultdict(list)
    for check in filter(is_worth_repeating, checks):
        by_backend[check.services].append(check)
    shares = dict.fromkeys(checks, 0.0)
    for group in by_backend.values():
        chosen = [check for check in group if not check.is_made_up] or group
        shares |= dict.fromkeys(chosen, 1 / len(chosen))
    return shares


def of_forgeries(
    seen: Iterable[tuple[Attempt, curl.Reply, Explanation | None]],
    send: Callable[[list[curl.Transfer]], list[curl.Reply]],
) -> Iterator[Finding]:
    """Resend each request that an allow-list refused, claiming a listed address, and report those that get in."""
    claims = [
        (attempt, str(predicted.access.clients[0][-1]))
        for attempt, reply, predicted in seen
        if predicted and predicted.access.clients and answers.is_turned_away(reply)
    ]
    forged = [
        dataclasses.replace(tried.transfer, headers={**tried.transfer.headers, allow_lists.HEADER: ip})
        for tried, ip in claims
    ]
    for (attempt, claim), reply in zip(claims, send(forged), strict=True):
        if reply.status and not answers.is_turned_away(reply):
            what = f"the allow-list turns this machine away, and lets it in once it claims to be {claim}"
            yield attempt.finding(Code.NOT_REFUSED, what, "Cilium must not have gatewayAPI.useRemoteAddress off.")


def of_removals(checks: Sequence[Check], client: ClientSettings, run: curl.Runner) -> list[Finding]:
    """Report each check that still gets its route's revision, or a handshake that is passed through."""
    findings = []
    for check, attempt, (reply, *_) in exchanges(checks, client, run):
        revision = answers.served_revision(reply)
        is_served = revision is not None and check.expected.revision in (None, revision)
        what = f"{check.about} is deleted, and the proxy still serves it"
        if check.expected.revision:
            what = f"the proxy still serves the former revision of {check.about}"
        if reply.shook_hands if attempt.listener.protocol == "TLS" else is_served:
            findings.append(attempt.finding(Code.STALE_CONFIGURATION, what, _GONE_FIX))
    return findings


def of_node_port(urls: Sequence[str], probe: Probe, run: curl.Runner, samples: int = 0) -> Round:
    """Probe a NodePort at each URL. Half the samples go to `/`, which users ask for whatever the probe's path is."""
    transfers = []
    for url in urls:
        request = Request.from_url(url)
        front_page = curl.Transfer(request.url, request.host, request.port, headers=probe.headers)
        probed = dataclasses.replace(front_page, url=request.url[:-1] + probe.path)
        count = max(1, math.ceil(samples / len(urls) / 2))
        transfers += [(probed, probe.status), (front_page, None)] * count
    replies = curl.send([transfer for transfer, _ in transfers], run)
    problems = (
        _node_port_problem(transfer, reply, wanted, probe)
        for (transfer, wanted), reply in zip(transfers, replies, strict=True)
        if not (samples and reply.status == 429)
    )
    return Round(list(dict.fromkeys(filter(None, problems))), [])


def _node_port_problem(transfer: curl.Transfer, reply: curl.Reply, wanted: int | None, probe: Probe) -> Finding | None:
    if not reply.status:
        fix = "Open the port in the nodes' firewall. If this machine cannot reach them, set gate.from to cluster."
        return error(Code.NOTHING_LISTENING, f"{transfer.url}: no answer comes", fix)
    if wanted and reply.status != wanted:
        message = f"{transfer.url} gets {reply.status}, and should get {wanted}"
        return error(Code.UNEXPECTED_STATUS, message, "Fix the application, or the app's probe.")
    if reply.status != probe.status and (failed := failures.server_error(transfer, reply)):
        fix = f"Fix the application: see its log. If this is meant, set probe.status to {reply.status}."
        return error(Code.APPLICATION_ERROR, f"{transfer.url} gets {failed} from the backend", fix)
    return None


def _problem(check: Check, attempt: Attempt, reply: curl.Reply, standard: Standard) -> Finding | None:
    if problem := answers.transport_problem(attempt, reply):
        return problem
    if answers.is_kept_off_helper(reply, check.expected):
        return None
    found = answers.mismatch(attempt, reply, check.expected) or standard.failure(check, attempt, reply)
    return found and attempt.finding(found.code, f"for {check.about}, {found.what}", found.fix)


def _gateway_checks(step: ProveGateway, client: ClientSettings) -> Iterator[tuple[Check, _Judge]]:
    def at(host: str, protocol: Literal["HTTP", "HTTPS"], port: int) -> Check:
        where = {"gateway": step.gateway, "namespace": client.frontends[step.gateway].namespace}
        return any_answer(TeamListener(name=host, host=host, protocol=protocol, port=port, **where), host)

    ports = secure_ports(step.listeners)
    for listener in step.listeners:
        if listener.protocol != "TLS":
            yield any_answer(listener, listener.host), answers.transport_problem
        if listener.name in step.closed:
            check = _outsider_check(listener)
            yield check, functools.partial(_outsider_problem, check.expected)
    for host in step.earlier_hosts:
        if not hostnames.governing({listener.host for listener in step.listeners}, host):
            yield at(host, "HTTPS", step.https_port), _removed_host_problem
    plain = {listener.host for listener in step.listeners if listener.protocol == "HTTP"}
    terminated = {listener.host for listener in step.listeners if listener.protocol == "HTTPS"}
    redirected = [host for host in sorted(terminated) if not hostnames.governing(plain, host)]
    for host in redirected if step.http == "redirect" and redirected else [hostnames.ANY]:
        if step.http_port:
            judge = functools.partial(_plain_http_problem, step, ports.get(host, step.https_port))
            yield at(host, "HTTP", step.http_port), judge


def _removed_host_problem(attempt: Attempt, reply: curl.Reply) -> Finding | None:
    """Report a removed host that Envoy still serves. Other proxies answer for any name, so they cannot be judged."""
    what = "this host is removed, and the proxy still serves it"
    is_served = reply.status if attempt.controller.has_policies else _is_envoys(attempt, reply)
    return attempt.finding(Code.STALE_CONFIGURATION, what, _GONE_FIX) if is_served else None


def _is_envoys(attempt: Attempt, reply: curl.Reply) -> bool:
    return attempt.controller.names_itself and reply.headers.get("server") == "envoy"


def _outsider_check(listener: TeamListener) -> Check:
    """Return a request to the platform's own route for a protected host, which only its policy can refuse."""
    headers = (gate_rule.HEADER, gate_rule.HEADER_VALUE), (OUTSIDER_HEADER, "1")
    check = any_answer(listener, listener.host)
    request = dataclasses.replace(check.request, target=gate_rule.http_path(key_of(listener)), headers=headers)
    return Check(listener, request, Expected(behind_auth=True, is_anonymous=True))


def _outsider_problem(expected: Expected, attempt: Attempt, reply: curl.Reply) -> Finding | None:
    if problem := answers.transport_problem(attempt, reply):
        return problem
    if urlsplit(reply.headers.get("location", "")).path == f"/{gate_rule.RESERVED}":
        return attempt.finding(Code.NOT_REFUSED, "its policy is not in force, so anyone gets in", _GONE_FIX)
    found = answers.mismatch(attempt, reply, expected)
    return found and attempt.finding(*found)


def _plain_http_problem(step: ProveGateway, https_port: int, attempt: Attempt, reply: curl.Reply) -> Finding | None:
    if step.http == "closed":
        # Another program on the node may well have the port.
        is_right = not _is_envoys(attempt, reply) if attempt.controller.names_itself else not reply.status
    elif not reply.status:
        return answers.transport_problem(attempt, reply)
    elif step.http == "serve":
        is_right = reply.status == 404
    else:
        target = f"https://{attempt.request.host}:{https_port}{attempt.request.target}"
        is_right = not answers.mismatch(attempt, reply, Expected("proxy", step.redirect_status, target))
    fix = "Check that nothing else holds the port, and that Envoy takes new configuration."
    what = f"{answers.summary(reply)}, and should do as `http: {step.http}` says"
    return None if is_right else attempt.finding(Code.PLAIN_HTTP_WRONG, what, fix)
