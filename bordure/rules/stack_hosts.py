"""Finds hosts that do not fit their Gateway, and objects that two parts of the config both make."""

from collections.abc import Iterator

from ..findings import Code, Finding, error, warning
from ..kube import hostnames
from ..kube.objects import Manifest
from ..plan.contract import TeamListener
from ..plan.listeners import LISTENERS_PER_OBJECT
from ..plan.model import Plan


def check(plan: Plan) -> Iterator[Finding]:
    yield from _listener_counts(plan)
    yield from _split_listener_sets(plan)
    yield from _beneath_passthrough(plan)
    yield from _left_to_a_wildcard(plan)
    yield from _made_twice(plan)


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
