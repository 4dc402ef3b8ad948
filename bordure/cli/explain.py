"""`bordure explain`."""

import dataclasses
import ipaddress
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..controllers.cilium.rules import envoy_limits
from ..findings import CannotTell, Code, Finding, Place, Severity
from ..ingress import answers
from ..ingress.controller import NginxController, class_of, every_ingress, hosts_of, nginx_classes
from ..ingress.installations import installations
from ..ingress.servers import Nginx
from ..kube import hostnames
from ..kube.objects import GATEWAY_GROUP
from ..kube.route_kinds import TRANSPORTS
from ..routing import Explanation, Outcome, Request, assumed, route_request
from ..routing.explanations import route_connection
from ..routing.requests import DEFAULT_PORTS
from ..routing.routes import Route, Rule
from ..rules import route_attachment, schemas
from ..rules.subject import Subject
from ..sources.inputs import require_readable
from .inputs import Inputs, input_options
from .output import format_option, print_findings, print_json, print_lines

Headers = tuple[tuple[str, str], ...]

_GUARDS = (
    "whitelist-source-range",
    "allowlist-source-range",
    "denylist-source-range",
    "auth-url",
    "auth-type",
    "auth-tls-secret",
)
CAVEATS = (Code.VARIABLE_UNKNOWN, Code.NOT_RENDERED, Code.CHART_FAILED, Code.KUSTOMIZATION_FAILED)


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon or not name.strip():
        raise click.BadParameter(f"write {line!r} as 'NAME: VALUE'")
    return name.strip(), value.strip()


header_option = click.option(
    "--header",
    "-H",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    type=_header,
    help="A header of the request. Host overrides the URL's host, as in curl.",
)
gateway_option = click.option(
    "--gateway", metavar="NS/NAME", help="Ask this Gateway. Default: the one that serves the host."
)


@click.command("explain")
@click.argument("url")
@click.option("--request", "-X", "method", metavar="METHOD", default="GET", help="The request's method.")
@click.option("--from", "client", metavar="ADDRESS", type=ipaddress.ip_address, help="The client's address.")
@header_option
@gateway_option
@input_options
@format_option()
def command(
    output: str, url: str, method: str, headers: Headers, gateway: str | None, client: object, **given: Any
) -> None:
    """Where does this request go, and why not elsewhere? Needs no cluster, and sends nothing.

    Exits with 0 whatever happens to the request.

    \b
    Examples:
      bordure explain --stack prod https://shop.example.org/api/cart
      bordure explain -f routes/ -X POST -H 'x-canary: always' https://shop.example.org/
      bordure explain --stack prod tcp://git.example.org:22
    """
    try:
        scheme, _, rest = url.partition("://")
        transport = scheme.upper() if scheme.upper() in TRANSPORTS else None
        request = Request.from_url(f"http://{rest}" if transport else url, method.upper(), headers, gateway)
        request = dataclasses.replace(request, client=str(client) if client else None)
    except ValueError as problem:
        raise click.BadParameter(str(problem), param_hint="URL") from None
    subjects, findings = Inputs(**given).subjects()
    require_readable(findings)
    subject, explanation, assumptions = _in_best_cluster(subjects, request, transport)
    # These are the errors that make the prediction itself unsound.
    findings += [*(subject.plan.findings if subject.plan else ()), *schemas.typos(subject)]
    findings += [
        *envoy_limits.check(subject),
        *route_attachment.refused_ports(subject),
        *(left_out := _why_left_out(subject)),
    ]
    if left_out and not (subject.verdicts.gateways or subject.verdicts.routes):
        raise CannotTell(*left_out)
    errors = [finding for finding in findings if finding.severity is Severity.ERROR]
    assumptions += (finding.message for finding in findings if finding.code in CAVEATS and finding not in errors)
    if output == "json":
        caveats = {"assumptions": assumptions, "findings": [finding.as_json() for finding in errors]}
        print_json({**explanation.as_json(), **caveats})
        return
    print_lines(_lines(url if transport else f"{request.method} {request.url}", request, explanation))
    print_lines(f"assumed: {sentence}" for sentence in assumptions)
    if errors:
        click.echo("\nThat holds only once these errors are fixed:", err=True)
        print_findings(errors, output, to_stderr=True)


