"""What the tests of changes ask of a project again and again."""

import contextlib
import json
import re

from .project import NODE


def assert_banc_works(project, address=NODE):
    project.trust()
    assert project.curl("https://blog.banc.test/", address=address).backend == "blog"
    canary = project.curl("https://podinfo.banc.test/", "-H", "x-canary: always", address=address)
    assert canary.echo["hostname"].startswith("podinfo-v2")
    assert project.curl("http://blog.banc.test/", address=address).status == 301


def errors(output):
    return set(re.findall(r"error\[([-\w]+)\]", output))


def helm_statuses(project):
    releases = json.loads(project.run("helm", "list", "-A", "--deployed", "--failed", "--pending", "-o", "json").stdout)
    return {release["name"]: release["status"] for release in releases}


def recover(project):
    """Gives what it did."""
    code, report = project.bordure("recover", "--stack", project.stack)
    assert (code, report["findings"]) == (0, []), report
    return "\n".join(report["done"])


@contextlib.contextmanager
def nothing_written(project):
    """By the user of the kubeconfig. The cluster's controllers go on writing."""
    user = project.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}").stdout
    before = len(project.audit_log())
    yield
    ours = (event for event in project.audit_log()[before:] if event["user"]["username"] == user)
    assert [event["requestURI"] for event in ours if "selfsubjectreviews" not in event["requestURI"]] == []


def refused(project, config):
    """Gives the diagnostics of an `up` that must stop before its first write."""
    project.configure(config)
    with nothing_written(project):
        return project.failing_up()


def helper_objects(project):
    """What a gate makes or marks for a while."""
    kinds = "httproutes,grpcroutes,referencegrants,deployments,services,configmaps,secrets"
    routes = json.loads(project.kubectl("get", kinds, "-A", "-o", "json").stdout)["items"]
    marks = {f"bordure/{mark}" for mark in ("helper", "changing", "previous-spec", "stage", "unproven", "trial")}
    metadata = (route["metadata"] for route in routes)
    return [each["name"] for each in metadata if marks & {*each.get("labels", ()), *each.get("annotations", ())}]


def warnings(output):
    return set(re.findall(r"warning\[([-\w]+)\]", output))
