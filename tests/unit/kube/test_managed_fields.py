"""What is applied again to put an edit back."""

from bordure.kube import kinds
from bordure.kube.managed_fields import applied_by
from bordure.kube.objects import make

PORT = 'k:{"port":80,"protocol":"TCP"}'
SPEC = {
    "ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}],
    "selector": {"app": "hotfix"},
    "sessionAffinity": "None",
    "externalIPs": ["192.0.2.1"],
}


def service(**trees):
    entries = [{"manager": name, "operation": "Apply", "fieldsV1": {"f:spec": tree}} for name, tree in trees.items()]
    return make(kinds.SERVICE, "shop/web", metadata={"managedFields": entries}, spec=SPEC)


def test_an_edit_by_hand_comes_back_and_neither_defaults_nor_others_fields_are_taken():
    ports = {"f:ports": {PORT: {".": {}, "f:port": {}}}}
    live = service(bordure=ports, kubectl={"f:selector": {}, "f:externalIPs": {}})
    after = service(bordure=ports | {"f:selector": {}, "f:sessionAffinity": {}}, kubectl={"f:externalIPs": {}})
    assert applied_by("bordure", live).spec == {"ports": [{"port": 80}]}
    assert applied_by("bordure", live, after).spec == {"ports": [{"port": 80}], "selector": {"app": "hotfix"}}
