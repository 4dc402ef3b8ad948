"""What becomes of each annotation, setting and flag of ingress-nginx on Cilium's Gateway.

The tables hold only what is known to keep nobody out, or to be carried over. All else counts as a protection.
"""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from .controller import CLASS_ANNOTATION, switch
from .snippets import read_snippet


class Fate(enum.StrEnum):
    CARRIED = "carried"
    HARMLESS = "harmless"
    LOST = "lost"
    """It is lost and something changes, but that is known to let nobody further in."""
    PROTECTION = "protection"
    """It is lost, and it may have kept someone out."""


class Judgement(NamedTuple):
    fate: Fate
    reason: str = ""


Table = Sequence[tuple[str, Judgement]]
"""Each row has a regular expression for whole names, and the first row that matches counts."""

CARRIED = Judgement(Fate.CARRIED)
UNKNOWN = Judgement(Fate.PROTECTION, "it may keep someone out")
OF_TOOLS = re.compile(
    r"([\w.-]+\.)?(helm\.sh|argoproj\.io|fluxcd\.io|pulumi\.com|k14s\.io|cattle\.io|stakater\.com|prometheus\.io"
    r"|(app|config|kubectl)\.kubernetes\.io|gethomepage\.dev|hajimari\.io|gatus\.home-operations\.com|backstage\.io)/.*"
    r"|(kubernetes\.io/)?(description|change-cause)|bordure/.*|app|k8s-app|chart|release|heritage|component"
)
"""The annotations and labels of tools that deploy, list or watch an object, and have no say in its traffic."""

CERTIFICATE_HEADERS = ("ssl-client-cert", "ssl-client-issuer-dn", "ssl-client-subject-dn", "ssl-client-verify")
"""nginx tells a backend of the client's certificate in these, so a client must not be able to send them."""

