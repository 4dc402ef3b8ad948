"""Programs built from their Go modules, because upstream ships them only in container images."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import BenchError
from . import cache, conda

CILIUM_VERSIONS = ("1.20.5", "1.19.11")
"""The first is always built; the others on demand."""
CERT_MANAGER_VERSION = "v1.21.3"
KUBERNETES_PROVIDER_VERSION = "v4.25.0"
CURRENT_PULUMI_VERSION = "v3.277.0"

_ENVIRONMENT = {
    "CGO_ENABLED": "0",
    "GOTOOLCHAIN": "go1.26.8",
    "GOFLAGS": "-buildvcs=false -mod=mod -trimpath",
    "GOWORK": "off",
    "GOGC": "400",
}
_PROGRESS_SECONDS = 30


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

    @property
    def part(self) -> str:
        return cache.keyed(f"{self.program}-{self.version}", self)


def operator(version: str) -> Recipe:
    module = "github.com/cilium/cilium"
    variables = {f"{module}/pkg/version.ciliumVersion": version}
    return Recipe("cilium-operator", module, f"v{version}", "./operator", "ipam_provider_operator", variables)


def cert_manager() -> Recipe:
    main = Path(__file__).with_name("cert_manager.go").read_text()
    module = "github.com/cert-manager/cert-manager"
    return Recipe("cert-manager", module, CERT_MANAGER_VERSION, "./bench", files={"bench/main.go": main})


def pebble(program: str) -> Recipe:
    return Recipe(program, "github.com/letsencrypt/pebble/v2", "v2.10.3", f"./cmd/{program}")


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
    )


def current_pulumi() -> Recipe:
    sdk = "github.com/pulumi/pulumi/sdk/v3"
    return Recipe(
        "pulumi",
        "github.com/pulumi/pulumi/pkg/v3",
        CURRENT_PULUMI_VERSION,
        "./cmd/pulumi",
        variables={f"{sdk}/go/common/version.Version": CURRENT_PULUMI_VERSION},
        module_edits=(f"-dropreplace={sdk}", f"-require={sdk}@{CURRENT_PULUMI_VERSION}"),
    )


def built(recipe: Recipe) -> Path | None:
    """The program, if it is in the cache already."""
    return build(recipe) if cache.has(recipe.part) else None


def build(recipe: Recipe) -> Path:
    return cache.part(recipe.part, lambda target: _build(recipe, target)) / recipe.program


def _build(recipe: Recipe, target: Path) -> None:
    cache.say(f"building {recipe.program} {recipe.version} from source, once; this can take minutes")
    module = json.loads(_go(recipe, target, "mod", "download", "-json", f"{recipe.module}@{recipe.version}"))
    source = target / "source"
    shutil.copytree(module["Dir"], source, copy_function=shutil.copyfile)
    for directory, _, _ in os.walk(source):
        Path(directory).chmod(0o755)  # Go's module cache is read-only.
    for name, text in recipe.files.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    if recipe.module_edits:
        _go(recipe, source, "mod", "edit", *recipe.module_edits)
    linker = " ".join(["-s -w", *(f"-X {name}={value}" for name, value in recipe.variables.items())])
    flags = ["-gcflags=all=-dwarf=false", f"-tags={recipe.tags}", f"-ldflags={linker}"]
    _go(recipe, source, "build", *flags, "-o", str(target / recipe.program), recipe.package)
    shutil.rmtree(source)


def _go(recipe: Recipe, cwd: Path, *arguments: str) -> str:
    started = time.monotonic()
    argv = [str(_go_command()), *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, cwd=cwd, env=os.environ | _ENVIRONMENT, stdout=pipe, stderr=pipe, text=True) as go:
        while True:
            try:
                output, errors = go.communicate(timeout=_PROGRESS_SECONDS)
                break
            except subprocess.TimeoutExpired:
                cache.say(f"still building {recipe.program} ({time.monotonic() - started:.0f} s)")
    if go.returncode:
        raise BenchError(f"cannot build {recipe.program}: {' '.join(argv)}\n{output}{errors[-4000:]}")
    return output


def _go_command() -> Path:
    """The machine's Go if it can switch to our toolchain, which Go 1.21 and later can."""
    if found := shutil.which("go"):
        answer = subprocess.run(
            [found, "version"], env=os.environ | _ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if _ENVIRONMENT["GOTOOLCHAIN"] in answer.stdout.split():
            return Path(found)
    return conda.go()
