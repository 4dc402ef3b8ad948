"""Random Gateways, routes, grants and requests, drawn from few names so that they often collide."""

import dataclasses
import itertools

from bordure.kube.objects import NAMESPACE_LABEL
from bordure.plan.access import listed
from bordure.routing import Request, allow_lists
from tests.unit.routing import objects

NAMESPACES = {"gen-edge": {}, "gen-red": {"tier": "web"}, "gen-blue": {"tier": "web", "paid": "yes"}}
HOME = "gen-edge"
SERVICES = ("one", "two")
SECRETS = ("tls", "other")

_HOSTNAMES = ("a.x.test", "b.x.test", "*.x.test", "*.a.x.test", "c.a.x.test", "*.test", "y.test")
_HOSTS = ("a.x.test", "b.x.test", "d.x.test", "c.a.x.test", "e.a.x.test", "y.test", "x.test", "z.invalid")
_PREFIXES = ("/", "/", "/a", "/a/", "/a/b", "/ab", "/pkg.Shop")
_REGEXES = ("/a/[0-9]+", "/a.*", "/(a|b)/b", ".*b")
_PATHS = ("/", "/a", "/a/", "/a/b", "/a/b/c", "/ab", "/a/7", "/A", "//a", "/b/b", "/pkg.Shop/Get", "/q/Get")
_NEW_PATHS = ("/", "/new", "/new/", "/new/deep", "")
CLIENT_RANGES = ("192.0.2.0/28", "192.0.2.1/32", "192.0.2.2/31", "198.51.100.0/24")
_CORS_SETTINGS = (
    ("allowCredentials", True),
    ("allowMethods", ["PUT"]),
    ("allowMethods", ["*"]),
    ("allowHeaders", ["x-one"]),
)
_SELECTORS = (
    {"matchLabels": {"tier": "web"}},
    {"matchLabels": {NAMESPACE_LABEL: "gen-red"}},
    {"matchExpressions": [{"key": "paid", "operator": "DoesNotExist"}]},
    {"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "NotIn", "values": ["gen-blue"]}]},
    {},
)
_PORTS = {
    "HTTP": (80, 80, 80, 80, 8080, 8080, 443),
    "HTTPS": (443, 443, 443, 8443),
    "TLS": (443, 8443, 9443),
    "TCP": (5000, 5000, 8080),
    "UDP": (5000,),
    "example.org/other": (7000,),
}


class Generator:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, choices, most):
        return self.random.sample(choices, self.random.randint(0, most))

    def grants(self):
        """Shared by the configurations of one batch."""
        wishes = [(kind, "Service", SERVICES) for kind in ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute")]
        wishes += [(kind, "Secret", SECRETS) for kind in ("Gateway", "ListenerSet")]
        for (source, target), (kind, to, names) in itertools.product(itertools.permutations(NAMESPACES, 2), wishes):
            if self.chance(0.5):
                only = {"name": self.pick(names)} if self.chance(0.4) else {}
                yield objects.grant(f"{target}/{source}-{kind.lower()}", kind, source, to, **only)

    def configuration(self, name):
        """A Gateway, its ListenerSets and its routes, all named NAME or NAME-something."""
        owners = [objects.gateway(*self.listeners(5), key=f"{HOME}/{name}")]
        if self.chance(0.02):
            owners[0]["spec"]["addresses"] = [{"type": "Hostname", "value": "edge.test"}]
        if self.chance(0.35):
            allowed = self.pick(({"from": "All"}, {"from": "All"}, {"from": "Same"}, None, "selector"))
            if allowed == "selector":
                allowed = {"from": "Selector", "selector": self.pick(_SELECTORS)}
            if allowed:
                owners[0]["spec"]["allowedListeners"] = {"namespaces": allowed}
            for index in range(self.random.randint(1, 2)):
                key, above = (
                    f"{self.pick(list(NAMESPACES))}/{name}-set{index}",
                    objects.parent(None, name, HOME),
                )
                owners.append(objects.api_object("ListenerSet", key, parentRef=above, listeners=self.listeners(2)))
        return owners + [self.route(f"{name}-{index}", owners) for index in range(self.random.randint(2, 7))]

    def listeners(self, most):
        unique = {}
        for index in range(self.random.randint(1, most)):
            entry = self.listener(f"l{index}")
            unique[entry["port"], entry["protocol"], entry.get("hostname")] = entry
        return list(unique.values())

    def listener(self, name):
        (protocol,) = self.random.choices(list(_PORTS), (40, 36, 14, 5, 2, 2))
        hostname = self.pick(_HOSTNAMES) if protocol not in ("TCP", "UDP") and self.chance(0.65) else None
        admits = self.pick(("All", "All", "All", "All", "Same", None, "selector", "selector"))
        admits = self.pick(_SELECTORS) if admits == "selector" else admits
        entry = objects.listener(name, protocol, self.pick(_PORTS[protocol]), hostname, admits or None)
        if protocol == "HTTPS" or (protocol == "TLS" and self.chance(0.1)):
            reference = {"name": self.pick(SECRETS) if self.chance(0.93) else "absent"}
            if self.chance(0.15):
                reference["namespace"] = self.pick(list(NAMESPACES))
            if self.chance(0.02):
                reference["kind"] = "ConfigMap"
            entry["tls"] = {"certificateRefs": [reference]}
        if self.chance(0.15):
            kinds = self.random.sample(("HTTPRoute", "GRPCRoute", "TLSRoute", "OddRoute"), self.pick((1, 2)))
            entry.setdefault("allowedRoutes", {})["kinds"] = [{"kind": kind} for kind in kinds]
        return entry

    def route(self, name, owners):
        protocols = {entry["protocol"] for owner in owners for entry in owner["spec"]["listeners"]}
        weights = [8 if protocol in protocols else 0.3 for protocol in ("TLS", "TCP", "UDP")]
        kinds = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
        (kind,) = self.random.choices(kinds, (20, 3, *weights))
        hosts = [] if kind in ("TCPRoute", "UDPRoute") else self.some(_HOSTNAMES, 3)
        if kind == "TLSRoute":
            hosts = hosts or [self.pick(_HOSTNAMES)]
        if kind in ("HTTPRoute", "GRPCRoute"):
            make = self.http_rule if kind == "HTTPRoute" else self.grpc_rule
            rules = [make() for _ in range(self.random.randint(1, 4))]
        else:
            rules = [objects.rule(to=[self.backend(443 if kind == "TLSRoute" else 80)])]
        key = f"{self.pick(list(NAMESPACES))}/{name}"
        return objects.route(*rules, key=key, kind=kind, hosts=hosts, parents=self.parents(owners))

    def parents(self, owners):
        parents = []
        for owner in self.random.sample(owners, min(len(owners), self.pick((1, 1, 2)))):
            metadata, listeners = owner["metadata"], owner["spec"]["listeners"]
            names = [entry["name"] for entry in listeners] + (["absent"] if self.chance(0.1) else [])
            for section in self.some(names, min(2, len(names))) or [None]:
                parent = objects.parent(section, metadata["name"], metadata["namespace"], kind=owner["kind"])
                if self.chance(0.15):
                    parent["port"] = self.pick([*(entry["port"] for entry in listeners), 81])
                parents.append(parent)
        if self.chance(0.04):
            parents.append(objects.parent(None, "absent", HOME))
        return parents

    def backend(self, port=80):
        backend = objects.backend(self.pick(SERVICES) if self.chance(0.93) else "absent", port)
        if self.chance(0.04):
            backend["port"] = 81
        if self.chance(0.15):
            backend["namespace"] = self.pick(list(NAMESPACES))
        if self.chance(0.02):
            backend |= {"group": "example.org", "kind": "Bucket"}
        if self.chance(0.3):
            backend["weight"] = self.pick((0, 1, 3))
        return backend

    def backends(self):
        return [self.backend() for _ in range(self.pick((0, 1, 1, 1, 1, 1, 1, 1, 2, 2)))]

    def named_matches(self, names):
        matches = []
        for name in self.some(names, 2) if self.chance(0.4) else ():
            if self.chance(0.25):
                pattern = self.pick(("[12]", "[0-9]+", "1,.*")) if self.chance(0.96) else "(?=1)"
                matches.append({"name": name, "type": "RegularExpression", "value": pattern})
            else:
                matches.append({"name": name, "value": self.pick("12")})
        return matches

    def http_match(self):
        (compare,) = self.random.choices(("PathPrefix", "Exact", "RegularExpression", None), (6, 2, 1, 1))
        value = self.pick(_REGEXES if compare == "RegularExpression" else _PREFIXES)
        match = objects.path(compare, value) if compare else {}
        if self.chance(0.15):
            match["method"] = self.pick(("GET", "POST"))
        if headers := self.named_matches(("x-one", "X-Two")):
            match["headers"] = headers
        if self.chance(0.12):
            match = listed(match, *allow_lists.expressions([self.pick(CLIENT_RANGES)]))
        if self.chance(0.5) and (query := self.named_matches(("p", "q"))):
            match["queryParams"] = query
        return match

    def http_rule(self):
        matches = [self.http_match() for _ in range(self.pick((0, 1, 1, 1, 2)))]
        has_one_prefix = len(matches) == 1 and matches[0].get("path", {}).get("type") in (None, "PathPrefix")
        settings = {"hostname": "moved.test"} if self.chance(0.4) else {}
        if self.chance(0.7):
            change = objects.new_prefix if has_one_prefix and self.chance(0.8) else objects.new_path
            settings["path"] = change(self.pick(_NEW_PATHS))
        if self.chance(0.2):
            choices = {
                "scheme": ("http", "https"),
                "port": (80, 8000),
                "statusCode": (301, 302, 303, 307, 308),
            }
            settings |= {name: self.pick(values) for name, values in choices.items() if self.chance(0.4)}
            filters, to = [objects.redirect(**settings)], []
        else:
            filters, to = [objects.rewrite(**settings)] if self.chance(0.3) else [], self.backends()
        if self.chance(0.2):
            filters.append(cors := objects.cors(self.pick(("https://*.x.test", "https://y.test", "*"))))
            cors["cors"] |= dict(self.some(_CORS_SETTINGS, 3))
        if self.chance(0.2):
            change = self.pick(("set", "add", "remove")), self.pick(("x-out", "content-language")), "50%% off"
            filters.append(objects.header_change(*change, side="Response"))
        if self.chance(0.2):
            name = self.pick(("x-added", "x-one")) if self.chance(0.9) else "Host"
            filters.append(objects.header_change(self.pick(("set", "add", "remove")), name, "100%%"))
        if self.chance(0.05):
            mirror = objects.backend(self.pick((*SERVICES, "absent")))
            filters.append({"type": "RequestMirror", "requestMirror": {"backendRef": mirror}})
        return objects.rule(*matches, to=to, filters=filters)

    def grpc_rule(self):
        calls = (
            {"service": "pkg.Shop", "method": "Get"},
            {"service": "pkg.Shop"},
            {"method": "Get"},
            {"type": "RegularExpression", "service": "pkg[.].*"},
        )
        matches = [{"method": call} for call in self.some(calls, 2)]
        if headers := self.named_matches(("x-one", "X-Two")):
            matches.append({"headers": headers})
        return objects.rule(*matches, to=self.backends())

    def request(self, gateway, ports):
        port = self.pick(ports)
        scheme = "https" if (port % 1000 == 443) == self.chance(0.85) else "http"
        return self.varied(Request(scheme, self.pick(_HOSTS), port, self.pick(_PATHS), gateway=gateway), ports)

    def varied(self, request, ports):
        """A request close to this one, which may fall on either side of a match."""
        headers = list(request.headers)
        changes = {}
        if self.chance(0.4):
            changes["target"] = self.pick(_PATHS) + self.pick(("", "", "?p=1", "?q=2&p=1", "?p=2&p=1", "?P=1"))
        if self.chance(0.25):
            changes["host"] = self.pick(_HOSTS)
        if self.chance(0.15):
            changes["port"] = self.pick(ports)
        if self.chance(0.2):
            changes["method"] = self.pick(("GET", "POST", "OPTIONS"))
        if changes.get("method") == "OPTIONS" or self.chance(0.3):
            headers.append(("Origin", self.pick(("https://a.x.test", "https://y.test", "https://a.x.test.invalid"))))
        if changes.get("method") == "OPTIONS":
            headers.append(("Access-Control-Request-Method", "PUT"))
        if self.chance(0.2):
            headers.append(("X-Forwarded-For", "198.51.100.7"))
        headers += [(name, self.pick("12")) for name in ("X-One", "x-two") if self.chance(0.25)]
        if self.chance(0.2) and "Host" not in dict(headers):
            host = self.pick(_HOSTS)
            headers.append(("Host", self.pick((host, host.upper(), f"{host}:{request.port}"))))
        return dataclasses.replace(request, headers=tuple(headers), **changes)
