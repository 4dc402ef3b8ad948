"""Runs a program against Pulumi's mocks, which stand in for the engine. That proves wiring, not behaviour."""

import asyncio
import contextvars
import dataclasses
import itertools
import logging

import pulumi
from google.protobuf import json_format
from pulumi.runtime import config, mocks, rpc, settings

UNKNOWN = rpc.UNKNOWN
SECRET = "1b47061264138c4ac30d75fd1eb44270"
"""The mark that a secret has on its way to the engine."""
_numbers = itertools.count()
# As in Pulumi's own language host. An Output that fails would otherwise be logged once for each use.
logging.getLogger("asyncio").setLevel(logging.CRITICAL)


@dataclasses.dataclass
class Run:
    requests: list = dataclasses.field(default_factory=list)
    outputs: dict = dataclasses.field(default_factory=dict)
    """Those of components, by URN."""

    @property
    def resources(self):
        """The type and the name of each."""
        return sorted((each.type, each.name) for each in self.requests)

    def request(self, kind, name):
        (found,) = (each for each in self.requests if each.type.endswith(f":{kind}") and each.name == name)
        return found

    def inputs(self, kind, name):
        return json_format.MessageToDict(self.request(kind, name).object)


class _Echo(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, {key: value for key, value in args.inputs.items() if key == "metadata"}

    def call(self, args):
        return {}


def preview(program, stack_config=None, seen=None):
    """`seen` is a list that gets the requests, for a program that will fail."""
    run = Run([] if seen is None else seen)

    class Recorder(mocks.MockMonitor):
        def RegisterResource(self, request):
            if request.type != "pulumi:pulumi:Stack":
                run.requests.append(request)
            return super().RegisterResource(request)

        def RegisterResourceOutputs(self, request):
            run.outputs[request.urn] = json_format.MessageToDict(request.outputs)
            return super().RegisterResourceOutputs(request)

    async def within():
        settings.ROOT.set(None)
        pulumi.runtime.set_mocks(_Echo(), "bordure", "banc", preview=True, monitor=Recorder(_Echo()))
        config.set_all_config(stack_config or {})
        pulumi.runtime.test(lambda: program() and None)()

    contextvars.copy_context().run(asyncio.run, within())
    return run


def unknown():
    """An Output of a resource that is yet to be made."""
    return pulumi.CustomResource("test:index:Thing", f"thing-{next(_numbers)}", {"later": None}).later