def _why_left_out(subject: Subject) -> list[Finding]:
    """Give the schema's errors for the Gateways and routes that could not be read."""
    verdicts = subject.verdicts
    read = {route.manifest.identity for route in verdicts.backend_faults}
    read |= {owner.manifest.identity for owner in verdicts.owners.values()}
    wanted = (own for own in subject.objects if own.is_route or own.kind in ("Gateway", "ListenerSet"))
    unread = [manifest for manifest in wanted if manifest.group == GATEWAY_GROUP and manifest.identity not in read]
    return list(schemas.check(dataclasses.replace(subject, objects=unread))) if unread else []


def _in_best_cluster(
    subjects: Sequence[Subject], request: Request, transport: str | None
) -> tuple[Subject, Explanation, list[str]]:
    """Explain the request in the first cluster that has a route for it, with notes on the other clusters."""
    asked = [candidate for candidate in subjects if request.gateway in candidate.verdicts.gateways] or subjects
    answers = [(candidate, *_explain(candidate, request, transport)) for candidate in asked]
    subject, explanation, assumptions = min(
        answers, key=lambda answer: (not answer[1].route, _is_unserved(answer[1]), not answer[1].listener)
    )
    notes = [f"This is in the cluster {subject.files.name}."] if len(subjects) > 1 else []
    for cluster, other, _ in answers:
        if cluster is not subject and other.route:
            notes.append(f"In {cluster.files.name}, it {other}.")
    gateway = subject.verdicts.gateways.get(explanation.gateway or "")
    if (gateway.controller if gateway else subject.verdicts.assumed).leaks_routes and not subject.is_cilium_assumed:
        notes.append(f"This allows for the known faults of Cilium {subject.cilium}, which `check` names.")
    return subject, dataclasses.replace(explanation, notes=(*explanation.notes, *notes)), list(assumptions)


def _explain(subject: Subject, request: Request, transport: str | None) -> tuple[Explanation, Sequence[str]]:
    verdicts = subject.verdicts
    if transport:
        return route_connection(verdicts, transport, request.port, request.gateway), verdicts.assumptions
    host = request.bare_authority.lower()
    explanation, assumptions = _by_either(subject, request, host)
    for release, place in subject.files.charts_naming(host).items():
        reason = f"the values of the chart {release.chart} name this host{_where(place)}, and it was not fully rendered"
        if _is_unserved(explanation):
            explanation = _unknown(explanation, reason)
        else:
            explanation = _noted(explanation, f"T{reason[1:]}.")
    return explanation, assumptions


def _is_unserved(explanation: Explanation) -> bool:
    return not explanation.route and (explanation.status == 404 or explanation.outcome is Outcome.UNREACHABLE)


def _noted(explanation: Explanation, *notes: str) -> Explanation:
    return dataclasses.replace(explanation, notes=(*explanation.notes, *notes))


def _unknown(explanation: Explanation, reason: str) -> Explanation:
    """Return that the answer is not known, and keep the predicted one as a note."""
    unknown = dataclasses.replace(explanation, outcome=Outcome.UNKNOWN, status=None, reason=reason)
    return _noted(unknown, f"Apart from that, it {explanation}.")


