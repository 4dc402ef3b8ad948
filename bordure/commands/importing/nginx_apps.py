"""Imported rules -> apps: in the short form where it can say them, and else as a route's own YAML."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pydantic

from ...config.apps import AppConfig
from ...findings import NOWHERE
from ...ingress.locations import Location
from ...kube.objects import Json, Manifest
from ...plan import backend_tls, routes
from ...plan.contract import Contract
from ...plan.metadata import without_empty
from ...plan.probes import MOST_RULES
from ...routing import allow_lists
from .draft import Draft
from .nginx_backends import NginxBackends
from .nginx_guards import Guard
from .nginx_rules import ImportedRule

_MOST_HOSTS = 16
_FOR_ALL_RULES = ("requestHeaders", "responseHeaders", "cors")


@dataclasses.dataclass
class _App:
    name: str
    namespace: str
    guard: Guard
    rules: list[ImportedRule]
    hosts: list[str]


class NginxApps:
    def __init__(self, draft: Draft, backends: NginxBackends, *, forwarded_headers: bool) -> None:
        self._draft = draft
        self._backends = backends
        self._forwarded_headers = forwarded_headers
        self._apps: dict[str, list[_App]] = {}

    def add(self, host: str, kind: object, guard: Guard, located: Mapping[Location, list[ImportedRule]]) -> None:
        """Hosts of one `kind` that have the same rules share an app."""
        own: list[_App] = []
        for location, rules in located.items():
            namespace, written = location.ingress.namespace, [self._with_backends(location, each) for each in rules]
            # An allow-list may need several copies of a rule.
            room = MOST_RULES // max(len(allow_lists.expressions(guard.clients)), 1) - len(written)
            fitting = (e for e in own if e.namespace == namespace and len(e.rules) <= room)
            if app := next((e for e in fitting if _is_short(e.rules) == _is_short(written)), None):
                app.rules += written
            elif written:
                own.append(_App(location.ingress.name, namespace, guard, written, [host]))
        for app in own:
            alone = any("redirect" in each.short for each in app.rules) and host
            alike = self._apps.setdefault(json.dumps([kind, app.namespace, app.guard, app.rules, alone]), [])
            if alike and len(alike[-1].hosts) < _MOST_HOSTS:
                alike[-1].hosts.append(host)
            else:
                alike.append(app)

    def _with_backends(self, location: Location, rule: ImportedRule) -> ImportedRule:
        to = [self._backends.written(location, *each) for each in rule.upstreams]
        written = {"to": to[0] if len(to) == 1 and isinstance(to[0], str) else to} if to else {}
        return rule._replace(short=rule.short | written, upstreams=())

    def write(self) -> None:
        draft, long = self._draft, {}
        for app in (app for alike in self._apps.values() for app in alike):
            access = without_empty(access=self._access(app))
            if _is_short(app.rules):
                draft.add_app(app.name, app.namespace, self._short_form(app) | access)
            else:
                long[draft.add_app(app.name, app.namespace, access)] = app
                if any(each.path_regex or each.header_regex for each in app.rules):
                    draft.team(app.namespace)["regex"] = True
        with draft.planned() as plan:
            taken = {each.identity for app in plan.apps.values() for each in app.support}
            for name, app in long.items():
                if team := plan.teams.get(draft.team_of(app.namespace)):
                    made = [each for each in self._objects(name, app, team.contract) if each.identity not in taken]
                    taken.update(each.identity for each in made)
                    draft.add_manifests(
                        name,
                        *(each.body | {"metadata": {"name": each.name, "namespace": each.namespace}} for each in made),
                    )

    def _short_form(self, app: _App, *, folded: bool = True) -> Json:
        rules = [each.short for each in app.rules]
        forwards = any("to" in each for each in rules)
        common = {
            key: rules[0][key]
            for key in _FOR_ALL_RULES
            if folded and key in rules[0] and all(e.get(key) == rules[0][key] for e in rules)
        }
        rules = [{key: value for key, value in each.items() if key not in common} for each in rules]
        body = rules[0] if folded and [list(each) for each in rules] == [["to"]] else {"rules": rules}
        return {
            "hosts": app.hosts,
            **body,
            **common,
            **({"forwardedHeaders": True} if forwards and self._forwarded_headers else {}),
        }

    def _access(self, app: _App) -> Json:
        guard = app.guard
        access = without_empty(**{"from": list(guard.clients)})
        if login := guard.login:
            self._draft.use_experimental_channel()
            to = f"{self._draft.backend(login.service.service, app.namespace)}:{login.service.port}"
            access["auth"] = without_empty(to=to, path=login.path, headers=list(login.headers), pages=login.pages)
        return access

    def _objects(self, name: str, app: _App, contract: Contract) -> Iterator[Manifest]:
        """What the short form would make, with the parts that it cannot say put in."""
        try:
            config = AppConfig.model_validate({"team": contract.team, **self._short_form(app, folded=False)})
        except pydantic.ValidationError as refusal:
            message = f"the rules of the app {name} cannot be written: {refusal.errors()[0]['msg']}"
            self._draft.lose(message, "Write them by hand.")
            return
        key, served = (
            f"{self._draft.home(app.namespace)}/{name}",
            {each: contract.listeners_for(each) for each in config.hosts},
        )
        for route in routes.short_routes(key, config, contract, served, lambda *path: NOWHERE, {}):
            for body, rule in zip(route.spec["rules"], app.rules, strict=True):
                _complete(body, rule)
            yield route
        policies = backend_tls.plan(key, config, contract, Path(), lambda *path: NOWHERE, {})
        yield from (each for each in policies if isinstance(each, Manifest))


def _is_short(rules: Sequence[ImportedRule]) -> bool:
    return all(each.is_short for each in rules)


def _complete(body: Json, rule: ImportedRule) -> None:
    match = body["matches"][0]
    if rule.path_regex:
        match["path"] = {"type": "RegularExpression", "value": rule.path_regex}
    if rule.header_regex:
        match["headers"] = [{"type": "RegularExpression", "name": rule.header_regex[0], "value": rule.header_regex[1]}]
    for each in body.get("filters", ()) if rule.whole_path else ():
        if settings := each.get("requestRedirect") or each.get("urlRewrite"):
            settings["path"] = {"type": "ReplaceFullPath", "replaceFullPath": rule.whole_path}
