"""Finds what routes bring along from an Ingress or the specification, and has no such meaning on their Gateway."""

import re
from collections.abc import Iterator

from ..controllers.traits import Controller
from ..findings import Code, Finding, error, warning
from ..routing import actions
from ..routing.routes import Route
from .subject import Subject

_CAPTURE = re.compile(r"\$(\{?\d|(request_uri|uri|host|scheme|args|is_args)\b)")


def check(subject: Subject) -> Iterator[Finding]:
    for route in subject.verdicts.backend_faults:
        yield from _captures(route)
    for route, controller in subject.verdicts.controllers(lambda each: each.strips_prefix_by_pattern).items():
        yield from _mangled_paths(route, controller)


def _mangled_paths(route: Route, controller: Controller) -> Iterator[Finding]:
    for rule in route.rules:
        action, match = rule.redirect or rule.rewrite, rule.matches[0]
        if action and action.path and action.path.is_prefix:
            path = f"{match.prefix}/page"
            meant = actions.specified_path(match, action.path, path)
            made = actions.new_path(controller, match, action.path, path, is_redirect=bool(rule.redirect))
            if made != meant:
                message = f"{route} should turn {path} into {meant}, and {controller.name} makes it {made}"
                fix = (
                    "End a redirect's new prefix with / only if the matched prefix is /. End a rewrite's with // then."
                )
                yield warning(Code.REDIRECT_MANGLES_PATH, message, fix, route.place(rule, "filters"), route)


def _captures(route: Route) -> Iterator[Finding]:
    for rule in route.rules:
        for change in (action.path for action in (rule.rewrite, rule.redirect) if action and action.path):
            if _CAPTURE.search(change.value):
                message = f"{route}: {change.value} holds a variable of nginx's, which the Gateway sends as it is"
                fix = "To strip a prefix, match that prefix and replace it with /. For a real $, write %24."
                yield error(Code.CAPTURE_IN_PATH, message, fix, route.place(rule, "filters"), route)
