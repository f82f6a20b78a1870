//! What `sync` and `plan` are asked for: the flags, over the file of `-f`, the release of `--release`, or else the cluster's own CRDSync.

use std::rc::Rc;

use kube::ResourceExt as _;

use super::args::Once;
use super::spec_file;
use crate::model::api::{CRDSync, DEFAULT_SYNC, Downgrade, Spec, Status, StoredSync};
use crate::model::crd::group_of;
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::syncs;
use crate::plan::{karpenter, release};
use crate::reconcile::{Claims, Reconciler, Request, Settings};
use crate::source::History;

/// The file of `-f`, and the settings that go with it.
fn from_flags(once: &Once) -> Result<(Option<CRDSync>, Settings)> {
    let file =
        once.file.as_deref().map(|path| spec_file::read(path, once.common.source.source.as_deref())).transpose()?;
    let settings = once.common.settings(file.as_ref().and_then(|file| file.spec.chart()))?;
    Ok((file, settings))
}

/// The name and the spec for a plan with no cluster.
pub fn prepare_offline(once: &Once) -> Result<(String, Spec, Settings)> {
    let (file, settings) = from_flags(once)?;
    let (name, spec) = file.map(|file| (file.metadata.name, file.spec)).unwrap_or_default();
    Ok((name.unwrap_or(DEFAULT_SYNC.into()), below_flags(spec, once), settings))
}

/// With a warning if the cluster's CRDSyncs could not be asked.
pub async fn prepare(once: &Once) -> Result<(Reconciler, Request, Option<Finding>)> {
    let (file, settings) = from_flags(once)?;
    let mut cluster = once.common.connect().await?;
    let mut unread = None;
    let stored = match syncs::list(&cluster).await {
        // A file or a release says all that is asked for. The others are read only so as not to write their CRDs.
        Err(cause) if cause.reason == Reason::Forbidden && (file.is_some() || once.release.is_some()) => {
            let message = "The cluster's CRDSyncs may not be read, so their suspend, groups and CRDs are not honoured";
            unread = Some(Finding::new(cause.reason, message, cause.remedy));
            Vec::new()
        }
        Err(Finding { reason: Reason::Forbidden, message, remedy, .. }) => {
            let remedy = format!("{}, or give the spec in a file with -f", remedy.trim_end_matches('.'));
            return Err(Finding::new(Reason::Forbidden, message, remedy));
        }
        stored => stored?,
    };
    let claims = Claims::default();
    for sync in &stored {
        claims.set(&sync.name_any(), sync.status().crds);
    }

    let history = once.release.clone().map(|release| Rc::new(History::new(cluster.clone(), release)));
    let (name, spec) = match (file, &history, karpenter::sync_among(&stored)) {
        (Some(file), ..) => (file.metadata.name.unwrap_or(DEFAULT_SYNC.into()), file.spec),
        (None, Some(history), _) => for_helm_release(history, &stored).await?,
        (None, None, Some(sync)) => {
            if let Some(namespace) = sync.status().operator_namespace.filter(|_| once.common.namespace.is_none()) {
                cluster.namespace = namespace;
            }
            (sync.name_any(), settings.outranking(sync.spec()?, once.to.is_some()))
        }
        (None, None, None) => (DEFAULT_SYNC.into(), Spec::default()),
    };
    // One run is asked to compare with the source, so no earlier verdict stands in for a source that fails.
    let status = stored.iter().find(|sync| sync.name_any() == name).map(StoredSync::status).unwrap_or_default();
    let status = Status { target_version: None, ..status };
    let reconciler = Reconciler::new(name, cluster, settings, claims, None).with_history(history);
    Ok((reconciler, Request { spec: below_flags(spec, once), status }, unread))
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
    let holder =
        if karpenter::is_meant_by(&own) { karpenter::sync_among(stored) } else { stored.iter().find(holds_its_crds) };
    Ok(match holder {
        Some(sync) => (sync.name_any(), Spec { source: own.source, version: None, ..sync.spec()? }),
        None => (record.release.to_string(), own),
    })
}

fn below_flags(mut spec: Spec, once: &Once) -> Spec {
    if let Some(version) = &once.to {
        spec.version = Some(version.to_string());
    }
    if once.allow_downgrade {
        spec.downgrade = Some(Downgrade::WhenLossless);
    }
    spec.accept_loss.extend(once.accept_loss.iter().cloned());
    spec
}
