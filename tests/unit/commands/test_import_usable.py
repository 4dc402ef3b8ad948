"""`import` writes a stack that can be used, and a report that can be read."""

import pytest
import yaml

from tests.manifests import make
from tests.unit.commands.test_import import API, HOST, Import, shop
from tests.unit.commands.test_import_closed import (
    BASIC,
    OFFICE,
    case,
    findings,
    gateway,
    network_policy,
    policy,
    pool,
    release,
    route,
    workload,
)
from tests.unit.diff.repository import bordure
from tests.unit.rules.test_plain_files import cilium

CLASS = make(API, "GatewayClass", "envoy", spec={"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"})
COMPRESSOR = {"@type": "type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor"}
RBAC = {"@type": "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC"}


@pytest.fixture
def imported(tmp_path):
    return lambda objects, *argv: Import(tmp_path, objects, *argv)


def patch(*values):
    patches = [{"operation": {"op": "add", "path": "/filters/0", "value": value}} for value in values]
    target = {"kind": "Gateway", "name": "edge"}
    return policy("gateway/patch", "EnvoyPatchPolicy", targetRef=target, type="JSONPatch", jsonPatches=patches)


def selecting(api, kind):
    return make(api, kind, "envoy-gateway-system/envoy", spec={"instanceSelector": {}})


@pytest.mark.parametrize(
    ("beside", "left_out"),
    [
        (patch(COMPRESSOR, {"name": "gzip", "typed_config": COMPRESSOR}), []),
        (patch(COMPRESSOR, RBAC), [HOST]),
        (selecting("grafana.integreatly.org/v1beta1", "GrafanaDashboard"), []),
        (selecting("example.org/v1", "Shield"), [HOST]),
        (policy(api="example.org/v1", targetRef={"kind": "${KIND:-HTTPRoute}", "name": "${APP}"}, **BASIC), [HOST]),
    ],
)
def test_only_what_may_protect_keeps_a_host_out(imported, beside, left_out):
    assert imported([CLASS, gateway(), route(), beside]).report["hosts"]["leftOut"] == left_out


def old_cilium(version, **values):
    declared = release({"kubeProxyReplacement": True, **values}, "kube-system/cilium", "cilium")
    declared["spec"]["chart"]["spec"]["version"] = version
    return declared


def test_an_older_cilium_gives_a_stack_and_the_steps_to_reach_it(imported):
    running = old_cilium("1.17.4", gatewayAPI={"enabled": True}, enableCiliumEndpointSlice=True)
    done = imported([gateway(class_name="cilium"), route(), running])
    assert (done.errors(), done.config["cilium"]) == ([], {"version": "1.20.5", "install": False})
    assert findings(done, "step-needed")[0]["fix"].partition(": ")[2].split("; then ") == [
        "to 1.18",
        "to 1.19, which needs the Gateway API v1.4.1",
        "to 1.20.5, which needs the Gateway API v1.6.1.",
    ]


@pytest.mark.long
@pytest.mark.parametrize("version", ["1.18.6", "1.19.6"])
def test_an_older_cilium_with_no_part_in_the_edge_is_left_alone(imported, version):
    done = imported([CLASS, gateway(), route(), old_cilium(version)])
    assert (done.errors(), "cilium" in done.config) == ([], False)
    assert "Cilium" not in str(findings(done, "step-needed"))


@pytest.mark.long
def test_one_that_shares_its_crds_with_envoy_gateway_must_be_upgraded(imported):
    done = imported([CLASS, gateway(), route(), old_cilium("1.19.6", gatewayAPI={"enabled": True})])
    assert (done.errors(), done.config["cilium"]["version"]) == ([], "1.20.5")
    assert "Cilium 1.19.6 is too old" in findings(done, "step-needed")[0]["message"]


@pytest.mark.long
def test_a_pool_that_is_not_known_is_asked_for(imported):
    unknown = pool("lan", "${BLOCK}") | {"spec": {"blocks": [{"cidr": "${BLOCK}"}]}}
    done = imported([gateway(class_name="cilium"), route(), unknown, *cilium()])
    assert (done.exit_code, [code for code, _ in done.errors()]) == (2, ["variable-unknown"])


@pytest.mark.long
def test_a_host_that_stays_behind_has_no_changed_requests(imported):
    done = imported(case("left-out-report"), "--controller", "cilium")
    assert done.report["hosts"] == {"imported": ["blog.example.org"], "leftOut": [HOST]}
    assert (done.report["changes"], findings(done, "not-carried-over")) == ([], [])


def test_a_services_port_is_found_by_its_target_port(imported):
    done = imported(case("ingress-target-port"))
    assert (done.exit_code, done.config["apps"]["web"]["to"], done.report["changes"]) == (0, "web:80", [])


@pytest.mark.parametrize("annotations", [{}, {"nginx.ingress.kubernetes.io/ssl-passthrough": "true"}])
def test_a_host_that_loses_its_only_path_is_left_out(imported, annotations):
    objects = case("ingress-named-port")
    objects[-1]["metadata"]["annotations"] = annotations
    done = imported([*objects, release({"controller": {"extraArgs": {"enable-ssl-passthrough": ""}}})])
    assert (done.report["hosts"], done.report["changes"]) == ({"imported": [HOST], "leftOut": ["keys.example.org"]}, [])
    assert "the port keys/keys:http is not known" in findings(done, "host-left-out")[0]["message"]


@pytest.mark.long
def test_a_port_that_has_only_a_name_is_shown_by_that(imported):
    paths = case("ingress-named-port")[-1]
    paths["spec"]["rules"][0] |= {"host": HOST}
    done = imported([shop([("/shop", "Prefix", "web")]), paths])
    assert "keys/keys:http" in str(done.report["changes"])


