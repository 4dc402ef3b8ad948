"""Reads the files by which a host tells its clients: an issuer's keys, and the roots of client certificates."""

import json
import re
from pathlib import Path

from ..config.access import JwtConfig
from ..findings import Code, Finding, FindingsError, Place, error
from ..kube.fields import items_at
from . import clients
from .contract import Jwt

_PRIVATE_FIELDS = {"d", "k"}


def read_jwt(config: JwtConfig, folder: Path, place: Place) -> Jwt:
    """Raise FindingsError unless `jwks` names public keys that nobody on the way could swap."""
    wanted = Jwt(issuer=config.issuer, audiences=config.audiences)
    if re.match(r"https://[^/\s]", config.jwks):
        return wanted.model_copy(update={"url": config.jwks})

    def refusal(reason: str) -> FindingsError:
        fix = "Give an https URL, or a JSON file with the issuer's public keys, relative to the project's folder."
        return FindingsError(error(Code.BAD_VALUE, f"cannot use {config.jwks}: {reason}", fix, place))

    if "://" in config.jwks:
        raise refusal("without https, anyone on the way could put in keys of their own")
    try:
        keys = items_at(json.loads(clients.read_text(folder, config.jwks, place)), "keys")
    except (ValueError, RecursionError):
        raise refusal("it is not JSON") from None
    if not keys or not all(isinstance(key, dict) and key.get("kty") for key in keys):
        raise refusal('it holds no list "keys" of JSON Web Keys')
    if any(_PRIVATE_FIELDS & key.keys() for key in keys):
        raise refusal("it holds a private or a shared key, which the state and the team's contract would show")
    return wanted.model_copy(update={"keys": json.dumps({"keys": keys}, sort_keys=True)})


def read_roots(file: str, folder: Path, place: Place) -> str:
    findings: list[Finding] = []
    if pem := clients.read_bundle(folder, file, place, findings):
        return pem
    raise FindingsError(*findings)
