//! The last look ahead of one CRDSync, which is made anew only when what it rests on has changed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::model::api::{RefusedVersions, Spec};
use crate::model::crd::installed::SpecRevision;
use crate::model::version::Version;
use crate::plan::ClusterState;
use crate::plan::check::Scan;
use crate::plan::karpenter::PoolExpiries;
use crate::reconcile::{NextUpgrade, Reconciler, Refusals};
use crate::report::status::Upgradeable;

/// All that a look ahead rests on, apart from the objects, which are watched, and the source.
#[derive(Clone, PartialEq)]
struct Basis {
    spec: Spec,
    running: Option<Version>,
    pool_expiries: PoolExpiries,
    /// With each one's `status.storedVersions`.
    crds: Vec<(SpecRevision, Vec<String>)>,
}

impl Basis {
    fn of(cluster: &ClusterState) -> Self {
        let crds = cluster.owned().map(|live| (live.spec_revision(), live.stored_versions.clone())).collect();
        Self {
            spec: cluster.spec.clone(),
            running: cluster.running().cloned(),
            pool_expiries: cluster.pool_expiries.clone(),
            crds,
        }
    }
}

#[derive(Default)]
pub struct Outlook {
    refusals: RefCell<Option<(Basis, Refusals)>>,
    next_upgrade: RefCell<Option<(Basis, NextUpgrade)>>,
    is_stale: Cell<bool>,
    /// The source's releases when the next upgrade was judged.
    available: RefCell<Option<Rc<BTreeSet<Version>>>>,
    fetched_for: RefCell<Option<Basis>>,
}

impl Outlook {
    pub async fn refused_versions(&self, reconciler: &Reconciler, cluster: &ClusterState) -> Vec<RefusedVersions> {
        let basis = Basis::of(cluster);
        if let Some((_, known)) = self.refusals.borrow().as_ref().filter(|(made_from, _)| *made_from == basis) {
            return known.versions.clone();
        }
        let refusals = reconciler.refusals(cluster).await;
        let versions = refusals.versions.clone();
        self.refusals.replace(Some((basis, refusals)));
        versions
    }

    pub fn known(&self, cluster: &ClusterState) -> Option<Upgradeable> {
        let next = self.next_upgrade.borrow();
        next.as_ref()
            .filter(|(made_from, _)| *made_from == Basis::of(cluster))
            .map(|(_, next)| next.upgradeable.clone())
    }

    pub async fn next_upgrade(&self, reconciler: &Reconciler, cluster: &ClusterState) -> Upgradeable {
        if let Some(known) = self.known(cluster).filter(|_| !self.is_stale.get()) {
            return known;
        }
        let next = reconciler.next_upgrade(cluster).await;
        let upgradeable = next.upgradeable.clone();
        self.available.replace(reconciler.available(cluster).await.ok());
        self.next_upgrade.replace(Some((Basis::of(cluster), next)));
        self.is_stale.set(false);
        upgradeable
    }

    pub async fn fetch_ahead(&self, reconciler: &Reconciler, cluster: &ClusterState) {
        let basis = Some(Basis::of(cluster));
        if *self.fetched_for.borrow() != basis && reconciler.fetch_ahead(cluster).await.is_ok() {
            self.fetched_for.replace(basis);
        }
    }

    pub fn guard_scans(&self) -> Vec<Rc<Scan>> {
        self.refusals.borrow().iter().flat_map(|(_, refusals)| refusals.scans.clone()).collect()
    }

    pub fn next_upgrade_scans(&self) -> Vec<Rc<Scan>> {
        let next = self.next_upgrade.borrow();
        next.iter().filter(|_| !self.is_stale.get()).flat_map(|(_, next)| next.scans.clone()).collect()
    }

    /// Has all of it made anew. Until then the last answer stays in the status.
    pub fn forget(&self) {
        self.refusals.take();
        self.is_stale.set(true);
        self.fetched_for.take();
    }

    /// The same if the source has other releases now, or gave no answer then. Says whether it has forgotten.
    pub async fn forget_if_outdated(&self, reconciler: &Reconciler, cluster: &ClusterState) -> bool {
        let Ok(available) = reconciler.available(cluster).await else { return false };
        let is_outdated = self.available.replace(Some(available.clone())) != Some(available);
        if is_outdated {
            self.forget();
        }
        is_outdated
    }
}
