//! What makes one `kubectl apply` the whole set-up: the operator brings its own CRD and its first CRDSync.

use std::time::Duration;

use kube::CustomResourceExt as _;

use crate::cluster::{Cluster, Resource};
use crate::model::api::{self, CRDSync, OPERATOR, Spec};
use crate::model::finding::Result;
use crate::observe::Metadata;
use crate::profile::DEFAULT_SYNC;

pub async fn install(cluster: &Cluster, default_sync: bool) -> Result<()> {
    cluster.send(&Resource::crds().apply(CRDSync::crd_name(), OPERATOR, &api::definition()).metadata()).await?;
    let syncs = Resource::of::<CRDSync>();
    // A new CRD is served after a moment, or after 5 s where there are several API servers.
    let mut pauses = (0..9).map(|doublings| Duration::from_millis(20 << doublings));
    let existing = loop {
        match (cluster.all::<Metadata>(syncs.list().metadata()).await, pauses.next()) {
            (Err(error), Some(pause)) if error.code() == 404 => tokio::time::sleep(pause).await,
            (existing, _) => break existing?,
        }
    };
    if default_sync && existing.is_empty() {
        let sync = serde_json::json!(CRDSync::new(DEFAULT_SYNC, Spec::default()));
        cluster.send(&syncs.create(&sync).with("fieldManager", OPERATOR)).await?;
        tracing::info!(sync = DEFAULT_SYNC, "Created the default CRDSync");
    }
    Ok(())
}
