//! How a pass ended. Every report is made from this.

use std::rc::Rc;
use std::time::Instant;

use crate::model::finding::{Finding, Reason};
use crate::model::version::Version;
use crate::observe::scan::Scan;
use crate::observe::{Census, Seen, Snapshot};
use crate::plan::{Action, Plan};

#[derive(Clone, Default)]
pub struct Outcome {
    pub seen: Seen,
    pub snapshot: Option<Snapshot>,
    /// The last plan, which after a pass that went through has nothing left to do.
    pub plan: Plan,
    /// What cut the pass short.
    pub error: Option<Finding>,
    /// The release that the installed CRDs are of.
    pub installed: Option<Version>,
    /// The scans that the findings rest on.
    pub scans: Vec<Rc<Scan>>,
    /// For a preview, the objects that each CRD of the plan has to rewrite.
    pub census: Vec<Census>,
    /// How many served versions failed a list.
    pub unlistable: usize,
    /// When a write that was put off is due.
    pub retry_at: Option<Instant>,
}

impl Outcome {
    /// All that keeps the CRDs from being ready, the weightiest first.
    pub fn problems(&self) -> Vec<Finding> {
        let mut blockers = self.plan.blockers.clone();
        blockers.sort_by_key(|blocker| (!blocker.reason.holds_the_set(), blocker.reason == Reason::Suspended));
        self.error.iter().cloned().chain(blockers).collect()
    }

    /// The first problem, or else what is right.
    pub fn verdict(&self) -> (Reason, String) {
        if let Some(problem) = self.problems().first() {
            return (problem.reason, problem.to_string());
        }
        let target = self.seen.target.as_ref().map(Version::to_string).unwrap_or_default();
        let ahead = self.plan.crds.iter().filter(|crd| crd.action == Action::Ahead);
        match ahead.clone().map(|crd| &crd.release).max() {
            None => (Reason::InSync, format!("The CRDs are those of release {target}.")),
            Some(newer) => {
                let names = ahead.map(|crd| crd.wanted.name.as_str()).collect::<Vec<_>>().join(", ");
                let how = "To take them back, set spec.downgrade to WhenLossless, or use --allow-downgrade";
                (Reason::CRDsAhead, format!("CRDs of release {newer} are ahead of {target}, and stay: {names}. {how}."))
            }
        }
    }
}
