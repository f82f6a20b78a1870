//! Reads the cluster's CRDSyncs, for a command that runs beside the operator.

use kube::CustomResourceExt as _;

use crate::cluster::{Cluster, Failure};
use crate::model::api::{CRDSync, StoredSync};
use crate::model::finding::Result;
use crate::model::resource::{Metadata, Resource};

pub async fn list(cluster: &Cluster) -> Result<Vec<StoredSync>> {
    let error = match cluster.all(Resource::of::<CRDSync>().list()).await {
        Err(error) if !error.is_absent() => error,
        listed => return Ok(listed.unwrap_or_default()),
    };
    // RBAC refuses a resource before the server looks whether it exists.
    let definition = Resource::crds().get(CRDSync::crd_name()).metadata();
    if error.failure == Failure::Forbidden && cluster.find::<Metadata>(&definition).await?.is_none() {
        return Ok(Vec::new());
    }
    Err(error.into())
}
