//! What it means when the objects of a CRD cannot be read, and the way out.

use super::{ClusterState, CrdPlan, Snapshot, conversion, upgrade_rules};
use crate::model::crd::titled;
use crate::model::finding::{Finding, Reason};
use crate::model::resource::{ReadFailure, Resource};

/// For a served version that fails a list.
pub fn not_listable(cluster: &ClusterState, resource: &Resource, failure: &ReadFailure) -> Finding {
    let (name, version) = (resource.crd_name(), &resource.version);
    let title = titled(&name);
    let collision = cluster.installed.get(&name).and_then(|live| live.condition("NamesAccepted", "False"));
    let (predicate, remedy) = match (failure, collision) {
        (ReadFailure::Other(finding), _) => return finding.clone(),
        (ReadFailure::Stranded { version }, _) => return stranded(cluster, resource, version),
        (ReadFailure::NotServed { .. }, Some(collision)) => {
            (format!("is not served: {collision}"), "Remove or rename the CRD that it collides with")
        }
        (ReadFailure::NotServed { cause }, None) => {
            (format!("does not answer a list of {version}: {cause}"), "Wait for every API server to serve it")
        }
        (ReadFailure::Conversion { cause }, _) => (
            format!("does not answer a list of {version}: {cause}"),
            "Check that the controller's pods run and serve their conversion webhook",
        ),
    };
    Finding::about(Reason::VersionNotListable, &title, predicate, remedy)
}

/// For objects that a check or a migration had to read. A webhook that no pod will serve again is no passing failure.
pub fn in_the_way(snapshot: &Snapshot, crd: Option<&CrdPlan>, resource: &Resource, failure: &ReadFailure) -> Finding {
    let webhook_is_gone = crd.is_some_and(|crd| crd.is_managed() && crd.goal_conversion["strategy"] != "Webhook");
    let live = snapshot.installed.get(&resource.crd_name()).filter(|_| webhook_is_gone);
    let other = live.and_then(|live| live.def.versions.iter().find(|version| version.name != resource.version));
    match (failure, other) {
        (ReadFailure::Conversion { .. }, Some(other)) => {
            let way_out = upgrade_rules::way_out_of(snapshot, &other.name, snapshot.target());
            let (kind, stored) = (&resource.kind, &other.name);
            let message =
                format!("At least one {kind} is still stored as {stored}, and no webhook answers to convert it");
            Finding::new(Reason::StoredVersionDropped, message, way_out.remedy).via(way_out.intermediate_versions)
        }
        _ => not_listable(snapshot, resource, failure),
    }
}

fn stranded(cluster: &ClusterState, resource: &Resource, version: &str) -> Finding {
    let predicate = format!(
        "cannot be listed, since at least one {} is stored as {version}, which the CRD no longer has (\"request to convert CR from \
         an invalid group/version\"); no object is lost",
        resource.kind
    );
    let converting = cluster.history().filter(|_| version == "v1beta1").map(|history| history.last_converting.clone());
    let release = converting.as_ref().map_or(format!("a release that has {version}"), ToString::to_string);
    let remedy = format!(
        "Move the controller to {release}, with its conversion webhook on if it has one; the operator, or sync, then \
         restores {version} and migrates the objects, and you can upgrade again"
    );
    Finding::about(Reason::ObjectsStranded, &titled(&resource.crd_name()), predicate, remedy)
        .via(converting.into_iter().collect())
}

/// After Karpenter is uninstalled, its CRDs may still name its webhook, and then stall garbage collection.
pub fn orphaned_webhook(cluster: &ClusterState) -> Option<Finding> {
    let live = cluster.owned().find(|live| conversion::service_namespace(&live.def).is_some())?;
    let known = cluster.known_release(live).or_else(|| {
        let history = cluster.history().filter(|_| live.def.storage() == "v1")?;
        Some(history.last_converting.clone())
    });
    let release = known.map_or("the release of these CRDs".into(), |release| release.to_string());
    let predicate = "names a conversion webhook, and there is no controller to serve it";
    let remedy = format!(
        "If the controller is gone for good, delete its Service and run sync --to {release} (or set spec.version), \
         which proves that no object needs the webhook and then turns it off"
    );
    Some(Finding::about(Reason::WebhookServiceMissing, &titled(&live.def.name), predicate, remedy))
}
