"""Secrets and unknown values, however the plan rewrites them. Pulumi's mocks stand in for the engine."""

import functools
import json
import os
import re
import shlex
import urllib.parse

import pulumi
import pytest
from google.protobuf import json_format
from pulumi_bordure import AppRoutes, Cluster, Edge, _checks, _run, read_plan
from pulumi_bordure._masking import Mask

from bench import pki
from bench.projects import minimal_config
from bordure.config import hidden, parse
from bordure.config.stack import EdgeConfig
from bordure.config.stackfile import descendants
from bordure.deploy import state
from bordure.routing import allow_lists

from .mocked import SECRET, UNKNOWN, preview, unknown
from .test_library import ALL_THAT_MAY_BE_HIDDEN, edge, hideable, platform, refusal

AWKWARD = "Zq7%tok\"Wv3\\'é/Kx9 {y}$"
SHOP = {"shop": {"hosts": ["shop.example.org"]}}
ROUTED = {"team": "shop", "hosts": ["shop.example.org"]}
OTHER_VALUES = {
    "apiServer": "[2001:db8::7]:7443",
    "nodes": ["192.0.2.77"],
    "blocks": ["192.0.2.99-192.0.2.109"],
    "interfaces": ["zq7"],
    "image": "zq7:1",
    "address": "192.0.2.107",
    "http": 8077,
    "https": 8477,
    "sourceRanges": ["203.0.113.0/25"],
    "trustedProxies": ["203.0.113.0/25"],
    "loadBalancerClass": "zq7.example/class",
    "server": "https://acme.example.org/Zq7%20",
    "email": "Zq7%tok@bordure.dev",
    "dns01": {"route53": {"region": AWKWARD}},
    "name": "zq7",
    "user": AWKWARD,
    "group": AWKWARD,
    "serviceAccount": "zq7/wv3",
    "to": "zq7:7007",
    "service": "zq7",
    "namespace": "zq7",
    "port": 7007,
    "weight": 7,
    "hostname": "Zq7.example.org",
    "host": "Zq7.example.org",
    "from": ["203.0.113.0/26", "203.0.113.64/26"],
    "origins": ["https://zq7.example.org"],
    "path": "/Zq7%20tok",
    "exactPath": "/Zq7%20tok",
    "timeout": "77s",
    "location": "https://example.org/Zq7%20",
}
REPEATS = [("apps", "full", "rules"), ("apps", "beside", "rules"), ("apps", "bound", "to")]
NAMES_A_POLICY = [("apps", "admin", "to"), ("apps", "admin", "to", 0, "service")]


def samples():
    """The edge with a pool, and on the nodes' own network. Each has apps of every sort."""
    pooled = json.loads(json.dumps(ALL_THAT_MAY_BE_HIDDEN))
    pooled["cilium"]["values"]["gatewayAPI"] = {"externalTrafficPolicy": "Cluster"}
    pooled["tls"]["issuers"]["le"]["acme"]["server"] = "production"  # Contracts say in clear whether it is staging.
    pooled["teams"]["shop"]["hosts"].append({"name": "intra.example.org", "issuer": "corp"})
    pooled["apps"]["ruled"]["expect"] = pooled.pop("expect")
    pooled["apps"]["direct"] = {"team": "shop", "to": "web:8080", "nodePort": True}
    pooled["apps"]["beside"] = {"team": "ops", "hosts": ["admin.example.org"], "rules": [{"path": "/a", "to": "a:80"}]}
    rules = [{"path": f"/{number}", "to": "web:80"} for number in range(16)]  # Its revision needs a second route.
    pooled["apps"]["full"] = ROUTED | {"rules": rules, "requestHeaders": {"set": {"x-a": "b"}}}
    login = {"to": {"service": "login", "port": 4180}}
    pooled["teams"]["ops"]["hosts"].append(
        {"name": "ops.example.org", "access": {"from": ["198.51.100.0/24"], "auth": login}}
    )
    pooled["apps"]["bound"] = {"team": "ops", "hosts": ["ops.example.org"], "to": "a:80"}
    pooled["apps"]["admin"]["access"]["auth"] = {"to": "login:4180"}
    pooled["gatewayApi"] = {"channel": "experimental"}
    on_nodes = pooled | {
        "exposition": {"nodeSelector": {"a": "b"}},
        "gateways": {
            "shared": {"ports": {"http": 80, "https": 443}},
            "direct": {"ports": {"http": 81, "https": 444}},
            "envoy": {"controller": "envoyGateway", "trustedProxies": ["198.51.100.0/24"]},
        },
    }
    return {"pool": pooled, "nodes": on_nodes}


