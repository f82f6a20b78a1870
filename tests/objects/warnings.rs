//! Warnings about objects, which are read back from the cluster and go once their remedy is carried out.

use support::*;

use crate::steps::*;

#[test]
fn a_list_that_becomes_a_set_is_warned_of_also_after_a_restart() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::start();
    let mut operator = cluster.settled_at(&releases, "1.5.0");
    let with_reasons = |reasons: Value| {
        let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "1", "reasons": reasons}]});
        merged(node_pool("v1", "twice"), json!({"spec": {"disruption": disruption}}))
    };
    cluster.create(&with_reasons(json!(["Drifted", "Drifted"])));
    let phrases = ["twice", "spec.disruption.budgets[0].reasons"];
    cluster.plan(&releases, &["--to", "1.14.1"]).succeeds().mentions(&["ObjectInvalid"]).mentions(&phrases);
    cluster.upgrade_to(&releases, "1.14.1");
    assert_mentions(&cluster.await_warning(KARPENTER, "ObjectInvalid"), &phrases);

    operator.kill();
    cluster.patch(&format!("{CRDSYNCS}/{KARPENTER}/status"), &json!({"status": {"warnings": null}}));
    let _operator = cluster.operator(&releases).args(&["--no-leader-election"]).start();
    assert_mentions(&cluster.await_warning(KARPENTER, "ObjectInvalid"), &phrases);

    let corrected = with_reasons(json!(["Drifted"]));
    cluster.patch(&path_of(&corrected), &json!({"spec": corrected["spec"]}));
    cluster.await_status(KARPENTER, "no warning", |status| status.warnings("ObjectInvalid").is_empty());
    cluster.apply(&corrected, "kustomize-controller");
}

#[test]
fn a_tool_that_still_applies_through_a_version_which_is_no_longer_served_is_named() {
    let cluster = Cluster::start();
    let both = widget_crd_with(&["v1beta1", "v1"], &["image"]);
    let mut unserved = both.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    let releases = begin_with(&cluster, &[both, unserved], &[]);
    let apply = |version, name| cluster.apply(&widget(version, name, json!({"image": "web"})), "argocd-controller");
    apply("v1beta1", "first");
    apply("v1beta1", "second");
    let warnings = || {
        let plan = cluster.for_widgets("plan", &releases, "2.0.0").args(&["-o", "json"]).output().succeeds();
        findings(&plan.json()["warnings"], "APIVersionInUse")
    };
    assert_mentions(&warnings(), &["first", "second", "argocd-controller", "example.com/v1beta1"]);

    apply("v1", "first");
    assert!(!warnings().contains("first"), "{}", warnings());
    sync_widgets(&cluster, &releases, "2.0.0", &[]).succeeds().mentions(&["APIVersionInUse", "second"]);
    apply("v1", "second");
    assert_eq!(warnings(), "");
}
