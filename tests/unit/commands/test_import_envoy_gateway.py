"""`import` for Envoy Gateway: the choice of a controller, its policies, and what it keeps of ingress-nginx."""

import base64

import pytest
import yaml

from bench import pki
from bordure.plan.metadata import digest
from tests.manifests import make
from tests.unit.commands.test_import import API, HOST, LOGIN, Import, settings, shop
from tests.unit.commands.test_import_closed import (
    BASIC,
    ENVOY,
    FOR_CILIUM,
    NGINX,
    OFFICE,
    POOL,
    TO_ROUTE,
    advised,
    case,
    findings,
    gateway,
    policy,
    release,
    route,
    service,
    workload,
)

FOR_ENVOY = ("--controller", "envoyGateway")
BLOG = "blog.example.org"
CDN = "203.0.113.0/24"
PASSWORD = {"auth_type": "basic", "auth_secret": "staff"}
SHA, APR1 = "ann:{SHA}c2VjcmV0c2VjcmV0c2VjcmV0c2U=", "ann:$apr1$c2VjcmV0$c2VjcmV0"
ROOT_PEM = pki.issue("clients").certificate.decode()
KEY_PEM = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"

GROUP = {"group": API.partition("/")[0]}
TO_GATEWAY = {"targetRefs": [GROUP | {"kind": "Gateway", "name": "edge"}]}
TO_ADMIN = {"targetRefs": [GROUP | {"kind": "HTTPRoute", "name": "admin"}]}
FROM_OFFICE = {"authorization": {"rules": [{"action": "Allow", "principal": {"clientCIDRs": [OFFICE]}}]}}
OIDC = {"oidc": {"provider": {"issuer": "https://id.example.org"}, "clientID": "a", "clientSecret": {"name": "a"}}}
CORS = {"cors": {"allowOrigins": ["https://a.test"]}}
SECURE = {"protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "a"}]}}
ADMIN = route("shop/admin", matches=[{"path": {"value": "/admin"}}])


@pytest.fixture
def imported(tmp_path_factory):
    return lambda objects, *argv: Import(tmp_path_factory.mktemp("import"), objects, *argv)


def secret(key, **data):
    return make("v1", "Secret", key, data={k: base64.b64encode(text.encode()).decode() for k, text in data.items()})


def edge(*more, proxy=None):
    spec = {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}
    if proxy is not None:
        spec["parametersRef"] = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": "a", "name": "b"}
        more += (make(ENVOY, "EnvoyProxy", "a/b", spec=proxy),) if proxy else ()
    return [make(API, "GatewayClass", "envoy", spec=spec), gateway(listener=SECURE), route(), *more]


def envoy_service(**spec):
    return {"provider": {"type": "Kubernetes", "kubernetes": {"envoyService": spec}}}


def client_policy(**spec):
    return policy("gateway/clients", "ClientTrafficPolicy", **TO_GATEWAY, **spec)


def access(done):
    assert done.errors() == []
    host = next(host for host in done.config["teams"]["shop"]["hosts"] if HOST in str(host))
    return host.get("access") if isinstance(host, dict) else None


def written(done, app):
    assert done.errors() == []
    return {body["kind"]: body for body in yaml.safe_load_all((done.folder / f"routes/a/{app}.yaml").read_text())}


def said(done):
    return " ".join(f"{finding['message']} {finding['fix']}" for finding in done.report["findings"])


def everything(done):
    return str(done.report) + "".join(path.read_text() for path in done.folder.rglob("*") if path.is_file())


def test_the_controller_that_keeps_more_hosts_is_chosen(imported):
    done = imported([shop(**PASSWORD), shop(name="blog", host=BLOG)])
    assert (done.report["controller"], access(done)) == ("envoyGateway", {"basic": {"secret": "staff"}})
    assert "keeps 2 hosts, and Cilium 1" in done.report["notes"][0]
    assert done.config["envoyGateway"] == {"version": "v1.9.1"} and "cilium" not in done.config
    assert done.config["gateways"]["shared"]["controller"] == "envoyGateway"
    assert [found for found in done.run("check")["findings"] if found["severity"] == "error"] == []


def test_cilium_wins_a_tie_and_says_what_the_other_would_keep(imported):
    done = imported([shop(limit_rps="5")])
    assert done.report["controller"] == "cilium" and "--controller envoyGateway carries it" in said(done)
    done = imported([shop(**PASSWORD), shop(name="blog", host=BLOG, of_tomorrow="x")], *FOR_CILIUM)
    fixes = {found["object"]: found["fix"] for found in findings(done, "host-left-out")}
    assert "--controller envoyGateway keeps" in fixes[HOST] and "--controller" not in fixes[BLOG]


def test_a_cilium_that_is_too_old_to_run_beside_it_rules_it_out(imported):
    cilium = release({}, "kube-system/cilium", "cilium")
    cilium["spec"]["chart"]["spec"]["version"] = "1.19.1"
    done = imported([shop(**PASSWORD), cilium])
    assert (done.report["controller"], done.errors()) == ("cilium", [("host-left-out", HOST)])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "shop/staff was not seen"),
        ({"auth": APR1}, "1 of its 1 lines hold none"),
        ({"auth": SHA}, "has no key .htpasswd"),
    ],
)
def test_passwords_that_envoy_cannot_read_are_named_and_not_shown(imported, data, cause):
    done = imported([shop(**PASSWORD), *([secret("shop/staff", **data)] if data else [])])
    assert cause in said(done) and "c2VjcmV0" not in everything(done)


