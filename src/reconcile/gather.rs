//! Gathers what a plan is made from: the cluster, the wanted release, and whatever else the planner asks for.

use std::rc::Rc;

use super::check::{Checked, Intent};
use super::{Reconciler, Request};
use crate::model::crd::Dialect;
use crate::model::finding::{Finding, Result};
use crate::model::version::Version;
use crate::observe::{Freshness, deployments, facts};
use crate::plan::karpenter::PoolExpiries;
use crate::plan::{self, ClusterState, Facts, Need, Origin, Snapshot, deployment, other_releases};
use crate::report::{Outcome, SourceState};
use crate::source::{Catalog, Priority};

/// A snapshot, and how the source fared in making it.
pub(super) struct Observed {
    pub snapshot: Snapshot,
    pub source: SourceState,
}

impl Reconciler {
    pub(super) async fn observe_cluster(
        &self,
        Request { spec, status }: &Request,
        freshness: Freshness,
    ) -> Result<ClusterState> {
        let workloads = async {
            let record = match spec.helm_release() {
                Some(release) => Some(self.helm_history(release).refresh().await?),
                None => None,
            };
            let selector = deployment::selector(spec, record.as_ref())?;
            let objects = deployments::list(&self.cluster, &selector).await?;
            Ok::<_, Finding>((record, selector, objects))
        };
        let crds = async {
            let names = self.crds.names().await?;
            let relevant = names.iter().filter(|name| plan::depends_on(spec, status, name)).collect();
            let installed = self.crds.read(relevant, freshness).await?;
            Ok::<_, Finding>((names, installed))
        };
        let (workloads, crds, minor) = tokio::join!(workloads, crds, self.cluster.minor_version());
        let ((record, selector, objects), (names, installed)) = (workloads?, crds?);
        let rights = deployment::telling_rights(spec, status, &names);
        let candidates = deployments::with_trust(&self.cluster, &selector, objects, &rights).await?;
        let deployment = deployment::choose(spec, record.as_ref(), &selector, &candidates);
        let mut cluster = ClusterState {
            names,
            installed,
            claimed: self.claims.of_others(&self.name),
            dialect: Dialect(minor?),
            now: self.cluster.now(),
            ..ClusterState::new(spec.clone(), status.clone(), deployment, record)
        };
        // If they cannot be listed, the checks of the NodePools themselves say so.
        if let Some(pools) = PoolExpiries::to_read(&cluster) {
            cluster.pool_expiries = PoolExpiries::of(&self.cluster.all(pools.list()).await.unwrap_or_default());
        }
        Ok(cluster)
    }

    pub(super) async fn observe_release(&self, mut cluster: ClusterState, intent: Intent) -> Result<Observed> {
        let target = plan::release::target(&cluster)?;
        let catalog = self.catalog(&cluster)?;
        let mut source = source_state(&catalog);
        let fetched = match intent {
            Intent::LookAhead => catalog.release(&target, Priority::Ahead).await,
            Intent::Execute | Intent::Preview | Intent::Audit => catalog.current(&target).await,
        };
        let (release, origin) = match fetched {
            Ok(release) if catalog.is_remote() => (release.in_dialect(cluster.dialect), Origin::Remote),
            Ok(release) => (release.in_dialect(cluster.dialect), Origin::Local),
            Err(error) => {
                let failure = source.failure.insert(error.into()).clone();
                (Rc::new(plan::release::from_installed(&cluster, &target).ok_or(failure)?), Origin::Cluster)
            }
        };
        cluster.learn_groups(release.crds.keys());
        plan::release::vet(&cluster, &release, &source.address)?;
        let owned = cluster.names.iter().filter(|name| cluster.owns(name));
        let unread = release.crds.keys().chain(owned).filter(|name| !cluster.installed.contains_key(*name)).collect();
        let mut further = self.crds.read(unread, Freshness::Server).await?;
        cluster.installed.append(&mut further);
        Ok(Observed { snapshot: Snapshot { cluster, release, origin, facts: Facts::default() }, source })
    }

    /// Asks a pure question, and reads what it needs until it has an answer.
    pub(super) async fn answer<T>(
        &self,
        snapshot: &mut Snapshot,
        priority: Priority,
        question: impl Fn(&Snapshot) -> Result<T, Need>,
    ) -> Result<T> {
        loop {
            match question(snapshot) {
                Ok(answer) => return Ok(answer),
                Err(need) => {
                    tracing::debug!(?need, "Reading what the plan needs");
                    let catalog = self.catalog(snapshot)?;
                    facts::provide(&self.cluster, &catalog, priority, need, snapshot).await?;
                }
            }
        }
    }

    pub(super) async fn installed_release(&self, Checked { snapshot, plan, .. }: &mut Checked) -> Option<Version> {
        let question = |snapshot: &Snapshot| other_releases::installed_release(snapshot, &plan.crds);
        self.answer(snapshot, Priority::Needed, question).await.ok()?
    }

    /// The outcome of a pass that saw the cluster, and got no further.
    pub(super) fn unplanned(&self, cluster: ClusterState, problem: Finding) -> Outcome {
        let has_target = plan::release::target(&cluster).is_ok();
        let source = if has_target { self.catalog(&cluster).ok().map(|catalog| source_state(&catalog)) } else { None };
        Outcome::unplanned(cluster, source, problem)
    }
}

fn source_state(catalog: &Catalog) -> SourceState {
    SourceState { address: catalog.address.clone(), is_remote: catalog.is_remote(), failure: None }
}
