//! A change of API version comes in steps, each of which leaves the running pods what they use.

use support::*;

use crate::vocabulary::*;

#[test]
fn storage_switches_once_the_webhook_has_answered_and_v1beta1_outlasts_the_old_pods() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let _operator = cluster.settled_at(&releases, "0.37.0");
    cluster.finish_rollout(&releases.workload("0.37.0"));
    cluster.await_status(KARPENTER, "the rollout", |status| status.0["rolledOutVersion"] == "0.37.0");
    cluster.create(&lasting_node_pool());

    // The CRDs without objects wait too: a NodeClaim may be needed at any moment.
    cluster.deploy(&releases.workload("1.0.14"));
    await_state(&cluster, KARPENTER, NODEPOOLS, "AwaitingWebhook");
    for crd in CORE_CRDS {
        assert_eq!(served_versions(&cluster, crd), ["v1", "v1beta1"]);
        assert_eq!(storage_version(&cluster, crd), "v1beta1");
        assert_eq!(cluster.crd(crd)["spec"]["conversion"]["strategy"], "Webhook");
    }
    cluster.try_create(&node_claim("v1beta1", "node")).unwrap();

    // One new pod is up, and the rollout goes no further.
    let _webhook = Webhook::start(&cluster, &releases.workload("1.0.14"));
    cluster.await_release(&releases, "1.0.14");
    assert_eq!(cluster.stored_versions(NODEPOOLS), ["v1"]);
    assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["template"]["spec"]["expireAfter"], "Never");

    // Pods of 0.37.0 still run when the next upgrade begins. The Service keeps its port for now.
    let newest = releases.workload("1.1.0");
    cluster.apply(&newest.deployment, "tester");
    let status = await_state(&cluster, KARPENTER, NODEPOOLS, "AwaitingController");
    assert!(status.is("Reconciling", "True", "AwaitingController"), "{status:?}");
    assert_brief(&status);
    assert_eq!(cluster.get(&path_of(&lasting_node_pool()))["spec"]["disruption"]["expireAfter"], "Never");
    cluster.try_create(&node_claim("v1beta1", "another")).unwrap();

    cluster.finish_rollout(&newest);
    cluster.await_release(&releases, "1.1.0");
    assert_eq!(served_versions(&cluster, NODEPOOLS), ["v1"]);
    assert_eq!(cluster.list(&objects_path(NODECLAIMS, "v1")).len(), 2);
}

fn releases_that_drop_v1alpha1() -> Releases {
    widget_releases(&[widget_crd_with(&["v1alpha1"], &["colour"]), widget_crd_with(&["v1"], &["colour", "shape"])])
}

#[test]
fn an_add_ons_old_api_version_goes_when_its_rollout_has_finished() {
    let (cluster, releases) = (Cluster::without_guards(), releases_that_drop_v1alpha1());
    cluster.let_operator_manage(&[GROUP]);
    roll_out(&cluster, &widget_controller("1.0.0"));
    let _operator = cluster.operator(&releases).start();
    cluster.set_crdsync("widgets", widget_spec(&releases));
    cluster.await_in_sync("widgets", "1.0.0");
    cluster.create(&widget("v1alpha1", "first", json!({"colour": "red"})));

    cluster.deploy(&widget_controller("2.0.0"));
    assert_mentions(&cluster.await_not_ready("widgets", "AwaitingController"), &["v1alpha1", "rollout"]);
    assert_eq!(served_versions(&cluster, WIDGETS), ["v1", "v1alpha1"]);
    cluster.try_create(&widget("v1alpha1", "second", json!({"colour": "blue"}))).unwrap();

    // The new pods never start, and the old controller finds its version still there.
    roll_out(&cluster, &widget_controller("1.0.0"));
    cluster.await_status("widgets", "Ready", |status| status.condition("Ready")["status"] == "True");
    cluster.try_create(&widget("v1alpha1", "third", json!({"colour": "green"}))).unwrap();

    // The old pods are gone, and of the two new ones, one will never find a node.
    let mut new = widget_controller("2.0.0");
    new.deployment["spec"]["replicas"] = 2.into();
    cluster.deploy(&new);
    let report = |reason: &str| {
        let path = path_of(&new.deployment);
        let status = json!({
            "observedGeneration": cluster.get(&path)["metadata"]["generation"], "replicas": 2, "updatedReplicas": 2,
            "readyReplicas": 1, "availableReplicas": 1,
            "conditions": [{"type": "Progressing", "status": "Unknown", "reason": reason}],
        });
        cluster.patch(&format!("{path}/status"), &json!({"status": status}));
    };
    report("ReplicaSetUpdated");
    let spec = cluster.file("crdsync.json", crdsync("widgets", widget_spec(&releases)).to_string());
    cluster.sync(&releases, &["-f", &spec]).succeeds().mentions(&["keeps v1alpha1"]);
    report("ProgressDeadlineExceeded");
    cluster.await_in_sync("widgets", "2.0.0");
    cluster.assert_crds(&releases, "2.0.0");
    let colours: Vec<_> =
        cluster.list(&objects_path(WIDGETS, "v1")).iter().map(|it| it["spec"]["colour"].clone()).collect();
    assert_eq!(colours, ["red", "blue", "green"]);
}

