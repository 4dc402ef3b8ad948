"""Predicts from objects what their controller will accept, and where a request goes."""

from .examples import Witness, witnesses
from .explanations import Explanation, Outcome, route_request
from .requests import Request
from .verdicts import ListenerVerdict, RouteVerdict, Verdicts, judge

__all__ = [
    "Explanation",
    "ListenerVerdict",
    "Outcome",
    "Request",
    "RouteVerdict",
    "Verdicts",
    "Witness",
    "judge",
    "route_request",
    "witnesses",
]
