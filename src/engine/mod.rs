//! The one path that `run`, `sync` and `plan` share: observe, plan, execute, and again until nothing is left.
//!
//! All progress is read back from the cluster. What the engine remembers only saves work.

mod advice;
mod claims;
mod outcome;
mod outlook;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use advice::Advice;
pub use claims::Claims;
use futures::future::{join_all, try_join_all};
pub use outcome::Outcome;
pub use outlook::Outlook;

use crate::cluster::Cluster;
use crate::execute::apply::{self, Rehearsals};
use crate::execute::{Executor, Listener, Progress, mend, migrate, verify};
use crate::model::api::Spec;
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::scan::scan;
use crate::observe::{self, CrdReader, Index, Memory, Observer, SourceOptions};
use crate::plan::contention::Contention;
use crate::plan::{self, Plan, Probe, Write, add_new};

/// Retiring a stored version takes four rounds. More than this means that the cluster keeps changing.
const MAX_ROUNDS: usize = 12;

const MEND_AGAIN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Settings {
    pub source: SourceOptions,
    pub settle: Duration,
}

pub struct Engine {
    /// The CRDSync's name.
    pub name: String,
    cluster: Cluster,
    settle: Duration,
    claims: Claims,
    pub observer: Observer,
    pub memory: RefCell<Memory>,
    /// Read-locked around writes that belong together. Whoever wants to cut a pass short locks it first.
    writing: tokio::sync::RwLock<()>,
    rehearsals: Rehearsals,
    contention: RefCell<Contention>,
    pub advice: Advice,
    /// For each CRD, the state in which its lists answered, and the state in which its objects needed no mending.
    verified: RefCell<HashMap<String, String>>,
    mended: RefCell<HashMap<String, String>>,
}

impl Engine {
    pub fn new(
        name: String,
        cluster: Cluster,
        settings: Settings,
        claims: Claims,
        index: Option<tokio::sync::watch::Receiver<Index>>,
    ) -> Self {
        let observer = Observer::new(CrdReader::new(cluster.clone(), index), cluster.clone(), settings.source);
        let (memory, writing, rehearsals, contention, advice, verified, mended) = Default::default();
        Self {
            name,
            cluster,
            settle: settings.settle,
            claims,
            observer,
            memory,
            writing,
            rehearsals,
            contention,
            advice,
            verified,
            mended,
        }
    }

    /// Says what [`Self::converge`] would do, with every probe answered. It only reads.
    pub async fn preview(&self, spec: &Spec) -> Outcome {
        let mut outcome = Outcome::default();
        if let Err(error) = self.draft(spec, &mut outcome, &|_| {}).await {
            return Outcome { error: Some(error), ..outcome };
        }
        let advice: Vec<_> = outcome.plan.advice.iter().filter(|probe| !probe.needs_the_write).cloned().collect();
        let drafted = outcome.clone();
        let (answered, census, installed) = tokio::join!(
            self.answer(&mut outcome, &advice),
            join_all(drafted.plan.crds.iter().map(|crd| observe::census(&self.cluster, crd))),
            self.identify(&drafted)
        );
        (outcome.error, outcome.installed) = (answered.err(), installed);
        for census in census {
            // A blocker says more than a list that fails for the same cause.
            if outcome.error.is_none() && !outcome.plan.is_held() {
                outcome.error = census.as_ref().err().cloned();
            }
            outcome.census.push(census.unwrap_or_default());
        }
        outcome
    }

