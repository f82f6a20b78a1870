//! The ways in which a value could go or change, and `acceptLoss`, the one way through.

use support::*;

use crate::steps::*;

#[test]
fn a_value_is_safe_through_every_api_version() {
    let cluster = Cluster::start();
    a_stored_version_that_is_not_served_blocks_until_it_is(&cluster);
    a_served_version_that_is_not_the_stored_one_counts_too(&cluster);
    a_version_that_is_not_served_goes_once_it_is_proved_empty(&cluster);
}

fn a_stored_version_that_is_not_served_blocks_until_it_is(cluster: &Cluster) {
    let mut unserved = crd_of(&[("v1alpha1", &["image", "legacy"]), ("v1", &["image"])]);
    unserved["spec"]["versions"][0]["served"] = false.into();
    let old = widget("v1alpha1", "old", json!({"image": "web", "legacy": "kept"}));
    let crds = [crd_of(&[("v1alpha1", &["image", "legacy"])]), unserved];
    let releases = begin_with(cluster, &crds, std::slice::from_ref(&old));
    let blocked = || {
        let sync = cluster.no_crd_changes(|| sync_widgets(cluster, &releases, "2.0.0", &[]).exits(3));
        assert_eq!(stored(cluster, WIDGETS, "old")["spec"], old["spec"]);
        sync.mentions(&["ValueWouldBeLost", "spec.legacy"]).text()
    };
    blocked();

    // Helm has put the CRD in place, so only the migration is left to us.
    replace_crds(cluster, &releases, "2.0.0");
    let accepting = cluster.for_widgets("plan", &releases, "2.0.0").args(&["--accept-loss", "Widget.spec.legacy"]);
    accepting.output().succeeds().mentions(&["LossAccepted", "may lose spec.legacy"]);
    run_in_shell(cluster, quoted(&blocked(), "kubectl patch", "), or"));
    assert_mentions(&blocked(), &["Remove the field"]);
    cluster.patch(&path_of(&old), &json!({"spec": {"legacy": null}}));
    sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "2.0.0");
    assert_eq!(cluster.stored_versions(WIDGETS), ["v1"]);
}

/// The usual end of an API version: it is no longer stored, then no longer served, and then gone.
fn a_version_that_is_not_served_goes_once_it_is_proved_empty(cluster: &Cluster) {
    let (old, new) = (("v1alpha1", &["image", "legacy"][..]), ("v1", &["image"][..]));
    let mut unserved = crd_of(&[old, new]);
    unserved["spec"]["versions"][0]["served"] = false.into();
    let crds = [crd_of(&[old]), crd_of(&[old, new]), unserved.clone(), crd_of(&[new])];
    let releases = begin_with(cluster, &crds, &widgets("v1alpha1", 3));
    for version in ["2.0.0", "3.0.0", "4.0.0"] {
        sync_widgets(cluster, &releases, version, &[]).succeeds();
    }
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 3);

    // On a cluster that we have not migrated ourselves, the objects have to be looked at.
    let releases = begin_with(cluster, &[unserved, crd_of(&[new])], &widgets("v1", 3));
    let blocked = sync_widgets(cluster, &releases, "2.0.0", &[]).exits(3).text();
    run_in_shell(cluster, quoted(&blocked, "kubectl patch", "), or"));
    sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "2.0.0");
}

fn a_served_version_that_is_not_the_stored_one_counts_too(cluster: &Cluster) {
    let all = &["image", "size"][..];
    let crds = [
        crd_of(&[("v1beta1", all), ("v1", all)]),
        crd_of(&[("v1beta1", all), ("v2alpha1", &["image"]), ("v1", all)]),
        crd_of(&[("v1beta1", &["image"]), ("v2alpha1", &["image"]), ("v1", all)]),
    ];
    let sized = |version| widget(version, "sized", json!({"image": "web", "size": "large"}));
    let releases = begin_with(cluster, &crds, &[sized("v1"), widget("v1", "plain", json!({"image": "web"}))]);

    let warned = sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    assert!(!warned.mentions(&["ValueAtRisk", "sized", "spec.size", "v2alpha1"]).text().contains("plain"));
    cluster
        .no_crd_changes(|| sync_widgets(cluster, &releases, "3.0.0", &[]).exits(3).mentions(&["sized", "spec.size"]));
    touch(cluster, &sized("v1beta1"));
    assert_eq!(stored(cluster, WIDGETS, "sized")["spec"]["size"], "large");
}

