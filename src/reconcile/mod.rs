//! The one driver behind `run`, `sync` and `plan`: observe, plan, check, execute, and again until nothing is left.
//!
//! All progress is read back from the cluster. What the reconciler remembers only saves work or spaces it out.

pub mod audit;
mod catalogs;
mod check;
mod claims;
mod gather;
mod inspect;
mod look_ahead;
pub mod offline;
mod rights;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use tokio::sync::{RwLock, watch};

use self::catalogs::Catalogs;
use self::check::{Checked, Intent};
pub use self::claims::Claims;
use self::inspect::Inspections;
pub use self::look_ahead::{NextUpgrade, Refusals};
use crate::cluster::Cluster;
use crate::execute::{self, Executor};
use crate::model::api::{Spec, Status};
use crate::model::backoff::Pauses;
use crate::model::finding::{Finding, Reason, Result, add_new};
use crate::model::progress::{Listener, Progress};
use crate::observe::{CrdReader, Freshness, Index};
use crate::plan::contention::Contention;
use crate::plan::rights::{TO_PLAN, TO_SYNC};
use crate::plan::{ClusterState, Plan, Snapshot};
use crate::report::{Inspection, Outcome};
use crate::source::SourceOptions;

/// Crossing to another API version takes five rounds. Many more mean that the cluster keeps changing.
const MAX_ROUNDS: usize = 16;

#[derive(Clone)]
pub struct Settings {
    pub source: SourceOptions,
    pub settle: Duration,
}

impl Settings {
    /// Karpenter's spec from the cluster, under the flags of a command. Helm's record has no other release to move to.
    pub fn outranking(&self, mut spec: Spec, wants_other_release: bool) -> Spec {
        if self.source.default.is_some() || (wants_other_release && spec.helm_release().is_some()) {
            spec.source = None;
        }
        if let Some(source) = spec.source.as_mut().filter(|_| self.source.registry_config.is_some()) {
            source.pull_secret = None;
        }
        spec
    }
}

/// What a CRDSync asks for, and what it last reported.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub spec: Spec,
    pub status: Status,
}

pub struct Reconciler {
    /// The CRDSync's name.
    pub name: String,
    cluster: Cluster,
    settings: Settings,
    claims: Claims,
    crds: CrdReader,
    catalogs: Catalogs,
    inspections: Inspections,
    contention: RefCell<Contention>,
    /// Read-locked around writes that belong together. Whoever wants to cut a pass short locks it first.
    writing: RwLock<()>,
    /// What the round under way has seen, for whoever reports on a long pass.
    seen: RefCell<Option<ClusterState>>,
}

/// How a round ended.
enum Round {
    /// A step was executed, so the cluster is looked at again. With the warnings about that step.
    Stepped(Vec<Finding>),
    Finished(Box<Outcome>),
}

impl Reconciler {
    pub fn new(
        name: String,
        cluster: Cluster,
        settings: Settings,
        claims: Claims,
        index: Option<watch::Receiver<Index>>,
    ) -> Self {
        Self {
            name,
            crds: CrdReader::new(cluster.clone(), index),
            cluster,
            settings,
            claims,
            catalogs: Catalogs::default(),
            inspections: Inspections::default(),
            contention: RefCell::default(),
            writing: RwLock::default(),
            seen: RefCell::default(),
        }
    }

    /// Brings the CRDs and their objects to where the spec wants them, as far as that is safe.
    pub async fn reconcile(&self, request: &Request, listener: Listener<'_>) -> Outcome {
        self.in_rounds(request, TO_SYNC, async |cluster| self.round(cluster, listener).await).await
    }

    /// Says what [`Self::reconcile`] would do. It changes nothing.
    pub async fn preview(&self, request: &Request) -> Outcome {
        self.in_rounds(request, TO_PLAN, async |mut cluster| {
            cluster.deployment.accept_unverified();
            let snapshot = self.observe_release(cluster, Intent::Preview).await?;
            let checked = self.plan_and_check(snapshot, Intent::Preview, &|_| {}).await?;
            let inspection = Inspection::of_preview(&checked.snapshot, &checked.plan);
            Ok(self.finish(checked, Vec::new(), inspection).await)
        })
        .await
    }

