"""Finds the obstacles that hold for every host of an ingress-nginx: in its class, settings, flags, values and pods."""

import re
from collections.abc import Iterator
from typing import Any

from ...findings import NOWHERE
from ...ingress import annotations
from ...ingress.annotations import Fate
from ...ingress.controller import NginxController
from ...ingress.installations import Installation, nginx_container
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Manifest
from ...sources.releases import DeclaredRelease
from .obstacles import Obstacle, unread
from .policies import Policies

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


def obstacles(controller: NginxController, policies: Policies) -> Iterator[Obstacle]:
    yield from _of_identity(controller)
    yield from _of_settings(controller)
    running, chart = controller.running, controller.chart
    for installation in filter(None, (running, chart)):
        for name, value in installation.flags.items():
            if (found := annotations.of_flag(name, value)).fate is Fate.PROTECTION:
                yield Obstacle(
                    name, f"the controller's flag --{name} would be lost, and {found.reason}", installation.place
                )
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
        yield unread(
            f"ConfigMap/{named}", f"the controller's ConfigMap {named} is not in the input", controller.serving[0].place
        )
    for rival in candidates[1:]:
        reason = f"the controller's settings may be those of {rival}, and not of {candidates[0]}"
        yield unread(f"ConfigMap/{rival.key}", reason, rival.place(), "Add the controller's Deployment, which tells.")
    for name, value in controller.settings.items():
        place = controller.config_map.place("data", name) if controller.config_map else NOWHERE
        if (found := annotations.of_setting(name, value)).fate is Fate.PROTECTION:
            yield Obstacle(name, f"the controller's setting {name} would be lost, and {found.reason}", place)
    for setting, value in (("add-headers", "addHeaders"), ("proxy-set-headers", "proxySetHeaders")):
        yield from of_headers(controller, setting, controller.settings.get(setting, ""), value)


def of_headers(controller: NginxController, name: str, key: str, value: str = "") -> Iterator[Obstacle]:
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
            yield Obstacle(
                name, f"the Helm value {name} would be lost, and it may keep someone out", release.origin(path)
            )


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
