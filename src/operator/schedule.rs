//! When the next pass is due if no watch calls for one.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::backoff::Pauses;
use crate::model::finding::{Finding, Reason};
use crate::plan::State;
use crate::report::Outcome;

const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Until the storage version has switched, the new controller loses the values that only its version has.
const WEBHOOK_RETRY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(10);
const SLOW_RETRY: Duration = Duration::from_secs(30);
const REMOTE_RETRY: Duration = Duration::from_secs(120);
const LONGEST_RETRY: Duration = Duration::from_secs(240);
/// A pass that is repeated only to be sure takes at most this share of the time.
const IDLE_FACTOR: u32 = 50;

pub struct Schedule {
    resync: Duration,
    resync_at: Instant,
    retries: Pauses,
}

impl Schedule {
    pub fn new(resync: Duration) -> Self {
        Self { resync, resync_at: Instant::now() + resync, retries: Pauses::new(FIRST_RETRY, LONGEST_RETRY) }
    }

    /// Whether this pass is to read everything anew, as a net under the watches.
    pub fn take_resync(&mut self) -> bool {
        let is_due = Instant::now() >= self.resync_at;
        if is_due {
            self.resync_at = Instant::now() + self.resync;
        }
        is_due
    }

    pub fn next_pass(&mut self, outcome: &Outcome, took: Duration) -> Instant {
        let source_failure = outcome.source.as_ref().and_then(|source| source.failure.as_ref());
        let problems = outcome.problems.iter().chain(source_failure);
        // What stood in a chore's way may have been a hiccup, and no watch shows when it is gone.
        let for_chores = outcome.inspection.has_chores_left.then_some(LONGEST_RETRY);
        let longest = problems.filter_map(|problem| longest_retry(outcome, problem)).chain(for_chores).min();
        let retry = longest.map(|longest| self.retries.next_pause().min(longest));
        if retry.is_none() {
            self.retries.reset();
        }
        // No watch shows that a webhook has stopped.
        let has_webhook = outcome.crds().iter().filter_map(|crd| crd.managed_live()).any(|live| live.def.has_webhook());
        let check = has_webhook.then(|| SLOW_RETRY.max(took * IDLE_FACTOR));
        let pauses = retry.into_iter().chain(check).map(|pause| Instant::now() + pause);
        pauses.chain(outcome.retry_at.map(Instant::from_std)).fold(self.resync_at, Instant::min)
    }
}

/// The longest wait before another try, or `None` if a watch will show when the cause is gone.
fn longest_retry(outcome: &Outcome, problem: &Finding) -> Option<Duration> {
    use Reason as R;
    let scans = outcome.plan.iter().flat_map(|plan| &plan.scans).filter(|scan| scan.failure.is_none());
    if scans.flat_map(|scan| &scan.results).any(|result| result.findings.contains(problem)) {
        return None;
    }
    match problem.reason {
        R::VersionUnknown | R::ProviderUnknown | R::InvalidSpec | R::Suspended | R::RolloutInProgress => None,
        R::AwaitingController | R::CRDTerminating | R::CompetingWriter | R::StorageMigrating => None,
        R::ControllerIncompatible | R::WebhookServiceMissing | R::HelmReleaseNotFound => None,
        R::VersionNotListable if outcome.crds().iter().any(|crd| crd.state == State::AwaitingWebhook) => {
            Some(WEBHOOK_RETRY)
        }
        R::ObjectRejected | R::CRDRejected | R::ValueWouldBeLost | R::WriteUndone | R::ObjectsStranded => {
            Some(SLOW_RETRY)
        }
        reason if reason.is_of_source() && outcome.source.as_ref().is_some_and(|source| source.is_remote) => {
            Some(REMOTE_RETRY)
        }
        _ => Some(RETRY),
    }
}
