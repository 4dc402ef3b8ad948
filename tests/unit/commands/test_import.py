"""`bordure import`, from files."""

import base64
import json

import pytest
import yaml

from bench import pki
from tests.data import CHECKOUT
from tests.ingress import sets
from tests.ingress.sets import ingress
from tests.manifests import make
from tests.unit.diff.repository import bordure
from tests.unit.routing import objects as o

API = "gateway.networking.k8s.io/v1"
HOST = "shop.example.org"
ROOT = [("/", "Prefix", "web")]
LOGIN = "http://login.auth.svc.cluster.local:4180/check"


class Import:
    def __init__(self, folder, objects, *argv):
        self.folder = folder / "project"
        (folder / "old.yaml").write_text(yaml.safe_dump_all(objects))
        result = bordure("import", "-s", "a", "-C", self.folder, "-f", folder / "old.yaml", *argv, "--format", "json")
        self.exit_code, self.report = result.exit_code, json.loads(result.stdout)

    @property
    def config(self):
        written = yaml.safe_load((self.folder / "Pulumi.a.yaml").read_text())["config"]
        return {key.removeprefix("bordure:"): value for key, value in written.items()}

    def run(self, *argv):
        return json.loads(bordure(*argv, "-s", "a", "-C", self.folder, "--format", "json").stdout)

    def errors(self):
        return [(each["code"], each["object"]) for each in self.report["findings"] if each["severity"] == "error"]

    def changed(self, variant="as the rule has it"):
        return [each["request"]["url"] for each in self.report["changes"] if each["variant"] == variant]

    def fates(self):
        return {each["name"].rpartition("/")[2]: each["fate"] for each in self.report["annotations"]}


@pytest.fixture
def imported(tmp_path):
    return lambda objects, *argv: Import(tmp_path, objects, *argv)


def shop(paths=ROOT, name="web", host=HOST, **annotations):
    return ingress(f"shop/{name}", host, paths, tls=True, **annotations)


def settings(name="ingress-nginx-controller", **data):
    return make("v1", "ConfigMap", f"ingress-nginx/{name}", data={k.replace("_", "-"): v for k, v in data.items()})


def test_a_plain_ingress_keeps_the_defaults_that_no_annotation_shows(imported):
    done = imported([shop()])
    assert (done.exit_code, done.report["changes"]) == (0, [])
    assert done.config["apps"] == {"web": {"team": "shop", "hosts": [HOST], "to": "web:9898", "forwardedHeaders": True}}
    assert done.run("explain", f"http://{HOST}/a")["status"] == 308
    hsts = done.run("explain", f"https://{HOST}/")["responseHeaders"]["strict-transport-security"]
    assert hsts == "max-age=31536000; includeSubDomains"


def test_the_controllers_config_map_changes_them(imported):
    more = make("v1", "ConfigMap", "ingress-nginx/more", data={"X-Frame-Options": "DENY"})
    own = settings(
        hsts="false", http_redirect_code="301", use_forwarded_headers="true", add_headers="ingress-nginx/more"
    )
    done = imported([shop(), own, more, settings("tcp-services", **{"22": "git/ssh:2222"})])
    assert done.run("explain", f"http://{HOST}/a")["status"] == 301
    assert done.run("explain", f"https://{HOST}/")["responseHeaders"] == {"x-frame-options": "DENY"}
    assert "forwardedHeaders" not in done.config["apps"]["web"]
    assert done.run("explain", f"tcp://{HOST}:22")["backends"][0]["service"] == "git/ssh"


def test_a_capture_that_strips_a_prefix_is_written_short_and_the_rest_is_listed(imported):
    done = imported([shop([("/api(/|$)(.*)", "ImplementationSpecific", "api")], rewrite_target="/$2")])
    assert done.config["apps"]["web"]["rules"] == [{"path": "/api", "rewrite": {"path": "/"}, "to": "api:9898"}]
    assert (done.changed(), done.changed("in another case")) == ([], [f"https://{HOST}/API/"])


@pytest.mark.parametrize(
    ("path", "target", "asked", "location"),
    [
        ("/(.*)", "/$1", "/a/b?c=1", "/a/b?c=1"),
        ("/(.*)", "/new/$1", "/a", "/new/a"),
        ("/old(/|$)(.*)", "/new/$2", "/old/a", "/new/a"),
    ],
)
def test_a_rewrite_to_another_host_is_a_redirect_that_keeps_the_path(imported, path, target, asked, location):
    done = imported([shop([(path, "ImplementationSpecific", "web")], rewrite_target=f"https://new.test{target}")])
    assert (done.errors(), done.fates()) == ([], {"rewrite-target": "carried"})
    answer = done.run("explain", f"https://{HOST}{asked}")
    assert (answer["status"], answer["location"].replace(":443", "")) == (302, f"https://new.test{location}")


