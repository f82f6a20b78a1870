//! `status.storedVersions` is only a claim. A version or a webhook goes on proof of our own.

use support::*;

use crate::steps::*;

/// A cluster that was taken from 0.37 to a 1.0 release without us. Its NodePool is still stored as v1beta1.
pub fn crossed_by_hand(cluster: &Cluster, releases: &Releases, version: &str) -> Webhook {
    cluster.remove_crds();
    cluster.install_crds(releases, "0.37.0");
    cluster.create(&lasting_node_pool());
    cluster.deploy(&releases.workload(version));
    replace_crds(cluster, releases, version);
    let webhook = Webhook::start(cluster, &releases.workload(version));
    eventually("the webhook converts", || cluster.try_get(&path_of(&node_pool("v1", "lasting"))));
    eventually("every CRD has its CA", || {
        let client = |crd| cluster.crd(crd)["spec"]["conversion"]["webhook"]["clientConfig"].take();
        CORE_CRDS.into_iter().all(|crd| client(crd)["caBundle"] == webhook.ca_bundle())
    });
    webhook
}

#[track_caller]
pub fn assert_pool_is_whole_in_v1(cluster: &Cluster) {
    let pool = stored(cluster, NODEPOOLS, "lasting");
    assert_eq!([&pool["apiVersion"], &pool["spec"]["template"]["spec"]["expireAfter"]], ["karpenter.sh/v1", "Never"]);
    assert_eq!(cluster.stored_versions(NODEPOOLS), ["v1"]);
    assert_eq!(cluster.list(&objects_path(NODEPOOLS, "v1")).len(), 1);
}

#[test]
fn a_list_of_stored_versions_that_was_trimmed_by_hand_is_not_believed() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let mut webhook = crossed_by_hand(&cluster, &releases, "1.0.1");
    CORE_CRDS.iter().for_each(|crd| trim_by_hand(&cluster, crd, "v1"));

    // The controller moves on, and its webhook goes with it.
    webhook.stop();
    cluster.deploy(&releases.workload("1.1.0"));
    cluster.no_crd_changes(|| {
        let sync = cluster.sync(&releases, &["--wait-seconds", "1"]);
        sync.exits(3).mentions(&["StoredVersionDropped", "v1beta1", "1.0.14"]);
        cluster.plan(&releases, &[]).exits(3).mentions(&["StoredVersionDropped"]);
    });
    assert_eq!(cluster.count_stored_as(NODEPOOLS, "v1beta1"), 1);

    cluster.deploy(&releases.workload("1.0.1"));
    webhook.resume();
    assert_eq!(planned(&cluster.plan_json(&releases, &["--to", "1.1.0"]), NODEPOOLS)["objectsToMigrate"], 1);
    cluster.sync(&releases, &["--to", "1.1.0"]).succeeds();
    cluster.assert_crds(&releases, "1.1.0");
    assert_pool_is_whole_in_v1(&cluster);
}

#[test]
fn a_dead_webhook_with_nothing_left_to_convert_is_proved_harmless_and_removed() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let migrated_but_not_trimmed = || {
        let webhook = crossed_by_hand(&cluster, &releases, "1.0.14");
        touch(&cluster, &node_pool("v1", "lasting"));
        drop(webhook);
        assert_eq!(cluster.count_stored_as(NODEPOOLS, "v1"), 1);
        assert_eq!(cluster.stored_versions(NODEPOOLS), ["v1beta1", "v1"]);
    };
    let assert_repaired = |version| {
        cluster.assert_crds(&releases, version);
        assert_pool_is_whole_in_v1(&cluster);
        assert_eq!(cluster.crd(NODEPOOLS)["spec"]["conversion"], json!({"strategy": "None"}));
        assert_eq!(stored(&cluster, NODEPOOLS, "lasting")["metadata"]["managedFields"][0]["manager"], "tester");
    };

    migrated_but_not_trimmed();
    cluster.deploy(&releases.workload("1.5.0"));
    cluster.sync(&releases, &[]).succeeds();
    assert_repaired("1.5.0");

    // Karpenter is uninstalled, and its CRDs are left.
    migrated_but_not_trimmed();
    cluster.undeploy(&releases.workload("1.0.14"));
    let advice = cluster.sync(&releases, &[]).exits(3).mentions(&["WebhookServiceMissing"]).text();
    let command: Vec<_> = quoted(&advice, "sync --to", " (").split(' ').collect();
    cluster.sync(&releases, &command[1..]).succeeds();
    assert_repaired("1.0.14");
}

