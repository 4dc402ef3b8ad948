"""Finds what going from the last `up` to this plan does to traffic. It reads the state, so previews warn too."""

import shlex
from collections.abc import Callable, Collection, Iterator

from ..controllers.cilium import install, settings
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..findings import Code, Finding, error, warning
from ..kube import kinds
from ..kube.helm_values import as_yaml, differing_paths, value_at
from ..kube.objects import TEAM_LABEL, Json, Manifest
from ..kube.route_kinds import TRANSPORTS
from ..plan import pool
from ..plan.clients import LETS_ENCRYPT
from ..plan.contract import ClientSettings, Frontend
from ..plan.model import Plan
from .state import COMMAND, GATEWAY, LISTENER_SET, RELEASE, State

_ANNOUNCEMENT = "kubernetes:cilium.io/v2alpha1:CiliumL2AnnouncementPolicy"
_CLASS_CONFIG = "kubernetes:cilium.io/v2alpha1:CiliumGatewayClassConfig"
_BGP_PEER = "kubernetes:cilium.io/v2:CiliumBGPPeerConfig"
_CLUSTER_ISSUER = "kubernetes:cert-manager.io/v1:ClusterIssuer"
_CERTIFICATE = "kubernetes:cert-manager.io/v1:Certificate"
_ADDRESS_STEP = "address/"
_ON_EACH_NODE = "open connections are cut, and each node refuses new ones until its Envoy is back"
_QUIET_HOUR = "Run it at a quiet hour, or take the nodes out of DNS or the load balancer in turn."


def check(plan: Plan, state: State) -> Iterator[Finding]:
    yield from _release_kept(plan, state)
    if last := state.find(RELEASE, "cilium"):
        yield from of_release(plan, last.inputs["version"], last.inputs.get("values") or {})
    issuers = {recorded.name: Manifest(recorded.inputs) for recorded in state.of_type(_CLUSTER_ISSUER)}
    yield from back_to_staging(plan, issuers.get)
    yield from _envoy_gateway_kept(plan, state)
    yield from _policies_follow(plan, state)
    yield from _bgp_timers(plan, state)
    yield from _ports(plan, state)
    yield from _unbindable_ports(plan, state)
    yield from _service_metadata(plan, state)
    yield from _node_ports_closed(plan, state)
    for step in state.of_type(COMMAND):
        if step.name.startswith(_ADDRESS_STEP) and step.printed:
            for name, frontend in ClientSettings.model_validate_json(step.printed).frontends.items():
                yield from _address(plan, name, frontend)
    if plan.pool and not plan.pool.announcement and state.find(_ANNOUNCEMENT, pool.NAME):
        message = "the nodes will stop answering ARP for the pool's addresses"
        fix = "Have BGP or a router lead to them first. Clients on the nodes' own LAN need ARP, or a route."
        yield warning(Code.TRAFFIC_INTERRUPTED, message, fix, plan.stack.place("exposition", "lbIpam", "announce"))


def of_release(plan: Plan, version: str, values: Json) -> Iterator[Finding]:
    """Report the effects of changing Cilium's release. In hostNetwork, a standalone Envoy outlasts agent restarts."""
    release = plan.cilium.release
    if release is None:
        return
    planned = settings.pod_ranges(release.values)
    if lost := [str(pod_range) for pod_range in settings.pod_ranges(values) if planned and pod_range not in planned]:
        message = f"the pods' range is {', '.join(lost)}, and Cilium cannot take it back from the nodes"
        fix = f"Keep it. To add a range, list both under {settings.POD_RANGES} in cilium.values."
        yield error(Code.POD_RANGE_CHANGED, message, fix, plan.stack.place("cilium", "podCidr"))
    if not value_at(values, settings.GATEWAY_API.path):
        return
    yield from _node_ports_filtered(plan, values)
    changed = differing_paths(values, release.values)
    if version != release.version:
        message = f"going from Cilium {version} to {release.version} restarts Envoy: {_ON_EACH_NODE}"
        yield warning(Code.TRAFFIC_INTERRUPTED, message, _QUIET_HOUR, plan.stack.place("cilium", "version"))
    elif _may_restart_envoy(values, release.values):
        message = f"the change of Cilium's Helm values can restart Envoy: {_ON_EACH_NODE}"
        yield warning(Code.TRAFFIC_INTERRUPTED, message, _QUIET_HOUR, plan.stack.place("cilium"))
    elif not plan.config.exposition.host_network and any(path.startswith(settings.RESTART_AGENTS) for path in changed):
        message = (
            "the change of Cilium's Helm values restarts its agents, and each node refuses new connections meanwhile"
        )
        yield warning(Code.TRAFFIC_INTERRUPTED, message, _QUIET_HOUR, plan.stack.place("cilium"))


