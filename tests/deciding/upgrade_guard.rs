//! May the controller move to that version? `plan --to`, `Upgradeable` and the guard give one answer.

use support::*;

use crate::vocabulary::*;

#[test]
fn plan_status_and_guard_agree_all_the_way_from_0_37_to_1_1() {
    let Some(all) = Releases::aws() else { return };
    let Some(cluster) = cluster_with_guards() else { return };
    let releases = all.only(&["0.37.0", "0.37.8", "1.0.14", "1.1.0", "1.14.1"]);
    let _operator = cluster.settled_at(&releases, "0.37.0");
    cluster.create(&lasting_node_pool());

    the_release_that_plan_recommends_is_open(&cluster, &releases);

    let webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    cluster.await_release(&releases, "1.0.14");
    a_refusal_lifts_while_the_source_is_down(&cluster, &releases);

    cluster.deploy(&releases.workload("1.1.0"));
    cluster.await_release(&releases, "1.1.0");
    drop(webhook);
    there_is_no_way_back_to_an_api_version_that_is_gone(&cluster, &releases);
}

fn the_release_that_plan_recommends_is_open(cluster: &Cluster, releases: &Releases) {
    cluster.plan(releases, &["--to", "1.14.1"]).exits(3).mentions(&["StoredVersionDropped", "Run 1.0.14 first"]);
    assert_mentions(&await_move_refused(cluster, "1.14.1"), &["StoredVersionDropped", "Run 1.0.14 first"]);

    cluster.plan(releases, &["--to", "1.0.14"]).succeeds().mentions(&["NoWayBack", "0.37.8"]);
    try_moving_to(cluster, "1.0.14").unwrap();
    let status = cluster.await_status(KARPENTER, "Upgradeable", |it| it.is("Upgradeable", "True", "UpgradeSafe"));
    assert_mentions(status.message("Upgradeable"), &["1.0.14"]);
    assert_brief(&status);
}

fn a_refusal_lifts_while_the_source_is_down(cluster: &Cluster, releases: &Releases) {
    const REASON: &str = "KubeletAnnotationPresent";
    let annotate = |value: Option<&str>| {
        let patch = json!({"metadata": {"annotations": {KUBELET_ANNOTATION: value}}});
        cluster.patch(&path_of(&node_pool("v1", "lasting")), &patch);
    };
    annotate(Some(r#"{"maxPods": 20}"#));
    cluster.plan(releases, &["--to", "1.1.0"]).exits(3).mentions(&[REASON]);
    assert_mentions(&await_move_refused(cluster, "1.1.0"), &[REASON]);
    assert_brief(&cluster.await_status(KARPENTER, "a blocked upgrade", |it| it.is("Upgradeable", "False", REASON)));

    cluster.set_crdsync(KARPENTER, json!({"source": {"url": "/no/such/folder"}}));
    cluster.await_warning(KARPENTER, "SourceFailing");
    assert_mentions(&await_move_refused(cluster, "1.1.0"), &[REASON]);
    annotate(None);
    await_move_allowed(cluster, "1.1.0");

    cluster.set_crdsync(KARPENTER, json!({}));
    cluster.plan(releases, &["--to", "1.1.0"]).succeeds();
    cluster.await_status(KARPENTER, "Upgradeable", |it| it.is("Upgradeable", "True", "UpgradeSafe"));
}

fn there_is_no_way_back_to_an_api_version_that_is_gone(cluster: &Cluster, releases: &Releases) {
    const REASON: &str = "ControllerIncompatible";
    cluster.plan(releases, &["--to", "0.37.8"]).exits(3).mentions(&[REASON, "v1beta1"]);
    let refusal = await_move_refused(cluster, "0.37.8");
    assert_mentions(&refusal, &[REASON, "v1beta1"]);

    cluster.no_crd_changes(|| {
        cluster.run_kubectl(refusal.split_once("anyway: kubectl ").unwrap().1).succeeds();
        eventually("the override counts", || cluster.try_apply(&releases.workload("0.37.8").deployment, "tester"));
        assert_mentions(&cluster.await_blocked(KARPENTER, REASON), &[NODEPOOLS, "does not serve v1beta1"]);
        cluster.sync(releases, &[]).exits(3).mentions(&[REASON]);

        cluster.deploy(&releases.workload("1.1.0"));
        cluster.await_release(releases, "1.1.0");
    });
}

#[test]
fn another_providers_releases_tell_the_guard_where_v1beta1_ends() {
    let Some(aws) = Releases::aws() else { return };
    let (cluster, releases) = (Cluster::start(), Releases::empty());
    for (own, upstream) in [("0.1.0", "0.37.0"), ("0.2.0", "1.0.14"), ("0.3.0", "1.1.0"), ("0.4.0", "1.5.0")] {
        releases.write(&format!("{own}/crds/pools.json"), aws.crd(upstream, NODEPOOLS).to_string());
    }
    let image = |version| format!("example.com/karpenter-metal:{version}");
    let controller = |version| aws.workload("0.37.0").with_image(&image(version)).with_version_label(None);
    cluster.deploy(&controller("0.1.0"));
    let _operator = cluster.operator(&releases).start();
    cluster.await_in_sync(KARPENTER, "0.1.0");
    cluster.create(&lasting_node_pool());
    cluster.await_status(KARPENTER, "a refusal", |status| status.0["refusedVersions"][0]["from"] == "0.3.0");

    for (version, exit_status) in [("0.2.0", 0), ("0.3.0", 3), ("0.4.0", 3)] {
        cluster.plan(&releases, &["--to", version]).exits(exit_status);
        if cluster.minor_version() >= 30 {
            let path = format!("{}?dryRun=All", path_of(&controller(version).deployment));
            eventually(&format!("the guard agrees on {version}"), || {
                cluster.try_patch(&path, &controller(version).deployment).is_ok() == (exit_status == 0)
            });
        }
    }
}
