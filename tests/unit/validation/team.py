"""A team's file from `bordure render --team`, and routes to hold against its policy."""

import itertools
import json

import yaml
from click.testing import CliRunner

from bordure.cli import main

STACK = """
config:
  bordure:cluster: {context: test}
  bordure:cilium: {version: "1.20.5"}
  bordure:teams:
    shop: {hosts: [shop.example.org, "*.shop.example.org"]}
    blog: {hosts: [blog.example.org, news.shop.example.org]}
"""
WIDE_STACK = """
config:
  bordure:cluster: {context: test}
  bordure:cilium: {version: "1.20.5"}
  bordure:gatewayApi: {channel: experimental}
  bordure:teams:
    shop:
      namespaces: [shop, shop-jobs]
      regex: true
      shares: [{service: shop/feed, with: [blog]}]
      hosts:
        - {name: shop.example.org, http: serve}
        - {name: shop.example.org, tls: none, port: 8080}
        - "*.shop.example.org"
        - own.shop.example.org
        - {name: db.example.org, tls: passthrough}
        - {name: "*.db.example.org", tls: passthrough}
    blog: {hosts: [blog.example.org]}
"""
"""A team with all that lets its routes stall a Gateway in further ways."""
SHARED = "name: shared, namespace: gateway"
PARENTS = [
    f"[{{{SHARED}}}]",
    f"[{{{SHARED}, sectionName: shop.example.org}}]",
    f"[{{{SHARED}, sectionName: blog.example.org}}]",
    f"[{{{SHARED}, port: 80}}]",
    "[{kind: ListenerSet, name: shared.shop, namespace: gateway, sectionName: shop.example.org}]",
    "[{kind: ListenerSet, name: shared.blog, namespace: gateway, sectionName: shop.example.org}]",
    "[{name: own}]",
]
HOSTNAMES = ["[]", "[shop.example.org]", "['*.a.shop.example.org']", "[news.shop.example.org]", "['*.org']"]
RULES = [
    "{matches: [{path: {type: RegularExpression, value: /a.*}}]}",
    "{matches: [{headers: [{name: a, value: b}]}]}",
    "{matches: [{queryParams: [{type: RegularExpression, name: a, value: b}]}]}",
    "{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: 5%}]}}]}",
    "{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: 5%%}]}}]}",
    "{filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {remove: [HOST]}}]}",
    "{backendRefs: [{name: a, port: 80, weight: 0}]}",
    "{backendRefs: [{name: a, port: 80, weight: 0}, {name: b, port: 80}]}",
]


def render(folder, stack=STACK):
    (folder / "Pulumi.test.yaml").write_text(stack)
    result = CliRunner().invoke(main, ["render", "-C", str(folder), "--stack", "test", "--team", "shop"])
    assert result.exit_code == 0, result.output
    (folder / "team.yaml").write_text(result.stdout)
    return folder / "team.yaml"


def route(name, spec, namespace="shop", kind="HTTPRoute", version="v1"):
    return {
        "apiVersion": f"gateway.networking.k8s.io/{version}",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": yaml.safe_load(f"{{{spec}}}"),
    }


def many_routes():
    names = (f"r{number}" for number in itertools.count())
    for parents, hostnames in itertools.product(PARENTS, HOSTNAMES):
        yield route(next(names), f"parentRefs: {parents}, hostnames: {hostnames}")
    for rule in RULES:
        yield route(next(names), f"parentRefs: {PARENTS[1]}, rules: [{rule}]")
    backend = "rules: [{backendRefs: [{name: a, port: 80}]}]"
    for host in ("shop.example.org", "blog.example.org"):
        spec = f"parentRefs: {PARENTS[0]}, hostnames: [{host}], {backend}"
        yield route(next(names), spec, kind="GRPCRoute")
        yield route(next(names), spec, kind="TLSRoute")
        yield route(next(names), spec, version="v1beta1")
        yield route(next(names), spec, namespace="default")
    yield route(next(names), f"parentRefs: {PARENTS[0]}, {backend}", kind="TCPRoute")


def check(team_file, routes):
    """The findings of `... | bordure check -f - -f team.yaml`."""
    arguments = ["check", "-f", "-", "-f", str(team_file), "--format", "json"]
    result = CliRunner().invoke(main, arguments, input=yaml.dump_all(routes), catch_exceptions=False)
    return json.loads(result.stdout)["findings"]