def _node_ports_filtered(plan: Plan, values: Json) -> Iterator[Finding]:
    """Require the user's consent to filter node ports on a running Cilium, as that can shut out a load balancer."""
    path, gateways = settings.FILTER_NODE_PORTS.path, install.needing_filter(plan.config)
    if gateways and not value_at(values, path) and not value_at(plan.config.cilium.values, path):
        message = (
            f"the sourceRanges of the Gateway {gateways[0]} hold only with the Helm value {path}, which also shuts "
            "a load balancer out of the node ports of any Service whose ranges lack the balancer's own addresses"
        )
        fix = f"Add the addresses that it connects and checks health from, then set {path} to true in cilium.values."
        place = plan.stack.place("gateways", gateways[0], "service", "sourceRanges")
        yield error(Code.CILIUM_VALUES_MISSING, message, fix, place, gateways[0])


def _bgp_timers(plan: Plan, state: State) -> Iterator[Finding]:
    """Report changed BGP timers. They are agreed when a session opens, so all nodes reopen theirs at once."""
    last, pooled = state.find(_BGP_PEER, pool.NAME), plan.config.exposition.pool
    if not (last and pooled and pooled.bgp):
        return
    # Where the last run wrote none, the CRD's defaults hold.
    hold = value_at(last.inputs, "spec.timers.holdTimeSeconds") or 90
    restart = value_at(last.inputs, "spec.gracefulRestart.restartTimeSeconds") or 120
    if (hold, restart) == (pooled.bgp.hold_seconds, pooled.bgp.restart_seconds):
        return
    message = "new timers reset every BGP session at once, and routers can drop the pool's addresses meanwhile"
    place = plan.stack.place("exposition", "lbIpam", "bgp")
    if pooled.bgp.given("hold_seconds", "restart_seconds"):
        yield warning(Code.TRAFFIC_INTERRUPTED, message, "Run it at a quiet hour.", place)
    else:
        fix = (
            f"To keep the sessions, write holdSeconds: {hold} and restartSeconds: {restart}. "
            f"To take the defaults, write holdSeconds: {pooled.bgp.hold_seconds}, and run it at a quiet hour."
        )
        yield error(Code.MISSING_KEY, message, fix, place)


def _may_restart_envoy(old: Json, new: Json) -> bool:
    is_embedded = any(value_at(values, settings.STANDALONE_ENVOY) is False for values in (old, new))
    changed = (path for path in differing_paths(old, new) if not path.startswith(settings.RESTART_NOTHING))
    return any(is_embedded or path.partition(".")[0] in settings.RESTART_STANDALONE_ENVOY for path in changed)


