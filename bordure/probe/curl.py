"""The one adapter to the network: a batch of requests, sent by one run of curl, with no DNS and no proxy.

curl reads a folder (its config and the roots) and leaves its results there, so a pod can run it too.
"""

import contextlib
import dataclasses
import json
import re
import subprocess
import tempfile
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..findings import CannotTell, Code, Finding, error, warning
from ..kube.objects import Json
from ..kube.version import PATTERN, Version

ARGUMENTS = ("-q", "--silent", "--parallel", "--parallel-max", "16", "--config", "config")
REPORT = "report"

CANNOT_RESOLVE = 6
CANNOT_CONNECT = 7
TIMED_OUT = 28
HANDSHAKE_FAILED = 35
NOT_VERIFIED = 60
_STREAM_RESET = 92

_BATCH = 400
"""The most requests in one run of curl. A probe pod gets them in one variable, and logs every body."""
_CONNECT_SECONDS = 4
_LARGEST_BODY = 256 * 1024
_SHOWS_CERTIFICATES = Version(7, 88, 0)
_INSTALL = "Install curl 7.88 or later, with HTTP/2. Or set gate.from to cluster, which runs curl in a pod."

Runner = Callable[[Path], None]
"""A function that runs `curl ARGUMENTS > REPORT` in a folder."""


@dataclasses.dataclass(frozen=True)
class Transfer:
    url: str
    address: str
    """The address to connect to, whatever the URL's host is."""
    port: int
    method: str = "GET"
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    body: bytes | None = None
    roots: str | None = None
    """The certificates to trust, as PEM, or None for the system's."""
    verify: bool = True
    seconds: int = 10
    is_http1: bool = False

    @property
    def endpoint(self) -> str:
        return f"{bracketed(self.address)}:{self.port}"


@dataclasses.dataclass(frozen=True)
class Reply:
    exit_code: int
    error: str
    status: int
    """The HTTP status, or 0 if no answer came."""
    http_version: str
    headers: Mapping[str, str]
    """The answer's headers, by lower-case name."""
    body: bytes
    shook_hands: bool
    certificate: str | None
    """The server's certificate, as PEM. curl gives it from 7.88 on, and only if the handshake passed."""
    from_pod: bool = False
    is_connected: bool = False
    """True if a connection was made, even if no answer came."""


def bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def node_port_urls(addresses: Sequence[str], ports: Iterable[int]) -> list[str]:
    return [f"http://{bracketed(address)}:{port}" for port in ports for address in addresses]


def run_here(folder: Path) -> None:
    try:
        with (folder / REPORT).open("wb") as report:
            subprocess.run(["curl", *ARGUMENTS], cwd=folder, stdout=report, stderr=subprocess.DEVNULL, check=False)
    except FileNotFoundError as problem:
        raise CannotTell(error(Code.NO_CURL, "curl is not on PATH", _INSTALL)) from problem


def send(requests: Sequence[Transfer], run: Runner = run_here) -> list[Reply]:
    """Send the requests, and return one reply for each, in order."""
    replies: list[Reply] = []
    for start in range(0, len(requests), _BATCH):
        replies += _send_batch(requests[start : start + _BATCH], run)
    # A server that answers before it has read the body resets the stream, and curl 7.88 then drops the answer.
    early = [index for index, reply in enumerate(replies) if reply.exit_code == _STREAM_RESET and requests[index].body]
    if early:
        again = send([dataclasses.replace(requests[index], body=b"") for index in early], run)
        for index, reply in zip(early, again, strict=True):
            replies[index] = reply
    return replies


def _send_batch(requests: Sequence[Transfer], run: Runner) -> list[Reply]:
    with tempfile.TemporaryDirectory(prefix="bordure-") as scratch:
        folder = Path(scratch)
        roots = {pem: f"{index}.pem" for index, pem in enumerate({sent.roots: None for sent in requests}) if pem}
        for pem, name in roots.items():
            (folder / name).write_text(pem)
        for index, request in enumerate(requests):
            if request.body is not None:
                (folder / f"{index}.sent").write_bytes(request.body)
        transfers = ("".join(_options(index, request, roots)) for index, request in enumerate(requests))
        (folder / "config").write_text("next\n".join(transfers), encoding="utf-8")
        run(folder)
        lines = (folder / REPORT).read_text(encoding="utf-8", errors="replace").split("\n")
        reports = {}
        with contextlib.suppress(ValueError):  # curl 7.76 writes numbers that are not JSON.
            parts = (line.partition(" ") for line in lines if line)
            reports = {int(index): json.loads(text) for index, _, text in parts}
        if len(reports) != len(requests) or not all("exitcode" in report for report in reports.values()):
            raise CannotTell(error(Code.NO_CURL, "curl gave no report that can be read", _INSTALL))
        replies = [_reply(folder, index, reports[index], run is not run_here) for index in range(len(requests))]
        return _with_certificates(requests, replies)


