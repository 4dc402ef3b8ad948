"""The lines of an nginx snippet that set headers or redirect."""

import dataclasses
import re
import shlex

from ..routing.headers import Changes

_OPENS_NOTHING = re.compile(
    r"gzip(_\w+)?|brotli(_\w+)?|expires|etag|charset|default_type|(access|error)_log|log_not_found|server_tokens"
    r"|client_(max_body_size|(body|header)_(buffer_size|timeout))|large_client_header_buffers|keepalive_\w+"
    r"|proxy_(buffer\w*|busy_buffers_size|request_buffering|max_temp_file_size|http_version|next_upstream\w*)"
    r"|(proxy|grpc)_(connect|read|send)_timeout|send_timeout|chunked_transfer_encoding|tcp_no(delay|push)"
)
_OWN_HEADERS = ("host", "connection", "upgrade")
_FOR_WEBSOCKETS = re.compile(r"proxy_set_header (upgrade \$http_upgrade|connection (upgrade|\$connection_upgrade))")


@dataclasses.dataclass
class Snippet:
    request_headers: Changes = dataclasses.field(default_factory=dict)
    response_headers: Changes = dataclasses.field(default_factory=dict)
    redirect: tuple[int, str] | None = None
    unread: list[str] = dataclasses.field(default_factory=list)
    """The directives whose effect is not known."""
    lost: list[str] = dataclasses.field(default_factory=list)
    """The directives that a route cannot express, and whose loss lets nobody further in."""


def read_snippet(text: str) -> Snippet:
    text = re.sub(r"(?m)^\s*#.*", "", text)
    snippet = Snippet()
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";{}")
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    depth = 0
    try:
        for token in lexer:
            if token.strip(";{}") or not token:
                words.append(token)
                continue
            if words and depth <= 0 and (token.strip(";") or depth or not _take(snippet, *words)):
                snippet.unread.append(words[0])
            words, depth = [], depth + token.count("{") - token.count("}")
    except ValueError:
        words = words or ["an open quote"]
    snippet.unread += words[:1]
    return snippet


def _take(snippet: Snippet, directive: str, *arguments: str) -> bool:
    """Record a directive in the snippet, and return whether it was understood."""
    if directive == "return" and len(arguments) == 2 and re.fullmatch("30[12378]", arguments[0]):
        snippet.redirect = snippet.redirect or (int(arguments[0]), arguments[1])
        return True
    if _OPENS_NOTHING.fullmatch(directive):
        snippet.lost.append(directive)
        return True
    if _FOR_WEBSOCKETS.fullmatch(" ".join((directive, *arguments)).lower()):  # Envoy does this by itself.
        return True
    names = arguments if directive.startswith("more_") else arguments[:1]
    if any("$" in name or "*" in name.partition(":")[0] or name.startswith("-") for name in names):
        return False
    changes: Changes
    match directive, arguments:
        case "more_set_headers" | "more_set_input_headers", _:
            pairs = (argument.partition(":") for argument in arguments)
            changes = {name: value.strip() or None for name, _, value in pairs}
        case "more_clear_headers" | "more_clear_input_headers" | "proxy_hide_header", _:
            changes = dict.fromkeys(arguments)
        case ("add_header", (name, value) | (name, value, "always")) | ("proxy_set_header", (name, value)):
            changes = {name: value or None}
        case _:
            return False
    if any("$" in (value or "") or name.lower() in _OWN_HEADERS for name, value in changes.items()):
        return False
    is_request = directive == "proxy_set_header" or "input" in directive
    own = snippet.request_headers if is_request else snippet.response_headers
    own |= {name.lower(): value for name, value in changes.items()}
    return True
