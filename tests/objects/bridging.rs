//! A release drops the stored version, and none before it has moved the objects out.

use support::*;

use crate::steps::*;

const TOPICS: &str = "kafkatopics.kafka.strimzi.io";

#[test]
fn strimzi_is_bridged_from_v1beta2_to_v1() {
    let Some(charts) = Releases::real("charts/strimzi-kafka-operator") else { return };
    let (cluster, releases) = (Cluster::start(), Releases::empty());
    for version in ["0.51.0", "1.0.1"] {
        releases.write(&format!("{version}/crds/topics.yaml"), charts.crd(version, TOPICS).to_string());
    }
    let spec = cluster.spec_file(merged(widget_spec(&releases), json!({"groups": ["kafka.strimzi.io"]})));
    let sync = |version| {
        cluster.deploy(&widget_controller(version));
        cluster.sync(&releases, &["-f", &spec])
    };
    sync("0.51.0").succeeds();
    let topic = json!({
        "apiVersion": "kafka.strimzi.io/v1beta2", "kind": "KafkaTopic", "metadata": {"name": "orders", "namespace": "default"},
        "spec": {"partitions": 3, "config": {"retention.ms": 1000}},
    });
    cluster.apply(&topic, "argocd-controller");

    sync("1.0.1").succeeds().mentions(&["APIVersionInUse", "orders", "argocd-controller", "v1beta2"]);
    cluster.assert_crds(&releases, "1.0.1");
    assert_eq!(cluster.stored_versions(TOPICS), ["v1"]);
    let now = stored(&cluster, TOPICS, "orders");
    assert_eq!((text(&now["apiVersion"]), &now["spec"]), ("kafka.strimzi.io/v1", &topic["spec"]));
    cluster.apply(&merged(topic, json!({"apiVersion": "kafka.strimzi.io/v1"})), "argocd-controller");

    no_bridge_is_built_that_an_object_could_not_cross(&cluster);
}

fn no_bridge_is_built_that_an_object_could_not_cross(cluster: &Cluster) {
    let mut new = crd_of(&[("v1", &["image"])]);
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] = json!(["image"]);
    let lossy = widget("v1alpha1", "lossy", json!({"image": "web", "legacy": "kept"}));
    let invalid = widget("v1alpha1", "invalid", json!({}));
    let crds = [crd_of(&[("v1alpha1", &["image", "legacy"])]), new];
    let releases = begin_with(cluster, &crds, &[lossy.clone(), invalid.clone()]);
    let sync = || sync_widgets(cluster, &releases, "2.0.0", &[]);

    cluster.no_crd_changes(|| {
        sync().exits(3).mentions(&["ValueWouldBeLost", "lossy", "spec.legacy"]);
        cluster.patch(&path_of(&lossy), &json!({"spec": {"legacy": null}}));
        sync().exits(3).mentions(&["StoredVersionDropped", "invalid", "image"]);
    });
    cluster.patch(&path_of(&invalid), &json!({"spec": {"image": "web"}}));
    sync().succeeds();
    cluster.assert_crds(&releases, "2.0.0");
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 2);
}

#[test]
fn storage_that_only_narrows_waits_for_the_old_pods() {
    let cluster = Cluster::start();
    let crds = [crd_of(&[("v1alpha1", &["size"])]), crd_of(&[("v1alpha1", &["size"]), ("v1", &[])])];
    let releases = begin_with(&cluster, &crds, &[]);

    sync_widgets(&cluster, &releases, "1.0.0", &["--to", "2.0.0"]).succeeds().mentions(&["keeps storing v1alpha1"]);
    let sized = cluster.create(&widget("v1alpha1", "sized", json!({"size": "large"})));
    assert_eq!(stored(&cluster, WIDGETS, "sized")["spec"]["size"], "large");

    sync_widgets(&cluster, &releases, "2.0.0", &[]).exits(3).mentions(&["ValueWouldBeLost", "sized"]);
    cluster.delete(&path_of(&sized));
    sync_widgets(&cluster, &releases, "2.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "2.0.0");
}
