"""`bordure map`. The long tests look at its page in Chromium."""

import json
import re

import pytest
import yaml
from click.testing import CliRunner

from bordure.cli import main
from bordure.commands import overview
from tests.browser import chromium
from tests.unit.diff.test_formats import ARROW, LABEL, NAMES
from tests.unit.routing import objects as o

OFFICE = "198.51.100.0/24"
SPLIT = [{"service": "old", "port": 80, "weight": 9}, {"service": "new", "port": 80}]
HOSTILE = [*NAMES, "</code><script>document.title='in'</script><img src=//a.test/a onerror=alert(1)>", "www.a.test"]


def five_hosts(controller="cilium"):
    shop = ["shop.example.org", {"name": "admin.example.org", "access": {"from": [OFFICE]}}, "idle.example.org"]
    rules = [{"to": SPLIT}, {"path": "/api", "headers": {"x-a": "b"}, "to": "api:80"}]
    return {
        **({"envoyGateway": {"version": "v1.9.1"}} if controller != "cilium" else {}),
        "exposition": {"lbIpam": {"blocks": ["192.0.2.100-192.0.2.101"]}},
        "gateways": {"shared": {"controller": controller}},
        "teams": {
            "shop": {"hosts": shop},
            "blog": {"hosts": ["blog.example.org", {"name": "db.example.org", "tls": "passthrough"}]},
        },
        "apps": {
            "web": {"team": "shop", "hosts": ["shop.example.org"], "rules": rules},
            "admin": {"team": "shop", "hosts": ["admin.example.org"], "to": "admin:80"},
            "blog": {"team": "blog", "hosts": ["blog.example.org"], "rules": [{"redirect": {"host": "example.org"}}]},
            "db": {"team": "blog", "hosts": ["db.example.org"], "to": "db:5432"},
        },
    }


def many_hosts(count):
    names = [f"app-{number}" for number in range(count)]
    owners = {name: f"team-{number // 10}" for number, name in enumerate(names)}
    teams = {team: {"listenerSet": True, "hosts": []} for team in owners.values()}
    for name, team in owners.items():
        teams[team]["hosts"].append(f"{name}.example.org")
    apps = {name: {"team": team, "hosts": [f"{name}.example.org"], "to": SPLIT} for name, team in owners.items()}
    return {"teams": teams, "apps": apps}


def of_files(bodies, *argv):
    return CliRunner().invoke(main, ["map", "-f", "-", *argv], input=yaml.dump_all(bodies), catch_exceptions=False)


def hosts(result):
    assert result.exit_code == 0, result.output
    return {host["host"]: host for host in json.loads(result.stdout)["hosts"]}


def ways(host):
    return [(rule["when"], rule["to"]) for rule in host["rules"]]


def labels(chart):
    """Every label, decoded. A line of any other form fails."""
    other = re.compile(rf"flowchart LR|  (?:subgraph f\d+|more)\[{LABEL}\]|    n\d+|  end")
    lines = (ARROW.fullmatch(line) or other.fullmatch(line) for line in chart.splitlines())
    return [
        re.sub(r"#(\d+);", lambda code: chr(int(code[1])), text) for line in lines for text in line.groups() if text
    ]


def hostile_edge():
    rules = (o.rule({"headers": [{"name": "x-a", "value": text}]}, to=[text]) for text in HOSTILE)
    team = o.body("v1", "Namespace", "shop")
    team["metadata"]["labels"] = {"bordure/team": HOSTILE[-2]}
    return [team, o.gateway(), o.route(*rules, hosts=["a.test"])]


@pytest.mark.parametrize("controller", ["cilium", "envoyGateway"])
def test_a_stack_has_its_teams_rules_weights_and_locks(stack, controller):
    found = hosts(stack.write(**five_hosts(controller)).run("map", "--format", "json"))
    assert {name: (host["team"], host["protection"]) for name, host in found.items()} == {
        "shop.example.org": ("shop", None),
        "admin.example.org": ("shop", f"clients in {OFFICE}"),
        "idle.example.org": ("shop", None),
        "blog.example.org": ("blog", None),
        "db.example.org": ("blog", None),
        "*": (None, None),
    }
    split = {"shop/new:80": "10%", "shop/old:80": "90%"}
    assert ways(found["shop.example.org"]) == [("/api, x-a: b", {"shop/api:80": "100%"}), ("/", split)]
    assert ways(found["db.example.org"]) == [("every connection", {"blog/db:5432": "100%"})]
    assert ways(found["idle.example.org"]) == []
    assert "302 to https://example.org" in str(ways(found["blog.example.org"]))