def test_a_redirect_that_would_double_a_slash_is_lost(imported):
    done = imported([shop([("/old/(.*)", "ImplementationSpecific", "web")], rewrite_target="https://new.test/$1")])
    assert done.fates() == {"rewrite-target": "lost"} and done.errors() == [("host-left-out", HOST)]
    assert "a route cannot redirect to https://new.test/$1" in str(done.report["findings"])


def test_expressions_of_one_length_keep_nginxs_order_whichever_route_is_older(imported):
    wide = ingress("north/a", HOST, [("/api/.*", "ImplementationSpecific", "wide")], tls=True, use_regex="true")
    done = imported([wide, shop([("/api/v2", "Prefix", "narrow"), ("/other1", "Prefix", "web")], use_regex="true")])
    assert done.run("explain", f"https://{HOST}/api/v2")["backends"][0]["service"] == "shop/narrow"
    assert done.changed() == [] and "(?i)(?:/other1).*" in (done.folder / "routes/a/web.yaml").read_text()


def test_a_rewrite_that_no_route_can_say_is_lost_and_listed(imported):
    done = imported([shop([("/(a|b)/([0-9]+)", "ImplementationSpecific", "api")], rewrite_target="/$2/$1")])
    assert done.fates() == {"rewrite-target": "lost"} and f"https://{HOST}/a/0" in done.changed()
    assert "$" not in (done.folder / "routes/a/web.yaml").read_text()


def test_every_annotation_has_a_fate(imported):
    given = {"proxy_buffer_size": "8k", "proxy_read_timeout": "3600", "affinity": "cookie", "enable_cors": "true"}
    done = imported([shop(**given, configuration_snippet="gzip on;", enable_modsecurity="false")])
    assert done.fates() == {
        **dict.fromkeys(("proxy-buffer-size", "enable-modsecurity"), "harmless"),
        **dict.fromkeys(("proxy-read-timeout", "affinity", "configuration-snippet"), "lost"),
        "enable-cors": "carried",
    }
    assert (done.exit_code, sum(each["code"] == "not-carried-over" for each in done.report["findings"])) == (0, 3)


def test_a_login_and_an_allow_list_are_carried_over(imported):
    pages = shop([("/oauth2", "Prefix", "login")], "pages", whitelist_source_range="10.0.0.0/8")
    guarded = shop(
        auth_url="https://$host/oauth2/auth", auth_response_headers="x-user", whitelist_source_range="10.0.0.0/8"
    )
    done = imported([guarded, pages])
    assert (done.errors(), done.changed()) == ([], [])
    assert done.run("explain", f"https://{HOST}/")["access"] == {"auth": "shop/login:9898", "from": ["10.0.0.0/8"]}


@pytest.mark.parametrize(
    "objects",
    [
        [shop(auth_type="basic", auth_secret="users")],
        [shop(auth_tls_secret="shop/ca")],
        [shop(denylist_source_range="203.0.113.0/24")],
        [shop(enable_modsecurity="true")],
        [shop(server_snippet="location /admin { deny all; }")],
        [shop(configuration_snippet='if ($http_x_key != "a") { return 403; }')],
        [shop(auth_url="https://login.example.net/check")],
        [shop(auth_url=f"{LOGIN}?allowed_groups=admins")],
        [shop(whitelist_source_range="${OFFICE}")],
        [shop(whitelist_source_range="10.0.0.0/8"), settings(use_proxy_protocol="true")],
        [shop(), shop([("/admin", "Prefix", "web")], "admin", whitelist_source_range="10.0.0.0/8")],
        [shop(), shop([("/admin", "Prefix", "admin")], "admin", auth_url=LOGIN)],
        [shop(backend_protocol="HTTPS")],
        [
            shop()
            | {"metadata": {"name": "a", "annotations": {"traefik.ingress.kubernetes.io/router.middlewares": "a"}}}
        ],
    ],
)
def test_a_host_that_would_lose_a_protection_is_left_out(imported, objects):
    done = imported([*objects, shop(name="blog", host="blog.example.org")], "--controller", "cilium")
    assert (done.exit_code, done.errors()) == (1, [("host-left-out", HOST)])
    assert [done.run("explain", f"https://{each}/")["outcome"] for each in (HOST, "blog.example.org")] == [
        "unreachable",
        "forward",
    ]


def test_so_is_a_wildcard_that_would_take_its_requests(imported):
    done = imported([shop(auth_type="basic"), shop([("/", "Prefix", "other")], "all", "*.example.org")])
    assert sorted(done.errors()) == [("host-left-out", "*.example.org"), ("host-left-out", HOST)]


