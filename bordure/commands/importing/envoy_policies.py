"""Carries Envoy Gateway's policies and filters into the stack: as keys where one says the same, else as manifests."""

import collections
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pydantic

from ...config.access import AccessConfig
from ...config.apps import AppConfig
from ...controllers.envoy_gateway import policies
from ...controllers.envoy_gateway.installation import (
    BACKEND_POLICY,
    CLIENT_POLICY,
    EXTENSION_POLICY,
    POLICIES,
    ROUTE_FILTER,
    SECURITY_POLICY,
)
from ...controllers.envoy_gateway.plan.apps import traffic_policies
from ...controllers.envoy_gateway.plan.gateway import target
from ...controllers.envoy_gateway.policies import Scope
from ...findings import NOWHERE
from ...ingress.annotations import Fate, look_up
from ...kube import hostnames
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Json, Kind, Manifest
from ...plan.metadata import without_empty
from . import envoy_gateway
from .draft import Draft
from .gateway_obstacles import Served
from .obstacles import Obstacle, of_policy
from .policies import TUNING, settings_of

_DETECTION, _VALIDATION = "clientIPDetection", "tls.clientValidation"
_KEYS = {
    "authorization": "from",
    "extAuth": "auth",
    "basicAuth": "basic",
    "jwt": "jwt",
    _VALIDATION: "clientCertificates",
}
"""The key of `access` for each setting of a policy that may have one."""
_DEFAULTS = ({"defaultAction": "Deny"}, {"failOpen": False}, {"optional": False}, {"mode": "RequireAndVerify"})
_NAMES_OTHERS = re.compile(r"'(\w+Refs?|users|clientSecret)':")


class _Setting(NamedTuple):
    value: Any
    home: str
    """The namespace that its references are relative to."""
    policy: Manifest
    is_inherited: bool
    """Whether it comes from a Gateway or a listener, and so also binds routes that are yet to come."""


