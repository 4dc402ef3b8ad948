"""The stacks that are timed. Each writer takes the weight of one route's first backend."""

from pathlib import Path

from bench.projects import banc_config, minimal_config, workload, write_stack
from bordure.kube.objects import Json

from . import fleet

STACK = "banc"
TEAM_FILES = "teams"


def write_banc(folder: Path, weight: int, *, new_backend: bool = False) -> None:
    config = banc_config()
    config["apps"]["podinfo"]["rules"][1]["to"][0]["weight"] = weight
    if new_backend:
        fleet.dump(folder / "next.yaml", workload("next"))
        config["apps"]["podinfo"]["manifests"].append("next.yaml")
        config["apps"]["podinfo"]["rules"][1]["to"] = "next:8080"
    write_stack(folder, config)


def write_fleet(folder: Path, weight: int, *, teams: int, hosts: int = 10, with_apps: bool = True) -> None:
    """An app for each host. A team's apps share one Deployment and two Services, which its first app holds."""
    (folder / TEAM_FILES).mkdir(exist_ok=True)
    declared: Json = {}
    apps: Json = {}
    for team in fleet.teams(teams):
        declared[team] = {"hosts": fleet.hosts(team)[:hosts], "listenerSet": True, "deployers": [{"group": team}]}
        parent = {"kind": "ListenerSet", "name": f"shared.{team}"}
        for number, host in enumerate(declared[team]["hosts"]):
            file = f"{TEAM_FILES}/{host}.yaml"
            routes = fleet.routes(team, host, parent, "web", fleet.WEIGHT if apps else weight)
            fleet.dump(folder / file, [*([] if number else _backends(team)), *routes])
            apps[f"{team}-{number}"] = {"team": team, "manifests": [file]}
    write_stack(folder, minimal_config(teams=declared, **({"apps": apps} if with_apps else {})))


def _backends(team: str) -> list[Json]:
    deployment, service = workload("web", team)
    return [deployment, service, service | {"metadata": {"name": "web-canary", "namespace": team}}]
