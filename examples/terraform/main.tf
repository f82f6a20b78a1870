terraform {
  required_providers {
    helm = {
      source  = "registry.terraform.io/hashicorp/helm"
      version = "~> 3.1"
    }
  }
}

provider "helm" {
  kubernetes = {
    config_path = var.kubeconfig
  }
}

resource "helm_release" "operator" {
  name             = "karpenter-crd-operator"
  namespace        = "karpenter-crd-operator"
  create_namespace = true
  chart            = var.operator_chart
  wait             = var.wait

  values = [yamlencode({
    image = { repository = var.operator_image }
  })]
}

# There is no karpenter-crd release, no kubectl step and no webhook value. Change the version and apply.
resource "helm_release" "karpenter" {
  name             = "karpenter"
  namespace        = "karpenter"
  create_namespace = true
  chart            = var.karpenter_chart
  version          = var.karpenter_version
  wait             = var.wait
  values           = var.karpenter_values

  depends_on = [helm_release.operator]
}
