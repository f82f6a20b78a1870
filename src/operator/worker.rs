//! The loop of one CRDSync: a pass, its report, a look ahead, and a wait for the next cause.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt as _, StreamExt as _};
use kube::ResourceExt as _;
use kube::runtime::events::EventType;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::Instrument as _;

use super::outlook::Outlook;
use super::publisher::Publisher;
use super::schedule::Schedule;
use super::triggers::Triggers;
use super::{Shared, watches};
use crate::model::api::{MigrationProgress, StoredSync};
use crate::model::finding::{Finding, Reason, add_new};
use crate::model::progress::Progress;
use crate::plan::{ClusterState, lag};
use crate::reconcile::{Reconciler, Request};
use crate::report::status::Upgradeable;
use crate::report::{self, Outcome};

/// How often a pass that takes long shows itself in the status.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// How long the status waits for the look ahead, so that it is usually written once.
const OUTLOOK_PATIENCE: Duration = Duration::from_millis(250);
/// How often the source is asked whether it still answers, and for new releases.
const SOURCE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Worker {
    pub reconciler: Reconciler,
    shared: Rc<Shared>,
    sync: RefCell<StoredSync>,
    publisher: Publisher,
    triggers: Triggers,
    outlook: Outlook,
    /// Warnings about past changes. They stay in the status until the next resync.
    notices: RefCell<Vec<Finding>>,
    /// Why the last check of the source failed.
    source_failure: RefCell<Option<Finding>>,
}

/// What a pass has said of itself so far.
#[derive(Default)]
struct Activity {
    is_behind: Cell<bool>,
    migration: RefCell<Option<MigrationProgress>>,
}

impl Worker {
    pub fn new(shared: Rc<Shared>, sync: StoredSync) -> Self {
        let name = sync.name_any();
        shared.claims.set(&name, sync.status().crds);
        let (cluster, settings, index) = (shared.cluster.clone(), shared.settings.clone(), Some(shared.index.clone()));
        Self {
            reconciler: Reconciler::new(name, cluster, settings, shared.claims.clone(), index),
            publisher: Publisher::new(shared.clone(), &sync),
            triggers: Triggers::new(shared.cluster.clone(), shared.index.clone(), sync.status().deployment),
            shared,
            sync: RefCell::new(sync),
            outlook: Outlook::default(),
            notices: RefCell::default(),
            source_failure: RefCell::default(),
        }
    }

    fn name(&self) -> &str {
        &self.reconciler.name
    }

    /// Gives up the sync's claims and series.
    pub fn retire(&self) {
        self.shared.claims.set(self.name(), []);
        self.shared.metrics.forget(self.name());
    }

    pub fn is_for(&self, sync: &StoredSync) -> bool {
        self.sync.borrow().uid() == sync.uid()
    }

    pub fn update(&self, sync: StoredSync) {
        if self.sync.borrow().metadata.generation != sync.metadata.generation {
            self.source_failure.take();
            self.triggers.interrupt();
        }
        self.publisher.saw(sync.status());
        self.sync.replace(sync);
    }

    pub async fn run(self: Rc<Self>) {
        tokio::select! {
            never = self.pass_after_pass() => match never {},
            never = self.keep_checking_source() => match never {},
        }
    }

    async fn pass_after_pass(&self) -> Infallible {
        let (mut schedule, mut passes) = (Schedule::new(self.shared.resync), 0_u64);
        loop {
            if schedule.take_resync() {
                self.reconciler.forget_cluster();
                self.outlook.forget();
                self.notices.take();
            }
            let (sync, start) = (self.sync.borrow().clone(), Instant::now());
            self.triggers.begin_pass(sync.spec().ok().as_ref());
            passes += 1;
            let span = tracing::info_span!("reconcile", sync = self.name(), pass = passes);
            let Some(outcome) = self.unless_interrupted(self.pass(&sync).instrument(span)).await else { continue };
            self.shared.metrics.pass(self.name(), &outcome, start.elapsed());
            self.triggers.follow(&outcome);

            tokio::select! {
                () = self.afterwards(&outcome) => {}
                () = self.triggers.next_cause(&outcome) => {}
                () = sleep_until(schedule.next_pass(&outcome, start.elapsed())) => {}
            }
            // However busy the cluster, every pass is reported.
            self.publisher.flush().await;
        }
    }

