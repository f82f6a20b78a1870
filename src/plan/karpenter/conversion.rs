//! What Karpenter's conversion between v1beta1 and v1 does to values, which no schema shows.

use serde_json::Value;

use super::{EC2_NODE_CLASSES, NODE_CLAIMS, NODE_POOLS, dropped, needs_webhook, webhook_endpoint};
use crate::model::crd::path::{Path, Step};
use crate::model::crd::{Installed, items};
use crate::model::finding::Reason;
use crate::plan::check::{Effect, ObjectCheck, Problem};
use crate::plan::conversion::Lack;
use crate::plan::loss::{self, Losses};
use crate::plan::{ClusterState, Snapshot};

/// Finds the objects that would lose a value on the way to v1beta1.
pub fn dropped_values(cluster: &ClusterState, live: &Installed, effect: Effect) -> ObjectCheck {
    let (crd, losses) = (live.def.name.clone(), Losses::new(cluster, &live.def, "conversion to v1beta1".into()));
    let pools = cluster.pool_expiries.clone();
    ObjectCheck::each(live.def.resource("v1"), Reason::ValueWouldBeLost, effect, move |object| {
        let lost = dropped::values(&crd, object, &pools);
        match dropped::way_around(&crd, object, &losses.unaccepted(&lost)) {
            Some(way_around) => losses.problem_with(lost, &way_around),
            // A NodeClaim's spec is immutable.
            None => losses.problem(lost, |_| crd != NODE_CLAIMS),
        }
    })
}

/// A controller before v1 writes through v1beta1, and so drops the same values from CRDs that stay ahead.
pub fn dropped_by_older_controller(snapshot: &Snapshot, live: &Installed) -> Vec<ObjectCheck> {
    let uses_beta = snapshot.history().and_then(|history| history.api_version(&live.def.name, snapshot.target()))
        == Some("v1beta1");
    if !uses_beta || live.def.storage() != "v1" {
        return Vec::new();
    }
    vec![dropped_values(snapshot, live, Effect::Warning)]
}

pub fn unpinned_alias(cluster: &ClusterState, live: &Installed) -> Option<ObjectCheck> {
    let losses = Losses::new(cluster, &live.def, "that release's conversion to @latest".into()).by_change();
    let test = move |class: &Value| {
        let is_pinned = |term: &Value| term["alias"].as_str().is_some_and(|alias| !alias.ends_with("@latest"));
        let index = items(&class["spec"]["amiSelectorTerms"]).iter().position(is_pinned)?;
        let path = Path::of_keys("spec.amiSelectorTerms").then(Step::Index(index)).key("alias");
        losses.problem_with(vec![path], "Go back to the last patch of that line instead")
    };
    (live.def.name == EC2_NODE_CLASSES)
        .then(|| ObjectCheck::each(live.def.resource("v1"), Reason::ValueWouldBeLost, Effect::GuardWrite, test))
}

/// What must be checked before a rewrite. `None` where comparing the schemas tells.
pub fn migration_checks(snapshot: &Snapshot, live: &Installed) -> Option<Vec<ObjectCheck>> {
    if !needs_webhook(snapshot, &live.def.name) || live.def.versions.len() == 1 {
        return None;
    }
    // status.storedVersions may have been trimmed by hand. With no webhook, no v1 object can be rewritten at all.
    let webhook_runs = snapshot.workload().is_some_and(|workload| webhook_endpoint(workload, &[]) != Err(Lack::Off));
    match (live.def.has_webhook(), live.def.storage()) {
        (true, "v1beta1") if live.lists_as_stored("v1") || (webhook_runs && live.def.serves("v1")) => {
            Some(vec![dropped_values(snapshot, live, Effect::BlockMigration)])
        }
        (false, "v1") => Some(vec![unconverted(snapshot, live)]),
        _ => None,
    }
}

/// With no webhook, an object that is stored as v1beta1 reads as a v1 object that lacks a field which v1 requires.
/// A rewrite would make that final, and drop every value that has moved.
fn unconverted(snapshot: &Snapshot, live: &Installed) -> ObjectCheck {
    let required = match live.def.name.as_str() {
        NODE_POOLS => "/spec/template/spec/nodeClassRef/group",
        NODE_CLAIMS => "/spec/nodeClassRef/group",
        _ => "/spec/amiSelectorTerms",
    };
    let (reason, problem): (Reason, Problem) = loss::lacking_webhook(snapshot, "v1", Lack::Off);
    ObjectCheck::each(live.def.resource("v1"), reason, Effect::BlockMigration, move |object| {
        object.pointer(required).is_none().then(|| problem.clone())
    })
}
