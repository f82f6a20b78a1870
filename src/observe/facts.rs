//! Reads what a plan says that it needs.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Service;

use super::scan;
use crate::cluster::Cluster;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::resource::{Metadata, Resource};
use crate::plan::{Fetched, Need, Snapshot};
use crate::source::{Catalog, Priority, SourceError};

/// How long a registry's tag list is good for.
pub const LISTING_AGE: Duration = Duration::from_secs(3600);
const ANOTHER_LOOK: Duration = Duration::from_secs(1);

/// Adds the answer to the snapshot's facts.
pub async fn provide(
    cluster: &Cluster,
    catalog: &Catalog,
    priority: Priority,
    need: Need,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let (target, dialect) = (snapshot.target().clone(), snapshot.dialect);
    let facts = &mut snapshot.facts;
    match need {
        Need::Release(version) => {
            let is_unusable = |error: &SourceError| {
                catalog.shows_absence(error)
                    || matches!(error, SourceError::Invalid { .. } | SourceError::TooLarge { .. })
            };
            let release = catalog.release(&version, priority).await.map(|release| release.in_dialect(dialect));
            facts.releases.insert(version, fetched(release, is_unusable));
        }
        Need::Versions => {
            // Many registries refuse a list to those who may pull.
            let versions = catalog.versions(&target, LISTING_AGE, priority).await;
            facts.versions = Some(fetched(versions, |error| !error.is_transient()));
        }
        Need::ObjectCount(resource) => {
            let count = cluster.count(&resource).await.map_err(Into::into);
            facts.object_counts.insert(resource, count);
        }
        Need::WholeList(resource) => {
            let list = scan::last_write(cluster, &resource).await.map(drop);
            facts.whole_lists.insert(resource, list);
        }
        Need::Services(namespace) => {
            let services = cluster.all(Resource::of::<Service>().list().within(Some(&namespace))).await?;
            facts.services.insert(namespace, services);
        }
        Need::AdmissionWebhooks => facts.admission_webhooks = Some(admission_webhooks(cluster).await),
        Need::AnotherLook => {
            tokio::time::sleep(ANOTHER_LOOK).await;
            return Err(Finding::new(Reason::ClusterChanged, "Another tool is writing the CRDs", "Try again"));
        }
    }
    Ok(())
}

fn fetched<T>(answer: Result<T, SourceError>, is_missing: impl Fn(&SourceError) -> bool) -> Fetched<T> {
    match answer {
        Ok(found) => Fetched::Found(found),
        Err(error) if is_missing(&error) => Fetched::Missing,
        Err(error) => Fetched::Unreachable(error.into()),
    }
}

/// They only feed a warning, so rights that do not cover them stop nothing.
async fn admission_webhooks(cluster: &Cluster) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for resource in [Resource::of::<ValidatingWebhookConfiguration>(), Resource::of::<MutatingWebhookConfiguration>()] {
        let all: Vec<Metadata> = cluster.all(resource.list().metadata()).await.unwrap_or_default();
        found.extend(all.into_iter().filter_map(|one| Some((resource.kind.clone(), one.metadata.name?))));
    }
    found
}
