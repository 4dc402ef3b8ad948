"""Finds changes to what runs that would cut traffic, or that Cilium cannot make."""

import itertools
from collections.abc import Iterable, Iterator

from ....cluster import lookup, workloads
from ....cluster.api import ApiClient
from ....findings import Code, Finding, error
from ....kube import addresses, kinds, selectors
from ....kube.objects import GATEWAY_NAME_LABEL, Manifest
from ....kube.version import Version
from ....plan import metadata, pool
from ....plan.model import Plan
from .. import installation, versions


def check(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    found = lookup.read_cilium(cluster, plan.config.cilium.namespace)
    if found is None:
        return
    if plan.cilium.release:
        yield from _minor_versions(cluster, plan, found)
    if not found.host_network:
        yield from _addresses(cluster, plan)
    elif plan.config.exposition.host_network:
        # The release is upgraded before a Gateway is written, so the planned version takes the change.
        version = plan.cilium_version if plan.cilium.release else found.version or plan.cilium_version
        yield from _ports(cluster, plan, version)


def _minor_versions(cluster: ApiClient, plan: Plan, found: installation.CiliumSetup) -> Iterator[Finding]:
    wanted, place = plan.cilium_version, plan.stack.place("cilium", "version")
    if found.version is None or found.version.series == wanted.series:
        return
    if _skips(found.version, wanted):
        between = found.version.major, found.version.minor + (1 if wanted > found.version else -1)
        step = versions.short(between)
        fix = f"Bring it to the newest {step} with Helm first."
        if between >= min(versions.MINORS):
            fix = f"Run `pulumi up` with the newest {step} first."
        message = f"the cluster runs Cilium {found.version}, and going to {wanted} would skip {step}"
        yield error(Code.CILIUM_MINOR_SKIPPED, message, fix, place)
        return
    running = map(installation.image_version, workloads.pods(cluster, found.agent))
    if behind := next((version for version in running if version and _skips(version, wanted)), None):
        message = f"some nodes still run Cilium {behind}, and would go straight to {wanted}"
        fix = f"Wait for `kubectl rollout status -n {plan.config.cilium.namespace} daemonset/cilium`."
        yield error(Code.CILIUM_MINOR_SKIPPED, message, fix, place)


def _skips(old: Version, new: Version) -> bool:
    return old.major != new.major or abs(old.minor - new.minor) > 1


def _addresses(cluster: ApiClient, plan: Plan) -> Iterator[Finding]:
    """Report the addresses that the planned pool takes from live Services, which lose them at once."""
    live = cluster.get(kinds.POOL, pool.NAME)
    if live is None or not plan.owns(live):
        return
    if plan.pool and live.spec.get("blocks") == plan.pool.pool.spec["blocks"]:
        return
    before = addresses.read_blocks(live).values()
    after = plan.config.exposition.pool.blocks if plan.config.exposition.pool else ()
    for service in cluster.list(kinds.SERVICE):
        for address in addresses.of_load_balancer(service):
            is_lost = any(block.holds(address) for block in before) and not any(block.holds(address) for block in after)
            if is_lost and not _gives_up(plan, service, address):
                yield _address_in_use(plan, service, address)


def _gives_up(plan: Plan, service: Manifest, address: str) -> bool:
    """Tell whether the config asks that this Service's Gateway goes, or does without the pool's address."""
    name = service.labels.get(GATEWAY_NAME_LABEL)
    if name is None:
        return False
    planned = plan.gateways.get(name)
    if planned is None or planned.gateway.namespace != service.namespace:
        return True
    settings = plan.config.gateways[name]
    needs_no_pool = settings.service.type == "NodePort" or bool(settings.service.load_balancer_class)
    moves_to_another = plan.pool is None and settings.address not in (None, address)
    return plan.config.exposition.host_network or needs_no_pool or moves_to_another


def _address_in_use(plan: Plan, service: Manifest, address: str) -> Finding:
    name = service.labels.get(GATEWAY_NAME_LABEL)
    setting = f"gateways.{name}.address"
    if name is None:
        fix = "Give that Service an address of another pool first."
    elif plan.pool:
        fix = f"Keep the address in a block, move {setting} and run `pulumi up`; shrink the pool afterwards."
    else:
        fix = f"Keep the pool, or set {setting} to what another load balancer gives it, or via to hostNetwork."
    change = "shrinking" if plan.pool else "deleting"
    message = f"{change} the pool would take {address} from the Service {service.key}"
    return error(Code.ADDRESS_IN_USE, message, fix, plan.stack.place("exposition", "lbIpam"), service.key)


def _ports(cluster: ApiClient, plan: Plan, version: Version) -> Iterator[Finding]:
    planned = {
        wanted.gateway.key: (name, _ports_of((wanted.gateway, *wanted.listener_sets)))
        for name, wanted in plan.gateways.items()
        if plan.config.controller(name).listens_on_nodes
    }
    mark = selectors.as_text(metadata.stack_mark(plan.stack.name))
    takes_new_ports = version >= versions.Since.PORT_CHANGES
    for gateway in cluster.list(kinds.GATEWAY, labels=mark):
        key, namespace, name = gateway.key, gateway.namespace, gateway.name
        if gateway.spec["gatewayClassName"] != installation.CLASS_NAME or (key in planned and takes_new_ports):
            continue
        sets = cluster.list(kinds.LISTENER_SET, namespace, labels=mark)
        held = _ports_of([gateway, *(child for child in sets if child.spec["parentRef"]["name"] == name)])
        delete = f"`kubectl delete gateway {name} -n {namespace}` and then `pulumi up --refresh`"
        if key not in planned:
            # Pulumi deletes last, and only after the gates, which the new Gateway could not pass.
            for heir, ports in planned.values():
                if shared := ports & held:
                    message = f"the Gateway {key} holds port {min(shared)} of the nodes, so {heir} cannot replace it"
                    fix = f"Keep its name and namespace. Or, with its hosts down meanwhile, run {delete}."
                    yield error(Code.PORT_TAKEN, message, fix, plan.stack.place("gateways", heir), heir)
        elif held != planned[key][1]:
            message = (
                f"on Cilium {version}, Envoy refuses to change a live Gateway's ports from {_listed(held)} "
                f"to {_listed(planned[key][1])}, and then takes no other change of its listeners"
            )
            fix = f"Upgrade to {versions.Since.PORT_CHANGES} or later first. "
            fix += f"Or, with its hosts down meanwhile, run {delete}."
            yield error(Code.PORTS_CHANGED, message, fix, plan.stack.place("gateways", name, "ports"), name)


def _ports_of(parents: Iterable[Manifest]) -> set[int]:
    listeners = itertools.chain.from_iterable(parent.spec["listeners"] for parent in parents)
    return {listener["port"] for listener in listeners}


def _listed(ports: set[int]) -> str:
    return " and ".join(map(str, sorted(ports)))
