"""Finds what in a stack's config Envoy Gateway could not serve, or would ignore."""

from collections.abc import Iterator

from ....config.platform import EnvoyGatewayConfig
from ....findings import Code, Finding, error, warning
from ....kube.helm_values import value_at
from ....kube.version import Version
from ....plan import access
from ....plan.model import Plan
from ...cilium.versions import short
from .. import install, installation


def check(plan: Plan) -> Iterator[Finding]:
    config, place = plan.config, plan.stack.place
    own = [name for name in config.gateways if config.controller(name).has_policies]
    for name, gateway in config.gateways.items():
        if name not in own and gateway.trusted_proxies is not None:
            yield access.lacking("trustedProxies", name, place("gateways", name, "trustedProxies"))
    if config.envoy_gateway:
        yield from _settings(plan, config.envoy_gateway)
    elif own and plan.stack.is_whole(installation.KEY):
        message = f"the Gateway {own[0]} needs Envoy Gateway, of which the stack says nothing"
        fix = f"Add `bordure:envoyGateway: {{version: {installation.VERSION}}}`, with `install: false` if it runs."
        yield error(Code.MISSING_KEY, message, fix, place("gateways", own[0], "controller"))


def _settings(plan: Plan, settings: EnvoyGatewayConfig) -> Iterator[Finding]:
    place = plan.stack.place
    if Version.parse(plan.gateway_api) < installation.GATEWAY_API:
        message = (
            f"Envoy Gateway {settings.version} needs the Gateway API v{short(installation.GATEWAY_API)} or later, "
            f"and the stack's one set of CRDs is {plan.gateway_api}"
        )
        fix = "Raise gatewayApi.version." if plan.config.gateway_api.version else "Upgrade Cilium first."
        yield error(Code.CONTROLLERS_CLASH, message, fix, place(installation.KEY, "version"))
    if not settings.install:
        is_told = install.runs_beside_gateway(install.config_of(settings))  # The plan must know this of any release.
        for key in settings.given("adopt", "" if is_told else "values"):
            message, fix = f"with install: false, {key} has no effect", "Remove it, or let bordure install."
            yield warning(Code.SETTING_UNUSED, message, fix, place(installation.KEY, key))
        return
    needs = {
        install.OWN_CRDS_PATH: (False, "the chart brings a second Gateway API"),
        f"{install.CONFIG_PATH}.{install.NAME_PATH}": (
            installation.CONTROLLER_NAME,
            "it serves none of the stack's classes",
        ),
        "namespaceOverride": (settings.namespace, "it runs elsewhere than envoyGateway.namespace says"),
    }
    for path, (needed, otherwise) in needs.items():
        if value_at(settings.values, path) not in (None, "", needed):
            where = place(installation.KEY, "values", *path.split("."))
            yield error(Code.HELM_VALUE_UNDOES_EDGE, f"with this {path}, {otherwise}", "Remove it from values.", where)
