"""What a proxy makes of a request before it looks for a rule."""

import dataclasses
import re
from typing import NamedTuple

from ..controllers.traits import Intake
from .requests import Request

_ESCAPED_SLASH = re.compile("%2f|%5c", re.IGNORECASE)
_ESCAPED_PLAIN = re.compile("%(2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)", re.IGNORECASE)
"""The escapes of letters, digits and `-._~`, which mean the same without them."""


class Refusal(NamedTuple):
    status: int
    reason: str
    location: str | None = None


def received(request: Request, intake: Intake) -> Request | Refusal:
    """Return the request as the rules see it, or the answer that it gets instead."""
    odd = [name for name, _ in request.headers if "_" in name and intake.underscores != "Allow"]
    if odd and intake.underscores == "RejectRequest":
        return Refusal(400, f"the name of its header {odd[0]} has an underscore")
    path = request.path if intake.escaped_slashes == "KeepUnchanged" else _ESCAPED_SLASH.sub("/", request.path)
    target = _normalised(path, intake) + request.target.removeprefix(request.path)
    if path != request.path and intake.escaped_slashes != "UnescapeAndForward":
        is_redirected = intake.escaped_slashes == "UnescapeAndRedirect" and not request.is_grpc
        reason = "its path has an escaped slash"
        return Refusal(307, reason, target) if is_redirected else Refusal(400, reason)
    headers = tuple(header for header in request.headers if header[0] not in odd)
    return dataclasses.replace(request, target=target, headers=headers)


def _normalised(path: str, intake: Intake) -> str:
    segments = _ESCAPED_PLAIN.sub(lambda found: chr(int(found[1], 16)), path).replace("\\", "/").split("/")
    kept: list[str] = []
    for segment in segments[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    path = "/" + "/".join([*kept, ""] if segments[-1] in (".", "..") else kept)
    return re.sub("//+", "/", path) if intake.merges_slashes else path
