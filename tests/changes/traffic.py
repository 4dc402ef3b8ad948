"""Steady requests to some hosts, from inside the bench: `python traffic.py ADDRESS CA-FILE HOST...`.

Each host has one client that keeps an HTTP/2 connection, and one that makes a new connection for each request.
Neither retries. It prints a line for each request, and stops when its input ends.
"""

import contextlib
import json
import ssl
import subprocess
import sys
import threading
import time

import httpx

_PAUSE_SECONDS = 0.05
_MOST_REQUESTS = 20_000
_PATIENCE_SECONDS = 30


class Traffic:
    def __init__(self, file):
        self._file = file

    @property
    def requests(self):
        """Each has `host`, `kept`, `status` (or the error), and the `pod` that answered."""
        return [json.loads(line) for line in self._file.read_text().split("\n")[:-1]]

    def flows(self, clients, count=10):
        """Waits until each client has made that many more requests."""
        start, deadline = len(self.requests), time.monotonic() + 120
        while True:
            made = [(each["host"], each["kept"]) for each in self.requests[start:]]
            if sum(made.count(client) >= count for client in set(made)) == clients:
                return
            assert time.monotonic() < deadline, f"the traffic has stopped: {self.requests[-4:]}"
            time.sleep(0.2)


@contextlib.contextmanager
def no_request_lost(project, *hosts):
    """Traffic flows from before the block until after it, and every request must get 200."""
    file = project.folder / "traffic.jsonl"
    argv = (sys.executable, "-P", __file__, project.bench.node_address, "ca.pem", *hosts)
    with file.open("w") as sink, project.bench.popen(*argv, cwd=project.folder, stdin=subprocess.PIPE, stdout=sink):
        traffic = Traffic(file)
        traffic.flows(2 * len(hosts))
        yield traffic
        traffic.flows(2 * len(hosts), count=30)
    lost = [each for each in traffic.requests if each["status"] != 200]
    print(f"lost {len(lost)} of {len(traffic.requests)} requests")
    assert not lost, f"lost {len(lost)} of {len(traffic.requests)}: {lost[:10]}"


def _send(address, roots, host, kept, stop):
    limits = httpx.Limits(max_keepalive_connections=int(kept), keepalive_expiry=None)
    trust = ssl.create_default_context(cafile=roots)
    with httpx.Client(verify=trust, http2=kept, limits=limits, timeout=_PATIENCE_SECONDS, trust_env=False) as client:
        for _ in range(_MOST_REQUESTS):
            try:
                reply = client.get(f"https://{address}/", headers={"Host": host}, extensions={"sni_hostname": host})
                seen = {"status": reply.status_code, "pod": reply.json()["hostname"] if reply.is_success else None}
            except httpx.HTTPError as problem:
                seen = {"status": repr(problem), "pod": None}
            sys.stdout.write(json.dumps({"host": host, "kept": kept, "at": time.time(), **seen}) + "\n")
            sys.stdout.flush()
            if stop.wait(_PAUSE_SECONDS):
                return


def _main(address, roots, *hosts):
    stop = threading.Event()
    for host in hosts:
        for kept in (True, False):
            threading.Thread(target=_send, args=(address, roots, host, kept, stop)).start()
    sys.stdin.read()
    stop.set()


if __name__ == "__main__":
    _main(*sys.argv[1:])
