"""Keeps a live Gateway in the pool while the pool's selector changes. Pulumi writes the pool before the Gateway."""

from ..cluster.api import ApiClient
from ..cluster.waiting import Pending, wait_for
from ..controllers.cilium.installation import service_of
from ..findings import Code, error
from ..kube import kinds
from ..plan import pool
from ..plan.model import Plan


def label_gateways(cluster: ApiClient, plan: Plan) -> None:
    labels = pool.gateway_labels(plan.stack)
    live = [
        gateway_plan.gateway
        for gateway_plan in plan.gateways.values()
        if cluster.get(kinds.GATEWAY, gateway_plan.gateway.name, gateway_plan.gateway.namespace)
    ]
    for gateway in live:
        cluster.patch(gateway, {"spec": {"infrastructure": {"labels": labels}}})

    def attempt() -> None:
        for gateway in live:
            service = cluster.get(kinds.SERVICE, service_of(gateway.name), gateway.namespace)
            if service and not labels.items() <= service.labels.items():
                message = f"Cilium has not given the {service} the labels that keep it in the pool"
                raise Pending(error(Code.NO_ADDRESS, message, "See the log of Cilium's operator."))

    wait_for(attempt, plan.step_options.timeout)
