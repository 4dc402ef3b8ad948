"""Finds mistakes in a stack's config: in `tls`, in hosts that do not fit their Gateway, and in objects made twice."""

from collections.abc import Iterator

from ..config.load import unknown_name
from ..findings import Code, Finding, error, warning
from ..kube import hostnames
from ..kube.objects import Manifest
from ..plan.clients import LETS_ENCRYPT, acme_url
from ..plan.contract import TeamListener
from ..plan.listeners import LISTENERS_PER_OBJECT
from ..plan.metrics import is_for_metrics
from ..plan.model import Plan


def check(plan: Plan) -> Iterator[Finding]:
    yield from _tls(plan)
    yield from _listener_counts(plan)
    yield from _split_listener_sets(plan)
    yield from _beneath_passthrough(plan)
    yield from _left_to_a_wildcard(plan)
    yield from _made_twice(plan)
    yield from _unused_metrics(plan)


def _listener_counts(plan: Plan) -> Iterator[Finding]:
    for name, planned in plan.gateways.items():
        count, place = len(planned.gateway.spec.get("listeners", ())), plan.stack.place("gateways", name)
        if count > LISTENERS_PER_OBJECT:
            message = f"the Gateway {name} would have {count} listeners, and holds {LISTENERS_PER_OBJECT}"
            fix = "Set listenerSet: true on the teams that have many hosts, or give them a wildcard."
            place = planned.gateway.place("spec", "listeners", LISTENERS_PER_OBJECT)
            yield error(Code.TOO_MANY_LISTENERS, message, fix, place, planned.gateway.key)
        elif count == 0 and not plan.findings:
            message = f"the Gateway {name} would have no listener of its own"
            fix = "Give it a host outside any ListenerSet, or do not close its HTTP port."
            yield error(Code.GATEWAY_EMPTY, message, fix, place, planned.gateway.key)


def _split_listener_sets(plan: Plan) -> Iterator[Finding]:
    for name, team in plan.teams.items():
        sets = {(listener.gateway, listener.listener_set) for listener in team.contract.listeners}
        if len(sets) > len({gateway for gateway, _ in sets}):
            message = (
                f"the hosts of {name} fill several ListenerSets in the order of their list, "
                "so inserting or removing one moves another to a new parent"
            )
            fix = "Add hosts at the end of the list, or split the team."
            yield warning(Code.LISTENER_SETS_SPLIT, message, fix, plan.stack.place("teams", name, "hosts"), name)


def _beneath_passthrough(plan: Plan) -> Iterator[Finding]:
    """Report other teams' hosts beneath a passthrough wildcard, which no route can keep from taking them."""
    for name, team in plan.teams.items():
        wildcards = [listener.host for listener in team.contract.listeners if listener.protocol == "TLS"]
        for host in team.contract.foreign_hosts:
            if above := hostnames.governing(wildcards, host):
                message = f"{host} is another team's, and the passthrough host {above} would take its connections"
                fix = "Name the passthrough hosts one by one."
                yield error(Code.HOST_CLAIMED_TWICE, message, fix, plan.stack.place("teams", name, "hosts"), host)


def _left_to_a_wildcard(plan: Plan) -> Iterator[Finding]:
    """Report hosts that fall to another team's wildcard on a port whose route table does not reserve them."""

    def table(listener: TeamListener) -> tuple[str, int | None]:
        return listener.gateway, None if listener.protocol == "HTTP" else listener.port

    for name, team in plan.teams.items():
        for host in team.contract.foreign_hosts:
            own = [served for served in plan.listeners if served.host == host]
            for above in (served for served in team.contract.listeners if hostnames.covers(served.host, host)):
                is_near = any(served.gateway == above.gateway and served.protocol != "TLS" for served in own)
                if is_near and table(above) not in map(table, own):
                    message = (
                        f"{above.url(host)} would go to {above.host} of the team {name}, and the host is another team's"
                    )
                    fix = "List the host for that port too, or take it from beneath the wildcard."
                    yield error(Code.HOST_CLAIMED_TWICE, message, fix, plan.stack.place("teams", name, "hosts"), host)


def _made_twice(plan: Plan) -> Iterator[Finding]:
    seen: dict[tuple[str, str, str], Manifest] = {}
    for manifest in plan.objects:
        first = seen.setdefault(manifest.identity, manifest)
        if first is not manifest and manifest.kind != "Namespace":
            message = f"{manifest} is also made at {first.place()}"
            yield error(Code.OBJECT_MADE_TWICE, message, "Rename or remove one.", manifest.place(), manifest.key)


def _unused_metrics(plan: Plan) -> Iterator[Finding]:
    for name, team in plan.teams.items():
        if (
            plan.config.teams[name].metrics
            and not any(map(is_for_metrics, team.further_policies))
            and plan.stack.is_whole("teams", name)
        ):
            message, fix = f"the team {name} has no deployers, so metrics gives nobody a right", "Add deployers."
            if not plan.config.exposition.has_gateway:
                message, fix = "there is no proxy with counters, since exposition.mode is none", "Remove metrics."
            yield warning(Code.SETTING_UNUSED, message, fix, plan.stack.place("teams", name, "metrics"), name)


def _tls(plan: Plan) -> Iterator[Finding]:
    """Report keys of `tls` that name nothing, or that would have certificates issued too often."""
    tls = plan.config.tls
    if tls.default_issuer and tls.default_issuer not in tls.issuers:
        at = ("tls", "defaultIssuer")
        yield from filter(None, [unknown_name(plan.stack, ("tls", "issuers"), tls.default_issuer, tls.issuers, at)])
    if plan.gateways and not plan.findings:
        yield from _unused_certificates(plan)
    for name, issuer in tls.issuers.items():
        if issuer.acme and acme_url(issuer.acme) == LETS_ENCRYPT["production"] and not tls.backup:
            message = (
                "a rebuilt cluster would order its certificates anew, and Let's Encrypt gives five alike in a week"
            )
            fix = "Set tls.backup to a file, and run `bordure certs save` after `up`."
            yield warning(Code.CERTIFICATES_NOT_KEPT, message, fix, plan.stack.place("tls", "issuers", name), name)


def _unused_certificates(plan: Plan) -> Iterator[Finding]:
    served = [listener.host for listener in plan.listeners if listener.protocol == "HTTPS"]
    for name, certificate in plan.config.tls.certificates.items():
        if not any(hostnames.certifies(subject, host) for subject in certificate.names for host in served):
            message = f"the certificate {name} covers no host, and is not made (its wildcard spans one label)"
            fix = "Correct its names, or remove it."
            yield warning(Code.SETTING_UNUSED, message, fix, plan.stack.place("tls", "certificates", name), name)
