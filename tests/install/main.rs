//! Installing, monitoring and guarding the operator, with real kubectl, Helm, OpenTofu and Prometheus.
//! The control plane has no nodes, so the binary runs beside it as the Pod would. `pod.sh` runs real Pods.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cargo_install;
mod command_line;
mod examples;
mod guards;
mod lifecycle;
mod manual;
mod monitoring;
mod operator_chart;
mod replicas;
mod values;
