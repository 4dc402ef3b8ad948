"""Proves that every rule and every backend of an app answers, on every address."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future

from ..cluster import lookup, workloads
from ..cluster.api import ApiClient, Forbidden, if_allowed
from ..cluster.snapshot import Snapshot
from ..cluster.tally import Tally
from ..cluster.waiting import cancelled, require_none, say, wait_for
from ..controllers.envoy_gateway.health.diagnose import refusals as broken_policies
from ..controllers.envoy_gateway.installation import GUARDING
from ..controllers.envoy_gateway.policies import names
from ..findings import CannotTell, Code, Finding, FindingsError, error
from ..health import backends, rollouts, route_status
from ..kube import hostnames, kinds
from ..kube.addresses import of_load_balancer
from ..kube.objects import Kind, Manifest, condition
from ..kube.route_kinds import HTTP_KINDS
from ..plan.contract import ClientSettings, TeamListener
from ..plan.metadata import APP_LABEL, CHANGING
from ..plan.steps import BackendRef, GatedRoute, ProveApp, ServedHost, StepOptions
from ..probe import curl, curl_pod, proofs
from ..probe.checks import Check, Prediction
from ..probe.failures import Standard
from ..routing import Outcome
from ..routing.routes import ParentRef, Route, Rule, read_route
from . import gates, helper_routes, limits, route_policies, steadiness, twins, users
from .helper_routes import BackendTrial

_GRACE_SECONDS = 3
"""How long a rejection must last to count, since a controller may judge a route before its new listener."""


def prove_app(cluster: ApiClient, options: StepOptions, app: ProveApp) -> None:
    """Prove the app's workloads and routes, after Pulumi has written them."""
    gate = AppGate(cluster, options, app)
    try:
        with gate.explained():
            gate.await_rollouts()
            if app.routes:
                _prove_routes(gate)
    except FindingsError as failure:
        outcome = "its routes and workloads are as this run declares them, and nothing was deleted"
        raise failed(app, failure, outcome, gate.experience(app.routes)) from None
    finally:
        gate.remove_helpers(gate.helpers())


def _prove_routes(gate: "AppGate") -> None:
    app, every = gate.app, list[BackendTrial]()
    checks = wait_for(gate.checks, gate.timeout)
    # Only the run that deploys a backend answers for what it has stopped serving.
    compares = bool(app.workloads) or app.rests_on_values
    if compares:
        gate.standard.served = users.served_before(gate.live_routes(), checks)
    if app.needs_backend and not app.rehearsed:
        hosts = {gated.manifest.identity: gated for gated in app.routes}
        for route in gate.prediction.routes:
            for served in helper_routes.places(own := hosts[route.manifest.identity], own.hosts, ()):
                every += gate.trials(route, served, checks)
    trials = [trial for trial in every if not _is_shown(trial, checks, gate.prediction)]
    unproven = _prove_once(gate, trials, checks)
    if shown := [trial for trial in every if trial not in trials]:
        # Another app may have answered in a backend's place. Its route was in the cluster by then, so it is seen now.
        now = gate.among_others()
        unproven += (trial for trial in shown if not _is_shown(trial, checks, now))
    if unproven:
        _prove_with(gate, unproven, ())
    credentials = app.probe.headers if app.probe else {}
    wait_for(lambda: require_none(limits.problems(checks, credentials, gate.resolved(), gate.run)), gate.timeout)
    _mark_proven(gate, gate.served(checks) if compares else {})


def _prove_once(gate: "AppGate", trials: Sequence[BackendTrial], checks: Sequence[Check]) -> list[BackendTrial]:
    """Run the trials that no other gate of this run has taken on, and return those that failed in another gate.

    Cilium rebuilds the whole Gateway for each helper, so of the apps that share a backend only one tries it alone.
    The others reach it through their own rules.
    """
    own = Future[bool]()
    outcomes = [gate.app.tried.setdefault(trial.dedupe_key, own) if trial.dedupe_key else own for trial in trials]
    taken = [trial for trial, outcome in zip(trials, outcomes, strict=True) if outcome is own]
    repeated = list(filter(None, (trial.through_rule() for trial in trials if trial not in taken)))
    gate.drawn.update(repeated)
    try:
        _prove_with(gate, taken, [*checks, *repeated])
        own.set_result(True)
    finally:
        if not own.done():
            own.set_result(False)
    return [trial for trial, outcome in zip(trials, outcomes, strict=True) if not outcome.result()]