def cases():
    """Each key that may be hidden, with its sample."""
    for sample, config in samples().items():
        for path, _ in descendants(config, ()):
            owner, key, _ = parse.position(EdgeConfig, path)
            is_repeat = path[:3] in REPEATS or path in NAMES_A_POLICY
            is_repeat |= sample == "nodes" and path[:1] not in [("cluster",), ("exposition",), ("gateways",)]
            if key in hidden.FORMS.get(owner, ()) and path[-1] == key and not is_repeat:
                yield sample, path


def other_value(path, value):
    if path[-1] == "values":
        return json.loads(json.dumps(value).replace("one", "zq7").replace("Cluster", "Local").replace("2", "7"))
    if path[-1] in ("nodeSelector", "matchLabels", "labels"):
        return dict.fromkeys(value, "Zq7")
    if path[-1] == "to" and "expect" in path:
        return "zq7/wv3"
    return OTHER_VALUES.get(path[-1]) or dict.fromkeys(
        value, AWKWARD.replace("é", "") if path[0] == "apps" else AWKWARD
    )


def sent(run):
    """All that the engine gets, by resource."""
    inputs = {f"{made.type} {made.name}": json_format.MessageToDict(made.object) for made in run.requests}
    return {name: given for name, given in inputs.items() if not name.startswith("test:")} | run.outputs


def readable_differences(plain, hiding, path=()):
    """Where the second shows something else than the first, outside of what it marks."""
    if hiding == UNKNOWN or (isinstance(hiding, dict) and SECRET in hiding.values()):
        return
    if isinstance(plain, dict) and isinstance(hiding, dict):
        for key in plain.keys() | hiding.keys():
            yield from readable_differences(plain.get(key), hiding.get(key), (*path, key))
    elif plain != hiding:
        yield path


def made_from(sample, path=(), hide=lambda config: config):
    def build():
        config = samples()[sample]
        made = Edge("edge", hidden.put(config, path, hide(parse.at(config, path))), Cluster("prod"))
        pulumi.CustomResource("user:index:Exports", "exports", {"urls": made.urls})

    return sent(preview(build))


in_clear = functools.cache(made_from)


def recorded(run):
    """The state that such a run leaves, as `pulumi stack export` gives it."""
    resources = []
    for made in run.requests:
        parent = made.parent.split("::")[2] if made.parent else ""
        inputs = encrypted(json_format.MessageToDict(made.object))
        urn = f"urn:pulumi:banc::bordure::{parent}${made.type}::{made.name}"
        if made.type.startswith("kubernetes:") and made.type != state.RELEASE and UNKNOWN not in inputs.values():
            resources.append({"urn": urn, "type": made.type, "parent": made.parent, "inputs": whole_numbers(inputs)})
    return state.State({"deployment": {"resources": resources}})


def encrypted(value):
    if not isinstance(value, dict):
        return value
    if SECRET in value.values():
        return {key: "v1:abc" if key == "value" else item for key, item in value.items()}
    return {key: encrypted(item) for key, item in value.items()}


def whole_numbers(value):
    return json.loads(json.dumps(value), parse_float=lambda text: int(float(text)))


def previewed_against(last, build, monkeypatch):
    monkeypatch.setattr(_run.ProgramRun, "last_state", lambda *_: last)
    preview(build)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ca.pem").write_bytes(roots())


@functools.cache
def roots():
    return pki.issue("roots").certificate


@pytest.fixture
def unchecked(monkeypatch):
    """The other values need not fit together, such as an address and its pool."""
    monkeypatch.setattr(_checks, "of_plan", lambda plan: plan.findings)


@pytest.fixture
def logged(monkeypatch):
    lines = []
    for level in ("info", "warn"):
        monkeypatch.setattr(pulumi.log, level, lambda text, *_, **__: lines.append(text))
    return lines


