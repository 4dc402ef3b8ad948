"""The provider's kubeconfig, as the real kubectl uses it against servers on loopback."""

import contextlib
import http.server
import json
import os
import ssl
import subprocess
import threading

import pytest
import yaml

from bench import pki
from bench.tools import conda
from bordure.deploy import pinning

AUTHORITY = pki.issue("authority")
CLIENT = pki.issue("ada", by=AUTHORITY)
PLUGIN = """#!/bin/sh
printf '{"apiVersion": "client.authentication.k8s.io/%s", "kind": "ExecCredential", "status": {"token": "%s"}}' \\
  "$1" "$PROFILE+$2+$#"
"""


class Handler(http.server.BaseHTTPRequestHandler):
    """Enough for `kubectl get namespace kube-system`. Any other path tells who asks."""

    def do_GET(self):
        subject = (self.connection.getpeercert() or {}).get("subject")
        asker = subject[-1][0][1] if subject else self.headers.get("authorization")
        namespaces = {"name": "namespaces", "kind": "Namespace", "singularName": "namespace", "verbs": ["get"]}
        answers = {
            "/api": {"versions": ["v1"]},
            "/apis": {"groups": []},
            "/api/v1": {"groupVersion": "v1", "resources": [namespaces]},
            "/api/v1/namespaces/kube-system": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": "first"}},
        }
        body = answers.get(self.path.partition("?")[0], {"asker": asker, "as": self.headers.get("impersonate-user")})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    AUTHORITY.save(folder / "ca")
    pki.issue("server", by=AUTHORITY, hosts=["127.0.0.1"]).save(folder / "server")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
    tls.load_cert_chain(folder / "server.crt", folder / "server.key")
    tls.verify_mode, tls.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_DEFAULT
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with contextlib.ExitStack() as stack:
            stack.callback(server.shutdown)
            yield f"https://127.0.0.1:{server.server_port}"


@pytest.fixture
def configure(url, tmp_path, monkeypatch):
    """Writes the machine's kubeconfig, beside files that it names by relative paths."""
    folder = tmp_path / "my configs"
    folder.mkdir()
    AUTHORITY.save(folder / "ca")
    CLIENT.save(folder / "ada")
    (folder / "token").write_text("from-a-file\n")
    (folder / "plugin").write_text(PLUGIN)
    (folder / "plugin").chmod(0o700)
    monkeypatch.setenv("PATH", str(conda.programs()), prepend=os.pathsep)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{folder / 'config'}")
    monkeypatch.setenv("HOME", str(tmp_path))

    def write(user, server=url):
        config = {
            "contexts": [{"name": "it's $(mine)", "context": {"cluster": "a", "user": "a", "namespace": "shop"}}],
            "clusters": [{"name": "a", "cluster": {"server": server, "certificate-authority": "ca.crt"}}],
            "users": [{"name": "a", "user": user}],
        }
        (folder / "config").write_text(yaml.safe_dump(config))
        return pinning.read_target("it's $(mine)")

    return write


def ask(kubeconfig, folder):
    (folder / "pinned").write_text(kubeconfig)
    command = ["kubectl", f"--kubeconfig={folder / 'pinned'}", "get", "--raw=/who"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def plugin(version):
    return {
        "apiVersion": f"client.authentication.k8s.io/{version}",
        "command": "./plugin",
        "args": [version, "it's $HOME", ""],
        "env": [{"name": "PROFILE", "value": "a b"}],
        "interactiveMode": "Never",
    }


USERS = {
    "token": ({"token": "written-down"}, "Bearer written-down"),
    "token file": ({"tokenFile": "token"}, "Bearer from-a-file"),
    "certificate": ({"client-certificate": "ada.crt", "client-key": "ada.key"}, "ada"),
    "plugin": ({"exec": plugin("v1")}, "Bearer a b+it's $HOME+3"),
    "beta plugin": ({"exec": plugin("v1beta1")}, "Bearer a b+it's $HOME+3"),
}


@pytest.mark.parametrize(("user", "asker"), USERS.values(), ids=USERS)
def test_it_holds_no_credentials_and_takes_those_of_the_machine_that_uses_it(configure, tmp_path, user, asker):
    pinned = configure({"token": "another-machines"}).kubeconfig("first")
    assert configure(user).kubeconfig("first") == pinned
    answer = ask(pinned, tmp_path)
    assert (answer.stderr, json.loads(answer.stdout)["asker"]) == ("", asker)


def test_the_namespace_and_the_impersonation_stay(configure, tmp_path):
    pinned = configure({"token": "a", "as": "grace"}).kubeconfig(None)
    assert json.loads(pinned)["contexts"][0]["context"]["namespace"] == "shop"
    assert json.loads(ask(pinned, tmp_path).stdout)["as"] == "grace"


def test_another_cluster_at_the_same_address_is_refused(configure, tmp_path):
    answer = ask(configure({"token": "a"}).kubeconfig("second"), tmp_path)
    assert (answer.returncode, answer.stdout) == (1, "")
    assert "error[wrong-cluster]: it's $(mine) leads to the cluster first, and this stack last ran on second" in (
        answer.stderr
    )


def test_the_credentials_for_another_address_are_not_sent(configure, url, tmp_path):
    pinned = configure({"token": "a"}).kubeconfig(None)
    configure({"token": "for-the-other"}, server=f"{url}/other")
    answer = ask(pinned, tmp_path)
    assert (answer.returncode, answer.stdout) == (1, "")
    assert f"leads to {url}/other, and this stack last ran on {url}." in answer.stderr


def test_without_the_context_nothing_is_sent_and_that_is_said_once(configure, tmp_path, monkeypatch):
    (tmp_path / "pinned").write_text(configure({"token": "a"}).kubeconfig("first"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    command = ["kubectl", f"--kubeconfig={tmp_path / 'pinned'}", "get", "namespace", "kube-system"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (answer.returncode, answer.stderr.count("cannot read the context it's $(mine)")) == (1, 1)
    assert "invalid header field value" in answer.stderr


def test_what_no_plugin_can_stand_in_for_is_not_pinned(configure, url):
    assert configure({"username": "ada", "password": "secret"}) is None
    assert configure({"token": "a"}, server=url.replace("https", "http")) is None
    assert pinning.read_target("absent") is None
