//! Objects that are stored in an API version which their CRD no longer has.

use support::*;

use crate::{proof::*, steps::*};

#[test]
fn stranded_node_pools_are_named_and_come_back_whole_by_the_steps_in_the_message() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let strand = || {
        drop(crossed_by_hand(&cluster, &releases, "1.0.14"));
        CORE_CRDS.iter().for_each(|crd| trim_by_hand(&cluster, crd, "v1"));
        replace_crds(&cluster, &releases, "1.1.0");
        cluster.deploy(&releases.workload("1.1.0"));
        eventually("lists fail", || cluster.try_get(&objects_path(NODEPOOLS, "v1")).is_err());
    };

    strand();
    let mut operator = cluster.operator(&releases).start();
    let advice = cluster.await_blocked(KARPENTER, "ObjectsStranded");
    assert_mentions(&advice, &[NODEPOOLS, "v1beta1", "Move the controller to 1.0.14"]);
    cluster.plan(&releases, &[]).exits(3).mentions(&["ObjectsStranded"]);
    let webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    eventually("the NodePool is migrated", || cluster.count_stored_as(NODEPOOLS, "v1") == 1);
    cluster.await_status(KARPENTER, "Ready", |status| status.condition("Ready")["status"] == "True");
    assert_pool_is_whole_in_v1(&cluster);
    drop(webhook);
    cluster.upgrade_to(&releases, "1.1.0");
    assert_pool_is_whole_in_v1(&cluster);
    operator.terminate();

    // A person puts the CRDs of 1.0.14 back while 1.1.0 still runs, so nothing converts yet.
    strand();
    replace_crds(&cluster, &releases, "1.0.14");
    cluster.no_crd_changes(|| cluster.sync(&releases, &["--wait-seconds", "1"]).exits(3).mentions(&["1.0.14"]));
    assert_eq!(stored(&cluster, NODEPOOLS, "lasting")["spec"]["disruption"]["expireAfter"], "Never");
    let _webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    cluster.sync(&releases, &[]).succeeds();
    assert_pool_is_whole_in_v1(&cluster);
}

#[test]
fn a_version_that_is_put_back_by_hand_stays_while_an_object_needs_it() {
    let cluster = Cluster::start();
    let old = crd_of(&[("v1alpha1", &["image", "legacy"])]);
    let both = crd_of(&[("v1alpha1", &["image", "legacy"]), ("v1", &["image"])]);
    let first = widget("v1alpha1", "first", json!({"image": "web", "legacy": "kept"}));
    let releases =
        begin_with(&cluster, &[old, both.clone(), crd_of(&[("v1", &["image"])])], std::slice::from_ref(&first));
    replace_crds(&cluster, &releases, "2.0.0");
    trim_by_hand(&cluster, WIDGETS, "v1");
    replace_crds(&cluster, &releases, "3.0.0");
    eventually("lists fail", || cluster.try_get(&objects_path(WIDGETS, "v1")).is_err());
    sync_widgets(&cluster, &releases, "3.0.0", &[]).exits(3).mentions(&["ObjectsStranded", "v1alpha1"]);

    cluster
        .edit_crd(WIDGETS, &json!([{"op": "add", "path": "/spec/versions/0", "value": both["spec"]["versions"][0]}]));
    cluster.no_crd_changes(|| {
        sync_widgets(&cluster, &releases, "3.0.0", &[]).exits(3).mentions(&["first", "spec.legacy"])
    });
    assert_eq!(stored(&cluster, WIDGETS, "first")["spec"], first["spec"]);

    cluster.patch(&path_of(&first), &json!({"spec": {"legacy": null}}));
    sync_widgets(&cluster, &releases, "3.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "3.0.0");
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 1);
}
