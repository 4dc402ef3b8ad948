"""What keeps a host out of an import, and the waivers that let it in."""

import collections
import dataclasses
import shlex
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from ...findings import NOWHERE, Code, Finding, Place, error, some_of, warning
from ...ingress.annotations import UNKNOWN
from ...ingress.installations import chart_name
from ...kube import hostnames
from ...kube.objects import Manifest
from ...sources.inputs import ClusterInput
from ...sources.manifests import FLUX_SOURCES

_STAY = "Keep it where it is, or move that into the application."
_RENDER = "Give --fetch, or render it and add what that gives: helm template CHART | bordure import -f . -f -"
_PASSED_OVER = (Code.BAD_SYNTAX, Code.UNREADABLE_FILE, Code.UNNAMED_OBJECT, Code.DUPLICATE_OBJECT)
_WITHOUT_SAY = (FLUX_SOURCES, "notification.toolkit.fluxcd.io", "image.toolkit.fluxcd.io", "cert-manager.io")
"""An object of these API groups protects no host, whichever of its two copies counts."""


@dataclasses.dataclass(frozen=True)
class Obstacle:
    """Something that affects a host, and that was not read, is not understood, or cannot be written in a stack."""

    name: str | None
    """The name that `--accept` takes, or None if the host could not be served even with a waiver."""
    reason: str
    place: Place = NOWHERE
    fix: str = _STAY
    code: Code | None = Code.NOT_CARRIED_OVER
    """`--accept` also takes this code, which waives every obstacle that has it."""


def unread(name: str, reason: str, place: Place = NOWHERE, fix: str = "Add it to the input.") -> Obstacle:
    return Obstacle(name, reason, place, fix, Code.NOT_RENDERED)


def lost(name: str, what: str, place: Place, why: str = UNKNOWN.reason, fix: str = _STAY) -> Obstacle:
    return Obstacle(name, f"{what} would be lost, and {why}", place, fix)


def of_policy(policy: Manifest, reason: str) -> Obstacle:
    return Obstacle(f"{policy.kind}/{policy.key}", reason, policy.place())


def of_reading(files: ClusterInput, findings: Iterable[Finding]) -> Iterator[Obstacle]:
    """Yield an obstacle for each part of the files that was not read, since it may protect any host."""
    for finding in findings:
        is_harmless = isinstance(finding.subject, Manifest) and finding.subject.group in _WITHOUT_SAY
        if finding.code in _PASSED_OVER and not is_harmless:
            reason = f"what was passed over in {finding.place.file} may hold a protection"
            yield Obstacle(finding.place.file, reason, finding.place, finding.fix, finding.code)
    if files.unread:
        reason = f"what is remote, excluded or not rendered may hold a protection: {some_of(files.unread, 3)}"
        yield unread("unread-parts", reason, fix="Give --fetch, what is deployed, or --context.")


def of_charts(files: ClusterInput) -> Iterator[tuple[str, Obstacle]]:
    """Yield each host that a chart's values give to an Ingress or a route, with the obstacle that this makes."""
    for host, release, place in files.chart_hosts():
        reason = f"the chart {release.chart} has a rule for {host}, and was not rendered"
        reason += " with all its values" if files.unrendered_releases[release] else ""
        yield host, unread(chart_name(release), reason, place, _RENDER)


