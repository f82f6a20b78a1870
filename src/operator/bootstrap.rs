//! What makes one `kubectl apply` the whole set-up: the operator brings its own CRD and its first CRDSync.

use std::time::Duration;

use backon::Retryable as _;
use kube::CustomResourceExt as _;

use crate::cluster::{ApiError, Cluster};
use crate::model::api::{self, CRDSync, DEFAULT_SYNC, OPERATOR, Spec};
use crate::model::backoff;
use crate::model::finding::Result;
use crate::model::resource::{Metadata, Resource};

pub async fn install(cluster: &Cluster, default_sync: bool) -> Result<()> {
    cluster.send(&Resource::crds().apply(CRDSync::crd_name(), OPERATOR, &api::definition()).metadata()).await?;
    let syncs = Resource::of::<CRDSync>();
    // A new CRD is served after a moment, or after 5 s where there are several API servers.
    let policy = backoff::policy(Duration::from_millis(10), Duration::from_secs(2))
        .with_total_delay(Some(Duration::from_secs(10)));
    let existing =
        (|| cluster.all::<Metadata>(syncs.list().metadata())).retry(policy).when(ApiError::is_absent).await?;
    if default_sync && existing.is_empty() {
        let sync = serde_json::json!(CRDSync::new(DEFAULT_SYNC, Spec::default()));
        cluster.send(&syncs.create(&sync).with("fieldManager", OPERATOR)).await?;
        tracing::info!(sync = DEFAULT_SYNC, "Created the default CRDSync");
    }
    Ok(())
}
