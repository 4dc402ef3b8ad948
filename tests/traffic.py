"""Steady requests to some hosts, from inside the bench: `python traffic.py CA-FILE PAUSE ADDRESS,... HOST[/PATH]...`.

At each address, each host has one client that keeps an HTTP/2 connection, and one that makes a new connection for each
request. Neither retries. It prints a line for each request, and stops when its input ends.
"""

import collections
import contextlib
import itertools
import json
import ssl
import subprocess
import sys
import threading
import time

import h2.connection
import httpx

_MOST_REQUESTS = 200_000
_PATIENCE_SECONDS = 30


class Traffic:
    def __init__(self, file, clients):
        self._file, self._clients = file, clients

    @property
    def requests(self):
        """Each has `address`, `host`, `kept`, `at`, `status` (or the error), and the `pod` that answered."""
        return [json.loads(line) for line in self._file.read_text().split("\n")[:-1]]

    @property
    def lost(self):
        return [each for each in self.requests if each["status"] != 200]

    def backends(self, host):
        """The Deployments that answer it from now on."""
        return {each["pod"].rsplit("-", 2)[0] for each in self.flows() if each["host"] == host}

    def messages(self):
        """What the pods that answer from now on were told to say."""
        return {each.get("message") for each in self.flows()}

    def flows(self, count=5):
        """Waits until each client has made that many more requests, and gives those."""
        start, deadline = len(self.requests), time.monotonic() + 120
        while True:
            new = self.requests[start:]
            made = collections.Counter((each["address"], each["host"], each["kept"]) for each in new)
            if len(made) == self._clients and min(made.values()) >= count:
                return new
            assert time.monotonic() < deadline, f"the traffic has stopped: {self.requests[-4:]}"
            time.sleep(0.2)


@contextlib.contextmanager
def steady_traffic(project, addresses, *hosts, pause=0.1):
    """It flows from before the block until after it."""
    file = project.folder / "traffic.jsonl"
    argv = (sys.executable, "-P", __file__, "ca.pem", str(pause), ",".join(addresses), *hosts)
    with file.open("w") as sink, project.bench.popen(*argv, cwd=project.folder, stdin=subprocess.PIPE, stdout=sink):
        traffic = Traffic(file, 2 * len(addresses) * len(hosts))
        traffic.flows()
        yield traffic
        traffic.flows(15)
    print(f"lost {len(traffic.lost)} of {len(traffic.requests)} requests")


@contextlib.contextmanager
def no_request_lost(project, addresses, *hosts, **options):
    with steady_traffic(project, addresses, *hosts, **options) as traffic:
        yield traffic
    assert not traffic.lost, f"lost {len(traffic.lost)} of {len(traffic.requests)}: {traffic.lost[:10]}"


def _send(address, roots, host, kept, pause, stop):
    name, _, path = host.partition("/")
    limits = httpx.Limits(max_keepalive_connections=int(kept), keepalive_expiry=None)
    trust = ssl.create_default_context(cafile=roots)
    with httpx.Client(verify=trust, http2=kept, limits=limits, timeout=_PATIENCE_SECONDS, trust_env=False) as client:
        for _ in range(_MOST_REQUESTS):
            try:
                reply = client.get(
                    f"https://{address}/{path}", headers={"Host": name}, extensions={"sni_hostname": name}
                )
                echo = reply.json() if reply.is_success else {}
                seen = {"status": reply.status_code, "pod": echo.get("hostname"), "message": echo.get("message")}
            except httpx.HTTPError as problem:
                seen = {"status": repr(problem), "pod": None}
            sys.stdout.write(
                json.dumps({"address": address, "host": host, "kept": kept, "at": time.time(), **seen}) + "\n"
            )
            sys.stdout.flush()
            if stop.wait(pause):
                return


def _main(roots, pause, addresses, *hosts):
    # A GOAWAY lets the open requests end, and h2 would throw their answers away.
    is_open, inputs = h2.connection.ConnectionState.CLIENT_OPEN, h2.connection.ConnectionInputs
    h2.connection.H2ConnectionStateMachine._transitions[is_open, inputs.RECV_GOAWAY] = None, is_open
    stop = threading.Event()
    for address, host, kept in itertools.product(addresses.split(","), hosts, (True, False)):
        threading.Thread(target=_send, args=(address, roots, host, kept, float(pause), stop)).start()
    sys.stdin.read()
    stop.set()


if __name__ == "__main__":
    _main(*sys.argv[1:])
