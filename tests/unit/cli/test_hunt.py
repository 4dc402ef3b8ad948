"""Seeded damage to well-formed input gives findings, and never a fault. BORDURE_HUNT=FIRST:LAST takes other seeds."""

import contextlib
import copy
import json
import os
import random
from pathlib import Path

import pulumi
import pytest
import yaml
from pulumi_bordure import AppRoutes, Cluster, stack_config

from bench.projects import minimal_config
from bordure.cli.inputs import Inputs
from bordure.config.load import load_stack
from bordure.config.stackfile import read_stack
from bordure.diff import compare
from bordure.findings import CannotTell, FindingsError, error
from bordure.plan.build import make_plan
from bordure.review import assemble, review
from tests.cluster.test_configs import ODD
from tests.ingress import sets
from tests.manifests import make
from tests.unit.components.mocked import preview
from tests.unit.diff.repository import Repository, bordure
from tests.unit.plan.full_config import FULL, slots
from tests.unit.validation import mutations

SEEDS = range(*map(int, os.environ.get("BORDURE_HUNT", "0:10").split(":")))
OBJECTS = list(yaml.safe_load_all(Path(__file__).with_name("hunt.yaml").read_text()))
IN_SHOP = [body for body in OBJECTS if body["metadata"].get("namespace") == "shop"]
URLS = [
    "https://www.example.org/api?v=1",
    "https://www.example.org/old",
    "http://a.example.org/",
    "https://db.example.net",
]

TYPES = [
    None,
    True,
    False,
    0,
    -1,
    1.5,
    2**63,
    10**19 * 2,
    1e300,
    "",
    "a",
    [],
    {},
    [None],
    [[]],
    [{}],
    ["a"],
    {"a": [1]},
]
TEXTS = [
    *(each for each in ODD if isinstance(each, str)),
    *mutations.TEXTS,
    *("\0", "a\0b", "\x85", "²", "٣", "ß", "xn--", "..", "[", "http://[", "https://a:b", "//[", "%", "9" * 5000),
    *("(", "(?=a)", r"\PC", r"\pL+", r"\C", "(?i)a", "[^\\s\\S]", "[[:alpha:]]", "(a{9}){99}", "(?P<a>", "(?a)(?u)"),
    *("(" * 400 + ")" * 400, "(?:" * 200 + "a" + ")*" * 200, "[\\ud800]", "a{99999999999}", "(?<n>a)"),
    *("1.20", "v1.19.0", "1.21.0", "v0.0.0", "v1.5.1", "1.20.5-rc.1", "1.20.5+a", "v2.0.0", "latest"),
    *("self", "self.a", "1 / 0", "self.size()", "[1]", "{1: 2}", "null", "b'\\xff'", "type(1)", "optional.none()"),
    *("duration('1s')", "self.matches('(')", "quantity('1')", "self.all(a, a)", "oldSelf"),
    *("#", "#/$defs/thing", "#/properties/thing", "#/a"),
    *("HTTPRoute", "Gateway", "List", "ConfigMap", "CiliumNetworkPolicy", "object", "array", "integer", "map", "set"),
]
VALUES = {
    "ipam": {"mode": "cluster-pool", "operator": {"clusterPoolIPv4PodCIDRList": ["10.0.0.0/8"]}},
    "envoy": {"enabled": True, "securityContext": {"privileged": False, "capabilities": {"envoy": ["NET_ADMIN"]}}},
    "gatewayAPI": {"externalTrafficPolicy": "Cluster", "hostNetwork": {"nodes": {"matchLabels": {"a": "b"}}}},
    "l2announcements": {"leaseRenewDeadline": "5s"},
    "k8sClientRateLimit": {"qps": 10},
    "operator": {"replicas": 1, "rollOutPods": True},
    "extraConfig": {"a": "b"},
}
EXPECT = [
    {"url": URLS[0], "headers": {"x-canary": "always"}, "to": "shop/web:8080", "gateway": "shared"},
    {"url": URLS[1], "status": 301, "location": "/new"},
]
SITE = {"team": "shop", "manifests": ["objects.json"]}
CONFIG = FULL | {
    "cilium": {"version": "1.20.5", "values": VALUES},
    "gatewayApi": {"version": "v1.6.1", "install": True},
    "tls": FULL["tls"] | {"certManager": {"version": "v1.21.3", "values": {"config": {"a": "b"}, "extraArgs": ["a"]}}},
    "apps": FULL["apps"] | {"site": SITE},
    "expect": EXPECT,
}


