//! Carries out a plan's steps. Every write is conditional or changes no value, so any step can be cut off and repeated.

pub mod dry_run;
pub mod fix_managed_fields;
mod late_changes;
pub mod migrate;
mod rewrite;
mod servers;
mod sweep;
mod undo;
mod write_crds;

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::RwLock;

use self::migrate::Migrated;
pub use self::servers::await_schemas;
use crate::cluster::Cluster;
use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason};
use crate::model::progress::Listener;
use crate::plan::{Plan, Snapshot, Step, Write};

/// What the steps work with.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    /// Read-locked around writes that belong together.
    pub writing: &'a RwLock<()>,
    /// The least time between a change of storage and the first rewrite.
    pub settle: Duration,
    pub listener: Listener<'a>,
}

#[derive(Default)]
pub struct Executed {
    /// The writes that were made and stand.
    pub written: Vec<Write>,
    /// What the API server has made of those that took no further look to verify.
    pub stored: Vec<Rc<Installed>>,
    /// What cut the step short.
    pub problems: Vec<Finding>,
}

impl Executed {
    fn stopped_by(problem: Finding) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }
}

pub async fn execute(executor: Executor<'_>, step: &Step<'_>) -> Executed {
    let (mut problems, mut has_changed_a_crd) = (Vec::new(), false);
    for migration in &step.migrations {
        match migrate::migrate(executor, migration).await {
            Ok(migrated) => has_changed_a_crd |= migrated == Migrated::AndRecorded,
            Err(more) => problems.extend(more),
        }
    }
    // After a whole sweep, the checks that the writes rest on are old, so they are planned again.
    if step.writes.is_empty() || has_changed_a_crd || !problems.is_empty() {
        return Executed { problems, ..Executed::default() };
    }
    write_crds::write(executor, step).await
}

/// Something that the plan rested on is no longer so.
fn changed(title: &str, when: &str) -> Finding {
    Finding::about(Reason::ClusterChanged, title, format!("changed {when}"), "Nothing was overwritten; try again")
}
