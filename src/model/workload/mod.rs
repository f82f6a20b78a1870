//! A controller's workload, as far as its CRDs depend on it: which version it runs, and how far its rollout has come.

mod object;
mod pod;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

pub use self::object::WorkloadObject;
pub use self::pod::{Container, ContainerPort};
use super::api::{DeploymentRef, WorkloadKind};
use super::crd::Labels;
use super::finding::{Finding, Reason, Result, named};
use super::version::{self, Version};

const VERSION_LABEL: &str = "app.kubernetes.io/version";
/// Some charts, such as Strimzi's, still use the older second one.
const CHART_LABELS: [&str; 2] = ["helm.sh/chart", "chart"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum VersionFrom {
    ImageTag,
    Label,
    ChartLabel,
    HelmRelease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// Its controller has never looked at it, so it has had no pod.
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
    labels: Vec<Option<String>>,
}

impl TemplateRevision {
    pub fn of(meta: &ObjectMeta) -> Self {
        let label = |key| meta.labels.as_ref()?.get(key).cloned();
        let labels = CHART_LABELS.into_iter().chain([VERSION_LABEL]).map(label).collect();
        Self { uid: meta.uid.clone(), generation: meta.generation, labels }
    }
}

/// How a list or a watch finds the workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector {
    pub kinds: Vec<WorkloadKind>,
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
    pub kind: WorkloadKind,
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

impl Workload {
    /// One whose releases are its image's. `container` is the controller's, or says why it is unclear which that is.
    pub fn by_image(object: &WorkloadObject, container: Result<&Container>) -> Self {
        let by_label = object.label(VERSION_LABEL).and_then(version::of_tag);
        let image = container.as_ref().ok().and_then(|container| container.image.as_deref()).unwrap_or_default();
        let by_tag = split_image(image).1.and_then(version::of_tag);

        let disagreement = match (&by_tag, &by_label) {
            (Some(tag), Some(label)) if tag != label => Some(Finding::about(
                Reason::VersionDisagreement,
                &object.title(),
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
                &object.title(),
                format!("shows no version, neither in its image {image} nor in the label {VERSION_LABEL}"),
                "Use an image tag such as 1.2.3, or set that label, spec.version or --to",
            )),
        };
        Self { container: container.ok().cloned(), disagreement, ..Self::new(object, version) }
    }

    /// One whose releases are the versions of a chart.
    pub fn by_chart(object: &WorkloadObject, chart: &str) -> Self {
        let unknown = || {
            let predicate = match CHART_LABELS.into_iter().find_map(|key| Some((key, object.label(key)?))) {
                Some((key, value)) => format!("has the label {key}={value}, which is no version of the chart {chart}"),
                None => format!("has no label {}={chart}-VERSION to tell the chart's version", CHART_LABELS[0]),
            };
            let remedy = "Check spec.source.chart and spec.deployment; for a chart that sets no such label, use \
                spec.source.helmRelease, spec.version or --to";
            Finding::about(Reason::VersionUnknown, &object.title(), predicate, remedy)
        };
        Self::new(
            object,
            object.chart_version(chart).map(|version| (version, VersionFrom::ChartLabel)).ok_or_else(unknown),
        )
    }

    /// For a plan without a cluster: a Deployment that has finished rolling that version out.
    pub fn assumed(namespace: &str, container: Container, version: Version, pod_labels: Labels) -> Self {
        Self {
            kind: WorkloadKind::Deployment,
            namespace: namespace.to_owned(),
            name: container.name.clone(),
            container: Some(container),
            version: Ok((version, VersionFrom::ImageTag)),
            disagreement: None,
            rollout: Rollout::Finished,
            revision: TemplateRevision::of(&ObjectMeta::default()),
            pod_labels,
        }
    }

    fn new(object: &WorkloadObject, version: Result<(Version, VersionFrom)>) -> Self {
        Self {
            kind: object.kind,
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            container: None,
            version,
            disagreement: None,
            rollout: object.rollout(),
            revision: TemplateRevision::of(&object.metadata),
            pod_labels: object.pod_labels().cloned().unwrap_or_default(),
        }
    }

    pub fn title(&self) -> String {
        named(&self.kind.to_string(), Some(&self.namespace), &self.name)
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
        let kind = (self.kind != WorkloadKind::Deployment).then_some(self.kind);
        DeploymentRef { kind, namespace: Some(self.namespace.clone()), name: Some(self.name.clone()), container }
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
