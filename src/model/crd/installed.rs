//! A CRD as a cluster holds it.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize as _;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::records::{self, Applied, MigrationProof, UndoneWrite};
use super::{Definition, Dialect, items, managed_fields};
use crate::model::version::{self, Version};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const HELM_NAME: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";

#[derive(Clone, Debug)]
pub struct Installed {
    pub def: Arc<Definition>,
    pub meta: ObjectMeta,
    pub stored_versions: Vec<String>,
    conditions: Value,
}

/// The Helm release that a CRD belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HelmOwner {
    pub name: String,
    pub namespace: String,
}

/// Changes whenever a CRD's spec does, or the CRD is created anew.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecRevision {
    pub uid: String,
    pub generation: i64,
}

impl SpecRevision {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self { uid: meta.uid.clone().unwrap_or_default(), generation: meta.generation.unwrap_or_default() }
    }
}

impl Installed {
    pub fn new(mut document: Value) -> Result<Self, String> {
        let meta = ObjectMeta::deserialize(&document["metadata"]).map_err(|error| error.to_string())?;
        let mut status = document["status"].take();
        let stored_versions = Vec::deserialize(&status["storedVersions"]).unwrap_or_default();
        let def = Arc::new(Definition::new(document, Dialect::LATEST)?);
        Ok(Self { def, meta, stored_versions, conditions: status["conditions"].take() })
    }

    /// A release's CRD, as if it had just been created.
    pub fn assumed(def: Definition) -> Self {
        let stored_versions = vec![def.storage().to_owned()];
        Self { def: Arc::new(def), meta: ObjectMeta::default(), stored_versions, conditions: Value::Null }
    }

    pub fn resource_version(&self) -> &str {
        self.meta.resource_version.as_deref().unwrap_or_default()
    }

    pub fn managed_fields(&self) -> &[ManagedFieldsEntry] {
        self.meta.managed_fields.as_deref().unwrap_or_default()
    }

    pub fn spec_revision(&self) -> SpecRevision {
        SpecRevision::of(&self.meta)
    }

    /// The least time that has passed since `spec.versions` was written, given the API server's clock.
    pub fn versions_age(&self, now: Timestamp) -> Duration {
        // An apply that changed nothing leaves an entry without a time.
        let times = managed_fields::schema_holders(self).filter_map(|entry| entry.time.as_ref());
        let written = times.chain(&self.meta.creation_timestamp).map(|time| time.0).max().unwrap_or(now);
        // The time of the write is cut to a whole second.
        Duration::try_from(now.duration_since(written)).unwrap_or_default().saturating_sub(Duration::from_secs(1))
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    /// The message of a condition that has the given status.
    pub fn condition(&self, kind: &str, status: &str) -> Option<&str> {
        let condition = items(&self.conditions).iter().find(|c| c["type"] == kind && c["status"] == status)?;
        Some(condition["message"].as_str().unwrap_or_default())
    }

    pub fn helm_owner(&self) -> Option<HelmOwner> {
        let annotation = |key| self.def.annotations.get(key).cloned();
        Some(HelmOwner { name: annotation(HELM_NAME)?, namespace: annotation(HELM_NAMESPACE)? })
    }

    pub fn lists_as_stored(&self, version: &str) -> bool {
        self.stored_versions.iter().any(|stored| stored == version)
    }

    /// Whether `status.storedVersions` names the storage version alone.
    pub fn is_trimmed(&self) -> bool {
        self.stored_versions == [self.def.storage()]
    }

    /// What we last wrote, whatever has happened to the spec since.
    pub fn last_applied(&self) -> Option<Applied> {
        let (release, digest) = self.def.annotations.get(records::APPLIED)?.split_once(' ')?;
        let chart = self.def.annotations.get(records::CHART).cloned();
        Some(Applied { release: version::parse(release)?, chart, digest: digest.to_owned() })
    }

    /// The release for which we wrote the spec, if it is still as we wrote it.
    pub fn written_for(&self) -> Option<Version> {
        self.last_applied().filter(|applied| applied.digest == self.def.digest).map(|applied| applied.release)
    }

    /// Whether the spec is one that we wrote as a step on the way to a release's.
    pub fn is_unfinished(&self) -> bool {
        self.written_for().is_some() && self.def.annotations.contains_key(records::UNFINISHED)
    }

    /// The proof on the CRD, if it is about this CRD and its storage version.
    pub fn proof(&self) -> Option<MigrationProof> {
        let proof: MigrationProof = self.record(records::MIGRATED)?;
        (proof.uid == self.spec_revision().uid && proof.storage == self.def.storage()).then_some(proof)
    }

    /// The proof, if it leaves no object out and the spec has not been written since.
    pub fn whole_proof(&self) -> Option<MigrationProof> {
        self.proof().filter(|proof| proof.refused.is_empty() && proof.generation == self.spec_revision().generation)
    }

    pub fn undone_write(&self) -> Option<UndoneWrite> {
        self.record(records::UNDONE)
    }

    fn record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.def.annotations.get(key)?).ok()
    }
}
