//! Mends `managedFields` entries that name an API version which the CRD no longer has.

use std::cell::Cell;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::sweep::sweep;
use super::{Executor, Progress};
use crate::cluster::{ApiError, Cluster, Resource};
use crate::model::crd::{Definition, managed_fields};
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::Metadata;

/// For an object that its controller keeps writing to.
const TRIES: usize = 8;

/// Gives a warning for each object that could not be mended.
pub async fn mend(executor: Executor<'_>, def: &Definition) -> Result<Vec<Finding>> {
    let Some(version) = def.readable() else { return Ok(Vec::new()) };
    let (resource, known, mended) = (def.resource(version), def.api_versions(), Cell::new(0));
    let visit = async |listed: &ObjectMeta| {
        let written = relabel(executor.cluster, &resource, listed, &known).await?;
        mended.update(|count| count + usize::from(written));
        Ok(())
    };
    let (_, refusals) = sweep(executor, &resource, visit, |_, _| {}).await?;
    if mended.get() > 0 {
        (executor.listener)(Progress::Mended { crd: def.name.clone(), objects: mended.get() });
    }
    let what = "has managedFields of a dropped API version, which break server-side apply, and could not be mended";
    Ok(refusals.findings(Reason::ObjectInvalid, what, "Correct the object with kubectl edit; it is then mended"))
}

/// Moves the entries of versions other than `known` to the resource's own. Says whether there were any.
pub(super) async fn relabel(
    cluster: &Cluster,
    resource: &Resource,
    listed: &ObjectMeta,
    known: &[String],
) -> Result<bool, ApiError> {
    let (name, namespace) = (listed.name.as_deref().unwrap_or_default(), listed.namespace.as_deref());
    let (mut reread, mut tries) = (None::<ObjectMeta>, 1);
    loop {
        let meta = reread.as_ref().unwrap_or(listed);
        let entries = meta.managed_fields.as_deref().unwrap_or_default();
        let Some(entries) = managed_fields::mended(entries, known, &resource.api_version()) else { return Ok(false) };
        let mut patch = json!({"metadata": {"uid": meta.uid, "managedFields": entries}});
        if let Some(version) = &meta.resource_version {
            patch["metadata"]["resourceVersion"] = version.as_str().into();
        }
        match cluster.send(&resource.merge(name, &patch).within(namespace).metadata()).await {
            Err(error) if error.code() == 409 && tries < TRIES => tries += 1,
            answer => return answer.map(|_| true),
        }
        reread = Some(cluster.read::<Metadata>(&resource.get(name).within(namespace).metadata()).await?.metadata);
    }
}
