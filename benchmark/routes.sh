#!/bin/sh
# The teams' half: applies the apps, and ends when every request gets its answer.
set -eu

kubectl apply --server-side --filename apps.json
kubectl get secret --namespace cert-manager "$(cat root)" --output 'jsonpath={.data.tls\.crt}' | base64 -d > ca.pem

# Each line is: the status wanted, the revision wanted or -, the status, the redirect.
answers_are_right() {
  curl -q --silent --parallel --parallel-max 16 --fail-early --config requests > answers &&
    awk '$1 != $3 || ($2 != "-" && !index($4, $2)) { exit 1 }' answers
}

deadline=$(($(date +%s) + 900))
until answers_are_right; do
  [ "$(date +%s)" -lt "$deadline" ] || { tail answers; exit 1; }
  sleep 0.2
done
