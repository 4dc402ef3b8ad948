"""No text of a config is run as CEL or as a Helm template."""

import copy
import json

import pytest

from bordure.kube import cel
from bordure.plan import metadata
from bordure.validation import expressions

from .full_config import FULL, slots

HOST_NETWORK = FULL | {
    "exposition": {"nodeSelector": {"edge": "true"}},
    "cilium": {"version": "1.20.5", "namespace": "cilium", "releaseName": "cilium"},
    "gateways": {"shared": {}, "inner": {"ports": {"http": 8080, "https": 8443}}},
    "tls": FULL["tls"] | {"certManager": {"namespace": "certs"}},
}
CODE = """{{ obeyed }}'"] || obeyed || ["'"""


def with_code_in_each_text(config):
    for index, (holder, key) in enumerate(slots(config)):
        if isinstance(holder[key], str):
            twin, _ = list(slots(changed := copy.deepcopy(config)))[index]
            twin[key] += CODE
            yield changed
        if isinstance(key, str):
            twin, _ = list(slots(changed := copy.deepcopy(config)))[index]
            twin[key + CODE] = twin.pop(key)
            yield changed


def test_it_reaches_no_policy_and_no_helm_value(stack):
    assert stack.write(**HOST_NETWORK).rendered()["helm"]
    taken = 0
    for config in with_code_in_each_text(HOST_NETWORK):
        answer = json.loads(stack.write(**config).run("render", "--format", "json").stdout)
        policies = [body for body in answer.get("objects", ()) if body["kind"] == "ValidatingAdmissionPolicy"]
        assert "obeyed" not in json.dumps([policies, answer.get("helm")]), config
        taken += bool(policies)
    assert taken, "a header's value or a user's name may be any text"


def test_a_stacks_name_reaches_helm_only_as_a_label():
    assert "obeyed" not in json.dumps(metadata.stack_mark(CODE))


@pytest.mark.parametrize("text", [CODE, "a\\", '\\"', "a\nb", "é"])
def test_a_literal_is_the_same_text_to_cel(text):
    assert expressions.evaluate(f"self == {cel.literal(text)}", {"self": text}) is True
