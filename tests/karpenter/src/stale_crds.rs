//! The problem that the operator exists for.

use support::*;

use crate::harness::*;

#[test]
fn no_node_launches_on_stale_crds_until_the_operator_runs() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.install("1.8.2");
    karpenter.create_node_class("v1");
    cluster.create(&node_pool_with_a_minimum("default"));
    karpenter.assert_launches_a_node("before", "default");

    // The pods look healthy, and only the log tells what is wrong.
    karpenter.roll_out("1.14.1");
    let starts = karpenter.starts();
    let pod = karpenter.pending_pod("after", "default");
    karpenter.await_log(r#"Unsupported value: \"Gte\""#);
    karpenter.assert_gets_no_node(&pod, seconds(12));
    cluster.assert_crds(&releases, "1.8.2");

    let _operator = cluster.operator(&releases).start();
    karpenter.assert_gets_a_node(&pod);
    cluster.await_release(&releases, "1.14.1");
    assert_eq!(karpenter.starts(), starts, "Karpenter was restarted");
}

#[test]
fn a_controller_that_started_without_its_crds_launches_nodes_after_the_restart_that_is_advised() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.deploy("1.14.1");
    eventually("the pods have started", || karpenter.starts() >= 2);

    let _operator = cluster.operator(&releases).start();
    let restart = format!("-n {NAMESPACE} rollout restart deployment karpenter");
    assert_mentions(&cluster.await_warning(KARPENTER, "RestartMayBeNeeded"), &[&restart]);
    cluster.kubectl(&restart.split(' ').collect::<Vec<_>>()).succeeds();

    karpenter.await_rollout("1.14.1");
    karpenter.create_node_class("v1");
    cluster.create(&launching_node_pool("v1", "default"));
    karpenter.assert_launches_a_node("restarted", "default");
}
