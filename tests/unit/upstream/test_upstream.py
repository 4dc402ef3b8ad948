"""Downloads, from a loopback server that stands in for upstream."""

import hashlib
import http.server
import io
import os
import tarfile
import threading

import pytest

from bordure import upstream
from bordure.controllers.cilium import versions
from bordure.findings import CannotTell
from tests.data import shared

CRD = b"kind: CustomResourceDefinition\n"
SHA256 = {"gateways": hashlib.sha256(CRD).hexdigest()}
FILE = "gateway-api/v9.0.0/gateway.networking.k8s.io_gateways.yaml"


def packaged_chart():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in (("cilium/Chart.yaml", b"name: cilium"), ("cilium/noise", os.urandom(50_000))):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.send_header("Content-Length", str(server.announced or len(server.content)))
            self.end_headers()
            self.wfile.write(server.content)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.content, server.announced = 0, 200, CRD, None
        url = f"http://127.0.0.1:{server.server_port}/{{file}}"
        monkeypatch.setattr(upstream, "_CRD_URL", url)
        monkeypatch.setitem(upstream._CHART_URLS, "cilium", url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("BORDURE_MIRROR")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def cached():
    return [path for path in upstream.cache_folder().rglob("*") if path.is_file()]


def test_a_download_happens_once(server):
    for _ in range(2):
        assert upstream.gateway_api_files("v9.0.0", SHA256) == [upstream.cache_folder() / FILE]
    assert (server.requests, cached()[0].read_bytes()) == (1, CRD)


@pytest.mark.parametrize(
    ("fault", "says"),
    [({"content": b"tampered"}, "SHA-256"), ({"announced": 999}, "cannot download"), ({"status": 404}, "404")],
)
def test_a_bad_download_is_never_cached(server, fault, says):
    vars(server).update(fault)
    with pytest.raises(CannotTell, match=says):
        upstream.gateway_api_files("v9.0.0", SHA256)
    assert cached() == []


@pytest.mark.parametrize("kept", [-4, 30_000])
def test_a_chart_that_was_cut_short_is_never_cached(server, kept):
    whole = packaged_chart()
    server.content = whole[:kept]
    with pytest.raises(CannotTell, match="not a whole archive"):
        upstream.chart("cilium", "9.0.0")
    assert cached() == []
    server.content = whole
    assert upstream.chart("cilium", "9.0.0").read_bytes() == whole


def test_a_mirror_is_used_in_place_and_verified_too(server, tmp_path, monkeypatch):
    file = tmp_path / "second" / FILE
    file.parent.mkdir(parents=True)
    file.write_bytes(CRD)
    monkeypatch.setenv("BORDURE_MIRROR", os.pathsep.join([str(tmp_path / "first"), str(tmp_path / "second")]))
    assert (upstream.gateway_api_files("v9.0.0", SHA256), server.requests, cached()) == ([file], 0, [])
    file.write_bytes(b"tampered")
    with pytest.raises(CannotTell, match="not the file that upstream published"):
        upstream.gateway_api_files("v9.0.0", SHA256)


@pytest.mark.parametrize("version", versions.GATEWAY_API_SHA256)
def test_the_pins_cover_upstreams_whole_standard_channel(version, monkeypatch):
    monkeypatch.setenv("BORDURE_MIRROR", str(shared("upstream")))
    assert upstream.gateway_api_files(version) == sorted((shared("upstream") / "gateway-api" / version).iterdir())
