//! Decides what to write and what stands in the way. Nothing here does I/O.
//!
//! [`draft`] asks four questions of each CRD, in this order, and gives it one [`State`]:
//!
//! 1. Whose is it? See [`ownership`].
//! 2. Is it older or newer than the wanted release's? See [`age`].
//! 3. What should it be in the end? See [`goal`].
//! 4. What is the next safe step there? See [`transition`].
//!
//! When an answer depends on something that has not been read, such as another release, it says so with a [`Need`].
//! A [`Draft`] becomes a [`Plan`] when its checks have been answered, and only a plan has a [`Step`] to execute.

mod age;
pub mod check;
mod checked;
pub mod contention;
pub mod conversion;
mod crd_plan;
pub mod deployment;
mod goal;
pub mod health;
pub mod inspection;
pub mod karpenter;
pub mod lag;
mod loss;
pub mod manifests;
pub mod migration;
pub mod offline;
pub mod other_releases;
mod ownership;
pub mod read_failure;
pub mod release;
pub mod rights;
mod snapshot;
pub mod standing;
mod state;
#[cfg(test)]
mod tests;
mod transition;
pub mod upgrade_rules;
mod write;

use std::rc::Rc;

use self::age::Pair;
use self::check::ObjectCheck;
pub use self::checked::{DryRun, Plan, Step};
pub use self::crd_plan::{CrdPlan, Findings};
pub use self::loss::Losses;
use self::ownership::Owner;
pub use self::snapshot::{ClusterState, Facts, Fetched, Need, Origin, Snapshot, depends_on};
pub use self::state::State;
pub use self::write::{Write, undone};
use crate::model::crd::titled;
use crate::model::finding::{Finding, Reason};

/// A plan whose dry runs and checks of objects are still open.
pub struct Draft {
    pub crds: Vec<CrdPlan>,
    /// Of the set and of each CRD.
    pub findings: Findings,
    /// Set when the sync may write nothing at all, be it a CRD or an object.
    read_only: Option<Finding>,
}

pub fn draft(snapshot: &Snapshot) -> Result<Draft, Need> {
    let (mut crds, mut pairs) = (Vec::new(), Vec::new());
    for wanted in snapshot.release.crds.values() {
        match (ownership::of(snapshot, wanted)?, snapshot.installed.get(&wanted.name)) {
            (Owner::OtherSync(sync), _) => crds.push(crd_plan::claimed(snapshot, wanted, &sync)),
            (Owner::SomeoneElse(why), _) => crds.push(crd_plan::not_ours(snapshot, wanted, &why)),
            (Owner::Us, None) => crds.push(crd_plan::absent(snapshot, wanted)?),
            (Owner::Us, Some(live)) if live.is_terminating() => crds.push(crd_plan::terminating(wanted, live)),
            (Owner::Us, Some(live)) => pairs.push(Pair { live, wanted }),
        }
    }
    let mut findings = Findings::default();
    let ages = age::judge(snapshot, &pairs)?;
    let goals = goal::choose(snapshot, &pairs, &ages, &mut findings)?;
    let storage = transition::storage_switch(snapshot, &goals)?;
    for goal in &goals {
        crds.push(transition::next_step(snapshot, goal, storage)?);
    }
    crds.sort_by(|one, other| one.wanted.name.cmp(&other.wanted.name));

    for crd in &mut crds {
        findings.append(std::mem::take(&mut crd.findings));
    }
    findings.append(upgrade_rules::for_target(snapshot, &crds));
    findings.append(karpenter::crossing::findings(snapshot)?);
    if let Some(running) = snapshot.running().filter(|_| snapshot.controller_has_yet_to_move()) {
        findings.append(karpenter::advice::for_move(snapshot, running, snapshot.target()));
    }
    findings.notices.extend(karpenter::started_without_crds(snapshot));
    findings.warnings.extend(controller_is_newer(snapshot, &crds));
    findings.warnings.extend(retired(snapshot, &crds));
    findings.warnings.extend(release::unread_subcharts(snapshot, &snapshot.release));
    Ok(Draft { read_only: read_only(snapshot, &findings), crds, findings })
}

impl Draft {
    /// The writes to dry-run: none if something holds them back already.
    pub fn writes_to_try(&self) -> Vec<&Write> {
        if self.read_only.is_some() || !self.findings.blockers.is_empty() {
            return Vec::new();
        }
        self.crds.iter().filter_map(|crd| crd.write.as_ref()).collect()
    }

    pub fn checks(&self) -> &[Rc<ObjectCheck>] {
        &self.findings.checks
    }

    pub fn has_work(&self) -> bool {
        self.crds.iter().any(CrdPlan::has_work)
    }

    /// The CRDs that the sync manages. `None` while another sync has one of them, so that the two never share a set.
    pub fn claims(&self) -> Option<Vec<String>> {
        let is_contested = self.crds.iter().any(|crd| crd.state == State::Claimed);
        let managed = self.crds.iter().filter(|crd| crd.is_managed());
        (!is_contested).then(|| managed.map(|crd| crd.wanted.name.clone()).collect())
    }
}

fn read_only(snapshot: &Snapshot, findings: &Findings) -> Option<Finding> {
    let claimed = findings.blockers.iter().find(|blocker| blocker.reason == Reason::ClaimedByAnotherSync);
    let suspended = snapshot.spec.suspended().then(|| {
        let message = format!("The CRDs of {} are not in place yet, and the sync is suspended", snapshot.target());
        Finding::new(Reason::Suspended, message, "Set spec.suspend to false")
    });
    claimed.cloned().or(suspended).or(snapshot.deployment.unverified.clone())
}

/// Only a pin, or `--to` on its way down, can leave the controller newer than the CRDs that it gets.
fn controller_is_newer(snapshot: &Snapshot, crds: &[CrdPlan]) -> Option<Finding> {
    if crds.iter().any(|crd| crd.state.is_ahead()) {
        return None;
    }
    let (workload, target) = (snapshot.workload()?, snapshot.target());
    let running = workload.running().filter(|running| *running > target)?;
    let predicate = format!("runs {running}, which may not work on the CRDs of {target}");
    let remedy = format!("Move it to {target}, or stop asking for that release");
    Some(Finding::about(Reason::ControllerNewer, &workload.title(), predicate, remedy))
}

fn retired(snapshot: &Snapshot, crds: &[CrdPlan]) -> Vec<Finding> {
    // A CRD that the release lacks may as well be of the newer release that the others are of.
    if crds.iter().any(|crd| crd.state.is_ahead()) {
        return Vec::new();
    }
    let (target, remedy) = (snapshot.target(), "Delete it yourself once its objects are no longer needed");
    let names = snapshot.owned().map(|live| &live.def.name).filter(|name| !snapshot.release.crds.contains_key(*name));
    let predicate = format!("is not part of release {target}, and stays");
    names.map(|name| Finding::about(Reason::CRDRetired, &titled(name), &predicate, remedy)).collect()
}
