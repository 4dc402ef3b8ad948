"""Finds an ExternalDNS that is set up to pass over routes or annotations.

All findings are warnings, since records may also be made by hand, or by an ExternalDNS outside the input.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..findings import Code, Finding, Place, some_of, warning
from ..kube import hostnames
from ..kube.fields import items_at, mapping_at, text_at
from ..kube.objects import DNS_PREFIXES, Manifest
from ..kube.version import Version
from ..routing.routes import Route
from ..sources.variables import holds_placeholder
from . import addons
from .subject import Subject

_NEW_PREFIX_SINCE = Version(0, 22, 0)
_ALPHA_UNTIL = {"TLSRoute": (0, 21), "TCPRoute": (0, 22), "UDPRoute": (0, 22)}
"""For each kind, the last minor version that is known to read it as v1alpha2, which no standard CRD serves."""
_AS_VARIABLES = tuple(f"EXTERNAL_DNS_{name}" for name in ("SOURCE", "ANNOTATION_PREFIX", "GATEWAY_LISTENER_SETS"))


class _Instance(NamedTuple):
    sources: list[str]
    domains: list[str]
    prefixes: tuple[str, ...]
    """The prefix of the annotations that it reads, or both usual ones if its version is not known."""
    annotation_filter: str
    reads_listener_sets: bool
    version: Version | None
    place: Place


def check(subject: Subject) -> Iterator[Finding]:
    found = addons.installed(subject, "external-dns", "external-dns")
    instances = list(map(_read, found))
    written = str([(own.sources, own.prefixes) for own in instances])
    has_variables = any(name in _AS_VARIABLES for addon in found for name in addon.variables)
    if instances and not (has_variables or "$" in written or holds_placeholder(written)):
        yield from _unpublished(subject, instances)
        yield from _other_prefix(subject, instances)
        yield from _unserved_sources(subject, instances)


def _read(addon: addons.Addon) -> _Instance:
    values, version, chart = addon.values, addon.version, addon.release and addon.release.exact_version
    if chart and chart.major == 1 and not text_at(values, "image", "tag"):
        version = Version(0, chart.minor, 0)  # The project's chart 1.N installs v0.N.
    sources = items_at(values, "sources") if "sources" in values or addon.workload else ["service", "ingress"]
    usual = (DNS_PREFIXES[version >= _NEW_PREFIX_SINCE],) if version else DNS_PREFIXES
    prefixes = [*addon.given("annotation-prefix"), text_at(values, "annotationPrefix")]
    return _Instance(
        sources=[*map(str, sources), *addon.given("source")],
        domains=[*map(str, items_at(values, "domainFilters")), *addon.given("domain-filter")],
        prefixes=tuple(filter(None, prefixes)) or usual,
        annotation_filter=" ".join([*addon.given("annotation-filter"), text_at(values, "annotationFilter")]),
        reads_listener_sets=bool(values.get("enableGatewayListenerSets") or addon.given("gateway-listener-sets")),
        version=version,
        place=addon.release.origin(["sources"]) if addon.release else addon.place,
    )


def _source(kind: str) -> str:
    return f"gateway-{kind.lower()}"


def _unpublished(subject: Subject, instances: Sequence[_Instance]) -> Iterator[Finding]:
    """Yield one finding for each setting that is missing, with the routes that get no record for want of it."""
    unread, others = collections.defaultdict(list), _published_otherwise(subject)
    for route in subject.verdicts.backend_faults:
        reading = [own for own in instances if _source(route.kind) in own.sources]
        is_in_sets = {parent.owner[0] for parent in route.parents if parent.owner} == {"ListenerSet"}
        if not reading:
            lack = f"lacks the source {_source(route.kind)}", "Add it to the Helm value sources, or as --source."
        elif is_in_sets and not any(own.reads_listener_sets for own in reading):
            lack = "does not follow ListenerSets", "From v0.21 on, set its Helm value enableGatewayListenerSets."
        else:
            continue
        hosts = (host for host in route.hostnames if not hostnames.governing(others, host))
        if any(_wants_record(route, host, instances) for host in hosts):
            unread[lack].append(route)
    for (what, fix), routes in unread.items():
        message = f"ExternalDNS {what}, so it makes no record for {some_of(list(map(str, routes)), 3)}"
        yield warning(Code.DNS_RECORD_NOT_MADE, message, fix, instances[0].place, routes[0])


def _wants_record(route: Route, host: str, instances: Sequence[_Instance]) -> bool:
    """Tell whether the route is annotated for ExternalDNS, or else the host lies in a domain that one looks after."""
    written = route.manifest.annotations
    if own := {key.partition("/")[2]: written[key] for key in written if key.startswith(DNS_PREFIXES)}:
        return own.get("controller") in (None, "dns-controller") and "exclude" not in own
    domains = itertools.chain.from_iterable(instance.domains or [host] for instance in instances)
    return any(f".{host}".endswith(f".{domain.removeprefix('.')}") for domain in domains)


def _published_otherwise(subject: Subject) -> set[str]:
    """Return the names for which a DNSEndpoint, an Ingress or the annotation of a Service asks."""
    names: list[str] = []
    for holder in (found for found in subject.objects if not found.is_route):
        annotations = _of_service(holder) if holder.kind == "Gateway" else holder.annotations
        for prefix in DNS_PREFIXES:
            names += text_at(annotations, f"{prefix}hostname").split(",")
        if holder.kind in ("DNSEndpoint", "Ingress"):
            names += (text_at(entry, "dnsName") for entry in items_at(holder.body, "spec", "endpoints"))
            names += (text_at(rule, "host") for rule in items_at(holder.body, "spec", "rules"))
    return {name.strip().removesuffix(".") for name in names}


def _of_service(gateway: Manifest) -> dict[str, str]:
    return mapping_at(gateway.body, "spec", "infrastructure", "annotations")


def _other_prefix(subject: Subject, instances: Sequence[_Instance]) -> Iterator[Finding]:
    read = tuple(dict.fromkeys(prefix for own in instances for prefix in own.prefixes))
    filters = " ".join(own.annotation_filter for own in instances)
    holders = [owner.manifest for owner in subject.verdicts.owners.values()]
    for holder in (*holders, *(route.manifest for route in subject.verdicts.backend_faults)):
        for path in (("metadata", "annotations"), ("spec", "infrastructure", "annotations")):
            written = mapping_at(holder.body, *path)
            for key in (key for key in written if key.startswith(DNS_PREFIXES) and key not in filters):
                if written.keys().isdisjoint(prefix + key.partition("/")[2] for prefix in read):
                    message = f"ExternalDNS reads the prefix {' or '.join(read)}, and passes over {key} of {holder}"
                    fix = "Its default prefix changed in v0.22. Rename the annotation, or set its annotationPrefix."
                    yield warning(Code.ANNOTATION_NOT_READ, message, fix, holder.place(*path, key), holder)


def _unserved_sources(subject: Subject, instances: Sequence[_Instance]) -> Iterator[Finding]:
    if not subject.is_channel_known or subject.is_experimental:
        return
    for own, (kind, last) in itertools.product(instances, _ALPHA_UNTIL.items()):
        if own.version and own.version.series <= last and _source(kind) in own.sources:
            message = f"this ExternalDNS reads {kind}s as v1alpha2, and exits since the standard CRDs do not serve that"
            fix = f"Remove the source {_source(kind)}, or install the Gateway API's experimental channel."
            yield warning(Code.NEEDS_OTHER_CRDS, message, fix, own.place)
