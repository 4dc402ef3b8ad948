"""The bench's API server and Gateways, as the comparison needs them."""

import base64
import concurrent.futures
import contextlib
import http.client
import json
import re
import socket
import ssl
import subprocess
import time
from typing import NamedTuple

import kubernetes

from bench import pki
from bordure.controllers.cilium.capacity import envoy_config_size
from bordure.controllers.cilium.stalls import proxy_stalls, route_stalls
from bordure.kube.objects import GATEWAY_GROUP
from bordure.kube.route_kinds import ROUTE_KINDS
from tests.unit.routing import objects

from .generator import NAMESPACES, SECRETS, SERVICES, Generator

_POOL = "198.18.0.0/22"
_BATCH_KINDS = (*ROUTE_KINDS, "ListenerSet", "Gateway", "ReferenceGrant")
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname = False
_ANY_CERTIFICATE.verify_mode = ssl.CERT_NONE


def certificate():
    """The data of a TLS Secret."""
    identity = pki.issue("generated")
    pair = {"tls.crt": identity.certificate, "tls.key": identity.key}
    return {name: base64.b64encode(pem).decode() for name, pem in pair.items()}


def workloads():
    """What all configurations share on any controller: namespaces, certificates and echo servers."""
    data = certificate()
    for namespace, labels in NAMESPACES.items():
        yield _labelled(objects.body("v1", "Namespace", namespace), labels)
        yield objects.body("v1", "ServiceAccount", f"{namespace}/echo")
        for name in SECRETS:
            yield objects.body("v1", "Secret", f"{namespace}/{name}", type="kubernetes.io/tls", data=data)
        for name in SERVICES:
            yield from echo(f"{namespace}/{name}", {"app": name}, http=(80, 9898), https=(443, 9443))


