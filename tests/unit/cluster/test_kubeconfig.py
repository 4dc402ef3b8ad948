"""The kubeconfig against servers on loopback."""

import base64
import contextlib
import datetime
import http.server
import ipaddress
import json
import select
import socket
import socketserver
import ssl
import sys
import threading

import pytest
import urllib3
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bordure.cluster.api import ApiClient
from bordure.findings import CannotTell
from bordure.kube import kinds
from bordure.kube.objects import make

NOWHERE = "http://127.0.0.1:1"


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, self.headers.get("authorization")))
        is_throttled = self.command != "GET" and self.server.throttles and self.server.throttles.pop()
        body = {"gitVersion": "v1.33.2+k3s1", "resources": [{"name": "namespaces", "kind": "Namespace"}]}
        self.send_response(429 if is_throttled else 200)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(server):
    server.seen, server.throttles, server.url = [], [], f"http://127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as running:
        yield running


def kubeconfig(url, name="a", user=None, **cluster):
    return yaml.safe_dump(
        {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": url, **cluster}}],
            "users": [{"name": name, "user": user or {}}],
        }
    )


def test_the_first_file_wins_and_paths_start_from_their_own_file(server, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/token").write_text("first")
    files = {
        "empty": "",
        "in/a": kubeconfig(server.url, user={"tokenFile": "token"}),
        "b": kubeconfig(server.url, "b", {"token": "second"}),
        "c": kubeconfig(NOWHERE),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", ":".join(str(tmp_path / name) for name in ("absent", *files)))
    assert [str(ApiClient(context).version()) for context in (None, "b")] == ["1.33.2"] * 2
    assert [token for _, _, token in server.seen] == ["Bearer first", "Bearer second"]


def test_a_token_file_is_read_again(server, tmp_path, monkeypatch):
    monkeypatch.setattr("bordure.cluster.kubeconfig._TOKEN_FILE_LIFE", datetime.timedelta(0))
    (token := tmp_path / "token").write_text("old")
    client = ApiClient(None, kubeconfig(server.url, user={"tokenFile": str(token)}))
    token.write_text("renewed")
    client.version()
    assert server.seen[-1][2] == "Bearer renewed"


@pytest.mark.parametrize("text", ["[]", "contexts: 1", "contexts: [1]", "{a: [", "current-context: gone", "a"])
def test_a_damaged_one_is_named(text):
    with pytest.raises(CannotTell, match="no-cluster"):
        ApiClient(None, text)


def test_loopback_goes_past_the_proxy_of_the_environment(server, monkeypatch):
    monkeypatch.setenv("http_proxy", NOWHERE)
    assert ApiClient(None, kubeconfig(server.url)).version()


def test_any_other_server_goes_through_it(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removeprefix("http://"))
    ApiClient(None, kubeconfig("http://cluster.invalid")).version()
    assert server.seen[0][1] == "http://cluster.invalid/version"


def test_proxy_url_holds_whatever_no_proxy_says(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    ApiClient(None, kubeconfig(NOWHERE, **{"proxy-url": server.url})).version()
    assert server.seen[0][1] == f"{NOWHERE}/version"


def test_a_socks_proxy_resolves_the_name(server):
    class Socks(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            self.server.seen.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(server.server_address) as onward:
                other = {self.connection: onward, onward: self.connection}
                while data := (ready := select.select(list(other), [], [], 10)[0][0]).recv(65536):
                    other[ready].sendall(data)

    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)) as proxy:
        text = kubeconfig("http://cluster.invalid", **{"proxy-url": proxy.url.replace("http", "socks5")})
        assert ApiClient(None, text).version()
    assert proxy.seen == [b"cluster.invalid"]


def plugin(folder, lifetime=None, ending="print(json.dumps(answer))"):
    """Gives the user. Each token is the number of runs so far."""
    script = f"""if True:
        import datetime, json, pathlib, sys
        runs = pathlib.Path({str(folder / "runs")!r})
        runs.write_text((runs.read_text() if runs.exists() else "") + "x")
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds={lifetime or 0})
        status = {{"token": str(len(runs.read_text())), "expirationTimestamp": f"{{end:%Y-%m-%dT%H:%M:%SZ}}"}}
        answer = {{"apiVersion": "v1", "kind": "ExecCredential", "status": status}}
        {ending}"""
    return {"exec": {"apiVersion": "v1", "command": sys.executable, "args": ["-I", "-c", script]}}


@pytest.mark.parametrize(("lifetime", "tokens"), [(120, "111"), (-1, "234")])
def test_a_plugin_runs_again_only_once_its_token_has_expired(server, tmp_path, lifetime, tokens):
    cluster = ApiClient(None, kubeconfig(server.url, user=plugin(tmp_path, lifetime)))
    for _ in tokens:
        cluster.version()
    assert [token for _, _, token in server.seen] == [f"Bearer {each}" for each in tokens]


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("sys.exit('the session has expired')", "session has expired"),
        ("print(json.dumps(answer | {'status': {}}))", "neither"),
    ],
)
def test_a_plugin_that_fails_is_named_and_nothing_is_sent(server, tmp_path, ending, said):
    with pytest.raises(CannotTell, match=f"exec plugin .*python.* failed: .*{said}"):
        ApiClient(None, kubeconfig(server.url, user=plugin(tmp_path, ending=ending))).version()
    assert server.seen == []


def test_a_plugin_that_is_missing_gives_its_own_hint():
    user = {"exec": {"apiVersion": "v1", "command": "no-such-plugin", "installHint": "Get it from the wiki."}}
    with pytest.raises(CannotTell, match="fix: Get it from the wiki"):
        ApiClient(None, kubeconfig(NOWHERE, user=user))


def test_a_write_that_is_throttled_is_sent_again(server):
    server.throttles += [True, True]
    ApiClient(None, kubeconfig(server.url)).apply(make(kinds.NAMESPACE, "a"))
    assert [method for method, _, _ in server.seen] == ["GET", *["PATCH"] * 3]


def issued(name, by=None):
    """A CA with no key usage, as old clusters have; or a server's certificate."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signer, issuer = (by[0], by[1].subject) if by else (key, subject)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    return key, builder.add_extension(address if by else x509.BasicConstraints(True, None), True).sign(
        signer, hashes.SHA256()
    )


def test_an_old_ca_is_trusted_with_the_strictness_of_python_3_13_and_no_other_is(tmp_path, monkeypatch):
    pem, (key, leaf) = serialization.Encoding.PEM, issued("server", authority := issued("old"))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(private + leaf.public_bytes(pem))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "server.pem")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setattr(
        urllib3.util.ssl_, "sys", type("sys", (), {"version_info": (3, 13), "implementation": sys.implementation})
    )

    def version(root):
        data = {"certificate-authority-data": base64.b64encode(root.public_bytes(pem)).decode()}
        return ApiClient(None, kubeconfig(url, **data)).version()

    with serving(server):
        url = server.url.replace("http", "https")
        with pytest.raises(urllib3.exceptions.HTTPError, match="CERTIFICATE_VERIFY_FAILED"):
            urllib3.PoolManager(ca_cert_data=authority[1].public_bytes(pem).decode()).request("GET", url)
        assert version(authority[1])
        with pytest.raises(CannotTell, match="CERTIFICATE_VERIFY_FAILED"):
            version(issued("other")[1])