def _ports(plan: Plan, state: State) -> Iterator[Finding]:
    """Warn of each Gateway whose ports change, since Cilium then gives Envoy new listeners."""
    recorded = [resource.inputs for kind in (GATEWAY, LISTENER_SET) for resource in state.of_type(kind)]
    for name, planned in plan.gateways.items():
        before = _proxied_ports(recorded, name)
        after = _proxied_ports([holder.body for holder in (planned.gateway, *planned.listener_sets)], name)
        if before and before != after and plan.config.controller(name).reloads_with_gap:
            message = f"the Gateway {name} gets other ports, and connections to all of them can be cut for a moment"
            place = plan.stack.place("gateways", name)
            yield warning(Code.TRAFFIC_INTERRUPTED, message, "Run it at a quiet hour.", place, name)


def _unbindable_ports(plan: Plan, state: State) -> Iterator[Finding]:
    """Report live ports that Envoy could not bind under the planned Cilium settings.

    Cilium changes before the Gateways do, and an agent never recovers from a listener that Envoy could not bind.
    """
    if not (plan.config.exposition.host_network and install.serves_gateways(plan.config)):
        return
    gateways = [gateway.inputs for gateway in state.of_type(GATEWAY)]
    recorded = [*gateways, *(listeners.inputs for listeners in state.of_type(LISTENER_SET))]
    holders: dict[int, str] = {}
    for gateway in gateways:
        name = value_at(gateway, "metadata.name")
        is_ciliums = value_at(gateway, "spec.gatewayClassName") in ("cilium", f"cilium-{name}")
        for port in sorted(_proxied_ports(recorded, name)) if is_ciliums else ():
            if holders.setdefault(port, name) != name:
                message = f"the live Gateways {holders[port]} and {name} would both take port {port} of the nodes"
                fix = "Give them different ports, or remove one, in a run of its own. Go to hostNetwork afterwards."
                yield error(Code.PORT_TAKEN, message, fix, plan.stack.place("exposition"), name)
                return
    release, low = plan.cilium.release, [port for port in holders if port < 1024]
    if low and release and not value_at(release.values, settings.KEEP_BIND_CAPABILITY.path):
        layout = plan.config.cilium.envoy
        kept = {
            settings.KEEP_BIND_CAPABILITY.path: True,
            settings.CAPABILITIES_PATH[layout]: [*settings.DEFAULT_CAPABILITIES[layout], settings.BIND_CAPABILITY],
        }
        message = f"Envoy would restart with no right to bind port {low[0]}, before the Gateway has left that port"
        fix = f"For this one run, add to cilium.values:\n{as_yaml(kept)}"
        yield error(Code.PORTS_CHANGED, message, fix, plan.stack.place("gateways", holders[low[0]], "ports"))


def _node_ports_closed(plan: Plan, state: State) -> Iterator[Finding]:
    path = "spec.service.allocateLoadBalancerNodePorts"
    for name, planned in plan.gateways.items():
        last = state.find(_CLASS_CONFIG, planned.gateway.key)
        closes = any(value_at(part.body, path) is False for part in planned.own_class)
        if closes and last and value_at(last.inputs, path) is not False:
            message = f"the Gateway {name} loses its node ports, and may refuse new connections for a moment"
            fix = "Point any client of those ports at the Gateway's address. They let everyone past its sourceRanges."
            yield warning(Code.TRAFFIC_INTERRUPTED, message, fix, plan.stack.place("gateways", name, "service"), name)


def secrets_left(plan: Plan, state: State, gateways: Collection[str] | None) -> Iterator[Finding]:
    """Name the Secrets of the Certificates that this run deletes. They stay, since a host may come back.

    If components are made one by one, `gateways` names those that are fully planned.
    """
    planned = [made for made in plan.objects if made.api_kind == kinds.CERTIFICATE]
    used = {f"{made.namespace}/{made.spec.get('secretName')}" for made in planned}
    used |= {secret.key for secret in plan.brought_secrets}
    kept = {made.key for made in planned}
    for recorded in state.of_type(_CERTIFICATE):
        old, name = Manifest(recorded.inputs), value_at(recorded.inputs, "spec.secretName")
        is_judged = gateways is None or recorded.body["parent"].rpartition(":")[2] in gateways
        is_dropped = is_judged and plan.owns(old) and old.key not in kept
        if is_dropped and isinstance(name, str) and (key := f"{old.namespace}/{name}") not in used:
            message = f"this run removes the {old}, and leaves its private key in the Secret {key}"
            command = shlex.join(["kubectl", "delete", "secret", name, "-n", old.namespace])
            fix = f"Keep it if the certificate may come back. Otherwise run `{command}` afterwards."
            yield warning(Code.SECRET_LEFT, message, fix, plan.stack.place("teams"), key)


