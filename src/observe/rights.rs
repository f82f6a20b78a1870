//! Asks RBAC what someone may do. A review stores nothing.

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster};
use crate::model::resource::Resource;
use crate::model::rights::{Right, Subject};
use crate::plan::rights::Rights;

pub async fn has(cluster: &Cluster, subject: &Subject, right: &Right) -> Result<bool, ApiError> {
    let Right { verb, group, resource, namespace } = right;
    let mut spec =
        json!({"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace}});
    let reviews = match subject {
        Subject::Ourselves => Resource::of::<SelfSubjectAccessReview>(),
        Subject::ServiceAccount { namespace, name } => {
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}")
            ]);
            Resource::of::<SubjectAccessReview>()
        }
    };
    let answer: Value = cluster.read(&reviews.create(&json!({"spec": spec}))).await?;
    Ok(answer["status"]["allowed"] == true)
}

/// Those of the needed rights that the subject lacks.
pub async fn missing(
    cluster: &Cluster,
    subject: &Subject,
    needed: Rights,
    verbs: &[&'static str],
) -> Result<Rights, ApiError> {
    let has_all = async |right: &dyn Fn(&'static str) -> Right| {
        let answers = join_all(verbs.iter().map(async |verb| has(cluster, subject, &right(verb)).await)).await;
        Ok::<_, ApiError>(answers.into_iter().collect::<Result<Vec<_>, _>>()?.iter().all(|allowed| *allowed))
    };
    // Most roles cover a whole group, which spares a question about each CRD.
    let lacking = try_join_all(needed.groups.iter().map(async |(group, crds)| {
        if has_all(&|verb| Right::new(verb, group, "*")).await? {
            return Ok::<_, ApiError>(None);
        }
        let mut has_each = !crds.is_empty();
        for crd in crds {
            has_each = has_each && has_all(&|verb| Right::on_objects(verb, crd)).await?;
        }
        Ok((!has_each).then(|| (group.clone(), crds.clone())))
    }));
    let mut missing = Rights { groups: lacking.await?.into_iter().flatten().collect(), helm_namespace: None };
    if let Some(right) = needed.on_secrets()
        && !has(cluster, subject, &right).await?
    {
        missing.helm_namespace = needed.helm_namespace;
    }
    Ok(missing)
}
