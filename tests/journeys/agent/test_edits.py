"""Edits of an app's Deployments, Services and ConfigMaps, under load on both nodes. No client retries."""

import pytest

from bench.projects import minimal_config, workload
from tests.checks import errors
from tests.project import eventually
from tests.unit.routing import objects as o

from .releasing import (
    BROKEN,
    BROKEN_FOR_USERS,
    SHOP,
    container,
    declare,
    loaded,
    message_of,
    recorded,
    unnoticed,
    version,
)

pytestmark = pytest.mark.agent


def configured(message, status="", revision="1", kind="ConfigMap", **spec):
    """The pods take their message from a ConfigMap or a Secret, and are replaced when `revision` changes."""
    deployment, service = version(message, REVISION=revision)
    del container(deployment)["env"][0]
    container(deployment)["envFrom"] = [{"configMapRef" if kind == "ConfigMap" else "secretRef": {"name": "web"}}]
    deployment["spec"] |= spec
    data = {"data" if kind == "ConfigMap" else "stringData": {"PODINFO_UI_MESSAGE": message, "FAIL_STATUS": status}}
    return [deployment, service, {"apiVersion": "v1", "kind": kind, "metadata": {"name": "web"}, **data}]


def test_a_version_that_fails_everything_and_then_a_good_one(edge):
    generation = edge.get("deployment", "web", "shop")["metadata"]["generation"]
    with unnoticed(edge) as traffic:
        said = declare(edge, version("bad", **BROKEN), timeout=10).failing_up()
        assert errors(said) == {"worse-than-before", "change-failed"}
        assert "the trial of shop/web:8080" in said and "nothing was changed for users" in said
        assert edge.get("deployment", "web", "shop")["metadata"]["generation"] == generation
        assert message_of(recorded(edge, "Deployment")) == "one"

        declare(edge, version("two")).up()
        assert traffic.messages() == {"two"} and traffic.backends(f"{SHOP}/cart") == {"web"}
    assert message_of(recorded(edge, "Deployment")) == "two"


@pytest.mark.long
def test_the_load_notices_pods_that_are_replaced_without_the_stages(edge):
    with loaded(edge) as traffic:
        edge.kubectl("rollout", "restart", "deployment/web", "-n", "shop")
        edge.kubectl("rollout", "status", "deployment/web", "-n", "shop")
    assert traffic.lost


@pytest.mark.long
def test_graceful_pods_need_one_trial_pod_and_no_detour(edge):
    declare(edge, version("one", is_graceful=True)).up()
    with unnoticed(edge) as traffic:
        declare(edge, version("two", is_graceful=True)).up()
        assert traffic.messages() == {"two"}
    assert not any("trial" in each["pod"] for each in traffic.requests)
    edge.up("--expect-no-changes")


def test_a_version_that_fails_only_its_users(edge):
    with loaded(edge) as traffic:
        said = declare(edge, version("bad", **BROKEN_FOR_USERS)).failing_up()
        assert traffic.messages() == {"one"}
    assert errors(said) == {"users-get-errors", "change-failed"} and "put back, and proven" in said
    assert {each["status"] for each in traffic.lost} == {500}
    assert message_of(edge.get("deployment", "web", "shop")) == message_of(recorded(edge, "Deployment")) == "one"
    edge.serves_one = True


@pytest.mark.long
@pytest.mark.parametrize("mistake", [{"selector": {"app": "wbe"}}, {"ports": [{"port": 8080, "targetPort": 808}]}])
def test_a_typo_in_a_service(edge, mistake):
    deployment, service = version("one")
    service["spec"] |= mistake
    with unnoticed(edge):
        said = declare(edge, [deployment, service], timeout=6).failing_up()
    assert "no-ready-backend" in errors(said) and "nothing was changed for users" in said
    assert recorded(edge, "Service")["spec"] == version("one")[1]["spec"]
    edge.serves_one = True


@pytest.mark.long
def test_another_port_for_the_pods_the_service_and_the_route(edge):
    deployment, service = version("two", PORTS="http=9090")
    container(deployment)["ports"][0]["containerPort"] = service["spec"]["ports"][0]["port"] = 9090
    with unnoticed(edge) as traffic:
        declare(edge, [deployment, service], to="web:9090").up()
        assert traffic.messages() == {"two"}


