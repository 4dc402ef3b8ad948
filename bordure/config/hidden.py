"""Values that cannot be read: a `secure:` one outside Pulumi, and an Output in a preview.

A placeholder of the right form takes the value's place, so that everything else is still planned and checked.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..findings import Code, Finding, KeyPath, Place, error
from . import access, apps, backends, headers, platform, teams, tls
from .fields import Section
from .parse import position

_NAME, _NUMBER, _IP = "bordure-unknown-{n}", 0, "198.18.255.{n}"
_MAPPING = {_NAME: _NAME}
_PLACEHOLDER = re.compile(r"bordure-unknown-|198\\*\.18\\*\.255\\*\.|\b65[34]\d\d")
"""Matches any placeholder, also in an allow-list's regular expression, where an address has escaped dots."""
_NEW_URL = {"path": f"/{_NAME}", "host": _NAME}
_MARKS = {"labels": _MAPPING, "annotations": _MAPPING}

FORMS: dict[type[Section] | None, dict[str, Any]] = {
    apps.AppConfig: {"to": [f"{_NAME}:65399"]},
    access.AccessConfig: {"from": [f"{_IP}/32"]},
    backends.BackendTlsConfig: {"hostname": _NAME},
    headers.CorsConfig: {"origins": [f"https://{_NAME}"]},
    headers.HeaderChangesConfig: {"set": _MAPPING, "add": _MAPPING},
    backends.BackendConfig: {"service": _NAME, "namespace": _NAME, "port": _NUMBER, "weight": _NUMBER},
    apps.ExpectationConfig: {"headers": _MAPPING, "to": f"{_NAME}/{_NAME}", "location": _NAME},
    apps.ProbeConfig: {"path": f"/{_NAME}", "headers": _MAPPING},
    apps.RedirectConfig: _NEW_URL | {"port": _NUMBER},
    apps.RewriteConfig: _NEW_URL,
    apps.RuleConfig: {"to": [f"{_NAME}:65399"], "headers": _MAPPING, "timeout": "65399ms"}
    | dict.fromkeys(("path", "exactPath"), f"/{_NAME}"),
    platform.CiliumConfig: {"values": _MAPPING},
    platform.EnvoyGatewayConfig: {"values": _MAPPING},
    platform.ClusterConfig: {"apiServer": f"{_NAME}:65399", "nodes": [_IP]},
    platform.BgpPeerConfig: {"address": _IP},
    platform.SelectorConfig: {"matchLabels": _MAPPING},
    platform.ExpositionConfig: {"nodeSelector": _MAPPING},
    platform.GateConfig: {"image": _NAME},
    platform.GatewayConfig: _MARKS | {"address": _IP, "trustedProxies": [f"{_IP}/32"]},
    platform.GatewayServiceConfig: _MARKS | {"sourceRanges": [f"{_IP}/32"], "loadBalancerClass": _NAME},
    platform.LbIpamConfig: {"blocks": [f"{_IP}-198.18.255.255"], "interfaces": [_NAME]},
    platform.PortsConfig: {"http": _NUMBER, "https": _NUMBER},
    teams.DeployerConfig: {"user": _NAME, "group": _NAME, "serviceAccount": f"{_NAME}/{_NAME}"},
    tls.AcmeConfig: {"email": f"{_NAME}@invalid", "server": f"https://{_NAME}.invalid/", "dns01": _MAPPING},
    tls.CertManagerConfig: {"values": _MAPPING},
    tls.ExistingIssuerConfig: {"name": _NAME},
}
"""The placeholder for each key whose value may be hidden. Other keys name resources, or decide which exist."""


def refusal(model: type[Section], path: KeyPath, place: Place) -> Finding | None:
    owner, key, _ = position(model, path)
    return None if key in FORMS.get(owner, ()) else must_be_plain(place)


def must_be_plain(place: Place) -> Finding:
    message = "this names a resource or decides which ones there are, so it can be neither a secret nor an Output"
    fix = "Give a plain value. docs/reference/library.md lists the keys that may be."
    return error(Code.SECRET_IN_CONFIG, message, fix, place)


def placeholder(model: type[Section], path: KeyPath, seed: str) -> Any:
    """Return a value of the right form for this path. Different seeds give different values, where there is room."""
    owner, key, _ = position(model, path)
    form, number = FORMS[owner][key], zlib.crc32(seed.encode())
    if path[-1] != key:  # The path leads to one entry of a list, or to one value in a mapping.
        form = form[0] if isinstance(form, list) else _NAME
    if form == _NUMBER:
        return 65300 + number % 199
    return json.loads(json.dumps(form).replace("{n}", str(number % 200 if _IP in str(form) else number)))


def is_in(value: Any) -> bool:
    """Return whether plain data may hold a placeholder.

    A real value can look like one, so ask only if some were put in.
    """
    return _PLACEHOLDER.search(json.dumps(value, default=str)) is not None


def provable(findings: Iterable[Finding], places: Sequence[Place]) -> Iterator[Finding]:
    """Yield the findings, apart from those that may be true only of the placeholders at these places."""
    for finding in findings:
        is_doubtful = places and (finding.place.lies_in(places) or is_in(str(finding)))
        if finding.code is Code.SECRET_NOT_CHECKED or not is_doubtful:
            yield finding


def put(values: Any, path: KeyPath, value: Any) -> Any:
    """Return a copy of nested data that has this value at this path."""
    if not path:
        return value
    copy = values.copy()
    copy[path[0]] = put(values[path[0]], path[1:], value)
    return copy
