"""Short ways to write the objects of a test."""

from bordure.controllers.cilium import versions
from bordure.controllers.cilium.installation import CONTROLLER_NAME
from bordure.kube.objects import GATEWAY_GROUP, Manifest
from bordure.kube.version import Version
from bordure.routing import Request, judge, route_request
from bordure.rules.subject import Subject

CILIUM = Version.parse(versions.CILIUM)


def body(api_version, kind, key, **fields):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def api_object(kind, key, **spec):
    return body(f"{GATEWAY_GROUP}/v1", kind, key, spec=spec)


def gateway_class(name, controller=CONTROLLER_NAME):
    return api_object("GatewayClass", name, controllerName=controller)


def listener(name, protocol="HTTP", port=None, hostname=None, admits="All", **fields):
    """`admits` is a value of `from`, a label selector, or None for the API server's default."""
    entry = {"name": name, "protocol": protocol, "port": port or (80 if protocol == "HTTP" else 443)}
    if hostname:
        entry["hostname"] = hostname
    if admits:
        namespaces = {"from": admits} if isinstance(admits, str) else {"from": "Selector", "selector": admits}
        entry["allowedRoutes"] = {"namespaces": namespaces}
    if protocol == "HTTPS":
        entry["tls"] = {"certificateRefs": [{"name": "tls"}]}
    elif protocol == "TLS":
        entry["tls"] = {"mode": "Passthrough"}
    return entry | fields


def gateway(*listeners, key="edge/main", class_name="cilium", **spec):
    listeners = list(listeners) or [listener("http")]
    return api_object("Gateway", key, gatewayClassName=class_name, listeners=listeners, **spec)


def parent(section=None, name="main", namespace="edge", **fields):
    return {"name": name, "namespace": namespace, **({"sectionName": section} if section else {}), **fields}


def backend(name="web", port=80, **fields):
    return {"name": name, "port": port, **fields}


def rule(*matches, to=("web",), filters=(), **fields):
    """A match that is a string is a path prefix, and a backend that is one names a Service."""
    written = {
        "matches": [{"path": {"value": match}} if isinstance(match, str) else match for match in matches],
        "backendRefs": [backend(each) if isinstance(each, str) else each for each in to],
        "filters": list(filters),
    }
    return {name: value for name, value in written.items() if value} | fields


def route(*rules, key="shop/web", kind="HTTPRoute", hosts=(), parents=None):
    spec = {"parentRefs": [parent()] if parents is None else parents, "rules": list(rules) or [rule()]}
    return api_object(kind, key, **spec, **({"hostnames": list(hosts)} if hosts else {}))


def service(key="shop/web", port=80, **fields):
    return body("v1", "Service", key, spec={"ports": [{"port": port, **fields}]})


def grant(key, from_kind, from_namespace, to_kind, **to):
    source = {"group": GATEWAY_GROUP, "kind": from_kind, "namespace": from_namespace}
    return api_object("ReferenceGrant", key, **{"from": [source], "to": [{"group": "", "kind": to_kind, **to}]})


def redirect(**settings):
    return {"type": "RequestRedirect", "requestRedirect": settings}


def rewrite(**settings):
    return {"type": "URLRewrite", "urlRewrite": settings}


def new_prefix(value):
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": value}


def new_path(value):
    return {"type": "ReplaceFullPath", "replaceFullPath": value}


def header_change(verb, name, value="1", side="Request"):
    entry = name if verb == "remove" else {"name": name, "value": value}
    return {"type": f"{side}HeaderModifier", f"{side.lower()}HeaderModifier": {verb: [entry]}}


def cors(*origins):
    return {"type": "CORS", "cors": {"allowOrigins": list(origins)}}


def path(compare, value):
    return {"path": {"type": compare, "value": value}}


def verdicts_of(*bodies, cilium=CILIUM, **options):
    return judge([Manifest(each) for each in bodies], cilium=cilium, **options)


def explain(bodies, url, method="GET", **headers):
    pairs = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return route_request(verdicts_of(*bodies), Request.from_url(url, method, pairs))


def findings(rules, *bodies, cilium=CILIUM, plan=None, **options):
    manifests = [Manifest(each) for each in bodies]
    return list(rules.check(Subject(manifests, judge(manifests, cilium=cilium, **options), cilium, plan)))


def large_edge(hosts, namespace="edge", services=None):
    """Each host has its listener and certificate, and a route with four rules."""
    names = [f"host-{index}.example.test" for index in range(hosts)]
    bodies = [gateway(key=f"{namespace}/large", allowedListeners={"namespaces": {"from": "Same"}})]
    for start in range(0, hosts, 64):
        key, chosen = f"{namespace}/large-{start}", names[start : start + 64]
        listeners = [listener(name, "HTTPS", None, name, tls={"certificateRefs": [{"name": name}]}) for name in chosen]
        bodies.append(api_object("ListenerSet", key, parentRef={"name": "large"}, listeners=listeners))
        for name in chosen:
            rules = [rule(prefix, to=services or ["web"]) for prefix in ("/", "/api", "/static", "/admin")]
            parents = [parent(name, f"large-{start}", namespace, kind="ListenerSet")]
            bodies.append(route(*rules, key=f"{namespace}/{name}", hosts=[name], parents=parents))
    return bodies


def policy(kind, key, target="Gateway", name="main", section=None, **spec):
    """One of Envoy Gateway's."""
    named = {"group": GATEWAY_GROUP, "kind": target, "name": name, **({"sectionName": section} if section else {})}
    return body("gateway.envoyproxy.io/v1alpha1", kind, key, spec={"targetRefs": [named], **spec})


def extension(name):
    named = {"group": "gateway.envoyproxy.io", "kind": "HTTPRouteFilter", "name": name}
    return {"type": "ExtensionRef", "extensionRef": named}


def answering_filter(key, status):
    spec = {"directResponse": {"statusCode": status}}
    return body("gateway.envoyproxy.io/v1alpha1", "HTTPRouteFilter", key, spec=spec)


def fixed_answer(status):
    """A route that Envoy Gateway answers by itself, and its filter."""
    return [
        route(rule(to=[], filters=[extension("closed")]), hosts=["a.test"]),
        answering_filter("shop/closed", status),
    ]
