//! Gathers what a plan is made from: the cluster, the wanted release, and whatever else the planner asks for.

use std::cell::RefCell;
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
use crate::source::{Catalog, Location, Priority, PullSecret};

#[derive(PartialEq)]
struct CatalogKey {
    location: Location,
    /// Its namespace and name.
    pull_secret: Option<(String, String)>,
    dialect: Dialect,
}

/// The source in use, with the releases that have been read from it.
#[derive(Default)]
pub(super) struct Catalogs(RefCell<Option<(CatalogKey, Rc<Catalog>)>>);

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
        let selector = deployment::selector(spec)?;
        let candidates =
            deployments::candidates(&self.cluster, &selector, |one| deployment::is_vouched_for_by_place(spec, one));
        let crds = async {
            let names = self.crds.names().await?;
            let relevant = names.iter().filter(|name| plan::depends_on(spec, status, name)).collect();
            let installed = self.crds.read(relevant, freshness).await?;
            Ok::<_, Finding>((names, installed))
        };
        let (candidates, crds, minor) = tokio::join!(candidates, crds, self.cluster.minor_version());
        let deployment = deployment::choose(spec, &selector, &candidates?);
        let (names, installed) = crds?;
        let mut cluster = ClusterState {
            spec: spec.clone(),
            status: status.clone(),
            deployment,
            names,
            installed,
            claimed: self.claims.of_others(&self.name),
            pool_expiries: PoolExpiries::default(),
            dialect: Dialect(minor?),
            now: self.cluster.now(),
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
            Intent::Execute | Intent::Preview => catalog.current(&target).await,
        };
        let (release, origin) = match fetched {
            Ok(release) => (release, if catalog.is_remote() { Origin::Remote } else { Origin::Folder }),
            Err(error) => {
                let failure = source.failure.insert(error.into()).clone();
                (Rc::new(plan::release::from_installed(&cluster, &target).ok_or(failure)?), Origin::Cluster)
            }
        };
        plan::release::vet(&cluster, &release, &source.address)?;
        let unread = release.crds.keys().filter(|name| !cluster.installed.contains_key(*name)).collect();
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

    pub(super) fn catalog(&self, cluster: &ClusterState) -> Result<Rc<Catalog>> {
        let options = &self.settings.source;
        let location = Location::parse(plan::release::source(cluster, options.default.as_deref())?)?;
        let secret = cluster.spec.source.as_ref().and_then(|source| source.pull_secret.clone());
        let key = CatalogKey {
            location,
            pull_secret: secret.map(|name| (self.cluster.namespace.clone(), name)),
            dialect: cluster.dialect,
        };
        let mut in_use = self.catalogs.0.borrow_mut();
        if let Some((_, catalog)) = in_use.as_ref().filter(|(known, _)| *known == key) {
            return Ok(catalog.clone());
        }
        let pull_secret = key.pull_secret.clone().map(|(namespace, name)| PullSecret {
            cluster: self.cluster.clone(),
            namespace,
            name,
        });
        let catalog = Rc::new(Catalog::new(key.location.clone(), options, pull_secret, key.dialect));
        *in_use = Some((key, catalog.clone()));
        Ok(catalog)
    }

    /// The outcome of a pass that saw the cluster, and got no further.
    pub(super) fn unplanned(&self, cluster: ClusterState, problem: Finding) -> Outcome {
        let has_target = plan::release::target(&cluster).is_ok();
        let source = if has_target { self.catalog(&cluster).ok().map(|catalog| source_state(&catalog)) } else { None };
        Outcome::unplanned(cluster, source, problem)
    }
}

fn source_state(catalog: &Catalog) -> SourceState {
    SourceState { address: catalog.location.to_string(), is_remote: catalog.is_remote(), failure: None }
}
