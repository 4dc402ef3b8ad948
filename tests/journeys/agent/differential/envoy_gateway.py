"""What the comparison does otherwise for Envoy Gateway, which must be installed already."""

import contextlib
import dataclasses
import subprocess
import time

import kubernetes

from bordure.controllers.envoy_gateway import installation
from bordure.kube.objects import GATEWAY_GROUP
from bordure.kube.route_kinds import ROUTE_KINDS
from bordure.routing import ListenerVerdict, flaws
from bordure.routing.proxies import repeats
from tests.unit.routing import objects

from .cluster import Cluster, workloads
from .generator import CLIENT_RANGES, HOME, NAMESPACES, Generator

CLASS = "generated"
_OWN_API = installation.PROXY.api_version
_OWNER = tuple(f"{installation.GROUP}/owning-gateway-{part}" for part in ("namespace", "name"))
_ODD_PATHS = (
    "/x/../a",
    "/%61/b",
    "/a%2Fb",
    "/a//b/.",
    "/a/%2e%2E/ab",
    "//a%2f7?p=1",
    "/a%5Cb",
    "/a/%41%20",
    "/../a/b/..",
)
_CLIENT_SETTINGS = (
    {"path": {"disableMergeSlashes": True}},
    {"path": {"escapedSlashesAction": "KeepUnchanged"}},
    {"path": {"escapedSlashesAction": "RejectRequest"}, "headers": {"withUnderscoresAction": "DropHeader"}},
    {"path": {"escapedSlashesAction": "UnescapeAndForward"}, "headers": {"withUnderscoresAction": "Allow"}},
)
_UNPREDICTED = ("RouteRulesOverlap", "BackendsAvailable", "OverlappingTLSConfig")


def own_class(name, namespace, replicas=1, **settings):
    """A class whose Envoys are behind node ports, see the client's address, and end at once."""
    workload = {"replicas": replicas, "container": {"resources": {"requests": {"cpu": "1m"}}}}
    service = {"type": "NodePort", "externalTrafficPolicy": "Local"}
    spec = {
        "provider": {"type": "Kubernetes", "kubernetes": {"envoyDeployment": workload, "envoyService": service}},
        "shutdown": {"drainTimeout": "1s", "minDrainDuration": "0s"},
        "telemetry": {"accessLog": {"disable": True}},
        "concurrency": 1,
    }
    yield objects.body(_OWN_API, "EnvoyProxy", f"{namespace}/{name}", spec=spec | settings)
    named = {"group": installation.GROUP, "kind": "EnvoyProxy", "namespace": namespace, "name": name}
    yield objects.api_object("GatewayClass", name, controllerName=installation.CONTROLLER_NAME, parametersRef=named)


class PolicyGenerator(Generator):
    """Adds policies, fixed answers, and requests that are normalised or refused."""

    serial = 0

    def configuration(self, name):
        self.serial += 1
        bodies = super().configuration(name)
        spec = bodies[0]["spec"]
        # Every other Gateway merges its backends, as a stack's does.
        spec["gatewayClassName"] = CLASS + "-merging" * (int(name[1:]) % 2)
        spec.pop("addresses", None)
        # With no valid listener, a Gateway would lose its Envoy, and the next batch would wait for a new one.
        spec["listeners"].append(objects.listener("kept", port=9000, admits={"matchLabels": {"no": "one"}}))
        return bodies + [policy for body in bodies for policy in self.policies(body)]

    def listener(self, name):
        # Envoy can keep a listener warming if it has the name of an earlier one.
        entry = super().listener(f"{name}-{self.serial}")
        # One that ends TLS for a TLSRoute would send plain text to the backend's TLS port.
        return entry | {"tls": {"mode": "Passthrough"}} if entry["protocol"] == "TLS" else entry

    def parents(self, owners):
        """The experimental CRDs want a port in all of a parent's references or none."""
        parents = super().parents(owners)
        names = [parent["name"] for parent in parents]
        for parent in (parent for parent in parents if names.count(parent["name"]) > 1):
            parent.pop("port", None)
        return parents

    def policies(self, body):
        kind, metadata, is_route = body["kind"], body["metadata"], body["kind"] in ROUTE_KINDS
        if is_route and kind != "HTTPRoute":
            return
        parts = body["spec"]["rules" if is_route else "listeners"]
        for index, part in enumerate(parts):
            part.setdefault("name", f"r{index}")
        for number, section in enumerate((None, self.pick(parts)["name"], None)):
            where = f"{metadata['namespace']}/{metadata['name']}-{number}", kind, metadata["name"], section
            if self.chance(0.1):
                merged = {"mergeType": "StrategicMerge"} if is_route and self.chance(0.5) else {}
                yield objects.policy("SecurityPolicy", *where, **self.protection(), **merged)
            if not is_route and self.chance(0.2):
                yield objects.policy("ClientTrafficPolicy", *where, **self.pick(_CLIENT_SETTINGS))

    def protection(self):
        allowing = {"action": "Allow", "principal": {"clientCIDRs": [self.pick(CLIENT_RANGES)]}}
        listed = {"authorization": {"defaultAction": "Deny", "rules": [allowing]}}
        opened = {"authorization": {"defaultAction": "Allow"}}
        return self.pick((listed, listed, listed, opened, {"basicAuth": {"users": {"name": "users"}}}))

    def backend(self, port=80):
        """Of two faults in one reference, bordure may name the other one."""
        backend = super().backend(port)
        return {key: value for key, value in backend.items() if key != "namespace" or "kind" not in backend}

    def http_rule(self):
        rule = super().http_rule()
        for entry in rule.get("filters", ()) if "backendRefs" not in rule else ():
            if "requestMirror" in entry:  # The same holds for a redirect with a mirror that is missing.
                entry["requestMirror"]["backendRef"]["name"] = "one"
        if self.chance(0.05):
            return objects.rule(*rule.get("matches", ()), to=[], filters=[objects.extension("closed")])
        return rule

    def varied(self, request, ports):
        request = super().varied(request, ports)
        if self.chance(0.2):
            request = dataclasses.replace(request, target=self.pick(_ODD_PATHS))
        if request.path.endswith("/Get"):  # A gRPC call has no query.
            request = dataclasses.replace(request, target=request.path)
        return dataclasses.replace(request, headers=request.headers + (("x_odd", "1"),) * self.chance(0.05))


