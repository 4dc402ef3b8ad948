"""Checks, before `up` writes anything, that an Envoy Gateway which someone else installs will carry the edge."""

from collections.abc import Iterator

import yaml

from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, error, warning
from ....kube import helm_values, kinds
from ....kube.fields import text_at
from ....kube.objects import Json
from ....kube.version import Version
from ....plan.model import Plan
from .. import install, installation
from . import diagnose


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    settings = plan.config.envoy_gateway
    if settings is None or settings.install:
        return
    place, running = plan.stack.place(installation.KEY, "install"), diagnose.controllers(snapshot)
    found = next((controller for controller in running if controller.namespace == settings.namespace), None)
    if found is None:
        fix = f"Set envoyGateway.namespace to {running[0].namespace}." if running else "Let bordure install it."
        yield diagnose.missing(f"the namespace {settings.namespace}", fix, place)
        return
    declared, version = Version.parse(settings.version), installation.version_of(found)
    if version and version != declared:
        message = f"the cluster runs Envoy Gateway v{version}, and the stack was checked against {settings.version}"
        report, fix = warning if version.series == declared.series else error, f"Write v{version}, or have it upgraded."
        yield report(Code.ENVOY_GATEWAY_DIFFERS, message, fix, plan.stack.place(installation.KEY, "version"))
    config = read_config(snapshot, settings.namespace)
    if (name := helm_values.value_at(config, install.NAME_PATH)) not in (None, installation.CONTROLLER_NAME):
        message = f"this Envoy Gateway is the controller {name}, and would pass over the stack's classes"
        yield error(Code.ENVOY_GATEWAY_DIFFERS, message, f"Have it run as {installation.CONTROLLER_NAME}.", place)
    if config and install.runs_beside_gateway(config) != install.runs_beside_gateway(install.config_of(settings)):
        mode = helm_values.value_at(config, install.MODE_PATH) or "ControllerNamespace"
        values = helm_values.as_yaml(helm_values.nested([(f"{install.CONFIG_PATH}.{install.MODE_PATH}", mode)]))
        message = f"this Envoy Gateway runs in the mode {mode}, so the stack would look for its Envoys in vain"
        yield error(Code.ENVOY_GATEWAY_DIFFERS, message, f"Repeat this under envoyGateway.values:\n{values}", place)
    for kind in (installation.PROXY, *installation.OF_ROUTING):
        if not snapshot.cluster.serves(kind):
            message = f"the cluster does not serve Envoy Gateway's kind {kind.kind}"
            yield error(Code.CRD_MISSING, message, "Have its CRDs applied.", place)


def read_config(snapshot: Snapshot, namespace: str) -> Json:
    found = snapshot.get(kinds.CONFIG_MAP, installation.CONFIG_MAP, namespace)
    config = yaml.safe_load(text_at(found.body, "data", installation.CONFIG_KEY)) if found else None
    return config if isinstance(config, dict) else {}
