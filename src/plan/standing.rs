//! Whether a whole set of CRDs is current, stale or ahead, in one word.

use serde::Serialize;

use super::age::Age;
use super::{ClusterState, CrdPlan, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Current,
    Stale,
    Ahead,
    Unknown,
}

/// Whether a CRD lacks something of the wanted release's. One that is only bundled with it may well be absent.
pub fn is_stale(cluster: &ClusterState, crd: &CrdPlan) -> bool {
    match (crd.state, crd.age) {
        (State::Absent, _) => cluster.owns(&crd.wanted.name),
        (State::Terminating | State::WrongConversion | State::AwaitingWebhook | State::SwitchingStorage, _) => true,
        (State::AwaitingController, Some(Age::Unfinished)) => cluster.workload().is_none(),
        (_, age) => matches!(age, Some(Age::Older | Age::Edited | Age::Unknown | Age::Unfinished)),
    }
}

pub fn of(cluster: &ClusterState, crds: &[CrdPlan]) -> Standing {
    if crds.iter().any(|crd| is_stale(cluster, crd)) {
        Standing::Stale
    } else if crds.iter().any(CrdPlan::is_newer) {
        Standing::Ahead
    } else if crds.iter().any(CrdPlan::is_managed) {
        Standing::Current
    } else {
        Standing::Unknown
    }
}
