//! CRDs from Helm's own record of a release: `--release` and `spec.source.helmRelease`.

use std::io::Write as _;

use support::*;

use crate::widget_charts::*;

fn sync_repairs_each_add_on_that_the_record_can_serve(helm: Helm) {
    let Some(add_ons) = AddOn::all() else { return };
    let cluster = Cluster::start();
    for add_on in add_ons.iter().filter(|add_on| add_on.name != "kube-prometheus-stack") {
        let (name, newest, (crd, object)) = (add_on.name, add_on.newest(), add_on.object());
        add_on.install(&cluster, helm, &add_on.oldest());
        let before = cluster.create(&object);
        add_on.install(&cluster, helm, &newest);
        assert!(add_on.has_crds(&cluster, &newest).is_err(), "Helm has upgraded the CRDs of {name}");

        with_release(&cluster, "sync", &add_on.release()).succeeds();
        assert_eq!(add_on.has_crds(&cluster, &newest), Ok(()), "{name}");
        assert_eq!(cluster.stored(crd)[0]["spec"], before["spec"], "{name}");
    }

    cluster.helm(helm, &["rollback", "velero", "-n", "velero"]).succeeds();
    cluster.no_crd_changes(|| with_release(&cluster, "sync", "velero/velero").succeeds().mentions(&["ahead of 7.2.1"]));
}

#[test]
fn sync_repairs_the_releases_of_helm_3() {
    sync_repairs_each_add_on_that_the_record_can_serve(Helm::V3);
}

#[test]
fn sync_repairs_the_releases_of_helm_4() {
    sync_repairs_each_add_on_that_the_record_can_serve(Helm::V4);
}

#[test]
fn karpenter_needs_no_source_and_keeps_every_check() {
    let Some(releases) = Releases::aws() else { return };
    for helm in [Helm::V3, Helm::V4] {
        let cluster = Cluster::start();
        let install =
            |version| cluster.helm_install(helm, "nodes", &Chart::karpenter(&releases, version), "nodes").succeeds();
        let sync = || with_release(&cluster, "sync", "nodes/nodes");
        install("0.37.0");
        cluster.create(&lasting_node_pool());
        install("1.8.0");
        cluster.no_crd_changes(|| sync().exits(3).mentions(&["StoredVersionDropped", "Run 1.0.14 first"]));

        install("1.0.14");
        let _webhook = Webhook::start(&cluster, &releases.workload("1.0.14").in_namespace("nodes"));
        sync().succeeds();
        install("1.8.0");
        sync().succeeds();
        cluster.assert_crds(&releases, "1.8.0");
        assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["template"]["spec"]["expireAfter"], "Never");
        assert_eq!(cluster.helm_owner(NODEPOOLS).as_deref(), Some("nodes/karpenter-crd"));

        cluster.helm_install(helm, "nodes", &Chart::karpenter(&releases, "1.9.0"), "nodes").succeeds();
        sync().succeeds();
        cluster.helm(helm, &["rollback", "nodes", "-n", "nodes"]).succeeds();
        cluster.no_crd_changes(|| sync().succeeds().mentions(&["ahead of 1.8.0"]));
    }
}

#[test]
fn the_operator_acts_while_helm_waits_and_shows_no_value() {
    let Some(driver) = AddOn::named("secrets-store-csi-driver") else { return };
    for helm in [Helm::V3, Helm::V4] {
        let (cluster, name) = (Cluster::start(), driver.name);
        cluster.ensure_namespace(name);
        cluster
            .install_chart(helm, &json!({"rbac": {"extraGroups": driver.groups(), "helmReleaseNamespaces": [name]}}));
        let operator = start_operator(&cluster);
        let source = json!({"helmRelease": {"namespace": name, "name": name}});
        assert!(cluster.try_create(&crdsync(name, json!({"source": source}))).is_err(), "spec.groups is required");
        cluster.set_crdsync(name, json!({"source": source, "groups": driver.groups()}));
        cluster.await_status(name, "that it waits", |status| status.is("Reconciling", "True", "HelmReleaseNotFound"));
        driver.install(&cluster, helm, "1.3.4");
        cluster.await_in_sync(name, "1.3.4");

        // The new pods become ready only on the new CRDs.
        let (chart, password) = (driver.chart("1.6.0"), format!("--set=password={PASSWORD}"));
        std::thread::scope(|scope| {
            let upgrade =
                scope.spawn(|| cluster.helm(helm, &["upgrade", name, &chart.path(), "-n", name, "--wait", &password]));
            eventually("the CRDs are upgraded", || driver.has_crds(&cluster, "1.6.0"));
            let record = cluster.get(&format!("/api/v1/namespaces/{name}/secrets/sh.helm.release.v1.{name}.v2"));
            assert_eq!(record["metadata"]["labels"]["status"], "pending-upgrade");
            let path = format!("/apis/apps/v1/namespaces/{name}/daemonsets/{name}");
            eventually("Helm has changed the DaemonSet", || cluster.get(&path)["metadata"]["generation"] == 2);
            let counts = [
                "desiredNumberScheduled",
                "currentNumberScheduled",
                "updatedNumberScheduled",
                "numberAvailable",
                "numberReady",
            ];
            let status = merged(counts.iter().map(|count| (*count, 3)).collect(), json!({"observedGeneration": 2}));
            cluster.patch(&format!("{path}/status"), &json!({"status": status}));
            upgrade.join().unwrap().succeeds();
        });
        let status = cluster.await_status(name, "the rollout", |status| status.0["rolledOutVersion"] == "1.6.0");
        assert_eq!(status.0["deployment"]["kind"], "DaemonSet");

        cluster.helm(helm, &["rollback", name, "-n", name]).succeeds();
        let status = cluster.await_status(name, "CRDsAhead", |status| status.is("Ready", "True", "CRDsAhead"));
        assert_eq!(driver.has_crds(&cluster, "1.6.0"), Ok(()));
        let events = cluster.get("/api/v1/events");
        assert!(!format!("{} {} {events}", operator.log(), status.0).contains(PASSWORD));
    }
}