class EnvoyPolicies:
    """Decides for each setting in force whether a key says it, a manifest keeps it, or it keeps its host out."""

    def __init__(self, draft: Draft, served: Sequence[Served]) -> None:
        self._draft = draft
        self._inventory = draft.given.verdicts.inventory
        self._model = self._inventory.policies
        self._hosts: dict[str, list[Served]] = collections.defaultdict(list)
        for entry in served:
            self._hosts[entry.name].append(entry)
        self._served = served
        self._keyed: dict[str, Json] = {}
        """For each host, the values of its `access`, by the names of the settings that they stand for."""
        self._barred: dict[str, set[str]] = {}
        """For each host, the settings that a route's SecurityPolicy cannot have beside its team's `access`."""
        self._tangled: dict[str, Obstacle] = {}
        self.proxies = {name: self._trusted_proxies(name) for name in {entry.gateway for entry in served}}
        for namespaces in draft.groups(((entry.name, entry.namespace) for entry in served), draft.given.teams):
            team = [entry for entry in served if draft.home(entry.namespace) in namespaces]
            if not self._assign_keys(team, of_routes=True):
                self._assign_keys(team, of_routes=False)

    def _settings(self, entry: Served, kind: Kind, section: str | None) -> dict[str, _Setting]:
        """Return what is in force for the entry's rule of this name, or for a rule with none."""
        wide = [Scope(entry.listener.manifest, entry.listener.name), Scope(entry.listener.manifest), Scope(entry.old)]
        own = [Scope(entry.route.manifest, section), Scope(entry.route.manifest)] if entry.route else []
        found = self._model.in_force(kind, [*own, *wide] if entry.keeps_policies else [])
        inherited, settings = self._model.in_force(kind, wide).policies, {}
        for name, value in settings_of(found.spec):
            key = name.partition(".")[0]
            source = next(policy for policy in reversed(found.policies) if key in policy.spec)
            if value is not None and name != "mergeType" and value != {"defaultAction": "Allow"}:
                settings[name] = _Setting(value, found.home_of(key), source, source in inherited)
        return settings

    def _by_rule(self, entries: Sequence[Served], kind: Kind) -> list[dict[str, _Setting]]:
        return [self._settings(entry, kind, section) for entry in entries for section in _sections(entry)]

    def _trusted_proxies(self, gateway: str) -> list[str] | None:
        """Return the proxies that all the Gateway's hosts trust, if `trustedProxies` can say so."""
        entries = [entry for entry in self._served if entry.gateway == gateway and entry.keeps_policies]
        written = [
            own[_DETECTION].value if _DETECTION in own else None for own in self._by_rule(entries, CLIENT_POLICY)
        ]
        ranges = items_at(written, 0, "xForwardedFor", "trustedCIDRs")
        return ranges if ranges and all(own == {"xForwardedFor": {"trustedCIDRs": ranges}} for own in written) else None

    def _assign_keys(self, team: Sequence[Served], *, of_routes: bool) -> bool:
        """Give a team's hosts their keys, and tell whether the stack can hold them beside the team's other policies.

        Without `of_routes`, only what a Gateway or a listener asks becomes a key.
        """
        hosts = list(dict.fromkeys(entry.name for entry in team))
        self._keyed |= {host: self._keys(self._hosts[host], of_routes=of_routes) for host in hosts}
        used = {name for host in hosts for name in self._keyed[host]}
        self._barred |= {host: {*used, "authorization"} if used else set() for host in hosts}
        tangled = dict(self._tangles(team))
        self._tangled |= {} if of_routes else tangled
        for host in hosts:
            asked = {name for own in self._by_rule(self._hosts[host], SECURITY_POLICY) for name in own}
            if (asked - self._keyed[host].keys()) & self._barred[host]:
                return False
        return not tangled

    def _tangles(self, team: Sequence[Served]) -> Iterator[tuple[str, Obstacle]]:
        """Yield the hosts whose `access` would spread to another, through a route or a wildcard."""
        for closed, other in itertools.product([entry for entry in team if self._keyed[entry.name]], team):
            is_joined = (closed.route and closed.route is other.route) or hostnames.covers(closed.name, other.name)
            if is_joined and self._keyed[closed.name] != self._keyed[other.name]:
                reason = f"its protection would also bind {other.name}, which shares its route or lies beneath it"
                fix = "Give both the same protection, or each its own name and route."
                yield closed.name, Obstacle(None, reason, closed.listener.manifest.place(), fix)

    def _keys(self, entries: Sequence[Served], *, of_routes: bool) -> Json:
        """Return the protections that all of a host's rules have alike, and that `access` can say."""
        secure = [entry for entry in entries if entry.listener.protocol != "HTTP"]
        keys = {}
        for name, key in _KEYS.items():
            found = [own.get(name) for own in self._by_rule(entries, CLIENT_POLICY if "." in name else SECURITY_POLICY)]
            values = [own and (of_routes or own.is_inherited) and self._as_key(key, own) for own in found]
            needs_tls = name == _VALIDATION or at(values, 0, "headers")
            if values[0] and values.count(values[0]) == len(values) and not (needs_tls and secure != entries):
                keys[name] = values[0]
        return {} if {"basicAuth", "jwt"} <= keys.keys() else keys

    def _as_key(self, key: str, setting: _Setting) -> Any:
        """Return the value of this key of `access`, or None unless it asks of a client what the setting asks."""
        written = {name: value for name, value in mapping_at(setting.value).items() if {name: value} not in _DEFAULTS}
        value: Any = None
        match key, written:
            case "from", {"rules": [*rules], **rest} if not rest and all(map(_allows_ranges, rules)):
                value = [cidr for rule in rules for cidr in rule["principal"]["clientCIDRs"]]
            case "basic", {"users": dict(users), **rest} if not rest:
                return _key_of(users, setting.home)
            case "jwt", {"providers": [{"remoteJWKS": {"uri": str(uri), **more}, **provider}], **rest}:
                claims = {name: value for name, value in provider.items() if name != "name"}
                value = claims | {"jwks": uri} if uri.startswith("https://") and not (rest or more) else None
            case "auth", {"http": {"backendRefs": [dict(to)], "path": str(path), **more}, **rest}:
                service = f"{_key_of(to, setting.home)}:{to.get('port')}"
                headers, forward = more.pop("headersToBackend", None), rest.pop("headersToExtAuth", None)
                if to.get("kind") in (None, "Service") and not (rest or more):
                    value = without_empty(to=service, path=path, headers=headers, forward=forward)
            case "clientCertificates", {"caCertificateRefs": [dict(roots)], **rest} if not rest:
                named, kind = _key_of(roots, setting.home), roots.get("kind") or "Secret"
                holder = self._inventory.declared("", kind).get(named)
                return envoy_gateway.read_roots(self._draft.old.read_secret(named) if kind == "Secret" else holder)
        try:
            return value and AccessConfig.model_validate({key: value}) and value
        except pydantic.ValidationError:
            return None

    def access(self, host: str, namespace: str) -> Json:
        """Return an imported host's `access`. `namespace` is one of its team's."""
        access = {_KEYS[name]: value for name, value in self._keyed[host].items()}
        if secret := access.get("basic"):
            access["basic"] = envoy_gateway.passwords(self._draft, secret, namespace)
        if roots := access.get("clientCertificates"):
            access["clientCertificates"] = roots.write(self._draft)
        return access

    def understood(self, holder: Manifest) -> set[Manifest]:
        """Return the policies on this object that are surely in force. Files seldom tell which of two is the older."""
        found = set()
        for policy in self._model.all:
            if policy.namespace == holder.namespace and policies.reaches(policy, holder):
                named = (own for own in policies.targets(policy) if own.get("name") == holder.name)
                sections = [own.get("sectionName") for own in named] or [None]
                winners = (self._model.in_force(policy.api_kind, [Scope(holder, name)]).policies for name in sections)
                found |= {policy} if all(own == (policy,) for own in winners) else set()
        return found

    def obstacles(self, entry: Served) -> Iterator[Obstacle]:
        """Yield the obstacles in the policies that are in force for the entry, and report what is only lost."""
        yield from filter(None, [self._tangled.get(entry.name)])
        for kind, section in itertools.product(POLICIES, _sections(entry)):
            for name, setting in self._settings(entry, kind, section).items():
                policy = setting.policy
                if why := self._refusal(entry, kind, name, setting):
                    yield of_policy(policy, f"{name} of {policy} cannot be carried over: {why}")
                elif (
                    kind == CLIENT_POLICY and not self._is_key(entry, name) and look_up(TUNING, name).fate is Fate.LOST
                ):
                    message = f"the stack has its own ClientTrafficPolicy, without {name} of {policy}"
                    self._draft.lose(message, "Do without it.", policy.place("spec"), policy.key)

    def _is_key(self, entry: Served, name: str) -> bool:
        return name in self._keyed[entry.name] or (name == _DETECTION and bool(self.proxies[entry.gateway]))

    def _refusal(self, entry: Served, kind: Kind, name: str, setting: _Setting) -> str | None:
        """Return why the stack cannot do without this setting, and has no place for it either."""
        if self._is_key(entry, name):
            return None
        if name == _DETECTION and any("authorization" in own for own in self._by_rule([entry], SECURITY_POLICY)):
            return "an allow-list rests on it, and a stack has one list of trustedCIDRs for each Gateway"
        is_tuning = kind in (BACKEND_POLICY, CLIENT_POLICY) and look_up(TUNING, name).fate is not Fate.PROTECTION
        if setting.is_inherited and not (is_tuning or name == "cors"):
            return "it may keep someone out, and no key says the same for all of the host's rules and listeners"
        if kind == SECURITY_POLICY and name in self._barred[entry.name]:
            return "its team has a host with `access`, beside which a route cannot ask for that"
        return None if kind == CLIENT_POLICY else self._unfit(entry, setting.home, {name: setting.value})

    def _unfit(self, entry: Served, home: str, spec: Json) -> str | None:
        """Return why these settings, which come from the namespace `home`, cannot be copied into an app."""
        if _NAMES_OTHERS.search(str(spec)) and home != self._draft.home(entry.namespace):
            return f"it names objects of {home}, and its route will be in another namespace"
        if re.search(r'"[dk]"\s*:', str(spec.get("jwt"))):
            return "it holds a secret key, which `import` never copies"
        answers = [spec.get("directResponse"), *(at(own, "response") for own in items_at(spec, "responseOverride"))]
        bodies = filter(None, (mapping_at(answer, "body") for answer in answers))
        if any("inline" not in body or "%" in text_at(body, "inline").replace("%%", "") for body in bodies):
            return "admission takes only a body that is inline, with each % as %%"
        return None

    def filter(self, entry: Served, reference: Json) -> Manifest | None:
        """Return the HTTPRouteFilter that an extensionRef names, if it can follow the entry's route."""
        declared = self._inventory.declared(text_at(reference, "group"), text_at(reference, "kind"))
        found = declared.get(f"{entry.namespace}/{reference.get('name')}") if entry.keeps_policies else None
        if found is None or found.api_kind != ROUTE_FILTER:
            return None
        return None if self._unfit(entry, found.namespace, mapping_at(found.body, "spec")) else found

    def add_to_app(self, app: str, entries: Sequence[Served], route: Json) -> list[Json]:
        """Give a route's app its keys, and return its policies and filters, which are named after the app."""
        made = {}
        for rule in items_at(route, "spec", "rules"):
            for holder in (rule, *items_at(rule, "backendRefs")):
                for reference in filter(None, (at(used, "extensionRef") for used in items_at(holder, "filters"))):
                    if found := self.filter(entries[0], reference):
                        name = reference["name"] = f"{app}.{found.name}"
                        made[ROUTE_FILTER, name] = found.spec
        for kind in (SECURITY_POLICY, BACKEND_POLICY, EXTENSION_POLICY):
            whole = self._kept(entries, kind, None)
            by_rule = {name: self._kept(entries, kind, name) for name in filter(None, _sections(entries[0]))}
            specs: dict[str | None, Json] = {name: spec for name, spec in by_rule.items() if spec != whole}
            if kind == BACKEND_POLICY and not specs and (keys := _traffic_keys(whole, route)):
                self._draft.config["apps"][app] |= keys
                continue
            # The stack's own policies for the Gateway and its listeners must go on holding.
            merging = {} if kind == EXTENSION_POLICY else {"mergeType": "StrategicMerge"}
            for section, spec in ({None: whole} | specs if whole else specs).items():
                named = [target(route["kind"], route["metadata"]["name"], section)]
                made[kind, f"{app}.{section}" if section else app] = {"targetRefs": named, **merging, **spec}
        return [
            {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": spec}
            for (kind, name), spec in made.items()
        ]

    def _kept(self, entries: Sequence[Served], kind: Kind, section: str | None) -> Json:
        """Return the settings that a route's own policy must hold. One policy serves the route on all its listeners."""
        by_entry = [self._settings(entry, kind, section) for entry in entries]
        kept = {}
        for entry, settings in zip(entries, by_entry, strict=True):
            for name, setting in settings.items():
                if self._is_key(entry, name) or self._refusal(entry, kind, name, setting):
                    continue
                if not setting.is_inherited or all(
                    name in own and own[name].value == setting.value for own in by_entry
                ):
                    kept[name] = setting.value
                else:
                    message = f"{name} of {setting.policy} is lost for {entry.route}, whose other parents lack it"
                    self._draft.lose(message, "Write a route for each parent.", setting.policy.place("spec"))
        return kept


def _sections(entry: Served) -> list[str | None]:
    """Return the names of the rules of the entry's route, with None for those that have no name."""
    rules = (rule for rule in entry.route.rules if not rule.is_gate_rule) if entry.route else ()
    return list(dict.fromkeys(rule.body.get("name") for rule in rules)) or [None]


def _key_of(reference: Mapping[str, Any], home: str) -> str:
    return f"{reference.get('namespace') or home}/{reference.get('name')}"


def _allows_ranges(rule: Any) -> bool:
    ranges = items_at(rule, "principal", "clientCIDRs")
    return bool(ranges) and mapping_at(rule) | {"name": ""} == {
        "name": "",
        "action": "Allow",
        "principal": {"clientCIDRs": ranges},
    }


def _traffic_keys(spec: Json, route: Json) -> Json:
    """Return the app's keys from which the plan makes exactly these settings, or none."""
    rule = mapping_at(spec, "rateLimit", "local", "rules", 0)
    limit = {"requests": at(rule, "limit", "requests"), "per": text_at(rule, "limit", "unit").lower()}
    keys = without_empty(
        rateLimit=rule and limit | ({} if "clientSelectors" in rule else {"by": "all"}),
        maxBodySize=at(spec, "requestBuffer", "limit"),
        sticky="loadBalancer" in spec or None,
    )
    try:
        app = AppConfig.model_validate({"team": "any", "manifests": ["any"], **keys})
    except pydantic.ValidationError:
        return {}
    planned = next(traffic_policies("any", app, [Manifest(route)], NOWHERE, {}), None)
    return (
        keys if planned and dict(settings_of(planned.spec)) == spec | {"mergeType": planned.spec["mergeType"]} else {}
    )