    /// Brings the CRDs and their objects to where the spec wants them, as far as it is safe.
    pub async fn converge(&self, spec: &Spec, listener: Listener<'_>) -> Outcome {
        let (mut outcome, mut earlier_warnings) = (Outcome::default(), Vec::new());
        for round in 0..MAX_ROUNDS {
            self.observer.crds.trust_watch(round == 0);
            outcome = Outcome::default();
            let step = self.round(spec, &mut outcome, listener).await;
            // These two hold only while a boundary is being crossed, and must outlast the write that crosses it.
            let crossing =
                |warning: &&Finding| matches!(warning.reason, Reason::InstanceTagChanged | Reason::LeftoverWebhook);
            add_new(&mut earlier_warnings, &outcome.plan.warnings.iter().filter(crossing).cloned().collect::<Vec<_>>());
            match step {
                Ok(Step::Done) => break,
                Ok(Step::Again) => {
                    outcome.error = Some(Finding::new(Reason::ClusterChanged, "The CRDs keep changing", "Try again"))
                }
                Err(error) if error.reason == Reason::ClusterChanged => outcome.error = Some(error),
                Err(error) => {
                    outcome.error = Some(error);
                    break;
                }
            }
        }
        add_new(&mut outcome.plan.warnings, &earlier_warnings);
        outcome.installed = self.identify(&outcome).await;
        if outcome.snapshot.is_some() {
            self.memory.borrow_mut().crd_version.clone_from(&outcome.installed);
        }
        outcome
    }

    pub async fn advise(&self, outcome: &mut Outcome) {
        self.advice.give(&self.cluster, outcome).await;
    }

    /// Waits for a moment at which a pass can be dropped with nothing half written, and keeps it there.
    pub async fn pause(&self) -> impl Drop {
        self.writing.write().await
    }

    fn executor<'a>(&'a self, listener: Listener<'a>) -> Executor<'a> {
        Executor { cluster: &self.cluster, writing: &self.writing, listener }
    }

    async fn identify(&self, outcome: &Outcome) -> Option<crate::model::version::Version> {
        let (snapshot, memory) = (outcome.snapshot.as_ref()?, self.memory.borrow().clone());
        if outcome.plan.behind() == 0 {
            return outcome.plan.managed().map(|crd| crd.release.clone()).max();
        }
        observe::identify(snapshot, outcome.seen.catalog.as_ref()?, &memory).await
    }

    /// Observes, and makes a plan whose probes are still open.
    async fn draft(&self, spec: &Spec, outcome: &mut Outcome, listener: Listener<'_>) -> Result<()> {
        let memory = self.memory.borrow().clone();
        let snapshot = self.observer.observe(spec, &memory, &mut outcome.seen, &|| listener(Progress::Behind)).await;
        if let Some(workload) = &outcome.seen.workload {
            let mut memory = self.memory.borrow_mut();
            (memory.deployment, memory.controller_version) = (Some(workload.reference()), workload.running().cloned());
        }
        let snapshot = outcome.snapshot.insert(snapshot?);
        snapshot.claimed = self.claims.of_others(&self.name);
        let plan = &mut outcome.plan;
        *plan = plan::draft(snapshot);
        if plan.blockers.iter().all(|blocker| blocker.reason != Reason::ClaimedByAnotherSync) {
            self.claims.set(&self.name, plan.managed().map(|crd| crd.wanted.name.clone()));
        }
        outcome.retry_at = self.contention.borrow().screen(plan, Instant::now());
        if plan.has_work() {
            listener(Progress::Behind);
        }
        if spec.suspended() && plan.has_work() {
            let message = format!("The CRDs of {} are not in place yet, and the sync is suspended", snapshot.target());
            plan.blockers.push(Finding::new(Reason::Suspended, message, "Set spec.suspend to false"));
        }
        Ok(())
    }

    /// Runs the plan's probes, and any more.
    async fn answer(&self, outcome: &mut Outcome, more: &[Rc<Probe>]) -> Result<()> {
        let scans = scan(&self.cluster, &[&outcome.plan.probes, more].concat()).await;
        let answered = outcome.plan.absorb(&scans);
        outcome.scans = scans.into_iter().map(Rc::new).collect();
        answered
    }

