"""Groups imported rules into apps, which use the short form where it is enough and a route's YAML otherwise."""

import base64
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pydantic

from ...config.apps import AppConfig
from ...controllers.cilium.versions import Since
from ...findings import NOWHERE
from ...ingress.locations import Location, Upstream
from ...kube import kinds
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Json, Manifest, make
from ...plan import backend_tls, routes
from ...plan.contract import Contract
from ...plan.metadata import without_empty
from ...plan.probes import MOST_RULES
from ...routing import allow_lists
from .draft import Draft, as_name
from .nginx_guards import Guard
from .nginx_rules import ImportedRule
from .obstacles import Obstacle

_H2C = "kubernetes.io/h2c"
_MOST_HOSTS = 16
_FOR_ALL_RULES = ("requestHeaders", "responseHeaders", "cors")


@dataclasses.dataclass
class _App:
    name: str
    namespace: str
    guard: Guard
    rules: list[ImportedRule]
    hosts: list[str]
    limits: Json


class NginxApps:
    def __init__(self, draft: Draft, *, forwarded_headers: bool) -> None:
        self._draft = draft
        self._twins: dict[Upstream, str] = {}
        self._forwarded_headers = forwarded_headers
        self._apps: dict[str, list[_App]] = {}

    @property
    def originals(self) -> dict[str, str]:
        """The original Service of each twin that the stack adds for gRPC, by the twin's key."""
        return {twin: upstream.service for upstream, twin in self._twins.items()}

    def add(
        self,
        host: str,
        kind: object,
        guard: Guard,
        located: Mapping[Location, list[ImportedRule]],
        limits: Mapping[Location, Json],
    ) -> None:
        """Add a host's rules. Hosts of the same `kind` that have the same rules share an app."""
        own: list[_App] = []
        for location, rules in located.items():
            namespace, written = location.ingress.namespace, [self._with_backends(location, rule) for rule in rules]
            # An allow-list may need several copies of a rule.
            room = MOST_RULES // max(len(allow_lists.expressions(guard.clients)), 1) - len(written)
            keys = limits.get(location, {})
            fitting = (
                app for app in own if (app.namespace, app.limits) == (namespace, keys) and len(app.rules) <= room
            )
            if app := next((app for app in fitting if _is_short(app.rules) == _is_short(written)), None):
                app.rules += written
            elif written:
                own.append(_App(location.ingress.name, namespace, guard, written, [host], keys))
        for app in own:
            alone = any("redirect" in rule.short for rule in app.rules) and host
            alike = self._apps.setdefault(
                json.dumps([kind, app.namespace, app.guard, app.rules, app.limits, alone]), []
            )
            if alike and len(alike[-1].hosts) < _MOST_HOSTS:
                alike[-1].hosts.append(host)
            else:
                alike.append(app)

    def _with_backends(self, location: Location, rule: ImportedRule) -> ImportedRule:
        to = [self._backend(location, upstream, weight) for upstream, weight in rule.upstreams]
        written = {"to": to[0] if len(to) == 1 and isinstance(to[0], str) else to} if to else {}
        return rule._replace(short=rule.short | written, upstreams=())

    def _backend(self, location: Location, upstream: Upstream, weight: int | None) -> str | Json:
        """Return the backend as an entry of an app's `to`."""
        namespace, _, name = upstream.service.partition("/")
        is_grpc, tls = location.get("backend-protocol").upper().startswith("GRPC"), None
        key = self._with_http2(location, upstream) if is_grpc else upstream.service
        service = self._draft.backend(key, location.ingress.namespace)
        if _secure_protocol(location) and (pem := _roots(self._draft, location)):
            bundle = self._draft.add_file(f"{as_name(location.get('proxy-ssl-secret'))}.pem", pem)
            tls = {"hostname": location.get("proxy-ssl-name") or f"{name}.{namespace}.svc", "caBundle": bundle}
        more = without_empty(weight=weight, tls=tls)
        return {"service": service, "port": upstream.port, **more} if more else f"{service}:{upstream.port}"

    def _with_http2(self, location: Location, upstream: Upstream) -> str:
        """Return the key of a Service through which Cilium speaks HTTP/2 to this backend.

        Cilium takes the protocol from the Service's port. The stack does not own that Service, so it adds a twin where
        it can.
        """
        service = location.controller.objects.get(("Service", upstream.service))
        ports = items_at(service and service.body, "spec", "ports")
        port = next((port for port in ports if at(port, "port") == upstream.port), None)
        if at(port, "appProtocol") == _H2C:
            return upstream.service
        namespace, draft = location.ingress.namespace, self._draft
        if not (service and port and at(service.spec, "selector") and service.namespace == draft.home(namespace)):
            fix = f"Set appProtocol: {_H2C} on it."
            draft.ask(f"gRPC reaches {upstream} only if that port says so", fix, location.place)
            return upstream.service
        if upstream not in self._twins:
            name = draft.add_app(f"{service.name}-h2c", namespace, {})
            own = {"port": upstream.port, "targetPort": port.get("targetPort", upstream.port), "appProtocol": _H2C}
            spec = {"selector": mapping_at(service.spec, "selector"), "ports": [own]}
            draft.add_manifests(name, make(kinds.SERVICE, name, spec=spec).body)
            self._twins[upstream] = f"{service.namespace}/{name}"
        return self._twins[upstream]

    def write(self) -> None:
        draft, long = self._draft, {}
        for app in itertools.chain.from_iterable(self._apps.values()):
            keys = without_empty(access=self._access(app)) | app.limits
            if _is_short(app.rules):
                draft.add_app(app.name, app.namespace, self._short_form(app) | keys)
            else:
                long[draft.add_app(app.name, app.namespace, keys)] = app
                if any(rule.path_regex or rule.header_regex for rule in app.rules):
                    draft.team(app.namespace)["regex"] = True
        with draft.planned() as plan:
            taken = {manifest.identity for app in plan.apps.values() for manifest in app.support}
            for name, app in long.items():
                if team := plan.teams.get(draft.team_of(app.namespace)):
                    made = [new for new in self._objects(name, app, team.contract) if new.identity not in taken]
                    taken.update(manifest.identity for manifest in made)
                    draft.add_manifests(name, *map(_bare, made))

    def _short_form(self, app: _App, *, folded: bool = True) -> Json:
        """Return the app's config. With `folded`, what all its rules have in common is written once, on the app."""
        rules = [dict(rule.short) for rule in app.rules]
        common = {}
        for key in _FOR_ALL_RULES:
            if folded and key in rules[0] and all(rule.get(key) == rules[0][key] for rule in rules):
                common[key] = rules[0][key]
                for rule in rules:
                    del rule[key]
        body = rules[0] if folded and len(rules) == 1 and list(rules[0]) == ["to"] else {"rules": rules}
        config = {"hosts": app.hosts, **body, **common}
        if self._forwarded_headers and any("to" in rule for rule in rules):
            config["forwardedHeaders"] = True
        return config

    def _access(self, app: _App) -> Json:
        guard = app.guard
        access = without_empty(**{"from": list(guard.clients)})
        if login := guard.login:
            if not self._draft.has_policies:
                self._draft.use_experimental_channel()
            to = f"{self._draft.backend(login.service.service, app.namespace)}:{login.service.port}"
            access["auth"] = without_empty(to=to, path=login.path, headers=list(login.headers), pages=login.pages)
        return access

    def _objects(self, name: str, app: _App, contract: Contract) -> Iterator[Manifest]:
        """Yield the objects that the short form would make, completed with the parts that it cannot express."""
        try:
            config = AppConfig.model_validate({"team": contract.team, **self._short_form(app, folded=False)})
        except pydantic.ValidationError as refusal:
            message = f"the rules of the app {name} cannot be written: {refusal.errors()[0]['msg']}"
            self._draft.lose(message, "Write them by hand.")
            return
        key = f"{self._draft.home(app.namespace)}/{name}"
        served = {host: contract.listeners_for(host) for host in config.hosts}
        for route in routes.short_routes(key, config, contract, served, lambda *path: NOWHERE, {}):
            for body, rule in zip(route.spec["rules"], app.rules, strict=True):
                _complete(body, rule)
            yield route
        policies = backend_tls.plan(key, config, contract, Path(), lambda *path: NOWHERE, {})
        yield from (policy for policy in policies if isinstance(policy, Manifest))