    async fn round(&self, cluster: ClusterState, listener: Listener<'_>) -> Result<Round> {
        self.seen.replace(Some(cluster.clone()));
        // The source may take long to answer, and meanwhile the CRDs are in doubt.
        if cluster.running().map(ToString::to_string) != cluster.status.controller_version {
            listener(Progress::Behind);
        }
        let snapshot = self.observe_release(cluster, Intent::Execute).await?;
        let checked = self.plan_and_check(snapshot, Intent::Execute, listener).await?;
        let executor = self.executor(&checked.snapshot, &checked.plan, listener);

        let mut problems = Vec::new();
        if let Some(step) = checked.plan.next_step() {
            let executed = execute::execute(executor, &step).await;
            for write in &executed.written {
                self.crds.forget(&write.def.name);
                self.contention.borrow_mut().record(write, Instant::now());
            }
            if executed.problems.is_empty() {
                executed.stored.into_iter().for_each(|crd| self.crds.remember(crd));
                return Ok(Round::Stepped(checked.plan.findings.notices));
            }
            problems = fail_if_only_changed(executed.problems)?;
        }
        let inspection = self.inspect(executor).await;
        Ok(self.finish(checked, problems, inspection).await)
    }

    /// Observes the cluster and runs a round on it, until one finishes or fails. `verbs` are those that it needs on objects.
    async fn in_rounds(
        &self,
        request: &Request,
        verbs: &[&'static str],
        round: impl AsyncFn(ClusterState) -> Result<Round>,
    ) -> Outcome {
        let (mut notices, mut pauses) =
            (Vec::new(), Pauses::new(Duration::from_millis(10), Duration::from_millis(500)));
        let (mut freshness, mut rounds, mut has_written) = (Freshness::Watch, 0, false);
        let mut outcome = loop {
            let cluster = match self.observe_cluster(request, freshness).await {
                Ok(cluster) => cluster,
                Err(problem) => break Outcome::unobserved(problem),
            };
            (freshness, rounds) = (Freshness::Server, rounds + 1);
            if rounds > MAX_ROUNDS {
                break self
                    .unplanned(cluster, Finding::new(Reason::ClusterChanged, "The CRDs keep changing", "Try again"));
            }
            match round(cluster.clone()).await {
                Ok(Round::Stepped(more)) => {
                    add_new(&mut notices, more);
                    has_written = true;
                }
                Ok(Round::Finished(outcome)) => break *outcome,
                Err(problem) if problem.reason == Reason::ClusterChanged => {
                    tracing::debug!("Planning again: {}", problem.message);
                    tokio::time::sleep(pauses.next_pause()).await;
                }
                Err(problem) => break self.unplanned(cluster, problem),
            }
        };
        add_new(&mut outcome.notices, notices);
        self.name_own_missing_rights(&request.spec, verbs, &mut outcome).await;
        Outcome { has_written, ..outcome }
    }

    async fn finish(&self, mut checked: Checked, problems: Vec<Finding>, inspection: Inspection) -> Round {
        let installed = self.installed_release(&mut checked).await;
        let Checked { snapshot, plan, source, retry_at } = checked;
        let outcome = Outcome::planned(snapshot, plan, source, installed, problems, inspection);
        Round::Finished(Box::new(outcome.retrying_at(retry_at)))
    }

    fn executor<'a>(&'a self, snapshot: &'a Snapshot, plan: &'a Plan, listener: Listener<'a>) -> Executor<'a> {
        Executor {
            cluster: &self.cluster,
            snapshot,
            plan,
            writing: &self.writing,
            settle: self.settings.settle,
            listener,
        }
    }

    /// Waits for a moment at which a pass can be dropped with nothing half written, and keeps it there.
    pub async fn pause(&self) -> impl Drop {
        self.writing.write().await
    }

    pub fn seen(&self) -> Option<ClusterState> {
        self.seen.borrow().clone()
    }

    /// Has the next pass read every CRD and object again.
    pub fn forget_cluster(&self) {
        self.crds.forget_all();
        self.forget_objects();
    }

    pub fn forget_objects(&self) {
        self.inspections.clear();
    }
}

/// A change under our hands is no problem to report, but a reason to plan again.
fn fail_if_only_changed(mut problems: Vec<Finding>) -> Result<Vec<Finding>> {
    let changes: Vec<_> = problems.extract_if(.., |problem| problem.reason == Reason::ClusterChanged).collect();
    match changes.into_iter().next() {
        Some(change) if problems.is_empty() => Err(change),
        _ => Ok(problems),
    }
}
