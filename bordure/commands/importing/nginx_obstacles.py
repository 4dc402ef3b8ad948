"""Finds the obstacles of an ingress-nginx: those of single hosts, and those that hold for all of them."""

import collections
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from ...findings import NOWHERE
from ...ingress import annotations
from ...ingress.annotations import Fate
from ...ingress.controller import NginxController, class_of, every_ingress, hosts_of
from ...ingress.installations import Installation, as_text, nginx_container
from ...ingress.servers import Server
from ...kube import hostnames
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Manifest
from ...plan.metadata import STACK_LABEL
from ...sources.releases import DeclaredRelease
from .obstacles import Obstacle, lost, of_charts, unread
from .policies import AttachedPolicies

_Judged = Container[tuple[Manifest, str]]
_KNOWN_VALUES = re.compile(
    r"global|(namespace|name|fullname)Override|commonLabels|revisionHistoryLimit|rbac|serviceAccount|imagePullSecrets"
    r"|podSecurityPolicy|portNamePrefix|dhParam|defaultBackend|tcp|udp|enabled|controller\.("
    # These are read, and judged as settings, flags, headers, a class or a Service.
    r"config|extraArgs|addHeaders|proxySetHeaders|service|ingressClass(ByName|Resource)?|watchIngressWithoutClass"
    r"|hostNetwork|hostPort|nodeSelector"
    # These say how its pods run.
    r"|name|image|kind|container(Name|Port|SecurityContext)|(pod)?([aA]nnotations|[lL]abels)|podSecurityContext|sysctls"
    r"|configAnnotations|dns(Config|Policy)|hostname|hostAliases|(runtime|priority)ClassName|election(ID|TTL)|tcp|udp"
    r"|disableLeaderElection|reportNodeInternalIp|publishService|enable(AnnotationValidations|TopologyAwareRouting)"
    r"|allowSnippetAnnotations|networkPolicy|maxmindLicenseKey|extraEnvs|extraVolumes|updateStrategy|tolerations"
    r"|(progressDeadline|minReady|terminationGracePeriod)Seconds|affinity|topologySpreadConstraints|healthCheck\w+"
    r"|(liveness|readiness|startup)Probe|replicaCount|minAvailable|maxUnavailable|unhealthyPodEvictionPolicy|keda"
    r"|resources|resizePolicy|autoscaling(Template)?|enableMimalloc|shareProcessNamespace|admissionWebhooks|metrics"
    r"|lifecycle|opentelemetry)"
)
_HARMLESS_MOUNTS = ("/usr/local/certificates", "/tmp", "/var/log", "/var/run/secrets", "/etc/ingress-controller/")


def of_hosts(
    controller: NginxController, policies: AttachedPolicies, servers: Mapping[Server, _Judged]
) -> dict[str, list[Obstacle]]:
    """Return each host's obstacles, including those of its canaries and, for an alias, those of its main name.

    Each server comes with the annotations that are judged elsewhere.
    """
    by_host = collections.defaultdict(list)
    for ingress in controller.ingresses:
        for host in hosts_of(ingress):
            by_host[host].append(ingress)
    passed_over = _passed_over(controller)
    obstacles: dict[str, list[Obstacle]] = {}
    for server, judged in servers.items():
        own = obstacles[server.host] = []
        for ingress in dict.fromkeys([*(location.ingress for location in server.ingresses), *by_host[server.host]]):
            own += _of_ingress(controller, policies, ingress, judged)
        names = [server.host]
        for location in server.ingresses:
            names += hosts_of(location.ingress) if server.host in location.listed("server-alias") else ()
        own += (obstacle for host, obstacle in passed_over if any(hostnames.covers(name, host) for name in names))
    return obstacles


def _of_ingress(
    controller: NginxController, policies: AttachedPolicies, ingress: Manifest, judged: _Judged
) -> Iterator[Obstacle]:
    for key, written in ingress.annotations.items():
        if (ingress, key) in judged:
            continue
        if (found := annotations.of_annotation(key, as_text(written), controller.prefix)).fate is Fate.PROTECTION:
            yield lost(key, f"{key} of {ingress}", ingress.place("metadata", "annotations", key), found.reason)
        elif key == f"{controller.prefix}custom-headers":
            yield from _of_headers(controller, key, as_text(written))
    yield from policies.on(ingress)
    if not class_of(ingress) and not controller.takes_classless:
        reason = f"{ingress} has no class, so another controller may serve it, or none"
        yield Obstacle("no-class", reason, ingress.place("spec"), "Give it an ingressClassName.")


def _passed_over(controller: NginxController) -> list[tuple[str, Obstacle]]:
    """Return the hosts that also have rules outside this controller's Ingresses, each with its obstacle.

    Without such a rule, a path that it protects would fall to one that is open.
    """
    files, own = controller.files, set(controller.ingresses)
    named = {ingress: hosts_of(ingress) for ingress in every_ingress(files.objects) if ingress not in own}
    for route in files.objects:
        if route.is_route and STACK_LABEL not in route.labels:
            named[route] = list(map(str, items_at(route.body, "spec", "hostnames")))
    found = list(of_charts(files))
    for other, hosts in named.items():
        for host in hosts:
            reason = f"{other} also has rules for {host}, and was passed over"
            fix = "Put all of the host's rules in Ingresses of one class."
            found.append((host, Obstacle(f"{other.kind}/{other.key}", reason, other.place(), fix)))
    return found