def _mark_proven(gate: "AppGate", served: Mapping[Check, int]) -> None:
    for live in gate.seen.values():
        note = users.note_for(live, served)
        if CHANGING in live.labels or note != live.annotations.get(users.SERVED):
            gate.cluster.patch(live, {"metadata": {"labels": {CHANGING: None}, "annotations": {users.SERVED: note}}})


def _prove_with(gate: "AppGate", trials: Sequence[BackendTrial], checks: Sequence[Check]) -> None:
    helpers, alone = helper_routes.make_routes(gate.app, trials, repeats=1)
    gate.apply_helpers(helpers)
    gate.prove([*gate.app.routes, *helpers], [*checks, *gate.revisions_of(helpers), *alone])


def _is_shown(trial: BackendTrial, checks: Sequence[Check], prediction: Prediction) -> bool:
    """Tell whether a check of the app's own rules can reach only this backend, so that it needs no helper."""
    for check in [trial.like] if trial.like else checks:
        is_open = check.rule and not (check.rule.has_auth or check.is_revision or check.demands.rate_limit)
        is_there = check.listener.gateway == trial.served.listener.gateway
        if is_open and is_there and prediction.services_for(check.request) == {trial.service}:
            return True
    return False


def _may_compete(live: Manifest, app: ProveApp, routes: Sequence[GatedRoute]) -> bool:
    if helper_routes.LABEL in live.labels and not helper_routes.is_another_apps_copy(app, live):
        return False
    served = itertools.chain.from_iterable(route.hosts for route in routes)
    pairs = itertools.product(served, live.spec.get("hostnames") or [hostnames.ANY])
    return any(hostnames.overlap(own.host, name) for own, name in pairs)


def _services(rules: Iterable[Rule]) -> list[BackendRef]:
    shares = (to for rule in rules for to in (*rule.shares, *filter(None, [rule.auth])))
    return list(dict.fromkeys(BackendRef(namespace=to.namespace, name=to.name, port=to.port or 0) for to in shares))


def _logged_in(drawn: Sequence[Check], probes: Sequence[Check]) -> list[Check]:
    """Copy the checks of the probe's rule with the probe's headers, since only those get past its login."""
    copies = []
    for check, probe in itertools.product(drawn, probes):
        if probe.request.headers and check.expected.behind_auth and probe.rule is check.rule and not check.is_made_up:
            request = dataclasses.replace(check.request, headers=probe.request.headers)
            copies.append(dataclasses.replace(check, request=request, expected=probe.expected._replace(status=None)))
    return copies


def failed(app: ProveApp, failure: FindingsError, outcome: str, now: users.Experience | None = None) -> FindingsError:
    """Return the error of an app that failed its gate. `outcome` says what this run has left in the cluster."""
    message, fix = f"{app.name} did not pass: {outcome}", "Fix what is named above, and run `pulumi up`."
    if now:
        message = f"{app.name} did not pass, and {now.summary}: {outcome}"
    if now and now.is_outage:
        fix += " If this run caused it, restore the config and the manifests that last worked, and run `pulumi up`."
    kind = CannotTell if isinstance(failure, CannotTell) else FindingsError
    return kind(*failure.findings, error(Code.CHANGE_FAILED, message, fix, subject=app.name))