_TUNING = Judgement(Fate.HARMLESS, "it tunes nginx itself")
_NO_ANSWER = Judgement(Fate.HARMLESS, "it changes no answer")
_ANYWHERE: Table = (
    (r"(force-)?ssl-redirect|whitelist-source-range", CARRIED),
    (
        r"(global-)?auth-(signin(-redirect-param)?|always-set-cookie)",
        Judgement(Fate.LOST, "the login's Service must send the redirect itself"),
    ),
    (
        r"limit-(rps|rpm|connections|burst-multiplier|rate(-after)?|(white|allow)list|(req|conn)-status-code)"
        r"|limit-conn-zone-variable|global-rate-limit(-[a-z-]+)?",
        Judgement(Fate.LOST, "the stack has no such limit"),
    ),
    (
        r"proxy-(stream-)?next-upstream(-tries|-timeout)?|retry-non-idempotent",
        Judgement(Fate.LOST, "a request that fails is not tried on another pod"),
    ),
    (
        r"client-(body|header)-timeout|proxy-(connect|stream)-timeout|large-client-header-buffers|http2-max-[a-z-]+",
        Judgement(Fate.LOST, "Envoy's own limit holds in its place"),
    ),
    (
        r"affinity(-mode|-canary-behavior)?|session-cookie-[a-z-]+|upstream-hash-by(-subset(-size)?)?",
        Judgement(Fate.LOST, "a client does not stay on one pod"),
    ),
    (
        r"custom-http-errors|default-backend(-service)?|disable-proxy-intercept-errors",
        Judgement(Fate.LOST, "the Gateway has no error pages"),
    ),
    (r"satisfy", Judgement(Fate.LOST, "a client must pass both the allow-list and the login")),
    (
        r"use-(forwarded-headers|proxy-protocol)|enable-real-ip|proxy-real-ip-cidr|forwarded-for-header"
        r"|compute-full-forwarded-for|proxy-protocol-header-timeout",
        Judgement(Fate.LOST, "a proxy in front needs Cilium's Helm values, or trustedProxies on Envoy Gateway"),
    ),
    (
        r"ssl-(ciphers|protocols|ecdh-curve|prefer-server-ciphers|dh-param|early-data)|enable-ocsp"
        r"|proxy-ssl-(ciphers|protocols)",
        Judgement(Fate.LOST, "Envoy's own settings for TLS hold"),
    ),
    (
        r"use-(gzip|http2|port-in-redirects)|(gzip|brotli)-(level|types|min-length|disable)|enable-brotli"
        r"|proxy-(cookie-(domain|path)|redirect-(from|to))|relative-redirects|http2-push-preload"
        r"|mirror-(target|host|request-body)|enable-underscores-in-headers|generate-request-id",
        Judgement(Fate.LOST, "the Gateway has no counterpart"),
    ),
    (
        r"proxy-(buffering|buffer-size|buffers-number|busy-buffers-size|request-buffering|max-temp-file-size)"
        r"|(client-(body|header)|ssl)-buffer-size|grpc-buffer-size-kb|proxy-(http-version|ssl-verify-depth)"
        r"|service-upstream|load-balance|keep-alive(-requests)?|upstream-keepalive-[a-z]+|connection-proxy-header"
        r"|(global-)?auth-(cache-(key|duration)|keepalive(-[a-z-]+)?)|worker-(processes|cpu-affinity|shutdown-timeout)"
        r"|max-worker-(connections|open-files)|server-tokens|allow-(snippet-annotations|cross-namespace-resources)"
        r"|annotations-risk-level|annotation-value-word-blocklist|strict-validate-path-type|modsecurity-transaction-id"
        r"|ssl-session-[a-z-]+|[a-z-]+-hash-(max|bucket)-size|reuse-port|enable-(multi-accept|serial-reloads)"
        r"|lua-shared-dicts|global-allowed-response-headers|allow-backend-server-header",
        _TUNING,
    ),
    (
        r"(enable|disable)-((http|stream|auth)-)?access-log(-for-default-backend)?|enable-(rewrite-log|syslog)"
        r"|log-format-[a-z-]+|((http|stream)-)?(access|error)-log-(path|params|level)|skip-access-log-urls"
        r"|syslog-(host|port)|enable-open(tracing|telemetry)|(open(tracing|telemetry)|otel|otlp|jaeger|zipkin)-[a-z-]+",
        _NO_ANSWER,
    ),
)
_ANNOTATIONS: Table = (
    (
        r"rewrite-target|use-regex|app-root|(permanent|temporal)-redirect(-code)?|from-to-www-redirect|server-alias"
        r"|ssl-passthrough|backend-protocol|proxy-ssl-(secret|name|verify|server-name)|allowlist-source-range"
        r"|canary(-by-(cookie|header(-value|-pattern)?)|-weight(-total)?)?|upstream-vhost|x-forwarded-prefix"
        r"|enable-cors|cors-(allow-(origin|methods|headers|credentials)|expose-headers|max-age)"
        r"|auth-(url|response-headers)|enable-global-auth|custom-headers|preserve-trailing-slash",
        CARRIED,
    ),
    (r"hsts(-max-age|-include-subdomains|-preload)?", Judgement(Fate.HARMLESS, "nginx reads it only as a setting")),
    *_ANYWHERE,
)
_SETTINGS: Table = (
    (
        r"global-auth-(url|response-headers)|hsts(-max-age|-include-subdomains|-preload)?|http-redirect-code"
        r"|(add|hide|proxy-set)-headers",
        CARRIED,
    ),
    *_ANYWHERE,
)
_FLAGS: Table = (
    (
        r"((tcp|udp)-services-)?configmap|default-ssl-certificate|enable-ssl-passthrough|annotations-prefix"
        r"|(ingress|controller)-class|ingress-class-by-name|watch-ingress-without-class|publish-service",
        CARRIED,
    ),
    (r"default-backend-service", Judgement(Fate.LOST, "the Gateway has no error pages")),
    (
        r"election-(id|ttl)|disable-(leader-election|sync-events|full-test|catch-all)|validating-webhook(-[a-z]+)?"
        r"|update-status(-on-shutdown)?|status-update-interval|publish-status-address|report-[a-z-]+|profil[a-z-]+"
        r"|(https?|healthz|status|stream|default-server|ssl-passthrough-proxy)-port|healthz-host|health-check-[a-z]+"
        r"|enable-(metrics|annotation-validation|topology-aware-routing|ssl-chain-completion)|metrics-per-[a-z-]+"
        r"|(time|length|size|max)-buckets|bucket-factor|exclude-socket-metrics|monitor-max-batch-size|v|logtostderr"
        r"|sync-(period|rate-limit)|(post-)?shutdown-grace-period|dynamic-configuration-retries|maxmind-[a-z-]+"
        r"|apiserver-host|kubeconfig|certificate-authority|internal-logger-address",
        _TUNING,
    ),
)
_OF_OTHERS: Table = (
    (rf"cert-manager\.io/cluster-issuer|{re.escape(CLASS_ANNOTATION)}", CARRIED),
    (
        r"((acme\.)?cert-manager\.io|external-dns\.(alpha\.)?kubernetes\.io)/.*|kubernetes\.io/tls-acme",
        Judgement(Fate.LOST, "the program that reads it looks for it on Ingresses"),
    ),
    (OF_TOOLS.pattern, _NO_ANSWER),
)
_SWITCH = re.compile(r"enable-(modsecurity|owasp-[a-z-]+)|use-(forwarded-headers|proxy-protocol|geoip2?)")
_IDLE_SECONDS = 300


