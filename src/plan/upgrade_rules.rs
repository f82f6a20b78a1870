//! May the controller move to version X? `plan --to`, `Upgradeable` and the upgrade guard all get their answer here.
//!
//! The rules rest on the cluster and on Karpenter's history alone, so they hold while the source is down.

use std::rc::Rc;

use super::check::{Effect, ObjectCheck, Problem, Scan};
use super::{ClusterState, CrdPlan, Findings, Snapshot, karpenter, ownership};
use crate::model::api::RefusedVersions;
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason};
use crate::model::release::Release;
use crate::model::version::{Range, Version};

pub enum Refusal {
    Always(Finding),
    /// If an object fails.
    When(Rc<ObjectCheck>),
}

/// What a rule holds back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// A controller that has moved all the same is for the CRD's own steps to deal with.
    Controller,
    /// The CRDs of such a release are not written either.
    ControllerAndCrds,
}

pub struct UpgradeRule {
    pub ranges: Vec<Range>,
    pub holds: Holds,
    pub refusal: Refusal,
}

impl UpgradeRule {
    pub fn when(range: Range, holds: Holds, check: ObjectCheck) -> Self {
        Self { ranges: vec![range], holds, refusal: Refusal::When(Rc::new(check)) }
    }

    /// The moves that it refuses. From inside a range, the way back out of it is open, and only going deeper is not.
    fn refused_moves(&self, running: Option<&Version>) -> Vec<Range> {
        let narrowed = |range: &Range| match (running.filter(|running| range.contains(running)), &range.below) {
            (None, _) => range.clone(),
            (Some(running), None) => Range::since(Version::new(running.major, running.minor, running.patch + 1)),
            (Some(running), Some(_)) => Range {
                from: range.from.clone(),
                below: Some(Version::new(running.major, running.minor, running.patch)),
            },
        };
        self.ranges.iter().map(narrowed).filter(|range| range.below.as_ref() != Some(&range.from)).collect()
    }
}

/// The move that the rules are wanted for.
#[derive(Clone, Copy)]
pub enum Move<'a> {
    To(&'a Release),
    /// The guard's rules. For a provider whose history is not known, its releases show where v1beta1 ends.
    Any {
        first_past_beta: Option<&'a Version>,
    },
}

pub fn rules(cluster: &ClusterState, wanted: Move<'_>) -> Vec<UpgradeRule> {
    let mut rules = karpenter::rules::all(cluster, wanted);
    rules.retain(|rule| match &rule.refusal {
        Refusal::When(check) => ownership::is_ours(cluster, &check.resource.crd_name()),
        Refusal::Always(_) => true,
    });
    rules
}

/// The blockers and checks of the rules that refuse the wanted release.
pub(super) fn for_target(snapshot: &Snapshot, crds: &[CrdPlan]) -> Findings {
    let target = snapshot.target();
    let changes_crds = crds
        .iter()
        .any(|crd| crd.is_managed() && crd.live.as_ref().is_none_or(|live| live.def.digest != crd.goal.digest));
    let mut findings = Findings::default();
    for rule in rules(snapshot, Move::To(&snapshot.release)) {
        let covers = |ranges: &[Range]| ranges.iter().any(|range| range.contains(target));
        let refuses_move = snapshot.controller_has_yet_to_move() && covers(&rule.refused_moves(snapshot.running()));
        let refuses_crds = changes_crds && rule.holds == Holds::ControllerAndCrds && covers(&rule.ranges);
        match rule.refusal {
            _ if !refuses_move && !refuses_crds => {}
            Refusal::Always(finding) => findings.blockers.push(finding),
            Refusal::When(check) => findings.checks.push(check),
        }
    }
    findings
}

pub fn checks(rules: &[UpgradeRule]) -> Vec<Rc<ObjectCheck>> {
    let check = |rule: &UpgradeRule| match &rule.refusal {
        Refusal::When(check) => Some(check.clone()),
        Refusal::Always(_) => None,
    };
    rules.iter().filter_map(check).collect()
}