    async fn unless_interrupted<T>(&self, pass: impl Future<Output = T>) -> Option<T> {
        let interrupted = async {
            self.triggers.interrupted().await;
            drop(self.reconciler.pause().await);
        };
        tokio::select! {
            biased;
            () = interrupted => None,
            done = pass => Some(done),
        }
    }

    async fn pass(&self, sync: &StoredSync) -> Outcome {
        let activity = Activity::default();
        let listener = |progress| self.note(progress, &activity);
        let reconcile = async {
            match sync.spec() {
                Ok(spec) => {
                    self.reconciler.reconcile(&Request { spec, status: self.publisher.status() }, &listener).await
                }
                Err(invalid) => Outcome::unobserved(invalid),
            }
        };
        let outcome = tokio::select! {
            outcome = reconcile => outcome,
            never = self.show_progress(sync, &activity) => match never {},
        };
        self.report(sync, &outcome);
        if let Some(cluster) = &outcome.cluster {
            self.flushing_if_slow(self.update_guard(cluster)).await;
        }
        outcome
    }

    fn note(&self, progress: Progress, activity: &Activity) {
        if let Some((reason, note)) = report::event_for(&progress) {
            self.publisher.events.publish(EventType::Normal, reason, &note);
        }
        match progress {
            Progress::Behind => activity.is_behind.set(true),
            Progress::Applied { crds, .. } => self.shared.metrics.wrote(self.name(), crds.len()),
            Progress::Migrating { crd, done, total } => {
                activity.migration.replace(Some(MigrationProgress { crd, done: done as i64, total: total as i64 }));
            }
            Progress::Migrated { .. } | Progress::ManagedFieldsFixed { .. } | Progress::LossAccepted(_) => {}
        }
    }

