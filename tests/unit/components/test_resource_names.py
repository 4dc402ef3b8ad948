"""Type tokens and resource names are in users' states: a change here would replace live resources.

Pulumi's mocks stand in for the engine, so this proves names and options, not behaviour.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from bench.projects import minimal_config, workload, write_stack
from tests.unit.routing import objects as o

PINNED = Path(__file__).with_name("resource_names.txt")

PROGRAM = """
import pulumi
from pulumi.runtime import mocks

seen = []

class Echo(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, {key: value for key, value in args.inputs.items() if key == "metadata"}
    def call(self, args):
        return {}

class Recorder(mocks.MockMonitor):
    def RegisterResource(self, request):
        parent = request.parent.split("::")[2].rpartition("$")[2] if request.parent else "-"
        retained = ["retained"] * request.retainOnDelete
        if request.type != "pulumi:pulumi:Stack":
            seen.append(" ".join([parent.replace("pulumi:pulumi:Stack", "-"), request.type, request.name, *retained]))
        return super().RegisterResource(request)

pulumi.runtime.set_mocks(Echo(), "bordure", "banc", preview=True, monitor=Recorder(Echo()))

@pulumi.runtime.test
def program():
    from pulumi_bordure import Edge, read_plan
    Edge(read_plan())

program()
print(*sorted(seen), sep="\\n")
"""

EVERYTHING = minimal_config(
    monitoring=True,
    exposition={"lbIpam": {"blocks": ["192.0.2.100-192.0.2.110"]}},
    gateways={
        "shared": {"address": "192.0.2.100"},
        "inner": {"address": "192.0.2.101", "service": {"sourceRanges": ["10.0.0.0/8"]}},
    },
    tls={
        "certManager": {"adopt": True},
        "issuers": {"lab": {"privateCa": {}}, "le": {"acme": {"server": "staging"}}},
        "defaultIssuer": "lab",
        "certificates": {"main": {"names": ["*.example.org"]}},
        "backup": "certificates.json",
    },
    teams={
        "shop": {
            "gateways": ["shared"],
            "hosts": ["*.example.org", {"name": "db.example.net", "tls": "passthrough"}],
            "deployers": [{"group": "shop"}],
            "metrics": True,
            "shares": [{"service": "shop/web", "with": ["blog"]}],
        },
        "blog": {"gateways": ["shared"], "listenerSet": True, "hosts": [{"name": "blog.example.org", "issuer": "le"}]},
    },
    apps={
        "web": {
            "team": "shop",
            "hosts": ["a.example.org"],
            "to": "web:8080",
            "nodePort": True,
            "manifests": ["web.yaml"],
        }
    },
)
PASSING = o.route(
    o.rule(to=["db"]),
    kind="TLSRoute",
    hosts=["db.example.net"],
    parents=[o.parent("db.example.net", "shared", "gateway")],
)


def test_names_are_as_released(tmp_path):
    write_stack(tmp_path, EVERYTHING)
    (tmp_path / "web.yaml").write_text(yaml.safe_dump_all([*workload("web"), PASSING]))
    config = json.dumps({f"bordure:{key}": json.dumps(value) for key, value in EVERYTHING.items()})
    environment = os.environ | {"PULUMI_CONFIG": config, "KUBECONFIG": str(tmp_path / "none")}
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines() == PINNED.read_text().splitlines()
