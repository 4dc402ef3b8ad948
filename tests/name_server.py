"""The bench's BIND and the real ExternalDNS, as tests use them."""

import contextlib
import re

from bench import addresses, bind
from bench.tools import golang

from .data import CHECKOUT

HOW_TO = (CHECKOUT / "docs/how-to/dns.md").read_text()
_HOST, _PORT = addresses.ACME_NAMESERVER.split(":")


def _signature(project):
    return f"hmac-sha256:{bind.KEY}:{project.bench.start_dns()}"


def update(project, *lines):
    script = "\n".join([f"server {_HOST} {_PORT}", *lines, "send", ""])
    project.run("nsupdate", "-y", _signature(project), input=script)


def in_zone(project):
    """The name, type and value of each record that leads somewhere."""
    text = project.run(
        "dig", f"@{_HOST}", "-p", _PORT, "-y", _signature(project), "+noall", "+answer", "AXFR", bind.ZONE
    )
    rows = (line.split() for line in text.stdout.splitlines())
    return {(name[:-1], kind, value) for name, _, _, kind, value, *_ in rows if kind in ("A", "AAAA", "CNAME")}


def in_outputs(project):
    records = project.outputs()["dnsRecords"]
    return {(record["name"], record["type"], value) for record in records for value in record["values"]}


@contextlib.contextmanager
def external_dns(project):
    """Runs it with the flags that the manual gives."""
    (flags,) = re.findall(r"^--source=.*", HOW_TO, re.MULTILINE)
    server = {
        "host": _HOST,
        "port": _PORT,
        "zone": bind.ZONE,
        "tsig-keyname": bind.KEY,
        "tsig-secret-alg": "hmac-sha256",
    }
    server["tsig-secret"] = project.bench.start_dns()
    argv = [golang.build(golang.external_dns()), *flags.split(), f"--kubeconfig={project.bench.kubeconfig}"]
    argv += [
        "--provider=rfc2136",
        "--rfc2136-tsig-axfr",
        *(f"--rfc2136-{key}={value}" for key, value in server.items()),
    ]
    argv += ["--interval=2s", "--txt-wildcard-replacement=any", "--metrics-address=127.0.0.1:7979"]
    with (project.bench.logs / "external-dns.log").open("w") as log, project.bench.popen(*argv, stderr=log) as process:
        try:
            yield
        finally:
            process.kill()
