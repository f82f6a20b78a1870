//! The admission policies. An API server looks for new param kinds every 30 seconds, so these tests wait.

use support::*;

/// `None` below Kubernetes 1.30, where the chart leaves the guards out.
pub fn cluster_with_policies() -> Option<Cluster> {
    let cluster = Cluster::start();
    let is_served = cluster.exists("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
    assert_eq!(is_served, cluster.minor_version() >= 30, "the chart goes by the version");
    is_served.then_some(cluster)
}

fn try_deleting(cluster: &Cluster, crd: &str) -> Answer {
    cluster.try_delete(&format!("{}?dryRun=All", crd_path(crd)))
}

fn await_deletion_refused(cluster: &Cluster, crd: &str) -> String {
    eventually(&format!("{crd} is guarded"), || try_deleting(cluster, crd).err()).message
}

fn try_image(cluster: &Cluster, workload: &Workload, image: &str) -> Answer {
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    cluster.try_patch(&format!("{}?dryRun=All", path_of(&workload.deployment)), &patch)
}

fn bare_crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

#[test]
fn crds_cannot_be_deleted_under_live_node_claims() {
    let Some(cluster) = cluster_with_policies() else { return };
    let (releases, chart) = (Releases::samples(), Chart::karpenter_crd(&Releases::samples(), "1.7.0"));
    cluster.install_chart(Helm::V4, &json!({}));

    // Neither param kind is installed yet, and nothing is refused for it.
    let bystanders = [bare_crd("example.com", "Widget"), bare_crd("karpenter.sh", "Provisioner")];
    cluster.create_all(&bystanders);
    let workload = releases.workload("1.7.0");
    cluster.deploy(&workload);
    throughout(seconds(2), "the guards fail open", || {
        try_deleting(&cluster, name_of(&bystanders[0])).and(try_image(&cluster, &workload, "controller:9.9.9"))
    });

    cluster.helm_install(Helm::V3, "karpenter-crd", &chart, workload.namespace()).succeeds();
    let mut operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "1.7.0");
    cluster.create_node_claims("v1", 2);
    assert_mentions(&await_deletion_refused(&cluster, NODEPOOLS), &["claim-0000", "allow-deletion=true"]);
    operator.terminate();

    let revisions = cluster.crd_revisions();
    for helm in [Helm::V3, Helm::V4] {
        cluster.helm(helm, &["uninstall", "karpenter-crd", "-n", workload.namespace()]).exits(1);
    }
    let refused = cluster.kubectl(&["delete", "crd", NODECLAIMS, NODEOVERLAYS, EC2NODECLASSES]).exits(1);
    cluster.try_delete(&format!("{CRDS}?fieldSelector=metadata.name={NODEPOOLS}")).expect_err("as a collection");
    assert_eq!(cluster.crd_revisions(), revisions);
    cluster.helm(Helm::V3, &["rollback", "karpenter-crd", "1", "-n", workload.namespace()]).succeeds();
    for crd in bystanders.iter().map(name_of).chain(["crdsyncs.karpenter-crd-operator.dev"]) {
        try_deleting(&cluster, crd).unwrap();
    }

    // The override is the command that the message gives, and opens that CRD alone.
    let advice = refused.stderr.lines().find(|line| line.contains(NODEOVERLAYS)).unwrap();
    cluster.run_kubectl(advice.split_once("anyway: kubectl ").unwrap().1).succeeds();
    cluster.kubectl(&["delete", "crd", NODEOVERLAYS]).succeeds();

    let claim = |index| path_of(&node_claim("v1", &claim_name(index)));
    cluster.release_and_delete(&claim(0));
    cluster.delete(&claim(1));
    throughout(seconds(1), "a terminating NodeClaim counts", || try_deleting(&cluster, NODEPOOLS).is_err());
    cluster.release_and_delete(&claim(1));
    eventually("the guard lifts", || try_deleting(&cluster, NODEPOOLS));
    cluster.helm(Helm::V3, &["uninstall", "karpenter-crd", "-n", workload.namespace()]).succeeds();
    eventually("the CRDs are gone", || CORE_CRDS.iter().all(|crd| !cluster.exists(&crd_path(crd))));
}

