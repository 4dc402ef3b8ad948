"""Whether a Cilium that someone else installed sees each client's address, as the plan has assumed."""

from collections.abc import Iterator

from ....findings import Code, Finding, Place, error
from ....plan.model import Plan
from ..installation import CiliumSetup
from ..rules.allow_lists import why_not_held


def check(plan: Plan, found: CiliumSetup) -> Iterator[Finding]:
    if not found.hiding_clients:
        return
    message = f"no allow-list can hold: {why_not_held(found)}"
    for place in _allow_lists(plan):
        yield error(
            Code.ACCESS_IMPOSSIBLE, message, "Have the proxy before the Gateway keep the list, or use a login.", place
        )
    for name, team in plan.teams.items():
        direct = {listener.gateway for listener in team.contract.listeners}.difference(team.contract.behind_proxy)
        if direct and plan.config.teams[name].deployers:
            fix = f"Repeat {found.hiding_clients[0].path} under cilium.values, so that admission refuses allow-lists."
            place = plan.stack.place("teams", name, "deployers")
            yield error(Code.ACCESS_IMPOSSIBLE, f"the team {name} may write allow-lists, and {message}", fix, place)


def _allow_lists(plan: Plan) -> Iterator[Place]:
    for name, app in plan.config.apps.items():
        if app.access and app.access.from_:
            yield plan.stack.place("apps", name, "access", "from")
    for name, team in plan.config.teams.items():
        for index, host in enumerate(team.hosts):
            if host.access and host.access.from_:
                yield plan.stack.place("teams", name, "hosts", index, "access", "from")