@pytest.mark.parametrize(
    ("setting", "access"), [({"whitelist_source_range": "10.0.0.0/8"}, "from"), ({"global_auth_url": LOGIN}, "auth")]
)
def test_a_protection_for_all_hosts_is_carried_over(imported, setting, access):
    assert list(imported([shop(), settings(**setting)]).config["apps"]["web"]["access"]) == [access]


def test_the_controllers_helm_values_are_read(imported):
    values = {"controller": {"config": {"block-cidrs": "203.0.113.0/24"}}}
    release = make(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "a/b",
        spec={"chart": {"spec": {"chart": "ingress-nginx"}}, "values": values},
    )
    assert imported([shop(), release]).errors() == [("host-left-out", HOST)]


def test_the_limits_of_the_controllers_service_go_to_the_gateways(imported):
    balancer = make(
        "v1", "Service", "a/ingress-nginx", spec={"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]}
    )
    assert imported([shop(), balancer]).config["gateways"]["shared"]["service"] == {"sourceRanges": ["10.0.0.0/8"]}


def test_two_controllers_are_never_joined(imported, tmp_path):
    internal = shop(name="admin", host="admin.example.org")
    internal["spec"]["ingressClassName"] = "nginx-internal"
    assert imported([shop(), internal], "--ingress-class", "nginx").report["hosts"]["imported"] == [HOST]
    assert "--ingress-class" in bordure("import", "-s", "b", "-C", tmp_path, "-f", "old.yaml").stderr


def test_grpc_tls_and_passthrough_backends(imported):
    service = make(
        "v1", "Service", "shop/rpc", spec={"selector": {"a": "b"}, "ports": [{"name": "grpc", "port": 9898}]}
    )
    roots = make(
        "v1",
        "Secret",
        "shop/ca",
        data={"ca.crt": base64.b64encode(pki.issue("ca").certificate).decode(), "tls.key": "c2VjcmV0"},
    )
    rpc = shop([("/", "Prefix", "rpc")], "rpc", "rpc.example.org", backend_protocol="GRPC")
    rpc["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = {"name": "grpc"}
    secure = shop(backend_protocol="HTTPS", proxy_ssl_secret="shop/ca", proxy_ssl_name="web.internal")
    done = imported(
        [service, roots, rpc, secure, shop([("/", "Prefix", "db")], "db", "db.example.org", ssl_passthrough="true")]
    )
    assert (done.errors(), done.changed()) == ([], [])
    made = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in done.run("render")["objects"]}
    assert made["Service", "rpc-h2c"]["ports"][0]["appProtocol"] == "kubernetes.io/h2c"
    assert made["BackendTLSPolicy", "web.web-tls"]["validation"]["hostname"] == "web.internal"
    assert ("TLSRoute", "db") in made
    assert not any("c2VjcmV0" in each.read_text() for each in done.folder.rglob("*.*") if each.is_file())


def test_users_text_stays_text(imported):
    done = imported(
        [
            shop(
                configuration_snippet='more_set_headers "X-A: n" "X-B: 50% off" "X-C: 1e3";',
                use_regex="true",
                paths=[("/a+", "Prefix", "web")],
            )
        ]
    )
    assert (
        done.run("explain", f"https://{HOST}/a")["responseHeaders"].items()
        >= {"x-a": "n", "x-b": "50% off", "x-c": "1e3"}.items()
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_set_gives_a_stack_that_check_takes(imported, seed):
    assert imported(sets.generate(seed)).errors() == []


def test_more_hosts_and_paths_than_one_object_holds(imported):
    many = [shop(name=f"h{n}", host=f"h{n}.example.org") for n in range(70)]
    done = imported([*many, shop([(f"/p{n}", "Prefix", "web") for n in range(40)])])
    assert (done.errors(), done.changed()) == ([], [])


def test_it_overwrites_nothing_and_adds_a_stack_to_a_project(imported, tmp_path):
    first = imported([shop()])
    before = {each: each.read_bytes() for each in first.folder.rglob("*") if each.is_file()}
    again = imported([shop(host="other.example.org")])
    assert (again.exit_code, again.errors()) == (2, [("file-exists", None)])
    assert before == {each: each.read_bytes() for each in first.folder.rglob("*") if each.is_file()}
    second = bordure("import", "-s", "b", "-C", first.folder, "-f", tmp_path / "old.yaml", "--format", "json")
    assert json.loads(second.stdout)["files"] == ["Pulumi.b.yaml"]


@pytest.mark.parametrize(
    ("objects", "code"), [([settings()], "nothing-to-import"), ([shop(host="a.${DOMAIN}")], "variable-unknown")]
)
def test_what_cannot_be_imported_writes_nothing(imported, objects, code):
    done = imported(objects)
    assert (done.exit_code, done.errors()[-1][0], done.folder.exists()) == (2, code, False)


def test_explain_on_ingresses_alone_says_what_nginx_answers(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(shop([("/api(/|$)(.*)", "Prefix", "api")], rewrite_target="/$2")))
    told = json.loads(bordure("explain", f"https://{HOST}//API/a%2Fb?q", "-f", tmp_path, "--format", "json").stdout)
    assert (told["backends"][0]["service"], told["forwarded"]["path"]) == ("shop/api", "/a/b?q")


def test_a_rendered_stack_comes_back_with_the_same_traffic(imported):
    rendered = json.loads(bordure("render", "-s", "banc", "-C", CHECKOUT, "--format", "json").stdout)["objects"]
    done = imported(rendered)
    assert (done.exit_code, done.report["changes"], list(done.config["teams"])) == (0, [], ["blog", "demo"])


def foreign_edge():
    anyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    secure = {"hostname": "*.example.org", "tls": {"certificateRefs": [{"name": "star"}]}}
    listeners = [
        {"name": "http", "protocol": "HTTP", "port": 80, **anyone},
        {"name": "https", "protocol": "HTTPS", "port": 443, **secure, **anyone},
        {"name": "ssh", "protocol": "TCP", "port": 22, **anyone},
    ]
    spec = {"gatewayClassName": "cilium", "addresses": [{"value": "192.0.2.100"}], "listeners": listeners}
    values = {
        "kubeProxyReplacement": True,
        "gatewayAPI": {"enabled": True},
        "hubble": {"relay": {"enabled": True}},
        "tls": {"ca": {"key": "c2VjcmV0"}},
    }

    def route(key, section, *hosts, kind="HTTPRoute", **rule):
        parent = {"name": "main", "namespace": "kube-system"} | ({"sectionName": section} if section else {})
        rules = [rule or {"backendRefs": [{"name": "web", "port": 80}]}]
        return make(
            API,
            kind,
            key,
            spec={"parentRefs": [parent], "rules": rules} | ({"hostnames": list(hosts)} if hosts else {}),
        )

    return [
        make(API, "Gateway", "kube-system/main", spec=spec),
        make(
            "cert-manager.io/v1",
            "Certificate",
            "kube-system/star",
            spec={
                "secretName": "star",
                "dnsNames": ["*.example.org"],
                "issuerRef": {"kind": "ClusterIssuer", "name": "dns"},
            },
        ),
        make("cilium.io/v2", "CiliumLoadBalancerIPPool", "lan", spec={"blocks": [{"cidr": "192.0.2.96/28"}]}),
        make("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "lan", spec={"loadBalancerIPs": True}),
        make(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "kube-system/cilium",
            spec={"chart": {"spec": {"chart": "cilium", "version": "1.20.3"}}, "values": values},
        ),
        route(
            "kube-system/secure",
            "http",
            filters=[{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 308}}],
        ),
        route("kube-system/hubble", "https", "hubble.example.org"),
        route("shop/web", "https", HOST),
        route(
            "cart/cart",
            "https",
            HOST,
            matches=[{"path": {"value": "/cart"}}],
            backendRefs=[{"name": "cart", "port": 80}],
        ),
        route("blog/web", None, "blog.example.org"),
        route("git/ssh", "ssh", kind="TCPRoute"),
    ]


def test_someone_elses_gateway(imported):
    done = imported(foreign_edge())
    config = done.config
    assert (done.errors(), done.report["changes"]) == ([], [])
    assert config["cilium"] == {"version": "1.20.3", "values": {"hubble": {"relay": {"enabled": True}}}}
    assert config["exposition"]["lbIpam"]["blocks"] == ["192.0.2.96/28"]
    assert config["tls"]["certificates"] == {"star": {"names": ["*.example.org"], "issuer": "dns"}}
    assert config["teams"]["cart"]["namespaces"] == ["cart", "shop"]
    asked = ("https://hubble.example.org/", f"https://{HOST}/cart", "http://blog.example.org/", f"tcp://{HOST}:22")
    reached = [done.run("explain", each)["backends"][0]["service"] for each in asked]
    assert reached == ["kube-system/web", "cart/cart", "blog/web", "git/web"]


def test_a_route_that_a_stack_cannot_hold_is_listed(imported):
    objects = [o.gateway(), o.route(o.rule(), hosts=["a.example.org"]), o.route(o.rule(), key="blog/any")]
    done = imported(objects)
    assert "blog/any" in [each["object"] for each in done.report["findings"] if each["code"] == "not-carried-over"]
    assert done.report["changes"][0]["before"] == "blog/web:80"
