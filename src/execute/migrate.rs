//! Moves every object of a CRD to its storage version, records the proof, and then trims `status.storedVersions`.
//!
//! Only a successful rewrite proves anything: a list can be answered from a cache, and never shows the stored version.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::rewrite::Rewriter;
use super::sweep::{self, Refusals, Swept, sweep};
use super::{Executor, changed, servers};
use crate::cluster::Cluster;
use crate::model::crd::installed::SpecRevision;
use crate::model::crd::records::{MIGRATED, MigrationProof};
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::progress::Progress;
use crate::model::resource::{Metadata, ReadFailure, Resource, Revision, revision};
use crate::plan::karpenter::deletion_costs;
use crate::plan::migration::{Migration, Purpose};
use crate::plan::read_failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Migrated {
    /// The CRD itself was not written.
    Silently,
    AndRecorded,
}

/// Fails with the objects that could not be rewritten. While there is one, nothing is trimmed.
pub async fn migrate(executor: Executor<'_>, migration: &Migration) -> Result<Migrated, Vec<Finding>> {
    let (live, name) = (&migration.live, &migration.live.def.name);
    let in_the_way = |failure: ReadFailure| {
        let crd = executor.plan.crds.iter().find(|crd| crd.wanted.name == *name);
        vec![read_failure::in_the_way(executor.snapshot, crd, &migration.objects, &failure)]
    };
    let (started, earlier) = (executor.cluster.now(), live.proof());
    let rewriter = Rewriter::new(executor, live, &migration.objects).await.map_err(|finding| vec![finding])?;
    let refused = |object: &ObjectMeta, cause: &str| {
        let predicate = format!("could not be rewritten as {}: {cause}", live.def.storage());
        Finding::about(
            Reason::ObjectRejected,
            &rewriter.title(object),
            predicate,
            format!("Correct it, or delete it{}; the migration then goes on", deletion_costs(executor.snapshot, name)),
        )
    };

    // While those that were refused last time still are, the others need not be touched again.
    let refused_before = earlier.as_ref().map(|proof| proof.refused.as_slice()).unwrap_or_default();
    let mut refusals = retry(executor, &rewriter, refused_before).await.map_err(in_the_way)?;
    if !refused_before.is_empty() && refusals.count == refused_before.len() {
        return Err(refusals.findings(refused));
    }

    let proved = earlier.as_ref().map_or(0, |proof| proof.through);
    let swept = rewrite_since(executor, migration, &rewriter, proved, &mut refusals).await.map_err(in_the_way)?;
    let has_nothing_to_tell = refusals.count == 0 && (swept.listed == 0 || earlier.is_some());
    if migration.purpose == Purpose::WithWrite && has_nothing_to_tell {
        return Ok(Migrated::Silently);
    }

    let through = if refusals.are_all_kept() && swept.revision != Revision::MAX { swept.revision } else { proved };
    let proof = (swept.listed > 0 || earlier.is_some()).then(|| proof(live, through, &refusals, started));
    record(executor.cluster, live, proof, refusals.count == 0).await.map_err(|finding| vec![finding])?;
    if refusals.count > 0 {
        return Err(refusals.findings(refused));
    }
    if !live.is_trimmed() || earlier.is_none() {
        let storage = live.def.storage().to_owned();
        (executor.listener)(Progress::Migrated { crd: name.clone(), storage, objects: swept.listed });
    }
    Ok(Migrated::AndRecorded)
}

async fn retry(executor: Executor<'_>, rewriter: &Rewriter<'_>, keys: &[String]) -> Result<Refusals, ReadFailure> {
    let mut refusals = Refusals::default();
    for object in keys.iter().map(|key| sweep::object_of(key)) {
        let _writing = executor.writing.read().await;
        let visit = async { rewriter.rewrite(&rewriter.current(&object).await?).await }.await;
        refusals.note(object, visit)?;
    }
    Ok(refusals)
}

