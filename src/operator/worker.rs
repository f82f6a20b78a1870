//! The loop of one CRDSync: a pass, its report, a look ahead, and a wait for the next cause.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use kube::ResourceExt as _;
use kube::runtime::events::EventType;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::publisher::Publisher;
use super::{Shared, Task, watches};
use crate::engine::{Engine, Outcome, Outlook};
use crate::execute::Progress;
use crate::model::api::{CRDSync, MigrationProgress};
use crate::model::finding::Reason;
use crate::model::version::{self, Version};
use crate::observe::{Index, Memory, workload};
use crate::plan::CrdPlan;
use crate::{profile, report};

/// How often a pass that takes long shows itself in the status.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// How long the status waits for the look ahead, so that it is usually written once.
const OUTLOOK_PATIENCE: Duration = Duration::from_millis(250);
/// How often the source is asked for new releases, and a webhook whether it still converts. No watch shows either.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_REMOTE_RETRY: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Signals {
    /// Something has changed, so another pass is due.
    wake: Notify,
    /// The version or the spec has changed, so the running pass is of no use.
    interrupt: Notify,
}

impl Signals {
    fn changed(&self, urgent: bool) {
        if urgent {
            self.interrupt.notify_waiters();
        }
        self.wake.notify_one();
    }
}

pub struct Worker {
    pub engine: Engine,
    shared: Rc<Shared>,
    sync: RefCell<CRDSync>,
    publisher: Publisher,
    signals: Rc<Signals>,
    status_changed: Notify,
    watches: RefCell<BTreeMap<String, Task>>,
    /// The last look ahead, with what it was made from.
    outlook: RefCell<Option<(String, Rc<Outlook>)>>,
    /// What the last warm-up was made from.
    warmed: RefCell<String>,
}

impl Worker {
    pub fn new(shared: Rc<Shared>, sync: CRDSync) -> Self {
        shared.claims.restore(&sync);
        let engine = Engine::new(
            sync.name_any(),
            shared.cluster.clone(),
            shared.settings.clone(),
            shared.claims.clone(),
            Some(shared.index.clone()),
        );
        let status = sync.status.clone().unwrap_or_default();
        let [controller_version, crd_version] =
            [status.controller_version, status.crd_version].map(|text| version::parse(&text?));
        engine.memory.replace(Memory { deployment: status.deployment, controller_version, crd_version });
        let publisher = Publisher::new(shared.clone(), &sync);
        let (signals, status_changed, watches, outlook, warmed) = Default::default();
        Self { engine, shared, sync: RefCell::new(sync), publisher, signals, status_changed, watches, outlook, warmed }
    }

    /// Gives up the sync's claims and series.
    pub fn retire(&self) {
        self.shared.claims.set(&self.engine.name, []);
        self.shared.metrics.forget(&self.engine.name);
    }

    pub fn is_for(&self, sync: &CRDSync) -> bool {
        self.sync.borrow().uid() == sync.uid()
    }

    pub fn update(&self, sync: CRDSync) {
        if self.sync.borrow().metadata.generation != sync.metadata.generation {
            self.signals.changed(true);
        }
        self.publisher.saw(sync.status.clone());
        self.status_changed.notify_one();
        self.sync.replace(sync);
    }

    pub async fn run(self: Rc<Self>) {
        let mut index = self.shared.index.clone();
        let mut retry = FIRST_RETRY;
        self.follow(&Outcome::default());
        loop {
            // This pass will see whatever has happened up to now.
            futures::FutureExt::now_or_never(self.signals.wake.notified());
            index.mark_unchanged();
            let (sync, start) = (self.sync.borrow().clone(), Instant::now());
            let Some(outcome) = self.pass(&sync).await else { continue };
            self.shared.metrics.pass(&self.engine.name, &outcome, start.elapsed());
            self.follow(&outcome);
            let due = retry_delay(&outcome).map(|longest| Instant::now() + retry.min(longest));
            retry = if due.is_some() { retry.saturating_mul(2) } else { FIRST_RETRY };
            let due = due.into_iter().chain(outcome.retry_at.map(Instant::from_std)).min();

            let reported = Cell::new(false);
            tokio::select! {
                () = self.afterwards(&sync, outcome.clone(), &reported) => {}
                () = self.signals.wake.notified() => {}
                () = self.crd_changed(&mut index, &outcome) => {}
                Some(()) = futures::future::OptionFuture::from(due.map(tokio::time::sleep_until)) => {}
            }
            // However busy the cluster, every pass is reported.
            if !reported.get() {
                self.report(
                    &sync,
                    &outcome,
                    self.outlook.borrow().as_ref().filter(|_| outcome.problems().is_empty()).map(|(_, o)| &**o),
                );
                self.publisher.flush().await;
            }
        }
    }

