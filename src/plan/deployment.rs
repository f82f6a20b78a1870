//! Which Deployment is followed, and which of its containers is the controller.
//!
//! Anyone can label a Deployment as Karpenter's, so it counts only if an administrator has vouched for it.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt as _;

use super::karpenter;
use crate::model::api::Spec;
use crate::model::finding::{Finding, Reason, Result, first_few};
use crate::model::workload::{self, Matching, Selector, Workload, split_image};

const NAME_IT: &str = "spec.deployment.namespace and spec.deployment.name";

/// Whether an administrator has vouched for a Deployment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The spec names it, it is in `kube-system`, or its ServiceAccount may delete Nodes.
    Vouched,
    NotVouched,
    /// We may not ask what its ServiceAccount may do.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Choice {
    /// Or why none is followed.
    pub workload: Result<Workload>,
    /// Set when it is not known to be vouched for. Reading goes on, and writing does not.
    pub unverified: Option<Finding>,
    pub warnings: Vec<Finding>,
}

impl Choice {
    /// For a command that only reads, a Deployment that could not be verified is no more than a warning.
    pub fn accept_unverified(&mut self) {
        self.warnings.extend(self.unverified.take());
    }
}

pub fn selector(spec: &Spec) -> Result<Selector> {
    let wanted = spec.deployment.clone().unwrap_or_default();
    let matching = match wanted.name {
        Some(name) => Matching::Fields(format!("metadata.name={name}")),
        None if karpenter::is_meant_by(spec) => Matching::Labels(karpenter::SELECTOR.into()),
        None => {
            let message = "A sync for another add-on must name its Deployment";
            return Err(Finding::new(Reason::InvalidSpec, message, "Set spec.deployment.name"));
        }
    };
    Ok(Selector { namespace: wanted.namespace, matching })
}

/// Whether a Deployment that matches the selector counts whatever its ServiceAccount may do.
pub fn is_vouched_for_by_place(spec: &Spec, deployment: &Deployment) -> bool {
    // A name alone can be taken in any namespace. Other add-ons have no right by which to tell them, though.
    let names_namespace = spec.deployment.as_ref().is_some_and(|wanted| wanted.namespace.is_some());
    names_namespace || !karpenter::is_meant_by(spec) || deployment.metadata.namespace.as_deref() == Some("kube-system")
}

pub fn choose(spec: &Spec, selector: &Selector, candidates: &[(Deployment, Trust)]) -> Choice {
    let with = |wanted: Trust| -> Vec<&Deployment> {
        candidates.iter().filter(|(_, trust)| *trust == wanted).map(|(deployment, _)| deployment).collect()
    };
    let (vouched, unknown, mut ignored) = (with(Trust::Vouched), with(Trust::Unknown), with(Trust::NotVouched));
    let (counting, unverified) = if vouched.is_empty() {
        (unknown.clone(), unknown.first().map(|deployment| unverified(deployment)))
    } else {
        ignored.extend(unknown);
        (vouched, None)
    };
    let (Matching::Labels(matching) | Matching::Fields(matching)) = &selector.matching;
    let workload = match counting.as_slice() {
        [only] => Ok(Workload::new(only, controller_of(spec, only))),
        [] => {
            let place = selector.namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"));
            let which = if ignored.is_empty() { "" } else { " that an administrator has vouched for" };
            let message = format!("No Deployment{which} in {place} matches {matching}");
            Err(Finding::new(
                Reason::DeploymentNotFound,
                message,
                format!("Install the controller, or name it with {NAME_IT}"),
            ))
        }
        several => {
            let message = format!("Several Deployments match {matching}: {}", listed(several));
            Err(Finding::new(Reason::DeploymentAmbiguous, message, format!("Choose one with {NAME_IT}")))
        }
    };
    let mut warnings: Vec<_> = workload.iter().filter_map(|workload| workload.disagreement.clone()).collect();
    if !ignored.is_empty() {
        let message = format!(
            "Deployments that match {matching} are ignored, as they are outside kube-system and their ServiceAccount \
             is not known to have the right to delete Nodes: {}",
            listed(&ignored)
        );
        warnings.push(Finding::new(
            Reason::DeploymentIgnored,
            message,
            format!("If one is Karpenter, name it with {NAME_IT}"),
        ));
    }
    Choice { unverified: unverified.filter(|_| workload.is_ok()), workload, warnings }
}

fn listed(deployments: &[&Deployment]) -> String {
    let name = |one: &&Deployment| format!("{}/{}", one.namespace().unwrap_or_default(), one.name_any());
    first_few(deployments.iter().map(name).collect(), ", ").unwrap_or_default()
}

fn unverified(deployment: &Deployment) -> Finding {
    let predicate =
        "is outside kube-system, and we may not ask whether its ServiceAccount may delete Nodes, as Karpenter's may";
    let remedy = format!(
        "Name it with {NAME_IT}, or add this rule to the ClusterRole: \
         {{apiGroups: [\"authorization.k8s.io\"], resources: [\"subjectaccessreviews\"], verbs: [\"create\"]}}"
    );
    Finding::about(Reason::DeploymentUnverified, &workload::title(deployment), predicate, remedy)
}

fn controller_of<'a>(spec: &Spec, deployment: &'a Deployment) -> Result<&'a Container> {
    let all = workload::containers(deployment);
    let wanted = spec.deployment.as_ref().and_then(|wanted| wanted.container.as_deref());
    let likeness = |container: &Container| match wanted {
        Some(name) => (container.name == name).then_some(0),
        None if karpenter::is_meant_by(spec) => Some(karpenter::likeness(container)),
        None => Some(likeness(container, &deployment.name_any())),
    };
    let best = all.iter().filter_map(likeness).max();
    let likeliest: Vec<_> = all.iter().filter(|container| best.is_some() && likeness(container) == best).collect();
    if let [only] = likeliest.as_slice() {
        return Ok(only);
    }
    let names: Vec<_> = all.iter().map(|container| container.name.as_str()).collect();
    let which = wanted.map_or("that is clearly the controller".into(), |name| format!("named {name}"));
    let predicate = format!("has no container {which} among {}", names.join(", "));
    let remedy = "Set spec.deployment.container to one of them";
    Err(Finding::about(Reason::VersionUnknown, &workload::title(deployment), predicate, remedy))
}

/// How much a container looks like an add-on's controller.
fn likeness(container: &Container, deployment: &str) -> u8 {
    let repository = split_image(container.image.as_deref().unwrap_or_default()).0;
    let has_its_name = container.name == deployment || repository.rsplit('/').next() == Some(deployment);
    2 * u8::from(has_its_name) + u8::from(["controller", "manager"].contains(&container.name.as_str()))
}
