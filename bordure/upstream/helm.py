"""Runs helm without the user's plugins, repositories, credentials or cluster."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

TIMEOUT = 120
LAZY_COLLECTOR = {"GOGC": "400"}
"""A Go program that soon exits runs faster if it collects its garbage less often."""


class Failed(Exception):
    """A chart or a remote base could not be fetched or rendered. The text says why."""


def run(arguments: Sequence[str], scratch: Path) -> bytes:
    """Return helm's output. Whatever it keeps goes into `scratch`."""
    homes = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "DOCKER_CONFIG")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
    own = dict.fromkeys(homes, str(scratch)) | {"KUBECONFIG": os.devnull}
    return output_of(["helm", *arguments], LAZY_COLLECTOR | inherited | own)


def output_of(argv: Sequence[str], env: Mapping[str, str]) -> bytes:
    """Run a program and return its output, or raise Failed with its own complaint."""
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"{argv[0]} took more than {TIMEOUT} s") from None
    except FileNotFoundError:
        raise Failed(f"{argv[0]} is not on PATH") from None
    except (OSError, ValueError) as problem:
        raise Failed(f"cannot run {argv[0]}: {problem}") from None
    if done.returncode:
        said = re.split(r"(?m)^(?:Error|fatal): ", done.stderr.decode(errors="replace"), maxsplit=1)[-1]
        raise Failed(" ".join(said.partition("\n\nUse --debug")[0].split())[:400] or f"{argv[0]} did not say why")
    return done.stdout