def damaged(valid, chance, most=4):
    value = json.loads(json.dumps(valid))
    for _ in range(chance.randint(1, most)):
        if not (places := list(slots(value))):
            break
        holder, key = chance.choice(places)
        match chance.choice(["remove", "rename", "graft", "repeat", "type", "type", "type", "same", "same", "same"]):
            case "remove":
                del holder[key]
            case "rename" if isinstance(holder, dict):
                holder[chance.choice(TEXTS)[:200]] = holder.pop(key)
            case "graft":
                donor, field = chance.choice(places)
                holder[key] = copy.deepcopy(donor[field])
            case "repeat" if isinstance(holder, list):
                holder += [copy.deepcopy(holder[key]) for _ in range(chance.choice([1, 17]))]
            case "same" | "repeat" | "rename" if isinstance(holder[key], str):
                holder[key] = chance.choice(TEXTS)
            case "same" if isinstance(holder[key], int):
                holder[key] = chance.choice(mutations.NUMBERS)
            case _:
                holder[key] = copy.deepcopy(chance.choice(TYPES))
    return value


def write(name, content):
    """A list of objects goes into a List."""
    whole = {"apiVersion": "v1", "kind": "List", "items": content} if isinstance(content, list) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(whole, ensure_ascii=False).replace("\x85", "\\u0085"))


def write_stack(config):
    write("Pulumi.banc.yaml", {"config": {f"bordure:{key}": value for key, value in config.items()}})


def answers(chance, *argv):
    output = chance.choice(["text", "json"])
    result = bordure(*argv, "--format", output)
    assert "internal-error" not in result.output, result.stderr
    assert output == "text" or "Usage:" in result.stderr or json.loads(result.stdout)


