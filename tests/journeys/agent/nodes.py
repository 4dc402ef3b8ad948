"""The two nodes of the real agent's bench, and what the tests do to them."""

import contextlib
import fcntl
import json

from bench.addresses import NODES
from tests.project import eventually

FIRST, SECOND = NODES
_PROGRAMS = {"cilium-agent": "cilium-agent", "cilium-envoy": "envoy"}


def on(project, node, script):
    return project.bench.kubeadm.node(node).run("sh", "-ec", script)


def pods(project, namespace, selector):
    return json.loads(project.kubectl("get", "pods", "-n", namespace, "-l", selector, "-o", "json").stdout)["items"]


def move(project, deployment, node):
    """Waits until the only pod of NAMESPACE/NAME runs on that node, and gives it."""
    namespace, _, name = deployment.partition("/")
    patch = {"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}}}
    project.kubectl("patch", "deployment", name, "-n", namespace, "-p", json.dumps(patch))
    project.kubectl("rollout", "status", f"deployment/{name}", "-n", namespace, "--timeout=120s")
    (pod,) = eventually(lambda: len(found := pods(project, namespace, f"app={name}")) == 1 and found)
    assert pod["spec"]["nodeName"] == node
    return pod


@contextlib.contextmanager
def envoy_held(project, node):
    """The node's Envoy gets no new configuration during the block."""
    on(project, node, "killall -STOP xds-relay")
    try:
        yield
    finally:
        on(project, node, "killall -CONT xds-relay")


@contextlib.contextmanager
def slow_compiler(project):
    """No agent gets an eBPF program compiled during the block."""
    with project.bench.compiler_lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def crashed(project, container, *nodes):
    """`cilium-agent` or `cilium-envoy` is down on these nodes during the block, and ready again after it."""
    daemons = container.removesuffix("-agent")

    def ready():
        return project.get("daemonset", daemons, "kube-system")["status"]["numberReady"]

    for node in nodes:
        on(project, node, f"mkdir -p /run/crash && touch /run/crash/{container} && killall -9 {_PROGRAMS[container]}")
    try:
        eventually(lambda: ready() == len(NODES) - len(nodes))
        yield
    finally:
        for node in nodes:
            on(project, node, f"rm /run/crash/{container}")
        eventually(lambda: ready() == len(NODES), timeout=180)


def diagnosis(project, url):
    """Gives doctor's exit code, and the first finding of each code in their order."""
    status, report = project.bordure("doctor", url, "--stack", project.stack)
    found = {}
    for finding in report["findings"]:
        found.setdefault(finding["code"], finding)
    return status, found