/// Rewrites each object that was written after `proved`, and then each that others wrote meanwhile.
async fn rewrite_since(
    executor: Executor<'_>,
    migration: &Migration,
    rewriter: &Rewriter<'_>,
    proved: Revision,
    refusals: &mut Refusals,
) -> Result<Swept, ReadFailure> {
    let (live, total) = (&migration.live, executor.cluster.count(&migration.listed).await?);
    // What only confirms a proof is no news.
    let progress = |done| {
        if !live.is_trimmed() || proved == 0 {
            (executor.listener)(Progress::Migrating { crd: live.def.name.clone(), done, total: total.max(done) });
        }
    };
    if total > 0 {
        progress(0);
        let settle = if live.is_trimmed() { Duration::ZERO } else { executor.settle };
        let remaining = settle.saturating_sub(live.versions_age(executor.cluster.now()));
        tokio::time::sleep(remaining.max(servers::SWITCHING)).await;
    }

    let is_due = |object: &ObjectMeta, since: Revision, refused: &[String]| {
        revision(object.resource_version.as_deref()) > since
            && !rewriter.has_written(object)
            && !refused.contains(&sweep::key(object))
    };
    let rewrite = async |object: &ObjectMeta| rewriter.rewrite(object).await;
    let refused = refusals.keys();
    let first =
        sweep(executor, &migration.listed, refusals, |object| is_due(object, proved, &refused), rewrite, progress)
            .await?;
    if first.done == 0 {
        // A webhook that has converted no object at all may only be starting.
        let is_first_try = live.proof().is_none();
        return match refusals.unconverted.clone().filter(|_| is_first_try) {
            Some(cause) => Err(ReadFailure::Conversion { cause }),
            None => Ok(first),
        };
    }
    // An object that cannot be converted fails every list of the storage version, so the next try looks instead.
    if refusals.unconverted.is_some() {
        return Ok(first);
    }
    let refused = refusals.keys();
    sweep(executor, &migration.objects, refusals, |object| is_due(object, first.revision, &refused), rewrite, |_| {})
        .await
}

fn proof(live: &Installed, through: Revision, refusals: &Refusals, started: Timestamp) -> MigrationProof {
    let SpecRevision { uid, generation } = live.spec_revision();
    let earlier = live.proof().filter(|earlier| earlier.generation == generation);
    MigrationProof {
        uid,
        storage: live.def.storage().to_owned(),
        through,
        refused: refusals.keys(),
        generation,
        since: earlier.as_ref().map_or(started, |earlier| earlier.since),
        settled: earlier.is_some_and(|earlier| earlier.may_settle_at(started)),
    }
}

/// Both hold only if the CRD's spec has stayed the same throughout.
async fn record(
    cluster: &Cluster,
    live: &Installed,
    proof: Option<MigrationProof>,
    is_complete: bool,
) -> Result<(), Finding> {
    let (crds, name) = (Resource::crds(), &live.def.name);
    let unchanged = async |call: crate::cluster::Call| {
        let now = cluster.read::<Metadata>(&call.metadata()).await?.metadata;
        if SpecRevision::of(&now) == live.spec_revision() {
            Ok(now)
        } else {
            Err(changed(&titled(name), "during its migration"))
        }
    };
    let mut current = unchanged(crds.get(name)).await?;
    if let Some(proof) = proof {
        let annotations = json!({MIGRATED: json!(proof).to_string()});
        current =
            unchanged(crds.merge(name, &json!({"metadata": {"uid": current.uid, "annotations": annotations}}))).await?;
    }
    if is_complete && !live.is_trimmed() {
        let status = json!({"storedVersions": [live.def.storage()]});
        let trim = json!({"metadata": {"resourceVersion": current.resource_version}, "status": status});
        cluster.send(&crds.merge(name, &trim).status().metadata()).await?;
    }
    Ok(())
}
