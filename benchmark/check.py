"""What it costs to know that a change will work, before anything is applied."""

import json
from pathlib import Path

from bench import Bench, mirror
from bench.sandbox import CHECKOUT
from bordure.controllers.cilium import versions
from bordure.kube.version import Version

from . import fleet, one_host
from .timing import Result, in_turns, timed

_ROUTES = 2000
_MEGABYTES = 300


def measure(folder: Path, runs: int) -> list[Result]:
    bench = Bench(folder / "bench")
    bench.up()
    try:
        return [
            *_many_routes(bench, folder, runs),
            *_small_stack(bench, folder, runs),
            *one_host.measure(bench, folder, runs),
        ]
    finally:
        bench.down()


def _many_routes(bench: Bench, folder: Path, runs: int) -> list[Result]:
    files, tenfold = folder / "routes", folder / "tenfold"
    _prepare_cluster(bench, fleet.write(files, _ROUTES))
    fleet.write(tenfold, _ROUTES * 10)
    sides = {
        "check": timed(bench, "bordure", "check", "-f", files),
        "kubectl": timed(bench, "kubectl", "apply", "--server-side", "--dry-run=server", "-f", files),
        "tenfold": timed(bench, "bordure", "check", "-f", tenfold),
    }
    check, kubectl, larger = in_turns(sides, runs).values()
    work = f"`check` on {_ROUTES:,} routes"
    return [
        Result(f"{work}, against a server-side dry run", check.seconds, kubectl.seconds, 0.2),
        Result(f"{work}, peak memory", check.megabytes, _MEGABYTES, 1, "MB"),
        Result(f"`check` on {_ROUTES * 10:,} routes, against {_ROUTES:,}", larger.seconds, check.seconds, 12),
    ]


def _prepare_cluster(bench: Bench, namespaces: list[str]) -> None:
    version = versions.minor(Version.parse(versions.CILIUM)).gateway_api
    crds = next(path for root in mirror() if (path := root / "gateway-api" / version).is_dir())
    bench.run("kubectl", "apply", "--server-side", "-f", crds)
    bench.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    items = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    bench.run("kubectl", "apply", "--server-side", "-f", "-", input=listing)


def _small_stack(bench: Bench, folder: Path, runs: int) -> list[Result]:
    empty = folder / "empty"
    empty.mkdir()
    (empty / "Pulumi.yaml").write_text("name: empty\nruntime: python\n")
    (empty / "__main__.py").write_text("import pulumi\n")
    bench.run("pulumi", "stack", "init", "empty", cwd=empty)
    stack = ("--stack", "banc")
    sides = {
        "check": timed(bench, "bordure", "check", *stack, cwd=CHECKOUT),
        "explain": timed(bench, "bordure", "explain", "https://podinfo.banc.test/", *stack, cwd=CHECKOUT),
        "preview": timed(bench, "pulumi", "preview", "--non-interactive", cwd=empty),
    }
    costs = in_turns(sides, runs)
    preview = costs.pop("preview").seconds
    return [
        Result(f"`{command}` on banc, against an empty `pulumi preview`", cost.seconds, preview, 0.5)
        for command, cost in costs.items()
    ]