#[test]
fn nulls_and_embedded_metadata_block_and_each_entry_gives_up_its_own_value_alone() {
    let cluster = Cluster::start();
    let preserved = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let ports = json!({"type": "array", "items": object_of(json!({"alias": {"type": "string"}}))});
    let first = json!({
        "timeout": {"type": "integer", "nullable": true}, "template": preserved, "ports": ports, "tls": {"type": "boolean"},
    });
    let defaulting = merged(first.clone(), json!({"tls": {"default": true}}));
    let lossy = json!({
        "timeout": {"nullable": null, "default": 30}, "template": {"x-kubernetes-embedded-resource": true},
        "ports": {"items": {"properties": null}},
    });
    let lossy = merged(defaulting.clone(), lossy);
    let crds = [first, defaulting, lossy].map(|fields| widget_crd(&["v1"], json!({"spec": object_of(fields)})));
    let template = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "example.com/owner": "core"}});
    let full = widget("v1", "full", json!({"timeout": null, "template": template, "ports": [{"alias": "web"}]}));
    let releases = begin_with(&cluster, &crds, std::slice::from_ref(&full));

    // The remedy for a new default is to set the field.
    let plan = || cluster.for_widgets("plan", &releases, "2.0.0").output().succeeds();
    plan().mentions(&["DefaultAdded", "full", "spec.tls: true"]);
    cluster.patch(&path_of(&full), &json!({"spec": {"tls": false}}));
    assert!(!plan().text().contains("DefaultAdded"));
    cluster.create(&widget("v1", "bare", json!({"timeout": 1})));
    sync_widgets(&cluster, &releases, "2.0.0", &[]).succeeds().mentions(&["DefaultAdded", "bare"]);

    let sync = |entries: &[String]| sync_widgets(&cluster, &releases, "3.0.0", &["--accept-loss", &entries.join(",")]);
    let entries = cluster.no_crd_changes(|| {
        let entries = sync_widgets(&cluster, &releases, "3.0.0", &[]).exits(3).entries_to_accept();
        let paths = ["spec.ports[].alias", "spec.template.metadata.example.com/owner", "spec.timeout"];
        assert_eq!(entries, paths.map(|path| format!("Widget.{path}")));
        for kept in &entries {
            let others: Vec<_> = entries.iter().filter(|entry| *entry != kept).cloned().collect();
            assert_eq!(sync(&others).exits(3).entries_to_accept(), [kept.as_str()]);
        }
        assert_eq!(sync(&["Widget.spec".into(), "Gadget.spec.timeout".into()]).exits(3).entries_to_accept(), entries);
        entries
    });
    touch(&cluster, &full);
    let mut expected = full["spec"].clone();
    expected["tls"] = false.into();
    assert_eq!(stored(&cluster, WIDGETS, "full")["spec"], expected);

    // The API server would not drop this metadata, but fail every list.
    let odd = widget("v1", "odd", json!({"template": {"metadata": "text"}}));
    cluster.create(&odd);
    let with_metadata = [&entries[..], &["Widget.spec.template.metadata".into()]].concat();
    cluster.no_crd_changes(|| sync(&with_metadata).exits(3).mentions(&["odd", "spec.template.metadata", "unreadable"]));
    cluster.patch(&path_of(&odd), &json!({"spec": {"template": null}}));

    sync(&entries).succeeds().mentions(&["LossAccepted", "full", "spec.timeout", "spec.ports[0].alias"]);
    cluster.assert_crds(&releases, "3.0.0");
    assert!(!sync_widgets(&cluster, &releases, "3.0.0", &[]).succeeds().text().contains("LossAccepted"));
}

#[test]
fn the_way_back_from_1_0_is_blocked_for_what_conversion_drops() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    let _operator = cluster.settled_at(&releases, "1.0.14");
    let class = merged(ec2_node_class("v1", "tuned"), json!({"spec": {"kubelet": {"maxPods": 42}}}));
    let disruption = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "5m"});
    let pool = merged(node_pool("v1", "patient"), json!({"spec": {"disruption": disruption}}));
    cluster.create_all(&[class, pool.clone()]);

    let older = releases.workload_with_webhook("0.37.8", true);
    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
    cluster.deploy(&older);
    cluster.finish_rollout(&older);
    let status = cluster.await_status(KARPENTER, "the block", |it| it.is("Ready", "False", "ValueWouldBeLost"));
    let phrases = ["tuned", "spec.acceptLoss: [EC2NodeClass.spec.kubelet]", "patient", "consolidateAfter to 0s"];
    assert_mentions(&status.blockers("ValueWouldBeLost"), &phrases);
    assert_eq!(stored(&cluster, EC2NODECLASSES, "tuned")["spec"]["kubelet"]["maxPods"], 42);

    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless", "acceptLoss": ["EC2NodeClass.spec.kubelet"]}));
    let left = cluster.await_blocked(KARPENTER, "ValueWouldBeLost");
    assert!(left.contains("patient") && !left.contains("tuned"), "{left}");
    cluster.assert_crds(&releases, "1.0.14");

    cluster.patch(&path_of(&pool), &json!({"spec": {"disruption": {"consolidateAfter": "0s"}}}));
    let status = cluster.await_release(&releases, "0.37.8");
    assert_eq!(cluster.count_stored_as(EC2NODECLASSES, "v1beta1"), 1);
    assert_mentions(&status.warnings("LossAccepted"), &["tuned", "spec.kubelet"]);
}