def test_client_certificates_keep_only_the_roots_and_lose_forged_headers(imported):
    roots = secret("shop/ca", **{"ca.crt": ROOT_PEM + KEY_PEM, "tls.key": KEY_PEM})
    done = imported([shop(auth_tls_secret="shop/ca", auth_tls_verify_client="on", auth_tls_verify_depth="1"), roots])
    assert (done.folder / access(done)["clientCertificates"]["caBundle"]).read_text() == ROOT_PEM
    assert "ssl-client-subject-dn" in done.config["apps"]["web"]["requestHeaders"]["remove"]
    assert "PRIVATE KEY" not in everything(done) and done.changed() == []


def test_limits_and_affinity_go_to_the_app_of_their_ingress(imported):
    api = shop([("/api", "Prefix", "api")], "api", limit_rps="5", proxy_body_size="8m", affinity="cookie")
    done = imported([shop(proxy_body_size="10g"), api], *FOR_ENVOY)
    limits = {"rateLimit": {"requests": 5, "per": "second"}, "maxBodySize": "8Mi", "sticky": True}
    assert done.errors() == [] and limits.items() <= done.config["apps"]["api"].items()
    assert limits.keys().isdisjoint(done.config["apps"]["web"])
    assert all(words in said(done) for words in ("burst", "WebSocket", "proxy-body-size is lost, on shop/web"))


def test_an_allow_list_names_the_proxies_before_it(imported):
    listed = shop(whitelist_source_range=OFFICE)
    done = imported([listed, settings(use_forwarded_headers="true", proxy_real_ip_cidr=CDN)])
    assert (done.errors(), done.config["gateways"]["shared"]["trustedProxies"]) == ([], [CDN])
    assert (done.config["apps"]["web"]["access"], set(done.fates().values())) == ({"from": [OFFICE]}, {"carried"})
    done = imported([listed, workload(), service(externalTrafficPolicy="Local")])
    assert (done.errors(), done.config["gateways"]["shared"]["trustedProxies"]) == ([], [])


def test_a_pool_needs_cilium_and_a_login_needs_no_experimental_channel(imported):
    done = imported([shop(auth_url=LOGIN, whitelist_source_range=OFFICE)], *FOR_ENVOY, *POOL)
    assert done.errors() == [] and "cilium" in done.config and "gatewayApi" not in done.config