def every_command(chance, *argv):
    answers(chance, "check", *argv)
    answers(chance, "explain", chance.choice(URLS), "-H", "x-canary: always", *argv)
    answers(chance, "diff", "HEAD", *argv)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Holds the undamaged input, on disk and in a commit."""
    repository = Repository(tmp_path_factory.mktemp("hunt"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(repository.folder)
        write("objects.json", IN_SHOP)
        write("all.json", OBJECTS)
        write_stack(FULL)
        write(
            "team.json",
            json.loads(bordure("render", "-s", "banc", "--team", "shop", "--format=json").stdout)["objects"],
        )
        write_stack(CONFIG)
        repository.commit()
        yield repository


@pytest.fixture(params=SEEDS)
def chance(request, repository, monkeypatch, no_download):
    monkeypatch.setenv("BORDURE_TRACEBACK", "1")
    repository.git("restore", ".")
    return random.Random(request.param)


@pytest.fixture
def no_download(monkeypatch):
    def refuse(relative, url, verify):
        raise CannotTell(error("upstream-unavailable", f"cannot download {url}", "Try again."))

    monkeypatch.setattr("bordure.upstream._download", refuse)


def test_plain_files(chance):
    valid = Inputs(Path(), ["all.json"]).subjects()[0][0]
    write("all.json", [damaged(body, chance, 2) if chance.random() < 0.4 else body for body in OBJECTS])
    every_command(chance, "-f", "all.json", "--cilium", chance.choice(["1.20.5", "1.19.0"]))
    compare(Inputs(Path(), ["all.json"]).subjects()[0][0], valid)


def test_a_repository(chance, tmp_path, kustomize):
    for name, content in yaml.safe_load(Path(__file__).with_name("hunt_repository.yaml").read_text()).items():
        write(tmp_path / name, damaged(content, chance, 2) if chance.random() < 0.3 else content)
    answers(chance, "check", "-f", tmp_path)


def test_an_import(chance, tmp_path):
    guards = {"auth_url": "http://login.auth.svc:80/a", "backend_protocol": "GRPC", "server_alias": "b.test"}
    settings = make("v1", "ConfigMap", "a/ingress-nginx-controller", data={"hsts-max-age": "9", "hide-headers": "a"})
    ports = make("v1", "ConfigMap", "a/tcp-services", data={"22": "git/ssh:22"})
    ingresses = [
        *sets.generate(chance.randrange(1000)),
        sets.ingress("a/b", "a.test", [("/", "Prefix", "a")], **guards),
    ]
    for kind, bodies in (("ingress", [*ingresses, settings, ports]), ("gateway", OBJECTS)):
        write(tmp_path / "old.json", [damaged(each, chance, 2) if chance.random() < 0.4 else each for each in bodies])
        answers(chance, "import", "-s", "a", "-C", tmp_path / kind, "-f", tmp_path / "old.json", "--from", kind)
        answers(chance, "explain", "https://a.test/a", "-f", tmp_path / "old.json")


def test_a_stack_and_its_helm_values(chance):
    on_nodes = {"exposition": {"nodeSelector": {"edge": "true"}}} if chance.random() < 0.5 else {}
    only_values = {"cilium": {"version": "1.20.5", "values": damaged(VALUES, chance)}}
    write_stack(damaged(CONFIG | on_nodes | (only_values if chance.random() < 0.5 else {}), chance))
    every_command(chance, "--stack", "banc")


def test_an_apps_manifests(chance):
    write("objects.json", [damaged(body, chance, 2) if chance.random() < 0.5 else body for body in IN_SHOP])
    write_stack(CONFIG | {"apps": {"site": SITE | {"probe": chance.choice([True, False, {"path": "/api"}])}}})
    every_command(chance, "--stack", "banc")


def test_a_teams_file(chance):
    contract, *others = json.loads(Path("team.json").read_text())["items"]
    terms = json.loads(contract["data"]["contract.json"])
    contract["data"]["contract.json"] = json.dumps(damaged(terms, chance, 1) if chance.random() < 0.7 else terms)
    write("team.json", [damaged(body, chance) if chance.random() < 0.4 else body for body in (contract, *others)])
    every_command(chance, "-f", "team.json", "-f", "objects.json")
    app = damaged(FULL["apps"]["web"], chance, 1) if chance.random() < 0.3 else FULL["apps"]["web"]
    try:
        preview(lambda: AppRoutes("web", app, Cluster("banc"), contract="team.json"))
    except pulumi.RunError as stop:
        assert "internal-error" not in str(stop)


def test_the_config_as_the_program_receives_it(chance, monkeypatch):
    config = damaged(CONFIG, chance)
    received = {f"bordure:{key}": each if isinstance(each, str) else json.dumps(each) for key, each in config.items()}
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps(received))
    with contextlib.suppress(FindingsError):
        plan = make_plan(load_stack("banc", Path(), stack_config._as_received(read_stack(Path(), "banc"))[0]))
        review(assemble(plan, (), plan.cilium_version))


SCHEMA = {
    "type": "object",
    "required": ["name"],
    "x-kubernetes-validations": [{"rule": "has(self.name)", "message": "a"}, {"rule": "self.size < 9"}],
    "properties": {
        "name": {"type": "string", "pattern": "^a", "maxLength": 9, "enum": ["a"], "format": "byte", "nullable": True},
        "size": {"type": "integer", "default": 1, "minimum": 0, "multipleOf": 1, "not": {"enum": [5]}},
        "either": {"anyOf": [{"type": "integer"}, {"type": "string", "format": "cidr"}], "oneOf": [{}]},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "ports": {
            "type": "array",
            "items": {"type": "object", "properties": {"port": {"type": "integer"}}},
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["port"],
        },
    },
}
THING = {"name": "a", "size": 2, "either": "10.0.0.0/8", "labels": {"a": "b"}, "ports": [{"port": 1}, {"port": 1}]}


def test_a_crd(chance, tmp_path, monkeypatch):
    monkeypatch.setenv("BORDURE_MIRROR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    version = {"name": "v2", "served": True, "schema": {"openAPIV3Schema": {"properties": {"spec": {}}}}}
    crd = {
        "kind": "CustomResourceDefinition",
        "spec": {"group": "cilium.io", "names": {"kind": "Thing"}, "versions": [version]},
    }
    if chance.random() < 0.8:
        version["schema"]["openAPIV3Schema"]["properties"]["spec"] = damaged(SCHEMA, chance, 1)
    else:
        crd = damaged(crd, chance, 1)
    write(tmp_path / "cilium/crds/things.yaml", crd)
    specs = [THING, *(damaged(THING, chance) for _ in range(5))]
    write("all.json", [make("cilium.io/v2", "Thing", f"t{n}", spec=spec) for n, spec in enumerate(specs)])
    answers(chance, "check", "-f", "all.json")


def test_a_chart(chance, tmp_path, monkeypatch):
    monkeypatch.setenv("BORDURE_MIRROR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    properties = {"thing": {"$ref": "#/$defs/thing"}, "free": True, "closed": {"additionalProperties": False}}
    chart = {
        "values.yaml": {"thing": THING},
        "values.schema.json": {"properties": properties, "$defs": {"thing": SCHEMA}},
    }
    for name, content in damaged(chart, chance, 2).items():
        if name in chart:
            (tmp_path / "cilium/1.20.5").mkdir(parents=True, exist_ok=True)
            (tmp_path / "cilium/1.20.5" / name).write_text(json.dumps(content))
    write_stack(
        minimal_config(cilium={"version": "1.20.5", "values": {"thing": damaged(THING, chance), "closed": THING}})
    )
    answers(chance, "check", "--stack", "banc")
