"""Proves that a team's protected hosts are closed. Admission judges only writes, so an older route may open one."""

from collections.abc import Iterator

from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, wait_for
from ..findings import Code, Finding, error
from ..plan import policy, policy_access
from ..plan.steps import ProveClosed, StepOptions
from ..validation import policies
from . import helper_routes, twins


def prove_closed(cluster: ApiClient, options: StepOptions, step: ProveClosed) -> None:
    logins = [login for login in dict.fromkeys(access.login for access in step.contract.access.values()) if login]

    def attempt() -> None:
        for login in logins:
            twins.follow(cluster, login.namespace, login.service)
        require_none([*_open_routes(Snapshot(cluster), step), *(twins.obstacle(cluster, login) for login in logins)])

    wait_for(attempt, options.timeout)


def _open_routes(snapshot: Snapshot, step: ProveClosed) -> Iterator[Finding]:
    contract = step.contract
    variables, _ = policy.route_checks(
        contract, {(listener.namespace, listener.gateway) for listener in contract.listeners}
    )
    spec = {
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "validations": [{"expression": test, "message": message} for test, message in policy_access.checks(contract)],
    }
    for namespace in contract.namespaces:
        for route in snapshot.routes(namespace):
            if step.labels.items() <= route.labels.items() or helper_routes.LABEL in route.labels:
                continue
            if denial := next(policies.denials(spec, route, route.body, {"metadata": {"name": namespace}}), None):
                message = f"{route} of the team {contract.team} is older than its host's protection, and lacks it"
                fix = f"Have the team apply it anew, or delete it. Then run `pulumi up`. {denial}"
                yield error(Code.PROTECTION_BYPASSED, message, fix, subject=route)
