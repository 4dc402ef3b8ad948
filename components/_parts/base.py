"""What every part can make of its plan: objects, steps and a Helm release."""

import dataclasses
import functools
import operator
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import pulumi
from pulumi_command import local
from pulumi_kubernetes.helm import v3 as helm

from bordure.deploy import recorded
from bordure.findings import Code, warning
from bordure.kube.objects import Manifest
from bordure.plan import steps
from bordure.plan.contract import TeamListener
from bordure.plan.model import Release

from .. import _checks
from .._connection import RESUMED, Connection
from .._planned import Planned, T
from .._resources import KubernetesObject, Options, Resources, fingerprint, secret_outputs, without_stack_trace
from .._secrecy import Mark

_HELM_HISTORY = 10
_INPUTS = "BORDURE_INPUTS"
_WITH_KUBECONFIG = """\
KUBECONFIG=$(mktemp) && export KUBECONFIG && trap 'rm -f "$KUBECONFIG"' EXIT || exit
printf %s "$KUBECONFIG_TEXT" > "$KUBECONFIG"
"""


class HasObjects(Protocol):
    @property
    def objects(self) -> Sequence[Manifest]: ...


P = TypeVar("P", bound=HasObjects)


class Component(pulumi.ComponentResource, Generic[P]):
    """Gives its children their parent, their provider, their secret marks and names that are their cluster's alone."""

    @without_stack_trace()
    def __init__(self, kind: str, name: str, planned: Planned[P], connection: Connection, opts: Options) -> None:
        if planned.outputs:
            # Pulumi takes the resources that an Output comes from for dependencies.
            sources = pulumi.Output.all(*planned.outputs).apply(lambda _: list[Any](), run_with_unknowns=True)
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=sources))
        super().__init__(f"bordure:index:{kind}", connection.qualified(name), None, opts)
        self.planned, self._connection, self._named = planned, connection, (kind, name)
        parent, is_chosen = opts and opts.parent, opts and (opts.provider or opts.providers)
        inherited = parent._kubernetes if isinstance(parent, Component) else connection.provider
        chosen = self.get_provider("kubernetes:core/v1:Pod") if is_chosen else None
        self._kubernetes: pulumi.ProviderResource = chosen or inherited

    def _child(self, after: pulumi.Input[Resources] = ()) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, provider=self._kubernetes, depends_on=after)

    def _mark(self, *kinds: str) -> Mark:
        return self.planned.secrecy.mark(*self._named, *kinds)

    def _marked(self, pick: Callable[[P], object], *kinds: str) -> pulumi.Input[Any]:
        """Return a value of the final plan, as secret or unknown as the keys that it is made of."""
        return self.planned.apply(lambda plan: self._mark(*kinds)(pick(plan)))

    def _show_traffic(self, listeners: Sequence[TeamListener] = ()) -> None:
        """Compare a component that is no part of an Edge with the state."""
        (kind, name), connection = self._named, self._connection
        parent = f"bordure:index:{kind}::{connection.qualified(name)}"

        @_checks.stopping("compared the traffic")
        def show(plan: P) -> None:
            withheld = self.planned.secrecy.withheld(kind, name, plan.objects)
            difference = recorded.component_difference(plan.objects, connection.last, parent, listeners, withheld)
            _checks.report_traffic(difference, self)

        self.planned.apply(show)

    @functools.cached_property
    def _manifests(self) -> Planned[dict[object, Manifest]]:
        return self.planned.map(lambda plan: {manifest.identity: manifest for manifest in plan.objects})

    def _object(self, outline: Manifest, after: pulumi.Input[Resources] = (), **overrides: Any) -> KubernetesObject:
        manifest = self._manifests.map(operator.itemgetter(outline.identity))
        marks = self.planned.secrecy.of_object(*self._named, outline)
        return KubernetesObject(manifest, marks, self._connection, self._child(after), overrides)

    def _objects(self, outlines: Iterable[Manifest], after: Resources = ()) -> list[KubernetesObject]:
        return [self._object(outline, after) for outline in outlines]

    def _step(
        self,
        name: str,
        pick: Callable[[P], steps.Step | None],
        after: Resources = (),
        *,
        reruns_on: Sequence[pulumi.Input[Any]] = (),
        resumed: pulumi.Input[str] | None = None,
        once: bool = False,
        is_secret: bool = False,
    ) -> local.Command:
        """Register a step. It runs when it is new; and, unless `once`, when it or one of `reruns_on` has changed."""
        step = self.planned.map(lambda plan: _required(pick(plan)))
        kind = steps.kind_of(step.outline)
        mark = dataclasses.replace(self._mark(kind, "step"), is_always_secret=is_secret)
        if kind in steps.GATES:  # A gate holds a digest of the objects that it proves, so it is as secret as they are.
            marks = (made.mark for made in after if isinstance(made, KubernetesObject))
            mark = functools.reduce(operator.or_, marks, mark)
            reruns_on = [*reruns_on, self._connection.steps.options.probe_namespace]
        stdin = step.apply(lambda final: self._connection.steps.stdin(final, mark))
        inputs = fingerprint(reruns_on) if reruns_on else None
        command = self._command(name, kind, stdin, mark, after, inputs=inputs, resumed=resumed, once=once)
        if kind in steps.GATES and self._connection.run.is_live:
            compared = pulumi.Output.all(name, command.stdin, command.environment, stdin, inputs)
            compared.apply(_warn_if_skipped, run_with_unknowns=True)
        return command

    @without_stack_trace()
    def _command(
        self,
        name: str,
        kind: str,
        stdin: pulumi.Input[str],
        mark: Mark,
        after: Resources,
        *,
        inputs: pulumi.Output[str] | None = None,
        resumed: pulumi.Input[str] | None = None,
        once: bool = False,
    ) -> local.Command:
        variables = {} if resumed is None else {RESUMED: resumed}
        if inputs is not None:
            # Joined with the step's text, the fingerprint is as secret or unknown as that.
            variables[_INPUTS] = pulumi.Output.all(stdin, inputs).apply(lambda both: both[1])
        opts = pulumi.ResourceOptions(parent=self, depends_on=after, aliases=self._connection.aliases(name))
        return local.Command(
            self._connection.qualified(name),
            create=shlex.join(["sh", self._connection.steps.launcher, kind]),
            update="true" if once else None,
            stdin=stdin,
            environment=variables or None,
            add_previous_output_in_env=False,
            logging=local.Logging.STDERR,
            opts=opts.merge(secret_outputs(mark, ["stdin", "environment", "stdout", "stderr"])),
        )

    @without_stack_trace()
    def _on_delete(
        self,
        name: str,
        script: str,
        after: Resources,
        variables: Mapping[str, pulumi.Input[str]],
        *,
        stdin: pulumi.Input[str] | None = None,
        triggers: list[str] | None = None,
    ) -> local.Command:
        """Register a shell script. `destroy` runs no program, and a fresh checkout may have no virtualenv."""
        variables = {**variables, "CONTEXT": self._connection.steps.options.context or ""}
        if self._connection.kubeconfig is not None:
            script, variables["KUBECONFIG_TEXT"] = _WITH_KUBECONFIG + script, self._connection.kubeconfig
        opts = pulumi.ResourceOptions(parent=self, depends_on=after)
        return local.Command(
            self._connection.qualified(name),
            delete=script,
            stdin=stdin,
            triggers=triggers,
            environment=variables,
            add_previous_output_in_env=False,
            opts=opts if stdin is None else opts.merge(secret_outputs(self._mark("step"), ["stdin"])),
        )

    def _release(self, pick: Callable[[P], Release | None], after: Resources, *, keep: bool = False) -> helm.Release:
        release, secrecy = _required(pick(self.planned.outline)), self.planned.secrecy
        step = steps.ReclaimRelease(namespace=release.namespace, name=release.name)
        reclaim = self._step(f"reclaim/{release.chart}", lambda _: step, after, once=True)
        opts = pulumi.ResourceOptions(retain_on_delete=keep, aliases=self._connection.aliases(release.chart))
        opts = opts.merge(secret_outputs(secrecy.of_release(release.chart), ["__inputs", "values"]))
        return helm.Release(
            self._connection.qualified(release.chart),
            name=release.name,
            namespace=release.namespace,
            create_namespace=True,
            chart=self.planned.apply(lambda _: self._connection.steps.chart(release)),
            values=self.planned.apply(lambda plan: secrecy.helm_values(release.chart, _required(pick(plan)).values)),
            replace=True,
            skip_await=True,  # A step does the waiting, and can name the cause.
            max_history=_HELM_HISTORY,
            opts=self._child([reclaim]).merge(opts),
        )


def _required(value: T | None) -> T:
    assert value is not None, "the outline and the final plan have the same parts"
    return value


def printed(step: local.Command, mocked: str) -> pulumi.Output[str]:
    """Return what a step printed. Mocks run no step, so under them it is `mocked`."""
    return step.stdout.apply(lambda text: mocked if text is None else text)


def _warn_if_skipped(compared: list[Any]) -> None:
    """A gate that Pulumi has run, or had no need to run, has the inputs that it was given."""
    name, recorded_stdin, variables, stdin, inputs = compared
    if recorded_stdin != stdin or not isinstance(variables, dict) or variables.get(_INPUTS) != inputs:
        message = f"this run leaves out {name}, so what that gate proves is not proven"
        pulumi.log.warn(str(warning(Code.GATE_SKIPPED, message, "Run `pulumi up` without --target.")))
