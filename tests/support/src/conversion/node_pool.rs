//! NodePools and NodeClaims. A NodePool has a NodeClaim's spec as its template.

use serde_json::{Value, json};

use super::{annotate, spelling, take_annotation};
use crate::{KUBELET_ANNOTATION, take};

const CLASS_ANNOTATION: &str = "compatibility.karpenter.sh/v1beta1-nodeclass-reference";

/// The order in which the annotations have their fields.
const CLASS_FIELDS: [&str; 3] = ["kind", "name", "apiVersion"];
const KUBELET_FIELDS: [&str; 12] = [
    "clusterDNS",
    "maxPods",
    "podsPerCore",
    "systemReserved",
    "kubeReserved",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMaxPodGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "cpuCFSQuota",
];

pub fn pool_to_v1(pool: &mut Value) {
    pool["spec"]["template"]["spec"]["expireAfter"] = or_never(take(pool, "/spec/disruption/expireAfter"));
    let disruption = &mut pool["spec"]["disruption"];
    if disruption["consolidationPolicy"] == "WhenUnderutilized" {
        disruption["consolidationPolicy"] = "WhenEmptyOrUnderutilized".into();
        disruption["consolidateAfter"] = "0s".into();
    } else {
        disruption["consolidateAfter"] = or_never(take(disruption, "/consolidateAfter"));
    }
    spec_to_v1(pool, "/spec/template/spec");
}

pub fn pool_to_v1beta1(pool: &mut Value) {
    pool["spec"]["disruption"]["expireAfter"] = or_never(take(pool, "/spec/template/spec/expireAfter"));
    let disruption = &mut pool["spec"]["disruption"];
    if disruption["consolidationPolicy"] == "WhenEmptyOrUnderutilized" {
        disruption["consolidationPolicy"] = "WhenUnderutilized".into();
        take(disruption, "/consolidateAfter");
    } else {
        disruption["consolidateAfter"] = or_never(take(disruption, "/consolidateAfter"));
    }
    for budget in disruption.get_mut("budgets").and_then(Value::as_array_mut).into_iter().flatten() {
        take(budget, "/reasons");
    }
    spec_to_v1beta1(pool, "/spec/template/spec");
}

pub fn claim_to_v1(claim: &mut Value, pool: Option<&Value>) {
    let of_the_pool = pool.and_then(|pool| pool.pointer("/spec/template/spec/expireAfter"));
    claim["spec"]["expireAfter"] = or_never(of_the_pool.cloned());
    spec_to_v1(claim, "/spec");
}

pub fn claim_to_v1beta1(claim: &mut Value) {
    take(claim, "/spec/expireAfter");
    take(claim, "/status/lastPodEventTime");
    spec_to_v1beta1(claim, "/spec");
}

/// Karpenter's type for these durations cannot tell an absent one from `Never`.
fn or_never(duration: Option<Value>) -> Value {
    duration.unwrap_or_else(|| "Never".into())
}

/// `spec` points at the NodeClaim's spec.
fn spec_to_v1(object: &mut Value, spec: &str) {
    take_annotation(object, KUBELET_ANNOTATION);
    if let Some(mut kubelet) = take(object, &format!("{spec}/kubelet")) {
        spelling::respell_kubelet(&mut kubelet);
        annotate(object, KUBELET_ANNOTATION, &json_in_order(&kubelet, &KUBELET_FIELDS));
    }

    let Some(reference) = object.pointer_mut(&format!("{spec}/nodeClassRef")) else { return };
    let original = json_in_order(reference, &CLASS_FIELDS);
    let group = reference["apiVersion"].as_str().and_then(|it| it.split('/').next()).unwrap_or("karpenter.k8s.aws");
    let kind = reference["kind"].as_str().unwrap_or("EC2NodeClass");
    *reference = json!({"group": group, "kind": kind, "name": reference["name"]});
    annotate(object, CLASS_ANNOTATION, &original);
}

fn spec_to_v1beta1(object: &mut Value, spec: &str) {
    let kubelet = take_annotation(object, KUBELET_ANNOTATION);
    let original_reference = take_annotation(object, CLASS_ANNOTATION);
    let Some(spec) = object.pointer_mut(spec) else { return };
    take(spec, "/terminationGracePeriod");
    take(spec, "/nodeClassRef/group");
    if let Some(kubelet) = kubelet {
        spec["kubelet"] = serde_json::from_str(&kubelet).unwrap();
    }
    // The annotation wins, also over a reference that has been edited since.
    if let Some(reference) = original_reference {
        spec["nodeClassRef"] = serde_json::from_str(&reference).unwrap();
    }
}

fn json_in_order(object: &Value, order: &[&str]) -> String {
    let fields = order.iter().filter_map(|name| Some(format!("\"{name}\":{}", object.get(name)?)));
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}
