//! Turns a finished pass into what people and programs read: a plan, a status, Events and metrics. No I/O.

pub mod audit;
pub mod audit_text;
mod changes;
mod inspection;
pub mod markdown;
pub mod metrics;
mod outcome;
pub mod status;
pub mod summary;
pub mod text;
mod verdict;

pub use self::inspection::Inspection;
pub use self::outcome::{Outcome, SourceState, source_failing};
use crate::model::finding::counted;
use crate::model::progress::{Applied, Progress};

/// The Event reason and the sentence for a step that is worth telling.
pub fn event_for(progress: &Progress) -> Option<(&'static str, String)> {
    match progress {
        Progress::Behind | Progress::Migrating { .. } => None,
        Progress::Applied { release, crds } => {
            let told = |(applied, name): &(Applied, String)| match applied {
                Applied::Created => format!("created {name}"),
                Applied::Updated => format!("updated {name}"),
                Applied::Adopted => format!("adopted {name}"),
            };
            let what =
                release.as_ref().map_or("Kept the newer CRDs".into(), |release| format!("Applied release {release}"));
            Some(("CRDsApplied", format!("{what}: {}.", crds.iter().map(told).collect::<Vec<_>>().join(", "))))
        }
        Progress::Migrated { crd, storage, objects } => Some((
            "ObjectsMigrated",
            format!("Migrated {} of {crd}; only {storage} is stored now.", counted(*objects, "object")),
        )),
        Progress::LossAccepted(notice) => Some((notice.reason.as_str(), notice.to_string())),
        Progress::ManagedFieldsFixed { crd, objects } => {
            Some(("OwnersMended", format!("Fixed managedFields on {} of {crd}.", counted(*objects, "object"))))
        }
    }
}
