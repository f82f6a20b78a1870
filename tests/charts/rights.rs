//! All missing rights are named at once, as the chart values that give them.

use support::*;

use crate::widget_charts::*;

#[test]
fn plan_and_the_status_name_every_missing_right_and_the_values_clear_them() {
    const VALUES: [&str; 2] =
        ["rbac.extraGroups: [hub.traefik.io, traefik.io]", "rbac.helmReleaseNamespaces: [traefik]"];
    let Some(traefik) = AddOn::named("traefik") else { return };
    let cluster = Cluster::start();
    traefik.install(&cluster, Helm::V3, "41.3.0");
    let spec =
        json!({"source": {"helmRelease": {"namespace": "traefik", "name": "traefik"}}, "groups": traefik.groups()});
    let file = cluster.file("crdsync.json", crdsync("traefik", spec.clone()).to_string());
    let plan = || cluster.cli_without_source("plan").args(&["-f", &file, "-o", "json"]).output().succeeds().json();
    let lacking = || findings(&plan()["warnings"], "OperatorLacksRights");
    assert_mentions(&lacking(), &VALUES);

    cluster.install_chart(Helm::V3, &json!({}));
    assert_mentions(&lacking(), &VALUES);
    let _operator = start_operator(&cluster);
    cluster.set_crdsync("traefik", spec.clone());
    assert_mentions(&cluster.await_not_ready("traefik", "Forbidden"), &VALUES);

    cluster.install_chart(
        Helm::V3,
        &json!({"rbac": {"extraGroups": ["traefik.io"], "helmReleaseNamespaces": ["traefik"]}}),
    );
    cluster.await_status("traefik", "the rest", |status| {
        status.message("Ready").contains("Add rbac.extraGroups: [hub.traefik.io] to")
    });
    cluster.install_chart(
        Helm::V3,
        &json!({"rbac": {"extraGroups": traefik.groups(), "helmReleaseNamespaces": ["traefik"]}}),
    );
    cluster.await_in_sync("traefik", "41.3.0");
    assert_eq!(lacking(), "");

    let account = Api::new(&cluster.url, &cluster.identity.ca, &cluster.token_of(OPERATOR, OPERATOR));
    assert_eq!(account.try_get("/api/v1/namespaces/default/secrets").unwrap_err().code, 403);
}

#[test]
fn a_release_is_synced_with_a_warning_by_one_who_may_not_read_the_crdsyncs() {
    let cluster = Cluster::start();
    for chart in [widget_chart("1.0.0", &["size"]), widget_chart("2.0.0", &["colour", "size"])] {
        cluster.helm_install(Helm::V3, "widgets", &chart, "widgets").succeeds();
    }
    cluster.create(&read_yaml(repo("crds/crdsync.yaml"))[0]);
    let groups = ["", "apps", "apiextensions.k8s.io", WIDGETS.split_once('.').unwrap().1];
    cluster.grant("default", "ci", "ci", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]));
    let kubeconfig = cluster.kubeconfig_for(&cluster.token_of("default", "ci"), "default", None);
    let sync = |args| cluster.cli_without_source("sync").kubeconfig(&kubeconfig).args(args).output();

    cluster.no_crd_changes(|| sync(&[]).exits(1).mentions(&["Forbidden", "crdsyncs", "-f"]));
    sync(&["--release", "widgets/widgets"]).succeeds().mentions(&["CRDSyncs may not be read"]);
    assert_eq!(widget_fields(&cluster), ["colour", "size"]);
}
