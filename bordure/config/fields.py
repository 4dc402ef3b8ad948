"""The kinds of value that a stack config holds, each with the message for getting it wrong."""

import dataclasses
import ipaddress
import re
import urllib.parse
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator
from pydantic.alias_generators import to_camel

from ..findings import Code
from ..kube.addresses import Block, IpAddress, is_ip
from ..kube.version import PATTERN

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*"
_LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LONGEST_HOST = 230
"""An object's name adds up to 23 characters to a host, and must stay within 253."""


class Mistake(ValueError):
    """Raised by a validator that knows the fix."""

    def __init__(self, message: str, fix: str, code: Code = Code.BAD_VALUE) -> None:
        super().__init__(message)
        self.fix = fix
        self.code = code


class Section(pydantic.BaseModel):
    """A mapping with fixed camelCase keys. A key with nothing after it counts as absent."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, defer_build=True)

    short_form: ClassVar[str | None] = None
    """The pattern of a text that `expand` takes in place of the mapping."""
    if_empty: ClassVar[dict[str, Any]] = {}
    """The values of those keys that count as given even with nothing after them, as `privateCa:` does."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalised(cls, value: Any) -> Any:
        value = cls.expand({} if value is None else value)
        if not isinstance(value, dict):
            return value
        known = cls.keys()
        filled = {key: cls.if_empty.get(key) if item is None else item for key, item in value.items()}
        return {key: item for key, item in filled.items() if item is not None or key not in known}

    @pydantic.model_validator(mode="after")
    def _checked(self) -> Self:
        self.check()
        return self

    def check(self) -> None:
        """Raise Mistake if the section's keys do not fit together."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn a section's short form into its mapping."""
        return value

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    def given(self, *names: str) -> list[str]:
        """Return those of these fields that the user wrote, as they are spelt in the config."""
        return [to_camel(name) for name in names if name in self.model_fields_set]

    def require_one_of(self, *names: str) -> None:
        given = self.given(*names)
        fix = f"Give exactly one of: {', '.join(map(to_camel, names))}."
        if not given:
            raise Mistake("it does not say which kind it is", fix, Code.MISSING_KEY)
        if len(given) > 1:
            raise Mistake(f"{' and '.join(given)} exclude each other", fix, Code.CONFLICTING_KEYS)

    def refuse_together(self, name: str, *others: str, fix: str) -> None:
        if self.given(name) and (clash := self.given(*others)):
            raise Mistake(f"{to_camel(name)} and {clash[0]} exclude each other", fix, Code.CONFLICTING_KEYS)


@dataclasses.dataclass(frozen=True)
class _Matching(AfterValidator):
    pattern: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: pydantic.GetJsonSchemaHandler) -> dict[str, Any]:
        text = handler(schema)
        return {**text, "allOf": [*text.get("allOf", ()), {"pattern": f"^({self.pattern})$"}]}