def test_the_flowchart_of_one_team(stack):
    drawn = labels(stack.write(**five_hosts()).run("map", "--team", "shop").stdout)
    assert {"team shop", f"https, only for clients in {OFFICE}", "/ (90%)", "shop/old:80"} <= set(drawn)
    assert not [label for label in drawn if "blog" in label]
    unknown = stack.run("map", "--team", "shpo")
    assert unknown.exit_code == 2 and "the team shpo has no host" in unknown.stderr and "blog, shop" in unknown.stderr


def test_a_host_from_a_selected_namespace_is_its_teams(stack):
    teams = {"shop": {"hosts": ["*.example.org"], "namespaceSelector": {"matchLabels": {"team": "shop"}}}, "blog": {}}
    preview = o.route(key="pr-1/web", hosts=["a.example.org"], parents=[o.parent(None, "shared", "gateway")])
    selected = o.body("v1", "Namespace", "pr-1")
    selected["metadata"]["labels"] = {"team": "shop"}
    (stack.folder / "pr.yaml").write_text(yaml.dump_all([selected, preview]))
    found = hosts(stack.write(teams=teams).run("map", "-f", "pr.yaml", "--format", "json"))
    assert (found["a.example.org"]["team"], found["*"]["team"]) == ("shop", None)


def test_a_host_with_an_open_rule_has_no_lock():
    closed = o.policy("SecurityPolicy", "shop/in", "HTTPRoute", "web", basicAuth={"users": {"name": "users"}})
    edge = [o.gateway(class_name="eg"), o.route(o.rule("/admin"), hosts=["a.test"]), closed]
    assert hosts(of_files(edge, "--format", "json"))["a.test"]["protection"]
    edge.append(o.route(key="shop/other", hosts=["a.test"]))
    assert hosts(of_files(edge, "--format", "json"))["a.test"]["protection"] is None
    assert [label[:12] for label in labels(of_files(edge).stdout) if "only for" in label] == ["/admin, only"]


def test_what_serves_nobody_is_said():
    lost = o.route(key="shop/lost", parents=[o.parent("absent")])
    result = of_files([o.gateway(), o.route(o.rule("/a"), o.rule("/a", to=["hidden"]), hosts=["a.test"]), lost])
    assert "HTTPRoute shop/lost serves nobody" in result.stderr
    assert re.findall(r"(-->|-\.->)\|.*shop/(\w+)", result.stdout) == [("-->", "web"), ("-.->", "hidden")]


def test_routes_with_no_gateway_are_drawn_and_nothing_at_all_is_refused():
    alone = of_files([o.route(hosts=["a.test"])])
    assert "shop/web:80" in labels(alone.stdout) and "assumed: The input has no Gateway" in alone.stderr
    empty = of_files([o.service()])
    assert (empty.exit_code, empty.stdout) == (2, "") and "no Gateway or route to draw" in empty.stderr


def test_a_stack_with_an_error_is_not_drawn(stack):
    result = stack.write(apps={"web": {"team": "absent", "hosts": ["a.example.org"], "to": "web:80"}}).run("map")
    assert (result.exit_code, result.stdout) == (1, "") and "unknown-name" in result.stderr


@pytest.mark.parametrize("controller", ["cilium", "envoyGateway"])
def test_a_placeholder_never_passes_for_a_secrets_value(stack, controller):
    config, secret = five_hosts(controller), {"secure": "v1:abc"}
    config["apps"]["admin"] |= {"to": [SPLIT[0] | {"weight": secret}, SPLIT[1]]}
    config["apps"]["web"]["rules"][1]["headers"]["x-a"] = secret
    config["teams"]["shop"]["hosts"][1]["access"]["from"] = [secret]
    found = hosts(stack.write(**config).run("map", "--format", "json"))
    assert ways(found["admin.example.org"]) == [("/", {"a secret destination": "100%"})]
    assert found["admin.example.org"]["protection"] == "clients with an address on a secret list"
    assert ways(found["shop.example.org"])[0] == ("a secret match", {"shop/api:80": "100%"})


