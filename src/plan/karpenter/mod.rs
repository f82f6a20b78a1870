//! All that is particular to Karpenter.

pub mod advice;
pub(super) mod conversion;
pub(super) mod crossing;
mod dropped;
mod expiry;
mod history;
pub(super) mod provider;
pub mod rules;

use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt as _;

pub use self::expiry::PoolExpiries;
pub use self::history::History;
use super::conversion::{Endpoint, Lack};
use super::{ClusterState, Snapshot};
use crate::model::api::{DEFAULT_SYNC, Spec, StoredSync};
use crate::model::crd::group_of;
use crate::model::finding::{Finding, Reason};
use crate::model::workload::{Container, Rollout, Workload, split_image};

pub(super) const SELECTOR: &str = "app.kubernetes.io/name=karpenter";
pub(super) const GROUP_PREFIX: &str = "karpenter.";
const CORE_GROUP: &str = "karpenter.sh";
pub(super) const NODE_POOLS: &str = "nodepools.karpenter.sh";
const NODE_CLAIMS: &str = "nodeclaims.karpenter.sh";
const EC2_NODE_CLASSES: &str = "ec2nodeclasses.karpenter.k8s.aws";
const PROVISIONERS: &str = "provisioners.karpenter.sh";
/// The CRDs that went from v1beta1 to v1. NodeClaims come last, since their names would change a message with every node.
const CONVERTED: [&str; 3] = [NODE_POOLS, EC2_NODE_CLASSES, NODE_CLAIMS];
const ALPHA: [&str; 3] = [PROVISIONERS, "machines.karpenter.sh", "awsnodetemplates.karpenter.k8s.aws"];
const AUTO_MODE: &str = "nodeclasses.eks.amazonaws.com";
pub(super) const WEBHOOK_PORT: &str = "https-webhook";

pub fn is_meant_by(spec: &Spec) -> bool {
    if spec.groups.is_empty() {
        return spec.chart().is_none_or(|chart| chart == "karpenter");
    }
    spec.groups.iter().any(|group| group.starts_with(GROUP_PREFIX))
}

/// Of several, the one that holds the CRDs. One that does not parse may be Karpenter's too.
pub fn sync_among(stored: &[StoredSync]) -> Option<&StoredSync> {
    let is_meant = |sync: &&StoredSync| match sync.spec() {
        Ok(spec) => is_meant_by(&spec),
        Err(_) => sync.name_any() == DEFAULT_SYNC || sync.status().crds.iter().any(|crd| is_evidence(crd)),
    };
    stored.iter().filter(is_meant).min_by_key(|sync| (sync.status().crds.is_empty(), sync.creation_timestamp()))
}

/// Whether a CRD is one that every provider's Karpenter has.
pub fn is_core(crd: &str) -> bool {
    group_of(crd) == CORE_GROUP
}

/// Whether the mere presence of a CRD says something about the provider or the platform.
pub fn is_evidence(crd: &str) -> bool {
    crd == AUTO_MODE || group_of(crd).starts_with(GROUP_PREFIX)
}

fn env<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    // Of two entries with one name, the last counts.
    container.env.iter().rfind(|variable| variable.name == name)?.value.as_deref()
}

/// How much a container looks like the controller.
pub(super) fn likeness(container: &Container) -> u8 {
    let repository = split_image(container.image.as_deref().unwrap_or_default()).0;
    let by_image = repository.ends_with("karpenter/controller")
        || repository.rsplit('/').next().is_some_and(|last| last.contains("karpenter"));
    let by_env = env(container, "KARPENTER_SERVICE").is_some();
    4 * u8::from(by_env) + 2 * u8::from(by_image) + u8::from(container.name == "controller")
}