def _service_metadata(plan: Plan, state: State) -> Iterator[Finding]:
    """Warn if a Gateway's Service gets other metadata: Cilium's agent then briefly stops leading it to Envoy."""
    for body in (resource.inputs for resource in state.of_type(GATEWAY) if not plan.config.exposition.host_network):
        name, before = value_at(body, "metadata.name"), value_at(body, "spec.infrastructure")
        planned = plan.gateways.get(name)
        is_changed = planned and before != planned.gateway.spec.get("infrastructure")
        if is_changed and plan.config.controller(name).reloads_with_gap:
            message = f"the Service of the Gateway {name} gets other metadata, and may refuse connections for a moment"
            place = plan.stack.place("gateways", name)
            yield warning(Code.TRAFFIC_INTERRUPTED, message, "Run it at a quiet hour.", place, name)


def _proxied_ports(bodies: list[Json], gateway: str) -> set[int]:
    listeners: list[Json] = []
    for body in bodies:
        if (value_at(body, "spec.parentRef.name") or value_at(body, "metadata.name")) == gateway:
            listeners += value_at(body, "spec.listeners") or ()
    return {listener["port"] for listener in listeners if listener["protocol"] not in TRANSPORTS}


def back_to_staging(plan: Plan, find_issuer: Callable[[str], Manifest | None]) -> Iterator[Finding]:
    """Report issuers that go back to staging. The state hides one with a secret, so the preflight also looks live."""
    used = {name for gateway in plan.gateways.values() if gateway.reissue for name in gateway.reissue.servers}
    for name in sorted(used):
        last = find_issuer(name) if plan.client.trust[name].staging else None
        if last and value_at(last.body, "spec.acme.server") == LETS_ENCRYPT["production"]:
            message = f"the issuer {name} would replace certificates that browsers trust with staging's"
            fix = "Keep it. To try staging, declare a second issuer, and give that to a host without users."
            place = plan.stack.place("tls", "issuers", name, "acme", "server")
            yield error(Code.ISSUER_DOWNGRADED, message, fix, place)


def _release_kept(plan: Plan, state: State) -> Iterator[Finding]:
    """Report a release that is renamed or dropped, which Pulumi would install a second time or uninstall."""
    release = plan.cilium.release
    if last := state.find(RELEASE, "cilium"):
        namespace, name = last.inputs["namespace"], last.inputs["name"]
        if release and (release.namespace, release.name) != (namespace, name):
            message = (
                f"Cilium is the Helm release {namespace}/{name}; "
                f"making it {release.namespace}/{release.name} would take down the cluster's network"
            )
            fix = f"Set cilium.namespace to {namespace} and cilium.releaseName to {name}. Helm cannot move a release."
            key = "namespace" if release.namespace != namespace else "releaseName"
            yield error(Code.RELEASE_MOVED, message, fix, plan.stack.place("cilium", key), f"{namespace}/{name}")
        elif release is None and not last.body.get("retainOnDelete"):
            message = "the last `up` had cilium.onDestroy: remove, so this one would uninstall the cluster's network"
            fix = "Run `pulumi up` with onDestroy: keep first, and then set install to false."
            place = plan.stack.place("cilium", "install")
            yield error(Code.RELEASE_REMOVED, message, fix, place, f"{namespace}/{name}")
    if state.find(RELEASE, "cert-manager") and plan.issuers and not plan.issuers.release:
        message = "this stack installed cert-manager, so this run ends by uninstalling it, and renewals stop"
        fix = "Have its new owner install it right afterwards. Its CRDs and the certificates stay."
        yield warning(Code.RELEASE_REMOVED, message, fix, plan.stack.place("tls", "certManager", "install"))