    async fn show_progress(&self, sync: &StoredSync, activity: &Activity) -> Infallible {
        let show = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let (seen, migration) = (self.reconciler.seen(), activity.migration.borrow().clone());
                if activity.is_behind.get() || migration.is_some() {
                    let controller = seen.as_ref().and_then(ClusterState::running);
                    self.publisher.change(|status| status.set_working(sync.metadata.generation, controller, migration));
                    if let Some(seen) = &seen {
                        self.shared.metrics.behind(self.name(), lag::by_records(seen));
                    }
                }
                self.publisher.flush().await;
            }
        };
        // From the first migrated object on, the way back is closed, and the guard must not wait for the last.
        let guard = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                if let Some(seen) = self.reconciler.seen().filter(|_| activity.migration.borrow().is_some()) {
                    self.update_guard(&seen).await;
                }
            }
        };
        tokio::select! { never = show => never, never = guard => never }
    }

    fn report(&self, sync: &StoredSync, outcome: &Outcome) {
        let mut notices = self.notices.borrow_mut();
        if outcome.target.as_ref().map(ToString::to_string) != self.publisher.status().target_version {
            notices.clear();
        }
        // Those of a plan that was not executed are about a change that may never come.
        if outcome.problems.is_empty() || outcome.has_written {
            add_new(&mut notices, outcome.notices.iter().cloned());
        }
        let mut warnings = outcome.all_warnings();
        add_new(&mut warnings, notices.iter().cloned());
        let source_problem = outcome.problems.iter().any(|problem| problem.reason.is_of_source());
        if !source_problem && warnings.iter().all(|warning| warning.reason != Reason::SourceFailing) {
            warnings.extend(self.source_failure.borrow().as_ref().map(report::source_failing));
        }
        let source_is_failing =
            source_problem || warnings.iter().any(|warning| warning.reason == Reason::SourceFailing);
        self.shared.metrics.source_is_failing(self.name(), source_is_failing);

        let known = outcome
            .cluster
            .as_ref()
            .filter(|_| outcome.problems.is_empty())
            .and_then(|cluster| self.outlook.known(cluster));
        self.publisher.change(|status| {
            status.set_finished(sync.metadata.generation, outcome, &warnings);
            status.set_upgradeable(&known.unwrap_or(Upgradeable::NotChecked));
            status.crds = self.shared.claims.of(self.name());
            status.operator_namespace = Some(self.shared.cluster.namespace.clone());
        });
    }

    async fn update_guard(&self, cluster: &ClusterState) {
        let refused = self.outlook.refused_versions(&self.reconciler, cluster).await;
        self.publisher.change(|status| status.refused_versions = refused);
    }

    async fn flushing_if_slow(&self, work: impl Future<Output = ()>) {
        let mut work = std::pin::pin!(work);
        if timeout(OUTLOOK_PATIENCE, &mut work).await.is_err() {
            tokio::join!(work, self.publisher.flush());
        }
    }

    /// Looks ahead, and keeps the status in place. Ends when an object has changed in a way that calls for a pass.
    async fn afterwards(&self, outcome: &Outcome) {
        let settled = outcome.cluster.as_ref().filter(|_| outcome.problems.is_empty());
        let look_ahead = async {
            if let Some(cluster) = settled {
                let upgradeable = self.outlook.next_upgrade(&self.reconciler, cluster).await;
                self.publisher.change(|status| status.set_upgradeable(&upgradeable));
            }
        };
        let watch_all = |scans: Vec<_>| {
            let mut watches: FuturesUnordered<_> =
                scans.into_iter().map(|scan| watches::invalidated(&self.shared.cluster, scan)).collect();
            async move {
                watches
                    .next()
                    .then(async |ended| {
                        if ended.is_none() {
                            std::future::pending().await
                        }
                    })
                    .await
            }
        };
        let ahead = async {
            if let Some(cluster) = outcome.cluster.as_ref().filter(|_| outcome.plan.is_none()) {
                let count = async {
                    self.shared.metrics.unlistable(self.name(), self.reconciler.count_unlistable(cluster).await)
                };
                self.flushing_if_slow(count).await;
            }
            self.flushing_if_slow(look_ahead).await;
            let fetch_ahead = async {
                if let Some(cluster) = settled {
                    self.outlook.fetch_ahead(&self.reconciler, cluster).await;
                }
                std::future::pending().await
            };
            tokio::select! {
                () = watch_all(self.outlook.next_upgrade_scans()) => {}
                () = fetch_ahead => {}
                never = self.publisher.keep_in_place() => match never {},
            }
        };
        let of_plan = outcome.plan.iter().flat_map(|plan| &plan.scans);
        let with_findings = of_plan.chain(&outcome.inspection.scans).filter(|scan| scan.has_findings());
        tokio::select! {
            () = watch_all(with_findings.cloned().collect()) => self.reconciler.forget_objects(),
            () = watch_all(self.outlook.guard_scans()) => self.outlook.forget(),
            () = ahead => self.outlook.forget(),
        }
    }

    /// No watch shows that a source has begun to fail, or has a new release.
    async fn keep_checking_source(&self) -> Infallible {
        loop {
            sleep(SOURCE_INTERVAL.min(self.shared.resync)).await;
            let Some(cluster) = self.reconciler.seen() else { continue };
            let failure =
                self.reconciler.check_source(&cluster).await.err().filter(|failure| failure.reason.is_of_source());
            // A source that fails is slow to, and that is when people switch to another.
            if self.reconciler.seen().is_none_or(|now| now.spec != cluster.spec) {
                continue;
            }
            let has_changed = self.source_failure.replace(failure.clone()) != failure;
            if has_changed && failure.is_none() {
                self.outlook.forget();
            }
            if has_changed || (failure.is_none() && self.outlook.forget_if_outdated(&self.reconciler, &cluster).await) {
                self.triggers.wake();
            }
        }
    }
}
