"""The stack that an import writes, while it is being put together."""

import collections
import contextlib
import copy
import dataclasses
import itertools
import re
import tempfile
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...config.load import load_stack
from ...config.stackfile import read_stack
from ...controllers.cilium.settings import GATEWAY_API
from ...controllers.cilium.versions import CILIUM, MINORS, Since, is_supported, short
from ...controllers.envoy_gateway import installation
from ...diff import Change
from ...findings import NOWHERE, Code, Finding, Place, some_of, warning
from ...ingress.annotations import Judgement
from ...kube import hostnames, kinds, yamlfile
from ...kube.fields import at, items_at, text_at
from ...kube.helm_values import value_at
from ...kube.objects import Json, Manifest
from ...kube.version import Version
from ...plan import contract
from ...plan.build import make_plan
from ...plan.listeners import LISTENERS_PER_OBJECT
from ...plan.metadata import without_empty
from ...plan.model import Plan
from ...review import assemble, review
from ...routing import Verdicts
from ...rules.subject import Subject
from ...sources.inputs import ClusterInput
from .obstacles import Obstacle, Screening, of_charts
from .policies import AttachedPolicies

ENVOY_GATEWAY = installation.KEY
_ORDER = ("cluster", "cilium", ENVOY_GATEWAY, "gatewayApi", "exposition", "gateways", "tls", "shares", "teams", "apps")
_PRIVATE_CA = "bordure-ca"


@dataclasses.dataclass(frozen=True)
class OldEdge:
    given: Subject
    sections: Json
    """The stack's sections that describe the platform."""
    read_secret: Callable[[str], Manifest | None]
    values: Json | None
    """Cilium's Helm values, if they are known."""
    unread: Sequence[Obstacle]
    """The obstacles for what the files or the cluster did not show."""
    findings: Sequence[Finding] = ()
    is_live: bool = False


@dataclasses.dataclass(frozen=True)
class Imported:
    changes: Sequence[Change]
    report: Json
    """These fields are added to the JSON output."""
    note: str
    assumption: str | None = None
    """What the comparison had to assume, because the input does not show it."""
    is_of_gateways: bool = False


def as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower().replace("*", "wildcard"))[:48].strip("-") or "app"


def _free(name: str, taken: Container[str]) -> str:
    """Return the name, with a number after it if it is taken."""
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


def _as_yaml(*documents: Json) -> str:
    return yamlfile.dump(documents, default_flow_style=None, allow_unicode=True, width=116)


