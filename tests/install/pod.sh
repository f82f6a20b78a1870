#!/usr/bin/env bash
# The image, as real Pods from the shipped manifests. scripts/test-pod provides KUBECONFIG, kubectl and helm.
# NAMESERVER and API_PORT say how a Pod finds kubernetes.default.svc on a cluster that has no DNS.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${KUBECONFIG:?}"
repository=${1%:*} tag=${1##*:} name=karpenter-crd-operator

step() { echo "[$SECONDS s] $*"; }
own() { kubectl -n "$name" "$@"; }
pods() { own get pods -o "jsonpath={.items[*]$1}"; }
sync_status() { kubectl get crdsync karpenter -o "jsonpath={.status$1}"; }
reason() { sync_status '.conditions[?(@.type=="Ready")].reason'; }

# expect VALUE COMMAND...: waits until the command prints the value.
expect() {
  local seen deadline=$((SECONDS + 120))
  until seen=$("${@:2}" 2>&1) && [ "$seen" = "$1" ]; do
    [ "$SECONDS" -lt "$deadline" ] || { echo "FAILED: '${*:2}' gives '$seen', not '$1'" >&2; return 1; }
    sleep 0.5
  done
}

# With no replicas, so that its image is never pulled.
deploy_karpenter() {
  mkdir "$work/$1"
  cp "tests/samples/$1/workload.yaml" "$work/$1/"
  echo '{resources: [workload.yaml], replicas: [{name: karpenter, count: 0}]}' >"$work/$1/kustomization.yaml"
  kubectl apply -k "$work/$1" >/dev/null
}

expect_in_sync() {
  expect "$1" sync_status .crdVersion
  expect InSync reason
}

# Puts these releases into the ConfigMap, beside the earlier ones, as `helm pull` would save them.
add_releases() {
  for version in "$@"; do
    mkdir -p "$work/charts/$version"
    cp -R "tests/samples/$version/crds" "$work/charts/$version/"
    printf 'apiVersion: v2\nname: karpenter\nversion: %s\n' "$version" >"$work/charts/$version/Chart.yaml"
    helm package "$work/charts/$version" --destination "$work/releases" >/dev/null
  done
  own create configmap releases --from-file="$work/releases" --dry-run=client -o yaml |
    own apply --server-side -f - >/dev/null
}

finish() {
  if [ "$1" != 0 ]; then
    own describe pods || true
    own logs --prefix --tail=40 -l "app.kubernetes.io/name=$name" || true
    kubectl get crdsync -o yaml || true
  fi
  rm -rf "$work"
}

crds=$(kubectl get crd -o name)
if grep -q karpenter <<<"$crds"; then
  echo "This cluster has Karpenter's CRDs. The test needs a throwaway cluster without them." >&2
  exit 1
fi
work=$(mktemp -d)
trap 'finish $?' EXIT

step "kubectl apply -k, with releases from a ConfigMap"
cp -R deploy/kustomize "$work/base"
cat >"$work/kustomization.yaml" <<YAML
resources: [base]
images:
  - {name: registry.example/$name, newName: "$repository", newTag: "$tag"}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/imagePullPolicy, value: Never}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --source=/releases}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: releases, mountPath: /releases}]}
      - {op: add, path: /spec/template/spec/volumes, value: [{name: releases, configMap: {name: releases}}]}
YAML
kubectl apply -k "$work" >/dev/null
add_releases 1.6.0
own rollout status "deployment/$name" --timeout=120s >/dev/null
expect true pods '.spec.containers[0].securityContext.readOnlyRootFilesystem'
expect 128Mi pods '.spec.containers[0].resources.limits.memory'

step "The CRDs follow Karpenter from 1.6.0 to 1.7.0, once the ConfigMap has it"
deploy_karpenter 1.6.0
expect_in_sync 1.6.0
deploy_karpenter 1.7.0
expect ReleaseNotFound reason
add_releases 1.7.0
# Any change to a Pod makes the kubelet refresh its volumes now, and not within a minute.
own annotate pods --all example.com/refresh=now >/dev/null
expect_in_sync 1.7.0
kubectl get nodeoverlays.karpenter.sh 2>/dev/null
expect 0 pods '.status.containerStatuses[0].restartCount'

step "kubectl delete -k leaves the CRDs"
kubectl delete -k "$work" >/dev/null
kubectl get nodepools.karpenter.sh 2>/dev/null

step "helm install, with two replicas"
kubectl create namespace "$name" >/dev/null
add_releases 1.8.0 1.9.0
cat >"$work/values.yaml" <<YAML
image: {repository: "$repository", tag: "$tag", pullPolicy: Never}
replicas: 2
source: {configMap: releases, ca: {configMap: kube-root-ca.crt}}
${NAMESERVER:+dnsPolicy: None}
dnsConfig: {nameservers: [${NAMESERVER:-}]}
YAML
helm install "$name" deploy/chart -n "$name" -f "$work/values.yaml" --wait --timeout=120s >/dev/null
deploy_karpenter 1.8.0
expect_in_sync 1.8.0

step "Another replica takes over when the leader's Pod is deleted"
leader=$(own get lease "$name" -o 'jsonpath={.spec.holderIdentity}')
own delete pod "$leader" >/dev/null
deploy_karpenter 1.9.0
expect_in_sync 1.9.0

# The one HTTPS server that every cluster has is its own API server. To be turned away by it, the
# static binary must have resolved its name and checked its certificate against the private CA.
step "The Pod resolves a name and trusts a private CA"
kubectl patch crdsync karpenter --type=merge \
  -p '{"spec": {"source": {"url": "https://kubernetes.default.svc:'"${API_PORT:-443}"'/{version}.yaml"}}}' >/dev/null
turned_away() { sync_status '.warnings[?(@.reason=="SourceFailing")].message' | grep -cE 'answered 40[13]'; }
expect 1 turned_away
expect InSync reason
expect "0 0" pods '.status.containerStatuses[0].restartCount'

helm uninstall "$name" -n "$name" >/dev/null
step "The Pod test passed."
