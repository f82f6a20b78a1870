//! Checks that a write has kept the lists that worked before it, and puts the earlier CRDs back if it has not.

use futures::future::join_all;

use super::servers::{self, Expected};
use super::{Executor, write_crds};
use crate::cluster::Cluster;
use crate::model::backoff;
use crate::model::crd::installed::SpecRevision;
use crate::model::crd::records::UndoneWrite;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::resource::{ReadFailure, Resource};
use crate::observe::read_crd;
use crate::observe::scan::last_write;
use crate::plan::{self, Write};

pub struct Harm {
    finding: Finding,
    /// The CRD to record it on, where the next plan would not see the cause by itself.
    record: Option<(String, UndoneWrite)>,
}

impl Harm {
    pub fn only_now(finding: Finding) -> Self {
        Self { finding, record: None }
    }
}

pub async fn working_lists(cluster: &Cluster, write: &Write) -> Vec<Resource> {
    let works = async |resource: Resource| last_write(cluster, &resource).await.is_ok().then_some(resource);
    join_all(write.lists_to_keep().into_iter().map(works)).await.into_iter().flatten().collect()
}

pub async fn broken_list(
    executor: Executor<'_>,
    write: &Write,
    revision: SpecRevision,
    working: Vec<Resource>,
) -> Option<Harm> {
    if working.is_empty() {
        return None;
    }
    // If no server shows the write, nothing is known of it either way, and the look after the pass has the last word.
    let server = servers::one_up_to_date(executor.cluster, &Expected::new(&write.def, revision)?).await.ok()?;
    tokio::time::sleep(servers::SWITCHING).await;
    let name = &write.def.name;
    for resource in working {
        match last_write(&server, &resource).await {
            // Our proof goes with the undoing, so the next try rewrites every object first.
            Err(ReadFailure::Stranded { version }) => {
                let predicate = format!(
                    "was put back as it was, since at least one {} was still stored as {version}",
                    resource.kind
                );
                let remedy = "Try again, which migrates it first";
                return Some(Harm::only_now(Finding::about(
                    Reason::WriteUndone,
                    &crate::model::crd::titled(name),
                    predicate,
                    remedy,
                )));
            }
            Err(ReadFailure::Conversion { cause }) if write.changes_conversion() => {
                let finding = plan::undone(name, &cause);
                let undone = UndoneWrite { attempt: write.attempt(executor.snapshot), cause };
                return Some(Harm { finding, record: Some((name.clone(), undone)) });
            }
            // The next plan asks the webhook again before it switches.
            Err(failure @ ReadFailure::Conversion { .. }) if write.moves_storage() => {
                return Some(Harm::only_now(plan::read_failure::not_listable(executor.snapshot, &resource, &failure)));
            }
            _ => {}
        }
    }
    None
}

/// Takes back the whole set, so that it is not left half upgraded. A CRD that was created stays.
pub async fn undo(cluster: &Cluster, written: &[Write], harm: Harm) -> Vec<Finding> {
    use backon::Retryable as _;
    tracing::warn!(reason = harm.finding.reason.as_str(), "Putting the earlier CRDs back: {}", harm.finding.message);
    let restore = async |write: &Write| -> Result<()> {
        let record = harm.record.as_ref().filter(|(crd, _)| *crd == write.def.name).map(|(_, undone)| undone.clone());
        let current =
            read_crd(cluster, &write.def.name).await?.filter(|current| current.def.digest == write.def.digest);
        match current.and_then(|current| write.reversed(current, record)) {
            Some(reversed) => write_crds::apply(cluster, &reversed).await.map(drop),
            None => Ok(()),
        }
    };
    // The controller may be injecting its CA just now.
    let policy = backoff::policy(servers::SWITCHING, 10 * servers::SWITCHING).with_max_times(5);
    let insist = async |write: &Write| (|| restore(write)).retry(policy).await;
    let failures = join_all(written.iter().filter(|write| write.changes_spec()).map(insist)).await;
    [harm.finding.clone()].into_iter().chain(failures.into_iter().filter_map(Result::err)).collect()
}
