//! Has the API server try every write of a set before the first is made.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::write_crds::refused;
use crate::cluster::Cluster;
use crate::model::crd::{Definition, Dialect};
use crate::model::finding::Finding;
use crate::model::resource::Resource;
use crate::plan::Write;

#[derive(Default)]
pub struct DryRuns {
    pub refusals: Vec<Finding>,
    /// By the digest of what was sent, the form that the server would store, where that is another.
    pub stored_forms: BTreeMap<String, Arc<Definition>>,
}

pub async fn dry_run(cluster: &Cluster, writes: &[&Write]) -> DryRuns {
    let answers = futures::future::join_all(writes.iter().map(|write| one(cluster, write))).await;
    let mut result = DryRuns::default();
    for (write, answer) in writes.iter().zip(answers) {
        match answer {
            Ok(stored) => result.stored_forms.extend(stored.map(|stored| (write.def.digest.clone(), Arc::new(stored)))),
            Err(refusal) => result.refusals.push(refusal),
        }
    }
    result
}

async fn one(cluster: &Cluster, write: &Write) -> Result<Option<Definition>, Finding> {
    let _share = cluster.schema_budget.take(write.def.size).await;
    // An update, since an apply gives the same CRD only after the takeover, which a dry run does not make.
    // One empty entry spares the server working out who has set which field.
    let call = match write.live {
        Some(_) => Resource::crds().update(&write.def.name, &write.outcome(Some(vec![Default::default()]))),
        None => Resource::crds().create(&write.outcome(None)),
    };
    let answer = cluster.read(&call.dry_run()).await.map_err(|error| refused(write, error))?;
    let Some(mut stored) =
        Definition::new(answer, Dialect::LATEST).ok().filter(|stored| stored.digest != write.def.digest)
    else {
        return Ok(None);
    };
    stored.conversion = write.def.conversion.clone();
    stored.labels = write.def.labels.clone();
    stored.annotations = write.def.annotations.clone();
    Ok(Some(stored))
}