def look_up(table: Table, name: str) -> Judgement:
    return next((judgement for names, judgement in table if re.fullmatch(names, name)), UNKNOWN)


def of_annotation(key: str, value: str, prefix: str) -> Judgement:
    """Judge an annotation of an Ingress. `prefix` is the prefix of the annotations that the controller reads."""
    if not key.startswith(prefix):
        return look_up(_OF_OTHERS, key)
    return _by_value(name := key.removeprefix(prefix), value) or look_up(_ANNOTATIONS, name)


def of_setting(name: str, value: str) -> Judgement:
    """Judge a key of the controller's ConfigMap."""
    return _by_value(name, value) or look_up(_SETTINGS, name)


def of_flag(name: str, value: str) -> Judgement:
    return look_up(_FLAGS, name) if value else Judgement(Fate.HARMLESS, "it is off")


def _by_value(name: str, value: str) -> Judgement | None:
    is_off = value == "off" and name in ("auth-tls-verify-client", "proxy-next-upstream")
    if is_off or not value.strip() or (_SWITCH.fullmatch(name) and not switch(value, default=True)):
        return Judgement(Fate.HARMLESS, "it is off")
    if re.fullmatch(r"(configuration|server|location|http|stream|main)-snippet", name):
        return _of_snippet(value, is_carried=name.startswith(("configuration", "server", "location")))
    if name in ("proxy-read-timeout", "proxy-send-timeout"):
        if value.removesuffix("s") == str(_IDLE_SECONDS):
            return Judgement(Fate.HARMLESS, f"Envoy too waits {_IDLE_SECONDS} s")
        reason = f"Envoy ends a stream that is idle for {_IDLE_SECONDS} s, unless its Helm values say otherwise"
        return Judgement(Fate.LOST, reason)
    if name in ("proxy-body-size", "client-max-body-size"):
        is_unlimited = re.fullmatch(r"0+[kmg]?", value.lower())
        return Judgement(Fate.HARMLESS if is_unlimited else Fate.LOST, "the Gateway sets no limit on a body's size")
    return None


def _of_snippet(text: str, *, is_carried: bool) -> Judgement:
    snippet = read_snippet(text)
    if unread := ", ".join(dict.fromkeys(snippet.unread)):
        return Judgement(Fate.PROTECTION, f"its directives may keep someone out ({unread})")
    if not is_carried and (snippet.request_headers or snippet.response_headers or snippet.redirect):
        return UNKNOWN
    if lost := ", ".join(dict.fromkeys(snippet.lost)):
        return Judgement(Fate.LOST, f"only fixed headers and redirects are carried over, and not: {lost}")
    return CARRIED
