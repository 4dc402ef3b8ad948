"""A kubeconfig that works on one cluster only, for the state to hold.

`destroy` and `refresh` run no program, and a guard that Pulumi deletes first is gone by the second attempt. But every
attempt starts the provider from the state. Its kubeconfig has the cluster's address and no credentials: a script hands
over those of the context, if that still leads there. Otherwise the provider cannot connect, and each operation fails.
"""

import dataclasses
import json
import os
import subprocess
from collections.abc import Mapping

from ..kube.objects import Json
from .state import Resource, State

_PROVIDER = "pulumi:providers:kubernetes"
_API = "client.authentication.k8s.io/v1beta1"
_CREDENTIALS = {"token", "tokenFile", "client-certificate-data", "exec", "auth-provider"}
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_PLUGIN_SETTINGS = "client.authentication.k8s.io/exec"
# It needs only kubectl, since a fresh checkout may have no virtualenv. A team may not read kube-system.
# It denies with a line break as the token, which no request can carry. After a failure it would be run for each one.
# It refuses with its reason as the answer's kind, which the client's error quotes. Pulumi hides what a plugin prints.
_SCRIPT = r"""
view() { kubectl --context="$CONTEXT" config view --minify --flatten --output=go-template="$1"; }
grant() { printf '{"apiVersion":"%s","kind":"ExecCredential","status":{%s"token":"%s"}}' "$API" "$2" "$1"; exit; }
deny() { echo "$@" >&2; grant '\n'; }
refuse() {
  said="error[wrong-cluster]: $CONTEXT leads to $1, and this stack last ran on $2."
  said="$said Correct KUBECONFIG, or run bordure rebind if the cluster has another address or was rebuilt."
  printf '{"apiVersion":"%s","kind":"%s"}' "$API" "$(printf %s "$said" | tr -d '"\\[:cntrl:]')"
  exit
}
beside_kubeconfig() {
  IFS=:
  for config in ${KUBECONFIG:-$HOME/.kube/config}; do
    [ "${1#/}" = "$1" ] && [ -e "$(dirname "$config")/$1" ] && set -- "$(dirname "$config")/$1" && break
  done
  printf %s "$1"
}
uid=$(kubectl --context="$CONTEXT" --request-timeout=20s get namespace kube-system \
  --output='jsonpath={.metadata.uid}' 2>/dev/null)
settings=$(view '{{(index .clusters 0).cluster.server}}{{range .users}}{{with .user}}
{{with .token}}{{.}}{{else}}{{with index . "auth-provider"}}{{index .config "id-token"}}{{end}}{{end}}
{{with .tokenFile}}{{.}}{{end}}
{{with .exec}}{{.command}}{{end}}
{{with index . "client-certificate-data"}}"clientCertificateData":{{base64decode . | printf "%q"}},{{end}}
{{- with index . "client-key-data"}}"clientKeyData":{{base64decode . | printf "%q"}},{{end}}{{end}}{{end}}' \
  2>/dev/null) || deny "kubectl is missing or cannot read the context $CONTEXT, so this run reaches no cluster."
printf '%s\n' "$settings" | {
  read -r server; read -r token; read -r token_file; read -r plugin; read -r certificate
  [ "$server" = "$SERVER" ] || refuse "$server" "$SERVER"
  [ -z "$uid" ] || [ "$uid" = "${CLUSTER:-$uid}" ] || refuse "the cluster $uid" "$CLUSTER"
  [ -z "$token_file" ] || token=$(cat "$(beside_kubeconfig "$token_file")") || exit
  if [ -n "$token$certificate" ] || [ -z "$plugin" ]; then grant "$token" "$certificate"; fi
  case $plugin in */*) plugin=$(beside_kubeconfig "$plugin") ;; esac
  {
    view '{{range (index .users 0).user.exec.env}}{{.name}}={{.value}}{{"\x00"}}{{end}}'
    printf '%s\0' "$plugin"
    view '{{range (index .users 0).user.exec.args}}{{.}}{{"\x00"}}{{end}}'
  } | xargs -0 env | sed "s|client.authentication.k8s.io/v1\"|$API\"|"
}"""


