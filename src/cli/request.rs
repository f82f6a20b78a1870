//! What `sync` and `plan` are asked for: the flags, over the file of `-f`, the release of `--release`, or else the cluster's own CRDSync.

use std::rc::Rc;

use kube::{CustomResourceExt as _, ResourceExt as _};

use super::args::Once;
use super::spec_file;
use crate::cluster::{Cluster, Failure};
use crate::model::api::{CRDSync, DEFAULT_SYNC, Downgrade, Spec, Status, StoredSync};
use crate::model::crd::group_of;
use crate::model::finding::{Finding, Result};
use crate::model::resource::{Metadata, Resource};
use crate::plan::{karpenter, release};
use crate::reconcile::{Claims, Reconciler, Request};
use crate::source::History;

pub async fn prepare(once: &Once) -> Result<(Reconciler, Request)> {
    let file = once.file.as_deref().map(|path| spec_file::read(path, once.common.source.as_deref())).transpose()?;
    let settings = once.common.settings(file.as_ref().and_then(|file| file.spec.chart()))?;
    let mut cluster = once.common.connect().await?;
    let stored = match stored_syncs(&cluster).await {
        // A file or a release says all that is asked for. The others are read only so as not to write their CRDs.
        Err(_) if file.is_some() || once.release.is_some() => Vec::new(),
        stored => stored?,
    };
    let claims = Claims::default();
    for sync in &stored {
        claims.set(&sync.name_any(), sync.status().crds);
    }

    let history = once.release.clone().map(|release| Rc::new(History::new(cluster.clone(), release)));
    let (name, mut spec) = match (file, &history, karpenters(&stored)) {
        (Some(file), ..) => (file.metadata.name.unwrap_or(DEFAULT_SYNC.into()), file.spec),
        (None, Some(history), _) => for_helm_release(history, &stored).await?,
        (None, None, Some(sync)) => {
            if let Some(namespace) = sync.status().operator_namespace.filter(|_| once.common.namespace.is_none()) {
                cluster.namespace = namespace;
            }
            (sync.name_any(), below_source_flags(sync.spec()?, once))
        }
        (None, None, None) => (DEFAULT_SYNC.into(), Spec::default()),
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
    let reconciler = Reconciler::new(name, cluster, settings, claims, None).with_history(history);
    Ok((reconciler, Request { spec, status }))
}

/// A CRDSync that manages the release's CRDs is followed in all but its source and its version.
async fn for_helm_release(history: &History, stored: &[StoredSync]) -> Result<(String, Spec)> {
    let record = history.refresh().await?;
    let crds = history.crds(&record.version).await?.unwrap_or_default();
    let own = release::spec_for(&record, crds.keys());
    // One that only shares a CRD with it, such as Gateway API's, is another add-on's.
    let groups = release::own_groups(crds.keys());
    let holds_its_crds = |sync: &&StoredSync| {
        sync.status().crds.iter().any(|crd| crds.contains_key(crd) && groups.contains(group_of(crd)))
    };
    let holder = if karpenter::is_meant_by(&own) { karpenters(stored) } else { stored.iter().find(holds_its_crds) };
    Ok(match holder {
        Some(sync) => (sync.name_any(), Spec { source: own.source, version: None, ..sync.spec()? }),
        None => (record.release.to_string(), own),
    })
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
