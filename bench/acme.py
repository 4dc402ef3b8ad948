"""Pebble, Let's Encrypt's test server. Unless BIND runs, its name server sends it to the node for every name."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import addresses, bind, pki
from .sandbox import Sandbox
from .tools import golang

REFUSED = "refused.test"
"""Pebble takes no order for a name beneath this."""

_DIRECTORY_PORT, _MANAGEMENT_PORT = 14000, 15000
# By default Pebble sleeps, refuses some nonces and skips some validations, all at random.
_PREDICTABLE = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0"}


@dataclass(frozen=True)
class Acme:
    directory_url: str
    tls_ca: str
    """The PEM that signs Pebble's own HTTPS, for an issuer's caBundle."""
    root: str
    """The PEM that issued certificates chain to."""
    log: Path

    def orders(self) -> int:
        """How many orders Pebble has taken since it started."""
        return self.log.read_text().count("Added order ")


def start(folder: Path, sandbox: Sandbox, environment: Mapping[str, str], number: int) -> Acme:
    """Start the Pebble of this number, unless it runs. Each has its own ports and roots."""
    name, folder = f"pebble-{number}" if number else "pebble", folder / str(number)
    directory, management = (f"{addresses.CLIENT}:{port + number}" for port in (_DIRECTORY_PORT, _MANAGEMENT_PORT))
    nameserver = f"-dnsserver={addresses.ACME_NAMESERVER}"
    if not (sandbox.runs("pebble-dns") or sandbox.runs(bind.NAME)):
        answers = [f"-defaultIPv4={addresses.NODE}", "-defaultIPv6=", "-management=127.0.0.1:8055"]
        no_challenges = ["-http01=", "-https01=", "-tlsalpn01=", "-doh="]
        dns = golang.build(golang.pebble("pebble-challtestsrv"))
        sandbox.start("pebble-dns", [dns, nameserver, *answers, *no_challenges], environment)
    if not sandbox.runs(name):
        argv = [
            golang.build(golang.pebble("pebble")),
            f"-config={_configure(folder, directory, management)}",
            nameserver,
        ]
        sandbox.start(name, list(map(str, argv)), {**environment, **_PREDICTABLE})
    authority, root = folder / "ca.crt", folder / "root.crt"
    fetch = sandbox.inside(["curl", "-sf", "--cacert", authority, "-o", root, f"https://{management}/roots/0"], folder)
    sandbox.wait_for(
        name, lambda: subprocess.run(fetch, env=environment, check=False).returncode == 0, needs=["pebble-dns"]
    )
    return Acme(f"https://{directory}/dir", authority.read_text(), root.read_text(), sandbox.logs / f"{name}.log")


def _configure(folder: Path, directory: str, management: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    authority = pki.issue("pebble-tls")
    authority.save(folder / "ca")
    certificate, key = pki.issue("pebble", by=authority, hosts=[addresses.CLIENT]).save(folder / "server")
    settings = {
        "listenAddress": directory,
        "managementListenAddress": management,
        "certificate": str(certificate),
        "privateKey": str(key),
        "httpPort": 80,
        "tlsPort": 443,
        "domainBlocklist": [REFUSED],
    }
    (config := folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
    return config
