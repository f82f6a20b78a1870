//! The end of a pass: reads back whether the CRDs work, and does the chores that no write waits for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use futures::future::join_all;

use super::Reconciler;
use crate::execute::{Executor, fix_managed_fields, migrate};
use crate::model::crd::installed::SpecRevision;
use crate::model::finding::{Class, Finding};
use crate::model::resource::ReadFailure;
use crate::model::version::Version;
use crate::observe::scan::scan;
use crate::plan::check::{Effect, Scan};
use crate::plan::{ClusterState, CrdPlan, Snapshot, State, inspection, migration};
use crate::report::Inspection;

/// What the answers about a CRD's objects depend on, besides the objects.
#[derive(PartialEq)]
struct Basis {
    spec: SpecRevision,
    target: Version,
    goal: String,
    state: State,
    accept_loss: Vec<String>,
}

struct Inspected {
    basis: Basis,
    scans: Vec<Rc<Scan>>,
}

/// By CRD, the scans that went through, so that not every pass lists every object.
#[derive(Default)]
pub(super) struct Inspections(RefCell<HashMap<String, Inspected>>);

impl Inspections {
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}

impl Reconciler {
    pub(super) async fn inspect(&self, executor: Executor<'_>) -> Inspection {
        let Executor { snapshot, plan, .. } = executor;
        let scans = join_all(plan.crds.iter().map(async |crd| {
            let of_webhook = inspection::of_webhook(crd);
            let (objects, webhook) = tokio::join!(self.scan_objects(snapshot, crd), scan(&self.cluster, &of_webhook));
            [objects, webhook].concat()
        }))
        .await;
        let mut inspection = Inspection::of(snapshot, &scans.concat());
        for (crd, scans) in plan.crds.iter().zip(&scans) {
            if plan.may_write() && scans.iter().all(|scan| scan.failure.is_none()) {
                inspection.add_chores(self.do_chores(executor, crd, scans).await);
            }
        }
        inspection
    }

    /// For a pass that came to no plan: how many versions fail a list through their webhook.
    pub async fn count_unlistable(&self, cluster: &ClusterState) -> usize {
        let checks: Vec<_> = cluster.owned().flat_map(|live| inspection::through_webhook(live)).collect();
        let scans = scan(&self.cluster, &checks).await;
        scans.iter().filter(|scan| matches!(scan.failure, Some(ReadFailure::Conversion { .. }))).count()
    }

    async fn scan_objects(&self, snapshot: &Snapshot, crd: &CrdPlan) -> Vec<Rc<Scan>> {
        let Some(live) = crd.managed_live() else { return Vec::new() };
        let basis = Basis {
            spec: live.spec_revision(),
            target: snapshot.target().clone(),
            goal: crd.goal.digest.clone(),
            state: crd.state,
            accept_loss: snapshot.spec.accept_loss.clone(),
        };
        if let Some(known) = self.inspections.0.borrow().get(&live.def.name).filter(|known| known.basis == basis) {
            return known.scans.clone();
        }
        let scans = scan(&self.cluster, &inspection::of_objects(snapshot, crd)).await;
        if scans.iter().all(|scan| scan.failure.is_none()) {
            self.inspections.0.borrow_mut().insert(live.def.name.clone(), Inspected { basis, scans: scans.clone() });
        }
        scans
    }

    /// Gives what stood in their way.
    async fn do_chores(&self, executor: Executor<'_>, crd: &CrdPlan, scans: &[Rc<Scan>]) -> Vec<Finding> {
        let Some(live) = crd.managed_live() else { return Vec::new() };
        let mut findings = Vec::new();
        let is_stale = |scan: &Rc<Scan>| {
            scan.results.iter().any(|one| one.check.effect == Effect::FixManagedFields && one.count > 0)
        };
        if live.def.digest == crd.goal.digest && scans.iter().any(is_stale) {
            self.inspections.0.borrow_mut().remove(&live.def.name);
            findings.extend(fix_managed_fields::fix(executor, live).await.unwrap_or_else(|problem| vec![problem]));
        }
        let is_worth_it = |objects| migration::is_worth_proving_early(executor.snapshot, live, objects);
        if let Some(early) = migration::early(executor.snapshot, crd)
            && crd.migration.is_none()
            && (live.proof().is_some() || self.cluster.count(&early.objects).await.is_ok_and(is_worth_it))
        {
            let problems = migrate::migrate(executor, &early).await.err().unwrap_or_default();
            // Nothing needs the proof yet, so what may pass by itself is no news.
            findings.extend(problems.into_iter().filter(|problem| problem.reason.class() != Class::Transient));
        }
        findings
    }
}