def _by_either(subject: Subject, request: Request, host: str) -> tuple[Explanation, Sequence[str]]:
    """Explain the request by whichever has its host, a Gateway or ingress-nginx. If both do, a note gives nginx's."""
    verdicts, ingresses = subject.verdicts, every_ingress(subject.objects)
    if not ingresses or request.gateway:
        return _by_gateway(subject, request)
    classes = set(nginx_classes(subject.objects)).union(*(own.classes for own in installations(subject.files)))
    # An Ingress with no class goes to the default one, which is taken to be nginx's.
    controllers = [Nginx(NginxController(subject.files, name)) for name in sorted(classes) or [""]]
    nginx = max(controllers, key=lambda own: (host in own.servers, own.server(host) is not None))
    if not (verdicts.gateways or subject.plan or verdicts.routes):
        explanation, assumptions = _by_nginx(nginx, request)
    else:
        explanation, assumptions = _by_gateway(subject, request)
        if nginx.server(host) and explanation.route:
            other = _by_nginx(nginx, request)[0]
            note = f"An Ingress has this host too, and DNS decides which is asked. Through ingress-nginx, it {other}."
            explanation = _noted(explanation, note, *other.notes[:1])
        elif nginx.server(host):
            note = f"No route takes it. If DNS leads to a Gateway, it {explanation}."
            explanation, assumptions = _by_nginx(nginx, request)
            explanation = _noted(explanation, note)
    for ingress in (own for own in ingresses if class_of(own) not in (*classes, "")):
        if any(hostnames.covers(name, host) for name in hosts_of(ingress)):
            reason = (
                f"{ingress}{_where(ingress.place())} has this host, and its class {class_of(ingress)} is not nginx's"
            )
            explanation = (
                _unknown(explanation, reason) if _is_unserved(explanation) else _noted(explanation, f"{reason}.")
            )
    return explanation, assumptions


def _by_gateway(subject: Subject, request: Request) -> tuple[Explanation, Sequence[str]]:
    verdicts = subject.verdicts
    if verdicts.gateways or subject.plan or not verdicts.lone_routes:
        if request.gateway and request.gateway not in verdicts.gateways:
            known = ", ".join(verdicts.gateways) or "none"
            raise click.BadParameter(f"the input has no such Gateway; it has {known}", param_hint="--gateway")
        return route_request(verdicts, request), verdicts.assumptions
    ports = DEFAULT_PORTS | {request.scheme: request.port}
    explanation = route_request(assumed.judge_lone_routes(subject.objects, verdicts, subject.cilium, ports), request)
    return dataclasses.replace(explanation, gateway=None, listener=None), (*verdicts.assumptions, assumed.ASSUMPTION)


def _by_nginx(nginx: Nginx, request: Request) -> tuple[Explanation, Sequence[str]]:
    explanation, location = answers.answer(nginx, request)
    notes = [f"The path {location.path} of {location.ingress} takes it ({location.place})."] if location else []
    if location and (guards := [guard for guard in _GUARDS if location.get(guard)]):
        notes.append(f"The client must first pass its {' and '.join(guards)}.")
    defaults = "" if nginx.controller.config_map else ", with its default settings"
    assumption = f"This is what ingress-nginx answers{defaults}."
    return dataclasses.replace(explanation, notes=(*notes, *explanation.notes), answerer="nginx"), [assumption]


def _lines(asked: str, request: Request, explanation: Explanation) -> Iterator[str]:
    yield f"{asked} {explanation}"
    if explanation.listener:
        yield f"  listener  {explanation.listener.name} of {explanation.listener.manifest}"
    if explanation.route:
        yield f"  route     {_name(explanation.route, explanation.rule)}"
    if explanation.forwarded and explanation.forwarded != (request.authority, request.target):
        yield "  rewritten to Host {}, path {}".format(*explanation.forwarded)
    if explanation.access:
        yield f"  only for  {explanation.access}"
    yield from (f"  limit     {limit}" for limit in explanation.demands.limits)
    yield from (f"  policy    {policy}{_where(policy.place())}" for policy in explanation.demands.policies)
    for side, changes in (("request", explanation.request_headers), ("response", explanation.response_headers)):
        for name, value in changes.items():
            yield f"  {side:<10}without {name}" if value is None else f"  {side:<10}with {name}: {value}"
    for note in explanation.notes:
        yield f"  note      {note}"
    if explanation.lost:
        yield "Not taken:"
    for loser in explanation.lost:
        yield f"  {_name(loser.route, loser.rule)}"
        yield f"      {loser.reason}"


def _name(route: Route, rule: Rule | None) -> str:
    where = _where(route.place(rule) if rule else route.manifest.place())
    return f"{route}, rule {rule.index}{where}" if rule else f"{route}{where}"


def _where(place: Place) -> str:
    return f" ({dataclasses.replace(place, path=None)})" if place.file else ""