CA = secret("shop/ca", **{"ca.crt": ROOT_PEM})
LISTED = shop(whitelist_source_range=OFFICE)
OF_NGINX = {
    "digest": ([shop(auth_type="digest", auth_secret="staff")], "only basic"),
    "a password on one path": ([shop(), shop([("/a", "Prefix", "web")], "a", **PASSWORD)], "the same password"),
    "a password on a hidden twin": ([shop(name="a"), shop(name="b", **PASSWORD)], "the same password"),
    "a password on passthrough": ([shop(ssl_passthrough="true", **PASSWORD)], "auth-type"),
    "roots that are not seen": ([shop(auth_tls_secret="shop/ca")], "shop/ca"),
    "optional certificates": ([shop(auth_tls_secret="shop/ca", auth_tls_verify_client="optional"), CA], "optional"),
    "a name in the certificate": ([shop(auth_tls_secret="shop/ca", auth_tls_match_cn="CN=a"), CA], "match-cn"),
    "revoked certificates": (
        [shop(auth_tls_secret="shop/ca"), secret("shop/ca", **{"ca.crt": ROOT_PEM, "ca.crl": "x"})],
        "revoke",
    ),
    "certificates and plain HTTP": ([shop(auth_tls_secret="shop/ca", ssl_redirect="false"), CA], "plain HTTP"),
    "a login's headers too": ([shop(auth_url=LOGIN, auth_response_headers="a", ssl_redirect="false")], "plain HTTP"),
    "anyone's word on the address": ([LISTED, settings(use_forwarded_headers="true")], "own addresses"),
    "the PROXY protocol": ([LISTED, settings(use_proxy_protocol="true", proxy_real_ip_cidr=CDN)], "own addresses"),
    "a load balancer that hides clients": ([LISTED, workload(), service()], "own addresses"),
    "an nginx on its nodes": ([shop(), workload(pod={"hostNetwork": True})], "only on its nodes"),
}


@pytest.mark.parametrize("what", OF_NGINX)
def test_what_envoy_gateway_cannot_keep_of_nginx_leaves_the_host_out(imported, what):
    objects, cause = OF_NGINX[what]
    done = imported(objects, *FOR_ENVOY)
    assert done.errors() == [("host-left-out", HOST)] and cause in findings(done, "host-left-out")[0]["message"]
    assert imported(objects, *FOR_ENVOY, *(f"--accept={name}" for name in advised(done))).errors() == []


def test_a_wildcards_password_would_close_the_names_beneath_it(imported):
    done = imported([shop(), shop(name="all", host="*.example.org", **PASSWORD)], *FOR_ENVOY)
    assert (done.errors(), advised(done)) == ([("host-left-out", "*.example.org")], [f"{NGINX}auth-type"])


def test_a_gateway_stays_on_it_with_its_service(imported):
    chart = release({}, "network/envoy-gateway", "gateway-helm")
    chart["spec"]["chart"]["spec"]["version"] = "v1.10.0"
    done = imported(edge(chart, proxy=envoy_service(loadBalancerSourceRanges=[OFFICE], annotations={"a.test/b": "c"})))
    assert (done.errors(), done.report["changes"], "cilium" in done.config) == ([], [], False)
    assert done.config["envoyGateway"] == {"version": "v1.10.0", "install": False, "namespace": "network"}
    service = {"sourceRanges": [OFFICE], "annotations": {"a.test/b": "c"}}
    assert done.config["gateways"]["edge"] == {"controller": "envoyGateway", "http": "closed", "service": service}


JWT = {"issuer": "https://id.example.org", "audiences": ["shop"]}
ASKED = {"backendRefs": [{"name": "login", "namespace": "auth", "port": 80}], "path": "/check"}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (policy("gateway/a", **TO_GATEWAY, **FROM_OFFICE), {"from": [OFFICE]}),
        (policy(**TO_ROUTE, **BASIC), {"basic": {"secret": "staff"}}),
        (policy("gateway/a", **TO_GATEWAY, **BASIC), {"basic": {"secret": "gateway.staff"}}),
        (
            policy(**TO_ROUTE, jwt={"providers": [JWT | {"name": "a", "remoteJWKS": {"uri": "https://a.test/k"}}]}),
            {"jwt": JWT | {"jwks": "https://a.test/k"}},
        ),
        (policy(**TO_ROUTE, extAuth={"http": ASKED}), {"auth": {"to": "auth/login:80", "path": "/check"}}),
        (
            client_policy(tls={"clientValidation": {"caCertificateRefs": [{"kind": "ConfigMap", "name": "ca"}]}}),
            {"clientCertificates": {"caBundle": f"routes/a/gateway-ca.{digest(ROOT_PEM)}.clients.pem"}},
        ),
    ],
)
def test_a_policy_that_a_key_says_becomes_that_key(imported, given, wanted):
    done = imported(edge(given, make("v1", "ConfigMap", "gateway/ca", data={"ca.crt": ROOT_PEM})))
    assert (access(done), list(written(done, "web")), done.report["changes"]) == (wanted, ["HTTPRoute"], [])