#[test]
fn a_record_that_cannot_have_the_crds_says_what_to_use() {
    let cluster = Cluster::start();
    let crd = serde_saphyr::to_string(&widget_crd_with(&["v1"], &["a"])).unwrap();
    let [templated, wrapper, plain] = ["templated", "wrapper", "plain"].map(|name| Chart::new(name, "1.0.0"));
    templated.write("templates/crd.yaml", &crd);
    wrapper.write(
        "Chart.yaml",
        "{apiVersion: v2, name: wrapper, version: 1.0.0, dependencies: [{name: crds, version: 1.0.0}]}",
    );
    wrapper.write("charts/crds/Chart.yaml", "{apiVersion: v2, name: crds, version: 1.0.0}");
    wrapper.write("charts/crds/crds/crd.yaml", &crd);
    for (name, chart, phrases) in [
        ("templated", &templated, ["templates/", "helm upgrade"]),
        ("wrapper", &wrapper, ["subcharts crds", "spec.source.chart"]),
        ("plain", &plain, ["no crds/ folder", "audit"]),
    ] {
        cluster.helm_install(Helm::V3, name, chart, "default").succeeds();
        with_release(&cluster, "plan", &format!("default/{name}")).exits(1).mentions(&phrases);
    }
    with_release(&cluster, "sync", "argocd/widgets").exits(3).mentions(&[
        "helm list -A",
        "Argo CD",
        "spec.source.chart",
    ]);
    with_release(&cluster, "sync", "widgets").exits(2).mentions(&["kube-system/karpenter"]);

    wrapper.write("crds/crd.yaml", &crd);
    cluster.helm_install(Helm::V3, "wrapper", &wrapper, "default").succeeds();
    with_release(&cluster, "plan", "default/wrapper").succeeds().mentions(&["SubchartsNotRead"]);
}

#[test]
fn a_damaged_or_oversized_record_changes_nothing() {
    let cluster = Cluster::start();
    for chart in [widget_chart("1.0.0", &["a"]), widget_chart("2.0.0", &["a", "b"])] {
        cluster.helm_install(Helm::V3, "widgets", &chart, "widgets").succeeds();
    }
    let path = "/api/v1/namespaces/widgets/secrets/sh.helm.release.v1.widgets.v2";
    let whole = cluster.get(path)["data"]["release"].take();
    let packed = |bytes: &[u8]| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(bytes).unwrap();
        to_base64(to_base64(gzip.finish().unwrap()))
    };
    for (record, cause) in [
        (to_base64(format!("{PASSWORD}!")), "not base64"),
        (text(&whole)[..320].to_owned(), "does not unpack"),
        (packed(json!({"chart": PASSWORD}).to_string().as_bytes()), "holds no chart"),
        (packed(&vec![b' '; 25 << 20]), "past the limit of 24 MiB"),
    ] {
        cluster.patch(path, &json!({"data": {"release": record}}));
        let sync = cluster.no_crd_changes(|| with_release(&cluster, "sync", "widgets/widgets").exits(1));
        assert!(!sync.mentions(&["ReleaseInvalid", "sh.helm.release.v1.widgets.v2", cause]).text().contains(PASSWORD));
    }

    cluster.patch(path, &json!({"data": {"release": whole}}));
    with_release(&cluster, "sync", "widgets/widgets").succeeds();
    assert_eq!(widget_fields(&cluster), ["a", "b"]);
}

#[test]
fn the_clusters_own_crdsync_holds_for_a_release_too() {
    let (cluster, empty) = (Cluster::start(), Releases::empty());
    cluster.install_chart(Helm::V3, &json!({"rbac": {"extraGroups": [GROUP]}}));
    let chart = widget_chart("1.0.0", &["a"]);
    chart.package(empty.path());
    cluster.helm_install(Helm::V3, "widgets", &chart, "widgets").succeeds();
    let _operator = start_operator(&cluster);
    cluster.set_crdsync("widgets", merged(chart_spec(&empty.to_string()), json!({"suspend": true})));
    cluster.await_in_sync("widgets", "1.0.0");

    cluster.helm_install(Helm::V3, "widgets", &widget_chart("2.0.0", &["a", "b"]), "widgets").succeeds();
    with_release(&cluster, "sync", "widgets/widgets").exits(3).mentions(&["Suspended"]);
    cluster.set_crdsync("widgets", chart_spec(&empty.to_string()));
    with_release(&cluster, "sync", "widgets/widgets").succeeds();
    assert_eq!(widget_fields(&cluster), ["a", "b"]);
}
