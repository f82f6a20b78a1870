//! Whose a CRD is: whether this sync may write it, and which Helm release it belongs to.

use super::{ClusterState, Need, Snapshot, karpenter, other_releases};
use crate::model::api::OPERATOR;
use crate::model::crd::installed::{HELM_NAME, HELM_NAMESPACE, HelmOwner, MANAGED_BY};
use crate::model::crd::{Definition, Installed, managed_fields};

/// Labels and annotations by which other tools mark what is theirs.
const MARKS: [&str; 5] = [
    "addonmanager.kubernetes.io/mode",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "components.gke.io/component-name",
    "kustomize.toolkit.fluxcd.io/name",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    /// It is in an owned group, and the named CRDSync manages it.
    OtherSync(String),
    /// With the reason, worded to follow the CRD's name.
    SomeoneElse(String),
}

pub fn of(snapshot: &Snapshot, wanted: &Definition) -> Result<Owner, Need> {
    match by_group(snapshot, &wanted.name) {
        Some(owner) => Ok(owner),
        None => of_shared(snapshot, wanted),
    }
}

/// Whether the sync manages a CRD of its own groups.
pub fn is_ours(cluster: &ClusterState, crd: &str) -> bool {
    by_group(cluster, crd) == Some(Owner::Us)
}

/// `None` for a CRD that the release shares with other projects.
fn by_group(cluster: &ClusterState, crd: &str) -> Option<Owner> {
    if let Some(platform) = karpenter::platform_owner(cluster, crd) {
        return Some(Owner::SomeoneElse(format!("belongs to {platform}")));
    }
    match (cluster.claimed.get(crd), cluster.owns(crd)) {
        (Some(sync), true) => Some(Owner::OtherSync(sync.clone())),
        (Some(sync), false) => Some(Owner::SomeoneElse(format!("belongs to CRDSync \"{sync}\""))),
        (None, true) => Some(Owner::Us),
        (None, false) if cluster.spec.groups.is_empty() => None,
        (None, false) => Some(Owner::SomeoneElse("is outside spec.groups".into())),
    }
}

/// A shared CRD is ours if it is absent, or while it is one of our releases' and nobody else has written it.
fn of_shared(snapshot: &Snapshot, wanted: &Definition) -> Result<Owner, Need> {
    let Some(live) = snapshot.installed.get(&wanted.name) else { return Ok(Owner::Us) };
    if let Some(owner) = other_owner(snapshot, live) {
        return Ok(Owner::SomeoneElse(format!("belongs to {owner}")));
    }
    let is_of_a_release = live.def.digest == wanted.digest
        || snapshot.known_release(live).is_some()
        || other_releases::has_release_with(snapshot, live)?;
    Ok(if is_of_a_release { Owner::Us } else { Owner::SomeoneElse("is of no known release".into()) })
}

fn other_owner(snapshot: &Snapshot, live: &Installed) -> Option<String> {
    let mark = |key: &str| {
        let value = live.def.labels.get(key).or(live.def.annotations.get(key))?;
        Some(format!("whoever set {key}={value}"))
    };
    if let Some(parent) = live.meta.owner_references.iter().flatten().next() {
        return Some(format!("{} \"{}\"", parent.kind, parent.name));
    }
    // Argo CD puts no mark on a CRD, so the field manager is the surer sign.
    if let Some(manager) = managed_fields::spec_writers(live).find(|manager| !["helm", OPERATOR].contains(manager)) {
        return Some(format!("the field manager \"{manager}\""));
    }
    let by_helm = match live.helm_owner() {
        Some(owner) if is_the_sets(snapshot, &owner) => None,
        Some(owner) => Some(format!("the Helm release {}/{}", owner.namespace, owner.name)),
        None => mark(MANAGED_BY),
    };
    MARKS.into_iter().find_map(mark).or(by_helm)
}

fn is_the_sets(snapshot: &Snapshot, owner: &HelmOwner) -> bool {
    own_set(snapshot).any(|own| own.helm_owner().as_ref() == Some(owner))
        || helm_owner(snapshot, None).as_ref() == Some(owner)
}

/// The installed CRDs of the release that are in the sync's own groups.
fn own_set(snapshot: &Snapshot) -> impl Iterator<Item = &Installed> {
    let names = snapshot.release.crds.keys().filter(|name| is_ours(snapshot, name));
    names.filter_map(|name| snapshot.installed.get(name)).map(|live| &**live)
}

/// The Helm release that a CRD should belong to: the spec's, its own, that of the rest of the set, or the default.
pub fn helm_owner(snapshot: &Snapshot, live: Option<&Installed>) -> Option<HelmOwner> {
    if !snapshot.is_karpenter() && snapshot.spec.helm.is_none() {
        return None;
    }
    let asked = snapshot.spec.helm.clone().unwrap_or_default();
    let present = |key| live.into_iter().chain(own_set(snapshot)).find_map(|crd| crd.def.annotations.get(key).cloned());
    let followed = snapshot.workload().map(|workload| workload.reference());
    let deployment = followed.or(snapshot.spec.deployment.clone()).unwrap_or_default();
    let (default_name, default_namespace) = if snapshot.is_karpenter() {
        (Some("karpenter-crd".into()), deployment.namespace.or(Some("kube-system".into())))
    } else {
        (deployment.name.map(|name| format!("{name}-crd")), deployment.namespace)
    };
    Some(HelmOwner {
        name: asked.release_name.or_else(|| present(HELM_NAME)).or(default_name)?,
        namespace: asked.release_namespace.or_else(|| present(HELM_NAMESPACE)).or(default_namespace)?,
    })
}