/// The platform that owns a CRD of the release in this cluster, if one does.
pub(super) fn platform_owner(cluster: &ClusterState, crd: &str) -> Option<&'static str> {
    if !cluster.is_karpenter() {
        return None;
    }
    if is_managed_by_aks(cluster) {
        return Some("AKS Node Auto Provisioning");
    }
    let is_insisted_on = cluster.spec.groups.iter().any(|group| group == CORE_GROUP);
    let is_eks = [NODE_POOLS, NODE_CLAIMS].contains(&crd) && cluster.names.contains(AUTO_MODE);
    (is_eks && !is_insisted_on).then_some("EKS Auto Mode")
}

pub(super) fn is_managed_by_aks(cluster: &ClusterState) -> bool {
    cluster.owned().any(|live| live.helm_owner().is_some_and(|owner| owner.name.starts_with("aks-managed-")))
}

/// Whether values move between the CRD's API versions, so that only a webhook converts them rightly.
pub(super) fn needs_webhook(cluster: &ClusterState, crd: &str) -> bool {
    cluster.is_karpenter() && CONVERTED.contains(&crd)
}

/// Whether a CRD that the wanted release lacks points to a later release, rather than to an earlier one.
pub(super) fn may_be_of_later_release(cluster: &ClusterState, crd: &str) -> bool {
    cluster.history().is_some() && !ALPHA.contains(&crd)
}

/// v1 and some of its fields were added to every line from 0.33 to 0.37, so among those, more does not mean newer.
pub(super) fn content_misleads(snapshot: &Snapshot) -> bool {
    let stores_beta = snapshot.installed.get(NODE_POOLS).is_some_and(|live| live.def.storage() == "v1beta1");
    stores_beta && snapshot.history().is_some_and(|history| history.is_among_backports(snapshot.target()))
}

/// A pod that starts without these CRDs skips its field indexes. It turns ready once they exist, and never finds a NodeClaim.
pub(super) fn started_without_crds(snapshot: &Snapshot) -> Option<Finding> {
    let workload = snapshot.workload().filter(|workload| workload.rollout != Rollout::NotStarted)?;
    let is_absent = |crd: &&str| snapshot.release.crds.contains_key(*crd) && !snapshot.installed.contains_key(*crd);
    let absent =
        [NODE_CLAIMS, NODE_POOLS].into_iter().find(is_absent).filter(|_| !snapshot.controller_has_yet_to_move())?;
    let predicate = format!("may have pods that started before the CRD {absent} was created");
    let remedy = format!(
        "If they log \"Index with name ... does not exist\", run: kubectl -n {} rollout restart deployment {}",
        workload.namespace, workload.name
    );
    Some(Finding::about(Reason::RestartMayBeNeeded, &workload.title(), predicate, remedy))
}

/// Worded to follow "delete the object".
pub fn deletion_costs(cluster: &ClusterState, crd: &str) -> &'static str {
    match crd {
        _ if !cluster.is_karpenter() => "",
        NODE_POOLS => ", which terminates its nodes",
        NODE_CLAIMS => ", which terminates its node",
        _ => "",
    }
}

/// `ports` are those of the Services that select the pods.
pub(super) fn webhook_endpoint(workload: &Workload, ports: &[(&str, &ServicePort)]) -> Endpoint {
    let container = workload.container.as_ref().ok_or(Lack::Off)?;
    if env(container, "DISABLE_WEBHOOK")
        .is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()))
    {
        return Err(Lack::Off);
    }
    let named = container.ports.iter().find(|port| port.name.as_deref() == Some(WEBHOOK_PORT));
    let number = named.map(|port| port.container_port).or_else(|| env(container, "WEBHOOK_PORT")?.parse().ok());
    let number = number.ok_or(Lack::Off)?;
    let leading_there = ports.iter().filter(|(_, port)| match &port.target_port {
        Some(IntOrString::String(target)) => target == WEBHOOK_PORT && named.is_some(),
        Some(IntOrString::Int(target)) => number == *target,
        None => number == port.port,
    });
    // Karpenter makes its certificate out to the Service that this variable names.
    let best = leading_there.min_by_key(|(name, _)| Some(*name) != env(container, "KARPENTER_SERVICE"));
    best.map(|(name, port)| ((*name).to_owned(), port.port)).ok_or(Lack::NoService)
}