class EnvoyGatewayCluster(Cluster):
    """Each Gateway has an Envoy of its own, so a batch is small, and takes over the Gateways of the last one."""

    generator = PolicyGenerator
    # One pass is enough, since it comes after the statuses agree and the Envoys are ready.
    batch, requests_each, passes, pause = 4, 70, 1, 0.3

    def surroundings(self):
        for body in workloads():
            if body["kind"] == "Service":  # A UDPRoute needs a port of that protocol.
                body["spec"]["ports"].append({"name": "udp", "port": 80, "protocol": "UDP"})
            yield body
        for namespace in NAMESPACES:
            users = {".htpasswd": "nobody:{SHA}" + "A" * 27 + "="}
            yield objects.body("v1", "Secret", f"{namespace}/users", stringData=users)
            yield objects.answering_filter(f"{namespace}/closed", 410)
        yield from own_class(CLASS, HOME)
        yield from own_class(f"{CLASS}-merging", HOME, mergeBackends={})

    def provide(self, bodies):
        """The namespaces of an earlier run may not have gone yet."""
        names = [body["metadata"]["name"] for body in bodies if body["kind"] == "Namespace"]
        gone = ["kubectl", "delete", "namespace", *names, "--ignore-not-found", "--timeout=300s"]
        subprocess.run(gone, check=True, capture_output=True)
        super().provide(bodies)

    def names_for(self, names):
        return [f"c{index}" for index in range(len(names))]

    def create(self, body):
        try:
            super().create(body)
        except kubernetes.dynamic.exceptions.ConflictError:
            if body["kind"] != "Gateway":
                raise
            self.replace_spec(body)

    def clear(self):
        self.delete_all(f"{GATEWAY_GROUP}/v1", (*ROUTE_KINDS, "ListenerSet", "ReferenceGrant"), NAMESPACES)
        self.delete_all(_OWN_API, ("SecurityPolicy", "ClientTrafficPolicy"), NAMESPACES)

    def withdraw(self, bodies):
        namespaces = [body["metadata"]["name"] for body in bodies if body["kind"] == "Namespace"]
        self.delete_all(f"{GATEWAY_GROUP}/v1", ("Gateway",), namespaces)
        for body in bodies:
            if body["kind"] in ("GatewayClass", "Namespace"):
                with contextlib.suppress(kubernetes.dynamic.exceptions.NotFoundError):
                    self.delete(body)

    def _by_gateway(self, kind):
        found = self.read(kind, "v1", labels=_OWNER[1]).values()
        living = (each for each in found if "deletionTimestamp" not in each["metadata"])
        return {"/".join(each["metadata"]["labels"][label] for label in _OWNER): each for each in living}

    def await_proxies(self, gateways):
        for _ in range(600):
            pods = self._by_gateway("Pod")
            states = ([*pods.get(key, {}).get("status", {}).get("conditions", ())] for key in gateways)
            if all(any((each["type"], each["status"]) == ("Ready", "True") for each in own) for own in states):
                return
            time.sleep(self.pause)
        raise TimeoutError(f"not all of {sorted(gateways)} have an Envoy that is ready")

    def sockets(self):
        pods, found = self._by_gateway("Pod"), {}
        for key, service in self._by_gateway("Service").items():
            for port in service["spec"]["ports"] if key in pods else ():
                if port["protocol"] == "TCP":
                    found[key, port["port"]] = pods[key]["status"].get("hostIP"), port.get("nodePort")
        return lambda request: found.get((request.gateway, request.port))

    def stalls(self, verdicts):
        return any(next(repeats(proxy), None) for proxy in verdicts.proxies.values())

    def comparable(self, verdict, predicted, written):
        written = {name: value for name, value in written.items() if name not in _UNPREDICTED}
        if isinstance(verdict, ListenerVerdict):
            # Here Programmed tells whether the listener serves. One that does not may get no Accepted at all.
            is_valid = verdict.listener in verdict.gateway.valid
            predicted = predicted | {"Programmed": (str(is_valid), written.get("Programmed", ("", ""))[1])}
            if written.get("Conflicted") == ("False", "NoConflicts"):
                del written["Conflicted"]
            if not is_valid and "Accepted" not in written:
                del predicted["Accepted"]
        elif not verdict.is_accepted and written and any(map(flaws.of_rule, verdict.route.rules)):
            # A refused rule overwrites the reason why no listener takes the route, which bordure keeps.
            kept = ("ResolvedRefs",)
            return tuple({name: side.get(name) for name in kept} for side in (predicted, written))
        return predicted, written

    def size_ratios(self, verdicts):
        return []
