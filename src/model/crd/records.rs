//! What we record on a CRD, in annotations. Each is safe to remove: the work that it spares is then done again.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::resource::Revision;
use crate::model::version::Version;

/// `VERSION DIGEST`: the release that we last wrote, and the spec that we gave the CRD.
pub const APPLIED: &str = "karpenter-crd-operator.dev/applied";
/// The chart that the release is a version of. Absent when it is an image's tag, or Karpenter's.
pub const CHART: &str = "karpenter-crd-operator.dev/chart";
/// Present when that spec is a step on the way to the release's.
pub const UNFINISHED: &str = "karpenter-crd-operator.dev/unfinished";
/// A [`MigrationProof`].
pub const MIGRATED: &str = "karpenter-crd-operator.dev/migrated";
/// An [`UndoneWrite`].
pub const UNDONE: &str = "karpenter-crd-operator.dev/undone";

pub const ALL: [&str; 5] = [APPLIED, CHART, UNFINISHED, MIGRATED, UNDONE];

/// How long an API server is feared to lag behind a CRD write. Its watch of CRDs starts anew within this time.
pub const LONGEST_LAG: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub release: Version,
    pub chart: Option<String>,
    pub digest: String,
}

/// Our own evidence of the version in which a CRD's objects are stored.
///
/// `status.storedVersions` is only a claim: people trim it by hand, and a CRD that is created anew forgets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MigrationProof {
    /// The CRD's. A backup tool restores annotations on a CRD with another one.
    pub uid: String,
    pub storage: String,
    /// An object that was last written at or before this revision is stored as `storage`, unless it is in `refused`.
    pub through: Revision,
    /// The objects whose rewrite was refused, as `NAME` or `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
    /// The CRD's generation, and when that was first proved, by the API server's clock.
    pub generation: i64,
    pub since: Timestamp,
    /// The objects were looked at again [`LONGEST_LAG`] after `since`, so later writes need no look either.
    pub settled: bool,
}

impl MigrationProof {
    pub fn may_settle_at(&self, now: Timestamp) -> bool {
        now.duration_since(self.since).as_secs() >= LONGEST_LAG.as_secs().cast_signed()
    }
}

/// A write that broke a list and was taken back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoneWrite {
    /// A digest of the write and of what it depended on. It is tried again when that changes.
    pub attempt: String,
    pub cause: String,
}
