#!/usr/bin/env bash
# The chart's Pod with an IPv6 address and no other, so that the kubelet probes it over IPv6.
# scripts/test-pod provides such a Pod network, and the API server at port API_PORT of the address GATEWAY.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${KUBECONFIG:?}" "${GATEWAY:?}" "${API_PORT:?}"
name=karpenter-crd-operator

if ! helm install "$name" deploy/chart -n ipv6 --create-namespace --wait --timeout=120s -f - >/dev/null <<YAML; then
image: {repository: "${1%:*}", tag: "${1##*:}", pullPolicy: Never}
source: {volume: {emptyDir: {medium: Memory}}}
hostAliases: [{ip: "$GATEWAY", hostnames: [kubernetes.default.svc]}]
extraEnv:
  - {name: KUBERNETES_SERVICE_HOST, value: kubernetes.default.svc}
  - {name: KUBERNETES_SERVICE_PORT, value: "$API_PORT"}
YAML
  kubectl -n ipv6 describe pods
  kubectl -n ipv6 logs "deployment/$name" --tail=40
  exit 1
fi
kubectl -n ipv6 wait pods --all --for=condition=Ready --timeout=10s >/dev/null
addresses=$(kubectl -n ipv6 get pods -o 'jsonpath={.items[*].status.podIPs[*].ip}')
[[ $addresses =~ ^[0-9a-f:]+$ ]] || { echo "FAILED: the Pod's addresses are '$addresses'" >&2; exit 1; }
echo "The Pod passed its probes with $addresses as its only address."
