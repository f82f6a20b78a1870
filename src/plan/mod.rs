//! Decides what to write and what stands in the way. Nothing here does I/O.
//!
//! [`draft`] gives a plan with open [`Probe`]s, and [`Plan::absorb`] closes it with what they found.

pub mod contention;
mod conversion;
pub mod custody;
mod each;
pub mod guard;
mod probe;
mod safety;
#[cfg(test)]
mod tests;
mod write;

use std::rc::Rc;
use std::sync::Arc;

pub use probe::Probe;
use serde::Serialize;
pub use write::Write;

use crate::model::crd::{Definition, Installed, titled};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::Version;
use crate::observe::Snapshot;
use crate::observe::scan::Scan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    /// Only labels and annotations change.
    Adopt,
    None,
    /// It is of a newer release, and stays.
    Ahead,
    /// It is someone else's.
    Leave,
}

/// How `status.storedVersions` comes down to the storage version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Migration {
    /// Rewrite every object, then trim.
    Rewrite,
    /// Nothing can convert an object, so trim only if there is none.
    TrimIfEmpty,
}

#[derive(Clone, Debug)]
pub struct CrdPlan {
    pub action: Action,
    pub live: Option<Rc<Installed>>,
    /// What the CRD is in the end, or for one that is left alone, what the release has.
    pub wanted: Arc<Definition>,
    pub release: Version,
    /// The next write. Retiring a stored version takes two, with a migration between them.
    pub write: Option<Write>,
    pub migration: Option<Migration>,
}

impl CrdPlan {
    pub fn is_managed(&self) -> bool {
        self.action != Action::Leave
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub crds: Vec<CrdPlan>,
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The releases to run on the way to the wanted one.
    pub stops: Vec<String>,
    /// To be answered before any write.
    pub probes: Vec<Rc<Probe>>,
    /// They can only warn, so no write waits for them.
    pub advice: Vec<Rc<Probe>>,
}

pub fn draft(snapshot: &Snapshot) -> Plan {
    let (mut plan, profile, target) = (Plan::default(), snapshot.profile(), snapshot.target());
    for def in snapshot.release.crds.values() {
        let crd = each::decide(snapshot, def, &mut plan);
        plan.crds.push(crd);
    }
    // With its CRDs in place already, a release can still be one that the controller must not move to.
    if plan.writes().any(Write::changes_schema) || snapshot.controller_version().is_some_and(|running| running < target)
    {
        let fences = profile.fences(snapshot).into_iter().filter(|fence| fence.applies);
        plan.probes.extend(fences.map(|fence| fence.probe).filter(|probe| probe.is_ours(snapshot)).map(Rc::new));
    }
    if let Some(workload) = &snapshot.workload {
        plan.warnings.extend(workload.disagreement.clone());
        plan.warnings.extend(workload.running().filter(|running| *running > target).map(|running| {
            let predicate = format!("runs {running}, which may not work on the CRDs of {target}");
            Finding::about(
                Reason::ControllerNewer,
                &workload.title(),
                predicate,
                format!("Move it to {target}, or drop the pinned version"),
            )
        }));
    }
    // A CRD that the release lacks may as well be of the newer release that the others are of.
    let retired = snapshot
        .installed
        .keys()
        .filter(|name| snapshot.ahead.is_empty() && !snapshot.release.crds.contains_key(*name));
    plan.warnings.extend(retired.map(|name| {
        let remedy = "Delete it yourself once its objects are no longer needed";
        Finding::about(Reason::CRDRetired, &titled(name), format!("is not part of release {target}, and stays"), remedy)
    }));
    plan.warnings.extend(profile.warnings(snapshot));
    plan
}

impl Plan {
    /// Adds what probes have found. A blocking probe that got no answer is an error, unless the plan is blocked anyway.
    pub fn absorb(&mut self, scans: &[Scan]) -> Result<()> {
        for sighting in scans.iter().flat_map(|scan| &scan.sightings).filter(|sighting| !sighting.findings.is_empty()) {
            let list = if sighting.probe.blocks() { &mut self.blockers } else { &mut self.warnings };
            add_new(list, &sighting.findings);
            add_new(&mut self.stops, &sighting.probe.stops);
        }
        let decides = |scan: &&Scan| scan.sightings.iter().any(|s| s.probe.blocks() && s.probe.reason.holds_the_set());
        match scans.iter().filter(decides).find_map(|scan| scan.listed.as_ref().err()) {
            Some(error) if !self.is_held() => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Whether a blocker holds back every write.
    pub fn is_held(&self) -> bool {
        self.blockers.iter().any(|blocker| blocker.reason.holds_the_set())
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.crds.iter().filter_map(|crd| crd.write.as_ref())
    }

    pub fn has_work(&self) -> bool {
        self.crds.iter().any(|crd| crd.write.is_some() || crd.migration.is_some())
    }

    pub fn managed(&self) -> impl Iterator<Item = &CrdPlan> {
        self.crds.iter().filter(|crd| crd.is_managed())
    }

    /// How many CRDs have yet to get the release's spec.
    pub fn behind(&self) -> usize {
        self.crds.iter().filter(|crd| matches!(crd.action, Action::Create | Action::Update)).count()
    }
}

/// Appends what the list does not have yet.
pub fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}
