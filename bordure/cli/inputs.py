"""What the commands read: a stack, plain files, or both."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..controllers.cilium import versions
from ..findings import Finding, FindingsError, has_errors, plain
from ..kube.version import PATTERN, Version
from ..sources.inputs import ClusterInput, require_readable
from ..sources.tree import Tree
from .output import Command

if TYPE_CHECKING:
    from ..plan.model import Plan
    from ..rules.subject import Subject


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """How files and folders are read."""

    folder: Path
    paths: Sequence[str] = ()
    namespace: str | None = None
    values: Mapping[str, str] = dataclasses.field(default_factory=dict)
    excludes: Sequence[str] = ()
    cluster: str | None = None
    fetch: bool = False

    def read(
        self, tree: Tree | None = None, gateway_api: str | None = None
    ) -> tuple[list[ClusterInput], list[Finding]]:
        if not self.paths:
            return [ClusterInput()], []
        from ..sources.repository import read_repository  # A check of a stack alone should not wait for this import.

        tree = dataclasses.replace(tree or Tree(self.folder, self.excludes), may_fetch=self.fetch)
        namespace = self.namespace or "default"
        clusters, findings = read_repository(
            self.paths, tree, namespace=namespace, values=self.values, only=self.cluster, gateway_api=gateway_api
        )
        if self.cluster and clusters[0].name not in ("", self.cluster):
            raise click.BadParameter(f"the input has {_names(clusters)}", param_hint="--cluster")
        return clusters, findings

    def read_one(self) -> tuple[ClusterInput, list[Finding]]:
        """Read the files for a command that needs the input of exactly one cluster, with nothing unreadable."""
        clusters, findings = self.read()
        require_readable(findings)
        if len(clusters) > 1:
            raise click.UsageError(f"The input has {_names(clusters)}. Choose one with --cluster.")
        return clusters[0], findings


def _names(clusters: Sequence[ClusterInput]) -> str:
    return f"the clusters {plain(', '.join(cluster.name for cluster in clusters))}"


@dataclasses.dataclass(frozen=True)
class Inputs(FileOptions):
    stack: str | None = None
    cilium: str | None = None
    gateway_api: str | None = None
    channel: str | None = None

    def subjects(self, tree: Tree | None = None) -> "tuple[list[Subject], list[Finding]]":
        """Return the stack and the files as one subject for each cluster, and the findings from reading the files."""
        from ..review import assemble

        if not self.stack and not self.paths:
            raise click.UsageError("Give --stack NAME, -f PATH, or both.")
        if self.stack and (self.gateway_api or self.channel):
            raise click.UsageError("With --stack, its gatewayApi says which CRDs the cluster has.")
        plan = read_plan(self.stack, self.folder) if self.stack else None
        version = Version.parse(self.cilium) if self.cilium else plan.cilium_version if plan else None
        needed = versions.minor(version).gateway_api if version else None
        clusters, findings = self.read(tree, plan.gateway_api if plan else self.gateway_api or needed)
        told: dict[str, Any] = {"gateway_api": f"v{self.gateway_api.removeprefix('v')}"} if self.gateway_api else {}
        told |= {"experimental": self.channel == "experimental"} if self.channel else {}
        return [assemble(plan, dataclasses.replace(cluster, **told), version) for cluster in clusters], findings


def read_plan(stack: str, folder: Path) -> "Plan":
    # These bring pydantic, which a check of plain files should not wait for.
    from ..config.load import load_stack
    from ..config.stackfile import read_stack
    from ..plan.build import make_plan

    return make_plan(load_stack(stack, folder, read_stack(folder, stack)))


def whole_plan(stack: str, folder: Path, refusal: type[FindingsError] = FindingsError) -> "Plan":
    """Return the stack's plan, or raise `refusal` if it has errors.

    This is for a command that would misjudge the cluster if a faulty part were left out of the plan.
    """
    if has_errors((plan := read_plan(stack, folder)).findings):
        raise refusal(*plan.findings)
    return plan


def _values(context: click.Context, parameter: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if not re.match(r"[A-Za-z_]\w*=", pair)]:
        raise click.BadParameter(f"write {wrong[0]!r} as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _full_version(context: click.Context, parameter: click.Parameter, version: str | None) -> str | None:
    if version is not None and not re.fullmatch(PATTERN, version):
        raise click.BadParameter("give all three numbers, such as v1.6.1")
    return version


def _checked_version(context: click.Context, parameter: click.Parameter, version: str | None) -> str | None:
    if version is not None and not versions.is_supported(version):
        oldest = versions.short(min(versions.MINORS))
        raise click.BadParameter(f"give all three numbers of {oldest} or a later release, such as {versions.CILIUM}")
    return version


def options(*added: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Return one decorator that adds all these options, in this order."""
    return lambda command: functools.reduce(lambda decorated, add: add(decorated), reversed(added), command)


def stack_options(*, required: bool) -> Callable[[Command], Command]:
    """Add `--stack` and `-C`, passed as `stack` and `folder`."""
    stack = click.option("--stack", "-s", metavar="NAME", required=required, help="Read Pulumi.NAME.yaml.")
    folder = click.option(
        "-C",
        "folder",
        metavar="DIR",
        default=".",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Run as if in this folder.",
    )
    return options(stack, folder)


def files_options(text: str) -> Callable[[Command], Command]:
    """Add the options for `paths`, `values`, `excludes`, `cluster` and `fetch`. `text` is the help of `-f`."""
    return options(
        click.option("--file", "--filename", "-f", "paths", metavar="PATH", multiple=True, help=text),
        click.option("--set", "values", metavar="NAME=VALUE", multiple=True, callback=_values, help="For ${NAME}."),
        click.option("--exclude", "excludes", metavar="GLOB", multiple=True, help="Paths to pass over."),
        click.option("--cluster", metavar="NAME", help="Of a repository that holds several, only this one."),
        click.option("--fetch", is_flag=True, help="Download the charts and remote bases that the files name."),
    )


input_options = options(
    stack_options(required=False),
    files_options("YAML or JSON: a file, a folder or a whole repository, or -."),
    click.option("--namespace", "-n", default="default", help="The namespace of objects in files that name none."),
    click.option(
        "--cilium",
        metavar="VERSION",
        callback=_checked_version,
        help=f"Judge by this Cilium. Default: the input's, else {versions.CILIUM}.",
    ),
    click.option("--gateway-api", metavar="VERSION", callback=_full_version, help="The CRDs to judge plain files by."),
    click.option("--channel", type=click.Choice(["standard", "experimental"]), help="The channel of those CRDs."),
)
