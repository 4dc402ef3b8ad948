"""A stack with a Gateway of each controller, and a host on Envoy Gateway's for each kind of protection."""

import base64
import contextlib
import hashlib
import json
import subprocess
import sys
import time

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from bench import pki
from bench.projects import minimal_config, workload
from bench.tools import golang
from tests.manifests import make

from .. import login

CILIUM, ENVOY = "192.0.2.100", "192.0.2.101"
INSIDER = "192.0.2.77"
"""A second address of the client. The gate sends from the first, which is on no list."""
SHOP, LIMITED = "shop.banc.test", "limited.banc.test"
ISSUER, USER_HEADER = "https://id.banc.test", "x-auth-request-user"
ACCESS = {
    "basic.banc.test": {"basic": {"secret": "users"}},
    "token.banc.test": {"jwt": {"issuer": ISSUER, "audiences": ["shop"], "jwks": "keys.json"}},
    "cert.banc.test": {"clientCertificates": {"caBundle": "clients.pem"}},
    "office.banc.test": {"from": [f"{INSIDER}/32"]},
    "login.banc.test": {"auth": {"to": "auth/sso:4180", "headers": [USER_HEADER]}},
}
BASIC, TOKEN, CERT, OFFICE, LOGIN = ACCESS
SIGNED_IN = ("--user", f"{login.USER}:{login.PASSWORD}")
AS_USER = {"authorization": f"Basic {base64.b64encode(SIGNED_IN[1].encode()).decode()}"}
PAGE = "Back at noon, 100% sure: %DOWNSTREAM_REMOTE_ADDRESS%"
RELEASE = {"version": golang.wanted_envoy_gateway(), "values": {"deployment": {"replicas": 1}}}

_SIGNER = rsa.generate_private_key(65537, 2048)
_IDLER = """
import socket, ssl, sys
trust = ssl.create_default_context(cafile="ca.pem")
kept = trust.wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname=sys.argv[2])
print("connected", flush=True)
sys.stdin.read()
forged = "x-bordure-user: a\\r\\nx-envoy-upstream-service-time: 1\\r\\n"
kept.sendall(f"GET / HTTP/1.1\\r\\nHost: {sys.argv[2]}\\r\\n{forged}\\r\\n".encode())
print(kept.recv(12).decode().partition(" ")[2])
"""


def _encoded(content):
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def bearer(audience="shop", signer=_SIGNER):
    claims = {"iss": ISSUER, "aud": audience, "exp": int(time.time()) + 3600}
    signed = ".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    signature = signer.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    return "-H", f"Authorization: Bearer {signed}.{_encoded(signature)}"


def write_files(project):
    modulus = _encoded(_SIGNER.public_key().public_numbers().n.to_bytes(256, "big"))
    (project.folder / "keys.json").write_text(json.dumps({"keys": [{"kty": "RSA", "e": "AQAB", "n": modulus}]}))
    root = pki.issue("clients")
    (project.folder / "clients.pem").write_bytes(root.certificate)
    for name, identity in (("known", pki.issue("known", by=root)), ("stranger", pki.issue("stranger"))):
        (project.folder / f"{name}.pem").write_bytes(identity.certificate + identity.key)
    digest = base64.b64encode(hashlib.sha1(login.PASSWORD.encode()).digest()).decode()
    users = make("v1", "Secret", "users", stringData={".htpasswd": f"{login.USER}:{{SHA}}{digest}\n"})
    project.write("private.yaml", [users, *workload("private")])
    project.write("web.yaml", workload("web"))


def stack(shop_on=("shared",), access=ACCESS, to="private:8080", team=(), edge=(), **apps):
    hosts = [{"name": SHOP, "gateways": list(shop_on)}, LIMITED]
    hosts += ({"name": host, **({"access": access[host]} if host in access else {})} for host in ACCESS)
    rules = [{"to": "web:8080"}, {"path": "/closed", "respond": {"status": 503, "body": PAGE}}]
    limits = {"rateLimit": {"requests": 10, "per": "hour", "by": "all"}, "maxBodySize": "1Ki", "sticky": True}
    declared = {
        "web": {"hosts": [SHOP], "to": "web:8080", "manifests": ["web.yaml"]},
        "private": {"hosts": list(ACCESS), "to": to, "manifests": ["private.yaml"]},
        "limited": {"hosts": [LIMITED], "rules": rules, **limits},
    }
    return minimal_config(
        cilium={"version": "1.20.5", "install": False},
        envoyGateway=RELEASE,
        exposition={"lbIpam": {"blocks": [f"{CILIUM}-{ENVOY}"]}},
        gateways={
            "shared": {"address": CILIUM},
            "edge": {"controller": "envoyGateway", "address": ENVOY, **dict(edge)},
        },
        shares=[{"service": "auth/sso", "with": ["shop"]}],
        teams={"shop": {"gateways": ["edge"], "hosts": hosts, "deployers": [{"group": "shop"}], **dict(team)}},
        apps={name: {"team": "shop", **app} for name, app in (declared | apps).items()},
        gate={"timeout": 120},
    )


def ask(project, host, *argv, path="/"):
    return project.curl(f"https://{host}{path}", *argv, address=ENVOY)


def breaches(project, hosts=ACCESS):
    """The anonymous requests that a backend answered, of one to each host that forges all it can."""
    forged = (f"X-Forwarded-For: {INSIDER}", "x-bordure-user: a", "x-envoy-upstream-service-time: 1")
    options = [
        "--silent",
        "--insecure",
        "--max-time",
        "2",
        "--connect-to",
        f"::{ENVOY}:",
        *(f"-H{it}" for it in forged),
    ]
    urls = (f"https://{host}{path}" for host in hosts for path in ("/", "//oauth2/../admin"))
    answers = project.run("curl", *options, "--path-as-is", *urls, check=False).stdout
    return [line for line in answers.splitlines() if '"message"' in line]


def never_breached(project, hosts=ACCESS):
    return login.nothing_gets_in(lambda: breaches(project, hosts), pause=0.3)


@contextlib.contextmanager
def older_connection(project, host):
    """Gives a list that, after the block, holds the status which a connection from before it then gets."""
    argv, pipe, status = (sys.executable, "-c", _IDLER, ENVOY, host), subprocess.PIPE, []
    with project.bench.popen(*argv, cwd=project.folder, stdin=pipe, stdout=pipe) as idler:
        assert idler.stdout.readline() == "connected\n"
        yield status
        status.append(idler.communicate("", 10)[0].strip())


def deploy(project, config):
    project.configure(config)
    return project.up()
