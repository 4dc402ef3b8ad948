"""Routes of a team with protected hosts, and what its admission policy must say of each."""

import copy

from bordure.routing import allow_lists, logins
from tests.unit.routing import objects as o

OPEN, ADMIN, OFFICE, WILDCARD = "shop.banc.test", "admin.banc.test", "office.banc.test", "*.banc.test"
USER_HEADER, GROUPS_HEADER = "x-auth-request-user", "x-auth-request-groups"
AUTH = {"auth": {"to": "auth/sso:4180", "headers": [USER_HEADER, GROUPS_HEADER]}}
LIST = {"from": ["192.0.2.64/26", "198.51.100.0/24"]}
LOGIN = {
    "type": "ExternalAuth",
    "externalAuth": {
        "protocol": "HTTP",
        "backendRef": {"name": "sso-bordure", "namespace": "auth", "port": 4180},
        "http": {
            "path": "/.bordure/login",
            "allowedHeaders": ["accept", "cookie", "user-agent", "x-forwarded-for", "x-forwarded-proto"],
            "allowedResponseHeaders": [GROUPS_HEADER, USER_HEADER],
        },
    },
}
NEEDS_LOGIN, NEEDS_LIST, FOREIGN_LOGIN = (
    "this filter: {",
    "each of these among its headers",
    "only the login of its host",
)
_SSO = o.backend("sso", 4180, namespace="auth")
_EXACT = o.path("Exact", "/one")


def route(*rules, hosts=(ADMIN,), section=None, kind="HTTPRoute", name="own"):
    return o.route(*rules, key=f"shop/{name}", kind=kind, hosts=hosts, parents=[o.parent(section, "shared", "gateway")])


def rule(*matches, filters=()):
    return o.rule(*matches, to=[o.backend("private", 8080)], filters=filters)


def listed(expression):
    return {
        "path": {"value": "/api"},
        "headers": [{"type": "RegularExpression", "name": "x-forwarded-for", "value": expression}],
    }


def _other_login(section, key, value):
    changed = copy.deepcopy(LOGIN)
    changed["externalAuth"][section][key] = value
    return changed


def _refusing(*headers):
    return o.rule(*(logins.bringing(_EXACT, name) for name in headers), to=())


_ALLOWED = [listed(expression) for expression in allow_lists.expressions(LIST["from"])]
_ON_BACKEND = o.rule("/api", to=[o.backend("private", 8080, filters=[LOGIN])])
_MIRROR = {"type": "RequestMirror", "requestMirror": {"backendRef": o.backend("private", 8080)}}

CASES = {
    "an open host": (route(rule("/api"), hosts=[OPEN]), None),
    "the wildcard's own listener": (route(rule("/api"), hosts=[WILDCARD], section="wildcard.banc.test"), None),
    "no hostname, on an open listener": (route(rule("/api"), hosts=[], section=OPEN), None),
    "the login": (route(rule("/api", filters=[LOGIN])), None),
    "the list": (route(rule(*_ALLOWED), hosts=[OFFICE]), None),
    "a redirect": (route(o.rule("/old", to=(), filters=[o.redirect(path=o.new_path("/"))])), None),
    "the login's pages": (route(o.rule("/oauth2/static", to=[_SSO])), None),
    "an exact path that refuses forgeries": (
        route(rule(_EXACT, filters=[LOGIN]), _refusing(USER_HEADER, GROUPS_HEADER)),
        None,
    ),
    "no login": (route(rule("/api")), NEEDS_LOGIN),
    "one rule of two": (route(rule("/api", filters=[LOGIN]), rule("/side")), NEEDS_LOGIN),
    "one hostname of two": (route(rule("/api"), hosts=[OPEN, ADMIN]), NEEDS_LOGIN),
    "no hostname, on its listener": (route(rule("/api"), hosts=[], section=ADMIN), NEEDS_LOGIN),
    "no hostname and no listener": (route(rule("/api"), hosts=[]), NEEDS_LOGIN),
    "the wildcard, on its listener": (route(rule("/api"), hosts=[WILDCARD], section=ADMIN), NEEDS_LOGIN),
    "the login on a backend, where Cilium ignores it": (route(_ON_BACKEND), NEEDS_LOGIN),
    "the auth Service itself": (route(rule("/api", filters=[_other_login("backendRef", "name", "sso")])), NEEDS_LOGIN),
    "another prefix": (route(rule("/api", filters=[_other_login("http", "path", "/ping")])), NEEDS_LOGIN),
    "the pages, from another backend": (route(rule("/oauth2")), NEEDS_LOGIN),
    "the pages, mirrored": (route(o.rule("/oauth2/a", to=[_SSO], filters=[_MIRROR])), NEEDS_LOGIN),
    "the pages, rewritten": (
        route(o.rule("/oauth2/a", to=[_SSO], filters=[o.rewrite(path=o.new_prefix("/"))])),
        NEEDS_LOGIN,
    ),
    "the auth Service, beside its pages": (route(o.rule("/oauth2x", to=[_SSO])), NEEDS_LOGIN),
    "an exact path": (route(rule(_EXACT, filters=[LOGIN])), "may not send"),
    "an exact path that refuses one of two": (
        route(rule(_EXACT, filters=[LOGIN]), _refusing(USER_HEADER)),
        "may not send",
    ),
    "gRPC": (route(rule(), kind="GRPCRoute"), "Only an HTTPRoute"),
    "no list": (route(rule("/api"), hosts=[OFFICE]), NEEDS_LIST),
    "one match of several": (route(rule(*_ALLOWED, "/side"), hosts=[OFFICE]), NEEDS_LIST),
    "a wider list": (route(rule(listed(allow_lists.expressions(["192.0.0.0/8"])[0])), hosts=[OFFICE]), NEEDS_LIST),
    "a login on an open host": (route(rule("/api", filters=[LOGIN]), hosts=[OPEN]), FOREIGN_LOGIN),
}
"""Each route, with a part of the first refusal. None where it is admitted."""
