//! The CRDSync resource, and the operator as a process.

use support::*;

#[test]
fn the_operator_sets_itself_up_reports_and_stops_cleanly() {
    let (cluster, releases) = (Cluster::start(), Releases::samples());
    cluster.deploy(&releases.workload("1.6.0"));

    let mut idle = cluster.operator(&releases).args(&["--no-default-crdsync"]).start();
    eventually("the CRDSync CRD is served", || cluster.try_get(CRDSYNCS));
    throughout(seconds(1), "there is no CRDSync", || cluster.list(CRDSYNCS).is_empty());
    assert_eq!(idle.terminate(), Some(0));

    let mut operator = cluster.settled_at(&releases, "1.6.0");
    assert!(operator.fetch("/healthz").is_some());
    assert_mentions(&operator.metrics(), &["1.6.0"]);
    the_status_answers_whether_the_crds_are_right(&cluster);
    the_server_refuses_a_senseless_spec(&cluster);
    a_pinned_version_outranks_the_deployment(&cluster, &releases);
    two_crdsyncs_never_write_one_crd(&cluster, &releases);

    cluster.no_crd_changes(|| {
        cluster.delete(&format!("{CRDSYNCS}/second"));
        eventually("the CRDSync is gone", || cluster.list(CRDSYNCS).is_empty());
        assert_eq!(operator.terminate(), Some(0));
    });
}

fn the_status_answers_whether_the_crds_are_right(cluster: &Cluster) {
    let status = cluster.await_status(KARPENTER, "UpgradeSafe", |it| it.is("Upgradeable", "True", "UpgradeSafe"));
    assert_mentions(status.message("Upgradeable"), &["1.7.0"]);
    assert_ne!(status.condition("Reconciling")["status"], "True");
    assert_ne!(status.condition("Stalled")["status"], "True");
    assert_eq!(
        status.0["deployment"],
        json!({"namespace": "kube-system", "name": "karpenter", "container": "controller"})
    );
    assert_eq!(status.0["crds"], json!([EC2NODECLASSES, NODECLAIMS, NODEPOOLS]));
    cluster.kubectl(&["get", "crdsync"]).succeeds().mentions(&["READY", "True", "1.6.0", "InSync"]);
}

fn the_server_refuses_a_senseless_spec(cluster: &Cluster) {
    let senseless = [
        ("downgrade", json!({"downgrade": "Always"})),
        ("version", json!({"version": "latest"})),
        ("version", json!({"version": 1.1})),
        ("url", json!({"source": {"url": "https://127.0.0.1/no-placeholder.yaml"}})),
        ("deployment", json!({"groups": ["example.com"], "source": {"url": "/releases"}})),
        ("source", json!({"groups": ["example.com"], "deployment": {"namespace": "a", "name": "b"}})),
    ];
    for (field, spec) in senseless {
        // A dry run, so that the operator never acts on a spec that got through.
        let (path, object) = (format!("{CRDSYNCS}?dryRun=All"), crdsync("senseless", spec));
        let answer = cluster.request(reqwest::Method::POST, &path, ("content-type", "application/json"), Some(&object));
        assert_mentions(&answer.expect_err(&format!("{object} is refused")).message, &[field]);
    }
}

fn a_pinned_version_outranks_the_deployment(cluster: &Cluster, releases: &Releases) {
    cluster.set_crdsync(KARPENTER, json!({"version": "1.7.0"}));
    assert_eq!(cluster.await_release(releases, "1.7.0").0["controllerVersion"], "1.6.0");

    cluster.deploy(&releases.workload("1.8.0"));
    assert_mentions(&cluster.await_warning(KARPENTER, "ControllerNewer"), &["1.7.0", "1.8.0"]);
    cluster.assert_crds(releases, "1.7.0");

    cluster.set_crdsync(KARPENTER, json!({}));
    cluster.await_release(releases, "1.8.0");
}

fn two_crdsyncs_never_write_one_crd(cluster: &Cluster, releases: &Releases) {
    cluster.no_crd_changes(|| {
        cluster.set_crdsync("second", json!({"version": "1.9.0"}));
        assert_mentions(&cluster.await_blocked("second", "ClaimedByAnotherSync"), &[KARPENTER]);
        cluster.await_in_sync(KARPENTER, "1.8.0");
    });

    cluster.delete(&format!("{CRDSYNCS}/{KARPENTER}"));
    cluster.await_in_sync("second", "1.9.0");
    cluster.assert_crds(releases, "1.9.0");
}