def test_the_report_of_32_hosts_fits_on_a_screen_and_a_flag_shows_the_rest(tmp_path):
    objects = [CLASS, gateway()]
    for number in range(32):
        objects.append(route(f"team-{number}/web", [f"host-{number}.example.org"]))
        own = policy(f"team-{number}/login", targetRefs=[{"kind": "HTTPRoute", "name": "web"}], **BASIC)
        objects += [own] if number < 20 else []
    (file := tmp_path / "old.yaml").write_text(yaml.safe_dump_all(objects))
    argv = ("import", "-s", "a", "-C", tmp_path / "new", "-f", file, "--controller", "cilium")
    brief, full = bordure(*argv), bordure(*argv, "--details")
    assert sum(len(line) // 121 + 1 for line in brief.stdout.splitlines()) <= 40
    (cause,) = (line for line in brief.stdout.splitlines() if "SecurityPolicy" in line)
    assert "and 18 more: " in cause and "--accept SecurityPolicy/team-10/login@host-10.example.org waives" in cause
    assert "Hosts: 12 imported, 20 left out." in brief.stdout
    assert (brief.exit_code, full.exit_code) == (1, 1)
    assert all(f"SecurityPolicy/team-{number}/login" in full.stdout for number in range(20))


@pytest.mark.long
def test_a_network_policy_with_a_variable_may_close_the_old_proxy_and_never_opens_it(imported):
    closing, opening = network_policy({"from": [{"ipBlock": {"cidr": OFFICE}}]}), network_policy({})
    opening["metadata"]["name"] = "all"
    for unknown in (closing, opening):
        unknown["spec"]["podSelector"] = {"matchLabels": {"app": "${APP}"}}
    assert imported([shop(), workload(), closing, opening]).report["hosts"]["leftOut"] == [HOST]


@pytest.mark.long
@pytest.mark.parametrize(("more", "left_out"), [({}, []), ({"a.test/verify-names": "b"}, [HOST])])
def test_a_tls_option_that_protects_nothing_is_only_lost(imported, more, left_out):
    tls = {"certificateRefs": [{"name": "a"}], "options": {"a.test/alpn-protocols": "h2", **more}}
    done = imported([gateway(class_name="cilium", listener={"protocol": "HTTPS", "port": 443, "tls": tls}), route()])
    assert done.report["hosts"]["leftOut"] == left_out
    assert "option a.test/alpn-protocols of Gateway gateway/edge is lost" in str(findings(done, "not-carried-over"))
    assert ("a.test/verify-names" in str(findings(done, "host-left-out"))) == bool(more)


@pytest.mark.long
def test_the_values_that_check_would_refuse_are_dropped_and_named(imported):
    api = {"enabled": True, "externalTrafficPolicy": "Local"}
    running = old_cilium("1.20.5", gatewayAPI=api, bpf={"masquerade": True, "ctTimeout": 1}, ofTomorrow={"a": 1})
    addresses = make("cilium.io/v2", "CiliumLoadBalancerIPPool", "lan", spec={"blocks": [{"cidr": "192.0.2.0/28"}]})
    announcer = make("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "lan", spec={"loadBalancerIPs": True})
    done = imported([gateway(class_name="cilium"), route(), running, addresses, announcer])
    assert (done.errors(), done.config["cilium"]["values"]) == ([], {"bpf": {"masquerade": True}})
    assert sorted(each["message"] for each in findings(done, "not-carried-over")) == [
        "Cilium's value bpf.ctTimeout was not written, since the chart does not read it",
        "Cilium's value gatewayAPI.externalTrafficPolicy was not written, since L2 announces no address with Local",
        "Cilium's value ofTomorrow was not written, since the chart does not read it",
    ]


def registry(tag):
    return make("source.toolkit.fluxcd.io/v1", "OCIRepository", "shop/charts", spec={"ref": {"tag": tag}})


def remote(path):
    return make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/far", spec={"path": path})


RELEASED = "https://git.test/kubernetes-sigs/gateway-api/releases/download/v1.6.1/standard-install.yaml"


@pytest.mark.long
@pytest.mark.usefixtures("kustomize")
@pytest.mark.parametrize(
    ("objects", "kustomization", "cause"),
    [
        ([registry("1"), registry("2"), remote("./config/crd/standard")], None, None),
        ([], {"resources": [RELEASED, "https://git.test/a/crd.yaml"], "helmCharts": [{"name": "absent"}]}, None),
        ([], {"resources": ["https://git.test/crds/b/deploy?ref=crds"]}, "git.test/crds/b/deploy"),
        ([], {"resources": ["https://git.test/a/b/policies-and-crds.yaml"]}, "policies-and-crds.yaml"),
        ([remote("./policies")], None, "Kustomization flux-system/far"),
        ([route(timeouts={})], None, "what was passed over"),
    ],
)
def test_a_part_of_the_files_keeps_hosts_out_only_if_it_may_protect(tmp_path, objects, kustomization, cause):
    (tmp_path / "old/more").mkdir(parents=True)
    (tmp_path / "old/a.yaml").write_text(yaml.safe_dump_all([gateway(class_name="cilium"), route(), *objects]))
    if kustomization:
        (tmp_path / "old/more/kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    said = bordure("import", "-s", "a", "-C", tmp_path, "-f", "old", "--details").stdout
    reason = said.partition(f"{HOST} is left out: ")[2].partition("\n")[0]
    assert cause in reason if cause else "Hosts: 1 imported" in said, said
