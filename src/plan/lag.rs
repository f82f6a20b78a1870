//! How many CRDs the controller is ahead of. That is when nodes stop launching, so the critical alert rests on it.

use super::age::Age;
use super::{ClusterState, CrdPlan, Snapshot, State, ownership};
use crate::model::crd::content::Signs;
use crate::model::version::Version;

/// By a plan, when that is for the controller's own release. `installed` is the release that the CRDs are of.
pub fn by_plan(snapshot: &Snapshot, crds: &[CrdPlan], installed: Option<&Version>) -> usize {
    if snapshot.workload().is_none() {
        return 0;
    }
    if snapshot.controller_has_yet_to_move() {
        return by_release(snapshot, installed);
    }
    crds.iter().filter(|crd| lacks_something(snapshot, crd)).count()
}

fn lacks_something(snapshot: &Snapshot, crd: &CrdPlan) -> bool {
    match (crd.state, crd.age, &crd.live) {
        (State::Absent | State::Terminating | State::AwaitingWebhook, ..) | (_, Some(Age::Older), _) => true,
        // The controller needs its own CRDs, whoever is to upgrade them.
        (State::NotOurs, _, Some(live)) => {
            snapshot.owns(&live.def.name) && Signs::between(&live.def, &crd.wanted) == Signs::OLDER
        }
        (_, Some(Age::Edited | Age::Unknown), Some(live)) => Signs::between(&live.def, &crd.wanted) != Signs::NEWER,
        _ => false,
    }
}

/// Without the controller's release to compare with, by our records. CRDs that none vouches for count as behind.
pub fn by_records(cluster: &ClusterState) -> usize {
    // One that a rollback has left behind says nothing of the rest.
    let states = &cluster.status.crd_states;
    let is_of_the_set = |name: &str| states.is_empty() || states.iter().any(|reported| reported.name == name);
    let known = cluster
        .owned()
        .filter(|live| is_of_the_set(&live.def.name))
        .filter_map(|live| cluster.known_release(live))
        .max();
    by_release(cluster, known.as_ref())
}

fn by_release(cluster: &ClusterState, installed: Option<&Version>) -> usize {
    if cluster.running().is_none_or(|running| Some(running) <= installed) {
        return 0;
    }
    cluster.owned().filter(|live| ownership::is_ours(cluster, &live.def.name)).count().max(1)
}
