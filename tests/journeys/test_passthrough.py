"""What a team's TLSRoutes cannot do to a Gateway whose passthrough port has an Envoy listener to itself."""

import concurrent.futures
import json

import pytest

from bench.projects import minimal_config, workload
from tests.project import eventually
from tests.unit.routing import objects as o

pytestmark = [pytest.mark.bench, pytest.mark.long]

WEB, DB = "web.test", "db.test"


def config(*further_hosts):
    hosts = [WEB, {"name": WEB, "port": 8443}, {"name": DB, "tls": "passthrough", "port": 9443}, *further_hosts]
    app = {"team": "shop", "hosts": [WEB], "to": "web:8080", "manifests": ["web.yaml"]}
    return minimal_config(gateways={"shared": {"http": "closed"}}, teams={"shop": {"hosts": hosts}}, apps={"web": app})


def tls_route(name):
    rule, parent = o.rule(to=[o.backend("db", 5432)]), o.parent(f"{DB}-9443", "shared", "gateway")
    return o.route(rule, key=f"shop/{name}", kind="TLSRoute", hosts=[DB], parents=[parent])


@pytest.fixture(scope="module")
def edge(project):
    project.write("web.yaml", workload("web"))
    project.init(config()).up()
    project.apply(workload("db", "shop", port=5432, port_name="tls"))
    return project


def test_of_routes_that_come_at_the_same_moment_one_is_admitted(edge):
    def create(number):
        return edge.kubectl("create", "-f", "-", input=json.dumps(tls_route(f"db-{number}")), check=False)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(create, range(8)))
    refusals = [result.stderr for result in results if result.returncode]
    assert len(refusals) == 7
    assert all("passes the same hostname through" in said or "exceeded quota" in said for said in refusals)
    eventually(lambda: edge.curl(f"https://{DB}:9443/", "--insecure").backend == "db")


def test_deleting_the_last_backend_stalls_nothing(edge):
    edge.kubectl("delete", "service", "db", "-n", "shop")
    eventually(lambda: edge.curl(f"https://{DB}:9443/", "--insecure").status == 0)
    edge.configure(config("late.test"))
    edge.up()
    assert edge.bordure("audit", "--stack", "banc")[0] == 0
    assert "no filter chains" not in (edge.bench.logs / "envoy-banc.log").read_text()
