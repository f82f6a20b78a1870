//! Lists the workloads that could be the controller, and asks what their ServiceAccounts may do.

use futures::future::try_join_all;
use futures::{StreamExt as _, TryStreamExt as _, stream};

use super::rights;
use crate::cluster::{ApiError, Cluster, Failure};
use crate::model::api::WorkloadKind;
use crate::model::resource::Metadata;
use crate::model::rights::{Right, Subject};
use crate::model::workload::{Matching, Selector, TemplateRevision, Workload, WorkloadObject};
use crate::plan::deployment::{self, Trust};

const REVIEWS_AT_ONCE: usize = 8;

pub async fn list(cluster: &Cluster, selector: &Selector) -> Result<Vec<WorkloadObject>, ApiError> {
    let of_kind = async |kind: &WorkloadKind| {
        let list = kind.resource().list().within(selector.namespace.as_deref());
        let list = match &selector.matching {
            Matching::Labels(labels) => list.with("labelSelector", labels),
            Matching::Fields(fields) => list.with("fieldSelector", fields),
        };
        let mut objects: Vec<WorkloadObject> = cluster.all(list).await?;
        objects.iter_mut().for_each(|object| object.kind = *kind);
        Ok::<_, ApiError>(objects)
    };
    Ok(try_join_all(selector.kinds.iter().map(of_kind)).await?.concat())
}

pub async fn with_trust(
    cluster: &Cluster,
    selector: &Selector,
    objects: Vec<WorkloadObject>,
    telling_rights: &[Right],
) -> Result<Vec<(WorkloadObject, Trust)>, ApiError> {
    let with_trust = async |object: WorkloadObject| {
        if deployment::is_vouched_for_by_place(selector, &object) {
            return Ok((object, Trust::Vouched));
        }
        let trust = by_rights(cluster, &account_of(&object), telling_rights).await?;
        Ok((object, trust))
    };
    stream::iter(objects).map(with_trust).buffered(REVIEWS_AT_ONCE).try_collect().await
}

pub fn account_of(object: &WorkloadObject) -> Subject {
    Subject::ServiceAccount { namespace: object.namespace().to_owned(), name: object.service_account().to_owned() }
}

async fn by_rights(cluster: &Cluster, account: &Subject, telling_rights: &[Right]) -> Result<Trust, ApiError> {
    for right in telling_rights {
        match rights::has(cluster, account, right).await {
            Ok(true) => return Ok(Trust::Vouched),
            Ok(false) => {}
            Err(error) if error.failure == Failure::Forbidden => return Ok(Trust::Unknown),
            Err(error) => return Err(error),
        }
    }
    Ok(Trust::NotVouched)
}

/// Whether the workload is still the one that was read.
pub async fn is_unchanged(cluster: &Cluster, workload: &Workload) -> Result<bool, ApiError> {
    let call = workload.kind.resource().get(&workload.name).within(Some(&workload.namespace)).metadata();
    let now: Option<Metadata> = cluster.find(&call).await?;
    Ok(now.is_some_and(|now| TemplateRevision::of(&now.metadata) == workload.revision))
}
