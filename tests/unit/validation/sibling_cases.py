"""Routes of the team in `team.WIDE_STACK`, in the order in which they are applied. The last of each is judged."""

from tests.unit.routing import objects as o

HOST, WILDCARD, DB = "shop.example.org", "*.shop.example.org", "db.example.org"
IDLE = [o.backend("web", weight=0), o.backend("nope")]


def http(*rules, hosts=(HOST,), section=HOST, namespace="shop", kind="HTTPRoute"):
    parents = [o.parent(section, "shared", "gateway")]
    return o.route(*rules, key=f"{namespace}/case", kind=kind, hosts=hosts, parents=parents)


def tls(to="db", hosts=(DB,), section=DB, namespace="shop"):
    return http(o.rule(to=[to]), hosts=hosts, section=section, namespace=namespace, kind="TLSRoute")


def blog(*rules):
    return http(*rules, hosts=["blog.example.org"], section="blog.example.org", namespace="blog")


def login(**settings):
    settings = {"protocol": "HTTP", "backendRef": o.backend("auth"), "http": {}} | settings
    return {"type": "ExternalAuth", "externalAuth": settings}


def regex(pattern):
    return http(o.rule(o.path("RegularExpression", pattern)))


def mesh(rule):
    return o.route(rule, key="shop/case", parents=[{"group": "", "kind": "Service", "name": "web"}])


CALL = {"method": {"service": "a.B", "method": "C"}}
MIRROR = {"type": "RequestMirror", "requestMirror": {"backendRef": o.backend("db")}}
RARE = {"backendRef": o.backend("db"), "fraction": {"numerator": 1, "denominator": 2**31}}
RARE_MIRROR = {"type": "RequestMirror", "requestMirror": RARE}
FEED = o.backend("feed", namespace="shop")
BELOW_DB = "wildcard.db.example.org"
SAME_HOST, SAME_PORT, JOINED, IN_CLEAR = "same hostname", "same port of a Service", "would join", "in clear"

REFUSED = {
    "a zero backoff": ("backoff", http(o.rule(retry={"backoff": "0h0ms"}))),
    "a forwarded body past 16 bits": ("maxSize", http(o.rule(filters=[login(forwardBody={"maxSize": 65_536})]))),
    "an age past 32 bits": ("maxAge", http(o.rule(filters=[{"type": "CORS", "cors": {"maxAge": 2**31}}]))),
    "a fraction past 32 bits, on no Gateway": ("denominator", o.route(o.rule(filters=[RARE_MIRROR]), parents=[])),
    "a long count": ("program size", regex("/users/[0-9a-f-]{36}/posts/[0-9a-f-]{36}")),
    "all letters": ("program size", regex(r"/\pL+")),
    "an open group": ("missing", regex("/(a")),
    "a long count for a call": (
        "program size",
        http(o.rule({"method": {"type": "RegularExpression", "service": ".{20}"}}), kind="GRPCRoute"),
    ),
    "a stall in a mesh": ("%%", mesh(o.rule(filters=[o.header_change("set", "a", "5%")]))),
    "weight 0 on two plain ports": ("one port of plain HTTP", http(o.rule(to=IDLE), section=None)),
    "no sectionName and no hostname": (IN_CLEAR, http(hosts=(), section=None)),
    "no sectionName, for a passthrough host": (IN_CLEAR, http(hosts=[f"a.{DB}"], section=None, kind="GRPCRoute")),
    "the passthrough listener by name": (IN_CLEAR, http(hosts=[DB], section=DB)),
    "a second TLSRoute": (SAME_HOST, tls(), tls("other")),
    "a second TLSRoute in another namespace": (SAME_HOST, tls(), tls(namespace="shop-jobs")),
    "a second TLSRoute with no sectionName": (SAME_HOST, tls(), tls(section=None)),
    "a TLSRoute to an HTTPRoute's port": (SAME_PORT, http(o.rule(to=["db"])), tls()),
    "a TLSRoute to a GRPCRoute's port": (SAME_PORT, http(o.rule(to=["db"]), kind="GRPCRoute"), tls()),
    "an HTTPRoute to a TLSRoute's port": (SAME_PORT, tls(), http(o.rule(to=["db"]))),
    "a mirror to a TLSRoute's port": (SAME_PORT, tls(), http(o.rule(filters=[MIRROR]))),
    "a guest's route to a TLSRoute's port": (SAME_PORT, tls("feed"), blog(o.rule(to=[FEED]))),
    "a TLSRoute to a guest's port": (SAME_PORT, blog(o.rule(to=[FEED])), tls("feed")),
    "two idle backends for one match": (JOINED, http(o.rule(to=IDLE)), http(o.rule(to=IDLE), hosts=())),
    "two idle backends in two namespaces": (
        JOINED,
        http(o.rule(to=IDLE)),
        http(o.rule(to=IDLE), namespace="shop-jobs"),
    ),
    "two idle backends on two plain ports": (
        JOINED,
        http(o.rule(to=IDLE), section=f"{HOST}-http"),
        http(o.rule(to=IDLE), section=f"{HOST}-http-8080"),
    ),
    "two idle backends for a call and its path": (
        JOINED,
        http(o.rule(CALL, to=IDLE), kind="GRPCRoute"),
        http(o.rule(o.path("Exact", "/a.B/C"), to=IDLE)),
    ),
}
"""Each begins with words of the refusal."""

SPLITTING = {
    "an equal match": (http(o.rule("/a")), http(o.rule("/b", "/a", to=["next"]))),
    "in another namespace": (http(o.rule("/a")), http(o.rule("/a"), namespace="shop-jobs")),
    "calls": (http(o.rule(CALL), kind="GRPCRoute"), http(o.rule(CALL, to=["next"]), kind="GRPCRoute")),
    "a wildcard that gets a listener's name": (
        http(hosts=["own.shop.example.org"], section=None),
        http(o.rule(to=["next"]), hosts=[WILDCARD], section=None),
    ),
}

ADMITTED = {
    "a backoff": (http(o.rule(retry={"backoff": "0s10ms"})),),
    "a UUID": (regex("/users/[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"),),
    "no sectionName, for another host": (http(hosts=[WILDCARD], section=None),),
    "TLSRoutes for two hosts": (tls(), tls(hosts=[f"a.{DB}"], section=BELOW_DB)),
    "a TLSRoute beneath a wildcard's": (
        tls(hosts=[f"*.{DB}"], section=BELOW_DB),
        tls(hosts=[f"a.{DB}"], section=BELOW_DB),
    ),
    "another port of the Service": (tls(), http(o.rule(to=[o.backend("db", 81)]))),
    "a Service of that name elsewhere": (tls(), http(o.rule(to=["db"]), namespace="shop-jobs")),
    "idle backends for two matches": (http(o.rule("/a", to=IDLE)), http(o.rule("/b", to=IDLE))),
    "an equal match to the same backend": (http(o.rule("/a")), http(o.rule("/a"))),
    "an equal match to no backend": (http(o.rule("/a")), http(o.rule("/a", to=[]))),
    "an equal match over plain HTTP": (http(), http(o.rule(to=["next"]), section=f"{HOST}-http")),
    "an equal match beneath a wildcard": (
        http(hosts=[f"a.{HOST}"], section=None),
        http(o.rule(to=["next"]), hosts=[WILDCARD], section=None),
    ),
}


def named(routes):
    return [body | {"metadata": body["metadata"] | {"name": f"case-{number}"}} for number, body in enumerate(routes)]
