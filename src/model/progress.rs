//! What is happening during a pass, for a terminal, a log or an Event.

use super::finding::Finding;
use super::version::Version;

#[derive(Clone, Debug)]
pub enum Progress {
    /// The CRDs may not be the right ones any more.
    Behind,
    /// `release` is absent when newer CRDs were kept, and only their labels or conversion changed.
    Applied {
        release: Option<Version>,
        crds: Vec<(Applied, String)>,
    },
    Migrating {
        crd: String,
        done: usize,
        total: usize,
    },
    Migrated {
        crd: String,
        storage: String,
        objects: usize,
    },
    ManagedFieldsFixed {
        crd: String,
        objects: usize,
    },
    /// A rewrite has changed a value that the user gave up.
    LossAccepted(Finding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    Created,
    Updated,
    Adopted,
}

pub type Listener<'a> = &'a dyn Fn(Progress);