def problems() -> Iterator[Finding]:
    """Yield what is wrong with this machine's curl, without sending anything."""
    try:
        send([Transfer("none://", "none", 1)])
    except CannotTell as failure:
        yield from failure.findings
        return
    said = subprocess.run(["curl", "-q", "--version"], capture_output=True, text=True, check=False).stdout.split()
    if "HTTP2" not in said:
        yield error(Code.NO_CURL, "curl was built without HTTP/2", _INSTALL)
    elif re.fullmatch(PATTERN, said[1]) and Version.parse(said[1]) < _SHOWS_CERTIFICATES:
        message = f"curl {said[1]} cannot show a certificate, so a gate cannot check one from Let's Encrypt's staging"
        yield warning(Code.NO_CURL, message, _INSTALL)


def _with_certificates(requests: Sequence[Transfer], replies: Sequence[Reply]) -> list[Reply]:
    """Copy each server's certificate to all its replies. curl shows it only for the one that opened a connection."""
    servers = [(urllib.parse.urlsplit(request.url)[:2], request.endpoint) for request in requests]
    shown = {server: reply.certificate for server, reply in zip(servers, replies, strict=True) if reply.certificate}
    return [
        dataclasses.replace(reply, certificate=shown.get(server)) if reply.status and not reply.certificate else reply
        for server, reply in zip(servers, replies, strict=True)
    ]


def _options(index: int, request: Transfer, roots: Mapping[str, str]) -> Iterator[str]:
    url, headers = request.url, dict(request.headers)
    if plain := re.fullmatch(r"http://([^/?]+)(.*)", url, re.DOTALL):
        # Once a host has sent HSTS, curl would turn a plain request for that name into HTTPS.
        url = f"http://plain.invalid{plain[2]}"
        headers |= {} if "host" in map(str.lower, headers) else {"Host": plain[1].removesuffix(":80")}
    settings = [
        ("url", url),
        ("connect-to", f"::{request.endpoint}"),
        ("noproxy", "*"),
        ("proto", "=http,https"),
        ("connect-timeout", str(_CONNECT_SECONDS)),
        ("max-time", str(request.seconds)),
        ("max-filesize", str(_LARGEST_BODY)),
        ("user-agent", "bordure"),
        ("dump-header", f"{index}.head"),
        ("output", f"{index}.body"),
        ("write-out", f"{index} %{{json}}\n"),
        *(("header", _header(name, value)) for name, value in headers.items()),
    ]
    if request.roots:
        # Left alone, curl would also trust its built-in folder of public roots.
        settings += [("cacert", roots[request.roots]), ("capath", ".")]
    if request.body is not None:
        settings.append(("data-binary", f"@{index}.sent"))
    if request.method != "HEAD":
        settings.append(("request", request.method))
    yield from (f'{name} = "{_escaped(value)}"\n' for name, value in settings)
    switches = {"globoff": True, "path-as-is": True, "head": request.method == "HEAD", "insecure": not request.verify}
    yield from (f"{name}\n" for name, is_on in (switches | {"http1.1": request.is_http1}).items() if is_on)


def _header(name: str, value: str) -> str:
    """Format a header for curl, which would read `@NAME` as a file, and `NAME:` as a header to leave out."""
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]+", name) or re.search(r"[\0\r\n]", value):
        message = f"no request can carry the header {name!r} with the value {value!r}"
        raise CannotTell(error(Code.BAD_VALUE, message, "Use a plain name, and a value of one line."))
    return f"{name}: {value}" if value else f"{name};"


def _escaped(text: str) -> str:
    return text.translate({ord("\\"): r"\\", ord('"'): r"\"", ord("\n"): r"\n", ord("\r"): r"\r", 0: None})


def _reply(folder: Path, index: int, report: Json, from_pod: bool) -> Reply:
    head, body = (folder / f"{index}.{part}" for part in ("head", "body"))
    lines = head.read_text(encoding="latin-1").split("\n") if head.exists() else []
    headers: dict[str, list[str]] = {}
    for name, _, value in (line.partition(":") for line in lines if ":" in line):
        headers.setdefault(name.lower(), []).append(value.strip())
    chain = re.search("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", report.get("certs") or "", re.DOTALL)
    return Reply(
        exit_code=report["exitcode"],
        error=report["errormsg"] or "",
        status=report["response_code"],
        http_version=str(report["http_version"]),
        headers={name: ", ".join(values) for name, values in headers.items()},
        body=body.read_bytes() if body.exists() else b"",
        shook_hands=report["time_appconnect"] > 0,
        certificate=chain[0] if chain else None,
        from_pod=from_pod,
        is_connected=bool(report.get("size_request") or report.get("time_connect")),
    )