class Screening:
    """Decides which hosts are imported."""

    def __init__(self, waivers: Sequence[str], everywhere: Sequence[Obstacle]) -> None:
        """`waivers` are the values of `--accept`. The obstacles in `everywhere` hold for every host."""
        self.left_out: dict[str, list[Obstacle]] = {}
        self._waivers = waivers
        self._everywhere = everywhere
        self._used: set[str] = set()
        self._accepted: dict[Obstacle, list[str]] = collections.defaultdict(list)

    def admit(self, hosts: Mapping[str, Iterable[Obstacle]]) -> set[str]:
        """Return the hosts whose obstacles are all waived, and record the others in `left_out`.

        A wildcard is judged after the names beneath it, since it would get the requests for one that is left out.
        """
        for host in sorted(hosts, key=lambda name: (hostnames.is_wildcard(name), -len(name))):
            obstacles = list(dict.fromkeys([*hosts[host], *self._everywhere]))
            if not self._standing(host, obstacles):
                obstacles += (_beneath(name) for name in self.left_out if hostnames.covers(host, name))
            if standing := self._standing(host, obstacles):
                self.left_out[host] = standing
                continue
            for obstacle in obstacles:
                self._accepted[obstacle].append(host)
        return hosts.keys() - self.left_out.keys()

    def _standing(self, host: str, obstacles: Iterable[Obstacle]) -> list[Obstacle]:
        standing = []
        for obstacle in obstacles:
            matching = [waiver for waiver in self._waivers if _waives(waiver, obstacle, host)]
            self._used.update(matching)
            if not matching:
                standing.append(obstacle)
        return standing

    def causes(self) -> Iterator[str]:
        """Yield a sentence for each setting or kind of object that keeps hosts out, the widest first."""
        hosts: dict[str, dict[str, None]] = collections.defaultdict(dict)
        alike: dict[str, dict[Obstacle, None]] = collections.defaultdict(dict)
        for host, obstacles in self.left_out.items():
            for obstacle in obstacles:
                name = obstacle.name or obstacle.fix
                cause = name.partition("/")[0] if name[0].isupper() else name
                hosts[cause][host] = alike[cause][obstacle] = None
        for cause in sorted(hosts, key=lambda cause: -len(hosts[cause])):
            (first, *others), names = alike[cause], list(hosts[cause])
            advice = f"--accept {shlex.quote(str(first.name))} waives that."
            if others:  # Following the advice must open no host whose obstacle was not shown.
                advice = f"--accept {shlex.quote(f'{first.name}@{names[0]}')} waives that for one host."
            more = f" {len(others)} more like it." if others else ""
            yield f"{some_of(names, 2)}: {first.reason}.{more} {advice if first.name else first.fix}"

    def findings(self, kept_elsewhere: Container[str]) -> Iterator[Finding]:
        """`kept_elsewhere` are the hosts that a stack for Envoy Gateway would have."""
        namesakes = collections.defaultdict(set)
        for obstacles in self.left_out.values():
            for obstacle in obstacles:
                namesakes[obstacle.name].add(obstacle)
        ambiguous = {name for name, alike in namesakes.items() if len(alike) > 1}
        for host, obstacles in self.left_out.items():
            reasons = "\nAlso, ".join(dict.fromkeys(obstacle.reason for obstacle in obstacles))
            fixes = [*dict.fromkeys(obstacle.fix for obstacle in obstacles), *_advice(host, obstacles, ambiguous)]
            if host in kept_elsewhere:
                fixes.insert(0, "--controller envoyGateway keeps the host.")
            yield error(Code.HOST_LEFT_OUT, f"{host} is left out: {reasons}", " ".join(fixes), obstacles[0].place, host)
        for obstacle, hosts in self._accepted.items():
            message = f"{obstacle.name} is waived for {some_of(hosts, 10)}: {obstacle.reason}"
            fix = "Before DNS moves, see that this opens nothing which must stay closed."
            yield warning(Code.LOSS_ACCEPTED, message, fix, obstacle.place, obstacle.name)
        for waiver in dict.fromkeys(self._waivers):
            if waiver not in self._used:
                message = f"--accept {waiver} matches nothing that keeps a host out"
                fix = "Remove it, or copy the name from the error."
                yield warning(Code.SETTING_UNUSED, message, fix, subject=waiver)


def _beneath(host: str) -> Obstacle:
    reason = f"it would take the requests for {host}, which is left out"
    return Obstacle(f"wildcard-over-{host}", reason, fix=f"Import {host} too.", code=None)


def _waives(waiver: str, obstacle: Obstacle, host: str) -> bool:
    """Return whether the waiver names this obstacle. It may leave out the name's prefix, and may end in @HOST."""
    name = waiver.removesuffix(f"@{host}")
    return obstacle.name is not None and (name == obstacle.code or f"/{obstacle.name}".endswith(f"/{name}"))


def _advice(host: str, obstacles: Sequence[Obstacle], ambiguous: set[str | None]) -> Iterator[str]:
    """Yield the options that would import the host.

    A name that stands for several obstacles gets @HOST, so that following the advice opens no other host.
    """
    if all(obstacle.name for obstacle in obstacles):
        names = (f"{found.name}@{host}" if found.name in ambiguous else str(found.name) for found in obstacles)
        yield "To import it all the same, add:"
        yield from (f"--accept {shlex.quote(name)}" for name in dict.fromkeys(names))
