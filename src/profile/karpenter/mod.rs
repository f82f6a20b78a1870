//! All that is particular to Karpenter.

mod provider;
mod upgrade_path;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

use super::{Endpoint, Evidence, Fence, Profile};
use crate::model::api::Spec;
use crate::model::finding::{Finding, Result};
use crate::model::version::{Line, Range, Version};
use crate::observe::{Snapshot, Workload, split_image};
use crate::source::Release;

pub const NAME: &str = "karpenter";
const GROUP_PREFIX: &str = "karpenter.";
const CORE_GROUP: &str = "karpenter.sh";
const NODE_POOLS: &str = "nodepools.karpenter.sh";
const NODE_CLAIMS: &str = "nodeclaims.karpenter.sh";
const AUTO_MODE: &str = "nodeclasses.eks.amazonaws.com";
const WEBHOOK_PORT: &str = "https-webhook";

pub fn is_meant_by(spec: &Spec) -> bool {
    spec.groups.is_empty() || spec.groups.iter().any(|group| group.starts_with(GROUP_PREFIX))
}

fn env<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    // Of two entries with one name, the last counts.
    container.env.iter().flatten().rfind(|variable| variable.name == name)?.value.as_deref()
}

pub struct Karpenter;

impl Profile for Karpenter {
    fn selector(&self) -> Option<&'static str> {
        Some("app.kubernetes.io/name=karpenter")
    }

    fn likeness(&self, container: &Container, _deployment: &str) -> u8 {
        let repository = split_image(container.image.as_deref().unwrap_or_default()).0;
        let image = repository.ends_with("karpenter/controller")
            || repository.rsplit('/').next().is_some_and(|last| last.contains(NAME));
        4 * u8::from(env(container, "KARPENTER_SERVICE").is_some())
            + 2 * u8::from(image)
            + u8::from(container.name == "controller")
    }

    fn takes_default_source(&self) -> bool {
        true
    }

    fn built_in_source(&self, evidence: &Evidence<'_>) -> Result<&'static str> {
        provider::source(evidence)
    }

    fn vet(&self, release: &Release, evidence: &Evidence<'_>) -> Result<()> {
        provider::vet(&release.version, release.crds.keys(), evidence)
    }

    fn owns_by_default(&self, group: &str) -> bool {
        group.starts_with(GROUP_PREFIX)
    }

    fn is_witness(&self, crd: &str) -> bool {
        crd == AUTO_MODE || self.owns_by_default(crate::model::crd::group_of(crd))
    }

    fn platform_owner(&self, crd: &str, snapshot: &Snapshot) -> Option<&'static str> {
        let insisted = snapshot.spec.groups.iter().any(|group| group == CORE_GROUP);
        ([NODE_POOLS, NODE_CLAIMS].contains(&crd) && snapshot.names.contains(AUTO_MODE) && !insisted)
            .then_some("EKS Auto Mode")
    }

    fn helm_default(&self) -> Option<(&'static str, &'static str)> {
        Some(("karpenter-crd", "kube-system"))
    }

    fn keeps_configured_webhook(&self) -> bool {
        false
    }

    fn endpoint(&self, workload: &Workload, _declared: &Value) -> Endpoint {
        let Some(container) = &workload.container else { return Endpoint::Off };
        if env(container, "DISABLE_WEBHOOK")
            .is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()))
        {
            return Endpoint::Off;
        }
        let named = container.ports.iter().flatten().find(|port| port.name.as_deref() == Some(WEBHOOK_PORT));
        let number = named.map(|port| port.container_port).or_else(|| env(container, "WEBHOOK_PORT")?.parse().ok());
        let leading_there = workload.service_ports().filter(|(_, port)| {
            match port.target_port.clone().unwrap_or(IntOrString::Int(port.port)) {
                IntOrString::String(target) => target == WEBHOOK_PORT && named.is_some(),
                IntOrString::Int(target) => number == Some(target),
            }
        });
        // Karpenter makes its certificate out to the Service that this variable names.
        match leading_there.min_by_key(|(name, _)| Some(*name) != env(container, "KARPENTER_SERVICE")) {
            Some((name, port)) => Endpoint::Service { name: name.to_owned(), port: port.port },
            None if number.is_some() => Endpoint::NoService,
            None => Endpoint::Off,
        }
    }

    fn fences(&self, snapshot: &Snapshot) -> Vec<Fence> {
        upgrade_path::fences(snapshot)
    }

    fn not_serving(&self, crd: &str, api_version: &str, snapshot: &Snapshot) -> Vec<Range> {
        upgrade_path::not_serving(crd, api_version, snapshot)
    }

    fn stop_for(&self, api_version: &str, target: &Version, snapshot: &Snapshot) -> Option<Line> {
        upgrade_path::stop_for(api_version, target, snapshot)
    }

    fn wants_admission_webhooks(&self, snapshot: &Snapshot) -> bool {
        upgrade_path::crosses_to_v1(snapshot)
    }

    fn warnings(&self, snapshot: &Snapshot) -> Vec<Finding> {
        upgrade_path::warnings(snapshot)
    }
}
