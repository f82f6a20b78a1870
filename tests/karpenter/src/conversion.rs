//! The stand-in webhook of the quick tests and the operator's loss check, both judged by the real webhook.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use support::*;

use crate::harness::*;

mod objects;

/// What differs after a trip from v1beta1 to v1 and back: nothing but the spelling of quantities and durations.
const CHANGED_IN_V1BETA1_OBJECTS: &str = r#"
EC2NodeClass chosen-image .spec.blockDeviceMappings[0].ebs.volumeSize: "2048Gi" -> "2Ti"
EC2NodeClass ubuntu-in-full .spec.blockDeviceMappings[0].ebs.volumeSize: "2048Gi" -> "2Ti"
NodeClaim tuned .spec.kubelet.evictionSoftGracePeriod.memory.available: "1m" -> "1m0s"
NodePool 100-cpu-limit-limitcpu100 .spec.limits.cpu: 100 -> "100"
NodePool limited .spec.limits.cpu: 1000 -> "1k"
NodePool limited .spec.limits.example.com/gpu: "0.5" -> "500m"
NodePool limited .spec.limits.memory: "1.5Ti" -> "1536Gi"
NodePool scheduled .spec.disruption.budgets[0].duration: "90m" -> "1h30m0s"
NodePool tuned .spec.template.spec.kubelet.evictionSoftGracePeriod.memory.available: "1m" -> "1m0s"
"#;

/// What differs after a trip from v1 to v1beta1 and back: what a rollback from 1.0 costs.
const CHANGED_IN_V1_OBJECTS: &str = r#"
EC2NodeClass custom-and-alias .spec.amiSelectorTerms[0].alias: "bottlerocket@latest" -> nothing
EC2NodeClass family-and-alias .spec.amiFamily: "AL2023" -> nothing
EC2NodeClass tuned .spec.kubelet.maxPods: 42 -> nothing
NodeClaim graceful .spec.terminationGracePeriod: "1h" -> nothing
NodeClaim graceful .status.lastPodEventTime: "2025-01-01T00:00:00Z" -> nothing
NodeClaim short-lived .spec.expireAfter: "1h" -> "48h"
NodeClaim standalone .spec.expireAfter: "1h" -> "Never"
NodePool 100-cpu-limit-limitcpu100 .spec.limits.cpu: 100 -> "100"
NodePool foreign .spec.template.spec.nodeClassRef.group: "example.com" -> "karpenter.k8s.aws"
NodePool graceful .spec.template.spec.terminationGracePeriod: "1h" -> nothing
NodePool patient .spec.disruption.consolidateAfter: "5m" -> "0s"
NodePool reasoned .spec.disruption.budgets[0].reasons[0]: "Drifted" -> nothing
NodePool repointed .spec.template.spec.nodeClassRef.name: "newer" -> "default"
"#;

#[test]
fn the_stand_in_converts_as_karpenter_does() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    cluster.install_crds(&releases, "0.37.0");
    let old = admitted(&cluster, &[releases.examples("0.37.0"), objects::v1beta1()].concat());

    let _operator = cluster.operator(&releases).start();
    karpenter.roll_out("1.0.8");
    cluster.await_release(&releases, "1.0.8");
    let new = admitted(&cluster, &[releases.examples("1.0.14"), objects::v1()].concat());
    let pool = cluster.create(&objects::owning_node_pool());
    eventually("Karpenter has seen the NodePool", || cluster.get(&path_of(&pool))["status"].is_object());

    let convert_with_both = |object: &Value| {
        let api_version = other_api_version(object);
        let real = karpenter.convert(object, &api_version);
        let pool = (node_pool_of(object) == name_of(&pool)).then_some(&pool);
        let stand_in = convert_in_pool(object.clone(), &api_version, pool);
        let differences = differences(&real, &stand_in);
        assert!(differences.is_empty(), "{}, as Karpenter and the stand-in have it: {differences:#?}", path_of(object));
        real
    };
    for (objects, expected) in [(old, CHANGED_IN_V1BETA1_OBJECTS), (new, CHANGED_IN_V1_OBJECTS)] {
        let mut changes = Vec::new();
        for object in &objects {
            let back = convert_with_both(&convert_with_both(object));
            for (path, change) in differences(object, &back) {
                if !is_karpenters_bookkeeping(&path) {
                    changes.push(format!("{} {} {path}: {change}", text(&object["kind"]), name_of(object)));
                }
            }
        }
        changes.sort();
        assert_eq!(changes, expected.trim().lines().collect::<Vec<_>>());
    }
}

/// Differences that lose nothing: a spelling, and a family that the alias repeats.
const DERIVED_AGAIN: [&str; 2] =
    ["NodePool \"100-cpu-limit-limitcpu100\" spec.limits.cpu", "EC2NodeClass \"family-and-alias\" spec.amiFamily"];

