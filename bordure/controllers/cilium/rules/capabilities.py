"""Helm values that take from Envoy a capability that it needs."""

from collections.abc import Iterator

from ....findings import Code, Finding, error
from ....kube.helm_values import value_at
from ....kube.objects import Json, Origin
from ....rules.subject import Subject
from .. import settings


def check(subject: Subject) -> Iterator[Finding]:
    if plan := subject.plan:
        from ..install import binds_low_ports

        if (own := plan.cilium.release) and subject.is_whole("exposition"):
            yield from _missing(own.values, own.origin, plan.config.cilium.envoy, binds_low_ports(plan.config))
    elif release := subject.files.release("cilium"):
        layout = settings.layout(release.values)
        if release.is_whole and value_at(release.values, settings.CAPABILITIES_PATH[layout]) is not None:
            yield from _missing(release.values, release.origin, layout, low_ports=False)


def _missing(values: Json, origin: Origin, layout: str, low_ports: bool) -> Iterator[Finding]:
    path = settings.CAPABILITIES_PATH[layout]
    held = value_at(values, path)
    if settings.is_privileged(values) or (held is None and not low_ports):
        return
    names = [str(name) for name in held] if isinstance(held, list) else []
    if missing := settings.missing_capabilities(names, low_ports=low_ports):
        message = f"this list replaces the default one, and Envoy cannot start or bind without {', '.join(missing)}"
        yield error(
            Code.CAPABILITY_MISSING, message, f"Write [{', '.join([*names, *missing])}].", origin(path.split("."))
        )