def test_trusted_proxies_and_limits_become_keys(imported):
    limit = {"rateLimit": {"local": {"rules": [{"limit": {"requests": 9, "unit": "Minute"}}]}}}
    limits = policy("shop/a", "BackendTrafficPolicy", **TO_ROUTE, **limit, requestBuffer={"limit": "1Mi"})
    done = imported(edge(limits, client_policy(clientIPDetection={"xForwardedFor": {"trustedCIDRs": [CDN]}})))
    keys = {"rateLimit": {"requests": 9, "per": "minute", "by": "all"}, "maxBodySize": "1Mi"}
    assert keys.items() <= done.config["apps"]["web"].items() and list(written(done, "web")) == ["HTTPRoute"]
    assert done.config["gateways"]["edge"]["trustedProxies"] == [CDN]


def test_other_policies_and_filters_follow_their_route(imported):
    reference = {"group": "gateway.envoyproxy.io", "kind": "HTTPRouteFilter", "name": "no"}
    fixed = route("shop/no", matches=[{"path": {"value": "/no"}}], backendRefs=[])
    fixed["spec"]["rules"][0]["filters"] = [{"type": "ExtensionRef", "extensionRef": reference}]
    done = imported(
        edge(
            ADMIN,
            fixed,
            policy("gateway/a", **TO_GATEWAY, **FROM_OFFICE),
            policy(**TO_ADMIN, **CORS, mergeType="StrategicMerge"),
            policy("shop/a", "EnvoyExtensionPolicy", **TO_ADMIN, lua=[{"type": "Inline", "inline": "-- a"}]),
            policy("gateway/a", "BackendTrafficPolicy", **TO_GATEWAY, retry={"numRetries": 1}),
            policy("shop/no", "HTTPRouteFilter", directResponse={"statusCode": 403}),
        )
    )
    own = written(done, "admin")
    assert own["SecurityPolicy"]["spec"] == TO_ADMIN | {"mergeType": "StrategicMerge"} | CORS
    assert own["BackendTrafficPolicy"]["spec"]["retry"] == {"numRetries": 1} and "EnvoyExtensionPolicy" in own
    assert (access(done), done.run("explain", f"https://{HOST}/no")["status"]) == ({"from": [OFFICE]}, 403)


def test_a_team_whose_policies_could_not_stand_beside_access_keeps_them_all(imported):
    blog = policy("shop/blog", targetRefs=[{"kind": "HTTPRoute", "name": "blog"}], **BASIC)
    done = imported(edge(ADMIN, route("shop/blog", [BLOG]), blog, policy(**TO_ADMIN, **FROM_OFFICE)))
    assert "authorization" in written(done, "admin")["SecurityPolicy"]["spec"]
    assert "basicAuth" in written(done, "blog")["SecurityPolicy"]["spec"] and "access" not in str(done.config)


def test_a_login_that_no_key_says_stands_beside_the_hosts_allow_list(imported):
    done = imported(edge(ON_ALL, policy(**TO_ROUTE, **OIDC, mergeType="StrategicMerge")))
    assert access(done) == {"from": [OFFICE]} and OIDC.items() <= written(done, "web")["SecurityPolicy"]["spec"].items()


def test_a_route_for_two_hosts_keeps_its_policy_if_one_of_them_has_an_open_route(imported):
    both = route("shop/admin", [HOST, BLOG], matches=[{"path": {"value": "/admin"}}])
    done = imported(edge(both, policy(**TO_ADMIN, **BASIC)))
    assert "basicAuth" in written(done, "admin")["SecurityPolicy"]["spec"] and "access" not in str(done.config)


@pytest.mark.parametrize(
    ("name", "kept"), [("policy-selector", "basic"), ("policy-for-all", "basic"), ("parameters", "sourceRanges")]
)
def test_a_case_keeps_its_protection(imported, name, kept):
    done = imported(case(name))
    assert done.errors() == [] and kept in (done.folder / "Pulumi.a.yaml").read_text()