#[test]
fn a_rollback_to_v1beta1_is_blocked_for_the_values_that_the_webhook_drops() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    cluster.install_crds(&releases, "0.37.0");
    let _operator = cluster.operator(&releases).start();
    karpenter.roll_out("1.0.8");
    cluster.await_release(&releases, "1.0.8");
    let pool = cluster.create(&objects::owning_node_pool());
    eventually("Karpenter has seen the NodePool", || cluster.get(&path_of(&pool))["status"].is_object());

    let mut dropped = BTreeSet::new();
    for object in [releases.examples("1.0.14"), objects::v1()].concat() {
        // One of upstream's examples has a misspelt field, which a create prunes and an apply refuses.
        let stored = cluster.create(&object);
        let back =
            karpenter.convert(&karpenter.convert(&stored, &other_api_version(&stored)), text(&stored["apiVersion"]));
        let title = format!("{} \"{}\"", text(&stored["kind"]), name_of(&stored));
        dropped.extend(differences(&stored["spec"], &back["spec"]).keys().map(|path| format!("{title} spec{path}")));
    }
    dropped.retain(|value| !DERIVED_AGAIN.contains(&value.as_str()));

    let rollback = ["--to", "0.37.8", "--allow-downgrade", "-o", "json"];
    let plan = cluster.plan(&releases, &rollback).exits(3).json();
    let (mut blocked, mut entries) = (BTreeSet::new(), Vec::new());
    for blocker in items(&plan["blockers"]) {
        assert_eq!(blocker["reason"], "ValueWouldBeLost", "{blocker}");
        let paths = between(text(&blocker["message"]), " sets ", ", which").split(", ");
        blocked.extend(paths.map(|path| format!("{} {path}", text(&blocker["object"]))));
        entries.push(between(text(&blocker["remedy"]), "acceptLoss: [", "] (or"));
    }
    // A blocker names the field, and a difference each value in it.
    let unblocked: Vec<_> = dropped.iter().filter(|value| !blocked.iter().any(|it| value.starts_with(it))).collect();
    let needless: Vec<_> = blocked.iter().filter(|field| !dropped.iter().any(|it| it.starts_with(*field))).collect();
    assert!(unblocked.is_empty() && needless.is_empty(), "not blocked: {unblocked:#?}, not dropped: {needless:#?}");

    cluster.plan(&releases, &[&rollback[..], &["--accept-loss", &entries.join(",")]].concat()).succeeds();
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).and_then(|(_, rest)| rest.split_once(end)).unwrap_or_else(|| panic!("{text}")).0
}

/// Conversion adds the first of these annotations, and removes the second.
fn is_karpenters_bookkeeping(path: &str) -> bool {
    path.ends_with("/v1beta1-nodeclass-reference") || path.ends_with("/stored-version-migrated")
}

/// The objects with the defaults that the API server gives them, as a webhook would get them. None is stored.
fn admitted(cluster: &Cluster, objects: &[Value]) -> Vec<Value> {
    let admit = |object: &Value| {
        let path = format!("{}?dryRun=All", collection_of(object));
        let mut admitted = eventually(&format!("{} is admitted", path_of(object)), || {
            match cluster.request(Method::POST, &path, ("content-type", "application/json"), Some(object)) {
                Err(refusal) if [400, 422].contains(&refusal.code) => panic!("{refusal}"),
                answer => answer,
            }
        });
        // A create ignores the status.
        admitted["status"] = object["status"].clone();
        admitted
    };
    objects.iter().map(admit).collect()
}

fn other_api_version(object: &Value) -> String {
    let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap();
    format!("{group}/{}", if version == "v1" { "v1beta1" } else { "v1" })
}

/// Each path at which two objects differ, with both values. Null and empty values count as absent.
fn differences(left: &Value, right: &Value) -> BTreeMap<String, String> {
    let (mut lefts, mut rights) = (BTreeMap::new(), BTreeMap::new());
    collect_values(left, "", &mut lefts);
    collect_values(right, "", &mut rights);
    let show = |value: Option<&Value>| value.map_or("nothing".into(), Value::to_string);
    let differing = lefts.keys().chain(rights.keys()).filter(|path| lefts.get(*path) != rights.get(*path));
    differing.map(|path| (path.clone(), format!("{} -> {}", show(lefts.get(path)), show(rights.get(path))))).collect()
}

fn collect_values(value: &Value, path: &str, values: &mut BTreeMap<String, Value>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                collect_values(field, &format!("{path}.{name}"), values);
            }
        }
        Value::Array(entries) => {
            for (index, entry) in entries.iter().enumerate() {
                collect_values(entry, &format!("{path}[{index}]"), values);
            }
        }
        _ => {
            values.insert(path.into(), value.clone());
        }
    }
}
