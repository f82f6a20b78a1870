//! The operator follows real add-ons through `helm upgrade`, under its own ServiceAccount.

use support::*;

use crate::widget_charts::*;

fn each_add_on_goes_from_its_oldest_chart_to_its_newest(helm: Helm) {
    let Some(add_ons) = AddOn::all() else { return };
    let cluster = Cluster::start();
    let charts = add_ons.iter().flat_map(|add_on| [add_on.chart(&add_on.oldest()), add_on.chart(&add_on.newest())]);
    let repository = ChartRepository::of(&Vec::from_iter(charts));
    let groups: Vec<_> = add_ons.iter().flat_map(AddOn::groups).collect();
    cluster.install_chart(helm, &json!({"rbac": {"extraGroups": groups}}));
    let karpenter = Releases::aws().unwrap();
    cluster.deploy(&karpenter.workload("1.14.1"));
    let _operator = cluster.operator(&karpenter).start();
    cluster.await_in_sync(KARPENTER, "1.14.1");
    let upgrade = |name: &str, version: &str| {
        let chart = ["--repo", &repository.url, "--version", version];
        cluster
            .helm(helm, &[&["upgrade", "--install", name, name, "-n", name, "--create-namespace"], &chart[..]].concat())
            .succeeds();
    };

    for add_on in &add_ons {
        let (name, (crd, object)) = (add_on.name, add_on.object());
        upgrade(name, &add_on.oldest());
        let before = cluster.create(&object);
        cluster.set_crdsync(name, add_on.spec(&repository.url));
        cluster.await_in_sync(name, &add_on.oldest());

        upgrade(name, &add_on.newest());
        cluster.await_in_sync(name, &add_on.newest());
        assert_eq!(add_on.has_crds(&cluster, &add_on.newest()), Ok(()), "{name}");
        let [after] = &cluster.stored(crd)[..] else { panic!("{crd} has lost its object") };
        assert_eq!(after["spec"], before["spec"], "{name}");
        assert_eq!(cluster.count_stored_as(crd, &cluster.stored_versions(crd)[0]), 1, "{name}");
    }
    assert_eq!(cluster.stored_versions("kafkatopics.kafka.strimzi.io"), ["v1"]);
}

#[test]
fn seven_add_ons_are_upgraded_by_helm_3_alone() {
    each_add_on_goes_from_its_oldest_chart_to_its_newest(Helm::V3);
}

#[test]
fn seven_add_ons_are_upgraded_by_helm_4_alone() {
    each_add_on_goes_from_its_oldest_chart_to_its_newest(Helm::V4);
}

