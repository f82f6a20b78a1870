//! The controller goes back, and the CRDs stay.

use support::*;

use crate::harness::*;

#[test]
fn a_controller_that_is_rolled_back_launches_nodes_on_the_newer_crds() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.install("1.14.1");
    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "1.14.1");
    karpenter.create_node_class("v1");
    cluster.create(&node_pool_with_a_minimum("default"));
    karpenter.assert_launches_a_node("before", "default");
    let newer_claim = cluster.stored(NODECLAIMS).remove(0);
    assert_mentions(&newer_claim["spec"].to_string(), &["Gte"]);

    cluster.no_crd_changes(|| {
        karpenter.roll_out("1.8.2");
        cluster.await_status(KARPENTER, "CRDsAhead", |status| status.is("Ready", "True", "CRDsAhead"));
        karpenter.assert_launches_a_node("after", "default");
    });

    cluster.assert_crds(&releases, "1.14.1");
    assert_eq!(cluster.get(&path_of(&newer_claim))["spec"], newer_claim["spec"]);
    karpenter.assert_no_node_was_disrupted();
}

#[test]
fn a_controller_with_a_webhook_starts_on_crds_that_no_longer_name_it() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let karpenter = Karpenter::start_kubelet(&cluster, &releases);
    karpenter.install("1.8.2");
    let _operator = cluster.operator(&releases).start();
    cluster.await_release(&releases, "1.8.2");
    karpenter.create_node_class("v1");
    cluster.create(&launching_node_pool("v1", "default"));

    cluster.no_crd_changes(|| {
        karpenter.roll_out("1.0.8");
        cluster.await_status(KARPENTER, "CRDsAhead", |status| status.is("Ready", "True", "CRDsAhead"));
        karpenter.assert_launches_a_node("after", "default");
    });
}
