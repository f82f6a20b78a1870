//! Which release is wanted, from where, and whether it suits the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::karpenter::provider::{self, Evidence};
use super::{ClusterState, State};
use crate::model::crd::{Definition, Labels, group_of};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::release::Release;
use crate::model::version::{self, Version};

pub fn target(cluster: &ClusterState) -> Result<Version> {
    let pinned = cluster.spec.version.as_deref().map(version::pinned).transpose()?;
    match (pinned, &cluster.deployment.workload) {
        // CRDs may go in before their controller.
        (Some(pinned), Err(absent)) if absent.reason == Reason::DeploymentNotFound => Ok(pinned),
        (_, Err(finding)) => Err(finding.clone()),
        (Some(pinned), Ok(_)) => Ok(pinned),
        (None, Ok(workload)) => workload.version.clone().map(|(version, _)| version),
    }
}

/// `flag` is the process's `--source`, which is meant for Karpenter alone.
pub fn source<'a>(cluster: &'a ClusterState, flag: Option<&'a str>) -> Result<&'a str> {
    if let Some(url) = cluster.spec.source.as_ref().and_then(|source| source.url.as_deref()) {
        return Ok(url);
    }
    if !cluster.is_karpenter() {
        let message = "A sync for another add-on has no built-in source";
        return Err(Finding::new(Reason::InvalidSpec, message, "Set spec.source.url"));
    }
    flag.map_or_else(|| provider::source(&Evidence::of(cluster)), Ok)
}

/// Refuses a release that is not meant for this cluster or this sync.
pub fn vet(cluster: &ClusterState, release: &Release, source: &str) -> Result<()> {
    if cluster.is_karpenter() {
        provider::vet(&release.version, release.crds.keys(), &Evidence::of(cluster))?;
    }
    if release.crds.keys().any(|name| cluster.owns(name)) {
        return Ok(());
    }
    let groups: BTreeSet<_> = release.crds.keys().map(|name| group_of(name)).collect();
    let message = format!("Release {} in {source} has no CRD in the groups that this sync owns", release.version);
    Err(Finding::new(
        Reason::NoOwnedCRDs,
        message,
        format!("Correct the source, or set spec.groups to some of {groups:?}"),
    ))
}

/// The installed CRDs as a stand-in for the release, if the status found them right for it and none has changed since.
/// So a source that fails does not make CRDs that are intact look doubtful.
pub fn from_installed(cluster: &ClusterState, target: &Version) -> Option<Release> {
    if cluster.status.target_version != Some(target.to_string()) {
        return None;
    }
    let mut crds = BTreeMap::new();
    for reported in cluster.status.crd_states.iter().filter(|crd| crd.state != State::NotOurs.to_string()) {
        let live = cluster.installed.get(&reported.name).filter(|live| cluster.reported(live).is_some())?;
        let stays_ahead = reported.state == State::Ahead.to_string() && !cluster.spec.allows_downgrade();
        if reported.state != State::Current.to_string() && !stays_ahead {
            return None;
        }
        let mut def = Definition::clone(&live.def);
        (def.labels, def.annotations) = (Labels::new(), Labels::new());
        crds.insert(def.name.clone(), Arc::new(def));
    }
    (!crds.is_empty()).then(|| Release { version: target.clone(), crds })
}
