apiVersion: v2
name: karpenter-crd-operator
description: Keeps Karpenter's CRDs in step with its Deployment, without losing a stored value
type: application
# scripts/generate copies both versions from Cargo.toml.
version: 0.1.0
appVersion: 0.1.0
# The -0 admits vendor versions such as v1.30.4-eks-a737599.
kubeVersion: ">=1.25.0-0"
keywords: [karpenter, crd, operator]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
