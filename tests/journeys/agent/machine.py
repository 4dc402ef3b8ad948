"""The machine outside a bench, which the kubelet and Cilium would change if they could."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from bench import cgroups
from tests.project import eventually, running_bench

_PLACES = ("/run/cilium", "/run/containerd", "/etc/cni", "/etc/sysctl.d", "/var/lib/kubelet", "/sys/fs/bpf")
_COUNTERS = ("ns_last_pid",)
"""Sysctls that can be written, and that change by themselves."""


@contextlib.contextmanager
def real_nodes(folder):
    """Gives a bench of real nodes. It must change nothing on the machine, and leave nothing."""
    before = _settings()
    with running_bench(folder, "real") as bench:
        yield bench
        own = [cgroups.listed(record) for record in folder.glob("state/processes/*.cgroup")]
        members = [file for unified, *_ in own for file in unified.rglob("cgroup.procs")]
        processes = [pid for file in members for pid in file.read_text().split()]
        programs = {program["id"] for unified, *_ in own for program in _bpftool("cgroup", "show", unified)}
        assert processes
        assert _settings() == before
    assert _settings() == before
    assert not any(cgroup.exists() for node in own for cgroup in node)
    assert not any(Path("/proc", pid, "cwd").exists() for pid in processes)
    eventually(lambda: programs.isdisjoint(program["id"] for program in _bpftool("prog")))


def _settings():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    cgroup_root = next(place for _, place, filesystem, *_ in mounts if filesystem == "cgroup2")
    return {
        **_sysctls(),
        "files": [str(path) for place in map(Path, _PLACES) if place.exists() for path in [place, *place.rglob("*")]],
        "mounts": mounts,
        "network": [_said("ip", "-brief", part) for part in ("address", "route", "rule")],
        "firewall": [_said("iptables", "--table", table, "--list-rules") for table in ("filter", "mangle", "nat")],
        "root cgroup": _bpftool("cgroup", "show", cgroup_root),
    }


def _sysctls():
    values = {}
    for folder, _, names in os.walk("/proc/sys"):
        for path in (Path(folder, name) for name in names if name not in _COUNTERS):
            with contextlib.suppress(OSError):  # Some can only be written.
                if path.stat().st_mode & 0o644 == 0o644:
                    values[str(path)] = path.read_text()
    return values


def _said(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def _bpftool(*argv):
    return json.loads(_said("bpftool", "--json", *argv).strip() or "[]")