def surroundings():
    """The workloads, and addresses for Cilium's Gateways."""
    yield from workloads()
    ours = {"key": "io.kubernetes.service.namespace", "operator": "In", "values": list(NAMESPACES)}
    selector = {"serviceSelector": {"matchExpressions": [ours]}}
    pool = {"blocks": [{"cidr": _POOL}], "allowFirstLastIPs": "No", **selector}
    yield objects.body("cilium.io/v2", "CiliumLoadBalancerIPPool", "generated", spec=pool)
    policy = {"loadBalancerIPs": True, **selector}
    yield objects.body("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "generated", spec=policy)


def echo(key, labels, **ports):
    """A pod and its Service. Each port is a pair: that of the Service, and that of the pod."""
    listed = [{"name": name, "containerPort": inner} for name, (_, inner) in ports.items()]
    variable = {"name": "PORTS", "value": " ".join(f"{name}={inner}" for name, (_, inner) in ports.items())}
    container = {"name": "echo", "image": "example.org/echo:1", "ports": listed, "env": [variable]}
    pod = {"serviceAccountName": "echo", "containers": [container]}
    yield _labelled(objects.body("v1", "Pod", key, spec=pod), labels)
    served = [{"name": name, "port": outer, "targetPort": inner} for name, (outer, inner) in ports.items()]
    yield objects.body("v1", "Service", key, spec={"selector": labels, "ports": served})


def _labelled(body, labels):
    body["metadata"]["labels"] = labels
    return body


def _collection(api_version, kind, namespace=None):
    root = "/api" if api_version == "v1" else "/apis"
    plural = re.sub("(?<=[cx])y$", "ie", kind.lower()).replace("class", "classe") + "s"
    return f"{root}/{api_version}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"


class Cluster:
    """The API server, and all that the comparison must know of Cilium. Another controller overrides the latter."""

    generator = Generator
    batch, requests_each, passes, pause = 25, 30, 2, 1
    surroundings = staticmethod(surroundings)

    def __init__(self):
        self._client = kubernetes.dynamic.DynamicClient(kubernetes.config.new_client_from_config())

    def _call(self, method, path, body=None, **options):
        return json.loads(self._client.request(method, path, body, serialize=False, **options).data)

    def create(self, body):
        """Stamps the body with its creation time alone: the prediction must fill in defaults itself."""
        path = _collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace"))
        created = self._call("post", path, body)
        body["metadata"]["creationTimestamp"] = created["metadata"]["creationTimestamp"]

    def provide(self, bodies):
        for body in bodies:
            with contextlib.suppress(kubernetes.dynamic.exceptions.ConflictError):
                self.create(body)

    def delete(self, body):
        path = _collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace"))
        self._call("delete", f"{path}/{body['metadata']['name']}")

    def replace_spec(self, body):
        path = _collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace"))
        patch = [{"op": "replace", "path": "/spec", "value": body["spec"]}]
        self._call("patch", f"{path}/{body['metadata']['name']}", patch, content_type="application/json-patch+json")

    def delete_all(self, api_version, kinds, namespaces):
        paths = [_collection(api_version, kind, namespace) for kind in kinds for namespace in namespaces]
        in_parallel(lambda path: self._call("delete", path), paths)

    def await_pods(self, namespaces=NAMESPACES):
        """On a busy machine the agents take minutes to compile the first pods' programs."""
        for namespace in namespaces:
            wait = ["kubectl", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=600s", "-n", namespace]
            subprocess.run(wait, check=True, capture_output=True)

    def names_for(self, names):
        """The names of a batch's Gateways."""
        return names

    def await_proxies(self, gateways):
        """Cilium's run on every node from the start."""

    def read(self, kind, api_version=f"{GATEWAY_GROUP}/v1", labels=None):
        items = self._call("get", _collection(api_version, kind), label_selector=labels)["items"]
        return {f"{item['metadata']['namespace']}/{item['metadata']['name']}": item for item in items}

    def clear(self):
        """Deletes the last batch, and waits until its Envoy configurations have gone with it."""
        self.delete_all(f"{GATEWAY_GROUP}/v1", _BATCH_KINDS, NAMESPACES)
        for _ in range(240):
            left = self.read("CiliumEnvoyConfig", "cilium.io/v2")
            if not any(key.partition("/")[0] in NAMESPACES for key in left):
                return
            time.sleep(0.5)
        raise TimeoutError("the Envoy configurations of deleted Gateways are still there")

    def withdraw(self, bodies):
        """Deletes the cluster-wide ones of these, which could disturb other tests."""
        for body in bodies:
            if body["apiVersion"].startswith("cilium.io/"):
                self.delete(body)

    def addresses(self):
        found = {}
        for key, gateway in self.read("Gateway").items():
            if addresses := gateway.get("status", {}).get("addresses"):
                found[key] = addresses[0]["value"]
        return found

    def sockets(self):
        """A function from a request to the address and port that it is sent to, or to None."""
        addresses = self.addresses()
        return lambda request: (addresses[request.gateway], request.port) if request.gateway in addresses else None

    def stalls(self, verdicts):
        routes = verdicts.routes_of(lambda controller: controller.can_stall)
        in_routes = any(next(route_stalls(route), None) for route in routes)
        proxies = verdicts.proxies.values()
        return in_routes or any(proxy.contested_ports or next(proxy_stalls(proxy), None) for proxy in proxies)

    def comparable(self, verdict, predicted, written):
        """The predicted and the written conditions, as far as they must agree.

        Programmed is left out: it tells of the address, which the objects do not decide.
        """
        return predicted, {name: value for name, value in written.items() if name != "Programmed"}

    def size_ratios(self, verdicts):
        """Our estimate of each Envoy configuration's size, over its real size."""
        ratios = []
        for key, config in self.read("CiliumEnvoyConfig", "cilium.io/v2").items():
            if proxy := verdicts.proxies.get(key.replace("cilium-gateway-", "")):
                ratios.append(envoy_config_size(proxy) / len(json.dumps(config, separators=(",", ":"))))
        return ratios


class Answer(NamedTuple):
    status: int | None = None
    location: str | None = None
    service: str | None = None
    forwarded: tuple[str, str] | None = None
    """The Host and target that the backend saw; None if Envoy did not read the request."""


def send(socket_address, request, headers=None):
    """`headers` is filled with those of the `response`, and of the `request` as its backend got it."""
    headers = {} if headers is None else headers
    if socket_address is None:
        return Answer()
    try:
        with contextlib.closing(http.client.HTTPConnection(*socket_address)) as connection:
            connection.sock = socket.create_connection(socket_address, timeout=3)
            if request.scheme == "https":
                connection.sock = _ANY_CERTIFICATE.wrap_socket(connection.sock, server_hostname=request.host)
            connection.putrequest(request.method, request.target, skip_host=True)
            connection.putheader("Host", request.authority)
            for name, value in request.headers:
                if name != "Host":
                    connection.putheader(name, value)
            connection.endheaders()
            response = connection.getresponse()
            content = response.read()
    except (OSError, http.client.HTTPException):
        return Answer()
    headers["response"] = {name.lower(): response.getheader(name) for name, _ in response.getheaders()}
    if response.getheader("content-type") != "application/json":
        return Answer(response.status, response.getheader("location"))
    echoed = json.loads(content)
    headers["request"] = {name.lower(): value for name, value in echoed["headers"].items()}
    forwarded = (echoed["host"], echoed["path"]) if "x-forwarded-proto" in headers["request"] else None
    return Answer(response.status, None, f"{echoed['namespace']}/{echoed['hostname']}", forwarded)


def in_parallel(function, items):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))
