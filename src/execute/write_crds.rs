//! Writes a set of CRDs, and takes the writes back if they did harm.

use std::rc::Rc;

use futures::future::join_all;
use serde_json::json;

use super::late_changes::LateChanges;
use super::undo::{self, Harm};
use super::{Executed, Executor, changed};
use crate::cluster::{ApiError, Cluster, Failure};
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::progress::{Applied, Progress};
use crate::model::resource::{Metadata, Resource};
use crate::observe::{deployments, installed, read_crd};
use crate::plan::{Step, Write};

pub async fn write(executor: Executor<'_>, step: &Step<'_>) -> Executed {
    let cluster = executor.cluster;
    let working = join_all(step.writes.iter().map(|write| undo::working_lists(cluster, write))).await;
    let late_changes = match last_look(executor, step).await {
        Ok(late_changes) => late_changes,
        Err(problem) => return Executed::stopped_by(problem),
    };

    let _writing = executor.writing.read().await;
    let answers = join_all(step.writes.iter().map(|write| apply(cluster, write))).await;
    let (mut executed, mut to_verify) = (Executed::default(), Vec::new());
    for ((write, answer), working) in step.writes.iter().zip(answers).zip(working) {
        match answer {
            Ok(stored) => {
                let revision = stored.spec_revision();
                // A new CRD has yet to be established, and a controller may inject its CA at once.
                executed.stored.extend(
                    Some(stored).filter(|crd| write.live.is_some() && !crd.def.has_webhook() && working.is_empty()),
                );
                executed.written.push((*write).clone());
                to_verify.push(undo::broken_list(executor, write, revision, working));
            }
            Err(problem) => executed.problems.push(problem),
        }
    }

    let (late_loss, broken_lists) =
        tokio::join!(late_changes.after_write(cluster, &executed.written), join_all(to_verify));
    if let Some(harm) = late_loss.map(Harm::only_now).or(broken_lists.into_iter().flatten().next()) {
        return Executed { problems: undo::undo(cluster, &executed.written, harm).await, ..Executed::default() };
    }
    if !executed.written.is_empty() {
        (executor.listener)(progress(&executed.written));
    }
    executed
}

/// Fails if the Deployment has changed since the plan was made, or an object has gained a value that would be lost.
async fn last_look<'a>(executor: Executor<'_>, step: &Step<'a>) -> Result<LateChanges<'a>> {
    let late_changes = LateChanges::before_write(executor.cluster, &step.guarded).await?;
    if let Some(workload) = executor.snapshot.workload()
        && !deployments::is_unchanged(executor.cluster, workload).await?
    {
        return Err(changed(&workload.title(), "between plan and write"));
    }
    Ok(late_changes)
}

/// Writes a CRD, on condition that it is still the one that was planned on.
pub(super) async fn apply(cluster: &Cluster, write: &Write) -> Result<Rc<Installed>> {
    let _share = cluster.schema_budget.take(write.def.size).await;
    let (crds, name) = (Resource::crds(), &write.def.name);
    let call = if write.may_be_an_update() {
        crds.update(name, &write.outcome(write.takeover())).with("fieldManager", write.manager())
    } else {
        // An apply creates a missing CRD whatever version it names, and no existing CRD has the version 1.
        let mut version = write.live.as_ref().map_or("1", |live| live.resource_version()).to_owned();
        if let Some(entries) = write.takeover() {
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
            let taken = cluster.read::<Metadata>(&crds.merge(name, &patch).metadata()).await;
            version = taken.map_err(|error| refused(write, error))?.metadata.resource_version.unwrap_or(version);
        }
        crds.apply(name, write.manager(), &write.applied(&version))
    };
    match cluster.read(&call).await {
        Ok(written) => installed(written),
        Err(error) => landed(cluster, write).await.ok_or_else(|| refused(write, error)),
    }
}

/// A write whose answer was lost fails its next try as a conflict, but needs checking like any other.
async fn landed(cluster: &Cluster, write: &Write) -> Option<Rc<Installed>> {
    let current = read_crd(cluster, &write.def.name).await.ok()??;
    let is_ours = write.changes_schema() && current.def.digest == write.def.digest && current.written_for().is_some();
    is_ours.then_some(current)
}

pub(super) fn refused(write: &Write, error: ApiError) -> Finding {
    let title = titled(&write.def.name);
    match error.failure {
        Failure::NotFound | Failure::Conflict => changed(&title, "between plan and write"),
        Failure::Rejected => {
            let remedy = "Check that the release suits this version of Kubernetes, and that no admission policy forbids the change";
            Finding::about(
                Reason::CRDRejected,
                &title,
                format!("was refused by the API server: {}", error.message),
                remedy,
            )
        }
        _ => error.into(),
    }
}

fn progress(written: &[Write]) -> Progress {
    let applied = |write: &Write| match &write.live {
        None => Applied::Created,
        Some(_) if write.changes_spec() => Applied::Updated,
        Some(_) => Applied::Adopted,
    };
    Progress::Applied {
        release: written.iter().find_map(Write::release).cloned(),
        crds: written.iter().map(|write| (applied(write), write.def.name.clone())).collect(),
    }
}
