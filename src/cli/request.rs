//! What `sync` and `plan` are asked for: the flags, over the file of `-f` or else the cluster's own CRDSync.

use kube::{CustomResourceExt as _, ResourceExt as _};

use super::args::Once;
use super::spec_file;
use crate::cluster::{Cluster, Failure};
use crate::model::api::{CRDSync, DEFAULT_SYNC, Downgrade, Spec, Status, StoredSync};
use crate::model::finding::{Finding, Result};
use crate::model::resource::{Metadata, Resource};
use crate::plan::karpenter;
use crate::reconcile::{Claims, Reconciler, Request};

pub async fn prepare(once: &Once) -> Result<(Reconciler, Request)> {
    let settings = once.common.settings()?;
    let file = once.file.as_deref().map(|path| spec_file::read(path, once.common.source.as_deref())).transpose()?;
    let mut cluster = once.common.connect().await?;
    let stored = match stored_syncs(&cluster).await {
        // A file says all that is asked for. The others are read only so as not to write their CRDs.
        Err(_) if file.is_some() => Vec::new(),
        stored => stored?,
    };
    let claims = Claims::default();
    for sync in &stored {
        claims.set(&sync.name_any(), sync.status().crds);
    }

    let (name, mut spec) = match (file, karpenters(&stored)) {
        (Some(file), _) => (file.metadata.name.unwrap_or(DEFAULT_SYNC.into()), file.spec),
        (None, Some(sync)) => {
            if let Some(namespace) = sync.status().operator_namespace.filter(|_| once.common.namespace.is_none()) {
                cluster.namespace = namespace;
            }
            (sync.name_any(), below_source_flags(sync.spec()?, once))
        }
        (None, None) => (DEFAULT_SYNC.into(), Spec::default()),
    };
    if let Some(version) = &once.to {
        spec.version = Some(version.to_string());
    }
    if once.allow_downgrade {
        spec.downgrade = Some(Downgrade::WhenLossless);
    }
    spec.accept_loss.extend(once.accept_loss.iter().cloned());

    // One run is asked to compare with the source, so no earlier verdict stands in for a source that fails.
    let status = stored.iter().find(|sync| sync.name_any() == name).map(StoredSync::status).unwrap_or_default();
    let status = Status { target_version: None, ..status };
    Ok((Reconciler::new(name, cluster, settings, claims, None), Request { spec, status }))
}

async fn stored_syncs(cluster: &Cluster) -> Result<Vec<StoredSync>> {
    let error = match cluster.all(Resource::of::<CRDSync>().list()).await {
        Err(error) if !error.is_absent() => error,
        listed => return Ok(listed.unwrap_or_default()),
    };
    if error.failure != Failure::Forbidden {
        return Err(error.into());
    }
    // RBAC refuses a resource before the server looks whether it exists.
    if cluster.find::<Metadata>(&Resource::crds().get(CRDSync::crd_name()).metadata()).await?.is_none() {
        return Ok(Vec::new());
    }
    let Finding { reason, message, remedy, .. } = error.into();
    Err(Finding::new(reason, message, format!("{}, or give the spec in a file with -f", remedy.trim_end_matches('.'))))
}

/// Of several, the one that holds the CRDs. One that does not parse may be Karpenter's too.
fn karpenters(stored: &[StoredSync]) -> Option<&StoredSync> {
    let is_meant = |sync: &&StoredSync| match sync.spec() {
        Ok(spec) => karpenter::is_meant_by(&spec),
        Err(_) => sync.name_any() == DEFAULT_SYNC || sync.status().crds.iter().any(|crd| karpenter::is_evidence(crd)),
    };
    stored.iter().filter(is_meant).min_by_key(|sync| (sync.status().crds.is_empty(), sync.creation_timestamp()))
}

fn below_source_flags(mut spec: Spec, once: &Once) -> Spec {
    if once.common.source.is_some() {
        spec.source = None;
    }
    if let Some(source) = spec.source.as_mut().filter(|_| once.common.registry_config.is_some()) {
        source.pull_secret = None;
    }
    spec
}