@dataclasses.dataclass(frozen=True)
class KubeContext:
    """Where a context leads on this machine, without its credentials."""

    context: str
    cluster: Json
    namespace: str | None
    impersonation: Json

    @property
    def is_secret(self) -> bool:
        """Tell whether the cluster's proxy URL may hold a password."""
        return "@" in self.cluster.get("proxy-url", "")

    def kubeconfig(self, uid: str | None) -> str:
        """Return a kubeconfig pinned to this address. With a `uid`, it also refuses another cluster there."""
        variables = {"CONTEXT": self.context, "SERVER": self.cluster["server"], "CLUSTER": uid or "", "API": _API}
        plugin = {
            "apiVersion": _API,
            "command": "sh",
            "args": ["-c", _SCRIPT],
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "provideClusterInfo": True,
        }
        context = {"cluster": "pinned", "user": "pinned", "namespace": self.namespace or ""}
        return json.dumps(
            {
                "current-context": self.context,
                "contexts": [{"name": self.context, "context": context}],
                "clusters": [{"name": "pinned", "cluster": self.cluster}],
                "users": [{"name": "pinned", "user": {"exec": plugin, **self.impersonation}}],
            }
        )


def read_target(context: str, environment: Mapping[str, str] | None = None) -> KubeContext | None:
    """Read where a context leads. Return None without kubectl or the context, or for plain HTTP or a password."""
    command = ["kubectl", f"--context={context}", "config", "view", "--minify", "--flatten", "--output=json"]
    try:
        shown = subprocess.run(command, env={**os.environ, **(environment or {})}, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    config = json.loads(shown.stdout)
    if not config.get("clusters") or not config.get("users"):
        return None
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    if not cluster["server"].startswith("https://") or _CREDENTIALS.isdisjoint(user):
        return None
    # Other extensions hold notes such as the time of the last start.
    cluster["extensions"] = [entry for entry in cluster.get("extensions", ()) if entry["name"] == _PLUGIN_SETTINGS]
    impersonation = {key: user[key] for key in _IMPERSONATION if key in user}
    return KubeContext(context, cluster, config["contexts"][0]["context"].get("namespace"), impersonation)


def is_pinned_elsewhere(state: State, target: KubeContext) -> bool:
    """Tell whether the state's provider would refuse this target, or not reach it."""
    if (provider := _pinned_provider(state)) is None:
        return False
    recorded, wanted = json.loads(provider.inputs["kubeconfig"]), json.loads(target.kubeconfig(None))
    return any(recorded[key] != wanted[key] for key in ("clusters", "contexts"))


def repinned(state: State, target: KubeContext | None, uid: str | None) -> State:
    """Return the state with its provider pinned to the target. Failing that, it follows the context until `up`."""
    provider = _pinned_provider(state)
    pin = {"kubeconfig": target.kubeconfig(uid) if target and not target.is_secret else ""}
    if provider is None or provider.inputs["kubeconfig"] == pin["kubeconfig"]:
        return state
    pin |= {"context": target.context} if target else {}
    body = provider.body | {"inputs": provider.inputs | pin, "outputs": provider.outputs | pin}
    return state.holding([body if resource == provider else resource.body for resource in state.resources])


def _pinned_provider(state: State) -> Resource | None:
    """Return the provider that bordure pinned. A kubeconfig that the program gave is encrypted, and so no string."""
    for resource in state.resources:
        kubeconfig = resource.inputs.get("kubeconfig")
        is_provider = resource.type == _PROVIDER and resource.name == state.cluster
        if is_provider and kubeconfig and isinstance(kubeconfig, str):
            return resource
    return None
