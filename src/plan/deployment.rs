//! Which workload is followed, and which of its containers is the controller.
//!
//! Anyone can give a workload the controller's name or label, so it counts only if an administrator has vouched for it.

use std::collections::BTreeSet;

use super::{karpenter, snapshot};
use crate::model::api::{Spec, Status, WorkloadKind};
use crate::model::crd::installed::{HELM_NAME, MANAGED_BY};
use crate::model::finding::{Finding, Reason, Result, first_few};
use crate::model::helm::HelmRecord;
use crate::model::rights::Right;
use crate::model::workload::{
    Container, Matching, Rollout, Selector, VersionFrom, Workload, WorkloadObject, split_image,
};

const NAME_IT: &str = "spec.deployment.namespace and spec.deployment.name";

/// Whether an administrator has vouched for a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The spec names its namespace, it is in `kube-system`, or its ServiceAccount has one of the [`telling_rights`].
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
    /// For a plan that looks at no workload.
    pub fn none() -> Self {
        let absent = Finding::new(Reason::DeploymentNotFound, "No workload is followed", format!("Set {NAME_IT}"));
        Self { workload: Err(absent), unverified: None, warnings: Vec::new() }
    }

    /// For a command that only reads, a workload that could not be verified is no more than a warning.
    pub fn accept_unverified(&mut self) {
        self.warnings.extend(self.unverified.take());
    }
}

/// Karpenter is always followed by its image, since its history is told in those versions.
pub fn followed_chart<'a>(spec: &'a Spec, record: Option<&'a HelmRecord>) -> Option<&'a str> {
    if karpenter::is_meant_by(spec) { None } else { record.map(|record| record.chart.as_str()).or(spec.chart()) }
}

/// `record` is that of the Helm release which the spec names.
pub fn selector(spec: &Spec, record: Option<&HelmRecord>) -> Result<Selector> {
    let wanted = spec.deployment.clone().unwrap_or_default();
    let mut kinds = vec![wanted.kind.unwrap_or_default()];
    let matching = match wanted.name {
        Some(name) => Matching::Fields(format!("metadata.name={name}")),
        None if karpenter::is_meant_by(spec) => Matching::Labels(karpenter::SELECTOR.into()),
        None if record.is_some() => {
            kinds = wanted.kind.map_or(WorkloadKind::ALL.into(), |kind| vec![kind]);
            Matching::Labels(format!("{MANAGED_BY}=Helm"))
        }
        None => {
            let message = "A sync for another add-on must name its Deployment";
            return Err(Finding::new(Reason::InvalidSpec, message, "Set spec.deployment.name"));
        }
    };
    let namespace = wanted.namespace.or(record.map(|record| record.target_namespace.clone()));
    Ok(Selector { kinds, namespace, matching })
}

/// Whether a workload that matches the selector counts whatever its ServiceAccount may do.
pub fn is_vouched_for_by_place(selector: &Selector, object: &WorkloadObject) -> bool {
    // A name alone can be taken in any namespace.
    selector.namespace.is_some() || object.namespace() == "kube-system"
}

/// Rights that only an administrator can give, and of which the controller has at least one.
pub fn telling_rights(spec: &Spec, status: &Status, crds: &BTreeSet<String>) -> Vec<Right> {
    if karpenter::is_meant_by(spec) {
        return vec![Right::new("delete", "", "nodes")];
    }
    // A CRD that has been deleted still tells, or it would never be created again.
    let own: BTreeSet<_> = crds.iter().filter(|crd| snapshot::owns(spec, crd)).chain(&status.crds).collect();
    own.into_iter().map(|crd| Right::on_objects("watch", crd)).collect()
}

fn telling_right_in_words(spec: &Spec) -> &'static str {
    if karpenter::is_meant_by(spec) { "delete Nodes" } else { "watch the add-on's objects in all namespaces" }
}

