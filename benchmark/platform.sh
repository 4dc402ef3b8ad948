#!/bin/sh
# The platform's half of the script that bordure is timed against. It runs in a folder from by_hand.py.
set -eu

kubectl apply --server-side --filename crds
kubectl wait --for=condition=Established crd gateways.gateway.networking.k8s.io httproutes.gateway.networking.k8s.io

helm upgrade --install cilium ./cilium.tgz --namespace kube-system --values cilium.yaml
for workload in daemonset/cilium daemonset/cilium-envoy; do
  kubectl rollout status --namespace kube-system "$workload"
done
kubectl wait --for=condition=Accepted gatewayclass/cilium --timeout=300s

helm upgrade --install cert-manager ./cert-manager.tgz --namespace cert-manager --create-namespace \
  --values cert-manager.yaml --wait
kubectl apply --server-side --filename issuers.json
kubectl wait --for=condition=Ready clusterissuer --all --timeout=300s

kubectl apply --server-side --filename platform.json
