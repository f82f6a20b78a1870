//! Rollouts whose new pods fail.

use support::*;

use crate::harness::*;

#[test]
fn the_old_controller_launches_nodes_while_the_new_one_never_starts() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.install("1.8.2");
    karpenter.create_node_class("v1");
    cluster.create(&node_pool_with_a_minimum("default"));
    let _operator = cluster.operator(&releases).start();

    karpenter.never_start("1.14.1");
    karpenter.deploy("1.14.1");
    cluster.await_crds(&releases, "1.14.1");
    // The chart asks for two replicas, of which one may be unavailable.
    eventually("the rollout is stuck", || {
        let status = karpenter.deployment()["status"].take();
        status["replicas"] == 3 && status["updatedReplicas"] == 2 && status["availableReplicas"] == 1
    });
    karpenter.assert_launches_a_node("stuck", "default");
    assert_eq!(karpenter.running_versions(), ["1.8.2"]);

    karpenter.let_start("1.14.1");
    karpenter.await_rollout("1.14.1");
    cluster.await_release(&releases, "1.14.1");
}

#[test]
fn a_controller_that_crashes_for_want_of_its_api_version_recovers_once_the_operator_runs() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.install("0.37.0");
    karpenter.create_node_class("v1beta1");
    cluster.create(&launching_node_pool("v1beta1", "default"));

    karpenter.deploy("1.0.8");
    karpenter.await_log("failed to setup nodeclaim provider id indexer");
    // Two old pods and two new ones, and then the restarts.
    eventually("the new pods are in a crash loop", || karpenter.starts() > 5);
    assert_eq!(karpenter.deployment()["status"]["availableReplicas"], 1);

    let _operator = cluster.operator(&releases).start();
    karpenter.await_rollout("1.0.8");
    cluster.await_release(&releases, "1.0.8");
    karpenter.assert_launches_a_node("recovered", "default");
}

#[test]
fn nodes_launch_throughout_an_upgrade_to_v1_that_helm_rolls_back() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    cluster.helm_install(Helm::V3, "karpenter", &Chart::karpenter(&releases, "0.37.0"), NAMESPACE).succeeds();
    karpenter.await_rollout("0.37.0");
    karpenter.create_node_class("v1beta1");
    cluster.create(&launching_node_pool("v1beta1", "default"));
    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "0.37.0");
    karpenter.assert_launches_a_node("before", "default");

    karpenter.never_start("1.0.8");
    let chart = Chart::karpenter(&releases, "1.0.8");
    let mut helm = cluster.command(Helm::V3.program());
    helm.args(["upgrade", "karpenter", &chart.path(), "-n", NAMESPACE, "--atomic", "--timeout=30s"]);
    let mut helm = Daemon::spawn(&mut helm, cluster.fresh_path("helm.log"), 20);
    eventually("the CRDs have v1", || {
        CORE_CRDS.iter().all(|crd| items(&cluster.crd(crd)["spec"]["versions"]).len() == 2)
    });
    for launch in 0.. {
        karpenter.assert_launches_a_node(&format!("during-{launch}"), "default");
        if !helm.is_running() {
            break;
        }
    }
    assert_mentions(&helm.log(), &["has been rolled back"]);

    karpenter.await_rollout("0.37.0");
    cluster.await_release(&releases, "0.37.0");
    karpenter.assert_launches_a_node("after", "default");
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1"), 0);
    karpenter.assert_no_node_was_disrupted();
}
