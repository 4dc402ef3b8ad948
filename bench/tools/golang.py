"""Programs built from their Go modules, because upstream ships them only in container images."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import BenchError
from . import cache, conda

CILIUM_VERSIONS = ("1.20.5", "1.19.11")
"""The first is always built; the others on demand."""
CERT_MANAGER_VERSION = "v1.21.3"
ENVOY_GATEWAY_VERSIONS = ("v1.9.1", "v1.10.0")
"""Real nodes get one of these, by default the first."""
KUBERNETES_PROVIDER_VERSION = "v4.25.0"
PULUMI_VERSION = "v3.277.0"

_ENVIRONMENT = {
    "CGO_ENABLED": "0",
    "GOTOOLCHAIN": "go1.26.8+auto",  # A module that asks for a newer Go gets it.
    "GOFLAGS": "-buildvcs=false -mod=mod -trimpath",
    "GOWORK": "off",
    "GOGC": "400",
}
_PROGRESS_SECONDS = 20
_CILIUM = "github.com/cilium/cilium"


@dataclass(frozen=True)
class Recipe:
    program: str
    module: str
    version: str
    package: str
    tags: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Strings for the linker to set."""
    module_edits: tuple[str, ...] = ()
    """Flags for `go mod edit`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Files to add to the module."""
    dropped_lines: Mapping[str, str] = field(default_factory=dict)
    """For a file of the module, a pattern of the lines to remove."""
    libraries_of: "Recipe | None" = None
    """Use the same versions of libraries as this program, so that Go compiles them once for both."""
    data: str = ""
    """A folder of the module that the program needs beside it."""
    inlines: bool = False
    """Without inlining, the compiler needs a fifth less time, and the program is slower than upstream's."""

    @property
    def part(self) -> str:
        return cache.keyed(f"{self.program}-{self.version}", self)


def operator(version: str) -> Recipe:
    return _cilium("cilium-operator", version, "./operator")


def agent_programs(version: str) -> list[Recipe]:
    """Return the programs that the chart runs from the agent's image. The agent comes first."""
    return [
        _cilium("cilium-agent", version, "./daemon", data="bpf"),
        _cilium("cilium-cni", version, "./plugins/cilium-cni"),
        _cilium("cilium-dbg", version, "./cilium-dbg"),
        _cilium("cilium-health-responder", version, "./cilium-health/responder"),
        _cilium("cilium-mount", version, "./tools/mount"),
        _cilium("cilium-sysctlfix", version, "./tools/sysctlfix"),
    ]


def xds_relay() -> Recipe:
    # The relay is built in Cilium's module, whose copy of Envoy's types is compiled already.
    main = Path(__file__).with_name("xds_relay.go").read_text()
    return Recipe("xds-relay", _CILIUM, f"v{CILIUM_VERSIONS[0]}", "./bench", files={"bench/main.go": main})


def _cilium(program: str, version: str, package: str, data: str = "") -> Recipe:
    variables = {f"{_CILIUM}/pkg/version.ciliumVersion": version}
    return Recipe(program, _CILIUM, f"v{version}", package, "ipam_provider_operator", variables, data=data)


def cert_manager() -> Recipe:
    return Recipe(
        "cert-manager",
        "github.com/cert-manager/cert-manager",
        CERT_MANAGER_VERSION,
        "./bench",
        files={"bench/main.go": Path(__file__).with_name("cert_manager.go").read_text()},
        libraries_of=operator(CILIUM_VERSIONS[0]),
    )


def wanted_envoy_gateway() -> str:
    version = os.environ.get("BORDURE_BENCH_ENVOY_GATEWAY") or ENVOY_GATEWAY_VERSIONS[0]
    if version not in ENVOY_GATEWAY_VERSIONS:
        raise BenchError(f"BORDURE_BENCH_ENVOY_GATEWAY names {version}; use {' or '.join(ENVOY_GATEWAY_VERSIONS)}")
    return version


def envoy_gateway(version: str) -> Recipe:
    module = "github.com/envoyproxy/gateway"
    variables = {f"{module}/internal/cmd/version.envoyGatewayVersion": version}
    recipe = Recipe("envoy-gateway", module, version, "./cmd/envoy-gateway", variables=variables)
    if version == ENVOY_GATEWAY_VERSIONS[0]:
        return recipe
    # It names commits of Envoy's types that not every Go proxy has. These lack two extensions, which nothing here uses.
    types = "github.com/envoyproxy/go-control-plane"
    older = {
        types: "v0.14.0",
        f"{types}/envoy": "v1.40.0",
        f"{types}/ratelimit": "v0.1.0",
        f"{types}/contrib": "v1.36.1-0.20260729145720-a2d8c7492908",
    }
    return replace(
        recipe,
        module_edits=tuple(f"-replace={path}={path}@{pinned}" for path, pinned in older.items()),
        dropped_lines={"internal/xds/extensions/extensions.gen.go": "contrib/.*/(client_cert|per_worker_subset)/"},
    )


def pebble(program: str) -> Recipe:
    return Recipe(program, "github.com/letsencrypt/pebble/v2", "v2.10.3", f"./cmd/{program}")


def external_dns() -> Recipe:
    # The clouds' clients are most of the source, and the bench has only a server that speaks RFC 2136.
    clouds = {
        "provider/factory/provider.go": r'(/provider/(?!rfc2136)\w+"|: +(?!rfc2136)\w+\.New)',
        "registry/factory/registry.go": "(dynamodb|awssd)",
    }
    return Recipe("external-dns", "sigs.k8s.io/external-dns", "v0.21.0", ".", dropped_lines=clouds)


