"""Short ways to write the objects of a test."""

from bordure import versions
from bordure.objects import CILIUM_CONTROLLER, GATEWAY_GROUP

CILIUM = versions.Version.parse(versions.CILIUM)


def body(api_version, kind, key, **fields):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def api_object(kind, key, **spec):
    return body(f"{GATEWAY_GROUP}/v1", kind, key, spec=spec)


def gateway_class(name, controller=CILIUM_CONTROLLER):
    return api_object("GatewayClass", name, controllerName=controller)
