//! Whose a CRD is: whether this sync may write it, and which Helm release it belongs to.

use crate::model::crd::installed::{APPLIED, HELM_NAME, HELM_NAMESPACE, HelmOwner, MANAGED_BY};
use crate::model::crd::{Installed, Labels};
use crate::observe::Snapshot;

/// Labels and annotations by which other tools mark what is theirs.
const MARKS: [&str; 5] = [
    "addonmanager.kubernetes.io/mode",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "components.gke.io/component-name",
    "kustomize.toolkit.fluxcd.io/name",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Custody {
    Ours,
    /// In an owned group, and managed by the named CRDSync.
    Claimed(String),
    /// Owned by whom the text describes.
    Foreign(String),
    /// Of another group, unowned, and not known to equal one of the source's releases.
    Unrecognised,
}

pub fn of(snapshot: &Snapshot, name: &str) -> Custody {
    if let Some(platform) = snapshot.profile().platform_owner(name, snapshot) {
        return Custody::Foreign(platform.into());
    }
    match (snapshot.claimed.get(name), snapshot.owns(name), snapshot.installed.get(name)) {
        (Some(sync), true, _) => Custody::Claimed(sync.clone()),
        (Some(sync), false, _) => Custody::Foreign(format!("CRDSync \"{sync}\"")),
        (None, true, _) | (None, false, None) => Custody::Ours,
        (None, false, Some(live)) => match other_owner(snapshot, live) {
            Some(owner) => Custody::Foreign(owner),
            None if live.helm_owner().is_some() || live.def.annotations.contains_key(APPLIED) => Custody::Ours,
            None if snapshot.recognised.contains(name) => Custody::Ours,
            None => Custody::Unrecognised,
        },
    }
}

fn other_owner(snapshot: &Snapshot, live: &Installed) -> Option<String> {
    let mark = |key: &str| {
        live.def.labels.get(key).or(live.def.annotations.get(key)).map(|value| format!("whoever set {key}={value}"))
    };
    let is_ours = |owner: &HelmOwner| {
        owned(snapshot).any(|own| own.helm_owner().as_ref() == Some(owner))
            || helm_owner(snapshot, None).as_ref() == Some(owner)
    };
    let parent = live.meta.owner_references.iter().flatten().next();
    let by_parent = parent.map(|parent| format!("{} \"{}\"", parent.kind, parent.name));
    by_parent.or_else(|| MARKS.into_iter().find_map(mark)).or_else(|| match live.helm_owner() {
        Some(owner) => (!is_ours(&owner)).then(|| format!("the Helm release {}/{}", owner.namespace, owner.name)),
        None => mark(MANAGED_BY),
    })
}

/// The installed CRDs of the release that are in the sync's own groups.
fn owned(snapshot: &Snapshot) -> impl Iterator<Item = &Installed> {
    let own = |name: &&String| snapshot.owns(name) && snapshot.profile().platform_owner(name, snapshot).is_none();
    snapshot.release.crds.keys().filter(own).filter_map(|name| snapshot.installed.get(name)).map(|live| &**live)
}

/// The Helm release that a CRD should belong to: the spec's, its own, that of the rest of the set, or the default.
pub fn helm_owner(snapshot: &Snapshot, live: Option<&Installed>) -> Option<HelmOwner> {
    let default = snapshot.profile().helm_default();
    let asked = snapshot.spec.helm.clone().or(default.map(|_| Default::default()))?;
    let present = |key: &str| {
        live.into_iter()
            .chain(owned(snapshot))
            .map(|crd| &crd.def.annotations)
            .find_map(|all: &Labels| all.get(key).cloned())
    };
    let deployment = snapshot
        .workload
        .as_ref()
        .map(|workload| workload.reference())
        .or(snapshot.spec.deployment.clone())
        .unwrap_or_default();
    let default_name = default.map(|(name, _)| name.to_owned()).or(deployment.name.map(|name| format!("{name}-crd")));
    let default_namespace = deployment.namespace.or(default.map(|(_, namespace)| namespace.to_owned()));
    Some(HelmOwner {
        name: asked.release_name.or_else(|| present(HELM_NAME)).or(default_name)?,
        namespace: asked.release_namespace.or_else(|| present(HELM_NAMESPACE)).or(default_namespace)?,
    })
}
