"""Checks that a first install of Cilium would work, and leave the cluster's network whole."""

import ipaddress
import itertools
import urllib.parse
from collections.abc import Iterator

from ....cluster.snapshot import Snapshot
from ....findings import Code, Finding, Place, error, some_of, warning
from ....health.cert_manager import HOST_NETWORK_WEBHOOK
from ....kube import addresses, helm_values, kinds
from ....kube.helm_values import value_at
from ....kube.objects import Manifest
from ....plan.model import Plan, Release
from .. import distributions, installation, settings
from ..rules import pools

_PLUGINS = (
    *("antrea-agent", "aws-node", "azure-cns", "calico-node", "canal", "kindnet", "kube-flannel", "kube-ovn-cni"),
    *("kube-router", "ovnkube-node", "rke2-canal", "weave-net"),
)
"""The prefixes of the names of other network plugins' DaemonSets."""
_CANDIDATE_RANGES = ("10.244.0.0/16", "172.20.0.0/16", "100.80.0.0/16", "10.245.0.0/16", "172.21.0.0/16")


def cilium_agents(snapshot: Snapshot) -> list[Manifest]:
    """Return the DaemonSets of Cilium's agents, in whatever namespace and under whatever name."""
    labelled = snapshot.all(kinds.DAEMON_SET, labels=installation.AGENT_LABELS, only_metadata=True)
    return labelled or list(filter(None, [snapshot.get(kinds.DAEMON_SET, "anetd", "kube-system")]))


def renamed_cilium(agent: Manifest, place: Place) -> Finding:
    message = f"the cluster's Cilium is the {agent}, a build of its distribution's that bordure cannot use"
    fix = "Use a cluster on which Cilium can be installed from its chart: on GKE, one without Dataplane V2."
    return error(Code.CILIUM_MANAGED, message, fix, place, agent)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if (release := plan.cilium.release) is None:
        return
    agents = cilium_agents(snapshot)
    if all(agent.key == f"{release.namespace}/{installation.AGENT}" for agent in agents):
        yield from _cluster_info(snapshot, plan, release)
    if not agents:
        yield from _other_plugin(snapshot, plan, release)
        yield from _pod_range(snapshot, plan, release)
        yield from _distribution(snapshot, plan, release)


def api_server(snapshot: Snapshot) -> str:
    """Return the HOST:PORT at which the nodes reach the API server without kube-proxy."""
    distribution = distributions.of(snapshot.all(kinds.NODE))
    if distribution.api_server:
        return distribution.api_server
    url, direct = urllib.parse.urlsplit(snapshot.cluster.server), _api_endpoints(snapshot)
    is_local = url.hostname in ("localhost", "127.0.0.1", "0.0.0.0", "::1")
    # A name or an address in front of several servers outlasts each of them.
    if direct and (is_local or (len(direct) == 1 and distribution is not distributions.EKS)):
        return "{}:{}".format(*direct[0])
    return f"{url.hostname}:{url.port or 443}"


def cluster_info(snapshot: Snapshot, namespace: str | None = None, name: str | None = None) -> bool:
    """Tell whether Cilium's chart can find the API server by itself."""
    found = snapshot.get(kinds.CONFIG_MAP, name or "cluster-info", namespace or "kube-public")
    return found is not None and "https://" in (found.body.get("data") or {}).get("kubeconfig", "")


def free_pod_range(snapshot: Snapshot) -> str | None:
    """Return the cluster's own range for pods, or else one far from the nodes, whose neighbours pods may need."""
    nodes = snapshot.all(kinds.NODE)
    given = (ipaddress.ip_network(node.spec["podCIDR"]) for node in nodes if node.spec.get("podCIDR"))
    own = [str(cidr.supernet(new_prefix=16)) for cidr in given if cidr.version == 4 and cidr.prefixlen >= 16]
    near = {address.partition(".")[0] for address in pools.node_addresses(nodes)}
    others = sorted(_CANDIDATE_RANGES, key=lambda cidr: cidr.partition(".")[0] in near)
    taken = _machines(snapshot) | _inside(snapshot)
    return next((cidr for cidr in (*own, *others) if not _clashes(ipaddress.IPv4Network(cidr), taken)), None)


def _cluster_info(snapshot: Snapshot, plan: Plan, release: Release) -> Iterator[Finding]:
    where = (release.values.get(f"k8sServiceLookup{part}") for part in ("Namespace", "ConfigMapName"))
    if release.values.get("k8sServiceHost") == "auto" and not cluster_info(snapshot, *where):
        message = "`auto` needs the ConfigMap kube-public/cluster-info, which only kubeadm and kind make"
        fix = f"Set cluster.apiServer to {api_server(snapshot)}, or to another address at which the nodes reach it."
        yield error(Code.API_SERVER_UNKNOWN, message, fix, plan.stack.place("cluster", "apiServer"))