def test_a_policy_for_one_rule_stays_with_that_rule(imported):
    named = route("shop/admin", name="secret", matches=[{"path": {"value": "/admin"}}])
    targets = [TO_ADMIN["targetRefs"][0] | {"sectionName": "secret"}]
    done = imported(edge(named, policy(targetRefs=targets, **BASIC)))
    assert written(done, "admin")["SecurityPolicy"]["spec"]["targetRefs"] == targets


ON_ALL = policy("gateway/all", **TO_GATEWAY, **FROM_OFFICE)
SHARED_KEY = {"name": "a", "localJWKS": {"type": "Inline", "inline": '{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}'}}
OF_POLICIES = {
    "one on the Gateway with no key": (
        edge(policy("gateway/a", **TO_GATEWAY, **OIDC)),
        "SecurityPolicy/gateway/a",
        "oidc",
    ),
    "one that a route replaces": (
        edge(ADMIN, ON_ALL, policy(**TO_ADMIN, **CORS)),
        "SecurityPolicy/gateway/all",
        "authorization",
    ),
    "a rival of unknown age": (
        edge(policy("shop/a", **TO_ROUTE, **CORS), policy("shop/b", **TO_ROUTE, **BASIC)),
        "SecurityPolicy/shop/b",
        "basicAuth",
    ),
    "an allow-list behind counted hops": (
        edge(ON_ALL, client_policy(clientIPDetection={"xForwardedFor": {"numTrustedHops": 1}})),
        "ClientTrafficPolicy/gateway/clients",
        "clientIPDetection",
    ),
    "a shared key": (
        edge(policy(**TO_ROUTE, jwt={"providers": [SHARED_KEY]})),
        "SecurityPolicy/shop/login",
        "secret key",
    ),
    "a private Service": (edge(proxy=envoy_service(type="ClusterIP")), "envoyService.type", "EnvoyProxy a/b"),
    "a patch": (edge(proxy=envoy_service(patch={"value": {"a": 1}})), "envoyService.patch", "EnvoyProxy a/b"),
    "the controller's own EnvoyProxy": (
        edge(
            release(
                {"config": {"envoyGateway": {"envoyProxy": envoy_service(type="ClusterIP")}}}, "a/eg", "gateway-helm"
            )
        ),
        "envoyProxy",
        "setting envoyProxy",
    ),
    "an absent EnvoyProxy": (edge(proxy={}), "EnvoyProxy/a/b", "not read"),
}


@pytest.mark.parametrize("what", OF_POLICIES)
def test_what_cannot_be_carried_keeps_its_host_out_by_name(imported, what):
    objects, name, cause = OF_POLICIES[what]
    done = imported(objects)
    assert (done.errors(), advised(done)) == ([("host-left-out", HOST)], [name])
    assert cause in findings(done, "host-left-out")[0]["message"]
    assert done.report["controller"] == "envoyGateway" and "cilium" not in done.config
    waived = imported(objects, "--accept", name)
    assert (waived.errors(), waived.report["hosts"]["imported"]) == ([], [HOST])
    assert "c2VjcmV0" not in everything(waived)


def test_a_gateway_moves_to_the_controller_that_is_asked_for(imported):
    done = imported(case("policy-tuning"), *FOR_CILIUM)
    assert (done.errors(), done.config["gateways"]["edge"]) == ([], {"http": "closed"})
    done = imported(edge(policy(**TO_ROUTE, **BASIC)), *FOR_CILIUM)
    assert advised(done) == ["SecurityPolicy/shop/login"] and "--controller envoyGateway keeps" in said(done)
    done = imported([gateway(class_name="cilium"), route()], *FOR_ENVOY)
    assert (done.errors(), done.config["gateways"]["edge"]["controller"]) == ([], "envoyGateway")
    assert advised(imported([gateway(class_name="other"), route()], *FOR_ENVOY)) == ["GatewayClass/other"]


def test_a_policy_that_adds_to_the_gateways_for_one_route_comes_along(imported):
    done = imported(edge(ADMIN, ON_ALL, policy(**TO_ADMIN, **OIDC, mergeType="StrategicMerge")))
    assert done.errors() == []
    assert "oidc" in everything(done)