    /// `None` if it was interrupted.
    async fn pass(&self, sync: &CRDSync) -> Option<Outcome> {
        let (behind, migration) = (Cell::new(false), RefCell::new(None));
        let listener = |progress: Progress| {
            if let Some((reason, note)) = report::told(&progress) {
                self.publisher.events.publish(EventType::Normal, reason, &note);
            }
            match progress {
                Progress::Behind => behind.set(true),
                Progress::Applied(writes) => self.shared.metrics.wrote(&self.engine.name, writes.len()),
                Progress::Migrating { crd, done, total } => {
                    drop(migration.replace(Some(MigrationProgress { crd, done: done as i64, total: total as i64 })))
                }
                Progress::Migrated { .. } | Progress::Mended { .. } => {}
            }
        };
        let show_progress = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let controller = self.engine.memory.borrow().controller_version.clone();
                // A blocker or an error that is only being checked again stays in view.
                self.publisher.change(|status| match migration.borrow().clone() {
                    None if !behind.get() || !status.blockers.is_empty() => status,
                    migration => status.working(sync.metadata.generation, controller.as_ref(), migration),
                });
                self.publisher.flush().await;
            }
        };
        let interrupted = async {
            self.signals.interrupt.notified().await;
            drop(self.engine.pause().await);
        };
        tokio::select! {
            biased;
            () = interrupted => None,
            outcome = self.engine.converge(&sync.spec, &listener) => Some(outcome),
            () = show_progress => None,
        }
    }

    fn report(&self, sync: &CRDSync, outcome: &Outcome, outlook: Option<&Outlook>) {
        let crds = self.shared.claims.of(&self.engine.name);
        self.publisher.change(|status| status.finished(sync.metadata.generation, outcome, outlook, crds));
    }

    /// Reports the pass and prepares for the next. Ends when something that no other watch shows makes a pass due.
    async fn afterwards(&self, sync: &CRDSync, mut outcome: Outcome, reported: &Cell<bool>) {
        let unadvised = outcome.clone();
        let (basis, outlook) = {
            let mut slow = std::pin::pin!(async {
                self.engine.advise(&mut outcome).await;
                self.outlook(sync, &outcome).await
            });
            match timeout(OUTLOOK_PATIENCE, &mut slow).await {
                Ok(outlook) => outlook,
                Err(_) => {
                    self.report(sync, &unadvised, None);
                    reported.set(true);
                    self.publisher.flush().await;
                    slow.await
                }
            }
        };
        self.report(sync, &outcome, outlook.as_deref());
        reported.set(true);
        self.publisher.flush().await;

        let ahead = outlook.iter().flat_map(|outlook| &outlook.scans);
        let scans = outcome.scans.iter().filter(|scan| scan.has_findings()).chain(ahead);
        let mut overturned: futures::stream::FuturesUnordered<_> =
            scans.map(|scan| watches::overturned(self.shared.cluster.clone(), scan.clone())).collect();
        let warm_up = async {
            if *self.warmed.borrow() != basis {
                self.engine.warm_up(&outcome).await;
                self.warmed.replace(basis);
            }
            std::future::pending().await
        };
        let keep_status = async {
            loop {
                // The pause lets the watch catch up with our own writes, and spaces out tries that fail.
                match self.publisher.is_current() {
                    true => self.status_changed.notified().await,
                    false => self.publisher.flush().await,
                }
                sleep(FIRST_RETRY).await;
            }
        };
        tokio::select! {
            Some(()) = futures::StreamExt::next(&mut overturned) => {
                self.outlook.take();
                self.engine.advice.reopen();
            }
            () = self.check_due(&outcome, outlook.as_deref()) => {}
            () = warm_up => {}
            () = keep_status => {}
        }
    }

    /// The look ahead, made anew only when what it rests on has changed.
    async fn outlook(&self, sync: &CRDSync, outcome: &Outcome) -> (String, Option<Rc<Outlook>>) {
        let installed = outcome.snapshot.iter().flat_map(|snapshot| snapshot.installed.values());
        let installed: Vec<_> = installed.map(|live| (live.incarnation(), &live.stored_versions)).collect();
        let (running, ready) =
            (outcome.seen.workload.as_ref().and_then(|workload| workload.running()), outcome.problems().is_empty());
        let available = self.engine.available(outcome).await.ok();
        let basis = format!("{:?}", (sync.metadata.generation, running, ready, installed, available));
        let known =
            self.outlook.borrow().clone().filter(|(made_from, outlook)| *made_from == basis && outlook.next.is_ok());
        if let Some((_, outlook)) = known {
            return (basis, Some(outlook));
        }
        let outlook = self.engine.look_ahead(outcome).await.map(Rc::new);
        self.outlook.replace(outlook.clone().map(|outlook| (basis.clone(), outlook)));
        (basis, outlook)
    }

    async fn check_due(&self, outcome: &Outcome, outlook: Option<&Outlook>) {
        let has_webhook = |crd: &CrdPlan| crd.live.as_ref().is_some_and(|live| live.def.has_webhook());
        let converts = !outcome.plan.is_held() && outcome.plan.managed().any(has_webhook);
        if outlook.is_some_and(|outlook| outlook.next.is_err()) && !converts {
            return sleep(if is_remote(outcome) { LONGEST_REMOTE_RETRY } else { LONGEST_RETRY }).await;
        }
        let listing = async || -> Option<Rc<BTreeSet<Version>>> { self.engine.available(outcome).await.ok() };
        let before = if outlook.is_some() { listing().await } else { None };
        loop {
            sleep(CHECK_INTERVAL).await;
            if converts || (outlook.is_some() && listing().await != before) {
                return;
            }
        }
    }

    /// Ends when a CRD that matters is no longer as the pass saw it. The echo of our own writes does not count.
    async fn crd_changed(&self, index: &mut watch::Receiver<Index>, outcome: &Outcome) {
        let profile = profile::of(&self.sync.borrow().spec);
        let witnesses =
            |index: &Index| index.keys().filter(|name| profile.is_witness(name)).cloned().collect::<Vec<_>>();
        let before = match &outcome.snapshot {
            Some(snapshot) => snapshot.names.iter().filter(|name| profile.is_witness(name)).cloned().collect(),
            None => witnesses(&index.borrow()),
        };
        while index.changed().await.is_ok() {
            let index = index.borrow();
            let read = |name: &str| outcome.snapshot.as_ref().is_some_and(|snapshot| snapshot.reads(name));
            if self.engine.observer.crds.differs_from(&index, read) || witnesses(&index) != before {
                return;
            }
        }
        std::future::pending().await
    }

    /// Points the watches at what the pass found.
    fn follow(&self, outcome: &Outcome) {
        let spec = self.sync.borrow().spec.clone();
        let (cluster, signals) = (&self.shared.cluster, &self.signals);
        let found = outcome.seen.workload.as_ref();
        let wanted = found.map(|workload| workload.reference()).or(spec.deployment.clone()).unwrap_or_default();
        let (mut before, mut watches) = (self.watches.take(), self.watches.borrow_mut());
        let mut keep = |key: String, start: &dyn Fn() -> Task| {
            watches.insert(key.clone(), before.remove(&key).unwrap_or_else(start))
        };
        if let Ok(selector) = workload::selector(&wanted, profile::of(&spec)) {
            keep(format!("Deployments {:?} {selector:?}", wanted.namespace), &|| {
                let signals = signals.clone();
                Task::spawn(watches::deployments(
                    cluster.clone(),
                    wanted.namespace.clone(),
                    selector.clone(),
                    move |urgent| signals.changed(urgent),
                ))
            });
        }
        let converts = outcome
            .snapshot
            .as_ref()
            .is_some_and(|snapshot| snapshot.release.crds.values().any(|def| def.has_webhook()));
        if let Some(workload) = found.filter(|_| converts) {
            keep(format!("Services {}", workload.namespace), &|| {
                let signals = signals.clone();
                Task::spawn(watches::services(cluster.clone(), workload.namespace.clone(), move || {
                    signals.changed(false)
                }))
            });
        }
    }
}

fn is_remote(outcome: &Outcome) -> bool {
    outcome.seen.catalog.as_ref().is_some_and(|catalog| catalog.is_remote())
}

/// The longest wait before another try, or `None` if a watch will show when the cause is gone.
fn retry_delay(outcome: &Outcome) -> Option<Duration> {
    use Reason as R;
    let of = |reason| match reason {
        R::SourceUnavailable
        | R::SourceUnauthorized
        | R::ReleaseNotFound
        | R::ReleaseInvalid
        | R::NoOwnedCRDs
        | R::ProviderMismatch => Some(if is_remote(outcome) { LONGEST_REMOTE_RETRY } else { LONGEST_RETRY }),
        R::ObjectRejected | R::CRDRejected => Some(CHECK_INTERVAL),
        R::Forbidden | R::ClusterUnavailable | R::ClusterChanged | R::VersionNotListable | R::ClaimedByAnotherSync => {
            Some(LONGEST_RETRY)
        }
        _ => None,
    };
    outcome.problems().iter().filter_map(|problem| of(problem.reason)).min()
}
