//! A Deployment, as far as its CRDs depend on it: which version it runs, and how far its rollout has come.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt as _;
use serde::Serialize;

use super::api::DeploymentRef;
use super::crd::Labels;
use super::finding::{Finding, Reason, Result, named};
use super::version::{self, Version};

const VERSION_LABEL: &str = "app.kubernetes.io/version";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum VersionFrom {
    ImageTag,
    Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// The Deployment controller has never looked at it, so it has had no pod.
    NotStarted,
    /// Pods of an earlier template may run, or the new ones have yet to become available.
    InProgress,
    Finished,
}

/// Changes with every edit of a Deployment that could change its version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRevision {
    uid: Option<String>,
    generation: Option<i64>,
    version_label: Option<String>,
}

impl TemplateRevision {
    pub fn of(meta: &ObjectMeta) -> Self {
        let version_label = meta.labels.as_ref().and_then(|labels| labels.get(VERSION_LABEL)).cloned();
        Self { uid: meta.uid.clone(), generation: meta.generation, version_label }
    }
}

/// How a list or a watch finds the Deployment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector {
    pub namespace: Option<String>,
    pub matching: Matching,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Matching {
    Labels(String),
    Fields(String),
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub container: Option<Container>,
    pub version: Result<(Version, VersionFrom)>,
    /// Set when the image tag and the version label differ.
    pub disagreement: Option<Finding>,
    pub rollout: Rollout,
    pub revision: TemplateRevision,
    pod_labels: Labels,
}

/// The repository and the tag of an image reference. A colon before the last slash is a registry's port.
pub fn split_image(image: &str) -> (&str, Option<&str>) {
    let name = image.split('@').next().unwrap_or_default();
    match name.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (name, None),
    }
}

/// What the version is read from, so that a watch can tell an upgrade from a restart.
pub fn version_inputs(deployment: &Deployment) -> Vec<Option<String>> {
    let images = containers(deployment).iter().map(|container| container.image.clone());
    images.chain([deployment.labels().get(VERSION_LABEL).cloned()]).collect()
}

pub fn containers(deployment: &Deployment) -> &[Container] {
    deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()).map_or(&[], |pod| &pod.containers)
}

pub fn service_account(deployment: &Deployment) -> &str {
    let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    pod.and_then(|pod| pod.service_account_name.as_deref()).unwrap_or("default")
}

pub fn title(deployment: &Deployment) -> String {
    named("Deployment", deployment.metadata.namespace.as_deref(), &deployment.name_any())
}

impl Workload {
    /// `container` is the controller's, or says why it is unclear which that is.
    pub fn new(deployment: &Deployment, container: Result<&Container>) -> Self {
        let template = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
        let pod_labels = template.and_then(|meta| meta.labels.clone()).unwrap_or_default();
        let label = deployment.labels().get(VERSION_LABEL).or(pod_labels.get(VERSION_LABEL));
        let by_label = label.and_then(|label| version::of_tag(label));
        let image = container.as_ref().ok().and_then(|container| container.image.as_deref()).unwrap_or_default();
        let by_tag = split_image(image).1.and_then(version::of_tag);

        let disagreement = match (&by_tag, &by_label) {
            (Some(tag), Some(label)) if tag != label => Some(Finding::about(
                Reason::VersionDisagreement,
                &title(deployment),
                format!("has the image tag {tag} and the label {VERSION_LABEL}={label}; the tag decides"),
                "Upgrade the chart together with the image",
            )),
            _ => None,
        };
        let version = match (&container, by_tag, by_label) {
            (Err(unclear), ..) => Err(unclear.clone()),
            (_, Some(version), _) => Ok((version, VersionFrom::ImageTag)),
            (_, _, Some(version)) => Ok((version, VersionFrom::Label)),
            _ => Err(Finding::about(
                Reason::VersionUnknown,
                &title(deployment),
                format!("shows no version, neither in its image {image} nor in the label {VERSION_LABEL}"),
                "Use an image tag such as 1.2.3, or set that label, spec.version or --to",
            )),
        };
        Self {
            namespace: deployment.namespace().unwrap_or_default(),
            name: deployment.name_any(),
            container: container.ok().cloned(),
            version,
            disagreement,
            rollout: rollout(deployment),
            revision: TemplateRevision::of(&deployment.metadata),
            pod_labels,
        }
    }

    pub fn title(&self) -> String {
        named("Deployment", Some(&self.namespace), &self.name)
    }

    /// The version of the pod template.
    pub fn running(&self) -> Option<&Version> {
        self.version.as_ref().ok().map(|(version, _)| version)
    }

    pub fn image(&self) -> Option<&str> {
        self.container.as_ref()?.image.as_deref()
    }

    pub fn reference(&self) -> DeploymentRef {
        let container = self.container.as_ref().map(|container| container.name.clone());
        DeploymentRef { namespace: Some(self.namespace.clone()), name: Some(self.name.clone()), container }
    }

    /// Each port of each of these Services that selects its pods, with the Service's name.
    pub fn service_ports<'a>(&self, services: &'a [Service]) -> Vec<(&'a str, &'a ServicePort)> {
        let mut found = Vec::new();
        for service in services {
            let Some(spec) = &service.spec else { continue };
            let selects_pods = spec.selector.as_ref().is_some_and(|selector| {
                !selector.is_empty() && selector.iter().all(|(key, value)| self.pod_labels.get(key) == Some(value))
            });
            // The API server dials a webhook at its cluster IP, which a headless Service lacks.
            if selects_pods && spec.cluster_ip.as_deref() != Some("None") {
                let name = service.metadata.name.as_deref().unwrap_or_default();
                found.extend(spec.ports.iter().flatten().map(|port| (name, port)));
            }
        }
        found
    }
}

/// As `kubectl rollout status` judges it, except that a replica which is down for good does not hold it open.
fn rollout(deployment: &Deployment) -> Rollout {
    let Some(status) = deployment.status.as_ref().filter(|status| status.observed_generation.is_some()) else {
        return Rollout::NotStarted;
    };
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    let [all, updated, available] =
        [status.replicas, status.updated_replicas, status.available_replicas].map(Option::unwrap_or_default);
    let is_observed = status.observed_generation >= deployment.metadata.generation;
    let has_only_new_pods = is_observed && updated >= wanted && all <= updated;
    // The Deployment controller has seen it complete before, or has given up waiting for the rest.
    let has_ended = status.conditions.iter().flatten().any(|condition| {
        matches!(condition.reason.as_deref(), Some("NewReplicaSetAvailable" | "ProgressDeadlineExceeded"))
    });
    if has_only_new_pods && (available >= updated || (available > 0 && has_ended)) {
        Rollout::Finished
    } else {
        Rollout::InProgress
    }
}
