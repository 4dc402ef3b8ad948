"""Turns the config into a plan, in one pass. What cannot be resolved is left out, with a finding that says why.

A planner that takes `findings` adds its own to that list.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence, Set

from ..config.apps import ExpectationConfig
from ..config.load import Stack, unknown_name
from ..config.platform import EnvoyGatewayConfig
from ..controllers.cilium import install
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..controllers.envoy_gateway.install import values as envoy_gateway_values
from ..findings import Code, Finding, KeyPath
from ..kube.objects import Manifest
from . import (
    apps,
    bindings,
    clients,
    contract,
    gateways,
    hosts,
    issuers,
    listeners,
    metadata,
    pool,
    selection,
    steps,
    teams,
)
from .contract import ClientSettings, Contract
from .model import AppPlan, CiliumPlan, EnvoyGatewayPlan, Expectation, GatewayPlan, Plan, Release
from .monitoring import plan_monitoring

_ECHOES = (Code.HOST_NOT_OWNED, Code.PORT_NOT_OWNED, Code.NAMESPACE_NOT_OWNED)


def make_plan(stack: Stack) -> Plan:
    config = stack.config
    has_gateway = config.exposition.has_gateway
    findings = list(stack.findings)
    namespaces = teams.assign_namespaces(stack, findings)
    ownership = hosts.assign_hosts(stack, findings)
    entries = listeners.plan_listeners(stack, ownership.hosts)
    client = clients.plan_client_settings(stack, findings)
    team_namespaces = [namespace for names in namespaces.values() for namespace in names]
    issuers_plan = issuers.plan_issuers(stack, entries, client, team_namespaces, findings)
    findings += teams.share_mistakes(stack, namespaces)
    findings += selection.mistakes(stack)
    contracts = {
        name: teams.make_contract(stack, name, entries, ownership.ports, own) for name, own in namespaces.items()
    }
    # An app takes its host's own protection. It takes none from another app, which would close a site unasked.
    contracts = bindings.of_hosts(stack, contracts, ownership.hosts, findings)
    app_plans = _plan_apps(stack, contracts, client, ownership.incomplete_teams, findings)
    contracts = bindings.of_apps(stack, contracts, app_plans, findings)
    gateway_plans = gateways.plan_gateways(stack, entries, ownership.ports, client, contracts) if has_gateway else {}
    expectations = _expectations(stack, findings)
    brought_secrets, cilium = tuple(_brought_secrets(entries)), _plan_cilium(stack)
    plan = Plan(
        stack=stack,
        gateway_api=install.gateway_api_version(config),
        step_options=steps.StepOptions(
            context=config.cluster.context,
            timeout=config.gate.timeout,
            probe_namespace=contract.NAMESPACE if config.gate.from_ == "cluster" else None,
            probe_image=config.gate.image,
        ),
        client=client,
        listeners=tuple(entry.listener for entry in entries) if has_gateway else (),
        namespaces=tuple(_platform_namespaces(stack)),
        cilium=cilium,
        envoy_gateway=_plan_envoy_gateway(stack, config.envoy_gateway, cilium) if config.envoy_gateway else None,
        pool=pool.plan_pool(stack),
        issuers=issuers_plan if has_gateway and _needs_cert_manager(stack, ownership.hosts) else None,
        gateways=gateway_plans,
        teams=teams.plan_teams(stack, contracts, client, namespaces),
        apps={
            name: dataclasses.replace(app, bound=tuple(contracts[app.team].access)) for name, app in app_plans.items()
        },
        brought_secrets=brought_secrets,
        assumed=(*brought_secrets, *_login_grants(gateway_plans.values())),
        expectations=tuple(expectations) if has_gateway else (),
        findings=tuple(findings),
    )
    monitoring = plan_monitoring(plan, entries, findings)
    return selection.with_selection(dataclasses.replace(plan, monitoring=monitoring, findings=tuple(findings)))


def _plan_cilium(stack: Stack) -> CiliumPlan:
    config, cilium, mark = stack.config, stack.config.cilium, metadata.stack_mark(stack.name)
    crds = steps.InstallCrds(
        version=install.gateway_api_version(config),
        sha256=config.gateway_api.sha256,
        experimental=config.gateway_api.channel == "experimental",
        stack=mark[metadata.STACK_LABEL],
    )
    release = Release(
        chart="cilium",
        version=cilium.version,
        name=cilium.release_name,
        namespace=cilium.namespace,
        values=install.values(config, mark),
        origin=lambda path: stack.place("cilium", "values", *path),
        mark_path="commonLabels",
        adopt=cilium.adopt,
        section=("cilium",),
        written=cilium.values,
    )
    ready = steps.AwaitCilium(
        namespace=cilium.namespace,
        prune=steps.PruneRelease(namespace=release.namespace, name=release.name) if cilium.install else None,
        gateway=install.serves_gateways(config),
        crds=tuple(install.operator_crds(config)),
    )
    return CiliumPlan(
        crds=crds if config.gateway_api.install else None,
        release=release if cilium.install else None,
        keep=cilium.on_destroy == "keep",
        ready=ready,
        host_network=config.exposition.host_network,
    )


def _plan_envoy_gateway(stack: Stack, settings: EnvoyGatewayConfig, cilium: CiliumPlan) -> EnvoyGatewayPlan:
    gateway_api, mark = None if stack.config.has_cilium else cilium.crds, metadata.stack_mark(stack.name)
    ready = steps.AwaitEnvoyGateway(namespace=settings.namespace)
    if not settings.install:
        return EnvoyGatewayPlan(gateway_api, None, None, ready)
    release = Release(
        chart=envoy_gateway.CHART,
        version=settings.version,
        name=settings.release_name,
        namespace=settings.namespace,
        values=envoy_gateway_values(settings, mark, install.gateway_api_version(stack.config)),
        origin=lambda path: stack.place(envoy_gateway.KEY, "values", *path),
        mark_path="commonLabels",
        adopt=settings.adopt,
        section=(envoy_gateway.KEY,),
        written=settings.values,
    )
    crds = steps.InstallChartCrds(chart=release.chart, version=release.version, stack=mark[metadata.STACK_LABEL])
    prune = steps.PruneRelease(namespace=release.namespace, name=release.name)
    return EnvoyGatewayPlan(gateway_api, crds, release, ready.model_copy(update={"prune": prune}))


def _needs_cert_manager(stack: Stack, owned: Sequence[hosts.OwnedHost]) -> bool:
    """Tell whether the stack needs cert-manager. It does unless it brings every certificate and declares no issuer."""
    tls = stack.config.tls
    brings_all = bool(owned) and not any(host.certificate and host.certificate.issuer for host in owned)
    return not brings_all or bool(tls.given("issuers"))


def _platform_namespaces(stack: Stack) -> Iterator[Manifest]:
    config = stack.config
    served = config.gateways if config.exposition.has_gateway else {}
    homes = {gateway.namespace: stack.place("gateways", name) for name, gateway in served.items()}
    for name, place in sorted(({contract.NAMESPACE: stack.place("teams")} | homes).items()):
        admitted = selection.platform_labels(stack) if name in homes else {}
        yield metadata.namespace(name, place, metadata.stack_mark(stack.name) | admitted)


def _plan_apps(
    stack: Stack, contracts: dict[str, Contract], client: ClientSettings, incomplete: Set[str], findings: list[Finding]
) -> dict[str, AppPlan]:
    plans: dict[str, AppPlan] = {}
    for name, app in stack.config.apps.items():
        if app.team not in contracts:
            unknown = unknown_name(stack, ("teams",), app.team, contracts, ("apps", name, "team"))
            findings += filter(None, [unknown])
            continue
        terms = contracts[app.team]
        setting = apps.AppContext(
            contract=terms,
            folder=stack.folder,
            labels=metadata.team_mark(stack.name, app.team),
            client=client.of((*terms.listeners, *terms.ports)),
            nodes=stack.config.cluster.nodes,
            has_gateway=stack.config.exposition.has_gateway,
            binds_hosts=True,
        )
        plan, found = apps.plan_app(name, app, setting, functools.partial(stack.place, "apps", name))
        is_incomplete = app.team in incomplete
        findings += (finding for finding in found if not (is_incomplete and finding.code in _ECHOES))
        if stack.is_whole("apps", name) and not is_incomplete:
            plans[name] = plan
    return plans


def _brought_secrets(entries: Sequence[listeners.HostListener]) -> Iterator[Manifest]:
    certificates = {(entry.listener.namespace, entry.host.certificate): None for entry in entries}
    for namespace, certificate in certificates:
        if certificate and not certificate.issuer:
            key = f"{namespace}/{certificate.secret}"
            yield metadata.make("v1", "Secret", key, certificate.place, {}, type="kubernetes.io/tls")


def _login_grants(plans: Iterable[GatewayPlan]) -> Iterator[Manifest]:
    for plan in plans:
        for login in plan.logins.logins if plan.logins else ():
            yield bindings.grant(plan.gateway.namespace, plan.gateway.name, f"{login.namespace}/{login.service}")


def _expectations(stack: Stack, findings: list[Finding]) -> list[Expectation]:
    config = stack.config
    written: dict[KeyPath, ExpectationConfig] = {("expect", index): item for index, item in enumerate(config.expect)}
    for name, app in config.apps.items():
        written |= {("apps", name, "expect", index): item for index, item in enumerate(app.expect)}
    planned: list[Expectation] = []
    for path, item in written.items():
        if item.gateway and item.gateway not in config.gateways:
            unknown = unknown_name(stack, ("gateways",), item.gateway, config.gateways, (*path, "gateway"))
            findings += filter(None, [unknown])
            continue
        gateway = f"{config.gateways[item.gateway].namespace}/{item.gateway}" if item.gateway else None
        planned.append(Expectation(**{**item.model_dump(), "gateway": gateway}, place=stack.place(*path)))
    # With a part of the config unread, an assertion would fail for no reason of its own.
    return [] if stack.dropped else planned