#[test]
fn the_proof_is_got_early_so_that_an_upgrade_rewrites_nothing_again() {
    let cluster = Cluster::start();
    let releases = begin_with(&cluster, &moving_to_v1(), &widgets("v1alpha1", 30));
    let rewrites_of = |version| {
        let audit = cluster.audit(PIPELINE);
        sync_widgets(&cluster, &releases, version, &[]).succeeds();
        cluster.assert_crds(&releases, version);
        audit.writes().iter().filter(|write| write.resource == "widgets").count()
    };
    kubernetes_own_migrator_is_left_to_finish(&cluster, &releases);

    // Someone else has upgraded the CRD, and trimmed it without migrating.
    replace_crds(&cluster, &releases, "2.0.0");
    trim_by_hand(&cluster, WIDGETS, "v1");
    assert_eq!(rewrites_of("2.0.0"), 30);
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 30);
    assert_eq!(rewrites_of("2.0.0"), 0);

    // What is left to do afterwards is the field manager's entry, which names the dropped version.
    let audit = cluster.audit(PIPELINE);
    rewrites_of("3.0.0");
    let before_the_crd = audit.writes().into_iter().take_while(|write| !write.is_crd_write(WIDGETS));
    assert_eq!(before_the_crd.collect::<Vec<_>>(), []);
}

fn kubernetes_own_migrator_is_left_to_finish(cluster: &Cluster, releases: &Releases) {
    let set_condition = |status: &str| {
        let mut conditions = items(&cluster.crd(WIDGETS)["status"]["conditions"]).to_vec();
        conditions.retain(|condition| condition["type"] != "StorageMigrating");
        conditions.push(json!({"type": "StorageMigrating", "status": status, "reason": "MigrationRunning"}));
        cluster.patch(&format!("{}/status", crd_path(WIDGETS)), &json!({"status": {"conditions": conditions}}));
    };
    set_condition("True");
    let before = cluster.stored(WIDGETS);
    cluster.no_crd_changes(|| sync_widgets(cluster, releases, "2.0.0", &[]).exits(3).mentions(&["StorageMigrating"]));
    assert_eq!(cluster.stored(WIDGETS), before);
    set_condition("False");
    cluster.for_widgets("plan", releases, "2.0.0").output().succeeds();
}

#[test]
fn a_v1_object_that_is_created_right_after_the_crds_holds_nothing_up() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    cluster.install_crds(&releases, "0.37.0");
    cluster.deploy(&releases.workload("1.7.0"));
    let _operator = cluster.operator(&releases).settle_seconds(None).start();
    cluster
        .create(&merged(node_pool("v1", "lasting"), json!({"spec": {"template": {"spec": {"expireAfter": "Never"}}}})));
    cluster.await_release(&releases, "1.7.0");
    assert_pool_is_whole_in_v1(&cluster);
}

#[test]
fn no_value_goes_through_a_version_that_is_not_served() {
    let cluster = Cluster::start();
    let unserving = |mut crd: Value, index: usize| {
        crd["spec"]["versions"][index]["served"] = false.into();
        crd
    };
    let sized = [widget("v1beta1", "sized", json!({"size": "large"}))];
    let size_in_etcd = || stored(&cluster, WIDGETS, "sized")["spec"]["size"].take();

    // A release makes a stub of the old version, which is said to hold no object.
    let old = crd_of(&[("v1beta1", &["size"])]);
    let both = unserving(crd_of(&[("v1beta1", &["size"]), ("v1", &["size"])]), 0);
    let stub = unserving(crd_of(&[("v1beta1", &[]), ("v1", &["size"])]), 0);
    let releases = begin_with(&cluster, &[old, both, stub], &sized);
    replace_crds(&cluster, &releases, "2.0.0");
    trim_by_hand(&cluster, WIDGETS, "v1");
    sync_widgets(&cluster, &releases, "3.0.0", &[]).succeeds();
    touch(&cluster, &widget("v1", "sized", json!({})));
    assert_eq!(size_in_etcd(), "large");

    // The storage version is not served, and the first version that is lacks the field.
    let hidden = unserving(crd_of(&[("v1alpha1", &[]), ("v1beta1", &["size"]), ("v1", &["size"])]), 2);
    let releases = begin_with(&cluster, &[hidden], &sized);
    sync_widgets(&cluster, &releases, "1.0.0", &[]).succeeds();
    assert_eq!(size_in_etcd(), "large");
}

#[test]
fn a_few_objects_are_proved_before_their_old_version_can_no_longer_be_read() {
    let cluster = Cluster::start();
    let mut unserved = widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]);
    unserved["spec"]["versions"][0]["served"] = false.into();
    take(&mut unserved, "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/b");
    let releases = widget_releases(&[
        widget_crd_with(&["v1alpha1", "v1"], &["a", "b"]),
        unserved,
        widget_crd_with(&["v1"], &["a"]),
    ]);
    cluster.for_widgets("sync", &releases, "1.0.0").output().succeeds();
    cluster.create(&widget("v1", "one", json!({"a": "kept"})));
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        cluster.for_widgets("sync", &releases, version).output().succeeds();
    }
    cluster.assert_crds(&releases, "3.0.0");
    assert_eq!(cluster.stored(WIDGETS)[0]["spec"], json!({"a": "kept"}));
}
