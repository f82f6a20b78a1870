//! A plan whose dry runs and checks have been answered. Only such a plan has a step to execute.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::Serialize;

use super::check::{Effect, Scan};
use super::migration::{Migration, Purpose};
use super::{CrdPlan, Draft, Findings, Snapshot, Write, read_failure};
use crate::model::finding::{Finding, Reason, add_new};

/// How the dry run of a plan's writes went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DryRun {
    /// There is nothing to write, or something holds the writes back.
    NotNeeded,
    Passed,
    Failed,
    /// The user may not write CRDs, and so may not try to.
    NotAllowed,
    /// None was asked for, or there is no cluster to ask.
    NotMade,
}

#[derive(Clone)]
pub struct Plan {
    pub crds: Vec<CrdPlan>,
    pub findings: Findings,
    pub dry_run: DryRun,
    /// The scans that the findings rest on.
    pub scans: Vec<Rc<Scan>>,
    is_read_only: bool,
    unsafe_to_migrate: BTreeSet<String>,
}

/// What may be executed now. Nothing outside this file can make one.
// `non_exhaustive` would keep only other crates from making one.
#[allow(clippy::manual_non_exhaustive)]
pub struct Step<'a> {
    /// They come first.
    pub migrations: Vec<&'a Migration>,
    pub writes: Vec<&'a Write>,
    /// Scans whose objects must not change for the worse while the writes are made.
    pub guarded: Vec<&'a Scan>,
    _checked: (),
}

impl Draft {
    /// `refusals` are what the dry runs failed with.
    pub fn conclude(self, snapshot: &Snapshot, dry_run: DryRun, refusals: Vec<Finding>, scans: Vec<Rc<Scan>>) -> Plan {
        let has_work = self.has_work();
        let Self { crds, mut findings, read_only } = self;
        let mut unsafe_to_migrate = BTreeSet::new();
        findings.checks.clear();
        for scan in &scans {
            findings.add_results(scan);
            let crd = crds.iter().find(|crd| crd.wanted.name == scan.resource.crd_name());
            for result in scan.results.iter().filter(|result| result.check.effect.blocks()) {
                // A check without an answer has not passed.
                if let Some(failure) = scan.failure.as_ref().filter(|_| result.findings.is_empty()) {
                    add_new(&mut findings.blockers, [read_failure::in_the_way(snapshot, crd, &scan.resource, failure)]);
                }
                if result.check.effect == Effect::BlockMigration
                    && (scan.failure.is_some() || !result.findings.is_empty())
                {
                    unsafe_to_migrate.insert(scan.resource.crd_name());
                }
            }
        }
        add_new(&mut findings.blockers, refusals);
        match &read_only {
            Some(cause) if has_work => add_new(&mut findings.blockers, [cause.clone()]),
            Some(cause) if cause.reason == Reason::DeploymentUnverified => findings.warnings.push(cause.clone()),
            _ => {}
        }
        Plan { crds, findings, dry_run, scans, is_read_only: read_only.is_some(), unsafe_to_migrate }
    }
}

impl Findings {
    pub fn add_results(&mut self, scan: &Scan) {
        for result in &scan.results {
            add_new(&mut self.notices, result.accepted_losses.notices(&scan.resource.kind));
            let list = match result.check.effect {
                Effect::BlockWrites | Effect::GuardWrite | Effect::BlockMigration => &mut self.blockers,
                Effect::Fault => &mut self.faults,
                Effect::Warning => &mut self.warnings,
                Effect::Notice => &mut self.notices,
                Effect::FixManagedFields => continue,
            };
            for finding in &result.findings {
                // Two rules may stop the same object for the same reason.
                let is_twin = |known: &Finding| {
                    known.reason == finding.reason
                        && (&known.object, &known.file, &known.remedy)
                            == (&finding.object, &finding.file, &finding.remedy)
                };
                if !list.iter().any(is_twin) {
                    list.push(finding.clone());
                }
            }
        }
    }
}

impl Plan {
    pub fn may_write(&self) -> bool {
        !self.is_read_only
    }

    /// `None` when nothing is left that may be done.
    pub fn next_step(&self) -> Option<Step<'_>> {
        if self.is_read_only {
            return None;
        }
        let migrations = |purposes: &[Purpose]| -> Vec<&Migration> {
            let all = self.crds.iter().filter_map(|crd| crd.migration.as_ref());
            all.filter(|one| purposes.contains(&one.purpose) && !self.unsafe_to_migrate.contains(&one.live.def.name))
                .collect()
        };
        let writes: Vec<_> = self.crds.iter().filter_map(|crd| crd.write.as_ref()).collect();
        let is_clear = self.findings.blockers.is_empty() && self.dry_run == DryRun::Passed;
        if is_clear && migrations(&[Purpose::BeforeWrite]).is_empty() {
            let guards_write =
                |scan: &&Scan| scan.results.iter().any(|result| result.check.effect == Effect::GuardWrite);
            let guarded = self.scans.iter().map(|scan| &**scan).filter(guards_write).collect();
            return Some(Step { migrations: migrations(&[Purpose::WithWrite]), writes, guarded, _checked: () });
        }
        // Objects are migrated even while the writes are blocked: that takes nothing from anyone, and may be the way out.
        let migrations = migrations(&[Purpose::BeforeWrite, Purpose::AfterWrite]);
        (!migrations.is_empty()).then_some(Step { migrations, writes: Vec::new(), guarded: Vec::new(), _checked: () })
    }
}
