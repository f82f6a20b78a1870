//! Karpenter objects that both the sample releases and the real ones accept. Vary them with `merged`.

use serde_json::{Value, json};

use super::Api;

pub const KUBELET_ANNOTATION: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

fn claim_spec(version: &str) -> Value {
    let mut class = json!({"kind": "EC2NodeClass", "name": "default"});
    match version {
        "v1" => class["group"] = "karpenter.k8s.aws".into(),
        _ => class["apiVersion"] = format!("karpenter.k8s.aws/{version}").into(),
    }
    json!({"nodeClassRef": class, "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]})
}

/// `version` is `v1` or `v1beta1`.
pub fn node_pool(version: &str, name: &str) -> Value {
    json!({
        "apiVersion": format!("karpenter.sh/{version}"), "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": claim_spec(version)}},
    })
}

/// A NodePool with `spec.replicas`, which came in 1.8.
pub fn static_node_pool(name: &str) -> Value {
    super::merged(node_pool("v1", name), json!({"spec": {"replicas": 5}}))
}

/// With a label, an annotation and Karpenter's finalizer, so deleting it takes [`Api::release_and_delete`].
pub fn node_claim(version: &str, name: &str) -> Value {
    let metadata = json!({
        "name": name, "labels": {"karpenter.sh/nodepool": "default"},
        "annotations": {"example.com/note": format!("about {name}")}, "finalizers": ["karpenter.sh/termination"],
    });
    json!({"apiVersion": format!("karpenter.sh/{version}"), "kind": "NodeClaim", "metadata": metadata, "spec": claim_spec(version)})
}

/// A NodeClaim as Karpenter 1.9 writes it: the CRDs before 1.9 do not know the operator `Gte`.
pub fn node_claim_of_1_9(name: &str) -> Value {
    let requirement = json!({"key": "karpenter.k8s.aws/instance-generation", "operator": "Gte", "values": ["3"]});
    super::merged(node_claim("v1", name), json!({"spec": {"requirements": [requirement]}}))
}

pub fn ec2_node_class(version: &str, name: &str) -> Value {
    let terms = json!([{"tags": {"karpenter.sh/discovery": "demo"}}]);
    let mut spec = json!({"role": "node", "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms});
    match version {
        "v1" => spec["amiSelectorTerms"] = json!([{"alias": "al2023@latest"}]),
        _ => spec["amiFamily"] = "AL2".into(),
    }
    json!({"apiVersion": format!("karpenter.k8s.aws/{version}"), "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": spec})
}

pub fn claim_name(index: usize) -> String {
    format!("claim-{index:05}")
}

impl Api {
    /// Creates `claim-00000` and so on, in parallel.
    pub fn create_node_claims(&self, version: &str, count: usize) {
        self.create_all(&(0..count).map(|index| node_claim(version, &claim_name(index))).collect::<Vec<_>>());
    }

    /// Drops an object's finalizers, as its controller would in the end, and deletes it.
    pub fn release_and_delete(&self, path: &str) {
        self.patch(path, &json!({"metadata": {"finalizers": null}}));
        if self.exists(path) {
            self.delete(path);
        }
    }
}
