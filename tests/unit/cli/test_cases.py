"""Small inputs, each written anew from a public report or repository, and each standing for its kind."""

import json

import pytest

from tests.data import CHECKOUT
from tests.unit.diff.repository import bordure

pytestmark = pytest.mark.usefixtures("kustomize")

CASES = CHECKOUT / "tests/unit/cases"
OF_THE_MIRROR = ("chart-substituted", "schema-not-checked")


def run(command, case, *argv):
    """`case` is a folder, a file, or FOLDER:STACK."""
    path, _, stack = case.partition(":")
    given = ("-C", CASES / path, "--stack", stack) if stack else ("-f", CASES / path)
    return json.loads(bordure(command, *argv, *given, "--format", "json").stdout)


def findings(case, *argv):
    return [each for each in run("check", case, *argv)["findings"] if each["code"] not in OF_THE_MIRROR]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("service-from-chart", "warning not-rendered"),
        ("kustomize-namespace", ""),
        ("many-kustomizations", ""),
        ("flux-variables", "warning variable-unknown"),
        ("flux-variables --set DOMAIN=example.org", ""),
        ("talos-config", ""),
        ("unrelated-file", "error route-no-such-parent, warning bad-syntax"),
        ("experimental-fields", "warning needs-other-crds"),
        ("experimental-fields --channel standard", "error needs-other-crds"),
        ("experimental-fields --channel experimental", ""),
        ("tlsroute-on-1-19 --cilium 1.19.11 --channel experimental", ""),
        ("helm-value-as-text:lab", ""),
        ("class-telemetry", ""),
        ("tcproute-other-class", ""),
        ("unrelated-policy", ""),
        ("nothing-judged", "warning nothing-judged"),
        ("pool-in-files/outside.yaml", "error address-outside-pool"),
        ("pool-in-files/hostbits.yaml", "error cidr-host-bits, warning address-not-pinned"),
        ("pool-selector/pool.yaml", "error pool-misses-gateway, warning address-not-pinned"),
        ("pool-selector/annotation.yaml", "warning setting-unused, warning address-not-pinned"),
        ("pool-v2alpha1", "error unknown-field"),
        (
            "helmrelease-values",
            "warning address-not-pinned, error l2-with-local-traffic, "
            "error unknown-helm-value, error capability-missing",
        ),
        ("issuer-annotation", "warning certificate-not-made"),
        ("acme-solver/ingress-solver.yaml", "warning http01-unreachable"),
        ("acme-solver/not-admitted.yaml", "error http01-impossible"),
        ("externalname", "error backend-external-name"),
        ("external-dns-target", "warning setting-unused"),
        ("faults-of-1-19/leak.yaml --cilium 1.19.4", "warning cilium-outdated, warning route-served-in-clear"),
        ("faults-of-1-19/acme.yaml --cilium 1.19.0", "warning cilium-outdated, error route-serves-nothing"),
        ("faults-of-1-19/ports.yaml --cilium 1.19.3", "warning cilium-outdated, error cilium-outdated"),
        ("faults-of-1-19 --cilium 1.19.6 --exclude leak.yaml --exclude ports.yaml", ""),
        ("dollar-rewrite:s", "error capture-in-path"),
        ("apex-redirect:s", ""),
    ],
)
def test_check(case, expected):
    assert ", ".join(f"{each['severity']} {each['code']}" for each in findings(*case.split())) == expected


@pytest.mark.parametrize(
    ("file", "url", "broken", "then", "now"),
    [
        ("leak", "http://shop.example.org/", "1.19.4", "forward", "redirect"),
        ("acme", "http://shop.example.org/.well-known/acme-challenge/t", "1.19.0", "respond", "forward"),
        ("ports", "https://shop.example.org/", "1.19.3", "unreachable", "forward"),
    ],
)
def test_explain_knows_the_faults_of_each_version(file, url, broken, then, now):
    told = [run("explain", f"faults-of-1-19/{file}.yaml", url, "--cilium", each) for each in (broken, "1.19.6")]
    assert [each["outcome"] for each in told] == [then, now]


def test_the_short_form_redirects_to_the_scheme_that_the_request_has():
    told = run("explain", "apex-redirect:s", "https://example.org/a")
    assert (told["status"], told["location"]) == (301, "https://www.example.org:443/a")


def test_it_keeps_a_scheme_without_which_the_redirect_would_loop(stack):
    rules = [{"redirect": {"host": "a.example.org", "scheme": "https"}}]
    app = {"team": "a", "hosts": ["a.example.org"], "rules": rules}
    stack.write(teams={"a": {"hosts": ["a.example.org"]}}, apps={"a": app})
    assert "rule-unreachable" in [each["code"] for each in stack.findings()]


@pytest.mark.parametrize(
    ("case", "wanted", "unwanted"),
    [
        ("wrong-fixes/redirect.yaml", "Remove `scheme`", "Remove the rule"),
        ("wrong-fixes/host.yaml", "URLRewrite", "RE2"),
        ("wrong-fixes:lab", "Remove it", "clustermesh"),
        ("experimental-fields", "--channel experimental", "emove"),
    ],
)
def test_advice(case, wanted, unwanted):
    (finding,) = findings(case)
    assert wanted in finding["fix"] and unwanted not in finding["fix"]


def test_the_last_line_and_the_json_say_what_was_judged():
    assert run("check", "externalname")["judged"] == {"Gateway": 1, "HTTPRoute": 1, "Service": 1}
    last = [bordure("check", "-f", CASES / each).stdout.splitlines()[-1] for each in ("talos-config", "nothing-judged")]
    assert "judged 1 Gateway" in last[0] and "no Gateway or route was judged" in last[1]