def _other_plugin(snapshot: Snapshot, plan: Plan, release: Release) -> Iterator[Finding]:
    """Report another network plugin. A ready node shows even an unknown one, since it needs a plugin's config."""
    if settings.is_chained(release.values):
        return
    nodes, place = snapshot.all(kinds.NODE), plan.stack.place("cilium", "replaceCni")
    known = [plugin for plugin in snapshot.all(kinds.DAEMON_SET) if plugin.name.startswith(_PLUGINS)]
    running = [plugin for plugin in known if plugin.status.get("desiredNumberScheduled") != 0]
    ready = [node.name for node in nodes if node.holds("Ready")]
    # The config of a plugin that was switched off stays on the nodes, and so does that of an earlier Cilium.
    is_explained = known or snapshot.cluster.serves(kinds.CILIUM_NODE)
    if not plan.config.cilium.replace_cni and (running or (ready and not is_explained)):
        sign = f"the {running[0]} runs" if running else f"the node {ready[0]} is ready"
        message = f"the cluster has another network plugin ({sign}); Cilium over it would split the pods' network"
        fix = f"{distributions.of(nodes).without_plugin}. Or set cilium.replaceCni, and restart every pod after `up`."
        yield error(Code.OTHER_NETWORK_PLUGIN, message, fix, place)
    elif pods := [pod.key for pod in _wired_pods(snapshot)]:
        message = f"these pods stay on the old network, and may not reach the others: {some_of(pods, 5)}"
        yield warning(Code.TRAFFIC_INTERRUPTED, message, "Restart them once Cilium runs.", place)


def _pod_range(snapshot: Snapshot, plan: Plan, release: Release) -> Iterator[Finding]:
    for pods in settings.pod_ranges(release.values):
        # Nodes take their blocks from the start of the range. The default one holds nearly every cluster's Services.
        soon = next(pods.subnets(new_prefix=16)) if pods == settings.DEFAULT_POD_RANGE else pods
        machines = _machines(snapshot) | plan.known_addresses
        if clashes := _clashes(pods, machines) + _clashes(soon, _inside(snapshot)):
            message = f"the pods' range {pods} holds {some_of(clashes, 3)}, which pods would take"
            fix = f"Set cilium.podCidr to a range that your network does not use, such as {free_pod_range(snapshot)}."
            yield error(Code.POD_RANGE_OVERLAP, message, fix, plan.stack.place("cilium", "podCidr"))


def _distribution(snapshot: Snapshot, plan: Plan, release: Release) -> Iterator[Finding]:
    found, values = distributions.of(snapshot.all(kinds.NODE)), release.values
    held = (value_at(values, path) for path in found.values if "capabilities" in path)
    webhook = plan.issuers.release.values.get("webhook") or {} if plan.issuers and plan.issuers.release else None
    fix = f"Add these to cilium.values:\n{helm_values.as_yaml(found.values)}"
    if any(names is None or distributions.FORBIDDEN_ON_TALOS in names for names in held):
        message = f"Talos refuses the capability {distributions.FORBIDDEN_ON_TALOS}, so Cilium's agent would not start"
        yield error(Code.CILIUM_VALUES_MISSING, message, fix, plan.stack.place("cilium", "values"))
    is_overlay_on_eks = found is distributions.EKS and settings.pod_ranges(values)
    if is_overlay_on_eks and webhook is not None and not webhook.get("hostNetwork"):
        message = "EKS's API server cannot reach pods of an overlay network, and so not cert-manager's webhook"
        fix += f"\nOr keep the overlay, and set tls.certManager.values to {HOST_NETWORK_WEBHOOK}."
        yield error(Code.CILIUM_VALUES_MISSING, message, fix, plan.stack.place("cilium", "values"))


def _api_endpoints(snapshot: Snapshot) -> list[tuple[str, int]]:
    found = snapshot.get(kinds.ENDPOINT_SLICE, "kubernetes", "default")
    body = found.body if found else {}
    return [(endpoint["addresses"][0], body["ports"][0]["port"]) for endpoint in body.get("endpoints") or ()]


def _machines(snapshot: Snapshot) -> dict[str, str]:
    servers = {address: "the API server" for address, _ in _api_endpoints(snapshot)}
    return servers | pools.node_addresses(snapshot.all(kinds.NODE))


def _inside(snapshot: Snapshot) -> dict[str, str]:
    """Return the addresses of Services, and of the pods of an earlier network, each with its holder."""
    ranges = itertools.chain.from_iterable(declared.spec["cidrs"] for declared in snapshot.all(kinds.SERVICE_CIDR))
    services = {service.spec.get("clusterIP", ""): f"the {service}" for service in snapshot.all(kinds.SERVICE)}
    pods = {pod.status["podIP"]: f"the {pod}" for pod in _wired_pods(snapshot)}
    return dict.fromkeys(ranges, "the Services' range") | services | pods


def _wired_pods(snapshot: Snapshot) -> list[Manifest]:
    running = (pod for pod in snapshot.all(kinds.POD) if pod.status.get("phase") == "Running")
    return [pod for pod in running if pod.status.get("podIP") and not pod.spec.get("hostNetwork")]


def _clashes(pods: ipaddress.IPv4Network, taken: dict[str, str]) -> list[str]:
    """Describe each address or range that the pods' range overlaps. `taken` says whose each one is."""
    usable = (text for text in taken if addresses.is_ip(text.partition("/")[0]) and not addresses.is_ipv6(text))
    return [f"{text} ({taken[text]})" for text in usable if pods.overlaps(ipaddress.IPv4Network(text))]
