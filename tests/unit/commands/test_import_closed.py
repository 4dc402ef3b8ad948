"""`import` leaves out a host on which anything unread or not understood bears, unless `--accept` waives that."""

import shlex

import pytest
import yaml

from bordure.plan import bindings
from tests.data import CHECKOUT
from tests.manifests import make
from tests.unit.commands.test_import import API, HOST, LOGIN, Import, settings, shop
from tests.unit.diff.repository import bordure

CASES = CHECKOUT / "tests/unit/cases/import"
POOL = ("--pool", "192.0.2.96/28")
FOR_CILIUM = ("--controller", "cilium")
NGINX = "nginx.ingress.kubernetes.io/"
OFFICE = "198.51.100.0/24"
PODS = {"app": "ingress-nginx"}
ENVOY = "gateway.envoyproxy.io/v1alpha1"


@pytest.fixture
def imported(tmp_path_factory):
    return lambda objects, *argv: Import(tmp_path_factory.mktemp("import"), objects, *argv)


def case(name):
    return list(yaml.safe_load_all((CASES / f"{name}.yaml").read_text()))


def findings(done, code):
    return [finding for finding in done.report["findings"] if finding["code"] == code]


def advised(done):
    """The names that the errors say to accept."""
    names = []
    for finding in findings(done, "host-left-out"):
        names += shlex.split(finding["fix"].partition("add: ")[2])[1::2]
    return list(dict.fromkeys(names))


def accepting(names):
    return [f"--accept={name}" for name in names]


