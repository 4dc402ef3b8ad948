"""How a Kubernetes object becomes a Pulumi resource. Its type and its name are for ever."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pulumi

from bordure.config import hidden
from bordure.kube.objects import MANAGED_BY, Json, Manifest
from bordure.plan import metadata

from . import _run
from ._connection import Connection
from ._planned import Planned
from ._secrecy import Mark

Options = pulumi.ResourceOptions | None
Resources = Sequence[pulumi.Resource]

_API_VERSIONS = ("v1", "v1beta1", "v1beta2", "v1alpha1", "v1alpha2", "v1alpha3", "v2", "v2alpha1")
_VERSIONS_OF_COMMON_KINDS = {"HTTPRoute": ("v1", "v1beta1"), "Deployment": ("v1",)}
# An unknown roleRef would preview as a replacement, and it holds nothing of the config.
_NEVER_MARKED = ("apiVersion", "kind", "metadata", "roleRef")
_READABLE_ENTRIES = (*MANAGED_BY, metadata.STACK_LABEL, *metadata.PULUMI_ANNOTATIONS)
_SECRET_DATA = ["data", "stringData"]
_NEVER_AWAITED = ("admissionregistration.k8s.io", "rbac.authorization.k8s.io")
"""The provider has nothing to wait for in these groups, and prints a line for each object that tells it not to."""


@contextlib.contextmanager
def without_stack_trace() -> Iterator[None]:
    """The SDK would store one with each resource: a fifth of a state that a file backend rewrites at every step."""
    if not _run.current().owns_process:
        yield
        return
    before = getattr(sys, "tracebacklimit", None)
    vars(sys)["tracebacklimit"] = 1
    try:
        yield
    finally:
        vars(sys)["tracebacklimit"] = before


class KubernetesObject(pulumi.CustomResource):
    """An object of any kind, from a plain mapping. The SDK's typed classes take half a second to import."""

    metadata: pulumi.Output[Json]

    @without_stack_trace()
    def __init__(
        self,
        planned: Planned[Manifest],
        marks: tuple[Mark, Mark],
        connection: Connection,
        opts: pulumi.ResourceOptions,
        overrides: pulumi.Inputs,
    ) -> None:
        """`marks` are those of its content and of its metadata."""
        self._planned, self._marks = planned, marks
        self.mark = marks[0] | marks[1]
        outline = planned.outline
        body = outline.body | {key: self._content(key, overrides) for key in {*outline.body, *overrides}}
        is_inert = outline.is_planned and outline.group in _NEVER_AWAITED
        added = metadata.PATCH_ANNOTATIONS if is_inert else metadata.PULUMI_ANNOTATIONS
        body["metadata"] = outline.metadata | {"annotations": self._entries("annotations", added)}
        if "labels" in outline.metadata:
            body["metadata"]["labels"] = self._entries("labels", {})
        if outline.kind == "Secret":
            opts = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=_SECRET_DATA))
        elif self.mark.hides:
            names = [key for key in (*body, "__inputs", "status") if key not in ("apiVersion", "kind")]
            opts = opts.merge(secret_outputs(self.mark, names))
        version = outline.api_kind.api_version.rpartition("/")[2]
        # The version is part of the type. With no alias, changing it would delete the live object.
        aliases = [pulumi.Alias(type_=_token(outline, other)) for other in _versions(outline) if other != version]
        if aliases := aliases + connection.aliases(outline.key):
            opts = opts.merge(pulumi.ResourceOptions(aliases=aliases))
        super().__init__(_token(outline, version), connection.qualified(outline.key), body, opts)

    @property
    def identity(self) -> pulumi.Output[str]:
        """This changes when the object is made anew."""
        return self.metadata.apply(lambda live: str(live.get("uid")))

    @property
    def fingerprint(self) -> pulumi.Input[str]:
        """This changes with every write, a revert included, which would otherwise find its gate already passed."""

        def of(manifest: Manifest) -> Any:
            digest = metadata.digest(None if manifest.kind == "Secret" else manifest.body)
            return self.mark(self.metadata.apply(lambda live: f"{digest} {live.get('uid')} {live.get('generation')}"))

        return self._planned.apply(of)

    def _content(self, key: str, overrides: pulumi.Inputs) -> Any:
        outline = self._planned.outline
        if key in _NEVER_MARKED:
            return outline.body[key]
        value = self._planned.apply(lambda manifest: self._marks[0](overrides.get(key, manifest.body.get(key))))
        return pulumi.Output.secret(value) if outline.kind == "Secret" and key in _SECRET_DATA else value

    def _entries(self, key: str, added: Json) -> Any:
        """Leave readable the labels and annotations by which the provider and later runs know the object."""

        def marked(manifest: Manifest) -> Any:
            entries, mark = (manifest.metadata.get(key) or {}) | added, self._marks[1]
            if mark.unknown and hidden.is_in(list(entries)):
                return mark(entries)
            return {name: value if name in _READABLE_ENTRIES else mark(value) for name, value in entries.items()}

        return self._planned.apply(marked)


@without_stack_trace()
def namespace(manifest: Manifest, connection: Connection, opts: pulumi.ResourceOptions) -> pulumi.Resource:
    """Make a namespace, or take it as it is. A patch does that on any provider, and it is never deleted."""
    body = manifest.body | {"metadata": manifest.metadata | {"annotations": metadata.PATCH_ANNOTATIONS}}
    opts = opts.merge(pulumi.ResourceOptions(retain_on_delete=True, aliases=connection.aliases(manifest.key)))
    return pulumi.CustomResource("kubernetes:core/v1:NamespacePatch", connection.qualified(manifest.key), body, opts)


def secret_outputs(mark: Mark, names: list[str]) -> pulumi.ResourceOptions:
    """Return options that encrypt these outputs if the mark is secret. A provider marks only some of them itself."""
    secret = pulumi.ResourceOptions(additional_secret_outputs=names)
    if not mark.hides:
        return pulumi.ResourceOptions()
    if mark.is_secret or _run.current().is_mocked:  # Mocks run no transforms.
        return secret

    # Whether an Output is secret shows only once it has come, and a transform runs after that.
    def encrypt(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
        return pulumi.ResourceTransformResult(args.props, args.opts.merge(secret)) if mark.is_secret else None

    return pulumi.ResourceOptions(transforms=[encrypt])


def after(opts: Options, earlier: Iterable[pulumi.Resource | None]) -> pulumi.ResourceOptions:
    resources = list(dict.fromkeys(filter(None, earlier)))
    return pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=resources))


def fingerprint(parts: Iterable[pulumi.Input[Any]]) -> pulumi.Output[str]:
    return pulumi.Output.all(*parts).apply(metadata.digest)


def once_passed(gate: pulumi.CustomResource, value: Any) -> pulumi.Output[Any]:
    """Return a value that whatever uses it gets only after the gate."""
    return gate.id.apply(lambda _: value)


def _versions(manifest: Manifest) -> Sequence[str]:
    """Return the versions in which a user may have written it. An alias costs the SDK more than the resource does."""
    if not manifest.group or (manifest.is_planned and not manifest.is_route):
        return ()
    return _VERSIONS_OF_COMMON_KINDS.get(manifest.kind, _API_VERSIONS)


def _token(manifest: Manifest, version: str) -> str:
    return f"kubernetes:{manifest.group or 'core'}/{version}:{manifest.kind}"