    async fn round(&self, spec: &Spec, outcome: &mut Outcome, listener: Listener<'_>) -> Result<Step> {
        self.draft(spec, outcome, listener).await?;
        // The dry runs come first, so that as little time as possible lies between the look at objects and the write.
        let rehearsed = if outcome.plan.is_held() { Ok(true) } else { self.rehearse(&outcome.plan).await };
        self.answer(outcome, &[]).await?;
        if outcome.plan.is_held() {
            return Ok(Step::Done);
        }
        if outcome.plan.writes().next().is_some() {
            if rehearsed? {
                self.apply(outcome, listener).await?;
            }
            return Ok(Step::Again);
        }
        let settled = outcome.plan.managed().filter_map(|crd| crd.live.clone()).filter(|live| !live.is_terminating());
        let settled: Vec<_> = settled.collect();
        let unlistable = join_all(settled.iter().map(|live| self.verify(live))).await.concat();
        outcome.unlistable = unlistable.iter().filter(|finding| finding.reason == Reason::VersionNotListable).count();
        unlistable.into_iter().next().map_or(Ok(()), Err)?;

        let migrations =
            outcome.plan.crds.iter().filter_map(|crd| crd.live.clone().zip(crd.migration)).collect::<Vec<_>>();
        for (live, how) in &migrations {
            let settled = self.observer.crds.versions_written(live) + self.settle;
            outcome.plan.blockers.extend(migrate::migrate(self.executor(listener), live, *how, settled).await?);
        }
        if !migrations.is_empty() {
            return Ok(if outcome.plan.is_held() { Step::Done } else { Step::Again });
        }
        if !spec.suspended() {
            let unmended = try_join_all(settled.iter().map(|live| self.mend(live, listener))).await?.concat();
            let retry_at = (!unmended.is_empty()).then(|| Instant::now() + MEND_AGAIN);
            outcome.retry_at = outcome.retry_at.into_iter().chain(retry_at).min();
            outcome.plan.warnings.extend(unmended);
        }
        Ok(Step::Done)
    }

    /// Makes all writes at once.
    async fn apply(&self, outcome: &Outcome, listener: Listener<'_>) -> Result<()> {
        if let Some(workload) = &outcome.seen.workload {
            workload.confirm(&self.cluster).await?;
        }
        let _writing = self.writing.read().await;
        let writes: Vec<&Write> = outcome.plan.writes().collect();
        let results = join_all(writes.iter().map(|write| apply::write(&self.cluster, write))).await;
        let written: Vec<Write> = writes
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .map(|(write, _)| (*write).clone())
            .collect();
        for write in &written {
            self.observer.crds.forget(&write.def.name);
            self.contention.borrow_mut().record(write, Instant::now());
            if write.changes_schema() {
                self.advice.renew(&write.def.name, &outcome.plan.advice);
            }
        }
        if !written.is_empty() {
            listener(Progress::Applied(written));
        }
        results.into_iter().collect()
    }

    /// Dry-runs every write. Says whether the server would store every CRD as planned. If not, the next plan knows its form.
    async fn rehearse(&self, plan: &Plan) -> Result<bool> {
        let forms = try_join_all(plan.writes().map(|write| self.rehearsals.rehearse(&self.cluster, write))).await?;
        let as_planned = forms.iter().all(Option::is_none);
        for (write, stored) in plan.writes().zip(forms).filter_map(|(write, stored)| Some((write, stored?))) {
            self.observer.learn_stored_form(&write.def.digest, stored);
        }
        Ok(as_planned)
    }

    /// A list that has answered keeps answering, unless it depends on a webhook.
    async fn verify(&self, live: &Installed) -> Vec<Finding> {
        let state = (!live.def.has_webhook()).then(|| live.incarnation());
        let findings = once(&self.verified, live, state, async || Ok(verify::unlistable(&self.cluster, live).await));
        findings.await.unwrap_or_else(|error| vec![error])
    }

    async fn mend(&self, live: &Installed, listener: Listener<'_>) -> Result<Vec<Finding>> {
        let state = format!("{:?} {:?}", live.meta.uid, live.def.api_versions());
        once(&self.mended, live, Some(state), async || mend::mend(self.executor(listener), &live.def).await).await
    }
}

enum Step {
    Done,
    Again,
}

/// Runs a check, unless it has found nothing for this CRD in this state before.
async fn once(
    passed: &RefCell<HashMap<String, String>>,
    live: &Installed,
    state: Option<String>,
    check: impl AsyncFnOnce() -> Result<Vec<Finding>>,
) -> Result<Vec<Finding>> {
    if state.is_some() && passed.borrow().get(&live.def.name) == state.as_ref() {
        return Ok(Vec::new());
    }
    let findings = check().await?;
    passed.borrow_mut().extend(state.filter(|_| findings.is_empty()).map(|state| (live.def.name.clone(), state)));
    Ok(findings)
}