def annotated(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def classed(ingress, name):
    return ingress | {"spec": ingress["spec"] | {"ingressClassName": name}}


def ingress_class(name="nginx", controller="k8s.io/ingress-nginx", **spec):
    return make("networking.k8s.io/v1", "IngressClass", name, spec={"controller": controller, **spec})


def workload(*flags, name="controller", beside=(), pod=None, **container):
    own = {"name": "controller", "args": ["/nginx-ingress-controller", *flags], **container}
    template = {"metadata": {"labels": PODS}, "spec": {"containers": [own, *beside], **(pod or {})}}
    return make("apps/v1", "Deployment", f"ingress-nginx/{name}", spec={"template": template})


def service(annotations=None, **spec):
    spec = {"type": "LoadBalancer", "selector": PODS, "ports": [{"port": 80}], **spec}
    return annotated(make("v1", "Service", "ingress-nginx/front", spec=spec), annotations or {})


def release(values, key="ingress-nginx/public", chart="ingress-nginx", **spec):
    spec |= {"chart": {"spec": {"chart": chart}}, "values": values}
    return make("helm.toolkit.fluxcd.io/v2", "HelmRelease", key, spec=spec)


def chart(**controller):
    return release({"controller": controller})


def network_policy(*rules):
    spec = {"podSelector": {"matchLabels": PODS}, "ingress": list(rules)}
    return make("networking.k8s.io/v1", "NetworkPolicy", "ingress-nginx/office", spec=spec)


def gateway(key="gateway/edge", class_name="envoy", listener=None, **spec):
    own = {"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}}
    return make(
        API, "Gateway", key, spec={"gatewayClassName": class_name, "listeners": [own | (listener or {})], **spec}
    )


def route(key="shop/web", hosts=(HOST,), parent="gateway/edge", **rule):
    namespace, _, name = parent.partition("/")
    spec = {"parentRefs": [{"namespace": namespace, "name": name}], "hostnames": list(hosts)}
    return make(API, "HTTPRoute", key, spec=spec | {"rules": [{"backendRefs": [{"name": "web", "port": 80}], **rule}]})


def policy(key="shop/login", kind="SecurityPolicy", api=ENVOY, **spec):
    return make(api, kind, key, spec=spec)


def cilium_class(**spec):
    reference = {"group": "cilium.io", "kind": "CiliumGatewayClassConfig", "namespace": "gateway", "name": "own"}
    own = {"controllerName": "io.cilium/gateway-controller", "parametersRef": reference}
    config = make("cilium.io/v2alpha1", "CiliumGatewayClassConfig", "gateway/own", spec=spec)
    return [gateway(class_name="own"), route(), make(API, "GatewayClass", "own", spec=own), config]


def pool(name, block):
    spec = {"blocks": [{"cidr": block}], "serviceSelector": {"matchLabels": {"zone": name}}}
    return make("cilium.io/v2", "CiliumLoadBalancerIPPool", name, spec=spec)


FOREIGN = make(API, "GatewayClass", "envoy", spec={"controllerName": "a.test/b"})
"""Without it, the name of the class or a policy would make a Gateway pass for Envoy Gateway's."""
TO_ROUTE = {"targetRefs": [{"kind": "HTTPRoute", "name": "web"}]}
BASIC = {"basicAuth": {"users": {"name": "staff"}}}
MIDDLEWARE = {"type": "ExtensionRef", "extensionRef": {"group": "traefik.io", "kind": "Middleware", "name": "staff"}}
REMOTE = make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/edge", spec={"path": "./elsewhere"})
OWN_LOGIN = "http://web.shop.svc:9898/session"


def external_auth(**http):
    own = {"protocol": "HTTP", "backendRef": {"name": "login", "port": 4180}, "http": http}
    return [{"type": "ExternalAuth", "externalAuth": own}]


OF_INGRESSES = {
    "an unknown annotation": ([shop(of_tomorrow="x")], f"{NGINX}of-tomorrow"),
    "one that only sounds harmless": ([shop(login_buffer="x")], f"{NGINX}login-buffer"),
    "one of any prefix": ([annotated(shop(), {"example.org/staff-only": "true"})], "example.org/staff-only"),
    "one of a canary": ([shop(), shop(name="next", canary="true", of_tomorrow="x")], f"{NGINX}of-tomorrow"),
    "a directive": ([shop(configuration_snippet="rewrite ^/admin /no break;")], f"{NGINX}configuration-snippet"),
    "a closing brace": ([shop(server_snippet="gzip on; } server { deny all;")], f"{NGINX}server-snippet"),
    "a snippet for all": ([shop(), settings(http_snippet='more_clear_input_headers "x-user";')], "http-snippet"),
    "a setting": ([shop(), settings(bind_address="10.0.0.1")], "bind-address"),
    "absent headers": ([shop(), settings(proxy_set_headers="a/b")], "ConfigMap/a/b"),
    "computed headers": ([shop(), chart(proxySetHeaders={"X-User": "$remote_user"})], "proxy-set-headers"),
    "a flag": ([shop(), workload("--watch-namespace", "blog")], "watch-namespace"),
    "a flag in values": ([shop(), chart(extraArgs={"of-tomorrow": ""})], "of-tomorrow"),
    "an absent ConfigMap": ([shop(), workload("--configmap=$(POD_NAMESPACE)/a")], "ConfigMap/ingress-nginx/a"),
    "two ConfigMaps": (
        [shop(), settings(), settings("private-nginx-controller", whitelist_source_range=OFFICE)],
        "ConfigMap/ingress-nginx/private-nginx-controller",
    ),
    "a Helm value": ([shop(), chart(customTemplate={"configMapName": "own"})], "controller.customTemplate"),
    "a patch of the chart": (
        [shop(), release({}, postRenderers=[{"kustomize": {}}])],
        "chart/ingress-nginx/ingress-nginx",
    ),
    "a sidecar": ([shop(), workload(beside=[{"name": "waf"}])], "container/waf"),
    "a mount": ([shop(), workload(volumeMounts=[{"name": "own", "mountPath": "/etc/nginx/template"}])], "volume/own"),
    "a second controller": ([shop(), workload(), workload(name="other")], "Deployment/ingress-nginx/other"),
    "only another class's controller": ([classed(shop(), "nginx-private"), chart()], "controller"),
    "another program's class": (
        [shop(), ingress_class(controller="nginx.org/ingress-controller")],
        "IngressClass/nginx",
    ),
    "a class's parameters": ([shop(), ingress_class(parameters={"kind": "A", "name": "b"})], "IngressClass/nginx"),
    "no class": ([classed(shop(), None), workload()], "no-class"),
    "a Service's annotation": ([shop(), workload(), service({"example.org/vpc": "a"})], "example.org/vpc"),
    "one that a pool would not heed": (
        [shop(), chart(service={"annotations": {"networking.gke.io/load-balancer-type": "Internal"}})],
        "networking.gke.io/load-balancer-type",
    ),
    "a Service's type": ([shop(), workload(), service(type="ClusterIP")], "ClusterIP"),
    "a Service's class": ([shop(), workload(), service(loadBalancerClass="tailscale")], "loadBalancerClass"),
    "a Service's address": ([shop(), chart(service={"loadBalancerIP": "10.0.0.5"})], "loadBalancerIP"),
    "no Service": ([shop(), chart(service={"enabled": False})], "no-service"),
    "an absent Service": ([shop(), workload("--publish-service=a/b")], "Service/a/b"),
    "a network policy": (
        [shop(), workload(), network_policy({"from": [{"ipBlock": {"cidr": OFFICE}}]}, {"ports": [{"port": 8443}]})],
        "NetworkPolicy/ingress-nginx/office",
    ),
    "a mesh's policy": (
        [shop(), workload(), policy("ingress-nginx/a", "AuthorizationPolicy", "security.istio.io/v1", action="DENY")],
        "AuthorizationPolicy/ingress-nginx/a",
    ),
    "a route of the host": ([shop(), route()], "HTTPRoute/shop/web"),
    "a chart's Ingress": (
        [shop(), release({"ingress": {"hosts": [{"host": HOST}]}}, "shop/a", "admin")],
        "chart/shop/admin",
    ),
    "passthrough that may be off": (
        [shop(ssl_passthrough="true", whitelist_source_range=OFFICE)],
        f"{NGINX}whitelist-source-range",
    ),
    "a path that falls to another": (
        [shop(), shop([("/admin", "Prefix", "web")], "admin", temporal_redirect="https://a.test/?to=$uri")],
        "path:/admin",
    ),
    "a protected twin of a path": ([shop(), shop(name="a", auth_url=LOGIN)], f"{NGINX}auth-url"),
    "an app that is its own login": ([shop(auth_url=OWN_LOGIN)], f"{NGINX}auth-url"),
    "and has open pages": (
        [shop(auth_url=OWN_LOGIN), shop([("/session", "Prefix", "web")], "pages")],
        f"{NGINX}auth-url",
    ),
    "a login whose pages are the host": (
        [shop([("/", "Prefix", "login")], "pages"), shop([("/a", "Prefix", "web")], auth_url="https://$host/auth")],
        f"{NGINX}auth-url",
    ),
}
OF_GATEWAYS = {
    "a policy on the route": ([FOREIGN, gateway(), route(), policy(**TO_ROUTE, **BASIC)], "SecurityPolicy/shop/login"),
    "one of an unknown kind": (
        [
            gateway(class_name="cilium"),
            route(),
            policy(kind="Lock", api="example.org/v1", targetRef=TO_ROUTE["targetRefs"][0]),
        ],
        "Lock/shop/login",
    ),
    "one that selects by expression": (
        [
            FOREIGN,
            gateway(),
            route(),
            policy(
                targetSelectors=[
                    {"kind": "HTTPRoute", "matchExpressions": [{"key": "open", "operator": "DoesNotExist"}]}
                ],
                **BASIC,
            ),
        ],
        "SecurityPolicy/shop/login",
    ),
    "one that also tunes": (
        [
            gateway(),
            route(),
            policy(
                "gateway/a",
                "ClientTrafficPolicy",
                targetRefs=[{"kind": "Gateway", "name": "edge"}],
                tls={"minVersion": "1.2", "clientValidation": {}},
            ),
        ],
        "ClientTrafficPolicy/gateway/a",
    ),
    "one that selects pods": (
        [gateway(), route(), policy("gateway/a", "AuthorizationPolicy", "security.istio.io/v1", selector={})],
        "AuthorizationPolicy/gateway/a",
    ),
    "one in a chart": (
        [gateway(), route(), release({"extra": [{"spec": TO_ROUTE | BASIC}]}, "shop/a", "app")],
        "chart/shop/app",
    ),
    "a filter": ([gateway(), route(filters=[MIDDLEWARE])], "Middleware/staff"),
    "a route for every host": ([gateway(), route(), route("shop/all", (), filters=[MIDDLEWARE])], "HTTPRoute/shop/all"),
    "a login on one route of two": (
        [
            gateway(class_name="cilium"),
            route(),
            route("shop/admin", matches=[{"path": {"value": "/admin"}}], filters=external_auth(path="/a")),
        ],
        "ExternalAuth",
    ),
    "a login that is asked with the bare path": (
        [gateway(class_name="cilium"), route(filters=external_auth())],
        "ExternalAuth.path",
    ),
    "client certificates": ([gateway(tls={"frontend": {"default": {"validation": {}}}}), route()], "spec.tls"),
    "another controller's parameters": (
        [FOREIGN, gateway(infrastructure={"parametersRef": {"group": "a.test", "kind": "A", "name": "b"}}), route()],
        "infrastructure.parametersRef",
    ),
    "a listener's options": (
        [
            gateway(
                listener={
                    "protocol": "HTTPS",
                    "port": 443,
                    "tls": {"certificateRefs": [{"name": "a"}], "options": {"a/b": "c"}},
                }
            ),
            route(),
        ],
        "tls.options",
    ),
    "an annotation that moves": (
        [annotated(gateway("shop/edge"), {"example.org/plugins": "a"}), route(parent="shop/edge")],
        "example.org/plugins",
    ),
    "an absent class config": (cilium_class()[:-1], "CiliumGatewayClassConfig/gateway/own"),
    "a class config's setting": (cilium_class(ofTomorrow=True), "ofTomorrow"),
    "another Gateway's pool": (
        [
            gateway(class_name="cilium", infrastructure={"labels": {"zone": "lan"}}),
            gateway("gateway/open", "cilium", infrastructure={"labels": {"zone": "wan"}}),
            route(),
            pool("lan", "10.0.0.0/28"),
            pool("wan", "192.0.2.0/28"),
        ],
        "CiliumLoadBalancerIPPool/wan",
    ),
}


@pytest.mark.parametrize("what", [*OF_INGRESSES, *OF_GATEWAYS])
def test_it_keeps_the_host_out_until_it_is_waived_as_the_error_says(imported, what):
    objects, name = (OF_INGRESSES | OF_GATEWAYS)[what]
    options = POOL if what in OF_INGRESSES else ()
    done = imported(objects, *options)
    assert (done.exit_code, done.errors(), advised(done)) == (1, [("host-left-out", HOST)], [name])
    assert "apps" not in done.config and "teams" not in done.config
    waived = imported(objects, *options, "--accept", name)
    assert (waived.exit_code, waived.report["hosts"]["imported"]) == (0, [HOST])
    assert [finding["object"] for finding in findings(waived, "loss-accepted")] == [name]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("deny-ranges", (), "loadBalancerSourceRangesPolicy"),
        ("unread-values", POOL, "chart/ingress-nginx/ingress-nginx"),
        ("annotation-prefix", (*POOL, *FOR_CILIUM), "edge.example.org/auth-type"),
        ("other-controller", POOL, "haproxy.org/allow-list"),
        ("snippet", POOL, f"{NGINX}server-snippet"),
        ("sibling-class", (*POOL, "--ingress-class", "nginx"), "Ingress/ops/panel-admin"),
        ("sibling-login", POOL, f"{NGINX}auth-url"),
        ("policy-selector", FOR_CILIUM, "SecurityPolicy/ops/staff"),
        ("policy-for-all", FOR_CILIUM, "SecurityPolicy/shop/login"),
    ],
)
def test_a_case_whose_host_is_left_out(imported, name, options, cause):
    done = imported(case(name), *options)
    assert (done.exit_code, [code for code, _ in done.errors()]) == (1, ["host-left-out"])
    assert cause in advised(done) and "apps" not in done.config


