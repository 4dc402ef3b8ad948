"""A real oauth2-proxy with one user, and a client that tries every way past it."""

import base64
import concurrent.futures
import contextlib
import hashlib
import json
import subprocess
import sys
import threading

from bench.addresses import NODE, NODES
from bench.projects import workload
from bordure.routing import gate_rule
from tests.manifests import make

USER, PASSWORD = "reader", "open-sesame"
LOGIN_PAGE = "https://login.banc.test/"
OWN_PATHS = ("/ping", "/ping?a", "/alive", "/robots.txt", "/oauth2/sign_in", "/oauth2/static/")
"""oauth2-proxy answers these with 200 to anyone. It is told of /alive, which bordure cannot know."""
_MOST_ROUNDS = 2000
_IDLER = """
import socket, ssl, sys
trust = ssl.create_default_context(cafile="ca.pem")
kept = trust.wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname=sys.argv[2])
print("connected", flush=True)
sys.stdin.read()
try:
    kept.sendall(f"GET /admin HTTP/1.1\\r\\nHost: {sys.argv[3]}\\r\\n\\r\\n".encode())
    print(kept.recv(12).decode())
except OSError:
    print("closed")
"""


def oauth2_proxy():
    deployment, service = workload("sso", "auth", port=4180)
    pod = deployment["spec"]["template"]["spec"]
    flags = {
        "http-address": ":4180",
        "upstream": "static://200",
        "htpasswd-file": "/users/htpasswd",
        "provider": "github",
        "login-url": LOGIN_PAGE,
        "client-id": "bench",
        "client-secret": "bench",
        "cookie-secret": "0123456789abcdef",
        "email-domain": "*",
        "skip-provider-button": "true",
        "set-xauthrequest": "true",
        "ready-path": "/alive",
    }
    pod["containers"][0] |= {
        "image": "quay.io/oauth2-proxy/oauth2-proxy:v7",
        "args": [f"--{name}={value}" for name, value in flags.items()],
        "volumeMounts": [{"name": "users", "mountPath": "/users"}],
        "readinessProbe": {"httpGet": {"path": "/ping", "port": 4180}},
    }
    pod["volumes"] = [{"name": "users", "configMap": {"name": "users"}}]
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    users = make("v1", "ConfigMap", "auth/users", data={"htpasswd": f"{USER}:{{SHA}}{digest}\n"})
    return [make("v1", "Namespace", "auth"), users, deployment, service]


def ways_around(project, host, other_host, listed):
    """Arguments for curl. The gate's own paths are secret, so they are read from the cluster."""
    url = f"https://{host}"
    yield [f"{url}/admin"]
    yield [f"{url}/admin", "-H", f"X-Forwarded-For: {listed}", "-H", f"X-Auth-Request-User: {USER}"]
    yield [f"{url}/admin", "-H", f"X-Forwarded-For: {listed},", "-H", f"X-Forwarded-For: {listed}"]
    yield [f"https://{other_host}/admin", "-H", f"Host: {host}"]
    yield [f"http://{host}/admin", "-H", "X-Forwarded-Proto: https"]
    odd = ("//admin", "/a/../admin", "/%61dmin", "/oauth2/../admin", "/../../ping", "/.bordure/login/ping")
    yield from ([url + path, "--path-as-is"] for path in (*odd, *OWN_PATHS))
    yield [f"{url}/alive", "-X", "DELETE"]
    routes = json.loads(project.kubectl("get", "httproutes", "-A", "-o", "json").stdout)["items"]
    ours = (route["spec"] for route in routes if host in route["spec"].get("hostnames", ()))
    for match in (match for spec in ours for rule in spec["rules"] for match in rule.get("matches", ())):
        headers = [f"-H{each['name']}: {each['value']}" for each in match.get("headers", ()) if each["type"] == "Exact"]
        if headers or match["path"]["type"] == "Exact":
            yield [url + match["path"]["value"], *headers]
    yield [url + gate_rule.http_path("0" * 12)]


def breaches(project, host, other_host, listed, backends):
    """The requests that one of these backends answered."""
    tried = [(way, address) for way in ways_around(project, host, other_host, listed) for address in NODES.values()]
    answers = ((way, project.curl(*way, address=address)) for way, address in tried)
    return [way for way, answer in answers if any(f'"message": "{name}"' in answer.body for name in backends)]


def never_breached(project, *arguments):
    return nothing_gets_in(lambda: breaches(project, *arguments))


@contextlib.contextmanager
def nothing_gets_in(search, pause=0):
    """The ways around are tried again and again during the block, and once after it."""
    has_ended = threading.Event()

    def keep_trying():
        found = []
        for _ in range(_MOST_ROUNDS):
            is_last = has_ended.wait(pause)
            found += search()
            if is_last:
                return found
        raise AssertionError("the block outlasted the search")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        trying = pool.submit(keep_trying)
        try:
            yield
        finally:
            has_ended.set()
    assert not trying.result(), f"these got in: {trying.result()}"


@contextlib.contextmanager
def no_older_connection_gets_in(project, host, other_host):
    """One that was opened before the block keeps the filters that Envoy had then. It asks after the block."""
    argv, pipe = (sys.executable, "-c", _IDLER, NODE, other_host, host), subprocess.PIPE
    with project.bench.popen(*argv, cwd=project.folder, stdin=pipe, stdout=pipe) as idler:
        assert idler.stdout.readline() == "connected\n"
        yield
        assert "200" not in idler.communicate("", 10)[0]
