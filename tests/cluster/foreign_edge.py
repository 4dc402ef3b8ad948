"""An edge that bordure did not make: Helm and plain objects."""

import base64
import json

import yaml

from bench import pki
from bench.projects import workload
from bordure import upstream
from bordure.controllers.cilium import versions
from tests.manifests import make
from tests.project import eventually

API = "gateway.networking.k8s.io/v1"
WEB, SHOP, DB = "web.banc.test", "shop.banc.test", "db.banc.test"
ADDRESS = "192.0.2.100"
CAPABILITIES = ["NET_ADMIN", "SYS_ADMIN", "NET_BIND_SERVICE"]
CA = pki.issue("lab")


def tls_secret(key, identity, authority=CA):
    parts = {"tls.crt": identity.certificate, "tls.key": identity.key, "ca.crt": authority.certificate}
    data = {name: base64.b64encode(content).decode() for name, content in parts.items()}
    return make("v1", "Secret", key, type="kubernetes.io/tls", data=data)


def listener(host, *, name=None, port=443, secret=None):
    name = name or host.partition(".")[0]
    shop_only = {"from": "Selector", "selector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}
    tls = {"certificateRefs": [{"name": secret or name}]}
    fields = {"name": name, "hostname": host, "port": port, "allowedRoutes": {"namespaces": shop_only}}
    return fields | (
        {"protocol": "TLS", "tls": {"mode": "Passthrough"}} if name == "db" else {"protocol": "HTTPS", "tls": tls}
    )


def gateway(*more, key="edge/main", listeners=None, **spec):
    usual = [{"name": "http", "protocol": "HTTP", "port": 80}, listener(WEB), listener(SHOP), listener(DB)]
    spec = {"gatewayClassName": "cilium", "listeners": [*(listeners or usual), *more], **spec}
    return make(API, "Gateway", key, spec=spec)


def to(name="web", port=8080, **reference):
    return {"backendRefs": [{"name": name, "port": port, **reference}]}


def route(*rules, key="shop/web", host=WEB, section="web", parent="edge/main", kind="HTTPRoute"):
    namespace, _, name = parent.partition("/")
    parents = [{"namespace": namespace, "name": name, "sectionName": section}]
    return make(API, kind, key, spec={"parentRefs": parents, "hostnames": [host], "rules": list(rules) or [to()]})


def passthrough(key="shop/db"):
    return route(to("db", 8443), key=key, host=DB, section="db", kind="TLSRoute")


def certificate(issuer="lab"):
    spec = {"secretName": "shop", "dnsNames": [SHOP], "issuerRef": {"name": issuer}}
    return make("cert-manager.io/v1", "Certificate", "edge/shop", spec=spec)


def web_service(**changes):
    service = workload("web", "shop")[1]
    return service | {"spec": service["spec"] | changes}


POOL = make("cilium.io/v2", "CiliumLoadBalancerIPPool", "lan", spec={"blocks": [{"start": ADDRESS, "stop": ADDRESS}]})
L2_POLICY = make("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "lan", spec={"loadBalancerIPs": True})
HEALTHY = [
    *(make("v1", "Namespace", name) for name in ("edge", "shop", "other")),
    POOL,
    L2_POLICY,
    tls_secret("edge/lab", CA),
    tls_secret("edge/web", pki.issue(WEB, by=CA, hosts=[WEB])),
    make("cert-manager.io/v1", "Issuer", "edge/lab", spec={"ca": {"secretName": "lab"}}),
    certificate(),
    gateway(),
    *workload("web", "shop"),
    *workload("sick", "shop", ready=False),
    *workload("db", "shop", port=8443, port_name="tls"),
    *workload("web", "other"),
    route(),
    route(key="shop/shop", host=SHOP, section="shop"),
    passthrough(),
]


def _identity(body):
    return body["kind"], body["metadata"].get("namespace"), body["metadata"]["name"]


class ForeignEdge:
    def __init__(self, bench):
        self.bench = bench

    def install(self):
        chart = upstream.chart("cert-manager", upstream.CERT_MANAGER)
        release = ("cert-manager", chart, "-n", "cert-manager", "--create-namespace")
        self.bench.run("helm", "install", *release, "--set", "crds.enabled=true")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.apply(*HEALTHY)

    def kubectl(self, *argv, **options):
        return self.bench.run("kubectl", *argv, **options).stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))

    def delete(self, *objects):
        self.kubectl("delete", "--ignore-not-found", "-f", "-", input=yaml.safe_dump_all(objects))

    def restore(self, *objects):
        """Each goes back to its healthy form, or away if it has none."""
        healthy = {_identity(body): body for body in HEALTHY}
        if strays := [body for body in objects if _identity(body) not in healthy]:
            self.delete(*strays)
        if known := [healthy[_identity(body)] for body in objects if _identity(body) in healthy]:
            self.apply(*known)

    def set_values(self, *settings):
        chart = upstream.chart("cilium", versions.CILIUM)
        values = (f"--set-json={path}={json.dumps(value)}" for path, value in settings)
        self.bench.run("helm", "upgrade", "cilium", chart, "-n", "kube-system", "--reuse-values", *values)

    def restart_operator(self):
        self.kubectl("rollout", "restart", "-n", "kube-system", "deployment/cilium-operator")

    def doctor(self, *argv):
        result = self.bench.run("bordure", "doctor", *argv, "--format", "json", check=False)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)

    def diagnosed(self, *codes, link=None, argv=(), exit_code=None):
        """Waits until doctor gives exactly these codes in this order, and gives the first finding."""
        wanted = (int(bool(codes)) if exit_code is None else exit_code, list(codes), {link} - {None})
        seen = []

        def matches():
            status, report = self.doctor(*argv)
            found = list(dict.fromkeys(finding["code"] for finding in report["findings"]))
            links = {path["brokenLink"] for path in report.get("paths", ())} - {None}
            seen[:] = report["findings"]
            return (status, found, links) == wanted

        try:
            eventually(matches, timeout=120)
        except AssertionError as late:
            raise AssertionError(f"doctor should give {wanted}, and says {json.dumps(seen, indent=1)}") from late
        return seen[0] if seen else None

    def is_healthy(self):
        return self.diagnosed() is None
