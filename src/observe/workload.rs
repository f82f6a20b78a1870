//! Finds the Deployment, and reads from it which version runs.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt as _;
use serde::Serialize;

use crate::cluster::{Cluster, Resource};
use crate::model::api::DeploymentRef;
use crate::model::crd::Labels;
use crate::model::finding::{Finding, Reason, Result, named};
use crate::model::version::{self, Version};
use crate::profile::Profile;

const VERSION_LABEL: &str = "app.kubernetes.io/version";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum VersionFrom {
    ImageTag,
    Label,
}

/// A Deployment, as far as its CRDs depend on it.
#[derive(Clone, Debug)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub container: Option<Container>,
    pub version: Result<(Version, VersionFrom)>,
    pub disagreement: Option<Finding>,
    /// No pod of an earlier template is left, and the new ones are available.
    pub rolled_out: bool,
    /// The Services that select its pods. They are read only when a release declares a webhook.
    pub services: Vec<Service>,
    pod_labels: Labels,
    revision: String,
}

/// The repository and the tag of an image reference. A colon before the last slash is a registry's port.
pub fn split_image(image: &str) -> (&str, Option<&str>) {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or((name, None), |(repository, tag)| (repository, Some(tag)))
}

/// Changes with every edit that could change the version.
fn revision(meta: &ObjectMeta) -> String {
    let label = meta.labels.as_ref().and_then(|labels| labels.get(VERSION_LABEL));
    format!("{:?} {:?} {label:?}", meta.uid, meta.generation)
}

/// What the version is read from, so that a watch can tell an upgrade from a restart.
pub fn version_inputs(deployment: &Deployment) -> Vec<Option<String>> {
    let images = containers(deployment).iter().map(|container| container.image.clone());
    images.chain([deployment.labels().get(VERSION_LABEL).cloned()]).collect()
}

fn containers(deployment: &Deployment) -> &[Container] {
    deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()).map_or(&[], |pod| &pod.containers)
}

impl Workload {
    pub fn new(deployment: &Deployment, wanted_container: Option<&str>, profile: &dyn Profile) -> Self {
        let (namespace, name) = (deployment.namespace().unwrap_or_default(), deployment.name_any());
        let title = named("Deployment", Some(&namespace), &name);
        let unknown =
            |predicate: String, remedy: &str| Finding::about(Reason::VersionUnknown, &title, predicate, remedy);
        let spec = deployment.spec.as_ref();
        let pod_labels = spec.and_then(|spec| spec.template.metadata.as_ref()?.labels.clone()).unwrap_or_default();
        let all = containers(deployment);
        let container = controller_among(all, wanted_container, |container| profile.likeness(container, &name));

        let label = deployment.labels().get(VERSION_LABEL).or(pod_labels.get(VERSION_LABEL));
        let by_label = label.and_then(|label| version::of_tag(label));
        let image = container.and_then(|container| container.image.as_deref()).unwrap_or_default();
        let by_tag = split_image(image).1.and_then(version::of_tag);
        let disagreement =
            by_tag.as_ref().zip(by_label.as_ref()).filter(|(tag, label)| tag != label).map(|(tag, label)| {
                let predicate =
                    format!("has the image tag {tag} and the label {VERSION_LABEL}={label}; the tag decides");
                Finding::about(
                    Reason::VersionDisagreement,
                    &title,
                    predicate,
                    "Upgrade the chart together with the image",
                )
            });
        let version = match (container, by_tag, by_label) {
            (None, ..) => {
                let names: Vec<_> = all.iter().map(|container| container.name.as_str()).collect();
                let which =
                    wanted_container.map_or("that is clearly the controller".into(), |name| format!("named {name}"));
                Err(unknown(
                    format!("has no container {which} among {}", names.join(", ")),
                    "Set spec.deployment.container to one of them",
                ))
            }
            (_, Some(version), _) => Ok((version, VersionFrom::ImageTag)),
            (_, _, Some(version)) => Ok((version, VersionFrom::Label)),
            _ => Err(unknown(
                format!("shows no version, neither in its image {image} nor in the label {VERSION_LABEL}"),
                "Use an image tag such as 1.2.3, or set that label, spec.version or --to",
            )),
        };

        let replicas = spec.and_then(|spec| spec.replicas).unwrap_or(1);
        let rolled_out = deployment.status.as_ref().is_some_and(|status| {
            let [all, updated, available] =
                [status.replicas, status.updated_replicas, status.available_replicas].map(Option::unwrap_or_default);
            status.observed_generation >= deployment.metadata.generation
                && updated >= replicas
                && all <= updated
                && available >= updated
        });
        let (container, revision) = (container.cloned(), revision(&deployment.metadata));
        Self {
            namespace,
            name,
            container,
            version,
            disagreement,
            rolled_out,
            services: Vec::new(),
            pod_labels,
            revision,
        }
    }

