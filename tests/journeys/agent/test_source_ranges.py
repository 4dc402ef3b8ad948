"""Where a Gateway's node ports must stay open for a load balancer, they take only the listed clients."""

import pytest

from bench.addresses import CLIENT
from bench.projects import workload

from .test_moves import ADDRESS, STRANGER, answering, audited, node_ports, pooled

pytestmark = [pytest.mark.agent, pytest.mark.long]


def test_node_ports_that_stay_open_are_filtered(project):
    project.write("web.yaml", workload("web"))
    project.run("ip", "address", "add", f"{STRANGER}/24", "dev", "lan")
    # bordure treats every class alike, and this is one that the bench can give an address to.
    service = {"loadBalancerClass": "io.cilium/l2-announcer", "sourceRanges": [f"{CLIENT}/32"]}
    project.init(pooled(service=service)).up()
    project.trust()
    places = [f"{ADDRESS}:443", *node_ports(project)]
    assert (answering(project, places), answering(project, places, STRANGER)) == (places, [])
    assert audited(project) == []
