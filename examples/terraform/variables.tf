variable "kubeconfig" {
  description = "Path of the cluster's kubeconfig."
  type        = string
}

variable "operator_image" {
  description = "The repository that you pushed the operator's image to."
  type        = string
}

variable "operator_chart" {
  description = "The operator's chart: a folder or an oci:// address."
  type        = string
  default     = "../../deploy/chart"
}

variable "karpenter_chart" {
  description = "Karpenter's chart."
  type        = string
  default     = "oci://public.ecr.aws/karpenter/karpenter"
}

variable "karpenter_version" {
  description = "The Karpenter release to run. The CRDs follow it."
  type        = string
}

variable "karpenter_values" {
  description = "YAML documents of values for Karpenter's chart, such as settings.clusterName."
  type        = list(string)
  default     = []
}

variable "wait" {
  description = "Whether to wait until the Pods are ready."
  type        = bool
  default     = true
}