#[test]
fn helm_cannot_skip_1_0_and_the_guards_follow_the_safe_path() {
    let Some(releases) = Releases::aws() else { return };
    let Some(cluster) = cluster_with_policies() else { return };
    let upgrade =
        |helm, version| cluster.helm_install(helm, "karpenter", &Chart::karpenter(&releases, version), "kube-system");
    let workload = releases.workload("0.37.0");
    let deployment = || cluster.get(&path_of(&workload.deployment));
    cluster.install_chart(Helm::V3, &json!({}));
    upgrade(Helm::V3, "0.37.0").succeeds();
    cluster.create_all(&[node_pool("v1beta1", "default"), node_claim("v1beta1", "node")]);
    let _operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "0.37.0");
    assert_mentions(&await_deletion_refused(&cluster, NODECLAIMS), &["crd-deletion-v1beta1"]);
    eventually("the upgrade guard is awake", || try_image(&cluster, &workload, "controller:1.7.0").is_err());

    let before = deployment();
    for helm in [Helm::V3, Helm::V4] {
        upgrade(helm, "1.7.0").exits(1).mentions(&["Version 1.7.0 is not safe", "StoredVersionDropped", "1.0"]);
        assert_eq!(deployment(), before);
    }
    cluster.assert_crds(&releases, "0.37.0");
    cluster.helm(Helm::V3, &["rollback", "karpenter", "1", "-n", "kube-system"]).succeeds();
    for edit in ["scale --replicas=3", "rollout restart", "set resources --limits=memory=2Gi"] {
        cluster.run_kubectl(&format!("{edit} deployment/karpenter -n kube-system")).succeeds();
    }

    upgrade(Helm::V3, "1.0.14").succeeds();
    let mut webhook = Webhook::start(&cluster, &releases.workload("1.0.14"));
    cluster.await_in_sync("karpenter", "1.0.14");
    eventually("1.7 is open", || try_image(&cluster, &workload, "controller:1.7.0"));
    upgrade(Helm::V3, "1.7.0").succeeds();
    webhook.stop();
    cluster.await_in_sync("karpenter", "1.7.0");

    // The API server still remembers the NodeClaim as v1beta1, and must not hold that against anyone.
    assert_mentions(&await_deletion_refused(&cluster, NODECLAIMS), &["crd-deletion-v1'"]);
    cluster.release_and_delete(&path_of(&node_claim("v1", "node")));
    for crd in [NODECLAIMS, NODEPOOLS, NODEOVERLAYS] {
        eventually("the guard lifts", || try_deleting(&cluster, crd));
    }
}

#[test]
fn only_a_move_into_a_refused_range_is_refused() {
    let Some(cluster) = cluster_with_policies() else { return };
    let releases = Releases::samples();
    let workload = releases.workload("1.6.0");
    let lookalike = workload.clone().in_namespace("tenant");
    cluster.deploy(&workload);
    let mut operator = cluster.operator(&releases).start();
    cluster.await_in_sync("karpenter", "1.6.0");
    operator.terminate();
    cluster.deploy(&lookalike);
    let refused = json!([
        {"from": "0.0.0", "below": "0.33.0", "reason": "StoredVersionDropped", "message": "Too old."},
        {"from": "1.9.0", "reason": "KubeletAnnotationPresent", "message": "Two\nlines."},
    ]);
    cluster.patch(&format!("{CRDSYNCS}/karpenter/status"), &json!({"status": {"refusedVersions": refused}}));
    let refusal = eventually("the guard is awake", || try_image(&cluster, &workload, "controller:1.9.0").err());
    assert_mentions(&refusal.message, &["(KubeletAnnotationPresent). Two lines."]);

    let digest = format!("@sha256:{}", "1".repeat(64));
    for (image, is_refused) in [
        ("controller:1.8.99", false),
        ("controller:1.10.0", true),
        ("controller:0.33.0", false),
        ("controller:v0.32.10", true),
        ("mirror.test:5000/controller:1.9.1-fips", true),
        ("mirror.test:5000/1.9.0/controller:1.8.0", false),
        ("mirror.test:5000/controller", false),
        ("controller:latest", false),
        (&format!("controller:2.0.0{digest}"), true),
        (&format!("controller{digest}"), false),
    ] {
        assert_eq!(try_image(&cluster, &workload, image).is_err(), is_refused, "{image}");
    }
    try_image(&cluster, &lookalike, "controller:1.9.0").unwrap();

    let apply = |workload: &Workload| cluster.try_apply(&workload.deployment, "tester");
    let relabelled = workload.clone().with_version_label(Some("1.9.0"));
    apply(&relabelled.clone().with_image(&format!("controller{digest}"))).expect_err("the label stands in for a tag");
    apply(&relabelled).expect("the tag outranks the label");
    let mut with_sidecar = workload.clone();
    let containers = with_sidecar.deployment["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.insert(0, json!({"name": "agent", "image": "agent:7.0.0"}));
    apply(&with_sidecar).expect("a sidecar's version is not Karpenter's");

    // The override opens one version, and a Deployment that is there can be edited freely.
    cluster.run_kubectl(refusal.message.split_once("anyway: kubectl ").unwrap().1).succeeds();
    apply(&workload.clone().with_image("controller:1.10.0")).unwrap_err();
    apply(&releases.workload("1.9.0")).unwrap();
    cluster.patch(&path_of(&workload.deployment), &json!({"metadata": {"annotations": null}}));
    try_image(&cluster, &workload, "mirror.test/controller:1.9.0-fips").unwrap();
    try_image(&cluster, &workload, "controller:1.9.1").unwrap_err();
}
