"""The stack that an import writes, while it is being put together."""

import collections
import contextlib
import dataclasses
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...config.load import load_stack
from ...config.stackfile import read_stack
from ...controllers.cilium.versions import Since
from ...diff import Change
from ...findings import NOWHERE, Code, Finding, Place, some_of, warning
from ...kube import hostnames, kinds, yamlfile
from ...kube.helm_values import value_at
from ...kube.objects import Json, Manifest
from ...kube.version import Version
from ...plan import contract
from ...plan.build import make_plan
from ...plan.listeners import LISTENERS_PER_OBJECT
from ...plan.metadata import without_empty
from ...plan.model import Plan
from ...review import assemble, review
from ...rules.subject import Subject
from ...sources.inputs import ClusterInput
from . import charts
from .obstacles import Screening

_ORDER = ("cluster", "cilium", "gatewayApi", "exposition", "gateways", "tls", "shares", "teams", "apps")
_PRIVATE_CA = "bordure-ca"


@dataclasses.dataclass(frozen=True)
class Imported:
    files: Mapping[str, str]
    """The stack's file, and those that it names."""
    changes: Sequence[Change]
    findings: Sequence[Finding]
    report: Json = dataclasses.field(default_factory=dict)
    """More fields for the JSON."""
    notes: Sequence[str] = ()
    assumption: str | None = None
    """What the comparison rests on, and the input does not show."""


def as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower().replace("*", "wildcard"))[:48].strip("-") or "app"


def _as_yaml(*documents: Json) -> str:
    return yamlfile.dump(documents, default_flow_style=None, allow_unicode=True, width=116)


