"""BIND, from Debian's package bind9, with one empty zone that takes signed updates and transfers."""

import base64
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from . import addresses
from .errors import BenchError
from .sandbox import Sandbox

NAME = "bind"
ZONE = "banc.test"
KEY = "bench"

_SETTINGS = """\
{key}
controls {{ }};
options {{
  directory "{folder}";
  listen-on port {port} {{ {address}; }};
  listen-on-v6 {{ none; }};
  pid-file none;
  session-keyfile none;
  recursion no;
  dnssec-validation no;
  notify no;
}};
zone "{zone}" {{
  type primary;
  file "zone";
  allow-update {{ key {name}; }};
  allow-transfer {{ key {name}; }};
}};
"""
_ZONE_FILE = "@ 5 IN SOA ns.invalid. nobody.invalid. 1 60 60 60 5\n@ 5 IN NS ns.invalid.\n"


def key_file(secret: str) -> str:
    return f'key "{KEY}" {{ algorithm hmac-sha256; secret "{secret}"; }};\n'


def start(folder: Path, sandbox: Sandbox, environment: Mapping[str, str]) -> str:
    """Start it in the place of Pebble's own name server, unless it runs. Return the secret of its key."""
    if not sandbox.runs(NAME):
        if not (named := shutil.which("named") or shutil.which("/usr/sbin/named")):
            raise BenchError("BIND is not installed: install Debian's bind9 and bind9-dnsutils")
        folder.mkdir(parents=True, exist_ok=True)
        secret, (address, port) = (
            base64.b64encode(secrets.token_bytes(32)).decode(),
            addresses.ACME_NAMESERVER.split(":"),
        )
        settings = _SETTINGS.format(
            key=key_file(secret), folder=folder, address=address, port=port, zone=ZONE, name=KEY
        )
        for name, text in {"secret": secret, "zone": _ZONE_FILE, "named.conf": settings}.items():
            (folder / name).write_text(text)
        sandbox.stop("pebble-dns")
        sandbox.start(NAME, [named, "-g", "-n", "1", "-c", folder / "named.conf"], environment)
        sandbox.wait_for(NAME, lambda: " running\n" in (sandbox.logs / f"{NAME}.log").read_text())
    return (folder / "secret").read_text()
