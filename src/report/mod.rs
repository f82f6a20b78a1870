//! Turns an outcome into what people and programs read: a plan, a status, Events and metrics.

pub mod events;
pub mod metrics;
pub mod status;
pub mod summary;
pub mod text;

use crate::execute::Progress;
use crate::model::finding::counted;

/// The Event reason and the sentence for a step that is worth telling.
pub fn told(progress: &Progress) -> Option<(&'static str, String)> {
    match progress {
        Progress::Behind | Progress::Migrating { .. } => None,
        Progress::Applied(writes) => {
            let verb = |write: &crate::plan::Write| match (&write.live, write.changes_spec()) {
                (None, _) => "created",
                (_, true) => "updated",
                (_, false) => "adopted",
            };
            let crds: Vec<_> = writes.iter().map(|write| format!("{} {}", verb(write), write.def.name)).collect();
            let release = writes.iter().find_map(|write| write.release.as_ref());
            let what = release.map_or("Kept the newer CRDs".into(), |release| format!("Applied release {release}"));
            Some(("CRDsApplied", format!("{what}: {}.", crds.join(", "))))
        }
        Progress::Migrated { crd, storage, objects } => Some((
            "ObjectsMigrated",
            format!("Migrated {} of {crd}; only {storage} is stored now.", counted(*objects, "object")),
        )),
        Progress::Mended { crd, objects } => {
            Some(("OwnersMended", format!("Mended managedFields on {} of {crd}.", counted(*objects, "object"))))
        }
    }
}
