//! Moves every object of a CRD to its storage version, then trims `status.storedVersions`.

use std::time::{Duration, SystemTime};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::sweep::sweep;
use super::{Listener, Progress};
use crate::cluster::{Cluster, Pages, Resource, parse};
use crate::crd::{Installed, managed_fields, titled};
use crate::finding::{Finding, Reason, Result};
use crate::plan::Migration;

/// Gives the objects that could not be rewritten. While there is one, nothing is trimmed.
pub async fn migrate(
    cluster: &Cluster,
    crd: &Installed,
    how: Migration,
    settle: Duration,
    listener: Listener<'_>,
) -> Result<Vec<Finding>> {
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
    let (current, age) = read_unchanged(cluster, crd).await?;
    if current.stored_versions == [storage] {
        return Ok(Vec::new());
    }
    tokio::time::sleep(settle.saturating_sub(age)).await;

    let objects = match how {
        Migration::Rewrite => {
            // An empty patch makes the server read the object, convert it and store it, with no value passing through us.
            let rewrite = async |meta: &ObjectMeta| {
                let patch = resource
                    .merge(meta.name.as_deref().unwrap_or_default(), &json!({}))
                    .within(meta.namespace.as_deref())
                    .metadata();
                cluster.send(&if version.has_status() { patch.status() } else { patch }).await.map(drop)
            };
            let (objects, refusals) = sweep(cluster, &resource, rewrite, progress).await?;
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

    let (current, _) = read_unchanged(cluster, crd).await?;
    let trim =
        json!({"metadata": {"resourceVersion": current.resource_version()}, "status": {"storedVersions": [storage]}});
    cluster.send(&Resource::crds().merge(name, &trim).status().metadata()).await?;
    listener(Progress::Migrated { crd: name.clone(), storage: storage.to_owned(), objects });
    Ok(Vec::new())
}

fn changed(crd: &Installed, how: &str) -> Finding {
    Finding::about(Reason::ClusterChanged, &titled(&crd.def.name), how, "Nothing was trimmed; try again")
}

/// The CRD as it is now, and the least time that has passed since its versions were written. Fails if its spec has changed.
async fn read_unchanged(cluster: &Cluster, crd: &Installed) -> Result<(Installed, Duration)> {
    let call = Resource::crds().get(&crd.def.name);
    let reply = cluster.send(&call).await?;
    let current =
        Installed::new(parse(&call, &reply.body)?).ok().filter(|current| current.incarnation() == crd.incarnation());
    let current = current.ok_or_else(|| changed(crd, "changed during its migration"))?;
    let times: Option<Vec<SystemTime>> =
        managed_fields::schema_holders(&current).map(|entry| Some(entry.time.as_ref()?.0.into())).collect();
    let age = times.and_then(|times| reply.date?.duration_since(times.into_iter().max()?).ok());
    // Both times are cut to whole seconds.
    let age = age.unwrap_or_default().saturating_sub(Duration::from_secs(1));
    Ok((current, age))
}
