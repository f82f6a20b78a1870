//! Work done ahead of the next upgrade: which moves are refused, whether the next release would be blocked, and
//! fetching the likely ones.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::check::Intent;
use super::{Reconciler, Request};
use crate::model::api::RefusedVersions;
use crate::model::finding::{Finding, Result};
use crate::model::version::{self, Version};
use crate::observe::Freshness;
use crate::observe::facts::LISTING_AGE;
use crate::observe::scan::scan;
use crate::plan::check::Scan;
use crate::plan::upgrade_rules::{self, Move};
use crate::plan::{self, ClusterState, Plan, karpenter};
use crate::report::status::Upgradeable;
use crate::source::Priority;

/// What the upgrade guard refuses, and the scans that it rests on.
pub struct Refusals {
    pub versions: Vec<RefusedVersions>,
    pub scans: Vec<Rc<Scan>>,
}

pub struct NextUpgrade {
    pub upgradeable: Upgradeable,
    pub scans: Vec<Rc<Scan>>,
}

/// The newest release of the next minor line.
fn next_minor(available: &BTreeSet<Version>, current: &Version) -> Option<Version> {
    let first = available.iter().find(|version| version::line(version) > version::line(current))?;
    available.iter().rfind(|version| version::line(version) == version::line(first)).cloned()
}

/// The releases that an upgrade from `current` most likely goes to.
fn likely_next(available: &BTreeSet<Version>, current: &Version) -> BTreeSet<Version> {
    let newer = || available.iter().filter(|version| *version > current);
    let first_of_next = newer().find(|version| version::line(version) > version::line(current));
    let last_of_own = newer().rfind(|version| version::line(version) == version::line(current));
    [first_of_next, last_of_own, newer().next_back()]
        .into_iter()
        .flatten()
        .cloned()
        .chain(next_minor(available, current))
        .collect()
}

impl Reconciler {
    /// For AWS and Azure it needs no source.
    pub async fn refusals(&self, cluster: &ClusterState) -> Refusals {
        let mut rules = Vec::new();
        if cluster.workload().is_some() {
            let first_past_beta = self.first_past_beta(cluster).await.unwrap_or_else(|_| {
                // While the source fails, the guard keeps the boundary that it had.
                cluster.status.refused_versions.iter().filter_map(|refused| version::parse(&refused.from)).min()
            });
            rules = upgrade_rules::rules(cluster, Move::Any { first_past_beta: first_past_beta.as_ref() });
        }
        let scans = scan(&self.cluster, &upgrade_rules::checks(&rules)).await;
        Refusals { versions: upgrade_rules::refused_versions(cluster, &rules, &scans), scans }
    }

    /// The first of the source's releases that has no v1beta1, found by halving the list.
    async fn first_past_beta(&self, cluster: &ClusterState) -> Result<Option<Version>> {
        if !karpenter::rules::needs_first_past_beta(cluster) {
            return Ok(None);
        }
        let (catalog, available) = (self.catalog(cluster)?, self.available(cluster).await?);
        let listed: Vec<_> = available.iter().collect();
        let (mut open, mut first) = (listed.as_slice(), None);
        while !open.is_empty() {
            let middle = open.len() / 2;
            if karpenter::rules::is_past_beta(&*catalog.release(open[middle], Priority::Ahead).await?) {
                first = Some(open[middle].clone());
                open = &open[..middle];
            } else {
                open = &open[middle + 1..];
            }
        }
        Ok(first)
    }

    /// The releases that the source lists.
    pub async fn available(&self, cluster: &ClusterState) -> Result<Rc<BTreeSet<Version>>> {
        let target = plan::release::target(cluster)?;
        Ok(self.catalog(cluster)?.versions(&target, LISTING_AGE, Priority::Ahead).await?)
    }

    /// What `plan --to` would say of the next minor release.
    pub async fn next_upgrade(&self, cluster: &ClusterState) -> NextUpgrade {
        self.try_next_upgrade(cluster)
            .await
            .unwrap_or_else(|cause| NextUpgrade { upgradeable: Upgradeable::Unknown(cause), scans: Vec::new() })
    }

    async fn try_next_upgrade(&self, cluster: &ClusterState) -> Result<NextUpgrade> {
        let Some(next) = self.next_release(cluster).await? else {
            return Ok(NextUpgrade { upgradeable: Upgradeable::NoNewerRelease, scans: Vec::new() });
        };
        let request = Request { spec: cluster.spec.clone(), status: cluster.status.clone() };
        let plan = self.plan_for(request, &next, Intent::LookAhead).await?;
        Ok(NextUpgrade { upgradeable: Upgradeable::of(next, &plan), scans: plan.scans })
    }

    /// The plan for a move of the controller to that release.
    pub(super) async fn plan_for(&self, mut request: Request, release: &Version, intent: Intent) -> Result<Plan> {
        request.spec.version = Some(release.to_string());
        let freshness = if intent == Intent::Audit { Freshness::Watch } else { Freshness::Server };
        let mut cluster = self.observe_cluster(&request, freshness).await?;
        if intent == Intent::Audit {
            cluster.deployment.accept_unverified();
        }
        let observed = self.observe_release(cluster, intent).await?;
        Ok(self.plan_and_check(observed, intent, &|_| {}).await?.plan)
    }

    async fn next_release(&self, cluster: &ClusterState) -> Result<Option<Version>> {
        let target = plan::release::target(cluster)?;
        if let Some(listed) = next_minor(&*self.available(cluster).await?, &target) {
            return Ok(Some(listed));
        }
        // A pull-through cache lists only what has been pulled.
        let catalog = self.catalog(cluster)?;
        let first_stable = (target.major == 0).then(|| Version::new(1, 0, 0));
        for guess in [Version::new(target.major, target.minor + 1, 0)].into_iter().chain(first_stable) {
            match catalog.release(&guess, Priority::Ahead).await {
                Ok(_) => return Ok(Some(guess)),
                Err(error) if catalog.shows_absence(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    /// Fetches the likely next releases, so that the upgrade waits for no pull.
    pub async fn fetch_ahead(&self, cluster: &ClusterState) -> Result<()> {
        let (catalog, target) = (self.catalog(cluster)?, plan::release::target(cluster)?);
        for version in likely_next(&*self.available(cluster).await?, &target) {
            if let Err(error) = catalog.release(&version, Priority::Ahead).await {
                tracing::debug!(%version, "Not fetched ahead: {}", Finding::from(error).message);
            }
        }
        Ok(())
    }

    /// Whether the source would give the wanted release now.
    pub async fn check_source(&self, cluster: &ClusterState) -> Result<()> {
        Ok(self.catalog(cluster)?.check(&plan::release::target(cluster)?).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_minor_is_the_newest_patch_of_the_next_line_on_offer() {
        let all = |texts: &str| texts.split(' ').map(|text| version::parse(text).unwrap()).collect::<BTreeSet<_>>();
        let available = all("0.36.0 0.37.0 0.37.1 0.37.8 1.0.0 1.0.6 1.0.14 1.1.0 1.14.1");
        assert_eq!(next_minor(&available, &Version::new(0, 37, 0)), Some(Version::new(1, 0, 14)));
        assert_eq!(likely_next(&available, &Version::new(0, 37, 0)), all("0.37.8 1.0.0 1.0.14 1.14.1"));
        assert_eq!(next_minor(&available, &Version::new(1, 14, 0)), None);
    }
}