def kubernetes_provider() -> Recipe:
    module = "github.com/pulumi/pulumi-kubernetes/provider/v4"
    sdk = "github.com/pulumi/pulumi-kubernetes/sdk/v4"
    package = "./cmd/pulumi-resource-kubernetes"
    return Recipe(
        "pulumi-resource-kubernetes",
        module,
        "v4.0.0-20260115033456-f47bc2d6f199",  # The commit of KUBERNETES_PROVIDER_VERSION.
        package,
        variables={f"{module}/pkg/version.Version": KUBERNETES_PROVIDER_VERSION},
        module_edits=(f"-dropreplace={sdk}", f"-require={sdk}@v4.22.2"),
        # Upstream generates both; only code generation and `pulumi convert` read them.
        files={f"{package}/schema-embed.json": "{}\n", f"{package}/terraform-mapping-embed.json": "{}\n"},
        # The components of yaml/v2, helm/v4 and kustomize/v2 are a quarter of the source. bordure uses none.
        dropped_lines={"pkg/provider/provider_construct.go": r"provider(yaml|helm|kustomize)v\d"},
    )


def pulumi() -> Recipe:
    sdk = "github.com/pulumi/pulumi/sdk/v3"
    return Recipe(
        "pulumi",
        "github.com/pulumi/pulumi/pkg/v3",
        PULUMI_VERSION,
        "./cmd/pulumi",
        variables={f"{sdk}/go/common/version.Version": PULUMI_VERSION},
        module_edits=(f"-dropreplace={sdk}", f"-require={sdk}@{PULUMI_VERSION}"),
        inlines=True,  # The benchmark times it against kubectl and helm, which are compiled so.
    )


def built(recipe: Recipe) -> Path | None:
    """The program, if it is in the cache already."""
    return build(recipe) if cache.has(recipe.part) else None


def build(recipe: Recipe) -> Path:
    return cache.part(recipe.part, lambda target: _build(recipe, target)) / recipe.program


def _build(recipe: Recipe, target: Path) -> None:
    cache.say(f"building {recipe.program} {recipe.version} from source, once")
    source = target / "source"
    _prepare(recipe, source)
    linker = " ".join(["-s -w", *(f"-X {name}={value}" for name, value in recipe.variables.items())])
    compiler = "-dwarf=false" if recipe.inlines else "-dwarf=false -l"
    flags = [f"-gcflags=all={compiler}", f"-tags={recipe.tags}", f"-ldflags={linker}"]
    stale = _go(source, "list", *flags, "-deps", "-f={{if .Stale}}{{.ImportPath}}{{end}}", recipe.package).split()
    argv = [str(_go_command()), "build", "-v", *flags, "-o", str(target / recipe.program), recipe.package]
    _compile(recipe.program, argv, source, set(stale))
    if recipe.data:
        (source / recipe.data).rename(target / recipe.data)
    shutil.rmtree(source)


def _prepare(recipe: Recipe, source: Path) -> None:
    shutil.copytree(_download(recipe, source.parent), source, copy_function=shutil.copyfile)
    for directory, _, _ in os.walk(source):
        Path(directory).chmod(0o755)  # Go's module cache is read-only.
    for name, text in recipe.files.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    for name, pattern in recipe.dropped_lines.items():
        (source / name).write_text(re.sub(f".*{pattern}.*\n", "", (source / name).read_text()))
    edits = list(recipe.module_edits)
    if recipe.libraries_of:
        theirs = _requirements(_download(recipe.libraries_of, source.parent))
        edits += (f"-require={path}@{theirs[path]}" for path in _requirements(source) if path in theirs)
    if edits:
        _go(source, "mod", "edit", *edits)


def _download(recipe: Recipe, cwd: Path) -> Path:
    return Path(json.loads(_go(cwd, "mod", "download", "-json", f"{recipe.module}@{recipe.version}"))["Dir"])


def _requirements(module: Path) -> dict[str, str]:
    return {each["Path"]: each["Version"] for each in json.loads(_go(module, "mod", "edit", "-json"))["Require"]}


def _compile(program: str, argv: list[str], source: Path, packages: set[str]) -> None:
    """Says how far it is. With -v, Go names each package as it starts on it."""
    started, errors, said = 0, "", time.monotonic()
    with subprocess.Popen(argv, cwd=source, env=os.environ | _ENVIRONMENT, stderr=subprocess.PIPE, text=True) as go:
        for line in go.stderr or ():
            if line.strip() in packages:
                started += 1
            else:
                errors += line
            if time.monotonic() - said > _PROGRESS_SECONDS:
                cache.say(f"{program}: compiling package {started} of {len(packages)}")
                said = time.monotonic()
    if go.returncode:
        raise BenchError(f"cannot build {program}: {' '.join(argv)}\n{errors[-4000:]}")


def _go(cwd: Path, *arguments: str) -> str:
    argv = [str(_go_command()), *arguments]
    done = subprocess.run(argv, cwd=cwd, env=os.environ | _ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(argv)} failed:\n{done.stdout[-1000:]}{done.stderr[-4000:]}")
    return done.stdout


def _go_command() -> Path:
    """The machine's Go if it can switch to our toolchain, which Go 1.21 and later can."""
    if found := shutil.which("go"):
        answer = subprocess.run(
            [found, "version"], env=os.environ | _ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if _ENVIRONMENT["GOTOOLCHAIN"].removesuffix("+auto") in answer.stdout.split():
            return Path(found)
    return conda.go()
