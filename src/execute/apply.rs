//! Dry-runs and writes CRDs.

use std::cell::RefCell;
use std::collections::VecDeque;

use serde_json::json;

use crate::cluster::{ApiError, Cluster, Resource};
use crate::model::crd::{Definition, Dialect, sha256, titled};
use crate::model::finding::{Finding, Reason, Result};
use crate::observe::Metadata;
use crate::plan::Write;

/// Enough for the next few releases.
const REMEMBERED: usize = 128;

/// The dry runs that have passed. One made ahead of time holds while the installed CRD's spec stays the same.
#[derive(Default)]
pub struct Rehearsals(RefCell<VecDeque<String>>);

impl Rehearsals {
    /// Gives the form that the server would store, if that is not the form it was given.
    pub async fn rehearse(&self, cluster: &Cluster, write: &Write) -> Result<Option<Definition>> {
        let key =
            sha256(format!("{:?} {}", write.live.as_ref().map(|live| live.incarnation()), write.goal()).as_bytes());
        if self.0.borrow().contains(&key) {
            return Ok(None);
        }
        // An update, since an apply gives the same CRD only after the takeover, which a dry run does not make.
        let call = match write.live {
            Some(_) => Resource::crds().update(&write.def.name, &write.outcome()),
            None => Resource::crds().create(&write.outcome()),
        };
        let answer = cluster.read(&call.with("dryRun", "All")).await.map_err(|error| refused(write, error))?;
        if let Some(mut stored) =
            Definition::new(answer, Dialect::LATEST).ok().filter(|stored| stored.digest != write.def.digest)
        {
            let Definition { conversion, labels, annotations, .. } = (*write.def).clone();
            (stored.conversion, stored.labels, stored.annotations) = (conversion, labels, annotations);
            return Ok(Some(stored));
        }
        let mut passed = self.0.borrow_mut();
        passed.push_front(key);
        passed.truncate(REMEMBERED);
        Ok(None)
    }
}

/// Writes a CRD, on condition that it is still the one that was planned on.
pub async fn write(cluster: &Cluster, write: &Write) -> Result<()> {
    let (crds, name) = (Resource::crds(), &write.def.name);
    // An apply creates a missing CRD whatever version it names, and no existing CRD has the version 1.
    let mut version = write.live.as_ref().map_or("1", |live| live.resource_version()).to_owned();
    if let Some(entries) = write.takeover() {
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        let answer: Metadata =
            cluster.read(&crds.merge(name, &patch).metadata()).await.map_err(|error| refused(write, error))?;
        version = answer.metadata.resource_version.unwrap_or(version);
    }
    let apply = crds.apply(name, write.manager(), &write.applied(&version)).metadata();
    cluster.send(&apply).await.map(drop).map_err(|error| refused(write, error))
}

fn refused(write: &Write, error: ApiError) -> Finding {
    let title = titled(&write.def.name);
    if matches!(error.code(), 404 | 409) {
        return Finding::about(
            Reason::ClusterChanged,
            &title,
            "changed between plan and write",
            "Nothing was overwritten; try again",
        );
    }
    if error.is_rejection() {
        let remedy =
            "Check that the release suits this version of Kubernetes, and that no admission policy forbids the change";
        return Finding::about(
            Reason::CRDRejected,
            &title,
            format!("was refused by the API server: {}", error.message()),
            remedy,
        );
    }
    error.into()
}
