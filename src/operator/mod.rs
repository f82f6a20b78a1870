//! `run`: leads, starts a worker for each CRDSync, and stops cleanly.

mod bootstrap;
mod endpoints;
mod events;
mod lease;
mod outlook;
mod publisher;
mod schedule;
mod triggers;
mod watches;
mod worker;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::Retryable as _;
use futures::StreamExt as _;
use kube::runtime::events::{Recorder, Reporter};
use kube::runtime::watcher::Event;
use kube::{Api, CustomResourceExt as _, ResourceExt as _};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::lease::Election;
use self::worker::Worker;
use crate::cluster::Cluster;
use crate::model::api::{CRDSync, OPERATOR, StoredSync};
use crate::model::backoff;
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::Index;
use crate::reconcile::{Claims, Settings};
use crate::report::metrics::Metrics;

/// How long a write under way may take to finish once the operator is told to stop.
const GRACE: Duration = Duration::from_secs(10);

const TIDY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Options {
    pub listen: SocketAddr,
    pub default_sync: bool,
    /// `None` to work without a Lease.
    pub lease: Option<Duration>,
    /// How often every CRD and object is read anew.
    pub resync: Duration,
}

/// What all workers have in common.
struct Shared {
    cluster: Cluster,
    settings: Settings,
    resync: Duration,
    claims: Claims,
    index: watch::Receiver<Index>,
    metrics: Arc<Metrics>,
    recorder: Recorder,
}

/// A background task that ends with its handle.
struct Task(tokio::task::JoinHandle<()>);

impl Task {
    fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        Self(tokio::task::spawn_local(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A worker, which stops when this is dropped.
struct Running {
    worker: Rc<Worker>,
    _task: Task,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.retire();
    }
}

/// The workers, by the name of their CRDSync.
type Workers = RefCell<BTreeMap<String, Running>>;

pub async fn run(cluster: Cluster, settings: Settings, options: Options) -> Result<()> {
    let unusable = |what: String, error: std::io::Error, remedy| {
        Finding::new(Reason::StartFailed, format!("Could not {what}: {error}"), remedy)
    };
    let listen =
        |kind| signal(kind).map_err(|error| unusable("listen for signals".into(), error, "Check the process's limits"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let listener = endpoints::bind(options.listen);
    let listener = listener.map_err(|error| {
        unusable(format!("listen on {}", options.listen), error, "Choose another address with --listen")
    })?;
    let (metrics, ready) = (Arc::new(Metrics::default()), Arc::new(AtomicBool::new(false)));
    let _endpoints = Task::spawn(endpoints::serve(listener, metrics.clone(), ready.clone()));

    let _tidying = Task::spawn(async {
        loop {
            tokio::time::sleep(TIDY_INTERVAL).await;
            crate::memory::release();
        }
    });

    let identity = std::env::var("POD_NAME").unwrap_or_else(|_| lease::unique_identity());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace = cluster.namespace, "Starting");
    let election = options.lease.map(|duration| Election::new(cluster.clone(), identity.clone(), duration));
    let recorder =
        Recorder::new(cluster.client.clone(), Reporter { controller: OPERATOR.into(), instance: Some(identity) });
    let workers = Workers::default();

    let terms = async {
        until_done(async || Ok(cluster.minor_version().await.map(drop)?)).await;
        ready.store(true, Ordering::Relaxed);
        loop {
            let term = match &election {
                Some(election) => Some(election.win().await),
                None => None,
            };
            metrics.leader.set(1);
            let (index_sender, index) = watch::channel(Index::new());
            let (cluster, settings, metrics, recorder) =
                (cluster.clone(), settings.clone(), metrics.clone(), recorder.clone());
            let shared = Rc::new(Shared {
                cluster,
                settings,
                resync: options.resync,
                claims: Claims::default(),
                index,
                metrics: metrics.clone(),
                recorder,
            });
            tokio::select! {
                biased;
                Some(()) = futures::future::OptionFuture::from(term) => tracing::warn!("Lost the Lease; all work stops"),
                never = watches::index(&shared.cluster, &index_sender) => match never {},
                never = lead(&shared, &workers, options.default_sync) => match never {},
            }
            metrics.leader.set(0);
            workers.take();
        }
    };
    let stopped = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("Stopping");
        let running: Vec<_> = workers.borrow().values().map(|running| running.worker.clone()).collect();
        drop(
            tokio::time::timeout(
                GRACE,
                futures::future::join_all(running.iter().map(|worker| worker.reconciler.pause())),
            )
            .await,
        );
        workers.take();
    };
    tokio::select! { biased; () = stopped => {}, () = terms => {} }
    if let Some(election) = &election {
        election.resign().await;
    }
    Ok(())
}

async fn lead(shared: &Rc<Shared>, workers: &Workers, default_sync: bool) -> Infallible {
    let mut index = shared.index.clone();
    loop {
        until_done(async || bootstrap::install(&shared.cluster, default_sync).await).await;
        drop(index.wait_for(|index| index.contains_key(CRDSync::crd_name())).await);
        tokio::select! {
            () = follow(shared, workers) => {}
            _ = index.wait_for(|index| !index.contains_key(CRDSync::crd_name())) => tracing::warn!("The CRDSync CRD was deleted"),
        }
        workers.take();
    }
}

/// Keeps one worker running for each CRDSync.
async fn follow(shared: &Rc<Shared>, workers: &Workers) {
    let upsert = |sync: StoredSync| {
        let mut workers = workers.borrow_mut();
        match workers.get(&sync.name_any()).filter(|running| running.worker.is_for(&sync)) {
            Some(running) => running.worker.update(sync),
            None => {
                workers.remove(&sync.name_any());
                let (name, worker) = (sync.name_any(), Rc::new(Worker::new(shared.clone(), sync)));
                workers.insert(name, Running { worker: worker.clone(), _task: Task::spawn(worker.run()) });
            }
        }
    };
    let mut events =
        std::pin::pin!(watches::events(Api::<StoredSync>::all(shared.cluster.client.clone()), watches::config()));
    let mut listed = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(sync) => listed.push(sync),
            // Workers start together, so that every recorded claim is known before the first plan.
            Event::InitDone => {
                listed.sort_by_key(|sync| sync.creation_timestamp());
                let names: BTreeSet<_> = listed.iter().map(|sync| sync.name_any()).collect();
                workers.borrow_mut().retain(|name, _| names.contains(name));
                listed.drain(..).for_each(upsert);
            }
            Event::Apply(sync) => upsert(sync),
            Event::Delete(sync) => {
                workers.borrow_mut().remove(&sync.name_any());
            }
        }
    }
}

/// Repeats a step that the operator cannot do without.
async fn until_done(step: impl AsyncFn() -> Result<()>) {
    let warn = |error: &Finding, _| tracing::warn!(reason = error.reason.as_str(), "{error}");
    let policy = backoff::policy(Duration::from_millis(250), Duration::from_secs(5));
    // The policy has no end, so neither has this an error.
    (|| step()).retry(policy).notify(warn).await.unwrap_or_default();
}