#[test]
fn sync_ahead_of_the_controller_writes_what_it_can_and_says_what_is_left() {
    let (cluster, releases) = (Cluster::start(), releases_that_drop_v1alpha1());
    let sync = |running, args: &[&str]| cluster.for_widgets("sync", &releases, running).args(args).output();
    sync("1.0.0", &[]).succeeds();
    cluster.finish_rollout(&widget_controller("1.0.0"));
    cluster.create(&widget("v1alpha1", "first", json!({"colour": "red"})));

    sync("1.0.0", &["--to", "2.0.0"]).succeeds().mentions(&["Left for later", "keeps v1alpha1"]);
    assert_eq!(served_versions(&cluster, WIDGETS), ["v1", "v1alpha1"]);
    sync("2.0.0", &[]).succeeds().mentions(&["Left for later", "keeps v1alpha1"]);
    cluster.try_create(&widget("v1alpha1", "second", json!({}))).unwrap();
    cluster.finish_rollout(&widget_controller("2.0.0"));
    sync("2.0.0", &[]).succeeds().mentions(&["The CRDs are those of release 2.0.0"]);
    cluster.assert_crds(&releases, "2.0.0");

    // Nothing of 1.0 can go ahead of a controller that has no webhook. All of it can, ahead of one that has.
    let Some(releases) = Releases::aws() else { return };
    roll_out(&cluster, &releases.workload("0.37.0"));
    cluster.sync(&releases, &[]).succeeds();
    cluster.create(&lasting_node_pool());
    let ahead = || cluster.sync(&releases, &["--to", "1.0.14"]).succeeds();
    cluster.no_crd_changes(ahead).mentions(&["Left for later", "Move the controller to 1.0.14"]);

    let backport = releases.workload_with_webhook("0.37.8", true);
    let _webhook = cluster.deploy_with_webhook(&backport);
    cluster.finish_rollout(&backport);
    ahead();
    cluster.assert_crds(&releases, "1.0.14");
    assert_eq!(cluster.get(&path_of(&lasting_node_pool()))["spec"]["disruption"]["expireAfter"], "Never");
}

#[test]
fn while_two_controllers_write_the_values_of_both_are_stored() {
    let cluster = Cluster::start();
    let releases = widget_releases(&[
        widget_crd_with(&["v1alpha1"], &["size", "colour"]),
        widget_crd_with(&["v1"], &["size", "shape"]),
    ]);
    releases.write("2.0.1/crds/widgets.json", widget_crd_with(&["v1"], &["size", "shape", "weight"]).to_string());
    let sync = |running, args: &[&str]| cluster.for_widgets("sync", &releases, running).args(args).output();
    sync("1.0.0", &[]).succeeds();
    cluster.finish_rollout(&widget_controller("1.0.0"));
    cluster.create(&widget("v1alpha1", "before", json!({"size": "s"})));

    sync("2.0.0", &[]).succeeds().mentions(&["Left for later"]);
    // The new pods fail, and a patch release is tried.
    sync("2.0.1", &[]).succeeds().mentions(&["Left for later"]);
    cluster.create(&widget("v1", "by-new-pods", json!({"shape": "round"})));
    cluster.create(&widget("v1alpha1", "by-old-pods", json!({"colour": "red"})));
    // The new pods never became ready, and the old controller is back.
    sync("1.0.0", &[]).succeeds();
    cluster.create(&widget("v1alpha1", "later", json!({"colour": "blue"})));
    let specs = || cluster.stored(WIDGETS).iter().map(|it| it["spec"].clone()).collect::<Value>();
    let all = json!([{"size": "s"}, {"shape": "round"}, {"colour": "red"}, {"colour": "blue"}]);
    assert_eq!(specs(), all);

    cluster.deploy(&widget_controller("2.0.1"));
    cluster.finish_rollout(&widget_controller("2.0.1"));
    sync("2.0.1", &[]).exits(3).mentions(&["by-old-pods", "later", "spec.colour"]);
    assert_eq!(specs(), all);
    sync("2.0.1", &["--accept-loss", "Widget.spec.colour"]).succeeds();
    cluster.assert_crds(&releases, "2.0.1");
}

#[test]
fn crds_that_would_prune_what_the_controller_writes_are_not_ready() {
    let cluster = Cluster::start();
    let (old, mut new) =
        (widget_crd_with(&["v1alpha1"], &["colour"]), widget_crd_with(&["v1alpha1", "v1"], &["shape"]));
    new["spec"]["versions"][0]["schema"] = old["spec"]["versions"][0]["schema"].clone();
    let releases = widget_releases(&[old, new]);
    cluster.for_widgets("sync", &releases, "2.0.0").output().succeeds();
    let rolled_back = cluster.for_widgets("sync", &releases, "1.0.0").output();
    rolled_back.exits(3).mentions(&["ControllerIncompatible", "lacks fields of the v1alpha1"]);
}
