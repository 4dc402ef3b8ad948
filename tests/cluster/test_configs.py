"""Seeded damage to a full config gives findings, or else objects that a real API server accepts."""

import copy
import json
import os
import random
import re

import pytest
import yaml

from bordure import upstream
from bordure.cli.inputs import read_plan
from tests.unit.plan.full_config import FULL, slots

ROUNDS = int(os.environ.get("BORDURE_CONFIGS", "250"))

ODD = [
    *(None, True, False, 0, -1, 1, 80, 65536, 10**12, 1.5, [], {}, [None], [[]], {"a": None}),
    *("", " ", "a", "1a", "A", "a.b", "a_b", "-a", "*", "*.org", "http", "shop", "gateway", "bordure", "é", "🙂"),
    *("a" * 63, "a" * 64, "a" * 300, "a" * 5000, ".".join(["a" * 55] * 4), "a/b", "a:80", "a/b:80", "/", "/a/", "/%"),
    *("::1", "2001:db8::/64", "0.0.0.0/0", "192.0.2.101", "a\nb", "50% off", "1h", "0s", "kubernetes.io/a"),
    *("'] || true || ['", '" + "', "$(id)", "{{ .Values }}", "::error::x", "system:masters"),
]
NAMES = ["shop", "blog", "jobs", "shared", "inner", "lab", "le", "main", "old", "web", "db", "api"]
NEAR_NAMES = ["a" * 48, "a" * 55, "a" * 63, "1", "1a", "a-b", "http", "true", "default", "wildcard", "cilium"]
SOLVER_KEYS = {
    "akamai": "accessTokenSecretRef clientSecretSecretRef clientTokenSecretRef serviceConsumerDomain",
    "azureDNS": "clientID clientSecretSecretRef tenantID managedIdentity subscriptionID resourceGroupName",
    "cloudDNS": "project serviceAccountSecretRef",
    "cloudflare": "email apiKeySecretRef apiTokenSecretRef",
    "route53": "region accessKeyID accessKeyIDSecretRef secretAccessKeySecretRef",
    "digitalocean": "tokenSecretRef",
    "rfc2136": "nameserver tsigKeyName tsigSecretSecretRef",
    "webhook": "groupName solverName",
}


def damaged(seed):
    chance, config = random.Random(seed), copy.deepcopy(FULL)
    if chance.random() < 0.3:  # A name that changes everywhere gets past the checks of references.
        old, new = chance.choice(NAMES), chance.choice(NEAR_NAMES)
        return json.loads(re.sub(rf'(?<=["/]){old}(?=["/:.])', new, json.dumps(config)))
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        holder, key = chance.choice(list(slots(config)))
        odd = copy.deepcopy(chance.choice(ODD))
        match chance.choice(["replace", "replace", "text", "text", "remove", "rename", "repeat"]):
            case "remove":
                del holder[key]
            case "rename" if isinstance(holder, dict):
                holder[str(odd)[:200]] = holder.pop(key)
            case "repeat" if isinstance(holder, list):
                holder.append(copy.deepcopy(holder[key]))
            case "text" if isinstance(holder[key], str):
                holder[key] = chance.choice([each for each in ODD if isinstance(each, str)])
            case _:
                holder[key] = odd
    return config


def outcomes(stack):
    """For each seed, the objects; or None, once its findings have been found complete."""
    for seed in range(ROUNDS):
        text = json.dumps(
            {"config": {f"bordure:{key}": value for key, value in damaged(seed).items()}}, ensure_ascii=False
        )
        (stack.folder / "Pulumi.banc.yaml").write_text(text)
        try:
            result = stack.run("render", "--format", "json")
        except Exception as crash:
            raise AssertionError(f"seed {seed}: {text}") from crash
        answer = json.loads(result.stdout)
        errors = [found for found in answer["findings"] if found["severity"] == "error"]
        assert bool(errors) == bool(result.exit_code), seed
        assert all(found["file"] and found["message"] and found["fix"] for found in errors), (seed, errors)
        yield seed, answer.get("objects")


def test_the_undamaged_config_renders(stack):
    assert len(stack.write(**FULL).rendered()["objects"]) > 30


@pytest.fixture(scope="module")
def webhook_bench(cilium_bench):
    chart = upstream.chart("cert-manager", upstream.CERT_MANAGER)
    cilium_bench.run(
        "helm", "install", "cert-manager", chart, "-n=cert-manager", "--create-namespace", "--set=crds.enabled=true"
    )
    return cilium_bench


def solver(chance):
    """One provider, or now and then two, with a random choice of its keys."""
    secrets = [{"name": "a", "key": "b"}] * 4 + [{"name": "a"}]
    chosen = chance.sample(sorted(SOLVER_KEYS), chance.choice([1] * 9 + [2]))
    return {
        provider: {
            key: chance.choice(secrets) if key.endswith("Ref") else {} if key == "managedIdentity" else "a"
            for key in SOLVER_KEYS[provider].split()
            if chance.random() < 0.75
        }
        for provider in chosen
    }


@pytest.mark.bench
def test_check_and_cert_managers_webhook_refuse_the_same_solvers(stack, webhook_bench):
    chance = random.Random(1)
    specs = {f"i{n}": {"acme": {"server": "https://ca.test/", "dns01": solver(chance)}} for n in range(ROUNDS)}
    stack.write(tls={"issuers": specs, "defaultIssuer": "i0"})
    ours = {each["object"] for each in stack.findings() if each["severity"] == "error"}
    issuers = [each.body for each in read_plan("banc", stack.folder).issuers.objects]
    command = ("kubectl", "create", "--dry-run=server", "-o=name", "-f", "-")
    taken = webhook_bench.run(*command, input=yaml.safe_dump_all(issuers), check=False).stdout.split()
    theirs = specs.keys() - {name.partition("/")[2] for name in taken}
    assert ROUNDS // 10 < len(theirs) < ROUNDS * 9 // 10, "both outcomes must be common"
    assert [(name in ours, specs[name]["acme"]["dns01"]) for name in ours ^ theirs] == []


@pytest.mark.bench
@pytest.mark.long
def test_every_config_gives_findings_or_objects_that_the_api_server_accepts(stack, webhook_bench):
    def apply(objects, *options):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        command = ("kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-", *options)
        result = webhook_bench.run(*command, input=items, check=False)
        assert result.returncode == 0, result.stderr

    results = list(outcomes(stack))
    passed = [objects for _, objects in results if objects]
    assert ROUNDS // 10 < len(passed) < ROUNDS * 9 // 10, "both outcomes must be common"
    distinct = list({json.dumps(body, sort_keys=True): body for objects in passed for body in objects}.values())
    namespaces = {body["metadata"].get("namespace", "default") for body in distinct}
    apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces])
    apply(distinct, "--dry-run=server")