/// What the upgrade guard refuses: one entry for each range and reason. Where a list failed, the last word stands.
pub fn refused_versions(cluster: &ClusterState, rules: &[UpgradeRule], scans: &[Rc<Scan>]) -> Vec<RefusedVersions> {
    let mut refused: Vec<RefusedVersions> = Vec::new();
    for rule in rules {
        for range in rule.refused_moves(cluster.running()) {
            let from = range.from.to_string();
            let entry = match answer(rule, scans) {
                Ok(finding) => finding.map(|finding| RefusedVersions {
                    from,
                    below: range.below.as_ref().map(Version::to_string),
                    reason: finding.reason.to_string(),
                    message: finding.to_string(),
                }),
                Err(reason) => {
                    let mut last = cluster.status.refused_versions.iter();
                    last.find(|last| last.from == from && last.reason == reason.as_str()).cloned()
                }
            };
            let is_new = |entry: &RefusedVersions| {
                !refused.iter().any(|known| known.from == entry.from && known.reason == entry.reason)
            };
            if let Some(entry) = entry.filter(is_new) {
                refused.push(entry);
            }
        }
    }
    refused
}

/// The finding by which a rule refuses, or the reason of a check that got no answer.
fn answer<'a>(rule: &'a UpgradeRule, scans: &'a [Rc<Scan>]) -> Result<Option<&'a Finding>, Reason> {
    let check = match &rule.refusal {
        Refusal::Always(finding) => return Ok(Some(finding)),
        Refusal::When(check) => check,
    };
    let scan = scans.iter().find(|scan| scan.resource == check.resource).ok_or(check.reason)?;
    let result = scan.results.iter().find(|result| Rc::ptr_eq(&result.check, check)).ok_or(check.reason)?;
    match result.findings.first() {
        None if scan.failure.is_some() => Err(check.reason),
        first => Ok(first),
    }
}

/// How objects get out of an API version on the way to a release that does not serve it.
pub struct WayOut {
    pub remedy: String,
    pub intermediate_versions: Vec<Version>,
}

pub fn way_out_of(cluster: &ClusterState, stored: &str, target: &Version) -> WayOut {
    let stop = cluster.history().and_then(|history| history.way_out_of(stored, target));
    let release =
        stop.as_ref().map_or(format!("a release that serves {stored} and stores another version"), Version::to_string);
    let settings = if stop.is_some() && stored == "v1" { TO_GO_BACK } else { TO_GO_ON };
    WayOut { remedy: run_first(&release, settings), intermediate_versions: stop.into_iter().collect() }
}

/// The way out of v1 while it is not known which release is wanted. `latest` is the last one that leads back.
pub fn way_back_to_any_line(latest: &Version) -> WayOut {
    let release = format!("{latest} or the last patch of your earlier line");
    WayOut { remedy: run_first(&release, TO_GO_BACK), intermediate_versions: Vec::new() }
}

const TO_GO_ON: &str = "its conversion webhook on";
const TO_GO_BACK: &str = "its conversion webhook on and spec.downgrade: WhenLossless (or --allow-downgrade)";

fn run_first(release: &str, settings: &str) -> String {
    format!(
        "Run {release} first, with {settings}, and go on once the objects are migrated, which the CRDSync shows as \
         Ready and sync by exiting 0"
    )
}

/// Objects that are stored in a version which `target` does not serve could never be read again.
pub fn stored_version_dropped(
    cluster: &ClusterState,
    live: &Installed,
    stored: &str,
    target: &Version,
) -> Option<ObjectCheck> {
    still_stored_as(live, stored, way_out_of(cluster, stored, target))
}

pub fn still_stored_as(live: &Installed, stored: &str, way_out: WayOut) -> Option<ObjectCheck> {
    let WayOut { remedy, intermediate_versions } = way_out;
    let verb = if live.stored_versions.len() > 1 { "may still be" } else { "is" };
    let problem = Problem::new(format!("{verb} stored as {stored}, which that release does not serve"), remedy);
    Some(ObjectCheck::any(live, Reason::StoredVersionDropped, Effect::BlockWrites, problem)?.via(intermediate_versions))
}