def backend_obstacle(draft: Draft, location: Location) -> Obstacle | None:
    """Return an obstacle that cannot be waived if the Gateway could not reach the location's backend."""
    if not (protocol := _secure_protocol(location)):
        return None
    if protocol not in ("HTTPS", "GRPCS") or draft.cilium < Since.BACKEND_TLS:
        return Obstacle(None, f"Cilium {draft.cilium} cannot speak {protocol} to its backend", location.place)
    reason = "its backend speaks TLS, which the Gateway sends only with a CA to verify it"
    fix = "Name its CA in proxy-ssl-secret, and have that Secret in the input. Or pass TLS through."
    return None if _roots(draft, location) else Obstacle(None, reason, location.place, fix)


def _roots(draft: Draft, location: Location) -> str:
    """Return the CA certificates that verify the location's backend, or "" if they are not known."""
    secret = draft.old.read_secret(key) if (key := location.get("proxy-ssl-secret")) else None
    with contextlib.suppress(ValueError):
        body = secret.body if secret else None
        return text_at(body, "stringData", "ca.crt") or base64.b64decode(text_at(body, "data", "ca.crt")).decode()
    return ""


def _secure_protocol(location: Location) -> str | None:
    """Return the protocol that nginx speaks to the backend, or None for plain HTTP and plain gRPC."""
    protocol = location.get("backend-protocol").upper()
    return None if protocol in ("", "HTTP", "GRPC") or location.redirect or not location.upstream else protocol


def _bare(manifest: Manifest) -> Json:
    """Return the object without its labels and annotations."""
    return manifest.body | {"metadata": {"name": manifest.name, "namespace": manifest.namespace}}


def _is_short(rules: Sequence[ImportedRule]) -> bool:
    return all(rule.is_short for rule in rules)


def _complete(body: Json, rule: ImportedRule) -> None:
    match = body["matches"][0]
    if rule.path_regex:
        match["path"] = {"type": "RegularExpression", "value": rule.path_regex}
    if rule.header_regex:
        match["headers"] = [{"type": "RegularExpression", "name": rule.header_regex[0], "value": rule.header_regex[1]}]
    for route_filter in body.get("filters", ()) if rule.whole_path else ():
        if settings := route_filter.get("requestRedirect") or route_filter.get("urlRewrite"):
            settings["path"] = {"type": "ReplaceFullPath", "replaceFullPath": rule.whole_path}
