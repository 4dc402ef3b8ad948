"""Finds workloads behind a route whose pods may exit while the Gateway still sends them requests."""

import collections
from collections.abc import Iterator, Sequence

from ..findings import Code, Finding, warning
from ..kube import kinds, templates
from ..kube.fields import items_at, text_at
from ..kube.objects import TEAM_LABEL, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..routing.inventory import SERVICE
from ..routing.routes import Route
from .subject import Subject

_HOOK = "lifecycle: {preStop: {sleep: {seconds: 5}}}"
_ADD_HOOK = f"Unless the program goes on serving for some seconds after SIGTERM, add this to its container:\n{_HOOK}"
_ROLL_FIRST = f"No hook closes that gap. If two versions can run at once, use RollingUpdate, and then add:\n{_HOOK}"


def check(subject: Subject) -> Iterator[Finding]:
    naming, served = _uses(subject)
    selected = subject.workloads
    services: dict[Manifest, list[str]] = collections.defaultdict(list)
    for service, workloads in selected.items():
        for workload in workloads:
            services[workload].append(service)
    apps = subject.plan.apps.items() if subject.plan else ()
    app_names = {made.identity: name for name, app in apps for made in app.objects}

    def app_of(manifest: Manifest) -> object:
        # Without a plan the team's label must do, and a team's own program shows its rules one app at a time.
        return app_names.get(manifest.identity) if subject.plan else manifest.labels.get(TEAM_LABEL)

    def is_protected(workload: Manifest) -> bool:
        """Tell whether `up` takes the requests off the workload's old pods before it stops them."""
        routes = [route for service in services[workload] for route in naming[service]]
        home = app_of(workload), workload.namespace
        is_alone = all(len(selected[service]) == 1 for service in services[workload])
        owns_routes = all(r.kind in HTTP_KINDS and (app_of(r.manifest), r.namespace) == home for r in routes)
        return bool(app_of(workload)) and templates.allows_two_versions(workload) and is_alone and owns_routes

    for workload in subject.of_kind(*kinds.ROLLING):
        own = services[workload]
        if not (served.isdisjoint(own) or templates.has_pre_stop(workload) or is_protected(workload)):
            yield _finding(workload, [subject.verdicts.inventory.declared(*SERVICE)[key] for key in own])


def _uses(subject: Subject) -> tuple[dict[str, list[Route]], set[str]]:
    """Return the routes that name each Service, and the Services whose answers clients wait for."""
    naming, served = collections.defaultdict(list), set()
    for route, faults in subject.verdicts.backend_faults.items():
        for rule, to in route.references():
            if (to.group, to.kind) == SERVICE:
                naming[to.key].append(route)
                if route.parents and to not in faults and not rule.is_gate_rule and to in (*rule.shares, rule.auth):
                    served.add(to.key)
    return naming, served


def _finding(workload: Manifest, services: Sequence[Manifest]) -> Finding:
    """The wording names nothing but the workload, so that a report shows many of these as one."""
    place = workload.place(*templates.CONTAINERS, *_serving_container(workload, services))
    if text_at(workload.body, "spec", "strategy", "type") == "Recreate":
        message = f"{workload} has no preStop hook, and with the strategy Recreate it has no pod during a change"
        return warning(Code.NO_PRE_STOP, message, _ROLL_FIRST, place, workload)
    message = f"{workload} has no preStop hook, so a pod that is replaced may exit while a route still sends to it"
    return warning(Code.NO_PRE_STOP, message, _ADD_HOOK, place, workload)


def _serving_container(workload: Manifest, services: Sequence[Manifest]) -> list[int]:
    """Return the index of the container that declares a port of these Services, or else of the first, if it has one."""
    ports = [port for service in services for port in items_at(service.body, "spec", "ports")]
    targets = {text_at(port, "targetPort") or text_at(port, "port") for port in ports} - {""}
    containers = items_at(workload.body, *templates.CONTAINERS)
    for index, container in enumerate(containers):
        for port in items_at(container, "ports"):
            if targets & {text_at(port, "name"), text_at(port, "containerPort")}:
                return [index]
    return [0] if containers else []
