//! Carries out a plan's steps. Every write is conditional or changes no value, so any step can be cut off and repeated.

pub mod apply;
pub mod mend;
pub mod migrate;
mod sweep;
pub mod verify;

use tokio::sync::RwLock;

use crate::cluster::Cluster;
use crate::plan::Write;

/// What is happening, for a terminal, a log or an Event.
#[derive(Clone, Debug)]
pub enum Progress {
    /// The CRDs may not be the right ones any more.
    Behind,
    Applied(Vec<Write>),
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
    Mended {
        crd: String,
        objects: usize,
    },
}

pub type Listener<'a> = &'a dyn Fn(Progress);

/// What the steps that rewrite objects work with.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    /// Read-locked around writes that belong together.
    pub writing: &'a RwLock<()>,
    pub listener: Listener<'a>,
}
