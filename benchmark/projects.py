"""The Pulumi projects that are timed. Each writer takes the weight of one route's first backend."""

import shutil
import sys
from pathlib import Path

import yaml

from bench.sandbox import CHECKOUT
from bordure import versions
from bordure.objects import Json

from . import fleet

STACK = "banc"

_STACK_FILE = f"Pulumi.{STACK}.yaml"


def start(folder: Path) -> None:
    folder.mkdir(parents=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, folder)
    (folder / ".venv").symlink_to(sys.prefix)


def write_banc(folder: Path, weight: int) -> None:
    shutil.copytree(CHECKOUT / "apps", folder / "apps", dirs_exist_ok=True)
    config = yaml.safe_load((CHECKOUT / _STACK_FILE).read_text())["config"]
    config["bordure:apps"]["podinfo"]["rules"][1]["to"][0]["weight"] = weight
    _configure(folder, config)


def write_fleet(folder: Path, weight: int, *, teams: int, with_apps: bool = True) -> None:
    """An app for each host. A team's apps share one Deployment and two Services, which its first app holds."""
    (folder / "apps").mkdir(exist_ok=True)
    declared: Json = {}
    apps: Json = {}
    for team in fleet.teams(teams):
        declared[team] = {"hosts": fleet.hosts(team), "listenerSet": True, "deployers": [{"group": team}]}
        parent = {"kind": "ListenerSet", "name": f"shared.{team}"}
        for number, host in enumerate(fleet.hosts(team)):
            support = [] if number else fleet.workload(team, "web")
            routes = fleet.routes(team, host, parent, "web", fleet.WEIGHT if apps else weight)
            fleet.dump(folder / f"apps/{host}.yaml", [*support, *routes])
            apps[f"{team}-{number}"] = {"team": team, "manifests": [f"apps/{host}.yaml"]}
    sections = {"cluster": {"context": "banc"}, "cilium": {"version": versions.CILIUM}, "teams": declared}
    sections |= {"apps": apps} if with_apps else {}
    _configure(folder, {f"bordure:{key}": value for key, value in sections.items()})


def _configure(folder: Path, config: Json) -> None:
    """Keeps the salt that Pulumi wrote into the file."""
    file = folder / _STACK_FILE
    kept = yaml.safe_load(file.read_text()) if file.exists() else {}
    file.write_text(yaml.safe_dump(kept | {"config": config}))