def test_a_deny_list_never_becomes_an_allow_list(imported):
    done = imported(case("deny-ranges"), "--accept", "loadBalancerSourceRangesPolicy")
    assert done.exit_code == 0 and "203.0.113" not in str(done.config)
    key = "service.cilium.io/src-ranges-policy"
    done = imported([shop(), workload(), service({key: "deny"}, loadBalancerSourceRanges=[OFFICE])], "--accept", key)
    assert done.exit_code == 0 and OFFICE not in str(done.config)


def test_a_classs_allow_list_is_kept_and_its_tuning_is_named(imported):
    done = imported(cilium_class(service={"loadBalancerSourceRanges": [OFFICE], "externalTrafficPolicy": "Local"}))
    assert (done.exit_code, done.config["gateways"]["edge"]["service"]) == (0, {"sourceRanges": [OFFICE]})
    assert "externalTrafficPolicy" in findings(done, "not-carried-over")[0]["message"]


def test_what_kept_the_controller_private_goes_to_the_gateway(imported):
    config = imported(case("private-controller")).config
    assert (config["exposition"], config["gateways"]["shared"]["service"]) == (
        {"via": "loadBalancer"},
        {"sourceRanges": [OFFICE]},
    )
    internal = {"networking.gke.io/load-balancer-type": "Internal"}
    config = imported([shop(), workload(), service(internal, loadBalancerClass="a.test/b")]).config
    assert config["gateways"]["shared"]["service"] == {"annotations": internal, "loadBalancerClass": "a.test/b"}
    config = imported([shop(), workload(pod={"hostNetwork": True, "nodeSelector": {"zone": "lan"}})]).config
    assert config["exposition"] == {"nodeSelector": {"matchLabels": {"zone": "lan"}}}


