//! Objects with the values that upstream's examples lack, and on which conversion does more than copy.

use support::*;

const TIME: &str = "2025-01-01T00:00:00Z";

/// The NodePool that the NodeClaims' label names, unless they say otherwise.
pub fn owning_node_pool() -> Value {
    merged(node_pool("v1", "default"), json!({"spec": {"template": {"spec": {"expireAfter": "48h"}}}}))
}

pub fn v1beta1() -> Vec<Value> {
    let pool = |name, spec| merged(node_pool("v1beta1", name), json!({"spec": spec}));
    let claim = |name, patch| merged(node_claim("v1beta1", name), patch);
    let class = |name, spec| merged(ec2_node_class("v1beta1", name), json!({"spec": spec}));
    let name_alone = json!({"nodeClassRef": {"apiVersion": null, "kind": null}});
    let (image, disk) = (json!([{"id": "ami-0123"}]), disk("2048Gi"));
    vec![
        lasting_node_pool(),
        pool("tuned", json!({"template": {"spec": {"kubelet": kubelet()}}})),
        pool("vague", json!({"template": {"spec": name_alone}})),
        pool(
            "scheduled",
            json!({"disruption": {"budgets": [{"nodes": "0", "schedule": "@daily", "duration": "90m"}]}}),
        ),
        pool("limited", json!({"limits": {"cpu": 1000, "memory": "1.5Ti", "example.com/gpu": "0.5"}, "weight": 5})),
        claim("tuned", json!({"spec": {"kubelet": kubelet()}, "status": claim_status()})),
        claim("vague", json!({"spec": name_alone})),
        claim("orphaned", json!({"metadata": {"labels": {"karpenter.sh/nodepool": "gone"}}})),
        claim("standalone", json!({"metadata": {"labels": null}})),
        class("chosen-image", json!({"amiSelectorTerms": image, "blockDeviceMappings": disk})),
        class("custom", json!({"amiFamily": "Custom", "amiSelectorTerms": image, "userData": "#!/bin/sh"})),
        class("ubuntu", json!({"amiFamily": "Ubuntu"})),
        class("ubuntu-in-full", json!({"amiFamily": "Ubuntu", "amiSelectorTerms": image, "blockDeviceMappings": disk})),
    ]
}

pub fn v1() -> Vec<Value> {
    let pool = |name, spec| merged(node_pool("v1", name), json!({"spec": spec}));
    let claim = |name, patch| merged(node_claim("v1", name), patch);
    let class = |name, spec| merged(ec2_node_class("v1", name), json!({"spec": spec}));
    let disruption = |policy, after| json!({"disruption": {"consolidationPolicy": policy, "consolidateAfter": after}});
    let budgets = json!([{"nodes": "0", "reasons": ["Drifted"]}]);
    let status = merged(claim_status(), json!({"lastPodEventTime": TIME}));
    let migrated = json!({"metadata": {"annotations": {"karpenter.sh/stored-version-migrated": "true"}}});
    let first_reference = json!({"kind": "EC2NodeClass", "name": "default"}).to_string();
    let annotations = json!({"compatibility.karpenter.sh/v1beta1-nodeclass-reference": first_reference});
    let once_converted = json!({"metadata": {"annotations": annotations}});
    let alias = |alias| json!([{"alias": alias}]);
    vec![
        pool("graceful", json!({"template": {"spec": {"terminationGracePeriod": "1h"}}})),
        pool("reasoned", json!({"disruption": {"consolidateAfter": "0s", "budgets": budgets}})),
        pool("patient", disruption("WhenEmptyOrUnderutilized", "5m")),
        pool("when-empty", disruption("WhenEmpty", "5m")),
        pool("foreign", json!({"template": {"spec": {"nodeClassRef": {"group": "example.com", "kind": "Class"}}}})),
        merged(node_pool("v1", "migrated"), migrated.clone()),
        merged(pool("repointed", json!({"template": {"spec": {"nodeClassRef": {"name": "newer"}}}})), once_converted),
        claim("graceful", json!({"spec": {"expireAfter": "48h", "terminationGracePeriod": "1h"}, "status": status})),
        claim("short-lived", json!({"spec": {"expireAfter": "1h"}})),
        claim("standalone", json!({"metadata": {"labels": null}, "spec": {"expireAfter": "1h"}})),
        class("tuned", json!({"kubelet": {"maxPods": 42}})),
        class("pinned", json!({"amiSelectorTerms": alias("al2023@v20240807")})),
        class("family-and-alias", json!({"amiFamily": "AL2023"})),
        class("custom-and-alias", json!({"amiFamily": "Custom", "amiSelectorTerms": alias("bottlerocket@latest")})),
        merged(ec2_node_class("v1", "migrated"), migrated),
    ]
}

fn kubelet() -> Value {
    json!({
        "maxPods": 42, "clusterDNS": ["127.0.0.10"], "kubeReserved": {"cpu": "1000m"}, "cpuCFSQuota": false,
        "evictionSoft": {"memory.available": "5%"}, "evictionSoftGracePeriod": {"memory.available": "1m"},
    })
}

fn claim_status() -> Value {
    let launched =
        json!({"type": "Launched", "status": "True", "reason": "Launched", "message": "", "lastTransitionTime": TIME});
    json!({"providerID": "aws:///zone-a/i-0123", "nodeName": "node-0", "capacity": {"cpu": "4"}, "conditions": [launched]})
}

fn disk(size: &str) -> Value {
    json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}])
}