@pytest.mark.long
@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_a_config_is_tried_before_any_live_pod_can_read_it(edge, kind):
    with unnoticed(edge) as traffic:
        declare(edge, configured("one", kind=kind)).up()
        before = edge.get(kind, "web", "shop")
        said = declare(edge, configured("bad", "500", kind=kind), timeout=10).failing_up()
        assert "worse-than-before" in errors(said) and edge.get(kind, "web", "shop") == before
        declare(edge, configured("two", revision="2", kind=kind)).up()
        assert traffic.messages() == {"two"}
    edge.up("--expect-no-changes")


@pytest.mark.long
def test_a_workload_that_cannot_be_tried_is_put_back_with_its_config(edge):
    once = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
    with loaded(edge) as traffic:
        declare(edge, configured("one", **once)).up()
    assert traffic.lost, "the gap between its pods must not be held against the new version"
    said = declare(edge, configured("bad", "500", revision="2", **once), timeout=12).failing_up()
    assert "worse-than-before" in errors(said) and "users now get 200" in said
    assert "Deployment shop/web" in said and "ConfigMap shop/web" in said and "were put back, and proven" in said
    assert edge.curl(f"https://{SHOP}/").backend == "one"
    assert edge.get("configmap", "web", "shop")["data"] == recorded(edge, "ConfigMap")["data"]
    assert edge.get("configmap", "web", "shop")["data"]["PODINFO_UI_MESSAGE"] == "one"
    assert declare(edge, configured("one", **once)).bordure("audit", "--stack", "banc")[1]["findings"] == []


@pytest.mark.long
def test_a_stateful_set_whose_pod_never_starts_is_put_back(edge):
    def stateful(image):
        workload, service = version("state", "state", is_graceful=True)
        container(workload)["image"] = f"example.org/echo:{image}"
        return [*version("one"), workload | {"kind": "StatefulSet"}, service]

    declare(edge, stateful("1"), to="state:8080").up()
    said = declare(edge, stateful("absent"), timeout=15, to="state:8080").failing_up()
    assert "workload-not-ready" in errors(said) and "StatefulSet shop/state was put back, and proven" in said
    assert edge.curl(f"https://{SHOP}/").backend == "state"


@pytest.mark.long
def test_a_renamed_deployment_is_tried_before_it_joins_the_service(edge):
    deployment, service = version("bad", **BROKEN)
    deployment["metadata"] = {"name": "renamed"}
    with unnoticed(edge):
        said = declare(edge, [deployment, service], timeout=10).failing_up()
    assert "worse-than-before" in errors(said) and edge.get("deployment", "renamed", "shop") is None
    deployment, service = version("two")
    declare(edge, [deployment | {"metadata": {"name": "renamed"}}, service]).up()
    eventually(lambda: edge.curl(f"https://{SHOP}/").backend == "two" and not edge.get("deployment", "web", "shop"))


@pytest.mark.long
def test_a_new_backend_gets_the_config_that_is_edited_with_it(edge):
    declare(edge, configured("one")).up()
    deployment, service = version("unused", "next")
    container(deployment).update(envFrom=[{"configMapRef": {"name": "web"}}], env=container(deployment)["env"][1:])
    with unnoticed(edge) as traffic:
        declare(edge, [*configured("two"), deployment, service], to="next:8080").up()
        assert traffic.messages() == {"two"}
    assert edge.bordure("audit", "--stack", "banc")[1]["findings"] == []


@pytest.mark.long
def test_a_backend_that_only_another_app_routes_to(edge):
    def backend(objects):
        return {"api": {"team": "shop", "manifests": [edge.write("api.yaml", objects)]}}

    declare(edge, version("one"), more=backend(version("api", "api")), to="api:8080").up()
    with unnoticed(edge):
        more = backend(version("bad", "api", **BROKEN))
        said = declare(edge, version("one"), timeout=10, more=more, to="api:8080").failing_up()
    assert "the trial of shop/api:8080" in said and "api did not pass: nothing was changed for users" in said


@pytest.mark.long
def test_an_immutable_field_is_refused_by_name(edge):
    deployment, service = version("one")
    deployment["spec"]["selector"]["matchLabels"]["tier"] = "front"
    deployment["spec"]["template"]["metadata"]["labels"]["tier"] = "front"
    with unnoticed(edge):
        said = declare(edge, [deployment, service]).failing_up()
    assert errors(said) == {"edit-impossible", "change-failed"} and "field is immutable" in said
    edge.serves_one = True


