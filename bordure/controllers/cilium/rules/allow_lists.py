"""Finds allow-lists that let in more than they seem to: every pod, or whoever claims a listed address."""

import ipaddress
import itertools
from collections.abc import Iterator, Sequence

from ....findings import Code, Finding, error, warning
from ....routing.routes import Route
from ....rules.subject import Subject
from .. import installation, settings
from ..installation import CiliumSetup
from ..traits import is_cilium

LIST_ELSEWHERE = "Have the proxy before the Gateway keep the list, or use a login."


def check(subject: Subject) -> Iterator[Finding]:
    setup = subject.setup
    if subject.plan and (release := subject.plan.cilium.release):
        setup = installation.from_values(release.values, release.origin)
    judged = []
    for route in subject.verdicts.routes_of(is_cilium):
        listed = itertools.chain.from_iterable(rule.clients for rule in route.rules)
        if clients := list(ipaddress.collapse_addresses(listed)):
            if clients not in judged:  # Every route on a host repeats the host's list.
                judged.append(clients)
                yield from _admitting_pods(route, clients, setup)
            # For a stack, the plan and the teams' policies refuse these already.
            if setup and setup.hiding_clients and not subject.plan:
                message = f"the allow-list of {route} cannot hold: {why_not_held(setup)}"
                place = route.manifest.place("spec", "rules")
                yield error(Code.ACCESS_IMPOSSIBLE, message, LIST_ELSEWHERE, place, route)


def why_not_held(setup: CiliumSetup) -> str:
    paths = " and ".join(setting.path for setting in setup.hiding_clients)
    return f"as Cilium has {paths} set, Envoy may see a proxy's address, or one that the client chose"


def _admitting_pods(
    route: Route, clients: Sequence[ipaddress.IPv4Network], setup: CiliumSetup | None
) -> Iterator[Finding]:
    """Warn of a list that admits pods. If their range is unknown, the list must hold all of the default one."""
    for pods in setup.pod_ranges if setup else [settings.DEFAULT_POD_RANGE]:
        shared = [str(listed) for listed in clients if listed.overlaps(pods)]
        if any(map(pods.subnet_of, clients)):
            whose = "the pods' range" if setup else "Cilium's default range for pods"
            admitted = f"every pod, since it holds {pods}, {whose}"
        elif shared and setup:
            admitted = f"the pods in {', '.join(shared)}, a part of the pods' range {pods}"
        else:
            continue
        message = f"the allow-list of {route} admits {admitted}; and so whoever a tunnel or proxy in those pods serves"
        fix = "List only the networks of the clients, or add a login."
        yield warning(Code.ALLOW_LIST_ADMITS_PODS, message, fix, route.manifest.place("spec", "rules"), route)
