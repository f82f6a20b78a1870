//! Going back.

use support::*;

use crate::migration::Fleet;

#[test]
fn a_rollback_keeps_the_crds_unless_asked_and_never_erases_a_value() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let _operator = cluster.settled_at(&releases, "1.8.0");
    let pool = path_of(&cluster.create(&static_node_pool("static")));
    let older = releases.workload("1.7.0");
    let loss = [r#"NodePool "static""#, "spec.replicas", "1.7.0"];

    cluster.no_crd_changes(|| {
        cluster.deploy(&older);
        let status = cluster.await_status(KARPENTER, "CRDsAhead", |it| it.is("Ready", "True", "CRDsAhead"));
        assert_eq!([&status.0["controllerVersion"], &status.0["crdVersion"]], ["1.7.0", "1.8.0"]);
        cluster.sync(&releases, &[]).succeeds();

        cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
        assert_mentions(&cluster.await_not_ready(KARPENTER, "RolloutInProgress"), &["rollout"]);
        cluster.finish_rollout(&older);
        assert_mentions(&cluster.await_blocked(KARPENTER, "ValueWouldBeLost"), &loss);
        cluster.sync(&releases, &["--allow-downgrade"]).exits(3).mentions(&loss);
    });
    assert_eq!(cluster.patch(&pool, &json!({"metadata": {"labels": {"touched": "yes"}}}))["spec"]["replicas"], 5);

    // A NodePool cannot change between static and dynamic, so it has to go.
    cluster.delete(&pool);
    cluster.await_release(&releases, "1.7.0");
}

#[test]
fn upstreams_rollback_from_1_0_to_0_37_8_stores_everything_as_v1beta1_again() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.0");
    let fleet = Fleet::create(&cluster, &releases, 20);
    let _webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    cluster.await_release(&releases, "1.0.14");
    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
    let roll_back = |workload: Workload| {
        cluster.deploy(&workload);
        cluster.finish_rollout(&workload);
    };

    cluster.no_crd_changes(|| {
        roll_back(releases.workload("0.37.0"));
        assert_mentions(&cluster.await_blocked(KARPENTER, "StoredVersionDropped"), &["v1", "0.37.8"]);
        cluster.sync(&releases, &["--allow-downgrade"]).exits(3).mentions(&["0.37.8"]);
    });

    roll_back(releases.workload_with_webhook("0.37.8", true));
    cluster.await_release(&releases, "0.37.8");
    fleet.assert_stored_as(&cluster, "v1beta1");

    // The step that was blocked above is now open.
    roll_back(releases.workload("0.37.0"));
    cluster.await_release(&releases, "0.37.0");
    fleet.assert_stored_as(&cluster, "v1beta1");
    cluster.apply(&lasting_node_pool(), "tester");
}

#[test]
fn a_rollback_from_a_backport_leaves_no_crd_pointing_at_a_missing_webhook() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let webhook = cluster.deploy_with_webhook(&releases.workload("0.37.8"));
    cluster.sync(&releases, &[]).succeeds();
    cluster.create(&lasting_node_pool());

    drop(webhook);
    cluster.deploy(&releases.workload("0.37.0"));
    cluster.sync(&releases, &[]).succeeds().mentions(&["ahead"]);
    cluster.assert_crds(&releases, "0.37.8");
    assert_eq!(cluster.crd(NODEPOOLS)["spec"]["conversion"], json!({"strategy": "None"}));
    assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["disruption"]["expireAfter"], "Never");
}
