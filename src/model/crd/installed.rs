//! A CRD as a cluster holds it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde::Deserialize as _;
use serde_json::Value;

use super::{Definition, Dialect, items, managed_fields};
use crate::model::version::{self, Version};

/// Holds `VERSION DIGEST`: the release that we last wrote, and the spec that it had.
pub const APPLIED: &str = "karpenter-crd-operator.dev/applied";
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

impl Installed {
    pub fn new(mut document: Value) -> Result<Self, String> {
        let meta = ObjectMeta::deserialize(&document["metadata"]).map_err(|error| error.to_string())?;
        let mut status = document["status"].take();
        let stored_versions = Vec::deserialize(&status["storedVersions"]).unwrap_or_default();
        let def = Arc::new(Definition::new(document, Dialect::LATEST)?);
        Ok(Self { def, meta, stored_versions, conditions: status["conditions"].take() })
    }

    pub fn resource_version(&self) -> &str {
        self.meta.resource_version.as_deref().unwrap_or_default()
    }

    pub fn managed_fields(&self) -> &[ManagedFieldsEntry] {
        self.meta.managed_fields.as_deref().unwrap_or_default()
    }

    /// Changes whenever the spec does, or the CRD is created anew.
    pub fn incarnation(&self) -> String {
        format!("{}/{}", self.meta.uid.as_deref().unwrap_or_default(), self.meta.generation.unwrap_or_default())
    }

    /// The least time that has passed since `spec.versions` was written, given the server's clock.
    pub fn versions_age(&self, now: Option<SystemTime>) -> Duration {
        let times: Option<Vec<SystemTime>> =
            managed_fields::schema_holders(self).map(|entry| Some(entry.time.as_ref()?.0.into())).collect();
        let age = times.and_then(|times| now?.duration_since(times.into_iter().max()?).ok());
        // Both times are cut to whole seconds.
        age.unwrap_or_default().saturating_sub(Duration::from_secs(1))
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    /// The message of a condition that has the given status.
    pub fn condition(&self, kind: &str, status: &str) -> Option<&str> {
        let condition = items(&self.conditions).iter().find(|c| c["type"] == kind && c["status"] == status)?;
        condition["message"].as_str()
    }

    /// The release that we last wrote, and whether the spec is still as we wrote it.
    pub fn applied(&self) -> Option<(Version, bool)> {
        let (release, digest) = self.def.annotations.get(APPLIED)?.split_once(' ')?;
        Some((version::parse(release)?, digest == self.def.digest))
    }

    pub fn helm_owner(&self) -> Option<HelmOwner> {
        let annotation = |key| self.def.annotations.get(key).cloned();
        Some(HelmOwner { name: annotation(HELM_NAME)?, namespace: annotation(HELM_NAMESPACE)? })
    }

    /// The stored versions that `def` does not serve.
    pub fn stored_but_unserved_by(&self, def: &Definition) -> Vec<&str> {
        self.stored_versions.iter().map(String::as_str).filter(|stored| !def.serves(stored)).collect()
    }

    /// Whether it has the labels and annotations that `def` ships with.
    pub fn has_metadata_of(&self, def: &Definition) -> bool {
        // Ownership is not a release's to set, and is judged apart.
        def.labels.iter().all(|(key, value)| key == MANAGED_BY || self.def.labels.get(key) == Some(value))
            && def.annotations.iter().all(|(key, value)| self.def.annotations.get(key) == Some(value))
    }
}