def test_passthrough_is_off_unless_the_controller_turns_it_on(imported):
    off = imported(case("passthrough-off"), *POOL)
    assert (off.exit_code, off.run("explain", "https://panel.example.org/")["access"]["from"]) == (0, [OFFICE])
    ingress = shop(ssl_passthrough="true", whitelist_source_range=OFFICE)
    on = imported([ingress, chart(extraArgs={"enable-ssl-passthrough": ""})], *POOL)
    assert on.config["teams"]["shop"]["hosts"] == [{"name": HOST, "tls": "passthrough"}]
    assert on.fates()["whitelist-source-range"] == "lost" and findings(on, "not-carried-over")


def test_annotations_are_read_with_the_controllers_prefix(imported):
    ingress = annotated(shop(), {"a.test/whitelist-source-range": OFFICE})
    assert imported([ingress, workload("--annotations-prefix=a.test")]).config["apps"]["web"]["access"] == {
        "from": [OFFICE]
    }


def test_the_settings_are_those_of_the_controller_that_serves_the_class(imported):
    own = {"ingressClassResource": {"name": "nginx-lan", "controllerValue": "k8s.io/lan-ingress-nginx"}}
    private = release({"controller": own | {"config": {"whitelist-source-range": OFFICE}}}, "lan/private")
    done = imported([classed(shop(), "nginx-lan"), chart(replicaCount=2), private], *POOL)
    assert (done.exit_code, done.config["apps"]["web"]["access"]) == (0, {"from": [OFFICE]})


