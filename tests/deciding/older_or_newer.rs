//! CRDs that nobody has labelled are told older or newer by their content, with the wanted release alone.

use support::*;

use crate::vocabulary::*;

#[test]
fn newer_crds_stay_whatever_the_source_has_and_what_the_controller_ignores_is_named() {
    let Some(all) = Releases::aws() else { return };
    let cluster = Cluster::start();
    cluster.install_crds(&all, "1.8.0");
    let pool = path_of(&cluster.create(&node_pool("v1", "default")));
    cluster.patch(&format!("{pool}/status"), &json!({"status": {"nodes": 3}}));
    roll_out(&cluster, &all.workload("1.7.0"));
    let assert_untouched = || {
        cluster.assert_crds(&all, "1.8.0");
        assert_eq!(cluster.stored(NODEPOOLS)[0]["status"]["nodes"], 3);
    };

    let mirror = all.only(&["1.7.0"]);
    cluster.sync(&mirror, &[]).succeeds().mentions(&["ahead of 1.7.0"]);
    assert_untouched();

    if let Some(registry) = Registry::start(Access::Open) {
        registry.push(&Chart::karpenter(&all, "1.7.0"));
        let hosted = Hosted::start(Profile::Acr, &registry, seconds(3600));
        hosted.inject(|request| request.path().ends_with("/tags/list").then(|| registry_error(404, "NAME_UNKNOWN")));
        let _operator = hosted.cli(&cluster, "run").start();
        assert_brief(&cluster.await_status(KARPENTER, "CRDsAhead", |status| status.is("Ready", "True", "CRDsAhead")));
        assert_untouched();
    }

    a_rollback_names_the_objects_that_use_what_is_new(&cluster, &all);
}

fn a_rollback_names_the_objects_that_use_what_is_new(cluster: &Cluster, releases: &Releases) {
    roll_out(cluster, &releases.workload("1.14.1"));
    cluster.sync(releases, &[]).succeeds();
    let policy = json!({"spec": {"disruption": {"consolidationPolicy": "Balanced", "consolidateAfter": "0s"}}});
    cluster.create_all(&[static_node_pool("static"), merged(node_pool("v1", "balanced"), policy)]);

    let assert_named = |args: &[&str]| {
        let plan = cluster.plan_json(releases, args);
        let unknown = findings(&plan["warnings"], "UnknownToController");
        assert_mentions(
            &unknown,
            &[r#"NodePool "static""#, "spec.replicas", r#"NodePool "balanced""#, "consolidationPolicy"],
        );
        assert!(!unknown.contains(r#""default""#), "{unknown}");
        assert_eq!(findings(&plan["warnings"], "ControllerNewer"), "", "the CRDs stay, so they suit either release");
    };
    assert_named(&["--to", "1.5.0"]);
    roll_out(cluster, &releases.workload("1.5.0"));
    assert_named(&[]);
}

#[test]
fn stale_crds_are_repaired_with_one_pull() {
    let Some(releases) = Releases::aws() else { return };
    let Some(registry) = Registry::start(Access::Open) else { return };
    for version in ["1.1.0", "1.5.0"] {
        registry.push(&Chart::karpenter(&releases, version));
    }
    registry.tag("1.1.0", releases.versions().into_iter().filter(|version| version != "1.5.0"));
    let (cluster, hosted) = (Cluster::start(), Hosted::start(Profile::Acr, &registry, seconds(3600)));
    cluster.install_crds(&releases, "1.1.0");
    cluster.deploy(&releases.workload("1.5.0"));

    hosted.cli(&cluster, "sync").output().succeeds();

    cluster.assert_crds(&releases, "1.5.0");
    assert_eq!(hosted.pulls(), ["1.5.0"]);
}
