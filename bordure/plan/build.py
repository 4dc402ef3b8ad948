"""Turns the config into a plan, in one pass. What cannot be resolved is left out, with a finding that says why."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..config import apps as app_config
from ..config.load import Stack
from ..controllers.cilium import install
from ..findings import Code, Finding
from ..kube.objects import TEAM_LABEL, Manifest
from . import apps, bindings, clients, contract, gateways, hosts, issuers, listeners, metadata, pool, steps, teams
from .cilium import plan_cilium
from .contract import ClientSettings, Contract
from .model import AppPlan, Expectation, GatewayPlan, Plan
from .passthrough_port import with_placeholder
from .policy_gateway import gateway_policies
from .references import unknown_name


def make_plan(stack: Stack) -> Plan:
    config = stack.config
    has_gateway = config.exposition.has_gateway
    namespaces, namespace_findings = teams.assign_namespaces(stack)
    ownership = hosts.assign_hosts(stack)
    entries = listeners.plan_listeners(stack, ownership.hosts)
    client, trust_findings = clients.plan_client_settings(stack)
    team_namespaces = [namespace for names in namespaces.values() for namespace in names]
    issuers_plan, issuer_findings = issuers.plan_issuers(stack, entries, client, team_namespaces)
    contracts = {
        name: teams.make_contract(stack, name, entries, ownership.ports, own) for name, own in namespaces.items()
    }
    # An app takes its host's own protection. It takes none from another app, which would close a site unasked.
    contracts, host_findings = bindings.of_hosts(stack, contracts, ownership.hosts)
    app_plans, app_findings = _plan_apps(stack, contracts, client, ownership.incomplete_teams)
    contracts, binding_findings = bindings.of_apps(stack, contracts, app_plans)
    team_plans, team_findings = teams.plan_teams(stack, contracts, client, namespaces)
    gateway_plans = gateways.plan_gateways(stack, entries, ownership.ports, client, contracts) if has_gateway else {}
    expectations, expectation_findings = _expectations(stack)
    return Plan(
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
        cilium=plan_cilium(stack),
        pool=pool.plan_pool(stack),
        issuers=issuers_plan if has_gateway and _needs_cert_manager(stack, ownership.hosts) else None,
        gateways={
            name: dataclasses.replace(
                with_placeholder(stack, plan), policies=gateway_policies(stack, name, entries, namespaces)
            )
            for name, plan in gateway_plans.items()
        },
        teams=team_plans,
        apps={
            name: dataclasses.replace(app, bound=tuple(contracts[app.team].access)) for name, app in app_plans.items()
        },
        brought_secrets=tuple(_brought_secrets(entries)),
        login_grants=tuple(_login_grants(gateway_plans.values())),
        expectations=tuple(expectations) if has_gateway else (),
        findings=(
            *stack.findings,
            *namespace_findings,
            *ownership.findings,
            *trust_findings,
            *issuer_findings,
            *team_findings,
            *host_findings,
            *app_findings,
            *binding_findings,
            *expectation_findings,
        ),
    )


def _needs_cert_manager(stack: Stack, owned: Sequence[hosts.OwnedHost]) -> bool:
    """Tell whether the stack needs cert-manager. It does unless it brings every certificate and declares no issuer."""
    tls = stack.config.tls
    brings_all = bool(owned) and not any(host.certificate and host.certificate.issuer for host in owned)
    return not brings_all or bool(tls.given("issuers"))


def _platform_namespaces(stack: Stack) -> Iterator[Manifest]:
    config = stack.config
    places = {contract.NAMESPACE: stack.place("teams")}
    if config.exposition.has_gateway:
        places |= {gateway.namespace: stack.place("gateways", name) for name, gateway in config.gateways.items()}
    for name, place in sorted(places.items()):
        yield metadata.namespace(name, place, metadata.stack_mark(stack.name))


def _plan_apps(
    stack: Stack, contracts: Mapping[str, Contract], client: ClientSettings, incomplete_teams: frozenset[str]
) -> tuple[dict[str, AppPlan], list[Finding]]:
    plans: dict[str, AppPlan] = {}
    findings: list[Finding] = []
    for name, app in stack.config.apps.items():
        if app.team not in contracts:
            unknown = unknown_name(stack, ("teams",), app.team, contracts, ("apps", name, "team"))
            findings += filter(None, [unknown])
            continue
        terms = contracts[app.team]
        setting = apps.AppContext(
            contract=terms,
            folder=stack.folder,
            labels=metadata.stack_mark(stack.name) | {TEAM_LABEL: app.team},
            client=client.of((*terms.listeners, *terms.ports)),
            nodes=stack.config.cluster.nodes,
            has_gateway=stack.config.exposition.has_gateway,
            binds_hosts=True,
        )
        plan, found = apps.plan_app(name, app, setting, functools.partial(stack.place, "apps", name))
        echoes = (
            (Code.HOST_NOT_OWNED, Code.PORT_NOT_OWNED, Code.NAMESPACE_NOT_OWNED) if app.team in incomplete_teams else ()
        )
        findings += (finding for finding in found if finding.code not in echoes)
        if stack.is_whole("apps", name) and app.team not in incomplete_teams:
            plans[name] = plan
    return plans, findings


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


def _expectations(stack: Stack) -> tuple[list[Expectation], list[Finding]]:
    config = stack.config
    written: dict[tuple[str | int, ...], app_config.ExpectationConfig] = {
        ("expect", index): item for index, item in enumerate(config.expect)
    }
    for name, app in config.apps.items():
        written |= {("apps", name, "expect", index): item for index, item in enumerate(app.expect)}
    planned: list[Expectation] = []
    findings: list[Finding | None] = []
    for path, item in written.items():
        if item.gateway and item.gateway not in config.gateways:
            findings.append(unknown_name(stack, ("gateways",), item.gateway, config.gateways, (*path, "gateway")))
            continue
        gateway = f"{config.gateways[item.gateway].namespace}/{item.gateway}" if item.gateway else None
        planned.append(Expectation(**{**item.model_dump(), "gateway": gateway}, place=stack.place(*path)))
    # With a part of the config unread, an assertion would fail for no reason of its own.
    return [] if stack.dropped else planned, [finding for finding in findings if finding]