def test_the_charts_config_map_is_known_by_its_label(imported):
    own = settings("edge-controller", whitelist_source_range=OFFICE)
    own["metadata"]["labels"] = {"app.kubernetes.io/name": "ingress-nginx"}
    assert imported([shop(), own]).config["apps"]["web"]["access"] == {"from": [OFFICE]}


@pytest.mark.parametrize(
    ("text", "name", "code"),
    [
        (yaml.safe_dump(REMOTE), "unread-parts", "not-rendered"),
        ("kind: ConfigMap\ndata:\n\twhitelist-source-range: 10.0.0.0/8\n", "old/b.yaml", "bad-syntax"),
        (yaml.safe_dump(shop(auth_type="basic") | {"metadata": {"generateName": "a"}}), "old/b.yaml", "unnamed-object"),
    ],
)
def test_what_was_passed_over_in_a_repository_may_hold_a_protection(tmp_path, monkeypatch, text, name, code):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "old/a.yaml").write_text(yaml.safe_dump(shop()))
    (tmp_path / "old/b.yaml").write_text(text)
    refused = bordure("import", "-s", "a", "-f", "old", "-C", "one")
    assert refused.exit_code == 1 and f"add: --accept {name}\n" in refused.stdout
    assert bordure("import", "-s", "a", "-f", "old", "-C", "two", "--accept", code).exit_code == 0


