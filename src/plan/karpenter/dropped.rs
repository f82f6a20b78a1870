//! The values of a v1 object that do not come back from a trip to v1beta1 through Karpenter's webhook.
//!
//! `tests/karpenter` compares this with the real webhook. Values that Karpenter derives again do not count: a
//! NodeClaim's `status.lastPodEventTime`, an `expireAfter` that equals its NodePool's, and an `amiFamily` that
//! repeats the alias.

use serde_json::Value;

use super::expiry::{self, PoolExpiries};
use super::{EC2_NODE_CLASSES, GROUP_PREFIX, NODE_CLAIMS, NODE_POOLS};
use crate::model::crd::items;
use crate::model::crd::path::{Path, Step};

/// The `nodeClassRef` that an object had as v1beta1. The way back restores it, also over one that was edited since.
const OLD_REFERENCE: &str = "compatibility.karpenter.sh/v1beta1-nodeclass-reference";
const CONSOLIDATE_AFTER: &str = "spec.disruption.consolidateAfter";
const POOL_TEMPLATE: &str = "spec.template.spec";

pub fn values(crd: &str, object: &Value, pools: &PoolExpiries) -> Vec<Path> {
    match crd {
        NODE_POOLS => [of_claim_spec(object, POOL_TEMPLATE), of_disruption(&object["spec"]["disruption"])].concat(),
        NODE_CLAIMS => of_claim_spec(object, "spec").into_iter().chain(own_expiry(object, pools)).collect(),
        EC2_NODE_CLASSES => of_node_class(&object["spec"]),
        _ => Vec::new(),
    }
}

/// How to avoid the loss, where removing the fields is not all there is to it.
pub fn way_around(crd: &str, object: &Value, lost: &[Path]) -> Option<String> {
    let of_reference = changed_reference(object, if crd == NODE_POOLS { POOL_TEMPLATE } else { "spec" });
    let mut ways = Vec::new();
    let mut rest: Vec<_> = lost.iter().collect();
    if rest.extract_if(.., |path| **path == Path::of_keys(CONSOLIDATE_AFTER)).count() > 0 {
        ways.push("set consolidateAfter to 0s".to_owned());
    }
    if old_reference(object).is_some() && rest.extract_if(.., |path| of_reference.contains(path)).count() > 0 {
        ways.push(format!("remove the outdated annotation {OLD_REFERENCE}"));
    }
    let first = if rest.is_empty() { "First" } else { "Remove the other fields, and" };
    (!ways.is_empty() && (rest.is_empty() || crd != NODE_CLAIMS)).then(|| format!("{first} {}", ways.join(" and ")))
}

fn at<'a>(object: &'a Value, keys: &str) -> &'a Value {
    keys.split('.').fold(object, |value, key| &value[key])
}

/// `spec` leads to a NodeClaim's spec, which a NodePool has as its template.
fn of_claim_spec(object: &Value, spec: &str) -> Vec<Path> {
    let mut lost = changed_reference(object, spec);
    if !at(object, spec)["terminationGracePeriod"].is_null() {
        lost.push(Path::of_keys(spec).key("terminationGracePeriod"));
    }
    lost
}

fn old_reference(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][OLD_REFERENCE].as_str()?).ok()
}

fn changed_reference(object: &Value, spec: &str) -> Vec<Path> {
    let (now, old) = (&at(object, spec)["nodeClassRef"], old_reference(object).unwrap_or_default());
    let old_group = old["apiVersion"].as_str().and_then(|api_version| api_version.split('/').next());
    let differs = |key: &str| match (now[key].as_str(), if key == "group" { old_group } else { old[key].as_str() }) {
        (Some(now), Some(old)) => now != old,
        // v1beta1 has no field for the group, so it comes back as the provider's own.
        (Some(now), None) => key == "group" && !now.is_empty() && !now.starts_with(GROUP_PREFIX),
        (None, _) => false,
    };
    let keys = ["group", "kind", "name"].into_iter().filter(|key| differs(key));
    keys.map(|key| Path::of_keys(spec).key("nodeClassRef").key(key)).collect()
}

fn of_disruption(disruption: &Value) -> Vec<Path> {
    let mut lost = Vec::new();
    for (index, budget) in items(&disruption["budgets"]).iter().enumerate() {
        if !items(&budget["reasons"]).is_empty() {
            lost.push(Path::of_keys("spec.disruption.budgets").then(Step::Index(index)).key("reasons"));
        }
    }
    // Under this policy v1beta1 has no delay, and it comes back as 0s.
    let is_zero = |delay: &str| delay != "Never" && !delay.contains(|c| matches!(c, '1'..='9'));
    if disruption["consolidationPolicy"] != "WhenEmpty" && !disruption["consolidateAfter"].as_str().is_none_or(is_zero)
    {
        lost.push(Path::of_keys(CONSOLIDATE_AFTER));
    }
    lost
}

fn own_expiry(claim: &Value, pools: &PoolExpiries) -> Option<Path> {
    let differs = expiry::lifetime(claim["spec"].get("expireAfter")?) != pools.of_claim(claim);
    differs.then(|| Path::of_keys("spec.expireAfter"))
}

fn of_node_class(spec: &Value) -> Vec<Path> {
    let mut lost = Vec::from_iter(spec.get("kubelet").map(|_| Path::of_keys("spec.kubelet")));
    // v1beta1 keeps an alias as its amiFamily, unless that is taken.
    if spec["amiFamily"] == "Custom" && spec["amiSelectorTerms"][0].get("alias").is_some() {
        lost.push(Path::of_keys("spec.amiSelectorTerms").then(Step::Index(0)).key("alias"));
    }
    lost
}
