//! What was read back from the cluster at the end of a pass.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::model::finding::{Class, Finding, Reason, add_new};
use crate::model::resource::ReadFailure;
use crate::plan::check::Scan;
use crate::plan::{Findings, Plan, Snapshot, State, read_failure};

#[derive(Clone, Default)]
pub struct Inspection {
    pub findings: Findings,
    pub scans: Vec<Rc<Scan>>,
    /// How many served versions fail a list.
    pub unlistable: usize,
    /// The CRDs that have objects in a version which they lack.
    pub stranded: BTreeSet<String>,
    /// Whether a chore could not be finished, which no watch will show the end of.
    pub has_chores_left: bool,
}

impl Inspection {
    pub fn of(snapshot: &Snapshot, scans: &[Rc<Scan>]) -> Self {
        let mut inspection = Self { scans: scans.to_vec(), ..Self::default() };
        for scan in scans {
            inspection.findings.add_results(scan);
            inspection.add_failure(snapshot, scan);
        }
        inspection
    }

    /// A preview inspects with the plan's own lists, whose findings the plan has. A list that fails is no problem
    /// where the plan changes the CRD, since that may be the very cure.
    pub fn of_preview(snapshot: &Snapshot, plan: &Plan) -> Self {
        let mut inspection = Self { scans: plan.scans.clone(), ..Self::default() };
        for scan in &plan.scans {
            let crd = plan.crds.iter().find(|crd| crd.wanted.name == scan.resource.crd_name());
            let changes = crd.is_some_and(|crd| crd.has_work() || crd.state == State::AwaitingController);
            if !changes || matches!(scan.failure, Some(ReadFailure::Other(_))) {
                inspection.add_failure(snapshot, scan);
            }
        }
        inspection
    }

    fn add_failure(&mut self, snapshot: &Snapshot, scan: &Scan) {
        let Some(failure) = &scan.failure else { return };
        let finding = read_failure::not_listable(snapshot, &scan.resource, failure);
        if !matches!(failure, ReadFailure::Other(_)) {
            self.unlistable += 1;
        }
        if finding.reason == Reason::ObjectsStranded {
            self.stranded.insert(scan.resource.crd_name());
        }
        add_new(&mut self.findings.faults, [finding]);
    }

    /// An object that a chore could not be done for is a warning. A cluster that did not let us try is a fault.
    pub fn add_chores(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            self.has_chores_left = true;
            match finding.reason.class() {
                Class::Broken | Class::Transient => self.findings.faults.push(finding),
                _ => self.findings.warnings.push(finding),
            }
        }
    }
}
