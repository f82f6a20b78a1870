//! Lists the Deployments that could be the controller, and asks what their ServiceAccounts may do.

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::ResourceExt as _;
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Failure};
use crate::model::resource::{Metadata, Resource};
use crate::model::workload::{self, Matching, Selector, TemplateRevision, Workload};
use crate::plan::deployment::Trust;

const REVIEWS_AT_ONCE: usize = 8;

/// `is_vouched_for` spares the question for those that count anyway.
pub async fn candidates(
    cluster: &Cluster,
    selector: &Selector,
    is_vouched_for: impl Fn(&Deployment) -> bool,
) -> Result<Vec<(Deployment, Trust)>, ApiError> {
    let list = Resource::of::<Deployment>().list().within(selector.namespace.as_deref());
    let list = match &selector.matching {
        Matching::Labels(labels) => list.with("labelSelector", labels),
        Matching::Fields(fields) => list.with("fieldSelector", fields),
    };
    let with_trust = async |deployment: Deployment| {
        let trust =
            if is_vouched_for(&deployment) { Trust::Vouched } else { may_delete_nodes(cluster, &deployment).await? };
        Ok((deployment, trust))
    };
    stream::iter(cluster.all(list).await?).map(with_trust).buffered(REVIEWS_AT_ONCE).try_collect().await
}

async fn may_delete_nodes(cluster: &Cluster, deployment: &Deployment) -> Result<Trust, ApiError> {
    let namespace = deployment.namespace().unwrap_or_default();
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{namespace}:{}", workload::service_account(deployment)),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        "resourceAttributes": {"verb": "delete", "resource": "nodes"},
    }});
    match cluster.read::<Value>(&Resource::of::<SubjectAccessReview>().create(&review)).await {
        Ok(answer) if answer["status"]["allowed"] == true => Ok(Trust::Vouched),
        Ok(_) => Ok(Trust::NotVouched),
        Err(error) if error.failure == Failure::Forbidden => Ok(Trust::Unknown),
        Err(error) => Err(error),
    }
}

/// Whether the Deployment is still the one that was read.
pub async fn is_unchanged(cluster: &Cluster, workload: &Workload) -> Result<bool, ApiError> {
    let call = Resource::of::<Deployment>().get(&workload.name).within(Some(&workload.namespace)).metadata();
    let now: Option<Metadata> = cluster.find(&call).await?;
    Ok(now.is_some_and(|now| TemplateRevision::of(&now.metadata) == workload.revision))
}
