"""How often releases go right, over many runs. docs/reference/measurements.md has the last results."""

import random

import pytest

from bench.addresses import NODES
from bench.projects import minimal_config
from tests.checks import errors
from tests.traffic import steady_traffic

from .releasing import BROKEN_FOR_USERS, CART, SHOP, declare, loaded, unnoticed, version

pytestmark = pytest.mark.agent

STEPS = {"steps": [5, 25, 50], "hold": "4s"}
BUSY = 0.02
"""With this pause between their requests, the clients send the first step its 50 requests in about ten seconds."""


class Shop:
    """An app that takes one good change after another."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.team, self.port, self.weights, self.timeout = "shop", 8080, {"web": 1}, "10s"
        self.messages, self.is_graceful = {"web": "one", "next": "next"}, False
        self.has_cart = self.has_rollout = False

    def change(self):
        self.count += 1
        kind = self.random.choice(["image", "image", "hook", "port", "backend", "weights", "timeout", "cart", "team"])
        self.has_rollout = kind in ("image", "backend", "weights") and self.random.random() < 0.25
        if kind == "image":
            self.messages[self.random.choice(list(self.weights))] = f"version {self.count}"
        elif kind == "hook":
            self.is_graceful = not self.is_graceful
        elif kind == "port":
            self.port += 1
        elif kind == "backend":
            self.weights = {"web" if "next" in self.weights else "next": 1}
        elif kind == "weights":
            self.weights = {"web": self.random.randint(1, 9), "next": self.random.randint(1, 9)}
        elif kind == "timeout":
            self.timeout = f"{10 + self.count}s"
        elif kind == "cart":
            self.has_cart = not self.has_cart
        else:
            self.team, self.has_cart = "blog" if self.team == "shop" else "shop", False
        return kind + " with a rollout" * self.has_rollout

    def declare(self, project):
        objects = []
        for name, message in self.messages.items():
            deployment, service = version(message, name, is_graceful=self.is_graceful)
            service["spec"]["ports"][0] |= {"port": self.port, "targetPort": "http"}
            objects += [deployment, service]
        to = [{"service": name, "port": self.port, "weight": weight} for name, weight in self.weights.items()]
        own = {"team": self.team, "hosts": [SHOP]}
        web = own | {"rules": [{"to": to, "timeout": self.timeout}], "manifests": [project.write("web.yaml", objects)]}
        apps = {"web": web | ({"rollout": {"steps": [50], "hold": "1s"}} if self.has_rollout else {})}
        if self.has_cart:
            manifests = [project.write("cart.yaml", version("cart", "cart"))]
            apps["cart"] = own | {"rules": [{"path": "/cart", "to": "cart:8080"}], "manifests": manifests}
        teams = {name: {"hosts": [f"{name}-own.banc.test", *[SHOP] * (name == self.team)]} for name in ("shop", "blog")}
        project.configure(minimal_config(teams=teams, apps=apps, gate={"timeout": 90}))
        return project

    @property
    def expected(self):
        return {"cart"} if self.has_cart else {self.messages[name] for name in self.weights}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5))
def test_twenty_random_good_changes(edge, seed):
    shop = Shop(seed)
    shop.declare(edge).up()
    with unnoticed(edge) as traffic:
        for _ in range(20):
            kind = shop.change()
            shop.declare(edge).up()
            assert traffic.messages() <= shop.expected and not traffic.lost, f"{shop.count}, {kind}: {traffic.lost}"


@pytest.mark.long
def test_how_many_users_a_bad_first_step_harms(edge):
    with loaded(edge, pause=BUSY) as traffic:
        start = len(traffic.requests)
        said = declare(edge, version("two", **BROKEN_FOR_USERS), rollout={"steps": [5, 50]}).failing_up()
        meanwhile = traffic.requests[start:]
    lost = traffic.lost
    print(f"{len(lost)} of {len(meanwhile)} requests harmed, over {lost[-1]['at'] - lost[0]['at']:.1f} s")
    assert "users-get-errors" in errors(said) and len(lost) < 50 and len(lost) <= 0.05 * len(meanwhile)


ONE_OR_TWENTY = pytest.mark.parametrize(("apps", "runs"), [(1, 1), pytest.param(5, 4, marks=pytest.mark.long)])


def side_by_side(edge, objects, apps, backend, **settings):
    """Declares apps that each send a path beneath /cart to the backend. They share its Service."""
    rules = {
        f"app-{number}": [{"path": f"/cart/{number}", "rewrite": {"path": "/"}, "to": f"{backend}:8080"}]
        for number in range(apps)
    }
    more = {name: {"team": "shop", "hosts": [SHOP], "rules": own, **settings} for name, own in rules.items()}
    return declare(edge, [*version("one"), *objects], more=more)


def users_of(edge, apps):
    return steady_traffic(edge, NODES.values(), *(f"{CART}/{number}/item" for number in range(apps)), pause=0.1)


@ONE_OR_TWENTY
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"FAIL_STATUS": 500, "FAIL_PERCENT": 20, "FAIL_AT_RANDOM": 1}, "users-get-errors"),
        ({"FAIL_DELAY_SECONDS": 0.2}, "too-slow"),
    ],
    ids=["one in five fails", "ten times slower"],
)
def test_bad_rollouts(edge, fault, cause, apps, runs):
    """Only users ask for the paths that are worse, so no rehearsal can find them."""
    usual = {"FAIL_PATH": "/item", "FAIL_DELAY_SECONDS": 0.02}
    objects = [*version("blue", "blue", **usual), *version("green", "green", **usual | fault)]
    side_by_side(edge, objects, apps, "blue").up()
    with users_of(edge, apps):
        for _ in range(runs):
            said = side_by_side(edge, objects, apps, "green", rollout=STEPS).failing_up()
            assert said.count(f"error[{cause}]") == said.count("were put back, and proven") == apps, said


@ONE_OR_TWENTY
def test_rollouts_between_versions_that_fail_one_request_in_a_hundred(edge, apps, runs):
    flaky = {"FAIL_STATUS": 500, "FAIL_PERCENT": 1} | ({"FAIL_AT_RANDOM": 1} if runs > 1 else {})
    objects = [*version("blue", "blue", **flaky), *version("green", "green", **flaky)]
    # A gate lets no version in that is flakier than the one before.
    side_by_side(edge, objects, apps, "blue", probe=False).up()
    passed, failures = 0, ""
    with users_of(edge, apps):
        for backend in ["green", "blue", "green", "blue"][:runs]:
            side_by_side(edge, objects, apps, backend, rollout=STEPS)
            said = edge.pulumi("up", "--yes", "--skip-preview", check=False).stdout
            progress, _, diagnostics = said.partition("Diagnostics:")
            assert "step 3 of 3 (50%) passed" in progress or "did not pass" in diagnostics, said
            passed += apps - diagnostics.count("did not pass")
            failures += diagnostics * ("did not pass" in diagnostics)
    print(f"{passed} of {apps * runs} passed\n{failures}")
    assert passed >= 0.95 * apps * runs, failures
