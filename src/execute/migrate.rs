//! Moves every object of a CRD to its storage version, then trims `status.storedVersions`.

use std::cell::Cell;
use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::mend::relabel;
use super::sweep::sweep;
use super::{Executor, Progress};
use crate::cluster::{ApiError, Cluster, Pages, Resource};
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::Metadata;
use crate::plan::Migration;

/// Gives the objects that could not be rewritten. While there is one, nothing is trimmed.
pub async fn migrate(
    executor: Executor<'_>,
    crd: &Installed,
    how: Migration,
    settled: Instant,
) -> Result<Vec<Finding>> {
    let Executor { cluster, listener, .. } = executor;
    let (name, storage) = (&crd.def.name, crd.def.storage());
    let Some(version) = crd.def.readable().and_then(|readable| crd.def.version(readable)) else {
        return Err(Finding::about(
            Reason::VersionNotListable,
            &titled(name),
            "serves no version to migrate through",
            "Correct the release",
        ));
    };
    let resource = crd.def.resource(&version.name);
    let progress = |done, total| listener(Progress::Migrating { crd: name.clone(), done, total });
    let first = Pages::new(cluster, resource.list().metadata()).of_size(1).next().await?;
    progress(0, first.map_or(0, |page| page.count() + page.remaining));

    // An API server that has not switched yet would store the old version again, with no sign of it.
    tokio::time::sleep_until(settled.into()).await;
    if read_unchanged(cluster, crd).await?.stored_versions == [storage] {
        return Ok(Vec::new());
    }

    let objects = match how {
        Migration::Rewrite => {
            let rewriter = Rewriter {
                cluster,
                resource: &resource,
                through_status: version.has_status(),
                erasing: Cell::new(false),
            };
            // Listed through the old version, most objects need no call of the webhook.
            let old = crd.stored_versions.iter().find(|stored| *stored != storage && crd.def.serves(stored));
            let listed = crd.def.resource(old.unwrap_or(&version.name));
            let (objects, refusals) =
                sweep(executor, &listed, async |meta| rewriter.rewrite(meta).await, progress).await?;
            let what = format!("could not be rewritten as {storage}");
            let refused =
                refusals.findings(Reason::ObjectRejected, &what, "Correct or delete it; the migration then goes on");
            if !refused.is_empty() {
                return Ok(refused);
            }
            objects
        }
        Migration::TrimIfEmpty => match Pages::new(cluster, resource.list().metadata()).of_size(1).next().await? {
            Some(page) if page.count() == 0 => 0,
            _ => return Err(changed(crd, "got its first object between plan and write")),
        },
    };

    let current = read_unchanged(cluster, crd).await?;
    let trim =
        json!({"metadata": {"resourceVersion": current.resource_version()}, "status": {"storedVersions": [storage]}});
    cluster.send(&Resource::crds().merge(name, &trim).status().metadata()).await?;
    listener(Progress::Migrated { crd: name.clone(), storage: storage.to_owned(), objects });
    Ok(Vec::new())
}

struct Rewriter<'a> {
    cluster: &'a Cluster,
    resource: &'a Resource,
    through_status: bool,
    /// The server has been seen to erase an object's `managedFields`.
    erasing: Cell<bool>,
}

impl Rewriter<'_> {
    /// An empty patch makes the server read the object, convert it and store it, with no value passing through us.
    ///
    /// To keep `managedFields`, the server also converts the object back to each entry's version. If that fails, as when
    /// the webhook goes down after the server's cache was filled, it stores the object without any entry and reports
    /// success. Entries of the storage version need no conversion, so they are put back as such, and from then on that
    /// patch is the rewrite.
    async fn rewrite(&self, listed: &ObjectMeta) -> Result<(), ApiError> {
        let Self { cluster, resource, .. } = *self;
        let current = [resource.api_version()];
        if self.erasing.get() {
            match relabel(cluster, resource, listed, &current).await {
                Ok(false) => {}
                // Outside /status, a default that conversion left out is filled in, which an immutable spec refuses.
                Err(error) if error.is_rejection() => {}
                done => return done.map(drop),
            }
        }
        let patch = resource
            .merge(listed.name.as_deref().unwrap_or_default(), &json!({}))
            .within(listed.namespace.as_deref())
            .metadata();
        let after = cluster.read::<Metadata>(&if self.through_status { patch.status() } else { patch }).await?.metadata;
        if after.managed_fields.is_none() && after.uid == listed.uid {
            let unconditional = ObjectMeta { resource_version: None, ..listed.clone() };
            if relabel(cluster, resource, &unconditional, &current).await? {
                self.erasing.set(true);
            }
        }
        Ok(())
    }
}

fn changed(crd: &Installed, how: &str) -> Finding {
    Finding::about(Reason::ClusterChanged, &titled(&crd.def.name), how, "Nothing was trimmed; try again")
}

/// The CRD as it is now. Fails if its spec has changed.
async fn read_unchanged(cluster: &Cluster, crd: &Installed) -> Result<Installed> {
    let current = Installed::new(cluster.read(&Resource::crds().get(&crd.def.name)).await?).ok();
    current
        .filter(|current| current.incarnation() == crd.incarnation())
        .ok_or_else(|| changed(crd, "changed during its migration"))
}
