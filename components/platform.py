"""The platform's components on one cluster. Each adds its arguments to one config, and waits for those before it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi

from bordure.config import parse
from bordure.config.load import from_values
from bordure.config.stack import EdgeConfig
from bordure.findings import Code, Finding, FindingsError, Place, error
from bordure.plan import metadata
from bordure.plan.build import make_plan
from bordure.plan.model import AppPlan, Plan

from . import engine, program
from .arguments import Arguments, ConfigPath, as_mapping

if TYPE_CHECKING:
    from .certificate_issuers import CertificateIssuers
    from .cilium_release import CiliumRelease
    from .cluster import Cluster
    from .cluster_identity import ClusterIdentity
    from .lb_ipam_pool import LbIpamPool
    from .platform_gateway import PlatformGateway
    from .resources import KubernetesObject
    from .team_access import TeamAccess

SECTIONS: dict[str, tuple[ConfigPath, tuple[str, ...]]] = {
    "CiliumRelease": (("cilium",), ("cluster", "gateway_api", "exposition", "gateways", "gate", "ignore")),
    "LbIpamPool": (("exposition", "lbIpam"), ("gateways",)),
    "CertificateIssuers": (("tls",), ("gateways", "teams")),
    "PlatformGateway": (("gateways", "NAME"), ("teams", "shares")),
    "TeamAccess": (("teams", "NAME"), ()),
}
"""For each component, where its arguments go in the config, and the other sections that it can be told of."""


class Platform:
    def __init__(self, cluster: "Cluster") -> None:
        self.plan: Plan | None = None
        self.identity: ClusterIdentity | None = None
        self.namespaces: dict[str, pulumi.Resource] = {}
        self.cilium: CiliumRelease | None = None
        self.pool: LbIpamPool | None = None
        self.issuers: CertificateIssuers | None = None
        self.gateways: dict[str, PlatformGateway] = {}
        self.teams: dict[str, TeamAccess] = {}
        self.first_gates: dict[str, pulumi.Resource] = {}
        """For each backend, the gate that tries it in an edge's first run."""
        self.arguments = Arguments(EdgeConfig, engine.current().secrecy)
        self._cluster = cluster
        self._made: dict[ConfigPath, tuple[str, str]] = {}
        self._checked: Any = None
        self._reported: set[tuple[str, str]] = set()

    def declare(self, kind: str, name: str, args: Any) -> Plan:
        """Adds one component's arguments. Gives the plan so far, once that has passed every check."""
        path, others = SECTIONS[kind]
        path = tuple(name if key == "NAME" else key for key in path)
        with program.stopping(f"wrote {kind} {name}"):
            own = dict(as_mapping(args))
            if kind == "CiliumRelease":  # What it is not told of these is their default, and not left to others.
                own = {"cluster": {}, "gateway_api": {}, "exposition": {}} | _by_field(own)
            elif self.plan is None:
                raise self._needs("CiliumRelease (with install=False, where someone else installs Cilium)", name)
            for key in [key for key in others if key in own]:
                self.arguments.give((EdgeConfig.model_fields[key].alias or key,), own.pop(key), name, key)
            self.arguments.give(path, own, name)
            self.arguments.wait()
            plan = self._check([name] if kind == "PlatformGateway" else [])
            self._require_earlier(plan, kind, name)
            self._made[path] = kind, name
            return plan

    def declare_all(self, name: str, args: Any) -> Plan:
        """For an Edge. Its apps' Outputs may need the network, so they are left for `with_apps`."""
        with program.stopping(f"wrote Edge {name}"):
            self.arguments.give((), as_mapping(args), name)
            self.arguments.wait(_shapes_the_platform)
            return self._check()

    def with_apps(self, name: str, plan: Plan) -> Plan:
        with program.stopping(f"wrote the apps of Edge {name}"):
            if self.arguments.wait():
                plan = self._planned()
                self._report(program.checked(plan))
            return plan

    def under(self, *parts: pulumi.Resource | None) -> list[pulumi.Resource]:
        """What a component waits for: these, Cilium, and whatever the Outputs in the arguments come from."""
        return list(dict.fromkeys(filter(None, (self.cilium or self.identity, *parts, *self.arguments.resources))))

    def beneath_gateways(self) -> list[pulumi.Input[object]]:
        """The values whose change calls for a new proof of every Gateway."""
        values: list[pulumi.Input[object]] = [part.fingerprint for part in (self.cilium, self.pool) if part]
        return [*values, *([self.issuers.ca_certificate] if self.issuers else [])]

    def beneath_app(self, app: AppPlan) -> tuple[list[pulumi.Resource], list[pulumi.Input[object]]]:
        """What an app waits for, and the values whose change calls for a new proof of it."""
        listeners = [each for each in (*(s.listener for s in app.hosts), *app.ports) if each.gateway in self.gateways]
        gateways = [self.gateways[name] for name in sorted({listener.gateway for listener in listeners})]
        team = self.teams[app.team].before_routes if app.team in self.teams else ()
        values: list[pulumi.Input[object]] = [part.fingerprint for part in (self.cilium, *gateways) if part]
        return [*team, *(each.gateway for each in gateways)], [
            *values,
            *(each.identity for each in self.listener_sets_of(app)),
        ]

    def listener_sets_of(self, app: AppPlan) -> "list[KubernetesObject]":
        listeners = (each.listener for each in app.hosts if each.listener.listener_set)
        held = (self.gateways[each.gateway].parents[each.parent] for each in listeners if each.gateway in self.gateways)
        return list(dict.fromkeys(held))

    def _check(self, gateways: list[str] | None = None) -> Plan:
        if self.plan and self.arguments.values == self._checked and not gateways:
            return self.plan
        earlier, plan = self.plan, self._planned()
        self._report(program.checked(plan))
        for path, (kind, name) in self._made.items():
            if earlier and _digest(earlier, path) != _digest(plan, path):
                message = f"{kind} {name} is already made, and would have been made otherwise for this component"
                fix = (
                    f"Tell it beforehand, through its arguments {', '.join(SECTIONS[kind][1]) or 'or an earlier one'}."
                )
                raise FindingsError(error(Code.CONFLICTING_KEYS, message, fix, self.arguments.locate(path)))
        if plan.config.given("gate"):
            self._cluster.connection.options = plan.step_options.model_copy(update={"context": self._context})
        # The releases of earlier components may be half installed by now, and were checked at their turn.
        done = [self.arguments.locate(path) for path in self._made if path in (("cilium",), ("tls",))]
        connection = self._cluster.connection if self._cluster.is_known else None
        found = program.before_writing(plan, self._cluster.name, connection, gateways)
        self._report(each for each in found if not (each.code.startswith("release-") and each.place.lies_in(done)))
        self._checked = self.arguments.values
        return plan

    @property
    def _context(self) -> str | None:
        return self._cluster.connection.options.context

    def _planned(self) -> Plan:
        values, locate = self.arguments.values, self.arguments.locate
        section = values.get("cluster") or {}
        if isinstance(section, Mapping):
            if section.get("context") not in (None, self._context):
                message = f"the Cluster has the context {self._context}"
                raise FindingsError(
                    error(Code.CONFLICTING_KEYS, message, "Leave it out here.", locate(("cluster", "context")))
                )
            values = values | {"cluster": {**section, "context": self._context or "NAME"}}

        def place(path: Any) -> Place:
            return locate(path) if locate(path).path else _NOT_GIVEN

        stack = from_values(pulumi.get_stack(), Path(), values, parse.Locator(place), (), self.arguments.placeholders)
        engine.current().secrecy.learn(stack.config)
        self.plan = make_plan(stack)
        return self.plan

    def _report(self, findings: Any) -> None:
        """Each once. What concerns the defaults of a component that is yet to come is left for that one."""
        new: list[Finding] = [
            f for f in findings if f.place != _NOT_GIVEN and (f.code, f.message) not in self._reported
        ]
        self._reported.update((finding.code, finding.message) for finding in new)
        program.report(new)

    def _require_earlier(self, plan: Plan, kind: str, name: str) -> None:
        if kind == "PlatformGateway":
            for needed, made, other in (
                (plan.pool, self.pool, "LbIpamPool"),
                (plan.issuers, self.issuers, "CertificateIssuers"),
            ):
                if needed and not made:
                    raise self._needs(other, name)
        for gateway in plan.teams[name].client.frontends if kind == "TeamAccess" else ():
            if gateway not in self.gateways:
                raise self._needs(f"PlatformGateway named {gateway}", name)
        if _digest(plan, SECTIONS[kind][0][:1] + ((name,) if "NAME" in SECTIONS[kind][0] else ())) is None:
            message = "with this exposition and these hosts, the edge has no use for it"
            raise FindingsError(error(Code.CONFLICTING_KEYS, message, f"Leave the {kind} out.", Place(path=name)))

    def _needs(self, other: str, name: str) -> FindingsError:
        fix = "Make that first, on the same Cluster."
        return FindingsError(error(Code.MISSING_KEY, f"it needs a {other}", fix, Place(path=name)))


_NOT_GIVEN = Place(path="(default)")


def _shapes_the_platform(path: ConfigPath) -> bool:
    """An app's `access` goes into its team's contract and policy, which are made before the apps."""
    return path[0] not in ("apps", "expect") or (path[0], *path[2:3]) == ("apps", "access")


def _by_field(given: Mapping[str, Any]) -> dict[str, Any]:
    return {"gateway_api" if key == "gatewayApi" else key: value for key, value in given.items()}


def _digest(plan: Plan, path: ConfigPath) -> str | None:
    """Of what the component for this part of the config writes; None if the plan has no such part."""
    parts: dict[Any, Any] = {"cilium": plan.cilium, "exposition": plan.pool, "tls": plan.issuers}
    part = parts[path[0]] if path[0] in parts else getattr(plan, str(path[0])).get(path[1])
    release = getattr(part, "release", None)
    return part and metadata.digest([[each.body for each in getattr(part, "objects", ())], release and release.values])