#[test]
fn charts_that_share_an_image_get_their_own_crds_and_gateway_api_stays_untouched() {
    const GATEWAYS: &str = "gateways.gateway.networking.k8s.io";
    let Some(traefik) = AddOn::named("traefik") else { return };
    let cluster = Cluster::start();
    let repository = ChartRepository::of(&["34.4.1", "34.5.0"].map(|version| traefik.chart(version)));
    let mut gateways = traefik.releases.crd("34.4.1", GATEWAYS);
    gateways["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Someone else's".into();
    cluster.apply(&gateways, "kubectl");
    cluster.await_established(GATEWAYS);
    traefik.install(&cluster, Helm::V3, "34.4.1");
    traefik.install(&cluster, Helm::V3, "34.5.0");
    assert!(traefik.has_crds(&cluster, "34.5.0").is_err());

    // Nothing outside the groups is written or created, be it Traefik's own.
    cluster.delete(&crd_path("apis.hub.traefik.io"));
    let (folder, audit) = (repository.file("").display().to_string(), cluster.audit(PIPELINE));
    let narrow = merged(traefik.spec(&folder), json!({"groups": ["traefik.io"]}));
    with_spec(&cluster, "sync", narrow, &[]).succeeds().mentions(&["apis.hub.traefik.io", "outside spec.groups"]);
    assert!(
        audit.writes().iter().all(|write| write.name.split_once('.').unwrap().1 == "traefik.io"),
        "{:?}",
        audit.writes()
    );

    // Without groups, the chart's own are owned, and those of Kubernetes are only shared.
    let all = merged(traefik.spec(&repository.url), json!({"groups": null}));
    with_spec(&cluster, "sync", all, &[]).succeeds().mentions(&[GATEWAYS, "field manager \"kubectl\""]);
    assert_eq!(traefik.has_crds(&cluster, "34.5.0"), Ok(()));
    assert!(!audit.writes().iter().any(|write| write.is_crd_write(GATEWAYS)));
    assert_eq!(cluster.has_crd(&gateways), Ok(()));
}

#[test]
fn a_stateful_set_is_followed_and_its_old_pods_keep_their_api_version() {
    let cluster = Cluster::start();
    let releases =
        widget_releases(&[widget_crd_with(&["v1alpha1"], &["colour"]), widget_crd_with(&["v1"], &["colour"])]);
    cluster.ensure_namespace("widgets");
    let deploy = |version: &str, updated: u32| {
        let change =
            json!({"kind": "StatefulSet", "spec": {"replicas": 2, "serviceName": "widgets", "strategy": null}});
        let set = cluster.apply(&merged(labelled_controller(version), change), "tester");
        let status = json!({
            "observedGeneration": set["metadata"]["generation"], "replicas": 2, "readyReplicas": 2,
            "availableReplicas": 2, "updatedReplicas": updated,
        });
        cluster.patch(&format!("{}/status", path_of(&set)), &json!({"status": status}));
    };
    deploy("1.0.0", 2);
    cluster.install_chart(Helm::V3, &json!({"rbac": {"extraGroups": [GROUP]}}));
    let _operator = start_operator(&cluster);
    cluster.set_crdsync(
        "widgets",
        merged(chart_spec(&releases.to_string()), json!({"deployment": {"kind": "StatefulSet"}})),
    );
    assert_eq!(cluster.await_in_sync("widgets", "1.0.0").0["deployment"]["kind"], "StatefulSet");

    deploy("1.0.0", 1);
    deploy("2.0.0", 1);
    assert_mentions(&cluster.await_not_ready("widgets", "AwaitingController"), &["keeps v1alpha1"]);
    deploy("2.0.0", 2);
    cluster.await_in_sync("widgets", "2.0.0");
    cluster.assert_crds(&releases, "2.0.0");
}

#[test]
fn versions_of_an_image_are_never_compared_with_those_of_a_chart() {
    let cluster = Cluster::start();
    let (by_image, by_chart) = (Releases::empty(), Releases::empty());
    by_image.write("9.0.0/crds/widgets.json", widget_crd_with(&["v1"], &["a"]).to_string());
    by_chart.write("2.0.0/crds/widgets.json", widget_crd_with(&["v1"], &["a", "b"]).to_string());
    cluster.ensure_namespace("widgets");
    cluster.apply(&labelled_controller("2.0.0"), "tester");
    cluster.install_chart(Helm::V3, &json!({"rbac": {"extraGroups": [GROUP]}}));
    let _operator = start_operator(&cluster);
    cluster.set_crdsync("widgets", widget_spec(&by_image));
    cluster.await_in_sync("widgets", "9.0.0");

    cluster.set_crdsync("widgets", chart_spec(&by_chart.to_string()));
    assert_eq!(cluster.await_in_sync("widgets", "2.0.0").0["chart"], "widgets");
    assert_eq!(widget_fields(&cluster), ["a", "b"]);
}

#[test]
fn a_name_alone_does_not_let_a_tenant_choose_the_release() {
    let cluster = Cluster::start();
    let releases = widget_releases(&[widget_crd_with(&["v1"], &["a"]), widget_crd_with(&["v1"], &["a", "b"])]);
    cluster.install_crds(&releases, "1.0.0");
    let spec = merged(widget_spec(&releases), json!({"deployment": {"namespace": null}}));
    cluster.deploy_as_tenant(&widget_controller("2.0.0").in_namespace("team-a"));
    cluster.no_crd_changes(|| {
        with_spec(&cluster, "sync", spec.clone(), &[]).exits(3).mentions(&["team-a/widgets", "ignored"])
    });

    let mut real = widget_controller("1.0.0");
    real.deployment["spec"]["template"]["spec"]["serviceAccountName"] = "widgets".into();
    cluster.deploy_as_tenant(&real);
    cluster.grant(
        "widgets",
        "widgets",
        "widgets",
        json!([{"apiGroups": [GROUP], "resources": ["widgets"], "verbs": ["watch"]}]),
    );
    eventually("the real one counts", || {
        with_spec(&cluster, "sync", spec.clone(), &[]).text().contains("those of release 1.0.0")
    });
}
