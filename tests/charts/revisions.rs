//! Helm's newest record is not always what runs: it may be pending or failed, or tell nothing of its pods.

use support::*;

use crate::widget_charts::*;

const RELEASE: &str = "widgets/widgets";

fn chart(version: &str, api_version: &str, workload: &Value) -> Chart {
    let chart = Chart::new("widgets", version);
    chart.write("crds/widgets.yaml", widget_crd_with(&[api_version], &["a"]).to_string());
    chart.write("templates/workload.yaml", serde_saphyr::to_string(workload).unwrap());
    chart
}

fn mark(cluster: &Cluster, revision: u32, status: &str) {
    let path = format!("/api/v1/namespaces/widgets/secrets/sh.helm.release.v1.widgets.v{revision}");
    cluster.patch(&path, &json!({"metadata": {"labels": {"status": status}}}));
}

/// Helm has taken the chart from v1alpha1 to v1, and the workload is as it was.
fn upgraded(versions: [&str; 2], workload: &Value) -> Cluster {
    let cluster = Cluster::start();
    cluster.ensure_namespace("elsewhere");
    for (version, api_version) in versions.into_iter().zip(["v1alpha1", "v1"]) {
        cluster.helm_install(Helm::V3, "widgets", &chart(version, api_version, workload), "widgets").succeeds();
    }
    cluster
}

fn serves_old_version(cluster: &Cluster) -> bool {
    items(&cluster.crd(WIDGETS)["spec"]["versions"]).iter().any(|it| it["name"] == "v1alpha1" && it["served"] == true)
}

#[test]
fn the_old_version_stays_until_a_revision_that_no_label_tells_is_deployed() {
    let unlabelled = widget_controller("9.0.0").deployment;
    for (versions, workload) in [(["1.0.0", "2.0.0"], unlabelled), (["1.0.0", "1.0.0"], labelled_controller("1.0.0"))] {
        let cluster = upgraded(versions, &workload);
        cluster.finish_rollout(&widget_controller("9.0.0"));
        for status in ["pending-upgrade", "failed", "deployed"] {
            mark(&cluster, 2, status);
            with_release(&cluster, "sync", RELEASE).succeeds();
            assert_eq!(serves_old_version(&cluster), status != "deployed", "{versions:?}, {status}");
        }
    }
}

#[test]
fn the_old_version_stays_for_a_workload_that_is_not_found() {
    let elsewhere = widget_controller("9.0.0").in_namespace("elsewhere");
    let cluster = upgraded(["1.0.0", "2.0.0"], &elsewhere.deployment);
    with_release(&cluster, "sync", RELEASE).succeeds().mentions(&["keeps v1alpha1", "spec.deployment"]);
    assert!(serves_old_version(&cluster));

    cluster.finish_rollout(&elsewhere);
    let source = json!({"helmRelease": {"namespace": "widgets", "name": "widgets"}});
    let spec = json!({"source": source, "groups": [GROUP], "deployment": {"namespace": "elsewhere"}});
    with_spec(&cluster, "sync", spec, &[]).succeeds();
    assert!(!serves_old_version(&cluster));
}

#[test]
fn crds_go_back_only_when_asked_and_once_the_pods_have() {
    for newer in ["1.0.0", "2.0.0"] {
        let cluster = Cluster::start();
        for chart in [widget_chart("1.0.0", &["a"]), widget_chart(newer, &["a", "b"])] {
            cluster.helm_install(Helm::V3, "widgets", &chart, "widgets").succeeds();
            with_release(&cluster, "sync", RELEASE).succeeds();
        }
        cluster.helm(Helm::V3, &["rollback", "widgets", "-n", "widgets"]).succeeds();
        cluster.no_crd_changes(|| with_release(&cluster, "sync", RELEASE).succeeds().mentions(&["ahead"]));

        // As it is while a hook holds the rollback up.
        let go_back = || cluster.cli_without_source("sync").args(&["--release", RELEASE, "--allow-downgrade"]).output();
        let settle_at = |version: &str| {
            let labels = json!({"metadata": {"labels": {"helm.sh/chart": format!("widgets-{version}")}}});
            cluster.patch(&path_of(&labelled_controller(version)), &labels);
            cluster.finish_rollout(&widget_controller("9.0.0"));
        };
        mark(&cluster, 3, "pending-rollback");
        settle_at(newer);
        cluster.no_crd_changes(|| go_back().exits(3).mentions(&["RolloutInProgress"]));
        mark(&cluster, 3, "deployed");
        settle_at("1.0.0");
        go_back().succeeds();
        assert_eq!(widget_fields(&cluster), ["a"]);
    }
}