ORDINARY = {
    "tools' annotations": [annotated(shop(), {"meta.helm.sh/release-name": "a", "argocd.argoproj.io/sync-wave": "1"})],
    "an installed controller": [
        shop(configuration_snippet='proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection "upgrade";'),
        ingress_class(),
        workload("--election-id=a", "--publish-service=ingress-nginx/front", "--configmap=ingress-nginx/a", "--v=2"),
        settings("a", worker_processes="2", log_format_upstream="$status"),
        service(externalTrafficPolicy="Local"),
        network_policy({"ports": [{"port": 80}, {"port": 443}]}, {"from": [{"podSelector": {}}]}),
    ],
    "a chart's usual values": [
        shop(),
        chart(replicaCount=2, metrics={"enabled": True}, customTemplate={"configMapName": ""}),
    ],
    "an Ingress with no class": [classed(shop(), None)],
    "a policy that tunes": case("policy-tuning"),
    "policies on others": [
        gateway(),
        route(),
        policy("blog/login", **TO_ROUTE, **BASIC),
        policy(targetSelectors=[{"kind": "HTTPRoute", "matchLabels": {"login": "staff"}}], **BASIC),
    ],
}


@pytest.mark.parametrize("what", ORDINARY)
def test_what_is_understood_needs_no_waiver(imported, what):
    done = imported(ORDINARY[what])
    assert (done.exit_code, done.report["hosts"]["imported"], findings(done, "not-carried-over")) == (0, [HOST], [])


@pytest.mark.parametrize(
    "annotation",
    [
        {"proxy_body_size": "1m"},
        {"proxy_next_upstream": "error http_503"},
        {"proxy_read_timeout": "5"},
        {"limit_rps": "5"},
    ],
)
def test_a_lost_limit_or_retry_is_never_harmless(imported, annotation):
    done = imported([shop(**annotation)])
    assert (done.exit_code, list(done.fates().values()), len(findings(done, "not-carried-over"))) == (0, ["lost"], 1)


@pytest.mark.parametrize(
    ("objects", "options", "is_said"),
    [
        ([shop(), settings()], (), True),
        ([shop(auth_type="basic"), shop(name="blog", host="blog.example.org")], (), False),
        ([shop(auth_type="basic")], ("--accept", "auth-type"), False),
        ([shop(proxy_body_size="1m")], (), False),
        ([shop(), release({}, "blog/a", "blog")], (), False),
    ],
)
def test_no_traffic_changes_is_said_only_where_all_was_understood(tmp_path, objects, options, is_said):
    (tmp_path / "old.yaml").write_text(yaml.safe_dump_all(objects))
    said = bordure("import", "-s", "a", "-C", tmp_path, "-f", "old.yaml", *options).stdout
    assert "Hosts: 1 imported" in said and ("No traffic changes" in said) == is_said


def test_the_advice_for_one_host_opens_no_other(imported):
    objects = [shop(auth_type="basic"), shop(name="blog", host="blog.example.org", auth_type="basic")]
    names = advised(imported(objects))
    assert sorted(names) == [f"{NGINX}auth-type@blog.example.org", f"{NGINX}auth-type@{HOST}"]
    assert imported(objects, "--accept", f"{NGINX}auth-type@{HOST}").report["hosts"]["imported"] == [HOST]


def test_a_waiver_takes_away_only_what_it_names(imported):
    objects = [shop(auth_url="https://login.example.net/", of_tomorrow="x", whitelist_source_range=OFFICE)]
    partly = imported(objects, "--accept", "auth-url")
    assert (partly.exit_code, advised(partly), findings(partly, "loss-accepted")) == (1, [f"{NGINX}of-tomorrow"], [])
    wholly = imported(objects, *accepting(["auth-url", "of-tomorrow"]))
    assert (wholly.config["apps"]["web"]["access"], wholly.fates()["auth-url"]) == ({"from": [OFFICE]}, "lost")


def test_a_waiver_that_matches_nothing_is_told(imported):
    done = imported([shop(auth_type="basic")], *accepting(["auth-typ", "type", HOST, "host-left-out"]))
    assert done.exit_code == 1 and len(findings(done, "setting-unused")) == 4


