"""Reads the kubeconfig as kubectl does. The client library differs on merging, proxies, plugins and old CAs."""

import base64
import contextlib
import datetime
import ipaddress
import os
import ssl
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

import kubernetes
import urllib3
import yaml
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from ..findings import CannotTell, Code, error
from ..kube.objects import Json

_SECTIONS = {"contexts": "context", "clusters": "cluster", "users": "user"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MOST_CONNECTIONS = 32
_TOKEN_FILE_LIFE = datetime.timedelta(minutes=1)


class Session(NamedTuple):
    client: Any
    expiry: datetime.datetime | None
    """When the credentials of an exec plugin or a token file must be fetched again."""

    @property
    def has_expired(self) -> bool:
        return self.expiry is not None and self.expiry <= datetime.datetime.now(datetime.UTC)


def connect(context: str | None, text: str | None, files: str | None) -> Session:
    """Open a session from the kubeconfig `text`, or else from `files`, which stands in for KUBECONFIG."""
    try:
        documents = [(yaml.safe_load(text), Path())] if text is not None else _read(files)
        cluster, user = _chosen(documents, context)
        granted = _run_plugin(user["exec"], cluster) if user.get("exec") and not user.get("token") else {}
        expiry = granted.get("expirationTimestamp")
        if user.get("tokenFile"):  # The kubelet replaces a pod's token before it runs out.
            expiry = (datetime.datetime.now(datetime.UTC) + _TOKEN_FILE_LIFE).isoformat()
        user = {key: value for key, value in user.items() if key != "exec"} | _as_user(granted)
        return Session(_client(cluster, user), datetime.datetime.fromisoformat(expiry) if expiry else None)
    except yaml.YAMLError as problem:  # Its message quotes the file, which holds credentials.
        raise _unusable(context, "it is not valid YAML") from problem
    except (AttributeError, KeyError, TypeError) as problem:
        raise _unusable(context, "it does not have the shape of a kubeconfig") from problem
    except (kubernetes.config.ConfigException, urllib3.exceptions.HTTPError, OSError, ValueError) as problem:
        raise _unusable(context, str(problem)) from problem


def _unusable(context: str | None, reason: str) -> CannotTell:
    message = f"cannot use the context {context or 'that is current'} of the kubeconfig: {reason}"
    fix = "`kubectl config get-contexts` lists those that KUBECONFIG offers."
    return CannotTell(error(Code.NO_CLUSTER, message, fix))


def _read(files: str | None) -> list[tuple[Any, Path]]:
    named = (files or os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = (Path(os.path.expanduser(name)).absolute() for name in named if name)  # noqa: PTH111 (Path's can raise)
    return [(yaml.safe_load(path.read_bytes()) or {}, path.parent) for path in paths if path.exists()]


def _chosen(documents: list[tuple[Any, Path]], context: str | None) -> tuple[Json, Json]:
    """Return the context's cluster and user. The first file that has an entry, or a current context, wins."""
    if not all(isinstance(document, dict) for document, _ in documents):
        raise ValueError("it is not a mapping; give the file's text, not its path")
    entries: dict[tuple[str, str], Json] = {}
    for document, folder in documents:
        context = context or document.get("current-context")
        for section, kind in _SECTIONS.items():
            for entry in document.get(section) or ():
                entries.setdefault((kind, str(entry["name"])), _beside(folder, entry.get(kind) or {}))
    if ("context", context) not in entries:
        raise ValueError("there is no such context")
    names = entries["context", str(context)]
    if (cluster := entries.get(("cluster", str(names.get("cluster"))))) is None or not cluster.get("server"):
        raise ValueError(f"it has no server for the cluster {names.get('cluster')}")
    return cluster, entries.get(("user", str(names.get("user"))), {})


def _beside(folder: Path, entry: Json) -> Json:
    """Resolve the entry's relative paths against the folder of the file that names them."""
    found = entry | {key: str(folder / entry[key]) for key in _FILE_KEYS if entry.get(key)}
    if "/" in (command := (entry.get("exec") or {}).get("command", "")):
        found["exec"] = entry["exec"] | {"command": str(folder / command)}
    return found


def _run_plugin(settings: Json, cluster: Json) -> Json:
    """Run an exec plugin, and raise if it fails. The library would only log that, and send no credentials."""
    try:
        granted = dict(ExecProvider(ConfigNode("exec", settings), None, ConfigNode("cluster", cluster)).run())
        if not _as_user(granted):
            raise ValueError("it gave neither a token nor a certificate")
        return granted
    except (kubernetes.config.ConfigException, OSError, TypeError, ValueError) as problem:
        hint = settings.get("installHint") if isinstance(problem, FileNotFoundError) else None
        message = f"the kubeconfig's exec plugin {settings.get('command')} failed: {problem}"
        raise CannotTell(error(Code.NO_CLUSTER, message, hint or "Log in again, or install that plugin.")) from problem


def _as_user(granted: Json) -> Json:
    user = {"token": granted["token"]} if granted.get("token") else {}
    if granted.get("clientCertificateData") and granted.get("clientKeyData"):
        for key, name in (("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData")):
            user[key] = base64.b64encode(granted[name].encode()).decode()
    return user


def _client(cluster: Json, user: Json) -> Any:
    parts = {"context": {"cluster": "only", "user": "only"}, "cluster": cluster, "user": user}
    alone = {section: [{"name": "only", kind: parts[kind]}] for section, kind in _SECTIONS.items()}
    settings = kubernetes.client.Configuration()
    kubernetes.config.load_kube_config_from_dict(alone, "only", settings, persist_config=False)
    settings.proxy, settings.no_proxy = _proxy(cluster), "" if cluster.get("proxy-url") else settings.no_proxy
    settings.connection_pool_maxsize = _MOST_CONNECTIONS
    client = kubernetes.client.ApiClient(settings)
    if settings.verify_ssl and settings.ssl_ca_cert:
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = _tls_context(settings)
    return client


def _tls_context(settings: Any) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    # From Python 3.13 on, the default refuses a CA with no key usage, which some older clusters have.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(settings.ssl_ca_cert)
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    # urllib3 would repeat these for each connection, which crashes OpenSSL while another thread connects.
    for name in ("load_verify_locations", "load_cert_chain", "set_alpn_protocols"):
        setattr(context, name, lambda *_: None)
    return context


def _proxy(cluster: Json) -> str | None:
    """Return the proxy that kubectl would use: none from the environment for loopback, and SOCKS resolves names."""
    server = urllib.parse.urlsplit(cluster["server"])
    is_loopback = server.hostname == "localhost"
    with contextlib.suppress(ValueError):
        is_loopback = ipaddress.ip_address(server.hostname or "").is_loopback
    proxy = cluster.get("proxy-url") or (None if is_loopback else urllib.request.getproxies().get(server.scheme))
    return (proxy if "://" in proxy else f"http://{proxy}").replace("socks5://", "socks5h://") if proxy else None