@pytest.mark.long
def test_an_edit_that_passed_beside_a_failure_is_undone_with_the_config(edge):
    """The state has not recorded it, so Pulumi alone would see nothing to do."""
    dead = {"dead": {"team": "shop", "hosts": [SHOP], "rules": [{"path": "/dead", "to": "dead:8080"}]}}
    dead["dead"]["manifests"] = [edge.write("dead.yaml", version("dead", "dead", **BROKEN))]
    with unnoticed(edge) as traffic:
        assert "dead did not pass" in declare(edge, version("two"), timeout=25, more=dead).failing_up()
        assert traffic.messages() == {"two"} and message_of(recorded(edge, "Deployment")) == "one"
        declare(edge, version("one")).up()
        assert traffic.messages() == {"one"}
    edge.serves_one = True


@pytest.mark.long
def test_a_removed_app_whose_requests_fall_to_another(edge):
    manifests = [edge.write("cart.yaml", version("cart", "cart"))]
    cart = {"team": "shop", "hosts": [SHOP], "rules": [{"path": "/cart", "to": "cart:8080"}], "manifests": manifests}
    for _ in range(8):  # Without the helper, every other removal loses a request.
        declare(edge, version("one"), more={"cart": cart}).up()
        with unnoticed(edge, pause=0.01) as traffic:
            assert traffic.messages() == {"cart"}
            declare(edge, version("one")).up()
            assert traffic.messages() == {"one"}
    edge.serves_one = True


@pytest.mark.long
def test_a_teams_last_app_whose_requests_fall_to_a_route_from_kubectl(edge):
    parent = edge.get("httproute", "web", "shop")["spec"]["parentRefs"]
    others = [*version("rest", "rest"), o.route(o.rule(to=[o.backend("rest", 8080)]), key="rest", parents=parent)]
    cart = {"rules": [{"path": "/cart", "to": "web:8080"}]}
    declare(edge, version("one"), **cart).up()
    edge.kubectl("apply", "-n=shop", "-f", edge.write("rest.yaml", others))
    eventually(lambda: edge.curl(f"https://{SHOP}/").backend == "rest")
    for _ in range(5):
        declare(edge, version("one"), **cart).up()
        with unnoticed(edge, pause=0.01) as traffic:
            assert traffic.messages() == {"one"}
            edge.configure(minimal_config(teams={"shop": {"hosts": [SHOP]}}))
            edge.up()
            assert traffic.messages() == {"rest"}
    edge.kubectl("delete", "-n=shop", "-f", "rest.yaml")


@pytest.mark.long
@pytest.mark.parametrize("settings", [{}, {"listenerSet": True}])
def test_a_host_that_moves_to_another_team(edge, settings):
    def give_to_blog(timeout, **env):
        teams = {"shop": {"hosts": ["left.banc.test"]}, "blog": {"hosts": [SHOP], **settings}}
        web = {"team": "blog", "hosts": [SHOP], "to": "web:8080"}
        web["manifests"] = [edge.write("web.yaml", version("blog", **env))]
        edge.configure(minimal_config(teams=teams, apps={"web": web}, gate={"timeout": timeout}))
        return edge

    with unnoticed(edge) as traffic:
        if settings:
            assert "worse-than-before" in errors(give_to_blog(10, **BROKEN).failing_up())
            assert traffic.messages() == {"one"}
        assert "traffic-interrupted" not in give_to_blog(60).up()
        assert traffic.messages() == {"blog"}
        declare(edge, version("one")).up()
        assert traffic.messages() == {"one"}
    edge.serves_one = True


@pytest.mark.long
def test_a_grpc_backend_is_tried_too(edge):
    def rpc(timeout, **env):
        parents = edge.get("httproute", "web", "shop")["spec"]["parentRefs"]
        rule = {"matches": [{"method": {"service": "shop.Cart"}}], "backendRefs": [{"name": "rpc", "port": 8080}]}
        spec = {"parentRefs": parents, "hostnames": [SHOP], "rules": [rule]}
        route = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GRPCRoute", "metadata": {"name": "rpc"}}
        objects = [*workload("rpc", port_name="grpc", env=env, appProtocol="kubernetes.io/h2c"), route | {"spec": spec}]
        more = {"rpc": {"team": "shop", "manifests": [edge.write("rpc.yaml", objects)]}}
        return declare(edge, version("one"), timeout=timeout, more=more)

    rpc(60).up()
    said = rpc(10, **BROKEN).failing_up()
    assert "the trial of shop/rpc:8080" in said and "gRPC's INTERNAL" in said and "nothing was changed" in said
    assert "switching users to the new version from trial pods" in rpc(60, REVISION=2).up()