    pub fn title(&self) -> String {
        named("Deployment", Some(&self.namespace), &self.name)
    }

    pub fn running(&self) -> Option<&Version> {
        self.version.as_ref().ok().map(|(version, _)| version)
    }

    pub fn reference(&self) -> DeploymentRef {
        let container = self.container.as_ref().map(|container| container.name.clone());
        DeploymentRef { namespace: Some(self.namespace.clone()), name: Some(self.name.clone()), container }
    }

    /// Each port of each Service, with the Service's name.
    pub fn service_ports(&self) -> impl Iterator<Item = (&str, &ServicePort)> {
        self.services.iter().flat_map(|service| {
            let ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
            ports.map(|port| (service.metadata.name.as_deref().unwrap_or_default(), port))
        })
    }

    pub async fn read_services(&mut self, cluster: &Cluster) -> Result<()> {
        let mut services: Vec<Service> =
            cluster.all(Resource::of::<Service>().list().within(Some(&self.namespace))).await?;
        services.retain(|service| {
            // The API server dials a webhook at its cluster IP, which a headless Service lacks.
            let spec = service.spec.as_ref().filter(|spec| spec.cluster_ip.as_deref() != Some("None"));
            let selector = spec.and_then(|spec| spec.selector.as_ref()).filter(|selector| !selector.is_empty());
            selector.is_some_and(|selector| selector.iter().all(|(key, value)| self.pod_labels.get(key) == Some(value)))
        });
        self.services = services;
        Ok(())
    }

    /// Fails if the Deployment is no longer the one that was read.
    pub async fn confirm(&self, cluster: &Cluster) -> Result<()> {
        let call = Resource::of::<Deployment>().get(&self.name).within(Some(&self.namespace)).metadata();
        match cluster.find::<super::Metadata>(&call).await? {
            Some(now) if revision(&now.metadata) == self.revision => Ok(()),
            _ => Err(Finding::about(
                Reason::ClusterChanged,
                &self.title(),
                "changed between plan and write",
                "Try again",
            )),
        }
    }
}

fn controller_among<'a>(
    all: &'a [Container],
    wanted: Option<&str>,
    likeness: impl Fn(&Container) -> u8,
) -> Option<&'a Container> {
    if let Some(wanted) = wanted {
        return all.iter().find(|container| container.name == wanted);
    }
    let best = all.iter().map(&likeness).max()?;
    let mut candidates = all.iter().filter(|container| likeness(container) == best);
    candidates.next().filter(|_| candidates.next().is_none())
}

/// The selector that finds the wanted Deployment: a list parameter and its value.
pub fn selector(wanted: &DeploymentRef, profile: &dyn Profile) -> Result<(&'static str, String)> {
    match (&wanted.name, profile.selector()) {
        (Some(name), _) => Ok(("fieldSelector", format!("metadata.name={name}"))),
        (None, Some(labels)) => Ok(("labelSelector", labels.into())),
        (None, None) => Err(Finding::new(
            Reason::InvalidSpec,
            "A sync for another add-on must name its Deployment",
            "Set spec.deployment.name",
        )),
    }
}

