//! Which release is wanted, from where, and whether it suits the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::karpenter::provider::{self, Evidence};
use super::{ClusterState, State, karpenter};
use crate::model::api::{SourceRef, Spec};
use crate::model::crd::{Definition, Labels, group_of};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::helm::{self, HelmRecord};
use crate::model::release::Release;
use crate::model::version::{self, Version};

pub fn target(cluster: &ClusterState) -> Result<Version> {
    let pinned = cluster.spec.version.as_deref().map(version::pinned).transpose()?;
    let of_record = cluster.helm_record.as_ref().map(|record| match &record.app_version {
        Some(app_version) if cluster.is_karpenter() => app_version.clone(),
        _ => record.version.clone(),
    });
    match (pinned.or(of_record), &cluster.deployment.workload) {
        // CRDs may go in before their controller.
        (Some(pinned), Err(absent)) if absent.reason == Reason::DeploymentNotFound => Ok(pinned),
        (_, Err(finding)) => Err(finding.clone()),
        (Some(pinned), Ok(_)) => Ok(pinned),
        (None, Ok(workload)) => workload.version.clone().map(|(version, _)| version),
    }
}

/// The groups of a chart's CRDs. Beside groups of its own, those of Kubernetes are only bundled with it.
pub fn own_groups<'a>(crds: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let (of_kubernetes, own): (BTreeSet<_>, BTreeSet<_>) = crds
        .map(|crd| group_of(crd).to_owned())
        .partition(|group| group.ends_with(".k8s.io") || group.ends_with(".x-k8s.io"));
    if own.is_empty() { of_kubernetes } else { own }
}

/// The spec that `--release` stands for. Karpenter is told by its CRDs, whatever its chart is called.
pub fn spec_for<'a>(record: &HelmRecord, mut crds: impl Iterator<Item = &'a String>) -> Spec {
    let chart = (!crds.any(|crd| karpenter::is_core(crd))).then(|| record.chart.clone());
    let source = SourceRef { chart, helm_release: Some(record.release.clone()), ..SourceRef::default() };
    Spec { source: Some(source), ..Spec::default() }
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
    if let Some((record, chart)) = cluster.helm_record.as_ref().zip(cluster.spec.chart())
        && record.chart != chart
    {
        let predicate = format!("is of the chart {}, and not of {chart}", record.chart);
        let remedy = "Correct or remove spec.source.chart";
        return Err(Finding::about(Reason::InvalidSpec, &helm::title(&record.release), predicate, remedy));
    }
    // As any other add-on, it would get none of the checks that rest on Karpenter's history.
    if !cluster.is_karpenter() && release.crds.keys().any(|name| karpenter::is_core(name) && cluster.owns(name)) {
        let message = format!("Release {} in {source} is Karpenter under another name", release.version);
        return Err(Finding::new(
            Reason::InvalidSpec,
            message,
            "List its API groups, karpenter.sh first, in spec.groups",
        ));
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

/// Helm's record has the files of the top chart alone, so CRDs may be missing from what was read.
pub fn unread_subcharts(cluster: &ClusterState, release: &Release) -> Option<Finding> {
    let record = cluster.helm_record.as_ref().filter(|record| !record.subcharts.is_empty())?;
    let has_crds = |group: &String| release.crds.keys().any(|name| group_of(name) == group);
    if !cluster.spec.groups.is_empty() && cluster.spec.groups.iter().all(has_crds) {
        return None;
    }
    let predicate = format!("has the subcharts {}, whose crds/ Helm keeps no record of", record.subcharts.join(", "));
    let remedy = "If one has CRDs, follow the chart with spec.source.url and spec.source.chart instead";
    Some(Finding::about(Reason::SubchartsNotRead, &helm::title(&record.release), predicate, remedy))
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
