"""How long Envoy keeps a connection open once its listener has changed."""

import re
from collections.abc import Iterable

from ...kube.fields import items_at
from ...kube.objects import Json
from . import settings

FLAG = "--drain-time-s"
_ENVOYS_DEFAULT = 600


def seconds(arguments: Iterable[object]) -> int:
    """Return the drain time of an Envoy that is started with these arguments."""
    given = re.findall(rf"{FLAG}[= ](\d+)", " ".join(map(str, arguments)))
    return max(map(int, given), default=_ENVOYS_DEFAULT)


def seconds_of_values(values: Json) -> int:
    """Return the drain time that these Helm values give. The agent passes no extra argument to an embedded Envoy."""
    return seconds(items_at(values, "envoy", "extraArgs") if settings.layout(values) == "standalone" else ())
