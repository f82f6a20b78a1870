//! Sees an object that gains a doomed value after its scan, up to the write of its CRD and after it.
//!
//! Kubernetes cannot make a CRD write conditional on objects. But a watch that was opened before the write goes on
//! decoding by the old schema, and a value stays in etcd until its object's next write, so there is time to go back.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::time::{Instant, timeout, timeout_at};

use super::changed;
use super::servers::SWITCHING;
use crate::cluster::{ApiError, Change, Cluster, Failure, Watch};
use crate::model::finding::{Finding, Result};
use crate::observe::scan::{last_write, list_of};
use crate::plan::Write;
use crate::plan::check::{Effect, Scan};

/// A watch that has been silent for this long is taken to have caught up.
const QUIET: Duration = Duration::from_millis(25);
/// Bounds each wait among objects that are written without pause.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct LateChanges<'a>(Vec<(&'a Scan, Watch)>);

impl<'a> LateChanges<'a> {
    /// Catches up with what has been written since the scans. Fails with the loss, if there is one.
    pub async fn before_write(cluster: &Cluster, scans: &[&'a Scan]) -> Result<Self> {
        let catch_up = async |scan: &'a Scan| {
            let missed = |error: ApiError| match error.failure {
                Failure::Forbidden | Failure::Unauthenticated => error.into(),
                _ => lost_track(scan),
            };
            let mut watch =
                cluster.watch(list_of(scan), scan.holds_to.get().unwrap_or_default()).await.map_err(missed)?;
            let deadline = Instant::now() + PATIENCE;
            while Instant::now() < deadline
                && let Ok(change) = timeout(QUIET, watch.next()).await
            {
                let Some(change) = change.map_err(missed)? else { break };
                if let Some(loss) = loss(scan, &change) {
                    return Err(loss);
                }
            }
            Ok((scan, watch))
        };
        try_join_all(scans.iter().map(|scan| catch_up(scan))).await.map(Self)
    }

    /// The first value that the written CRDs would erase, or that one may have been missed.
    pub async fn after_write(self, cluster: &Cluster, written: &[Write]) -> Option<Finding> {
        let catch_up = async |(scan, mut watch): (&Scan, Watch)| {
            let write = written.iter().find(|write| write.def.name == scan.resource.crd_name())?;
            let objects =
                if write.def.serves(&scan.resource.version) { scan.resource.clone() } else { write.def.objects()? };
            // Until its handlers have switched, the server still takes values by the old schema.
            tokio::time::sleep(SWITCHING).await;
            let last = last_write(cluster, &objects).await.unwrap_or(u64::MAX);
            let deadline = Instant::now() + PATIENCE;
            // The server ends the watch soon after it has let go of the old schema.
            while watch.position < last {
                match timeout_at(deadline, watch.next()).await {
                    Ok(Ok(Some(change))) => {
                        if let Some(loss) = loss(scan, &change) {
                            return Some(loss);
                        }
                    }
                    Ok(Ok(None)) => break,
                    // With no list to compare with, silence is all that there is to wait for.
                    Err(_) if last == u64::MAX => break,
                    Ok(Err(_)) | Err(_) => return Some(lost_track(scan)),
                }
            }
            None
        };
        join_all(self.0.into_iter().map(catch_up)).await.into_iter().flatten().next()
    }
}

fn lost_track(scan: &Scan) -> Finding {
    changed(&format!("The list of {}", scan.resource.plural), "faster than it could be followed")
}

fn loss(scan: &Scan, change: &Change) -> Option<Finding> {
    let Change::Written(object) = change else { return None };
    let mut guarding = scan.results.iter().filter(|result| result.check.effect == Effect::GuardWrite);
    guarding.find_map(|result| result.check.examine(object))
}