/// The Deployment that was followed so far, while it exists and fits the spec; otherwise the only one that fits.
pub async fn locate(
    cluster: &Cluster,
    wanted: &DeploymentRef,
    followed: Option<&DeploymentRef>,
    profile: &dyn Profile,
) -> Result<Deployment> {
    let deployments = Resource::of::<Deployment>();
    let fits = |want: &Option<String>, have: &Option<String>| want.is_none() || want == have;
    let known =
        followed.filter(|f| fits(&wanted.namespace, &f.namespace) && fits(&wanted.name, &f.name)).unwrap_or(wanted);
    if let (Some(namespace), Some(name)) = (&known.namespace, &known.name)
        && let Some(deployment) = cluster.find(&deployments.get(name).within(Some(namespace))).await?
    {
        return Ok(deployment);
    }
    let (parameter, value) = selector(wanted, profile)?;
    let mut found: Vec<Deployment> =
        cluster.all(deployments.list().within(wanted.namespace.as_deref()).with(parameter, &value)).await?;
    let remedy = "spec.deployment.namespace and spec.deployment.name (for sync and plan, in a file given with -f)";
    if found.len() > 1 {
        let names: Vec<_> =
            found.iter().map(|one| format!("{}/{}", one.namespace().unwrap_or_default(), one.name_any())).collect();
        let message = format!("Several Deployments match {value}: {}", names.join(", "));
        return Err(Finding::new(Reason::DeploymentAmbiguous, message, format!("Choose one with {remedy}")));
    }
    found.pop().ok_or_else(|| {
        let place =
            wanted.namespace.as_ref().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
        let message = format!("No Deployment in {place} matches {value}");
        Finding::new(Reason::DeploymentNotFound, message, format!("Install the controller, or name it with {remedy}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn detect(containers: &[(&str, &str)], label: Option<&str>) -> Workload {
        let containers: Vec<_> = containers.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
        let labels: Labels = label.map(|label| (VERSION_LABEL.into(), label.into())).into_iter().collect();
        let deployment = json!({"metadata": {"name": "k", "namespace": "n", "labels": labels},
            "spec": {"selector": {}, "template": {"spec": {"containers": containers}}}});
        Workload::new(&serde_json::from_value(deployment).unwrap(), None, crate::profile::of(&Default::default()))
    }

    fn version(containers: &[(&str, &str)], label: Option<&str>) -> Option<String> {
        detect(containers, label).running().map(Version::to_string)
    }

    #[test]
    fn the_tag_decides_and_the_label_stands_in() {
        for (image, expected) in [
            ("r.example/karpenter/controller:v0.34.13", "0.34.13"),
            ("r.example/karpenter/controller:1.14.1@sha256:00ff", "1.14.1"),
            ("r.example:5000/controller:1.8.1-fips", "1.8.1"),
            ("r.example:5000/controller@sha256:00ff", "9.9.9"),
            ("r.example:5000/controller", "9.9.9"),
            ("controller:latest", "9.9.9"),
        ] {
            assert_eq!(version(&[("any", image)], Some("9.9.9")).as_deref(), Some(expected), "{image}");
        }
        assert_eq!(version(&[("any", "controller:latest")], None), None);
    }

    #[test]
    fn a_sidecars_version_is_never_taken() {
        let sidecar = ("proxy", "r.example/karpenter/envoy:1.30.0");
        assert_eq!(
            version(&[sidecar, ("main", "r.example/karpenter/controller:1.8.0")], None).as_deref(),
            Some("1.8.0")
        );
        assert_eq!(version(&[sidecar, ("controller", "r.example/x:1.8.0")], None).as_deref(), Some("1.8.0"));
        assert_eq!(version(&[sidecar, ("main", "r.example/x:1.8.0")], Some("1.8.0")), None);
    }

    #[test]
    fn a_disagreement_is_reported() {
        assert!(detect(&[("c", "c:1.9.0")], Some("1.6.0")).disagreement.is_some());
        assert!(detect(&[("c", "c:v1.9.0-fips")], Some("1.9.0")).disagreement.is_none());
    }
}