def of_controller(controller: NginxController, policies: AttachedPolicies) -> Iterator[Obstacle]:
    """Yield the obstacles in the controller's class, settings, flags, values and pods."""
    yield from _of_identity(controller)
    yield from _of_settings(controller)
    running, chart = controller.running, controller.chart
    for installation in filter(None, (running, chart)):
        for name, value in installation.flags.items():
            if (found := annotations.of_flag(name, value)).fate is Fate.PROTECTION:
                yield lost(name, f"the controller's flag --{name}", installation.place, found.reason)
    if chart and chart.release:
        yield from _of_values(controller, chart, chart.release)
    if running and running.workload:
        yield from _of_pod(running.workload)
        yield from policies.on(running.workload)
        labels = mapping_at(running.workload.body, "spec", "template", "metadata", "labels")
        yield from policies.around(running.namespace, labels)
    elif home := chart or controller.config_map:
        yield from policies.around(home.namespace, None)


def _of_identity(controller: NginxController) -> Iterator[Obstacle]:
    """Yield obstacles unless it is clear which controller serves the class, since its settings may be misread."""
    name = controller.ingress_class
    declared = controller.objects.get(("IngressClass", name))
    program = text_at(declared and declared.body, "spec", "controller")
    if declared and at(declared.body, "spec", "parameters"):
        reason = f"the parameters of {declared} would be lost"
        yield Obstacle(f"IngressClass/{name}", reason, declared.place("spec", "parameters"))
    if declared and "ingress-nginx" not in program and not controller.serving:
        reason = f"its class {name} belongs to {program}, and only ingress-nginx is understood"
        yield Obstacle(f"IngressClass/{name}", reason, declared.place("spec", "controller"))
    elif (controller.installed or (controller.is_live and declared)) and not controller.serving:
        reason = f"no ingress-nginx of the input serves the class {name}"
        yield unread("controller", reason, fix="Add its controller and its IngressClass.")
    for rival in controller.serving:
        if rival not in (controller.running, controller.chart):
            reason = f"{rival.name} may also serve the class {name}, with settings of its own"
            yield unread(rival.name, reason, rival.place, "Give only one of them, or the IngressClass that tells.")


def _of_settings(controller: NginxController) -> Iterator[Obstacle]:
    candidates, named = controller.config_maps("configmap"), controller.flags.get("configmap")
    if named and not (candidates or controller.is_live or (controller.chart and controller.running)):
        reason = f"the controller's ConfigMap {named} is not in the input"
        yield unread(f"ConfigMap/{named}", reason, controller.serving[0].place)
    for rival in candidates[1:]:
        reason = f"the controller's settings may be those of {rival}, and not of {candidates[0]}"
        yield unread(f"ConfigMap/{rival.key}", reason, rival.place(), "Add the controller's Deployment, which tells.")
    for name, value in controller.settings.items():
        place = controller.config_map.place("data", name) if controller.config_map else NOWHERE
        if (found := annotations.of_setting(name, value)).fate is Fate.PROTECTION:
            yield lost(name, f"the controller's setting {name}", place, found.reason)
    for setting, value in (("add-headers", "addHeaders"), ("proxy-set-headers", "proxySetHeaders")):
        yield from _of_headers(controller, setting, controller.settings.get(setting, ""), value)


def _of_headers(controller: NginxController, name: str, key: str, value: str = "") -> Iterator[Obstacle]:
    """Yield an obstacle if headers are missing from the input or use nginx's variables.

    `name` is the setting or annotation that names their ConfigMap `key`, and `value` is the Helm value that makes such
    a ConfigMap.
    """
    given = mapping_at(controller.values, "controller", value)
    if key and not given and ("ConfigMap", key) not in controller.objects:
        yield unread(f"ConfigMap/{key}", f"the headers of {name} are in the ConfigMap {key}, which is not in the input")
    if computed := [header for header, text in (given or controller.data_of(key)).items() if "$" in str(text)]:
        yield Obstacle(name, f"{name} sets {', '.join(computed)} from nginx's variables, which a route cannot do")


def _of_values(controller: NginxController, chart: Installation, release: DeclaredRelease) -> Iterator[Obstacle]:
    owners = (found for found in controller.files.objects if at(found.body, "spec", "postRenderers"))
    if not release.is_whole or any(owner.place() == release.place for owner in owners):
        reason = f"some values or patches of the chart {release.chart} were not read, and they may hold for every host"
        yield unread(chart.name, reason, release.place, "Give --context, or the rendered chart in its place.")
    values = release.values
    written: dict[tuple[str, ...], Any] = {(key,): value for key, value in values.items() if key != "controller"}
    written |= {("controller", key): value for key, value in mapping_at(values, "controller").items()}
    for path, value in written.items():
        name = ".".join(path)
        if _is_set(value) and not _KNOWN_VALUES.fullmatch(name):
            yield lost(name, f"the Helm value {name}", release.origin(path))


def _is_set(value: Any) -> bool:
    """Return whether a Helm value holds anything. A copy of the chart's defaults has every key, mostly empty."""
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value)


def _of_pod(workload: Manifest) -> Iterator[Obstacle]:
    path, own = ("spec", "template", "spec"), nginx_container(workload)
    for key in ("containers", "initContainers"):
        for index, container in enumerate(items_at(workload.body, *path, key)):
            if container != own and (key == "containers" or at(container, "restartPolicy")):
                name = text_at(container, "name")
                reason = f"the container {name} runs beside nginx, and may keep someone out"
                yield Obstacle(f"container/{name}", reason, workload.place(*path, key, index))
    for mount in items_at(own, "volumeMounts"):
        if not text_at(mount, "mountPath").startswith(_HARMLESS_MOUNTS):
            reason = f"what is mounted at {text_at(mount, 'mountPath')} may change what nginx does"
            yield Obstacle(f"volume/{text_at(mount, 'name')}", reason, workload.place(*path, "containers"))