def test_the_cases_have_every_key_that_may_be_hidden():
    covered = {parse.position(EdgeConfig, path)[:2] for _, path in cases()}
    assert covered == {(owner, key) for owner, key, _ in hideable()}


def as_id(given):
    return ".".join(map(str, given)) if isinstance(given, tuple) else given


@pytest.mark.parametrize(
    ("sample", "path"),
    [pytest.param(*case, marks=[pytest.mark.long] if number % 4 else []) for number, case in enumerate(cases())],
    ids=as_id,
)
def test_nothing_readable_depends_on_a_secret(unchecked, sample, path):
    def secret(value):
        assert other_value(path, value) != value
        return pulumi.Output.secret(other_value(path, value))

    assert list(readable_differences(in_clear(sample), made_from(sample, path, secret))) == []


@pytest.mark.parametrize("path", [("apps", "admin", "access", "from"), ("apps", "full", "requestHeaders", "set")])
def test_an_unknown_value_previews_as_unknown_and_not_as_an_invented_one(unchecked, path):
    hiding = made_from("pool", path, lambda _: unknown())
    assert list(readable_differences(in_clear("pool"), hiding)) == []
    assert UNKNOWN in str(hiding) and not hidden.is_in(hiding)


def test_a_secret_hides_no_other_app(unchecked):
    hiding = made_from("pool", ("apps", "admin", "requestHeaders", "set"), pulumi.Output.secret)
    routes = {name.split()[1] for name, given in hiding.items() if "HTTPRoute" in name and SECRET in str(given)}
    assert routes == {"ops/admin"}
    assert SECRET not in str(hiding["user:index:Exports exports"])


def test_a_secure_value_and_a_single_components_secret_are_marked(stack, monkeypatch):
    def config(value):
        return minimal_config(teams=SHOP, apps={"web": ROUTED | {"to": "web:80", "access": {"from": [value]}}})

    stack.write(**config({"secure": "v1:abc"}))
    given = {f"bordure:{key}": json.dumps(value) for key, value in config("203.0.113.0/24").items()}

    def alone():
        app = ROUTED | {"to": "web:80", "access": {"from": [pulumi.Output.secret("203.0.113.0/24")]}}
        AppRoutes("web", app, platform(Cluster("prod")))

    for run in (preview(lambda: Edge(read_plan()), given), preview(alone)):
        assert SECRET in run.inputs("HTTPRoute", "shop/web")["spec"].values()
        assert SECRET in run.inputs("Command", "gate/web")["stdin"].values()


def test_the_previews_diff_names_what_holds_a_secret_and_shows_nothing_of_it(logged, monkeypatch):
    teams = {"shop": {"hosts": ["shop.example.org", "blog.example.org"]}}

    def edge_with(weight, neighbour, blog):
        split = [{"service": "a", "port": 80, "weight": weight}, {"service": "b", "port": 80, "weight": 27}]
        apps = {
            "web": ROUTED | {"to": split},
            "beside": ROUTED | {"rules": [{"path": neighbour, "to": "beside:80"}]},
            "blog": {"team": "shop", "hosts": ["blog.example.org"], "to": blog},
        }
        return Edge("edge", minimal_config(teams=teams, apps=apps, cluster={}), Cluster("prod"))

    plain = recorded(preview(lambda: edge_with(73, "/old", "one:80")))
    secret = recorded(preview(lambda: edge_with(pulumi.Output.secret(73), "/old", "one:80")))
    previewed_against(plain, lambda: edge_with(73, "/new", "two:80"), monkeypatch)
    assert "27%" in logged[-1], "without a secret, the shares are shown"

    for last in (plain, secret):
        previewed_against(last, lambda: edge_with(pulumi.Output.secret(73), "/new", "two:80"), monkeypatch)
        assert "27%" not in logged[-1] and "shop/two" in logged[-1]
        assert "not compared: HTTPRoute shop/web, HTTPRoute shop/beside." in logged[-1]


def test_a_preview_does_not_call_it_no_change_where_it_left_a_secret_out(logged, monkeypatch):
    def guarded(allowed):
        return edge(access={"from": [pulumi.Output.secret(allowed)]})

    previewed_against(recorded(preview(lambda: guarded("203.0.113.0/24"))), lambda: guarded("0.0.0.0/1"), monkeypatch)
    assert "were not compared" in logged[-1] and "No traffic changes" not in logged[-1]


