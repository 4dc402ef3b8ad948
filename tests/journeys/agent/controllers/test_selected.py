"""A namespace that a team has by its label, behind Envoy Gateway's policies."""

import pytest
import yaml

from bench.projects import workload
from tests.cluster.foreign_edge import route, to
from tests.manifests import make
from tests.project import eventually

from .two_controllers import BASIC, SIGNED_IN, ask, never_breached, stack

pytestmark = [pytest.mark.agent, pytest.mark.long]


def test_a_selected_namespace_serves_a_protected_host_and_cannot_open_it(both_controllers):
    project = both_controllers
    namespace = make("v1", "Namespace", "shop-pr-1")
    namespace["metadata"]["labels"] = {"team": "shop"}
    rule = to("preview") | {"matches": [{"path": {"value": "/preview"}}]}
    preview = route(rule, key="shop-pr-1/preview", host=BASIC, section=BASIC, parent="gateway/edge")
    target = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "preview"}
    spec = {"targetRefs": [target], "cors": {"allowOrigins": ["https://a.test"]}}
    replacing = make("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "shop-pr-1/open", spec=spec)
    with never_breached(project):
        project.configure(stack(team={"namespaceSelector": {"matchLabels": {"team": "shop"}}}))
        project.up()
    project.apply([namespace, *workload("preview", "shop-pr-1"), preview])
    refused = project.kubectl("create", "-f", "-", input=yaml.safe_dump(replacing), check=False)
    assert "would replace the platform's" in refused.stderr
    eventually(lambda: ask(project, BASIC, *SIGNED_IN, path="/preview").backend == "preview")
    assert ask(project, BASIC, path="/preview").status == 401
    project.kubectl("delete", "namespace", "shop-pr-1")
    project.configure(stack())
    project.up()