def test_what_could_not_be_served_has_no_waiver(imported):
    done = imported([shop(backend_protocol="FCGI")], "--accept", "not-carried-over")
    assert (done.errors(), advised(done)) == ([("host-left-out", HOST)], [])


@pytest.mark.parametrize(
    "objects",
    [
        [
            shop(name="all", host="*.example.org"),
            classed(shop(auth_type="basic"), "traefik"),
            ingress_class("traefik", "a.test/b"),
        ],
        [shop(name="all", host="*.example.org"), shop(host="a.b.example.org", auth_type="basic")],
        [FOREIGN, gateway(), route("blog/all", ["*.example.org"]), route(), policy(**TO_ROUTE, **BASIC)],
    ],
)
def test_no_wildcard_takes_the_requests_of_a_host_that_stays_behind(imported, objects):
    done = imported(objects)
    assert ("host-left-out", "*.example.org") in done.errors() and "apps" not in done.config


def test_ports_are_screened_like_hosts(imported):
    ports = settings("tcp-services", **{"22": "git/ssh:2222"})
    done = imported([shop(), ports, settings(stream_snippet="deny all;")])
    assert ("host-left-out", "TCP port 22") in done.errors() and "apps" not in done.config
    assert list(imported([shop(auth_type="basic"), ports]).config["apps"]) == ["tcp-22"]


def test_a_host_that_stays_on_its_gateway_is_not_listed_as_changed(imported):
    done = imported([FOREIGN, gateway(), route(), route("blog/web", ["blog.example.org"]), policy(**TO_ROUTE, **BASIC)])
    assert done.report["hosts"] == {"imported": ["blog.example.org"], "leftOut": [HOST]}
    assert not any(HOST in url for url in done.changed()) and not findings(done, "not-carried-over")


def test_a_logins_own_pages_become_no_open_app(imported):
    done = imported([shop([("/sso", "Prefix", "login")], "pages"), shop(auth_url="https://$host/sso/auth")])
    auth = {"to": "login:9898", "path": "/sso/auth", "pages": "/sso"}
    assert (done.errors(), [app["access"] for app in done.config["apps"].values()]) == ([], [{"auth": auth}])
    pages, other = (done.run("explain", f"https://{HOST}{path}") for path in ("/sso/callback", "//sso/a"))
    assert pages["backends"][0]["service"].startswith("shop/login") and other["access"]["auth"]


def test_pages_that_nginx_did_not_have_are_listed_as_a_change(imported):
    done = imported([shop(auth_url="http://login.shop.svc:4180")])
    assert (done.errors(), done.changed()) == ([], [f"https://{HOST}/oauth2/bordure-probe"])


def test_one_login_holds_for_the_apps_of_several_namespaces(imported):
    cart = shop([("/cart", "Prefix", "cart")], "cart", auth_url=LOGIN)
    cart["metadata"]["namespace"] = "cart"
    done = imported([shop(auth_url=LOGIN), cart])
    assert (done.errors(), done.changed()) == ([], [])
    assert all(done.run("explain", f"https://{HOST}{path}")["access"]["auth"] for path in ("/", "/cart"))


def test_a_routes_login_becomes_that_of_its_host(imported):
    done = imported([gateway(class_name="cilium"), route(filters=external_auth(path="/check"))])
    access = {"auth": {"to": "shop/login:4180", "path": "/check"}}
    assert (done.errors(), done.config["teams"]["shop"]["hosts"][0]["access"]) == ([], access)
    assert done.run("explain", f"http://{HOST}/")["access"]["auth"] == "shop/login:4180"


def test_a_rendered_stack_comes_back_with_its_login_and_its_allow_list(imported):
    guarded = shop(auth_url="http://login.auth.svc:4180", auth_response_headers="x-user", whitelist_source_range=OFFICE)
    rendered = imported([guarded, settings(hsts="false")], *POOL).run("render")["objects"]
    done = imported([*rendered, bindings.grant("gateway", "shared", "auth/login").body])
    assert (done.errors(), done.report["changes"], list(done.config["apps"])) == ([], [], ["web"])
    assert done.run("explain", f"https://{HOST}/")["access"] == {"auth": "auth/login:4180", "from": [OFFICE]}