class AppGate:
    """Makes and sends the checks of one app, for the rehearsal, the switch and the final proof."""

    def __init__(self, cluster: ApiClient, options: StepOptions, app: ProveApp) -> None:
        self.cluster, self.app, self.timeout = cluster, app, options.timeout
        self.run = curl_pod.runner(cluster, options)
        self.seen: dict[tuple[str, str, str], Manifest] = {}
        """The routes as the cluster last showed them, by identity."""
        self.standard = Standard(may_throttle=bool(app.rehearsed))
        self.tolerance = steadiness.Tolerance(self.send, max(app.rehearsed, default=0))
        self.sent: dict[frozenset[str], Tally] = collections.defaultdict(Tally)
        """The gate's own requests, by the backends that may have got them. The proxy counts them with the users'."""
        self._rejected_since: dict[Finding, float] = {}
        self._renamable: dict[tuple[str, str, str], bool] = {}
        self.drawn: set[Check] = set()
        """The requests that were made up for the app's rules."""

    @functools.cached_property
    def client(self) -> ClientSettings:
        return self.app.client or lookup.read_contract(self.cluster, self.app.team)[1]

    def resolved(self) -> ClientSettings:
        return lookup.resolve_reachable(self.cluster, self.client, from_pod=self.run is not curl.run_here)

    def explained(self) -> contextlib.AbstractContextManager[None]:
        listeners = [served.listener for route in self.app.routes for served in route.hosts]
        if not listeners:
            return contextlib.nullcontext()
        return gates.explained(self.cluster, self.client, listeners, self.app.namespaces)

    def await_rollouts(self, skipped: Sequence[Manifest] = (), meanwhile: Callable[[], None] | None = None) -> None:
        """Wait for the app's workloads and load balancers, except those that are yet to be written."""
        later = {(made.kind, made.key) for made in skipped}
        for namespace, _, name in (key.partition("/") for key in self.app.services):
            twins.follow(self.cluster, namespace, name)

        def problems() -> Iterator[Finding | None]:
            if meanwhile:
                meanwhile()
            for workload in (it for it in self.app.workloads if (it.kind, f"{it.namespace}/{it.name}") not in later):
                live = self._require(
                    Kind("apps/v1", workload.kind), workload.namespace, workload.name, Code.WORKLOAD_NOT_READY
                )
                yield None if workloads.is_idle(live) else rollouts.problem(self.cluster, live)
            for namespace, _, name in (
                key.partition("/") for key in self.app.load_balancers if ("Service", key) not in later
            ):
                if not of_load_balancer(live := self._require(kinds.SERVICE, namespace, name, Code.NO_ADDRESS)):
                    fix = "Have exposition.lbIpam.services select it, or see why no cloud gives it one."
                    yield error(Code.NO_ADDRESS, f"the {live} has been given no address", fix, subject=live)

        wait_for(lambda: require_none(problems()), self.timeout)

    def checks(self, *, is_live: bool = False) -> list[Check]:
        """Return the app's checks. Raise Pending if the routes contradict an assertion, as more may yet come."""
        app = self.app
        others_matter = is_live or app.probe or app.expect or self._guarded
        self.prediction = self.among_others() if others_matter else Prediction(app.routes, self.client)
        asked = list(self.prediction.of_probe(app.probe)) if app.probe else []
        drawn = self.prediction.of_rules()
        drawn += [*_logged_in(drawn, asked), *self.prediction.of_forgeries(drawn)]
        for assertion in app.expect:
            found = list(self.prediction.of_assertion(assertion))
            require_none(result for result in found if isinstance(result, Finding))
            asked += (result for result in found if isinstance(result, Check))
            if not found:
                say(f"not sent, since it is unsafe or for another app's host: {assertion.method} {assertion.url}")
        for route in (gated for gated in app.routes if gated.manifest.kind == "UDPRoute"):
            say(f"UDP cannot be proven: of the {route.manifest}, only its status and its pods are checked")
        needed = (check for check in drawn if app.needs_backend or check.is_revision)
        self.drawn = {check for check in drawn if check.rule}
        self.standard.asked = asked
        return [*needed, *asked] or self.prediction.of_hosts()

    def among_others(self, routes: Sequence[GatedRoute] | None = None) -> Prediction:
        """Predict for the app's routes, or for these, beside the team's other routes for the same hosts."""
        routes = self.app.routes if routes is None else routes
        snapshot, others = Snapshot(self.cluster), list[Manifest]()
        for namespace in self.app.namespaces:
            others += (live for live in snapshot.routes(namespace) if _may_compete(live, self.app, routes))
        return Prediction(routes, self.client, [*others, *self._policies])

    @property
    def _guarded(self) -> list[TeamListener]:
        """Return the app's listeners on which policies can stand between a request and its route."""
        return [served.listener for route in self.app.routes for served in route.hosts if served.listener.has_policies]

    @functools.cached_property
    def _policies(self) -> list[Manifest]:
        """Return the live policies that may bear on the app, and then those that it declares, which replace them."""
        homes = {*self.app.namespaces, *(listener.namespace for listener in self._guarded)} if self._guarded else ()
        live = (policy for home in sorted(homes) for policy in Snapshot(self.cluster).policies(home))
        return [*live, *map(Manifest, self.app.policies)]

    def live_routes(self) -> Iterator[Manifest]:
        declared = (route.manifest for route in self.app.routes)
        return filter(None, (self.cluster.get(route.api_kind, route.name, route.namespace) for route in declared))

    def served(self, checks: Sequence[Check]) -> dict[Check, int]:
        asked = checks if self.app.needs_backend else ()
        return wait_for(lambda: users.served(asked, self.resolved(), self.run), self.timeout)

    def experience(self, routes: Sequence[GatedRoute]) -> users.Experience | None:
        """Find out what users get from these routes now, where that can be told."""
        if not (routes and self.app.needs_backend) or ((event := cancelled.get()) and event.is_set()):
            return None
        with contextlib.suppress(FindingsError):  # The failure that led here is the one to report.
            return users.experience(self.among_others(routes).of_rules(), self.resolved(), self.run, self.standard)
        return None

    def _redrawn(self, checks: Sequence[Check]) -> list[Check]:
        """Replace each made-up request that another app of the team, deployed meanwhile, would now take."""
        if self.drawn.isdisjoint(checks):
            return list(checks)
        prediction = self.among_others()
        fresh = list(filter(None, (prediction.redrawn(check) if check in self.drawn else check for check in checks)))
        self.drawn |= set(fresh) - set(checks)
        return fresh

    def revisions_of(self, routes: Sequence[GatedRoute]) -> list[Check]:
        return [check for check in Prediction(routes, self.client).of_rules() if check.is_revision] if routes else []

    def may_rename(self, route: Manifest) -> bool:
        """Tell whether a route of another name can stand in for this one, as a helper or a copy does.

        Two TLSRoutes for one host would stall the Gateway, and a policy that names the route would miss the other.
        """
        if route.identity not in self._renamable:
            may_have_policy = bool(self.client.foreign) and route.kind in HTTP_KINDS
            is_named = may_have_policy and route_policies.names_route(self.cluster, route)
            is_named |= any(policy.api_kind in GUARDING and names(policy, route) for policy in self._policies)
            if is_named:
                say(f"a policy may name {route}, so its backends are tried only under that name")
            self._renamable[route.identity] = route.kind in HTTP_KINDS and not is_named
        return self._renamable[route.identity]

    def trials(self, route: Route, served: ServedHost, checks: Sequence[Check]) -> Iterator[BackendTrial]:
        """Yield a trial for each backend with a weight, and each distinct request that its rules would send it."""
        tried = set()
        for rule in (
            own_rule for own_rule in route.rules if not own_rule.is_gate_rule and self.may_rename(route.manifest)
        ):
            own = [
                check for check in checks if check.rule is rule and check.listener.gateway == served.listener.gateway
            ]
            forwarded: list[Check | None] = [
                check for check in own if check.predicted and check.predicted.outcome is Outcome.FORWARD
            ]
            for like, backend in ((like, backend) for like in forwarded or [None] for backend in rule.shares):
                trial = BackendTrial(route, rule, backend, served, like)
                # A gRPC helper cannot rewrite a call, so all its requests are alike.
                request = like.request.target if like and route.kind == "HTTPRoute" else None
                asks_more = like and (like.expected.status or like.expected.location or like.expected.behind_auth)
                if (key := (trial.service, request and (rule, request), like if asks_more else None)) not in tried:
                    tried.add(key)
                    yield trial

    def await_revisions(self, routes: Sequence[GatedRoute], checks: Sequence[Check], timeout: float) -> None:
        """Wait until the proxy serves the routes' revisions. Earlier answers say nothing about the new rules."""
        dated = [check for check in checks if check.is_revision]

        def attempt() -> None:
            require_none([finding for route in routes for finding in self._obstacles(route.manifest)])
            require_none(broken_policies(self.cluster, map(Manifest, self.app.policies)))
            if stale := proofs.of_checks(dated, self.resolved(), self.run).findings:
                # A policy's refusal shows no revision while the backend of the gate's rule has no ready pod.
                guarded = (check.rule for check in dated if check.rule and check.listener.has_policies)
                require_none(backends.unready(Snapshot(self.cluster), _services(guarded)))
                require_none(stale)

        wait_for(attempt, timeout)

    def await_gone(self, routes: Sequence[GatedRoute], timeout: float) -> None:
        checks, client = self.revisions_of(routes), self.resolved()
        wait_for(lambda: require_none(proofs.of_removals(checks, client, self.run)), timeout)

    def send(self, checks: Sequence[Check], samples: int) -> proofs.Round:
        self.standard.may_throttle |= samples > 0
        result = proofs.of_checks(checks, self.resolved(), self.run, self.standard, samples)
        for check, sent in result.tallies.items():
            self.sent[frozenset([check.counted]) if check.counted else check.services] += sent
        return result

    def await_answers(
        self, routes: Sequence[GatedRoute], checks: Sequence[Check], timeout: float, *, samples: bool = True
    ) -> None:
        services = _services(rule for route in routes for rule in read_route(route.manifest).rules)
        rest = [check for check in checks if not check.is_revision]

        def send(samples: int) -> proofs.Round:
            nonlocal rest
            require_none(backends.unready(Snapshot(self.cluster), services * self.app.needs_backend))
            result = self.send(rest, samples)
            rest = self._redrawn(rest) if result.findings else rest
            return result

        count = steadiness.SAMPLES if samples and any(map(proofs.is_worth_repeating, rest)) else 0
        steadiness.await_steady(send, timeout, count, lambda: self.tolerance.covers(rest))

    def prove(self, routes: Sequence[GatedRoute], checks: Sequence[Check]) -> None:
        self.await_revisions(routes, checks, self.timeout)
        # A change of this run has just sent its samples to these very backends.
        self.await_answers(routes, checks, self.timeout, samples=not self.app.rehearsed)

    def apply_helpers(self, helpers: Sequence[GatedRoute]) -> None:
        for route in helpers:
            try:
                self.cluster.apply(route.manifest)
            except Forbidden as refusal:
                message = (
                    f"the gate needs the route {route.manifest.key} for a moment, and may not make it: {refusal.reason}"
                )
                fix = "Fix what the message names. Under maxRoutes, leave room for the gate's own routes."
                raise FindingsError(error(Code.CLUSTER_REFUSED, message, fix)) from None

    def helpers(self) -> list[Manifest]:
        """Return this app's helper routes that are in the cluster."""
        labels = f"{helper_routes.LABEL}={self.app.owner},{APP_LABEL}={self.app.name}"
        homes = {
            (Kind(kinds.HTTP_ROUTE.api_version, route.manifest.kind), route.manifest.namespace)
            for route in self.app.routes
        }
        return [helper for home in homes for helper in self.cluster.list(*home, labels=labels, only_metadata=True)]

    def remove_helpers(self, helpers: Sequence[Manifest]) -> None:
        for helper in helpers:
            self.cluster.delete(helper)

    def _require(self, kind: Kind, namespace: str, name: str, code: Code) -> Manifest:
        if live := self.cluster.get(kind, name, namespace):
            return live
        key = f"{namespace}/{name}"
        raise FindingsError(
            error(code, f"{kind.kind} {key} is not in the cluster", "Run `pulumi up --refresh`.", subject=key)
        )

    def _obstacles(self, declared: Manifest) -> Iterator[Finding]:
        """Yield the route's problems that waiting may cure. Raise FindingsError for a rejection that lasts."""
        live = self._require(declared.api_kind, declared.namespace, declared.name, Code.ROUTE_MISSING)
        self.seen[live.identity], route = live, read_route(live)
        refusals = {parent: route_status.refusal(route, parent) for parent in route.parents if parent.owner}
        for parent, refusal in refusals.items():
            if refusal and refusal.code is Code.ROUTE_REJECTED and self._has_lasted(refusal, parent):
                raise FindingsError(refusal)
        yield from filter(None, refusals.values())
        for reason, said in () if any(refusals.values()) else route_status.unresolved(route):
            if self.app.needs_backend or reason != "BackendNotFound":
                message = f"{route} has a backend that cannot be used: {reason}, {said}"
                fix = "Deploy that Service, or get it shared. An app that runs nothing yet can set probe: false."
                yield error(Code.NO_READY_BACKEND, message, fix, subject=route)

    def _has_lasted(self, rejection: Finding, parent: ParentRef) -> bool:
        kind = Kind(kinds.GATEWAY.api_version, parent.kind)
        live = if_allowed(lambda: self.cluster.get(kind, parent.name, parent.namespace))
        if live and not live.is_current(condition(live.status, "Accepted")):
            self._rejected_since.pop(rejection, None)
            return False
        return time.monotonic() - self._rejected_since.setdefault(rejection, time.monotonic()) >= _GRACE_SECONDS
