//! Pods that need a node, and the scheduler's and the new node's part in giving them one.

use std::{thread::sleep, time::Duration};

use reqwest::Method;
use support::*;

use super::Karpenter;

/// Each Pod selects a value of its own for this label, so no other Pod's node will do.
const POD_LABEL: &str = "example.com/for-pod";

/// A NodePool that can launch the node for a pending Pod. `version` is `v1` or `v1beta1`.
pub fn launching_node_pool(version: &str, name: &str) -> Value {
    with_requirement(node_pool(version, name), json!({"key": POD_LABEL, "operator": "Exists"}))
}

/// A v1 NodePool with the operator `Gt`, as most of upstream's examples have. From 1.9 on, Karpenter writes
/// that into its NodeClaims as `Gte`, which older CRDs refuse.
pub fn node_pool_with_a_minimum(name: &str) -> Value {
    let minimum = json!({"key": "karpenter.kwok.sh/instance-cpu", "operator": "Gt", "values": ["1"]});
    with_requirement(launching_node_pool("v1", name), minimum)
}

fn with_requirement(mut pool: Value, requirement: Value) -> Value {
    pool["spec"]["template"]["spec"]["requirements"].as_array_mut().unwrap().push(requirement);
    pool
}

pub struct PendingPod {
    name: String,
}

impl Karpenter<'_> {
    /// Creates the EC2NodeClass that the NodePools refer to, and reports it ready as AWS's controller would.
    pub fn create_node_class(&self, version: &str) {
        let class = self.cluster.create(&ec2_node_class(version, "default"));
        let now = &class["metadata"]["creationTimestamp"];
        // AWS's type derives Ready from the other four.
        let conditions = ["Ready", "AMIsReady", "SubnetsReady", "SecurityGroupsReady", "InstanceProfileReady"].map(
            |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now}),
        );
        self.cluster.patch(&format!("{}/status", path_of(&class)), &json!({"status": {"conditions": conditions}}));
    }

    /// Creates a Pod that needs a new node from that NodePool, and marks it unschedulable.
    pub fn pending_pod(&self, name: &str, pool: &str) -> PendingPod {
        let cluster = self.cluster;
        eventually("Pods can be created", || cluster.exists("/api/v1/namespaces/default/serviceaccounts/default"));
        let container = json!({"name": "app", "image": "app.invalid/app", "resources": {"requests": {"cpu": "100m"}}});
        let pod = cluster.create(&json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
            "spec": {"containers": [container], "nodeSelector": {"karpenter.sh/nodepool": pool, POD_LABEL: name}},
        }));
        let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        cluster.patch(&format!("{}/status", path_of(&pod)), &json!({"status": {"conditions": [unschedulable]}}));
        PendingPod { name: name.into() }
    }

    /// Waits for Karpenter to launch the Pod's node, runs the Pod there, and waits until Karpenter has seen that.
    #[track_caller]
    pub fn assert_gets_a_node(&self, pod: &PendingPod) {
        let name = &pod.name;
        let node =
            eventually(&format!("Karpenter has launched a node for the Pod {name}"), || self.nodes_for(pod).pop());
        self.await_registration(&node);
        self.run_on(pod, &node);
        eventually(&format!("Karpenter has initialized the node for the Pod {name}"), || {
            self.cluster.get(&node_path(&node))["metadata"]["labels"]["karpenter.sh/initialized"] == "true"
        });
    }

    /// Karpenter tries again for a pending Pod every ten seconds, so a shorter period shows little.
    #[track_caller]
    pub fn assert_gets_no_node(&self, pod: &PendingPod, period: Duration) {
        throughout(period, &format!("the Pod {} has no node", pod.name), || self.nodes_for(pod).is_empty());
    }

    /// A new pending Pod of that name gets a node from that NodePool.
    #[track_caller]
    pub fn assert_launches_a_node(&self, pod: &str, pool: &str) {
        self.assert_gets_a_node(&self.pending_pod(pod, pool));
    }

    fn nodes_for(&self, pod: &PendingPod) -> Vec<Value> {
        self.cluster.list(&format!("/api/v1/nodes?labelSelector={POD_LABEL}={}", pod.name))
    }

    /// kwok can create a Node before Karpenter knows its ID. Karpenter then looks again only when the Node
    /// changes, which a real one does with each heartbeat.
    #[track_caller]
    fn await_registration(&self, node: &Value) {
        let mut heartbeats = 0;
        eventually(&format!("Karpenter has registered the node {}", name_of(node)), || {
            sleep(Duration::from_millis(500));
            heartbeats += 1;
            let heartbeat = json!({"metadata": {"annotations": {"example.com/heartbeats": heartbeats.to_string()}}});
            self.cluster.patch(&node_path(node), &heartbeat)["metadata"]["labels"]["karpenter.sh/registered"] == "true"
        });
    }

    /// The Pod is bound before the node is ready, so that Karpenter never sees an empty node to remove.
    fn run_on(&self, pod: &PendingPod, node: &Value) {
        let (cluster, pod_path) = (self.cluster, format!("/api/v1/namespaces/default/pods/{}", pod.name));
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod.name}, "target": {"name": name_of(node)},
        });
        let header = ("content-type", "application/json");
        cluster.request(Method::POST, &format!("{pod_path}/binding"), header, Some(&binding)).unwrap();
        cluster.patch(&format!("{pod_path}/status"), &json!({"status": {"phase": "Running"}}));

        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        cluster.patch(&format!("{}/status", node_path(node)), &ready);
        // The API server taints every new Node as not ready.
        cluster.patch(&node_path(node), &json!({"spec": {"taints": null}}));
    }
}

/// The items of a list of Nodes have no `kind`, which `path_of` needs.
fn node_path(node: &Value) -> String {
    format!("/api/v1/nodes/{}", name_of(node))
}
