//! Mends `managedFields` entries that name an API version which the CRD no longer has.

use std::cell::Cell;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::sweep::sweep;
use super::{Listener, Progress};
use crate::cluster::Cluster;
use crate::crd::{Definition, managed_fields};
use crate::finding::{Finding, Reason, Result};
use crate::observe::Metadata;

/// For an object that its controller keeps writing to.
const TRIES: usize = 8;

/// Gives a warning for each object that could not be mended.
pub async fn mend(cluster: &Cluster, def: &Definition, listener: Listener<'_>) -> Result<Vec<Finding>> {
    let Some(version) = def.readable() else { return Ok(Vec::new()) };
    let (resource, known, mended) = (def.resource(version), def.api_versions(), Cell::new(0));
    let current = format!("{}/{version}", resource.group);
    let visit = async |listed: &ObjectMeta| {
        let (name, namespace) = (listed.name.as_deref().unwrap_or_default(), listed.namespace.as_deref());
        let (mut reread, mut tries) = (None::<ObjectMeta>, 1);
        loop {
            let meta = reread.as_ref().unwrap_or(listed);
            let Some(entries) =
                managed_fields::mended(meta.managed_fields.as_deref().unwrap_or_default(), &known, &current)
            else {
                return Ok(());
            };
            let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "managedFields": entries}});
            match cluster.send(&resource.merge(name, &patch).within(namespace).metadata()).await {
                Err(error) if error.code() == 409 && tries < TRIES => tries += 1,
                answer => return answer.map(|_| mended.set(mended.get() + 1)),
            }
            reread = Some(cluster.read::<Metadata>(&resource.get(name).within(namespace).metadata()).await?.metadata);
        }
    };
    let (_, refusals) = sweep(cluster, &resource, visit, |_, _| {}).await?;
    if mended.get() > 0 {
        listener(Progress::Mended { crd: def.name.clone(), objects: mended.get() });
    }
    let what = "has managedFields of a dropped API version, which break server-side apply, and could not be mended";
    Ok(refusals.findings(Reason::ObjectInvalid, what, "Correct the object with kubectl edit; it is then mended"))
}
