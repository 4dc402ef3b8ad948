"""From what curl saw to what is wrong in the cluster, as far as these credentials can see."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from ..contract import Listener, Reach
from ..findings import CannotTell, Finding, error
from ..plan import cilium
from . import installation, kinds
from .cluster import Cluster

_ENVOY_COMPLAINT = re.compile(r"cannot bind|rejected|NACK|Error adding/updating listener", re.IGNORECASE)
_ABOUT_ENVOY = {
    "nothing-listening",
    "no-answer",
    "handshake-failed",
    "stale-configuration",
    "plain-http-wrong",
}
_ABOUT_CERTIFICATES = {"handshake-failed", "wrong-certificate", "nothing-listening"}
_MOST_HOSTS = 5


def behind(cluster: Cluster, symptoms: Sequence[Finding], reach: Reach, listeners: Sequence[Listener]) -> list[Finding]:
    codes = {symptom.code for symptom in symptoms}
    failing = {symptom.object for symptom in symptoms if symptom.code in _ABOUT_CERTIFICATES}
    secure = [listener for listener in listeners if listener.protocol == "HTTPS" and listener.host in failing]
    searches = [_certificate(cluster, listener) for listener in secure[:_MOST_HOSTS]]
    if codes & _ABOUT_ENVOY and any(entrance.via != "controller" for entrance in reach.entrances.values()):
        searches[:0] = [_bind_rights(cluster, reach, listeners), _envoy_log(cluster, reach.cilium_namespace)]
    found: list[Finding] = []
    for search in searches:
        with contextlib.suppress(CannotTell):
            found += search
    return list(dict.fromkeys(found))


def _bind_rights(cluster: Cluster, reach: Reach, listeners: Sequence[Listener]) -> Iterator[Finding]:
    low = [each.port for each in listeners if each.port < 1024 and reach.entrances[each.gateway].via == "hostNetwork"]
    found = installation.read_cilium(cluster, reach.cilium_namespace) if low else None
    if found is None:
        return
    missing = found.missing_capabilities(low_ports=True)
    if found.config.get("envoy-keep-cap-netbindservice") != "true":
        missing[cilium.KEEP_CAPABILITY_PATH] = True
    if missing:
        message = f"Envoy cannot bind port {low[0]}: it lacks {cilium.BIND_CAPABILITY}, or drops it"
        yield error("envoy-cannot-bind", message, f"Set these Helm values:\n{installation.as_yaml(missing)}")


def _envoy_log(cluster: Cluster, namespace: str) -> Iterator[Finding]:
    for pod in cluster.list(kinds.POD, namespace, labels="k8s-app in (cilium-envoy, cilium)")[:10]:
        name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]["name"]
        lines = cluster.log(namespace, name, container, tail=200).splitlines()
        if last := next((line for line in reversed(lines) if _ENVOY_COMPLAINT.search(line)), None):
            said = f"the last complaint in the log of {namespace}/{name}: {last.strip()[-400:]}"
            if "cannot bind" in last:
                fix = "Free the port on that node, or give Envoy the capability to bind it."
                yield error("envoy-cannot-bind", f"Envoy cannot bind its port; {said}", fix)
            else:
                fix = "Mend or remove the route or listener that it names; `bordure check` finds most."
                yield error("envoy-rejects-configuration", f"Envoy has refused a configuration; {said}", fix)
            return


def _certificate(cluster: Cluster, listener: Listener) -> Iterator[Finding]:
    kind, namespace, name = listener.parent
    parent = cluster.get(kinds.LISTENER_SET if kind == "ListenerSet" else kinds.GATEWAY, name, namespace) or {}
    declared = (entry for entry in parent.get("spec", {}).get("listeners", ()) if entry["name"] == listener.name)
    secret = next((entry["tls"]["certificateRefs"][0]["name"] for entry in declared if "tls" in entry), None)
    certificates = cluster.list(kinds.CERTIFICATE, namespace)
    certificate = next((each for each in certificates if each["spec"]["secretName"] == secret), None)
    if certificate and not kinds.holds(certificate, "Ready"):
        reasons = [kinds.condition(certificate.get("status"), "Ready").get("message", "cert-manager has not seen it")]
        reasons += _issuer_trouble(cluster, certificate["spec"]["issuerRef"]["name"])
        challenges = (each for each in cluster.list(kinds.CHALLENGE, namespace) if each.get("status", {}).get("reason"))
        reasons += (
            c["status"]["reason"] for c in challenges if c["spec"]["dnsName"] == listener.host.removeprefix("*.")
        )
        message = f"the Certificate {kinds.key(certificate)} is not ready: {'; '.join(reasons)}"
        fix = f"See `kubectl describe certificate,certificaterequest,order,challenge -n {namespace}`."
        yield error("certificate-not-ready", message, fix, object=listener.host)
    elif secret and not certificate and not cluster.get(kinds.SECRET, secret, namespace):
        message = f"the Secret {namespace}/{secret}, which should serve {listener.host}, does not exist"
        fix = f"Make it: `kubectl create secret tls {secret} -n {namespace} --cert FILE --key FILE`."
        yield error("certificate-not-ready", message, fix, object=listener.host)


def _issuer_trouble(cluster: Cluster, name: str) -> Iterator[str]:
    issuer = cluster.get(kinds.CLUSTER_ISSUER, name)
    if issuer is None:
        yield f"there is no ClusterIssuer {name}"
    elif not kinds.holds(issuer, "Ready"):
        yield f"the ClusterIssuer {name} is not ready ({kinds.condition(issuer.get('status'), 'Ready').get('message')})"
