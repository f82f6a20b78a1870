//! Fixes `managedFields` entries that name an API version which the CRD no longer has, and keeps their owners.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Executor;
use super::rewrite::Rewriter;
use super::sweep::{Refusals, sweep};
use crate::model::crd::{Installed, managed_fields};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::progress::Progress;
use crate::plan::read_failure;

/// Gives a warning for each object that could not be fixed.
pub async fn fix(executor: Executor<'_>, live: &Installed) -> Result<Vec<Finding>> {
    let Some(objects) = live.def.objects() else { return Ok(Vec::new()) };
    let (known, mut refusals) = (live.def.api_versions(), Refusals::default());
    let rewriter = Rewriter::new(executor, live, &objects).await?;
    let is_stale = |object: &ObjectMeta| {
        managed_fields::fixed(object.managed_fields.as_deref().unwrap_or_default(), &known, "").is_some()
    };
    let visit = async |object: &ObjectMeta| rewriter.fix_managed_fields(object, &known).await.map(drop);
    let swept = sweep(executor, &objects, &mut refusals, is_stale, visit, |_| {}).await;
    let swept = swept.map_err(|failure| read_failure::not_listable(executor.snapshot, &objects, &failure))?;
    if swept.done > 0 {
        (executor.listener)(Progress::ManagedFieldsFixed { crd: live.def.name.clone(), objects: swept.done });
    }
    Ok(refusals.findings(|object, cause| {
        let predicate = format!(
            "has managedFields of a dropped API version, which break server-side apply, and could not be fixed: {cause}"
        );
        Finding::about(
            Reason::ObjectInvalid,
            &rewriter.title(object),
            predicate,
            "Correct the object with kubectl edit; it is then fixed",
        )
    }))
}