def test_no_value_of_a_header_or_a_query_is_shown_of_a_cluster():
    named = [{"name": "token", "value": "hunter2"}]
    rules = [
        o.rule({"headers": named}, filters=[o.header_change("set", "authorization", "hunter2")]),
        o.rule({"queryParams": named}, to=[], filters=[o.redirect(hostname="b.test")]),
    ]
    (host,) = overview.hosts(o.verdicts_of(o.gateway(), o.route(*rules)), {}, shows_values=False)
    assert [way.when for way in host.ways] == ["/, token: …", "/, ?token: …"]
    assert "hunter2" not in json.dumps(host.as_json())


def test_users_text_stays_text_in_the_flowchart():
    chart = of_files(hostile_edge()).stdout
    assert f"shop/{HOSTILE[1]}:80" in labels(chart)
    assert not re.search(r"www\.|direction TB|fa:", chart)


def test_a_flowchart_stays_within_what_mermaid_draws():
    chart = of_files(o.large_edge(120)).stdout
    assert 490 < chart.count("-->") <= 500 and labels(chart)[-1].startswith("and 21 more hosts")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as page:
        yield page


def opened(browser, folder, result, **options):
    (folder / "map.html").write_text(result.stdout)
    return browser.open(folder / "map.html", **options)


@pytest.mark.long
@pytest.mark.parametrize(("config", "count"), [(five_hosts(), 5), (many_hosts(200), 200)], ids=["5", "200"])
@pytest.mark.parametrize("width", [900, 1600])
def test_the_page_is_legible_and_asks_for_nothing(browser, stack, config, count, width):
    page = opened(browser, stack.folder, stack.write(**config).run("map", "--format", "html"), width=width)
    assert len([name for name in page.shown("h4") if name.endswith(".example.org")]) == count
    assert page.value("document.documentElement.scrollWidth") <= width
    boxes = "[...document.querySelectorAll('h4, code, .ends span')].map(each => each.getBoundingClientRect().toJSON())"
    boxes = sorted(page.value(boxes), key=lambda box: box["top"])
    assert min(box["height"] for box in boxes) >= 14
    for index, box in enumerate(boxes):
        beside = (other for other in boxes[index + 1 : index + 9] if other["top"] < box["bottom"])
        assert all(other["left"] >= box["right"] or other["right"] <= box["left"] for other in beside), box
    assert page.value("getComputedStyle(document.querySelector('article')).display") == "grid"
    assert [sent["request"]["url"][:5] for sent in page.seen("Network.requestWillBeSent")] == ["file:"]
    assert page.seen("Log.entryAdded") == page.seen("Runtime.exceptionThrown") == []


@pytest.mark.long
def test_the_page_is_searched_by_host_team_backend_and_lock(browser, stack):
    page = opened(browser, stack.folder, stack.write(**five_hosts()).run("map", "--format", "html"))
    wanted = {"SHOP.ex": ["shop"], "team blog": ["blog", "db"], "shop/api": ["shop"], OFFICE: ["admin"], "zz": []}
    for words, names in wanted.items():
        page.search(words)
        assert page.shown("h4") == [f"{name}.example.org" for name in names]
        assert (len(page.shown("h3")), page.shown("output")) == (bool(names), [f"{len(names)} of 6 hosts"])
    page.search(" ")
    assert len(page.shown("h4")) == 6


@pytest.mark.long
def test_users_text_stays_text_on_the_page(browser, tmp_path):
    page = opened(browser, tmp_path, of_files(hostile_edge(), "--format", "html"))
    assert f"/, x-a: {HOSTILE[-2]}" in page.shown("code") and page.shown("h3") == [f"team {HOSTILE[-2]}"]
    assert page.value("[document.scripts.length, document.images.length, document.links.length]") == [1, 0, 0]
    assert "\u202e" not in page.value("document.body.textContent")