@pytest.mark.parametrize(
    "changes",
    [
        lambda secret: {"request_headers": {"set": {"x-key": secret(f"{AWKWARD}\nZq7")}}},
        lambda secret: {"request_headers": {"set": {"x-key": secret(AWKWARD * 9 + "\n")}}},
        lambda secret: {"to": secret(f"{AWKWARD}:80")},
        lambda secret: {"to": secret("Zq7/Wv3:80")},
        lambda secret: {"to": secret("zq7/wv3:80")},
        lambda secret: {"access": {"from": [secret("203.0.113.7/24")]}},
        lambda secret: {"cors": {"origins": [secret("https://Zq7.example.org/Wv3")]}},
        lambda secret: {"to": None, "rules": [{"path": secret(AWKWARD), "to": "web:80"}]},
        lambda secret: {"to": None, "rules": [{"path": secret(f"/{AWKWARD}"), "to": "web:80"}]},
        lambda secret: {"to": None, "rules": [{"redirect": {"host": secret("https://Zq7.example.org/Wv3")}}]},
        lambda secret: {"to": None, "rules": [{"redirect": {"host": secret("Zq7.example.org:8443")}}]},
        lambda secret: {"expect": [{"url": "https://shop.example.org/", "location": secret("https://Zq7/%22Wv3")}]},
    ],
)
def test_a_finding_shows_no_part_of_a_secret(changes):
    def telltales(secret):
        return re.findall(r"zq7|wv3|kx9|203\.0", refusal(lambda: edge(**changes(secret))).lower())

    assert telltales(str), "the finding of a plain value shows it"
    assert not telltales(pulumi.Output.secret)


@pytest.mark.parametrize(
    "rewritten",
    [
        AWKWARD.replace("%", "%%"),
        json.dumps(AWKWARD.replace("%", "%%")),
        json.dumps(json.dumps(AWKWARD)),
        AWKWARD.lower(),
        f"https://shop.example.org/a{urllib.parse.quote(AWKWARD)}",
        shlex.join(["curl", "-H", f"x-key: {AWKWARD}"]),
        f"https://shop.example.org/Kx9 {allow_lists.expressions(['203.0.113.0/26', '203.0.113.64/26'])}",
        "it admits 203.0.113.0/25, such as 203.0.113.9",
        "it serves the revision 0123456789ab",
    ],
)
def test_a_message_loses_each_rewritten_form(rewritten):
    masked = Mask()
    for key, secret in {"set": AWKWARD, "path": "/Kx9", "from": "203.0.113.0/26"}.items():
        masked.add(key, secret)
    assert not re.search("zq7|wv3|kx9|113|6789ab", masked(rewritten).lower())
    assert masked("198.51.100.7 gets 404") == "198.51.100.7 gets 404"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo no access to the bucket >&2; exit 1", "no access to the bucket"),
        ("echo Please log in", "it printed no JSON"),
        ("exec sleep 60", "timed out"),
    ],
)
def test_a_preview_that_cannot_read_the_state_says_why(tmp_path, monkeypatch, logged, script, cause):
    (program_file := tmp_path / "pulumi").write_text(f"#!/bin/sh\n{script}\n")
    program_file.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    backend = state.StateBackend("banc", tmp_path)  # Under mocks, a run would not call the pulumi command.
    monkeypatch.setattr(_run, "state_reader", lambda *_: lambda: backend.read(0.1 if "sleep" in script else 60))

    def build():
        AppRoutes("second", ROUTED | {"rules": [{"path": "/a", "to": "a:80"}]}, edge().cluster)

    preview(build)
    (warned,) = (line for line in logged if "warning[state-not-read]" in line)
    assert cause in warned
    assert not [line for line in logged if re.search("No traffic changes|Changes:", line)]


def test_an_edge_has_an_apps_access_before_it_makes_the_teams_contract():
    def made(hide):
        return sent(preview(lambda: edge(access={"from": [hide("203.0.113.0/24")]})))

    assert made(pulumi.Output.from_input) == made(str)