def matching(pattern: str, what: str, fix: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise Mistake(f"{text!r} is not {what}", fix)
        return text

    return _Matching(check, pattern)


def switch(section: type[Section]) -> BeforeValidator:
    """Read `true` as this section with its defaults, and `false` as no section."""

    def read(value: Any) -> Any:
        return None if value is False else {} if value is True else value

    return BeforeValidator(read, json_schema_input_type=section | bool)


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise Mistake(f"{str(value).lower()} is not a number", "Write a whole number.")
    return value


def _hostname(typed: str) -> str:
    """Return the name as DNS and TLS use it: in lower case, in punycode and with no trailing dot."""
    if "://" in typed or "/" in typed or re.search(r":\d+$", typed):
        bare = re.sub(r"^.*://|(:\d+)?(/.*)?$", "", typed.strip())
        raise Mistake(f"{typed!r} is a URL or has a port; a host is the name alone", f"Write {bare}.", Code.BAD_HOST)
    name = typed.strip().removesuffix(".").lower()
    star, bare = ("*.", name[2:]) if name.startswith("*.") else ("", name)
    if not bare.isascii():
        bare = _punycode(bare)
    if is_ip(bare):
        message = f"{typed!r} is an address, and TLS chooses a certificate by name"
        raise Mistake(message, "Use a host name; without DNS, see `bordure access` or nodePort.", Code.BAD_HOST)
    if not re.fullmatch(_SUBDOMAIN, bare) or len(bare) > _LONGEST_HOST:
        fix = (
            "Use one name made of letters, digits and hyphens, with up to 63 characters between dots and "
            f"{_LONGEST_HOST} in all. A wildcard is a leading '*.'."
        )
        raise Mistake(f"{typed!r} is not a host name", fix, Code.BAD_HOST)
    return star + bare


def _punycode(name: str) -> str:
    import idna  # Its tables are slow to load, and few hosts need them.

    try:
        return idna.encode(name, uts46=True).decode()
    except idna.IDNAError as problem:
        fix = "Write the name as it is registered, or its xn-- form."
        raise Mistake(f"{name!r} is not a host name: {problem}", fix, Code.BAD_HOST) from problem


def _ip(text: str) -> IpAddress:
    try:
        return ipaddress.ip_address(text.strip())
    except ValueError:
        raise Mistake(f"{text!r} is not an IP address", "Write one such as 192.0.2.10.") from None


def _address(text: str) -> str:
    if re.fullmatch(r"[\d./]+", text) or is_ip(text) or "*" in text:
        return str(_ip(text))
    return _hostname(text)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        written = ipaddress.ip_interface(text.strip())
    except ValueError:
        raise Mistake(f"{text!r} is not a CIDR", "Write one such as 192.0.2.0/24.") from None
    if written.ip != written.network.network_address:
        message = f"{text} has host bits set, and would be read as {written.network}"
        raise Mistake(message, f"Write {written.network} if you mean that, or else a range.", Code.CIDR_HOST_BITS)
    return written.network


def _block(text: Any) -> Block:
    if not isinstance(text, str):
        raise Mistake(f"{text!r} is not a block", "Write a CIDR, or a range such as 192.0.2.100-192.0.2.110.")
    if "/" in text:
        network = _network(text)
        return Block(network[0], network[-1], str(network))
    start, _, stop = text.partition("-")
    first, last = _ip(start), _ip(stop or start)
    if first.version != last.version or int(first) > int(last):
        raise Mistake(f"{text!r} is not a range", "Write the lower address first, both IPv4 or both IPv6.")
    return Block(first, last)


def split_host_port(text: str) -> tuple[str, int]:
    try:
        parts = urllib.parse.urlsplit(f"//{text}")
        if parts.hostname and parts.port and not parts.path:
            return _address(parts.hostname), parts.port
    except ValueError:
        pass
    raise Mistake(f"{text!r} is not HOST:PORT", "Write one such as 192.0.2.10:6443, with no https://, or auto.")


def _name_server(text: str) -> str:
    """Return the server as HOST:PORT. Its port may be left out."""
    try:
        has_port = ":" in text and not is_ip(text)
        host, port = split_host_port(text) if has_port else (_address(text), 53)
    except Mistake:
        raise Mistake(f"{text!r} is not a name server", "Write HOST or HOST:PORT, such as 192.0.2.53:53.") from None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _url(text: str) -> str:
    try:
        parts = urllib.parse.urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.isprintable():
            return text
    except ValueError:
        pass
    raise Mistake(f"{text!r} is not a URL", "Write one such as https://shop.example.org/cart.")


def _version(prefix: str, example: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(PATTERN, value):
        raise Mistake("this is not a full version", f'Write all three numbers, as in "{example}".', Code.BAD_VERSION)
    return prefix + value.removeprefix("v")


Integer = Annotated[int, BeforeValidator(_not_a_switch)]
Port = Annotated[Integer, Field(ge=1, le=65535)]
Status = Annotated[Integer, Field(ge=100, le=599)]
Text = Annotated[str, matching(r"\S[^\x00-\x1f\x7f]*", "one line of text", "Write some text, on one line.")]
Name = Annotated[str, matching(_LABEL, "a Kubernetes name", "Use up to 63 lower-case letters, digits and hyphens.")]
ObjectName = Annotated[
    str, matching(_SUBDOMAIN, "a Kubernetes name", "Use lower-case letters, digits, hyphens and dots.")
]
NamespacedName = Annotated[
    str, matching(rf"{_LABEL}/{_SUBDOMAIN}", "NAMESPACE/NAME", "Write both, as in shop/catalog.")
]
Hostname = Annotated[str, AfterValidator(_hostname)]
Address = Annotated[str, AfterValidator(_address)]
IpText = Annotated[str, AfterValidator(lambda text: str(_ip(text)))]
Cidr = Annotated[str, AfterValidator(lambda text: str(_network(text)))]
PoolBlock = Annotated[Block, PlainValidator(_block, json_schema_input_type=str)]
NameServer = Annotated[str, AfterValidator(_name_server)]
Url = Annotated[str, AfterValidator(_url)]
BareVersion = Annotated[str, BeforeValidator(lambda value: _version("", "1.20.5", value))]
TagVersion = Annotated[str, BeforeValidator(lambda value: _version("v", "v1.6.1", value))]
MetadataKey = Annotated[
    str,
    matching(
        rf"({_LABEL}(\.{_LABEL})*/)?{_LABEL_VALUE}",
        "a label or annotation key",
        "Use [prefix/]name, where name is up to 63 letters, digits, '-', '_' and '.'.",
    ),
]
LabelValue = Annotated[
    str, matching(f"({_LABEL_VALUE})?", "a label value", "Use up to 63 letters, digits, '-', '_' and '.'.")
]
Labels = dict[MetadataKey, LabelValue]
Annotations = dict[MetadataKey, str]
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]
UrlPath = Annotated[
    str,
    matching(
        r"(?=/)([-A-Za-z0-9/._~!$&'()+,;=:@]|%[0-9a-fA-F]{2}){1,1024}",
        "a path",
        "Start it with /, percent-encode spaces and accents, and leave out any query or *: `path` is a prefix.",
    ),
]
RequestTarget = Annotated[
    str, matching(r"/[!-~]*", "a path", "Start it with /, and percent-encode spaces and accents.")
]
HeaderName = Annotated[
    str, matching(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]{1,256}", "a header name", "Write one such as x-canary.")
]
Duration = Annotated[
    str,
    BeforeValidator(str),
    matching(r"([0-9]{1,5}(h|m|s|ms)){1,4}", "a duration", "Write one such as 10s, 500ms or 1m30s."),
]
PreciseHostname = Annotated[Hostname, matching(r"[^*]+", "one host", "Name a host with no wildcard.")]
