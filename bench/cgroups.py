"""The cgroups of a real node, one in each of the machine's hierarchies. They hold all of the node's processes."""

import errno
import os
import time
import uuid
from pathlib import Path

from .errors import BenchError

# A cgroup competes for the processors as one process does, and a node runs dozens.
_SHARE = {"cpu.shares": "4096", "cpu.weight": "400"}


def create(record: Path) -> list[Path]:
    """Make new cgroups. `record` lists them, so that any process can remove them."""
    name = f"bordure-bench-{uuid.uuid4().hex[:8]}"
    cgroups = [parent / name for parent in _parents()]
    record.write_text("".join(f"{cgroup}\n" for cgroup in cgroups))
    for cgroup in cgroups:
        cgroup.mkdir()
        settings = {file: value for file, value in _SHARE.items() if (cgroup / file).exists()}
        if (cgroup / "cpuset.cpu_exclusive").exists():  # A new cpuset of version 1 has no processor and no memory.
            settings |= {file: (cgroup.parent / file).read_text() for file in ("cpuset.cpus", "cpuset.mems")}
            settings["cgroup.clone_children"] = "1"
        for file, value in settings.items():
            (cgroup / file).write_text(value)
    return cgroups


def listed(record: Path) -> list[Path]:
    """Return the cgroups of a record. That of version 2, to which the agent attaches its programs, comes first."""
    return [Path(line) for line in record.read_text().splitlines()]


def remove(record: Path) -> None:
    """End the cgroups' processes, in whichever namespace they are, and remove the cgroups with all below them."""
    cgroups = listed(record)
    while remaining := [cgroup for cgroup in cgroups if cgroup.exists()]:
        if cgroups[0].exists():
            (cgroups[0] / "cgroup.kill").write_text("1")
        try:
            for cgroup in remaining:
                for folder, _, _ in os.walk(cgroup, topdown=False):
                    Path(folder).rmdir()
        except OSError as problem:
            if problem.errno not in (errno.EBUSY, errno.ENOENT):
                raise
            time.sleep(0.02)
    record.unlink(missing_ok=True)


def _parents() -> list[Path]:
    """Return the caller's own cgroup in each hierarchy."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    unified = next((Path(place) for _, place, kind, *_ in mounts if kind == "cgroup2"), None)
    if unified is None:
        raise BenchError("Cilium's agent needs cgroup v2, which is not mounted on this machine")
    older = {Path(place): options.split(",") for _, place, kind, options, *_ in mounts if kind == "cgroup"}
    if not older:  # The caller's own cgroup holds processes, and so cannot hand its controllers down.
        return [unified]
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parents = [unified / own.pop("").lstrip("/")]
    for controllers, path in own.items():
        parents += [root / path.lstrip("/") for root, options in older.items() if controllers.split(",")[0] in options]
    return parents
