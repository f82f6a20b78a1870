//! Makes a draft, and answers its dry runs and its checks of objects.

use std::time::Instant;

use super::gather::Observed;
use super::{Reconciler, fail_if_only_changed};
use crate::execute::await_schemas;
use crate::execute::dry_run::dry_run;
use crate::model::finding::{Reason, Result};
use crate::model::progress::{Listener, Progress};
use crate::observe::scan::scan;
use crate::plan::{self, DryRun, Plan, Snapshot, inspection};
use crate::report::SourceState;
use crate::source::Priority;

/// What a plan is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Execute,
    /// For a person to read, so the objects are inspected too, with the same lists.
    Preview,
    /// To learn whether a later release would be blocked.
    LookAhead,
    /// To report on a cluster with nothing but reads, so not even a dry run is made.
    Audit,
}

pub(super) struct Checked {
    pub snapshot: Snapshot,
    pub plan: Plan,
    pub source: SourceState,
    /// When a write that was put off is due.
    pub retry_at: Option<Instant>,
}

impl Reconciler {
    pub(super) async fn plan_and_check(
        &self,
        observed: Observed,
        intent: Intent,
        listener: Listener<'_>,
    ) -> Result<Checked> {
        let Observed { mut snapshot, source } = observed;
        let priority = if intent == Intent::LookAhead { Priority::Ahead } else { Priority::Needed };
        // A server that drops a part of a CRD shows that in the dry run, and the next draft knows its form.
        let (draft, tried, refusals, retry_at) = loop {
            let mut draft = self.answer(&mut snapshot, priority, plan::draft).await?;
            let mut retry_at = None;
            if intent == Intent::Execute {
                if let Some(crds) = draft.claims() {
                    self.claims.set(&self.name, crds);
                }
                retry_at = self.contention.borrow().hold_back(&mut draft, Instant::now());
            }
            if draft.has_work() {
                listener(Progress::Behind);
            }
            let writes = if intent == Intent::Audit { Vec::new() } else { draft.writes_to_try() };
            let (tried, result) = (writes.len(), dry_run(&self.cluster, &writes).await);
            if result.stored_forms.keys().all(|digest| snapshot.facts.stored_forms.contains_key(digest)) {
                break (draft, tried, fail_if_only_changed(result.refusals)?, retry_at);
            }
            snapshot.learn_stored_forms(result.stored_forms);
        };
        for crd in draft.crds.iter().filter(|_| intent != Intent::LookAhead) {
            tracing::debug!(crd = crd.wanted.name, state = %crd.state, "Because {}", crd.because);
        }
        let only_reads =
            intent != Intent::Execute && refusals.iter().all(|refusal| refusal.reason == Reason::Forbidden);
        let (dry_run, refusals) = match (tried, refusals.is_empty()) {
            _ if intent == Intent::Audit => (DryRun::NotMade, refusals),
            (0, _) => (DryRun::NotNeeded, refusals),
            (_, true) => (DryRun::Passed, refusals),
            _ if only_reads => (DryRun::NotAllowed, Vec::new()),
            _ => (DryRun::Failed, refusals),
        };

        // The objects come last, so that as little time as possible lies between the look at them and the write.
        let mut checks = draft.checks().to_vec();
        for crd in draft.crds.iter().filter(|_| intent == Intent::Preview) {
            checks.extend(inspection::of_objects(&snapshot, crd).into_iter().chain(inspection::of_webhook(crd)));
        }
        if intent == Intent::Execute {
            await_schemas(&self.cluster, &snapshot, &checks).await?;
        }
        let scans = scan(&self.cluster, &checks).await;
        let plan = draft.conclude(&snapshot, dry_run, refusals, scans);
        Ok(Checked { snapshot, plan, source, retry_at })
    }
}
