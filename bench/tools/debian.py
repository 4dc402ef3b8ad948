"""Programs from Debian's packages. They are unpacked and not installed, so no service starts on the machine."""

import subprocess
from pathlib import Path

from ..errors import BenchError
from . import cache

_PACKAGES = ("busybox", "containerd", "containernetworking-plugins", "runc")


def unpacked() -> Path:
    """Return the folder that holds the packages' files, as the root would."""
    return cache.part(cache.keyed("debian", _PACKAGES), _unpack)


def _unpack(target: Path) -> None:
    cache.say(f"unpacking from Debian: {', '.join(_PACKAGES)}")
    done = subprocess.run(["apt-get", "download", *_PACKAGES], cwd=target, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"cannot download Debian's packages; run `apt-get update` first:\n{done.stderr}")
    (target / "usr/bin").mkdir(parents=True)
    for archive in target.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, target], check=True)
        archive.unlink()
