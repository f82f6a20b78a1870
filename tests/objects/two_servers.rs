//! Two API servers on one etcd, of which one is behind.

use support::*;

use crate::steps::*;

/// Release 2.0.0 moves storage and adds a field, and 3.0.0 drops the old version.
fn releases() -> [Value; 3] {
    [
        widget_crd_with(&["v1", "v1alpha1"], &["image"]),
        widget_crd_with(&["v1alpha1", "v1"], &["image", "added"]),
        widget_crd_with(&["v1"], &["image", "added"]),
    ]
}

#[test]
fn a_server_that_is_behind_costs_no_widget_a_value_and_leaves_none_behind() {
    let cluster = Cluster::start();
    let second = SecondServer::start(&cluster);
    for balancer in [Balancer::by_connection(&cluster, &second), Balancer::by_request(&cluster, &second)] {
        nothing_is_rewritten_until_both_have_switched(&cluster, &second, &balancer);
    }
    what_a_paused_server_stores_afterwards_is_found_before_the_version_goes(&cluster, &second);
    no_loss_check_rests_on_a_server_that_hides_the_value(&cluster, &second);
}

fn nothing_is_rewritten_until_both_have_switched(cluster: &Cluster, second: &SecondServer, balancer: &Balancer) {
    let releases = begin_with(cluster, &releases(), &widgets("v1alpha1", 40));
    second.lag();
    let mut sync = cluster.for_widgets("sync", &releases, "2.0.0").via(&balancer.url).spawn();
    let patch = json!({"spec": {"added": "new"}});
    for widget in widgets("v1", 20) {
        eventually("the new field is stored", || cluster.patch(&path_of(&widget), &patch)["spec"]["added"] == "new");
    }
    let with_new_field = || cluster.stored(WIDGETS).iter().filter(|it| it["spec"]["added"] == "new").count();

    // Several times as long as the fixed wait.
    throughout(seconds(4), "no value is erased, and nothing is trimmed", || {
        with_new_field() == 20 && cluster.stored_versions(WIDGETS).len() == 2
    });
    assert!(second.is_behind());
    second.catch_up();
    assert_eq!(sync.wait(), Some(0));
    assert_eq!((with_new_field(), cluster.count_stored_as(WIDGETS, "v1")), (20, 40));
    assert_eq!(cluster.stored_versions(WIDGETS), ["v1"]);
}

fn what_a_paused_server_stores_afterwards_is_found_before_the_version_goes(cluster: &Cluster, second: &SecondServer) {
    let releases = begin_with(cluster, &releases(), &widgets("v1alpha1", 20));
    second.lag();
    second.pause();
    sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    second.resume();
    widgets("v1", 7).iter().for_each(|widget| touch(second, widget));
    second.create(&widget("v1", "late", json!({"image": "web"})));
    assert_eq!(cluster.stored_versions(WIDGETS), ["v1"]);
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1alpha1"), 8);

    // While it stays behind, it could store more of them, so the version stays too.
    let balancer = Balancer::by_connection(cluster, second);
    let sync = cluster.for_widgets("sync", &releases, "3.0.0").args(&["--wait-seconds", "0"]).via(&balancer.url);
    cluster.no_crd_changes(|| sync.output().exits(1).mentions(&["APIServerLagging", "restart it"]));

    second.catch_up();
    sync_widgets(cluster, &releases, "3.0.0", &[]).succeeds();
    cluster.assert_crds(&releases, "3.0.0");
    assert_eq!(cluster.count_stored_as(WIDGETS, "v1"), 21);
}

/// A server prunes what it reads by the schema that it knows.
fn no_loss_check_rests_on_a_server_that_hides_the_value(cluster: &Cluster, second: &SecondServer) {
    let crds = [widget_crd_with(&["v1"], &["image"]), widget_crd_with(&["v1"], &["image", "added"])];
    let releases = begin_with(cluster, &crds, &widgets("v1", 1));
    second.lag();
    sync_widgets(cluster, &releases, "2.0.0", &[]).succeeds();
    let (first, patch) = (widget("v1", "w000", json!({})), json!({"spec": {"added": "new"}}));
    eventually("the new field is stored", || cluster.patch(&path_of(&first), &patch)["spec"]["added"] == "new");

    let back = cluster.for_widgets("sync", &releases, "1.0.0").args(&["--allow-downgrade"]).via(&second.url);
    cluster.finish_rollout(&widget_controller("1.0.0"));
    let mut back = back.spawn();
    throughout(seconds(3), "the CRD stays", || cluster.has_crds(&releases, "2.0.0"));
    second.catch_up();
    assert_eq!(back.wait(), Some(3));
    assert_mentions(&back.log(), &["ValueWouldBeLost", "spec.added"]);
    touch(cluster, &first);
    assert_eq!(stored(cluster, WIDGETS, "w000")["spec"]["added"], "new");
}

#[test]
fn karpenter_crosses_to_v1_beside_a_server_that_is_behind() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let second = SecondServer::start(&cluster);
    let balancer = Balancer::by_connection(&cluster, &second);
    let webhook = cluster.deploy_with_webhook(&releases.workload_with_webhook("0.37.8", true));
    cluster.sync(&releases, &[]).succeeds();
    cluster.create(&lasting_node_pool());
    cluster.create_node_claims("v1beta1", 20);
    let late_claim = |index: usize| node_claim("v1beta1", &format!("late-{index}"));

    // The server that lags would store v1beta1 again, which has no terminationGracePeriod.
    second.lag();
    cluster.deploy(&releases.workload("1.0.14"));
    let mut sync = cluster.cli("sync", &releases).via(&balancer.url).spawn();
    eventually("storage has switched", || {
        CORE_CRDS.iter().all(|crd| cluster.stored_versions(crd).contains(&"v1".into()))
    });
    let grace = || stored(&cluster, NODEPOOLS, "lasting")["spec"]["template"]["spec"]["terminationGracePeriod"].take();
    eventually("a value that only v1 has is stored", || {
        let patch = json!({"spec": {"template": {"spec": {"terminationGracePeriod": "1h"}}}});
        cluster.patch(&path_of(&node_pool("v1", "lasting")), &patch);
        !grace().is_null()
    });
    throughout(seconds(4), "the value stays, and nothing is trimmed", || {
        !grace().is_null() && cluster.stored_versions(NODECLAIMS).len() == 2
    });
    second.create(&late_claim(0));

    // It goes out of the balancer's reach, and comes back after the migration, as far behind as it was.
    sync.kill();
    second.pause();
    cluster.sync(&releases, &[]).succeeds();
    second.resume();
    second.create_all(&[late_claim(1), late_claim(2)]);
    assert_eq!(cluster.stored_versions(NODECLAIMS), ["v1"]);
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1beta1"), 2);

    second.catch_up();
    cluster.cli("sync", &releases).args(&["--to", "1.1.0"]).via(&balancer.url).output().succeeds();
    drop(webhook);
    cluster.assert_crds(&releases, "1.1.0");
    assert_eq!(cluster.count_stored_as(NODECLAIMS, "v1"), 23);
    assert_eq!(stored(&cluster, NODEPOOLS, "lasting")["spec"]["template"]["spec"]["expireAfter"], "Never");
    assert!(!grace().is_null());
}