pub fn choose(
    spec: &Spec,
    record: Option<&HelmRecord>,
    selector: &Selector,
    candidates: &[(WorkloadObject, Trust)],
) -> Choice {
    let with = |wanted: Trust| -> Vec<&WorkloadObject> {
        candidates.iter().filter(|(_, trust)| *trust == wanted).map(|(object, _)| object).collect()
    };
    let (vouched, unknown, mut ignored) = (with(Trust::Vouched), with(Trust::Unknown), with(Trust::NotVouched));
    let (counting, unverified) = if vouched.is_empty() {
        (unknown.clone(), unknown.first().map(|object| unverified(spec, object)))
    } else {
        ignored.extend(unknown);
        (vouched, None)
    };
    let (Matching::Labels(matching) | Matching::Fields(matching)) = &selector.matching;
    let kind = selector.kinds.first().copied().unwrap_or_default();
    let workload = match (counting.as_slice(), followed_chart(spec, record), record) {
        ([], ..) => {
            let place = selector.namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"));
            let which = if ignored.is_empty() { "" } else { " that an administrator has vouched for" };
            let message = format!("No {kind}{which} in {place} matches {matching}");
            let remedy = format!("Install the controller, or name it with {NAME_IT}, and spec.deployment.kind");
            Err(Finding::new(Reason::DeploymentNotFound, message, remedy))
        }
        (_, Some(_), Some(record)) => of_helm_release(record, selector, counting),
        ([only], Some(chart), None) => Ok(Workload::by_chart(only, chart)),
        ([only], None, _) => Ok(Workload::by_image(only, controller_of(spec, only))),
        (several, ..) => {
            let message = format!("Several {kind}s match {matching}: {}", listed(several));
            Err(Finding::new(Reason::DeploymentAmbiguous, message, format!("Choose one with {NAME_IT}")))
        }
    };
    let mut warnings: Vec<_> = workload.iter().filter_map(|workload| workload.disagreement.clone()).collect();
    if !ignored.is_empty() {
        let message = format!(
            "{kind}s that match {matching} are ignored, as they are outside kube-system and their ServiceAccount is \
             not known to have the right to {}: {}",
            telling_right_in_words(spec),
            listed(&ignored)
        );
        let remedy = format!("If one is the controller, name it with {NAME_IT}");
        warnings.push(Finding::new(Reason::DeploymentIgnored, message, remedy));
    }
    Choice { unverified: unverified.filter(|_| workload.is_ok()), workload, warnings }
}

/// The likeliest controller among a release's workloads. Its rollout lasts as long as that of any of them.
fn of_helm_release(record: &HelmRecord, selector: &Selector, mut objects: Vec<&WorkloadObject>) -> Result<Workload> {
    if matches!(selector.matching, Matching::Labels(_)) {
        objects.retain(|object| object.annotation(HELM_NAME) == Some(&record.release.name));
    }
    // Those of a subchart have its label.
    let is_of_top_chart = |object: &&WorkloadObject| object.chart_version(&record.chart).is_some();
    if objects.iter().any(is_of_top_chart) {
        objects.retain(is_of_top_chart);
    }
    let rank = |object: &&&WorkloadObject| {
        let is_named_so = ["controller", "operator", "manager"].iter().any(|word| object.name().contains(word));
        (!is_named_so, object.kind, object.name().len())
    };
    let Some(likeliest) = objects.iter().min_by_key(rank) else { return Choice::none().workload };
    let mut workload = Workload::by_chart(likeliest, &record.chart);
    let may_be_unchanged = !record.is_deployed && (workload.version.is_err() || record.repeats_version);
    let is_elsewhere = |object: &&WorkloadObject| object.chart_version(&record.chart).as_ref() != workload.running();
    if may_be_unchanged || objects.iter().any(|object| object.rollout() == Rollout::InProgress || is_elsewhere(object))
    {
        workload.rollout = Rollout::InProgress;
    }
    if workload.version.is_err() {
        workload.version = Ok((record.version.clone(), VersionFrom::HelmRelease));
    }
    Ok(workload)
}

fn listed(objects: &[&WorkloadObject]) -> String {
    first_few(objects.iter().map(|one| format!("{}/{}", one.namespace(), one.name())).collect(), ", ")
        .unwrap_or_default()
}

fn unverified(spec: &Spec, object: &WorkloadObject) -> Finding {
    let predicate = format!(
        "is outside kube-system, and we may not ask whether its ServiceAccount may {}, as the controller's may",
        telling_right_in_words(spec)
    );
    let remedy = format!(
        "Name it with {NAME_IT}, or add this rule to the ClusterRole: \
         {{apiGroups: [\"authorization.k8s.io\"], resources: [\"subjectaccessreviews\"], verbs: [\"create\"]}}"
    );
    Finding::about(Reason::DeploymentUnverified, &object.title(), predicate, remedy)
}

fn controller_of<'a>(spec: &Spec, object: &'a WorkloadObject) -> Result<&'a Container> {
    let all = object.containers();
    let wanted = spec.deployment.as_ref().and_then(|wanted| wanted.container.as_deref());
    let likeness = |container: &Container| match wanted {
        Some(name) => (container.name == name).then_some(0),
        None if karpenter::is_meant_by(spec) => Some(karpenter::likeness(container)),
        None => Some(likeness(container, object.name())),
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
    Err(Finding::about(Reason::VersionUnknown, &object.title(), predicate, remedy))
}

/// How much a container looks like an add-on's controller.
fn likeness(container: &Container, deployment: &str) -> u8 {
    let repository = split_image(container.image.as_deref().unwrap_or_default()).0;
    let has_its_name = container.name == deployment || repository.rsplit('/').next() == Some(deployment);
    2 * u8::from(has_its_name) + u8::from(["controller", "manager"].contains(&container.name.as_str()))
}