class Draft:
    def __init__(self, stack: str, sections: Json, screening: Screening) -> None:
        self.stack = stack
        self.screening = screening
        self.config: Json = collections.defaultdict(dict, sections)
        self.findings: list[Finding] = []
        self.dropped: set[tuple[Manifest | None, str]] = set()
        """Annotations that can be carried over as a rule, and on these Ingresses were not."""
        self._files: dict[str, str] = {}
        self._teams: dict[str, str] = {}
        self._copies: dict[str, str] = {}

    @property
    def cilium(self) -> Version:
        return Version.parse(self.config["cilium"]["version"])

    def lose(self, message: str, fix: str, place: Place = NOWHERE, subject: str | None = None) -> None:
        self.findings.append(warning(Code.NOT_CARRIED_OVER, message, fix, place, subject))

    def ask(self, message: str, fix: str, place: Place = NOWHERE) -> None:
        self.findings.append(warning(Code.STEP_NEEDED, message, fix, place))

    def tell_of_charts(self, files: ClusterInput, hosts: Collection[str]) -> list[str]:
        """Reports and gives the hosts that only a chart has. `hosts` are those that the input's objects have."""
        missed = {host: obstacle for host, obstacle in charts.hosts(files) if host not in hosts}
        for host, obstacle in missed.items():
            self.lose(f"{host} is not imported: {obstacle.reason}", obstacle.fix, obstacle.place, host)
        return list(missed)

    def use_experimental_channel(self) -> None:
        self.config["gatewayApi"]["channel"] = "experimental"

    def is_reserved(self, namespace: str) -> bool:
        """Whether it cannot be a team's."""
        own = [
            value_at(self.config, "cilium.namespace"),
            value_at(self.config, "tls.certManager.namespace") or "cert-manager",
        ]
        return namespace.startswith("kube-") or namespace in (*own, contract.NAMESPACE, "cilium-secrets")

    def gateway_namespace(self, gateway: str) -> str:
        return str(self.config["gateways"][gateway].get("namespace", "gateway"))

    def home(self, namespace: str) -> str:
        """Where the routes to a namespace's Services go."""
        gateways = map(self.gateway_namespace, self.config["gateways"])
        return f"{namespace[:58]}-edge" if self.is_reserved(namespace) or namespace in gateways else namespace

    def form_teams(self, claims: Iterable[tuple[object, str]], names: Mapping[str, str]) -> None:
        """`claims` pair a host with a namespace. A host has one team, so namespaces that share one are joined."""
        groups: dict[object, set[str]] = {}
        for claim, namespace in claims:
            keys = [claim, ("namespace", namespace), *([("team", names[namespace])] if namespace in names else [])]
            joined = [groups[key] for key in keys if key in groups]
            group = {self.home(namespace)}.union(*joined)
            groups |= {key: group for key, old in groups.items() if any(old is each for each in joined)}
            groups |= dict.fromkeys(keys, group)
        for namespaces in sorted({tuple(sorted(each)) for each in groups.values()}):
            name = self._free(next((names[each] for each in namespaces if each in names), namespaces[0]), "teams")
            self._teams |= dict.fromkeys(namespaces, name)
            self.config["teams"][name] = {} if namespaces == (name,) else {"namespaces": list(namespaces)}

    def team_of(self, namespace: str) -> str:
        return self._teams[self.home(namespace)]

    def team(self, namespace: str) -> Json:
        section: Json = self.config["teams"][self.team_of(namespace)]
        return section

    def add_host(self, namespace: str, name: str, **settings: Any) -> None:
        given = without_empty(**settings)
        self.team(namespace).setdefault("hosts", []).append({"name": name, **given} if given else name)

    def add_app(self, name: str, namespace: str, app: Json) -> str:
        """Gives the name that it got."""
        name, team = self._free(as_name(name), "apps"), self.team_of(namespace)
        first = self.team(namespace).get("namespaces", [team])[0]
        self.config["apps"][name] = (
            {"team": team} | ({} if first == self.home(namespace) else {"namespace": self.home(namespace)}) | app
        )
        return name

    def add_manifests(self, app: str, *bodies: Json) -> None:
        self.config["apps"][app]["manifests"] = [self.add_file(f"{app}.yaml", _as_yaml(*bodies))]

    def add_file(self, name: str, text: str) -> str:
        """Gives its path in the project."""
        self._files[path := f"routes/{self.stack}/{name}"] = text
        return path

    def backend(self, service: str, namespace: str) -> str:
        """How a route for this namespace names the Service, which is shared with its team if need be."""
        where, _, name = service.partition("/")
        if where == self.home(namespace):
            return name
        owner = self.config["teams"][self._teams[where]] if where in self._teams else self.config
        shares = owner["shares"] = owner.get("shares") or []
        if not (share := next((each for each in shares if each["service"] == service), None)):
            shares.append(share := {"service": service, "with": []})
        share["with"] = sorted({*share["with"], self.team_of(namespace)})
        return service

    def use_issuer(self, name: str | None, settings: Json | None = None) -> str:
        """A ClusterIssuer of the cluster, or with no name a private CA. Gives its name in the stack."""
        tls, own = self.config["tls"], as_name(name) if name else _PRIVATE_CA
        tls.setdefault("issuers", {})[own] = settings or ({"existing": {"name": name}} if name else {"privateCa": {}})
        if name and not settings:
            tls.setdefault("certManager", {"install": False})
        if len(tls["issuers"]) > 1:
            tls["defaultIssuer"] = next(iter(tls["issuers"]))
        return own

    def use_secret(self, key: str, host: str, gateway_namespace: str) -> None:
        """A TLS Secret, which must be copied unless it is beside the Gateway."""
        namespace, _, name = key.rpartition("/")
        copy = name if namespace == gateway_namespace else f"{namespace}.{name}"
        if namespace != gateway_namespace:
            self._copies[key] = f"{gateway_namespace}/{copy}"
        certificates = self.config["tls"].setdefault("certificates", {})
        known = next((each for each in certificates.values() if each.get("secret") == copy), None)
        if known is None:
            known = certificates[self._free(as_name(copy), "tls", "certificates")] = {"names": [], "secret": copy}
        known["names"] = sorted({*known["names"], host})

    def _free(self, name: str, *section: str) -> str:
        taken = value_at(self.config, ".".join(section)) or {}
        return next(
            each for number in range(1, len(taken) + 2) if (each := name + f"-{number}" * (number > 1)) not in taken
        )

    def settle_hosts(self) -> None:
        """Once all are added. Past the Gateway's limit, each team's listeners get a ListenerSet."""
        self._leave_out_default_issuer()
        hosts = [
            each for team in self.config["teams"].values() for each in (*team.get("hosts", ()), *team.get("ports", ()))
        ]
        count = 1 + sum(1 + (isinstance(each, dict) and "http" in each) for each in hosts)
        for team in (
            self.config["teams"].values() if count > LISTENERS_PER_OBJECT and self.cilium >= Since.LISTENER_SETS else ()
        ):
            team["listenerSet"] = True

    def _leave_out_default_issuer(self) -> None:
        tls = self.config["tls"]
        shared = [name for each in tls.get("certificates", {}).values() for name in each["names"]]
        for hosts in (team.get("hosts", []) for team in self.config["teams"].values()):
            for index, host in enumerate(hosts):
                is_default = isinstance(host, dict) and host.get("issuer") == next(iter(tls.get("issuers", [""])))
                if is_default and not any(hostnames.certifies(each, host["name"]) for each in shared):
                    del host["issuer"]
                    hosts[index] = host if len(host) > 1 else host["name"]
        if tls.get("issuers") == {_PRIVATE_CA: {"privateCa": {}}}:
            del tls["issuers"]

    @property
    def files(self) -> dict[str, str]:
        config = {f"bordure:{key}": self.config[key] for key in _ORDER if self.config.get(key)}
        if config.get("bordure:gateways") == {"shared": {}}:
            del config["bordure:gateways"]
        heading = "# yaml-language-server: $schema=bordure.schema.json\n"
        return {f"Pulumi.{self.stack}.yaml": heading + _as_yaml({"config": config}), **self._files}

    @contextlib.contextmanager
    def planned(self) -> Iterator[Plan]:
        """From its files, as `check` would read them."""
        with tempfile.TemporaryDirectory(prefix="bordure-") as scratch, contextlib.chdir(scratch):
            for name, text in self.files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text, encoding="utf-8")
            yield make_plan(load_stack(self.stack, Path(), read_stack(Path(), self.stack)))

    def judged(self, objects: Sequence[Manifest], unrendered: frozenset[str]) -> Subject:
        """Beside the Services that the input has or may make. The errors that `check` would find join the findings."""
        if self._copies:
            pairs = some_of([f"{old} to {new}" for old, new in self._copies.items()], 20)
            self.ask(
                f"the Gateway needs a copy of these TLS Secrets: {pairs}", "Copy them, or give their hosts an issuer."
            )
        with self.planned() as plan:
            own = {each.identity for each in plan.objects}
            services = [each for each in objects if each.api_kind == kinds.SERVICE and each.identity not in own]
            subject = assemble(plan, ClusterInput(objects=services, unrendered=unrendered), plan.cilium_version)
            found = (
                each for each in review(subject) if each.severity == "error" and each.place.file in (*self.files, None)
            )
            self.findings += found
        return subject