def _envoy_gateway_kept(plan: Plan, state: State) -> Iterator[Finding]:
    """Report a release that is moved or dropped while Gateways need it, since their Envoys would not outlive it."""
    last, part = state.find(RELEASE, envoy_gateway.CHART), plan.envoy_gateway
    if not (last and part and any(frontend.proxy for frontend in plan.client.frontends.values())):
        return
    key = f"{last.inputs['namespace']}/{last.inputs['name']}"
    if part.release is None:
        message = "this stack installed Envoy Gateway, so this run would uninstall it while Gateways need it"
        fix = f"To hand it over, first have the state forget it: `pulumi state delete --force {shlex.quote(last.urn)}`."
        yield error(Code.RELEASE_REMOVED, message, fix, plan.stack.place(envoy_gateway.KEY, "install"), key)
    elif key != f"{part.release.namespace}/{part.release.name}":
        message = f"Envoy Gateway is the Helm release {key}, and another one would give its Gateways new addresses"
        fix = "Keep its namespace and its releaseName. Helm cannot move a release."
        yield error(Code.RELEASE_MOVED, message, fix, plan.stack.place(envoy_gateway.KEY), key)


def _policies_follow(plan: Plan, state: State) -> Iterator[Finding]:
    """Report a policy that would let go of its listener before the listener has moved. Its first target holds it."""
    policies = (made for gateway in plan.gateways.values() for made in gateway.guards if TEAM_LABEL in made.labels)
    for policy in (made for made in policies if made.api_kind == envoy_gateway.SECURITY_POLICY):
        last = state.recorded(policy)
        if last and (held := last.spec.get("targetRefs")) and held[0] not in policy.spec["targetRefs"]:
            message = (
                f"{held[0]['sectionName']} leaves the {held[0]['kind']} {held[0]['name']}, and would be open meanwhile"
            )
            fix = "Remove the host in one run, and add it in its new place in the next."
            yield error(Code.PROTECTION_BYPASSED, message, fix, policy.place(), policy.key)


def _address(plan: Plan, name: str, before: Frontend) -> Iterator[Finding]:
    after = plan.client.frontends.get(name) if name in plan.gateways else None
    place, old = plan.stack.place("gateways", name), ", ".join(before.addresses)
    fix = "Lower the TTL of its hosts' DNS records beforehand, and point them at the output `addresses` afterwards."
    if after is None:
        message = f"the Gateway {name} will be deleted, and stops answering at {old}"
        yield warning(Code.TRAFFIC_INTERRUPTED, message, "Move its hosts and their DNS records first.", place, name)
    elif bool(after.proxy) != bool(before.proxy):
        message = f"the Gateway {name} would change its controller, and its hosts would not be served meanwhile"
        fix = "Add a second Gateway, give the hosts both, move their DNS records, and then remove this one."
        yield error(Code.TRAFFIC_INTERRUPTED, message, fix, place, name)
    elif after.via != before.via:
        new = ", ".join(after.addresses) or "its new addresses"
        message = (
            f"the Gateway {name} goes from {before.via} to {after.via}: its hosts stop answering at {old} "
            f"early in this run, and answer at {new} by its end"
        )
        yield warning(Code.TRAFFIC_INTERRUPTED, message, fix, plan.stack.place("exposition"), name)
    elif after.via == "loadBalancer" and (pin := plan.config.gateways[name].pin) and pin not in before.addresses:
        message = f"the Gateway {name} moves to {pin}, and stops answering at {old}"
        yield warning(Code.TRAFFIC_INTERRUPTED, message, fix, plan.stack.place("gateways", name, "address"), name)