class Draft:
    def __init__(self, stack: str, old: OldEdge, waivers: Sequence[str], controller: str | None) -> None:
        self.stack = stack
        self.controller = controller
        """The `controller` of every Gateway, or None if each keeps the one that it has."""
        self.old = old
        self.given = old.given
        self.screening = Screening(waivers, old.unread)
        self.policies = AttachedPolicies(old.given.files, self.lose)
        self.config: Json = collections.defaultdict(dict, {"cilium": {"version": CILIUM}} | copy.deepcopy(old.sections))
        self.findings: list[Finding] = []
        self.dropped: set[tuple[Manifest | None, str]] = set()
        """The annotations that can usually be carried over, but were not on these Ingresses."""
        self.fates: dict[tuple[Manifest | None, str], Judgement] = {}
        """What became of the annotations and settings that only Envoy Gateway can keep."""
        self._files: dict[str, str] = {}
        self._teams: dict[str, str] = {}
        self._copies: dict[str, str] = {}
        self.outdated: Version | None = None
        """The version of Cilium that runs, if it is too old for the stack. The stack is then for the default one."""
        if not is_supported(str(self.cilium)):
            self.upgrade_cilium()

    def upgrade_cilium(self) -> None:
        """Write the stack for the default version of Cilium, to which its owner must upgrade the running one."""
        self.outdated = self.cilium
        self.config["cilium"] |= {"version": CILIUM, "install": False}
        self.config["gatewayApi"].pop("version", None)

    @property
    def cilium(self) -> Version:
        return Version.parse(self.config["cilium"]["version"])

    @property
    def has_policies(self) -> bool:
        return self.controller == ENVOY_GATEWAY

    def uses(self, controller: str) -> bool:
        """Tell whether one of the stack's Gateways has this `controller`. With no Gateway, it has Cilium's default."""
        gateways = self.config["gateways"].values() or [{}]
        return any(own.get("controller", "cilium") == controller and "className" not in own for own in gateways)

    def lose(self, message: str, fix: str, place: Place = NOWHERE, subject: str | None = None) -> None:
        self.findings.append(warning(Code.NOT_CARRIED_OVER, message, fix, place, subject))

    def ask(self, message: str, fix: str, place: Place = NOWHERE) -> None:
        self.findings.append(warning(Code.STEP_NEEDED, message, fix, place))

    def tell_of_charts(self, hosts: Collection[str]) -> list[str]:
        """Report and return the hosts that only an unrendered chart has. `hosts` are those of the input's objects."""
        missed = {host: obstacle for host, obstacle in of_charts(self.given.files) if host not in hosts}
        for host, obstacle in missed.items():
            self.lose(f"{host} is not imported: {obstacle.reason}", obstacle.fix, obstacle.place, host)
        return list(missed)

    def use_experimental_channel(self) -> None:
        self.config["gatewayApi"]["channel"] = "experimental"

    def is_reserved(self, namespace: str) -> bool:
        """Return whether the namespace belongs to the system, so that no team can own it."""
        cert_manager = value_at(self.config, "tls.certManager.namespace") or "cert-manager"
        own = (value_at(self.config, "cilium.namespace"), cert_manager, contract.NAMESPACE, "cilium-secrets")
        return namespace.startswith("kube-") or namespace in own

    def gateway_namespace(self, gateway: str) -> str:
        return str(self.config["gateways"][gateway].get("namespace", "gateway"))

    def home(self, namespace: str) -> str:
        """Return the namespace that holds the routes to this namespace's Services."""
        gateways = map(self.gateway_namespace, self.config["gateways"])
        return f"{namespace[:58]}-edge" if self.is_reserved(namespace) or namespace in gateways else namespace

    def groups(self, claims: Iterable[tuple[object, str]], names: Mapping[str, str]) -> list[set[str]]:
        """Group the namespaces by team. A host has one team, so namespaces that share a host are joined.

        Each claim pairs a host or a port with a namespace. `names` gives the teams that namespaces have now.
        """
        claimants = collections.defaultdict(set)
        for claim, namespace in claims:
            claimants[claim].add(self.home(namespace))
            if namespace in names:
                claimants["team", names[namespace]].add(self.home(namespace))
        groups: list[set[str]] = []
        for sharing in claimants.values():
            joined = sharing.union(*(group for group in groups if group & sharing))
            groups = [*(group for group in groups if not group & sharing), joined]
        return groups

    def form_teams(self, claims: Iterable[tuple[object, str]], names: Mapping[str, str]) -> None:
        for namespaces in sorted(map(sorted, self.groups(claims, names))):
            wanted = next((names[namespace] for namespace in namespaces if namespace in names), namespaces[0])
            name = _free(wanted, self.config["teams"])
            self._teams |= dict.fromkeys(namespaces, name)
            self.config["teams"][name] = {} if namespaces == [name] else {"namespaces": namespaces}

    def team_of(self, namespace: str) -> str:
        return self._teams[self.home(namespace)]

    def team(self, namespace: str) -> Json:
        section: Json = self.config["teams"][self.team_of(namespace)]
        return section

    def first_namespace(self, namespace: str) -> str:
        """Return the first namespace of this namespace's team, to which names in the team's entries are relative."""
        return str(self.team(namespace).get("namespaces", [self.team_of(namespace)])[0])

    def add_host(self, namespace: str, name: str, **settings: Any) -> None:
        given = without_empty(**settings)
        self.team(namespace).setdefault("hosts", []).append({"name": name, **given} if given else name)

    def add_port(self, namespace: str, name: str, **settings: Any) -> None:
        self.team(namespace).setdefault("ports", []).append(without_empty(name=name, **settings))

    def add_app(self, name: str, namespace: str, app: Json) -> str:
        """Add an app and return its name, which ends in a number if `name` is taken."""
        name, team, home = _free(as_name(name), self.config["apps"]), self.team_of(namespace), self.home(namespace)
        first = self.first_namespace(namespace)
        self.config["apps"][name] = without_empty(team=team, namespace=None if home == first else home) | app
        return name

    def add_manifests(self, app: str, *bodies: Json) -> None:
        self.config["apps"][app]["manifests"] = [self.add_file(f"{app}.yaml", _as_yaml(*bodies))]

    def add_file(self, name: str, text: str) -> str:
        """Add a file beside the stack's routes, and return its path in the project."""
        self._files[path := f"routes/{self.stack}/{name}"] = text
        return path

    def backend(self, service: str, namespace: str) -> str:
        """Return how a route of this namespace names the Service, and share the Service with its team if need be."""
        where, _, name = service.partition("/")
        if where == self.home(namespace):
            return name
        owner = self.config["teams"][self._teams[where]] if where in self._teams else self.config
        shares = owner["shares"] = owner.get("shares") or []
        if not (share := next((entry for entry in shares if entry["service"] == service), None)):
            shares.append(share := {"service": service, "with": []})
        share["with"] = sorted({*share["with"], self.team_of(namespace)})
        return service

    def certify(self, host: str, secret: str | None, holder: Manifest | None, gateway: str) -> str | None:
        """Give a host its certificate. Return the name of its own issuer, or None if a shared certificate serves it.

        `secret` is its old TLS Secret, and `holder` the object whose annotation may name a ClusterIssuer.
        """
        issuer = holder.annotations.get("cert-manager.io/cluster-issuer") if holder else None
        certificates = self.given.of_kind(kinds.CERTIFICATE)
        made = next((own for own in certificates if f"{own.namespace}/{at(own.spec, 'secretName')}" == secret), None)
        if made and at(made.spec, "issuerRef", "kind") == "ClusterIssuer":
            issuer = text_at(made.spec, "issuerRef", "name")
        if secret and not issuer:
            self._use_secret(secret, host, self.gateway_namespace(gateway))
            return None
        name = self._use_issuer(issuer)
        names = list(map(str, items_at(made and made.body, "spec", "dnsNames")))
        has_wildcard = any(dns_name.startswith("*.") for dns_name in names)
        if made and has_wildcard and any(hostnames.certifies(dns_name, host) for dns_name in names):
            self.config["tls"].setdefault("certificates", {})[as_name(made.name)] = {"names": names, "issuer": name}
            return None
        return name

    def _use_issuer(self, name: str | None) -> str:
        """Add the cluster's ClusterIssuer of this name, or a private CA for None. Return its name in the stack."""
        tls, own = self.config["tls"], as_name(name) if name else _PRIVATE_CA
        known = next((issuer for issuer in self.given.of_kind(kinds.CLUSTER_ISSUER) if issuer.name == name), None)
        is_private = not name or (known and known.is_planned and at(known.spec, "ca"))
        tls.setdefault("issuers", {})[own] = {"privateCa": {}} if is_private else {"existing": {"name": name}}
        if not is_private:
            tls.setdefault("certManager", {"install": False})
        if len(tls["issuers"]) > 1:
            tls["defaultIssuer"] = next(iter(tls["issuers"]))
        solvers = items_at(known and known.body, "spec", "acme", "solvers")
        if name and (known is None or (solvers and not any(at(solver, "dns01") for solver in solvers))):
            message = f"if the ClusterIssuer {name} uses HTTP-01, its solver may name the old controller or listener"
            fix = "Before DNS moves, give it DNS-01, or a gatewayHTTPRoute solver on the listener `http`."
            self.ask(message, fix)
        return own

    def _use_secret(self, key: str, host: str, gateway_namespace: str) -> None:
        """Serve the host with a TLS Secret. The user is asked to copy one that is not in the Gateway's namespace."""
        namespace, _, name = key.rpartition("/")
        own = name if namespace == gateway_namespace else f"{namespace}.{name}"
        if namespace != gateway_namespace:
            self._copies[key] = f"{gateway_namespace}/{own}"
        certificates = self.config["tls"].setdefault("certificates", {})
        known = next((entry for entry in certificates.values() if entry.get("secret") == own), None)
        if known is None:
            known = certificates[_free(as_name(own), certificates)] = {"names": [], "secret": own}
        known["names"] = sorted({*known["names"], host})

    def settle_hosts(self) -> None:
        """Tidy the hosts once all are added, and give each team a ListenerSet if the Gateway has too little room."""
        self._leave_out_default_issuer()
        listeners = 1  # The Gateway has one of its own, for plain HTTP.
        for team in self.config["teams"].values():
            for entry in (*team.get("hosts", ()), *team.get("ports", ())):
                listeners += 2 if isinstance(entry, dict) and "http" in entry else 1
        if listeners > LISTENERS_PER_OBJECT and self.cilium >= Since.LISTENER_SETS:
            for team in self.config["teams"].values():
                team["listenerSet"] = True

    def _leave_out_default_issuer(self) -> None:
        tls = self.config["tls"]
        shared: list[str] = []
        for certificate in tls.get("certificates", {}).values():
            shared += certificate["names"]
        for hosts in (team.get("hosts", []) for team in self.config["teams"].values()):
            for index, host in enumerate(hosts):
                is_default = isinstance(host, dict) and host.get("issuer") == next(iter(tls.get("issuers", [""])))
                if is_default and not any(hostnames.certifies(name, host["name"]) for name in shared):
                    del host["issuer"]
                    hosts[index] = host if len(host) > 1 else host["name"]
        if tls.get("issuers") == {_PRIVATE_CA: {"privateCa": {}}}:
            del tls["issuers"]

    @property
    def _names_cilium(self) -> bool:
        """Tell whether the stack has a section for Cilium. An old one that has no part in the edge is left alone."""
        if self.uses("cilium") or "lbIpam" in self.config["exposition"] or not self.uses(ENVOY_GATEWAY):
            return True
        is_idle = self.given.setup is not None and not self.given.setup.is_on(GATEWAY_API)
        return "install" in self.old.sections.get("cilium", ()) and not (self.outdated and is_idle)

    def _ask_for_upgrade(self, running: Version) -> None:
        steps = []
        for series in ((running.major, minor) for minor in range(running.minor + 1, self.cilium.minor + 1)):
            crds = f", which needs the Gateway API {MINORS[series].gateway_api}" if series in MINORS else ""
            steps.append(f"to {CILIUM if series == self.cilium.series else short(series)}{crds}")
        message = f"Cilium {running} is too old for this stack, which is written for {CILIUM}"
        fix = f"Before `up`, upgrade it one minor version at a time: {'; then '.join(steps)}."
        self.findings.insert(0, warning(Code.STEP_NEEDED, message, fix))

    @property
    def files(self) -> dict[str, str]:
        config = {f"bordure:{key}": self.config[key] for key in _ORDER if self.config.get(key)}
        if not self._names_cilium:
            del config["bordure:cilium"]
        if not self.uses(ENVOY_GATEWAY):
            config.pop(f"bordure:{ENVOY_GATEWAY}", None)
        if config.get("bordure:gateways") == {"shared": {}}:
            del config["bordure:gateways"]
        heading = "# yaml-language-server: $schema=bordure.schema.json\n"
        return {f"Pulumi.{self.stack}.yaml": heading + _as_yaml({"config": config}), **self._files}

    @contextlib.contextmanager
    def planned(self) -> Iterator[Plan]:
        """Plan the stack from its files, as `check` would read them."""
        with tempfile.TemporaryDirectory(prefix="bordure-") as scratch, contextlib.chdir(scratch):
            for name, text in self.files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text, encoding="utf-8")
            yield make_plan(load_stack(self.stack, Path(), read_stack(Path(), self.stack)))

    def judged(self, unrendered: frozenset[str]) -> Verdicts:
        """Judge the stack together with the input's Services, and add the errors that `check` would find."""
        if self.outdated and self._names_cilium:
            self._ask_for_upgrade(self.outdated)
        if self._copies:
            pairs = some_of([f"{old} to {new}" for old, new in self._copies.items()], 20)
            fix = "Copy them, or give their hosts an issuer."
            self.ask(f"the Gateway needs a copy of these TLS Secrets: {pairs}", fix)
        with self.planned() as plan:
            own = {manifest.identity for manifest in plan.objects}
            services = [service for service in self.given.of_kind(kinds.SERVICE) if service.identity not in own]
            subject = assemble(plan, ClusterInput(objects=services, unrendered=unrendered), plan.cilium_version)
            errors = (finding for finding in review(subject) if finding.severity == "error")
            self.findings += (finding for finding in errors if finding.place.file in (*self.files, None))
        return subject.verdicts
